"""Times a recorded launch again with one thing changed, so that advice can state its gain.

A replay overwrites the times in the records, so take the trace first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.execute.core import Flag
from ascendsim.timing.replay import replay
from ascendsim_isa.instructions import MTE2, MTE3, Buffer, Instruction, V, VectorCall, Wait

# A flag from the first pipe to the second says that a buffer may be filled again.
_FREEING_FLAGS = {(V, MTE2), (MTE3, V), (MTE3, MTE2)}

# New values for one attribute of some instructions.
_Values = dict[Instruction, object]


class Recording(NamedTuple):
    """The instructions of a launch: what it takes to time it again."""

    streams: list[list[Instruction]]
    gm_bytes: int
    buffers: list[Buffer]
    warnings: tuple[str, ...]  # Each with its file name and line.


class Queue(NamedTuple):
    name: str
    buffers: int
    buffer_bytes: int


class MoreBuffers(NamedTuple):
    cycles: int
    queues: list[Queue]  # Those that grew. It is empty if flags guard all the reused buffers.


def cycles_on(recording: Recording, device: Device, warm: bool) -> int:
    return replay(recording.streams, device, recording.gm_bytes, warm, again=True).cycles


def with_half_the_vector_time(recording: Recording, device: Device, warm: bool) -> int:
    halved: _Values = {}
    for stream in recording.streams:
        for call in stream:
            if isinstance(call, VectorCall):
                halved[call] = call.timing._replace(cycles=call.timing.cycles / 2)
    with _changed("timing", halved):
        return cycles_on(recording, device, warm)


def with_one_more_buffer(recording: Recording, device: Device, warm: bool) -> MoreBuffers | None:
    """With one more buffer, each wait for a free one is for what the previous wait was for.

    Returns None if no buffer is used twice.
    """
    signals: _Values = {}
    reused: dict[object, object] = {}  # For each pool, a buffer or flag that stands for it.
    for stream in recording.streams:
        previous: dict[object, Instruction | None] = {}
        for wait in stream:
            if not isinstance(wait, Wait):
                continue
            pool = _pool_awaited(wait)
            if pool is None:
                continue
            signals[wait] = previous.get(pool)
            previous[pool] = wait.signal
            if wait.signal:
                reused[pool] = wait.subject
    if not reused:
        return None
    queues = [_queue_of(x, recording) for x in reused.values() if isinstance(x, Buffer)]
    with _changed("signal", signals):
        return MoreBuffers(cycles_on(recording, device, warm), queues)


def _pool_awaited(wait: Wait) -> object:
    """A key for the set of buffers of which this wait needs a free one, if it needs one."""
    subject = wait.subject
    if wait.name == "alloc_tensor":
        return subject.address - subject.slot * subject.size_bytes
    if isinstance(subject, Flag) and (subject.source, subject.target) in _FREEING_FLAGS:
        return subject.source, subject.target
    return None


def _queue_of(buffer: Buffer, recording: Recording) -> Queue:
    siblings = [x for x in recording.buffers if x.site == buffer.site and x.family == buffer.family]
    return Queue(buffer.family, len(siblings), buffer.size_bytes)


@contextmanager
def _changed(attribute: str, values: _Values) -> Iterator[None]:
    before = {instruction: getattr(instruction, attribute) for instruction in values}
    try:
        for instruction, value in values.items():
            setattr(instruction, attribute, value)
        yield
    finally:
        for instruction, value in before.items():
            setattr(instruction, attribute, value)
