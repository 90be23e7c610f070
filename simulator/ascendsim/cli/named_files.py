"""Which tensor each file on the command line is for, and the arrays that the files hold."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ascendsim.cli import options as opt
from ascendsim.cli import tensor_files
from ascendsim.cli.tensor_files import Kind, as_saved, is_raw, kind_of
from ascendsim.toolkit.operators import (
    require_known,
)
from ascendsim_isa.formats.dtypes import Array

# A file, and the tensor that it is for: None for a .npz of several.
Named = list[tuple[str | None, Path]]

_UNNAMED = "arr_0"  # What np.savez calls its first array, if that is given no name.


class Read(NamedTuple):
    """An array, and the file that it came from."""

    array: Array
    path: Path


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


def raw_files(files: Named) -> dict[str, Path]:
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


def read_with_headers(
    files: Named, names: Collection[str], ignored: Collection[str]
) -> dict[str, Read]:
    """A file that is named for a tensor takes the place of that tensor in a bare .npz."""
    named = {name: path for name, path in files if name}
    found: dict[str, Read] = {}
    for path in [path for name, path in files if name is None]:
        for name, array in _read_several(path, names, ignored).items():
            if name in found:
                raise ValueError(f"{found[name].path} and {path} both hold {name}; add {name}=FILE")
            if name not in named:
                found[name] = Read(as_saved(array), path)
    for name, path in named.items():
        if not is_raw(path):
            found[name] = Read(as_saved(tensor_files.read_named(path, name)), path)
    return found
