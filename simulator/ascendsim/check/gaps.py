"""Why a kernel left some bytes of a buffer unwritten. Worked out only for an error.

The cure depends on the cause. Filling the buffer first silences the check, which is right for an
accumulator and leaves a wrong result in every other case.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ascendsim.execute.vector.binding import analysis_of
from ascendsim.execute.vector.reach import Reach
from ascendsim_isa.errors import byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import MASK, DataType
from ascendsim_isa.instructions import Instruction, VectorCall, Work
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site
from ascendsim_isa.transfers import Copy
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Program, Step, walk

# How far back to look for the writes to a buffer.
_MOST_INSTRUCTIONS = 2000


class Diagnosis(NamedTuple):
    cause: str
    fix: str
    places: tuple[tuple[str, Site], ...] = ()


NEVER_WRITTEN = Diagnosis(
    "nothing has written them; fresh buffers are not zero",
    "if this is an accumulator, give it its starting value (asc.duplicate). If not, the copy or "
    "call that should fill it is missing, or goes to another buffer.",
)


class _Write(NamedTuple):
    """`reach` is the store that did it, if `instruction` is a vector function."""

    instruction: Instruction
    part: Footprint
    reach: Reach | None = None


def diagnose(address: int, buffer: Buffer, earlier: Sequence[Instruction]) -> Diagnosis:
    """`earlier` holds what was issued between the buffer's allocation and the read."""
    writes: list[_Write] = []  # The latest first.
    for instruction in reversed(earlier[-_MOST_INSTRUCTIONS:]):
        writes += _writes_of(instruction, buffer)
    writes = [write for write in writes if not write.part.within(address, address + 1).any()]
    for write in writes:
        diagnosis = _wrong_mask(write, address) or _between_bursts(write, address)
        if diagnosis:
            return diagnosis
    if not writes:
        return NEVER_WRITTEN
    nearest = min(writes, key=lambda write: _distance(write.part, address))
    span = byte_range(nearest.part.start - buffer.address, nearest.part.end - buffer.address)
    gaps = "" if nearest.part.used is None else ", with gaps"
    return Diagnosis(
        f"nothing has written them; the nearest write covers {span}{gaps}",
        "make the write and the use agree: compare their counts, masks, offsets and strides. A "
        "filler is right only where it cannot change the result, as 0 in a sum.",
        (("written", _site_of(nearest)),),
    )


def _site_of(write: _Write) -> Site:
    """Within a user's vector function, that of the store itself."""
    call = write.instruction
    if write.reach and isinstance(call, VectorCall) and not call.program.library:
        return write.reach.node.step.site or call.site
    return call.site


def rows_taken_apart(copy: Copy) -> Diagnosis:
    """For a copy to GM whose rows are not where the kernel put them."""
    length, pitch = copy.gm.length, copy.pitch
    return Diagnosis(
        f"this copy takes bursts of {length} bytes that start {pitch} bytes apart in UB, and the "
        "data does not fill its rows at that pitch",
        "on the UB side every burst starts on the 32-byte grid, and strides count 32-byte blocks. "
        f"If the rows came into UB {pitch} bytes apart, compute on each at that pitch, or on all "
        f"{copy.gm.number * pitch} bytes. If they lie dense, copy them out with a UB stride of 0 "
        "and PaddingMode.Compact.",
    )


def _distance(part: Footprint, address: int) -> int:
    return max(part.start - address, address - part.end, 0)


def _writes_of(instruction: Instruction, buffer: Buffer) -> list[_Write]:
    writes = []
    if isinstance(instruction, VectorCall):
        if any(operand.site == buffer.site for operand in instruction.buffers):
            writes = _stores_of(instruction)
    elif isinstance(instruction, Work):
        writes = [_Write(instruction, x.footprint) for x in instruction.touches if x.writes]
    whole = Footprint(buffer.address, buffer.address + buffer.size_bytes)
    return [write for write in writes if write.part.shared(whole)]


def _stores_of(call: VectorCall) -> list[_Write]:
    stores = []
    for reach in analysis_of(call).reaches:
        if reach.writes and not reach.indexed:
            address, _ = reach.span_in(call)
            stores.append(_Write(call, reach.footprint.shifted(address), reach))
    return stores


def _between_bursts(write: _Write, address: int) -> Diagnosis | None:
    copy = write.instruction
    if not isinstance(copy, Copy) or not write.part.start <= address < write.part.end:
        return None
    length, pitch = copy.gm.length, copy.pitch
    return Diagnosis(
        f"they lie between the bursts of a copy, which are {length} bytes long and start "
        f"{pitch} bytes apart in UB",
        f"step through the rows at that pitch and use {length} bytes of each, or correct the "
        "copy's stride, which counts 32-byte blocks in UB.",
        (("written", copy.site),),
    )


def _wrong_mask(write: _Write, address: int) -> Diagnosis | None:
    call, reach = write.instruction, write.reach
    if reach is None or reach.node.pattern.gate is None:
        return None
    assert isinstance(call, VectorCall)
    step = reach.node.step
    base, _ = reach.span_in(call)
    low, high = reach.offset.extremes(reach.node.trips)
    if call.program.library or not low <= address - base < high + step.mode.span_bytes:
        return None
    made_for = _mask_type(call.program, step)
    lane_bits = 8 * reach.node.pattern.gate.step
    if made_for is None or 8 * made_for.sizeof() == lane_bits:
        return None
    return Diagnosis(
        f"a store of {lane_bits}-bit lanes skips them, because its mask was made for {made_for}",
        f"make the mask for a {lane_bits}-bit type, here and in the steps that compute the value. "
        "Narrow results that sit in wide lanes need a PACK store.",
        (("stored", step.site or call.site),),
    )


def _mask_type(program: Program, store: Step) -> DataType | None:
    """The type whose lanes the mask of a store was made for, if it has one."""
    types: dict[int, DataType] = {}
    for step, _ in walk(program.body):
        if step is store:
            break
        if not step.dsts or step.dsts[0].dtype is not MASK:
            continue
        sources = [types[x.number] for x in step.reads if x.number in types]
        if step.op is ops.CREATE_MASK:
            sources.append(step.mode[0])
        elif step.srcs and step.srcs[0].dtype is not MASK:
            sources.append(step.srcs[0].dtype)
        types.pop(step.dsts[0].number, None)
        if sources:
            types[step.dsts[0].number] = max(sources, key=lambda dtype: dtype.sizeof())
    assert store.mask is not None
    return types.get(store.mask.number)
