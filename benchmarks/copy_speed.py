"""The simulator's own time for each call of docs/copies.md, at a small and a large size.

    python benchmarks/copy_speed.py

prints the CPU microseconds of one call, with values, checks and timing, and the barrier after it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ascendsim import asc
from stopwatch import best_seconds

CALLS = 40
UB_BYTES = 1 << 17
RUNS = 3


class Operands(NamedTuple):
    near: asc.LocalTensor
    far: asc.GlobalTensor
    tensors: asc.ListTensorDesc


Call = Callable[[Operands, int], None]


def nd_transpose(on: Operands, side: int) -> None:
    loops = asc.NdDmaLoopInfo([side**2, 1], [1, side**2], [side**2, side**2])
    asc.data_copy(on.near, on.far, asc.NdDmaParams(loops))


def nd_single_bytes(on: Operands, side: int) -> None:
    """No two bytes are neighbours in GM, and there is padding."""
    sources = [2, 3 * side, 4 * side**2, 5 * side**3]
    targets = [1, side + 1, (side + 1) * side, (side + 1) * side**2]
    loops = asc.NdDmaLoopInfo(sources, targets, [side] * 4, [1, 0, 0, 0])
    asc.data_copy(on.near, on.far, asc.NdDmaParams(loops), asc.NdDmaConfig(True))


def loop_mode_load(on: Operands, side: int) -> None:
    loops = asc.LoopModeParams(side, side, 64 * side, 32 * side, 64 * side**2, 32 * side**2)
    asc.set_loop_mode_para(loops, asc.DataCopyMVType.OUT_TO_UB)
    asc.data_copy_pad(on.near, on.far, asc.DataCopyExtParams(side, 20, 40))
    asc.reset_loop_mode_para(asc.DataCopyMVType.OUT_TO_UB)


def loop_mode_store(on: Operands, side: int) -> None:
    loops = asc.LoopModeParams(side, side, 32 * side, 64 * side, 32 * side**2, 64 * side**2)
    asc.set_loop_mode_para(loops, asc.DataCopyMVType.UB_TO_OUT)
    asc.data_copy_pad(on.far, on.near, asc.DataCopyExtParams(side, 20, 0, 40))
    asc.reset_loop_mode_para(asc.DataCopyMVType.UB_TO_OUT)


def slices(on: Operands, side: int) -> None:
    width = 32 * side**2
    rows = [asc.SliceInfo(0, width - 1, 0, 1, width), asc.SliceInfo(0, side - 1, 0, 1, side)]
    asc.data_copy(on.near, on.far, rows, rows, 2)


def list_entry(on: Operands, side: int) -> None:
    on.tensors.get_desc(asc.TensorDesc(), side**2 - 1)


def atomic(on: Operands, _side: int) -> None:
    asc.atomic_add(on.far.reinterpret_cast(asc.int32).get_phy_addr(), 1)


def scalar_barrier(_on: Operands, _side: int) -> None:
    asc.data_sync_barrier(asc.MemDsbT.UB)


def pool_phase(_on: Operands, side: int) -> None:
    pipe = asc.get_tpipe_ptr()
    pool = asc.TBufPool()
    pipe.init_buf_pool(pool, side**4)
    pool.init_buffer(asc.TBuf(), side**4)
    pool.reset()
    pipe.reset()


def static_tensor(_on: Operands, side: int) -> None:
    asc.LocalMemAllocator().alloc(asc.TPosition.VECIN, asc.uint8, side**4)


@asc.jit
def repeat(
    x: asc.GlobalAddress, tensors: asc.GlobalAddress, call: Call, side: int, times: int
) -> None:
    asc.TPipe()
    near = asc.LocalTensor(asc.uint8, tile_size=UB_BYTES)
    far = asc.GlobalTensor(x)
    asc.data_copy(near, far, UB_BYTES)
    opened = asc.ListTensorDesc(tensors)
    for number in range(times):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        call(Operands(near, far[number << 18 :], opened), side)


def microseconds(call: Call, side: int) -> float:
    x = np.ones((CALLS + 2) << 18, np.uint8)
    tensors = [np.ones((2, 2), np.uint8) for _ in range(side**2 if call is list_entry else 1)]
    launch = partial(repeat[1], x, tensors, call, side)
    idle, busy = best_seconds([partial(launch, 0), partial(launch, CALLS)], RUNS)
    return (busy - idle) / CALLS * 1e6


if __name__ == "__main__":
    print(f"{'call':18}{'side 2':>10}{'side 16':>10}")
    copies = (nd_transpose, nd_single_bytes, loop_mode_load, loop_mode_store, slices)
    for call in (*copies, list_entry, atomic, scalar_barrier, pool_phase, static_tensor):
        print(f"{call.__name__:18}{microseconds(call, 2):10.0f}{microseconds(call, 16):10.0f}")
