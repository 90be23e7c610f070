# %% [markdown]
# # 2. Tiles and the UB budget
#
# Real arrays do not fit in UB. A piece of UB that a kernel has set aside is called a *buffer*. A
# kernel that asks for more than there is gets an error, which lists its buffers.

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
# So a kernel works through an array in pieces, which are called *tiles*. Every copy pays the same
# latency whatever its size, so a few large tiles are faster than many small ones.

# %%
small = copy[1](y, x, tile_size=4096)
large = copy[1](y, x, tile_size=32768)
picture = ascendsim.Picture({"tiles of 4096": small, "tiles of 32768": large})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = 2 * x`, with `asc.muls(dst, src, scalar, count)`. `dst` and `src` may be one tensor.
#
# If your answer is over the budget, the hint speaks of its *critical path*. That is the chain of
# instructions, each waiting for the one before, which decides when the kernel ends.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def with_scalar_and_count_swapped(x: np.ndarray, tile: int) -> np.ndarray:
    return np.where(np.arange(SIZE) % tile < 2, tile * x, x)


FAULTS = {"Put a barrier between the two lines that are named below.": "^race"}
MISTAKES = {
    "This is x + 2. The call that multiplies by a number is asc.muls.": lambda x: x + 2,
    "asc.muls takes the scalar first, and then the count.": (
        lambda x: [with_scalar_and_count_swapped(x, 1 << bits) for bits in range(10, 16)]
    ),
}
SLOW_CAUSES = {
    "Your tiles are small, and each of them pays the latency of GM. UB has room for larger ones.": (
        lambda profile: profile.ub_used_bytes < 128 * 1024
    ),
}
exercise = ascendsim.Exercise(
    "Double",
    [x],
    lambda x: 2 * x,
    budget_cycles=36000,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
    most_cores=1,
)
print(exercise.check(answer[1]))
