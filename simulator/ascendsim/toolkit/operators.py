"""What the command line and the search need to know of an operator, and how they find one."""

import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from ascendsim.host.arrays import Placeholder
from ascendsim.report.profile import Profile
from ascendsim.support.validation import validated
from ascendsim.toolkit.samples import sample
from ascendsim_isa.formats.dtypes import BY_NAME, Array

# Values for each parameter, to be tried in every combination; or several such grids.
Grid = Mapping[str, Iterable[object]] | Sequence[Mapping[str, Iterable[object]]]
# One value for each parameter. Only the user knows their types.
Parameters = dict[str, Any]

ENTRY_POINT_GROUP = "ascendsim.operators"
_OTHER_TYPE_NAMES = {"fp32": "float32", "fp16": "float16", "half": "float16", "bf16": "bfloat16"}


class Tiling(BaseModel):
    """The base of an operator's tiling: frozen, and strict about unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


T = TypeVar("T", bound=Tiling)


def as_tiling(model: type[T], tiling: T | Mapping[str, object] | None) -> T:
    """The `tiling=` of an operator, which may be its model, a dict of some fields, or None."""
    if isinstance(tiling, model):
        return tiling
    if not isinstance(tiling, Mapping | None):
        raise ValueError(f"tiling must be a {model.__name__} or a dict, not {tiling!r}")
    return validated(model, tiling or {}, "the tiling")


@dataclass(frozen=True)
class Input:
    """A tensor that an operator takes. Generated data is uniform between `low` and `high`."""

    shape: tuple[int, ...]
    dtype: str
    low: float = -2.0
    high: float = 2.0
    optional: bool = False


def generate(name: str, inputs: Mapping[str, Input]) -> Array | Placeholder:
    """Data for one of an operator's inputs. Each has a seed of its own."""
    spec = inputs[name]
    seed = list(inputs).index(name)
    tensor: Array | Placeholder = sample(spec.shape, spec.dtype, spec.low, spec.high, seed)
    return tensor


class OperatorResult(Protocol):
    """It also has an attribute for each output."""

    @property
    def tiling(self) -> Tiling: ...

    @property
    def profile(self) -> Profile: ...


def _always_the_same(tiling: Tiling) -> Hashable:
    return ()


@dataclass(frozen=True)
class Operator:
    """Register one under the entry-point group `ascendsim.operators`.

    function: takes the inputs, its options and `tiling=` by keyword, and returns an object with
        the `outputs`, the complete `tiling` that it used, and its `profile`.
    inputs: the tensors that go with a shape and dtype of the first one.
    grid: the values to search for each field of the tiling, given the default tiling.
    bits: two tilings give the same bits if this gives the same for both.
    """

    name: str
    function: Callable[..., OperatorResult]
    inputs: Callable[[tuple[int, ...], str], dict[str, Input]]
    outputs: tuple[str, ...]
    grid: Callable[[Any], Grid]
    bits: Callable[[Any], Hashable] = _always_the_same
    default_shape: tuple[int, ...] = (256, 4096)
    default_dtype: str = "float16"

    @property
    def input_names(self) -> list[str]:
        return list(self.inputs_for(None, None))

    def inputs_for(
        self,
        shape: Sequence[int] | None,
        dtype: object,
        optional: Iterable[str] = (),
        types: Mapping[str, str] | None = None,
    ) -> dict[str, Input]:
        """The inputs, with those named in `optional` made required, and `types` applied."""
        first_type = type_name(dtype or self.default_dtype)
        first_shape = self.default_shape if shape is None else tuple(shape)
        inputs = dict(self.inputs(first_shape, first_type))
        included = list(optional)
        types = types or {}
        require_known([*included, *types], inputs, f"input of {self.name}")
        for name in included:
            inputs[name] = replace(inputs[name], optional=False)
        for name, stated in types.items():
            inputs[name] = replace(inputs[name], dtype=type_name(stated))
        return inputs

    def outputs_of(self, result: OperatorResult) -> dict[str, Array]:
        """The outputs that a call wrote, by name."""
        outputs = {name: getattr(result, name) for name in self.outputs}
        return {name: array for name, array in outputs.items() if array is not None}

    def require_options(self, options: Mapping[str, object]) -> None:
        taken = {*self.input_names, "tiling"}
        known = [name for name in inspect.signature(self.function).parameters if name not in taken]
        require_known(options, known, f"option of {self.name}")


def type_name(dtype: object) -> str:
    name = str(getattr(dtype, "__name__", dtype)).lower()
    name = _OTHER_TYPE_NAMES.get(name, name)
    require_known([name], BY_NAME, "element type")
    return name


def require_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            choices = f"there are {', '.join(known)}" if known else "there is none"
            raise ValueError(f"{name} is no {what}; {choices}")


def operator_names() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def find_operator(name: str) -> Operator:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
        operator: Operator = entry.load()
        return operator
    raise ValueError(f"there is no operator {name!r}; there are {', '.join(operator_names())}")
