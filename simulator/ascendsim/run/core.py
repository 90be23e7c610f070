"""One core, as the DSL sees it: its registers, its allocator, and a way to issue instructions."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.opaque import OPAQUE, Opaque
from ascendsim.execute.values import Values
from ascendsim.run.allocator import Allocator, Lease
from ascendsim.run.context import Context
from ascendsim.run.recorder import Recorder
from ascendsim.run.syncs import ordering
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import control
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.instructions import (
    Atomic,
    Barrier,
    Instruction,
    Operand,
    Reason,
    Rendezvous,
    ScalarAccess,
    Work,
)
from ascendsim_isa.machine import Pipe, S
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Track


class PaddingRegister(NamedTuple):
    """The last padding value. It has no type if set_pad_value was given a Python number."""

    value: Any
    dtype: DataType | None


class Core:
    """A core starts by following the path of an earlier one: it only compares each call with that.

    At the first call that no core has made at that point, it gets a Recorder, which goes through
    the calls so far and checks each further one as it comes. So a fault is raised at its own call.
    """

    def __init__(self, index: int, launch: Context) -> None:
        self.index = index
        self.launch = launch
        self.interned = launch.interned
        self.checks = launch.gm_checker is not None
        self.allocator = Allocator(launch.ranges, launch.interned)
        self.track = Track(index, launch.root.tape, [])
        self.values = Values(self.track, launch.crew) if launch.crew else None
        self.issue: Callable[[Instruction], None] = self._follow

        self.control = control.AT_LAUNCH
        self.atomic: Atomic | None = None
        self.padding_register: PaddingRegister | None = None
        self.deq_scale: float | Opaque | None = None  # None: nothing has set it.
        self.tpipe: Any = None
        # The queue buffers that the kernel holds, with their position and the line that took them.
        self.held: dict[Lease, tuple[Buffer, object, Site]] = {}

        self._operands = self.track.operands
        self._path = launch.root
        self._calls = launch.root.calls
        self._followed = 0
        self._recorder: Recorder | None = None
        self._cached_regions: set[int] = set()
        if launch.gm_checker:
            self._cached_regions = launch.gm_checker.caches.regions
            launch.gm_checker.add(self.track)

    def reset_state(self) -> None:
        """The vendor's InitSocState."""
        kept = self.control & control.FLOAT_KEEPS_INF
        self.control = control.AT_LAUNCH & ~control.FLOAT_KEEPS_INF | kept
        self.atomic = None
        self.deq_scale = 1.0

    def drop_buffers(self, site: Site) -> None:
        self.allocator.drop_all(site)
        for lease in self.held:
            lease.drop(site)

    def issue_work(self, work: Work, operand: Operand) -> None:
        self._operands.append(operand)
        self.issue(work)
        if self._cached_regions and work.gm and self._recorder is None:
            self._note_gm_access()

    def order(self, source: Pipe, target: Pipe, name: str, site: Site) -> None:
        """Later work on `target` waits for the earlier work on `source`."""
        signal, wait = self.interned[ordering, source, target, name, Reason.BARRIER, site]
        self.issue(signal)
        self.issue(wait)

    def barrier(self, pipe: Pipe, name: str, site: Site) -> None:
        self.issue(self.interned[Barrier, pipe, name, site])

    def drain(self, name: str, site: Site) -> None:
        """A barrier on all pipes."""
        for pipe in self.launch.kind.pipes:
            if pipe is not S:
                self.order(pipe, S, name, site)
        self.order(S, S, name, site)

    def meet(self, name: str, site: Site) -> None:
        """A barrier on all pipes of all cores."""
        self.drain(name, site)
        self.issue(self.interned[Rendezvous, S, name, site])
        if self.values:
            self.values.settled()
        self.launch.turns.meet(self.index, site)

    def load_scalar(self, access: ScalarAccess, offset: int | None) -> Any:
        """`offset` is that in GM, for an element that lies there."""
        if access.gm and self.launch.gm_checker:
            self._cached_regions.add(access.gm.array.region)
        self.issue_work(access, offset)
        if self.values is None:
            return OPAQUE
        if self._recorder and self._recorder.undefined_result is not None:
            return self._recorder.undefined_result
        return self._element(self.values, access, offset)[0]

    def store_scalar(self, access: ScalarAccess, offset: int | None, value: Any) -> None:
        if access.gm is None:
            self.expect_scalars([value])
            self.issue_work(access, value)
        else:
            if isinstance(value, UndefinedScalar):
                raise value.reaching(f"{access.gm.array.name} in GM", access.site)
            if self.launch.gm_checker:
                self._cached_regions.add(access.gm.array.region)
            self.issue_work(access, offset)
        if self.values:
            element = self._element(self.values, access, offset)
            element[0] = 0 if isinstance(value, Opaque) else value

    def _element(self, values: Values, access: ScalarAccess, offset: int | None) -> Array:
        if access.local:
            part = access.local.footprint
            return values.settled()[part.start : part.end].view(access.dtype.storage)
        assert access.gm is not None and access.gm.array.data is not None and offset is not None
        if access.gm.array.region in self.launch.written_regions:
            values.settled()
        return access.gm.array.data[offset : offset + access.gm.length].view(access.dtype.storage)

    def expect_scalars(self, scalars: Iterable[object]) -> None:
        """Before a call that takes them. A tape does not tell whether its operands are defined."""
        for scalar in scalars:
            if type(scalar) is UndefinedScalar:
                self.go_alone()

    def go_alone(self) -> Recorder:
        """For a call that needs this core's own checker. No other core will follow it from here."""
        recorder = self.recorder()
        recorder.is_shareable = False
        return recorder

    def recorder(self) -> Recorder:
        if self._recorder is None:
            self._recorder = Recorder(self.track, self.values, self.launch)
            self._recorder.catch_up(self._calls[: self._followed])
            self.issue = self._recorder.record
        return self._recorder

    def finish(self) -> None:
        if self._recorder is None:
            self._follow(None)
        else:
            self._recorder.finish()
        if self._recorder is None:
            self.launch.count_instructions(len(self.track.tape.instructions))
        if self.launch.gm_checker:
            self._require_buffers_returned()
            self.launch.gm_checker.retire(self.track)
        if self.values:
            self.values.finish()

    def release(self) -> None:
        """Frees UB now: these objects and their methods refer to each other, and would linger."""
        if self._recorder:
            vars(self._recorder).clear()
        vars(self).clear()

    def _follow(self, call: Instruction | None) -> None:
        try:
            if self._calls[self._followed] is call:
                self._followed += 1
                return
        except IndexError:
            pass
        self._branch(call)

    def _branch(self, call: Instruction | None) -> None:
        fork = (self._followed, call)
        known = self._path.branches.get(fork)
        if known is not None:
            self._path = known
            self._calls = known.calls
            self.track.tape = known.tape
            self._followed += 1
            return
        recorder = self.recorder()
        if call is None:
            recorder.finish()
        else:
            recorder.record(call)
        if len(recorder.path.calls) > self._followed:
            self._path.branches[fork] = recorder.path

    def _note_gm_access(self) -> None:
        assert self.launch.gm_checker is not None
        self.launch.gm_checker.note(self.track, len(self._operands) - 1)

    def _require_buffers_returned(self) -> None:
        if self.held:
            held = self.held.values()
            raise KernelError(
                "queue",
                f"{', '.join(buffer.name for buffer, _, _ in held)} never went back to the queue",
                places=[(f"{buffer.name} allocated", site) for buffer, _, site in held],
                rule="every alloc_tensor is matched by a free_tensor.",
                fix="call free_tensor after the last use, on every path.",
            )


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
