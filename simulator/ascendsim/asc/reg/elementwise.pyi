# Written by tools/generate.py; do not edit.
from typing import Any

from ascendsim.asc.reg.derive import Mode
from ascendsim.asc.reg.registers import MaskReg, RegTensor

def add(
    dst: RegTensor,
    src0: RegTensor,
    src1: RegTensor,
    mask: MaskReg,
    mode: Mode = None,
    *,
    carry: MaskReg | None = None,
) -> None:
    """dst = src0 + src1.

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64. `mode`
    may be MaskMergeMode.MERGING. `carry` starts a chain of add_c.
    """

def sub(
    dst: RegTensor,
    src0: RegTensor,
    src1: RegTensor,
    mask: MaskReg,
    mode: Mode = None,
    *,
    carry: MaskReg | None = None,
) -> None:
    """dst = src0 - src1.

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    `carry` starts a chain of sub_c.
    """

def mul(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = src0 * src1.

    For float16, float32, bfloat16, int16, uint16, int32, uint32, int64, uint64.
    """

def div(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = src0 / src1.

    For float16, float32, int16, uint16, int32, uint32, int64, uint64. `mode` may be a Precision.
    """

def max(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = max(src0, src1).

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64. `mode`
    may be MaskMergeMode.MERGING.
    """

def min(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = min(src0, src1).

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64. `mode`
    may be MaskMergeMode.MERGING.
    """

def abs_sub(
    dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = abs(src0 - src1).

    For float16, float32, int64.
    """

def prelu(
    dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = src0 if src0 >= +0, else src0 * src1.

    For float16, float32.
    """

def bitwise_and(
    dst: RegTensor | MaskReg,
    src0: RegTensor | MaskReg,
    src1: RegTensor | MaskReg,
    mask: MaskReg,
    mode: Mode = None,
) -> None:
    """dst = src0 & src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64, mask.
    """

def bitwise_or(
    dst: RegTensor | MaskReg,
    src0: RegTensor | MaskReg,
    src1: RegTensor | MaskReg,
    mask: MaskReg,
    mode: Mode = None,
) -> None:
    """dst = src0 | src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64, mask.
    """

def bitwise_xor(
    dst: RegTensor | MaskReg,
    src0: RegTensor | MaskReg,
    src1: RegTensor | MaskReg,
    mask: MaskReg,
    mode: Mode = None,
) -> None:
    """dst = src0 ^ src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64, mask.
    """

def shift_left(
    dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = src0 << src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64. src1 is signed.
    """

def shift_right(
    dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = src0 >> src1.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64. src1 is signed.
    """

def adds(dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None) -> None:
    """dst = src + scalar.

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def muls(dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None) -> None:
    """dst = src * scalar.

    For float16, float32, int16, uint16, int32, uint32, int64, uint64.
    """

def maxs(dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None) -> None:
    """dst = max(src, scalar).

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def mins(dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None) -> None:
    """dst = min(src, scalar).

    For float16, float32, bfloat16, int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def leaky_relu(
    dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = src if src >= +0, else src * scalar.

    For float16, float32.
    """

def shift_lefts(
    dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = src << scalar.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def shift_rights(
    dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = src >> scalar.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64.
    """

def abs(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = abs(src).

    For float16, float32, int8, int16, int32, int64.
    """

def neg(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = -src.

    For float16, float32, int8, int16, int32, int64.
    """

def relu(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = max(src, 0).

    For float16, float32, int32, int64.
    """

def bitwise_not(
    dst: RegTensor | MaskReg, src: RegTensor | MaskReg, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = ~src.

    For int8, uint8, int16, uint16, int32, uint32, int64, uint64, mask.
    """

def sqrt(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = sqrt(src).

    For float16, float32. `mode` may be a Precision.
    """

def exp(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = exp(src).

    For float16, float32. `mode` may be a Precision.
    """

def ln(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = ln(src).

    For float16, float32. `mode` may be a Precision.
    """

def log2(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = ln(src) * (1 / ln 2), in float32.

    For float16, float32. `mode` may be a Precision.
    """

def log10(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
    """dst = ln(src) * (1 / ln 10), in float32.

    For float16, float32. `mode` may be a Precision.
    """

def mul_add_dst(
    dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = dst + src0 * src1, rounded once.

    For float16, float32, bfloat16, int16, uint16, int32, uint32, int64, uint64.
    """

def mul_dst_add(
    dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
) -> None:
    """dst = dst * src0 + src1, rounded once.

    For float16, float32, bfloat16.
    """

def axpy(dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None) -> None:
    """dst = dst + src * scalar, rounded once.

    For float16, float32.
    """
