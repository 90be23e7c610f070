"""The parameter records of the cube core's calls. C0 is the elements in 32 bytes."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, Self

from ascendsim.asc.params import Number, Record
from ascendsim_isa.cube.quant import QuantModes
from ascendsim_isa.spelling import Listing


class CO2Layout(IntEnum, metaclass=Listing):
    """How fixpipe lays out its result: in fractals, row by row, or column by column."""

    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


@dataclass(frozen=True)
class FixpipeConfig:
    """The layout of fixpipe's result. A destination in UB needs `is_to_ub`."""

    layout: CO2Layout = CO2Layout.ROW_MAJOR
    is_to_ub: bool = False

    cfg_nz: ClassVar["FixpipeConfig"]
    cfg_row_major: ClassVar["FixpipeConfig"]
    cfg_column_major: ClassVar["FixpipeConfig"]

    def __call__(self) -> Self:
        """pyasc writes both `FixpipeConfig.cfg_nz` and `FixpipeConfig.cfg_nz()`."""
        return self


FixpipeConfig.cfg_nz = FixpipeConfig(CO2Layout.NZ)
FixpipeConfig.cfg_row_major = FixpipeConfig(CO2Layout.ROW_MAJOR)
FixpipeConfig.cfg_column_major = FixpipeConfig(CO2Layout.COLUMN_MAJOR)


class Nd2NzParams(Record):
    """Row-major matrices of `n_value` rows and `d_value` columns, to be cut into strips C0 wide.

    `src_d_value` and the two matrix strides count elements; the other strides count 32 bytes.
    """

    nd_num: int = 0
    n_value: int = 0
    d_value: int = 0
    src_nd_matrix_stride: int = 0
    src_d_value: int = 0
    dst_nz_c0_stride: int = 0
    dst_nz_n_stride: int = 0
    dst_nz_matrix_stride: int = 0


class Dn2NzParams(Record):
    """As Nd2NzParams, for column-major matrices: `src_d_value` leads from column to column."""

    dn_num: int = 0
    n_value: int = 0
    d_value: int = 0
    src_dn_matrix_stride: int = 0
    src_d_value: int = 0
    dst_nz_c0_stride: int = 0
    dst_nz_n_stride: int = 0
    dst_nz_matrix_stride: int = 0


class InitConstValueParams(Record):
    """`repeat_times` runs of `block_num` blocks of 32 bytes, with `dst_gap` blocks between."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: Number = 0


class LoadData2DParamsV2(Record):
    """A window of fractals: m counts the source's rows in 16s, and k its strips.

    The strides lead from strip to strip, in fractals.
    """

    m_start_position: int = 0
    k_start_position: int = 0
    m_step: int = 0
    k_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    if_transpose: bool = False
    sid: int = 0


class LoadData2DParams(Record):
    """The load of earlier chips: `repeat_times` fractals, `src_stride` apart."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


class LoadData2DMxParams(Record):
    """A window of MX scales, in units of 16 rows by 2 scales: x counts rows, and y pairs."""

    x_start_position: int = 0
    y_start_position: int = 0
    x_step: int = 0
    y_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0


class LoadData2dTransposeParams(Record):
    """Squares to transpose. `start_index` and `src_stride` count squares; the gaps, fractals."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


class LoadData2dTransposeParamsV2(Record):
    """Squares to transpose, with everything counted in fractals."""

    start_index: int = 0
    repeat_times: int = 0
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    src_frac_gap: int = 0
    addr_mode: int = 0


class MmadParams(Record):
    """The sizes of a multiply. With `cmatrix_init_val` off it adds to L0C, or to a bias.

    With m = 1 the left operand is read as a plain vector, unless `disable_gemv` is on. Give the
    options by name: the five fields after k are obsolete, and `is_bias` turns `cmatrix_init_val`
    off.
    """

    m: int = 0
    n: int = 0
    k: int = 0
    is_bias: bool = False
    fm_offset: int = 0
    en_ssparse: bool = False
    en_winograd_a: bool = False
    en_winograd_b: bool = False
    unit_flag: int = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True
    disable_gemv: bool = False


class Nz2NdParams(Record):
    """Several row-major results: the stride counts rows of 16 in L0C, and elements beyond."""

    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0


class Nz2DnParams(Record):
    """As Nz2NdParams, for column-major results. Set `src_nz_c0_stride`, the row step, to 1."""

    dn_num: int = 1
    src_nz_matrix_stride: int = 0
    dst_dn_matrix_stride: int = 0
    src_nz_c0_stride: int = 0


class FixpipeParamsArch3510(Record):
    """A result of `m_size` by `n_size`. `src_stride` is the multiply's m, rounded up to 16.

    `dst_stride` counts elements. `dual_dst_ctl` 1 gives each vector core half of the rows, and 2
    half of the columns; with 0, all goes to vector core `sub_block_id`.
    """

    n_size: int = 0
    m_size: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: Number = 0
    relu_en: bool = False
    unit_flag: int = 0
    dual_dst_ctl: int = 0
    sub_block_id: int = 0
    params: Nz2NdParams | Nz2DnParams = field(default_factory=Nz2NdParams)
    is_channel_split: bool = False


class FixpipeParamsV220(Record):
    """pyasc's record. On the 950 its fields have the units of FixpipeParamsArch3510."""

    n_size: int = 0
    m_size: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: Number = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


class DataCopyCO12DstParams(Record):
    """Fixpipe as a data_copy, whose quant words and matrices are set by calls of their own."""

    n_size: int = 0
    m_size: int = 0
    dst_stride: int = 0
    src_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False
    unit_flag: int = 0
