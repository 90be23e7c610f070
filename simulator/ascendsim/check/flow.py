"""Follows undefined bytes through copies and scalar accesses."""

from collections.abc import Iterator, Sequence

import numpy as np

from ascendsim.check.global_memory import GlobalChecker
from ascendsim.check.undefined import (
    DEFINED,
    KEEP_TO_THE_COPIED_BYTES,
    Origin,
    Shadow,
    UndefinedScalar,
)
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.grid_copies import GridCopy
from ascendsim_isa.instructions import Instruction, Operand, ScalarAccess, Touch, Work
from ascendsim_isa.places import GmArray
from ascendsim_isa.tape import Tape
from ascendsim_isa.transfers import Copy

# Runs of a copy that lie this close together in GM are looked at in one go.
_NEAR_BYTES = 1 << 14


class Flow:
    def __init__(self, shadow: Shadow, gm: GlobalChecker, tape: Tape) -> None:
        self.shadow = shadow
        # Whether a verdict so far has depended on more than the instructions.
        self.has_seen_values = False
        self._gm = gm
        self._tape = tape

    def copy(self, copy: Copy, touches: Sequence[Touch], position: int, offset: int) -> None:
        shadow = self.shadow
        for buffer, part, writes in touches:
            if writes:
                shadow.define(part)
            elif shadow.holds_undefined(part):
                raise shadow.error(part, buffer, copy, f"{copy.gm.array.name} in GM")
        if copy.padding and copy.padding.value is None:
            shadow.mark_padding(copy)
        if copy.gm.array.blank:
            self._read_blank(copy, position, offset)

    def grid_copy(
        self, copy: GridCopy, touches: Sequence[Touch], position: int, offset: int
    ) -> None:
        shadow = self.shadow
        ((buffer, part, writes),) = touches
        if writes:
            shadow.define(part)
        elif shadow.holds_undefined(part):
            raise shadow.error(part, buffer, copy, f"{copy.gm.array.name} in GM")
        far_codes = self._codes_in_gm(copy, position, offset)
        if far_codes is not None:
            local_codes = shadow.codes[None]
            copy.near.view(local_codes)[...] = copy.far.view(far_codes)
            if copy.filler is None:
                copy.pad(local_codes, None)
            shadow.doubt(part.start, part.end)
        if copy.margins and not copy.margins_are_defined:
            code = shadow.code_of(_padding_origin(copy))
            copy.pad(shadow.codes[None], bytes([code]) * copy.margins[0].cells.cell_bytes)
            shadow.doubt(part.start, part.end)

    def _codes_in_gm(self, copy: GridCopy, position: int, offset: int) -> Array | None:
        """A code for each byte within its reach, if it may read some that nothing has written."""
        gm = copy.gm
        if gm.atomic:
            self.require_written(copy, position, offset)
        if gm.writes or not gm.array.blank:
            return None
        self.has_seen_values = True
        if not self._gm.has_unwritten(gm.array, offset, offset + gm.reach_bytes):
            return None
        starts = np.sort(np.add.outer(gm.planes, gm.pitch * np.arange(gm.number)), axis=None)
        breaks = np.flatnonzero(np.diff(starts) > gm.length + _NEAR_BYTES)
        lows = offset + starts[np.append(0, breaks + 1)]
        highs = offset + starts[np.append(breaks, -1)] + gm.length
        codes = None
        for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
            for start, untouched in self._gm.unwritten(gm.array, low, high):
                if codes is None:
                    codes = np.zeros((1, gm.reach_bytes), np.uint8)
                code = self.shadow.code_of(_blank_origin(gm.array, copy))
                codes[0, start - offset :][: len(untouched)][untouched] = code
        return codes

    def require_written(self, atomic: Work, position: int, offset: int) -> None:
        """An atomic combines with what is there. The search raises at the first unwritten byte."""
        next(self.unwritten_in_gm(atomic, position, offset), None)

    def _read_blank(self, copy: Copy, position: int, offset: int) -> None:
        shadow = self.shadow
        first = copy.address + (copy.padding.left_bytes if copy.padding else 0)
        for distance, untouched, code in self.unwritten_in_gm(copy, position, offset):
            burst, start = divmod(distance, copy.gm.length)
            near = first + burst * copy.pitch + start
            shadow.codes[near : near + len(untouched)][untouched] = code
            shadow.doubt(near, near + len(untouched))

    def unwritten_in_gm(
        self, work: Work, position: int, offset: int
    ) -> Iterator[tuple[int, Array, int]]:
        """Stretches of a blank array that it reads, and that nothing has written.

        Each comes with its place among the bytes read, which of its bytes those are, and a code.
        """
        gm = work.gm
        assert gm is not None
        if not gm.array.blank or (gm.writes and not gm.atomic):
            return
        self.has_seen_values = True
        if not self._gm.has_unwritten(gm.array, offset, offset + gm.reach_bytes):
            return
        bursts = [plane + row * gm.pitch for plane in gm.planes for row in range(gm.number)]
        for burst, distance in enumerate(bursts):
            far = offset + distance
            for start, untouched in self._gm.unwritten(gm.array, far, far + gm.length):
                origin = _blank_origin(gm.array, work)
                if gm.atomic:
                    # It counts as done, so that a race with whoever fills those bytes is found.
                    self._tape.effects.append(self._tape.work_positions.index(position))
                    raise UndefinedScalar(origin).reaching("an atomic", work.site, "undefined GM")
                yield burst * gm.length + start - far, untouched, self.shadow.code_of(origin)

    def scalar(self, access: ScalarAccess, operand: Operand) -> UndefinedScalar | None:
        """Returns what is read, if that is undefined."""
        shadow = self.shadow
        if access.gm:
            array = access.gm.array
            if access.writes or not array.blank:
                return None
            self.has_seen_values = True
            if any(self._gm.unwritten(array, operand, operand + access.gm.length)):
                return UndefinedScalar(_blank_origin(array, access))
            return None
        ((buffer, part, writes),) = access.touches
        if writes:
            is_undefined = isinstance(operand, UndefinedScalar)
            code = shadow.code_of(operand.origin) if is_undefined else DEFINED
            shadow.fill(part.start, part.end, code)
        elif shadow.holds_undefined(part):
            self.has_seen_values = True
            size_bytes = part.end - part.start
            return UndefinedScalar(shadow.on_reading(part.start, size_bytes, buffer, access.site))
        return None


def _blank_origin(array: GmArray, read: Instruction) -> Origin:
    cause = f"{array.name} came from ascendsim.empty, and nothing has written that part of it"
    fix = (
        "check the offset and length of this read, and that the kernel or the host writes that "
        "part first. Pass np.zeros only for a sum that is meant to start from zero."
    )
    return Origin(cause, fix, (("loaded", read.site),))


def _padding_origin(copy: GridCopy) -> Origin:
    cause = f"they are padding, which holds no data: each burst has {copy.near.cell_bytes} bytes"
    return Origin(cause, KEEP_TO_THE_COPIED_BYTES, (("padded", copy.site),))
