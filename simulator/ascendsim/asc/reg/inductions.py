"""Turns counters and moving pointers into closed forms of the trip: no loop carries them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ascendsim_isa.errors import KernelError
from ascendsim_isa.vector.program import Address, Affine, Loop, Scalar, Step


class Start(NamedTuple):
    """variable = value, plus the current value of `base` if there is one."""

    variable: int
    value: Affine
    base: int | None = None


class Advance(NamedTuple):
    """A post-update moves a pointer."""

    variable: int
    amount: int


class Take(NamedTuple):
    """An update_mask reads a counter, and takes a register's worth of lanes from it."""

    variable: int
    step: Step
    plain_count: int | None  # What it was given, if that was a Python integer.


class Literal(NamedTuple):
    """The exact bits of a constant. It serves only to compare one draft with another."""

    key: object


class Use(NamedTuple):
    """A step whose address is the value of a variable."""

    variable: int
    step: Step


class DraftLoop(NamedTuple):
    trips: int
    unroll: int
    body: list["Draft"]


Draft = Step | Start | Advance | Take | Literal | Use | DraftLoop


def _executions(body: list[Draft], times: int = 1) -> Iterator[tuple[Draft, int]]:
    """Each item, with how often it runs."""
    for item in body:
        if isinstance(item, DraftLoop):
            yield from _executions(item.body, times * item.trips)
        else:
            yield item, times


def net_advances(body: list[Draft]) -> Counter[int]:
    """How far the body moves each pointer, in bytes."""
    moved: Counter[int] = Counter()
    for item, times in _executions(body):
        if isinstance(item, Advance):
            moved[item.variable] += item.amount * times
    return moved


def _gain_per_trip(body: list[Draft]) -> Counter[int]:
    gain = net_advances(body)
    for item, times in _executions(body):
        if isinstance(item, Take):
            gain[item.variable] -= item.step.mode.lanes * times
    return gain


def require_counted_down(body: list[Draft]) -> None:
    """AscendC's UpdateMask counts its argument down. A Python integer stays as it is.

    Giving it the same integer again and again is refused, unless the kernel does the counting.
    """
    uses: Counter[tuple[int, int]] = Counter()
    plain = []
    for item, times in _executions(body):
        if isinstance(item, Take) and item.plain_count is not None:
            uses[item.plain_count, item.step.mode.lanes] += times
            plain.append((item.plain_count, item.step, times))
    for count, step, times in plain:
        lanes = step.mode.lanes
        counts_itself = (count - lanes, lanes) in uses
        would_run_out = times > 1 or uses[count, lanes] * lanes > count
        if count > lanes and would_run_out and not counts_itself:
            raise KernelError(
                "argument",
                f"update_mask cannot count down the plain integer {count}",
                places=[("at", step.site)] if step.site else [],
                fix=f"write left = reg.counter({count}) before the loop, and pass that.",
            )


def _on_last_trip(value: Affine, depth: int, trips: int) -> Affine:
    return Affine(value.constant + value.stride(depth) * (trips - 1), value.strides[:depth])


def resolve(
    body: list[Draft], values: dict[int, Affine], depth: int = 0
) -> tuple[Step | Loop, ...]:
    resolved: list[Step | Loop] = []
    for item in body:
        if isinstance(item, Step):
            resolved.append(item)
        elif isinstance(item, Start):
            base = Affine() if item.base is None else values[item.base]
            values[item.variable] = item.value + base
        elif isinstance(item, Advance):
            values[item.variable] += Affine(item.amount)
        elif isinstance(item, Take):
            left = Scalar(values[item.variable], item.step.mode)
            resolved.append(replace(item.step, srcs=(left,)))
            values[item.variable] += Affine(-item.step.mode.lanes)
        elif isinstance(item, Use):
            assert item.step.address is not None
            address = Address(item.step.address.pointer, values[item.variable])
            resolved.append(replace(item.step, address=address))
        elif isinstance(item, DraftLoop):
            resolved.append(_resolve_loop(item, values, depth))
    return tuple(resolved)


def _resolve_loop(loop: DraftLoop, values: dict[int, Affine], depth: int) -> Loop:
    outer_strides = (0,) * depth
    for variable, gain in _gain_per_trip(loop.body).items():
        if variable in values:
            values[variable] += Affine(0, (*outer_strides, gain))
    body = resolve(loop.body, values, depth + 1)
    for variable, value in values.items():
        if len(value.strides) > depth:
            values[variable] = _on_last_trip(value, depth, loop.trips)
    return Loop(loop.trips, body, loop.unroll)
