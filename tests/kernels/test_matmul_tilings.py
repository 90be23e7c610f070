"""What the matrix operators refuse, the tilings that they choose, and how fast those are."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc, placeholder
from ascendsim_kernels import MatmulTiling, Refusal, matmul, quant_matmul
from ascendsim_kernels.matmuls.blocks import blocks_of
from ascendsim_kernels.matmuls.problem import Extras, Problem
from ascendsim_kernels.matmuls.tiling import make_plan
from matmul_cases import pick
from matmul_reference import packed_words


def plan_for(m, k, n, tiling=None, element_bytes=2, batch=(), transpose_b=False):
    problem = Problem(m, k, n, batch, batch, batch, False, transpose_b, element_bytes)
    return make_plan(problem, Extras(), tiling)


def timed_matmul(m, k, n, **tiling):
    a = placeholder((m, k), "float16")
    b = placeholder((k, n), "float16")
    with ascendsim.Simulator(values=False, checks=False):
        return matmul(a, b, tiling=tiling)


@pytest.mark.parametrize(("element_bytes", "base_k"), [(1, 128), (2, 64), (4, 32)])
def test_a_large_product_gets_the_vendors_base_block(element_bytes, base_k):
    tiles = plan_for(8192, 8192, 8192, element_bytes=element_bytes).tiles
    assert (tiles.cores, tiles.base_m, tiles.base_n, tiles.base_k) == (32, 256, 256, base_k)
    assert (tiles.step_k, tiles.l1_buffers, tiles.l0_buffers, tiles.l0c_buffers) == (4, 2, 2, 1)
    assert not tiles.a_resident


def test_a_contiguous_axis_rounds_up_to_32_bytes():
    assert plan_for(5, 5, 5, element_bytes=1).tiles[1:4] == (16, 32, 32)
    assert plan_for(5, 5, 5, element_bytes=1, transpose_b=True).tiles[1:4] == (16, 16, 32)


def test_blocks_shrink_until_all_cores_have_one():
    tiles = plan_for(512, 4096, 1024).tiles
    assert (tiles.cores, tiles.base_m, tiles.base_n, tiles.l0c_buffers) == (32, 128, 128, 2)


@pytest.mark.parametrize(
    ("sizes", "batch", "stays"),
    [
        ((1, 7168, 18432), (), True),
        ((512, 512, 8192), (), True),
        ((512, 1024, 8192), (), False),  # A's rows take more than half of L1.
        ((768, 512, 8192), (), False),  # Three block rows do not divide 32 cores.
        ((1024, 512, 8192), (), False),
        ((256, 512, 8192), (), False),  # Each core has one block.
        ((512, 512, 8192), (2,), False),
    ],
)
def test_a_stays_in_l1_where_the_vendor_keeps_it(sizes, batch, stays):
    assert plan_for(*sizes, batch=batch).tiles.a_resident is stays


def test_a_resident_operand_is_read_once_by_each_core():
    tiling = {"cores": 2, "base_m": 32, "base_n": 32}
    kept = timed_matmul(32, 512, 256, **tiling, a_resident=True).profile.traffic.read_bytes
    again = timed_matmul(32, 512, 256, **tiling, a_resident=False).profile.traffic.read_bytes
    assert again - kept == (8 - 2) * 32 * 512 * 2


def test_blocks_are_dealt_in_windows_that_turn_back():
    plan = plan_for(9 * 16, 16, 3 * 16, {"cores": 1, "base_m": 16, "base_n": 16})
    numbers = np.zeros((9, 3), int)
    for number, block in enumerate(blocks_of(plan, 0)):
        numbers[block.first_row // 16, block.first_column // 16] = number
    assert numbers.T.tolist() == [
        [0, 1, 2, 3, 22, 23, 24, 25, 26],
        [4, 5, 6, 7, 17, 18, 19, 20, 21],
        [8, 9, 10, 11, 12, 13, 14, 15, 16],
    ]


def test_the_blocks_of_a_short_last_round_are_shared():
    plan = plan_for(1024, 4096, 2560)  # 40 blocks.
    last = [list(blocks_of(plan, core))[1] for core in range(32)]
    assert {(block.rows, block.columns) for block in last} == {(128, 128)}
    whole = plan_for(1024, 4096, 2560, {"split_tail": False})
    assert [len(list(blocks_of(whole, core))) for core in range(32)] == [2] * 8 + [1] * 24


def test_the_blocks_of_all_cores_cover_the_output_once():
    random = np.random.default_rng(0)
    for _ in range(200):
        m, n = map(int, random.integers(1, 700, 2))
        tiling = {
            "cores": int(random.integers(1, 33)),
            "base_m": pick(random, [None, 48, 64, 160]),
            "base_n": pick(random, [None, 48, 64, 160]),
            "window": int(random.integers(1, 6)),
            "a_resident": pick(random, [False, True]),
        }
        batch = pick(random, [1, 1, 3])
        plan = plan_for(m, 32, n, tiling, pick(random, [1, 2]), (batch,))
        visits = np.zeros((batch, m + 1, n + 1), np.int8)
        for core in range(plan.tiles.cores):
            blocks = list(blocks_of(plan, core))
            assert blocks
            for matrix, row, column, rows, columns in blocks:
                assert rows <= plan.tiles.base_m and columns <= plan.tiles.base_n
                visits[matrix, row : row + rows, column : column + columns] += 1
        assert (visits[:, :m, :n] == 1).all() and visits.sum() == batch * m * n


def test_the_tiling_that_a_call_returns_gives_the_same_launch():
    first = timed_matmul(300, 700, 500)
    assert None not in dict(first.tiling).values()
    a = placeholder((300, 700), "float16")
    with ascendsim.Simulator(values=False):
        again = matmul(a, placeholder((700, 500), "float16"), tiling=first.tiling)
    assert (again.tiling, again.profile.cycles) == (first.tiling, first.profile.cycles)


def test_open_fields_give_way_to_those_that_are_set():
    tiles = plan_for(4096, 4096, 4096, MatmulTiling(base_m=512)).tiles
    assert (tiles.base_m, tiles.base_n, tiles.base_k) == (512, 128, 32)


def test_the_default_fits_a_device_with_smaller_memories():
    small = ascendsim.device(l1_bytes=16384, l0a_bytes=2048, l0b_bytes=4096, l0c_bytes=4096)
    a = np.ones((300, 100), np.float16)
    with ascendsim.Simulator(small):
        assert (matmul(a, a, transpose_b=True).y == 100).all()


def test_a_device_without_cube_cores_is_refused():
    a = np.ones((4, 4), np.float16)
    with (
        ascendsim.Simulator(ascendsim.device(vector_cores=1)),
        pytest.raises(Refusal, match="of 0"),
    ):
        matmul(a, a)


def test_the_default_keeps_the_cube_busy():
    profile = timed_matmul(2048, 8192, 4096).profile
    assert profile.pipe_shares["M"] >= 0.9


@pytest.mark.parametrize(
    "without", [{"l0_buffers": 1}, {"l1_buffers": 1}, {"unit_flag": False}, {"split_tail": False}]
)
def test_each_technique_saves_time(without):
    tiling = {"cores": 4, "step_k": 4, "a_resident": False}
    default = timed_matmul(768, 1024, 768, **tiling)
    assert default.profile.cycles < timed_matmul(768, 1024, 768, **tiling, **without).profile.cycles


@pytest.mark.parametrize(
    ("tiling", "phrase"),
    [
        ({"base_m": 512, "base_k": 64}, "131072 bytes of L0A, which has 65536: A slice 2 x 65536"),
        ({"base_n": 512, "base_k": 64}, "131072 bytes of L0B, which has 65536: B slice 2 x 65536"),
        ({"base_m": 512, "base_n": 256}, "524288 bytes of L0C, which has 262144: sums 1 x 524288"),
        (
            {"base_m": 256, "base_n": 256, "base_k": 64, "step_k": 5},
            "655360 bytes of L1, which has 524288: A chunk 2 x 163840 B, B chunk 2 x 163840 B",
        ),
        ({"cores": 33}, "33 cube cores of 32"),
        ({"base_m": 0}, "base_m"),
        ({"tile": 1}, "tile"),
    ],
)
def test_a_tiling_that_does_not_fit_names_the_memory_and_its_buffers(tiling, phrase):
    with pytest.raises(Refusal, match=phrase) as refusal:
        timed_matmul(2048, 2048, 2048, **tiling)
    assert refusal.value.reason == "tiling"


def ones(*shape, dtype="int8"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("changes", "memory"),
    [
        ({"tiling": {"base_n": 528}}, "the fixpipe buffer"),
        ({"scale": packed_words([1]), "bias": ones(2048, dtype="i4")}, "the bias table"),
        ({"scale": ones(2048, dtype="f4"), "out_dtype": "bfloat16"}, "UB"),
    ],
)
def test_the_small_memories_are_counted_too(changes, memory):
    call = {"scale": packed_words([1] * 2048), "tiling": {"base_n": 2048}} | changes
    device = ascendsim.device(l0b_bytes=1 << 17, ub_bytes=1 << 17)
    with ascendsim.Simulator(device), pytest.raises(Refusal, match=f"bytes of {memory}, which"):
        quant_matmul(ones(16, 32), ones(32, 2048), **call)


HALVES = {"a": ones(4, 8, dtype="f2"), "b": ones(8, 6, dtype="f2")}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"b": None}, "missing_input"),
        ({"a": ones(4, 8), "b": ones(8, 6)}, "dtype"),
        ({"b": ones(8, 6, dtype="f4")}, "dtype"),
        ({"bias": ones(6, dtype="bfloat16")}, "dtype"),
        ({"out_dtype": "int8"}, "dtype"),
        ({"out_dtype": "no such type"}, "dtype"),
        ({"transpose_a": "no"}, "attribute"),
        ({"a": ones(8, dtype="f2")}, "rank"),
        ({"a": ones(0, 8, dtype="f2")}, "empty"),
        ({"transpose_b": True}, "k_mismatch"),
        ({"a": ones(2, 4, 8, dtype="f2"), "b": ones(3, 8, 6, dtype="f2")}, "batch_mismatch"),
        ({"bias": ones(4, 6, dtype="f2")}, "bias_shape"),
        ({"bias": ones(2, 1, 6, dtype="f2")}, "bias_shape"),
        ({"bias": np.float16(1)}, "bias_shape"),
    ],
)
def test_matmul_refuses(changes, reason):
    with pytest.raises(Refusal) as refusal:
        matmul(**HALVES | changes)
    assert refusal.value.reason == reason


@pytest.mark.parametrize("out_dtype", ["float32", "fp32", np.float32, np.dtype("f4"), asc.float32])
def test_out_dtype_is_a_name_or_a_type(out_dtype):
    assert matmul(**HALVES, out_dtype=out_dtype).y.dtype == np.float32


INT8 = {"x1": ones(4, 32), "x2": ones(32, 8), "scale": packed_words([1] * 8)}
FP8 = {"x1": ones(4, 32, dtype="float8_e4m3fn"), "x2": ones(32, 8, dtype="float8_e5m2")}
MX = FP8 | {
    "scale": ones(1, 8, 2, dtype="float8_e8m0fnu"),
    "pertoken_scale": ones(4, 1, 2, dtype="float8_e8m0fnu"),
}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"scale": None}, "missing_input"),
        ({"x2": FP8["x2"]}, "dtype"),
        ({"out_dtype": "int32"}, "dtype"),
        ({"out_dtype": "float32"}, "dtype"),
        ({"pertoken_scale": ones(4, dtype="f4")}, "dtype"),
        ({"offset": ones(8, dtype="f2"), "out_dtype": "int8"}, "dtype"),
        (MX | {"x1": ones(4, 32, dtype="u1"), "x2": ones(32, 8, dtype="u1")}, "dtype"),
        (MX | {"pertoken_scale": None}, "dtype"),
        (FP8 | {"bias": ones(8, dtype="i4")}, "dtype"),
        ({"offset": ones(8, dtype="f4")}, "offset_needs_int8"),
        ({"scale": INT8["scale"][None]}, "scale_shape"),
        (MX | {"scale": ones(8, 1, 2, dtype="float8_e8m0fnu")}, "scale_shape"),
        (MX | {"pertoken_scale": ones(4, 2, dtype="float8_e8m0fnu")}, "pertoken_shape"),
        ({"offset": ones(3, dtype="f4"), "out_dtype": "int8"}, "offset_shape"),
        ({"bias": ones(1, 8, dtype="i4")}, "bias_shape"),
    ],
)
def test_quant_matmul_refuses(changes, reason):
    with pytest.raises(Refusal) as refusal:
        quant_matmul(**INT8 | changes)
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    "changes", [{}, {"out_dtype": "int8"}, {"scale": 0.5}, {"scale": [0.5]}, FP8]
)
def test_a_float_where_a_packed_word_belongs_names_the_packer(changes):
    with pytest.raises(Refusal, match="trans_quant_param") as refusal:
        quant_matmul(**INT8 | {"scale": ones(8, dtype="f4")} | changes)
    assert refusal.value.reason == "dtype"


def test_an_offset_that_was_not_packed_draws_a_warning_and_does_nothing():
    offset = np.float32([0, 0, -3, 0, 0, 0, 0, 0])
    with pytest.warns(ascendsim.KernelWarning, match="column 2 they are -3 and 0"):
        result = quant_matmul(**INT8, offset=offset, out_dtype="int8")
    assert (result.y == 32).all()
    assert "trans_quant_param" in result.profile.warnings[0]


def test_an_offset_is_compared_as_it_would_be_packed():
    words = packed_words([1] * 8, [-256, 255, 2, -3, 0, 0, 0, 0])
    offset = np.float32([-999, 999, 2.5, -3.2, 0, 0, 0, 0])
    result = quant_matmul(INT8["x1"], INT8["x2"], words, offset, out_dtype="int8")
    assert not result.profile.warnings
