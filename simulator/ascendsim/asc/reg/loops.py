"""`asc.range`: a hardware loop, whose one body stands for every trip.

Python runs the body once for each trip, and every trip has to record the same instructions. After
two trips the rest is skipped, if all that the body can read is proved to be the same after the
second trip as after the first. Trips whose offsets, scalars or inner loops differ go to `uneven`.
"""

import inspect
import math
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ascendsim.asc.arguments import UINT16_MAX, as_number, whole
from ascendsim.asc.reg.bytecode import Habit, is_at_plain_loop
from ascendsim.asc.reg.fingerprint import Fingerprint
from ascendsim.asc.reg.inductions import Draft, DraftLoop
from ascendsim.asc.reg.symbols import Index, OpenLoop
from ascendsim.asc.reg.tracer import MOST_STEPS, Tracer, is_tracing, tracing
from ascendsim.asc.reg.uneven import (
    as_loops,
    float_constants_of,
    instructions_of,
    may_be_grouped,
    size_of,
)
from ascendsim_isa.errors import KernelError
from ascendsim_isa.source import Site, here

_DEEPEST_LOOPS = 4
MOST_TRIPS = 1 << 20
MOST_REPEATED_STEPS = 1_000_000
# After these trips, a loop that can only end in a refusal gets it at once.
_TRIPS_TO_LOOK_AHEAD = (256, 4096)


class _State:
    """What the body of a loop can read, between two trips."""

    def __init__(self, frame: FrameType, started_plainly: bool, is_read: bool) -> None:
        frames = [frame]
        # A generator hands each trip on to the frame that consumes it.
        while frames[-1].f_code.co_flags & inspect.CO_GENERATOR and frames[-1].f_back:
            frames.append(frames[-1].f_back)
        self.fingerprint = Fingerprint(frames=frames)
        self.obstacle = self.fingerprint.obstacle
        consumed_plainly = started_plainly and all(map(is_at_plain_loop, frames))
        may_be_wrapped = len(frames) > 1 and self.fingerprint.reach.has(Habit.MAKES_ITERATORS)
        if may_be_wrapped or not consumed_plainly:
            self.obstacle = "a comprehension, or a call such as zip or enumerate"
        if is_read:
            self.obstacle = "the counter, in text or in more than sums and multiples"

    def is_proved_equal(self, earlier: "_State") -> bool:
        if self.obstacle or earlier.obstacle:
            return False
        now = self.fingerprint
        before = earlier.fingerprint
        return now.key == before.key and now.tensors == before.tensors

    def suspects(self, earlier: "_State") -> str:
        """What may have changed since `earlier`, for a message."""
        now = self.fingerprint.variables
        before = earlier.fingerprint.variables
        changed = [name for name in now if name in before and now[name] != before[name]]
        return ", ".join(changed) or self.obstacle or "an attribute"


class _Trips:
    """The iterator of a hardware loop."""

    def __init__(self, trips: range, unroll: int, started_plainly: bool) -> None:
        self._trips = trips
        self._unroll = unroll
        self._started_plainly = started_plainly
        self._asker: FrameType | None = None
        self._loops: list[OpenLoop] = []  # One for each trip so far.
        self._run = self._all_trips(tracing())

    def __iter__(self) -> "_Trips":
        self._started_plainly &= is_at_plain_loop(sys._getframe(1))
        return self

    def __next__(self) -> Index:
        self._asker = sys._getframe(1)
        try:
            return next(self._run)
        finally:
            self._asker = None

    def traced_as(self) -> tuple[object, ...]:
        return self._trips, self._unroll

    def _state(self) -> _State:
        assert self._asker is not None
        is_read = any(loop.is_read for loop in self._loops)
        return _State(self._asker, self._started_plainly, is_read)

    def _may_share_a_body(self, first: list[Draft], later: list[Draft]) -> bool:
        if instructions_of(later) != instructions_of(first):
            return False
        # A compiled body holds its floats as constants, unless it works them out from the counter.
        is_read = any(loop.is_read for loop in self._loops)
        return is_read or float_constants_of(later) == float_constants_of(first)

    def _all_trips(self, tracer: Tracer) -> Iterator[Index]:
        count = len(self._trips)
        site = here()
        _require_room(tracer, count)
        if count == 0:
            return
        outer = tracer.body
        number = tracer.number()
        steps_before = tracer.steps
        yield from self._one_trip(tracer, number, site)
        first = tracer.body
        bodies = [first]
        # The library's own bodies hold no state, so they differ only if they read the counter.
        if count > 1 and (self._loops[0].is_read or not tracer.library):
            yield from self._later_trips(tracer, number, site, steps_before, bodies)

        tracer.body = outer
        if all(body is first for body in bodies):
            outer.append(DraftLoop(count, self._unroll, first))
            return
        loops = as_loops(bodies, len(tracer.loops), self._unroll)
        outer += loops
        tracer.steps = steps_before + size_of(loops)
        if tracer.steps > MOST_STEPS:
            raise _too_uneven(site)

    def _later_trips(
        self, tracer: Tracer, number: int, site: Site, steps_before: int, bodies: list[list[Draft]]
    ) -> Iterator[Index]:
        """Adds the body of each trip to `bodies`, until the rest is proved to be like the first."""
        count = len(self._trips)
        first = bodies[0]
        earlier = self._state()
        for trip in range(1, count):
            repeated_before = tracer.repeated_steps
            tracer.repeated_steps += 1 + tracer.steps - steps_before
            tracer.steps = steps_before
            yield from self._one_trip(tracer, number, site)
            is_like_first = tracer.body == first
            bodies.append(first if is_like_first else tracer.body)
            if not is_like_first:
                if not self._may_share_a_body(first, tracer.body):
                    raise _other_instructions(site, self._state().suspects(earlier))
                if tracer.repeated_steps > MOST_REPEATED_STEPS:
                    raise _too_long_to_compare(site, self._state().suspects(earlier))
            if trip in _TRIPS_TO_LOOK_AHEAD:
                steps_if_apart = steps_before + count * len(instructions_of(first))
                if steps_if_apart > MOST_STEPS and _stand_alone(bodies, len(tracer.loops)):
                    raise _too_uneven(site)
            if trip == 1 and count > 2:
                state = self._state()
                if is_like_first and state.is_proved_equal(earlier):
                    self._loops[0].trip = count - 2  # Where Python leaves the counter.
                    self._loops[1].trip = count - 1
                    return
                still_to_trace = (count - 2) * (tracer.repeated_steps - repeated_before)
                if tracer.repeated_steps + still_to_trace > MOST_REPEATED_STEPS:
                    raise _too_long_to_compare(site, state.suspects(earlier))

    def _one_trip(self, tracer: Tracer, number: int, site: Site) -> Iterator[Index]:
        loop = OpenLoop(number, len(self._trips), site, trip=len(self._loops))
        self._loops.append(loop)
        tracer.forget_from(number + 1)
        tracer.body = []
        tracer.loops.append(loop)
        depth = len(tracer.loops)
        yield Index(self._trips.start, {loop: self._trips.step})
        tracer.require_depth(depth)
        tracer.loops.pop()


def _stand_alone(bodies: list[list[Draft]], depth: int) -> bool:
    are_alike = all(body is bodies[0] for body in bodies)
    return not are_alike and not may_be_grouped(bodies, depth)


def _require_room(tracer: Tracer, trips: int) -> None:
    depth = len(tracer.loops) + 1
    total = trips * math.prod(loop.trips for loop in tracer.loops)
    if depth > _DEEPEST_LOOPS or total > MOST_TRIPS:
        raise KernelError(
            "capacity",
            f"asc.range loops nest {depth} deep, with {total} trips",
            rule=f"hardware loops nest {_DEEPEST_LOOPS} deep; a nest may have {MOST_TRIPS} trips.",
            fix="move the outer loop into the kernel.",
        )


def _other_instructions(site: Site, suspects: str) -> KernelError:
    return KernelError(
        "argument",
        f"the instructions change from one trip of this loop to the next: {suspects}",
        places=[("loop", site)],
        rule="an asc.range loop runs the same instructions on every trip. Only offsets, counts, "
        "numbers made from its counter and the trips of inner loops may change.",
        fix="take the trips that differ out of the loop, or use the builtin range, which unrolls. "
        "For a tail, use left = reg.counter(n) and reg.update_mask(dtype, left).",
    )


def _too_uneven(site: Site) -> KernelError:
    return KernelError(
        "capacity",
        f"the trips of this loop all differ, and make more than {MOST_STEPS} instructions",
        places=[("loop", site)],
        rule="trips are simulated one by one, unless their offsets grow evenly.",
        fix="move the loop into the kernel, or split it over several calls.",
    )


def _too_long_to_compare(site: Site, suspects: str) -> KernelError:
    return KernelError(
        "capacity",
        f"this loop uses Python state that may change from trip to trip: {suspects}",
        places=[("loop", site)],
        rule="such a loop is traced on every trip, to see that all are alike, for at most "
        f"{MOST_REPEATED_STEPS:,} instructions.",
        fix="work that out in the kernel, and pass the result as an argument.",
    )


class _HardwareLoop:
    def __init__(self, trips: range, unroll: int) -> None:
        self._trips = trips
        self._unroll = unroll

    def __iter__(self) -> Iterator[Index]:
        return _Trips(self._trips, self._unroll, is_at_plain_loop(sys._getframe(1)))

    def traced_as(self) -> tuple[object, ...]:
        return self._trips, self._unroll


def hardware_range(*bounds: int, unroll: int = 1) -> Any:
    """In a vector function, a hardware loop, which the compiler may `unroll`. Elsewhere, range."""
    if not is_tracing():
        return range(*[whole(as_number(bound), "a loop bound", low=-(1 << 62)) for bound in bounds])
    trips = range(*[whole(as_number(bound), "a loop bound", low=-(1 << 31)) for bound in bounds])
    whole(len(trips), "the number of trips", UINT16_MAX)
    return _HardwareLoop(trips, whole(unroll, "unroll", 64, 1))
