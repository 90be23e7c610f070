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

SIZE, TILE = 10007, 4096


@asc.jit
def copy(y, x, mind_the_tail):
    tile, x_gm, y_gm = (
        asc.LocalTensor(asc.float32, tile_size=TILE),
        asc.GlobalTensor(x),
        asc.GlobalTensor(y),
    )
    for start in range(0, SIZE, TILE):
        count = min(TILE, SIZE - start) if mind_the_tail else TILE
        burst = asc.DataCopyExtParams(block_count=1, block_len=4 * count)
        asc.data_copy_pad(tile, x_gm[start:], burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[start:], tile, burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


x, y = ascendsim.sample(SIZE, np.float32), ascendsim.empty(SIZE, np.float32)
try:
    copy[1](y, x, mind_the_tail=False)
except ascendsim.KernelError as error:
    print(error)
picture = ascendsim.Picture({"two tiles and a tail": copy[1](y, x, mind_the_tail=True)})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = abs(x)` for 100,003 elements.


# %%
@asc.jit
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise(
    "Absolute value", [ascendsim.sample(100_003, np.float32)], np.abs, budget_cycles=22000
)
print(exercise.check(answer[1]))
