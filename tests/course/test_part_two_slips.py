"""Each exercise of lessons 13 to 20 fails its likely wrong answers, and names their causes."""

from course import solutions_part_two as solutions
from course_bench import (
    LESSONS,
    PASSED,
    SLOW,
    UNSAFE,
    WRONG,
    Slip,
    assert_names_the_cause,
    each_slip,
    grade_with_a_slip,
    verdict,
)

BARRIER = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"
GAP = "(columns - width) // 8"
IS_FIRST = "chunk + step == 0"
IN_TURN = "range(asc.get_block_idx(), tiles, asc.get_block_num())"
PACKED = "trans_quant_param(scales, offsets).out"
PACKED_BY_NUMPY = (
    "(1 << 46) | (offsets.astype(np.int64) % 512 << 37).astype(np.uint64)"
    " | scales.view(np.uint32) & 0xFFFFE000"
)
AWAIT_FREE = "asc.cross_core_wait_flag(FREE, 2, asc.PipeID.PIPE_FIX)"
SET_FREE = "asc.cross_core_set_flag(FREE, 2, asc.PipeID.PIPE_MTE3)"
TABLE = "table_buffer.get(asc.uint64)"
TABLE_AT_0 = "asc.LocalTensor(asc.uint64, asc.TPosition.C1, addr=0, tile_size=512)"


def no_flag(event):
    return Slip(f"no {event}", UNSAFE, f"HardEvent.{event} ", {f"sync(asc.HardEvent.{event})": ""})


SLIPS = {
    (13, solutions.to_nz): [
        Slip(
            "a plain copy",
            WRONG,
            "still in the order of ND",
            {"x_gm[column:], strip": "x_gm[column * rows :], rows * width"},
        ),
        Slip("strips of 16 columns", WRONG, "8 columns of float32", {"width = 8": "width = 16"}),
        Slip(
            "fractals go across first",
            WRONG,
            "a whole strip comes before the next",
            {
                "Params(rows,": "Params(16,",
                "column in range(0, columns, width)": "row, column in np.ndindex(8, 8)",
                "column * rows :": "128 * (8 * row + column) :",
                "x_gm[column:]": "x_gm[16 * row * columns + width * column :]",
            },
        ),
        Slip("a stride of a whole row", UNSAFE, "only the gap", {GAP: "columns // 8"}),
        Slip("a stride in elements", UNSAFE, "count blocks", {GAP: "columns - width"}),
        Slip("no stride", WRONG, "does not skip the rest", {GAP: "0"}),
        Slip("always the first strip", WRONG, "offset of each load", {"x_gm[column:]": "x_gm"}),
        Slip("strips overlap", UNSAFE, "The strips overlap", {"column * rows :": "column:"}),
        no_flag("MTE2_MTE3"),
        Slip("waits for each strip", SLOW, "This barrier", {", strip)": f", strip); {BARRIER}"}),
        Slip(
            "x by the strip's size",
            UNSAFE,
            "in row 0 of x",
            {"x_gm[column:]": "x_gm[column * rows :]"},
        ),
        Slip("x in blocks", WRONG, "and not blocks", {"x_gm[column:]": "x_gm[column // 8 :]"}),
        Slip("a short stride", WRONG, "skips 7", {"(columns - width) // 8": "6"}),
        Slip(
            "the stride in UB",
            UNSAFE,
            "without gaps",
            {"(columns - width) // 8, dst_stride=0": "0, dst_stride=7"},
        ),
        Slip(
            "64 by 128", WRONG, "changed places", {"rows = 128": "rows = 64", "ns = 64": "ns = 128"}
        ),
    ],
    (14, solutions.transposing): [
        Slip("no transpose", WRONG, "b was not transposed", {"transpose=True": "transpose=False"}),
        Slip(
            "a plain copy to L1",
            WRONG,
            "reached L1 as ND",
            {"fetch(a1": "asc.data_copy(a1", "m, k, pitch=k": "m * k"},
        ),
        Slip("both operands at 0", UNSAFE, "are one memory", {"addr=2 * m * k": "addr=0"}),
        Slip("an address in elements", UNSAFE, "addr is in bytes", {"2 * m * k": "m * k"}),
        no_flag("MTE2_MTE1"),
        no_flag("MTE1_M"),
        no_flag("M_FIX"),
        Slip("m and n swapped", UNSAFE, "takes m, n and k", {"(m, n, k)": "(n, m, k)"}),
        Slip("the lesson's k", WRONG, "stops at 32, and K is 64", {"(m, n, k)": "(m, n, 32)"}),
        Slip("sums in half", UNSAFE, "sums in float32", {"asc.float32": "asc.float16"}),
        Slip("a wrong pitch", WRONG, "wrong pitch", {"m, k, pitch=k": "m, k, pitch=m"}),
        Slip("strips of n rows", UNSAFE, "height of a strip", {"src_stride=m,": "src_stride=n,"}),
        Slip(
            "rows of m elements", UNSAFE, "(dst_stride) is 32", {"dst_stride=n)": "dst_stride=m)"}
        ),
        Slip("the lesson's K", WRONG, "32 rows of 64", {"k = 64": "k = 32"}),
        Slip("the lesson's M", UNSAFE, "a has only 32", {"m = 32": "m = 48"}),
        Slip("the lesson's N in c", UNSAFE, "is 80, and must", {"dst_stride=n)": "dst_stride=80)"}),
        Slip("strips in fractals", WRONG, "must be 32", {"src_stride=m,": "src_stride=2,"}),
        Slip(
            "m_size for n_size",
            UNSAFE,
            "made 32 by 64",
            {"n_size=n, m_size=m": "n_size=m, m_size=n"},
        ),
        Slip("b before a", UNSAFE, "a before b", {"a2, b2": "b2, a2"}),
        Slip("a feed's stride in rows", UNSAFE, "divided by 16", {"stride=k // 16": "stride=k"}),
        Slip(
            "the lesson's L0A",
            UNSAFE,
            "too small",
            {"A2, addr=0, tile_size=m * k": "A2, 0, 48 * 32"},
        ),
    ],
    (15, solutions.two_tiles): [
        Slip("every step replaces", WRONG, "from 1088 to 1120", {IS_FIRST: "True"}),
        Slip("every chunk replaces", WRONG, "from 1024 to 1120", {IS_FIRST: "step == 0"}),
        Slip("no step replaces", UNSAFE, "cmatrix_init_val=True", {IS_FIRST: "False"}),
        Slip(
            "one tile replaces", WRONG, "plus the tile at [0, 0]", {IS_FIRST: f"row + {IS_FIRST}"}
        ),
        Slip("no last chunk", WRONG, "stops at 1024", {"0, k, chunk_k": "0, 1024, chunk_k"}),
        Slip("a full last chunk", UNSAFE, "what is left", {"min(chunk_k, k - chunk)": "chunk_k"}),
        Slip(
            "a full last step",
            UNSAFE,
            "In the last step",
            {"min(step_k, chunk_depth - step)": "step_k"},
        ),
        Slip("always the first step", WRONG, "the same slice", {"column=step": "column=0"}),
        Slip(
            "b stays at its first step",
            WRONG,
            "column 64 of a is multiplied with column 0 of b",
            {"b1, tile, depth, first_column=step": "b1, tile, depth"},
        ),
        Slip("b stays at its first chunk", WRONG, "column 512 of a is", {"b_gm[chunk:]": "b_gm"}),
        Slip("always the first rows", WRONG, "row 0 of the left", {"row * k + chunk": "chunk"}),
        Slip("a row for an offset", WRONG, "r * 1120 + c", {"row * k +": "row +"}),
        Slip("the chunk's pitch", WRONG, "wrong pitch", {"pitch=k": "pitch=chunk_depth"}),
        Slip("the lesson's pitch", WRONG, "wrong pitch", {"pitch=k": "pitch=1024"}),
        Slip("one place for both", UNSAFE, "puts it at element 0", {"c_gm[row * tile :]": "c_gm"}),
        Slip("an address in elements", UNSAFE, "addr is in bytes", {"addr=2 * ": "addr="}),
        no_flag("FIX_M"),
        no_flag("M_MTE1"),
        no_flag("MTE1_MTE2"),
        Slip("short chunks", SLOW, "Your chunks are short", {"chunk_k = 512": "chunk_k = 64"}),
        Slip("short steps", SLOW, "Your steps are short", {"step_k = 64": "step_k = 16"}),
        Slip("the lesson's K", WRONG, "512 rows of 1120", {"k = 1120": "k = 1024"}),
        Slip("one tile", UNSAFE, "second tile of c", {"m = 512": "m = 256"}),
        Slip("c in rows", UNSAFE, "puts it at element 256.", {"row * tile :": "row:"}),
        Slip("c by K", UNSAFE, "element 256 * 256 + 0", {"row * tile :": "row * k :"}),
        Slip("a long pitch in c", UNSAFE, "(dst_stride) is 512", {"pitch=tile": "pitch=512"}),
        Slip("a short pitch in c", UNSAFE, "(dst_stride) is 128", {"pitch=tile": "pitch=128"}),
        Slip("a column of K", UNSAFE, "start of the chunk", {"column=step": "column=chunk + step"}),
        Slip("a column in strips", UNSAFE, "counts columns", {"column=step": "column=step // 16"}),
        Slip(
            "a swapped fetch",
            UNSAFE,
            "takes 512 rows",
            {"tile, chunk_depth,": "chunk_depth, tile,"},
        ),
        Slip(
            "a swapped feed",
            WRONG,
            "Rows come before",
            {"tile, depth, first": "depth, tile, first"},
        ),
        Slip(
            "k before n", UNSAFE, "are 256, 64 and 256", {"tile, tile, depth": "tile, depth, tile"}
        ),
        Slip("b moves with a", UNSAFE, "row 256 of b", {"b_gm[chunk:]": "b_gm[row * k + chunk :]"}),
        Slip("a twice", WRONG, "come from a", {"feed(b2, b1": "feed(b2, a1"}),
        Slip(
            "slices a, and b stays",
            WRONG,
            "right operand repeats the same 64",
            {
                "a1, tile, depth, first_column=step": "a1[step * tile :], tile, depth",
                "b1, tile, depth, first_column=step": "b1[:], tile, depth",
            },
        ),
    ],
    (16, solutions.busy_cube): [
        Slip("one buffer in L1", SLOW, "twice the buffers in L1", {"in_l1 = 2": "in_l1 = 1"}),
        Slip(
            "one long buffer in L1",
            SLOW,
            "L1 has one buffer",
            {"in_l1 = 2": "in_l1 = 1", "chunk_k = 512": "chunk_k = 1024"},
        ),
        Slip("one buffer in L0", SLOW, "L0B has one buffer", {"in_l0 = 2": "in_l0 = 1"}),
        Slip(
            "short chunks",
            SLOW,
            "Your chunks are short",
            {"chunk_k = 512": "chunk_k = 64", "step_k = 128": "step_k = 64"},
        ),
        Slip("too much for L1", UNSAFE, "bytes of L1", {"chunk_k = 512": "chunk_k = 1024"}),
        Slip("too much for L0", UNSAFE, "bytes of L0A", {"step_k = 128": "step_k = 256"}),
        Slip("sums in float32", UNSAFE, "sums in int32", {"asc.int32": "asc.float32"}),
        Slip("strips of 16", UNSAFE, "16 rows of 32 elements", {"step_k = 128": "step_k = 16"}),
        Slip("never frees", UNSAFE, "call free_tensor", {"a2_queue.free_tensor(a2)": "pass"}),
        Slip(
            "frees a chunk after one step",
            UNSAFE,
            "move free_tensor after the last use",
            {"a1_queue.free_tensor(a1)": "", "(a2)": "(a2); a1_queue.free_tensor(a1)"},
        ),
        Slip("the lesson's k", WRONG, "the lesson's K", {"k = 8192": "k = 2048"}),
        Slip("a column of K", UNSAFE, "start of the chunk", {"column=step": "column=chunk + step"}),
        Slip("K for c's pitch", UNSAFE, "the width of c", {"pitch=tile": "pitch=k"}),
        Slip("the lesson's loop", WRONG, "the lesson's K", {"0, k,": "0, 2048,"}),
        Slip(
            "the lesson's bytes",
            UNSAFE,
            "At one byte each",
            {"=tile * chunk_k": "=2 * tile * chunk_k"},
        ),
    ],
    (17, solutions.by_bands): [
        Slip("by rows", SLOW, "Make them a block", {"band_height = 4": "band_height = 1"}),
        Slip("by columns", SLOW, "in bands of", {"band_height = 4": "band_height = 8"}),
        Slip("small tiles", SLOW, "smaller than L0C allows", {"side = 256": "side = 128"}),
        Slip("only the first band", UNSAFE, "leaves out some tiles", {"band * band_height + ": ""}),
        Slip("b by the row", WRONG, "does not match", {"b_gm[column": "b_gm[row"}),
        Slip("K for c's pitch", UNSAFE, "the width of c", {"pitch=n": "pitch=k"}),
        Slip("N for K", UNSAFE, "the width of a", {":], k)": ":], n)"}),
    ],
    (18, solutions.requantise): [
        Slip("the first tile's words", WRONG, "words of the first", {"table[column:]": "table"}),
        Slip("the first tile's b", WRONG, "first rows of b", {"b_gm[column * k :]": "b_gm"}),
        Slip("the lesson's mode", UNSAFE, "modes that begin with V", {"VREQ8": "REQ8"}),
        Slip("no mode", UNSAFE, "use REQ8 or VREQ8", {"VREQ8": "NoQuant", "table[column:], ": ""}),
        Slip(
            "one word for a tile",
            WRONG,
            "share one word",
            {
                "VREQ8": "REQ8",
                "asc.fixpipe(": "params.deq_scalar = asc.GlobalTensor(words).get_value(column); "
                "asc.fixpipe(",
                "table[column:], ": "",
            },
        ),
        Slip("words at 0", UNSAFE, "lie over a buffer", {TABLE: TABLE_AT_0}),
        Slip("no room for words", UNSAFE, "bytes of L1", {"columns = 128": "columns = 256"}),
        Slip("the tile's pitch", UNSAFE, "the width of c", {"dst_stride=n": "dst_stride=columns"}),
        Slip("narrow tiles", SLOW, "Your tiles are narrow", {"columns = 128": "columns = 32"}),
        Slip(
            "a swapped KLoop", UNSAFE, "made 128 by 256", {"KLoop(m, columns)": "KLoop(columns, m)"}
        ),
        Slip("sums in float32", UNSAFE, "must be asc.int32", {"asc.int32": "asc.float32"}),
        Slip("strips of n_size", WRONG, "must be 256", {"src_stride=m": "src_stride=columns"}),
        Slip("b in rows", WRONG, "r * 512 + c", {"column * k :": "column:"}),
        Slip("c by whole tiles", UNSAFE, "0 * 512 + 128", {"c_gm[column:]": "c_gm[column * m :]"}),
        Slip(
            "half of the tiles", UNSAFE, "c has 512 columns", {"0, n, columns": "0, 256, columns"}
        ),
        Slip("words sized in words", UNSAFE, "a word has 8", {"8 * n": "n"}),
        Slip("words in bytes", UNSAFE, "counts words", {"table[column:]": "table[8 * column :]"}),
    ],
    (18, solutions.pack_and_requantise): [
        Slip("no offsets", WRONG, "offsets are missing", {"(scales, offsets)": "(scales)"}),
        Slip("swapped", WRONG, "changed places", {"(scales, offsets)": "(offsets, scales)"}),
        Slip("unpacked", UNSAFE, "Pass the packed words", {PACKED: "scales"}),
        Slip("converted by value", WRONG, "not its value", {PACKED: "scales.astype(np.uint64)"}),
        Slip(
            "the scale's bits alone",
            WRONG,
            "Bit 46 of your words is 0",
            {PACKED: "scales.view(np.uint32).astype(np.uint64)"},
        ),
        Slip("8-bit offsets", WRONG, "has 9 bits", {".out": ".out & ~np.uint64(1 << 45)"}),
        Slip("no .out", UNSAFE, "are its .out", {").out": ")"}),
        Slip("b before a", UNSAFE, "changed places", {"c, a, b, words": "c, b, a, words"}),
    ],
    (19, solutions.add_residual): [
        Slip("no add", WRONG, "is missing", {"add(half, half, addend": "adds(half, half, 0.0"}),
        Slip(
            "squares", WRONG, "lesson's square", {"add(half, half, addend": "mul(half, half, half"}
        ),
        Slip(
            "one half's residual", WRONG, "same rows", {"residual_gm[start": "residual_gm[row * n"}
        ),
        Slip(
            "the first tile's residual",
            WRONG,
            "residual of the first",
            {"residual_gm[start": "residual_gm[start - row * n"},
        ),
        Slip(
            "both take the first half",
            UNSAFE,
            "get_sub_block_idx()",
            {" + asc.get_sub_block_idx() * half_tile": ""},
        ),
        Slip("both tensors at 0", UNSAFE, "address of its own", {"addr=4 * half_tile": "addr=0"}),
        Slip("no split", UNSAFE, "Set dual_dst_ctl", {"params.dual_dst_ctl = 1": ""}),
        Slip("no flag back", UNSAFE, "the flag FREE", {AWAIT_FREE: "", SET_FREE: ""}),
        Slip("FREE is never set", UNSAFE, "waits for FREE, which", {SET_FREE: ""}),
        Slip("FREE is set on V", UNSAFE, "on its PIPE_MTE3", {"PIPE_MTE3": "PIPE_V"}),
        Slip("FILLED holds MTE2", UNSAFE, "wait for it on PIPE_V", {"PIPE_V": "PIPE_MTE2"}),
        Slip(
            "waits before it multiplies",
            SLOW,
            "The cube and vector cores take turns",
            {
                AWAIT_FREE: "",
                "k_loop.multiply": f"{AWAIT_FREE.replace('FIX', 'S')}; k_loop.multiply",
            },
        ),
        Slip(
            "FILLED is never set",
            UNSAFE,
            "wait for FILLED, which",
            {"asc.cross_core_set_flag(FILLED": "(FILLED"},
        ),
        Slip(
            "FILLED is not awaited",
            UNSAFE,
            "V must wait",
            {"asc.cross_core_wait_flag(FILLED": "(FILLED"},
        ),
        Slip(
            "FREE is set once",
            UNSAFE,
            "as often",
            {"asc.cross_core_set_flag(FREE": "if row == 0: asc.cross_core_set_flag(FREE"},
        ),
        Slip("multiplies", WRONG, "with asc.add", {"asc.add": "asc.mul"}),
        Slip("adds from GM", UNSAFE, "only on UB", {"half, addend,": "half, residual_gm,"}),
        Slip("c in rows", UNSAFE, "over an earlier store", {"row * n +": "row +"}),
        Slip(
            "the residual in rows",
            WRONG,
            "counts rows",
            {"residual_gm[start": "residual_gm[start // n"},
        ),
        Slip("strips of half a tile", WRONG, "must be 128", {"src_stride=rows": "src_stride=64"}),
    ],
    (20, solutions.w8a8_matmul): [
        Slip("the first words", WRONG, "words of the first", {"words_gm[column:]": "words_gm"}),
        Slip("words by the row", WRONG, "by its row", {"words_gm[column": "words_gm[row"}),
        Slip("the mode of lesson 18", UNSAFE, "VDEQF16", {"VDEQF16": "VREQ8"}),
        no_flag("MTE2_FIX"),
        Slip("words at 0", UNSAFE, "lie over a buffer", {TABLE: TABLE_AT_0}),
        Slip("no room for words", UNSAFE, "bytes of L1", {"columns = 128": "columns = 256"}),
        Slip("all take one tile", UNSAFE, "its own tile", {IN_TURN: "range(1)"}),
        Slip(
            "half of the cores",
            SLOW,
            "have no tile",
            {IN_TURN: "range(tiles)[2 * asc.get_block_idx() :][:2]"},
        ),
        Slip(
            "small tiles",
            SLOW,
            "Tiles of 64 by 64 load too many bytes",
            {"rows = 256": "rows = 64", "columns = 128": "columns = 64"},
        ),
        Slip("the K of lesson 18", WRONG, "the width of x", {"k = 1024": "k = 512"}),
        Slip("the offset of lesson 18", UNSAFE, "offset into y", {"row * n + column": "column"}),
        Slip(
            "the words of lesson 18",
            UNSAFE,
            "without an offset",
            {"sums, table,": "sums, table[column:],"},
        ),
    ],
}


@each_slip(SLIPS)
def test_a_slip_fails_with_a_hint_that_names_it(number, solution, slip, tmp_path):
    assert_names_the_cause(grade_with_a_slip(number, solution, slip, tmp_path), slip)


# Right answers that differ from the solution. A budget must leave room for these.
VARIANTS = {
    (13, solutions.to_nz): [
        Slip(
            "loads all, and stores strips",
            PASSED,
            "",
            {
                "    for column": f"    asc.data_copy(tile, x_gm, 8192); {BARRIER}\n    for column",
                "tile[column * rows :], x_gm": "y_gm[column * rows :], tile",
                "asc.data_copy(y_gm, tile, rows * columns)": "",
            },
        ),
    ],
    (14, solutions.transposing): [
        Slip("barriers for flags", PASSED, "", {"sync(": f"{BARRIER}  # "}),
    ],
    (15, solutions.two_tiles): [
        Slip("chunks of 256", PASSED, "", {"chunk_k = 512": "chunk_k = 256"}),
    ],
    (16, solutions.busy_cube): [
        Slip("the lesson's sizes", PASSED, "", {"= 512": "= 256", "= 128": "= 64"}),
    ],
    (17, solutions.by_bands): [
        Slip("the lesson's bands", PASSED, "", {"band_height = 4": "band_height = 2"}),
    ],
    (18, solutions.pack_and_requantise): [
        Slip("packs with NumPy", PASSED, "", {PACKED: PACKED_BY_NUMPY}),
    ],
    (20, solutions.w8a8_matmul): [
        Slip("wide tiles", PASSED, "", {"rows = 256": "rows = 128", "ns = 128": "ns = 256"}),
    ],
}


@each_slip(VARIANTS)
def test_another_right_answer_passes(number, solution, slip, tmp_path):
    grade = grade_with_a_slip(number, solution, slip, tmp_path)
    assert verdict(grade) == slip.deserved, str(grade)


def test_every_lesson_has_slips():
    assert {number for number, _ in SLIPS} == set(LESSONS) - set(range(1, 13))
