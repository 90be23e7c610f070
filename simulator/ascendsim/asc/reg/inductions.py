"""Turns counters and moving pointers into closed forms of the trip: no loop carries them."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ascendsim_isa import ops
from ascendsim_isa.program import Address, Affine, Loop, Scalar, Step


class Start(NamedTuple):
    """variable = value, plus the current value of `base` if there is one."""

    variable: int
    value: Affine
    base: int | None = None


class Advance(NamedTuple):
    variable: int
    amount: int


class Use(NamedTuple):
    """A step whose address, or whose count of lanes, is the value of a variable."""

    variable: int
    step: Step


class DraftLoop(NamedTuple):
    trips: int
    unroll: int
    body: list["Draft"]


Draft = Step | Start | Advance | Use | DraftLoop


def _gain_per_trip(body: list[Draft]) -> Counter[int]:
    gain: Counter[int] = Counter()
    for item in body:
        if isinstance(item, Advance):
            gain[item.variable] += item.amount
        elif isinstance(item, DraftLoop):
            gain.update({k: v * item.trips for k, v in _gain_per_trip(item.body).items()})
    return gain


def _on_last_trip(value: Affine, depth: int, trips: int) -> Affine:
    return Affine(value.constant + value.stride(depth) * (trips - 1), value.strides[:depth])


def resolve(
    body: list[Draft], values: dict[int, Affine], depth: int = 0
) -> tuple[Step | Loop, ...]:
    resolved: list[Step | Loop] = []
    for item in body:
        if isinstance(item, Start):
            values[item.variable] = (
                item.value if item.base is None else item.value + values[item.base]
            )
        elif isinstance(item, Advance):
            values[item.variable] += Affine(item.amount)
        elif isinstance(item, DraftLoop):
            for variable, gain in _gain_per_trip(item.body).items():
                if variable in values:
                    values[variable] += Affine(0, (*(0,) * depth, gain))
            resolved.append(Loop(item.trips, resolve(item.body, values, depth + 1), item.unroll))
            values.update(
                {
                    k: _on_last_trip(v, depth, item.trips)
                    for k, v in values.items()
                    if len(v.strides) > depth
                }
            )
        elif isinstance(item, Step):
            resolved.append(item)
        elif item.step.op is ops.UPDATE_MASK:
            resolved.append(
                replace(item.step, srcs=(Scalar(values[item.variable], item.step.mode),))
            )
        else:
            assert item.step.address is not None
            address = Address(item.step.address.pointer, values[item.variable])
            resolved.append(replace(item.step, address=address))
    return tuple(resolved)
