"""Tensors in .npy, .npz and raw .bin files."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from tokenize import TokenError
from typing import IO

import ml_dtypes
import numpy as np

from ascendsim.host.arrays import as_launchable
from ascendsim.host.formats import pack_int4, unpack_int4
from ascendsim.host.room import require_room
from ascendsim.support.files import replacing
from ascendsim_isa.formats.dtypes import Array, unsigned

DType = np.dtype[np.generic]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
_INT4: DType = np.dtype(ml_dtypes.int4)
_TORCH_SUFFIXES = (".pt", ".pth", ".safetensors")
_FROM_TORCH = (
    "save the tensor with np.save(FILE, t.numpy()), or np.save(FILE, t.view(torch.int16).numpy()) "
    "for bfloat16"
)
_NPY_MAGIC = np.lib.format.MAGIC_PREFIX
_ZIP_MAGIC = b"PK"
# What ml_dtypes writes for float8_e5m2, which NumPy cannot read; and what stands for bare bytes.
_E5M2_DESCRIPTION = b"{'descr': '<f1'"
_BYTE_DESCRIPTION = b"{'descr': '|V1'"
_OBJECT_DESCRIPTION = b"{'descr': '|O'"
_HEAD_BYTES = 32  # The magic, the version and the header's length, and then the description.
_DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, SyntaxError, TokenError)


class Kind(Enum):
    """What a file holds, which its suffix tells."""

    ONE = ".npy"
    SEVERAL = ".npz"
    RAW = ".bin"


class _UnreadableError(Exception):
    """It says why."""


def kind_of(path: Path) -> Kind:
    suffix = path.suffix.lower()
    try:
        return Kind(suffix)
    except ValueError:
        text = f"{path}: a tensor file's name ends in {', '.join(kind.value for kind in Kind)}"
        raise ValueError(f"{text}; {_FROM_TORCH}" if suffix in _TORCH_SUFFIXES else text) from None


def is_raw(path: Path) -> bool:
    return kind_of(path) is Kind.RAW


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz by name, or that of a .npy under the file's stem."""
    require_room(path.stat().st_size)
    try:
        with path.open("rb") as file:
            if _head(file).startswith(_ZIP_MAGIC):
                return _read_archive(file)
            return {path.stem: _read_array(file)}
    except _UnreadableError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    except (*_DAMAGE, MemoryError, OverflowError):  # A damaged header can promise any size.
        raise ValueError(f"cannot read {path}: it is cut short or damaged") from None


def _head(file: IO[bytes]) -> bytes:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    return head


def _has_numpy_header(head: bytes) -> bool:
    """Or the start of one, in a file that is cut short."""
    return _NPY_MAGIC.startswith(head[: len(_NPY_MAGIC)])


def _read_archive(file: IO[bytes]) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if any(member.filename.endswith("data.pkl") for member in members):
            raise _UnreadableError(f"torch.save wrote it; {_FROM_TORCH}")
        try:
            require_room(sum(member.file_size for member in members))
            streams = {member.filename: archive.open(member) for member in members}
        except (ValueError, RuntimeError) as error:  # Too large, locked, or oddly compressed.
            raise _UnreadableError(str(error)) from None
        for name, stream in streams.items():
            with stream:
                if not _has_numpy_header(_head(stream)):
                    raise _UnreadableError(f"its member {name!r} is not a .npy file")
                arrays[name.removesuffix(".npy")] = _read_array(stream)
    return arrays


def _read_array(file: IO[bytes]) -> Array:
    head = _head(file)
    if not _has_numpy_header(head):
        raise _UnreadableError("it has no NumPy header (name a raw file .bin)")
    if _OBJECT_DESCRIPTION in head:
        raise _UnreadableError("it holds Python objects, such as a dict; save arrays with np.savez")
    if _E5M2_DESCRIPTION in head:
        readable = file.read().replace(_E5M2_DESCRIPTION, _BYTE_DESCRIPTION, 1)
        return np.asarray(_read_array(io.BytesIO(readable)).view(ml_dtypes.float8_e5m2))
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    if file.read(1):  # NumPy ignores these, and would give shifted bytes as the data.
        raise _UnreadableError(
            "it is longer than its header says: several arrays were saved into it, or a transfer "
            "as text changed its line ends"
        )
    return array


def read_named(path: Path, name: str) -> Array:
    arrays = read_arrays(path)
    if name in arrays:
        return arrays[name]
    if len(arrays) != 1:
        raise ValueError(f"{path} has no array {name}; it has {', '.join(arrays) or 'none'}")
    return next(iter(arrays.values()))


def read_raw(path: Path, shape: tuple[int, ...], dtype: DType, hint: str = "") -> Array:
    """Bare little-endian elements in row-major order; int4 two to a byte."""
    wanted_bytes = math.prod(shape) * dtype.itemsize
    if dtype == _INT4:
        wanted_bytes //= 2
    found_bytes = path.stat().st_size
    with path.open("rb") as file:
        if _head(file).startswith(_NPY_MAGIC):
            raise ValueError(f"{path} has a NumPy header, so it is not raw: name it .npy")
    if found_bytes != wanted_bytes:
        raise ValueError(
            f"{path} has {found_bytes} bytes, and {dtype} {list(shape)} takes {wanted_bytes}{hint}"
        )
    require_room(found_bytes)
    raw = np.fromfile(path, np.uint8)
    elements: Array = unpack_int4(raw) if dtype == _INT4 else raw.view(dtype)
    return elements.reshape(shape)


def as_saved(array: Array) -> Array:
    """NumPy saves the types of ml_dtypes as bare bytes. bfloat16 is the only one with two."""
    array = np.asarray(as_launchable(array))
    return array.view(BFLOAT16) if array.dtype == np.dtype("V2") else array


def numpy_lacks(dtype: DType) -> bool:
    """Whether it is a type of ml_dtypes, or bare bytes."""
    # The dtype itself would not do: one that was made by swapping the byte order is not "built in".
    return dtype.kind == "V" or np.dtype(dtype.type).isbuiltin != 1


def holds_bits_of(array: Array, dtype: DType) -> bool:
    """Whether people save `dtype` so. torch gives signed integers for what NumPy lacks."""
    if array.itemsize != dtype.itemsize or array.dtype == dtype:
        return False
    if array.dtype.kind == "u":
        return True
    lacking = numpy_lacks(dtype)
    if array.dtype.kind == "i":
        return lacking or dtype == np.uint64
    return lacking and array.dtype == np.dtype(f"V{array.itemsize}")


def as_type(array: Array, dtype: DType, path: Path) -> Array:
    """The same bits as `dtype`, if that is what the file holds."""
    array = as_saved(array)
    if array.dtype == dtype:
        return array
    if dtype == _INT4 and array.dtype.kind in "iu":
        return _as_int4(array, path)
    if holds_bits_of(array, dtype):
        return array.view(dtype)
    raise ValueError(f"{path} holds {array.dtype}, not {dtype}; values are never converted")


def _as_int4(array: Array, path: Path) -> Array:
    """int8 holds one value to an element. uint8 holds two, and int32 eight."""
    if array.dtype == np.int8 and (array.astype(_INT4) == array).all():
        return array.astype(_INT4)
    if array.dtype in (np.uint8, np.int32) and array.ndim:
        return unpack_int4(array.view(np.uint8))
    raise ValueError(f"{path} holds {array.dtype}, not int4; values are never converted")


def _portable(array: Array) -> Array:
    """Types that NumPy lacks are written as their bits."""
    if array.dtype == _INT4:
        return pack_int4(array)
    return array.view(unsigned(array.itemsize)) if numpy_lacks(array.dtype) else array


def write(path: Path, arrays: Mapping[str, Array]) -> None:
    """A .npy or a .bin takes one array."""
    kind = kind_of(path)
    portable = {name: _portable(array) for name, array in arrays.items()}
    first = next(iter(portable.values()))
    with replacing(path) as file:
        if kind is Kind.SEVERAL:
            np.savez(file, allow_pickle=False, **portable)
        elif kind is Kind.ONE:
            np.save(file, first)
        else:
            file.write(first.reshape(-1).data)
