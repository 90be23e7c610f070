# %% [markdown]
# # 9. Reductions
#
# A *reduction* makes one number out of many, as a sum or a maximum does. `reg.reduce_sum` adds up
# the lanes of one register, but it is slow. So first add all the registers lane by lane into one,
# the *accumulator*, and reduce only that.
#
# Each add into an accumulator must wait a few cycles for the result of the add before it. With
# several accumulators, V can work on one while the others wait.
#
# Float addition is not associative, so a different order can give different bits. The data here is
# small whole numbers, for which every order agrees.

# %%
from functools import partial

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile

SIZE = 32768


@asc.vf
def total(y: asc.LocalTensor, x: asc.LocalTensor, ways: int) -> None:
    value = reg.RegTensor(asc.float32)
    every = reg.create_mask(asc.float32)
    sums = [reg.RegTensor(asc.float32) for _ in range(ways)]
    for k in range(ways):
        reg.duplicate(sums[k], 0.0)

    # Each trip adds one register of 64 elements to each accumulator.
    for start in asc.range(0, SIZE, 64 * ways):
        for k in range(ways):
            reg.load_align(value, x[start + 64 * k :])
            reg.add(sums[k], sums[k], value, every)

    # Fold the accumulators into the first, and then its 64 lanes into one.
    for k in range(1, ways):
        reg.add(sums[0], sums[0], sums[k], every)
    reg.reduce_sum(value, sums[0], every)
    reg.store_align(y, value, dist=reg.StoreDist.FIRST_ELEMENT_B32)  # Stores lane 0 alone.


x = ascendsim.sample(SIZE, np.float32, low=-9, high=9).round()
y = ascendsim.empty(1, np.float32)
one = on_one_tile[1](y, x, partial(total, ways=1))
four = on_one_tile[1](y, x, partial(total, ways=4))
print(f"the sum is {y[0]}; NumPy gives {x.sum()}")
picture = ascendsim.Picture({"accumulators: 1": one, "accumulators: 4": four})
picture.show()


# %% [markdown]
# ## Exercise
#
# x is 128 rows of 256. Put the largest element of each row in y, with `reg.max` and
# `reg.reduce_max`.


# %%
@asc.vf
def answer(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
#
# Each row lies around a level of its own, and half of the levels are negative. The largest element
# of row k is in column 129 * k % 256, so every lane and every register of a row gets its turn.
levels = ascendsim.sample((128, 1), np.float32, low=-1000, high=1000, seed=1)
rows = levels + ascendsim.sample((128, 256), np.float32)
for k in range(128):
    rows[k, 129 * k % 256] += 5


def at_a_pitch(x: np.ndarray, pitch: int) -> np.ndarray:
    return np.array([x.ravel()[row * pitch :][:256].max() for row in range(128)])


def with_a_sum(x: np.ndarray) -> list[np.ndarray]:
    """The lanes are added up in pairs, as reg.reduce_sum does it."""
    registers = x.reshape(128, 4, 64)
    added = registers[:, 0] + registers[:, 1] + registers[:, 2] + registers[:, 3]
    outputs = [added.max(axis=1)]
    for lanes in (added, registers.max(axis=1)):
        while lanes.shape[1] > 1:
            lanes = lanes[:, ::2] + lanes[:, 1::2]
        outputs.append(lanes)
    return outputs


FAULTS = {
    "You store a whole register. For lane 0 alone, give dist= as in the lesson, and no mask.": (
        r"^alignment.* queue y|MaskReg, not NoneType.*\n.*store_align|covers bytes \[0, 256\)"
    ),
    "Every row's maximum goes to the start of y. Store it to y[row:].": r"covers bytes \[0, 4\)",
    "y has one element for each of the 128 rows. Store to y[row:].": "^bounds.* queue y",
    "x is flat, and its offsets count elements. Register k of a row is x[256 * row + 64 * k :].": (
        "^alignment.* queue x|takes one index"
    ),
    "x has 128 rows, and each is 256 elements, which are four registers.": "^bounds.* queue x",
}
MISTAKES = {
    "Your rows do not begin 256 elements apart. Row r begins at x[256 * r :].": (
        lambda x: [at_a_pitch(x, pitch) for pitch in (0, 64, 128)]
    ),
    "This is still the lesson's sum. Use reg.max for reg.add, and reg.reduce_max.": with_a_sum,
    "You store a register of x, and not the one that reg.reduce_max has written.": (
        lambda x: [x[:, start] for start in (0, 64, 128, 192)]
    ),
    "Each row goes on from the maximum of the rows before it. Start afresh in every row.": (
        lambda x: np.maximum.accumulate(x.max(axis=1))
    ),
    "Each row starts from 0, which beats negative numbers. Start from the row's first register.": (
        lambda x: x.max(axis=1).clip(min=0)
    ),
    "Some of a row is left out. It has 256 elements, which are four registers.": (
        lambda x: [x[:, :end].max(axis=1) for end in (64, 128, 192)]
    ),
    "The last lane is left out. The mask must have all 64 lanes on.": (
        lambda x: x.reshape(128, 4, 64)[:, :, :63].max(axis=(1, 2))
    ),
    "This is only the maximum of lane 0. Call reg.reduce_max before the store.": (
        lambda x: x[:, ::64].max(axis=1)
    ),
}
SLOW_CAUSES = {
    "Each call of V takes time to start. Do all the rows in one vector function.": (
        lambda profile: sum(function.calls for function in profile.vector_functions) > 8
    ),
}
exercise = ascendsim.Exercise(
    "Row maxima",
    [rows],
    lambda x: x.max(axis=1),
    budget_cycles=5800,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
