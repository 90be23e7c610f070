"""gather_mask: packs the elements that a pattern keeps."""

import sys
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ascendsim.asc import reg
from ascendsim.asc.arguments import (
    UINT16_MAX,
    flag,
    of_type,
    require_dtype,
    require_operand_dtype,
    require_same_dtype,
    whole,
)
from ascendsim.asc.calls.places import place, timed_as, vector_pipe
from ascendsim.asc.params import Record
from ascendsim.asc.reg.bytecode import drops_result
from ascendsim.asc.reg.function import reserved_tensor
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.run_time import as_the_kernel_sees
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.opaque import BECAUSE, Opaque, Unknown
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint, strided
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import Touch
from ascendsim_isa.machine import S, V
from ascendsim_isa.rearranging.compaction import Compaction, FixedCompaction, require_legal_picks
from ascendsim_isa.rearranging.work import Cost, Place
from ascendsim_isa.sizes import ceil_div
from ascendsim_isa.source import Site, here
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector.rules import ANY, of_width

_CALL = "gather_mask"
_KEEP_ALL = 7
# The elements that each numbered pattern keeps.
_PATTERNS = {
    1: slice(0, None, 2),
    2: slice(1, None, 2),
    3: slice(0, None, 4),
    4: slice(1, None, 4),
    5: slice(2, None, 4),
    6: slice(3, None, 4),
    _KEEP_ALL: slice(None),
}
_MOST_ELEMENTS = 1 << 21
_COUNT_BYTES = 4


class GatherMaskMode(IntEnum, metaclass=Listing):
    """The only mode of gather_mask."""

    DEFAULT = 0


class GatherMaskParams(Record):
    """Strides count blocks of 32 bytes. That of src1 moves a pattern tensor on."""

    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


class _Walk(NamedTuple):
    """`elements` is None where each repeat looks at one register."""

    elements: int | None
    block_stride: int
    repeats: int
    repeat_stride: int
    pattern_stride: int


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Packs the elements that the pattern keeps into dst, and returns their number.

    Each repeat looks at 256 bytes; or with reduce_mode, at `mask` elements. Patterns 1 and 2 keep
    the first or second of each two, 3 to 6 one of each four, and 7 all. A tensor has a bit for
    each. A kernel that takes the number makes the scalar pipe wait for it.
    """
    core = current()
    site = here()
    of_type(gather_mask_mode, GatherMaskMode, "gather_mask_mode")
    elements = whole(mask, "mask") if flag(reduce_mode, "reduce_mode") else None
    of_type(params, GatherMaskParams, "params")
    walk = _Walk(
        elements,
        params.src0_block_stride,
        params.repeat_times,
        params.src0_repeat_stride,
        params.src1_repeat_stride,
    )
    key = site, place("dst", dst), place("src0", src0), walk
    if isinstance(src1_pattern, LocalTensor):
        work = core.interned[_by_bits, *key, place("src1_pattern", src1_pattern)]
    else:
        pattern = whole(src1_pattern, "src1_pattern", _KEEP_ALL, 1)
        work = core.interned[_by_number, *key, pattern]
        if pattern != _KEEP_ALL and src0.dtype.bits > 8:
            core.vector_mask = site
    core.issue_work(work, ())

    # A compiler drops the read of a count that nothing takes, and with it the wait.
    caller = sys._getframe(1)
    is_taken = not drops_result(caller.f_code, caller.f_lasti)
    if work is None:
        return as_the_kernel_sees(0, t.int64)
    if is_taken:
        core.order(V, S, _CALL, site)
    if isinstance(work, FixedCompaction):
        return as_the_kernel_sees(work.picks.size, t.int64)
    if not is_taken:
        return BECAUSE[Unknown.COMPUTED]
    size_bytes = reserved_tensor("AR", t.uint32).get_value(0)
    if isinstance(size_bytes, Opaque):
        return size_bytes
    return as_the_kernel_sees(int(size_bytes) // src0.dtype.sizeof(), t.int64)


def _candidates(dst: Place, src: Place, walk: _Walk) -> Array:
    """The elements that each repeat looks at, numbered from the start of the core's memories."""
    require_same_dtype(_CALL, (dst.dtype, src.dtype))
    require_dtype(_CALL, src.dtype, of_width(ANY, 8, 16, 32))
    whole(walk.block_stride, "src0_block_stride", 255)
    whole(walk.repeats, "repeat_times", UINT16_MAX)
    whole(walk.repeat_stride, "src0_repeat_stride", UINT16_MAX)
    whole(walk.pattern_stride, "src1_repeat_stride", 255)
    elements = src.dtype.lanes if walk.elements is None else walk.elements
    if elements * max(1, walk.repeats) > _MOST_ELEMENTS:
        raise KernelError(
            "capacity",
            f"{_CALL} looks at {elements} elements in each of {walk.repeats} repeats",
            rule=f"a call may look at {_MOST_ELEMENTS} elements.",
        )
    size = src.dtype.sizeof()
    per_block = BLOCK_BYTES // size
    blocks, within = np.divmod(np.arange(elements), per_block)
    first_repeat = src.address // size + blocks * walk.block_stride * per_block + within
    distances = np.arange(walk.repeats) * walk.repeat_stride * per_block
    candidates: Array = np.add.outer(distances, first_repeat)
    return candidates


def _loop(walk: _Walk, keeps_all: bool, dst: Pointer, src: Pointer, *bits: Pointer) -> None:
    """The vendor's instructions."""
    dtype = src.dtype
    elements = dtype.lanes if walk.elements is None else walk.elements
    pattern = reg.create_mask(dtype)
    active = reg.create_mask(dtype)
    kept = reg.MaskReg()
    value = reg.RegTensor(dtype)
    stream = reg.UnalignReg()
    for repeat in hardware_range(walk.repeats):
        left = reg.counter(elements)
        for trip in hardware_range(ceil_div(elements, dtype.lanes)):
            if walk.elements is not None:
                active = reg.update_mask(dtype, left)
            blocks = repeat * walk.repeat_stride + trip * t.BLOCKS_PER_REGISTER * walk.block_stride
            at = src.plus_bytes(blocks * BLOCK_BYTES)
            reg.load_align(value, at, block_stride=walk.block_stride, mask=active)
            for tensor in bits:
                reg.load_align(pattern, tensor)
            if not keeps_all or walk.elements is not None:
                reg.bitwise_and(kept, pattern, active, active)
                reg.squeeze(value, value, kept)
            reg.store_unalign(dst, value, stream, dtype.lanes)
    reg.store_unalign_post(dst, stream)


def _cost(pipe: Pipe, site: Site, walk: _Walk, keeps_all: bool, *places: Place) -> Cost:
    return Cost(function=timed_as(_CALL, pipe, site, _loop, (walk, keeps_all), *places), calls=1)


def _reading(src: Place, elements: Array) -> tuple[Touch, ...]:
    size = src.dtype.sizeof()
    starts = elements * size
    part = Footprint.of_elements(starts[starts < src.end], size)
    return () if part is None else (Touch(src.buffer, part, False),)


def _by_number(
    site: Site, dst: Place, src: Place, walk: _Walk, pattern: int
) -> FixedCompaction | None:
    pipe = vector_pipe(_CALL, dst, src)
    if pipe is None:
        return None
    picks = _candidates(dst, src, walk)[:, _PATTERNS[pattern]].ravel()
    if not picks.size:
        return None
    require_legal_picks(site, dst, src, picks)
    written = dst.touch(_CALL, site, picks.size * dst.dtype.sizeof(), writes=True)
    cost = _cost(pipe, site, walk, pattern == _KEEP_ALL, dst, src)
    read = _reading(src, picks)
    return FixedCompaction(pipe, _CALL, site, None, read, (written,), (), cost, dst, picks)


def _by_bits(site: Site, dst: Place, src: Place, walk: _Walk, bits: Place) -> Compaction | None:
    pipe = vector_pipe(_CALL, dst, src, bits)
    if pipe is None:
        return None
    candidates = _candidates(dst, src, walk)
    unsigned = t.unsigned_like(src.dtype)
    require_operand_dtype(_CALL, src.dtype, "src1_pattern", bits.dtype, (unsigned,))
    if not candidates.size:
        return None
    repeat_bytes = ceil_div(candidates.shape[1], 8)
    pitch = walk.pattern_stride * BLOCK_BYTES
    part = strided(bits.address, walk.repeats, repeat_bytes, pitch)
    bits.require_inside(_CALL, site, part.end, writes=False)
    addresses = bits.address + np.add.outer(np.arange(walk.repeats) * pitch, range(repeat_bytes))

    read = (*_reading(src, candidates), Touch(bits.buffer, part, False))
    register = place("AR", reserved_tensor("AR", t.uint32))
    written = (register.touch(_CALL, site, _COUNT_BYTES, writes=True),)
    cost = _cost(pipe, site, walk, False, dst, src, bits)
    most_bytes = candidates.size * src.dtype.sizeof()
    return Compaction(
        pipe,
        _CALL,
        site,
        None,
        read=read,
        written=written,
        scratch=(),
        cost=cost,
        dst=dst,
        most_bytes=most_bytes,
        src=src,
        candidates=candidates,
        pattern=bits.buffer,
        pattern_bytes=addresses,
    )
