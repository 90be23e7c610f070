"""The arguments of a launch, as the host gives them and as each core sees them."""

import inspect
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

from ascendsim.asc.integers import INT32_LIMIT, could_be_the_larger_factor, could_overflow, watched
from ascendsim.asc.list_arguments import TensorList, arrays_of_list
from ascendsim.asc.run_time import at_run_time
from ascendsim.asc.structs import Struct, int32_values, unmarked, watch_fields
from ascendsim.asc.tensors import GlobalAddress
from ascendsim.host.arrays import is_array
from ascendsim_isa.places import GmArray


class Named(NamedTuple):
    """The arguments of a call in the order of its parameters. The first few go by position."""

    values: dict[str, Any]
    positional_count: int


class Parameters:
    """Those of a kernel. `inspect` is slow, so it matches each form of call only once."""

    def __init__(self, signature: inspect.Signature) -> None:
        self._signature = signature
        self._places: dict[tuple[object, ...], Named] = {}

    def match(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Named:
        """Raises TypeError for arguments that do not fit."""
        form = (len(args), *kwargs)
        if form not in self._places:
            self._places[form] = self._places_of(len(args), kwargs)
        places, positional_count = self._places[form]
        given = (*args, *kwargs.values())
        return Named({name: given[place] for name, place in places.items()}, positional_count)

    def _places_of(self, count: int, keywords: Iterable[str]) -> Named:
        """In place of each value, its number among those of the call."""
        by_keyword = {name: place for place, name in enumerate(keywords, count)}
        bound = self._signature.bind(*range(count), **by_keyword)
        positional = _named(bound)
        return Named(positional | bound.kwargs, len(positional))


class LaunchArguments:
    """`constants` holds the names of the parameters that are marked as ConstExpr."""

    def __init__(
        self,
        named: Named,
        cores: int,
        constants: Container[str],
        from_pyasc: bool,
    ) -> None:
        self._cores = cores
        self._constants = constants
        self._from_pyasc = from_pyasc
        self._given, self._positional_count = named
        self.arrays: dict[str, object] = {}
        self._structs: list[str] = []
        integers: list[int] = []
        lists: dict[str, object] = {}
        for name, value in self._given.items():
            if type(value) is list or type(value) is tuple:
                lists |= arrays_of_list(name, value)
            elif type(value) is int and name not in constants:
                integers.append(value)
            elif isinstance(value, Struct):
                self._structs.append(name)
                integers += int32_values(value)
            elif is_array(value):
                self.arrays[name] = value
        self.arrays |= lists
        self.has_int32 = bool(integers) and not from_pyasc
        self._may_overflow = self.has_int32 and could_overflow([cores, *integers])
        self._mapped: dict[str, GmArray] | None = None
        self._seen: dict[str, object] = {}
        self._seen_positional: list[object] = []
        self._seen_by_name: dict[str, object] = {}

    def call(self, body: Callable[..., object], arrays: dict[str, GmArray]) -> None:
        """Runs the kernel on one core. `arrays` has the place in GM of each of `self.arrays`."""
        if arrays is not self._mapped:
            self._mapped = arrays
            self._look_at(list(self._given), arrays)
        elif self._structs:
            # A kernel can change only its Structs, so only those are made again for each core.
            self._look_at(self._structs, arrays)
        body(*self._seen_positional, **self._seen_by_name)

    def _look_at(self, names: list[str], arrays: dict[str, GmArray]) -> None:
        for name in names:
            self._seen[name] = self._as_a_core_sees(name, arrays)
        count = self._positional_count
        self._seen_positional = list(self._seen.values())[:count]
        self._seen_by_name = dict(list(self._seen.items())[count:])

    def _as_a_core_sees(self, name: str, arrays: dict[str, GmArray]) -> object:
        value = self._given[name]
        if name in arrays:
            if type(value) in (list, tuple):
                return TensorList(name, len(value), arrays)
            return GlobalAddress(arrays[name], 0, arrays[name].dtype)
        if isinstance(value, Struct):
            copy = value.create_local()
            if self._may_overflow or (self.has_int32 and any(map(_is_huge, arrays.values()))):
                watch_fields(copy)
            return copy
        if self._from_pyasc and name not in self._constants:
            return at_run_time(value)
        if self._may_overflow and self._is_int32(name, value):
            return watched(value) if could_be_the_larger_factor(value, self._cores) else value
        return unmarked(value)

    def _is_int32(self, name: str, value: object) -> bool:
        """pyasc passes a Python integer in 32 bits, unless it is marked as a constant."""
        return type(value) is int and name not in self._constants


def _named(bound: inspect.BoundArguments) -> dict[str, object]:
    """The positional arguments, by the names that messages give them."""
    names = []
    for parameter in bound.signature.parameters.values():
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            names.append(parameter.name)
    values = bound.args
    for number in range(len(values) - len(names)):
        names.append(f"argument {number}")
    return dict(zip(names, values, strict=False))


def _is_huge(array: GmArray) -> bool:
    """Whether an offset into it may outgrow 32 bits, even in elements of half a byte."""
    return 2 * array.size_bytes >= INT32_LIMIT
