# %% [markdown]
# # 3. Ragged tails
#
# Sizes are rarely a multiple of the tile, and `data_copy` moves only whole blocks of 32 bytes.
# `data_copy_pad` takes a length in bytes. It pads the last block in UB, and writes exactly that
# length to GM. The padding holds no data: you may compute with it, but it must not reach GM.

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


long_x = ascendsim.sample(100_003, np.float32)
exercise = ascendsim.Exercise("Absolute value", [long_x], np.abs, budget_cycles=22000)
print(exercise.check(answer[1]))
