"""Which cores each type of kernel starts, what they drop, and how they signal to each other."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from cube_bench import drain_pipes, on_cube, silence, whole
from cube_steps import SIDE, TILE, product, store
from harness import assert_same, fault

K = asc.KernelType
P = asc.PipeID
T = asc.TPosition
# For each type, the cube cores and vector cores of a block.
CORES = {
    K.AIV_ONLY: (0, 1),
    K.MIX_AIV_1_0: (0, 1),
    K.AIC_ONLY: (1, 0),
    K.MIX_AIC_1_0: (1, 0),
    K.MIX_AIC_1_1: (1, 1),
    K.MIX_AIC_1_2: (1, 2),
}


@pytest.mark.parametrize("kernel_type", CORES)
def test_the_numbers_that_each_core_sees(kernel_type):
    seen = []

    def body():
        assert asc.ascend_is_aic() != asc.ascend_is_aiv()
        assert asc.get_task_ratio() == asc.get_task_ration() == asc.get_sub_block_num()
        assert asc.get_block_num() == 3
        numbers = asc.get_block_idx(), asc.get_sub_block_idx(), asc.get_task_ratio()
        seen.append((asc.ascend_is_aic(), *numbers))

    profile = on_cube(body, blocks=3, kernel_type=kernel_type)
    cubes, vectors = CORES[kernel_type]
    expected = [(True, block, 0, 1) for block in range(3 * cubes)]
    expected += [(False, core, core % vectors, vectors) for core in range(3 * vectors)]
    assert sorted(seen) == sorted(expected)
    assert profile.cores == len(expected)


@pytest.mark.parametrize("kernel_type", [K.MIX_AIC_1_1, K.MIX_AIC_1_2])
def test_each_core_drops_the_calls_of_the_other_kind(kernel_type):
    """Nothing here asks what kind of core it is."""

    def body(c, y, a):
        store(c, product(a, a))
        asc.cross_core_set_flag(0, 2, P.PIPE_FIX)
        asc.cross_core_wait_flag(0, 2, P.PIPE_MTE3)
        asc.set_flag(asc.HardEvent.MTE3_MTE2)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2)
        tile = asc.LocalTensor(asc.float32, tile_size=TILE)
        asc.data_copy(tile, c, TILE)
        asc.set_flag(asc.HardEvent.MTE2_V)
        asc.wait_flag(asc.HardEvent.MTE2_V)
        asc.adds(tile, tile, 1.0, TILE)
        asc.Mutex.lock(0, P.PIPE_V)
        asc.Mutex.unlock(0, P.PIPE_V)
        asc.Mutex.lock(0, P.PIPE_MTE3)
        asc.data_copy(y[asc.get_sub_block_idx() * TILE :], tile, TILE)
        asc.Mutex.unlock(0, P.PIPE_MTE3)
        asc.pipe_barrier(P.PIPE_M)

    vectors = CORES[kernel_type][1]
    a = np.random.default_rng(0).integers(-3, 4, (SIDE, SIDE))
    c = ascendsim.empty(TILE, np.float32)
    y = ascendsim.empty((vectors, SIDE, SIDE), np.float32)
    with silence():
        on_cube(body, c, y, a.astype(np.float16), kernel_type=kernel_type)
    assert_same(y, [a @ a.T + 1] * vectors)


def test_each_core_has_its_own_control_register():
    seen = []

    def body():
        if asc.ascend_is_aic():
            asc.set_ctrl_spr(1, 59, 59)
        asc.sync_all(is_aiv_only=False)
        seen.append((asc.ascend_is_aic(), asc.get_ctrl_spr(59, 59)))

    on_cube(body, kernel_type=K.MIX_AIC_1_2)
    assert sorted(seen) == [(False, 0), (False, 0), (True, 1)]


def my_pipe():
    return P.PIPE_FIX if asc.ascend_is_aic() else P.PIPE_MTE3


def my_number():
    """Cube cores come first."""
    return asc.get_block_idx() + (0 if asc.ascend_is_aic() else 8)


def post(mail, a):
    """Writes 16 times this core's number into its own row of the mail."""
    mine = mail[16 * my_number() :]
    if asc.ascend_is_aiv():
        tile = asc.LocalTensor(asc.float32, tile_size=16)
        asc.duplicate(tile, 16.0 * my_number(), 16)
        drain_pipes()
        asc.data_copy(mine, tile, 16)
        return
    asc.fill(whole(T.A1, asc.float16), asc.InitConstValueParams(1, 16, 0, float(my_number())))
    asc.data_copy(whole(T.A1, asc.float16)[256:], a, 256)
    drain_pipes()
    for position, start in ((T.A2, 0), (T.B2, 1)):
        params = asc.LoadData2DParamsV2(start, 0, 1, 1, 1, 1)
        asc.load_data(whole(position, asc.float16), whole(T.A1, asc.float16), params)
    drain_pipes()
    result = whole(T.CO1, asc.float32)
    asc.mmad(result, whole(T.A2, asc.float16), whole(T.B2, asc.float16), asc.MmadParams(1, 16, 16))
    drain_pipes()
    asc.fixpipe(mine, result, asc.FixpipeParamsArch3510(16, 1, 16, 16))


def heard(kernel_type, blocks, meet, senders):
    """Every core posts, meets, and reads the mail of `senders()`. Returns how much was read."""
    read = []

    def body(mail, a):
        post(mail, a)
        meet()
        for sender in senders():
            read.append((mail.get_value(16 * sender), 16 * sender))

    mail = np.full(16 * 24, -1, np.float32)
    on_cube(body, mail, np.ones(256, np.float16), blocks=blocks, kernel_type=kernel_type)
    assert all(found == posted for found, posted in read)
    return len(read)


def cubes_and_vectors(kernel_type, blocks):
    cubes, vectors = CORES[kernel_type]
    return [x for x in blocks for _ in range(cubes)], [
        8 + vectors * x + sub_block for x in blocks for sub_block in range(vectors)
    ]


def own_block():
    return [asc.get_block_idx() // asc.get_task_ratio()]


def handshake(mode):
    offsets = (0, 16) if mode == 4 and asc.ascend_is_aic() else (0,)
    if mode == 1 and asc.ascend_is_aic():
        return
    for offset in offsets:
        asc.cross_core_set_flag(3 + offset, mode, my_pipe())
    for offset in offsets:
        asc.cross_core_wait_flag(3 + offset, 4 if mode == 4 else 0)


def party(kernel_type, mode):
    """The cores of which this one has heard after a handshake."""
    cubes, vectors = cubes_and_vectors(kernel_type, range(4) if mode == 0 else own_block())
    if mode == 0:
        return cubes if asc.ascend_is_aic() else vectors
    if mode == 1:
        return [] if asc.ascend_is_aic() else [my_number() ^ 1]
    return vectors if asc.ascend_is_aic() else cubes


MODES = {
    K.MIX_AIV_1_0: (0, 1),
    K.MIX_AIC_1_0: (0,),
    K.MIX_AIC_1_1: (0, 2),
    K.MIX_AIC_1_2: (0, 1, 2, 4),
}


@pytest.mark.parametrize(("kernel_type", "mode"), [(x, y) for x in MODES for y in MODES[x]])
def test_a_flag_orders_its_party_and_no_other_core(kernel_type, mode):
    def senders():
        return party(kernel_type, mode)

    def everybody():
        cubes, vectors = cubes_and_vectors(kernel_type, range(4))
        return cubes + vectors

    assert heard(kernel_type, 4, lambda: handshake(mode), senders) >= 4
    fault("race", heard, kernel_type, 4, drain_pipes, senders)
    if mode != 0 or all(CORES[kernel_type]):
        fault("race", heard, kernel_type, 4, lambda: handshake(mode), everybody)


@pytest.mark.parametrize(
    ("kernel_type", "mode"),
    [(K.AIV_ONLY, 0), (K.AIC_ONLY, 0), (K.MIX_AIC_1_0, 1), (K.MIX_AIC_1_0, 2), (K.MIX_AIC_1_1, 4)],
)
def test_a_mode_that_the_kernel_type_lacks(kernel_type, mode):
    def body():
        asc.cross_core_set_flag(0, mode, my_pipe())

    fault("argument", on_cube, body, blocks=2, kernel_type=kernel_type)


def test_mode_4_has_counters_of_its_own_and_may_be_set_on_the_scalar_pipe():
    def body(wait_mode):
        if asc.ascend_is_aic():
            asc.cross_core_set_flag(16 + 5, 4, P.PIPE_S)
        elif asc.get_sub_block_idx() == 1:
            asc.cross_core_wait_flag(5, wait_mode)

    assert on_cube(lambda: body(4), kernel_type=K.MIX_AIC_1_2).cycles > 0
    fault("deadlock", on_cube, lambda: body(2), kernel_type=K.MIX_AIC_1_2)


@pytest.mark.parametrize(("is_cube", "flag_id"), [(True, 32), (False, 16)])
def test_the_ids_of_mode_4(is_cube, flag_id):
    def body():
        if asc.ascend_is_aic() == is_cube:
            asc.cross_core_set_flag(flag_id, 4, my_pipe())

    fault("argument", on_cube, body, kernel_type=K.MIX_AIC_1_2, match=f"0 to {flag_id - 1}")


@pytest.mark.parametrize("kernel_type", [x for x in CORES if x is not K.AIV_ONLY])
def test_sync_all_joins_all_cores(kernel_type):
    cubes, vectors = cubes_and_vectors(kernel_type, range(3))
    read = heard(kernel_type, 3, lambda: asc.sync_all(is_aiv_only=False), lambda: cubes + vectors)
    assert read == len(cubes + vectors) ** 2


@pytest.mark.parametrize("kernel_type", [K.MIX_AIC_1_1, K.MIX_AIC_1_2])
def test_by_default_sync_all_joins_the_vector_cores_alone(kernel_type):
    cubes, vectors = cubes_and_vectors(kernel_type, range(3))

    def read_on_vector_cores(senders):
        return heard(kernel_type, 3, asc.sync_all, lambda: senders if asc.ascend_is_aiv() else [])

    assert read_on_vector_cores(vectors) == len(vectors) ** 2
    fault("race", read_on_vector_cores, cubes)


@pytest.mark.parametrize("kernel_type", [K.AIC_ONLY, K.MIX_AIC_1_2])
def test_sync_all_needs_every_core(kernel_type):
    def all_but_one():
        if not (asc.ascend_is_aic() and asc.get_block_idx() == 1):
            asc.sync_all(is_aiv_only=False)

    fault("deadlock", on_cube, all_but_one, blocks=2, kernel_type=kernel_type, match="sync_all")
    fault("deadlock", on_cube, all_but_one, blocks=33, kernel_type=kernel_type, match="only 32")
