"""Turns what `explore` is given into a job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ascendsim.explore.jobs import FunctionJob, Job, OperatorJob
from ascendsim.host.arrays import Placeholder, as_launchable
from ascendsim.toolkit.operators import (
    Operator,
    Request,
    find_operator,
    operator_names,
    require_known,
    type_name,
)

Target = str | Operator | Callable[..., object]


def _operator_or_function(target: Target) -> Operator | Callable[..., object]:
    if isinstance(target, str):
        return find_operator(target)
    name = getattr(target, "__name__", "")
    if name in operator_names() and find_operator(name).function is target:
        return find_operator(name)
    return target


def _operator_job(
    operator: Operator, request: Request, inputs: Mapping[str, object]
) -> OperatorJob:
    """A placeholder among the inputs gives only the shape of one that is to be generated."""
    require_known(inputs, operator.input_names, f"input of {operator.name}")
    tensors = {name: as_launchable(x) for name, x in inputs.items() if x is not None}
    given = {name: x for name, x in tensors.items() if not isinstance(x, Placeholder)}
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    first = operator.input_names[0]
    first_shape = shapes.get(first) if operator.shape_is_of_first_input else None
    if first_shape and request.shape and first_shape != request.shape:
        raise ValueError(
            f"{first} has the shape {list(first_shape)}, and the search's is {list(request.shape)}"
        )
    types = {name: type_name(array.dtype.name) for name, array in given.items()}
    types |= request.types
    included = [*request.included, *tensors]
    derived = operator.derive(replace(request, shapes=shapes, types=types, included=included))
    for name in request.types:
        if derived.inputs[name].optional:
            raise ValueError(
                f"{name} is given a type but is left out: add --with {name}, or optional=[{name!r}]"
            )
    return OperatorJob(operator, derived, request.options, given)


def job_for(
    target: Target,
    shape: Sequence[int] | None,
    dtype: str | None,
    optional: list[str],
    types: Mapping[str, str],
    options: Mapping[str, object],
    inputs: Mapping[str, object],
) -> Job:
    searched = _operator_or_function(target)
    if isinstance(searched, Operator):
        searched.require_options(options)
        request = searched.request(shape, dtype, optional, types, options)
        return _operator_job(searched, request, inputs)
    if optional or types:
        raise ValueError(
            "optional inputs and their types (--with, --type) are for operators; a function "
            "takes options (--set)"
        )
    fixed = dict(options)
    for name, value in (("shape", shape), ("dtype", dtype), *inputs.items()):
        if value is None:
            continue
        if name in fixed:
            raise ValueError(f"{name} is given twice: by itself, and as an option")
        fixed[name] = value
    return FunctionJob(searched, fixed)
