"""One core, as the DSL sees it: its registers, its allocator, and a way to issue instructions."""

import functools
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, cast

from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.opaque import Opaque
from ascendsim.execute.values import Values
from ascendsim.run.allocator import Allocator, Lease
from ascendsim.run.block import Block
from ascendsim.run.context import Context
from ascendsim.run.inserted_syncs import INSERT_SYNC, GmSyncs, StartOfInsertion
from ascendsim.run.parties import counter_of
from ascendsim.run.syncs import ordering
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import control
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.groups import Pipe, Seat
from ascendsim_isa.instructions import (
    Atomic,
    Barrier,
    CrossCoreFlag,
    Instruction,
    Operand,
    Reason,
    Rendezvous,
    ScalarAccess,
    Signal,
    Wait,
    Work,
)
from ascendsim_isa.machine import S, Unit, Worker
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site


class PaddingRegister(NamedTuple):
    """The last padding value. It has no type if set_pad_value was given a Python number."""

    value: Any
    dtype: DataType | None


class CopyLoops(NamedTuple):
    """Loop mode in one direction: the outer loop, and then the inner one. Strides count bytes."""

    sizes: tuple[int, int]
    ub_strides: tuple[int, int]
    gm_strides: tuple[int, int]
    site: Site


class CubeSwitches(NamedTuple):
    hf32: bool = False
    hf32_ties_away: bool = False
    row_major: bool = False


@dataclass
class CubeRegisters:
    switches: CubeSwitches = CubeSwitches()
    # What a copy out of L0C uses in place of the parameters of fixpipe.
    quant_word: object = None
    quant_table: tuple[Buffer, int, int, DataType] | None = None  # With its start and end.
    nz2nd: tuple[int, int, int] | None = None  # The matrices, and their strides in L0C and beyond.
    # The units of L0C for which M has waited, and that it has not filled since.
    open_units: int = 0


def _new_channel(*_key: object) -> object:
    return object()


class Core:
    """`interned` is that of its seat: what a call means depends on the core that makes it."""

    def __init__(self, block: Block, seat: Seat, launch: Context) -> None:
        self.block = block
        self.issue = block.issue
        self.seat = seat
        self.launch = launch
        self.index = launch.group.core_number(block.index, seat.index)
        self.interned = launch.interned[seat.index]
        self.checks = launch.gm_checker is not None
        self.ranges = launch.space.ranges[seat.index]
        self.allocator = Allocator(self.ranges, self.interned)
        self.values = block.values

        self.control = control.AT_LAUNCH
        # The hidden mask, or the place of a call that has left something else in it.
        self.vector_mask: int | Site = control.FULL_VECTOR_MASK
        self.atomic: Atomic | None = None
        self.padding_register: PaddingRegister | None = None
        self.copy_loops: dict[bool, CopyLoops] = {}  # Those in force, by whether they are to GM.
        self.deq_scale: float | Opaque | None = None  # None: nothing has set it.
        self.tpipe: Any = None
        # The queue buffers that the kernel holds, with their position and the line that took them.
        self.held: dict[Lease, tuple[Buffer, object, Site]] = {}
        self.locks: dict[int, Wait] = {}  # The mutexes that it holds, by id.
        self.at_end: list[Instruction] = []  # What the TPipe issues when it is destroyed.

        self._operands = block.track.operands
        self._gm_syncs = GmSyncs(seat) if launch.options.insert_sync else None
        self._meets_other_blocks = False
        self._cached_regions: set[int] = set()
        if launch.gm_checker:
            self._cached_regions = launch.gm_checker.caches.regions

    @functools.cached_property
    def cube(self) -> CubeRegisters:
        return CubeRegisters()

    @functools.cached_property
    def stored_addresses(self) -> dict[int, Any]:
        """The tensors whose addresses the kernel has put into UB, by where it put them."""
        return {}

    def channel(self, *key: object) -> object:
        """This core's own channel for a key. It is quicker to look up than the key would be."""
        return self.interned[_new_channel, *key]

    def pipe_of(self, worker: Worker, call: str) -> Pipe | None:
        """None on the other kind of core, where the device drops the call."""
        if worker.kind is self.seat.kind:
            return self.seat.pipes[worker.unit]
        if not self.launch.group.seats_of(worker.kind):
            raise KernelError(
                "argument",
                f"{call} runs on a {worker.kind.title}, and this kernel is launched without one",
                rule="the kernel's type says which cores start. The device drops this call on the "
                "others, so it would do nothing.",
                fix="give a type that has one, such as @asc.jit(kernel_type=asc.KernelType."
                f"{worker.kind.name}_ONLY), or MIX_AIC_1_2 for both kinds.",
            )
        return None

    def reset_state(self) -> None:
        """The vendor's InitSocState."""
        kept = self.control & control.FLOAT_KEEPS_INF
        self.control = control.AT_LAUNCH & ~control.FLOAT_KEEPS_INF | kept
        self.vector_mask = control.FULL_VECTOR_MASK
        self.atomic = None
        self.deq_scale = 1.0

    def drop_buffers(self, site: Site) -> None:
        self.allocator.drop_all(site)
        for lease in self.held:
            lease.drop(site)

    def issue_work(self, work: Work | None, operand: Operand) -> None:
        """None stands for work of the other kind of core."""
        if work is None:
            return
        if self._gm_syncs and work.gm and not work.pipe.is_scalar:
            self._insert_syncs(work, self._gm_syncs.awaited_by(work, operand))
        self._operands.append(operand)
        self.issue(work)
        if self._cached_regions and work.gm and self.block.recorder is None:
            self._note_gm_access()

    @property
    def inserts_syncs(self) -> bool:
        return self._gm_syncs is not None

    def start_inserting_syncs(self, site: Site) -> None:
        """What the core has done so far was not followed, so all that is waited for."""
        if self._gm_syncs is None:
            self._gm_syncs = GmSyncs(self.seat)
            if self._operands:
                self.drain(INSERT_SYNC, site)
            self.issue(self.interned[StartOfInsertion, self.seat.pipes[S], INSERT_SYNC, site])

    def _insert_syncs(self, work: Work, awaited: list[Pipe]) -> None:
        for pipe in awaited:
            if pipe is work.pipe:
                self.barrier(pipe.unit, INSERT_SYNC, work.site)
            else:
                self.order(pipe.unit, work.pipe.unit, INSERT_SYNC, work.site)

    def order(self, source: Unit, target: Unit, name: str, site: Site) -> None:
        """Later work on `target` waits for the earlier work on `source`."""
        pipes = self.seat.pipes
        if source in pipes and target in pipes:
            key = (ordering, pipes[source], pipes[target], name, Reason.BARRIER, site)
            signal, wait = self.interned[key]
            self.issue(signal)
            self.issue(wait)

    def barrier(self, unit: Unit, name: str, site: Site) -> None:
        if unit in self.seat.pipes:
            self.issue(self.interned[Barrier, self.seat.pipes[unit], name, site])

    def drain(self, name: str, site: Site) -> None:
        """A barrier on all pipes."""
        for unit in self.seat.pipes:
            if unit is not S:
                self.order(unit, S, name, site)
        self.order(S, S, name, site)

    def meet(self, name: str, site: Site) -> None:
        """A barrier on all pipes of all cores, where each block is one core."""
        self.drain(name, site)
        self.issue(self.interned[Rendezvous, self.seat.pipes[S], name, site])
        if self.values:
            self.values.settled()
        self.launch.turns.meet(self.index, site)

    def set_across(self, signal: Signal, flag: CrossCoreFlag) -> None:
        self.issue(signal)
        party = self.launch.counters.parties.of_set(self.index, flag)
        self.launch.tally.set(self.index, party)
        if party.spans_blocks:
            self._meets_other_blocks = True

    def wait_across(self, wait: Wait, flag: CrossCoreFlag) -> None:
        """The other cores get their turn first, and mostly they set the flag.

        Then this core's later instructions still take effect each within its own call.
        """
        tally = self.launch.tally
        counter = counter_of(self.index, flag)
        # The last block to arrive gives way too, so that all go on in their order.
        if self._meets_other_blocks or not tally.is_up(counter):
            is_ready = functools.partial(tally.is_up, counter)
            self.launch.turns.wait_until(is_ready, self.index, wait.site, can_go_on=True)
        tally.take(counter)
        self.issue(wait)

    def load_scalar(self, access: ScalarAccess, offset: int | None) -> Any:
        """`offset` is that in GM, for an element that lies there."""
        if access.gm and self.launch.gm_checker:
            self._cached_regions.add(access.gm.array.region)
        self.issue_work(access, offset)
        if self.values is None:
            return self.block.known_scalars.read(access, offset)
        recorder = self.block.recorder
        if recorder and recorder.undefined_result is not None:
            return recorder.undefined_result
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
                self.block.go_alone()

    def finish(self) -> None:
        self.issue_last()
        self.block.ended.add(self.seat.index)
        if len(self.block.ended) == self.launch.group.size:
            self.block.finish()
        if self.checks:
            self._require_buffers_returned()
            if self.locks or self.copy_loops:
                self._require_mutexes_unlocked()
                self._warn_of_loop_mode()

    def issue_last(self) -> None:
        for instruction in self.at_end:
            self.issue(instruction)
        self.at_end = []

    def _note_gm_access(self) -> None:
        assert self.launch.gm_checker is not None
        self.launch.gm_checker.note(self.block.track, len(self._operands) - 1)

    def _warn_of_loop_mode(self) -> None:
        for loops in self.copy_loops.values():
            self.launch.warn(
                "loop mode is still on when the kernel ends, so it has repeated every later copy "
                "in that direction, and may repeat the next kernel's. Call reset_loop_mode_para.",
                loops.site,
            )

    def _require_mutexes_unlocked(self) -> None:
        if self.locks:
            mutex_id, lock = next(iter(self.locks.items()))
            raise KernelError(
                "sync",
                f"mutex {mutex_id} is still locked when the kernel ends",
                places=[("locked", lock.site)],
                rule="mutexes outlive the kernel, so the next one would hang at its first lock.",
                fix="unlock it on the same pipe, after the work that it guards.",
            )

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


class _NoCore:
    """Stands for the running core where there is none, and refuses every use."""

    def __getattr__(self, name: str) -> NoReturn:
        raise KernelError(
            "argument",
            "this call belongs in the body of a kernel",
            rule="outside a launch there is no core, and a vector function has only asc.reg.",
            fix="call it from an @asc.jit function, launched as kernel[cores](...).",
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        self.__getattr__(name)


NO_CORE = cast(Core, _NoCore())
RUNNING: ContextVar[Core] = ContextVar("running core", default=NO_CORE)
current: Callable[[], Core] = RUNNING.get
