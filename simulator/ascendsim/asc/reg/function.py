"""`asc.vf`: a vector function, traced once for each specialisation."""

import functools
from collections.abc import Callable
from enum import Enum
from itertools import chain
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ascendsim.asc.integers import Int32
from ascendsim.asc.reg.fingerprint import Fingerprint, Key, exact
from ascendsim.asc.reg.known_pure import is_pure
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Tracer, is_tracing, tracing
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, view
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.calls import RunnableCall
from ascendsim.execute.opaque import Opaque
from ascendsim.run.allocator import Lease
from ascendsim.run.core import RUNNING, Core, current
from ascendsim_isa.dtypes import DataType, uint32
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import COMPUTES_ON, UB
from ascendsim_isa.places import Buffer
from ascendsim_isa.program import Formula, Program
from ascendsim_isa.source import Site, here

# The traces of one function in one state of its surroundings, by the arguments' signature: the
# program, and which of the tensors within its reach it uses.
Programs = dict[Key, tuple[Program, list[int]]]

_MOST_REMEMBERED = 1024
_MOST_SURROUNDINGS = 8
_SPECIALISING = frozenset({int, Int32, type(None), DataType, str})
# The library's own scratch, in the part of UB that kernels cannot allocate: offset and size.
_RESERVED = {"AR": (0, 32), "fill": (512, 4096)}

# By fingerprint, so that a function defined inside a kernel is not traced again on every core.
_programs: dict[Key, Programs] = {}


def reserved_tensor(purpose: str, dtype: DataType) -> LocalTensor:
    core = current()
    offset, size_bytes = _RESERVED[purpose]
    start = core.launch.ranges[UB].stop + offset
    buffer = core.interned[Buffer, UB, start, size_bytes, here(), purpose]
    return view(buffer, dtype, start, start + size_bytes, Lease())


def call(core: Core, program: Program, tensors: list[LocalTensor], scalars: list[Any]) -> None:
    if program.special_pointer is not None:
        tensors.insert(program.special_pointer, reserved_tensor("AR", uint32))
    key: list[object] = [_vector_call, here(2), program, core.control]
    for tensor in tensors:
        if tensor.lease.ended_at:
            tensor.require_alive()
        key += tensor.buffer, tensor.address, tensor.end
    if scalars and UndefinedScalar in map(type, scalars):
        core.go_alone()
    core.issue_work(core.interned[tuple(key)], tuple(scalars))


def _vector_call(site: Site, program: Program, control_bits: int, *places: Any) -> RunnableCall:
    """`places` holds the buffer, the start and the end of each tensor, in turn."""
    buffers = places[::3]
    spans = tuple(chain.from_iterable(zip(places[1::3], places[2::3], strict=True)))
    described = (program, spans, buffers, control_bits, current().launch.local_bytes)
    return RunnableCall(COMPUTES_ON[UB], program.name, site, None, *described)


def _is_run_time(value: object) -> bool:
    numpy_float = isinstance(value, np.generic) and value.dtype.kind not in "iubSU"
    return numpy_float or isinstance(value, float | Opaque)


def _signature_of(value: Any, held: list[LocalTensor], objects: list[object]) -> Key:
    """The key of a constant argument. Notes the tensors and the other objects that it holds."""
    kind = type(value)
    if kind in _SPECIALISING:
        return value
    if kind is bool or kind is float or (isinstance(value, np.integer) and is_pure(kind)):
        return exact(value)
    if kind is LocalTensor:
        held.append(value)
        return LocalTensor, value.dtype, value.get_length()
    if isinstance(value, Enum) and is_pure(value):
        return kind, value
    if isinstance(value, tuple) and not kind.__dictoffset__:
        if kind is not tuple:
            objects.append(kind)  # For the methods of a NamedTuple.
        return kind, *[_signature_of(item, held, objects) for item in tuple.__iter__(value)]
    objects.append(value)
    return object


class _Surroundings(NamedTuple):
    """What a function can read besides its plain arguments, and what was traced with that."""

    objects: list[object]  # Kept alive, so that their ids stay their own.
    fingerprint: Fingerprint
    programs: Programs


class VectorFunction:
    def __init__(self, function: Callable[..., None]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._known: dict[tuple[int, ...], _Surroundings] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: x for name, x in vars(self).items() if name != "_known"}
        return VectorFunction, (self._function,), attributes

    def traced_as(self) -> object:
        return self._function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        core = RUNNING.get()
        if core is None:
            if is_tracing():
                return tracing().inline(self._function, args, kwargs)
            core = current()
        key: list[Key] = [tuple(kwargs)]
        tensors: list[LocalTensor] = []
        scalars: list[object] = []
        held: list[LocalTensor] = []
        objects: list[object] = []
        for value in (*args, *kwargs.values()) if kwargs else args:
            kind = type(value)
            if kind is LocalTensor:
                tensors.append(value)
                key.append((value.dtype,))
            elif kind in _SPECIALISING:
                key.append(value)
            elif kind is float or _is_run_time(value):
                scalars.append(value)
                key.append(kind)
            else:
                key.append(_signature_of(value, held, objects))

        identities = tuple(map(id, objects))
        known = self._known.get(identities)
        if known is None or not known.fingerprint.still_holds():
            known = self._look_around(identities, objects)
        within_reach = held + known.fingerprint.tensors
        if held:
            # A captured tensor is known by its identity, so it matters which are one and the same.
            key.append(tuple(map(within_reach.index, within_reach)))
        signature = tuple(key)

        if signature in known.programs:
            program, picks = known.programs[signature]
            if picks:
                tensors += [within_reach[pick] for pick in picks]
            return call(core, program, tensors, scalars)
        program, captured = self._trace(args, kwargs, len(tensors))
        if self._left_unchanged(known) and set(captured) <= set(within_reach):
            if len(known.programs) >= _MOST_REMEMBERED:
                known.programs.clear()
            known.programs[signature] = program, list(map(within_reach.index, captured))
        return call(core, program, tensors + captured, scalars)

    def _look_around(self, identities: tuple[int, ...], objects: list[object]) -> _Surroundings:
        """Finds the traces that were made with the globals, closures and objects as they are."""
        fingerprint = Fingerprint([self._function, *objects])
        if fingerprint.key is None:
            return _Surroundings(objects, fingerprint, {})
        if len(_programs) >= _MOST_REMEMBERED:
            _programs.clear()
        if len(self._known) >= _MOST_SURROUNDINGS:
            self._known.clear()
        known = _Surroundings(objects, fingerprint, _programs.setdefault(fingerprint.key, {}))
        self._known[identities] = known
        return known

    def _left_unchanged(self, known: _Surroundings) -> bool:
        """A body that changes its surroundings has to run again, to change them again."""
        before = known.fingerprint
        if before.key is None:
            return False
        if before.still_holds():
            return True
        after = Fingerprint([self._function, *known.objects])
        return after.key == before.key and after.tensors == before.tensors

    def _trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], pointers: int
    ) -> tuple[Program, list[LocalTensor]]:
        """Returns the program, and the tensors that it uses besides its arguments."""
        tracer = Tracer(pointers)
        slots = iter(range(pointers))
        scalars = iter(range(len(args) + len(kwargs)))

        def symbolic(value: object) -> object:
            if isinstance(value, GlobalTensor | GlobalAddress):
                raise KernelError(
                    "argument", "a vector function cannot reach GM", fix="copy the data to UB."
                )
            if isinstance(value, LocalTensor):
                return tracer.argument(next(slots), value.dtype)
            if _is_run_time(value):
                kind = float if isinstance(value, Opaque) else type(value)
                return Symbol(Formula(None, (next(scalars),)), kind)
            return int(value) if isinstance(value, np.integer | Int32) else value

        positional = [symbolic(value) for value in args]
        by_name = {name: symbolic(value) for name, value in kwargs.items()}
        body = functools.partial(self._function, *positional, **by_name)
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return tracer.trace(name, body), tracer.captured


def vf(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a vector function: a program on registers and UB, run on the V pipe.

    UB tensors and floats are its run-time arguments. Integers, dtypes and flags specialise it.
    """
    return VectorFunction(function)
