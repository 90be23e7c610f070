"""Cube and vector cores that take turns."""

from collections import Counter
from collections.abc import Iterator

from ascendsim.profile.changes.bench import Bench, Trial
from ascendsim.profile.changes.syncs import written_by_the_user
from ascendsim.profile.result import Change
from ascendsim_isa.instructions import Instruction, Reason, Signal, Sync, Wait
from ascendsim_isa.machine import AIC, AIV, CoreKind, Memory
from ascendsim_isa.tape import OWN_BLOCK, Place, Tape


def _kind_of(bench: Bench, instruction: Instruction) -> CoreKind:
    return bench.recording.group.seats[instruction.pipe.seat].kind


def taking_turns(bench: Bench) -> Iterator[Trial]:
    if bench.recording.group.size == 1 or not bench.has_room:
        return
    for plan in bench.recording.plans:
        if any(x.block != OWN_BLOCK for sets in plan.tape.remote_causes.values() for x in sets):
            return
    syncs = [x for x in bench.spent if isinstance(x, Sync) and x.reason is Reason.CROSS_CORE_FLAG]
    senders, slot_bytes = handovers(bench)
    waiting = [x for x in syncs if isinstance(x, Wait) and _kind_of(bench, x) in senders]
    waits = Counter({wait: bench.spent[wait] for wait in waiting})
    if not bench.could_gain(sum(waits.values())):
        return
    ((wait, share),) = waits.most_common(1)
    if len(senders) > 1:
        yield _without_turns(bench, wait)
        return

    # Data flows one way only, so the core that sends it waits for nothing but room.
    (sender,) = senders
    jobs = bench.substituted({})
    for plan in {job.plan for job in jobs}:
        wait_one_turn_less(bench, plan.tape, sender)
    opening = (
        f"The {sender.title} waits here for {share:.0%} of the time; with one more buffer for the "
        "tile that it hands over, and flags for each"
    )
    releases = [x for x in syncs if isinstance(x, Signal) and _kind_of(bench, x) is not sender]
    if len({(x.pipe.seat, x.subject) for x in releases}) == len({x.pipe.seat for x in releases}):
        opening = f"The cube and vector cores take turns. {opening}"
    short = [x.name for x, size in slot_bytes.items() if size > bench.free_bytes(x.name)]
    if short:
        opening += f" (for which {short[0]} has no room)"
    is_limit = bool(short) or not written_by_the_user(bench, wait.site)
    yield Trial(Change.MORE_SLOTS, wait.site, f"{opening},", bench.cycles(jobs), is_limit)


def handovers(bench: Bench) -> tuple[set[CoreKind], Counter[Memory]]:
    """The kinds of core that send data to the other, and a tile's bytes where it arrives."""
    senders = set()
    slot_bytes: Counter[Memory] = Counter()
    regions: dict[tuple[CoreKind, bool], set[int]] = {}  # By who, and by whether it stores.
    for work in bench.calls:
        kind = _kind_of(bench, work)
        if work.gm:
            regions.setdefault((kind, work.gm.writes), set()).add(work.gm.array.region)
        elif work.destination and work.destination.memory not in kind.memories:
            senders.add(kind)
            memory = work.destination.memory
            sizes = [x.end - x.start for x in work.extents if x.writes]
            slot_bytes[memory] = max(slot_bytes[memory], *sizes)
    for sender, receiver in ((AIC, AIV), (AIV, AIC)):
        if regions.get((sender, True), set()) & regions.get((receiver, False), set()):
            senders.add(sender)
    return senders, slot_bytes


def wait_one_turn_less(bench: Bench, tape: Tape, sender: CoreKind) -> None:
    """Each wait is for what the previous one between the same cores was for."""
    previous: dict[tuple[int, ...], tuple[Place, ...]] = {}
    for position, sets in sorted(tape.remote_causes.items()):
        wait = tape.instructions[position]
        setters = [tape.instructions[place.position] for place in sets]
        if _kind_of(bench, wait) is sender and sender not in {_kind_of(bench, x) for x in setters}:
            seats = (wait.pipe.seat, *(setter.pipe.seat for setter in setters))
            tape.remote_causes[position] = previous.get(seats, ())
            previous[seats] = sets


def _without_turns(bench: Bench, wait: Wait) -> Trial:
    """Where each needs the other's results, only another order of the work lets them overlap."""
    jobs = bench.substituted({})
    for plan in {job.plan for job in jobs}:
        plan.tape.remote_causes.update(dict.fromkeys(plan.tape.remote_causes, ()))
    opening = (
        "The cube and vector cores wait for each other's results. Starting the next tile before "
        "such a wait hides some of that; if neither ever waited,"
    )
    return Trial(Change.MORE_SLOTS, wait.site, opening, bench.cycles(jobs), is_limit=True)
