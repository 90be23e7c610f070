"""Validates a call of RmsNormQuantV3, by the vendor's rules and in the vendor's order."""

import math
from dataclasses import dataclass

import numpy as np

from ascendsim import asc
from ascendsim_kernels.common import HostArray, Refusal, as_epsilon, require, type_name

# The inputs that every row shares, in the order in which the kernel loads them.
PARAMETERS = ("gamma", "beta", "scales1", "zero_points1", "scales2", "zero_points2")
# By the vendor's code for each type.
OUTPUT_TYPES = {
    2: asc.int8,
    29: asc.int4,
    34: asc.hifloat8,
    35: asc.float8_e5m2,
    36: asc.float8_e4m3fn,
}

_HIGHEST_RANK = 8
# For each type of x and of the scales, the types that the zero points may have.
_ZERO_POINT_TYPES = {
    ("float32", "float32"): ("float32",),
    ("float16", "float32"): ("float32", "int32"),
    ("bfloat16", "float32"): ("float32", "int32"),
    ("float16", "float16"): ("float16", "int8"),
    ("bfloat16", "bfloat16"): ("bfloat16", "int8"),
}
# Inputs, and the input whose shape or type each must have.
_SHAPED_LIKE = {
    "scales2": "scales1",
    "beta": "gamma",
    "zero_points1": "scales1",
    "zero_points2": "scales2",
}
_TYPED_LIKE = {"gamma": "x", "beta": "x", "scales2": "scales1", "zero_points2": "zero_points1"}


@dataclass(frozen=True)
class Problem:
    """A valid call, without its data. x is seen as `rows` rows of `length` elements."""

    rows: int
    length: int
    inverse_length: float  # The mean multiplies by this. The vendor works it out in float32.
    x_bytes: int  # The size of an element of x.
    parameter_bytes: dict[str, int]  # The element size of each parameter that is present.
    per_tensor: bool  # One scale and one zero point serve all columns.
    output: asc.DataType
    div_mode: bool
    epsilon: float
    output_rstd: bool

    @property
    def outputs(self) -> int:
        return 2 if "scales2" in self.parameter_bytes else 1

    def is_single(self, parameter: str) -> bool:
        """Whether one value of the parameter serves a whole row."""
        return self.per_tensor and parameter not in ("gamma", "beta")


def _require_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        require(
            len(shape) <= _HIGHEST_RANK,
            "rank",
            f"{name} has rank {len(shape)}; the most is {_HIGHEST_RANK}",
        )
    for name, like in _SHAPED_LIKE.items():
        if name in shapes:
            require(
                shapes[name] == shapes[like],
                "shape_mismatch",
                f"{name} has the shape {shapes[name]}, and must have that of {like}, "
                f"{shapes[like]}",
            )

    x = shapes["x"]
    gamma = shapes["gamma"]
    require(
        x[-len(gamma) :] == gamma,
        "gamma_shape",
        f"gamma has the shape {gamma}, which is not the last axes of x, {x}",
    )

    scales = shapes["scales1"]
    per_tensor = math.prod(scales) == 1
    per_channel = x[-len(scales) :] == scales and math.prod(scales) == math.prod(gamma)
    require(
        per_tensor or per_channel,
        "scales_shape",
        f"scales1 has the shape {scales}; give one scale, or one for each of gamma's {gamma}",
    )


def _refusal_of_types(x: str, scales: str, zero_points: str | None) -> Refusal:
    found = f"x is {x}, scales1 {scales}"
    if zero_points is not None:
        found += f", the zero points {zero_points}"
    allowed = []
    for (x_type, scale_type), zero_point_types in _ZERO_POINT_TYPES.items():
        choices = " or ".join(zero_point_types)
        allowed.append(f"x {x_type}, scales {scale_type}, zero points {choices}")
    return Refusal("dtype", f"{found}. Allowed: {'; '.join(allowed)}")


def _require_types(types: dict[str, str]) -> None:
    x = types["x"]
    scales = types["scales1"]
    zero_points = types.get("zero_points1") or types.get("zero_points2")
    if (x, scales) not in _ZERO_POINT_TYPES:
        raise _refusal_of_types(x, scales, zero_points)
    if zero_points is not None and zero_points not in _ZERO_POINT_TYPES[x, scales]:
        raise _refusal_of_types(x, scales, zero_points)

    for name, like in _TYPED_LIKE.items():
        if name in types and like in types:
            require(
                types[name] == types[like],
                "dtype",
                f"{name} is {types[name]}, and must be {types[like]}, like {like}",
            )


def _output_type(dst_type: object) -> asc.DataType:
    """`dst_type` is a code, a name, a dtype, or a class such as np.int8."""
    spelling = getattr(dst_type, "__name__", str(dst_type))
    for code, dtype in OUTPUT_TYPES.items():
        if spelling in (str(code), dtype.name):
            return dtype
    choices = ", ".join(f"{code} ({dtype})" for code, dtype in OUTPUT_TYPES.items())
    raise Refusal("dst_type", f"dst_type is {dst_type!r}; allowed: {choices}")


def _as_flag(value: bool, name: str) -> bool:
    require(value in (True, False), "attribute", f"{name} is {value!r}; it must be True or False")
    return bool(value)


def describe(
    tensors: dict[str, HostArray],
    epsilon: float,
    div_mode: bool,
    dst_type: int | str,
    output_rstd: bool,
) -> Problem:
    """`tensors` holds the inputs that are present."""
    for name in ("x", "gamma", "scales1"):
        require(name in tensors, "missing_input", f"{name} is required")
    if "zero_points2" in tensors:
        require("scales2" in tensors, "zp2_without_scales2", "zero_points2 needs scales2")

    # A tensor without axes counts as one of a single element.
    shapes = {name: tuple(tensor.shape) or (1,) for name, tensor in tensors.items()}
    _require_shapes(shapes)
    _require_types({name: type_name(tensor.dtype) for name, tensor in tensors.items()})
    x = tensors["x"]
    require(x.size > 0, "empty", f"x has the shape {shapes['x']}, and no elements")

    output = _output_type(dst_type)
    if output is asc.int4:
        last_axis = shapes["x"][-1]
        require(
            last_axis % 2 == 0,
            "int4_odd",
            f"int4 packs in pairs, and the last axis of x is {last_axis}",
        )

    length = tensors["gamma"].size
    parameter_bytes = {name: tensors[name].dtype.itemsize for name in PARAMETERS if name in tensors}
    return Problem(
        rows=x.size // length,
        length=length,
        inverse_length=float(np.float32(1) / np.float32(length)),
        x_bytes=x.dtype.itemsize,
        parameter_bytes=parameter_bytes,
        per_tensor=tensors["scales1"].size == 1,
        output=output,
        div_mode=_as_flag(div_mode, "div_mode"),
        output_rstd=_as_flag(output_rstd, "output_rstd"),
        epsilon=as_epsilon(epsilon),
    )
