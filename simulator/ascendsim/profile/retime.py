"""Times a recorded launch again with one thing changed, so that advice can state its gain."""

from collections.abc import Callable
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.l2 import Held
from ascendsim.timing.plan import Job, Plan
from ascendsim.timing.replay import replay
from ascendsim_isa.instructions import Flag, Reason, Wait
from ascendsim_isa.machine import HANDOVERS, Role
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import NO_CAUSE


class Recording(NamedTuple):
    """The instructions of a launch: what it takes to time it again."""

    blocks: list[Job]
    gm_bytes: int
    buffers: list[Buffer]  # Each with its offset in its memory for an address.
    warnings: tuple[str, ...]  # Each with its file name and line.
    vf_fusion: bool
    held: list[Held] | None = None  # What earlier launches left in L2, if that is kept.

    @property
    def plans(self) -> list[Plan]:
        return list(dict.fromkeys(block.plan for block in self.blocks))

    def replanned(self, change: Callable[[Plan], Plan]) -> list[Job]:
        changed = {plan: change(plan) for plan in self.plans}
        return [Job(changed[plan], operands) for plan, operands in self.blocks]


class Queue(NamedTuple):
    name: str
    buffers: int
    buffer_bytes: int


class MoreBuffers(NamedTuple):
    cycles: int
    queues: list[Queue]  # Those that grew. It is empty if flags guard all the reused buffers.


def _cycles(
    recording: Recording, device: Device, warm: bool, change: Callable[[Plan], Plan]
) -> int:
    blocks = recording.replanned(change)
    return replay(blocks, device, recording.gm_bytes, warm, recording.held).cycles


def cycles_on(recording: Recording, device: Device, warm: bool) -> int:
    """On a device with the same vector unit."""

    def for_the_device(plan: Plan) -> Plan:
        return Plan(plan.tape, plan.shares, plan.causes, device)

    return _cycles(recording, device, warm, for_the_device)


def with_half_the_vector_time(recording: Recording, device: Device, warm: bool) -> int:
    def halved(plan: Plan) -> Plan:
        shares = {at: share._replace(cycles=share.cycles / 2) for at, share in plan.shares.items()}
        return Plan(plan.tape, shares, plan.causes, device)

    return _cycles(recording, device, warm, halved)


def with_one_more_buffer(recording: Recording, device: Device, warm: bool) -> MoreBuffers | None:
    """With one more buffer, each wait for a free one is for what the previous wait was for.

    Returns None if no buffer is used twice.
    """
    reused: dict[object, object] = {}  # For each pool, a buffer or flag that stands for it.

    def one_behind(plan: Plan) -> Plan:
        causes = list(plan.causes)
        previous: dict[object, int] = {}
        for position, wait in enumerate(plan.tape.instructions):
            pool = _pool_awaited(wait) if isinstance(wait, Wait) else None
            if isinstance(wait, Wait) and pool is not None:
                causes[position] = previous.get(pool, NO_CAUSE)
                previous[pool] = plan.causes[position]
                if plan.causes[position] != NO_CAUSE:
                    reused[pool] = wait.subject
        return Plan(plan.tape, plan.shares, causes, device)

    blocks = recording.replanned(one_behind)
    if not reused:
        return None
    queues = [_queue_of(x, recording) for x in reused.values() if isinstance(x, Buffer)]
    timing = replay(blocks, device, recording.gm_bytes, warm, recording.held)
    return MoreBuffers(timing.cycles, queues)


def _pool_awaited(wait: Wait) -> object:
    """A key for the set of buffers of which this wait needs a free one, if it needs one."""
    subject = wait.subject
    if wait.reason is Reason.FREE_BUFFER and isinstance(subject, Buffer):
        return subject.address - (subject.slot or 0) * subject.size_bytes
    if isinstance(subject, Flag) and _frees_a_buffer(subject):
        return wait.pipe, subject.source
    return None


def _frees_a_buffer(flag: Flag) -> bool:
    """Such a flag runs against the flow of the data."""
    from_store_to_load = (flag.source.role, flag.target.role) == (Role.STORE, Role.LOAD)
    return from_store_to_load or (flag.target, flag.source) in HANDOVERS


def _queue_of(buffer: Buffer, recording: Recording) -> Queue:
    siblings = [x for x in recording.buffers if x.site is buffer.site and x.family == buffer.family]
    return Queue(buffer.family, len(siblings), buffer.size_bytes)
