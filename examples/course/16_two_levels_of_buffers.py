# %% [markdown]
# # 16. Double buffering, at both levels
#
# In lesson 15 the pipes took turns, and the cube stood still for much of the time. The cure is that
# of lesson 6, but there are now two places to apply it:
#
# - With two buffers in L1, MTE2 fetches the next chunk while this one is being fed.
# - With two buffers in L0A and L0B, MTE1 feeds the next step while the cube multiplies this one.
#
# Queues work on a cube core too, and set all the flags of lesson 15 for you. A queue at `A1` or
# `B1` leads from MTE2 to MTE1, one at `A2` or `B2` from MTE1 to M, and one at `CO1` from M to FIX.
# The helpers `fetch_tile` and `feed_tile` take a buffer from a queue, copy into it, and return it
# ready for use, as `load_tile` did. You free the buffer after its last use.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.matmul_steps.moves import A1, A2, B1, B2, CO1, drain, feed_tile, fetch_tile
from ascendsim_kernels.tiles import make_queue

TILE = 256
K = 2048
CHUNK_K = 256  # Two chunks of each operand fill L1.
STEP_K = 64  # Two steps fill L0A, and L0B.


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def multiply(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, in_l1: int, in_l0: int
) -> None:
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)

    asc.TPipe()  # make_queue takes its memory from this.
    a1_queue = make_queue(A1, buffers=in_l1, size_bytes=2 * TILE * CHUNK_K, name="a1")
    b1_queue = make_queue(B1, buffers=in_l1, size_bytes=2 * TILE * CHUNK_K, name="b1")
    a2_queue = make_queue(A2, buffers=in_l0, size_bytes=2 * TILE * STEP_K, name="a2")
    b2_queue = make_queue(B2, buffers=in_l0, size_bytes=2 * TILE * STEP_K, name="b2")
    sums_queue = make_queue(CO1, buffers=1, size_bytes=4 * TILE * TILE, name="sums")

    sums = sums_queue.alloc_tensor(asc.float32)
    for chunk in range(0, K, CHUNK_K):
        a1 = fetch_tile(a1_queue, a_gm[chunk:], TILE, CHUNK_K, pitch=K)
        b1 = fetch_tile(b1_queue, b_gm[chunk:], TILE, CHUNK_K, pitch=K)
        for step in range(0, CHUNK_K, STEP_K):
            a2 = feed_tile(a2_queue, a1, TILE, STEP_K, first_column=step)
            b2 = feed_tile(b2_queue, b1, TILE, STEP_K, first_column=step)
            is_first = chunk + step == 0
            asc.mmad(sums, a2, b2, asc.MmadParams(TILE, TILE, STEP_K, cmatrix_init_val=is_first))
            a2_queue.free_tensor(a2)
            b2_queue.free_tensor(b2)
        a1_queue.free_tensor(a1)
        b1_queue.free_tensor(b1)
    sums_queue.enque(sums)

    sums = sums_queue.deque(asc.float32)
    drain(asc.GlobalTensor(c), sums, TILE, TILE, pitch=TILE)
    sums_queue.free_tensor(sums)


a = ascendsim.sample((TILE, K), np.float16)
b = ascendsim.sample((TILE, K), np.float16, seed=1)
runs = {}
for in_l1, in_l0 in ((1, 1), (2, 1), (2, 2)):
    c = ascendsim.empty((TILE, TILE), np.float32)
    label = f"{in_l1} in L1, {in_l0} in L0"
    runs[label] = multiply[1](c, a, b, in_l1, in_l0)
    print(f"{label}: the cube is busy for {runs[label].pipe_shares['M']:.0%} of the time")
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# With both levels doubled, the cube runs without a gap. It is idle only during the first fetch and
# during the drain.
#
# ## Exercise
#
# Make `c = a @ b.T` for int8 operands of [256, 8192]. The cube multiplies int8 twice as fast as
# float16, and adds it up in int32. An element now has one byte, so the same buffers hold twice as
# many columns, and a strip has 32 of them.


# %%
@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def answer(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.astype(np.float64) @ b.astype(np.float64).T).astype(np.int32)


def with_the_lessons_k(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    as_pitch_too = product(a.reshape(-1, 2048)[:256], b.reshape(-1, 2048)[:256])
    return [as_pitch_too, product(a[:, :2048], b[:, :2048])]


FAULTS = {
    "The cube adds up int8 products as int32, so the tensor in L0C must be asc.int32.": (
        "mmad of int8"
    ),
    "The queues do not fit. At one byte each, a chunk can have 512 columns, and a step 128.": (
        "^capacity.* bytes of L(1|0A|0B)"
    ),
}
MISTAKES = {"You still use the lesson's K of 2048. Here it is 8192.": with_the_lessons_k}
SLOW_CAUSES = {
    "L1 has one buffer for an operand, so a fetch waits until the last chunk has been fed.": (
        lambda profile: len(profile.memory_maps["L1"]) < 4
    ),
    "L0A or L0B has one buffer, so the feed and the multiply take turns.": (
        lambda profile: min(len(profile.memory_maps[name]) for name in ("L0A", "L0B")) < 2
    ),
    "Your chunks are short, and each pays the latency of GM. They can be as long as L1 allows.": (
        lambda profile: profile.used_bytes("L1") < 256 * 1024
    ),
}
random = np.random.default_rng(0)
a = random.integers(-128, 128, (256, 8192), np.int8)
b = random.integers(-128, 128, (256, 8192), np.int8)
exercise = ascendsim.Exercise(
    "Keep the cube busy",
    [a, b],
    product,
    budget_cycles=86000,
    faults=FAULTS,
    mistakes=MISTAKES,
    slow_causes=SLOW_CAUSES,
    most_cores=1,
)
print(exercise.check(answer[1]))
