"""Times a recorded launch again with one thing changed, so that advice can state its gain."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.l2 import Held
from ascendsim.timing.plan import Job, Plan
from ascendsim.timing.replay import replay
from ascendsim_isa.groups import Group
from ascendsim_isa.instructions import Flag, Reason, UnitFlags, Wait, Work
from ascendsim_isa.machine import AIC, AIV, HANDOVERS, UB, Role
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

    @property
    def group(self) -> Group:
        return self.blocks[0].plan.tape.group

    def calls(self) -> Counter[Work]:
        """How often each piece of work was issued, by all blocks together."""
        total: Counter[Work] = Counter()
        for plan, blocks in Counter(block.plan for block in self.blocks).items():
            for work, count in Counter(plan.tape.works).items():
                total[work] += blocks * count
        return total

    def mean_copy_bytes(self) -> int:
        """Of the copies to and from GM; 0 if there is none."""
        copies = 0
        copied_bytes = 0
        for work, calls in self.calls().items():
            if work.gm and work.moved_bytes:
                copies += calls
                copied_bytes += calls * work.moved_bytes
        return copied_bytes // (copies or 1)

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
    """With one more buffer in UB, each wait for a free one is for what the previous wait was for.

    Returns None if no buffer is used twice.
    """
    # By seat and then by pool, a buffer or flag that stands for the pool.
    reused: dict[int, dict[object, object]] = {}

    def one_behind(plan: Plan) -> Plan:
        causes = list(plan.causes)
        previous: dict[object, int] = {}
        for position, wait in enumerate(plan.tape.instructions):
            if not isinstance(wait, Wait) or plan.tape.group.seats[wait.pipe.seat].kind is not AIV:
                continue
            pool = _pool_awaited(wait)
            if pool is not None:
                causes[position] = previous.get(pool, NO_CAUSE)
                previous[pool] = plan.causes[position]
                if plan.causes[position] != NO_CAUSE:
                    reused.setdefault(wait.pipe.seat, {})[pool] = wait.subject
        return Plan(plan.tape, plan.shares, causes, device)

    blocks = recording.replanned(one_behind)
    if not reused:
        return None
    # The vector cores of a block mostly have the same queues, each in its own UB.
    subjects = max(reused.values(), key=len).values()
    queues = [_queue_of(x, recording) for x in subjects if isinstance(x, Buffer)]
    timing = replay(blocks, device, recording.gm_bytes, warm, recording.held)
    return MoreBuffers(timing.cycles, queues)


def _pool_awaited(wait: Wait) -> object:
    """A key for the set of buffers of which this wait needs a free one, if it needs one."""
    subject = wait.subject
    if wait.reason is Reason.FREE_BUFFER and isinstance(subject, Buffer) and subject.memory is UB:
        return subject.address - (subject.slot or 0) * subject.size_bytes
    if isinstance(subject, Flag) and _frees_a_buffer(subject):
        return wait.pipe, subject.source
    return None


def _frees_a_buffer(flag: Flag) -> bool:
    """Such a flag runs against the flow of the data."""
    from_store_to_load = (flag.source.role, flag.target.role) == (Role.STORE, Role.LOAD)
    return from_store_to_load or (flag.target, flag.source) in HANDOVERS


def _queue_of(buffer: Buffer, recording: Recording) -> Queue:
    siblings = [x for x in recording.buffers if x.site == buffer.site and x.family == buffer.family]
    return Queue(buffer.family, len(siblings), buffer.size_bytes)


# In a cube core, a wait of the first pipe for the second is a wait for a free buffer. The buffers
# that it guards are those which these pipes fill.
_FILLERS = {
    (Role.LOAD, Role.FEED): {Role.LOAD},
    (Role.FEED, Role.CUBE): {Role.FEED},
    (Role.CUBE, Role.DRAIN): {Role.CUBE},
    (Role.LOAD, Role.CUBE): {Role.LOAD, Role.FEED},
}
_GUARDS = (Reason.FREE_BUFFER, Reason.FLAG, Reason.MUTEX, Reason.UNIT_FLAG)


class TwiceTheBuffers(NamedTuple):
    cycles: int
    memories: set[str]  # The names of those in which the buffers lie.


def with_twice_the_buffers(
    recording: Recording, device: Device, warm: bool, fillers: set[Role]
) -> TwiceTheBuffers | None:
    """Gives a twin to each buffer of a cube core that one of these pipes fills.

    Twins take turns, so a wait for a free one is for the release before the last. That holds
    whether a queue, a flag, a mutex or unit flags guard it. Returns None if no buffer is reused.
    """
    doubled: set[Role] = set()
    causes = {plan: _causes_with_twins(plan, fillers, doubled) for plan in recording.plans}
    if not doubled:
        return None

    def with_twins(plan: Plan) -> Plan:
        return Plan(plan.tape, plan.shares, causes[plan], device)

    memories: set[str] = set()
    for work in recording.calls():
        if work.pipe.unit.role in doubled:
            written = [touch.buffer.memory for touch in work.touches if touch.writes]
            memories.update(memory.name for memory in written if memory in AIC.memories)
    return TwiceTheBuffers(_cycles(recording, device, warm, with_twins), memories)


def _causes_with_twins(plan: Plan, fillers: set[Role], doubled: set[Role]) -> list[int]:
    """Adds to `doubled` those of the `fillers` that do wait for a buffer."""
    instructions = plan.tape.instructions
    causes = list(plan.causes)
    releases: dict[object, tuple[int, int]] = {}  # By guard: the one before the last, and the last.
    for position, (wait, cause) in enumerate(zip(instructions, plan.causes, strict=True)):
        if cause == NO_CAUSE or not isinstance(wait, Wait) or wait.reason not in _GUARDS:
            continue
        guarded = _FILLERS.get((wait.pipe.unit.role, instructions[cause].pipe.unit.role))
        if guarded is None or not guarded <= fillers:
            continue
        doubled |= guarded
        guard = _guard_of(wait)
        earlier, last = releases.get(guard, (NO_CAUSE, NO_CAUSE))
        if cause != last:  # Under unit flags, all the Mmads of one sum wait for the same release.
            earlier = last
            releases[guard] = (earlier, cause)
        causes[position] = earlier
    return causes


def _guard_of(wait: Wait) -> object:
    if isinstance(wait.subject, UnitFlags):
        units = wait.subject.units
        return units & -units  # The lowest: a ragged tile has fewer units, from the same one on.
    return wait.pipe, wait.channel
