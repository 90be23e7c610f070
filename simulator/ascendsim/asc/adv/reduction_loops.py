"""The vector functions of the reductions. Their order of operations decides a sum's last bits.

To *fold* n items is to add those past the largest power of two onto the first ones. To *halve* n
items is to add item i + n / 2 onto item i, until one is left. To go *by 16s* is to halve each run
of 16 neighbours, for as long as there are such runs, and then to halve the rest.
"""

from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import per_block
from ascendsim.asc.adv.reducers import Reducer
from ascendsim.asc.adv.registers import (
    halved,
    load,
    loop,
    power_of_two_up_to,
    registers,
    stores_then_loads,
)

_AT_ONCE = 16  # The most registers that are combined before a store.
_BLOCKS = 8  # In a register.


class Job(NamedTuple):
    """`kept` results, each of `reduced` elements."""

    reducer: Reducer
    kept: int
    reduced: int
    is_mean: bool
    is_in_place: bool  # Partial results overwrite the source.
    may_reuse_source: bool  # The caller has said that they may.

    @property
    def folded(self) -> int:
        """The items that the fold leaves. A fold into another buffer always does some work."""
        left = power_of_two_up_to(self.reduced)
        if left == self.reduced and not self.is_in_place:
            return left // 2
        return left


class _Walk(NamedTuple):
    """Places in a tensor. The steps are in elements: of an outer loop, and of an inner one."""

    tensor: asc.LocalTensor
    outer_step: int
    inner_step: int

    def at(self, outer: int, inner: int, offset: int = 0) -> asc.LocalTensor:
        return self.tensor[outer * self.outer_step + inner * self.inner_step + offset :]

    def after(self, elements: int) -> "_Walk":
        return _Walk(self.tensor[elements:], self.outer_step, self.inner_step)

    @property
    def is_aligned(self) -> bool:
        block = per_block(self.tensor.dtype)
        return self.outer_step % block == 0 and self.inner_step % block == 0


def _gathered(
    job: Job, first: asc.LocalTensor, items: int, gap: int, is_aligned: bool, mask: reg.MaskReg
) -> reg.RegTensor:
    """Loads `items` registers that lie `gap` elements apart, and halves them."""
    loaded = [load(first[item * gap :], is_aligned) for item in range(items)]
    return halved(job.reducer.combine, loaded, mask)


def _guard_source(job: Job, src: asc.LocalTensor, scratch: asc.LocalTensor) -> None:
    """A caller who has not allowed the reuse expects the source to last, and must hear of it."""
    if job.is_in_place and not job.may_reuse_source:
        reg.use_as_scratch(src, scratch)  # Here the two are names for one tensor.


def _finish(job: Job, value: reg.RegTensor, mask: reg.MaskReg) -> None:
    if job.is_mean:
        reg.muls(value, value, 1 / job.reduced, mask)


def _combine(
    job: Job,
    target: _Walk,
    source: _Walk,
    trips: tuple[int, int],
    *,
    items: int,
    gap: int,
    lanes: int,
) -> None:
    """At each place of the two walks, `items` registers become one. A single item is copied."""
    if lanes == 0 or 0 in trips:
        return
    mask = reg.update_mask(source.tensor.dtype, lanes)
    for outer in asc.range(trips[0]):
        for inner in loop(trips[1]):
            value = _gathered(job, source.at(outer, inner), items, gap, source.is_aligned, mask)
            if target.is_aligned:
                reg.store_align(target.at(outer, inner), value, mask)
            else:
                reg.store(target.at(outer, inner), value, lanes)


def _combine_runs(
    job: Job, target: _Walk, source: _Walk, runs: int, length: int, *, items: int, gap: int
) -> None:
    """As _combine, for runs of `length` elements. The inner step of both walks is a register."""
    width = source.inner_step
    whole, rest = divmod(length, width)
    _combine(job, target, source, (runs, whole), items=items, gap=gap, lanes=width)
    target = target.after(whole * width)
    source = source.after(whole * width)
    _combine(job, target, source, (runs, 1), items=items, gap=gap, lanes=rest)


@asc.vf
def reduce_single_elements(dst: asc.LocalTensor, src: asc.LocalTensor, count: int) -> None:
    for at, mask in registers(count, src.dtype):
        reg.store_align(dst[at:], load(src[at:]), mask)


@asc.vf
def reduce_rows_of_blocks(dst: asc.LocalTensor, src: asc.LocalTensor, job: Job) -> None:
    """Rows of one to three blocks, eight at a time. Each row has one block of the register."""
    dtype = src.dtype
    block = per_block(dtype)
    blocks = job.reduced // block
    total = reg.RegTensor(dtype)
    more = reg.RegTensor(dtype)
    stream = reg.UnalignReg()
    for at, mask in registers(job.kept * block, dtype):
        rows = src[at * blocks :]
        reg.load_align(total, rows, block_stride=blocks, mask=mask)
        for number in range(1, blocks):
            reg.load_align(more, rows[number * block :], block_stride=blocks, mask=mask)
            job.reducer.combine(total, total, more, mask)
        reg.reduce_data_block(total, total, mask, job.reducer.value)
        _finish(job, total, mask)
        reg.store_unalign(dst, total, stream, _BLOCKS)
    reg.store_unalign_post(dst, stream)


def _reduce_across(
    job: Job, dst: asc.LocalTensor, rows: _Walk, items: int, gap: int, lanes: int
) -> None:
    """For each row: halves the registers that are left, and then reduces the lanes."""
    mask = reg.update_mask(dst.dtype, lanes)
    stream = reg.UnalignReg()
    for row in asc.range(job.kept):
        value = _gathered(job, rows.at(row, 0), items, gap, rows.is_aligned, mask)
        job.reducer.across(value, mask)
        _finish(job, value, mask)
        reg.store_unalign(dst, value, stream, 1)
    reg.store_unalign_post(dst, stream)


@asc.vf
def reduce_short_rows(dst: asc.LocalTensor, src: asc.LocalTensor, job: Job) -> None:
    """Rows that fit in a register."""
    _reduce_across(job, dst, _Walk(src, job.reduced, 0), items=1, gap=0, lanes=job.reduced)


def _fold_rows_into(job: Job, work: _Walk, rows: _Walk) -> None:
    """Without reuse. A last, partial register of the fold goes onto the first register."""
    dtype = rows.tensor.dtype
    width = dtype.lanes
    whole, rest = divmod(job.reduced - job.folded, width)
    _combine(job, work, rows, (job.kept, whole), items=2, gap=job.folded, lanes=width)

    done = whole * width
    copies = (job.kept, job.folded // width - whole)
    _combine(job, work.after(done), rows.after(done), copies, items=1, gap=0, lanes=width)
    if rest:
        stores_then_loads()
        mask = reg.update_mask(dtype, rest)
        for row in asc.range(job.kept):
            value = load(work.at(row, 0))
            partial = load(rows.at(row, whole, job.folded))
            job.reducer.combine(value, value, partial, mask)
            reg.store_align(work.at(row, 0), value, mask)


@asc.vf
def reduce_long_rows(
    dst: asc.LocalTensor, src: asc.LocalTensor, scratch: asc.LocalTensor, job: Job
) -> None:
    """Rows of several registers: by 16s if they are whole blocks, and otherwise by halves."""
    _guard_source(job, src, scratch)
    width = src.dtype.lanes
    work = _Walk(src, job.reduced, width)
    if job.is_in_place:
        _combine_runs(job, work, work, job.kept, job.reduced - job.folded, items=2, gap=job.folded)
    else:
        rows = work
        work = _Walk(scratch, job.folded, width)
        _fold_rows_into(job, work, rows)
    stores_then_loads()

    items = job.folded // width
    gap = width
    while items >= _AT_ONCE:
        items //= _AT_ONCE
        if work.is_aligned:
            runs = _Walk(work.tensor, work.outer_step, _AT_ONCE * gap)
            _combine(job, runs, runs, (job.kept, items), items=_AT_ONCE, gap=gap, lanes=width)
            gap *= _AT_ONCE
        else:
            apart = items * width
            _combine(job, work, work, (job.kept, items), items=_AT_ONCE, gap=apart, lanes=width)
        stores_then_loads()
    _reduce_across(job, dst, work, items, gap, width)


def _reduce_down(job: Job, dst: asc.LocalTensor, rows: _Walk, items: int, gap: int) -> None:
    """For each register of columns: halves the rows that are left."""
    for at, mask in registers(job.kept, dst.dtype):
        value = _gathered(job, rows.at(0, 0, at), items, gap, rows.is_aligned, mask)
        _finish(job, value, mask)
        reg.store_align(dst[at:], value, mask)


@asc.vf
def reduce_narrow_columns(
    dst: asc.LocalTensor, src: asc.LocalTensor, scratch: asc.LocalTensor, job: Job
) -> None:
    """Rows of whole blocks, of which two or more fit in a register. They are one flat array."""
    _guard_source(job, src, scratch)
    width = src.dtype.lanes
    source = _Walk(src, 0, width)
    work = _Walk(scratch, 0, width)
    length = job.folded * job.kept
    extra = (job.reduced - job.folded) * job.kept
    _combine_runs(job, work, source, 1, extra, items=2, gap=length)
    if not job.is_in_place:
        _combine_runs(
            job, work.after(extra), source.after(extra), 1, length - extra, items=1, gap=0
        )
    stores_then_loads()

    while length > 2 * job.kept:
        length //= 2
        _combine_runs(job, work, work, 1, length, items=2, gap=length)
        stores_then_loads()
    _reduce_down(job, dst, work, length // job.kept, job.kept)


@asc.vf
def reduce_columns(
    dst: asc.LocalTensor, src: asc.LocalTensor, scratch: asc.LocalTensor, job: Job
) -> None:
    """Rows of whole blocks that fit in a register go by 16s, and all others by halves."""
    _guard_source(job, src, scratch)
    width = src.dtype.lanes
    length = job.kept
    source = _Walk(src, length, width)
    work = _Walk(scratch, length, width)
    extra = job.reduced - job.folded
    _combine_runs(job, work, source, extra, length, items=2, gap=job.folded * length)
    if not job.is_in_place:
        done = extra * length
        copies = job.folded - extra
        _combine_runs(job, work.after(done), source.after(done), copies, length, items=1, gap=0)
    stores_then_loads()

    rows = job.folded
    gap = length
    while rows > _AT_ONCE:
        rows //= _AT_ONCE
        if work.is_aligned and length <= width:
            runs = _Walk(scratch, _AT_ONCE * gap, width)
            _combine_runs(job, runs, runs, rows, length, items=_AT_ONCE, gap=gap)
            gap *= _AT_ONCE
        else:
            _combine_runs(job, work, work, rows, length, items=_AT_ONCE, gap=rows * length)
        stores_then_loads()
    _reduce_down(job, dst, work, rows, gap)
