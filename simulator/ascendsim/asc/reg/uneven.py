"""A hardware loop whose trips run the same instructions on numbers that are not linear in the trip.

Where the offsets grow evenly from one group of trips to the next, as `i // 2` does over pairs, the
groups become the trips of one loop, and are computed together. Any other trip stands alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ascendsim.asc.reg.inductions import Draft, DraftLoop, Start, Take, Use
from ascendsim_isa.vector.program import Affine, Formula, Register, Scalar, Step

_LONGEST_PERIOD = 64

_Change = Callable[[Affine], Affine]


def instructions_of(body: list[Draft]) -> list[object]:
    """What all trips must share. An inner loop is left out, as it may have no trips."""
    found: list[object] = []
    for item in body:
        step = item.step if isinstance(item, Take | Use) else item
        if isinstance(step, Step):
            scalars = [source.value for source in step.srcs if isinstance(source, Scalar)]
            formulas = [value for value in scalars if isinstance(value, Formula)]
            found.append((step.op, step.site, formulas))
    return found


def float_constants_of(body: list[Draft]) -> list[float]:
    steps = [item for item in body if isinstance(item, Step)]
    scalars = [source for step in steps for source in step.srcs if isinstance(source, Scalar)]
    floats = [x.value for x in scalars if isinstance(x.value, float | np.floating)]
    return [float(value) for value in floats if not np.isnan(value)]


def size_of(body: list[Draft]) -> int:
    return sum(size_of(item.body) if isinstance(item, DraftLoop) else 1 for item in body)


def _changed_source(source: Register | Scalar, change: _Change) -> Register | Scalar:
    if isinstance(source, Scalar) and isinstance(source.value, Affine):
        return Scalar(change(source.value), source.dtype)
    return source


def _changed(body: list[Draft], change: _Change) -> list[Draft]:
    """The body with another value for each number that may be linear in the counters."""
    items: list[Draft] = []
    for item in body:
        if isinstance(item, DraftLoop):
            item = item._replace(body=_changed(item.body, change))
        elif isinstance(item, Start):
            item = item._replace(value=change(item.value))
        elif isinstance(item, Step):
            sources = tuple(_changed_source(source, change) for source in item.srcs)
            if sources != item.srcs:
                item = replace(item, srcs=sources)
        items.append(item)
    return items


def _with_stride(value: Affine, depth: int, constant: int, stride: int) -> Affine:
    outer = [value.stride(level) for level in range(depth)]
    return Affine(constant, (*outer, stride, *value.strides[depth + 1 :]))


class _Trip(NamedTuple):
    frame: list[Draft]  # Its body, with the constants taken out.
    constants: list[int]

    @staticmethod
    def of(body: list[Draft], depth: int, number: int) -> "_Trip":
        constants = []

        def take_out(value: Affine) -> Affine:
            constants.append(value.constant + number * value.stride(depth))
            return _with_stride(value, depth, 0, 0)

        return _Trip(_changed(body, take_out), constants)

    def growth_to(self, later: "_Trip") -> list[int] | None:
        if later.frame != self.frame:
            return None
        return [b - a for a, b in zip(self.constants, later.constants, strict=True)]

    def body(self, depth: int, later: "_Trip") -> list[Draft]:
        """As a part of a loop on whose next trip it is `later`."""
        pairs = zip(self.constants, later.constants, strict=True)

        def put_back(value: Affine) -> Affine:
            now, then = next(pairs)
            return _with_stride(value, depth, now, then - now)

        return _changed(self.frame, put_back)


def _has_period(trips: list[_Trip], period: int) -> bool:
    growths = []
    for number in range(len(trips) - period):
        growth = trips[number].growth_to(trips[number + period])
        if number < period:
            growths.append(growth)
        if growth is None or growth != growths[number % period]:
            return False
    return True


def may_be_grouped(bodies: Sequence[list[Draft]], depth: int) -> bool:
    """Whether a loop that starts with these trips could have a period."""
    trips = [_Trip.of(body, depth, number) for number, body in enumerate(bodies)]
    return any(_has_period(trips, period) for period in range(1, _LONGEST_PERIOD + 1))


def as_loops(bodies: Sequence[list[Draft]], depth: int, unroll: int) -> list[Draft]:
    """`bodies` holds what each trip recorded, inside `depth` other loops."""
    trips = [_Trip.of(body, depth, number) for number, body in enumerate(bodies)]
    loops: list[Draft] = []
    grouped = 0
    for period in range(1, min(len(trips) // 2, _LONGEST_PERIOD) + 1):
        if _has_period(trips, period):
            group: list[Draft] = []
            for number in range(period):
                group += trips[number].body(depth, trips[number + period])
            loops.append(DraftLoop(len(trips) // period, max(1, unroll // period), group))
            grouped = len(trips) - len(trips) % period
            break
    for trip in trips[grouped:]:
        loops.append(DraftLoop(1, 1, trip.body(depth, trip)))
    return loops
