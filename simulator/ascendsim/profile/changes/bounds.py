"""How far a launch is from what the chip allows, and from the best that a rewrite could give."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from ascendsim.profile.changes.bench import Bench, Draft, Trial, crosses_cores
from ascendsim.profile.changes.scalar_accesses import NewCall
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Job, Plan
from ascendsim.timing.replay import launch_cycles, replay
from ascendsim_isa.instructions import (
    Instruction,
    ScalarAccess,
    VectorCall,
    Wait,
    Work,
)
from ascendsim_isa.machine import AIV
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Tape

_BUSY_ENOUGH = 0.25  # A resource that works for less of the time than this is no bound.
_EVEN_ENOUGH = 0.8  # The mean work of the blocks, over the most.
_WORTH_A_REWRITE = 0.8  # Of the time before it.
_COMPUTE_PORTS = 2


def of_an_even_division(bench: Bench) -> Iterator[Trial]:
    """For work whose tiles the recording does not show. It is reckoned, and not simulated."""
    result = bench.result
    blocks = len(bench.jobs)
    sizes = [len(job.operands) for job in bench.jobs]
    is_uneven = sum(sizes) < _EVEN_ENOUGH * blocks * max(sizes)
    if blocks > bench.at_once or (blocks == bench.at_once and not is_uneven):
        return
    # Each core translates its addresses anew, however little it has to do.
    fixed_cycles = 0.0 if result.warm else bench.device.cold_translation_cycles
    spans = map(result.block_span, range(blocks))
    work_cycles = sum(max(0, end - start - fixed_cycles) for start, end in spans)
    least_cycles = fixed_cycles + max(work_cycles / bench.at_once, result.traffic.busy_cycles)
    group = bench.recording.group
    starting_cycles = result.cycles - result.core_cycles - result.launch_cycles
    starting_cycles += launch_cycles(bench.device, group, bench.at_once)
    cause = f"The launch uses {blocks} of the {bench.at_once} places for a block"
    change = Change.MORE_CORES
    if blocks == bench.at_once:
        cause = "The cores have uneven shares"
        change = Change.EVEN_SHARES
    opening = (
        f"{cause}. Whether its work can be divided otherwise was not tried; if all the cores "
        "shared this same work evenly, then at the very best"
    )
    yield Trial(change, None, opening, round(starting_cycles + least_cycles), is_limit=True)


def of_one_function(bench: Bench) -> Iterator[Trial]:
    """Tensor calls pass their values through UB, and each has a start and an end of its own."""
    shares: Counter[Site] = Counter()
    for call, share in bench.spent.items():
        if isinstance(call, VectorCall):
            shares[call.site] += share
    vector_cores = len(bench.recording.group.seats_of(AIV)) or 1
    if shares.total() < _BUSY_ENOUGH * vector_cores or not bench.flags_stay_in_their_block:
        return
    chains = {plan: list(_chains_of_calls(plan.tape)) for plan in bench.recording.plans}
    if not chains[bench.slowest.plan]:
        return

    @cache
    def as_one(works: tuple[Work, ...]) -> Work:
        calls = [work for work in works if isinstance(work, VectorCall)]
        instructions = sum(bench.timer.alone(x).function.compute_instructions for x in calls)
        call = NewCall(calls[0].pipe, "vector function", calls[0].site, None, ())
        bench.give_cycles(call, max(1, instructions / _COMPUTE_PORTS))
        return call

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        ends = {}
        dropped = set()
        for numbers in chains[job.plan]:
            last = tape.work_positions[numbers[-1]]
            ends[last] = as_one(tuple([tape.works[number] for number in numbers]))
            for position in range(tape.work_positions[numbers[0]], last):
                instruction = tape.instructions[position]
                if isinstance(instruction, Work) or _is_for_a_scalar(instruction):
                    dropped.add(position)
        draft = Draft(job.plan)
        for position in range(len(tape.instructions)):
            if position not in dropped:
                draft.keep(position, ends.get(position))
        return draft

    ((site, _),) = shares.most_common(1)
    cycles = bench.cycles(bench.rewritten(edit))
    opening = (
        "V runs a chain of tensor calls, which pass their values through UB. One vector function "
        "(asc.vf) could keep them in registers, which was not tried; if it ran the same computing "
        "instructions, two in every cycle,"
    )
    if cycles < _WORTH_A_REWRITE * bench.result.cycles:
        yield Trial(Change.ONE_FUNCTION, site, opening, cycles, is_limit=True)


def _is_for_a_scalar(instruction: Instruction) -> bool:
    is_scalar_wait = isinstance(instruction, Wait) and instruction.pipe.is_scalar
    return is_scalar_wait and not crosses_cores(instruction)


def _chains_of_calls(tape: Tape) -> Iterator[list[int]]:
    """The numbers of several tensor calls on one core, with at most reads of UB between them."""

    def seat_of_link(number: int) -> int | None:
        work = tape.works[number]
        is_call = isinstance(work, VectorCall)
        is_read = isinstance(work, ScalarAccess) and not work.writes and not work.gm
        return work.pipe.seat if is_call or is_read else None

    for seat, together in groupby(range(len(tape.works)), seat_of_link):
        works = {number: tape.works[number] for number in together}
        calls = {number: x for number, x in works.items() if isinstance(x, VectorCall)}
        if seat is not None and len(calls) > 1 and any(x.program.library for x in calls.values()):
            yield list(range(min(calls), max(calls) + 1))


def of_the_chip(bench: Bench) -> Iterator[Trial]:
    result = bench.result
    recording = bench.recording
    device = bench.device
    peak_share = result.hbm_tb_s / device.hbm_tb_s
    if bench.has_room and peak_share * result.cycles > _BUSY_ENOUGH * result.core_cycles:
        wider = device.model_copy(update={"hbm_tb_s": 2 * device.hbm_tb_s})
        jobs = recording.replanned(lambda plan: Plan(plan.tape, plan.shares, plan.causes, wider))
        cycles = replay(jobs, wider, recording.gm_bytes, result.warm, recording.held).cycles
        opening = f"HBM runs at {peak_share:.0%} of its peak; with twice the bandwidth"
        yield Trial(Change.TWICE_THE_BANDWIDTH, None, opening, cycles, is_limit=True)
    could_hit = bench.has_room and result.traffic.hbm_read_bytes > 0
    if not result.warm and (could_hit or bench.gains(result.cycles - result.first_launch_cycles)):
        opening = "This is a first launch; repeated, with the code and what fits in L2 at hand,"
        cycles = replay(bench.jobs, device, recording.gm_bytes, warm=True).cycles
        yield Trial(Change.REPEATED_LAUNCH, None, opening, cycles, is_limit=True)
