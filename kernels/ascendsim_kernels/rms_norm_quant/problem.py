"""Validates a call of RmsNormQuantV3, by the vendor's rules and in the vendor's order."""

import math
from dataclasses import dataclass
from typing import Any

from ascendsim import asc
from ascendsim_kernels.common import as_epsilon, require

PARAMETERS = ("gamma", "beta", "scales1", "zero_points1", "scales2", "zero_points2")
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


@dataclass(frozen=True)
class Problem:
    rows: int
    length: int
    x_bytes: int
    parameter_bytes: dict[str, int]  # The element size of each parameter that is present.
    per_tensor: bool
    output: asc.DataType
    div_mode: bool
    epsilon: float
    output_rstd: bool

    @property
    def outputs(self) -> int:
        return 1 + ("scales2" in self.parameter_bytes)

    def is_single(self, parameter: str) -> bool:
        """Whether one value of the parameter serves a whole row."""
        return self.per_tensor and parameter not in ("gamma", "beta")


def _require_shapes(shapes: dict[str, tuple[int, ...]]) -> bool:
    """Returns whether the scales are per-tensor."""
    for name, shape in shapes.items():
        require(
            len(shape) <= _HIGHEST_RANK,
            "rank",
            f"{name} has rank {len(shape)}; the most is {_HIGHEST_RANK}",
        )
    for name, like in (
        ("scales2", "scales1"),
        ("beta", "gamma"),
        ("zero_points1", "scales1"),
        ("zero_points2", "scales2"),
    ):
        if name in shapes:
            require(
                shapes[name] == shapes[like],
                "shape_mismatch",
                f"{name} has the shape {shapes[name]}, and must have that of {like}, "
                f"{shapes[like]}",
            )
    x, gamma, scales = shapes["x"], shapes["gamma"], shapes["scales1"]
    require(
        x[-len(gamma) :] == gamma,
        "gamma_shape",
        f"gamma has the shape {gamma}, which is not the last axes of x, {x}",
    )
    per_tensor = math.prod(scales) == 1
    per_channel = x[-len(scales) :] == scales and math.prod(scales) == math.prod(gamma)
    require(
        per_tensor or per_channel,
        "scales_shape",
        f"scales1 has the shape {scales}; give one scale, or one for each of gamma's {gamma}",
    )
    return per_tensor


def _require_types(types: dict[str, str]) -> None:
    x, scales = types["x"], types["scales1"]
    zero_points = types.get("zero_points1") or types.get("zero_points2")
    allowed = _ZERO_POINT_TYPES.get((x, scales), ())
    table = "; ".join(
        f"x {a}, scales {b}, zero points {' or '.join(c)}"
        for (a, b), c in _ZERO_POINT_TYPES.items()
    )
    found = f"x is {x}, scales1 {scales}" + f", the zero points {zero_points}" * bool(zero_points)
    require(allowed and zero_points in (None, *allowed), "dtype", f"{found}. Allowed: {table}")
    for name, wanted in (
        ("gamma", x),
        ("beta", x),
        ("scales2", scales),
        ("zero_points2", zero_points),
    ):
        like = {"scales2": "scales1", "zero_points2": "zero_points1"}.get(name, "x")
        require(
            types.get(name, wanted) == wanted,
            "dtype",
            f"{name} is {types.get(name)}, and must be {wanted}, like {like}",
        )


def describe(
    tensors: dict[str, Any], epsilon: float, div_mode: bool, dst_type: Any, output_rstd: bool
) -> Problem:
    """`tensors` holds the inputs that are present."""
    for name in ("x", "gamma", "scales1"):
        require(name in tensors, "missing_input", f"{name} is required")
    require(
        "scales2" in tensors or "zero_points2" not in tensors,
        "zp2_without_scales2",
        "zero_points2 needs scales2",
    )
    shapes = {name: tuple(tensor.shape) or (1,) for name, tensor in tensors.items()}
    per_tensor = _require_shapes(shapes)
    _require_types({name: tensor.dtype.name for name, tensor in tensors.items()})
    require(tensors["x"].size, "empty", f"x has the shape {shapes['x']}, and no elements")
    named = getattr(dst_type, "__name__", str(dst_type))
    output = next((t for code, t in OUTPUT_TYPES.items() if named in (str(code), t.name)), None)
    choices = ", ".join(f"{code} ({dtype})" for code, dtype in OUTPUT_TYPES.items())
    require(output, "dst_type", f"dst_type is {dst_type!r}; allowed: {choices}")
    assert output is not None
    require(
        output is not asc.int4 or shapes["x"][-1] % 2 == 0,
        "int4_odd",
        f"int4 packs in pairs, and the last axis of x is {shapes['x'][-1]}",
    )
    for name, flag in (("div_mode", div_mode), ("output_rstd", output_rstd)):
        require(flag in (True, False), "attribute", f"{name} is {flag!r}; it must be True or False")
    length, sizes = (
        tensors["gamma"].size,
        {name: tensors[name].dtype.itemsize for name in PARAMETERS if name in tensors},
    )
    rows, x_bytes = tensors["x"].size // length, tensors["x"].dtype.itemsize
    return Problem(
        rows,
        length,
        x_bytes,
        sizes,
        per_tensor,
        output,
        bool(div_mode),
        as_epsilon(epsilon),
        bool(output_rstd),
    )
