"""Step 4: with two buffers in L0 too, a step is fed while the last is multiplied (lesson 16)."""

from ascendsim import asc
from ascendsim_kernels.matmul_steps.moves import A1, A2, B1, B2, CO1, drain, feed_tile, fetch_tile
from ascendsim_kernels.tiles import make_queue

TILE = 256
CHUNK_K = 256
STEP_K = 64
L1_BUFFERS = 2
L0_BUFFERS = 2


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def two_in_l0(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, m: int, n: int, k: int
) -> None:
    c_gm = asc.GlobalTensor(c)
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)

    # Queues are sized in bytes: two for each element of an operand, and four for each sum.
    asc.TPipe()
    a1_queue = make_queue(A1, L1_BUFFERS, 2 * TILE * CHUNK_K, "a1")
    b1_queue = make_queue(B1, L1_BUFFERS, 2 * TILE * CHUNK_K, "b1")
    a2_queue = make_queue(A2, L0_BUFFERS, 2 * TILE * STEP_K, "a2")
    b2_queue = make_queue(B2, L0_BUFFERS, 2 * TILE * STEP_K, "b2")
    sums_queue = make_queue(CO1, 1, 4 * TILE * TILE, "sums")

    tiles_down = m // TILE
    tiles = tiles_down * (n // TILE)
    for tile in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        row = tile % tiles_down * TILE
        column = tile // tiles_down * TILE

        sums = sums_queue.alloc_tensor(asc.float32)
        for chunk in range(0, k, CHUNK_K):
            a1 = fetch_tile(a1_queue, a_gm[row * k + chunk :], TILE, CHUNK_K, pitch=k)
            b1 = fetch_tile(b1_queue, b_gm[column * k + chunk :], TILE, CHUNK_K, pitch=k)
            for step in range(0, CHUNK_K, STEP_K):
                a2 = feed_tile(a2_queue, a1, TILE, STEP_K, first_column=step)
                b2 = feed_tile(b2_queue, b1, TILE, STEP_K, first_column=step)
                params = asc.MmadParams(TILE, TILE, STEP_K, cmatrix_init_val=chunk + step == 0)
                asc.mmad(sums, a2, b2, params)
                a2_queue.free_tensor(a2)
                b2_queue.free_tensor(b2)
            a1_queue.free_tensor(a1)
            b1_queue.free_tensor(b1)

        sums_queue.enque(sums)
        sums = sums_queue.deque(asc.float32)
        drain(c_gm[row * n + column :], sums, TILE, TILE, pitch=n)
        sums_queue.free_tensor(sums)
