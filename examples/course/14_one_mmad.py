# %% [markdown]
# # 14. One Mmad
#
# The cube's instruction is `mmad`, for "matrix multiply and add". It takes its left operand from a
# memory called L0A and its right one from L0B, and it leaves the result in L0C. The cube cannot
# reach GM, so a multiply has four stages. Each runs on a pipe of its own:
#
# | stage | call | pipe | destination | its `TPosition` |
# |---|---|---|---|---|
# | fetch | `data_copy` | MTE2 | L1, of 512 KiB | `A1` or `B1` |
# | feed | `load_data` | MTE1 | L0A or L0B, of 64 KiB each | `A2` or `B2` |
# | multiply | `mmad` | M | L0C, of 256 KiB | `CO1` |
# | drain | `fixpipe` | FIX | GM | |
#
# As on a vector core, the pipes run at the same time, and so every handover needs a flag.
#
# A product of an [m, k] and a [k, n] matrix adds up along k. The cube wants k to run along the rows
# of *both* operands. So it takes an a of [m, k] and a b of [n, k], and computes `a @ b.T`. That is
# also how PyTorch keeps the weights of a linear layer.

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.matmul_steps.moves import sync  # The two calls of lesson 5.

M = 48
N = 80
K = 32


def fetch(l1: asc.LocalTensor, gm: asc.GlobalTensor, rows: int, columns: int) -> None:
    params = asc.Nd2NzParams(  # This makes data_copy turn ND into NZ.
        nd_num=1,  # One matrix,
        n_value=rows,  # with this many rows
        d_value=columns,  # and this many columns.
        src_d_value=columns,  # In GM, its rows begin this many elements apart.
        dst_nz_c0_stride=rows,  # In L1, a strip has room for this many rows,
        dst_nz_n_stride=1,  # and they lie without gaps.
    )
    asc.data_copy(l1, gm, params)


def feed(l0: asc.LocalTensor, l1: asc.LocalTensor, rows: int, columns: int) -> None:
    params = asc.LoadData2DParamsV2(  # load_data moves whole fractals, here of 16 by 16.
        m_step=rows // 16,  # It takes this many fractals from each strip,
        k_step=columns // 16,  # and this many strips.
        src_stride=rows // 16,  # In L1, the strips begin this many fractals apart,
        dst_stride=rows // 16,  # and in L0 this many.
    )
    asc.load_data(l0, l1, params)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)  # This kernel runs on cube cores.
def multiply(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    # A1 and B1 are two names for one memory, so b1 must begin after a1 ends.
    a1 = asc.LocalTensor(asc.float16, asc.TPosition.A1, addr=0, tile_size=M * K)
    b1 = asc.LocalTensor(asc.float16, asc.TPosition.B1, addr=2 * M * K, tile_size=N * K)
    a2 = asc.LocalTensor(asc.float16, asc.TPosition.A2, addr=0, tile_size=M * K)
    b2 = asc.LocalTensor(asc.float16, asc.TPosition.B2, addr=0, tile_size=N * K)
    sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, addr=0, tile_size=M * N)

    fetch(a1, asc.GlobalTensor(a), M, K)
    fetch(b1, asc.GlobalTensor(b), N, K)
    sync(asc.HardEvent.MTE2_MTE1)
    feed(a2, a1, M, K)
    feed(b2, b1, N, K)
    sync(asc.HardEvent.MTE1_M)
    asc.mmad(sums, a2, b2, asc.MmadParams(M, N, K))
    sync(asc.HardEvent.M_FIX)
    # fixpipe turns NZ back into ND. A strip in L0C has M rows, and a row in GM has N elements.
    params = asc.FixpipeParamsArch3510(n_size=N, m_size=M, src_stride=M, dst_stride=N)
    asc.fixpipe(asc.GlobalTensor(c), sums, params)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float32) @ b.astype(np.float32)


# The operands are small whole numbers. Their sums are exact, in whatever order they are added.
random = np.random.default_rng(0)
a = random.integers(-4, 5, (M, K)).astype(np.float16)
b = random.integers(-4, 5, (N, K)).astype(np.float16)
c = ascendsim.empty((M, N), np.float32)
profile = multiply[1](c, a, b)
print(ascendsim.compare(c, product(a, b.T)))
picture = ascendsim.Picture({"fetch, feed, multiply, drain": profile})
picture.show()


# %% [markdown]
# The multiply takes only a small part of that time. The next lessons are about keeping it busy.
#
# ## Exercise
#
# Make `c = a @ b`, where a is [32, 64] and b is [64, 64]. This b has k running down its columns,
# so it must be transposed on its way. `load_data` does that if its parameters have
# `if_transpose=True`. The picture below shows what L0B should then hold, for a smaller matrix.

# %%
ascendsim.layout_of(np.zeros((16, 32), np.float16), "L0B", transpose=True).show()


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def answer(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def misread(x: np.ndarray) -> np.ndarray:
    """The matrix that the cube sees, if it takes the ND bytes of x for NZ."""
    return x.reshape(-1, len(x), 16).swapaxes(0, 1).reshape(x.shape)


def with_plain_copies(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    return [product(misread(a), b), product(a, misread(b)), product(misread(a), misread(b))]


FAULTS = {
    "The operands lie over each other in L1. A1 and B1 are one memory, and addr is in bytes.": (
        "write-after-write, MTE2 to MTE2"
    ),
    "Two tensors have changed places. The destination comes first, and then a before b.": (
        "must lie in"
    ),
    "A tensor is too small. Here m, n and k are 32, 64 and 64, and not the lesson's.": (
        "^bounds.* in L[01]"
    ),
}
MISTAKES = {
    "This is a @ b.T, so b was not transposed. Give its load_data if_transpose=True.": (
        lambda a, b: product(a, b.T)
    ),
    "An operand reached L1 as ND, and the cube took it for NZ. Copy it with Nd2NzParams.": (
        with_plain_copies
    ),
}
a = random.integers(-4, 5, (32, 64)).astype(np.float16)
b = random.integers(-4, 5, (64, 64)).astype(np.float16)
exercise = ascendsim.Exercise(
    "Transpose on the way", [a, b], product, budget_cycles=5400, faults=FAULTS, mistakes=MISTAKES
)
print(exercise.check(answer[1]))
