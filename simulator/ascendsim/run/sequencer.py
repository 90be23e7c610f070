"""Pairs each wait with its signal, and lets an instruction take effect as soon as it may.

That is nearly always at once. A pipe that waits for a signal which has not come is *parked*: what
is issued to it piles up behind the wait, until the signal comes.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import NamedTuple

from ascendsim.run.context import Context
from ascendsim.run.deadlocks import deadlock, wait_at
from ascendsim.run.gates import CrossCoreGate, Gate, UnitFlagGate
from ascendsim_isa.errors import KernelError
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import Flag, Instruction, Reason, Signal, Sync, Wait, Work
from ascendsim_isa.tape import NO_CAUSE, Tape


@dataclass(slots=True)
class Effects:
    """Each gets an instruction as it takes effect, and its position.

    `after_scalar_wait` comes first, with the last wait of the scalar pipe before the instruction.
    """

    after_scalar_wait: Callable[[Pipe, int], None]
    work: Callable[[Work, int], None]
    signal: Callable[[Signal, int], None]
    wait: Callable[[Wait, int], None]
    barrier: Callable[[Instruction, int], None]
    signal_to_other_blocks: Callable[[], None]


_UNKNOWN = -2  # The cause of a wait whose signal has not been issued.
# A full queue stalls the scalar unit. No published depth is near this, so it raises no false alarm.
_LONGEST_BACKLOG = 1024
_FREE_AT_FIRST = (Reason.FREE_BUFFER, Reason.MUTEX)
_GATED = (Reason.CROSS_CORE_FLAG, Reason.UNIT_FLAG)


class _Parked(NamedTuple):
    position: int
    last_scalar_wait: int
    effect: Callable[..., None]


class Sequencer:
    def __init__(
        self, block: int, tape: Tape, context: Context, ended: Container[int], effects: Effects
    ) -> None:
        """`ended` holds the seats whose kernel has returned."""
        self.has_parked = False
        self._across_cores = CrossCoreGate(
            block, tape, context.counters, effects.signal_to_other_blocks
        )
        self._unit_flags = UnitFlagGate(tape)
        self._gates: dict[Reason, Gate] = {
            Reason.CROSS_CORE_FLAG: self._across_cores,
            Reason.UNIT_FLAG: self._unit_flags,
        }
        self._block = block
        self._tape = tape
        self._context = context
        self._ended = ended
        self._effects = effects
        self._last_scalar_waits = [NO_CAUSE] * tape.group.size
        # By channel, the positions of the signals and the waits that have no partner yet.
        self._signals: defaultdict[object, deque[int]] = defaultdict(deque)
        self._waits: defaultdict[object, deque[int]] = defaultdict(deque)
        self._backlogs: defaultdict[Pipe, deque[_Parked]] = defaultdict(deque)
        self._parked: set[int] = set()
        self._stalled_at: dict[int, int] = {}  # By seat, the last wait at which its core paused.

    def add(self, instruction: Instruction, cause: int = NO_CAUSE) -> None:
        """A `cause` is for a wait that has no signal, and waits for some work itself."""
        tape = self._tape
        position = len(tape.instructions)
        tape.instructions.append(instruction)
        pipe = instruction.pipe
        last_scalar_wait = self._last_scalar_waits[pipe.seat]
        is_plain = not self._parked
        effect: Callable[..., None]
        if type(instruction) is Signal:
            effect = self._effects.signal
            unanswered = self._signals[instruction.channel]
            if instruction.reason in _GATED:
                is_plain = False
            elif self._waits or unanswered:
                self._pair_signal(instruction, position)
            else:
                unanswered.append(position)
        elif type(instruction) is Wait:
            effect = self._effects.wait
            if cause == NO_CAUSE:
                cause = self._pair_wait(instruction, position)
            if cause == _UNKNOWN:
                is_plain = False
            if pipe.is_scalar:
                self._last_scalar_waits[pipe.seat] = position
        elif isinstance(instruction, Work):
            effect = self._effects.work
            tape.works.append(instruction)
            tape.work_positions.append(position)
        else:
            effect = self._effects.barrier
        tape.causes.append(cause)
        if is_plain:
            if last_scalar_wait != NO_CAUSE:
                self._effects.after_scalar_wait(pipe, last_scalar_wait)
            effect(instruction, position)  # type: ignore[arg-type]
        elif self._parked or not self._can_pass(position):
            self._park(pipe, _Parked(position, last_scalar_wait, effect))
        else:
            self._pass(_Parked(position, last_scalar_wait, effect))

    def is_parked(self, position: int) -> bool:
        return position in self._parked

    def finish(self) -> None:
        self._advance()
        while self._parked:
            self._wait_for_other_cores(self._heads()[0])
        if self._context.gm_checker:
            self._require_flags_clear()
            self._require_units_empty()

    def _pair_signal(self, signal: Signal, position: int) -> None:
        waiting = self._waits.get(signal.channel)
        if waiting:
            self._tape.causes[waiting.popleft()] = position
            if not waiting:
                del self._waits[signal.channel]
            return
        unanswered = self._signals[signal.channel]
        if unanswered and signal.reason is Reason.FLAG and self._context.gm_checker:
            raise _set_twice(self._sync_at(unanswered[0]), signal)
        unanswered.append(position)

    def _pair_wait(self, wait: Wait, position: int) -> int:
        unanswered = self._signals[wait.channel]
        if unanswered:
            return unanswered.popleft()
        if wait.reason in _FREE_AT_FIRST:
            return NO_CAUSE  # Nobody has used it yet.
        if wait.reason not in _GATED:
            self._waits[wait.channel].append(position)
        return _UNKNOWN

    def _park(self, pipe: Pipe, parked: _Parked) -> None:
        self.has_parked = True
        self._parked.add(parked.position)
        backlog = self._backlogs[pipe]
        backlog.append(parked)
        self._advance()
        while pipe.is_scalar and parked.position in self._parked:
            self._wait_for_other_cores(parked.position)
        while len(backlog) > _LONGEST_BACKLOG:
            self._wait_for_other_cores(backlog[0].position)

    def _advance(self) -> None:
        moved = True
        while moved:
            moved = False
            for backlog in self._backlogs.values():
                while backlog and self._can_pass(backlog[0].position):
                    parked = backlog.popleft()
                    self._parked.remove(parked.position)
                    self._pass(parked)
                    moved = True

    def _can_pass(self, position: int) -> bool:
        wait = self._tape.instructions[position]
        if isinstance(wait, Wait) and wait.reason in _GATED:
            return self._gates[wait.reason].is_open(wait)
        cause = self._tape.causes[position]
        return cause != _UNKNOWN and cause not in self._parked

    def _pass(self, parked: _Parked) -> None:
        position, last_scalar_wait, effect = parked
        instruction = self._tape.instructions[position]
        if isinstance(instruction, Wait) and instruction.reason in _GATED:
            self._gates[instruction.reason].enter(instruction, position)
        if last_scalar_wait != NO_CAUSE:
            self._effects.after_scalar_wait(instruction.pipe, last_scalar_wait)
        try:
            effect(instruction, position)
        except KernelError as error:  # Another core of the block may be the running one.
            if error.core is None:
                error.core = self._tape.group.core_number(self._block, instruction.pipe.seat)
            raise
        if isinstance(instruction, Signal) and instruction.reason in _GATED:
            self._gates[instruction.reason].signal(instruction, position)

    def _heads(self) -> list[int]:
        """The wait that holds each blocked pipe."""
        backlogs = [self._backlogs[pipe] for pipe in self._tape.group.pipes]
        return [backlog[0].position for backlog in backlogs if backlog]

    def _wait_for_other_cores(self, position: int) -> None:
        """Pauses the running core, which cannot go on while the wait at `position` is parked."""

        def is_ready() -> bool:
            return position not in self._parked or any(map(self._can_pass, self._heads()))

        wait = wait_at(self._tape, position)
        self._stalled_at[wait.pipe.seat] = position
        turns = self._context.turns
        core = self._tape.group.core_number(self._block, wait.pipe.seat)
        can_pass = False
        if self._could_get_help(wait.pipe.seat):
            can_pass = turns.wait_until(is_ready, core, wait.site)
        if not can_pass:
            error = deadlock(self._tape, self._heads(), self._gates, turns.at_barrier())
            error.core = core
            raise error
        self._advance()

    def _could_get_help(self, seat: int) -> bool:
        waits = [wait_at(self._tape, position) for position in self._heads()]
        across = [wait for wait in waits if wait.reason is Reason.CROSS_CORE_FLAG]
        if not any(wait.pipe.seat == seat for wait in across):
            return False
        for other in self._tape.group.seats:
            is_stalled = self._stalled_at.get(other.index) in self._parked
            if other.index not in self._ended and not is_stalled:
                return True
        return any(map(self._across_cores.awaits_other_blocks, across))

    def _sync_at(self, position: int) -> Sync:
        sync = self._tape.instructions[position]
        assert isinstance(sync, Sync)
        return sync

    def _require_flags_clear(self) -> None:
        for unanswered in filter(None, self._signals.values()):
            signal = self._sync_at(unanswered[0])
            if isinstance(signal.subject, Flag):
                raise KernelError(
                    "sync",
                    f"flag {signal.subject.name} is still set when the kernel ends",
                    places=[("set", signal.site)],
                    rule="flags outlive the kernel, so the next one would pass its wait too early.",
                    fix="add the matching wait_flag after the loop.",
                    core=self._tape.group.core_number(self._block, signal.pipe.seat),
                )

    def _require_units_empty(self) -> None:
        try:
            self._unit_flags.require_empty()
        except KernelError as error:
            error.core = self._tape.group.core_number(self._block, 0)
            raise


def _set_twice(first: Sync, second: Sync) -> KernelError:
    assert isinstance(second.subject, Flag)
    details = []
    if first.name != second.name:
        details.append(f"The first set is a part of {first.name}, which holds that id.")
    return KernelError(
        "sync",
        f"flag {second.subject.name} is set twice with no wait between",
        places=[("first set", first.site), ("second set", second.site)],
        details=details,
        rule="a flag is one bit; setting it again is undefined, and can hang the core.",
        fix="wait for the first set, or give each buffer its own event id.",
    )
