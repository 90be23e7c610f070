"""The inputs of a call: from files, as the options describe them, or else generated."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ascendsim.cli import options as opt
from ascendsim.cli import tensor_files
from ascendsim.cli.named_files import Named, Read, raw_files, read_with_headers
from ascendsim.cli.tensor_files import BFLOAT16, DType, as_type
from ascendsim.host.arrays import Placeholder
from ascendsim.run.simulator import active
from ascendsim.toolkit.operators import (
    Input,
    Operator,
    Request,
    generate,
    host_type,
    require_known,
    type_name,
)
from ascendsim_isa.formats.dtypes import Array, as_dtype


def _stated_shapes(dims: opt.Pairs) -> dict[str, tuple[int, ...]]:
    return {name: opt.shape(text) for name, text in opt.pairs(dims, "--dims").items()}


def _stated_types(types: opt.Pairs) -> dict[str, str]:
    return {name: type_name(text) for name, text in opt.pairs(types, "--type").items()}


@dataclass(frozen=True)
class Described:
    """What the options say of the inputs.

    --dtype speaks of the first one, and so does --shape for most operators. For the others, such as
    a matrix product, it is kept in `shape`.
    """

    shape: tuple[int, ...] | None
    shapes: dict[str, tuple[int, ...]]
    types: dict[str, str]
    optional: list[str]
    options: Mapping[str, object]

    @staticmethod
    def by(
        operator: Operator,
        shape: str | None,
        dtype: str | None,
        optional: opt.Pairs,
        types: opt.Pairs,
        dims: opt.Pairs,
        options: Mapping[str, object],
    ) -> "Described":
        names = operator.input_names
        first = names[0]
        shapes = _stated_shapes(dims)
        stated = _stated_types(types)
        included = optional or []
        require_known([*shapes, *stated, *included], names, f"input of {operator.name}")
        sizes = None if shape is None else opt.shape(shape)
        if sizes is not None and operator.shape_is_of_first_input:
            shapes.setdefault(first, sizes)
            if shapes[first] != sizes:
                raise ValueError(f"--shape and --dims give {first} different shapes")
        if dtype is not None:
            stated.setdefault(first, type_name(dtype))
            if stated[first] != type_name(dtype):
                raise ValueError(f"--dtype and --type give {first} different types")
        return Described(sizes, shapes, stated, included, options)


def _has_lost_its_type(array: Array, usual: str) -> bool:
    """Whether a file's type cannot be taken at its word, for an input that is usually `usual`."""
    if array.dtype == np.dtype("V1"):
        return True
    return as_dtype(usual).is_float() and tensor_files.holds_bits_of(array, BFLOAT16)


def _request(
    operator: Operator, read: dict[str, Read], raw: dict[str, Path], described: Described
) -> Request:
    """What the options and the headers of the files say together."""
    first = operator.input_names[0]
    shapes = dict(described.shapes)
    types = dict(described.types)
    for name, (array, path) in read.items():
        if shapes.setdefault(name, array.shape) != array.shape:
            takes_shape = name == first and operator.shape_is_of_first_input
            option = "--shape or --dims" if takes_shape else "--dims"
            raise ValueError(
                f"{path} has the shape {list(array.shape)}, and {option} says {list(shapes[name])}"
            )
        if name != first or name in types:
            continue
        if _has_lost_its_type(array, operator.default_dtype):
            example = "bfloat16" if array.itemsize == 2 else "float8_e4m3fn"
            raise ValueError(
                f"{path} holds {array.dtype}; if those are bits, say of what: --dtype {example}"
            )
        types[name] = type_name(array.dtype.name)
    if first in raw and not ((described.shape or first in shapes) and first in types):
        raise ValueError(f"{raw[first]} has no header: give --shape and --dtype")
    included = [*described.optional, *read, *raw]
    return Request(described.shape, shapes, types, included, described.options)


def _type_of_bits(name: str, read: dict[str, Read], specs: Mapping[str, Input]) -> DType | None:
    """The type that an array's bits stand for, in an input whose type nobody stated."""
    array = read[name].array
    usual = host_type(specs[name].dtype)
    if tensor_files.numpy_lacks(usual) and tensor_files.holds_bits_of(array, usual):
        return usual
    # An input that is usually float32 may have the type of the first, if it was saved just as that.
    first = next(iter(specs))
    saved_alike = first in read and read[first].array.dtype == array.dtype
    is_float = as_dtype(specs[name].dtype).is_float()
    first_is_bfloat16 = specs[first].dtype == "bfloat16"
    if is_float and saved_alike and first_is_bfloat16:
        return BFLOAT16
    if array.dtype == np.dtype("V1"):
        raise ValueError(
            f"{read[name].path} holds bare bytes for {name}; say of what: --type {name}=DTYPE"
        )
    return None


def _typed_arrays(
    read: dict[str, Read], specs: Mapping[str, Input], described: Described
) -> dict[str, Array]:
    arrays = {}
    for name, (array, path) in read.items():
        if name in described.types:
            dtype: DType | None = host_type(described.types[name])
        else:
            dtype = _type_of_bits(name, read, specs)
        arrays[name] = array if dtype is None else as_type(array, dtype, path)
    return arrays


def gather_inputs(
    operator: Operator, files: Named, described: Described
) -> tuple[dict[str, Array | Placeholder], dict[str, str]]:
    """The tensors; and notes on those that were generated, or whose type no file told."""
    raw = raw_files(files)
    read = read_with_headers(files, operator.input_names, operator.outputs)
    request = _request(operator, read, raw, described)
    arrays = _typed_arrays(read, operator.derive(request).inputs, described)

    # Now that the type of every file is known, the other inputs are chosen to go with them.
    types = {name: array.dtype.name for name, array in arrays.items()} | dict(request.types)
    derived = operator.derive(replace(request, types=types))
    derived.require_room()
    specs = derived.inputs
    for name in (*described.shapes, *described.types):
        if specs[name].optional:
            raise ValueError(f"{name} is described but left out: add --with {name}, or give a file")

    tensors: dict[str, Array | Placeholder] = dict(arrays)
    for name, path in raw.items():
        hint = f"; say what it holds with --type {name}=DTYPE and --dims {name}=SHAPE"
        spec = specs[name]
        tensors[name] = tensor_files.read_raw(path, spec.shape, host_type(spec.dtype), hint)
    notes = {}
    missing = [name for name, spec in specs.items() if name not in tensors and not spec.optional]
    if missing and active().values:
        notes["generated"] = ", ".join(missing)
    for name, tensor in tensors.items():
        if name in raw or tensor.dtype != read[name].array.dtype:
            notes[f"{name} read as"] = f"{tensor.dtype} {list(tensor.shape)}"
    for name in missing:
        tensors[name] = generate(name, specs)
    return tensors, notes


def read_plainly(
    files: Named, names: Collection[str], types: opt.Pairs, dims: opt.Pairs
) -> dict[str, Array]:
    """For a user's function, of whose inputs only the files and the options tell anything."""
    shapes = _stated_shapes(dims)
    stated = _stated_types(types)
    arrays = {}
    for name, (array, path) in read_with_headers(files, names, ()).items():
        if shapes.get(name, array.shape) != array.shape:
            raise ValueError(
                f"{path} has the shape {list(array.shape)}, and --dims says {list(shapes[name])}"
            )
        arrays[name] = as_type(array, host_type(stated[name]), path) if name in stated else array
    for name, path in raw_files(files).items():
        if name not in shapes or name not in stated:
            raise ValueError(
                f"{path} has no header: give --type {name}=DTYPE and --dims {name}=SHAPE"
            )
        arrays[name] = tensor_files.read_raw(path, shapes[name], host_type(stated[name]))
    require_known([*shapes, *stated], arrays, "input that --input gives")
    return arrays
