# %% [markdown]
# # 19. The cube and the vector cores in one kernel
#
# Fixpipe can scale, but it cannot square a result or add another matrix to it. A second launch
# could, at the price of a trip through GM. A *mixed* kernel saves that trip. It runs on whole AI
# Cores, each of which is one cube core and two vector cores. All three run the same function, and
# `asc.ascend_is_aic()` tells the cube core from the others.
#
# Fixpipe can write straight into the UB of the two vector cores, and give half of a tile's rows to
# each. The flags of lesson 5 work only within a core, so this handover needs *cross-core flags*:
#
# | call | meaning |
# |---|---|
# | `cross_core_set_flag(id, 2, pipe)` | signals the other side, once `pipe` has done its work |
# | `cross_core_wait_flag(id, 2, pipe)` | holds `pipe` until the other side has signalled |
#
# The 2 is the mode in which a cube core talks to both of its vector cores. Its signal reaches both,
# and its wait ends when both have signalled. As with any buffer, there is one flag that says "it is
# filled", and one back that says "it is free again".

# %%
import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.matmul_steps.k_loop import KLoop
from ascendsim_kernels.matmul_steps.moves import CO1, sync

M = 512
N = 256
K = 512
ROWS = 128  # A tile has this many rows, and all N columns.
HALF_TILE = ROWS // 2 * N
FILLED = 0
FREE = 1


def cube_side(a_gm: asc.GlobalTensor, b_gm: asc.GlobalTensor, half: asc.LocalTensor) -> None:
    asc.TPipe()
    k_loop = KLoop(ROWS, N)
    sums = asc.LocalTensor(asc.float32, CO1, addr=0, tile_size=ROWS * N)
    params = asc.FixpipeParamsArch3510(n_size=N, m_size=ROWS, src_stride=ROWS, dst_stride=N)
    params.dual_dst_ctl = 1  # Each vector core gets half of the rows.

    for row in range(0, M, ROWS):
        k_loop.multiply(sums, a_gm[row * K :], b_gm, K)
        sync(asc.HardEvent.M_FIX)
        asc.cross_core_wait_flag(FREE, 2, asc.PipeID.PIPE_FIX)
        asc.fixpipe(half, sums, params, asc.FixpipeConfig(is_to_ub=True))
        asc.cross_core_set_flag(FILLED, 2, asc.PipeID.PIPE_FIX)
        sync(asc.HardEvent.FIX_M)


def vector_side(c_gm: asc.GlobalTensor, half: asc.LocalTensor) -> None:
    for row in range(0, M, ROWS):
        start = row * N + asc.get_sub_block_idx() * HALF_TILE  # The index is 0 or 1.
        asc.cross_core_set_flag(FREE, 2, asc.PipeID.PIPE_MTE3)  # Once the last store has left.
        asc.cross_core_wait_flag(FILLED, 2, asc.PipeID.PIPE_V)
        asc.mul(half, half, half, HALF_TILE)
        sync(asc.HardEvent.V_MTE3)
        asc.data_copy(c_gm[start:], half, HALF_TILE)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def squared(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    # Each vector core has this tensor in its own UB. The cube core only needs to know the address.
    half = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, addr=0, tile_size=HALF_TILE)
    if asc.ascend_is_aic():
        cube_side(asc.GlobalTensor(a), asc.GlobalTensor(b), half)
    else:
        vector_side(asc.GlobalTensor(c), half)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float32) @ b.astype(np.float32).T


random = np.random.default_rng(0)
a = random.integers(-4, 5, (M, K)).astype(np.float16)
b = random.integers(-4, 5, (N, K)).astype(np.float16)
c = ascendsim.empty((M, N), np.float32)
profile = squared[1](c, a, b)  # The number in brackets now counts AI Cores.
print(ascendsim.compare(c, product(a, b) ** 2))
picture = ascendsim.Picture({"the square of a product": profile})
picture.show()


# %% [markdown]
# AIC is the cube core, and AIV0 and AIV1 are the vector cores. They work on one tile while the cube
# multiplies the next, so all of their time but the last tile's is hidden.
#
# ## Exercise
#
# A transformer adds a layer's input, the *residual*, to its output. Make `c = a @ b.T + residual`,
# with the sizes above, on one AI Core. You can keep `cube_side`. Each vector core must also load
# its own rows of the residual, which has the shape and the type of c.


# %%
@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def answer(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, residual: asc.GlobalAddress
) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def with_an_offset_in_rows(a: np.ndarray, b: np.ndarray, residual: np.ndarray) -> np.ndarray:
    halves = [residual.ravel()[row : row + HALF_TILE] for row in range(0, M, ROWS // 2)]
    return product(a, b) + np.reshape(halves, (M, N))


ALL_ROWS = np.arange(M)
FIRST_HALVES = ALL_ROWS - ALL_ROWS % ROWS + ALL_ROWS % (ROWS // 2)
FAULTS = {
    "The cube core waits for FREE, which the vector cores have not set. Each must set it for every "
    "tile, also for the first, before it waits for FILLED.": (
        f"cube core waits for cross-core id {FREE}: 0 rises"
    ),
    "The vector cores wait for FILLED, which the cube core has not set. Set it after fixpipe.": (
        f"vector core . waits for cross-core id {FILLED}: 0 rises"
    ),
    "The cube core waits for FREE before every tile, so the vector cores must set it as often.": (
        f"cube core waits for cross-core id {FREE}"
    ),
    "You use a tensor that nothing has filled yet. V must wait for FILLED and for the residual.": (
        "fresh buffers are not zero"
    ),
    "V computes only on UB. First copy the residual's rows there, to a tensor of their own.": (
        "operand of add.*not GlobalTensor"
    ),
    "The residual lies over the tensor that Fixpipe fills. Give it an address of its own.": (
        "^race.*(MTE2 of vector core . to FIX|FIX of the cube core to MTE2).* in UB"
    ),
    "Fixpipe sends the whole tile to one vector core. Set dual_dst_ctl to 1.": (
        "^bounds.*fixpipe writes.* in UB"
    ),
    "Fixpipe does not wait until the vector cores are done with a tile. That is the flag FREE.": (
        r"FIX of the cube core writes, round [1-9].*\n +V of"
    ),
}
MISTAKES = {
    "This is still the lesson's square. Replace its asc.mul.": (
        lambda a, b, residual: product(a, b) ** 2
    ),
    "This multiplies by the residual. Replace the lesson's asc.mul with asc.add.": (
        lambda a, b, residual: product(a, b) * residual
    ),
    "The offset into the residual counts rows. It must count elements, as that into c does.": (
        with_an_offset_in_rows
    ),
    "The residual is missing. Add it before the store, and store the tensor that has the sum.": (
        lambda a, b, residual: product(a, b)
    ),
    "Both vector cores load the same rows of the residual. Use get_sub_block_idx there too.": (
        lambda a, b, residual: product(a, b) + residual[FIRST_HALVES]
    ),
    "Every tile gets the residual of the first. Its load must move on with the tile's row.": (
        lambda a, b, residual: product(a, b) + residual[ALL_ROWS % ROWS]
    ),
}
residual = ascendsim.sample((M, N), np.float32)
exercise = ascendsim.Exercise(
    "Add the residual",
    [a, b, residual],
    lambda a, b, x: product(a, b) + x,
    budget_cycles=31000,
    faults=FAULTS,
    mistakes=MISTAKES,
    most_cores=1,
)
print(exercise.check(answer[1]))
