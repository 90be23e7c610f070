"""asc.adv.Matmul and its tiling, against NumPy."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault

adv = asc.adv
host = asc.lib.host
Type = asc.KernelType
pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")


def tiling_of(m, n, k, base=(32, 32, 32), **fields):
    whole = {"m": m, "n": n, "k_a": k, "k_b": k}
    share = {"single_core_m": m, "single_core_n": n, "single_core_k": k}
    bases = dict(zip(("base_m", "base_n", "base_k"), base, strict=True))
    return adv.TCubeTiling(**(whole | share | bases | fields))


def matmul_of(a, b, c, tiling, workspace=None, transposes=(False, False), bias=None):
    def in_gm(address, is_trans=False):
        return adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, address.dtype, is_trans)

    config = [adv.get_mdl_config(), adv.get_normal_config()][bias is None]
    matmul = adv.Matmul(in_gm(a, True), in_gm(b, True), in_gm(c), bias and in_gm(bias), config)
    adv.register_matmul(None, workspace, matmul, tiling)
    matmul.set_tensor_a(asc.GlobalTensor(a), transposes[0])
    matmul.set_tensor_b(asc.GlobalTensor(b), transposes[1])
    return matmul


def operands(m, n, k, dtype=np.float16, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(-3, 4, (m, k))
    b = rng.integers(-3, 4, (k, n))
    return a.astype(dtype), b.astype(dtype), a @ b


def is_first():
    return asc.get_block_idx() == 0


@pytest.mark.parametrize("seed", range(36))
def test_random_shapes_types_and_tilings(seed):
    rng = np.random.default_rng(seed)
    m, n, k = rng.choice([1, 7, 16, 40, 48, 70, 130], 3).tolist()
    dtype = ["float16", "float32", "int8", "bfloat16"][seed % 4]
    sum_type = np.int32 if dtype == "int8" else np.float32
    kernel_type = [None, Type.AIC_ONLY, Type.MIX_AIC_1_1][seed % 3]
    flip_a, flip_b, has_bias, by_tile = rng.integers(0, 2, 4).tolist()
    a, b, product = operands(m, n, k, dtype, seed)
    bias = rng.integers(-9, 9, n).astype(sum_type)
    names = ["db_l0a", "db_l0b", "db_l0c", "step_k_a", "step_k_b"]
    fields = dict(zip(names, rng.integers(0, 3, 5).tolist(), strict=True))
    base = rng.choice([16, 32, 48], 3).tolist()
    tiling = tiling_of(m, n, k, base, is_bias=1, depth_a1=4, depth_b1=4, **fields)
    tiling.iterate_order = seed // 4 % 2

    @asc.jit(kernel_type=kernel_type)
    def kernel(a, b, bias, c, tiling):
        matmul = matmul_of(a, b, c, tiling, transposes=(flip_a, flip_b), bias=bias)
        cores = 2 * asc.get_sub_block_num()
        first = asc.get_block_idx() * n // cores
        matmul.set_tail(tail_n=(asc.get_block_idx() + 1) * n // cores - first)
        matmul.set_tensor_b(asc.GlobalTensor(b + first * (k if flip_b else 1)), flip_b)
        if has_bias:
            matmul.set_bias(asc.GlobalTensor(bias + first))
        if by_tile:
            with matmul.iterate():
                matmul.get_tensor_c(asc.GlobalTensor(c + first))
        else:
            matmul.iterate_all(asc.GlobalTensor(c + first))

    c = ascendsim.empty((m, n), sum_type)
    arguments = (a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, bias, c, tiling)
    cycles = kernel[2](*arguments).cycles
    assert_same(c, product + has_bias * bias)
    with ascendsim.Simulator(values=False, checks=False):
        assert kernel[2](*arguments).cycles == cycles


@pytest.mark.parametrize("kernel_type", [Type.MIX_AIC_1_2, Type.MIX_AIC_1_1])
@pytest.mark.parametrize("order", [0, 1])
def test_tiles_come_to_ub_densely_and_in_their_order(order, kernel_type):
    @asc.jit(kernel_type=kernel_type)
    def kernel(a, b, tiles, tiling, workspace):
        matmul = matmul_of(a, b, tiles, tiling, workspace)
        out = asc.GlobalTensor(tiles)[asc.get_block_idx() * 4 * 1024 :]
        for count in matmul.iterate():
            tile = asc.LocalTensorAuto(tiles.dtype, 1024)
            if count == 0:
                asc.duplicate(tile, 0, 1024)
            matmul.get_tensor_c(tile, en_sequential_write=True)
            asc.data_copy(out[count * 1024 :], tile, 1024)

    a, b, product = operands(40, 37, 20)
    tiles = np.zeros((2, 4, 1024), np.float32)
    kernel[1](a, b, tiles, tiling_of(40, 37, 20, iterate_order=order), np.zeros(1 << 19, np.uint8))
    corners = [(0, 0), (32, 0), (0, 32), (32, 32)]
    for core in range(1 + (kernel_type is Type.MIX_AIC_1_2)):
        for tile, corner in zip(tiles[core], corners, strict=True):
            row, column = corner[::-1] if order else corner
            expected = product[row : row + 32, column : column + 32].ravel()
            assert_same(tile[: expected.size], expected)


def test_both_vector_cores_are_served_though_only_one_tile_fits():
    @asc.jit
    def kernel(a, b, c, tiling):
        matmul = matmul_of(a, b, c, tiling)
        while matmul.iterate():
            matmul.get_tensor_c(asc.GlobalTensor(c), en_atomic=1)

    a, b, product = operands(300, 256, 16)
    c = np.zeros((300, 256), np.float32)
    kernel[1](a, b, c, tiling_of(300, 256, 16, (256, 256, 16)))
    assert_same(c, 2 * product)


def test_partial_sums_pitches_and_a_late_wait():
    @asc.jit
    def kernel(a, b, c, tiling):
        matmul = matmul_of(a, b, c, None)
        matmul.init(tiling)
        matmul.set_org_shape(16, 16, 64, 64, 32)
        if is_first():
            matmul.set_single_shape(16, 16, 32)
            for part in range(2):
                matmul.set_tensor_a(asc.GlobalTensor(a + 32 * part))
                matmul.set_tensor_b(asc.GlobalTensor(b + 32 * 16 * part))
                assert matmul.iterate(en_partial_sum=part > 0)
            matmul.get_tensor_c(asc.GlobalTensor(c))
        else:
            matmul.iterate_all(asc.GlobalTensor(c + 16), sync=False, wait_iterate_all=True)
            matmul.wait_iterate_all()
            asc.data_copy(asc.LocalTensorAuto(c.dtype, 16), asc.GlobalTensor(c + 16), 16)

    a, b, product = operands(16, 16, 64)
    c = ascendsim.empty((16, 32), np.float32)
    kernel[1](a, b, c, tiling_of(16, 16, 64))
    assert_same(c, np.hstack([product, product]))


def test_a_result_that_is_not_waited_for_is_a_race():
    @asc.jit
    def kernel(a, b, c, tiling):
        matmul = matmul_of(a, b, c, tiling)
        if is_first():
            matmul.iterate_all(asc.GlobalTensor(c), sync=False)
            asc.data_copy(asc.LocalTensorAuto(c.dtype, 16), asc.GlobalTensor(c), 16)

    a, b, _ = operands(16, 16, 16)
    fault("race", kernel[1], a, b, np.zeros((16, 16), np.float32), tiling_of(16, 16, 16))


def test_two_matmuls_with_vector_work_and_a_barrier_between():
    @asc.jit
    def kernel(a, b, middle, c, tiling):
        first = matmul_of(a + asc.get_block_idx() * 256, b, middle, tiling)
        second = matmul_of(middle, b, c, tiling)
        own = asc.GlobalTensor(middle + asc.get_block_idx() * 256)
        first.iterate_all(own)
        tile = asc.LocalTensorAuto(middle.dtype, 256)
        asc.data_copy(tile, own, 256)
        asc.relu(tile, tile, 256)
        asc.data_copy(own, tile, 256)
        asc.sync_all()
        second.set_tensor_a(asc.GlobalTensor(middle + (3 - asc.get_block_idx()) * 256))
        second.iterate_all(asc.GlobalTensor(c + (3 - asc.get_block_idx()) * 256))

    a, b, product = operands(64, 16, 16)
    c = ascendsim.empty((64, 16), np.float32)
    kernel[2](a, b, np.zeros_like(a), c, tiling_of(16, 16, 16))
    assert_same(c, np.maximum(product, 0) @ b.astype(int))


@pytest.mark.parametrize("by_column", [False, True])
def test_quant_words(by_column):
    scales = np.float32(0.5) ** (np.arange(40) % 3 * by_column + 1).astype(np.float32)
    words = scales.view(np.uint32).astype(np.uint64)

    @asc.jit(matmul_cube_only=True)
    def kernel(a, b, c, table, tiling):
        matmul = matmul_of(a, b, c, tiling)
        if by_column:
            matmul.set_quant_vector(asc.GlobalTensor(table))
        else:
            matmul.set_quant_scalar(words[0])
        matmul.iterate_all(asc.GlobalTensor(c))

    a, b, product = operands(20, 40, 64, np.int8)
    c = ascendsim.empty((20, 40), np.float16)
    kernel[1](a, b, c, words, tiling_of(20, 40, 64))
    assert_same(c, product * scales)


@pytest.mark.parametrize("rounds", [False, True])
def test_hf32_is_off_unless_asked_for(rounds):
    @asc.jit(matmul_cube_only=True)
    def kernel(a, b, c, tiling):
        matmul = matmul_of(a, b, c, tiling)
        matmul.set_hf32(rounds)
        matmul.iterate_all(asc.GlobalTensor(c))

    c = np.zeros(1, np.float32)
    kernel[1](np.float32([1 + 2**-12]), np.float32([1]), c, tiling_of(1, 1, 1))
    assert c[0] == (1 if rounds else 1 + 2**-12)


def test_a_batch_broadcasts_and_has_a_bias_for_each_matrix():
    @asc.jit(matmul_cube_only=True)
    def kernel(a, b, bias, c, tiling):
        matmul = matmul_of(a, b, c, tiling)
        matmul.set_bias(asc.GlobalTensor(bias))
        matmul.set_batch_num(3, 1)
        matmul.iterate_batch(asc.GlobalTensor(c), False, 0, False)
        matmul.wait_iterate_batch()

    a, b, product = operands(3 * 20, 40, 24)
    bias = np.arange(120, dtype=np.float32).reshape(3, 1, 40)
    c = ascendsim.empty((3, 20, 40), np.float32)
    kernel[1](a, b, bias, c, tiling_of(20, 40, 24, is_bias=1))
    assert_same(c, product.reshape(c.shape) + bias)


def launch(use, tiling=None, before=None, **options):
    @asc.jit(**options)
    def kernel(a, b, c, tiling):
        if before:
            before()
        use(matmul_of(a, b, c, tiling), asc.GlobalTensor(c))

    a, b, _ = operands(16, 16, 16)
    return kernel[1](a, b, np.zeros((16, 16), np.float32), tiling or tiling_of(16, 16, 16))


def own_flag(flag_id):
    if asc.ascend_is_aiv():
        asc.cross_core_set_flag(flag_id, 1, asc.PipeID.PIPE_MTE3)
        asc.cross_core_wait_flag(flag_id, 1)


def test_its_cross_core_ids_are_its_own():
    launch(lambda matmul, c: own_flag(2))
    assert "by a Matmul" in fault("sync", launch, lambda matmul, c: own_flag(1))
    options = {"kernel_type": Type.MIX_AIC_1_2, "before": lambda: own_flag(0)}
    assert "ids from 2 to 10" in fault("sync", launch, lambda matmul, c: None, **options)


def test_misuse_is_refused():
    def in_a_plain_helper(matmul, c):
        with matmul.iterate():
            matmul.get_tensor_c(c)

    def all_of_it(matmul, c):
        matmul.iterate_all(c)

    def keeps_its_tile(matmul, c):
        assert matmul.iterate()
        asc.sync_all()

    assert "for count in" in fault("argument", launch, in_a_plain_helper)
    assert "no tile" in fault("argument", launch, lambda matmul, c: matmul.get_tensor_c(c))
    assert "cube core" in fault("argument", launch, all_of_it, kernel_type=Type.AIV_ONLY)
    assert "base_m" in fault("argument", launch, all_of_it, tiling_of(16, 16, 16, (0, 16, 16)))
    assert "L0A" in fault("capacity", launch, all_of_it, tiling_of(16, 16, 16, (256, 16, 256)))
    assert "A is float32" in fault("argument", launch, lambda matmul, c: matmul.set_tensor_a(c))
    assert "iterate_all" in fault("bounds", launch, all_of_it, tiling_of(32, 16, 16))
    fault("deadlock", launch, keeps_its_tile)


def test_a_config_can_give_the_base_block():
    @asc.jit(matmul_cube_only=True)
    def kernel(x, tiling):
        kind = adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, x.dtype)
        matmul = adv.Matmul(kind, kind, kind, matmul_config=adv.get_basic_config(16, 32, 16))
        adv.register_matmul(asc.TPipe(), None, matmul, tiling)
        matmul.set_tensor_a(asc.GlobalTensor(x))
        matmul.set_tensor_b(asc.GlobalTensor(x))
        assert list(matmul.iterate()) == list(range(8))

    kernel[1](np.ones((64, 64), np.float32), tiling_of(64, 64, 64, (0, 0, 0)))


@pytest.mark.parametrize(
    ("switch", "call"),
    [
        ("enable_set_bias", lambda matmul, c: matmul.set_bias(c)),
        ("enable_set_tail", lambda matmul, c: matmul.set_tail(8, 8)),
        ("enable_set_org_shape", lambda matmul, c: matmul.set_org_shape(16, 16, 16)),
        ("enable_quant_vector", lambda matmul, c: matmul.set_quant_scalar(1)),
        (
            "enable_quant_vector",
            lambda matmul, c: matmul.set_quant_vector(c.reinterpret_cast(asc.uint64)),
        ),
        (
            "enable_get_tensor_c",
            lambda matmul, c: [matmul.get_tensor_c(c) for _ in matmul.iterate()],
        ),
    ],
)
def test_a_call_that_the_config_switches_off_is_refused(switch, call):
    @asc.jit(matmul_cube_only=True)
    def kernel(x, c, tiling, is_on):
        kind = adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, x.dtype)
        matmul = adv.Matmul(kind, kind, kind, matmul_config=adv.MatmulConfig(**{switch: is_on}))
        adv.register_matmul(asc.TPipe(), None, matmul, tiling)
        matmul.set_tensor_a(asc.GlobalTensor(x))
        matmul.set_tensor_b(asc.GlobalTensor(x))
        call(matmul, asc.GlobalTensor(c))

    x, c = np.ones((2, 16, 16), np.float32)
    tiling = tiling_of(16, 16, 16, is_bias=1)
    kernel[1](x, c, tiling, True)
    assert f"{switch}=False" in fault("argument", kernel[1], x, c, tiling, False)


def test_a_bias_that_the_tiling_lacks_is_said_to_be_dropped():
    def use(matmul, c):
        matmul.set_bias(c)
        matmul.iterate_all(c)
        matmul.disable_bias()

    with pytest.warns(ascendsim.KernelWarning, match="is_bias"):
        launch(use, matmul_cube_only=True)


@pytest.mark.parametrize("seed", range(40))
def test_the_hosts_tilings_fit_and_have_no_tails(seed):
    rng = np.random.default_rng(seed)
    m, n, k = (rng.integers(1, 200, 3) * (16 if seed % 4 else 1)).tolist()
    cores = int(rng.integers(1, 65))
    size, kind = [(1, "DT_INT8"), (2, "DT_FLOAT16"), (4, "DT_FLOAT")][seed % 3]
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType[kind], False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType[kind], False)
    tiler.set_dim(cores)
    tiler.set_org_shape(m, n, k)
    t = adv.TCubeTiling()
    assert tiler.get_tiling(t) == 0
    assert m * n == t.single_core_m * t.single_core_n * t.used_core_num
    assert t.used_core_num <= cores and t.single_core_k == k
    if seed % 4:
        assert t.single_core_m % t.base_m == t.single_core_n % t.base_n == 0
    assert max(t.base_m * t.db_l0a, t.base_n * t.db_l0b) * t.base_k * size <= 64 << 10
    assert (t.base_m * t.depth_a1 + t.base_n * t.depth_b1) * t.base_k * size <= 512 << 10
    assert 2 * t.base_m * t.base_n * 4 <= 128 << 10
    assert tiler.get_single_shape() == (t.single_core_m, t.single_core_n, k)


def test_the_host_says_when_it_cannot():
    tiler = host.MatmulApiTiling(host.get_ascendc_platform())
    tiling = adv.TCubeTiling()
    assert tiler.get_tiling(tiling) == -1
    tiler.set_shape(1024, 1024, 64)
    assert tiler.set_fix_split(100) == -1
    assert tiler.set_fix_split(512, 512) == 0
    assert tiler.get_tiling(tiling) == -1 and tiling.m == 0


@pytest.mark.parametrize("method", ["set_split_range", "set_single_range"])
def test_a_bad_bound_fails_wherever_it_stands(method):
    for place in range(6):
        bounds = [-1] * 6
        assert getattr(host.MultiCoreMatmulTiling(), method)(*bounds) == 0
        bounds[place] = 0
        assert getattr(host.MultiCoreMatmulTiling(), method)(*bounds) == -1


def test_property_gives_the_parts_own_sizes():
    assert asc.property(asc.TOTAL_L1_SIZE) == 524288 and asc.TOTAL_L0C_SIZE == 262144
    with ascendsim.Simulator(ascendsim.device("Ascend950PR_9589", l1_bytes=1 << 20)):
        assert asc.property(asc.TOTAL_L1_SIZE) == 1 << 20
