# %% [markdown]
# # 10. Quantisation and bit-exactness
#
# The 950 has no cast from float32 to int8. You go through float16, and so round twice. 2.5001
# becomes the half 2.5, and that tie goes to the even 2, where one rounding gives 3.
#
# Round-to-odd mends it: it truncates, and sets the last bit if anything was dropped. The half is
# then 2.502, which is on the right side of the tie.

# %%
from functools import partial

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile

SIZE = 16384


@asc.vf
def narrow(y: asc.LocalTensor, x: asc.LocalTensor, first_rounding: asc.RoundMode) -> None:
    wide = reg.RegTensor(asc.float32)
    half = reg.RegTensor(asc.float16)
    small = reg.RegTensor(asc.int8)
    every = reg.create_mask(asc.float32)
    for start in asc.range(0, SIZE, 64):
        reg.load_align(wide, x[start:])
        # A cast does not move its results together: each stays in the 4-byte lane it came from.
        reg.cast(half, wide, every, first_rounding)
        reg.cast(small, half, every, asc.RoundMode.CAST_RINT)
        # PACK4_B32 stores one byte of every four, so the 64 results end up side by side.
        reg.store_align(y[start:], small, every, reg.StoreDist.PACK4_B32)


x = ascendsim.sample(SIZE, np.float32, low=-120, high=120)
y = ascendsim.empty(SIZE, np.int8)
rounded_once = np.rint(x).astype(np.int8)
for mode in (asc.RoundMode.CAST_RINT, asc.RoundMode.CAST_ODD):
    profile = on_one_tile[1](y, x, partial(narrow, first_rounding=mode))
    print(f"{mode.name}: {ascendsim.compare(y, rounded_once)}")
picture = ascendsim.Picture({"four bytes in, one out": profile})
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = int8(x / 0.7 + 5)`: nearest-even, saturating, and equal to NumPy in every element. There
# is no `reg.divs`, so fill a register with `reg.duplicate` and use `reg.div`. Multiplying by
# 1 / 0.7 does not give the same bits.


# %%
@asc.vf
def answer(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    raise NotImplementedError


def quantised(x: np.ndarray) -> np.ndarray:
    return np.rint(x / 0.7 + 5).clip(-128, 127).astype(np.int8)


# Random data almost never lands on a tie, where the last bit decides. So the data starts with an x
# for every tie from -127.5 to 126.5, and with the floats on either side of it.
ties = (np.arange(-127.5, 127, dtype=np.float32) - 5) * 0.7
near_ties = np.concatenate([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
hard_x = x.copy()
hard_x[: near_ties.size] = near_ties
exercise = ascendsim.Exercise("Quantise", [hard_x], quantised, budget_cycles=5600)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
