# %% [markdown]
# # 11. Pack
#
# The chip's matrix multiplier, which part two is about, can multiply each column of its result by a
# scale. It does not take that scale as a float, but as a 64-bit integer, called a *word*. Bits 31
# to 13 of the word are the top 19 bits of the float32, and bit 46 is set. To make such words is to
# *pack* the scales.
#
# The vendor's operator packs on the scalar pipe, one word at a time. But a register can hold the
# bits of a float as an integer, so V can pack 64 at once.

# %%
from functools import partial

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg  # noqa: F401  (for your answer)
from ascendsim_kernels import trans_quant_param
from ascendsim_kernels.tiles import on_one_tile

SIZE = 1024


def one_at_a_time(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    bits = x.reinterpret_cast(asc.uint32)
    for k in range(SIZE):
        top_19_bits = int(bits.get_value(k)) & 0xFFFFE000
        y.set_value(k, (1 << 46) | top_19_bits)


x = ascendsim.sample(SIZE, np.float32, low=0.001, high=1)
y = ascendsim.empty(SIZE, np.uint64)
scalar_profile = on_one_tile[1](y, x, one_at_a_time)
print(f"{x[0]} packs to {y[0]:#018x}")

vector = trans_quant_param(x)  # The operator that ships with ascendsim.
print(ascendsim.compare(y, vector.out))
picture = ascendsim.Picture(
    {"on the scalar pipe": scalar_profile, "on the vector unit": vector.profile}
)
picture.show()


# %% [markdown]
# ## Exercise
#
# Pack in a vector function. Use `reinterpret_cast` to see both tensors as `asc.uint32`, so that
# each word is two elements of y: its low half, and then its high half. Make a register of low
# halves (`reg.bitwise_and`) and one of high halves (`reg.duplicate`). This store takes from them in
# turn: `reg.store_align(words, (low, high), dist=reg.StoreDist.INTLV_B32)`.


# %%
@asc.vf
def answer(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def packed(x: np.ndarray) -> np.ndarray:
    top_19_bits = x.view(np.uint32) & 0xFFFFE000
    return (1 << 46) | top_19_bits.astype(np.uint64)


FAULTS = {
    "Part of y is never stored. It has two uint32 for each scale, so it moves on twice as far.": (
        "nothing has written"
    ),
    "To store two registers in turn, give dist=reg.StoreDist.INTLV_B32.": "this store takes 1",
    "x has one uint32 for each scale. Only the offset into y is doubled.": "^bounds.* queue x",
}
MISTAKES = {
    "The sign is lost. It is the first of the 19 bits, so the mask is 0xFFFFE000.": (
        lambda x: packed(np.abs(x))
    ),
    "The low 13 bits of the float32 are still there. Clear them with reg.bitwise_and.": (
        lambda x: (1 << 46) | x.view(np.uint32).astype(np.uint64)
    ),
    "The two halves of each word have changed places. The low half is stored first.": (
        lambda x: (packed(x) << 32) | (packed(x) >> 32)
    ),
    "Bit 46 is not set. It is bit 14 of the high half.": lambda x: packed(x) & 0xFFFFFFFF,
}
scales = ascendsim.sample(SIZE, np.float32, low=-4, high=4)  # The sign is one of the 19 bits.
exercise = ascendsim.Exercise(
    "Pack", [scales], packed, budget_cycles=4700, faults=FAULTS, mistakes=MISTAKES
)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
