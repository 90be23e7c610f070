"""Pairs each wait with its signal, and lets an instruction take effect as soon as it may.

That is nearly always at once. A pipe that waits for a signal which has not come is *parked*: what
is issued to it piles up behind the wait, until the signal comes.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from ascendsim.run.context import Context
from ascendsim.run.turns import few
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import (
    CrossCoreFlag,
    Flag,
    Instruction,
    Reason,
    Signal,
    Sync,
    Wait,
    Work,
)
from ascendsim_isa.machine import Pipe, S
from ascendsim_isa.tape import NO_CAUSE, Place, Tape

# Called with an instruction, its position, and that of the last wait of the scalar pipe before it.
Effect = Callable[[Instruction, int, int], None]

_UNKNOWN = -2  # The cause of a wait whose signal has not been issued.


class _Parked(NamedTuple):
    position: int
    last_scalar_wait: int


class Sequencer:
    def __init__(self, core: int, tape: Tape, context: Context, effect: Effect) -> None:
        self.has_parked = False
        self._core = core
        self._tape = tape
        self._context = context
        self._effect = effect
        self._last_scalar_wait = NO_CAUSE
        # By channel, the positions of the signals and the waits that have no partner yet.
        self._signals: defaultdict[object, deque[int]] = defaultdict(deque)
        self._waits: defaultdict[object, deque[int]] = defaultdict(deque)
        self._backlogs: dict[Pipe, deque[_Parked]] = {pipe: deque() for pipe in tape.kind.pipes}
        self._parked: set[int] = set()

    def add(self, instruction: Instruction, cause: int = NO_CAUSE) -> None:
        tape = self._tape
        position = len(tape.instructions)
        must_park = bool(self._parked)
        if isinstance(instruction, Work):
            tape.work_positions.append(position)
        elif isinstance(instruction, Signal):
            self._pair_signal(instruction, position)
        elif isinstance(instruction, Wait) and cause == NO_CAUSE:
            cause = self._pair_wait(instruction, position)
            must_park = must_park or cause == _UNKNOWN
        tape.instructions.append(instruction)
        tape.causes.append(cause)
        if must_park:
            self._park(instruction, position)
        else:
            self._effect(instruction, position, self._last_scalar_wait)
        if instruction.pipe is S and isinstance(instruction, Wait):
            self._last_scalar_wait = position

    def finish(self) -> None:
        while self._parked:
            self._wait_for_other_cores()
        if self._context.gm_checker:
            self._require_flags_clear()

    def _pair_signal(self, signal: Signal, position: int) -> None:
        if signal.reason is Reason.CROSS_CORE_FLAG:
            return
        if self._waits and self._waits[signal.channel]:
            self._tape.causes[self._waits[signal.channel].popleft()] = position
            return
        unanswered = self._signals[signal.channel]
        if unanswered and signal.reason is Reason.FLAG and self._context.gm_checker:
            assert isinstance(signal.subject, Flag)
            first = self._tape.instructions[unanswered[0]]
            raise KernelError(
                "sync",
                f"flag {signal.subject.name} is set twice with no wait between",
                places=[("first set", first.site), ("second set", signal.site)],
                rule="a flag is one bit; setting it again is undefined, and can hang the core.",
                fix="wait for the first set, or give each buffer its own event id.",
            )
        unanswered.append(position)

    def _pair_wait(self, wait: Wait, position: int) -> int:
        if wait.reason is Reason.CROSS_CORE_FLAG:
            return _UNKNOWN
        unanswered = self._signals[wait.channel]
        if unanswered:
            return unanswered.popleft()
        if wait.reason is Reason.FREE_BUFFER:
            return NO_CAUSE  # Nobody has used the buffer yet.
        self._waits[wait.channel].append(position)
        return _UNKNOWN

    def _park(self, instruction: Instruction, position: int) -> None:
        self.has_parked = True
        self._parked.add(position)
        self._backlogs[instruction.pipe].append(_Parked(position, self._last_scalar_wait))
        if isinstance(instruction, Wait) and instruction.reason is Reason.CROSS_CORE_FLAG:
            # The other cores get their turn first. Mostly they set the flag, and then the rest of
            # this core's instructions take effect in their order, each within its own call.
            is_ready = functools.partial(self._can_pass, position)
            self._context.turns.wait_until(is_ready, self._core, instruction.site, can_go_on=True)
        self._advance()
        while self._backlogs[S]:
            self._wait_for_other_cores()

    def _advance(self) -> None:
        moved = True
        while moved:
            moved = False
            for backlog in self._backlogs.values():
                while backlog and self._can_pass(backlog[0].position):
                    self._pass(backlog.popleft())
                    moved = True

    def _can_pass(self, position: int) -> bool:
        wait = self._tape.instructions[position]
        if isinstance(wait, Wait) and isinstance(wait.subject, CrossCoreFlag):
            return self._context.counters.is_up(self._core, wait.subject.event_id)
        cause = self._tape.causes[position]
        return cause != _UNKNOWN and cause not in self._parked

    def _pass(self, parked: _Parked) -> None:
        position = parked.position
        instruction = self._tape.instructions[position]
        if isinstance(instruction, Wait) and isinstance(instruction.subject, CrossCoreFlag):
            place = Place(self._core, position)
            sets = self._context.counters.take(instruction.subject.event_id, place)
            self._tape.remote_causes[position] = sets
            self._tape.causes[position] = NO_CAUSE
        self._parked.remove(position)
        self._effect(instruction, position, parked.last_scalar_wait)

    def _blocking_waits(self) -> list[int]:
        return [backlog[0].position for backlog in self._backlogs.values() if backlog]

    def _wait_for_other_cores(self) -> None:
        positions = self._blocking_waits()
        waits = [self._wait_at(position) for position in positions]
        if not any(wait.reason is Reason.CROSS_CORE_FLAG for wait in waits):
            raise self._deadlock(positions)

        def is_ready() -> bool:
            return any(map(self._can_pass, positions))

        if not self._context.turns.wait_until(is_ready, self._core, waits[0].site):
            raise self._deadlock(positions)
        self._advance()

    def _wait_at(self, position: int) -> Wait:
        wait = self._tape.instructions[position]
        assert isinstance(wait, Wait)
        return wait

    def _deadlock(self, positions: list[int]) -> KernelError:
        waits = [self._wait_at(position) for position in positions]
        places = [(wait.pipe.name, wait.site) for wait in waits]
        details = [self._describe(position) for position in positions]
        rule = "every wait_flag needs a set_flag of the same event and id that can run first."
        fix = "set the flags that free a buffer once before the loop, and wait for them after it."
        if any(wait.reason is Reason.CROSS_CORE_FLAG for wait in waits):
            rule = "a cross-core wait passes once every core of the party has set that id."
            fix = "set before you wait, on every core of the party, also on one with no work."
            at_barrier = self._context.turns.at_barrier()
            if at_barrier:
                first = min(at_barrier)
                places.append((f"core {first}", at_barrier[first]))
                details.append(f"cores {few(list(at_barrier))} wait at sync_all")
                fix = "put sync_all at the same point among the flags on every core."
        return KernelError(
            "deadlock",
            f"{' and '.join(wait.pipe.name for wait in waits)} can never go on",
            places=places,
            details=details,
            rule=rule,
            fix=fix,
        )

    def _describe(self, position: int) -> str:
        wait = self._wait_at(position)
        subject = wait.subject
        if isinstance(subject, CrossCoreFlag):
            counts = self._context.counters.describe(self._core, subject.event_id)
            return f"{wait.pipe.name} waits for {subject.name}: {counts}"
        if isinstance(subject, Flag):
            syncs = [x for x in self._tape.instructions if isinstance(x, Sync)]
            kinds = [type(sync) for sync in syncs if sync.subject == subject]
            counts = f"{kinds.count(Signal)} sets, {kinds.count(Wait)} waits"
            return f"{wait.pipe.name} waits for flag {subject.name}: {counts}"
        cause = self._tape.instructions[self._tape.causes[position]]
        return (
            f"{wait.pipe.name} waits for {cause.pipe.name} ({wait.name}), which is blocked itself"
        )

    def _require_flags_clear(self) -> None:
        for channel, unanswered in self._signals.items():
            if unanswered and isinstance(channel, Flag):
                raise KernelError(
                    "sync",
                    f"flag {channel.name} is still set when the kernel ends",
                    places=[("set", self._tape.instructions[unanswered[0]].site)],
                    rule="flags outlive the kernel, so the next one would pass its wait too early.",
                    fix="add the matching wait_flag after the loop.",
                )
