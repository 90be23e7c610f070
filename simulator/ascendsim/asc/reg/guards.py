"""The reads that a fingerprint made, kept so that they can be repeated quickly.

They are checked on every call of a vector function. A loop over a hundred of them would cost more
than the rest of the call, so they are compiled into one expression, such as

    v0[v1] is v2 and v3.__code__ is v4 and tuple(v5) == v6
"""

import functools
import operator
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any

ABSENT = object()
_MOST_REMEMBERED = 256


def _has_items(container: Collection[object], items: tuple[object, ...]) -> bool:
    return len(container) == len(items) and all(map(operator.is_, container, items))


def _read_slot(slot: Any, owner: object) -> object:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return ABSENT


def _read_cell(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


@functools.lru_cache(_MOST_REMEMBERED)
def _compiled(conditions: tuple[str, ...]) -> types.CodeType:
    """The text comes from this file's templates alone. All else is in its global variables."""
    expression = " and ".join(conditions) or "True"
    check: types.FunctionType = eval(f"lambda: {expression}")
    return check.__code__


class Guards:
    """Each method reads something that can change, and notes what it found."""

    def __init__(self) -> None:
        self._required: list[tuple[str, tuple[object, ...]]] = []
        self._check: Callable[[], bool] | None = None

    def hold(self) -> bool:
        """Whether every read would find the same again."""
        if self._check is None:
            self._check = self._as_one_function()
        try:
            return self._check()
        except (AttributeError, KeyError, ValueError):  # Something has been deleted.
            return False

    def _require(self, template: str, *operands: object) -> None:
        self._required.append((template, operands))

    def _as_one_function(self) -> Callable[[], bool]:
        """Each object gets one variable, so a read that was made twice is checked once."""
        by_id = {id(x): x for _, operands in self._required for x in operands}
        variables = {identity: f"v{number}" for number, identity in enumerate(by_id)}
        conditions = []
        for template, operands in self._required:
            conditions.append(template.format(*[variables[id(x)] for x in operands]))
        code = _compiled(tuple(dict.fromkeys(conditions)))
        bound = dict(zip(variables.values(), by_id.values(), strict=True))
        # Python tunes code to the globals that it runs with, so each check gets its own copy.
        return types.FunctionType(code.replace(), bound)

    def entry(self, mapping: Mapping[str, object], name: str) -> Any:
        found = mapping.get(name, ABSENT)
        if found is ABSENT:
            self._require("{} not in {}", name, mapping)
        else:
            self._require("{}[{}] is {}", mapping, name, found)
        return found

    def attribute(self, owner: object, name: str) -> Any:
        """`name` is one that the simulator spells out, never a user's."""
        found = getattr(owner, name)
        self._require("{}." + name + " is {}", owner, found)
        return found

    def slot(self, slot: object, owner: object) -> object:
        return self.same_result(_read_slot, slot, owner)

    def cell(self, cell: types.CellType) -> object:
        if _read_cell(cell) is ABSENT:
            return self.same_result(_read_cell, cell)
        return self.attribute(cell, "cell_contents")

    def names(self, mapping: Mapping[str, object]) -> None:
        self._require("tuple({}) == {}", mapping, tuple(mapping))

    def size(self, container: Collection[object]) -> None:
        self._require("len({}) == {}", container, len(container))

    def items(self, container: Collection[object]) -> tuple[object, ...]:
        items = tuple(container)
        self._require("{}({}, {})", _has_items, container, items)
        return items

    def listed(self, function: Callable[[Any], list[object]], owner: object) -> list[object]:
        """The items of a list that `function` makes anew each time."""
        items = function(owner)
        self._require("{}({}({}), {})", _has_items, function, owner, items)
        return items

    def same_result(self, function: Callable[..., object], *arguments: object) -> Any:
        return self._result("is", function, arguments)

    def equal_result(self, function: Callable[..., object], *arguments: object) -> Any:
        return self._result("==", function, arguments)

    def _result(
        self, comparison: str, function: Callable[..., object], arguments: tuple[object, ...]
    ) -> object:
        found = function(*arguments)
        places = ", ".join("{}" for _ in arguments)
        self._require(f"{{}}({places}) {comparison} {{}}", function, *arguments, found)
        return found
