# %% [markdown]
# # 6. Double buffering
#
# With one buffer, MTE2 must wait until V has finished reading. With two, it fills one while V reads
# the other. With queues, that is one number. From here on, `load_tile` and `store_tile` stand for
# the queue calls of lesson 4.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, store_tile

SIZE, TILE = 262144, 8192


@asc.jit
def root(y, x, buffers):
    x_gm, y_gm = asc.GlobalTensor(x), asc.GlobalTensor(y)
    asc.TPipe()
    x_queue, y_queue = (
        make_queue(IN, buffers, 4 * TILE, "x"),
        make_queue(OUT, buffers, 4 * TILE, "y"),
    )
    for start in range(0, SIZE, TILE):
        source, result = (
            load_tile(x_queue, x_gm[start:], 1, TILE),
            y_queue.alloc_tensor(asc.float32),
        )
        asc.sqrt(result, source, TILE)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, 1, TILE)


x, y = ascendsim.sample(SIZE, np.float32, 1, 2), ascendsim.empty(SIZE, np.float32)
single, double = root[1](y, x, buffers=1), root[1](y, x, buffers=2)
picture = ascendsim.Picture({"one buffer": single, "two buffers": double})
picture.show()
print(single.explain())


# %% [markdown]
# ## Exercise
#
# Make `y = 1 / x`, with `asc.reciprocal`. Spend UB as you like: on more buffers, or on larger
# tiles.


# %%
@asc.jit
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise("Reciprocal", [x], np.reciprocal, budget_cycles=20500)
print(exercise.check(answer[1]))
