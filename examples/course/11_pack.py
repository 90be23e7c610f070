# %% [markdown]
# # 11. Pack
#
# The cube unit takes each output channel's scale as a 64-bit word: bit 46 set, and the top 19 bits
# of the float32 in bits 31 to 13. The vendor's operator builds those words on the scalar pipe, one
# at a time. Registers do not care what their bits mean, so the vector unit can do 64 at once.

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
# Do it in a vector function. See both tensors as `asc.uint32`. Make a register of low words and one
# of high words, and store them interleaved:
# `reg.store_align(words, (low, high), dist=reg.StoreDist.INTLV_B32)`.


# %%
@asc.vf
def answer(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    raise NotImplementedError


def packed(x: np.ndarray) -> np.ndarray:
    top_19_bits = x.view(np.uint32) & 0xFFFFE000
    return (1 << 46) | top_19_bits.astype(np.uint64)


scales = ascendsim.sample(SIZE, np.float32, low=-4, high=4)  # The sign is one of the 19 bits.
exercise = ascendsim.Exercise("Pack", [scales], packed, budget_cycles=4500)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
