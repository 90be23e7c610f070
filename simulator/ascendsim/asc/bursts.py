"""What all copies have in common: runs of bytes, a route, and a place in GM."""

from typing import NamedTuple

from ascendsim.asc.arguments import UINT16_MAX, whole
from ascendsim.asc.tensors import GlobalTensor
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.instructions import GmSide, Work
from ascendsim_isa.machine import L0A, L0B, L0C, ROUTES, Memory, Worker
from ascendsim_isa.places import Buffer
from ascendsim_isa.transfers import Padding

MOST_BURSTS = 4095
USE_EXT = "use data_copy_pad with DataCopyExtParams, whose fields are wider, or split the copy."


class Bursts(NamedTuple):
    """`number` runs of `length` bytes, with the distance from start to start on each side."""

    number: int
    length: int
    dst_pitch: int
    src_pitch: int
    padding: Padding | None = None


def bursts_of(sizes: int | tuple[int, ...], dtype: DataType) -> Bursts:
    """For a count of elements, or for the fields of a DataCopyParams."""
    if isinstance(sizes, int):
        return _elements(sizes, dtype)
    return _blocks(*sizes)


def _blocks(block_count: int, block_len: int, src_stride: int, dst_stride: int) -> Bursts:
    number = whole(block_count, "block_count", MOST_BURSTS)
    length = whole(block_len, "block_len", UINT16_MAX, fix=USE_EXT) * BLOCK_BYTES
    src_gap = whole(src_stride, "src_stride", UINT16_MAX, fix=USE_EXT) * BLOCK_BYTES
    dst_gap = whole(dst_stride, "dst_stride", UINT16_MAX, fix=USE_EXT) * BLOCK_BYTES
    return Bursts(number, length, length + dst_gap, length + src_gap)


def _elements(count: int, dtype: DataType) -> Bursts:
    asked = whole(count, "count") * dtype.bits // 8
    length = asked - asked % BLOCK_BYTES
    if length != asked and current().checks:
        raise KernelError(
            "alignment",
            f"data_copy is asked for {asked} bytes and moves {length}: the last "
            f"{(asked - length) * 8 // dtype.bits} elements would be dropped",
            rule="data_copy rounds its length down to a multiple of 32 bytes.",
            fix="use data_copy_pad, which moves any number of elements.",
        )
    return Bursts(1, length, length, length)


def route(source: Memory, target: Memory) -> Worker:
    """Who copies plain bursts from one to the other."""
    ends = f"from {source.name} to {target.name}"
    if (source, target) not in ROUTES:
        onward = [to.name for start, to in ROUTES if start is source]
        inward = [start.name for start, to in ROUTES if to is target]
        raise KernelError(
            "argument",
            f"the 950 has no copy {ends}",
            rule=f"{source.name} can be copied to {', '.join(onward) or 'nothing'}; {target.name} "
            f"can be filled from {', '.join(inward) or 'nothing'}.",
        )
    if source is L0C:
        raise KernelError("argument", f"plain bursts cannot go {ends}", fix="use asc.fixpipe.")
    if target in (L0A, L0B):
        raise KernelError("argument", f"plain bursts cannot go {ends}", fix="use asc.load_data.")
    return ROUTES[source, target]


def require_on_the_grid(buffer: Buffer, address: int) -> None:
    memory = buffer.memory
    if address % memory.alignment_bytes == 0:
        return
    summary = f"byte offset {address - buffer.address} of {buffer.name} is not a multiple of 32"
    if buffer.address % memory.alignment_bytes:
        summary = f"{buffer.name} itself starts off the 32-byte grid of {memory.name}"
    raise KernelError(
        "alignment",
        summary,
        rule=f"the {memory.name} side of a copy starts on the 32-byte grid; the GM side need not.",
        fix=f"round each row or slice in {memory.name} up to 32 bytes.",
    )


def issue_with_gm(core: Core, made: tuple[Work, int] | None, far: GlobalTensor) -> None:
    """`made` is the work, and how far it reaches in GM; or None, if there is nothing to do."""
    if made is None:
        return
    work, reach_bytes = made
    end = far.offset + reach_bytes
    if end > far.end and (core.checks or end > far.array.size_bytes):
        assert work.gm is not None
        span = (far.offset, end, far.end)
        fix = _way_to_stay_inside(work.gm, far.offset, far.end)
        raise outside(work.name, work.gm.writes, f"{far.array.name} in GM", span, fix)
    core.issue_work(work, far.offset)


def _way_to_stay_inside(side: GmSide, start: int, limit: int) -> str:
    if start >= limit:
        return "the copy starts past the end: look at its offset, and at the bounds of the loop."
    fix = "on the last tile, copy only what is left."
    if side.number > 1:
        fix += (
            f" If this is a whole tile, look at its offset and its pitch: it has {side.number} "
            f"runs of {side.length} bytes in GM, which start {side.pitch} bytes apart."
        )
    return fix


def outside(
    call: str, writes: bool, name: str, span: tuple[int, int, int], fix: str
) -> KernelError:
    start, end, limit = span
    verb = "writes" if writes else "reads"
    return KernelError(
        "bounds",
        f"{call} {verb} {byte_range(start, end)} of {name}, and the tensor has "
        f"{byte_range(0, limit)}: it needs {end - start} bytes from there, and has "
        f"{max(0, limit - start)}",
        rule="a copy stays inside both tensors. Buffer sizes are in bytes, counts in elements.",
        fix=fix,
    )
