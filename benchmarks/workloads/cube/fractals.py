"""Buffers at fixed addresses, and the parameters of the cube core's loads and products.

A workload makes the same few calls a million times, so each record is made once.
"""

from functools import cache

from ascendsim import asc
from workloads.skeleton import tensor_at

FRACTAL_ROWS = 16
STRIP_BYTES = 32

L1 = asc.TPosition.A1
L0A = asc.TPosition.A2
L0B = asc.TPosition.B2
L0C = asc.TPosition.CO1
UB = asc.TPosition.VECCALC

ROWS_TO_UB = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, is_to_ub=True)
SPLIT_BY_ROWS = 1
SPLIT_BY_COLUMNS = 2
BOTH_SIDES = 2  # The mode of a flag between a cube core and all its vector cores.


class Shelf:
    """Hands out the buffers of one memory, one after another from address 0."""

    def __init__(self, position: asc.TPosition) -> None:
        self._position = position
        self._used_bytes = 0

    def take(self, dtype: asc.DataType, size_bytes: int, slots: int = 1) -> list[asc.LocalTensor]:
        buffers = []
        for _ in range(slots):
            buffers.append(tensor_at(dtype, self._used_bytes, size_bytes, self._position))
            self._used_bytes += size_bytes
        return buffers


def hand_over(event: asc.HardEvent, event_id: int = 0) -> None:
    """The event's second pipe waits for all that its first has been given so far."""
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


def strip_columns(dtype: asc.DataType) -> int:
    return STRIP_BYTES * 8 // dtype.bits


@cache
def plain_load(rows: int, first_strip: int, strips: int) -> asc.LoadData2DParamsV2:
    """Some whole strips of a matrix in L1."""
    fractals = asc.ceildiv(rows, FRACTAL_ROWS)
    return asc.LoadData2DParamsV2(
        k_start_position=first_strip,
        m_step=fractals,
        k_step=strips,
        src_stride=fractals,
        dst_stride=fractals,
    )


@cache
def transposing_load(
    strip_rows: int, first_row: int, rows: int, columns: int, strip_width: int
) -> asc.LoadData2DParamsV2:
    """Some whole rows of a matrix in L1."""
    return asc.LoadData2DParamsV2(
        m_start_position=first_row // FRACTAL_ROWS,
        m_step=rows // FRACTAL_ROWS,
        k_step=asc.ceildiv(columns, strip_width),
        src_stride=strip_rows // FRACTAL_ROWS,
        dst_stride=asc.ceildiv(columns, FRACTAL_ROWS),
        if_transpose=True,
    )


@cache
def scale_load(rows: int, pairs_in_l1: int, first_pair: int, pairs: int) -> asc.LoadData2DMxParams:
    """MX scales move in pairs, each for 64 elements along k."""
    return asc.LoadData2DMxParams(
        y_start_position=first_pair,
        x_step=asc.ceildiv(rows, FRACTAL_ROWS),
        y_step=pairs,
        src_stride=pairs_in_l1,
        dst_stride=pairs,
    )


@cache
def product_of(m: int, n: int, k: int, starts: bool = True, unit_flag: int = 0) -> asc.MmadParams:
    return asc.MmadParams(m, n, k, unit_flag=unit_flag, cmatrix_init_val=starts)
