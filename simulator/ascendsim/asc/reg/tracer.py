"""Records the body of a vector function as a Program."""

import dis
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any

from ascendsim.asc.arguments import UINT16_MAX, whole
from ascendsim.asc.reg.fingerprint import Fingerprint
from ascendsim.asc.reg.inductions import Advance, Draft, DraftLoop, Start, Use, resolve
from ascendsim.asc.reg.symbols import Index, Symbol
from ascendsim.asc.tensors import AS_POINTER, LocalTensor, first_element
from ascendsim.execute.core import RUNNING
from ascendsim_isa import ops
from ascendsim_isa.dtypes import DataType, as_dtype, to_element
from ascendsim_isa.errors import KernelError
from ascendsim_isa.program import Address, Affine, Op, Program, Register, Scalar, Step, walk
from ascendsim_isa.source import Site, here

_DEEPEST_LOOPS = 4
MOST_TRIPS = 1 << 20
MOST_STEPS = 50_000

_TRACING: ContextVar["Tracer | None"] = ContextVar("tracing", default=None)


class Pointer:
    """A UB tensor as a vector function sees it. Post-updates move it, as they would in C++."""

    def __init__(self, slot: int, variable: int, dtype: DataType) -> None:
        self.slot, self.variable, self.dtype = slot, variable, dtype

    def __getitem__(self, key: Any) -> "Pointer":
        return self.plus_bytes(self.in_bytes(first_element(key)))

    def __add__(self, elements: Any) -> "Pointer":
        return self[elements]

    def in_bytes(self, elements: Any) -> Any:
        size = (
            elements
            if isinstance(elements, Index)
            else whole(elements, "an offset", low=-(1 << 31))
        ) * self.dtype.bits
        if (size.constant if isinstance(size, Index) else size) % 8:
            raise KernelError("alignment", f"this offset splits a byte of {self.dtype}")
        return size // 8

    def plus_bytes(self, distance: Any) -> "Pointer":
        tracer = tracing()
        moved = Pointer(self.slot, tracer.number(), self.dtype)
        tracer.add(Start(moved.variable, tracer.affine(distance), self.variable))
        return moved

    def get_phy_addr(self, offset: Any = 0) -> "Pointer":
        return self[offset]

    def reinterpret_cast(self, dtype: DataType) -> "Pointer":
        same = self[0]
        same.dtype = as_dtype(dtype)
        return same

    def traced_as(self) -> Any:
        return self.slot, self.variable, self.dtype

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"inside a vector function a tensor is only a pointer, and has no {name}"
        )


class Tracer:
    def __init__(
        self, pointers: int, captured: Sequence[LocalTensor] = (), library: bool = False
    ) -> None:
        """Slots: the pointer arguments, then the captured tensors, then the AR register."""
        self._captured = {id(x): Pointer(k, k, x.dtype) for k, x in enumerate(captured, pointers)}
        self.special_slot = pointers + len(captured)
        self._next = self.special_slot + 1
        self._library = library
        self._body: list[Draft] = []
        self._loops: list[tuple[int, int, Site]] = []  # Number, trips, and where each began.
        self._steps = 0

    def number(self) -> int:
        self._next += 1
        return self._next

    @property
    def in_loop(self) -> bool:
        return any(trips > 1 for _, trips, _ in self._loops)

    def add(self, item: Draft) -> None:
        self._body.append(item)
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise KernelError(
                "capacity",
                f"a vector function unrolls to more than {MOST_STEPS} instructions",
                fix="loop with asc.range: the builtin range and while unroll.",
            )

    def step(
        self,
        op: Op,
        dsts: Any,
        srcs: Any,
        mask: Register | None = None,
        mode: Any = None,
        merging: bool = False,
        *,
        at: Any = None,
        stream: int | None = None,
    ) -> None:
        """Records an instruction; `at` is the tensor that it loads from or stores to."""
        pointer = None if at is None else self.pointer(at)
        address = None if pointer is None else Address(pointer.slot, Affine())
        step = Step(op, tuple(dsts), tuple(srcs), mask, mode, merging, address, stream, here())
        self.add(step if pointer is None else Use(pointer.variable, step))

    def advance(self, tensor: Any, elements: int) -> None:
        pointer = self.pointer(tensor)
        self.add(
            Advance(
                pointer.variable, pointer.in_bytes(whole(elements, "post_update", low=-(1 << 31)))
            )
        )

    def pointer(self, tensor: Any) -> Pointer:
        if isinstance(tensor, Pointer):
            return tensor
        if id(tensor) not in self._captured:
            raise KernelError(
                "argument",
                f"a vector function cannot address {tensor!r}",
                rule="it works on UB alone, and gets no new tensors of its own.",
                fix="get the LocalTensor in the kernel, and pass it as an argument.",
            )
        return self._captured[id(tensor)]

    def affine(self, value: Any, name: str = "an offset") -> Affine:
        if not isinstance(value, Index):
            return Affine(whole(value, name, low=-(1 << 62)))
        if value.strides.keys() - {number for number, _, _ in self._loops}:
            raise KernelError(
                "argument", "the counter of an asc.range loop is used outside that loop"
            )
        return Affine(value.constant, tuple(value.strides.get(k, 0) for k, _, _ in self._loops))

    def scalar(self, value: Any, dtype: DataType) -> Scalar:
        if isinstance(value, Symbol):
            return Scalar(value.formula, dtype)
        if isinstance(value, Index):
            return Scalar(self.affine(value), dtype)
        to_element(0.0 if isinstance(value, float) and dtype.is_float() else value, dtype)
        # One NaN object stands for all, so that two traces of a loop compare equal.
        return Scalar(math.nan if value != value else value, dtype)

    def loop(self, trips: range, unroll: int, frame: FrameType) -> Iterator[Index]:
        """Traces the body twice: if Python carries anything from trip to trip, the two differ."""
        outer, number, site = self._body, self.number(), here()
        self._loops.append((number, len(trips), site))
        depth = len(self._loops)
        if depth > _DEEPEST_LOOPS or math.prod(n for _, n, _ in self._loops) > MOST_TRIPS:
            raise KernelError(
                "capacity",
                f"asc.range loops nest {depth} deep, with "
                f"{math.prod(n for _, n, _ in self._loops)} trips",
                rule=f"hardware loops nest {_DEEPEST_LOOPS} deep; a nest may have {MOST_TRIPS} "
                "trips.",
                fix="move the outer loop into the kernel.",
            )
        traces = []
        for _ in range(min(len(trips), 1 if self._library else 2)):
            self._body, self._next = [], number
            yield Index(trips.start, {number: trips.step})
            self._require_depth(depth)
            traces.append((self._body, {} if self._library else _python_state(frame)))
        if len(traces) == 2 and traces[0] != traces[1]:
            raise _carried_state(site, traces[0][1], traces[1][1])
        self._loops.pop()
        self._body = outer
        if traces:
            outer.append(DraftLoop(len(trips), unroll, traces[0][0]))

    def _require_depth(self, depth: int) -> None:
        if len(self._loops) > depth:
            raise KernelError(
                "argument",
                "an asc.range loop is left early, by break or return",
                places=[("loop", self._loops[-1][2])],
                rule="a hardware loop runs all its trips.",
                fix="work out the number of trips beforehand.",
            )

    def trace(self, name: str, body: Callable[[], Any], fusable: bool = False) -> Program:
        tokens = _TRACING.set(self), AS_POINTER.set(self.pointer), RUNNING.set(None)
        try:
            returned = body()
        finally:
            for token in tokens:
                token.var.reset(token)  # type: ignore[arg-type]
        self._require_depth(0)
        if returned is not None:
            raise KernelError("argument", f"{name} returns a value", fix="store the result to UB.")
        steps = resolve(self._body, dict.fromkeys(range(self.special_slot + 1), Affine()))
        used = [(step.address.pointer, step.op) for step, _ in walk(steps) if step.address]
        reads = frozenset(slot for slot, op in used if op in (ops.LOAD, ops.GATHER))
        writes = frozenset(slot for slot, op in used if op in (ops.STORE, ops.SCATTER))
        special = self.special_slot if self.special_slot in reads | writes else None
        return Program(name, steps, reads, writes, self._library, fusable, special)


def _python_state(frame: FrameType) -> dict[str, Any]:
    """The variables of the frame whose loop this is; for a generator, its consumer's as well."""
    state = {name: Fingerprint(x, code=frame.f_code).key for name, x in frame.f_locals.items()}
    if frame.f_code.co_flags & inspect.CO_GENERATOR and frame.f_back:
        return {f"{frame.f_code.co_name}'s {k}": v for k, v in state.items()} | _python_state(
            frame.f_back
        )
    return state


def _carried_state(site: Site, first: dict[str, Any], second: dict[str, Any]) -> KernelError:
    changed = [name for name in second if first.get(name) != second[name]]
    return KernelError(
        "argument",
        f"Python state changes from one trip of this loop to the next{': ' * bool(changed)}"
        + ", ".join(changed),
        places=[("loop", site)],
        rule="the body of an asc.range loop is traced once, and stands for every trip.",
        fix="compute offsets from the counter (x[i * 64:]), count with reg.counter(n), and "
        "accumulate in place (reg.add(total, total, v, mask)). The builtin range unrolls.",
    )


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


class _HardwareLoop:
    def __init__(self, trips: range, unroll: int) -> None:
        self._trips, self._unroll = trips, unroll

    def __iter__(self) -> Iterator[Index]:
        frame = sys._getframe(1)
        # Under zip or list, the trips could differ in ways that no variable shows.
        if "CALL" in dis.opname[frame.f_code.co_code[frame.f_lasti]]:
            raise KernelError(
                "argument",
                "asc.range is passed to a function, such as zip, enumerate or list",
                rule="a hardware loop is a plain for statement, traced once for every trip.",
                fix="write `for i in asc.range(n)`; or use the builtin range, which unrolls.",
            )
        return tracing().loop(self._trips, self._unroll, frame)

    def traced_as(self) -> Any:
        return self._trips, self._unroll


def hardware_range(*bounds: int, unroll: int = 1) -> Any:
    """In a vector function, a hardware loop, which the compiler may `unroll`. Elsewhere, range."""
    if not is_tracing():
        return range(*(whole(bound, "a loop bound", low=-(1 << 62)) for bound in bounds))
    trips = range(*(whole(bound, "a loop bound", low=-(1 << 31)) for bound in bounds))
    whole(len(trips), "the number of trips", UINT16_MAX)
    return _HardwareLoop(trips, whole(unroll, "unroll", 64, 1))
