"""Twenty mistakes that kernel writers make. Each takes `fixed`, which applies its cure.

Run this file to see the messages; docs/mistakes.md is made from it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import rms_norm_quant_v3

Event, IN, F32 = asc.HardEvent, asc.TPosition.VECIN, asc.float32
MISTAKES: list[Callable[[bool], Any]] = []


def mistake(
    cores: int = 1, size: int = 64, dtype: str = "float32", blank: bool = False, **options: Any
) -> Any:
    """Makes a kernel of (y, x, fixed) on two tensors of `size` elements, with a TPipe."""

    def register(body: Callable[..., None]) -> Callable[[bool], Any]:
        @asc.jit(name=body.__name__, **options)
        def kernel(y: asc.GlobalAddress, x: asc.GlobalAddress, fixed: bool) -> None:
            asc.TPipe()
            body(asc.GlobalTensor(y), asc.GlobalTensor(x), fixed)

        def run(fixed: bool) -> None:
            kernel[cores](
                (ascendsim.empty if blank else np.zeros)(size, dtype), np.ones(size, dtype), fixed
            )

        run.__doc__, run.__name__ = body.__doc__, body.__name__
        MISTAKES.append(run)
        return run

    return register


def buffer(name: str, size_bytes: int = 256, dtype: asc.DataType = F32) -> asc.LocalTensor:
    asc.get_tpipe_ptr().init_buffer(held := asc.TBuf(), size_bytes, name=name)
    return held.get(dtype)


def sync(event: asc.HardEvent) -> None:
    asc.set_flag(event)
    asc.wait_flag(event)


@mistake()
def compute_before_the_load_lands(y: Any, x: Any, fixed: bool) -> None:
    """A tile is used with nothing between it and its copy. Put a queue or a flag between."""
    tile = buffer("tile")
    asc.data_copy(tile, x, 64)
    if fixed:
        sync(Event.MTE2_V)
    asc.muls(tile, tile, 2.0, 64)


@mistake(size=128)
def buffer_reused_too_early(y: Any, x: Any, fixed: bool) -> None:
    """The next round refills a buffer that V still reads. Add the backward flag."""
    tile, result = buffer("tile"), buffer("result", 512)
    for start in (0, 64):
        asc.data_copy(tile, x[start:], 64)
        sync(Event.MTE2_V)
        asc.muls(result[start:], tile, 2.0, 64)
        if fixed:
            sync(Event.V_MTE2)


@mistake(auto_sync=False)
def scalar_reads_too_soon(y: Any, x: Any, fixed: bool) -> None:
    """With `auto_sync=False`, a barrier on V does not hold the scalar pipe. Use a V_S flag."""
    tile = buffer("tile")
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    if fixed:
        sync(Event.V_S)
    tile.get_value(0)


@asc.vf
def round_trip(result: Any, scratch: Any, fixed: bool) -> None:
    value, every = reg.RegTensor(F32), reg.create_mask(F32)
    reg.duplicate(value, 1.0)
    reg.store_align(scratch, value, every)
    if fixed:
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
    reg.load_align(value, scratch)
    reg.store_align(result, value, every)


@mistake()
def store_then_load_in_a_vector_function(y: Any, x: Any, fixed: bool) -> None:
    """The load can overtake the store. Add a memory barrier, or keep the value in its register."""
    round_trip(buffer("result"), buffer("scratch"), fixed)


@mistake()
def a_wait_that_nobody_answers(y: Any, x: Any, fixed: bool) -> None:
    """The first round waits for a buffer that was never marked free. Prime the flag."""
    tile = buffer("tile")
    if fixed:
        asc.set_flag(Event.V_MTE2)
    asc.wait_flag(Event.V_MTE2)
    asc.data_copy(tile, x, 64)
    sync(Event.MTE2_V)
    asc.set_flag(Event.V_MTE2)
    if fixed:
        asc.wait_flag(Event.V_MTE2)


@mistake()
def a_set_that_nobody_takes(y: Any, x: Any, fixed: bool) -> None:
    """A flag is left set, or set twice. Match every set with a wait."""
    asc.set_flag(Event.MTE3_V)
    if fixed:
        asc.wait_flag(Event.MTE3_V)


@mistake()
def queue_buffer_never_returned(y: Any, x: Any, fixed: bool) -> None:
    """A path skips `free_tensor`. Free on every path."""
    x_queue = asc.TQue(IN)
    asc.get_tpipe_ptr().init_buffer(x_queue, 2, 256)
    for _ in range(3):
        tile = x_queue.alloc_tensor(F32)
        if fixed:
            x_queue.free_tensor(tile)


@mistake()
def tiling_exceeds_ub(y: Any, x: Any, fixed: bool) -> None:
    """Double buffering doubles the bytes. Shrink the tile."""
    pipe, x_queue, y_queue = asc.get_tpipe_ptr(), asc.TQue(IN), asc.TQue(asc.TPosition.VECOUT)
    tile_bytes = 32768 if fixed else 65536
    pipe.init_buffer(x_queue, 2, tile_bytes)
    pipe.init_buffer(y_queue, 2, tile_bytes)


@mistake()
def count_larger_than_the_tensor(y: Any, x: Any, fixed: bool) -> None:
    """The buffer was sized in elements. Size it in bytes."""
    tile = buffer("tile", 2048 if fixed else 1024, asc.float16)
    asc.duplicate(tile, 0.0, 1024)


@mistake()
def ub_slice_off_the_grid(y: Any, x: Any, fixed: bool) -> None:
    """A UB operand starts between two 32-byte blocks. Only the GM side may."""
    tile, start = buffer("tile"), 8 if fixed else 1
    asc.data_copy(tile[start:], x[1:], 8)


@mistake(dtype="float16")
def short_plain_copy(y: Any, x: Any, fixed: bool) -> None:
    """`data_copy` moves whole blocks only. Use `data_copy_pad`."""
    tile = buffer("tile", dtype=asc.float16)
    if fixed:
        asc.data_copy_pad(tile, x, asc.DataCopyExtParams(1, 40))
    else:
        asc.data_copy(tile, x, 20)


@mistake(cores=2)
def copy_tramples_the_neighbour(y: Any, x: Any, fixed: bool) -> None:
    """Each core owns 20 elements, and rounds its copy up to 24. Copy the exact length."""
    tile, length = buffer("tile"), 4 * (20 if fixed else 24)
    asc.duplicate(tile, 1.0, 64)
    sync(Event.V_MTE3)
    asc.data_copy_pad(y[20 * asc.get_block_idx() :], tile, asc.DataCopyExtParams(1, length))


@mistake(size=36, dtype="float16")
def narrow_rows_taken_as_dense(y: Any, x: Any, fixed: bool) -> None:
    """Rows of 18 bytes lie 32 bytes apart in UB. Use that pitch, or a Compact copy."""
    tile, mode = (
        buffer("tile", dtype=asc.float16),
        asc.PaddingMode["Compact" if fixed else "Normal"],
    )
    asc.data_copy_pad(tile, x, asc.DataCopyExtParams(4, 18), mode=mode)
    sync(Event.MTE2_V)
    asc.muls(tile, tile, 2.0, 36)
    sync(Event.V_MTE3)
    asc.data_copy_pad(y, tile, asc.DataCopyExtParams(1, 72))


@mistake(size=96)
def full_tile_on_the_tail(y: Any, x: Any, fixed: bool) -> None:
    """The last tile is shorter than the others. Copy only what is left."""
    tile, count = buffer("tile"), 32 if fixed else 64
    asc.data_copy(tile, x[64:], count)


@mistake(size=20000)
def a_field_overflows(y: Any, x: Any, fixed: bool) -> None:
    """`DataCopyParams` has 16-bit fields. `DataCopyExtParams` has wider ones."""
    params = asc.DataCopyExtParams if fixed else asc.DataCopyParams
    asc.data_copy_pad(buffer("tile"), x, params(2, 32, 70000, 0))


@mistake(cores=2)
def scalar_stores_share_a_cache_line(y: Any, x: Any, fixed: bool) -> None:
    """Each core writes back a whole 64-byte line. Give each a line of its own."""
    spacing = 16 if fixed else 1
    y.set_value(spacing * asc.get_block_idx(), 1.0)


@mistake()
def stale_ub_in_a_result(y: Any, x: Any, fixed: bool) -> None:
    """An accumulator is never cleared. Fresh UB is not zero."""
    tile, total = buffer("tile"), buffer("total")
    if fixed:
        asc.duplicate(total, 0.0, 64)
    asc.data_copy(tile, x, 64)
    sync(Event.MTE2_V)
    asc.add(total, total, tile, 64)
    sync(Event.V_MTE3)
    asc.data_copy(y, total, 64)


@mistake(size=70, blank=True)
def output_left_unwritten(y: Any, x: Any, fixed: bool) -> None:
    """The tail is never stored. This is found for outputs from `ascendsim.empty`."""
    tile = buffer("tile", 512)
    asc.duplicate(tile, 1.0, 70)
    sync(Event.V_MTE3)
    asc.data_copy_pad(y, tile, asc.DataCopyExtParams(1, 4 * (70 if fixed else 64)))


@asc.jit
def round_to_whole(x: asc.GlobalAddress, mode: asc.RoundMode) -> None:
    tile = asc.LocalTensor(F32, tile_size=8)
    asc.data_copy(tile, asc.GlobalTensor(x), 8)
    sync(Event.MTE2_V)
    asc.cast(tile.reinterpret_cast(asc.int32), tile, mode, 8)
    sync(Event.V_MTE3)
    asc.data_copy(asc.GlobalTensor(x), tile, 8)


@MISTAKES.append
def wrong_tie_rule(fixed: bool) -> str | None:
    """CAST_ROUND takes ties away from zero. NumPy goes to even: use CAST_RINT, and `compare`."""
    x = np.arange(8, dtype=np.float32) + 0.5
    expected = np.rint(x).astype(np.int32)
    round_to_whole[1](x, asc.RoundMode.CAST_RINT if fixed else asc.RoundMode.CAST_ROUND)
    comparison = ascendsim.compare(x.view(np.int32), expected)
    return None if comparison else str(comparison)


@MISTAKES.append
def quantiser_arguments_misread(fixed: bool) -> None:
    """A wrong type is refused. A profile's `call` line shows `div_mode` and the optional inputs."""
    x = np.ones((2, 64), np.float32)
    rms_norm_quant_v3(x, x[0], np.ones(64, np.float32 if fixed else np.float16))


def message(run: Callable[[bool], Any], fixed: bool = False) -> str | None:
    try:
        return run(fixed)
    except (ascendsim.KernelError, ValueError) as error:
        return str(error)


if __name__ == "__main__":
    for number, run in enumerate(MISTAKES, 1):
        print(f"{number}. {run.__doc__}\n{message(run)}\n")
