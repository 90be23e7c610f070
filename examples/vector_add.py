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
    z_gm = asc.GlobalTensor(z)
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    dtype = x.dtype

    # A queue passes buffers from one pipe to the next: VECIN from MTE2 to V, VECOUT from V to MTE3.
    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN)
    y_queue = asc.TQue(asc.TPosition.VECIN)
    z_queue = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(x_queue, buffers, tile * dtype.sizeof())
    pipe.init_buffer(y_queue, buffers, tile * dtype.sizeof())
    pipe.init_buffer(z_queue, buffers, tile * dtype.sizeof())

    # The cores take the tiles in turn.
    first = asc.get_block_idx() * tile
    stride = asc.get_block_num() * tile
    for start in range(first, size, stride):
        count = min(tile, size - start)  # The last tile may be short.
        burst = asc.DataCopyExtParams(block_count=1, block_len=count * dtype.sizeof())

        # Copy in, on MTE2.
        x_tile = x_queue.alloc_tensor(dtype)
        asc.data_copy_pad(x_tile, x_gm[start:], burst)
        x_queue.enque(x_tile)
        y_tile = y_queue.alloc_tensor(dtype)
        asc.data_copy_pad(y_tile, y_gm[start:], burst)
        y_queue.enque(y_tile)

        # Compute, on V.
        x_tile = x_queue.deque(dtype)
        y_tile = y_queue.deque(dtype)
        z_tile = z_queue.alloc_tensor(dtype)
        asc.add(z_tile, x_tile, y_tile, count)
        x_queue.free_tensor(x_tile)
        y_queue.free_tensor(y_tile)
        z_queue.enque(z_tile)

        # Copy out, on MTE3.
        z_tile = z_queue.deque(dtype)
        asc.data_copy_pad(z_gm[start:], z_tile, burst)
        z_queue.free_tensor(z_tile)


def launch(cores: int = 8, tile: int = 4096, buffers: int = 2, size: int = 1_000_003) -> np.ndarray:
    """Search it with: ascendsim explore examples/vector_add.py:launch --grid tile=1024,4096"""
    x = ascendsim.sample(size, np.float32, seed=1)
    y = ascendsim.sample(size, np.float32, seed=2)
    z = ascendsim.empty(size, np.float32)
    add[cores](z, x, y, size, tile, buffers)
    return z


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal(1_000_003, np.float32)
    y = random.standard_normal(1_000_003, np.float32)
    z = ascendsim.empty(x.shape, np.float32)
    profile = add[8](z, x, y, x.size, tile=4096, buffers=2)
    print(profile)
    print(ascendsim.compare(z, x + y))
