"""What a timing-only run still knows: the values that scalars read from the caller's arrays.

An index, a length or a group list decides which calls a kernel makes, and so its time. Such a value
is known if it comes from an array with data, directly or through copies to and within UB, or if the
kernel has put it into UB with set_value. Whatever a skipped computation or store could have changed
is opaque.

Nothing is worked out until a scalar is read, and the caller's arrays are never written.
"""

from collections import defaultdict
from collections.abc import Container, Mapping

import numpy as np

from ascendsim.execute.calls import RunnableCall, Scalars
from ascendsim.execute.opaque import BECAUSE, Opaque, Unknown
from ascendsim.host.arrays import Placeholder
from ascendsim.host.poison import PoisonFinder
from ascendsim.host.skipped_stores import SkippedStores
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import MASK
from ascendsim_isa.grid_copies import GridCopy
from ascendsim_isa.instructions import GmSide, Operand, ScalarAccess, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import GmArray
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Track
from ascendsim_isa.transfers import Copy
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Register, walk

# The mark of a byte of UB is this, or the Unknown that says why not.
_KNOWN = 255


class KnownGm:
    """Which bytes of a launch's arrays hold what they would hold in a run with values."""

    def __init__(
        self,
        arguments: Mapping[str, object],
        written_regions: Container[int],
        earlier: SkippedStores,
    ) -> None:
        self._arguments = arguments
        self._written_regions = written_regions
        self._earlier = earlier
        self._whole_arrays: dict[str, Unknown | None] = {}
        self._finders: dict[GmArray, PoisonFinder] = {}
        self._stored: defaultdict[int, Intervals] = defaultdict(Intervals)  # By region.
        self._effects_seen: dict[Track, int] = {}  # Of the tracks that may have further stores.
        self._ended: list[Track] = []

    def add(self, track: Track) -> None:
        self._effects_seen[track] = 0

    def retire(self, track: Track) -> None:
        self._ended.append(track)

    def doubt(self, side: GmSide, offset: int, reader: Track, effect: int) -> Unknown | None:
        """Why the bytes that a track reads, at that one of its effects, are not known."""
        array = side.array
        if array.name not in self._whole_arrays:
            self._whole_arrays[array.name] = self._doubt_at_launch(array)
        doubt = self._whole_arrays[array.name]
        if doubt is not None:
            return doubt
        end = offset + side.reach_bytes
        if array.region in self._written_regions:
            self._see_stores(reader, effect)
            if self._stored[array.region].meets(array.address + offset, array.address + end):
                return Unknown.STORED
        if array.blank and self._holds_poison(array, offset, end):
            return Unknown.UNWRITTEN
        return None

    def _doubt_at_launch(self, array: GmArray) -> Unknown | None:
        argument = self._arguments[array.name]
        if not isinstance(argument, Placeholder):
            return Unknown.STORED_EARLIER if argument in self._earlier else None
        if argument.make_contents is None:
            return Unknown.PLACEHOLDER
        array.data = argument.make_contents().reshape(-1).view(np.uint8)
        return None

    def _see_stores(self, reader: Track, effect: int) -> None:
        for track, seen in self._effects_seen.items():
            last = effect if track is reader else track.effects_so_far
            for number in track.tape.effects[seen:last]:
                side = track.tape.works[number].gm
                if side and side.writes:
                    start = side.array.address + track.operands[number]
                    self._stored[side.array.region].add(start, start + side.reach_bytes)
            self._effects_seen[track] = max(seen, last)
        while self._ended:
            del self._effects_seen[self._ended.pop()]

    def _holds_poison(self, array: GmArray, start: int, end: int) -> bool:
        """Whether some of these bytes are still as `ascendsim.empty` made them."""
        if array not in self._finders:
            self._finders[array] = PoisonFinder(array, lambda: array.blank)
        for low, high in array.blank:
            low = max(low, start)
            high = min(high, end)
            if low < high and self._finders[array].untouched(low, high).any():
                return True
        return False


def _no_warning(_text: str, _site: Site) -> None:
    """A load has nothing to warn of."""


def _may_write(work: Work) -> list[Footprint]:
    is_exact = isinstance(work, Copy | GridCopy)
    if isinstance(work, RunnableCall):
        is_exact = work.binding.plain and not work.binding.observable
    if is_exact:
        return [part for _, part, writes in work.touches if writes]
    # The data may decide where it stores, so that may be anywhere in the tensors that it writes.
    return [Footprint(start, end) for start, end, writes in work.extents if writes]


def _only_moves_bytes(call: RunnableCall) -> bool:
    """Such as a copy within UB, which runs on the vector unit."""
    if not call.binding.plain or call.binding.observable:
        return False
    for step, _ in walk(call.program.body):
        if step.op in (ops.CREATE_MASK, ops.UPDATE_MASK):
            continue
        if step.op not in (ops.LOAD, ops.STORE):
            return False
        # A mask is loaded and stored bit by bit, and marks are for whole bytes.
        if any(isinstance(x, Register) and x.dtype is MASK for x in (*step.dsts, *step.srcs)):
            return False
    return True


class KnownScalars:
    """One block's. It follows the block's work only as far as the last scalar that was read."""

    def __init__(self, track: Track, gm: KnownGm, local_bytes: int) -> None:
        self._track = track
        self._gm = gm
        self._memories = Memories(np.zeros((1, local_bytes), np.uint8), _no_warning)
        self._bytes = self._memories.local[0]
        self._marks = np.zeros(local_bytes, np.uint8)
        self._marks_as_memory = Memories(self._marks[None], _no_warning)
        self._is_a_move: dict[RunnableCall, bool] = {}
        self._followed = 0
        self._written_by: dict[Work, list[Footprint]] = {}

    def read(self, access: ScalarAccess, offset: int | None) -> object:
        """The element that has just been asked for, or an Opaque."""
        if access.local:
            self._catch_up()
            part = access.local.footprint
            mark = min(self._marks[part.start : part.end].tobytes())
            if mark != _KNOWN:
                return BECAUSE[mark]
            return self._bytes[part.start : part.end].view(access.dtype.storage)[0]
        assert access.gm is not None and offset is not None
        doubt = self._gm.doubt(access.gm, offset, self._track, self._track.effects_so_far)
        if doubt is not None:
            return BECAUSE[doubt]
        data = access.gm.array.data
        assert data is not None
        return data[offset : offset + access.gm.length].view(access.dtype.storage)[0]

    def _catch_up(self) -> None:
        track = self._track
        for effect in range(self._followed, track.effects_so_far):
            number = track.tape.effects[effect]
            work = track.tape.works[number]
            if isinstance(work, ScalarAccess):
                if work.writes and work.local:
                    self._set(work, work.local.footprint, track.operands[number])
            elif isinstance(work, Copy | GridCopy) and not work.gm.writes:
                self._load(work, track.operands[number], effect)
            elif isinstance(work, RunnableCall):
                self._call(work, track.operands[number])
            else:
                self._mark(work, Unknown.COMPUTED)
            self._followed = effect + 1

    def _call(self, call: RunnableCall, scalars: Scalars) -> None:
        if call not in self._is_a_move:
            self._is_a_move[call] = _only_moves_bytes(call)
        if self._is_a_move[call] and not scalars:
            call.apply(self._memories, [scalars])
            call.apply(self._marks_as_memory, [scalars])  # Each mark goes where its byte goes.
        else:
            self._mark(call, Unknown.COMPUTED)

    def _set(self, access: ScalarAccess, part: Footprint, value: Operand) -> None:
        if isinstance(value, Opaque):
            self._marks[part.start : part.end] = value.why
        else:
            self._bytes[part.start : part.end].view(access.dtype.storage)[0] = value
            self._marks[part.start : part.end] = _KNOWN

    def _load(self, copy: Copy | GridCopy, offset: int, effect: int) -> None:
        doubt = self._gm.doubt(copy.gm, offset, self._track, effect)
        if doubt is not None:
            self._mark(copy, doubt)
            return
        copy.apply(self._memories, [offset])
        self._mark(copy, _KNOWN)
        # The value to pad with may itself have been opaque, which the instruction does not tell.
        marks = self._marks[None]
        if isinstance(copy, GridCopy):
            for margin in copy.margins:
                margin.cells.view(marks)[..., None].view(np.uint8)[...] = Unknown.PADDING
        elif copy.padding:
            before, _, after = copy.padding_parts(marks)
            before[...] = Unknown.PADDING
            after[...] = Unknown.PADDING

    def _mark(self, work: Work, mark: int) -> None:
        if work not in self._written_by:
            self._written_by[work] = _may_write(work)
        for part in self._written_by[work]:
            marks = self._marks[part.start : part.end]
            if part.used is None:
                marks.fill(mark)
            else:
                marks[part.used] = mark
