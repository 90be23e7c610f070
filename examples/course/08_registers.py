# %% [markdown]
# # 8. Registers and dual issue
#
# Every tensor call is a small program on 256-byte registers: load, operate, store. Write that
# program yourself, as a vector function, and intermediates never touch UB.
#
# The vector unit starts up to two compute instructions a cycle, out of order. It finds them in
# different trips of your loop. An instruction costs the same whether its mask has 64 lanes on or
# 16.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile

SIZE = 16384


@asc.vf
def eighth_power(y, x, lanes):
    value, mask = reg.RegTensor(asc.float32), reg.update_mask(asc.float32, lanes)
    for start in asc.range(0, SIZE, lanes):  # A hardware loop.
        reg.load_align(value, x[start:])
        for _ in range(3):  # The builtin range unrolls.
            reg.mul(value, value, value, mask)
        reg.store_align(y[start:], value, mask)


x, y = ascendsim.sample(SIZE, np.float32), ascendsim.empty(SIZE, np.float32)
runs = {
    f"{n} lanes": on_one_tile[1](y, x, lambda y, x, n=n: eighth_power(y, x, n)) for n in (16, 64)
}
for label, run in runs.items():
    (function,) = run.explain().functions
    print(
        f"{label}: {function.cycles:.0f} cycles, IPC {function.ipc:.2f}, limited by "
        f"{function.limit}"
    )
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `y = ((x + 1) * x + 2) * x + 3`, with `reg.adds` and `reg.mul`, in that order.


# %%
@asc.vf
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise(
    "A polynomial", [x], lambda x: ((x + 1) * x + 2) * x + 3, budget_cycles=6200
)
print(exercise.check(lambda y, x: on_one_tile[1](y, x, answer)))
