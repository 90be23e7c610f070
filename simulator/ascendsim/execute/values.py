"""The contents of the cores' memories and of GM, brought up to date in batches.

Work is computed, in the order in which it took effect, only when something needs a value. Cores
that never look at one, and that share a tape, are computed several at a time: in a kernel without
races, the order among cores cannot matter.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ascendsim.execute.calls import RunnableCall, Scalars
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.planner import POISON_BYTE
from ascendsim.execute.vector.tasks import Visits, Watcher
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Extent, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Tape, Track

# Cores go together while each intermediate stays this small, and so in the host's cache.
_WIDEST_ARRAY_BYTES = 1 << 21
_MOST_CORES_TOGETHER = 64
# Planning for several cores takes about as long as this many calls for one.
CALLS_BEFORE_LOCKSTEP = 100
_WORKS_PER_CALL = 3  # Roughly: a load, a call and a store.
# The process may then keep twice this: room for the intermediates of one batch.
_LARGE_BLOCK_BYTES = 4 * _WIDEST_ARRAY_BYTES


def _compute(tracks: Sequence[Track], memories: Memories, first: int, last: int) -> None:
    """Effects `first` to `last` of the tracks' one tape, with a row of memory for each track."""
    tape = tracks[0].tape
    all_operands = [track.operands for track in tracks]
    common = memories.common
    is_shared = len(tracks) > 1
    written_by: dict[Work, list[Extent]] = {}
    with np.errstate(all="ignore"):
        for number in tape.effects[first:last]:
            work = tape.works[number]
            if is_shared and common:
                if work not in written_by:
                    written_by[work] = [extent for extent in work.extents if extent.writes]
                for start, end, _ in written_by[work]:
                    common.remove(start, end)
            work.apply(memories, [operands[number] for operands in all_operands])


def _cores_together(tape: Tape, cores: int) -> int:
    """A power of two, so that few different plans are made; or 1, if those would not pay."""
    widest_bytes = 1
    planning_calls = 0
    for work in dict.fromkeys(tape.works):
        widest_bytes = max(widest_bytes, work.widest_bytes)
        if not isinstance(work, RunnableCall):
            continue
        binding = work.binding
        if not binding.plain:
            return 1
        planning_calls += max(0, CALLS_BEFORE_LOCKSTEP - binding.executed.runs)
        widest_bytes = max(widest_bytes, binding.executed.analysis.widest_bytes)
    if planning_calls > len(tape.works) * cores // _WORKS_PER_CALL:
        return 1
    fitting = max(1, min(cores, _MOST_CORES_TOGETHER, _WIDEST_ARRAY_BYTES // widest_bytes))
    return 1 << (fitting.bit_length() - 1)


@functools.cache
def _stop_the_heap_from_shrinking() -> None:
    """glibc hands free memory back once it exceeds twice the largest block that was ever freed.

    Each batch would then pay page faults for the arrays that the last one has just dropped. So one
    large block is made and freed. Nothing touches it, so that costs no memory (man 3 mallopt).
    """
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)


class Crew:
    """Finished cores that have computed nothing yet, by their tape."""

    def __init__(
        self, local_bytes: int, is_checked: bool, warn: Callable[[str, Site], None]
    ) -> None:
        _stop_the_heap_from_shrinking()
        self._warn = warn
        self._local_bytes = local_bytes
        self._is_checked = is_checked
        self._tracks: dict[Tape, list[Track]] = {}

    def fresh_memory(self) -> Memories:
        """For one block."""
        return self._emptied(np.empty((1, self._local_bytes), np.uint8))

    def _emptied(self, local: Array) -> Memories:
        # With the checks on, bytes that nothing has written reach no result.
        if not self._is_checked:
            local.fill(POISON_BYTE)
        return Memories(local, self._warn)

    def join(self, track: Track) -> None:
        self._tracks.setdefault(track.tape, []).append(track)

    def settle(self) -> None:
        waiting = self._tracks
        self._tracks = {}
        # The batches take turns in one array, since each new one would cost its page faults.
        rows = np.empty((0, self._local_bytes), np.uint8)
        for tape, tracks in waiting.items():
            while tracks:
                count = _cores_together(tape, len(tracks)) if len(tracks) > 1 else 1
                if count > len(rows):
                    rows = np.empty((count, self._local_bytes), np.uint8)
                _compute(tracks[:count], self._emptied(rows[:count]), 0, len(tape.effects))
                del tracks[:count]


class Values:
    """One block's memories."""

    def __init__(self, track: Track, crew: Crew) -> None:
        self._track = track
        self._crew = crew
        self._memories: Memories | None = None
        self._computed = 0
        self.in_core_order = False  # Atomics give other bits in another order.

    def settled(self) -> Array:
        """The block's memories, once they and GM hold the effect of everything so far."""
        return self._up_to_date().local.reshape(-1)

    def every_byte(self) -> Array:
        """As `settled`, with L0C too, which only the cube's own work may otherwise look at."""
        memories = self._up_to_date()
        memories.write_held(0, memories.local.size)
        return memories.local.reshape(-1)

    def _up_to_date(self) -> Memories:
        if self._memories is None:
            self._crew.settle()
            self._memories = self._crew.fresh_memory()
        first = self._computed
        self._computed = max(first, self._track.effects_so_far)
        if first < self._computed:
            _compute([self._track], self._memories, first, self._computed)
        return self._memories

    def run_now(
        self, call: RunnableCall, scalars: Scalars, watcher: Watcher | None
    ) -> dict[Access, Visits]:
        """For the call that is taking effect. Returns where its data-dependent accesses went."""
        local = self.settled()
        self._computed += 1
        with np.errstate(all="ignore"):
            return call.binding.executed.run(call, scalars, local, watcher)

    def finish(self) -> None:
        if self._memories is None and not self.in_core_order:
            self._crew.join(self._track)
        else:
            self.settled()
