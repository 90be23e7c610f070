# %% [markdown]
# # 4. Queues
#
# A barrier stops all four pipes, although only two of them share any one buffer: the *producer*,
# which fills it, and the *consumer*, which reads it. A *queue* owns a buffer, and makes just those
# two wait for each other. You use it through four calls:
#
# | call | meaning |
# |---|---|
# | `alloc_tensor` | the producer waits until the buffer is free |
# | `enque`, `deque` | the consumer waits until the producer has filled it |
# | `free_tensor` | the buffer is free once the consumer is done |
#
# A VECIN queue leads from MTE2 to V, and a VECOUT queue from V to MTE3. Now a tile can leave while
# the next one arrives.

# %%
import numpy as np

import ascendsim
from ascendsim import asc

SIZE = 262144
TILE = 16384


@asc.jit
def add_one(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)

    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN)
    y_queue = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(x_queue, 1, 4 * TILE)  # One buffer, of this many bytes.
    pipe.init_buffer(y_queue, 1, 4 * TILE)

    for start in range(0, SIZE, TILE):
        # Copy in, on MTE2.
        source = x_queue.alloc_tensor(asc.float32)
        asc.data_copy(source, x_gm[start:], TILE)
        x_queue.enque(source)

        # Compute, on V.
        source = x_queue.deque(asc.float32)
        result = y_queue.alloc_tensor(asc.float32)
        asc.adds(result, source, 1.0, TILE)
        x_queue.free_tensor(source)
        y_queue.enque(result)

        # Copy out, on MTE3.
        result = y_queue.deque(asc.float32)
        asc.data_copy(y_gm[start:], result, TILE)
        y_queue.free_tensor(result)


x = ascendsim.sample(SIZE, np.float32)
y = ascendsim.empty(SIZE, np.float32)
profile = add_one[1](y, x)
picture = ascendsim.Picture({"queues": profile})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = x * x` with queues and `asc.mul(dst, src0, src1, count)`. With barriers, no tile size
# meets the budget.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def takes_turns(profile: ascendsim.Profile) -> bool:
    return sum(profile.pipe_shares[pipe] for pipe in ("MTE2", "V", "MTE3")) <= 1


FAULTS = {
    "What you load must go through enque and deque of a VECIN queue.": "MTE2 to V",
    "What you store must go through enque and deque of a VECOUT queue.": "V to MTE3",
    "Nothing has written the tensor that you store. asc.mul takes its destination first.": (
        "fresh buffers are not zero"
    ),
}
MISTAKES = {
    "This is x + x. The call that multiplies two tensors is asc.mul.": lambda x: x + x,
    "This is still the lesson's x + 1. Replace its asc.adds.": lambda x: x + 1,
}
SLOW_CAUSES = {
    "No two pipes work at once. Use a queue for x and another for y, and no barrier.": takes_turns,
    "Your tiles are small, and each of them pays the latency of GM. UB has room for larger ones.": (
        lambda profile: profile.ub_used_bytes < 192 * 1024 and not takes_turns(profile)
    ),
}
exercise = ascendsim.Exercise(
    "Square",
    [x],
    np.square,
    budget_cycles=26500,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
    most_cores=1,
)
print(exercise.check(answer[1]))
