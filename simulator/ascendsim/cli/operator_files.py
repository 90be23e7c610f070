"""Matches the files on the command line with an operator's inputs and outputs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ascendsim.cli import options as opt
from ascendsim.cli.tensor_files import as_type, kind_of, read_arrays, read_named, read_raw
from ascendsim.comparison import Comparison, compare
from ascendsim.explore.jobs import generate
from ascendsim.operators import Operator, require_known, type_name
from ascendsim_isa.dtypes import Array, as_dtype

# A file, and the tensor that it is for: None for a .npz of several.
Named = list[tuple[str | None, Path]]


def named_files(texts: opt.Pairs, names: Iterable[str], what: str) -> Named:
    """NAME=FILE; a bare .npz holds tensors by name, and another bare file is the first one."""
    found: Named = []
    for text in texts or ():
        name, equals, path = text.partition("=")
        if equals and name.isidentifier():
            require_known([name], names, what)
            found.append((name, Path(path).expanduser()))
        else:
            bare = Path(text).expanduser()
            found.append((None if kind_of(bare) == ".npz" else next(iter(names)), bare))
        kind_of(found[-1][1])
    if len({name or path for name, path in found}) < len(found):
        raise ValueError(f"an {what} is given twice; write NAME=FILE for each")
    return found


def _with_headers(
    files: Named, names: Iterable[str], ignored: Iterable[str]
) -> dict[str, tuple[Array, Path]]:
    found: dict[str, tuple[Array, Path]] = {}
    for name, path in sorted(files, key=lambda file: file[0] is not None):
        if name is None:
            arrays = {
                key: x for key, x in read_arrays(path).items() if key in names or key not in ignored
            }
            if not arrays:
                raise ValueError(f"{path} holds none of {', '.join(names)}")
            require_known(arrays, names, f"tensor for {path} to give")
            found |= {key: (array, path) for key, array in arrays.items()}
        elif kind_of(path) != ".bin":
            found[name] = read_named(path, name), path
    return found


def gather_inputs(
    operator: Operator,
    files: Named,
    shape: tuple[int, ...] | None,
    dtype: str | None,
    optional: list[str],
    types: dict[str, str],
    shapes: dict[str, str],
) -> tuple[dict[str, Any], list[str]]:
    """The tensors, and the names of those that had to be generated."""
    names = list(operator.inputs_for(None, None))
    require_known(shapes, names, "input")
    first, raw = names[0], {name: path for name, path in files if name and kind_of(path) == ".bin"}
    types = {name: type_name(x) for name, x in {first: dtype, **types}.items() if x}
    read = _with_headers(files, names, operator.outputs)
    if first in read:
        array, path = read[first]
        array = as_type(
            array, as_dtype(types[first]).storage if first in types else None, str(path)
        )
        if shape not in (None, array.shape):
            raise ValueError(
                f"{path} has the shape {list(array.shape)}, and --shape says {list(shape or ())}"
            )
        shape, dtype = array.shape, array.dtype.name
    elif first in raw and not (shape and first in types):
        raise ValueError(f"{raw[first]} has no header: give --shape and --dtype")
    specs = operator.inputs_for(shape, types.get(first, dtype), optional, types)
    tensors = {}
    for name, (array, path) in read.items():
        stated = name in types or (array.dtype == np.uint16 and specs[name].dtype == "bfloat16")
        tensors[name] = as_type(array, np.dtype(specs[name].dtype) if stated else None, str(path))
        if name in shapes and opt.shape(shapes[name]) != tensors[name].shape:
            raise ValueError(
                f"{path} has the shape {list(array.shape)}, and --dims says {shapes[name]}"
            )
    for name, path in raw.items():
        hint = f"; say what it holds with --type {name}=DTYPE and --dims {name}=SHAPE"
        dims = opt.shape(shapes[name]) if name in shapes else specs[name].shape
        tensors[name] = read_raw(path, dims, np.dtype(specs[name].dtype), hint)
    specs |= {name: specs[name].reshaped(opt.shape(text)) for name, text in shapes.items()}
    missing = [name for name, spec in specs.items() if name not in tensors and not spec.optional]
    return tensors | {name: generate(name, specs) for name in missing}, missing


def compare_with(
    files: Named, outputs: dict[str, Array], inputs: Iterable[str], coded: bool
) -> dict[str, Comparison]:
    """`coded`: the uint8 outputs are hifloat8."""
    expected = {
        name: as_type(array, outputs[name].dtype, str(path))
        for name, (array, path) in _with_headers(files, outputs, inputs).items()
    }
    for name, path in files:
        if name and kind_of(path) == ".bin":
            expected[name] = read_raw(path, outputs[name].shape, outputs[name].dtype)
    return {
        name: compare(
            outputs[name], array, "hifloat8" if coded and array.dtype == np.uint8 else None
        )
        for name, array in expected.items()
    }
