"""softmax_rows and softmax_one_core.

`rows` is a list of pointers, one for each row that shares a loop; every instruction is issued for
each of them in turn.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ascendsim import asc, placeholder
from ascendsim.asc import reg
from ascendsim_kernels.tiles import constant, load_float, store_first, stores_then_loads
from workloads.skeleton import PHYSICAL_UB, Event, Workload, pipeline, tensor_at

Registers = list[reg.RegTensor]
MERGING = reg.MaskMergeMode.MERGING
LOWEST, TINY = float(np.finfo(np.float32).min), float(np.finfo(np.float32).tiny)


def _trips(
    length: int, masked: bool = True, chunks: int = 1
) -> Iterator[tuple[Any, reg.MaskReg, Any]]:
    every, left = reg.create_mask(asc.float32), reg.counter(length)
    for trip in asc.range(length // (64 * chunks)):
        yield (
            trip * 64 * chunks,
            reg.update_mask(asc.float32, left) if masked else every,
            MERGING if masked else None,
        )


def _each(op: Callable[..., None], dsts: Registers, *rest: Any) -> Registers:
    """Applies op to each row. An operand that is a list has an entry for each."""
    for k, dst in enumerate(dsts):
        op(dst, *(x[k] if isinstance(x, list) else x for x in rest))
    return dsts


def _loads(rows: list[Any], at: Any, mask: reg.MaskReg) -> Registers:
    return [load_float(row[at:], mask) for row in rows]


def _stores(rows: list[Any], at: Any, values: Registers, mask: reg.MaskReg) -> None:
    for row, value in zip(rows, values, strict=True):
        reg.store_align(row[at:], value, mask)


def _reduced(op: Any, reduce: Any, accumulators: list[Registers]) -> Registers:
    every, first = reg.create_mask(asc.float32), accumulators[0]
    for other in accumulators[1:]:
        _each(op, first, first, other, every)
    return _each(reduce, first, first, every)


def _spread(values: Registers) -> Registers:
    return _each(reg.duplicate, values, values)


def _accumulate(
    op: Any,
    reduce: Any,
    start: float,
    rows: list[Any],
    length: int,
    masked: bool = True,
    chunks: int = 1,
) -> Registers:
    totals = [[constant(start) for _ in rows] for _ in range(chunks)]
    for at, mask, mode in _trips(length, masked, chunks):
        for chunk, total in enumerate(totals):
            _each(op, total, total, _loads(rows, at + 64 * chunk, mask), mask, mode)
    return _reduced(op, reduce, totals)


_row_max = partial(_accumulate, reg.max, reg.reduce_max)
_row_sum = partial(_accumulate, reg.add, reg.reduce_sum, 0.0)


def _exps(xs: list[Any], at: Any, largest: Registers, mask: reg.MaskReg) -> Registers:
    values = _loads(xs, at, mask)
    return _each(reg.exp, values, _each(reg.sub, values, values, largest, mask), mask)


def _exp_and_sum(
    ys: list[Any], xs: list[Any], largest: Registers, length: int, chunks: int = 1
) -> Registers:
    totals = [[constant(0.0) for _ in xs] for _ in range(chunks)]
    for at, mask, mode in _trips(length, chunks=chunks):
        for chunk, total in enumerate(totals):
            values = _exps(xs, at + 64 * chunk, largest, mask)
            if ys:
                _stores(ys, at + 64 * chunk, values, mask)
            _each(reg.add, total, total, values, mask, mode)
    return _reduced(reg.add, reg.reduce_sum, totals)


def _divide(
    ys: list[Any], sources: list[Any], totals: Registers, length: int, masked: bool = True
) -> None:
    for at, mask, _ in _trips(length, masked):
        values = _loads(sources, at, mask)
        _stores(ys, at, _each(reg.div, values, values, totals, mask), mask)


# softmax_rows

LENGTH = 2048


def _lines(tensor: Any, rows: int, step: int = LENGTH) -> list[Any]:
    return [tensor[k * step :] for k in range(rows)]


def _words(scratch: Any, rows: int) -> Registers:
    return [load_float(word, reg.MaskReg(), broadcast=True) for word in _lines(scratch, rows, 8)]


def _keep(scratch: Any, values: Registers) -> None:
    for word, value in zip(_lines(scratch, len(values), 8), values, strict=True):
        reg.store(word, value, 1)


@asc.vf
def _max_pass(scratch: Any, x: Any, rows: int, chunks: int) -> None:
    _keep(scratch, _row_max(LOWEST, _lines(x, rows), LENGTH, chunks=chunks))


@asc.vf
def _sum_pass(y: Any, scratch: Any, x: Any, rows: int, chunks: int) -> None:
    _keep(
        scratch,
        _exp_and_sum(_lines(y, rows), _lines(x, rows), _words(scratch, rows), LENGTH, chunks),
    )


@asc.vf
def _divide_pass(y: Any, scratch: Any, rows: int) -> None:
    _divide(_lines(y, rows), _lines(y, rows), _words(scratch, rows), LENGTH)


def _three_passes(y: Any, x: Any, scratch: Any, rows: int, chunks: int = 1) -> None:
    _max_pass(scratch, x, rows, chunks)
    _sum_pass(y, scratch, x, rows, chunks)
    _divide_pass(y, scratch, rows)


@asc.vf
def _merged(y: Any, x: Any, scratch: Any, rows: int, direct: bool) -> None:
    ys, xs = _lines(y, rows), _lines(x, rows)
    largest = _spread(_row_max(LOWEST, xs, LENGTH))
    totals = _spread(_exp_and_sum(ys if direct else [], xs, largest, LENGTH))
    if direct:
        stores_then_loads()
        return _divide(ys, ys, totals, LENGTH)
    for at, mask, _ in _trips(LENGTH):
        values = _exps(xs, at, largest, mask)
        _stores(ys, at, _each(reg.div, values, values, totals, mask), mask)
    return None


def _tensor_calls(y: Any, x: Any, scratch: Any, rows: int) -> None:
    asc.reduce_max(scratch, x, scratch[64:], LENGTH)
    asc.adds(x, x, -scratch.get_value(0), LENGTH)
    asc.exp(y, x, LENGTH)
    asc.reduce_sum(scratch, y, scratch[64:], LENGTH)
    asc.muls(y, y, 1 / scratch.get_value(0), LENGTH)


@asc.jit(vf_fusion=False)
def softmax_rows_kernel(
    y: Any, x: Any, per_tile: int, together: int, compute: Any, prefetch: bool
) -> None:
    x_gm, y_gm, size = asc.GlobalTensor(x), asc.GlobalTensor(y), 4 * per_tile * LENGTH
    local = [tensor_at(asc.float32, k * size, size) for k in range(4)]
    scratch, bursts = (
        tensor_at(asc.float32, 4 * size, 1024),
        asc.DataCopyExtParams(per_tile, 4 * LENGTH),
    )
    first = asc.get_block_idx() * 8 * LENGTH

    def all_rows(_: int, slot: int) -> None:
        for at in range(0, per_tile * LENGTH, together * LENGTH):
            compute(local[2 + slot][at:], local[slot][at:], scratch, together)

    pipeline(
        range(first, first + 8 * LENGTH, per_tile * LENGTH),
        2,
        lambda at, slot: asc.data_copy_pad(local[slot], x_gm[at:], bursts),
        all_rows,
        lambda at, slot: asc.data_copy_pad(y_gm[at:], local[2 + slot], bursts),
        prefetch,
    )


def _rows(per_tile: int, together: int, compute: Any, prefetch: bool = False) -> Workload:
    y, x = (placeholder((256, LENGTH), "float32") for _ in range(2))
    return Workload(partial(softmax_rows_kernel[32], y, x, per_tile, together, compute, prefetch))


# softmax_one_core

SIDE = 128


def _seven_calls(y: Any, x: Any, exps: Any, sums: Any) -> None:
    for at in range(0, SIDE * SIDE, SIDE):
        e, s = exps[at:], sums[at:]
        asc.reduce_max(e, x[at:], s, SIDE)
        asc.duplicate(e, e, SIDE)
        asc.sub(e, x[at:], e, SIDE)
        asc.exp(e, e, SIDE)
        asc.reduce_sum(s, e, s, SIDE)
        asc.duplicate(s, s, SIDE)
        asc.div(y[at:], e, s, SIDE)


def _through_ub(op: Any, dst: Any, *sources: Any) -> None:
    for at, mask, _ in _trips(SIDE):
        op(result := reg.RegTensor(asc.float32), *_loads(list(sources), at, mask), mask)
        reg.store_align(dst[at:], result, mask)
    _full_barrier()


def _fill_from_first(row: Any) -> None:
    value = _spread(_loads([row], 0, reg.MaskReg()))
    for at, mask, _ in _trips(SIDE):
        _stores([row], at, value, mask)
    _full_barrier()


def _full_barrier() -> None:
    reg.local_mem_bar(reg.MemType.VEC_ALL, reg.MemType.VEC_ALL)


@asc.vf
def _seven_steps(y: Any, x: Any, exps: Any, sums: Any) -> None:
    for at in asc.range(0, SIDE * SIDE, SIDE):
        store_first(exps[at:], _row_max(TINY, [x[at:]], SIDE)[0])
        _full_barrier()
    for at in asc.range(0, SIDE * SIDE, SIDE):
        _fill_from_first(e := exps[at:])
        _through_ub(reg.sub, e, x[at:], e)
        _through_ub(reg.exp, e, e)
        store_first(sums[at:], _row_sum([e], SIDE)[0])
        _full_barrier()
    for at in asc.range(0, SIDE * SIDE, SIDE):
        _fill_from_first(sums[at:])
        _through_ub(reg.div, y[at:], exps[at:], sums[at:])


@asc.vf
def _two_loops(y: Any, x: Any, exps: Any, sums: Any, together: int, masked: bool) -> None:
    part = SIDE * SIDE // together
    for row in asc.range(0, part, SIDE):
        xs = _lines(x[row:], together, part)
        largest = _spread(_row_max(TINY, xs, SIDE, masked))
        for at, mask, _ in _trips(SIDE, masked):
            values = _loads(xs, at, mask)
            _stores(
                _lines(exps[row:], together, part),
                at,
                _each(reg.exp_sub, values, values, largest, mask),
                mask,
            )
    reg.local_mem_bar(reg.MemType.VEC_LOAD, reg.MemType.VEC_STORE)
    for row in asc.range(0, part, SIDE):
        es = _lines(exps[row:], together, part)
        _divide(
            _lines(y[row:], together, part), es, _spread(_row_sum(es, SIDE, masked)), SIDE, masked
        )


@asc.jit(vf_fusion=False)
def softmax_one_core_kernel(y: Any, x: Any, compute: Any) -> None:
    x_gm, y_gm, size = asc.GlobalTensor(x), asc.GlobalTensor(y), 4 * SIDE * SIDE
    x_local, y_local, exps, sums = (tensor_at(asc.float32, k * size, size) for k in range(4))
    for at in range(0, SIDE * SIDE, SIDE):
        asc.data_copy(x_local[at:], x_gm[at:], SIDE)
    asc.set_flag(Event.MTE2_V)
    asc.wait_flag(Event.MTE2_V)
    compute(y_local, x_local, exps, sums)
    asc.set_flag(Event.V_MTE3)
    asc.wait_flag(Event.V_MTE3)
    for at in range(0, SIDE * SIDE, SIDE):
        asc.data_copy(y_gm[at:], y_local[at:], SIDE)


def _one_core(compute: Any, **fixed: Any) -> Workload:
    y, x = (placeholder((SIDE, SIDE), "float32") for _ in range(2))
    racy = (
        "its barrier orders loads before stores, and the dependence is the other way"
        if fixed
        else ""
    )
    return Workload(
        partial(softmax_one_core_kernel[1], y, x, partial(compute, **fixed)),
        racy=racy,
        device=PHYSICAL_UB,
    )


WORKLOADS = {
    "softmax_rows/0_membase": _rows(2, 1, _tensor_calls),
    "softmax_rows/1_vf_fused": _rows(2, 1, _three_passes),
    "softmax_rows/2_binary_fold": _rows(2, 1, partial(_three_passes, chunks=2)),
    "softmax_rows/3_multi_row": _rows(2, 2, _three_passes),
    "softmax_rows/4_pipeline": _rows(2, 2, _three_passes, prefetch=True),
    "softmax_rows/5_bigtile": _rows(4, 2, _three_passes),
    "softmax_rows/6_merged_vf": _rows(4, 2, partial(_merged, direct=False)),
    "softmax_rows/7_merged_vf_direct": _rows(4, 2, partial(_merged, direct=True)),
    "softmax_one_core/case0": _one_core(_seven_calls),
    "softmax_one_core/case1": _one_core(_seven_steps),
    "softmax_one_core/case2": _one_core(_two_loops, together=1, masked=True),
    "softmax_one_core/case3": _one_core(_two_loops, together=2, masked=True),
    "softmax_one_core/case4": _one_core(_two_loops, together=1, masked=False),
    "softmax_one_core/case5": _one_core(_two_loops, together=2, masked=False),
}
