"""What a pyasc function calls once `rewrite.py` has marked where its numbers become run-time."""

import operator
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, cast

from ascendsim.asc.queues import TQueBind
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.run_time import (
    DeviceLoop,
    RunTime,
    RunTimeBool,
    RunTimeInt,
    as_the_kernel_sees,
    at_run_time,
    number,
)
from ascendsim.asc.structs import unmarked
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim_isa.formats.dtypes import DataType, int32, uint32, uint64

# The methods that pyasc calls on the device, with the type of each result. None is the tensor's.
_RESULT_TYPES: dict[object, DataType | None] = {
    GlobalTensor.get_value: None,
    GlobalTensor.get_size: uint64,
    LocalTensor.get_value: None,
    LocalTensor.get_size: int32,
    LocalTensor.get_length: uint32,
    TQueBind.get_tensor_count_in_que: int32,
    TQueBind.has_tensor_in_que: int32,
    TQueBind.has_idle_buffer: int32,
    TQueBind.vacant_in_que: int32,
}


class _Counters(DeviceLoop):
    def __init__(self, *bounds: object, unroll: int = 1) -> None:
        self._trips = hardware_range(*[number(bound, int32) for bound in bounds])

    def __iter__(self) -> Iterator[int]:
        return map(type(number(0, int32)), self._trips)


def static_range(*bounds: int) -> range:
    """A loop that the compiler unrolls, so that its counter is a compile-time value."""
    return range(*bounds)


def loop(function: object) -> object:
    """What to call for the `function(...)` of a for statement."""
    if function is range or function is hardware_range:
        return _Counters
    return function


def callee(function: object) -> object:
    """What to call for `function(...)` anywhere else."""
    if isinstance(function, LocalTensor | GlobalTensor):
        function = function.get_value
    if type(function) is MethodType and function.__func__ in _RESULT_TYPES:
        return _with_run_time_result(function)
    return function


def _with_run_time_result(method: MethodType) -> Callable[..., object]:
    tensor = cast(LocalTensor | GlobalTensor, method.__self__)
    dtype = _RESULT_TYPES[method.__func__] or tensor.dtype

    def call(*args: object, **kwargs: object) -> object:
        return as_the_kernel_sees(method(*args, **kwargs), dtype)

    return call


def is_run_time(decider: object) -> bool:
    """Whether the device decides a branch on this condition, or a loop over these trips."""
    return isinstance(decider, RunTime | DeviceLoop)


def chosen(condition: object, value: object) -> object:
    """The value of a conditional expression."""
    return at_run_time(value) if is_run_time(condition) else value


def operation(name: str, left: object, right: object) -> object:
    """A plain float that meets a run-time integer becomes an integer, even on the left."""
    if isinstance(right, RunTimeInt) and isinstance(left, float) and not is_run_time(left):
        left = number(right.convert(left), right.dtype)
    return getattr(operator, name)(left, right)


def negation(value: object) -> object:
    return RunTimeBool(not value) if is_run_time(value) else not value


def assigned(value: object) -> object:
    """A variable, after a run-time branch or loop that assigns it."""
    return at_run_time(value)


def argument(value: object) -> object:
    """A parameter that is not annotated as a ConstExpr, though its value may be marked as one."""
    return unmarked(at_run_time(value))


def returned(value: Any) -> object:
    if type(value) in (tuple, list):
        return type(value)(map(at_run_time, value))
    return at_run_time(value)
