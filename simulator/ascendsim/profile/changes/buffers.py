"""More buffers, so that the pipes and cores that share them need not take turns."""

from collections import Counter
from collections.abc import Container, Iterator
from itertools import combinations

import numpy as np

from ascendsim.profile import cores
from ascendsim.profile.changes.bench import Bench, Trial, listed, simplest
from ascendsim.profile.changes.ordering import gm_extents
from ascendsim.profile.result import Change, Result
from ascendsim.profile.trace import busy_before, busy_stretches
from ascendsim.timing.plan import Plan
from ascendsim_isa.instructions import Flag, Reason, UnitFlags, Wait
from ascendsim_isa.machine import AIC, AIV, HANDOVERS, UB, Role
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import NO_CAUSE

_MOST_TRIED_ALONE = 3
# For each pipe that fills buffers of a cube core, the copies that more of them would let overlap
# with the cube unit.
_FREED = {Role.LOAD: cores.Role.LOAD, Role.FEED: cores.Role.FEED, Role.CUBE: cores.Role.DRAIN}


def queue_address(buffer: Buffer) -> int:
    return buffer.address - (buffer.slot or 0) * buffer.size_bytes


def buffers_in_queue(bench: Bench, buffer: Buffer) -> int:
    """One line may make several queues, so each starts at a slot 0."""
    made = [x for x in bench.recording.buffers if x.site is buffer.site and x.slot is not None]
    slots = [x.slot or 0 for x in made if queue_address(x) == queue_address(buffer)]
    slots = slots or [x.slot or 0 for x in made if x.family == buffer.family]
    return 1 + max(slots, default=buffer.slot or 0)


def more_buffers_in_ub(bench: Bench) -> Iterator[Trial]:
    """In all the queues that are waited for; and in one alone, if that does nearly as well."""
    shares: Counter[object] = Counter()
    waits: dict[object, Wait] = {}
    seats = bench.recording.group.seats
    plan = bench.slowest.plan
    pairs = zip(plan.tape.instructions, plan.causes, strict=True)
    for wait in dict.fromkeys(x for x, cause in pairs if cause != NO_CAUSE):
        if isinstance(wait, Wait) and seats[wait.pipe.seat].kind is AIV:
            pool = _pool_awaited(wait)
            if pool is not None and not _guards_gm(bench, wait):
                shares[pool] += bench.spent[wait]
                waits.setdefault(pool, wait)
    if not bench.could_gain(sum(shares.values())) or not bench.has_room:
        return
    # The vector cores of a block have the same queues, each in its own UB.
    by_line: dict[object, dict[object, Wait]] = {}
    for pool, _ in shares.most_common():
        subject = waits[pool].subject
        key = (subject.site, subject.family) if isinstance(subject, Buffer) else waits[pool].site
        by_line.setdefault(key, {})[pool] = waits[pool]
    queues = list(by_line.values())
    together = _one_more(bench, queues)
    if not bench.gains(together.cycles) or len(queues) == 1:
        yield together
        return
    alone = [_one_more(bench, [queue]) for queue in queues[:_MOST_TRIED_ALONE]]
    yield from _possible_and_not([*alone, together])


def _guards_gm(bench: Bench, wait: Wait) -> bool:
    """A flag from MTE3 to MTE2 may also keep a load behind the store of what it reads."""
    if not isinstance(wait.subject, Flag) or wait.subject.source.role is not Role.STORE:
        return False
    if wait.subject.target.role is not Role.LOAD:
        return False
    stored = set()
    for extent in gm_extents(bench.slowest.plan, bench.jobs).values():
        if extent.writes:
            stored.add(extent.start)
        elif extent.start in stored:
            return True
    return False


def _possible_and_not(trials: list[Trial]) -> Iterator[Trial]:
    yield from simplest(trial for trial in trials if not trial.is_limit)
    yield from (trial for trial in simplest(trials) if trial.is_limit)


def _one_more(bench: Bench, queues: list[dict[object, Wait]]) -> Trial:
    pools = {pool for queue in queues for pool in queue}
    cycles = bench.cycles(bench.recording.replanned(lambda x: _one_behind(bench, x, pools)))
    waits = [next(iter(queue.values())) for queue in queues]
    additions = []
    needed_bytes = 0
    for wait in waits:
        if isinstance(wait.subject, Buffer):
            buffers = buffers_in_queue(bench, wait.subject) + 1
            additions.append(f"{buffers} buffers in {wait.subject.family}")
            needed_bytes += wait.subject.size_bytes
        elif isinstance(wait.subject, Flag):
            flag = wait.subject
            additions.append(f"one more buffer behind {flag.source.name}_{flag.target.name}")
            needed_bytes += _guarded_bytes(bench, wait)
    overlap = _overlap(bench.result, cores.Role.LOAD, cores.Role.VECTOR)
    opening = f"{overlap}; with {listed(additions)}"
    missing_bytes = needed_bytes - bench.free_bytes(UB.name)
    if missing_bytes > 0:
        opening += f" (for which UB is {missing_bytes} bytes short)"
    subject = waits[0].subject
    site = subject.site if isinstance(subject, Buffer) else waits[0].site
    return Trial(Change.MORE_BUFFERS, site, opening, cycles, is_limit=missing_bytes > 0)


def _guarded_bytes(bench: Bench, wait: Wait) -> int:
    """One tile of each line that copies on a pipe of the flag."""
    assert isinstance(wait.subject, Flag)
    units = (wait.subject.source, wait.subject.target)
    sizes: Counter[object] = Counter()
    for work in bench.recording.calls():
        if work.gm and work.pipe.seat == wait.pipe.seat and work.pipe.unit in units:
            sizes[work.site] = max(sizes[work.site], work.moved_bytes)
    return sizes.total()


def _one_behind(bench: Bench, plan: Plan, pools: Container[object]) -> Plan:
    """With one more buffer, each wait for a free one is for what the previous wait was for."""
    instructions = plan.tape.instructions
    pool_of = {x: _pool_awaited(x) for x in set(instructions) if isinstance(x, Wait)}
    causes = list(plan.causes)
    previous: dict[object, int] = {}
    for position, instruction in enumerate(instructions):
        pool = pool_of.get(instruction) if isinstance(instruction, Wait) else None
        if pool in pools:
            causes[position] = previous.get(pool, NO_CAUSE)
            previous[pool] = plan.causes[position]
    return Plan(plan.tape, plan.shares, causes, bench.device)


def _pool_awaited(wait: Wait) -> object:
    """A key for the set of buffers of which this wait needs a free one, if it needs one."""
    subject = wait.subject
    if wait.reason is Reason.FREE_BUFFER and isinstance(subject, Buffer) and subject.memory is UB:
        return queue_address(subject)
    if isinstance(subject, Flag) and _frees_a_buffer(subject):
        return wait.pipe, subject.source
    return None


def _frees_a_buffer(flag: Flag) -> bool:
    """Such a flag runs against the flow of the data."""
    from_store_to_load = (flag.source.role, flag.target.role) == (Role.STORE, Role.LOAD)
    return from_store_to_load or (flag.target, flag.source) in HANDOVERS


def _overlap(result: Result, copying_role: cores.Role, computing_role: cores.Role) -> str:
    """Says for how much of its time the slowest core with such pipes keeps both busy."""
    such = [core for core in range(result.cores) if result.kind_of(core).has(computing_role)]
    core = max(such, key=lambda core: result.core_spans[core][1])
    kind = result.kind_of(core)
    copying = kind.index_of(copying_role)
    computing = kind.index_of(computing_role)
    copies = result.trace.work_on(core, copying)
    starts, ends = busy_stretches(result.trace.work_on(core, computing))
    both_cycles = np.sum(busy_before(copies, ends) - busy_before(copies, starts))
    start, end = result.core_spans[core]
    share = max(0, both_cycles) / max(1, end - start)
    pipes = f"{result.pipe_label(kind, copying)} and {result.pipe_label(kind, computing)}"
    return f"{pipes} overlap {share:.0%} of the time"


# In a cube core, a wait of the first pipe for the second is a wait for a free buffer. The buffers
# that it guards are those which these pipes fill.
_FILLERS = {
    (Role.LOAD, Role.FEED): {Role.LOAD},
    (Role.FEED, Role.CUBE): {Role.FEED},
    (Role.CUBE, Role.DRAIN): {Role.CUBE},
    (Role.LOAD, Role.CUBE): {Role.LOAD, Role.FEED},
}
_GUARDS = (Reason.FREE_BUFFER, Reason.FLAG, Reason.MUTEX, Reason.UNIT_FLAG)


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


def more_buffers_for_the_cube(bench: Bench) -> Iterator[Trial]:
    """The fewest levels of buffers that give nearly all the gain."""
    if not bench.result.cube_cores or not bench.has_room:
        return
    together = _with_twins(bench, tuple(_FREED))
    if together is None or not bench.gains(together.cycles):
        return
    trials = []
    for count in (1, 2):
        tried = [_with_twins(bench, fillers) for fillers in combinations(_FREED, count)]
        trials += sorted((trial for trial in tried if trial), key=lambda trial: trial.cycles)
        if any(not x.is_limit for x in simplest([*trials, together]) if x is not together):
            break
    yield from _possible_and_not([*trials, together])


def _with_twins(bench: Bench, fillers: tuple[Role, ...]) -> Trial | None:
    """Gives a twin to each buffer of a cube core that one of these pipes fills.

    Twins take turns, so a wait for a free one is for the release before the last. That holds
    whether a queue, a flag, a mutex or unit flags guard it. Returns None if no buffer is reused.
    """
    doubled: set[Role] = set()

    def with_twins(plan: Plan) -> Plan:
        causes = _causes_with_twins(plan, set(fillers), doubled)
        return Plan(plan.tape, plan.shares, causes, bench.device)

    jobs = bench.recording.replanned(with_twins)
    works = [work for work in bench.recording.calls() if work.pipe.unit.role in doubled]
    written = [touch.buffer for work in works for touch in work.touches if touch.writes]
    filled = [buffer for buffer in written if buffer.memory in AIC.memories]
    if not filled:
        return None
    result = bench.result
    names = [x.name for x in AIC.memories if any(buffer.memory is x for buffer in filled)]
    first = next(filler for filler in fillers if filler in doubled)
    overlap = _overlap(result, _FREED[first], cores.Role.CUBE)
    opening = f"{overlap}; with twice the buffers in {listed(names)}"
    missing = {name: result.used_bytes(name) - bench.free_bytes(name) for name in names}
    shortages = [f"{name} is {size} bytes short" for name, size in missing.items() if size > 0]
    if shortages:
        opening += f" (for which {listed(shortages)})"
    cycles = bench.cycles(jobs)
    return Trial(Change.MORE_BUFFERS, filled[0].site, opening, cycles, is_limit=bool(shortages))
