# %% [markdown]
# # 1. A first copy
#
# An NPU is a chip with many small processors, called cores. A *kernel* is a function that runs on
# them. This part of the course uses the *vector cores*, which work on arrays element by element.
#
# Your arrays live in *global memory* (GM), which is large and far away. A vector core can compute
# only on its own small memory, the *unified buffer* (UB), which has 248 KiB. So every kernel copies
# data in, computes, and copies the result out.
#
# A core has a separate unit, called a *pipe*, for each of those jobs. MTE2 copies in, V computes,
# and MTE3 copies out. A fourth, the scalar pipe S, runs your Python and hands the others their
# work. The pipes run at the same time, and none waits for another unless you say so. The simplest
# way to say so is a *barrier*, which waits until all pipes have finished their work so far.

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
# The picture has a row for each pipe, and time runs to the right. Time is counted in *cycles*, the
# ticks of the core's clock, of which 1650 make a microsecond. The bytes themselves move quickly.
# Nearly all of the time is *latency*: the wait from asking GM for data until the first byte comes.
# The load takes longer than the store, because a kernel's first copy must also wait while the chip
# looks up where its addresses lie.
#
# ## Exercise
#
# Make `y = -x`. The call `asc.neg(dst, src, count)` negates `count` elements in UB, on the pipe V.
# When your answer passes, take a barrier out of it, and read what you are told.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
FAULTS = {
    "Put a barrier between the two lines that are named below.": "^race",
    "Each count is 2048. It counts elements, and not bytes.": "^bounds|never written",
}
MISTAKES = {"This is abs(x). The call that negates is asc.neg.": np.abs}
SLOW_CAUSES = {
    "Every copy pays the latency of GM. UB has room for all of x in one copy.": (
        lambda profile: profile.ub_used_bytes < x.nbytes
    ),
}
exercise = ascendsim.Exercise(
    "Negate",
    [x],
    np.negative,
    budget_cycles=5200,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(answer[1]))
