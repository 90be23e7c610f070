# %% [markdown]
# # 13. Fractals
#
# So far you have used vector cores. Beside every two of them sits a *cube core*, which does one
# thing: it multiplies matrices. In each cycle it multiplies a block of 16 by 16 float16 values by
# another. It can do that only if each block lies in one piece, so it does not keep a matrix row by
# row as NumPy does.
#
# The order in which the elements of a matrix lie in memory is its *layout*. NumPy's layout is
# called ND. `ascendsim.layout_of` copies a matrix to a memory, and shows where each element went.

# %%
import numpy as np

import ascendsim
from ascendsim import asc

x = np.zeros((18, 20), np.float16)
ascendsim.layout_of(x[:4], "GM").show()


# %% [markdown]
# The cube core's first memory is called L1. On its way there, a matrix is cut into *strips* of
# columns, each 32 bytes wide. The strips lie one after another, and each of them lies row by row.
# Sixteen rows of a strip are a *fractal*, which is the block that the cube works on. This layout is
# called NZ.
#
# The sizes of this matrix are no multiples of 16, so its last fractals are only partly used. The
# copy fills up the last strip with zeros. It does not write the missing rows at all.

# %%
picture = ascendsim.layout_of(x, "L1")
picture.show()


# %% [markdown]
# A strip is 32 bytes wide whatever the type, so the number of its columns depends on the type. The
# exception is L0C, the memory in which the cube adds up its results. A strip there has 16 columns.
#
# A copy can also transpose. Then a strip is made of rows, and the layout is called ZN.

# %%
for dtype, memory in (("int8", "L1"), ("float16", "L1"), ("float32", "L1"), ("float32", "L0C")):
    offsets = ascendsim.layout_of(np.zeros((16, 64), dtype), memory).offsets
    columns = np.count_nonzero(offsets[0] < offsets[1, 0])  # Those that come before row 1 does.
    print(f"a strip of {dtype} in {memory} has {columns} columns")

ascendsim.layout_of(x[:3], "L1", transpose=True).show()


# %% [markdown]
# ## Exercise
#
# A model's weights never change, so they are often stored as NZ once and for all. Do that on a
# vector core: x is a float32 matrix of 128 by 64, and y gets its elements in the order of NZ.
#
# One copy can move a whole strip. In place of a count, give `asc.data_copy` an
# `asc.DataCopyParams(block_count, block_len, src_stride, dst_stride)`. It then moves `block_count`
# runs of `block_len`. After each run, it skips `src_stride` in the source and `dst_stride` in the
# destination. Those last three count blocks of 32 bytes.


# %%
@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    raise NotImplementedError


# %%
# The checker. It knows the usual mistakes, so try your own answer before you read on.
def in_strips(x: np.ndarray, width: int = 8) -> np.ndarray:
    rows, columns = x.shape
    return x.reshape(rows, columns // width, width).swapaxes(0, 1).ravel()


def by_rows_of_fractals(x: np.ndarray) -> np.ndarray:
    return np.concatenate([in_strips(rows) for rows in np.split(x, len(x) // 16)])


def gathered(x: np.ndarray, src_stride: int, strip_step: int = 8) -> np.ndarray:
    """What eight copies take from x, if they begin `strip_step` elements apart."""
    strips, rows, columns = np.indices((8, 128, 8))
    return x.ravel()[strips * strip_step + rows * 8 * (1 + src_stride) + columns]


FAULTS = {
    "A strip begins in row 0 of x, at its own first column. That column is its offset into x.": (
        r"^bounds.* reads bytes \[[1-9]\d{3,}, .* in GM"
    ),
    "A run is 1 block, and src_stride is only the gap after it. Both count blocks of 32 bytes.": (
        "^bounds.* reads .* in GM"
    ),
    "In NZ, the rows of a strip lie without gaps, and each strip takes up 128 * 8 elements.": (
        "^bounds.* writes"
    ),
    "The strips overlap. Each takes up 128 rows of 8 elements, with a dst_stride of 0.": (
        "write-after-write"
    ),
}
MISTAKES = {
    "y is still in the order of ND. Take 32 bytes of a row, and then skip to the next row.": (
        np.ravel
    ),
    "Your copy does not skip the rest of each row. Give it 128 runs of 1, and a src_stride.": (
        lambda x: gathered(x, src_stride=0)
    ),
    "Your src_stride is too small. A row has 8 blocks, of which a run takes 1 and skips 7.": (
        lambda x: [gathered(x, src_stride) for src_stride in range(1, 7)]
    ),
    "An offset into x counts elements, and not blocks. The strips begin 8 elements apart.": (
        lambda x: gathered(x, src_stride=7, strip_step=1)
    ),
    "Rows and columns have changed places. x has 128 rows of 64 columns.": (
        lambda x: in_strips(x.reshape(64, 128))
    ),
    "Your strips have 16 columns. A strip is 32 bytes wide, which is 8 columns of float32.": (
        lambda x: in_strips(x, width=16)
    ),
    "Your fractals go across the matrix first. In NZ, a whole strip comes before the next.": (
        by_rows_of_fractals
    ),
}
weights = ascendsim.sample((128, 64), np.float32)
exercise = ascendsim.Exercise(
    "Store as NZ", [weights], in_strips, budget_cycles=5200, faults=FAULTS, mistakes=MISTAKES
)
print(exercise.check(answer[1]))
