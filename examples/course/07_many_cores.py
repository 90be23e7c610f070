# %% [markdown]
# # 7. Many cores, and the bandwidth wall
#
# `kernel[n]` runs the same code on n cores. `asc.get_block_idx()` gives each core its number, from
# which it works out its share of the data.
#
# GM is made of memory chips called HBM, which all cores share. HBM delivers only so many bytes in a
# second, which is its *bandwidth*. Once the cores use all of it, the kernel has hit the bandwidth
# wall: more cores do not help, and each of them takes a little time to start.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, store_tile

SIZE = 4 * 1024 * 1024
TILE = 8192


@asc.jit
def halve(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)

    asc.TPipe()  # make_queue takes its UB from this.
    x_queue = make_queue(IN, buffers=2, size_bytes=4 * TILE, name="x")
    y_queue = make_queue(OUT, buffers=2, size_bytes=4 * TILE, name="y")

    # The cores take the tiles in turn: of 8 cores, core 3 has tiles 3, 11, 19 and so on.
    first = asc.get_block_idx() * TILE
    stride = asc.get_block_num() * TILE
    for start in range(first, SIZE, stride):
        source = load_tile(x_queue, x_gm[start:], rows=1, length=TILE)
        result = y_queue.alloc_tensor(asc.float32)
        asc.muls(result, source, 0.5, TILE)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, rows=1, length=TILE)


runs = {}
with ascendsim.Simulator(values=False):  # Time needs no data, only shapes and types.
    x = ascendsim.placeholder(SIZE, np.float32)
    y = ascendsim.empty(SIZE, np.float32)
    for cores in (1, 2, 4, 8, 16, 32, 64):
        runs[cores] = halve[cores](y, x)

print("cores      µs  HBM TB/s  bottleneck")
for cores, run in runs.items():
    print(f"{cores:5}{run.duration_us:8.1f}{run.hbm_tb_s:10.2f}  {run.bottleneck}")
picture = ascendsim.Picture({"8 cores": runs[8], "64 cores": runs[64]})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = x + 3` for 2,000,003 elements, and choose the number of cores. Mind the tail: no two
# cores may write the same byte.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
FAULTS = {
    "x has 2000003 elements, not the lesson's SIZE. Of the last tile, copy only what is left.": (
        "^bounds.* in GM"
    ),
    "No core takes those elements. Each begins at its own tile, and goes on to the very end.": (
        "never written"
    ),
}
SLOW_CAUSES = {
    "So few cores do not reach the bandwidth wall. Raise the number in brackets.": (
        lambda profile: profile.cores < 16
    ),
}
long_x = ascendsim.sample(2_000_003, np.float32)
exercise = ascendsim.Exercise(
    "Many cores",
    [long_x],
    lambda x: x + 3,
    budget_cycles=14000,
    faults=FAULTS,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(answer[1]))  # Choose the number of cores here.
