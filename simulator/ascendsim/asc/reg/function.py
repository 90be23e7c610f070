"""`asc.vf`: a vector function, traced once for each specialisation."""

import functools
from collections.abc import Callable
from enum import Enum
from types import CodeType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ascendsim.asc.reg.fingerprint import Fingerprint
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer, Tracer, is_tracing
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, view
from ascendsim.execute.core import RUNNING, Core, current
from ascendsim.execute.opaque import Opaque
from ascendsim_isa.dtypes import DataType, uint32
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Buffer, VectorCall
from ascendsim_isa.program import Formula, Program
from ascendsim_isa.source import here

Traces = dict[Any, Program]

_MOST_TRACES = 1024
_SPECIALISING = frozenset({int, type(None), DataType, str})
# The library's own scratch, in the part of UB that kernels cannot allocate: offset and size.
_RESERVED = {"AR": (0, 32), "fill": (512, 4096)}

# By code, so that a function defined inside a kernel is not traced again on every core.
_traces: WeakKeyDictionary[CodeType, dict[Any, Traces]] = WeakKeyDictionary()


def reserved_tensor(purpose: str, dtype: DataType) -> LocalTensor:
    core, (offset, size) = current(), _RESERVED[purpose]
    start = -(-core.launch.ub_bytes // 32) * 32 + offset
    return view(Buffer(start, size, here(), purpose), dtype, start, start + size, 0)


def call(core: Core, program: Program, tensors: list[LocalTensor], scalars: list[Any]) -> None:
    if program.special_pointer is not None:
        tensors = [*tensors, reserved_tensor("AR", uint32)]
    spans: list[int] = []
    buffers = []
    for tensor in tensors:
        spans += tensor.address, tensor.end
        buffer = tensor.buffer
        buffers.append(buffer if tensor.lease == buffer.lease else tensor.live_buffer())
    core.issue_work(VectorCall(here(2), program, tuple(spans), buffers, scalars, core.control))


def _is_run_time(value: Any) -> bool:
    numpy_float = isinstance(value, np.generic) and value.dtype.kind not in "iubU"
    return numpy_float or isinstance(value, float | Opaque)


class VectorFunction:
    def __init__(self, function: Callable[..., None]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._known: tuple[Fingerprint, Traces] | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return VectorFunction, (self._function,)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        core = RUNNING.get()
        if core is None and is_tracing():
            return self._function(*args, **kwargs)
        key: list[Any] = [*kwargs] if kwargs else []
        tensors, scalars, objects = [], [], []
        for value in (*args, *kwargs.values()) if kwargs else args:
            kind = type(value)
            if kind is LocalTensor:
                tensors.append(value)
                key.append((value.dtype,))
            elif kind in _SPECIALISING:
                key.append(value)
            elif kind is float or _is_run_time(value):
                scalars.append(value)
                key.append(float)
            elif isinstance(value, bool | Enum | np.integer):
                key.append((kind, value))
            else:
                objects.append(value)
                key.append(object)
        outside, programs = self._look_outside(objects)
        program = programs.get(signature := tuple(key))
        if program is None:
            current()
            if len(programs) >= _MOST_TRACES:
                programs.clear()
            program = programs[signature] = self._trace(args, kwargs, len(tensors), outside)
        return call(core or current(), program, tensors + outside.tensors, scalars)

    def _look_outside(self, objects: list[Any]) -> tuple[Fingerprint, Traces]:
        """Picks the traces made with the globals, closures and objects as they are now."""
        known = self._known
        if known and not objects:
            for space, name, value in known[0].bindings:
                if space.get(name) is not value:
                    break
            else:
                cells = known[0].cells
                if not cells or all(cell.cell_contents is held for cell, held in cells):
                    return known
        outside = Fingerprint(self._function, *objects)
        versions = _traces.setdefault(self._function.__code__, {})
        if len(versions) >= _MOST_TRACES:
            versions.clear()
        known = outside, versions.setdefault(outside.key, {})
        self._known = known if outside.stable and not objects else None
        return known

    def _trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], pointers: int, outside: Fingerprint
    ) -> Program:
        slots, scalars = iter(range(pointers)), iter(range(len(args) + len(kwargs)))

        def symbolic(value: Any) -> Any:
            if isinstance(value, GlobalTensor | GlobalAddress):
                raise KernelError(
                    "argument", "a vector function cannot reach GM", fix="copy the data to UB."
                )
            if isinstance(value, LocalTensor):
                slot = next(slots)
                return Pointer(slot, slot, value.dtype)
            if _is_run_time(value):
                return Symbol(Formula(None, (next(scalars),)))
            return int(value) if isinstance(value, np.integer) else value

        given = [symbolic(x) for x in args], {name: symbolic(x) for name, x in kwargs.items()}
        body = functools.partial(self._function, *given[0], **given[1])
        return Tracer(pointers, outside.tensors).trace(self._function.__name__, body)


def vf(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a vector function: a program on registers and UB, run on the V pipe.

    UB tensors and floats are its run-time arguments. Integers, dtypes and flags specialise it.
    """
    return VectorFunction(function)
