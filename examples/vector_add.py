"""z = x + y on many cores: tiled, double-buffered, and with a ragged tail."""

import numpy as np

import ascendsim
from ascendsim import asc


@asc.jit
def add(
    z: asc.GlobalAddress,
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    size: int,
    tile: int,
    buffers: int,
) -> None:
    z_gm, x_gm, y_gm = asc.GlobalTensor(z), asc.GlobalTensor(x), asc.GlobalTensor(y)
    pipe, dtype = asc.TPipe(), x.dtype
    x_queue, y_queue = asc.TQue(asc.TPosition.VECIN), asc.TQue(asc.TPosition.VECIN)
    z_queue = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(x_queue, buffers, tile * dtype.sizeof())
    pipe.init_buffer(y_queue, buffers, tile * dtype.sizeof())
    pipe.init_buffer(z_queue, buffers, tile * dtype.sizeof())

    # The cores take the tiles in turn.
    for start in range(asc.get_block_idx() * tile, size, asc.get_block_num() * tile):
        count = min(tile, size - start)
        burst = asc.DataCopyExtParams(1, count * dtype.sizeof())
        for queue, source in ((x_queue, x_gm), (y_queue, y_gm)):
            loaded = queue.alloc_tensor(dtype)
            asc.data_copy_pad(loaded, source[start:], burst)
            queue.enque(loaded)

        a, b, total = x_queue.deque(dtype), y_queue.deque(dtype), z_queue.alloc_tensor(dtype)
        asc.add(total, a, b, count)
        x_queue.free_tensor(a)
        y_queue.free_tensor(b)
        z_queue.enque(total)

        total = z_queue.deque(dtype)
        asc.data_copy_pad(z_gm[start:], total, burst)
        z_queue.free_tensor(total)


def launch(cores: int = 8, tile: int = 4096, buffers: int = 2, size: int = 1_000_003) -> np.ndarray:
    """Search it with: ascendsim explore examples/vector_add.py:launch --grid tile=1024,4096"""
    x, y = (ascendsim.sample(size, np.float32, seed=seed) for seed in (1, 2))
    z = ascendsim.empty(size, np.float32)
    add[cores](z, x, y, size, tile, buffers)
    return z


if __name__ == "__main__":
    x, y = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    z = ascendsim.empty(x.shape, np.float32)
    profile = add[8](z, x, y, x.size, tile=4096, buffers=2)
    print(profile, ascendsim.compare(z, x + y), sep="\n")
