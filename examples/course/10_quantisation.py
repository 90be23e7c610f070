# %% [markdown]
# # 10. Quantisation and bit-exactness
#
# To *quantise* is to turn floats into small integers, which take less memory and multiply faster.
#
# The 950 has no cast from float32 to int8. You must go through float16, and so you round twice.
# That can change the result. The number 2.5001 should become 3. But as a float16 it is exactly 2.5,
# which is a *tie* between two integers, and a tie goes to the even one, 2.
#
# The round mode `CAST_ODD` mends that. It cuts off the bits that do not fit, and sets the last bit
# of the result if any of them was 1. So 2.5001 becomes the float16 2.502, which rounds to 3.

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
# Make `y = int8(x / 0.7 + 5)`, equal to NumPy in every element. Round to the nearest integer, with
# ties to the even one. Values beyond the range of int8 *saturate*, which means that they become
# -128 or 127. The cast does that by itself.
#
# No instruction divides by a plain number, so fill a register with `reg.duplicate`, and use
# `reg.div`. Multiplying by 1 / 0.7 does not give the same bits.


# %%
@asc.vf
def answer(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def as_int8(x: np.ndarray) -> np.ndarray:
    return np.rint(x).clip(-128, 127).astype(np.int8)


def quantised(x: np.ndarray) -> np.ndarray:
    return as_int8(x / 0.7 + 5)


def with_ties_away_from_zero(x: np.ndarray) -> np.ndarray:
    wide = (x / 0.7 + 5).astype(np.float64)
    return as_int8(np.trunc(wide + np.copysign(0.5, wide)))


FAULTS = {
    "Every trip stores to the start of y. Let it move on as the load does, with y[start:].": (
        r"nearest write covers bytes \[0, 64\)"
    ),
    "An offset counts elements, whatever their type. It is the same for x and for y.": "^alignment",
}
MISTAKES = {
    "This is 0.7 / x. reg.div takes the dividend first, and then the divisor.": (
        lambda x: as_int8(0.7 / x + 5)
    ),
    "The 5 is missing. Add it after the division, and before the casts.": (
        lambda x: [as_int8(x / 0.7), as_int8((x + 5) / 0.7)]
    ),
    "You round to nearest twice. Give the cast to float16 the mode CAST_ODD.": (
        lambda x: as_int8((x / 0.7 + 5).astype(np.float16))
    ),
    "Multiplying by 1 / 0.7 changes the last bit, which decides a tie. Use reg.div.": (
        lambda x: as_int8(x * (1 / 0.7) + 5)
    ),
    "Your ties go away from zero, as with CAST_ROUND. CAST_RINT takes them to the even integer.": (
        with_ties_away_from_zero
    ),
    "The cast to int8 cuts off the fraction. Give it the mode CAST_RINT.": (
        lambda x: as_int8(np.trunc(x / 0.7 + 5))
    ),
}
SLOW_CAUSES = {
    "You go through the data several times. Do all the steps in one pass, in registers.": (
        lambda profile: sum(function.calls for function in profile.vector_functions) > 1
    ),
}

# Random data almost never lands on a tie, where the last bit decides. So the data starts with an x
# for every tie from -127.5 to 126.5, and with the floats on either side of it.
ties = (np.arange(-127.5, 127, dtype=np.float32) - 5) * 0.7
near_ties = np.concatenate([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
hard_x = x.copy()
hard_x[: near_ties.size] = near_ties
exercise = ascendsim.Exercise(
    "Quantise",
    [hard_x],
    quantised,
    budget_cycles=5800,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
