"""The checks of one core. Each pipe has a vector clock, so races are found from order alone."""

import numpy as np

from ascendsim.check.global_memory import GlobalChecker, GmAccess
from ascendsim.check.hazards import require_ordered
from ascendsim.check.history import Entry, History
from ascendsim.check.messages import pipe_race
from ascendsim.check.scalar_cache import ScalarCaches
from ascendsim.check.undefined import DEFINED, Origin, Shadow, UndefinedScalar
from ascendsim.execute.core import Core, Effect
from ascendsim.execute.dma import padded_rows
from ascendsim.execute.vector.binding import bind
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint, strided
from ascendsim_isa.instructions import (
    MTE2,
    PIPES,
    Barrier,
    Buffer,
    Copy,
    GmArray,
    Instruction,
    S,
    ScalarAccess,
    Signal,
    V,
    VectorCall,
    Wait,
    Work,
)

_IN_ORDER = (S, V)  # They finish one thing before the next; DMA pipes do not.


class CoreChecker:
    """`_clocks[p][q]` counts the work of pipe q that is known to end before p's next starts.

    Clocks are never changed in place, so an instruction can keep the one that it started with.
    """

    def __init__(self, core: Core, gm: GlobalChecker, caches: ScalarCaches) -> None:
        self._core, self._gm, self._caches = core, gm, caches
        self._clocks = [[0] * len(PIPES) for _ in PIPES]
        self._ticks = [0] * len(PIPES)
        self._ub: History[Work] = History()
        self._shadow = Shadow(core.physical_bytes, core.stream) if core.values else None
        if core.values:
            self._values = core.values
        gm.streams[core.index] = core.stream

    def effects(self) -> list[Effect | None]:
        """What to do with each kind of instruction."""
        work: list[Effect | None] = [self._copy, self._vector, self._scalar]
        return [self._signal, self._wait, *work, self._barrier, self._barrier]

    def _completed(self, pipe: int) -> list[int]:
        clock = self._clocks[pipe].copy()
        clock[pipe] = self._ticks[pipe]
        return clock

    def _signal(self, signal: Signal) -> None:
        pipe = signal.pipe
        signal.clock = clock = self._clocks[pipe].copy()
        clock[pipe] = self._ticks[pipe]

    def _barrier(self, barrier: Barrier) -> None:
        self._clocks[barrier.pipe] = self._completed(barrier.pipe)

    def inherit(self, pipe: int, clock: list[int]) -> None:
        (a, b, c, d), (e, f, g, h) = self._clocks[pipe], clock
        self._clocks[pipe] = [
            a if a > e else e,
            b if b > f else f,
            c if c > g else g,
            d if d > h else h,
        ]

    def _wait(self, wait: Wait) -> None:
        signal = wait.signal
        if signal is not None:
            if type(signal) is Signal:
                clock = signal.clock
            else:
                assert isinstance(signal, Work)
                clock = signal.clock.copy()
                clock[signal.pipe] = signal.tick
            self.inherit(wait.pipe, clock)
            if wait.pipe == S:
                self._core.pass_on(self._clocks[S])
        if wait.name == "alloc_tensor" and self._shadow:
            buffer = wait.subject
            self._shadow.renew(buffer)

    def _begin(self, work: Work) -> None:
        pipe = work.pipe
        work.clock = self._completed(pipe) if pipe in _IN_ORDER else self._clocks[pipe]
        work.tick = self._ticks[pipe] = self._ticks[pipe] + 1

    def _touch(self, work: Work, part: Footprint, writes: bool, buffer: Buffer) -> None:
        near = self._ub.add(part, writes, work.pipe, work)
        for _, _, other in near:
            if work.clock[other.pipe] < other.tick and other is not work:
                return self._examine(work, part, writes, buffer, near)
        return None

    def _examine(
        self, work: Work, part: Footprint, writes: bool, buffer: Buffer, near: list[Entry[Work]]
    ) -> None:
        """The latest access is the one to name: a sync with it often orders the others too."""
        for theirs, wrote, other in reversed(near):
            unordered = work.clock[other.pipe] < other.tick and other is not work
            if unordered and (shared := part.shared(theirs)):
                span = shared.start - buffer.address, shared.end - buffer.address
                raise pipe_race(other, wrote, work, writes, buffer.name, span, self._core.stream)

    def _log(self, access: GmAccess) -> None:
        self._gm.log.append(access)
        if self._caches.in_use or access.instruction.pipe == S:
            self._caches.note(access)

    def _copy(self, copy: Copy) -> None:
        self._begin(copy)
        loads, array, shadow = copy.pipe == MTE2, copy.array, self._shadow
        part = strided(copy.address, *padded_rows(copy))
        self._touch(copy, part, loads, copy.buffer)
        number, length, pitch, _ = copy.bursts
        if pitch == length:
            number, length = 1, number * length
        start, core = array.address + copy.offset, self._core.index
        access = GmAccess(start, number, length, pitch, not loads, core, array, copy, copy.atomic)
        if shadow:
            if loads:
                shadow.define(part)
                if copy.padding and copy.padding.value is None:
                    shadow.mark_padding(copy)
            elif shadow.holds_undefined(part):
                raise shadow.error(part, copy.buffer, copy, f"{array.name} in GM")
            if array.blank and (loads or copy.atomic):
                self._read_blank(copy, shadow, access)
            self._values.copy(copy)
        self._log(access)

    def _read_blank(self, copy: Copy, shadow: Shadow, access: GmAccess) -> None:
        number, length, gm_pitch, ub_pitch = copy.bursts
        for burst in range(number):
            offset = copy.offset + burst * gm_pitch
            for start, untouched in self._gm.unwritten(copy.array, offset, offset + length):
                origin = _blank_origin(copy.array, copy)
                if copy.atomic:
                    self._log(access)
                    raise UndefinedScalar(origin).reaching("an atomic", copy.site, "undefined GM")
                left = copy.padding.left_bytes if copy.padding else 0
                at = copy.address + burst * ub_pitch + left + start - offset
                shadow.codes[at : at + len(untouched)][untouched] = shadow.code_of(origin)
                shadow.doubt(at, at + len(untouched))

    def _vector(self, call: VectorCall) -> None:
        self._begin(call)
        binding, shadow, buffers = bind(call, self._core.physical_bytes), self._shadow, call.buffers
        for pointer, part, writes in binding.touches:
            self._touch(call, part, writes, buffers[pointer])
        visits = {}
        if shadow:
            clean = binding.plain and not (
                call.scalars and UndefinedScalar in map(type, call.scalars)
            )
            # Reads come first in the list.
            for _, part, writes in binding.touches if clean else ():
                if writes:
                    shadow.define(part)
                elif shadow.holds_undefined(part):
                    clean = False
                    break
            visits = self._values.call(call, binding, None if clean else shadow.watching(call))
        else:
            for pointer, part, writes in binding.possible_stores:
                self._touch(call, part, writes, buffers[pointer])
        for visited in visits.values():
            used = visited.footprint(call)
            if used:
                self._touch(call, used, visited.reach.writes, buffers[visited.reach.pointer])
        if not binding.checked.hazard_free:
            require_ordered(call, binding.checked, visits)

    def _scalar(self, access: ScalarAccess) -> None:
        self._begin(access)
        place, shadow, size = access.place, self._shadow, access.dtype.sizeof()
        stored, start = access.value, access.address
        if isinstance(place, GmArray):
            if isinstance(stored, UndefinedScalar):
                raise stored.reaching(f"{place.name} in GM", access.site)
            core, address = self._core.index, place.address + start
            self._core.access_scalar(access)
            reads_blank = place.blank and shadow and not access.writes
            if reads_blank and any(self._gm.unwritten(place, start, start + size)):
                access.value = UndefinedScalar(_blank_origin(place, access))
            self._log(GmAccess(address, 1, size, 0, access.writes, core, place, access, None))
            return
        part = Footprint(start, start + size)
        self._touch(access, part, access.writes, place)
        self._core.access_scalar(access)
        if shadow and access.writes:
            code = shadow.code_of(stored.origin) if isinstance(stored, UndefinedScalar) else DEFINED
            shadow.fill(start, start + size, code)
        elif shadow and shadow.holds_undefined(part):
            access.value = UndefinedScalar(shadow.on_reading(start, size, place, access.site))

    def flush_cache(self, array: GmArray | None, offset: int) -> None:
        self._caches.flush(self._core.index, array, offset)

    def is_defined(self, address: int, count: int, size_bytes: int) -> Array:
        assert self._shadow is not None
        codes = self._shadow.codes[address : address + count * size_bytes]
        return np.asarray(~codes.reshape(count, size_bytes).any(axis=1))


def _blank_origin(array: GmArray, read: Instruction) -> Origin:
    cause = f"{array.name} came from ascendsim.empty, and nothing has written that part of it"
    fix = (
        "check the offset and length of this read, and that the kernel or the host writes that "
        "part first. Pass np.zeros only for a sum that is meant to start from zero."
    )
    return Origin(cause, fix, (("loaded", read.site),))


def require_tidy(core: Core) -> None:
    """A kernel ends with every flag clear and every queue buffer returned."""
    for flag, sets in core.sets.items():
        if sets:
            raise KernelError(
                "sync",
                f"flag {flag.name} is still set when the kernel ends",
                places=[("set", sets[0].site)],
                rule="flags outlive the kernel, so the next one would pass its wait too early.",
                fix="add the matching wait_flag after the loop.",
            )
    if core.held:
        raise KernelError(
            "queue",
            f"{', '.join(buffer.name for buffer in core.held)} never went back to the queue",
            places=[(f"{buffer.name} allocated", site) for buffer, (_, site) in core.held.items()],
            rule="every alloc_tensor is matched by a free_tensor.",
            fix="call free_tensor after the last use, on every path.",
        )
