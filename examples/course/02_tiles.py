# %% [markdown]
# # 2. Tiles and the UB budget
#
# Real tensors do not fit in UB. A kernel that asks for more than there is gets an error, which
# lists its buffers.

# %%
import numpy as np

import ascendsim
from ascendsim import asc

SIZE = 262144  # One MiB of float32.


@asc.jit
def copy(y: asc.GlobalAddress, x: asc.GlobalAddress, tile_size: int) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)

    # A TPipe hands out UB, so that you need not choose addresses. A TBuf is one piece of it.
    pipe = asc.TPipe()
    buffer = asc.TBuf()
    pipe.init_buffer(buffer, 4 * tile_size)  # Sizes are in bytes; counts are in elements.
    tile = buffer.get(asc.float32)

    for start in range(0, SIZE, tile_size):
        asc.data_copy(tile, x_gm[start:], tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # The tile must arrive before it leaves.
        asc.data_copy(y_gm[start:], tile, tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # It must leave before the next one replaces it.


x = ascendsim.sample(SIZE, np.float32)
y = ascendsim.empty(SIZE, np.float32)
try:
    copy[1](y, x, tile_size=SIZE)
except ascendsim.KernelError as error:
    print(error)


# %% [markdown]
# So work in tiles. Every copy pays the same latency whatever its size, so large tiles win.

# %%
small = copy[1](y, x, tile_size=4096)
large = copy[1](y, x, tile_size=32768)
picture = ascendsim.Picture({"tiles of 4096": small, "tiles of 32768": large})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = 2 * x`, with `asc.muls(dst, src, scalar, count)`. It may work in place.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


exercise = ascendsim.Exercise("Double", [x], lambda x: 2 * x, budget_cycles=36000)
print(exercise.check(answer[1]))
