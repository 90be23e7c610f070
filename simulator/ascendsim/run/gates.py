"""Syncs that depend on a state, such as a counter, and not on one signal alone."""

from collections.abc import Callable
from typing import Protocol

from ascendsim.run.cross_core import Counters
from ascendsim.run.parties import CounterId, counter_of
from ascendsim_isa.cube.fractals import UNIT_BYTES
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import CrossCoreFlag, Signal, Sync, UnitFlags, Wait
from ascendsim_isa.source import short_location
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Place, Tape


class Gate(Protocol):
    rule: str
    fix: str

    def signal(self, signal: Signal, position: int) -> None: ...
    def is_open(self, wait: Wait) -> bool: ...

    def enter(self, wait: Wait, position: int) -> None:
        """Lets a wait pass, and writes its causes on the tape."""

    def describe(self, wait: Wait) -> str:
        """Why it is shut."""


class CrossCoreGate:
    rule = "a cross-core wait passes once every core of the party has set that id."
    fix = "set before you wait, on every core of the party, also on one with no work."

    def __init__(
        self, block: int, tape: Tape, counters: Counters, on_leaving_block: Callable[[], None]
    ) -> None:
        self._on_leaving_block = on_leaving_block
        self._block = block
        self._tape = tape
        self._counters = counters

    def _core_and_flag(self, sync: Sync) -> tuple[int, CrossCoreFlag]:
        assert isinstance(sync.subject, CrossCoreFlag)
        return self._tape.group.core_number(self._block, sync.pipe.seat), sync.subject

    def _counter(self, wait: Wait) -> CounterId:
        return counter_of(*self._core_and_flag(wait))

    def signal(self, signal: Signal, position: int) -> None:
        core, flag = self._core_and_flag(signal)
        party = self._counters.parties.of_set(core, flag)
        if party.spans_blocks:
            self._on_leaving_block()
        self._counters.set(core, party, Place(self._block, position), signal.site)

    def is_open(self, wait: Wait) -> bool:
        return self._counters.is_up(self._counter(wait))

    def enter(self, wait: Wait, position: int) -> None:
        rise = self._counters.take(self._counter(wait), position)
        sets = rise.sets
        if not rise.party.spans_blocks:
            sets = tuple(Place(OWN_BLOCK, place.position) for place in sets)
        self._tape.remote_causes[position] = sets
        self._tape.causes[position] = NO_CAUSE

    def awaits_other_blocks(self, wait: Wait) -> bool:
        return self._counters.awaits_other_blocks(self._counter(wait))

    def describe(self, wait: Wait) -> str:
        _, flag = self._core_and_flag(wait)
        return f"{flag.name}: {self._counters.describe(self._counter(wait))}"


class UnitFlagGate:
    """Only M fills a unit and only FIX empties it, so their order does not depend on time."""

    rule = (
        "with a unit flag, an Mmad waits until its part of L0C is empty, and a Fixpipe until it is "
        "full. With 3 they then change that state; with 2 they leave it."
    )
    fix = (
        "give unit_flag 2 to every K step but the last, and 3 to the last and to a Fixpipe that "
        "reads all that it wrote. Or give 0 to all, and use flags."
    )

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._full = 0
        # Units that were last changed together, with the position of that signal. Oldest first.
        self._changes: list[tuple[int, int]] = []

    def signal(self, signal: Signal, position: int) -> None:
        units, full, _ = _flags(signal)
        if full:
            self._full |= units
        else:
            self._full &= ~units
        self._changes = [(old & ~units, at) for old, at in self._changes if old & ~units]
        self._changes.append((units, position))

    def _wrong(self, wait: Wait) -> int:
        units, full, _ = _flags(wait)
        if full:
            return units & ~self._full
        return units & self._full

    def is_open(self, wait: Wait) -> bool:
        return not self._wrong(wait)

    def _last_change(self, units: int) -> int:
        return max((at for changed, at in self._changes if changed & units), default=NO_CAUSE)

    def enter(self, wait: Wait, position: int) -> None:
        self._tape.causes[position] = self._last_change(_flags(wait).units)

    def describe(self, wait: Wait) -> str:
        wrong = self._wrong(wait)
        needs_full = _flags(wait).full
        needed = "full" if needs_full else "empty"
        found = "empty" if needs_full else "full"
        text = f"{_first_run(wrong)} of L0C to be {needed} (the unit flags of {wait.name})"
        position = self._last_change(wrong)
        if position == NO_CAUSE:
            return f"{text}: no mmad with unit_flag 3 has filled them"
        last = self._tape.instructions[position]
        return f"{text}: {last.name} at {short_location(last.site)} left them {found}"

    def require_empty(self) -> None:
        if self._full:
            last = self._tape.instructions[self._last_change(self._full)]
            raise KernelError(
                "sync",
                f"the unit flags of {_first_run(self._full)} of L0C are still full when the kernel "
                "ends",
                places=[("filled", last.site)],
                rule=f"{self.rule} The next Mmad there would hang, also in a later kernel.",
                fix=self.fix,
            )


def _flags(sync: Sync) -> UnitFlags:
    assert isinstance(sync.subject, UnitFlags)
    return sync.subject


def _first_run(units: int) -> str:
    """`units` has a bit for each unit, and at least one is set."""
    first = 0
    while not units & (1 << first):
        first += 1
    end = first
    while units & (1 << end):
        end += 1
    return byte_range(first * UNIT_BYTES, end * UNIT_BYTES)
