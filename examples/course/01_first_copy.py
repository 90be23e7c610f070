# %% [markdown]
# # 1. A first copy
#
# Your arrays live in global memory (GM), which is large and far away. A vector core computes only
# on its own unified buffer (UB), of 248 KiB. So every kernel copies in, computes, and copies out.
#
# Three different pipes do those three things: MTE2, V and MTE3. They run at the same time, and a
# fourth, the scalar pipe S, runs your Python and hands them their work. Nothing waits unless you
# say so. The bluntest way to say it is a barrier on all pipes.

# %%
import numpy as np

import ascendsim
from ascendsim import asc


@asc.jit
def copy(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    # The kernel gets an address for each array. A GlobalTensor is a view of GM from there on.
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    # A LocalTensor is a view of UB: here, 2048 elements from its first byte.
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=2048)

    asc.data_copy(tile, x_gm, 2048)  # The destination always comes first. This runs on MTE2.
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y_gm, tile, 2048)  # This runs on MTE3.


x = ascendsim.sample(2048, np.float32)
y = ascendsim.empty(2048, np.float32)
profile = copy[1](y, x)  # The number in brackets is the number of cores.
print(ascendsim.compare(y, x))
print(profile)
picture = ascendsim.Picture({"in, then out": profile})
picture.show()


# %% [markdown]
# Nearly all of that is waiting: 8 KiB streams in under 60 cycles. The load is the longer one,
# because the first copy of a first launch must also wait for its addresses to be translated.
#
# ## Exercise
#
# Make `y = -x`, with `asc.neg(dst, src, count)`. Then take a barrier out, and read what you are
# told.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


exercise = ascendsim.Exercise("Negate", [x], np.negative, budget_cycles=5200)
print(exercise.check(answer[1]))
