"""What a search runs for a candidate: an operator on generated inputs, or a user's function."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from ascendsim.execute.arrays import is_array
from ascendsim.operators import Grid, Input, Operator
from ascendsim.samples import sample

Parameters = dict[str, Any]


def generate(name: str, inputs: Mapping[str, Input]) -> Any:
    spec = inputs[name]
    return sample(spec.shape, spec.dtype, spec.low, spec.high, seed=list(inputs).index(name))


@dataclass(frozen=True)
class OperatorJob:
    operator: Operator
    inputs: dict[str, Input]
    options: Mapping[str, Any]

    @property
    def name(self) -> str:
        first = next(iter(self.inputs.values()))
        return f"{self.operator.name} on {first.dtype} {list(first.shape)}"

    def _call(self, parameters: Parameters) -> Any:
        tensors = {
            name: generate(name, self.inputs) for name, x in self.inputs.items() if not x.optional
        }
        return self.operator.function(**tensors, **self.options, tiling=parameters)

    def run(self, parameters: Parameters) -> tuple[Parameters, Hashable, list[Any]]:
        """The parameters as they were completed, what decides their bits, and the outputs."""
        result = self._call(parameters)
        outputs = [y for name in self.operator.outputs if (y := getattr(result, name)) is not None]
        return dict(result.tiling), self.operator.bits(result.tiling), outputs

    def default(self) -> Parameters:
        return {}

    def grid(self) -> Grid:
        return self.operator.grid(self._call({}).tiling)

    def spelled(self, parameters: Parameters) -> str:
        return (
            f"tiling={ {name: value for name, value in parameters.items() if value is not None} }"
        )


@dataclass(frozen=True)
class FunctionJob:
    """`fixed` holds the arguments that are not searched, and `first` the grid's first point."""

    function: Callable[..., Any]
    fixed: Mapping[str, Any]
    first: Parameters

    @property
    def name(self) -> str:
        shape = f" on {list(self.fixed['shape'])}" if "shape" in self.fixed else ""
        return f"{getattr(self.function, '__name__', 'kernel')}{shape}"

    def run(self, parameters: Parameters) -> tuple[Parameters, Hashable, list[Any]]:
        returned = self.function(**{**self.fixed, **parameters})
        return (
            parameters,
            None,
            list(filter(is_array, returned if isinstance(returned, tuple | list) else [returned])),
        )

    def default(self) -> Parameters:
        signature = inspect.signature(self.function)
        try:
            signature.bind_partial(**{**self.fixed, **self.first})
        except TypeError as error:
            has = ", ".join(signature.parameters) or "none"
            raise ValueError(
                f"{self.name} has no parameter for that ({error}); it has {has}"
            ) from None
        declared = signature.parameters.values()
        return self.first | {
            p.name: p.default for p in declared if p.name in self.first and p.default is not p.empty
        }

    def grid(self) -> Grid:
        raise ValueError("name the parameters to search: explore(function, {'tile': [256, 512]})")

    def spelled(self, parameters: Parameters) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in parameters.items())


Job = OperatorJob | FunctionJob
