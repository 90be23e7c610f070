"""The sum of a vector, reduced across cores in two ways."""

import numpy as np

import ascendsim
from ascendsim import asc

TILE = 4096
ONE_FLOAT = asc.DataCopyExtParams(1, 4)


def local_sum(x_gm: asc.GlobalTensor, starts: range) -> asc.LocalTensor:
    """Adds up the tiles at `starts`. The result is ready for MTE3, in element 0."""
    pipe, queue, sums, work = (
        asc.get_tpipe_ptr(),
        asc.TQue(asc.TPosition.VECIN),
        asc.TBuf(),
        asc.TBuf(),
    )
    pipe.init_buffer(queue, 2, 4 * TILE)
    pipe.init_buffer(sums, 4 * TILE)
    pipe.init_buffer(work, 4 * TILE // 64)
    total = sums.get(asc.float32)
    asc.duplicate(total, 0.0, TILE)
    for start in starts:
        count, tile = min(TILE, x_gm.get_size() - start), queue.alloc_tensor(asc.float32)
        asc.data_copy_pad(tile, x_gm[start:], asc.DataCopyExtParams(1, 4 * count))
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        asc.add(total, total, tile, count)
        queue.free_tensor(tile)
    # The scalar pipe waits for a float reduce_sum, so whatever it issues next comes after it.
    asc.reduce_sum(total, total, work.get(asc.float32), TILE)
    return total


def my_share(x_gm: asc.GlobalTensor) -> range:
    return range(asc.get_block_idx() * TILE, x_gm.get_size(), asc.get_block_num() * TILE)


@asc.jit
def with_atomics(out: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Every core adds into `out`, which starts at 0. On a device the order of the adds varies."""
    asc.TPipe()
    x_gm = asc.GlobalTensor(x, x.size)
    total = local_sum(x_gm, my_share(x_gm))
    asc.set_atomic_add(asc.float32)
    asc.data_copy_pad(asc.GlobalTensor(out), total, ONE_FLOAT)
    asc.set_atomic_none()


@asc.jit
def with_a_barrier(
    out: asc.GlobalAddress, partials: asc.GlobalAddress, x: asc.GlobalAddress
) -> None:
    """Every core writes its own sum. After sync_all, core 0 adds those up."""
    asc.TPipe()
    x_gm, partials_gm = asc.GlobalTensor(x, x.size), asc.GlobalTensor(partials, partials.size)
    asc.data_copy_pad(
        partials_gm[asc.get_block_idx() :], local_sum(x_gm, my_share(x_gm)), ONE_FLOAT
    )
    asc.sync_all()
    if asc.get_block_idx() == 0:
        asc.data_copy_pad(asc.GlobalTensor(out), local_sum(partials_gm, range(1)), ONE_FLOAT)


if __name__ == "__main__":
    x = np.random.default_rng(0).integers(-9, 10, 1_000_000).astype(np.float32)
    first, second = np.zeros(1, np.float32), ascendsim.empty(1, np.float32)
    print(with_atomics[32](first, x))
    print(with_a_barrier[32](second, ascendsim.empty(32, np.float32), x))
    print(f"sums: {first[0]} and {second[0]}; NumPy: {x.sum()}")
