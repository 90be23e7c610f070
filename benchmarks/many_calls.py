"""Kernels whose cost is that of their calls, not of their data. They also run on release 0.1.0.

    python benchmarks/many_calls.py NAME

prints the best CPU seconds of one of them; or for `memory`, the peak in bytes.
"""

import sys
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ascendsim
from ascendsim import asc
from stopwatch import best_seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import vector_add

TILE = 512
Event = asc.HardEvent


@asc.jit
def scale_with_flags(y: asc.GlobalAddress, x: asc.GlobalAddress, tiles: int, skew: int) -> None:
    """Double buffering on static tensors. With `skew`, each core has a tile length of its own."""
    core = asc.get_block_idx()
    length = TILE - 8 * skew * core
    x_gm = asc.GlobalTensor(x)[core * tiles * TILE :]
    y_gm = asc.GlobalTensor(y)[core * tiles * TILE :]
    sources = [asc.LocalTensor(asc.float32, addr=4 * TILE * k, tile_size=TILE) for k in (0, 1)]
    results = [asc.LocalTensor(asc.float32, addr=4 * TILE * k, tile_size=TILE) for k in (2, 3)]
    for slot in (0, 1):
        asc.set_flag(Event.V_MTE2, slot)
        asc.set_flag(Event.MTE3_V, slot)
    for tile in range(tiles):
        slot = tile % 2
        asc.wait_flag(Event.V_MTE2, slot)
        asc.data_copy(sources[slot], x_gm[tile * TILE :], length)
        asc.set_flag(Event.MTE2_V, slot)
        asc.wait_flag(Event.MTE2_V, slot)
        asc.wait_flag(Event.MTE3_V, slot)
        asc.muls(results[slot], sources[slot], 2.0, length)
        asc.set_flag(Event.V_MTE2, slot)
        asc.set_flag(Event.V_MTE3, slot)
        asc.wait_flag(Event.V_MTE3, slot)
        asc.data_copy(y_gm[tile * TILE :], results[slot], length)
        asc.set_flag(Event.MTE3_V, slot)
    for slot in (0, 1):
        asc.wait_flag(Event.V_MTE2, slot)
        asc.wait_flag(Event.MTE3_V, slot)


@asc.jit
def divide_by_first(y: asc.GlobalAddress, x: asc.GlobalAddress, rows: int) -> None:
    """Reads a scalar from each row, so the values cannot wait until the end."""
    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN)
    y_queue = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(x_queue, 2, 4 * TILE)
    pipe.init_buffer(y_queue, 2, 4 * TILE)
    first = asc.get_block_idx() * rows
    for row in range(first, first + rows):
        source = x_queue.alloc_tensor(asc.float32)
        asc.data_copy(source, asc.GlobalTensor(x)[row * TILE :], TILE)
        x_queue.enque(source)
        source = x_queue.deque(asc.float32)
        result = y_queue.alloc_tensor(asc.float32)
        asc.muls(result, source, 1 / source.get_value(0), TILE)
        x_queue.free_tensor(source)
        y_queue.enque(result)
        result = y_queue.deque(asc.float32)
        asc.data_copy(asc.GlobalTensor(y)[row * TILE :], result, TILE)
        y_queue.free_tensor(result)


def _on_rows(kernel: asc.Kernel, cores: int, rows: int, *more: int) -> Callable[[], object]:
    x = np.full(cores * rows * TILE, 2, np.float32)
    y = np.zeros_like(x)
    return lambda: kernel[cores](y, x, rows, *more)


def _small_tiles() -> Callable[[], object]:
    x, y = ascendsim.sample((2, 1 << 22), "float32")
    return lambda: vector_add.add[64](ascendsim.empty(x.shape, x.dtype), x, y, x.size, TILE, 2)


CASES: dict[str, Callable[[], Callable[[], object]]] = {
    "vector_add in tiles of 512": _small_tiles,
    "a loop of flags on 32 cores": lambda: _on_rows(scale_with_flags, 32, 300, 0),
    "the same on one core": lambda: _on_rows(scale_with_flags, 1, 5000, 0),
    "the same on cores that all differ": lambda: _on_rows(scale_with_flags, 32, 200, 1),
    "a get_value for each row": lambda: _on_rows(divide_by_first, 32, 128),
}
MEMORY_CALLS = 1_200_000
_CALLS_PER_TILE = 11


def peak_bytes(cores: int = 32) -> int:
    """With time and checks, and no values."""
    tiles = MEMORY_CALLS // _CALLS_PER_TILE // cores + 1
    x, y = (ascendsim.placeholder(cores * tiles * TILE, "float32") for _ in range(2))
    tracemalloc.start()
    with ascendsim.Simulator(values=False):
        scale_with_flags[cores](y, x, tiles, 0)
    return tracemalloc.get_traced_memory()[1]


if __name__ == "__main__":
    name = sys.argv[1]
    if name == "memory":
        print(peak_bytes())
    else:
        (seconds,) = best_seconds([CASES[name]()], least_rounds=5)
        print(seconds)
