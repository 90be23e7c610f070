"""What is to be multiplied: the sizes, the batches, and how each operand lies in GM."""

import math
from typing import NamedTuple

import numpy as np

from ascendsim_kernels.common import HostArray, Refusal, require

FRACTAL_ROWS = 16  # The cube works on fractals, which are pieces of 16 rows of 32 bytes.
FRACTAL_ROW_BYTES = 32
MX_GROUP = 64  # This many elements along k have one pair of MX scales.
SUM_BYTES = 4  # Sums are int32 or float32.

_RANKS = range(2, 7)


class Problem(NamedTuple):
    """y (m, n) = A (m, k) times B (k, n), for each matrix of a batch."""

    m: int
    k: int
    n: int
    batch_shape: tuple[int, ...]  # Of y.
    a_batch_shape: tuple[int, ...]
    b_batch_shape: tuple[int, ...]
    transpose_a: bool
    transpose_b: bool
    element_bytes: int

    @property
    def batches(self) -> int:
        return math.prod(self.batch_shape)

    @property
    def y_shape(self) -> tuple[int, ...]:
        return (*self.batch_shape, self.m, self.n)

    @property
    def c0(self) -> int:
        """The vendor's name for the number of elements in a row of a fractal."""
        return FRACTAL_ROW_BYTES // self.element_bytes

    @property
    def square(self) -> int:
        """The side of the smallest square of whole fractals. A load transposes only such."""
        return max(FRACTAL_ROWS, self.c0)

    def __str__(self) -> str:
        return "x".join(map(str, (*self.batch_shape, self.m, self.k, self.n)))


class Extras(NamedTuple):
    """What a kernel holds beside the operands and the sums. A size of 0 stands for absent."""

    bias_element_bytes: int = 0  # Of a bias that the sums start from.
    bias_batch_shape: tuple[int, ...] = ()
    has_column_words: bool = False  # The Fixpipe has a packed word for each column.
    has_mx_scales: bool = False
    vector_output_bytes: int = 0  # Of an element of y, where the vector cores make y.


def broadcast_index(batch: int, batch_shape: tuple[int, ...], own_shape: tuple[int, ...]) -> int:
    """Which matrix of a tensor with the batch axes `own_shape` serves matrix `batch` of y."""
    index = 0
    stride = 1
    for size, own_size in zip(reversed(batch_shape), reversed(own_shape), strict=False):
        batch, position = divmod(batch, size)
        if own_size > 1:
            index += position * stride
        stride *= own_size
    return index


def read_problem(
    a: HostArray, b: HostArray, names: tuple[str, str], transpose_a: bool, transpose_b: bool
) -> Problem:
    """Refuses operands whose shapes do not make a product."""
    a_name, b_name = names
    for name, operand in ((a_name, a), (b_name, b)):
        described = f"{name} has the shape {operand.shape}"
        require(operand.ndim in _RANKS, "rank", f"{described}; its rank must be 2 to 6")
    for name, operand in ((a_name, a), (b_name, b)):
        require(operand.size, "empty", f"{name} has the shape {operand.shape}, and no elements")

    m, k = a.shape[-2:]
    if transpose_a:
        m, k = k, m
    b_k, n = b.shape[-2:]
    if transpose_b:
        b_k, n = n, b_k
    require(
        k == b_k,
        "k_mismatch",
        f"{a_name} {a.shape} has k = {k}, and {b_name} {b.shape} has k = {b_k}",
    )

    a_batch_shape = a.shape[:-2]
    b_batch_shape = b.shape[:-2]
    try:
        batch_shape = np.broadcast_shapes(a_batch_shape, b_batch_shape)
    except ValueError:
        raise Refusal(
            "batch_mismatch",
            f"the batch axes of {a_name}, {a_batch_shape}, and of {b_name}, {b_batch_shape}, "
            "do not broadcast",
        ) from None
    return Problem(
        m=m,
        k=k,
        n=n,
        batch_shape=batch_shape,
        a_batch_shape=a_batch_shape,
        b_batch_shape=b_batch_shape,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        element_bytes=a.dtype.itemsize,
    )
