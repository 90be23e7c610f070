# %% [markdown]
# # 8. Registers and dual issue
#
# Every tensor call is a small program on 256-byte registers: load, operate, store. Write that
# program yourself, as a vector function, and intermediates never touch UB.
#
# The vector unit starts up to two compute instructions a cycle, out of order. It finds them in
# different trips of your loop. An instruction costs the same whether its mask has 64 lanes on or
# 16.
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
    for start in asc.range(0, SIZE, lanes):  # A hardware loop.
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


exercise = ascendsim.Exercise(
    "A polynomial", [x], lambda x: ((x + 1) * x + 2) * x + 3, budget_cycles=6200
)
print(exercise.check(partial(on_one_tile[1], compute=answer)))
