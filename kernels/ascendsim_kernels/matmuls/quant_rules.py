"""The calls that quant_matmul takes, and the path that each one goes.

The rules are those of QuantBatchMatmulV3 in hicann/ops-nn, matmul/quant_batch_matmul_v3.
"""

from enum import StrEnum
from typing import NamedTuple

from ascendsim import asc
from ascendsim_kernels.common import HostArray, Refusal, require
from ascendsim_kernels.matmuls.problem import MX_GROUP, Problem

FP8_TYPES = ("float8_e4m3fn", "float8_e5m2")
HIFLOAT8_CODES = "uint8"
PACKED_TYPES = ("uint64", "int64")
MX_SCALE_TYPE = "float8_e8m0fnu"

_HOW_TO_PACK = "Pack float32 scales with trans_quant_param, and pass its `out` as scale"


class Path(StrEnum):
    RAW = "raw"  # The int32 sums, unscaled.
    FIXPIPE = "fixpipe"  # The Fixpipe applies packed words.
    FIXPIPE_CUT = "fixpipe_cut"  # It applies one float, which is cut to the 19 bits of a word.
    MIX = "mix"  # The vector cores apply floats.
    MX = "mx"  # The cube applies powers of two, to the operands.


class Call(NamedTuple):
    x1: HostArray
    x2: HostArray
    scale: HostArray
    offset: HostArray | None
    bias: HostArray | None
    pertoken_scale: HostArray | None
    y_type: str


def _require_type(tensor: HostArray | None, name: str, allowed: tuple[str, ...], when: str) -> None:
    """An input that is absent passes."""
    if tensor is not None and tensor.dtype.name not in allowed:
        listed = ", ".join(dict.fromkeys(allowed))
        raise Refusal("dtype", f"{name} is {tensor.dtype}; allowed {when}: {listed}")


def _require_output(call: Call, allowed: tuple[str, ...], when: str) -> None:
    message = f"out_dtype is {call.y_type}; allowed {when}: {', '.join(allowed)}"
    require(call.y_type in allowed, "dtype", message)


def _require_no_pertoken_scale(call: Call, when: str) -> None:
    require(call.pertoken_scale is None, "dtype", f"there can be no pertoken_scale {when}")


def _int8_path(call: Call) -> Path:
    scale_type = call.scale.dtype.name
    _require_output(call, ("int8", "float16", "bfloat16", "int32"), "with int8 operands")
    if call.y_type == "int32":
        when = "with int32 output"
        _require_type(call.scale, "scale", ("float32", "bfloat16"), f"{when}, which ignores it")
        _require_type(call.bias, "bias", ("int32",), when)
        _require_no_pertoken_scale(call, when)
        return Path.RAW

    if scale_type in PACKED_TYPES:
        when = "with int8 operands and a packed scale"
        _require_type(call.bias, "bias", ("int32",), when)
        _require_no_pertoken_scale(call, "with a packed scale")
        return Path.FIXPIPE

    if call.y_type == "bfloat16":
        takes_scale = scale_type in ("float32", "bfloat16")
        allowed = "packed uint64 words, float32 or bfloat16"
    elif call.y_type == "float16":
        takes_scale = scale_type == "float32" and call.pertoken_scale is not None
        allowed = "packed uint64 words, or float32 together with a pertoken_scale"
    else:
        takes_scale = False
        allowed = "packed uint64 words"
    require(
        takes_scale,
        "dtype",
        f"scale is {scale_type}, and {call.y_type} output takes {allowed}. {_HOW_TO_PACK}",
    )
    when = f"with a float scale and {call.y_type} output"
    _require_type(call.bias, "bias", ("int32", "float32", call.y_type), when)
    _require_type(call.pertoken_scale, "pertoken_scale", ("float32",), "with int8 operands")

    has_float_bias = call.bias is not None and call.bias.dtype.name != "int32"
    if call.scale.shape == (1,) and call.pertoken_scale is None and not has_float_bias:
        return Path.FIXPIPE_CUT
    return Path.MIX


def _float8_path(call: Call) -> Path:
    scale_type = call.scale.dtype.name
    when = "with 8-bit float operands"
    _require_output(call, ("float16", "bfloat16", "float32"), when)
    _require_type(call.bias, "bias", ("float32",), when)
    if scale_type in PACKED_TYPES:
        _require_no_pertoken_scale(call, "with a packed scale")
        return Path.FIXPIPE

    if scale_type == MX_SCALE_TYPE:
        _require_type(call.x1, "x1", FP8_TYPES, "with MX scales")
        require(call.pertoken_scale is not None, "dtype", "MX needs pertoken_scale, for x1")
        _require_type(call.pertoken_scale, "pertoken_scale", (MX_SCALE_TYPE,), "with MX scales")
        return Path.MX

    if scale_type != "float32" or call.pertoken_scale is None:
        raise Refusal(
            "dtype",
            f"scale is {scale_type}, and 8-bit float operands take packed uint64 words; or float32 "
            f"or {MX_SCALE_TYPE} together with a pertoken_scale. {_HOW_TO_PACK}",
        )
    _require_type(call.pertoken_scale, "pertoken_scale", ("float32",), "with a float32 scale")
    if call.scale.shape == call.pertoken_scale.shape == (1,) and call.bias is None:
        return Path.FIXPIPE_CUT
    return Path.MIX


def choose_path(call: Call) -> Path:
    """Refuses a call whose types match no path."""
    operand_types = {call.x1.dtype.name, call.x2.dtype.name}
    if operand_types == {"int8"}:
        path = _int8_path(call)
    elif operand_types == {HIFLOAT8_CODES} or operand_types.issubset(FP8_TYPES):
        path = _float8_path(call)
    else:
        raise Refusal(
            "dtype",
            f"x1 is {call.x1.dtype} and x2 is {call.x2.dtype}; both must be int8, or uint8 codes "
            f"of hifloat8, or any of {' and '.join(FP8_TYPES)}. For wider floats there is matmul",
        )
    _require_type(call.offset, "offset", ("float32",), "for it")
    require(
        call.offset is None or call.y_type == "int8",
        "offset_needs_int8",
        f"an offset goes only with int8 output, and out_dtype is {call.y_type}",
    )
    return path


def mx_scale_shape(
    batch_shape: tuple[int, ...], side: int, k: int, rows_run_along_k: bool
) -> tuple[int, ...]:
    """The scales of an operand lie as the operand does, with a pair for each 64 places of k."""
    groups = asc.ceildiv(k, MX_GROUP)
    if rows_run_along_k:
        return (*batch_shape, side, groups, 2)
    return (*batch_shape, groups, side, 2)


def _require_shape(
    tensor: HostArray | None, name: str, allowed: list[tuple[int, ...]], reason: str
) -> None:
    if tensor is None or tensor.shape in allowed:
        return
    listed = " or ".join(map(str, dict.fromkeys(allowed)))
    message = f"{name} has the shape {tensor.shape}; it must be {listed}"
    if (tensor.size,) in allowed:
        message += ", so flatten it"
    raise Refusal(reason, message)


def require_shapes(call: Call, path: Path, problem: Problem) -> None:
    """Refuses scales, offsets and biases that do not go with the operands."""
    m = problem.m
    k = problem.k
    n = problem.n
    scale_shapes: list[tuple[int, ...]] = [(1,), (n,)]
    pertoken_shapes: list[tuple[int, ...]] = [(m,)]
    if path is Path.MX:
        scale_shapes = [mx_scale_shape(problem.b_batch_shape, n, k, problem.transpose_b)]
        pertoken_shapes = [mx_scale_shape(problem.a_batch_shape, m, k, not problem.transpose_a)]
    elif call.x1.dtype.name != "int8":
        pertoken_shapes.append((1,))
    bias_shapes: list[tuple[int, ...]] = [(n,)]
    if len(problem.batch_shape) == 1:
        bias_shapes.append((problem.batches, 1, n))

    _require_shape(call.scale, "scale", scale_shapes, "scale_shape")
    _require_shape(call.pertoken_scale, "pertoken_scale", pertoken_shapes, "pertoken_shape")
    _require_shape(call.offset, "offset", [(1,), (n,)], "offset_shape")
    _require_shape(call.bias, "bias", bias_shapes, "bias_shape")
