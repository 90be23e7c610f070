"""Two tensors that the kernel placed over each other, so that one loses data which it still needs.

Overlap alone is no fault: kernels reuse dead buffers, and look at one buffer through two tensors.
The fault is a tensor that reads where it wrote, after another has written there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ascendsim_isa.errors import KernelError, Warn, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Touch, Work
from ascendsim_isa.places import Buffer, variable_at
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Tape


@dataclass(eq=False)
class _Owner:
    """A buffer of a TPipe, or a claim. Claims of one name on one start are one owner."""

    number: int
    name: str
    start: int
    end: int
    whole: Buffer | None  # The TPipe's buffer that it is, or is a part of.
    is_placed: bool  # Whether the kernel chose its address or offset, which is a claim.
    seat: int
    wrote: Array | None = None  # For each byte of the core's memory.
    last_write: Site | None = None
    only_filled: bool = True  # All that it wrote is a constant.
    was_read: bool = False
    # Those that have read its data or whose data it has read: they are views of one thing.
    views: set[int] = field(default_factory=set)

    def can_clash_with(self, other: "_Owner") -> bool:
        overlap = self.start < other.end and other.start < self.end
        # A core that writes to another's memory does so through a tensor of its own.
        is_rival = other is not self and other.seat == self.seat
        return overlap and is_rival and (self.is_placed or other.is_placed)

    def contains(self, other: "_Owner") -> bool:
        return self.start <= other.start and other.end <= self.end


class Claims:
    """Costs nothing until two owners overlap. Then it goes through the tape's work so far."""

    def __init__(self, tape: Tape, local_bytes: int, warn: Warn) -> None:
        self.any_overlap = False
        self._tape = tape
        self._local_bytes = local_bytes
        self._warn = warn
        self._seen: set[Buffer] = set()
        self._unowned: list[tuple[Buffer, int]] = []  # With seats, until there is a claim.
        self._has_claims = False
        self._owner_of: dict[Buffer, _Owner] = {}
        self._by_key: dict[object, _Owner] = {}
        self._owners: list[_Owner] = []
        self._last_writer: Array | None = None  # For each byte, the number of an owner, or -1.

    def meet(self, work: Work, touches: Sequence[Touch]) -> None:
        for touch in touches:
            if touch.buffer not in self._seen:
                self._meet(touch.buffer, work.pipe.seat)

    def follow(self, work: Work, touches: Sequence[Touch]) -> None:
        """For touches that it has met."""
        if self._last_writer is not None:
            self._follow(work, touches, self._last_writer)

    def renew(self, buffer: Buffer) -> None:
        if buffer in self._owner_of:
            self._owner_of[buffer].wrote = None

    def _meet(self, buffer: Buffer, seat: int) -> None:
        self._seen.add(buffer)
        self._unowned.append((buffer, seat))
        self._has_claims = self._has_claims or buffer.claim is not None
        if not self._has_claims:
            return
        while self._unowned:
            unowned, its_seat = self._unowned.pop()
            owner = self._owner(unowned, its_seat)
            self._owner_of[unowned] = owner
            self.any_overlap = self.any_overlap or any(map(owner.can_clash_with, self._owners))
        if self.any_overlap and self._last_writer is None:
            self._start_following()

    def _owner(self, buffer: Buffer, seat: int) -> _Owner:
        claim = buffer.claim
        key: object
        whole: Buffer | None
        if claim is None:
            name = buffer.name
            start = buffer.address
            end = start + buffer.size_bytes
            whole = buffer
            key = buffer
        else:
            name = variable_at(claim.site)
            start = claim.start
            end = claim.end
            whole = claim.whole
            key = (whole or name, start, seat)
        owner = self._by_key.get(key)
        if owner is None:
            is_placed = claim is not None
            owner = _Owner(len(self._owners), name, start, end, whole, is_placed, seat)
            self._by_key[key] = owner
            self._owners.append(owner)
        owner.end = max(owner.end, end)
        if whole is not None:
            self._join_parts_and_whole(owner)
        return owner

    def _join_parts_and_whole(self, owner: _Owner) -> None:
        for other in self._owners:
            if other.whole is owner.whole and other.is_placed != owner.is_placed:
                owner.views.add(other.number)
                other.views.add(owner.number)

    def _start_following(self) -> None:
        self._last_writer = np.full(self._local_bytes, -1, np.int32)
        for number in self._tape.effects:
            earlier = self._tape.works[number]
            self._follow(earlier, earlier.touches, self._last_writer)

    def _follow(self, work: Work, touches: Sequence[Touch], last_writer: Array) -> None:
        reads = [touch for touch in touches if not touch.writes]
        for touch in reads:
            self._owner_of[touch.buffer].was_read = True
        for buffer, part, writes in touches:
            owner = self._owner_of[buffer]
            if writes:
                is_fill = not reads and work.gm is None
                self._write(owner, part, work.site, is_fill, last_writer)
            else:
                self._read(owner, part, work.site, last_writer)

    def _write(
        self, owner: _Owner, part: Footprint, site: Site, is_fill: bool, last_writer: Array
    ) -> None:
        if owner.wrote is None:
            owner.wrote = np.zeros(self._local_bytes, bool)
        # An owner that writes again has given up what it lost.
        whole = slice(owner.start, owner.end)
        owner.wrote[whole] &= last_writer[whole] == owner.number
        used = slice(None) if part.used is None else part.used
        owner.wrote[part.start : part.end][used] = True
        last_writer[part.start : part.end][used] = owner.number
        owner.last_write = site
        owner.only_filled = is_fill

    def _read(self, owner: _Owner, part: Footprint, site: Site, last_writer: Array) -> None:
        writers = last_writer[part.start : part.end]
        foreign = (writers != owner.number) & (writers >= 0)
        if part.used is not None:
            foreign &= part.used
        if not foreign.any():
            return
        for number in np.unique(writers[foreign]).tolist():
            other = self._owners[number]
            if number in owner.views or not owner.can_clash_with(other):
                continue
            if owner.wrote is not None:
                overwritten = foreign & (writers == number) & owner.wrote[part.start : part.end]
                lost = Footprint.of_bytes(part.start, overwritten)
                if lost is not None:
                    self._report(owner, other, lost, site)
            owner.views.add(number)
            other.views.add(owner.number)

    def _report(self, owner: _Owner, other: _Owner, lost: Footprint, site: Site) -> None:
        span = byte_range(lost.start - owner.start, lost.end - owner.start)
        summary = f"{other.name} overlaps {owner.name}, and overwrote {span} of it before this read"
        if owner.contains(other) and not other.contains(owner) and owner.only_filled:
            return  # A buffer is cleared, and a part of it is then filled in.
        if owner.contains(other) and not other.was_read:
            self._warn(f"{summary}. That is right only if {other.name} is a view of it.", site)
            return
        assert owner.last_write is not None and other.last_write is not None
        raise KernelError(
            "bounds",
            summary,
            places=[
                (f"{owner.name} written", owner.last_write),
                (f"{other.name} written", other.last_write),
                (f"{owner.name} read", site),
            ],
            details=[f"{x.name} lies at {byte_range(x.start, x.end)}" for x in (owner, other)],
            rule="tensors that are placed by address or offset may overlap only while one is dead.",
            fix="place each after the end of the one before, or let a TPipe do so. To look at one "
            "buffer in two ways, use t[k:] and reinterpret_cast.",
        )
