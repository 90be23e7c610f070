# %% [markdown]
# # 15. The K loop, through L1 and L0
#
# L0A holds 64 KiB, which is 128 columns of a float16 operand with 256 rows. Real operands have
# thousands of columns. But a product can be taken in slices along k, and the slices added up:
#
#     a @ b.T == a[:, :64] @ b[:, :64].T + a[:, 64:] @ b[:, 64:].T
#
# The cube does that adding itself, in L0C. With `cmatrix_init_val=True`, an `mmad` replaces what
# L0C holds. With `False`, it adds to it. So the first slice gets `True`, and all others `False`.
#
# L1 is eight times as large as L0A, and every fetch from GM pays a long latency. So there are two
# loops. The outer one fetches a long *chunk* of each operand to L1. The inner one takes a chunk in
# short *steps*, each of which is fed to L0 and multiplied.
#
# From here on, three helpers stand for the copies of lesson 14, with all their parameters:
#
# | helper | copies |
# |---|---|
# | `fetch(l1, gm, rows, columns, pitch)` | a tile from GM to L1 |
# | `feed(l0, l1, rows, columns, first_column)` | some columns of that tile to L0A or L0B |
# | `drain(gm, sums, rows, columns, pitch)` | a tile of results to GM |
#
# The *pitch* is the distance in GM from one row of a tile to the next, in elements. It is the width
# of the whole matrix from which the tile is cut.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.matmul_steps.moves import A1, A2, B1, B2, CO1, drain, feed, fetch, sync

TILE = 256  # A tile of 256 by 256 sums fills L0C.
K = 1024
STEP_K = 64


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def multiply(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, chunk_k: int
) -> None:
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)
    a1 = asc.LocalTensor(asc.float16, A1, addr=0, tile_size=TILE * chunk_k)
    b1 = asc.LocalTensor(asc.float16, B1, addr=2 * TILE * chunk_k, tile_size=TILE * chunk_k)
    a2 = asc.LocalTensor(asc.float16, A2, addr=0, tile_size=TILE * STEP_K)
    b2 = asc.LocalTensor(asc.float16, B2, addr=0, tile_size=TILE * STEP_K)
    sums = asc.LocalTensor(asc.float32, CO1, addr=0, tile_size=TILE * TILE)

    for chunk in range(0, K, chunk_k):
        fetch(a1, a_gm[chunk:], TILE, chunk_k, pitch=K)
        fetch(b1, b_gm[chunk:], TILE, chunk_k, pitch=K)
        sync(asc.HardEvent.MTE2_MTE1)
        for step in range(0, chunk_k, STEP_K):
            feed(a2, a1, TILE, STEP_K, first_column=step)
            feed(b2, b1, TILE, STEP_K, first_column=step)
            sync(asc.HardEvent.MTE1_M)
            is_first = chunk + step == 0
            asc.mmad(sums, a2, b2, asc.MmadParams(TILE, TILE, STEP_K, cmatrix_init_val=is_first))
            sync(asc.HardEvent.M_MTE1)  # The next feed waits until the cube has read L0.
        sync(asc.HardEvent.MTE1_MTE2)  # The next fetch waits until this chunk has been fed.
    sync(asc.HardEvent.M_FIX)
    drain(asc.GlobalTensor(c), sums, TILE, TILE, pitch=TILE)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float32) @ b.astype(np.float32).T


random = np.random.default_rng(0)
a = random.integers(-4, 5, (TILE, K)).astype(np.float16)
b = random.integers(-4, 5, (TILE, K)).astype(np.float16)
runs = {}
for chunk_k in (64, 512):
    c = ascendsim.empty((TILE, TILE), np.float32)
    runs[f"chunks of {chunk_k}"] = multiply[1](c, a, b, chunk_k)
    print(ascendsim.compare(c, product(a, b)))
picture = ascendsim.Picture(runs)
picture.show()


# %% [markdown]
# ## Exercise
#
# Make `c = a @ b.T`, where a is [512, 1120] and b is [256, 1120]. Two things are new. L0C holds
# only half of c, so there are two tiles, and the cube must wait (`FIX_M`) until the first has been
# drained. And 1120 is no multiple of 64, so the last chunk and its last step are shorter.


# %%
@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def answer(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
FAULTS = {
    "The second tile of c is never stored. It begins at element 256 * 256.": (
        r"never written; the first is at \[256, 0\]"
    ),
    "The operands lie over each other in L1. A1 and B1 are one memory, and addr is in bytes.": (
        "write-after-write, MTE2 to MTE2"
    ),
}
SLOW_CAUSES = {
    "Your chunks are short, and each pays the latency of GM. They can be as long as L1 allows.": (
        lambda profile: profile.used_bytes("L1") < 256 * 1024
    ),
    "Your steps are short, and each pays for its flags. They can be as long as L0A allows.": (
        lambda profile: profile.used_bytes("L0A") < 32 * 1024
    ),
}
a = random.integers(-4, 5, (512, 1120)).astype(np.float16)
b = random.integers(-4, 5, (256, 1120)).astype(np.float16)
exercise = ascendsim.Exercise(
    "Two tiles",
    [a, b],
    product,
    budget_cycles=95000,
    faults=FAULTS,
    slow_causes=SLOW_CAUSES,
    most_cores=1,
)
print(exercise.check(answer[1]))
