"""The sum of a vector, reduced across cores in two ways."""

import numpy as np

import ascendsim
from ascendsim import asc

TILE = 4096  # Elements.
FLOAT_BYTES = 4
ONE_FLOAT = asc.DataCopyExtParams(block_count=1, block_len=FLOAT_BYTES)


def local_sum(x_gm: asc.GlobalTensor, size: int, starts: range) -> asc.LocalTensor:
    """Adds up the tiles that begin at `starts`. The result is ready for MTE3, in element 0."""
    pipe = asc.get_tpipe_ptr()
    queue = asc.TQue(asc.TPosition.VECIN)
    sums = asc.TBuf()
    work = asc.TBuf()
    pipe.init_buffer(queue, 2, TILE * FLOAT_BYTES)
    pipe.init_buffer(sums, TILE * FLOAT_BYTES)
    pipe.init_buffer(work, TILE // 64 * FLOAT_BYTES)  # reduce_sum needs a float for every 64.

    # Add the tiles element by element, so that only one reduction is needed.
    total = sums.get(asc.float32)
    asc.duplicate(total, 0.0, TILE)
    for start in starts:
        count = min(TILE, size - start)
        burst = asc.DataCopyExtParams(block_count=1, block_len=count * FLOAT_BYTES)
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy_pad(tile, x_gm[start:], burst)
        queue.enque(tile)

        tile = queue.deque(asc.float32)
        asc.add(total, total, tile, count)
        queue.free_tensor(tile)

    # The scalar pipe waits for a float reduce_sum, so whatever it issues next comes after it.
    asc.reduce_sum(total, total, work.get(asc.float32), TILE)
    return total


def my_share(size: int) -> range:
    """Where this core's tiles begin. The cores take the tiles in turn."""
    first = asc.get_block_idx() * TILE
    stride = asc.get_block_num() * TILE
    return range(first, size, stride)


@asc.jit
def with_atomics(out: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Every core adds into `out`, which starts at 0. On a device the order of the adds varies."""
    out_gm = asc.GlobalTensor(out)
    x_gm = asc.GlobalTensor(x)
    asc.TPipe()

    total = local_sum(x_gm, x.size, my_share(x.size))
    asc.set_atomic_add(asc.float32)  # From here on, a copy out adds to what GM holds.
    asc.data_copy_pad(out_gm, total, ONE_FLOAT)
    asc.set_atomic_none()


@asc.jit
def with_a_barrier(
    out: asc.GlobalAddress, partials: asc.GlobalAddress, x: asc.GlobalAddress
) -> None:
    """Every core writes its own sum. After sync_all, core 0 adds those up."""
    out_gm = asc.GlobalTensor(out)
    partials_gm = asc.GlobalTensor(partials)
    x_gm = asc.GlobalTensor(x)
    core = asc.get_block_idx()
    asc.TPipe()

    my_total = local_sum(x_gm, x.size, my_share(x.size))
    asc.data_copy_pad(partials_gm[core:], my_total, ONE_FLOAT)
    asc.sync_all()  # No core goes on until every core's sum has reached GM.
    if core == 0:
        cores = asc.get_block_num()
        total = local_sum(partials_gm, cores, range(0, cores, TILE))
        asc.data_copy_pad(out_gm, total, ONE_FLOAT)


if __name__ == "__main__":
    # Small whole numbers, so that every order of addition gives the same bits.
    x = np.random.default_rng(0).integers(-9, 10, 1_000_000).astype(np.float32)

    by_atomics = np.zeros(1, np.float32)
    print(with_atomics[32](by_atomics, x))

    by_barrier = ascendsim.empty(1, np.float32)
    partials = ascendsim.empty(32, np.float32)
    print(with_a_barrier[32](by_barrier, partials, x))

    print(f"sums: {by_atomics[0]} and {by_barrier[0]}; NumPy: {x.sum()}")
