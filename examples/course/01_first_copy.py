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
def copy(y, x):
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=2048)
    asc.data_copy(tile, asc.GlobalTensor(x), 2048)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(asc.GlobalTensor(y), tile, 2048)


x, y = ascendsim.sample(2048, np.float32), ascendsim.empty(2048, np.float32)
profile = copy[1](y, x)  # On one core.
print(ascendsim.compare(y, x), profile, sep="\n")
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
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise("Negate", [x], np.negative, budget_cycles=5200)
print(exercise.check(answer[1]))
