# %% [markdown]
# # 8. Registers and dual issue
#
# The pipe V does not compute in UB itself, but in *registers*. A register holds 256 bytes, which is
# 64 float32 values, and the place of each value is called a *lane*. A call such as `asc.mul` is a
# small loop, which loads registers from UB, multiplies them, and stores the result. You can write
# such a loop yourself, as a *vector function*. The values between its steps then stay in registers.
#
# A *mask* says which lanes an instruction works on. An instruction takes the same time whether 64
# lanes are on or 16, so use all of them.
#
# V can start two compute instructions in a cycle, which is called *dual issue*. They must not
# depend on each other, so V looks ahead, and takes them from different trips of your loop.
#
# `on_one_tile` is a ready-made kernel. It loads x, calls your function in UB, and stores y.

# %%
from functools import partial

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile

SIZE = 16384


@asc.vf
def eighth_power(y: asc.LocalTensor, x: asc.LocalTensor, lanes: int) -> None:
    value = reg.RegTensor(asc.float32)
    mask = reg.update_mask(asc.float32, lanes)  # Only the first `lanes` lanes take part.
    for start in asc.range(0, SIZE, lanes):  # V runs this loop by itself.
        reg.load_align(value, x[start:])
        for _ in range(3):  # The builtin range unrolls: this is three instructions.
            reg.mul(value, value, value, mask)
        reg.store_align(y[start:], value, mask)


x = ascendsim.sample(SIZE, np.float32)
y = ascendsim.empty(SIZE, np.float32)
runs = {}
for lanes in (16, 64):
    run = on_one_tile[1](y, x, partial(eighth_power, lanes=lanes))
    function = run.explain().functions[0]
    print(f"{lanes} lanes: {function.cycles:.0f} cycles, limited by {function.limit}")
    print(f"  compute instructions a cycle (IPC): {function.ipc:.2f}")
    runs[f"{lanes} lanes"] = run
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = ((x + 1) * x + 2) * x + 3`, with `reg.adds` and `reg.mul`, in that order.


# %%
@asc.vf
def answer(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def polynomial(x: np.ndarray) -> np.ndarray:
    return ((x + 1) * x + 2) * x + 3


FAULTS = {
    "Some lanes are never stored. The mask needs as many lanes as the loop's step.": "with gaps",
    "Every trip stores to the start of y. Let it move on as the load does, with y[start:].": (
        r"nearest write covers bytes \[0, 256\)"
    ),
    "An offset counts elements, so the loop must go in steps of 64, which is one register.": (
        "^alignment"
    ),
    "load_align takes the register first, and store_align takes the tensor first.": (
        "RegTensor, not Pointer|LocalTensor, not RegTensor"
    ),
}
MISTAKES = {
    "The first adds overwrote x, which the multiplies still need. Use a second register.": (
        lambda x: np.square(np.square(x + 1) + 2) + 3
    ),
}
SLOW_CAUSES = {
    "Your function runs far more instructions than it needs. Use all 64 lanes in each trip.": (
        lambda profile: profile.vector_functions[0].instructions > 12 * SIZE // 64
    ),
}
exercise = ascendsim.Exercise(
    "A polynomial",
    [x],
    polynomial,
    budget_cycles=6300,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
