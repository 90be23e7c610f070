# Written by tools/generate.py; do not edit.
from typing import Any

from ascendsim.asc.calls.extents import Mask, RepeatParams
from ascendsim.asc.tensors import LocalTensor

def add(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 + src1.

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def sub(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 - src1.

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def mul(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 * src1.

    For float16, float32, bfloat16, int16, uint16, int32, uint32, int64, uint64.
    """

def div(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 / src1.

    For float16, float32, int16, uint16, int32, uint32, int64, uint64.
    """

def max(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = max(src0, src1).

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def min(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = min(src0, src1).

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def abs_sub(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = abs(src0 - src1).

    For float16, float32.
    """

def prelu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 if src0 >= +0, else src0 * src1.

    For float16, float32.
    """

def add_relu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = max(src0 + src1, 0).

    For float16, float32, int16, int64, uint64.
    """

def sub_relu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = max(src0 - src1, 0).

    For float16, float32, int16.
    """

def bitwise_and(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 & src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def bitwise_or(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 | src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def bitwise_xor(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 ^ src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def shift_left_each(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 << src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64. src1 is signed.
    """

def shift_right_each(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 >> src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64. src1 is signed.
    """

def adds(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src + scalar.

    For float16, float32, bfloat16, int8, uint8, int16, int32, int64, uint64. The scalar may be a
    tensor, whose first element is read.
    """

def subs(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src - scalar.

    For float16, float32, bfloat16, int16, int32, int64, uint64. The scalar may be a tensor, whose
    first element is read.
    """

def muls(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src * scalar.

    For float16, float32, int16, int32, int64, uint64, bfloat16. The scalar may be a tensor, whose
    first element is read.
    """

def divs(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src / scalar.

    For float16, float32, int64, uint64. The scalar may be a tensor, whose first element is read.
    """

def maxs(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = max(src, scalar).

    For float16, float32, bfloat16, int8, uint8, int16, int32, int64, uint64. The scalar may be a
    tensor, whose first element is read.
    """

def mins(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = min(src, scalar).

    For float16, float32, bfloat16, int8, uint8, int16, int32, int64, uint64. The scalar may be a
    tensor, whose first element is read.
    """

def leaky_relu(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src if src >= +0, else src * scalar.

    For float16, float32.
    """

def shift_left(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src << scalar.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def shift_right(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src >> scalar.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def abs(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = abs(src).

    For float16, float32, int8, int16, int32, int64.
    """

def neg(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = -src.

    For float16, float32, int8, int16, int32, int64.
    """

def relu(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = max(src, 0).

    For float16, float32, int32, int64.
    """

def bitwise_not(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = ~src.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, float32.
    """

def sqrt(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = sqrt(src).

    For float16, float32.
    """

def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = exp(src).

    For float16, float32.
    """

def ln(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = ln(src).

    For float16, float32.
    """

def rsqrt(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = 1 / sqrt(src), rounded twice.

    For float16, float32.
    """

def reciprocal(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = 1 / src.

    For float16, float32.
    """

def mul_add_dst(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = dst + src0 * src1, rounded once.

    For float16, float32, int64, uint64. Sources of float16 may have a float32 dst.
    """

def fused_mul_add(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = dst * src0 + src1, rounded once.

    For float16, float32, bfloat16, int64, uint64.
    """

def fused_mul_add_relu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = max(dst * src0 + src1, 0).

    For float16, float32.
    """

def axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = dst + src * scalar, rounded once.

    For float16, float32, bfloat16, int64, uint64. Sources of float16 may have a float32 dst. Then,
    and for bfloat16, the product is rounded too.
    """
