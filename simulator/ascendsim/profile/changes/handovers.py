"""Larger cube tiles in a mixed launch, which reach the vector cores in pieces of the old size.

How the vector cores would work on a tile of another shape, a recording does not show. So their
work stays as it is, and only the cube core's loads and Mmads grow.
"""

from itertools import pairwise

from ascendsim.profile.changes.bench import Bench, counted, crosses_cores
from ascendsim.profile.changes.frames import Call, Frame
from ascendsim.profile.changes.loops import Tiles
from ascendsim.profile.changes.syncs import written_by_the_user
from ascendsim.profile.changes.turns import handovers, wait_one_turn_less
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.instructions import Work
from ascendsim_isa.machine import AIC, FIX, UB

_MOST_BUFFERS = 8  # For the pieces of a tile. A flag between cores counts only a few sets.


def can_hand_over_in_pieces(bench: Bench, tiles: Tiles) -> bool:
    """Whether the cube core ends each tile with its Fixpipes, and needs nothing from the others."""
    senders, _ = handovers(bench)
    if senders != {AIC} or tiles.loop.trips < 2:
        return False
    for sync in filter(crosses_cores, bench.instructions):
        if not written_by_the_user(bench, sync.site):
            return False
        guards_fixpipe = sync.pipe.unit is FIX or sync.pipe.is_scalar
        if not bench.is_on_a_vector_core(sync) and not guards_fixpipe:
            return False
    works = tiles.loop.plan.tape.works
    trips = []
    for tile in tiles.loop.layout.tiles:
        trips.append([x for x in sorted(tile) if not bench.is_on_a_vector_core(works[x])])
    if any(later[0] < earlier[-1] for earlier, later in pairwise(trips)):
        return False  # It loads ahead for the next tile.
    drains = [isinstance(works[number], Fixpipe) for number in trips[0]]
    return drains == sorted(drains)


def is_for_a_piece(bench: Bench, work: Work) -> bool:
    return isinstance(work, Fixpipe) or bench.is_on_a_vector_core(work)


def handed_over_in_pieces(
    bench: Bench, jobs: list[Job], trip: list[Work], pieces: int
) -> tuple[list[Job], str]:
    """The jobs have a trip for each piece, and `trip` is the work of one. Also says what it did."""
    changed = _without_idle_syncs(bench, jobs)
    words = f"each handed to the vector cores as {pieces} pieces of the present size"
    _, slot_bytes = handovers(bench)
    piece_bytes = slot_bytes[UB] * sum(isinstance(work, Fixpipe) for work in trip)
    added = pieces - 1
    if pieces <= _MOST_BUFFERS and 0 < added * piece_bytes <= bench.free_bytes(UB.name):
        for plan in {job.plan for job in changed}:
            for _ in range(added):
                wait_one_turn_less(bench, plan.tape, AIC)
        words += f", through {counted(added, 'more buffer')} in UB"
    return changed, words


def _without_idle_syncs(bench: Bench, jobs: list[Job]) -> list[Job]:
    """Between the Fixpipes of one tile, the cube core only syncs with the vector cores."""
    plans = dict.fromkeys(job.plan for job in jobs)
    frames = {plan: _frame_of(bench, plan) for plan in plans}
    changed = []
    for plan, operands in jobs:
        calls = map(Call, plan.tape.works, operands)
        changed.append(frames[plan].filled([(call,) for call in calls]))
    return changed


def _frame_of(bench: Bench, plan: Plan) -> Frame:
    instructions = plan.tape.instructions
    works = [
        at for at in plan.tape.work_positions if not bench.is_on_a_vector_core(instructions[at])
    ]
    idle: set[int] = set()
    for start, end in pairwise(works):
        if isinstance(instructions[start], Fixpipe) and isinstance(instructions[end], Fixpipe):
            idle.update(range(start + 1, end))
    names = {work.name for work in plan.tape.works if isinstance(work, Fixpipe)}
    needed = []
    of_pieces = set()  # Each Fixpipe has syncs of its own, but an Mmad waits for a tile's last.
    for position, instruction in enumerate(instructions):
        is_shared = bench.is_on_a_vector_core(instruction) or crosses_cores(instruction)
        if is_shared or position not in idle:
            needed.append(position)
        elif instruction.pipe.unit is FIX and instruction.name in names:
            needed.append(position)
            of_pieces.add(position)
    return Frame(bench, plan, needed, uncounted=of_pieces)
