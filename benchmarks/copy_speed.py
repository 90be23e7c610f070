"""The simulator's own time for each call of docs/copies.md, at a small and a large size.

    python benchmarks/copy_speed.py

prints the CPU microseconds of one call, with values, checks and timing, and the barrier after it.
"""

import time
from collections.abc import Callable

import numpy as np

from ascendsim import asc

CALLS = 40
UB_BYTES = 1 << 17
Call = Callable[[asc.LocalTensor, asc.GlobalTensor, asc.ListTensorDesc, int], object]


def nd_transpose(near, far, _tensors, side):
    loops = asc.NdDmaLoopInfo([side**2, 1], [1, side**2], [side**2, side**2])
    asc.data_copy(near, far, asc.NdDmaParams(loops))


def nd_single_bytes(near, far, _tensors, side):
    """No two bytes are neighbours in GM, and there is padding."""
    sources = [2, 3 * side, 4 * side**2, 5 * side**3]
    targets = [1, side + 1, (side + 1) * side, (side + 1) * side**2]
    loops = asc.NdDmaLoopInfo(sources, targets, [side] * 4, [1, 0, 0, 0])
    asc.data_copy(near, far, asc.NdDmaParams(loops), asc.NdDmaConfig(True))


def loop_mode_load(near, far, _tensors, side):
    loops = asc.LoopModeParams(side, side, 64 * side, 32 * side, 64 * side**2, 32 * side**2)
    asc.set_loop_mode_para(loops, asc.DataCopyMVType.OUT_TO_UB)
    asc.data_copy_pad(near, far, asc.DataCopyExtParams(side, 20, 40))
    asc.reset_loop_mode_para(asc.DataCopyMVType.OUT_TO_UB)


def loop_mode_store(near, far, _tensors, side):
    loops = asc.LoopModeParams(side, side, 32 * side, 64 * side, 32 * side**2, 64 * side**2)
    asc.set_loop_mode_para(loops, asc.DataCopyMVType.UB_TO_OUT)
    asc.data_copy_pad(far, near, asc.DataCopyExtParams(side, 20, 0, 40))
    asc.reset_loop_mode_para(asc.DataCopyMVType.UB_TO_OUT)


def slices(near, far, _tensors, side):
    width = 32 * side**2
    rows = [asc.SliceInfo(0, width - 1, 0, 1, width), asc.SliceInfo(0, side - 1, 0, 1, side)]
    asc.data_copy(near, far, rows, rows, 2)


def list_entry(_near, _far, tensors, side):
    tensors.get_desc(asc.TensorDesc(), side**2 - 1)


def atomic(_near, far, _tensors, _side):
    asc.atomic_add(far.reinterpret_cast(asc.int32).get_phy_addr(), 1)


def scalar_barrier(_near, _far, _tensors, _side):
    asc.data_sync_barrier(asc.MemDsbT.UB)


def pool_phase(_near, _far, _tensors, side):
    pipe = asc.get_tpipe_ptr()
    pool = asc.TBufPool()
    pipe.init_buf_pool(pool, side**4)
    pool.init_buffer(asc.TBuf(), side**4)
    pool.reset()
    pipe.reset()


def static_tensor(_near, _far, _tensors, side):
    asc.LocalMemAllocator().alloc(asc.TPosition.VECIN, asc.uint8, side**4)


@asc.jit
def repeat(x, tensors, call, side, times):
    asc.TPipe()
    near = asc.LocalTensor(asc.uint8, tile_size=UB_BYTES)
    far = asc.GlobalTensor(x)
    asc.data_copy(near, far, UB_BYTES)
    opened = asc.ListTensorDesc(tensors)
    for number in range(times):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        call(near, far[number << 18 :], opened, side)


def microseconds(call: Call, side: int) -> float:
    x = np.ones((CALLS + 2) << 18, np.uint8)
    tensors = [np.ones((2, 2), np.uint8) for _ in range(side**2 if call is list_entry else 1)]

    def seconds(times: int) -> float:
        start = time.process_time()
        repeat[1](x, tensors, call, side, times)
        return time.process_time() - start

    idle = min(seconds(0) for _ in range(3))
    busy = min(seconds(CALLS) for _ in range(3))
    return (busy - idle) / CALLS * 1e6


if __name__ == "__main__":
    print(f"{'call':18}{'side 2':>10}{'side 16':>10}")
    copies = (nd_transpose, nd_single_bytes, loop_mode_load, loop_mode_store, slices)
    for call in (*copies, list_entry, atomic, scalar_barrier, pool_phase, static_tensor):
        print(f"{call.__name__:18}{microseconds(call, 2):10.0f}{microseconds(call, 16):10.0f}")
