# %% [markdown]
# # 12. Capstone: RmsNormQuant in seven steps
#
# Normalise each row of a float16 [4096, 8192] by its root mean square, and quantise it to int8.
# Read the folder `ascendsim_kernels/rms_norm_steps` beside this: it has one file for each step.
#
# The vendor's times are from its own tutorial (hicann/cann-samples, `rms_norm_quant_story`). Those
# four are among the figures that the model was fitted to, so their agreement is no proof of it.

# %%
import ascendsim
from ascendsim_kernels import rms_norm_quant_v3
from ascendsim_kernels.rms_norm_steps import STEPS, rms_norm_quant_step

PUBLISHED_US = {0: 7693, 2: 113.6, 3: 84.1, 4: 54.3}

with ascendsim.Simulator(values=False, checks=False):
    shapes = ((4096, 8192), "float16"), (8192, "float16"), (1, "float16"), (1, "int8")
    inputs = [ascendsim.placeholder(*shape) for shape in shapes]
    runs = [rms_norm_quant_step(k, *inputs).profile for k in range(len(STEPS))]
print(f"{'step':18}{'ours, µs':>10}{'vendor':>8}  bottleneck")
for k, (step, run) in enumerate(zip(STEPS, runs, strict=True)):
    print(f"{step.name:18}{run.duration_us:10.1f}{PUBLISHED_US.get(k, ''):>8}  {run.bottleneck}")
picture = ascendsim.Picture({step.name: run for step, run in zip(STEPS[2:], runs[2:], strict=True)})
picture.show()


# %% [markdown]
# Step 6 saves vector time and gains little: the kernel has reached the bandwidth wall.
#
# The production operator, RmsNormQuantV3, lets you set all of this. You need not guess.

# %%
grid = {"cores": (16, 32, 64), "rows_per_tile": (1, 2, 4), "buffers": (1, 2)}
print(ascendsim.explore("rms_norm_quant_v3", grid, shape=(333, 5120), workers=1))


# %% [markdown]
# ## Exercise
#
# Your share of the chip is 8 cores, and the shape is [512, 2048]. Search for a tiling that beats
# the budget, and paste it in.

# %%
TILING = None


def answer(y, x, gamma, scales, tiling=TILING):
    if tiling is None:
        raise NotImplementedError
    y[...] = rms_norm_quant_v3(x, gamma, scales, tiling=tiling | {"cores": 8}).y1


tensors = [
    ascendsim.sample((512, 2048), "float16"),
    *ascendsim.sample((2, 2048), "float16", 0.1, 1),
]
exercise = ascendsim.Exercise(
    "Tune it", tensors, lambda *inputs: rms_norm_quant_v3(*inputs).y1, budget_cycles=21500
)
print(exercise.check(answer))
