"""softmax_rows and softmax_one_core.

`rows` is a list of pointers, one for each row that shares a loop; every instruction is issued for
each of them in turn.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ascendsim import asc, placeholder
from ascendsim.asc import reg
from ascendsim_kernels.tiles import constant, load_float, store_first, stores_then_loads
from workloads.skeleton import PHYSICAL_UB, Event, Workload, pipeline, tensor_at

Registers = list[reg.RegTensor]
Rows = list[asc.LocalTensor]
Instruction = Callable[..., None]
# Takes y, x, scratch and a number of rows; and y, x, exps and sums.
RowsCompute = Callable[[asc.LocalTensor, asc.LocalTensor, asc.LocalTensor, int], None]
TileCompute = Callable[[asc.LocalTensor, asc.LocalTensor, asc.LocalTensor, asc.LocalTensor], None]
MERGING = reg.MaskMergeMode.MERGING
LOWEST = float(np.finfo(np.float32).min)
TINY = float(np.finfo(np.float32).tiny)


def _trips(
    length: int, masked: bool = True, chunks: int = 1
) -> Iterator[tuple[int, reg.MaskReg, reg.MaskMergeMode | None]]:
    """A hardware loop over a row: each trip's offset, its mask, and the mode for an accumulator."""
    every = reg.create_mask(asc.float32)
    left = reg.counter(length)
    for trip in asc.range(length // (64 * chunks)):
        at = trip * 64 * chunks
        if masked:
            mask = reg.update_mask(asc.float32, left)
            yield at, mask, MERGING
        else:
            yield at, every, None


def _each(op: Instruction, dsts: Registers, *rest: object) -> None:
    """Applies op to each row. An operand that is a list has an entry for each."""
    for k, dst in enumerate(dsts):
        operands = [x[k] if isinstance(x, list) else x for x in rest]
        op(dst, *operands)


def _loads(rows: Rows, at: int, mask: reg.MaskReg) -> Registers:
    return [load_float(row[at:], mask) for row in rows]


def _stores(rows: Rows, at: int, values: Registers, mask: reg.MaskReg) -> None:
    for row, value in zip(rows, values, strict=True):
        reg.store_align(row[at:], value, mask)


def _reduced(op: Instruction, reduce: Instruction, accumulators: list[Registers]) -> Registers:
    every = reg.create_mask(asc.float32)
    first = accumulators[0]
    for other in accumulators[1:]:
        _each(op, first, first, other, every)
    _each(reduce, first, first, every)
    return first


def _spread(values: Registers) -> None:
    """Copies lane 0 of each register to all its lanes."""
    _each(reg.duplicate, values, values)


def _accumulate(
    op: Instruction,
    reduce: Instruction,
    start: float,
    rows: Rows,
    length: int,
    masked: bool = True,
    chunks: int = 1,
) -> Registers:
    totals = [[constant(start) for _ in rows] for _ in range(chunks)]
    for at, mask, mode in _trips(length, masked, chunks):
        for chunk, total in enumerate(totals):
            values = _loads(rows, at + 64 * chunk, mask)
            _each(op, total, total, values, mask, mode)
    return _reduced(op, reduce, totals)


_row_max = partial(_accumulate, reg.max, reg.reduce_max)
_row_sum = partial(_accumulate, reg.add, reg.reduce_sum, 0.0)


def _exps(xs: Rows, at: int, largest: Registers, mask: reg.MaskReg) -> Registers:
    values = _loads(xs, at, mask)
    _each(reg.sub, values, values, largest, mask)
    _each(reg.exp, values, values, mask)
    return values


def _exp_and_sum(ys: Rows, xs: Rows, largest: Registers, length: int, chunks: int = 1) -> Registers:
    totals = [[constant(0.0) for _ in xs] for _ in range(chunks)]
    for at, mask, mode in _trips(length, chunks=chunks):
        for chunk, total in enumerate(totals):
            values = _exps(xs, at + 64 * chunk, largest, mask)
            if ys:
                _stores(ys, at + 64 * chunk, values, mask)
            _each(reg.add, total, total, values, mask, mode)
    return _reduced(reg.add, reg.reduce_sum, totals)


def _divide(ys: Rows, sources: Rows, totals: Registers, length: int, masked: bool = True) -> None:
    for at, mask, _ in _trips(length, masked):
        values = _loads(sources, at, mask)
        _each(reg.div, values, values, totals, mask)
        _stores(ys, at, values, mask)


# softmax_rows

LENGTH = 2048


def _lines(tensor: asc.LocalTensor, rows: int, step: int = LENGTH) -> Rows:
    return [tensor[k * step :] for k in range(rows)]


def _words(scratch: asc.LocalTensor, rows: int) -> Registers:
    return [load_float(word, reg.MaskReg(), broadcast=True) for word in _lines(scratch, rows, 8)]


def _keep(scratch: asc.LocalTensor, values: Registers) -> None:
    for word, value in zip(_lines(scratch, len(values), 8), values, strict=True):
        reg.store(word, value, 1)


@asc.vf
def _max_pass(scratch: asc.LocalTensor, x: asc.LocalTensor, rows: int, chunks: int) -> None:
    largest = _row_max(LOWEST, _lines(x, rows), LENGTH, chunks=chunks)
    _keep(scratch, largest)


@asc.vf
def _sum_pass(
    y: asc.LocalTensor, scratch: asc.LocalTensor, x: asc.LocalTensor, rows: int, chunks: int
) -> None:
    largest = _words(scratch, rows)
    totals = _exp_and_sum(_lines(y, rows), _lines(x, rows), largest, LENGTH, chunks)
    _keep(scratch, totals)


@asc.vf
def _divide_pass(y: asc.LocalTensor, scratch: asc.LocalTensor, rows: int) -> None:
    ys = _lines(y, rows)
    totals = _words(scratch, rows)
    _divide(ys, ys, totals, LENGTH)


def _three_passes(
    y: asc.LocalTensor, x: asc.LocalTensor, scratch: asc.LocalTensor, rows: int, chunks: int = 1
) -> None:
    _max_pass(scratch, x, rows, chunks)
    _sum_pass(y, scratch, x, rows, chunks)
    _divide_pass(y, scratch, rows)


@asc.vf
def _merged(
    y: asc.LocalTensor, x: asc.LocalTensor, scratch: asc.LocalTensor, rows: int, direct: bool
) -> None:
    """If `direct`, the exponentials are stored. Otherwise they are computed twice."""
    ys = _lines(y, rows)
    xs = _lines(x, rows)
    largest = _row_max(LOWEST, xs, LENGTH)
    _spread(largest)
    totals = _exp_and_sum(ys if direct else [], xs, largest, LENGTH)
    _spread(totals)
    if direct:
        stores_then_loads()
        _divide(ys, ys, totals, LENGTH)
    else:
        for at, mask, _ in _trips(LENGTH):
            values = _exps(xs, at, largest, mask)
            _each(reg.div, values, values, totals, mask)
            _stores(ys, at, values, mask)


def _tensor_calls(
    y: asc.LocalTensor, x: asc.LocalTensor, scratch: asc.LocalTensor, rows: int
) -> None:
    asc.reduce_max(scratch, x, scratch[64:], LENGTH)
    largest = scratch.get_value(0)
    asc.adds(x, x, -largest, LENGTH)
    asc.exp(y, x, LENGTH)
    asc.reduce_sum(scratch, y, scratch[64:], LENGTH)
    total = scratch.get_value(0)
    asc.muls(y, y, 1 / total, LENGTH)


@asc.jit(vf_fusion=False)
def softmax_rows_kernel(
    y: asc.GlobalAddress,
    x: asc.GlobalAddress,
    per_tile: int,
    together: int,
    compute: RowsCompute,
    prefetch: bool,
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    tile_bytes = 4 * per_tile * LENGTH
    x_local = [tensor_at(asc.float32, k * tile_bytes, tile_bytes) for k in (0, 1)]
    y_local = [tensor_at(asc.float32, k * tile_bytes, tile_bytes) for k in (2, 3)]
    scratch = tensor_at(asc.float32, 4 * tile_bytes, 1024)
    bursts = asc.DataCopyExtParams(per_tile, 4 * LENGTH)
    first = asc.get_block_idx() * 8 * LENGTH

    def load(at: int, slot: int) -> None:
        asc.data_copy_pad(x_local[slot], x_gm[at:], bursts)

    def all_rows(_: int, slot: int) -> None:
        for at in range(0, per_tile * LENGTH, together * LENGTH):
            compute(y_local[slot][at:], x_local[slot][at:], scratch, together)

    def store(at: int, slot: int) -> None:
        asc.data_copy_pad(y_gm[at:], y_local[slot], bursts)

    starts = range(first, first + 8 * LENGTH, per_tile * LENGTH)
    pipeline(starts, 2, load, all_rows, store, prefetch)


def _rows(per_tile: int, together: int, compute: RowsCompute, prefetch: bool = False) -> Workload:
    y = placeholder((256, LENGTH), "float32")
    x = placeholder((256, LENGTH), "float32")
    return Workload(partial(softmax_rows_kernel[32], y, x, per_tile, together, compute, prefetch))


# softmax_one_core

SIDE = 128


def _seven_calls(
    y: asc.LocalTensor, x: asc.LocalTensor, exps: asc.LocalTensor, sums: asc.LocalTensor
) -> None:
    for at in range(0, SIDE * SIDE, SIDE):
        e = exps[at:]
        s = sums[at:]
        asc.reduce_max(e, x[at:], s, SIDE)
        asc.duplicate(e, e, SIDE)
        asc.sub(e, x[at:], e, SIDE)
        asc.exp(e, e, SIDE)
        asc.reduce_sum(s, e, s, SIDE)
        asc.duplicate(s, s, SIDE)
        asc.div(y[at:], e, s, SIDE)


def _through_ub(op: Instruction, dst: asc.LocalTensor, *sources: asc.LocalTensor) -> None:
    for at, mask, _ in _trips(SIDE):
        result = reg.RegTensor(asc.float32)
        values = _loads(list(sources), at, mask)
        op(result, *values, mask)
        reg.store_align(dst[at:], result, mask)
    _full_barrier()


def _fill_from_first(row: asc.LocalTensor) -> None:
    value = _loads([row], 0, reg.MaskReg())
    _spread(value)
    for at, mask, _ in _trips(SIDE):
        _stores([row], at, value, mask)
    _full_barrier()


def _full_barrier() -> None:
    reg.local_mem_bar(reg.MemType.VEC_ALL, reg.MemType.VEC_ALL)


@asc.vf
def _seven_steps(
    y: asc.LocalTensor, x: asc.LocalTensor, exps: asc.LocalTensor, sums: asc.LocalTensor
) -> None:
    for at in asc.range(0, SIDE * SIDE, SIDE):
        (largest,) = _row_max(TINY, [x[at:]], SIDE)
        store_first(exps[at:], largest)
        _full_barrier()
    for at in asc.range(0, SIDE * SIDE, SIDE):
        e = exps[at:]
        _fill_from_first(e)
        _through_ub(reg.sub, e, x[at:], e)
        _through_ub(reg.exp, e, e)
        (total,) = _row_sum([e], SIDE)
        store_first(sums[at:], total)
        _full_barrier()
    for at in asc.range(0, SIDE * SIDE, SIDE):
        _fill_from_first(sums[at:])
        _through_ub(reg.div, y[at:], exps[at:], sums[at:])


@asc.vf
def _two_loops(
    y: asc.LocalTensor,
    x: asc.LocalTensor,
    exps: asc.LocalTensor,
    sums: asc.LocalTensor,
    together: int,
    masked: bool,
) -> None:
    part = SIDE * SIDE // together
    for row in asc.range(0, part, SIDE):
        xs = _lines(x[row:], together, part)
        es = _lines(exps[row:], together, part)
        largest = _row_max(TINY, xs, SIDE, masked)
        _spread(largest)
        for at, mask, _ in _trips(SIDE, masked):
            values = _loads(xs, at, mask)
            _each(reg.exp_sub, values, values, largest, mask)
            _stores(es, at, values, mask)
    reg.local_mem_bar(reg.MemType.VEC_LOAD, reg.MemType.VEC_STORE)
    for row in asc.range(0, part, SIDE):
        es = _lines(exps[row:], together, part)
        ys = _lines(y[row:], together, part)
        totals = _row_sum(es, SIDE, masked)
        _spread(totals)
        _divide(ys, es, totals, SIDE, masked)


@asc.jit(vf_fusion=False)
def softmax_one_core_kernel(
    y: asc.GlobalAddress, x: asc.GlobalAddress, compute: TileCompute
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    size_bytes = 4 * SIDE * SIDE
    x_local = tensor_at(asc.float32, 0, size_bytes)
    y_local = tensor_at(asc.float32, size_bytes, size_bytes)
    exps = tensor_at(asc.float32, 2 * size_bytes, size_bytes)
    sums = tensor_at(asc.float32, 3 * size_bytes, size_bytes)
    for at in range(0, SIDE * SIDE, SIDE):
        asc.data_copy(x_local[at:], x_gm[at:], SIDE)
    asc.set_flag(Event.MTE2_V)
    asc.wait_flag(Event.MTE2_V)
    compute(y_local, x_local, exps, sums)
    asc.set_flag(Event.V_MTE3)
    asc.wait_flag(Event.V_MTE3)
    for at in range(0, SIDE * SIDE, SIDE):
        asc.data_copy(y_gm[at:], y_local[at:], SIDE)


def _one_core(compute: TileCompute, racy: str = "") -> Workload:
    y = placeholder((SIDE, SIDE), "float32")
    x = placeholder((SIDE, SIDE), "float32")
    launch = partial(softmax_one_core_kernel[1], y, x, compute)
    return Workload(launch, racy=racy, device=PHYSICAL_UB)


def _in_two_loops(together: int, masked: bool) -> Workload:
    compute = partial(_two_loops, together=together, masked=masked)
    racy = "its barrier orders loads before stores, and the dependence is the other way"
    return _one_core(compute, racy)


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
    "softmax_one_core/case2": _in_two_loops(together=1, masked=True),
    "softmax_one_core/case3": _in_two_loops(together=2, masked=True),
    "softmax_one_core/case4": _in_two_loops(together=1, masked=False),
    "softmax_one_core/case5": _in_two_loops(together=2, masked=False),
}
