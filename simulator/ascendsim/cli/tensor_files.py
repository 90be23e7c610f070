"""Tensors in .npy, .npz and raw .bin files."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import ml_dtypes
import numpy as np

from ascendsim.execute.arrays import as_launchable
from ascendsim.files import replacing
from ascendsim.formats import pack_int4, unpack_int4
from ascendsim.samples import require_room
from ascendsim_isa.dtypes import Array, unsigned

SUFFIXES = (".npy", ".npz", ".bin")
_SAVED_SIGNED = ("uint64", "bfloat16")  # As torch hands over their bits.
_INT4 = np.dtype(ml_dtypes.int4)
# RuntimeError is zipfile's for a password, or a compression that it lacks.
_UNREADABLE = (
    ValueError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    SyntaxError,
    TokenError,
    RuntimeError,
)


def kind_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path}: a tensor file's name ends in {', '.join(SUFFIXES)}")
    return path.suffix.lower()


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz by name, or that of a .npy under the file's stem."""
    require_room(path.stat().st_size)
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {path.stem: np.array(content)}
        with content:
            require_room(sum(member.file_size for member in content.zip.infolist()))
            return {name: np.asarray(array) for name, array in content.items()}
    except _UNREADABLE as error:
        text = str(error)
        if (
            "mmap length" in text
            or "EOF" in text
            or isinstance(error, EOFError | zipfile.BadZipFile)
        ):
            text = "it is cut short or damaged"
        elif "pickle" in text or "objects" in text:
            text = "it holds Python objects or no NumPy header (name a raw file .bin)"
        raise ValueError(f"cannot read {path}: {text}") from None


def read_named(path: Path, name: str) -> Array:
    arrays = read_arrays(path)
    if name not in arrays and len(arrays) != 1:
        raise ValueError(f"{path} has no array {name}; it has {', '.join(arrays) or 'none'}")
    return arrays[name] if name in arrays else next(iter(arrays.values()))


def read_raw(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], hint: str = "") -> Array:
    """Bare little-endian elements in row-major order; int4 two to a byte."""
    wanted, found = math.prod(shape) * dtype.itemsize // (1 + (dtype == _INT4)), path.stat().st_size
    if found != wanted:
        raise ValueError(
            f"{path} has {found} bytes, and {dtype} {list(shape)} takes {wanted}{hint}"
        )
    require_room(found)
    raw = np.fromfile(path, np.uint8)
    elements: Array = unpack_int4(raw) if dtype == _INT4 else raw.view(dtype)
    return elements.reshape(shape)


def as_type(array: Array, dtype: np.dtype[Any] | None, what: str) -> Array:
    """NumPy saves the types of ml_dtypes as bare bytes, and people save them as their bits."""
    array = np.asarray(as_launchable(array))
    if dtype is None:
        bare = array.dtype == np.dtype("V2")  # bfloat16 is the only such type of that size.
        return array.view(ml_dtypes.bfloat16) if bare else array
    if array.dtype == dtype:
        return array
    if dtype == _INT4 and array.dtype == np.uint8 and array.ndim:
        return np.asarray(unpack_int4(array))
    if dtype == _INT4 and array.dtype == np.int8 and (array.astype(dtype) == array).all():
        return array.astype(dtype)
    bare = array.dtype == np.dtype(f"V{array.itemsize}") and dtype.isbuiltin != 1
    bits = array.dtype.kind == "u" or (array.dtype.kind == "i" and dtype.name in _SAVED_SIGNED)
    if (bare or bits) and array.itemsize == dtype.itemsize:
        return array.view(dtype)
    held = as_type(array, None, what).dtype
    raise ValueError(f"{what} holds {held}, not {dtype}; values are never converted")


def _portable(array: Array) -> Array:
    """Types that NumPy lacks are written as their bits."""
    if array.dtype == _INT4:
        return pack_int4(array)
    return array if array.dtype.isbuiltin == 1 else array.view(unsigned(array.itemsize))


def write(path: Path, arrays: Mapping[str, Array]) -> None:
    kind, portable = kind_of(path), {name: _portable(array) for name, array in arrays.items()}
    with replacing(path) as file:
        if kind == ".npz":
            np.savez(file, allow_pickle=False, **portable)
        elif kind == ".npy":
            np.save(file, next(iter(portable.values())))
        else:
            file.write(next(iter(portable.values())).reshape(-1).data)
