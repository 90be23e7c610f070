"""Which queue a buffer belongs to, and where the kernel's text makes it."""

from typing import NamedTuple

from ascendsim.profile.changes.bench import Bench
from ascendsim.profile.changes.source import SourceLine, line_of
from ascendsim_isa.places import Buffer


class Origin(NamedTuple):
    line: SourceLine
    name: str


def queue_address(buffer: Buffer) -> int:
    return buffer.address - (buffer.slot or 0) * buffer.size_bytes


def _queue_in_the_map(bench: Bench, buffer: Buffer) -> list[Buffer]:
    """The map has offsets, so it serves both vector cores of a block."""
    memories = [seat[buffer.memory] for seat in bench.space.ranges]
    start = next(memory.start for memory in memories if buffer.address in memory)
    made = [x for x in bench.recording.buffers if x.site is buffer.site]
    made = [x for x in made if x.memory is buffer.memory]
    return [x for x in made if queue_address(x) == queue_address(buffer) - start]


def buffers_in_queue(bench: Bench, buffer: Buffer) -> int:
    return 1 + max(x.slot or 0 for x in (buffer, *_queue_in_the_map(bench, buffer)))


def origin_of(bench: Bench, buffer: Buffer) -> Origin:
    """Where a function makes a queue for each of its calls, the k-th is that of the k-th call."""
    name = buffer.given_name or bench.source.buffer_name(buffer.site) or buffer.family
    own = Origin(line_of(buffer.site), name)
    siblings = [x for x in bench.recording.buffers if x.site is buffer.site and not x.slot]
    first = [x for x in _queue_in_the_map(bench, buffer) if not x.slot]
    if not first:
        return own
    number = siblings.index(first[0])
    callers = bench.source.callers(buffer.site)
    varies = bench.source.varies_the_count_of_buffers(buffer.site)
    is_wrapper = bench.source.is_in_a_wrapper(buffer.site) and (varies or buffer.slot is None)
    if is_wrapper and len(callers) == len(siblings):
        caller = callers[number]
        return Origin(caller.line, buffer.given_name or caller.variable or name)
    if varies and sum(x.family == buffer.family for x in siblings) > 1:
        return own._replace(name=f"{name} number {number + 1}")
    return own
