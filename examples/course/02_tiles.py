# %% [markdown]
# # 2. Tiles and the UB budget
#
# Real tensors do not fit in UB. Ask for too much, and you get the bill.

# %%
import numpy as np

import ascendsim
from ascendsim import asc

SIZE = 262144  # One MiB of float32.


@asc.jit
def copy(y, x, tile_size):
    pipe, buffer = asc.TPipe(), asc.TBuf()
    pipe.init_buffer(buffer, 4 * tile_size)  # Sizes are in bytes; counts are in elements.
    tile, x_gm, y_gm = buffer.get(asc.float32), asc.GlobalTensor(x), asc.GlobalTensor(y)
    for start in range(0, SIZE, tile_size):
        asc.data_copy(tile, x_gm[start:], tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm[start:], tile, tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


x, y = ascendsim.sample(SIZE, np.float32), ascendsim.empty(SIZE, np.float32)
try:
    copy[1](y, x, SIZE)
except ascendsim.KernelError as error:
    print(error)


# %% [markdown]
# So work in tiles. Every copy pays the same latency whatever its size, so large tiles win.

# %%
picture = ascendsim.Picture({f"tiles of {size}": copy[1](y, x, size) for size in (4096, 32768)})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = 2 * x`, with `asc.muls(dst, src, scalar, count)`. It may work in place.


# %%
@asc.jit
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise("Double", [x], lambda x: 2 * x, budget_cycles=36000)
print(exercise.check(answer[1]))
