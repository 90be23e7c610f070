"""Twenty mistakes that kernel writers make. Each takes `fixed`, which applies its cure.

Run this file to see the messages; docs/mistakes.md is made from it.
"""

from collections.abc import Callable

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import rms_norm_quant_v3

Body = Callable[[asc.GlobalTensor, asc.GlobalTensor, bool], None]
# Called with `fixed`. It raises the error, or returns a report of wrong values, or else None.
Mistake = Callable[[bool], str | None]

MISTAKES: list[Mistake] = []


def listed(run: Mistake) -> Mistake:
    MISTAKES.append(run)
    return run


def mistake(
    cores: int = 1,
    size: int = 64,
    dtype: str = "float32",
    empty_output: bool = False,
    auto_sync: bool = True,
) -> Callable[[Body], Mistake]:
    """Puts a body into a kernel that has a TPipe, and two tensors y and x of `size` elements."""

    def wrap(body: Body) -> Mistake:
        @asc.jit(name=body.__name__, auto_sync=auto_sync)
        def kernel(y: asc.GlobalAddress, x: asc.GlobalAddress, fixed: bool) -> None:
            asc.TPipe()
            body(asc.GlobalTensor(y), asc.GlobalTensor(x), fixed)

        def run(fixed: bool) -> None:
            x = np.ones(size, dtype)
            y = ascendsim.empty(size, dtype) if empty_output else np.zeros(size, dtype)
            kernel[cores](y, x, fixed)

        run.__name__ = body.__name__
        run.__doc__ = body.__doc__
        return listed(run)

    return wrap


def buffer(name: str, size_bytes: int = 256, dtype: asc.DataType = asc.float32) -> asc.LocalTensor:
    """A new piece of UB, which messages call `name`."""
    piece = asc.TBuf()
    asc.get_tpipe_ptr().init_buffer(piece, size_bytes, name=name)
    return piece.get(dtype)


def sync(event: asc.HardEvent) -> None:
    asc.set_flag(event)
    asc.wait_flag(event)


@mistake()
def compute_before_the_load_lands(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """A tile is used before its copy has landed. Order the two with a queue or a flag."""
    tile = buffer("tile")
    asc.data_copy(tile, x, 64)
    if fixed:
        sync(asc.HardEvent.MTE2_V)
    asc.muls(tile, tile, 2.0, 64)


@mistake(size=128)
def buffer_reused_too_early(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """The next round refills a buffer that V still reads. Add the backward flag."""
    tile = buffer("tile")
    result = buffer("result", size_bytes=512)
    for start in (0, 64):
        asc.data_copy(tile, x[start:], 64)
        sync(asc.HardEvent.MTE2_V)
        asc.muls(result[start:], tile, 2.0, 64)
        if fixed:
            sync(asc.HardEvent.V_MTE2)


@mistake(auto_sync=False)
def scalar_reads_too_soon(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """With `auto_sync=False`, a barrier on V does not hold the scalar pipe. Use a V_S flag."""
    tile = buffer("tile")
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    if fixed:
        sync(asc.HardEvent.V_S)
    tile.get_value(0)


@asc.vf
def round_trip(result: asc.LocalTensor, scratch: asc.LocalTensor, fixed: bool) -> None:
    value = reg.RegTensor(asc.float32)
    every = reg.create_mask(asc.float32)
    reg.duplicate(value, 1.0)
    reg.store_align(scratch, value, every)
    if fixed:
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
    reg.load_align(value, scratch)
    reg.store_align(result, value, every)


@mistake()
def store_then_load_in_a_vector_function(
    y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool
) -> None:
    """The load can overtake the store. Add a memory barrier, or keep the value in its register."""
    result = buffer("result")
    scratch = buffer("scratch")
    round_trip(result, scratch, fixed)


@mistake()
def a_wait_that_nobody_answers(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """Round 0 waits for a buffer that was never marked free. Set its flag before the loop."""
    tile = buffer("tile")
    if fixed:
        asc.set_flag(asc.HardEvent.V_MTE2)
    asc.wait_flag(asc.HardEvent.V_MTE2)
    asc.data_copy(tile, x, 64)
    sync(asc.HardEvent.MTE2_V)
    asc.set_flag(asc.HardEvent.V_MTE2)
    if fixed:
        asc.wait_flag(asc.HardEvent.V_MTE2)


@mistake()
def a_set_that_nobody_takes(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """A flag is left set, or set twice. Match every set with a wait."""
    asc.set_flag(asc.HardEvent.MTE3_V)
    if fixed:
        asc.wait_flag(asc.HardEvent.MTE3_V)


@mistake()
def queue_buffer_never_returned(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """A path skips `free_tensor`. Free the tensor on every path."""
    x_queue = asc.TQue(asc.TPosition.VECIN)
    asc.get_tpipe_ptr().init_buffer(x_queue, 2, 256)
    for _ in range(3):
        tile = x_queue.alloc_tensor(asc.float32)
        if fixed:
            x_queue.free_tensor(tile)


@mistake()
def tiling_exceeds_ub(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """Double buffering doubles the bytes. Shrink the tile."""
    pipe = asc.get_tpipe_ptr()
    x_queue = asc.TQue(asc.TPosition.VECIN)
    y_queue = asc.TQue(asc.TPosition.VECOUT)
    tile_bytes = 32768 if fixed else 65536
    pipe.init_buffer(x_queue, 2, tile_bytes)
    pipe.init_buffer(y_queue, 2, tile_bytes)


@mistake()
def count_larger_than_the_tensor(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """The buffer was sized in elements. Size it in bytes."""
    size_bytes = 2048 if fixed else 1024
    tile = buffer("tile", size_bytes, asc.float16)
    asc.duplicate(tile, 0.0, 1024)


@mistake()
def ub_slice_off_the_grid(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """A UB operand must start on a multiple of 32 bytes. GM has no such rule."""
    tile = buffer("tile")
    start = 8 if fixed else 1
    asc.data_copy(tile[start:], x[1:], 8)


@mistake(dtype="float16")
def short_plain_copy(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """`data_copy` moves whole blocks only. Use `data_copy_pad`."""
    tile = buffer("tile", dtype=asc.float16)
    if fixed:
        asc.data_copy_pad(tile, x, asc.DataCopyExtParams(1, 40))
    else:
        asc.data_copy(tile, x, 20)


@mistake(cores=2)
def copy_tramples_the_neighbour(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """Each core owns 20 elements, and rounds its copy up to 24. Copy the exact length."""
    tile = buffer("tile")
    start = 20 * asc.get_block_idx()
    count = 20 if fixed else 24
    asc.duplicate(tile, float(start), 64)
    sync(asc.HardEvent.V_MTE3)
    asc.data_copy_pad(y[start:], tile, asc.DataCopyExtParams(1, 4 * count))


@mistake(size=36, dtype="float16")
def narrow_rows_taken_as_dense(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """Rows of 18 bytes lie 32 bytes apart in UB. Use that pitch, or a Compact copy."""
    tile = buffer("tile", dtype=asc.float16)
    mode = asc.PaddingMode.Compact if fixed else asc.PaddingMode.Normal
    asc.data_copy_pad(tile, x, asc.DataCopyExtParams(4, 18), mode=mode)
    sync(asc.HardEvent.MTE2_V)
    asc.muls(tile, tile, 2.0, 36)
    sync(asc.HardEvent.V_MTE3)
    asc.data_copy_pad(y, tile, asc.DataCopyExtParams(1, 72))


@mistake(size=96)
def full_tile_on_the_tail(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """The last tile is shorter than the others. Copy only what is left."""
    tile = buffer("tile")
    count = 32 if fixed else 64
    asc.data_copy(tile, x[64:], count)


@mistake(size=20000)
def a_field_overflows(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """`DataCopyParams` has 16-bit fields. `DataCopyExtParams` has wider ones."""
    tile = buffer("tile")
    if fixed:
        bursts = asc.DataCopyExtParams(block_count=2, block_len=32, src_stride=70000)
    else:
        bursts = asc.DataCopyParams(block_count=2, block_len=32, src_stride=70000)
    asc.data_copy_pad(tile, x, bursts)


@mistake(cores=2)
def scalar_stores_share_a_cache_line(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """Each core writes back a whole 64-byte line. Give each a line of its own."""
    spacing = 16 if fixed else 1
    y.set_value(spacing * asc.get_block_idx(), 1.0)


@mistake()
def stale_ub_in_a_result(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """An accumulator is never cleared. UB does not start as zeros, so fill it first."""
    tile = buffer("tile")
    total = buffer("total")
    if fixed:
        asc.duplicate(total, 0.0, 64)
    asc.data_copy(tile, x, 64)
    sync(asc.HardEvent.MTE2_V)
    asc.add(total, total, tile, 64)
    sync(asc.HardEvent.V_MTE3)
    asc.data_copy(y, total, 64)


@mistake(size=70, empty_output=True)
def output_left_unwritten(y: asc.GlobalTensor, x: asc.GlobalTensor, fixed: bool) -> None:
    """The tail is never stored. This is found for outputs from `ascendsim.empty`."""
    tile = buffer("tile", size_bytes=512)
    count = 70 if fixed else 64
    asc.duplicate(tile, 1.0, 70)
    sync(asc.HardEvent.V_MTE3)
    asc.data_copy_pad(y, tile, asc.DataCopyExtParams(1, 4 * count))


@asc.jit
def round_to_whole(x: asc.GlobalAddress, mode: asc.RoundMode) -> None:
    """Replaces eight floats by their int32, in place."""
    x_gm = asc.GlobalTensor(x)
    tile = asc.LocalTensor(asc.float32, tile_size=8)
    whole = tile.reinterpret_cast(asc.int32)
    asc.data_copy(tile, x_gm, 8)
    sync(asc.HardEvent.MTE2_V)
    asc.cast(whole, tile, mode, 8)
    sync(asc.HardEvent.V_MTE3)
    asc.data_copy(x_gm, tile, 8)


@listed
def wrong_tie_rule(fixed: bool) -> str | None:
    """CAST_ROUND takes ties away from zero. NumPy goes to even: use CAST_RINT, and `compare`."""
    x = np.arange(8, dtype=np.float32) + 0.5
    expected = np.rint(x).astype(np.int32)
    mode = asc.RoundMode.CAST_RINT if fixed else asc.RoundMode.CAST_ROUND
    round_to_whole[1](x, mode)
    comparison = ascendsim.compare(x.view(np.int32), expected)
    return None if comparison else str(comparison)


@listed
def quantiser_arguments_misread(fixed: bool) -> None:
    """An operator refuses types that do not go together, and lists those that do."""
    x = np.ones((2, 64), np.float32)
    gamma = np.ones(64, np.float32)
    scales = np.ones(64, np.float32 if fixed else np.float16)
    rms_norm_quant_v3(x, gamma, scales)


def message(run: Mistake, fixed: bool = False) -> str | None:
    """What the simulator says of the mistake, or None if it has no complaint."""
    try:
        return run(fixed)
    except (ascendsim.KernelError, ValueError) as error:
        return str(error)


if __name__ == "__main__":
    for number, run in enumerate(MISTAKES, 1):
        print(f"{number}. {run.__doc__}\n{message(run)}\n")
