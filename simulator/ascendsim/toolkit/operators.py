"""What the command line and the search need to know of an operator, and how they find one."""

import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import ml_dtypes
import numpy as np
from pydantic import BaseModel, ConfigDict

from ascendsim.host.arrays import Placeholder, placeholder
from ascendsim.host.room import require_room
from ascendsim.report.profile import Profile
from ascendsim.run.simulator import active
from ascendsim.support.validation import validated
from ascendsim.toolkit.samples import data_or_placeholder, draw
from ascendsim_isa.formats.dtypes import BY_NAME, Array

# Values for each parameter, to be tried in every combination; or several such grids.
Grid = Mapping[str, Iterable[object]] | Sequence[Mapping[str, Iterable[object]]]
# One value for each parameter. Only the user knows their types.
Parameters = dict[str, Any]

ENTRY_POINT_GROUP = "ascendsim.operators"
_OTHER_TYPE_NAMES = {
    "fp32": "float32",
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "float8_e8m0fnu": "float8_e8m0",
}
# A core holds these as bare bytes, but on the host they have types of their own.
_HOST_TYPES: dict[str, np.dtype[np.generic]] = {
    "int4": np.dtype(ml_dtypes.int4),
    "float8_e8m0": np.dtype(ml_dtypes.float8_e8m0fnu),
}


class Tiling(BaseModel):
    """The base of an operator's tiling: frozen, and strict about unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


T = TypeVar("T", bound=Tiling)


def as_tiling(model: type[T], tiling: T | Mapping[str, object] | None) -> T:
    """The `tiling=` of an operator, which may be its model, a dict of some fields, or None."""
    if isinstance(tiling, model):
        return tiling
    if tiling is None:
        tiling = {}
    elif not isinstance(tiling, Mapping):
        raise ValueError(f"tiling must be a {model.__name__} or a dict, not {tiling!r}")
    return validated(model, tiling, "the tiling")


@dataclass(frozen=True)
class Input:
    """A tensor that an operator takes. Generated data is uniform between `low` and `high`.

    Where the elements are codes, `encode` makes them from such float32 numbers.
    """

    shape: tuple[int, ...]
    dtype: str
    low: float = -2.0
    high: float = 2.0
    optional: bool = False
    encode: Callable[[Array], Array] | None = None


@dataclass(frozen=True)
class Request:
    """What the user has said of a call. All else about its inputs is the operator's choice.

    shape: what `--shape` gave, if anything.
    shapes, types: of single inputs, from their files or from options.
    included: the optional inputs that the call has.
    options: the operator's other arguments.
    """

    shape: tuple[int, ...] | None
    shapes: Mapping[str, tuple[int, ...]]
    types: Mapping[str, str]
    included: Collection[str]
    options: Mapping[str, object]


@dataclass(frozen=True)
class Derived:
    """What an operator makes of a Request. `title` words the job, as in "int8 64x512x256".

    Give `largest_output_bytes` if an output can be far larger than the inputs.
    """

    inputs: Mapping[str, Input]
    title: str
    largest_output_bytes: int = 0

    def require_room(self) -> None:
        """Refuses a run with values whose output is too large for this machine."""
        if active().values:
            require_room(self.largest_output_bytes)


@dataclass(frozen=True)
class FromRequest:
    """For an operator whose inputs do not follow from the first, such as a matrix product.

    `derive` also decides what `--shape` means.
    """

    derive: Callable[[Request], Derived]


def host_type(name: str) -> np.dtype[np.generic]:
    """The NumPy type of an input whose elements have this type."""
    if name in _HOST_TYPES:
        return _HOST_TYPES[name]
    if name in BY_NAME:
        return BY_NAME[name].storage
    return np.dtype(name)


def generate(name: str, inputs: Mapping[str, Input]) -> Array | Placeholder:
    """Data for one of an operator's inputs. Each has a seed of its own."""
    spec = inputs[name]
    seed = list(inputs).index(name)
    stand_in = placeholder(spec.shape, host_type(spec.dtype))
    return data_or_placeholder(stand_in, functools.partial(_generated, spec, stand_in.shape, seed))


def _generated(spec: Input, shape: tuple[int, ...], seed: int) -> Array:
    dtype = host_type(spec.dtype)
    if spec.encode is None:
        return draw(shape, dtype, spec.low, spec.high, seed)
    drawn = draw(shape, np.dtype(np.float32), spec.low, spec.high, seed)
    return spec.encode(drawn).view(dtype)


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
    inputs: the tensors that go with a shape and dtype of the first one; or a FromRequest.
    grid: the values to search for each field of the tiling, given the default tiling.
    bits: two tilings give the same bits if this gives the same for both.
    exact_types: with a first input of these types, all tilings give the same bits.
    hifloat8_outputs: the outputs that hold codes of hifloat8 whenever their type is uint8.
    """

    name: str
    function: Callable[..., OperatorResult]
    inputs: Callable[[tuple[int, ...], str], dict[str, Input]] | FromRequest
    outputs: tuple[str, ...]
    grid: Callable[[Any], Grid]
    bits: Callable[[Any], Hashable] = _always_the_same
    default_shape: tuple[int, ...] = (256, 4096)
    default_dtype: str = "float16"
    exact_types: tuple[str, ...] = ()
    hifloat8_outputs: tuple[str, ...] = ()

    @property
    def input_names(self) -> list[str]:
        return list(self.derive(Request(None, {}, {}, (), {})).inputs)

    @property
    def shape_is_of_first_input(self) -> bool:
        """Otherwise the operator decides what `--shape` means."""
        return not isinstance(self.inputs, FromRequest)

    def _from_first_input(
        self, inputs_of: Callable[[tuple[int, ...], str], dict[str, Input]], request: Request
    ) -> Derived:
        name = next(iter(inputs_of(self.default_shape, self.default_dtype)))
        shape = request.shapes.get(name, request.shape)
        dtype = request.types.get(name, self.default_dtype)
        inputs = inputs_of(self.default_shape if shape is None else shape, dtype)
        return Derived(inputs, f"{inputs[name].dtype} {list(inputs[name].shape)}")

    def request(
        self,
        shape: Sequence[int] | None,
        dtype: object,
        optional: Iterable[str] = (),
        types: Mapping[str, str] | None = None,
        options: Mapping[str, object] | None = None,
    ) -> Request:
        """Checks and gathers what a search is given. `dtype` is the type of the first input."""
        names = self.input_names
        included = list(optional)
        stated = {name: type_name(text) for name, text in (types or {}).items()}
        require_known([*included, *stated], names, f"input of {self.name}")
        if dtype:
            stated.setdefault(names[0], type_name(dtype))
        whole_shape = None if shape is None else tuple(shape)
        return Request(whole_shape, {}, stated, included, options or {})

    def derive(self, request: Request) -> Derived:
        """The inputs, with all that the request says of them applied."""
        if isinstance(self.inputs, FromRequest):
            derived = self.inputs.derive(request)
        else:
            derived = self._from_first_input(self.inputs, request)
        inputs = dict(derived.inputs)
        for name in request.included:
            inputs[name] = replace(inputs[name], optional=False)
        for name, dtype in request.types.items():
            inputs[name] = replace(inputs[name], dtype=dtype)
        for name, shape in request.shapes.items():
            inputs[name] = replace(inputs[name], shape=shape)
        return replace(derived, inputs=inputs)

    def inputs_for(
        self,
        shape: Sequence[int] | None,
        dtype: object,
        optional: Iterable[str] = (),
        types: Mapping[str, str] | None = None,
    ) -> dict[str, Input]:
        """The inputs, with those named in `optional` made required, and `types` applied."""
        return dict(self.derive(self.request(shape, dtype, optional, types)).inputs)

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
    from importlib.metadata import entry_points  # It is slow to import, and scripts do without.

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def find_operator(name: str) -> Operator:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
        operator: Operator = entry.load()
        return operator
    raise ValueError(f"there is no operator {name!r}; there are {', '.join(operator_names())}")
