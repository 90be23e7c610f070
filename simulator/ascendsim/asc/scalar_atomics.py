"""Atomics on one element of GM, and the barrier of the scalar unit."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from ascendsim.asc.arguments import of_type, require_dtype
from ascendsim.asc.run_time import as_the_kernel_sees
from ascendsim.asc.tensors import GlobalAddress, require_element_alignment
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.opaque import BECAUSE, Opaque, Unknown
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import Array, DataType, to_element
from ascendsim_isa.instructions import (
    Atomic,
    GmSide,
    ScalarAccess,
    ScalarAtomic,
    ScalarStep,
    Signal,
)
from ascendsim_isa.machine import S
from ascendsim_isa.places import GmArray
from ascendsim_isa.source import Site, here
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector.elementwise import ELEMENTWISE

_UNSIGNED = (t.uint32, t.uint64)
_NUMBERS = (t.int32, t.uint32, t.float32, t.int64, t.uint64)
# No two scalar atomics race, whatever their operations. So to the checks they are all of one kind.
_ANY_SCALAR_ATOMIC = Atomic("scalar", t.uint8)


class MemDsbT(IntEnum, metaclass=Listing):
    """The scalar accesses that data_sync_barrier waits for: all, those to GM, or those to UB."""

    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3


def data_sync_barrier(arg0: MemDsbT) -> None:
    """The scalar pipe's own earlier accesses end before anything that is issued later starts.

    It waits for no other pipe, and flushes no cache.
    """
    core = current()
    site = here()
    name = "data_sync_barrier"
    kind = of_type(arg0, MemDsbT, "arg0")
    core.issue(core.interned[ScalarStep, core.seat.pipes[S], name, site])
    if kind is MemDsbT.SEQ or (kind is MemDsbT.DDR and _may_be_using_ub(core)):
        return
    core.order(S, S, name, site)


def _may_be_using_ub(core: Core) -> bool:
    """A clock has one entry for the scalar pipe, so it cannot order its GM accesses alone."""
    if core.launch.options.auto_sync:
        return False  # The compiler orders those accesses anyway.
    core.block.own_recorder()
    scalar = core.seat.pipes[S]
    for earlier in reversed(core.block.track.tape.instructions):
        if earlier.pipe is scalar and isinstance(earlier, Signal):
            return False
        if earlier.pipe is scalar and isinstance(earlier, ScalarAccess) and earlier.local:
            return True
    return False


def atomic_add(address: GlobalAddress, value: object) -> Any:
    """Adds to one element of GM, past the scalar cache. Returns what it held before."""
    return _update("atomic_add", _NUMBERS, ELEMENTWISE["add"].function, address, value)


def atomic_max(address: GlobalAddress, value: object) -> Any:
    """As atomic_add, but keeps the larger value."""
    return _update("atomic_max", _NUMBERS, ELEMENTWISE["max"].function, address, value)


def atomic_min(address: GlobalAddress, value: object) -> Any:
    """As atomic_add, but keeps the smaller value."""
    return _update("atomic_min", _NUMBERS, ELEMENTWISE["min"].function, address, value)


def atomic_exch(address: GlobalAddress, value: object) -> Any:
    """As atomic_add, but stores the value."""
    return _update("atomic_exch", _UNSIGNED, _exchanged, address, value)


def atomic_cas(address: GlobalAddress, value1: object, value2: object) -> Any:
    """As atomic_exch of `value2`, but only if the element equals `value1`."""
    return _update("atomic_cas", _UNSIGNED, _swapped_if_equal, address, value1, value2)


def _exchanged(_old: Array, new: Array) -> Array:
    return new


def _swapped_if_equal(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


def _update(
    name: str,
    types: tuple[DataType, ...],
    combine: Callable[..., Array],
    address: GlobalAddress,
    *values: object,
) -> Any:
    core = current()
    site = here()
    _require_element(name, address)
    array = address.array
    dtype = address.dtype
    require_dtype(name, dtype, types)
    with np.errstate(all="ignore"):
        operands = [_operand(value, address, site) for value in values]
    core.issue_work(core.interned[_instruction, name, site, array, dtype], address.offset)
    if core.values is None:
        return BECAUSE[Unknown.ATOMIC]
    core.values.settled()
    assert array.data is not None
    element = array.data[address.offset : address.offset + dtype.sizeof()].view(dtype.storage)
    old = element[0]
    with np.errstate(all="ignore"):
        element[:] = combine(element.copy(), *operands)
    return as_the_kernel_sees(old, dtype)


def _require_element(name: str, address: GlobalAddress) -> None:
    if not isinstance(address, GlobalAddress):
        raise KernelError(
            "argument",
            f"{name} takes an address in GM, not a {type(address).__name__}",
            fix="give a kernel's argument plus an offset, or get_phy_addr(k) of a GlobalTensor.",
        )
    array = address.array
    array.require_writable()
    require_element_alignment(array, address.offset, address.dtype)
    if not address.size:
        raise KernelError(
            "bounds",
            f"{name} writes at byte {address.offset} of {array.name} in GM, which has "
            f"{array.size_bytes} bytes",
        )


def _operand(value: object, address: GlobalAddress, site: Site) -> Array:
    if isinstance(value, UndefinedScalar):
        raise value.reaching(f"{address.array.name} in GM", site)
    if isinstance(value, Opaque):
        value = 0
    return np.array([to_element(value, address.dtype)])


def _instruction(name: str, site: Site, array: GmArray, dtype: DataType) -> ScalarAtomic:
    side = GmSide(array, 1, dtype.sizeof(), 0, True, _ANY_SCALAR_ATOMIC)
    return ScalarAtomic(current().seat.pipes[S], name, site, side)
