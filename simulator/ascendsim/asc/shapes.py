"""ShapeInfo, the label that gives a flat tensor a shape."""

import math
from collections.abc import Iterable
from enum import IntEnum

from ascendsim.asc.arguments import UINT32_MAX, of_type, whole
from ascendsim_isa.errors import KernelError
from ascendsim_isa.spelling import Listing

_MOST_AXES = 8


class DataFormat(IntEnum, metaclass=Listing):
    """The layout that a ShapeInfo names. It moves no data."""

    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4


class ShapeInfo:
    """A label for a tensor: its shape with padding, and its `original_shape` without."""

    def __init__(
        self,
        shape: Iterable[int] | None = None,
        original_shape: Iterable[int] | None = None,
        data_format: DataFormat | None = DataFormat.ND,
    ) -> None:
        self.sizes = _sizes(shape, "shape")
        self.original_sizes = self.sizes
        if original_shape is not None:
            self.original_sizes = _sizes(original_shape, "original_shape")
        self.data_format = DataFormat.ND
        if data_format is not None:
            self.data_format = of_type(data_format, DataFormat, "data_format")

    def shape(self, dim: int) -> int:
        """The size of one axis."""
        return _size_at(self.sizes, dim)

    def original_shape(self, dim: int) -> int:
        """The size of one axis, without its padding."""
        return _size_at(self.original_sizes, dim)

    def __repr__(self) -> str:
        return f"ShapeInfo({self.sizes}, {self.original_sizes}, {self.data_format.name})"


def _sizes(shape: Iterable[int] | None, name: str) -> tuple[int, ...]:
    if shape is None:
        return ()
    if not isinstance(shape, Iterable):
        raise KernelError("argument", f"{name} must be a sequence or an asc.array, not {shape!r}")
    sizes = tuple(whole(size, f"a size in {name}", UINT32_MAX) for size in shape)
    whole(len(sizes), f"the number of axes of {name}", _MOST_AXES)
    return sizes


def _size_at(sizes: tuple[int, ...], dim: int) -> int:
    axis = whole(dim, "dim")
    if axis >= len(sizes):
        raise KernelError(
            "bounds",
            f"the shape {sizes} has no axis {axis}",
            rule="a tensor has a shape only after set_shape_info on that very tensor.",
        )
    return sizes[axis]


def get_shape_size(shape_info: ShapeInfo) -> int:
    """The product of the sizes, or 0 for a label without a shape."""
    sizes = of_type(shape_info, ShapeInfo, "shape_info").sizes
    return math.prod(sizes) if sizes else 0
