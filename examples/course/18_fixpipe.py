# %% [markdown]
# # 18. Fixpipe: scaling results on their way out
#
# The product of two int8 matrices has int32 sums, but the next layer of a model wants int8 again.
# *Fixpipe*, the unit that drains L0C, can make that on the way out. It multiplies each sum by a
# scale, rounds, adds an offset, and clamps. That needs no vector core, and only a quarter of the
# bytes go to GM.
#
# The parameter `quant_pre` names the conversion. The scale is not given as a number, but as the
# 64-bit word that you packed in lesson 11:
#
# | bits | hold |
# |---|---|
# | 31 to 13 | the top 19 bits of the scale as a float32 |
# | 45 to 37 | the offset, from -256 to 255 |
# | 46 | 1 to clamp to the range of int8, or 0 for that of uint8 |

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels import trans_quant_param
from ascendsim_kernels.matmul_steps.k_loop import KLoop
from ascendsim_kernels.matmul_steps.moves import CO1, sync

TILE = 256
K = 512


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def multiply(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, word: np.uint64
) -> None:
    asc.TPipe()
    k_loop = KLoop(TILE, TILE)
    sums = asc.LocalTensor(asc.int32, CO1, addr=0, tile_size=TILE * TILE)

    k_loop.multiply(sums, asc.GlobalTensor(a), asc.GlobalTensor(b), K)
    sync(asc.HardEvent.M_FIX)
    params = asc.FixpipeParamsArch3510(n_size=TILE, m_size=TILE, src_stride=TILE, dst_stride=TILE)
    if c.dtype is asc.int8:
        params.quant_pre = asc.QuantModes.REQ8  # From int32 to 8 bits, with one word for all.
        params.deq_scalar = word
    asc.fixpipe(asc.GlobalTensor(c), sums, params)


def scaled(a: np.ndarray, b: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The word has no room for the last 13 bits of a scale, so they are cut off."""
    sums = a.astype(np.float32) @ b.astype(np.float32).T
    top_19_bits = scales.view(np.uint32) & 0xFFFFE000
    return np.rint(sums * top_19_bits.view(np.float32)).clip(-256, 255)


def quantised(a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return (scaled(a, b, scales) + offsets).clip(-128, 127).astype(np.int8)


random = np.random.default_rng(0)
a = random.integers(-20, 21, (TILE, K), np.int8)
b = random.integers(-20, 21, (TILE, K), np.int8)
scale = np.float32([0.01])
offset = np.float32([3])
word = trans_quant_param(scale, offset).out[0]
print(f"the word is {word:#018x}")

wide = ascendsim.empty((TILE, TILE), np.int32)
narrow = ascendsim.empty((TILE, TILE), np.int8)
runs = {"as int32": multiply[1](wide, a, b, word), "as int8": multiply[1](narrow, a, b, word)}
print(ascendsim.compare(narrow, quantised(a, b, scale, offset)))
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# ## Exercise
#
# Real layers have a scale and an offset for each column. Make the int8 result for an a of
# [256, 512] and a b of [512, 512]. In `answer`, first pack the words, with `trans_quant_param` or
# with NumPy. Then launch a kernel of your own, and pass it their array.
#
# The mode for that is `VREQ8`, and the call is `asc.fixpipe(dst, sums, words, params)`. Here
# `words` is a tensor of uint64 in L1, which begins with the word for the tile's first column. Fill
# it with a plain `asc.data_copy`. FIX reads it, so the flag after that copy is `MTE2_FIX`.
#
# Get that tensor from an `asc.TBuf(asc.TPosition.C1)`, as in lesson 2; `C1` is one more name for
# L1. A `KLoop(256, 256)` leaves no room for it, so take tiles of 256 by 128.


# %%
def answer(
    c: np.ndarray, a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def unsigned(
    a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> list[np.ndarray]:
    """Words that are made of the scale's bits alone have no offset either."""
    values = scaled(a, b, scales)
    return [(values + added).clip(0, 255).astype(np.uint8) for added in (offsets, 0)]


def repeating(
    a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> list[np.ndarray]:
    columns = np.arange(len(b))
    return [quantised(a, b, scales[columns % n], offsets[columns % n]) for n in (64, 128, 256)]


def one_word(
    a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> list[np.ndarray]:
    columns = np.arange(len(b))
    firsts = [columns - columns % n for n in (64, 128, 256, 512)]
    return [quantised(a, b, scales[first], offsets[first]) for first in firsts]


def with_8_bit_offsets(
    a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    return quantised(a, b, scales, offsets % 256)


FAULTS = {
    "The words lie over a buffer of the KLoop. Let the TPipe place them, with a TBuf.": (
        "^race.*(MTE1|MTE2) to MTE2.* in L1"
    ),
    "Pass the packed words to your kernel, and not the scales.": "from float32 to uint64",
    "trans_quant_param gives a result with several fields. The words are its .out.": "PackResult",
    "The cube adds up int8 products as int32, so the tensor in L0C must be asc.int32.": (
        "mmad of int8"
    ),
    "The KLoop leaves no room in L1 for the words. Take tiles of 256 by 128.": (
        "^capacity.* bytes of L1"
    ),
    "The buffer for the words is too small. Its size is in bytes, and a word has 8.": (
        "^bounds.*: data_copy writes"
    ),
    "fixpipe reads past the words. There is one for each column, and an offset counts words.": (
        "^bounds.*: fixpipe reads.* in L1"
    ),
    "Some tiles are never stored. c has 512 columns, and each tile goes to its own.": (
        "never written"
    ),
}
MISTAKES = {
    "The scale in every word is 0. A word holds the bits of a float32, and not its value.": (
        lambda a, b, scales, offsets: [quantised(a, b, 0 * scales, x) for x in (offsets, 0)]
    ),
    "Bit 46 of your words is 0, so Fixpipe clamps to the range of uint8.": unsigned,
    "The offsets are missing. They belong in the words, in bits 45 to 37.": (
        lambda a, b, scales, offsets: quantised(a, b, scales, 0 * offsets)
    ),
    "Your negative offsets have lost their sign. The field has 9 bits.": with_8_bit_offsets,
    "The scales and the offsets have changed places.": (
        lambda a, b, scales, offsets: quantised(a, b, offsets, np.rint(scales))
    ),
    "Every tile multiplies by the first rows of b. Its own begin at element column * K.": (
        lambda a, b, scales, offsets: quantised(a, np.resize(b[:128], b.shape), scales, offsets)
    ),
    "Every tile uses the words of the first. Give fixpipe those from its own first column on.": (
        repeating
    ),
    "All columns of a tile share one word. The mode for a word in each column is VREQ8.": one_word,
}
SLOW_CAUSES = {
    "Your tiles are narrow, so a is fetched many times. Take 256 by 128.": (
        lambda profile: profile.traffic.read_bytes > 1024 * 1024
    ),
}
b = random.integers(-20, 21, (512, K), np.int8)
scales = random.uniform(0.005, 0.02, 512).astype(np.float32)
offsets = random.integers(-20, 21, 512).astype(np.float32)
inputs = [a, b, scales, offsets]
exercise = ascendsim.Exercise(
    "A word for each column",
    inputs,
    quantised,
    budget_cycles=28000,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(answer))
