"""Pictures of where each element of a small matrix lies in a memory of the AI Core."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ascendsim import asc
from ascendsim.host.arrays import Placeholder, as_launchable
from ascendsim.support.files import FilePath, write_text
from ascendsim.toolkit import notebooks
from ascendsim.toolkit.layouts import drawing, routes, text
from ascendsim.toolkit.layouts.placement import Placement
from ascendsim.toolkit.layouts.probe import Copies, Tensor, trace
from ascendsim_isa.errors import KernelError, printable
from ascendsim_isa.formats.dtypes import Array, DataType, as_dtype

LONGEST_SIDE = 128
_MEMORIES = ("GM", "UB", "L1", "L0A", "L0B", "L0C")
_TRANSPOSING_MEMORIES = ("L1", "L0A", "L0B")


class Layout:
    """Where the elements of a matrix lie. It draws itself in a notebook, and prints as text."""

    def __init__(self, placement: Placement, title: str, values: Array | None) -> None:
        self._placement = placement
        self._title = title
        self._values = values

    @property
    def offsets(self) -> Array:
        """For each element, how many elements from the tensor's start it lies; -1 if nowhere."""
        return self._placement.offsets()

    @property
    def contents(self) -> Array:
        """For each offset, the flat index of the element there; -1 if undefined, -2 if padding."""
        return self._placement.contents.copy()

    def svg(self) -> str:
        """The picture, as the text of an SVG file."""
        return drawing.svg(self._placement, self._title, self._values)

    def save_svg(self, path: FilePath) -> None:
        """Writes the picture."""
        write_text(path, self.svg())

    def show(self) -> None:
        """Draws in a notebook, and prints elsewhere."""
        notebooks.show(self)

    def _repr_svg_(self) -> str:
        return self.svg()

    def __str__(self) -> str:
        return f"{printable(self._title)}\n{text.listing(self._placement)}"

    def __repr__(self) -> str:
        return str(self)


def layout_of(
    matrix: ArrayLike | Placeholder,
    where: str | Callable[[asc.GlobalTensor], Tensor] = "L1",
    *,
    transpose: bool = False,
    values: bool = False,
) -> Layout:
    """Runs the copies that bring a matrix of up to 128 by 128 to a memory, and shows the result.

    `where` is "GM", "UB", "L1", "L0A", "L0B" or "L0C". It may also be a function of your own, which
    takes the matrix as a GlobalTensor, copies it as a kernel would, and returns the tensor to draw.
    `transpose` takes the transposing copy to L1, L0A or L0B. With `values`, the cells of the
    picture show the matrix's values in place of offsets and indices.
    """
    array = as_launchable(matrix)
    shape = _checked_shape(array)
    dtype = _checked_dtype(array)
    if values and isinstance(array, Placeholder):
        raise ValueError("a placeholder has no values to show: give an array, or leave values off")
    if not callable(where) and not (isinstance(where, str) and where in _MEMORIES):
        raise ValueError(f"where is {where!r}: give one of {', '.join(_MEMORIES)}, or a function")
    if transpose and where not in _TRANSPOSING_MEMORIES:
        raise ValueError(f"transpose goes only with {', '.join(_TRANSPOSING_MEMORIES)}")

    if callable(where):
        placement = trace(where, shape, dtype)
        how = f"as {getattr(where, '__name__', 'the function')} leaves it"
    elif where == "L0C":
        placement = _as_a_product(shape, dtype)
        how = f"as the {placement.dtype} result of mmad (NZ)"
    else:
        copies, how = _usual_copies(where, shape, transpose)
        placement = trace(copies, shape, dtype)
    title = f"{dtype} x[{shape[0]}, {shape[1]}] in {placement.memory.name}, {how}"
    return Layout(placement, title, array.copy() if values else None)


def _checked_shape(array: Array | Placeholder | None) -> tuple[int, int]:
    shape = () if array is None else array.shape
    if len(shape) != 2:
        raise ValueError(f"a layout is that of a matrix, with two axes, and this has shape {shape}")
    rows, columns = shape
    if not (0 < rows <= LONGEST_SIDE and 0 < columns <= LONGEST_SIDE):
        raise ValueError(
            f"the matrix is {rows} by {columns}, and a picture takes 1 to {LONGEST_SIDE} rows and "
            "columns; of a larger one, draw a tile, such as x[:32, :32]"
        )
    return rows, columns


def _checked_dtype(array: Array | Placeholder) -> DataType:
    refusal = ValueError(
        f"the matrix is {array.dtype}, and a picture takes the 950's types of 8, 16 and 32 bits: "
        "convert it, as with x.astype(np.float16)"
    )
    try:
        dtype = as_dtype(array.dtype)
    except KernelError:
        raise refusal from None
    if dtype.bits not in (8, 16, 32):
        raise refusal
    return dtype


def _as_a_product(shape: tuple[int, int], dtype: DataType) -> Placement:
    """The type of the operands decides only whether the sums are int32 or float32."""
    operands = asc.int8 if dtype.is_int() else asc.float16
    rows, columns = shape
    copies = partial(routes.to_l0c, rows=rows, columns=columns)
    return trace(copies, shape, operands, np.eye(columns, dtype=operands.storage))


def _usual_copies(memory: str, shape: tuple[int, int], transpose: bool) -> tuple[Copies, str]:
    """The copies, and the words for them in a title."""
    rows, columns = shape
    if memory == "GM":
        return (lambda x: x), "row by row (ND)"
    if memory == "UB":
        copies = partial(routes.to_ub, rows=rows, columns=columns)
        return copies, "after data_copy_pad with a burst for each row (ND)"
    if memory == "L1" and transpose:
        copies = partial(routes.to_l1_transposed, rows=rows, columns=columns)
        return copies, "after data_copy with Dn2NzParams (ZN)"
    if memory == "L1":
        copies = partial(routes.to_l1, rows=rows, columns=columns)
        return copies, "after data_copy with Nd2NzParams (NZ)"
    position = asc.TPosition.A2 if memory == "L0A" else asc.TPosition.B2
    copies = partial(
        routes.to_l0, rows=rows, columns=columns, position=position, transpose=transpose
    )
    if transpose:
        return copies, "after a transposing load_data (ZN)"
    return copies, "after load_data (NZ)"
