# %% [markdown]
# # 3. Ragged tails
#
# The size of an array is rarely a multiple of the tile, so the last tile, the *tail*, is shorter.
# `data_copy` cannot move just any tail, because it moves only whole blocks of 32 bytes.
#
# `data_copy_pad` takes any length, in bytes. When it copies in, it fills the rest of the last block
# in UB with *padding*, which may hold anything. When it copies out, it writes exactly that length.
# You may compute with the padding, but it must not reach GM.

# %%
import numpy as np

import ascendsim
from ascendsim import asc

SIZE = 10007
TILE = 4096


@asc.jit
def copy(y: asc.GlobalAddress, x: asc.GlobalAddress, mind_the_tail: bool) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=TILE)

    for start in range(0, SIZE, TILE):
        count = TILE
        if mind_the_tail:
            count = min(TILE, SIZE - start)
        # One run of bytes, and four bytes for each element.
        burst = asc.DataCopyExtParams(block_count=1, block_len=4 * count)
        asc.data_copy_pad(tile, x_gm[start:], burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[start:], tile, burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


x = ascendsim.sample(SIZE, np.float32)
y = ascendsim.empty(SIZE, np.float32)
try:
    copy[1](y, x, mind_the_tail=False)
except ascendsim.KernelError as error:
    print(error)

profile = copy[1](y, x, mind_the_tail=True)
picture = ascendsim.Picture({"two tiles and a tail": profile})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = abs(x)` for 100,003 elements, with `asc.abs(dst, src, count)`.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
FAULTS = {
    "Put a barrier between the two lines that are named below.": "^race",
    "DataCopyExtParams takes block_count first, which is 1 here, and then block_len.": (
        "block_count is"
    ),
    "You still use the lesson's SIZE of 10007. Here it is 100003.": r"first is at \[10007\]",
    "block_len counts bytes, so it is four times the count.": "block_len is|undefined data",
    "The loop ends before the last tile, which is shorter than the others.": "never written",
}
SLOW_CAUSES = {
    "Your tiles are small, and each of them pays the latency of GM. UB has room for larger ones.": (
        lambda profile: profile.ub_used_bytes < 64 * 1024
    ),
}
long_x = ascendsim.sample(100_003, np.float32)
exercise = ascendsim.Exercise(
    "Absolute value",
    [long_x],
    np.abs,
    budget_cycles=22000,
    faults=FAULTS,
    slow_causes=SLOW_CAUSES,
    most_cores=1,
)
print(exercise.check(answer[1]))
