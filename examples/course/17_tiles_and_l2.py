# %% [markdown]
# # 17. The shape of a tile, the order of the tiles, and L2
#
# A large result is cut into tiles, and the cube cores take those in turn. You choose their shape
# and their order. Neither choice changes the arithmetic. Both change how many bytes are moved.
#
# A tile of r rows and c columns fetches r + c rows of the operands, and computes r * c results from
# them. So a large, square tile gets the most work out of each byte.
#
# From here on, a `KLoop` stands for the four operand queues and the two loops of lesson 16.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.matmul_steps.k_loop import KLoop
from ascendsim_kernels.matmul_steps.moves import CO1, drain
from ascendsim_kernels.tiles import make_queue

M = 2048
N = 2048
K = 1024
MIB = 1024 * 1024


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def by_rows(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, rows: int, columns: int
) -> None:
    c_gm = asc.GlobalTensor(c)
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)
    asc.TPipe()
    k_loop = KLoop(rows, columns)
    sums_queue = make_queue(CO1, buffers=1, size_bytes=4 * rows * columns, name="sums")

    # The tiles are numbered as you read a page: along a row of tiles, and then the next row.
    tiles_across = N // columns
    tiles = M // rows * tiles_across
    for tile in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        row = tile // tiles_across * rows
        column = tile % tiles_across * columns

        sums = sums_queue.alloc_tensor(asc.float32)
        k_loop.multiply(sums, a_gm[row * K :], b_gm[column * K :], K)
        sums_queue.enque(sums)
        sums = sums_queue.deque(asc.float32)
        drain(c_gm[row * N + column :], sums, rows, columns, pitch=N)
        sums_queue.free_tensor(sums)


def timed(device: ascendsim.Device, rows: int, columns: int) -> ascendsim.Profile:
    with ascendsim.Simulator(device, values=False, checks=False):
        a = ascendsim.placeholder((M, K), np.float16)
        b = ascendsim.placeholder((N, K), np.float16)
        c = ascendsim.empty((M, N), np.float16)
        return by_rows[device.cube_cores](c, a, b, rows, columns)


print("tile           µs  MiB fetched  bottleneck")
for rows, columns in ((128, 128), (64, 256), (128, 256), (256, 256)):
    run = timed(ascendsim.device(), rows, columns)
    fetched_mib = run.traffic.read_bytes / MIB
    print(f"{rows:3} by {columns}{run.duration_us:7.1f}{fetched_mib:13.0f}  {run.bottleneck}")


# %% [markdown]
# The operands have only 8 MiB, so most of those fetches are for bytes that were fetched before.
# They are served by *L2*, a cache that all cores share, which is about three times as fast as the
# HBM behind it. When L2 is full, old data makes room for new, and must later come from HBM again.
#
# The real L2 has 128 MiB, and only very large operands overflow it. To see the effect on small
# ones, here is a made-up part with 8 cube cores, a tiny L2, and a slow HBM.

# %%
large_l2 = ascendsim.device(vector_cores=16, hbm_tb_s=0.3)
small_l2 = ascendsim.device(large_l2, l2_mib=2)
runs = {}
for device in (large_l2, small_l2):
    run = timed(device, 256, 256)
    print(f"L2 of {device.l2_mib:g} MiB: {run.traffic.hbm_read_bytes / MIB:.0f} MiB come from HBM")
    runs[f"L2 of {device.l2_mib:g} MiB"] = run
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# The eight cores work on eight tiles at a time, and what one of them fetches is still in L2 when
# the others want it. If those tiles lie in one row, they need 1 piece of a and 8 pieces of b. If
# they form a block of 2 by 4, they need only 2 pieces and 4. So a good order goes through *bands*
# that are a few tiles high. These are the numbers of the tiles, in bands of two rows:
#
#      0  2  4  6  8 10 12 14
#      1  3  5  7  9 11 13 15
#     16 18 20 22 24 26 28 30
#     17 19 21 23 25 27 29 31
#
# ## Exercise
#
# Make `c = a @ b.T` in float16, with the sizes above, on the 8 cores of the part with the small L2.
# Start from `by_rows`, and change the order of its tiles.


# %%
@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def answer(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.astype(np.float32) @ b.astype(np.float32).T).astype(np.float16)


def has_small_tiles(profile: ascendsim.Profile) -> bool:
    return profile.traffic.read_bytes > 64 * MIB


def misses_l2(profile: ascendsim.Profile) -> bool:
    return not has_small_tiles(profile) and profile.traffic.hbm_read_bytes > 30 * MIB


FAULTS = {
    "Your order leaves out some tiles. Print the row and the column of each, and look for gaps.": (
        "never written"
    ),
}
SLOW_CAUSES = {
    "Your tiles are smaller than L0C allows, so the operands are fetched more often.": (
        has_small_tiles
    ),
    "The tiles that run at one time share too little, so L2 seldom helps. Make them a block.": (
        misses_l2
    ),
}
random = np.random.default_rng(0)
a = random.integers(-2, 3, (M, K)).astype(np.float16)
b = random.integers(-2, 3, (N, K)).astype(np.float16)
exercise = ascendsim.Exercise(
    "Bands",
    [a, b],
    product,
    budget_cycles=220000,
    faults=FAULTS,
    slow_causes=SLOW_CAUSES,
    most_cores=8,
    device=small_l2,
)
print(exercise.check(answer[8]))
