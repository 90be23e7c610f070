# %% [markdown]
# # 9. Reductions
#
# `reg.reduce_sum` adds the lanes of one register, and takes 22 cycles. So add registers lane by
# lane first, and reduce once. But each add into one accumulator waits three cycles for the last.
# Several accumulators break that chain.
#
# Float addition is not associative, so a different order can give different bits. The data here is
# small whole numbers, for which every order agrees.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile

SIZE = 32768


@asc.vf
def total(y, x, ways):
    value, every = reg.RegTensor(asc.float32), reg.create_mask(asc.float32)
    sums = [reg.RegTensor(asc.float32) for _ in range(ways)]
    for partial in sums:
        reg.duplicate(partial, 0.0)
    for start in asc.range(0, SIZE, 64 * ways):
        for k, partial in enumerate(sums):
            reg.load_align(value, x[start + 64 * k :])
            reg.add(partial, partial, value, every)
    for partial in sums[1:]:
        reg.add(sums[0], sums[0], partial, every)
    reg.reduce_sum(value, sums[0], every)
    reg.store_align(y, value, dist=reg.StoreDist.FIRST_ELEMENT_B32)


x, y = ascendsim.sample(SIZE, np.float32, -9, 9).round(), ascendsim.empty(1, np.float32)
runs = {
    f"accumulators: {n}": on_one_tile[1](y, x, lambda y, x, n=n: total(y, x, n)) for n in (1, 4)
}
print(y[0], x.sum())
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# ## Exercise
#
# x is 128 rows of 256. Put the largest element of each row in y. (`reg.max`, `reg.reduce_max`.)


# %%
@asc.vf
def answer(y, x):
    raise NotImplementedError


exercise = ascendsim.Exercise(
    "Row maxima", [x.reshape(128, 256) + 20], lambda x: x.max(axis=1), budget_cycles=5800
)
print(exercise.check(lambda y, x: on_one_tile[1](y, x, answer)))
