"""Ten kinds of mistake on the cube core. Each kernel takes `fixed`, which applies its cure.

Run this file to see the messages. mixed_mistakes.py has five more kinds, between the cores.
"""

import numpy as np

from ascendsim import asc
from cube_steps import (
    HALF_AS_FLOAT32,
    PACKED_HALF,
    SIDE,
    TILE,
    Matrices,
    Mistake,
    collector,
    feed,
    fetch,
    multiply,
    product,
    show,
    slot,
    stage,
    store,
    sync,
)

Event = asc.HardEvent
MISTAKES: list[Mistake] = []
mistake = collector(MISTAKES)


def finish(x: Matrices) -> None:
    """All that follows once both operands are in L1."""
    tiles = slot()
    feed(tiles.a2, tiles.a1)
    feed(tiles.b2, tiles.b1)
    sync(Event.MTE1_M)
    multiply(tiles)
    sync(Event.M_FIX)
    store(x.c, tiles)


def whole_tile(conversion: asc.QuantModes) -> asc.FixpipeParamsArch3510:
    return asc.FixpipeParamsArch3510(
        n_size=SIDE, m_size=SIDE, src_stride=SIDE, dst_stride=SIDE, quant_pre=conversion
    )


def window(rows: int, strips: int) -> asc.LoadData2DParamsV2:
    """A load of the first strips of a tile. It counts rows in sixteens."""
    fractals = rows // 16
    return asc.LoadData2DParamsV2(
        m_step=fractals, k_step=strips, src_stride=fractals, dst_stride=fractals
    )


@mistake(1)
def operand_not_yet_in_l1(x: Matrices, fixed: bool) -> None:
    """The load to L0A follows the copy from GM with nothing between. Add MTE2_MTE1."""
    tiles = slot()
    fetch(tiles.a1, x.a)
    fetch(tiles.b1, x.b)
    if fixed:
        sync(Event.MTE2_MTE1)
    finish(x)


@mistake(1)
def flag_from_the_wrong_pipe(x: Matrices, fixed: bool) -> None:
    """The flag is balanced, but its first pipe did not do the copy. Name MTE2."""
    tiles = slot()
    fetch(tiles.a1, x.a)
    fetch(tiles.b1, x.b)
    sync(Event.MTE2_MTE1 if fixed else Event.M_MTE1)
    finish(x)


@mistake(1)
def flag_of_the_other_operand(x: Matrices, fixed: bool) -> None:
    """The flag of b covers a only while a is copied first. Give each copy a flag."""
    tiles = slot()
    fetch(tiles.b1, x.b)
    sync(Event.MTE2_MTE1)
    fetch(tiles.a1, x.a)
    if fixed:
        sync(Event.MTE2_MTE1)
    finish(x)


def k_loop(x: Matrices, backward_flags: list[asc.HardEvent]) -> None:
    tiles = slot()
    for step in range(2):
        fetch(tiles.a1, x.a[step * SIDE :], k=2 * SIDE)
        fetch(tiles.b1, x.b[step * SIDE :], k=2 * SIDE)
        sync(Event.MTE2_MTE1)
        feed(tiles.a2, tiles.a1)
        feed(tiles.b2, tiles.b1)
        sync(Event.MTE1_M)
        multiply(tiles, is_first=step == 0)
        for event in backward_flags:
            sync(event)
    sync(Event.M_FIX)
    store(x.c, tiles)


@mistake(2, k=2 * SIDE)
def l1_refilled_too_early(x: Matrices, fixed: bool) -> None:
    """The next K step overwrites L1 while MTE1 still reads it. Add MTE1_MTE2."""
    flags = [Event.M_MTE1]
    if fixed:
        flags.append(Event.MTE1_MTE2)
    k_loop(x, flags)


@mistake(2, k=2 * SIDE)
def l0_refilled_too_early(x: Matrices, fixed: bool) -> None:
    """The next K step overwrites L0A while M still reads it. Add M_MTE1."""
    flags = [Event.MTE1_MTE2]
    if fixed:
        flags.append(Event.M_MTE1)
    k_loop(x, flags)


@mistake(3)
def result_taken_too_early(x: Matrices, fixed: bool) -> None:
    """Fixpipe starts while the multiply still writes. Add M_FIX."""
    tiles = slot()
    stage(tiles, x.a, x.b)
    multiply(tiles)
    if fixed:
        sync(Event.M_FIX)
    store(x.c, tiles)


@mistake(3, m=2 * SIDE)
def l0c_reused_too_early(x: Matrices, fixed: bool) -> None:
    """The next tile's multiply starts while Fixpipe still reads. Add FIX_M."""
    tiles = slot()
    for start in (0, TILE):
        stage(tiles, x.a[start:], x.b)
        multiply(tiles)
        sync(Event.M_FIX)
        store(x.c[start:], tiles)
        if fixed:
            sync(Event.FIX_M)


@mistake(3, expected=lambda a, b: a @ b.T @ b.T)
def result_in_l1_used_too_early(x: Matrices, fixed: bool) -> None:
    """A result goes to L1 for a second multiply, and MTE1 does not wait. Add FIX_MTE1."""
    first = product(x.a, x.b)
    second = slot(number=1)
    to_half = whole_tile(asc.QuantModes.F322F16)
    to_half.dst_stride = 16 * SIDE  # From one strip of 16 columns to the next.
    asc.fixpipe(second.a1, first.c0, to_half, asc.FixpipeConfig.cfg_nz)
    if fixed:
        sync(Event.FIX_MTE1)
    feed(second.a2, second.a1)
    feed(second.b2, first.b1)
    sync(Event.MTE1_M)
    multiply(second)
    sync(Event.M_FIX)
    store(x.c, second)


def with_unit_flags(x: Matrices, first_step: int, last_step: int, fixpipe: int) -> None:
    """Two tiles of two K steps. 2, 3 and 3 are right, and need neither M_FIX nor FIX_M."""
    tiles = slot()
    k = 2 * SIDE
    for row in (0, SIDE):
        stage(tiles, x.a[row * k :], x.b, k)
        multiply(tiles, unit_flag=first_step)
        stage(tiles, x.a[row * k + SIDE :], x.b[SIDE:], k)
        multiply(tiles, is_first=False, unit_flag=last_step)
        if fixpipe == 0:
            sync(Event.M_FIX)
        store(x.c[row * SIDE :], tiles, unit_flag=fixpipe)
        if fixpipe == 0:
            sync(Event.FIX_M)


@mistake(4, m=2 * SIDE, k=2 * SIDE)
def last_step_leaves_l0c_empty(x: Matrices, fixed: bool) -> None:
    """With 2 on the last K step, Fixpipe waits for ever. Give that step 3."""
    with_unit_flags(x, first_step=2, last_step=3 if fixed else 2, fixpipe=3)


@mistake(4, m=2 * SIDE, k=2 * SIDE)
def early_step_marks_l0c_full(x: Matrices, fixed: bool) -> None:
    """With 3 on an earlier K step, the next one waits for ever. Give it 2."""
    with_unit_flags(x, first_step=2 if fixed else 3, last_step=3, fixpipe=3)


@mistake(4, m=2 * SIDE, k=2 * SIDE)
def unit_flags_on_fixpipe_alone(x: Matrices, fixed: bool) -> None:
    """Nothing marks L0C as full. Use unit flags on both sides, or on neither."""
    with_unit_flags(x, first_step=0, last_step=0, fixpipe=0 if fixed else 3)


@mistake(4, m=2 * SIDE, k=2 * SIDE)
def unit_flags_on_the_multiply_alone(x: Matrices, fixed: bool) -> None:
    """Nothing marks L0C as empty again. Use unit flags on both sides, or on neither."""
    with_unit_flags(x, first_step=2, last_step=3, fixpipe=3 if fixed else 0)


@mistake(4, m=SIDE // 2)
def less_copied_than_computed(x: Matrices, fixed: bool) -> None:
    """The rows that Fixpipe skips stay full. Multiply only the rows that are stored."""
    tiles = slot()
    rows = SIDE // 2
    m = rows if fixed else SIDE
    to_strips = asc.Nd2NzParams(
        nd_num=1,
        n_value=rows,
        d_value=SIDE,
        src_d_value=SIDE,
        dst_nz_c0_stride=m,
        dst_nz_n_stride=1,
    )
    asc.data_copy(tiles.a1, x.a, to_strips)
    fetch(tiles.b1, x.b)
    sync(Event.MTE2_MTE1)
    asc.load_data(tiles.a2, tiles.a1, window(m, strips=4))
    feed(tiles.b2, tiles.b1)
    sync(Event.MTE1_M)
    asc.mmad(tiles.c0, tiles.a2, tiles.b2, asc.MmadParams(m, SIDE, SIDE, unit_flag=3))
    stored = asc.FixpipeParamsArch3510(
        n_size=SIDE, m_size=rows, src_stride=m, dst_stride=SIDE, unit_flag=3
    )
    asc.fixpipe(x.c, tiles.c0, stored)


def reserve_l0b(x: Matrices, sizes_bytes: dict[str, int], slots: int = 1) -> None:
    """Asks a TPipe for room in L0B, and then computes one tile."""
    pipe = asc.TPipe()
    for name, size_bytes in sizes_bytes.items():
        queue = asc.TQue(asc.TPosition.B2)
        pipe.init_buffer(queue, slots, size_bytes, name=name)
    pipe.destroy()
    tiles = product(x.a, x.b)
    store(x.c, tiles)


@mistake(5)
def only_k_is_tiled(x: Matrices, fixed: bool) -> None:
    """128 by 512 halves are twice the size of L0B. Tile n as well."""
    n = 256 if fixed else 512
    reserve_l0b(x, {"panel": 128 * n * 2})


@mistake(5)
def another_buffer_beside_the_panel(x: Matrices, fixed: bool) -> None:
    """The panel fills L0B by itself. Shrink it, to make room for the other buffer."""
    n = 128 if fixed else 256
    reserve_l0b(x, {"panel": 128 * n * 2, "tail": 16 * 16 * 2})


@mistake(5)
def ping_pong_halves_the_room(x: Matrices, fixed: bool) -> None:
    """With two slots, each may take half of L0B. Halve the tile."""
    k = 64 if fixed else 128
    reserve_l0b(x, {"panel": k * 256 * 2}, slots=2)


@mistake(6, m=2 * SIDE)
def accumulator_never_started(x: Matrices, fixed: bool) -> None:
    """The first K step adds to whatever L0C holds. Give it cmatrix_init_val=True."""
    tiles = slot()
    for start in (0, TILE):
        stage(tiles, x.a[start:], x.b)
        multiply(tiles, is_first=fixed)
        sync(Event.M_FIX)
        store(x.c[start:], tiles)
        sync(Event.FIX_M)


@mistake(6, k=2 * SIDE)
def accumulator_started_on_every_step(x: Matrices, fixed: bool) -> None:
    """Only the last slice of K survives. Give the later steps cmatrix_init_val=False."""
    tiles = slot()
    for step in range(2):
        stage(tiles, x.a[step * SIDE :], x.b[step * SIDE :], k=2 * SIDE)
        is_first = step == 0 if fixed else True
        multiply(tiles, is_first=is_first)
    sync(Event.M_FIX)
    store(x.c, tiles)


def clear(l1: asc.LocalTensor) -> None:
    blocks = TILE * l1.dtype.sizeof() // 32
    zeros = asc.InitConstValueParams(repeat_times=1, block_num=blocks, init_value=0)
    asc.fill(l1.reinterpret_cast(asc.uint16), zeros)
    asc.pipe_barrier(asc.PipeID.PIPE_MTE2)


@mistake(7, k=3 * SIDE + 16)
def stale_k_tail(x: Matrices, fixed: bool) -> None:
    """The tail lands in slot 1, and only slot 0 is cleared for it. Clear the slot in use."""
    k = 3 * SIDE + 16
    result = slot().c0
    for step in range(4):
        tiles = slot(number=step % 2)._replace(c0=result)
        columns = min(SIDE, k - step * SIDE)
        sync(Event.MTE1_MTE2)
        if columns < SIDE:
            cleared = tiles if fixed else slot(number=0)
            clear(cleared.a1)
            clear(cleared.b1)
        fetch(tiles.a1, x.a[step * SIDE :], k, columns)
        fetch(tiles.b1, x.b[step * SIDE :], k, columns)
        sync(Event.MTE2_MTE1)
        sync(Event.M_MTE1)
        feed(tiles.a2, tiles.a1)
        feed(tiles.b2, tiles.b1)
        sync(Event.MTE1_M)
        multiply(tiles, is_first=step == 0)
    sync(Event.M_FIX)
    store(x.c, tiles)


@mistake(7, k=SIDE + 16)
def stale_k_tail_in_l0(x: Matrices, fixed: bool) -> None:
    """The loads stop at the tail, and the multiply does not. Give it the tail's k."""
    k = SIDE + 16
    tiles = slot()
    for step in range(2):
        columns = min(SIDE, k - step * SIDE)
        fetch(tiles.a1, x.a[step * SIDE :], k, columns)
        fetch(tiles.b1, x.b[step * SIDE :], k, columns)
        sync(Event.MTE2_MTE1)
        feed(tiles.a2, tiles.a1, columns)
        feed(tiles.b2, tiles.b1, columns)
        sync(Event.MTE1_M)
        multiply(tiles, is_first=step == 0, depth=columns if fixed else SIDE)
        sync(Event.MTE1_MTE2)
        sync(Event.M_MTE1)
    sync(Event.M_FIX)
    store(x.c, tiles)


def in_two_slices(x: Matrices, fractal_columns: int) -> None:
    """Multiplies a tile of int8 in two K steps, each of one strip of fractals."""
    tiles = slot(asc.int8)
    fetch(tiles.a1, x.a)
    fetch(tiles.b1, x.b)
    sync(Event.MTE2_MTE1)
    for step in range(2):
        offset = step * SIDE * fractal_columns
        feed(tiles.a2, tiles.a1[offset:], columns=32)
        feed(tiles.b2, tiles.b1[offset:], columns=32)
        sync(Event.MTE1_M)
        multiply(tiles, is_first=step == 0, depth=32)
        sync(Event.M_MTE1)
    sync(Event.M_FIX)
    store(x.c, tiles)


@mistake(8, dtype="int8", out_dtype="int32")
def strips_taken_as_16_wide(x: Matrices, fixed: bool) -> None:
    """A fractal of int8 is 32 elements wide, so the second K step starts halfway down a strip."""
    in_two_slices(x, fractal_columns=32 if fixed else 16)


@mistake(8, dtype="int8", out_dtype="int32")
def steps_counted_in_16s(x: Matrices, fixed: bool) -> None:
    """k_step counts strips of 32 bytes, so k / 16 of them run past a tile of int8."""
    tiles = slot(asc.int8)
    fetch(tiles.a1, x.a)
    fetch(tiles.b1, x.b)
    sync(Event.MTE2_MTE1)
    strips = SIDE // 32 if fixed else SIDE // 16
    asc.load_data(tiles.a2, tiles.a1, window(SIDE, strips))
    feed(tiles.b2, tiles.b1)
    sync(Event.MTE1_M)
    multiply(tiles)
    sync(Event.M_FIX)
    store(x.c, tiles)


@mistake(9)
def left_operand_in_the_old_layout(x: Matrices, fixed: bool) -> None:
    """Earlier chips want L0A's fractals row by row. The 950 wants them as they lie in L1."""
    tiles = slot()
    fetch(tiles.a1, x.a)
    fetch(tiles.b1, x.b)
    sync(Event.MTE2_MTE1)
    if fixed:
        feed(tiles.a2, tiles.a1)
    else:
        one_row_of_fractals = asc.LoadData2DParams(repeat_times=4, src_stride=4)
        for row in range(0, SIDE, 16):
            asc.load_data(tiles.a2[row * SIDE :], tiles.a1[row * 16 :], one_row_of_fractals)
    feed(tiles.b2, tiles.b1)
    sync(Event.MTE1_M)
    multiply(tiles)
    sync(Event.M_FIX)
    store(x.c, tiles)


HALVED = {"dtype": "int8", "out_dtype": "int8", "expected": lambda a, b: np.rint(a @ b.T / 2)}


def store_scaled(x: Matrices, word: float) -> None:
    tiles = product(x.a, x.b)
    params = whole_tile(asc.QuantModes.REQ8)
    params.deq_scalar = word
    asc.fixpipe(x.c, tiles.c0, params)


@mistake(10, **HALVED)
def float_for_a_packed_word(x: Matrices, fixed: bool) -> None:
    """deq_scalar is a word of 64 bits, and no number. Pack the scale."""
    store_scaled(x, PACKED_HALF if fixed else 0.5)


@mistake(10, **HALVED)
def scale_converted_by_value(x: Matrices, fixed: bool) -> None:
    """As an integer, 0.5 is 0, and so is every result. Pack the scale."""
    store_scaled(x, PACKED_HALF if fixed else int(0.5))


@mistake(10, **HALVED)
def word_without_its_sign_bit(x: Matrices, fixed: bool) -> None:
    """A float's bare bits leave bit 46 clear, so negative results become 0. Pack the scale."""
    store_scaled(x, PACKED_HALF if fixed else HALF_AS_FLOAT32)


@mistake(10, **HALVED)
def table_of_floats(x: Matrices, fixed: bool) -> None:
    """A table of float32 is half as long as one of words. Pack the scales."""
    tiles = product(x.a, x.b)
    words = asc.LocalTensor(asc.uint64, asc.TPosition.C1, 65536, SIDE)
    asc.data_copy(words, x.words, SIDE)
    sync(Event.MTE2_FIX)
    table = words if fixed else words.reinterpret_cast(asc.float32)
    params = whole_tile(asc.QuantModes.VREQ8)
    asc.fixpipe(x.c, tiles.c0, table, params)


if __name__ == "__main__":
    show(MISTAKES)
