# %% [markdown]
# # 4. Queues
#
# A barrier stops all four pipes. A queue orders only the two that share a buffer:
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


exercise = ascendsim.Exercise("Square", [x], np.square, budget_cycles=26000)
print(exercise.check(answer[1]))
