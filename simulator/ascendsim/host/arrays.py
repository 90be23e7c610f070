"""Host arrays as GM: outputs to be filled, stand-ins without data, and torch tensors."""

import math
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from ascendsim.host.blank import blank_owner, poisoned
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import Array, DataType, as_dtype
from ascendsim_isa.places import GmArray

GM_ALIGNMENT_BYTES = 512
_HOST_INT4 = np.dtype(ml_dtypes.int4)
_HOST_ADDRESS = operator.attrgetter("host_address")

Shape = int | Iterable[int]


@dataclass(eq=False)
class Placeholder:
    """The shape and type of an array, for a timing-only run."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blank: bool = False
    # Makes the data that it would have in a run with values, should a scalar read from it.
    make_contents: Callable[[], Array] | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ValueError(
            "this array has no values, as the run is timing-only (values=False, --timing-only or "
            "a search); use its elements only where values are computed"
        )

    __getitem__ = __array__


def _shape_and_type(
    shape: Shape, dtype: DTypeLike | DataType
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    if min(sizes, default=0) < 0:
        raise ValueError(f"the shape {sizes} has a negative size")
    return sizes, dtype.storage if isinstance(dtype, DataType) else np.dtype(dtype)


def placeholder(shape: Shape, dtype: DTypeLike | DataType) -> Placeholder:
    """Stands for an array under `Simulator(values=False)`, and takes no memory."""
    return Placeholder(*_shape_and_type(shape, dtype))


def blank(shape: Shape, dtype: DTypeLike | DataType, *, values: bool) -> Any:
    sizes, storage = _shape_and_type(shape, dtype)
    if not values:
        return Placeholder(sizes, storage, blank=True)
    owner = poisoned(math.prod(sizes) * storage.itemsize, as_dtype(storage))
    return np.ndarray(sizes, storage, owner)


def mark_filled(argument: object, array: GmArray, values: bool) -> None:
    """After a launch, an output that it was given is an ordinary array."""
    if isinstance(argument, Placeholder):
        argument.blank = False
    elif values and array.blank and array.size_bytes:
        owner = blank_owner(argument)
        if owner is not None:
            owner.filled.add(array.host_address, array.host_address + array.size_bytes)


def is_array(value: object) -> bool:
    if isinstance(value, (np.ndarray, Placeholder)):
        return True
    torch = sys.modules.get("torch")
    return bool(torch and torch.is_tensor(value))


def as_numpy(value: Any) -> Array:
    """An array, or a CPU torch tensor seen as one, without a copy."""
    torch = sys.modules.get("torch")
    if not (torch and torch.is_tensor(value)):
        return np.asarray(value)
    if value.device.type != "cpu":
        raise ValueError(f"a torch tensor on {value.device} cannot be simulated: call .cpu() on it")
    name = str(value.dtype).removeprefix("torch.")
    if not hasattr(ml_dtypes, name):
        return np.asarray(value.detach().numpy())
    bits = value.detach().view(getattr(torch, f"int{8 * value.element_size()}"))
    return np.asarray(bits.numpy().view(getattr(ml_dtypes, name)))


def as_launchable(value: object) -> Any:
    """`value` as a launch needs it, in C order and native bytes. Copies only if it must."""
    if value is None or isinstance(value, Placeholder):
        return value
    array = as_numpy(value)
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder(), order="C")
    return np.asarray(array, order="C")


def _refusal(name: str, problem: str, fix: str) -> KernelError:
    return KernelError("argument", f"the array {name} {problem}", fix=fix)


def _element_type(name: str, storage: np.dtype[np.generic]) -> DataType:
    if storage == _HOST_INT4:
        raise _refusal(name, "holds one int4 to a byte", "pack it: ascendsim.pack_int4(array).")
    if not storage.isnative:
        raise _refusal(name, "is not in native byte order", "pass ascendsim.as_launchable(array).")
    try:
        return as_dtype(storage)
    except KernelError as error:
        raise _refusal(name, f"has the type {storage}", error.fix) from None


def _of_placeholder(name: str, array: Placeholder, values: bool) -> GmArray:
    dtype = _element_type(name, array.dtype)
    if values:
        raise _refusal(name, "is a placeholder", "run under ascendsim.Simulator(values=False).")
    whole = ((0, array.nbytes),) if array.blank else ()
    described = GmArray(name, dtype, array.shape, array.nbytes, None, True, whole)
    described.host_address = host_address(array)
    return described


def _of_array(name: str, array: Array) -> GmArray:
    dtype = _element_type(name, array.dtype)
    flags = array.flags
    if not flags.c_contiguous:
        raise _refusal(name, "is not C-contiguous", "pass np.ascontiguousarray(array).")
    data = array.reshape(-1).view(np.uint8)
    described = GmArray(name, dtype, array.shape, array.nbytes, data, flags.writeable, ())
    home = host_address(array)
    described.host_address = home
    owner = blank_owner(array)
    if owner is not None:
        gaps = owner.filled.gaps(home, home + array.nbytes)
        described.blank = tuple((low - home, high - home) for low, high in gaps)
        described.poison = owner.poison_at(home)
    return described


def host_address(array: object) -> int:
    """Where it begins in the host's memory. A placeholder lies somewhere of its own."""
    if isinstance(array, Placeholder):
        return id(array) << 64
    return as_numpy(array).ctypes.data


def map_into_gm(arguments: Mapping[str, object], values: bool) -> dict[str, GmArray]:
    """Gives each array a simulated address. Arrays that share memory share addresses."""
    arrays = {}
    for name, value in arguments.items():
        if isinstance(value, Placeholder):
            arrays[name] = _of_placeholder(name, value, values)
        else:
            arrays[name] = _of_array(name, as_numpy(value))
    free = 0
    for region, sharers in enumerate(_overlapping(arrays.values())):
        base = free + -free % GM_ALIGNMENT_BYTES
        for array in sharers:
            array.region = region
            array.address = base + array.host_address - sharers[0].host_address
            free = max(free, array.address + array.size_bytes)
    return arrays


def _overlapping(arrays: Collection[GmArray]) -> Iterable[list[GmArray]]:
    """Groups of arrays that share memory, in the order of the arguments.

    Each group is sorted by the addresses on the host.
    """
    group_of = {}
    end = 0
    for array in sorted(arrays, key=_HOST_ADDRESS):
        if array.host_address >= end:
            group: list[GmArray] = []
        group.append(array)
        group_of[array] = group
        end = max(end, array.host_address + array.size_bytes)
    by_first_member = {group_of[array][0]: group_of[array] for array in arrays}
    return by_first_member.values()
