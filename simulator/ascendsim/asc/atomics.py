"""The switch that makes copies to GM combine with what is there."""

from ascendsim.asc.arguments import require_dtype
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import control
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import DataType, as_dtype
from ascendsim_isa.instructions import Atomic

_ATOMIC_TYPES = (t.int8, t.int16, t.int32, t.float16, t.bfloat16, t.float32)


def atomic_for(core: Core, dtype: DataType) -> Atomic:
    """For a store to GM while atomics are on."""
    assert core.atomic is not None
    if core.atomic.dtype is not dtype:
        raise KernelError(
            "argument", f"atomics are on for {core.atomic.dtype}, and this copies {dtype}"
        )
    if core.values:
        core.values.in_core_order = True
    if dtype is t.float16:
        return core.atomic._replace(control=core.control & control.FLOAT_KEEPS_INF)
    return core.atomic


def _set_atomic(operation: str, dtype: DataType) -> None:
    require_dtype(f"atomic {operation}", as_dtype(dtype), _ATOMIC_TYPES)
    current().atomic = Atomic(operation, as_dtype(dtype))


def set_atomic_add(dtype: DataType = t.float32) -> None:
    """Until set_atomic_none, copies to GM add to what is there, in the order of the cores."""
    _set_atomic("add", dtype)


def set_atomic_max(dtype: DataType = t.float32) -> None:
    """Until set_atomic_none, copies to GM keep the larger value."""
    _set_atomic("max", dtype)


def set_atomic_min(dtype: DataType = t.float32) -> None:
    """Until set_atomic_none, copies to GM keep the smaller value."""
    _set_atomic("min", dtype)


def set_atomic_type(dtype: DataType) -> None:
    """Changes the type of the atomic operation that is on."""
    atomic = current().atomic
    if atomic is None:
        raise KernelError(
            "argument",
            "set_atomic_type with no atomic operation on is not modelled",
            fix="give the type to set_atomic_add, set_atomic_max or set_atomic_min.",
        )
    _set_atomic(atomic.operation, dtype)


def set_atomic_none() -> None:
    """Copies to GM overwrite again."""
    current().atomic = None


disable_dma_atomic = set_atomic_none
