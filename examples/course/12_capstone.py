# %% [markdown]
# # 12. Capstone: RmsNormQuant in seven steps
#
# Normalise each row of a float16 [4096, 8192] by its root mean square, and quantise it to int8.
# The repository's folder `kernels/ascendsim_kernels/rms_norm_steps` has one file for each step.
# Read them as you go. Each differs from the one before in one idea, which you can see with `diff`.
#
# The vendor's times are from its own tutorial (hicann/cann-samples, `rms_norm_quant_story`). Those
# four are among the figures that the model was fitted to, so their agreement is no proof of it.

# %%
import numpy as np

import ascendsim
from ascendsim_kernels import rms_norm_quant_v3
from ascendsim_kernels.rms_norm_steps import STEPS, rms_norm_quant_step

PUBLISHED_US = {0: 7693, 2: 113.6, 3: 84.1, 4: 54.3}

x = ascendsim.placeholder((4096, 8192), np.float16)
gamma = ascendsim.placeholder(8192, np.float16)
scale = ascendsim.placeholder(1, np.float16)
offset = ascendsim.placeholder(1, np.int8)

many_core_runs = {}
print(f"{'step':18}{'ours, µs':>10}{'vendor':>8}  bottleneck")
for number, step in enumerate(STEPS):
    with ascendsim.Simulator(values=False, checks=False):
        run = rms_norm_quant_step(number, x, gamma, scale, offset).profile
    published_us = PUBLISHED_US.get(number, "")
    print(f"{step.name:18}{run.duration_us:10.1f}{published_us:>8}  {run.bottleneck}")
    if run.cores > 1:  # Beside the steps on one core, these would be too short to see.
        many_core_runs[step.name] = run
picture = ascendsim.Picture(many_core_runs)
picture.show()


# %% [markdown]
# Step 6 saves vector time and gains little: the kernel has reached the bandwidth wall.
#
# An *operator* is a finished kernel, which you call as a function. Its *tiling* is the set of its
# choices: how many cores, how large a tile, and how many buffers. The operator RmsNormQuantV3 lets
# you set all of those, and `ascendsim.explore` tries every combination for you.

# %%
grid = {"cores": (16, 32, 64), "rows_per_tile": (1, 2, 4), "buffers": (1, 2)}
print(ascendsim.explore("rms_norm_quant_v3", grid, shape=(333, 5120), workers=1))


# %% [markdown]
# ## Exercise
#
# The shape is [512, 2048]. Your share of the chip is 8 cores, and 112 KiB of the UB in each. The
# operator's own tiling takes nearly all of the UB, so it will not do, and nor will the winner of a
# plain search. Search with `"cores": (8,)`. The result's `front` lists the tilings that no other
# beats in time, in cores and in UB at once. Take the fastest of them that fits, and paste it in.

# %%
UB_SHARE_BYTES = 112 * 1024
TILING: dict[str, int] | None = None  # Fields as in the grid above, with one number for each.


def answer(
    y: np.ndarray,
    x: np.ndarray,
    gamma: np.ndarray,
    scales: np.ndarray,
    tiling: dict[str, int] | None = TILING,
) -> None:
    if tiling is None:
        raise NotImplementedError
    result = rms_norm_quant_v3(x, gamma, scales, tiling=tiling | {"cores": 8})
    used_bytes = result.profile.ub_used_bytes
    if used_bytes > UB_SHARE_BYTES:
        raise ValueError(f"this takes {used_bytes} bytes of UB, and your share is {UB_SHARE_BYTES}")
    y[...] = result.y1


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def with_the_default_tiling(x: np.ndarray, gamma: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return rms_norm_quant_v3(x, gamma, scales).y1


x = ascendsim.sample((512, 2048), np.float16)
gamma = ascendsim.sample(2048, np.float16, low=0.5, high=1.5, seed=1)
scales = ascendsim.sample(2048, np.float16, low=0.02, high=0.05, seed=2)
MISTAKES = {
    "gamma and scales have changed places in your call.": (
        lambda x, gamma, scales: with_the_default_tiling(x, scales, gamma)
    ),
}
SLOW_CAUSES = {
    "Much of your share of UB is unused. Tiles of more rows pay their fixed costs less often.": (
        lambda profile: profile.ub_used_bytes < 0.75 * UB_SHARE_BYTES
    ),
}
exercise = ascendsim.Exercise(
    "Tune it",
    [x, gamma, scales],
    with_the_default_tiling,
    budget_cycles=23000,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
    most_cores=8,
)
print(exercise.check(answer))
