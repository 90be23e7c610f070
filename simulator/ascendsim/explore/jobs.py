"""What a search runs for a candidate: an operator on generated inputs, or a user's function."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ascendsim.run.simulator import active
from ascendsim.toolkit.operators import (
    Derived,
    Operator,
    OperatorResult,
    Parameters,
    Tiling,
    generate,
)
from ascendsim_isa.formats.dtypes import Array


class Returned(NamedTuple):
    outputs: object
    tiling: Tiling | None = None  # As an operator completed it.
    bits: Hashable = None  # Equal for tilings that give equal bits; None where nobody knows.


@dataclass(frozen=True)
class OperatorJob:
    """`given` holds the user's inputs. The others are generated."""

    operator: Operator
    derived: Derived
    options: Mapping[str, object]
    given: Mapping[str, Array]
    _generated: dict[str, Array] = field(default_factory=dict)

    @property
    def function(self) -> Callable[..., OperatorResult]:
        return self.operator.function

    @property
    def name(self) -> str:
        return f"{self.operator.name} on {self.derived.title}"

    def _call(self, parameters: Parameters) -> OperatorResult:
        self.derived.require_room()
        inputs = self.derived.inputs
        required = [name for name, spec in inputs.items() if not spec.optional]
        tensors = {name: self._input(name) for name in required}
        return self.function(**tensors, **self.options, tiling=parameters)

    def _input(self, name: str) -> object:
        """A run with values gets a copy, as an operator may work in place."""
        inputs = self.derived.inputs
        if not active().values:
            return self.given[name] if name in self.given else generate(name, inputs)
        if name in self.given:
            return self.given[name].copy()
        if name not in self._generated:
            self._generated[name] = np.asarray(generate(name, inputs))
        return self._generated[name].copy()

    def run(self, parameters: Parameters) -> Returned:
        result = self._call(parameters)
        outputs = self.operator.outputs_of(result)
        first = next(iter(self.derived.inputs.values()))
        is_exact = first.dtype in self.operator.exact_types
        bits = () if is_exact else self.operator.bits(result.tiling)
        return Returned(outputs, result.tiling, bits)

    def defaults(self, names: Iterable[str]) -> Parameters:
        """None, as an operator completes its own tiling."""
        return {}

    @staticmethod
    def spelled(parameters: Parameters) -> str:
        given = {name: value for name, value in parameters.items() if value is not None}
        return f"tiling={given}"


@dataclass(frozen=True)
class FunctionJob:
    """`fixed` holds the arguments that are not searched."""

    function: Callable[..., object]
    fixed: Mapping[str, object]

    @property
    def name(self) -> str:
        name: str = getattr(self.function, "__name__", "kernel")
        shape = self.fixed.get("shape")
        if isinstance(shape, Iterable):
            return f"{name} on {list(shape)}"
        return name

    def run(self, parameters: Parameters) -> Returned:
        return Returned(self.function(**self.fixed, **parameters))

    def defaults(self, names: Iterable[str]) -> Parameters:
        """The defaults that the function declares for the parameters that are searched."""
        searched = dict.fromkeys(names)
        for name in searched:
            if name in self.fixed:
                raise ValueError(f"{name} is both searched and set; give it in one place")
        signature = inspect.signature(self.function)
        try:
            signature.bind_partial(**self.fixed, **searched)
        except TypeError as error:
            has = ", ".join(signature.parameters) or "none"
            raise ValueError(
                f"{self.name} has no parameter for that ({error}); it has {has}"
            ) from None
        declared = signature.parameters
        return {
            name: declared[name].default
            for name in searched
            if name in declared and declared[name].default is not inspect.Parameter.empty
        }

    @staticmethod
    def spelled(parameters: Parameters) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in parameters.items())


Job = OperatorJob | FunctionJob
