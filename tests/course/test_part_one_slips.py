"""Each exercise of lessons 1 to 12 fails its likely wrong answers, and names their causes."""

from functools import partial

import pytest

import ascendsim
from ascendsim import asc
from ascendsim_kernels.tiles import on_one_tile
from course import solutions
from course_bench import (
    REFUSED,
    SLOW,
    UNSAFE,
    WRONG,
    Slip,
    assert_names_the_cause,
    each_slip,
    grade_with_a_slip,
    lesson,
    verdict,
)

BARRIER = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"
ROW_LOOP = "for row in asc.range(128):"
FIRST_MAX = "reg.max(largest, parts[0], parts[1], every)"
RUNNING_MAX = f"reg.max(parts[0], parts[0], largest, every); {FIRST_MAX}"
SHORT_TAIL = "min(tile_size, size - start)"

SLIPS = {
    (1, solutions.negate): [
        Slip("no barrier after the load", UNSAFE, "Put a barrier", {f"{BARRIER}  # V": "# V"}),
        Slip("no barrier before the store", UNSAFE, "Put a barrier", {f"{BARRIER}  # The": "#"}),
        Slip("negates a part", WRONG, "In [512:2048]", {"tile, tile, 2048": "tile, tile, 512"}),
        Slip("abs for neg", WRONG, "This is abs(x)", {"asc.neg": "asc.abs"}),
        Slip(
            "a load the wrong way round",
            UNSAFE,
            "copy to the input x",
            {"(tile, x_gm": "(x_gm, tile"},
        ),
        Slip(
            "a store the wrong way round",
            UNSAFE,
            "from the output y",
            {"(y_gm, tile": "(tile, y_gm"},
        ),
        Slip("a count in bytes", UNSAFE, "and not bytes", {"x_gm, 2048": "x_gm, 8192"}),
    ],
    (2, solutions.double): [
        Slip("always the first tile", WRONG, "offset of each load", {"x_gm[start:]": "x_gm"}),
        Slip("adds for muls", WRONG, "This is x + 2", {"asc.muls": "asc.adds"}),
        Slip("sized in elements", UNSAFE, "sizes are in bytes", {"4 * tile_size": "tile_size"}),
        Slip("no barrier after the store", UNSAFE, "Put a barrier", {f"{BARRIER}  # The": "#"}),
        Slip("small tiles", SLOW, "Your tiles are small", {"32768": "8192"}),
        Slip("middling tiles", SLOW, "Your tiles are small", {"32768": "16384"}),
        Slip("the store stays", UNSAFE, "over an earlier store", {"y_gm[start:]": "y_gm"}),
        Slip("offsets in bytes", UNSAFE, "elements and not bytes", {"[start:]": "[4 * start :]"}),
        Slip("offsets in tiles", UNSAFE, "by a whole tile", {"0, size, tile_size": "8"}),
        Slip("count before scalar", WRONG, "scalar first", {"2.0, tile_size": "tile_size, 2"}),
    ],
    (3, solutions.absolute): [
        Slip(
            "skips the tail", UNSAFE, "before the last tile", {"0, size,": "0, size - tile_size,"}
        ),
        Slip("full tile on the tail", UNSAFE, "copy only what is left", {SHORT_TAIL: "tile_size"}),
        Slip("no barriers", UNSAFE, "Put a barrier", {BARRIER: ""}),
        Slip("a length in elements", UNSAFE, "block_len counts bytes", {"4 * count": "count"}),
        Slip(
            "stores whole blocks only",
            UNSAFE,
            "use data_copy_pad",
            {"data_copy_pad(y_gm[start:], tile, burst": "data_copy(y_gm[start:], tile, count"},
        ),
        Slip(
            "computes whole blocks only",
            WRONG,
            "In [100000:100003], the output is a plain copy",
            {"tile, count)": "tile, count // 8 * 8)"},
        ),
        Slip("small tiles", SLOW, "Your tiles are small", {"16384": "4096"}),
        Slip("the lesson's size", UNSAFE, "lesson's SIZE", {"100_003": "10007"}),
        Slip("the store stays", UNSAFE, "over an earlier store", {"y_gm[start:]": "y_gm"}),
        Slip(
            "length before count",
            UNSAFE,
            "block_count first",
            {"block_count=1, block_len=4 * count": "4 * count, 1"},
        ),
    ],
    (4, solutions.square): [
        Slip("never frees", UNSAFE, "call free_tensor", {"x_queue.free_tensor(source)": "pass"}),
        Slip("x through VECOUT", UNSAFE, "of a VECIN queue", {"VECIN": "VECOUT"}),
        Slip("y through VECIN", UNSAFE, "of a VECOUT queue", {"VECOUT": "VECIN"}),
        Slip("add for mul", WRONG, "This is x + x", {"asc.mul": "asc.add"}),
        Slip(
            "still adds one",
            WRONG,
            "still the lesson's x + 1",
            {"mul(result, source, source": "adds(result, source, 1.0"},
        ),
        Slip("small tiles", SLOW, "Your tiles are small", {"30720": "4096"}),
        Slip(
            "result last",
            UNSAFE,
            "destination first",
            {"(result, source, source": "(source, source, result"},
        ),
    ],
    (5, solutions.relu): [
        Slip("guards only source", UNSAFE, "HardEvent.MTE3_V", {"sync(asc.HardEvent.MTE3_V)": ""}),
        Slip("guards only result", UNSAFE, "HardEvent.V_MTE2", {"sync(asc.HardEvent.V_MTE2)": ""}),
        Slip("a flag the wrong way round", UNSAFE, "HardEvent.V_MTE2", {"V_MTE2": "MTE2_V"}),
        Slip("a barrier", SLOW, "This barrier holds up", {"sync(asc.HardEvent.MTE3_V)": BARRIER}),
    ],
    (6, solutions.reciprocal): [
        Slip("still sqrt", WRONG, "the lesson's square root", {"asc.reciprocal": "asc.sqrt"}),
        Slip("more than UB holds", UNSAFE, "takes twice its size", {"15360": "16384"}),
        Slip("forgets the tail", UNSAFE, "copy only what is left", {SHORT_TAIL: "tile_size"}),
        Slip(
            "one large buffer",
            SLOW,
            "only one buffer",
            {"15360": "31744", "buffers = 2": "buffers = 1"},
        ),
        Slip("small tiles", SLOW, "times as large", {"15360": "2048"}),
        Slip("result last", UNSAFE, "destination first", {"(result, source,": "(source, result,"}),
        Slip("the store stays", UNSAFE, "over an earlier store", {"y_gm[start:]": "y_gm"}),
        Slip("length before rows", UNSAFE, "the rows first", {"rows=1, length=count": "count, 1"}),
        Slip("sized in elements", UNSAFE, "four times", {"4 * tile_size": "tile_size"}),
        Slip(
            "tile before target",
            UNSAFE,
            "then the target",
            {"y_gm[start:], result": "result, y_gm"},
        ),
    ],
    (7, solutions.add_three): [
        Slip("one tile a core", UNSAFE, "to the very end", {"size, stride": "first + 1"}),
        Slip(
            "all cores start at 0",
            UNSAFE,
            "cores 0 and 1 both write",
            {"asc.get_block_idx() * tile_size": "0"},
        ),
        Slip("always its first tile", WRONG, "offset of each load", {"x_gm[start": "x_gm[first"}),
        Slip("adds another number", WRONG, "all off by -2", {"3.0": "1.0"}),
        Slip("small tiles", SLOW, "This copy is small", {"8192": "1024"}),
        Slip("the lesson's size", UNSAFE, "must end at 2000003", {"2_000_003": "4194304"}),
        Slip("an index for an offset", UNSAFE, "its index times", {"idx() * tile_size": "idx()"}),
        Slip(
            "forgets the tail",
            UNSAFE,
            "only what is left",
            {"min(tile_size, size - start)": "tile_size"},
        ),
    ],
    (8, solutions.polynomial): [
        Slip("overwrites x", WRONG, "Use a second register", {"total": "value"}),
        Slip("always the first register", WRONG, "offset of each load", {"x[start:]": "x"}),
        Slip("a mask of 16 lanes", UNSAFE, "as many lanes", {"float32, left": "float32, 16"}),
        Slip(
            "16 lanes a trip",
            SLOW,
            "Use all 64 lanes",
            {"16384, 64": "16384, 16", "float32, left": "float32, 16"},
        ),
        Slip("the store stays", UNSAFE, "with y[start:]", {"y[start:]": "y"}),
        Slip("offsets in registers", UNSAFE, "steps of 64", {"0, 16384, 64": "256"}),
        Slip("a swapped load", UNSAFE, "register first", {"value, x[start:]": "x[start:], value"}),
        Slip("a swapped store", UNSAFE, "tensor first", {"y[start:], total": "total, y[start:]"}),
    ],
    (9, solutions.row_maxima): [
        Slip(
            "never resets the maximum",
            WRONG,
            "Start afresh in every row",
            {ROW_LOOP: f"reg.duplicate(largest, -1e30)\n    {ROW_LOOP}", FIRST_MAX: RUNNING_MAX},
        ),
        Slip(
            "starts each row from 0",
            WRONG,
            "starts from 0",
            {FIRST_MAX: f"reg.duplicate(largest, 0); {RUNNING_MAX}"},
        ),
        Slip("skips the last register", WRONG, "four registers", {"parts[3]": "parts[2]"}),
        Slip(
            "skips the last lane",
            WRONG,
            "The last lane is left out",
            {"create_mask(asc.float32": "update_mask(asc.float32, 63"},
        ),
        Slip(
            "never reduces",
            WRONG,
            "Call reg.reduce_max",
            {"reg.reduce_max(largest, largest, every)": "pass"},
        ),
        Slip("the store stays", UNSAFE, "to the start of y", {"y[row:]": "y"}),
        Slip(
            "a mask for dist",
            UNSAFE,
            "give dist=",
            {"dist=reg.StoreDist.FIRST_ELEMENT_B32": "every"},
        ),
        Slip("no dist", UNSAFE, "give dist=", {"dist=reg.StoreDist.FIRST_ELEMENT_B32": ""}),
        Slip("y in rows of x", UNSAFE, "one element for each", {"y[row:]": "y[256 * row :]"}),
        Slip("an offset in rows", UNSAFE, "x is flat", {"256 * row": "row"}),
        Slip("two indices", UNSAFE, "x is flat", {"256 * row + 64 * k :": "row, :"}),
        Slip("too many rows", UNSAFE, "x has 128 rows", {"range(128)": "range(256)"}),
        Slip("a wrong pitch", WRONG, "256 elements apart", {"256 * row": "128 * row"}),
        Slip("the lesson's reduction", WRONG, "lesson's sum", {"reduce_max": "reduce_sum"}),
        Slip("the lesson's add", WRONG, "lesson's sum", {"reg.max": "reg.add"}),
        Slip("stores x", WRONG, "a register of x", {"y[row:], largest": "y[row:], parts[3]"}),
    ],
    (10, solutions.quantise): [
        Slip("rounds to nearest twice", WRONG, "mode CAST_ODD", {"CAST_ODD": "CAST_RINT"}),
        Slip("by the inverse", WRONG, "Use reg.div", {"0.7": "1 / 0.7", "reg.div": "reg.mul"}),
        Slip("ties away from zero", WRONG, "away from zero", {"CAST_RINT": "CAST_ROUND"}),
        Slip("truncates", WRONG, "cuts off the fraction", {"CAST_RINT": "CAST_TRUNC"}),
        Slip("the store stays", UNSAFE, "with y[start:]", {"y[start:]": "y"}),
        Slip("a quarter of the offset", UNSAFE, "same for x and", {"y[start:]": "y[start // 4 :]"}),
        Slip("divides by x", WRONG, "dividend first", {"value, divisor": "divisor, value"}),
        Slip("adds nothing", WRONG, "The 5 is missing", {"5.0": "0.0"}),
    ],
    (11, solutions.pack): [
        Slip("drops the sign", WRONG, "The sign is lost", {"0xFFFFE000": "0x7FFFE000"}),
        Slip("keeps the low bits", WRONG, "low 13 bits", {"0xFFFFE000": "0xFFFFFFFF"}),
        Slip("swaps the halves", WRONG, "changed places", {"(low, high)": "(high, low)"}),
        Slip("no bit 46", WRONG, "Bit 46 is not set", {"1 << 14": "0"}),
        Slip("steps y as it steps x", UNSAFE, "twice as far", {"2 * start :": "start:"}),
        Slip("no dist", UNSAFE, "give dist=", {", dist=reg.StoreDist.INTLV_B32": ""}),
        Slip(
            "steps x as it steps y",
            UNSAFE,
            "Only the offset",
            {"bits[start:]": "bits[2 * start :]"},
        ),
    ],
    (12, solutions.tuned): [
        Slip("small tiles", SLOW, "Tiles of more rows", {'tile": 8': 'tile": 4'}),
        Slip("one buffer", SLOW, "with 2 buffers in x", {'"buffers": 2': '"buffers": 1'}),
        Slip("more than UB holds", REFUSED, "bytes of UB", {'tile": 8': 'tile": 64'}),
        Slip("more cores", REFUSED, "allows 8", {'"cores": 8': '"cores": 16'}),
        Slip(
            "swaps gamma and scales",
            WRONG,
            "changed places",
            {"gamma, scales, tiling": "scales, gamma, tiling"},
        ),
    ],
}


@each_slip(SLIPS)
def test_a_slip_fails_with_a_hint_that_names_it(number, solution, slip, tmp_path):
    assert_names_the_cause(grade_with_a_slip(number, solution, slip, tmp_path), slip)


def test_every_lesson_has_slips():
    assert [number for number, _ in SLIPS] == list(range(1, 13))


def capstone_grade(tiling):
    return lesson(12)["exercise"].check(partial(lesson(12)["answer"], tiling=tiling))


def test_the_capstone_is_solved_by_the_search_that_it_asks_for():
    grid = {"cores": (8,), "rows_per_tile": (2, 4, 8, 16), "buffers": (1, 2)}
    found = ascendsim.explore("rms_norm_quant_v3", grid, shape=(512, 2048), workers=1, verify=False)
    share_bytes = lesson(12)["UB_SHARE_BYTES"]
    fitting = [one for one in found.front if one.cores == 8 and one.ub_bytes <= share_bytes]
    assert capstone_grade(fitting[0].tiling)


@pytest.mark.parametrize("tiling", [{}, {"buffers": 1}, {"rows_per_tile": 16}])
def test_the_capstone_does_not_pass_untuned(tiling):
    grade = capstone_grade(tiling)
    assert not grade
    assert "your share is" in grade.text


@asc.jit
def with_barriers(y, x, compute, tile_size):
    tile = asc.LocalTensor(asc.float32, tile_size=tile_size)
    for start in range(0, x.size, tile_size):
        count = min(tile_size, x.size - start)
        asc.data_copy(tile, asc.GlobalTensor(x + start), count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        compute(tile, tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y + start), tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def square(y, x, count):
    asc.mul(y, x, x, count)


def row_by_row(y, x):
    for row in range(128):
        asc.reduce_max(x[256 * row :], x[256 * row :], x, 256)
        y.set_value(row, x.get_value(256 * row))


def quantise_three_times(y, x):
    for _ in range(3):
        solutions.quantise(y, x)


def one_word_at_a_time(y, x):
    on_one_tile[1](y, x, lesson(11)["one_at_a_time"])


# Answers of another design than the solution's, which the budget is there to rule out.
SLOW_ANSWERS = [
    (1, partial(with_barriers[1], compute=asc.neg, tile_size=512), "all of x in one copy"),
    (4, partial(with_barriers[1], compute=square, tile_size=63488), "and no barrier"),
    (7, solutions.add_three[8], "So few cores"),
    (9, partial(on_one_tile[1], compute=row_by_row), "one vector function"),
    (10, partial(on_one_tile[1], compute=quantise_three_times), "one pass"),
    (11, one_word_at_a_time, "scalar"),
]


@pytest.mark.parametrize(("number", "answer", "cause"), SLOW_ANSWERS)
def test_a_slow_design_gets_a_hint(number, answer, cause):
    grade = lesson(number)["exercise"].check(answer)
    assert verdict(grade) == SLOW, str(grade)
    assert cause in grade.text
    assert "first launch" not in grade.text  # Nothing in the answer can change that.
