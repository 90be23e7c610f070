"""More buffers, so that the pipes and cores that share them need not take turns."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from itertools import combinations
from typing import TypeVar

import numpy as np

from ascendsim.profile import cores
from ascendsim.profile.changes.bench import WORTH_SAYING, Bench, Trial, listed, simplest
from ascendsim.profile.changes.queues import Origin, buffers_in_queue, origin_of, queue_address
from ascendsim.profile.result import Change, Result
from ascendsim.profile.trace import busy_before, busy_stretches
from ascendsim.timing.plan import Plan
from ascendsim_isa.instructions import Instruction, Kind, Reason, UnitFlags, Wait
from ascendsim_isa.machine import AIC, UB, Role
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import NO_CAUSE

_MOST_TRIED_ALONE = 3
_FURTHER_ADDITIONS = (2, 3, 5)
# For each pipe that fills buffers of a cube core, the copies that more of them would let overlap
# with the cube unit.
_FREED = {Role.LOAD: cores.Role.LOAD, Role.FEED: cores.Role.FEED, Role.CUBE: cores.Role.DRAIN}

_Pool = TypeVar("_Pool")


def fewest_additions(
    bench: Bench,
    pools: list[_Pool],
    trial_of: Callable[[list[_Pool], int], Trial],
    words_of: Callable[[list[_Pool], int], str],
) -> Iterator[Trial]:
    """One more buffer in all the pools; or in one alone, if that does nearly as well.

    `trial_of` times so many more buffers in each of some pools, and `words_of` lists the counts.
    """
    together = trial_of(pools, 1)
    if not bench.gains(together.cycles):
        return
    alone = [trial_of([pool], 1) for pool in pools[:_MOST_TRIED_ALONE] if len(pools) > 1]
    for trial in _possible_and_not([*alone, together]):
        if trial.is_limit or together.is_limit:
            yield trial
            continue
        best_cycles = min(trial.cycles, together.cycles)
        postscript = ""
        for added in _FURTHER_ADDITIONS:
            further = trial_of(pools, added)
            if further.is_limit or further.cycles > WORTH_SAYING * best_cycles:
                break
            best_cycles = further.cycles
            duration_us = best_cycles / bench.device.clock_mhz
            postscript = f" With {words_of(pools, added)}, it takes {duration_us:.2f} µs."
        yield trial._replace(postscript=postscript)


def _possible_and_not(trials: list[Trial]) -> Iterator[Trial]:
    yield from simplest(trial for trial in trials if not trial.is_limit)
    yield from (trial for trial in simplest(trials) if trial.is_limit)


def more_buffers_in_queues(bench: Bench) -> Iterator[Trial]:
    plan = bench.slowest.plan
    pairs = zip(plan.tape.instructions, plan.causes, strict=True)
    # The vector cores of a block have the same queues, each in its own UB.
    queues: dict[Origin, list[Buffer]] = {}
    shares: Counter[Origin] = Counter()
    for wait in dict.fromkeys(x for x, cause in pairs if cause != NO_CAUSE):
        buffer = _free_buffer_awaited(wait)
        if buffer:
            origin = origin_of(bench, buffer)
            queues.setdefault(origin, []).append(buffer)
            shares[origin] += bench.spent[wait]
    if not bench.could_gain(sum(shares.values())) or not bench.has_room:
        return

    vector_cores = len({x.pipe.seat for x in bench.spent if _free_buffer_awaited(x)})

    def words_of(origins: list[Origin], added: int) -> str:
        counts = {x: buffers_in_queue(bench, queues[x][0]) + added for x in origins}
        return listed(f"{count} buffers in {origin.name}" for origin, count in counts.items())

    def trial_of(origins: list[Origin], added: int) -> Trial:
        sizes = {queue_address(x): x.size_bytes for origin in origins for x in queues[origin]}
        jobs = bench.recording.replanned(lambda plan: _further_behind(bench, plan, sizes, added))
        missing_bytes = added * sum(sizes.values()) // vector_cores - bench.free_bytes(UB.name)
        opening = f"{overlap_in_ub(bench)}; with {words_of(origins, added)}"
        if missing_bytes > 0:
            opening += f" (for which UB is {missing_bytes} bytes short)"
        cycles = bench.cycles(jobs)
        return Trial(Change.MORE_BUFFERS, origins[0].line, opening, cycles, missing_bytes > 0)

    most_awaited = [origin for origin, _ in shares.most_common()]
    yield from fewest_additions(bench, most_awaited, trial_of, words_of)


def _free_buffer_awaited(wait: Instruction) -> Buffer | None:
    """The buffer of a queue in UB that this instruction waits to be free, if it does."""
    if not isinstance(wait, Wait) or wait.reason is not Reason.FREE_BUFFER:
        return None
    return wait.subject if isinstance(wait.subject, Buffer) and wait.subject.memory is UB else None


def _further_behind(bench: Bench, plan: Plan, queues: Container[int], added: int) -> Plan:
    """With more buffers, each wait for a free one is for what an earlier wait was for."""
    instructions = plan.tape.instructions
    buffers = {wait: _free_buffer_awaited(wait) for wait in set(instructions)}
    queue_of = {wait: queue_address(buffer) for wait, buffer in buffers.items() if buffer}
    causes = list(plan.causes)
    awaited: dict[int, list[int]] = {}  # By queue, the causes so far.
    for position, instruction in enumerate(instructions):
        if instruction in queue_of and queue_of[instruction] in queues:
            earlier = awaited.setdefault(queue_of[instruction], [NO_CAUSE] * added)
            causes[position] = earlier[-added]
            earlier.append(plan.causes[position])
    return Plan(plan.tape, plan.shares, causes, bench.device)


def overlap_in_ub(bench: Bench) -> str:
    """Of the first two pipes through which the data passes."""
    roles = {x.pipe.unit.role for x in bench.calls if bench.is_on_a_vector_core(x)}
    if not any(work.kind is Kind.VECTOR for work in bench.calls):
        return _overlap(bench.result, cores.Role.LOAD, cores.Role.STORE)
    copying = cores.Role.LOAD if Role.LOAD in roles else cores.Role.STORE
    return _overlap(bench.result, copying, cores.Role.VECTOR)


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
    works = [work for work in bench.calls if work.pipe.unit.role in doubled]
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
    line = origin_of(bench, filled[0]).line
    return Trial(Change.MORE_BUFFERS, line, opening, cycles, is_limit=bool(shortages))
