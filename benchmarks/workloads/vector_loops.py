"""Vector functions that were timed by themselves, with their data already in UB.

These are the loops of the vendor's tuning samples, and VfSimulator's probe of moving pointers.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import constant
from workloads.skeleton import loaded, tensor_at

F32 = asc.float32
LANES = 64
LOWEST = float(np.finfo(np.float32).min)
MERGING = reg.MaskMergeMode.MERGING


class Measure(StrEnum):
    """What a published figure is the time of."""

    LONE = "lone"  # One call, from its start to the end of its drain.
    TOTAL = "total"  # All the calls, which run back to back.
    REPEAT = "repeat"  # One of several equal calls that run back to back.


class VectorLoop(NamedTuple):
    calls: Callable[[], None]  # Runs inside a kernel.
    measure: Measure = Measure.LONE


def _floats(address: int, count: int) -> asc.LocalTensor:
    return tensor_at(F32, address, 4 * count)


# axpy

AXPY_LENGTH = 19500


@asc.vf
def _axpy(z: asc.LocalTensor, x: asc.LocalTensor, y: asc.LocalTensor, unroll: int) -> None:
    left = reg.counter(AXPY_LENGTH)
    for at in asc.range(0, AXPY_LENGTH, LANES, unroll=unroll):
        mask = reg.update_mask(F32, left)
        total = loaded(x, at)
        addend = loaded(y, at)
        reg.muls(total, total, 2.0, mask)
        reg.add(total, total, addend, mask)
        reg.store_align(z, total, mask, offset=at)


def axpy(unroll: int) -> None:
    x, y, z = (_floats(address, 19520) for address in (0, 78080, 156160))
    _axpy(z, x, y, unroll)


# broadcast_head adds one row to every row. broadcast_tail adds one number to each row.

ROWS = 17
COLUMNS = 653
PITCH = 656
A_ADDRESS = 4 * ROWS * PITCH


def _broadcast_operands(a_count: int) -> tuple[asc.LocalTensor, asc.LocalTensor, asc.LocalTensor]:
    y = _floats(A_ADDRESS + 4 * a_count, ROWS * PITCH)
    x = _floats(0, ROWS * PITCH)
    a = _floats(A_ADDRESS, a_count)
    return y, x, a


@asc.vf
def _add_row(y: asc.LocalTensor, x: asc.LocalTensor, a: asc.LocalTensor) -> None:
    left = reg.counter(COLUMNS)
    for at in asc.range(0, COLUMNS, LANES):
        mask = reg.update_mask(F32, left)
        total = loaded(x, at)
        addend = loaded(a, at)
        reg.add(total, total, addend, mask)
        reg.store_align(y, total, mask, offset=at)


def head_per_row() -> None:
    y, x, a = _broadcast_operands(PITCH)
    for start in range(0, ROWS * PITCH, PITCH):
        _add_row(y[start:], x[start:], a)


@asc.vf
def _head_by_columns(y: asc.LocalTensor, x: asc.LocalTensor, a: asc.LocalTensor) -> None:
    left = reg.counter(COLUMNS)
    for at in asc.range(0, COLUMNS, LANES):
        mask = reg.update_mask(F32, left)
        addend = loaded(a, at)
        for start in asc.range(0, ROWS * PITCH, PITCH):
            total = loaded(x, start + at)
            reg.add(total, total, addend, mask)
            reg.store_align(y, total, mask, offset=start + at)


@asc.vf
def _head_by_rows(y: asc.LocalTensor, x: asc.LocalTensor, a: asc.LocalTensor) -> None:
    for start in asc.range(0, ROWS * PITCH, PITCH):
        left = reg.counter(COLUMNS)
        for at in asc.range(0, COLUMNS, LANES):
            mask = reg.update_mask(F32, left)
            addend = loaded(a, at)
            total = loaded(x, start + at)
            reg.add(total, total, addend, mask)
            reg.store_align(y, total, mask, offset=start + at)


@asc.vf
def _add_number(y: asc.LocalTensor, x: asc.LocalTensor, number: float) -> None:
    left = reg.counter(COLUMNS)
    for at in asc.range(0, COLUMNS, LANES):
        mask = reg.update_mask(F32, left)
        total = loaded(x, at)
        reg.adds(total, total, number, mask)
        reg.store_align(y, total, mask, offset=at)


def tail_per_row() -> None:
    y, x, a = _broadcast_operands(24)
    for row in range(ROWS):
        number = a.get_value(row)
        _add_number(y[row * PITCH :], x[row * PITCH :], number)


@asc.vf
def _tail_in_one_call(y: asc.LocalTensor, x: asc.LocalTensor, a: asc.LocalTensor) -> None:
    addend = reg.RegTensor(F32)
    for row in asc.range(ROWS):
        left = reg.counter(COLUMNS)
        reg.load_align(addend, a, reg.LoadDist.BRC_B32, offset=row)
        for at in asc.range(0, COLUMNS, LANES):
            mask = reg.update_mask(F32, left)
            total = loaded(x, row * PITCH + at)
            reg.add(total, total, addend, mask)
            reg.store_align(y, total, mask, offset=row * PITCH + at)


def broadcast(function: Callable[..., None], a_count: int) -> None:
    function(*_broadcast_operands(a_count))


# row_max and column_sum

TABLE_ROWS = 78
TABLE_COLUMNS = 250
TABLE_PITCH = 256


@asc.vf
def _row_max(y: asc.LocalTensor, x: asc.LocalTensor, together: int, unroll: int) -> None:
    every = reg.create_mask(F32)
    stream = reg.UnalignReg()

    def reduce_rows(first: int, rows: int) -> None:
        maxima = [constant(LOWEST) for _ in range(rows)]
        left = reg.counter(TABLE_COLUMNS)
        for at in asc.range(0, TABLE_COLUMNS, LANES):
            mask = reg.update_mask(F32, left)
            values = [loaded(x, (first + row) * TABLE_PITCH + at) for row in range(rows)]
            for largest, value in zip(maxima, values, strict=True):
                reg.max(largest, largest, value, mask, MERGING)
        for largest in maxima:
            reg.reduce_max(largest, largest, every)
            reg.store_unalign(y, largest, stream, 1)

    grouped_rows = TABLE_ROWS - TABLE_ROWS % together
    for row in asc.range(0, grouped_rows, together, unroll=unroll):
        reduce_rows(row, together)
    for row in asc.range(grouped_rows, TABLE_ROWS):
        reduce_rows(row, 1)
    reg.store_unalign_post(y, stream)


@asc.vf
def _column_sum(y: asc.LocalTensor, x: asc.LocalTensor, together: int, unroll: int) -> None:
    grouped_rows = TABLE_ROWS - TABLE_ROWS % together
    left = reg.counter(TABLE_COLUMNS)
    for at in asc.range(0, TABLE_COLUMNS, LANES):
        mask = reg.update_mask(F32, left)
        sums = [constant(0.0) for _ in range(together)]
        for first in asc.range(0, grouped_rows, together, unroll=unroll):
            values = [loaded(x, (first + row) * TABLE_PITCH + at) for row in range(together)]
            for total, value in zip(sums, values, strict=True):
                reg.add(total, total, value, mask)
        for row in asc.range(grouped_rows, TABLE_ROWS):
            value = loaded(x, row * TABLE_PITCH + at)
            reg.add(sums[0], sums[0], value, mask)
        while len(sums) > 1:
            for total, neighbour in zip(sums[::2], sums[1::2], strict=True):
                reg.add(total, total, neighbour, mask)
            sums = sums[::2]
        reg.store_align(y, sums[0], mask, offset=at)


def reduction(function: Callable[..., None], together: int = 1, unroll: int = 1) -> None:
    y = _floats(80128, TABLE_PITCH)
    x = _floats(0, TABLE_ROWS * TABLE_PITCH)
    function(y, x, together, unroll)


# hardware_loop and post_update


@asc.vf
def _five_steps(y: asc.LocalTensor, x: asc.LocalTensor, count: int) -> None:
    result = reg.RegTensor(F32)
    left = reg.counter(count)
    for at in asc.range(0, count, LANES):
        mask = reg.update_mask(F32, left)
        value = loaded(x, at)
        reg.adds(result, value, 1.0, mask)
        reg.muls(result, result, 2.0, mask)
        reg.adds(result, result, 3.0, mask)
        reg.mul(result, result, value, mask)
        reg.adds(result, result, 4.0, mask)
        reg.store_align(y, result, mask, offset=at)


def five_steps() -> None:
    _five_steps(_floats(5120, 1280), _floats(0, 1280), 1280)


PROBE_REGISTERS = 64


@asc.vf
def _sum_times(
    s: asc.LocalTensor, p: asc.LocalTensor, q: asc.LocalTensor, r: asc.LocalTensor, copies: int
) -> None:
    every = reg.create_mask(F32)
    for _ in asc.range(PROBE_REGISTERS // copies):
        results = [loaded(p, post_update=LANES) for _ in range(copies)]
        addends = [loaded(q, post_update=LANES) for _ in range(copies)]
        for result, addend in zip(results, addends, strict=True):
            reg.add(result, result, addend, every)
        factors = [loaded(r, post_update=LANES) for _ in range(copies)]
        for result, factor in zip(results, factors, strict=True):
            reg.mul(result, result, factor, every)
        for result in results:
            reg.store_align(s, result, every, post_update=LANES)


def post_update(copies: int) -> None:
    count = PROBE_REGISTERS * LANES
    p, q, r, s = (_floats(4 * count * k, count) for k in range(4))
    _sum_times(s, p, q, r, copies)


def _repeated(calls: Callable[..., None], *args: object, **kwargs: int) -> VectorLoop:
    return VectorLoop(partial(calls, *args, **kwargs), Measure.REPEAT)


LOOPS = {
    "axpy/plain": _repeated(axpy, unroll=1),
    "axpy/pragma": _repeated(axpy, unroll=4),
    "broadcast_head/per_row": VectorLoop(head_per_row, Measure.TOTAL),
    "broadcast_head/columns": VectorLoop(partial(broadcast, _head_by_columns, PITCH)),
    "broadcast_head/rows": VectorLoop(partial(broadcast, _head_by_rows, PITCH)),
    "broadcast_tail/per_row": VectorLoop(tail_per_row, Measure.TOTAL),
    "broadcast_tail/one_call": VectorLoop(partial(broadcast, _tail_in_one_call, 24)),
    "row_max/plain": _repeated(reduction, _row_max),
    "row_max/pragma": _repeated(reduction, _row_max, unroll=4),
    "row_max/by_hand": _repeated(reduction, _row_max, together=4),
    "column_sum/plain": _repeated(reduction, _column_sum),
    "column_sum/pragma": _repeated(reduction, _column_sum, unroll=4),
    "column_sum/by_hand": _repeated(reduction, _column_sum, together=4),
    "hardware_loop/five_steps": VectorLoop(five_steps),
    **{f"post_update/u{n}": VectorLoop(partial(post_update, n)) for n in (1, 2, 4, 8, 16)},
}
