# %% [markdown]
# # 20. Capstone: a matmul in six steps, and a W8A8 layer
#
# The task is `c = a @ b.T` for float16 matrices of 8192 by 8192. The *peak* is the speed that the
# chip would have if all its cubes multiplied in every cycle. Six kernels take you from a fraction
# of a percent of it to nearly all of it. The repository's folder
# `kernels/ascendsim_kernels/matmul_steps` has one file for each step. Read them as you go: each
# differs from the one before in one idea.
#
# | step | what changes | lesson |
# |---|---|---|
# | 0 | nothing yet: one core, tiles of 64 by 64, and one buffer at each level | 15 |
# | 1 | a tile of 256 by 256 fills L0C | 17 |
# | 2 | all 32 cube cores take tiles | 17 |
# | 3 | L1 holds two long chunks of each operand | 16 |
# | 4 | L0A and L0B hold two steps | 16 |
# | 5 | *unit flags* take the place of the queue in L0C | new |
#
# A unit flag is a bit for each 512 bytes of L0C, which says whether they are full or empty. With
# those, the drain need not wait for the whole tile, but follows close behind the last multiply. The
# next tile's first multiply follows the drain in the same way.
#
# To simulate all six on the whole product would take minutes. So each kernel runs on two corners
# of it, with all of k: one tile for each core, and then two. The difference is the time of one more
# *round* of tiles, and the whole product takes a known number of rounds. A corner fits in L2 and
# the whole does not, so this estimate can be a few percent low. To simulate all of the last step,
# which takes some seconds, call `timed(STEPS[5], SIDE, SIDE)`.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels import quant_matmul, rms_norm_quant_v3, trans_quant_param
from ascendsim_kernels.matmul_steps import STEPS, Step, matmul_step

SIDE = 8192
PUBLISHED_US = {0: 1096626, 1: 130560, 2: 4333, 4: 2591, 5: 2558}


def timed(step: Step, m: int, n: int, k: int = SIDE) -> ascendsim.Profile:
    a = ascendsim.placeholder((m, k), np.float16)
    b = ascendsim.placeholder((n, k), np.float16)
    with ascendsim.Simulator(values=False, checks=False):
        return matmul_step(step, a, b).profile


print(f"{'':16}{'two rounds':>21}{'the whole, estimated':>29}")
print(f"{'step':16}{'µs':>11}{'of peak':>10}{'ours, µs':>11}{'of peak':>9}{'vendor':>9}")
for number, step in enumerate(STEPS):
    if step.cores == 1:
        m = step.tile
        n = step.tile
    else:  # This is a tile for each of the 32 cube cores.
        m = 4 * step.tile
        n = 8 * step.tile
    one = timed(step, m, n)
    two = timed(step, 2 * m, n)
    rounds = SIDE * SIDE // (m * n)
    whole_us = one.duration_us + (rounds - 1) * (two.duration_us - one.duration_us)
    peak_us = 2 * SIDE**3 / two.peak_tops / 1e6
    simulated = f"{two.duration_us:11.1f}{two.peak_share:10.1%}"
    whole = f"{whole_us:11.0f}{peak_us / whole_us:9.1%}{PUBLISHED_US.get(number, ''):>9}"
    print(f"{step.name:16}{simulated}{whole}")


# %% [markdown]
# The vendor's times were measured on a 950PR. They are cases 0, 1, 3, 5 and 8 in the README of
# `examples/01_simd_cpp_api/05_best_practices/01_matrix_compute/matmul_high_performance`, in the
# repository cannmirror/asc-devkit at commit 0da921b91. As far as its source shows, its kernels have
# the tiles, the chunks and the buffers in L1 that ours have. They take their tiles in another
# order, and its first three already have unit flags and two buffers in L0. These times are among
# those that the model was fitted to, so their agreement is no proof of it.
#
# The picture shows steps 2 to 5 on two rounds with a short k, so that you can see each multiply.
# Watch the gaps in the row M close, and last of all the one between the two tiles.

# %%
picture = ascendsim.Picture({step.name: timed(step, 2048, 2048, k=1024) for step in STEPS[2:]})
picture.show()


# %% [markdown]
# ## A W8A8 layer
#
# W8A8 means that the weights and the activations of a layer both have 8 bits. Such a layer takes
# three launches, and you have now met all of them. The first normalises and quantises the
# activations (lesson 12). The second packs a scale for each output (lesson 11). The third
# multiplies in int8, and lets Fixpipe scale the sums back to float16 (lesson 18).
#
# `examples/w8a8_layer.py` runs this at the size of a real model, and shows where the scales come
# from.

# %%
TOKENS = 1024
HIDDEN = 1024
OUTPUTS = 1024
random = np.random.default_rng(0)
x = ascendsim.sample((TOKENS, HIDDEN), np.float16)
gamma = ascendsim.sample(HIDDEN, np.float16, low=0.5, high=1.5, seed=1)
weights = random.integers(-127, 128, (OUTPUTS, HIDDEN), np.int8)
activation_scale = np.float32([0.025])
output_scales = activation_scale * random.uniform(0.0002, 0.0006, OUTPUTS).astype(np.float32)

normalised = rms_norm_quant_v3(x, gamma, activation_scale)
packed = trans_quant_param(output_scales)
layer = quant_matmul(normalised.y1, weights, packed.out, transpose_x2=True)
for run in (normalised.profile, packed.profile, layer.profile):
    print(f"{run.kernel:18}{run.duration_us:7.2f} µs{run.core_cycles:8.0f} cycles on the cores")


# %% [markdown]
# ## Exercise
#
# Write the third launch yourself, and come close to the operator's cycles. The result is float16,
# so the mode of Fixpipe is `VDEQF16`. Choose the shape of the tiles so that every core has work.
# Your answer to lesson 18 is a good start, with its imports.


# %%
@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def answer(
    y: asc.GlobalAddress, x: asc.GlobalAddress, weights: asc.GlobalAddress, words: asc.GlobalAddress
) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def dequantised(x: np.ndarray, weights: np.ndarray, words: np.ndarray) -> np.ndarray:
    sums = x.astype(np.float32) @ weights.astype(np.float32).T  # These sums are exact in float32.
    scales = words.astype(np.uint32).view(np.float32)  # The low half of a word is its scale.
    return (sums * scales).astype(np.float16)


def repeating(x: np.ndarray, weights: np.ndarray, words: np.ndarray) -> list[np.ndarray]:
    return [dequantised(x, weights, np.resize(words[:n], OUTPUTS)) for n in (128, 256)]


def by_row(x: np.ndarray, weights: np.ndarray, words: np.ndarray) -> list[np.ndarray]:
    """Each tile takes its words from its first row on, and not from its first column."""
    outputs = []
    for rows, columns in ((128, 128), (128, 256), (256, 128)):
        tiles = []
        for row in range(0, TOKENS, rows):
            taken = np.resize(words[row : row + columns], OUTPUTS)
            tiles.append(dequantised(x[row : row + rows], weights, taken))
        outputs.append(np.concatenate(tiles))
    return outputs


def cores_that_multiply(profile: ascendsim.Profile) -> int:
    pipe_names = [pipe.name for pipe in profile.kind_of(0).pipes]
    cube = pipe_names.index("M")
    return sum(cycles[cube] > 0 for cycles in profile.busy_cycles)


FAULTS = {
    "The words lie over a buffer of the KLoop. Let the TPipe place them, with a TBuf.": (
        "^race.*(MTE1|MTE2) to MTE2.* in L1"
    ),
    "The cube adds up int8 products as int32, so the tensor in L0C must be asc.int32.": (
        "mmad of int8"
    ),
    "The KLoop leaves no room in L1 for the words. Take tiles of 256 by 128.": (
        "^capacity.* bytes of L1"
    ),
    "The buffer for the words is too small. Its size is in bytes, and a word has 8.": (
        "^bounds.*: data_copy writes"
    ),
    "fixpipe reads past the words. If L1 holds only this tile's, give them without an offset.": (
        "^bounds.*: fixpipe reads.* in L1"
    ),
    "No core takes those elements. Each begins at its own tile, and goes on to the last.": (
        "never written"
    ),
}
MISTAKES = {
    "A tile picks its words by its row. There is one word for each column.": by_row,
    "Every tile uses the words of the first. Copy those from the tile's own first column on.": (
        repeating
    ),
}
SLOW_CAUSES = {
    "Some of the 32 cube cores have no tile. Launch all of them, and make 32 tiles.": (
        lambda profile: cores_that_multiply(profile) < 32
    ),
    "Your tiles are smaller than they need be, so the operands are fetched more often.": (
        lambda profile: profile.traffic.read_bytes > 13 * 1024 * 1024
    ),
}
inputs = [normalised.y1, weights, packed.out]
exercise = ascendsim.Exercise(
    "The layer's matmul",
    inputs,
    dequantised,
    budget_cycles=13500,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(answer[32]))
