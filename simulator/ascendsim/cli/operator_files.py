"""Matches the files on the command line with an operator's inputs and outputs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ascendsim.cli import options as opt
from ascendsim.cli import tensor_files
from ascendsim.cli.tensor_files import BFLOAT16, DType, Kind, as_saved, as_type, is_raw, kind_of
from ascendsim.host.arrays import Placeholder
from ascendsim.host.comparison import Comparison, compare
from ascendsim.run.simulator import active
from ascendsim.toolkit.operators import Input, Operator, generate, require_known, type_name
from ascendsim_isa.formats.dtypes import Array, as_dtype

# A file, and the tensor that it is for: None for a .npz of several.
Named = list[tuple[str | None, Path]]

_UNNAMED = "arr_0"  # What np.savez calls its first array, if that is given no name.


class _Read(NamedTuple):
    array: Array
    path: Path


@dataclass(frozen=True)
class Described:
    """What the options say of the inputs. --shape and --dtype speak of the first one."""

    shapes: dict[str, tuple[int, ...]]
    types: dict[str, str]
    optional: list[str]

    @staticmethod
    def by(
        operator: Operator,
        shape: str | None,
        dtype: str | None,
        optional: opt.Pairs,
        types: opt.Pairs,
        dims: opt.Pairs,
    ) -> "Described":
        names = operator.input_names
        first = names[0]
        shapes = {name: opt.shape(text) for name, text in opt.pairs(dims, "--dims").items()}
        stated = {name: type_name(text) for name, text in opt.pairs(types, "--type").items()}
        require_known([*shapes, *stated], names, f"input of {operator.name}")
        if shape is not None:
            shapes.setdefault(first, opt.shape(shape))
            if shapes[first] != opt.shape(shape):
                raise ValueError(f"--shape and --dims give {first} different shapes")
        if dtype is not None:
            stated.setdefault(first, type_name(dtype))
            if stated[first] != type_name(dtype):
                raise ValueError(f"--dtype and --type give {first} different types")
        return Described(shapes, stated, optional or [])


def named_files(texts: opt.Pairs, names: Collection[str], what: str) -> Named:
    """NAME=FILE; a bare .npz holds tensors by name, and another bare file is the first one."""
    found: Named = []
    for text in texts or ():
        name, equals, rest = map(str.strip, text.partition("="))
        is_named = bool(equals) and name.isidentifier()
        path = Path(rest if is_named else text).expanduser()
        kind = kind_of(path)
        if is_named:
            require_known([name], names, what)
            found.append((name, path))
        elif kind is Kind.SEVERAL:
            found.append((None, path))
        else:
            found.append((next(iter(names)), path))
    if len({name or path for name, path in found}) < len(found):
        raise ValueError(f"an {what} is given twice; write NAME=FILE for each")
    return found


def _raw_files(files: Named) -> dict[str, Path]:
    return {name: path for name, path in files if name and is_raw(path)}


def _read_several(path: Path, names: Collection[str], ignored: Collection[str]) -> dict[str, Array]:
    arrays = tensor_files.read_arrays(path)
    if list(arrays) == [_UNNAMED]:
        return {next(iter(names)): arrays[_UNNAMED]}
    arrays = {name: x for name, x in arrays.items() if name in names or name not in ignored}
    if not arrays:
        raise ValueError(f"{path} holds none of {', '.join(names)}")
    require_known(arrays, names, f"tensor for {path} to give")
    return arrays


def _read_with_headers(
    files: Named, names: Collection[str], ignored: Collection[str]
) -> dict[str, _Read]:
    """A file that is named for a tensor takes the place of that tensor in a bare .npz."""
    named = {name: path for name, path in files if name}
    found: dict[str, _Read] = {}
    for path in [path for name, path in files if name is None]:
        for name, array in _read_several(path, names, ignored).items():
            if name in found:
                raise ValueError(f"{found[name].path} and {path} both hold {name}; add {name}=FILE")
            if name not in named:
                found[name] = _Read(as_saved(array), path)
    for name, path in named.items():
        if not is_raw(path):
            found[name] = _Read(as_saved(tensor_files.read_named(path, name)), path)
    return found


def _storage(dtype: str) -> DType:
    return np.dtype(ml_dtypes.int4) if dtype == "int4" else as_dtype(dtype).storage


def _input_specs(
    operator: Operator, read: dict[str, _Read], raw: dict[str, Path], described: Described
) -> dict[str, Input]:
    """What each input should be, which follows from the first one."""
    first = operator.input_names[0]
    shape = described.shapes.get(first)
    dtype = described.types.get(first)
    if first in read:
        array, path = read[first]
        takes_floats = as_dtype(operator.default_dtype).is_float()
        if dtype is None and takes_floats and tensor_files.holds_bits_of(array, BFLOAT16):
            raise ValueError(
                f"{path} holds {array.dtype}; if those are bits, say of what: --dtype bfloat16"
            )
        if shape not in (None, array.shape):
            raise ValueError(
                f"{path} has the shape {list(array.shape)}, and --shape or --dims says "
                f"{list(shape or ())}"
            )
        shape = array.shape
        dtype = dtype or array.dtype.name
    elif first in raw and not (shape and dtype):
        raise ValueError(f"{raw[first]} has no header: give --shape and --dtype")
    specs = operator.inputs_for(shape, dtype, described.optional, described.types)
    for name, stated in described.shapes.items():
        specs[name] = replace(specs[name], shape=stated)
    for name in (*described.shapes, *described.types):
        if specs[name].optional and name not in read and name not in raw:
            raise ValueError(f"{name} is described but left out: add --with {name}, or give a file")
    return specs


def _is_bfloat16_as_bits(name: str, read: dict[str, _Read], specs: dict[str, Input]) -> bool:
    """Whether 16-bit integers stand for bfloat16, in an input whose type nobody stated."""
    array = read[name].array
    if not tensor_files.holds_bits_of(array, BFLOAT16):
        return False
    if specs[name].dtype == "bfloat16":
        return True
    # An input that is usually float32 may have the type of the first, if it was saved just as that.
    first = next(iter(specs))
    saved_alike = first in read and read[first].array.dtype == array.dtype
    is_float = as_dtype(specs[name].dtype).is_float()
    return is_float and saved_alike and specs[first].dtype == "bfloat16"


def gather_inputs(
    operator: Operator, files: Named, described: Described
) -> tuple[dict[str, Array | Placeholder], dict[str, str]]:
    """The tensors; and notes on those that were generated, or whose type no file told."""
    raw = _raw_files(files)
    read = _read_with_headers(files, operator.input_names, operator.outputs)
    specs = _input_specs(operator, read, raw, described)
    tensors: dict[str, Array | Placeholder] = {}
    for name, (array, path) in read.items():
        if name in described.types or _is_bfloat16_as_bits(name, read, specs):
            array = as_type(array, _storage(described.types.get(name, "bfloat16")), path)
        if described.shapes.get(name, array.shape) != array.shape:
            raise ValueError(
                f"{path} has the shape {list(array.shape)}, and --dims says "
                f"{list(described.shapes[name])}"
            )
        tensors[name] = array
    for name, path in raw.items():
        hint = f"; say what it holds with --type {name}=DTYPE and --dims {name}=SHAPE"
        spec = specs[name]
        tensors[name] = tensor_files.read_raw(path, spec.shape, _storage(spec.dtype), hint)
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


def _as_output(found: _Read, output: Array, is_hifloat8: bool) -> Array:
    """Packed int4 and the codes of hifloat8 are bytes, which people also save as int8."""
    array = found.array
    is_packed = output.dtype == ml_dtypes.int4 and array.size * 2 == output.size
    if array.dtype == np.int8 and (is_packed or is_hifloat8):
        array = array.view(np.uint8)
    return as_type(array, output.dtype, found.path)


def compare_with(
    files: Named, outputs: dict[str, Array], inputs: Collection[str], has_hifloat8: bool
) -> dict[str, Comparison]:
    """`has_hifloat8`: the uint8 outputs are its codes."""
    coded = [name for name, y in outputs.items() if has_hifloat8 and y.dtype == np.uint8]
    expected = {}
    for name, found in _read_with_headers(files, outputs, inputs).items():
        expected[name] = _as_output(found, outputs[name], name in coded)
    for name, path in _raw_files(files).items():
        expected[name] = tensor_files.read_raw(path, outputs[name].shape, outputs[name].dtype)
    return {
        name: compare(outputs[name], array, "hifloat8" if name in coded else None)
        for name, array in expected.items()
    }
