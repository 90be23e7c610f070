"""`asc.vf`: a vector function, traced once for each specialisation."""

import functools
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ascendsim.asc.hidden_mask import held_mask
from ascendsim.asc.reg.bytecode import Habit
from ascendsim.asc.reg.contents import Key, exact
from ascendsim.asc.reg.fingerprint import Fingerprint
from ascendsim.asc.reg.identity import watching_identity_tests
from ascendsim.asc.reg.known_pure import is_pure
from ascendsim.asc.reg.moved_mask import with_hidden_mask
from ascendsim.asc.reg.symbols import RunTimeScalars, Symbol
from ascendsim.asc.reg.tracer import Tracer, is_tracing, tracing
from ascendsim.asc.structs import KERNEL_INTEGERS
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, view
from ascendsim.check.review import review_arguments
from ascendsim.execute.calls import RunnableCall
from ascendsim.execute.opaque import Opaque
from ascendsim.run.allocator import Lease
from ascendsim.run.core import NO_CORE, Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, uint32
from ascendsim_isa.machine import COMPUTES_ON, UB
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site, here
from ascendsim_isa.vector.program import Formula, Program

# The traces of one function in one state of its surroundings, by the arguments' signature: the
# program, and which of the tensors within its reach it uses.
Programs = dict[Key, tuple[Program, list[int]]]

_MOST_REMEMBERED = 1024
_MOST_SURROUNDINGS = 8
_MANY_TRACES = 100  # Of one function in one launch.
_SPECIALISING = frozenset({int, *KERNEL_INTEGERS, type(None), DataType, str})
# The library's own scratch, in the part of UB that kernels cannot allocate: offset and size.
_RESERVED = {"AR": (0, 32), "merge counts": (32, 32), "fill": (512, 4096)}

# By fingerprint, so that a function defined inside a kernel is not traced again on every core.
_programs: dict[Key, Programs] = {}
# For each launch, how often each function was traced in a way that no other call can use.
_wasted_traces: weakref.WeakKeyDictionary[object, Counter[object]] = weakref.WeakKeyDictionary()


def reserved_tensor(purpose: str, dtype: DataType) -> LocalTensor:
    core = current()
    offset, size_bytes = _RESERVED[purpose]
    start = core.ranges[UB].stop + offset
    buffer = core.interned[Buffer, UB, start, size_bytes, here(), purpose]
    return view(buffer, dtype, start, start + size_bytes, Lease())


def _call(core: Core, program: Program, tensors: list[LocalTensor], scalars: list[Any]) -> None:
    if program.special_pointer is not None:
        tensors.insert(program.special_pointer, reserved_tensor("AR", uint32))
    if program.moves_mask:
        program = with_hidden_mask(program, held_mask(core))
    site = here(3)
    key: list[object] = [vector_call, site, program, core.control]
    for tensor in tensors:
        if tensor.lease.ended_at:
            tensor.require_alive()
        key += tensor.buffer, tensor.address, tensor.end
    if scalars:
        core.expect_scalars(scalars)
        review_arguments(program, scalars, site, core.launch.warn)
    core.issue_work(core.interned[tuple(key)], tuple(scalars))


def vector_call(
    site: Site, program: Program, control_bits: int, *places: Any
) -> RunnableCall | None:
    """`places` holds the buffer, the start and the end of each tensor, in turn."""
    core = current()
    pipe = core.pipe_of(COMPUTES_ON[UB], program.name)
    if pipe is None:
        return None
    buffers = places[::3]
    for buffer in buffers:
        if buffer.memory is not UB:
            raise KernelError(
                "argument",
                f"{program.name} computes on UB, and {buffer.name} lies in {buffer.memory.name}",
                fix="bring the data to UB first; from L0C, fixpipe does that.",
            )
    spans = tuple(chain.from_iterable(zip(places[1::3], places[2::3], strict=True)))
    ub = range(core.ranges[UB].start, core.ranges[UB].stop + UB.reserved_bytes)
    return RunnableCall(pipe, program.name, site, None, program, spans, buffers, control_bits, ub)


def _is_run_time(value: object) -> bool:
    numpy_float = isinstance(value, np.generic) and value.dtype.kind not in "iubSU"
    return numpy_float or isinstance(value, float | Opaque)


def _signature_of(value: object, held: list[LocalTensor], objects: list[object]) -> Key:
    """The key of a constant argument. Notes the tensors and the other objects that it holds."""
    kind = type(value)
    if isinstance(value, tuple) and not kind.__dictoffset__:
        if kind is not tuple:
            objects.append(kind)  # For the methods of a NamedTuple.
        key: list[Key] = [kind]
        for item in tuple.__iter__(value):
            if item is None or type(item) is int:
                key.append(item)
            elif type(item) is LocalTensor:
                held.append(item)
                key.append((item.dtype, item.given_end - item.address))
            else:
                key.append(_signature_of(item, held, objects))
        return tuple(key)
    if kind in _SPECIALISING or kind is bool or kind is float:
        return exact(value)
    if isinstance(value, np.integer) and is_pure(kind):
        objects.append(kind)  # It brings NumPy's habits.
        return exact(value)
    if isinstance(value, Enum) and is_pure(value):
        return kind, value
    objects.append(value)
    return object


def _aliasing(tensors: list[LocalTensor]) -> Key:
    """Which of the tensors are one and the same."""
    return tuple(map(tensors.index, tensors))


@dataclass(slots=True)
class _Surroundings:
    """What a function can read besides its plain arguments, and what was traced with that."""

    objects: list[object]  # Kept alive, so that their ids stay their own.
    fingerprint: Fingerprint
    programs: Programs
    launch: Callable[[], object]  # A weak reference to the last one that checked the launch guards.


class _Trace(NamedTuple):
    program: Program
    captured: list[LocalTensor]  # The tensors that it uses besides its arguments.
    compares_tensors: bool
    shows_scalars: bool


class VectorFunction:
    def __init__(self, function: Callable[..., None]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._known: dict[Key, _Surroundings] = {}
        self._watched: set[Key] = set()  # Signatures; see `_needs_watching`.

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        caches = ("_known", "_watched")
        attributes = {name: x for name, x in vars(self).items() if name not in caches}
        return VectorFunction, (self._function,), attributes

    def traced_as(self) -> object:
        return self._function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        core = current()
        if core is NO_CORE and is_tracing():
            return tracing().inline(self._function, args, kwargs)
        launch = core.launch
        key: list[Key] = [tuple(kwargs) if kwargs else ()]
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
            elif kind is bool:
                key.append((bool, value))
            elif isinstance(value, tuple):
                key.append(_signature_of(value, held, objects))
            elif kind is float or _is_run_time(value):
                scalars.append(value)
                key.append(kind)
            else:
                key.append(_signature_of(value, held, objects))

        identities = tuple(map(id, objects)) if objects else ()
        known = self._known.get(identities)
        if known is None or known.launch() is not launch or not known.fingerprint.guards.hold():
            known = self._look_around(identities, objects, core)
        within_reach = held + known.fingerprint.tensors
        # A captured tensor is known by its identity, so it matters which are one and the same.
        if held and len(set(within_reach)) < len(within_reach):
            key[0] = key[0], _aliasing(within_reach)
        signature: Key = tuple(key)

        found = known.programs.get(signature)
        if found is None:
            # For a body that compares tensors, the same goes for its arguments.
            narrower = signature, _aliasing(tensors + within_reach)
            found = known.programs.get(narrower)
        if found is not None:
            program, picks = found
            for pick in picks:
                tensors.append(within_reach[pick])
            return _call(core, program, tensors, scalars)

        is_watched = self._needs_watching(known.fingerprint, narrower)
        trace = self._trace(args, kwargs, len(tensors), is_watched)
        if known.fingerprint.key is None and len(self._watched) < _MOST_REMEMBERED:
            self._watched.add(narrower)
        if obstacle := self._obstacle_to_reuse(trace, known, held):
            self._count_wasted_trace(core, obstacle)
        else:
            if len(known.programs) >= _MOST_REMEMBERED:
                known.programs.clear()
            picks = list(map(within_reach.index, trace.captured))
            known.programs[narrower if trace.compares_tensors else signature] = trace.program, picks
        return _call(core, trace.program, tensors + trace.captured, scalars)

    def _name(self) -> str:
        return getattr(self._function, "__name__", type(self._function).__name__)

    def _look_around(self, identities: Key, objects: list[object], core: Core) -> _Surroundings:
        """Finds the traces that were made with the globals, closures and objects as they are."""
        launch = weakref.ref(core.launch)
        known = self._known.get(identities)
        if known and known.fingerprint.launch_guards.hold() and known.fingerprint.guards.hold():
            known.launch = launch
            return known
        fingerprint = Fingerprint([self._function, *objects])
        if fingerprint.key is None:
            return _Surroundings(objects, fingerprint, {}, launch)
        if len(_programs) >= _MOST_REMEMBERED:
            _programs.clear()
        if len(self._known) >= _MOST_SURROUNDINGS:
            self._known.clear()
        programs = _programs.setdefault(fingerprint.key, {})
        known = _Surroundings(objects, fingerprint, programs, launch)
        self._known[identities] = known
        return known

    def _needs_watching(self, fingerprint: Fingerprint, signature: Key) -> bool:
        """Watching is slow, so code that the walk did not reach gets it once for each signature."""
        if fingerprint.reach.has(Habit.TESTS_IDENTITY):
            return True
        return fingerprint.key is None and signature not in self._watched

    def _obstacle_to_reuse(
        self, trace: _Trace, known: _Surroundings, held: list[LocalTensor]
    ) -> str:
        """Why the trace serves this call alone, and the remedy. Empty if it serves others too."""
        before = known.fingerprint
        if before.key is None:
            return (
                f"it uses `{before.obstacle}`, which cannot be proved to stay the same. Work out "
                "what it needs in the kernel, and pass that as numbers or tuples"
            )
        if trace.shows_scalars:
            return "it makes text from a float argument. Do that in the kernel"
        if held and before.reach.has(Habit.TAKES_IDS):
            return "it may take the id of a tensor in a tuple. Use the tensor itself as a key"
        if not set(trace.captured) <= {*held, *before.tensors}:
            return "it uses a tensor that it was not given. Pass the tensor as an argument"
        if before.guards.hold() and before.launch_guards.hold():
            return ""
        # A body that changes its surroundings has to run again, to change them again.
        after = Fingerprint([self._function, *known.objects])
        if after.key == before.key and after.tensors == before.tensors:
            return ""
        changed = [name for name, x in before.variables.items() if after.variables.get(name) != x]
        what = f"`{changed[0]}`" if changed else "an attribute"
        return f"it changes {what}. Make that change in the kernel"

    def _count_wasted_trace(self, core: Core, obstacle: str) -> None:
        counts = _wasted_traces.setdefault(core.launch, Counter())
        # By code, since a function that is defined in a kernel is a new one on every core.
        definition = getattr(self._function, "__code__", type(self._function))
        counts[definition] += 1
        if counts[definition] == _MANY_TRACES:
            text = f"{self._name()} is traced again on every call, which is slow to simulate"
            core.launch.warn(f"{text}: {obstacle}.", here())

    def _trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], pointers: int, is_watched: bool
    ) -> _Trace:
        tracer = Tracer(pointers)
        tracer.has_lines = not is_pure(self._function)
        slots = iter(range(pointers))
        scalars = RunTimeScalars([])

        def symbolic(value: object) -> object:
            if isinstance(value, GlobalTensor | GlobalAddress):
                raise KernelError(
                    "argument", "a vector function cannot reach GM", fix="copy the data to UB."
                )
            if type(value) is LocalTensor:
                return tracer.argument(next(slots), value.dtype).standing_for(value)
            if _is_run_time(value):
                kind = float if isinstance(value, Opaque) else type(value)
                formula = Formula(None, (len(scalars.values),))
                scalars.values.append(value)
                return Symbol(formula, kind, scalars)
            if isinstance(value, int) and type(value) in KERNEL_INTEGERS:
                return int(value)
            return int(value) if isinstance(value, np.integer) else value

        positional = [symbolic(value) for value in args]
        by_name = {name: symbolic(value) for name, value in kwargs.items()}

        def body() -> object:
            with watching_identity_tests(is_watched):
                return self._function(*positional, **by_name)

        program = tracer.trace(self._name(), body)
        return _Trace(program, tracer.captured, tracer.compares_tensors, scalars.are_shown)


def vf(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a vector function: a program on registers and UB, run on the V pipe.

    UB tensors and floats are its run-time arguments. Integers, dtypes and flags specialise it.
    """
    return VectorFunction(function)
