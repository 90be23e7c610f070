"""The parameter blocks of copies and of the mask/repeat form. Fields are checked where used."""

from dataclasses import dataclass
from typing import Any

from ascendsim_isa.dtypes import DataType


@dataclass
class DataCopyParams:
    """Bursts, with 16-bit fields. Strides are the gaps between bursts.

    For data_copy all count 32-byte blocks; for data_copy_pad they are as in DataCopyExtParams.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@dataclass
class DataCopyExtParams:
    """Bursts of `block_len` bytes. The gap in GM counts bytes, and that in UB 32-byte blocks."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


@dataclass
class DataCopyPadParams:
    """Elements to put before and after each burst. `padding_value` holds the bits of one."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: Any = 0


@dataclass
class DataCopyPadExtParams:
    """Elements to put before and after each burst; with `is_pad` they hold `padding_value`."""

    dtype: DataType | None = None
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: Any = 0


@dataclass
class BinaryRepeatParams:
    """Distances in 32-byte blocks, start to start: between blocks, and between repeats."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


@dataclass
class UnaryRepeatParams:
    """As BinaryRepeatParams, for one source."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


@dataclass
class BrcbRepeatParams:
    """As BinaryRepeatParams, for the destination of brcb."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8
