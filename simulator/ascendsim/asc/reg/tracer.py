"""Records the body of a vector function as a Program."""

import math
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from ascendsim.asc.arguments import whole
from ascendsim.asc.reg.contents import Key, exact
from ascendsim.asc.reg.inductions import (
    Advance,
    Draft,
    Literal,
    Start,
    Use,
    net_advances,
    require_counted_down,
    resolve,
)
from ascendsim.asc.reg.symbols import Index, OpenLoop, Symbol
from ascendsim.asc.tensors import AS_POINTER, LocalTensor, first_element
from ascendsim.run.core import NO_CORE, RUNNING
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype, to_element, uint32
from ascendsim_isa.source import Site, here
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import (
    Address,
    Affine,
    Formula,
    Op,
    Program,
    Register,
    Scalar,
    Step,
    walk,
)

MOST_STEPS = 50_000
_MOST_REMEMBERED = 1024
_MOST_ALIKE = 16

_TRACING: ContextVar["Tracer | None"] = ContextVar("tracing", default=None)

# A function that is traced again mostly gives a program that was seen before. Handing out the old
# one keeps all that later stages have derived from it. By name and source places.
_seen: dict[Key, list[tuple[list[Draft], Program]]] = {}
# NaN is unequal to itself, but equal as an item of a tuple if it is the same object.
_nans: dict[Key, float] = {}


class Pointer:
    """A UB tensor as a vector function sees it. Post-updates move it, as they would in C++."""

    def __init__(self, slot: int, variable: int, dtype: DataType, stamp: object = None) -> None:
        self.slot = slot
        self.variable = variable
        self.dtype = dtype
        self._stamp = stamp
        self._identity: object = None  # The tensor that it stands for, if it is no new view.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(argument, asc.LocalTensor)` holds."""
        return LocalTensor

    def standing_for(self, tensor: object) -> "Pointer":
        self._identity = tensor._own_identity() if isinstance(tensor, Pointer) else tensor
        return self

    def _own_identity(self) -> object:
        return self if self._identity is None else self._identity

    @staticmethod
    def identity_of(value: object) -> object:
        """The trace then holds only for calls in which the same tensors are one and the same."""
        if not isinstance(value, Pointer):
            return value
        tracer = _TRACING.get()
        if tracer is not None:
            tracer.compares_tensors = True
        return value._own_identity()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LocalTensor):
            return NotImplemented
        return Pointer.identity_of(self) is Pointer.identity_of(other)

    def __hash__(self) -> int:
        return object.__hash__(Pointer.identity_of(self))

    def __getitem__(self, key: object) -> "Pointer":
        return self.plus_bytes(self.in_bytes(first_element(key)))

    def __add__(self, elements: object) -> "Pointer":
        return self[elements]

    def in_bytes(self, elements: object) -> Any:
        if isinstance(elements, Index):
            bits: Any = elements * self.dtype.bits
            if any(stride % 8 for stride in bits.strides.values()):
                return self.in_bytes(elements.value())
            first_bits = bits.constant
        else:
            bits = whole(elements, "an offset", low=-(1 << 31)) * self.dtype.bits
            first_bits = bits
        if first_bits % 8:
            raise KernelError("alignment", f"this offset splits a byte of {self.dtype}")
        return bits // 8

    def plus_bytes(self, distance: object) -> "Pointer":
        tracer = tracing()
        self.require_alive(tracer)
        variable = tracer.number()
        tracer.add(Start(variable, tracer.affine(distance), self.variable))
        return Pointer(self.slot, variable, self.dtype, tracer.stamp(variable))

    def require_alive(self, tracer: "Tracer") -> None:
        if self._stamp is not None:
            tracer.require_alive(self.variable, self._stamp, "pointer")

    def get_phy_addr(self, offset: object = 0) -> "Pointer":
        return self[offset]

    def reinterpret_cast(self, dtype: DataType) -> "Pointer":
        same = self[0]
        same.dtype = as_dtype(dtype)
        return same

    def traced_as(self) -> tuple[object, ...]:
        return self.slot, self.variable, self.dtype, self._identity is None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"inside a vector function a tensor is only a pointer, and has no {name}"
        )


# A vector function addresses its arguments, and also tensors that it finds in its closure.
Tensor = Pointer | LocalTensor


class Tracer:
    """Registers, pointers and counters are numbered variables; the arguments come first.

    A program addresses UB by slots: its pointer arguments, then whatever else the body turns out
    to use, which is the `captured` tensors and perhaps the AR register.
    """

    def __init__(self, pointers: int, library: bool = False) -> None:
        self.library = library
        self.has_lines = True  # Whether the body is the user's own code.
        self.captured: list[LocalTensor] = []
        self.compares_tensors = False
        self.scratch_pointers: set[int] = set()
        self.body: list[Draft] = []
        self.loops: list[OpenLoop] = []
        self.steps = 0  # In the program.
        self.repeated_steps = 0  # Traced only to compare one trip of a loop with another.
        self._slots = pointers
        self._stamps = [object() for _ in range(pointers)]
        self._first_number = pointers
        self._pointers: dict[int, Pointer] = {}  # By the id of a captured tensor.
        self._special: Pointer | None = None

    def site(self) -> Site | None:
        """A function of `asc.adv` serves many lines, so its steps have none of their own."""
        return here() if self.has_lines else None

    def number(self) -> int:
        self._stamps.append(object())
        return len(self._stamps) - 1

    def stamp(self, number: int) -> object:
        """Each trip of a loop uses the same numbers again. The stamp tells whose a number is."""
        return self._stamps[number]

    def forget_from(self, number: int) -> None:
        del self._stamps[number:]

    def require_alive(self, number: int, stamp: object, what: str) -> None:
        if number >= len(self._stamps) or self._stamps[number] is not stamp:
            raise KernelError(
                "argument",
                f"this {what} was made in another vector function, or on an earlier trip of an "
                "asc.range loop",
                rule="registers die when their vector function ends, and a hardware loop has one "
                "set of variables for all its trips.",
                fix="go through UB, or accumulate in place (reg.add(total, total, v, mask)). "
                "The builtin range unrolls.",
            )

    def add(self, item: Draft) -> None:
        self.body.append(item)
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise KernelError(
                "capacity",
                f"a vector function unrolls to more than {MOST_STEPS} instructions",
                fix="loop with asc.range: the builtin range and while unroll.",
            )

    def step(
        self,
        op: Op,
        dsts: Iterable[Register],
        srcs: Iterable[Register | Scalar],
        mask: Register | None = None,
        mode: object = None,
        merging: bool = False,
        *,
        at: Tensor | None = None,
        stream: int | None = None,
        moved_pointer: int | None = None,
    ) -> None:
        """Records an instruction; `at` is the tensor that it loads from or stores to."""
        pointer = None if at is None else self.pointer(at)
        address = None if pointer is None else Address(pointer.slot, Affine())
        site = self.site()
        step = Step(
            op, tuple(dsts), tuple(srcs), mask, mode, merging, address, stream, site, moved_pointer
        )
        self.add(step if pointer is None else Use(pointer.variable, step))

    def advance(self, tensor: Tensor, elements: int) -> None:
        pointer = self.pointer(tensor)
        distance_bytes = pointer.in_bytes(whole(elements, "post_update", low=-(1 << 31)))
        self.add(Advance(pointer.variable, distance_bytes))

    def argument(self, slot: int, dtype: DataType) -> Pointer:
        return Pointer(slot, slot, dtype, self.stamp(slot))

    def pointer(self, tensor: object) -> Pointer:
        if isinstance(tensor, Pointer):
            tensor.require_alive(self)
            return tensor
        if not isinstance(tensor, LocalTensor):
            raise KernelError(
                "argument",
                f"a vector function cannot address {tensor!r}",
                rule="it works on UB alone.",
                fix="get the LocalTensor in the kernel, and pass it as an argument.",
            )
        if id(tensor) not in self._pointers:
            self.captured.append(tensor)
            self._pointers[id(tensor)] = self._new_slot(tensor.dtype)
        return self._pointers[id(tensor)]

    def special_pointer(self) -> Pointer:
        """The AR register, which the simulator keeps in UB."""
        if self._special is None:
            self._special = self._new_slot(uint32)
        return self._special

    def _new_slot(self, dtype: DataType) -> Pointer:
        """Its variable lives through every loop, so it takes a negative number."""
        slot = self._slots
        self._slots += 1
        return Pointer(slot, -1 - slot, dtype)

    def affine(self, value: object, name: str = "an offset") -> Affine:
        if not isinstance(value, Index):
            return Affine(whole(value, name, low=-(1 << 62)))
        if any(loop not in self.loops for loop in value.strides):
            raise KernelError(
                "argument",
                "the counter of an asc.range loop is used outside that loop, or on a later trip",
                fix="write `for i in asc.range(n)`, and use i in it. The builtin range unrolls.",
            )
        return Affine(value.constant, tuple(value.strides.get(loop, 0) for loop in self.loops))

    def scalar(self, value: object, dtype: DataType) -> Scalar:
        if isinstance(value, Symbol):
            return Scalar(self._noted(value.formula), dtype)
        if isinstance(value, Index):
            return Scalar(self.affine(value), dtype)
        # Only to refuse what the type cannot take. A float may overflow, so 0 stands in for it.
        to_element(0.0 if isinstance(value, float) and dtype.is_float() else value, dtype)
        return Scalar(self._noted(value), dtype)

    def _noted(self, value: Any) -> Any:
        """Python calls 0.0 and -0.0 equal, so each constant's exact bits go into the draft too."""
        if isinstance(value, Formula):
            if value.function is None:
                return value
            return Formula(value.function, tuple(map(self._noted, value.operands)))
        key = exact(value)
        self.body.append(Literal(key))
        return _nans.setdefault(key, value) if math.isnan(value) else value

    def inline(
        self, function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """One vector function calls another. As from a kernel, pointers are passed by value."""

        def own(value: object) -> object:
            if isinstance(value, LocalTensor):
                return self.pointer(value)[0].standing_for(value)
            return value

        first_item = len(self.body)
        first_number = len(self._stamps)
        positional = [own(value) for value in args]
        by_name = {name: own(value) for name, value in kwargs.items()}
        returned = function(*positional, **by_name)
        # It may also have reached the caller's pointers through a tuple or a closure.
        for variable, distance_bytes in net_advances(self.body[first_item:]).items():
            if variable < first_number:
                self.add(Advance(variable, -distance_bytes))
        return returned

    def require_depth(self, depth: int) -> None:
        if len(self.loops) > depth:
            raise KernelError(
                "argument",
                "an asc.range loop is left early, by break or return",
                places=[("loop", self.loops[-1].site)],
                rule="a hardware loop runs all its trips.",
                fix="work out the number of trips beforehand.",
            )

    def trace(self, name: str, body: Callable[[], object], fusable: bool = False) -> Program:
        tracing_token = _TRACING.set(self)
        pointer_token = AS_POINTER.set(self.pointer)
        running_token = RUNNING.set(NO_CORE)
        try:
            returned = body()
        finally:
            _TRACING.reset(tracing_token)
            AS_POINTER.reset(pointer_token)
            RUNNING.reset(running_token)
        self.require_depth(0)
        if returned is not None:
            raise KernelError("argument", f"{name} returns a value", fix="store the result to UB.")
        require_counted_down(self.body)
        program = self._program(name, fusable)
        return program if self.library else self._seen_before(program)

    def _program(self, name: str, fusable: bool) -> Program:
        variables = range(-self._slots, self._first_number)
        steps = resolve(self.body, dict.fromkeys(variables, Affine()))
        used = [(step.address.pointer, step.op) for step, _ in walk(steps) if step.address]
        reads = frozenset(slot for slot, op in used if op in (ops.LOAD, ops.GATHER))
        writes = frozenset(slot for slot, op in used if op in (ops.STORE, ops.SCATTER))
        special = None if self._special is None else self._special.slot
        moves_mask = any(step.op is ops.MOVE_MASK for step, _ in walk(steps))
        scratch = frozenset(self.scratch_pointers)
        return Program(
            name, steps, reads, writes, self.library, fusable, special, moves_mask, scratch
        )

    def _seen_before(self, program: Program) -> Program:
        places = tuple(step.site for step, _ in walk(program.body))
        if len(_seen) >= _MOST_REMEMBERED:
            _seen.clear()
        pointers = (self._slots, program.special_pointer, program.scratch_pointers)
        alike = _seen.setdefault((program.name, pointers, places), [])
        for draft, earlier in alike:
            if draft == self.body:
                return earlier
        alike.insert(0, (self.body, program))
        del alike[_MOST_ALIKE:]
        return program


def is_tracing() -> bool:
    return _TRACING.get() is not None


def tracing() -> Tracer:
    tracer = _TRACING.get()
    if tracer is None:
        raise KernelError(
            "argument",
            "registers exist only inside a vector function",
            fix="move this into a function decorated with @asc.vf.",
        )
    return tracer
