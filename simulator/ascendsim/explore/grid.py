"""Turns a grid into its points."""

import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import islice, product

from ascendsim.toolkit.operators import Grid, Parameters

MOST_CANDIDATES = 100_000

Axes = dict[str, list[object]]


def _axis(name: str, values: object) -> list[object]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    axis = list(islice(values, MOST_CANDIDATES + 1))  # A generator may never end.
    if not axis:
        raise ValueError(f"the grid has no values for {name}")
    return axis


def as_lists(grid: Grid | None) -> list[Axes]:
    """The same grid, in a form that can be read more than once, which a generator cannot."""
    if not grid:
        return []
    parts = [grid] if isinstance(grid, Mapping) else grid
    found = []
    for part in parts:
        if not isinstance(part, Mapping):
            raise ValueError(f"a grid is a dict of names and their values, not {part!r}")
        found.append({name: _axis(name, values) for name, values in part.items()})
    return found


def points_of(grid: Grid | None) -> list[Parameters]:
    points: list[Parameters] = []
    for axes in as_lists(grid):
        size = len(points) + math.prod(map(len, axes.values()))
        if size > MOST_CANDIDATES:
            raise ValueError(
                f"the grid has {size:,} points or more; a search takes at most {MOST_CANDIDATES:,}"
            )
        for values in product(*axes.values()):
            points.append(dict(zip(axes, values, strict=True)))
    return points


def identity(value: object) -> Hashable:
    """Equal only for equal tilings. Their text would not do: two arrays can print alike."""
    if isinstance(value, dict):
        return frozenset((name, identity(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(map(identity, value))
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value
