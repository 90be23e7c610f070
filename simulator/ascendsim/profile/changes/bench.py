"""What every trial works with: the launch, the evidence from its times, and a way to rewrite it."""

from array import array
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ascendsim.profile.changes.interleaving import causal_order
from ascendsim.profile.changes.source import Source, SourceLine, line_of
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Change, Result
from ascendsim.profile.retime import Recording
from ascendsim.timing import cube
from ascendsim.timing.chip import NOT_YET
from ascendsim.timing.plan import Job, Plan
from ascendsim.timing.replay import Timing, replay
from ascendsim.timing.vector.rearranging import rearrangement_shares
from ascendsim.timing.vector.vector_time import Share, VectorTimer, VectorTiming
from ascendsim_isa.instructions import Instruction, Operand, Reason, Rendezvous, Sync, Work
from ascendsim_isa.machine import AIV
from ascendsim_isa.source import Site
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Place, Tape

WORTH_SAYING = 0.97  # Of the time before the change.
NEW = -1  # The origin of an instruction that the recorded launch does not have.
_NO_FUNCTION = VectorTiming("", 0, 0, 0, "", ())


class Trial(NamedTuple):
    change: Change
    site: Site | SourceLine | None
    opening: str  # The advice, up to the time that the change gives.
    cycles: int
    is_limit: bool = False  # No change to the kernel alone gives this time.
    postscript: str = ""  # What follows the time.


def listed(words: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(words))
    if len(distinct) < 2:
        return "".join(distinct)
    return f"{', '.join(distinct[:-1])} and {distinct[-1]}"


def places(sites: Iterable[Site | SourceLine]) -> str:
    return listed(line_of(site).location for site in sites)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def crosses_cores(instruction: Instruction) -> bool:
    return isinstance(instruction, Sync) and instruction.reason is Reason.CROSS_CORE_FLAG


class Draft:
    """A tape in the making, from the instructions of `plan` and from new ones."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.instructions: list[Instruction] = []
        self.origins: list[int] = []  # For each, the position whose operand it takes, or NEW.
        self.moved: dict[int, int] = {}  # From an old position to the last copy of it.
        self.causes: dict[int, int] = {}  # By new position, those that are not the recorded ones.
        self.remote_causes: dict[int, tuple[Place, ...]] = {}  # Likewise, for cross-core flags.
        self.replacements: dict[int, int] = {}  # For a dropped cause, the old position to wait for.

    def keep(self, position: int, instruction: Instruction | None = None) -> None:
        self.moved[position] = len(self.instructions)
        self.instructions.append(instruction or self.plan.tape.instructions[position])
        self.origins.append(position)

    def add(self, instruction: Instruction, cause: int = NO_CAUSE, origin: int = NEW) -> None:
        """`cause` is a position in this draft."""
        self.causes[len(self.instructions)] = cause
        self.instructions.append(instruction)
        self.origins.append(origin)

    def new_position(self, old: int) -> int:
        return self.moved.get(self.replacements.get(old, old), NO_CAUSE)

    def tape(self, draft_of_block: Callable[[int], "Draft"] | None = None) -> Tape:
        old = self.plan.tape
        tape = Tape(old.group)
        tape.instructions = self.instructions
        for position, origin in enumerate(self.origins):
            cause = self.causes.get(position)
            if cause is None:
                cause = self.new_position(self.plan.causes[origin])
            tape.causes.append(cause)
            instruction = self.instructions[position]
            if isinstance(instruction, Work):
                tape.works.append(instruction)
                tape.work_positions.append(position)
            elif position in self.remote_causes:
                tape.remote_causes[position] = self.remote_causes[position]
            elif origin in old.remote_causes:
                sets = []
                for block, at in old.remote_causes[origin]:
                    theirs = self
                    if block != OWN_BLOCK and draft_of_block:
                        theirs = draft_of_block(block)
                    if theirs.new_position(at) != NO_CAUSE:
                        sets.append(Place(block, theirs.new_position(at)))
                tape.remote_causes[position] = tuple(sets)
        return tape

    @cached_property
    def _operand_numbers(self) -> "array[int]":
        numbers = {at: number for number, at in enumerate(self.plan.tape.work_positions)}
        pairs = zip(self.instructions, self.origins, strict=True)
        return array("i", [numbers.get(at, NEW) for x, at in pairs if isinstance(x, Work)])

    def operands(self, old: Sequence[Operand]) -> list[Operand]:
        return [0 if number == NEW else old[number] for number in self._operand_numbers]


class Bench:
    def __init__(self, result: Result, recording: Recording, timing: Timing) -> None:
        self.result = result
        self.recording = recording
        self.device = result.device
        self.jobs = recording.blocks
        self.at_once = recording.group.blocks_at_once(self.device.vector_cores)
        self.space = recording.group.address_space(self.device)
        self.slowest_block = result.block_of(result.slowest_core)  # The one that ends last.
        self._last = timing.blocks[self.slowest_block]
        self.slowest = self.jobs[self.slowest_block]
        self.timer = VectorTimer(self.device, recording.vf_fusion)
        self._given: dict[Work, Share] = {}

    @cached_property
    def spent(self) -> Counter[Instruction]:
        """In the slowest block, the share of its time from the start to the end of each."""
        instructions = self.slowest.plan.tape.instructions
        rows = {instruction: row for row, instruction in enumerate(dict.fromkeys(instructions))}
        row_at = np.fromiter(map(rows.__getitem__, instructions), np.intp)
        lengths = np.frombuffer(self._last.end) - np.frombuffer(self._last.start)
        block_cycles = max(1, *(end - start for start, end in self._last.spans))
        shares = np.bincount(row_at, lengths[: len(row_at)]) / block_cycles
        return Counter(dict(zip(rows, shares.tolist(), strict=True)))

    @cached_property
    def calls(self) -> Counter[Work]:
        return self.recording.calls()

    @cached_property
    def instructions(self) -> set[Instruction]:
        return {x for plan in self.recording.plans for x in set(plan.tape.instructions)}

    @cached_property
    def work_sites(self) -> set[Site]:
        return {work.site for work in self.calls}

    @cached_property
    def source(self) -> Source:
        sites = [instruction.site for instruction in self.instructions]
        sites += [buffer.site for buffer in self.recording.buffers]
        paths = {site.code.co_filename for site in (*sites, self.recording.site)}
        return Source(self.result.kernel, sorted(paths))

    @cached_property
    def stored_regions(self) -> set[int]:
        return {work.gm.array.region for work in self.calls if work.gm and work.gm.writes}

    @cached_property
    def flags_stay_in_their_block(self) -> bool:
        for plan in self.recording.plans:
            for sets in plan.tape.remote_causes.values():
                if any(place.block != OWN_BLOCK for place in sets):
                    return False
        return True

    @cached_property
    def blocks_are_apart(self) -> bool:
        """Whether no block ever waits for another."""
        meets = any(isinstance(instruction, Rendezvous) for instruction in self.instructions)
        return self.flags_stay_in_their_block and not meets

    @cached_property
    def interleaved(self) -> list[Job]:
        """The jobs with each wait after its signal; or none, if there is no such order."""
        if not self.flags_stay_in_their_block:
            return []
        orders = {plan: causal_order(plan) for plan in self.recording.plans}
        if None in orders.values():
            return []
        if self.recording.group.size == 1:
            return self.jobs

        def edit(job: Job) -> Draft:
            draft = Draft(job.plan)
            for position in orders[job.plan] or ():
                draft.keep(position)
            return draft

        return self.rewritten(edit)

    def is_on_a_vector_core(self, instruction: Instruction) -> bool:
        return self.recording.group.seats[instruction.pipe.seat].kind is AIV

    def working_share(self, role: Role) -> float:
        """The most of the launch's time on the cores that such a pipe works, latency aside."""
        result = self.result
        cycles = [0.0] * len(result.group) * self.at_once
        for core in range(result.cores):
            kind = result.kind_of(core)
            if kind.has(role):
                cycles[core % len(cycles)] += result.working_cycles[core][kind.index_of(role)]
        return max(cycles) / (result.core_cycles or 1)

    @cached_property
    def has_room(self) -> bool:
        """Whether computing without a break would take notably less time."""
        busiest = max(self.working_share(Role.CUBE), self.working_share(Role.VECTOR))
        return self.could_gain(1 - busiest)

    def free_bytes(self, memory_name: str) -> int:
        sizes = {x.name: x.size_bytes for kind in self.result.core_kinds for x in kind.memories}
        return sizes[memory_name] - self.result.used_bytes(memory_name)

    def give_cycles(self, work: Work, cycles: float) -> None:
        """For new work whose time on its pipe does not follow from its fields."""
        self._given[work] = Share(cycles, _NO_FUNCTION)

    def has_given_cycles(self, work: Work) -> bool:
        return work in self._given

    def cube_cycles(self, work: Work) -> float:
        """For how long work of a cube core occupies its pipe."""
        if work in self._given:
            return self._given[work].cycles
        return cube.work_cycles(work, self.device)[0]

    def planned(self, tape: Tape) -> Plan:
        shares = self.timer.shares(tape)
        shares |= rearrangement_shares(tape, self.timer.alone, self.device)
        for position, work in zip(tape.work_positions, tape.works, strict=True):
            if work in self._given:
                shares[position] = self._given[work]
        return Plan(tape, shares, tape.causes, self.device)

    def rewritten(self, edit: Callable[[Job], Draft], jobs: list[Job] | None = None) -> list[Job]:
        """`edit` sees one block of each plan, and its draft then serves all of them."""
        blocks = jobs or self.jobs
        examples = {job.plan: job for job in blocks}
        drafts = {plan: edit(job) for plan, job in examples.items()}
        plans = {}
        for plan, draft in drafts.items():
            plans[plan] = self.planned(draft.tape(lambda block: drafts[blocks[block].plan]))
        return [Job(plans[plan], drafts[plan].operands(operands)) for plan, operands in blocks]

    def without(self, dropped: Container[Instruction]) -> list[Job]:
        """The interleaved jobs, less these syncs."""

        def edit(job: Job) -> Draft:
            draft = Draft(job.plan)
            for position, instruction in enumerate(job.plan.tape.instructions):
                if instruction not in dropped:
                    draft.keep(position)
            return draft

        return self.rewritten(edit, self.interleaved)

    def substituted(self, substitutes: dict[Instruction, Instruction]) -> list[Job]:
        def edit(job: Job) -> Draft:
            draft = Draft(job.plan)
            for position, instruction in enumerate(job.plan.tape.instructions):
                draft.keep(position, substitutes.get(instruction))
            return draft

        return self.rewritten(edit)

    def cycles(self, jobs: list[Job], gm_bytes: int = 0) -> int:
        """A launch that would hang gains nothing."""
        recording = self.recording
        gm_bytes = max(gm_bytes, recording.gm_bytes)
        timing = replay(jobs, self.device, gm_bytes, self.result.warm, recording.held)
        if any(NOT_YET in times.end for times in timing.blocks):
            return self.result.cycles
        return timing.cycles

    def gains(self, cycles: float) -> bool:
        return cycles < WORTH_SAYING * self.result.cycles

    def could_gain(self, share: float) -> bool:
        """Whether saving this share of the time on the cores would be worth saying."""
        return self.gains(self.result.cycles - share * self.result.core_cycles)


def simplest(trials: Iterable[Trial]) -> list[Trial]:
    """Of alternatives, the first that is nearly as good as the best."""
    tried = list(trials)
    best_cycles = min((trial.cycles for trial in tried), default=0)
    return [trial for trial in tried if WORTH_SAYING * trial.cycles <= best_cycles][:1]
