# %% [markdown]
# # 6. Double buffering
#
# With one buffer, MTE2 must wait until V has finished reading. With two, it fills one while V reads
# the other. This is called *double buffering*. A queue hands out its buffers in turn, so you only
# need to give it two.
#
# From here on, three helpers stand for the calls of lesson 4:
#
# | helper | calls |
# |---|---|
# | `make_queue` | `TQue` and `init_buffer` |
# | `load_tile` | `alloc_tensor`, the copy in, `enque` and `deque` |
# | `store_tile` | `enque`, `deque`, the copy out and `free_tensor` |

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, store_tile

SIZE = 262144
TILE = 8192


@asc.jit
def root(y: asc.GlobalAddress, x: asc.GlobalAddress, buffers: int) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)

    asc.TPipe()  # make_queue takes its UB from this.
    x_queue = make_queue(IN, buffers, size_bytes=4 * TILE, name="x")
    y_queue = make_queue(OUT, buffers, size_bytes=4 * TILE, name="y")

    for start in range(0, SIZE, TILE):
        source = load_tile(x_queue, x_gm[start:], rows=1, length=TILE)
        result = y_queue.alloc_tensor(asc.float32)
        asc.sqrt(result, source, TILE)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, rows=1, length=TILE)


x = ascendsim.sample(SIZE, np.float32, low=1, high=2)
y = ascendsim.empty(SIZE, np.float32)
single = root[1](y, x, buffers=1)
double = root[1](y, x, buffers=2)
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
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
FAULTS = {
    "Nothing has written the tensor that you store. asc.reciprocal takes its destination first.": (
        "fresh buffers are not zero"
    ),
    "load_tile and store_tile take the rows first, which is 1 here, and then the length.": (
        "block_count is"
    ),
    "store_tile takes the queue, then the target in GM, and then the tile.": (
        r"LocalTensor, not GlobalTensor.*\n.*store_tile"
    ),
    "The tile is larger than its buffer. size_bytes is four times the number of elements.": (
        "^bounds.* writes .* of the queue"
    ),
}
MISTAKES = {"This is still the lesson's square root. Replace its asc.sqrt.": np.sqrt}
SLOW_CAUSES = {
    "A queue has only one buffer, so its two pipes take turns. Give each queue two.": (
        lambda profile: len(profile.buffers) < 4 and profile.pipe_shares["MTE2"] < 0.8
    ),
}
exercise = ascendsim.Exercise(
    "Reciprocal",
    [x],
    np.reciprocal,
    budget_cycles=20500,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
    most_cores=1,
)
print(exercise.check(answer[1]))
