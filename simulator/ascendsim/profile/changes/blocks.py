"""How the work is dealt to the cores: waves of blocks, and uneven shares."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import cache

from ascendsim.profile.changes.bench import Bench, Draft, Trial, counted, places, simplest
from ascendsim.profile.changes.loops import Loop, Tiles
from ascendsim.profile.changes.ordering import (
    Extents,
    can_reorder,
    extents_by_position,
    local_extents,
    ordered,
)
from ascendsim.profile.changes.queues import buffers_in_queue, queue_address
from ascendsim.profile.changes.trips import NewTile, Tile, unchanged
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.instructions import (
    Instruction,
    Reason,
    Rendezvous,
    ScalarAccess,
    Signal,
    Sync,
    UnitFlags,
    Wait,
    Work,
)
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Place, Tape

_ACCUMULATIONS = ("add", "max", "min")


def one_wave(bench: Bench) -> Iterator[Trial]:
    at_once = bench.at_once
    if len(bench.jobs) <= at_once or not can_reorder(bench):
        return
    common = _common_loads(bench)

    @cache
    def joined(plans: tuple[Plan, ...]) -> Plan:
        return bench.planned(_one_after_another(bench, plans, common))

    jobs = []
    for core in range(at_once):
        first, *others = bench.interleaved[core::at_once]
        operands = list(first.operands)
        for job in others:
            calls = zip(job.plan.tape.works, job.operands, strict=True)
            operands += [operand for work, operand in calls if work not in common]
        jobs.append(Job(joined((first.plan, *(job.plan for job in others))), operands))
    jobs, needs = ordered(bench, jobs, _extents_outside_queues)
    waves = -(-len(bench.jobs) // at_once)
    cause = (
        f"The {len(bench.jobs):,} blocks run in {waves:,} waves, and none overlaps the next on its "
        "core"
    )
    opening = f"{cause}; with {at_once} blocks that each loop over the work of several"
    if common:
        opening += f", after one load at {places(work.site for work in common)}"
    opening += f"{needs},"
    trial = Trial(Change.ONE_WAVE, bench.recording.site, opening, bench.cycles(jobs))
    yield from simplest([trial, *_dealt_to_one_wave(bench, cause)])


def _dealt_to_one_wave(bench: Bench, cause: str) -> Iterator[Trial]:
    """Where blocks have several tiles, whole blocks may not divide evenly among the cores."""
    sizes = [len(job.operands) for job in bench.jobs]
    most = max(sum(sizes[core :: bench.at_once]) for core in range(bench.at_once))
    if not bench.could_gain(1 - sum(sizes) / (most * bench.at_once or 1)):
        return
    tiles = Tiles(bench)
    if not tiles.all or tiles.loop.trips < 2 or any(call.lead_in for call in tiles.all[0]):
        return  # One trip does not show how a loop goes on to the next.
    jobs = tiles.dealt([*map(unchanged, tiles.in_turn), *tiles.short], bench.at_once)
    opening = f"{cause}; with {bench.at_once} blocks that take all the tiles in turn,"
    yield Trial(Change.ONE_WAVE, bench.recording.site, opening, bench.cycles(jobs))


def _extents_outside_queues(plan: Plan) -> Extents:
    """Each block starts at a queue's first buffer, where a loop would take them in turn."""
    guarded = Intervals()
    for sync in set(plan.tape.instructions):
        if isinstance(sync, Signal) and isinstance(sync.subject, Buffer):
            guarded.add(sync.subject.address, sync.subject.address + sync.subject.size_bytes)
    extents = extents_by_position(plan)
    return {
        at: [x for x in own if not guarded.meets(x.start, x.end)] for at, own in extents.items()
    }


def _common_loads(bench: Bench) -> dict[Work, None]:
    """Those that each block makes once and alike, into a buffer that nothing else writes."""
    calls = bench.calls
    writers = Counter(touch.buffer for work in calls for touch in work.touches if touch.writes)
    offsets: dict[Work, set[int]] = {}
    for work, count in calls.items():
        is_constant = work.gm is not None and work.gm.array.region not in bench.stored_regions
        is_alone = work.destination is not None and writers[work.destination] == 1
        if is_constant and is_alone and count == len(bench.jobs):
            offsets[work] = set()
    for plan, operands in bench.jobs:
        for work, offset in zip(plan.tape.works, operands, strict=True):
            if work in offsets:
                offsets[work].add(offset)
    return {work: None for work, seen in offsets.items() if len(seen) == 1}


def _one_after_another(bench: Bench, plans: Sequence[Plan], common: dict[Work, None]) -> Tape:
    """The queues, mutexes and unit flags live on from one block's work to the next's."""
    kept = {work.destination for work in common}

    def is_done_once(instruction: Instruction) -> bool:
        subject = instruction.subject if isinstance(instruction, Sync) else None
        return instruction in common or (isinstance(subject, Buffer) and subject in kept)

    draft = Draft(plans[0])
    freed: dict[int, deque[int]] = {}  # By queue, the signals that free its buffers, oldest first.
    releases: dict[Signal, int] = {}  # The last of each in the earlier blocks.
    for wave, plan in enumerate(plans):
        moved = {NO_CAUSE: NO_CAUSE}
        for position, instruction in enumerate(plan.tape.instructions):
            if wave and is_done_once(instruction):
                continue
            moved[position] = len(draft.instructions)
            cause = moved.get(plan.causes[position], NO_CAUSE)
            if isinstance(instruction, Wait) and cause == NO_CAUSE:
                opening = [at for x, at in releases.items() if _releases(x, instruction)]
                cause = max(opening, default=NO_CAUSE)
            if isinstance(instruction, Sync) and instruction.reason is Reason.FREE_BUFFER:
                assert isinstance(instruction.subject, Buffer)
                queue = queue_address(instruction.subject)
                if queue not in freed:
                    buffers = buffers_in_queue(bench, instruction.subject)
                    freed[queue] = deque([NO_CAUSE] * buffers)
                if isinstance(instruction, Signal):
                    freed[queue].append(moved[position])
                elif freed[queue]:
                    cause = freed[queue].popleft()
            if position in plan.tape.remote_causes:
                sets = [moved[place.position] for place in plan.tape.remote_causes[position]]
                draft.remote_causes[moved[position]] = tuple(Place(OWN_BLOCK, x) for x in sets)
            draft.add(instruction, cause)
        for position, signal in enumerate(plan.tape.instructions):
            if isinstance(signal, Signal) and signal.reason in (Reason.UNIT_FLAG, Reason.MUTEX):
                releases[signal] = moved[position]
    return draft.tape()


def _releases(signal: Signal, wait: Wait) -> bool:
    """Whether they are of one mutex, or of the unit flags of the same part of L0C."""
    if isinstance(signal.subject, UnitFlags) and isinstance(wait.subject, UnitFlags):
        return bool(signal.subject.units & wait.subject.units)
    return wait.reason is signal.reason is Reason.MUTEX and signal.channel == wait.channel


def even_shares(bench: Bench) -> Iterator[Trial]:
    """Among the blocks that were launched; and, as a limit, among all that the chip could run."""
    sizes = [len(job.operands) for job in bench.jobs]
    idle_share = 1 - sum(sizes) / (max(sizes) * bench.at_once or 1)
    blocks = len(sizes)
    if blocks > bench.at_once or not bench.could_gain(idle_share):
        return
    tiles = Tiles(bench)
    if not tiles.all:
        yield from _even_parts_of_a_total(bench, tiles.loop)
        return
    trips = _trips(tiles.all) + [[tile] for tile in tiles.short]
    count = len(tiles.all) + len(tiles.short)
    busiest = tiles.loop.trips + bool(tiles.loop.layout.short)

    def dealt(blocks: int) -> list[list[NewTile]]:
        return [[tile for trip in trips[at::blocks] for tile in trip] for at in range(blocks)]

    shares = dealt(min(blocks, len(trips)))
    most = max(map(len, shares))
    if most < busiest:
        noun = "tiles" if len(trips) == count else "trips of this loop"
        opening = (
            f"{_uneven(busiest, count)}; with the {noun} dealt to the blocks in turn, so that none "
            f"has over {counted(most, 'tile')},"
        )
        cycles = bench.cycles(list(map(tiles.job, shares)))
        yield Trial(Change.EVEN_SHARES, bench.source.outer_loop(tiles.store_site), opening, cycles)
    shares = dealt(min(bench.at_once, len(trips)))
    if max(map(len, shares)) < min(most, busiest):
        opening = (
            f"The launch uses {blocks} of the {bench.at_once} places for a block; with its "
            f"{count:,} tiles dealt to {len(shares)} blocks,"
        )
        cycles = bench.cycles(list(map(tiles.job, shares)))
        yield Trial(Change.MORE_CORES, None, opening, cycles, is_limit=True)


def _uneven(busiest: int, count: int) -> str:
    return f"The cores have uneven shares, and the busiest has {busiest:,} of the {count:,} tiles"


def _even_parts_of_a_total(bench: Bench, longest: Loop) -> Iterator[Trial]:
    """Each block adds its tiles to a total of its own, which it stores after the loop."""
    if bench.result.cube_cores or not bench.flags_stay_in_their_block or longest.trips < 2:
        return
    layouts = {plan: longest.layout_of(plan) for plan in bench.recording.plans}
    tiles = [tile for job in bench.jobs for tile in layouts[job.plan].new_tiles_of(job)]
    most = -(-len(tiles) // len(bench.jobs))
    if not bench.could_gain(1 - most / longest.trips) or not _only_accumulates(longest):
        return
    like_longest = next(job for job in bench.jobs if job.plan is longest.plan)
    loops = {plan: Loop(bench, plan) for plan in layouts}
    jobs = []
    for block, job in enumerate(bench.jobs):
        own = tiles[block :: len(bench.jobs)]
        loop = loops[job.plan]
        if not own:
            return
        if loop.trips > 1 and loop.layout.slots == longest.layout.slots:
            jobs.append(loop.job(own, job))
        else:  # It has too few trips to show what its loop is like.
            jobs.append(longest.job(own, like_longest))
    opening = (
        f"{_uneven(longest.trips, len(tiles))}; with the tiles dealt to the blocks in turn, so "
        f"that each block's partial result covers at most {most} (which may round differently),"
    )
    site = longest.plan.tape.works[longest.layout.tiles[0][0]].site
    yield Trial(Change.EVEN_SHARES, bench.source.outer_loop(site), opening, bench.cycles(jobs))


def _only_accumulates(loop: Loop) -> bool:
    """Whether all that passes from trip to trip is a sum, a maximum or a minimum."""
    if any(isinstance(instruction, Rendezvous | ScalarAccess) for instruction in loop.instructions):
        return False
    for work in map(loop.plan.tape.works.__getitem__, loop.layout.tiles[1]):
        if work.gm and work.gm.writes:
            return False
        touches_the_total = any(loop.carried.meets(x.start, x.end) for x in local_extents(work))
        if touches_the_total and work.name not in _ACCUMULATIONS:
            return False
    return bool(loop.carried)


def _trips(tiles: Sequence[Tile]) -> list[list[NewTile]]:
    """Where scalars steer the loop, the tiles that follow from one read stay together."""
    is_steered = any(call.lead_in for call in tiles[0])
    trips: list[list[NewTile]] = []
    for tile in tiles:
        if not is_steered or any(call.lead_in for call in tile):
            trips.append([])
        trips[-1].append(unchanged(tile))
    return trips
