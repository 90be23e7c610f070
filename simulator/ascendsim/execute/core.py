"""One vector core: takes a kernel's instructions, and gives each its effect as soon as it may."""

from collections import defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from ascendsim.execute.allocator import Allocator
from ascendsim.execute.opaque import OPAQUE, Opaque
from ascendsim.execute.scalar_sync import ScalarSync
from ascendsim.execute.values import Crew, Values
from ascendsim.execute.vector.binding import bind
from ascendsim_isa import control
from ascendsim_isa.dtypes import Array, DataType
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import (
    COPY,
    KINDS,
    MTE2,
    MTE3,
    PIPE_NAMES,
    PIPES,
    SCALAR,
    VECTOR,
    Atomic,
    Buffer,
    GmArray,
    Instruction,
    S,
    ScalarAccess,
    Signal,
    V,
    Wait,
)
from ascendsim_isa.source import Site

# UB beyond the usable part: the device keeps spills and library scratch there.
RESERVED_UB_BYTES = 8192
_CHECKPOINT_INSTRUCTIONS = 10_000

Effect = Callable[[Any], object]


class Flag(NamedTuple):
    source: int
    target: int
    event_id: int

    @property
    def name(self) -> str:
        return f"{PIPE_NAMES[self.source]}_{PIPE_NAMES[self.target]} id {self.event_id}"


class PaddingRegister(NamedTuple):
    """The last padding value. It has no type if set_pad_value was given a Python number."""

    value: Any
    dtype: DataType | None


class Checker(Protocol):
    """What a core needs of its checks, besides their effects."""

    def inherit(self, pipe: int, clock: list[int]) -> None: ...
    def flush_cache(self, array: GmArray | None, offset: int) -> None: ...
    def is_defined(self, address: int, count: int, size_bytes: int) -> Array: ...


class Launch(Protocol):
    cores: int
    ub_bytes: int
    values: bool
    checks: bool
    auto_sync: bool
    from_pyasc: bool
    has_int32_arguments: bool
    crew: Crew

    def count_instructions(self, added: int) -> int: ...
    def rendezvous(self, core: "Core", site: Site) -> None: ...
    def warn(self, text: str, site: Site) -> None: ...


class Core:
    def __init__(self, index: int, launch: Launch) -> None:
        self.index, self.launch = index, launch
        self.checks = launch.checks
        self.stream: list[Instruction] = []
        self.allocator = Allocator(launch.ub_bytes)
        self.physical_bytes = launch.crew.size_bytes
        self.values = Values(launch.crew) if launch.values else None
        self.checker: Checker | None = None
        self.effects: list[Effect | None] = [None] * len(KINDS)
        self.effects[SCALAR] = self.access_scalar
        if values := self.values:
            self.effects[COPY] = values.copy
            self.effects[VECTOR] = lambda call: values.call(call, bind(call, self.physical_bytes))
        self.control = control.AT_LAUNCH
        self.atomic: Atomic | None = None
        self.padding_register: PaddingRegister | None = None
        self.deq_scale: float | Opaque | None = None  # None: nothing has set it.
        # What the DSL keeps between calls: the TPipe, the pad value, the vector mask, and so on.
        self.settings: dict[str, Any] = {}
        # Queue buffers that the kernel holds: their position, and where they were allocated.
        self.held: dict[Buffer, tuple[object, Site]] = {}
        self.sets: defaultdict[Flag, deque[Signal]] = defaultdict(deque)
        self._waits: defaultdict[Flag, deque[Wait]] = defaultdict(deque)
        self._scalar_sync: ScalarSync | None = None
        # Work behind a wait that cannot pass yet. Clocks in it are what the scalar pipe knew.
        self._backlog: list[deque[Instruction | list[int]]] = [deque() for _ in PIPES]
        self._parked: set[Instruction] = set()
        self._counted, self._checkpoint = 0, 0

    def reset_state(self) -> None:
        """The vendor's InitSocState."""
        kept = self.control & control.FLOAT_KEEPS_INF
        self.control = control.AT_LAUNCH & ~control.FLOAT_KEEPS_INF | kept
        self.atomic = None
        self.deq_scale = 1.0

    def issue(self, instruction: Instruction) -> None:
        self.stream.append(instruction)
        if len(self.stream) > self._checkpoint:
            self.checkpoint()
        if self._parked:
            self._park(instruction)
        elif effect := self.effects[instruction.kind]:
            effect(instruction)

    def issue_work(self, work: Instruction) -> None:
        """Issues a copy or a vector function."""
        if self._scalar_sync is not None and self._scalar_sync.must_announce(work):
            self.order(S, work.pipe, "auto_sync", work.site)
        self.issue(work)

    def issue_scalar(self, access: ScalarAccess) -> Any:
        if self.launch.auto_sync:
            self._scalar_sync = self._scalar_sync or ScalarSync(self.stream)
            for work in self._scalar_sync.awaited_by(access):
                self.issue(Wait(S, "auto_sync", access.site, None, work))
        self.issue(access)
        return access.value

    def checkpoint(self) -> None:
        allowed = self.launch.count_instructions(len(self.stream) - self._counted)
        self._counted = len(self.stream)
        self._checkpoint = self._counted + min(allowed, _CHECKPOINT_INSTRUCTIONS)

    def order(self, source: int, target: int, name: str, site: Site) -> None:
        """Later work on `target` waits for the earlier work on `source`."""
        signal = Signal(source, name, site, None)
        self.issue(signal)
        self.issue(Wait(target, name, site, None, signal))

    def drain(self, name: str, site: Site) -> None:
        """A barrier on all pipes."""
        for pipe in (MTE2, V, MTE3):
            self.order(pipe, S, name, site)
        self.order(S, S, name, site)

    def set_flag(self, flag: Flag, site: Site) -> None:
        signal, waits = Signal(flag.source, "set_flag", site, flag), self._waits[flag]
        if waits:
            waits.popleft().signal = signal
        elif self.sets[flag] and self.checks:
            raise KernelError(
                "sync",
                f"flag {flag.name} is set twice with no wait between",
                places=[("first set", self.sets[flag][0].site), ("second set", site)],
                rule="a flag is one bit; setting it again is undefined, and can hang the core.",
                fix="wait for the first set, or give each buffer its own event id.",
            )
        else:
            self.sets[flag].append(signal)
        self.issue(signal)

    def wait_flag(self, flag: Flag, site: Site) -> None:
        sets = self.sets[flag]
        wait = Wait(flag.target, "wait_flag", site, flag, sets.popleft() if sets else None)
        if wait.signal is None:
            self._waits[flag].append(wait)
            self._parked.add(wait)
        self.issue(wait)

    def release(self) -> None:
        """Frees UB now: the core and its effects refer to each other, and would wait for the GC."""
        self.values, self.checker, self.effects = None, None, []

    def finish(self) -> None:
        if self._parked:
            raise self._deadlock()
        if self.values:
            self.values.finish()

    def _park(self, instruction: Instruction) -> None:
        self._parked.add(instruction)
        self._backlog[instruction.pipe].append(instruction)
        while any([self._advance(pipe) for pipe in PIPES]):  # noqa: C419  (every pipe gets a turn)
            pass
        if self._backlog[S]:
            raise self._deadlock()

    def _advance(self, pipe: int) -> bool:
        backlog, moved = self._backlog[pipe], False
        while backlog:
            head = backlog[0]
            if isinstance(head, Wait) and self._blocked(head):
                break
            backlog.popleft()
            moved = True
            if isinstance(head, list):
                assert self.checker is not None
                self.checker.inherit(pipe, head)
                continue
            self._parked.discard(head)
            if effect := self.effects[head.kind]:
                effect(head)
        return moved

    def _blocked(self, wait: Wait) -> bool:
        return wait.signal in self._parked or (wait.signal is None and wait.name == "wait_flag")

    def pass_on(self, clock: list[int]) -> None:
        """Whatever the scalar pipe has waited for precedes all that it issues from now on."""
        assert self.checker is not None
        for pipe in (MTE2, V, MTE3):
            if self._backlog[pipe]:
                self._backlog[pipe].append(clock)
            else:
                self.checker.inherit(pipe, clock)

    def _deadlock(self) -> KernelError:
        waits = [line[0] for line in self._backlog if line and isinstance(line[0], Wait)]
        details = []
        for wait in waits:
            if isinstance(wait.subject, Flag):
                kinds = [type(x) for x in self.stream if getattr(x, "subject", 0) == wait.subject]
                counts = f"{kinds.count(Signal)} sets, {kinds.count(Wait)} waits"
                what = f"flag {wait.subject.name}: {counts}"
            else:
                assert wait.signal is not None
                what = f"{PIPE_NAMES[wait.signal.pipe]} ({wait.name}), which is blocked itself"
            details.append(f"{PIPE_NAMES[wait.pipe]} waits for {what}")
        return KernelError(
            "deadlock",
            f"{' and '.join(PIPE_NAMES[wait.pipe] for wait in waits)} can never go on",
            places=[(PIPE_NAMES[wait.pipe], wait.site) for wait in waits],
            details=details,
            rule="every wait_flag needs a set_flag of the same event and id that can run first.",
            fix="set the flags that free a buffer once before the loop, and wait for them after "
            "it.",
        )

    def access_scalar(self, access: ScalarAccess) -> None:
        if not self.values:
            access.value = OPAQUE
            return
        ub = self.values.settled()
        memory = access.place.data if isinstance(access.place, GmArray) else ub
        assert memory is not None
        cell = memory[access.address : access.address + access.dtype.sizeof()]
        if access.writes:
            cell.view(access.dtype.storage)[0] = (
                0 if isinstance(access.value, Opaque) else access.value
            )
        else:
            access.value = cell.view(access.dtype.storage)[0]


RUNNING: ContextVar[Core | None] = ContextVar("running core", default=None)


def current() -> Core:
    core = RUNNING.get()
    if core is None:
        raise KernelError(
            "argument",
            "this call belongs in the body of a kernel",
            rule="outside a launch there is no core, and a vector function has only asc.reg.",
            fix="call it from an @asc.jit function, launched as kernel[cores](...).",
        )
    return core
