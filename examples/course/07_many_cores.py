# %% [markdown]
# # 7. Many cores, and the bandwidth wall
#
# `kernel[n]` runs the same code on n cores, and each finds its share from `asc.get_block_idx()`.
# The cores share one HBM. Once they saturate it, more of them only lengthen the launch.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, store_tile

SIZE, TILE = 1 << 22, 8192


@asc.jit
def halve(y, x):
    x_gm, y_gm = asc.GlobalTensor(x), asc.GlobalTensor(y)
    asc.TPipe()
    x_queue, y_queue = make_queue(IN, 2, 4 * TILE, "x"), make_queue(OUT, 2, 4 * TILE, "y")
    for start in range(asc.get_block_idx() * TILE, SIZE, asc.get_block_num() * TILE):
        source, result = (
            load_tile(x_queue, x_gm[start:], 1, TILE),
            y_queue.alloc_tensor(asc.float32),
        )
        asc.muls(result, source, 0.5, TILE)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, 1, TILE)


with ascendsim.Simulator(values=False):  # Time needs no data.
    y, x = ascendsim.empty(SIZE, np.float32), ascendsim.placeholder(SIZE, np.float32)
    runs = {cores: halve[cores](y, x) for cores in (1, 2, 4, 8, 16, 32, 64)}
for cores, run in runs.items():
    print(
        f"{cores:2} cores: {run.duration_us:6.1f} µs, HBM at {run.hbm_tb_s:.2f} TB/s, "
        f"{run.bottleneck}"
    )
picture = ascendsim.Picture({f"{cores} cores": runs[cores] for cores in (8, 64)})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = x + 3` for 2,000,003 elements, and choose the number of cores. Mind the tail: no two
# cores may write the same byte.


# %%
@asc.jit
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise(
    "Many cores", [ascendsim.sample(2_000_003, np.float32)], lambda x: x + 3, budget_cycles=14000
)
print(exercise.check(answer[1]))
