# %% [markdown]
# # 10. Quantisation and bit-exactness
#
# The 950 has no cast from float32 to int8. You go through float16, and so round twice. 2.5001
# becomes the half 2.5, and that tie goes to the even 2, where one rounding gives 3.
#
# Round-to-odd mends it: it truncates, and sets the last bit if anything was dropped. The half is
# then 2.502, which is on the right side of the tie.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile

SIZE, Round = 16384, asc.RoundMode


@asc.vf
def narrow(y, x, first_rounding):
    wide, half, small = (reg.RegTensor(dtype) for dtype in (asc.float32, asc.float16, asc.int8))
    every = reg.create_mask(asc.float32)
    for start in asc.range(0, SIZE, 64):
        reg.load_align(wide, x[start:])
        reg.cast(half, wide, every, first_rounding)  # Narrow lanes keep their places,
        reg.cast(small, half, every, Round.CAST_RINT)
        reg.store_align(y[start:], small, every, reg.StoreDist.PACK4_B32)  # until the store.


x, y = ascendsim.sample(SIZE, np.float32, -120, 120), ascendsim.empty(SIZE, np.int8)
for mode in (Round.CAST_RINT, Round.CAST_ODD):
    profile = on_one_tile[1](y, x, lambda y, x, mode=mode: narrow(y, x, mode))
    print(f"{mode.name}: {ascendsim.compare(y, np.rint(x).astype(np.int8))}")
picture = ascendsim.Picture({"four bytes in, one out": profile})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = int8(x / 0.7 + 5)`: nearest-even, saturating, and equal to NumPy in every element. There
# is no `reg.divs`; and multiplying by 1 / 0.7 does not give the same bits.


# %%
@asc.vf
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise(
    "Quantise",
    [x],
    lambda x: np.rint(x / 0.7 + 5).clip(-128, 127).astype(np.int8),
    budget_cycles=5600,
)
print(exercise.check(lambda y, x: on_one_tile[1](y, x, answer)))
