"""Follows undefined bytes into L1, through a multiply, and out of L0C.

A tile's padding is mostly undefined, and is multiplied all the same. So nothing is reported until
such a result is stored in GM.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ascendsim.check.flow import Flow
from ascendsim.check.stale import WITHIN_K, Grade, Staleness
from ascendsim.check.undefined import DEFINED, FRESH, ZERO, Origin
from ascendsim_isa.cube.fixpipe import WORD_BYTES, Fixpipe
from ascendsim_isa.cube.fractals import FRACTAL_ROWS, RESULT_ELEMENT_BYTES
from ascendsim_isa.cube.mmad import ELEMENTS_PER_SCALE, Factor, Mmad
from ascendsim_isa.cube.moves import Fill, Move
from ascendsim_isa.errors import Warn
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array, unsigned
from ascendsim_isa.grids import Grid
from ascendsim_isa.instructions import Touch, Work
from ascendsim_isa.machine import L0A, L0B, L1
from ascendsim_isa.sizes import round_up

# Only here does it matter that a byte is zero: it cancels whatever the other operand holds.
_KEEP_ZEROS = (L1, L0A, L0B)
_OPERAND_MEMORIES = (L0A, L0B)
_MAY_BE_MEANT = (Grade.LEFT_OVER, Grade.PASSED_OVER)


class CubeFlow:
    def __init__(self, flow: Flow, warn: Warn) -> None:
        self.stale = Staleness(flow.shadow)
        self._flow = flow
        self._shadow = flow.shadow
        self._warn = warn

    def follow(self, work: Work, touches: Sequence[Touch], position: int, offset: int) -> None:
        if isinstance(work, Mmad):
            self._mmad(work, touches)
        elif isinstance(work, Fixpipe):
            self._fixpipe(work, touches, position, offset)
        elif isinstance(work, Fill):
            self._fill(work, touches[0].footprint)
        else:
            assert isinstance(work, Move)
            self._move(work, touches, position, offset)

    @property
    def _codes(self) -> Array:
        """As one row of memory, for the views of a grid."""
        return self._shadow.codes[None]

    def _define_if_plain(self, touches: Sequence[Touch]) -> bool:
        """If all that is read is ordinary data, so is all that is written."""
        shadow = self._shadow
        for _, part, writes in touches:
            if writes:
                shadow.define(part)
            elif shadow.holds_undefined(part):
                return False
        return True

    @contextmanager
    def _reading(self, work: Work, touches: Sequence[Touch]) -> Iterator[None]:
        """Meanwhile, bytes that nothing has written carry a code that says where they were read."""
        shadow = self._shadow
        renamed = []
        for touch in touches:
            part = touch.footprint
            if touch.writes:
                shadow.doubt(part.start, part.end)
            elif shadow.holds_undefined(part):
                codes = shadow.codes[part.start : part.end]
                renamed.append((codes, shadow.note_first_read(codes, touch, work.site)))
        yield
        for codes, fresh in renamed:
            codes[fresh] = FRESH

    def _fill(self, fill: Fill, part: Footprint) -> None:
        self._shadow.define(part)
        if fill.pattern == 0:
            self._mark_zero(fill.target)
        self.stale.filled(fill, part)

    def _mark_zero(self, grid: Grid) -> None:
        cells = grid.view(self._codes)
        cells[...] = np.full(grid.cell_bytes, ZERO, np.uint8).view(cells.dtype)
        self._shadow.doubt(grid.start, grid.end)

    def _move(self, move: Move, touches: Sequence[Touch], position: int, offset: int) -> None:
        passed_over = []
        if move.gm:
            self.stale.wrote(move, touches[-1].footprint)
        elif move.destination.memory in _OPERAND_MEMORIES:
            # Of what it reads and of what it writes, the MX scales come last.
            passed_over = self.stale.read(touches[0].footprint)
            self.stale.wrote(move, next(part for _, part, writes in touches if writes))
        if not self._define_if_plain(touches):
            with self._reading(move, touches):
                self._carry(move)
        for codes, chosen in passed_over:
            codes[chosen] = DEFINED
        for grid in move.zeros:
            self._mark_zero(grid)
        if move.gm and move.gm.array.blank:
            self._read_blank(move, position, offset)

    def _carry(self, move: Move) -> None:
        for pair in move.pairs:
            source = pair.source.view(self._codes)
            if pair.target_buffer.memory not in _KEEP_ZEROS:
                source = source.copy()
                codes = source.view(np.uint8)
                codes[np.isin(codes, [ZERO, *self.stale.codes_of(*_MAY_BE_MEANT)])] = DEFINED
            move.carry(pair.target.view(self._codes), source)

    def _read_blank(self, move: Move, position: int, offset: int) -> None:
        gm = move.gm
        assert gm is not None
        stretches = list(self._flow.unwritten_in_gm(move, position, offset))
        if not stretches:
            return
        far = np.zeros((1, gm.reach_bytes), np.uint8)
        for distance, untouched, code in stretches:
            burst, start = divmod(distance, gm.length)
            plane, row = divmod(burst, gm.number)
            start += gm.planes[plane] + row * gm.pitch
            far[0, start : start + len(untouched)][untouched] = code
        for pair in move.pairs:
            move.carry(pair.target.view(self._codes), pair.source.view(far))
            self._shadow.doubt(pair.target.start, pair.target.end)

    def _mmad(self, mmad: Mmad, touches: Sequence[Touch]) -> None:
        shadow = self._shadow
        written = touches[-1].footprint
        passed_over = []
        for buffer, part, _ in touches:
            if buffer.memory in _OPERAND_MEMORIES:
                passed_over += self.stale.read(part)
        spoilt = None
        if any(shadow.holds_undefined(part) for _, part, writes in touches if not writes):
            spoilt = self._spoilt_results(mmad, touches)
        for codes, chosen in passed_over:
            codes[chosen] = DEFINED
        self.stale.multiplied(mmad, written)
        is_ragged = mmad.m % FRACTAL_ROWS != 0 or mmad.n % FRACTAL_ROWS != 0
        if spoilt is None and not is_ragged:
            shadow.define(written)
            return
        shadow.fill(written.start, written.end, shadow.code_of(_padding_origin(mmad)))
        if spoilt is None:
            shadow.define(mmad.result.footprint)
        else:
            _write_codes(mmad, self._codes, spoilt)

    def _spoilt_results(self, mmad: Mmad, touches: Sequence[Touch]) -> Array | None:
        """The code of each element of the result, unless all are defined."""
        operands = [touch for touch in touches if touch.buffer is not mmad.buffer]
        with self._reading(mmad, operands):
            left = self._element_codes(mmad.left, mmad.k)
            right = self._element_codes(mmad.right, mmad.k)
            start = mmad.start_bytes(self._codes)
        if self.stale.grades:
            left, right = self._without_data_kept_on_purpose(mmad, left, right)
        rows = self._row_codes(mmad, mmad.left, left, right)
        columns = self._row_codes(mmad, mmad.right, right, left)
        codes: Array = np.maximum.outer(rows, columns)
        if start is not None and start.any():
            before = _worst_of_each(start[0], RESULT_ELEMENT_BYTES)
            if (before == FRESH).any():
                before[before == FRESH] = self._shadow.code_of(_accumulator_origin(mmad))
            codes = np.where(before == DEFINED, codes, before)
        return codes if codes.any() else None

    def _without_data_kept_on_purpose(
        self, mmad: Mmad, left: Array, right: Array
    ) -> tuple[Array, Array]:
        """Old data that still fits its tile is a fault only as a K tail within a running sum.

        Whole rows of it, or K positions in a new sum, may be a window that the kernel updates.
        """
        may_be_meant = self.stale.codes_of(*_MAY_BE_MEANT)
        in_both_tails = _is_tail(left, may_be_meant) & _is_tail(right, may_be_meant)

        def without_kept(codes: Array, other: Array) -> Array:
            was_left_over = np.isin(codes, self.stale.codes_of(Grade.LEFT_OVER)).any(axis=0)
            left_over_tail = _is_tail(codes, may_be_meant) & was_left_over
            is_kept = np.isin(codes, may_be_meant)
            if mmad.accumulates:
                is_kept &= ~(left_over_tail | in_both_tails)
            else:
                self._warn_of_tail(mmad, left_over_tail & ~_is_all_zero(other))
            return np.where(is_kept, np.uint8(DEFINED), codes)

        return without_kept(left, right), without_kept(right, left)

    def _warn_of_tail(self, mmad: Mmad, tail: Array) -> None:
        positions = np.flatnonzero(tail)
        if len(positions) > 0:
            self._warn(
                f"this multiply consumes K positions {positions[0]} to {positions[-1]}, which this "
                "round never loaded: they still hold an earlier round's tile. Unless the kernel "
                f"keeps them on purpose, {WITHIN_K}",
                mmad.site,
            )

    def _element_codes(self, factor: Factor, depth: int) -> Array:
        """Row by k. A scale that is undefined spoils its elements, since it may be NaN."""
        codes: Array = factor.place.read(self._codes)[0]
        if factor.dtype.bits == 4:
            codes = codes.repeat(2, axis=1)[:, :depth]
        else:
            codes = _worst_of_each(codes, factor.dtype.sizeof())
        if factor.scales is not None:
            scales = factor.scale_codes(self._codes)[0].repeat(ELEMENTS_PER_SCALE, axis=1)
            codes = np.where(scales == DEFINED, codes, scales)
        return codes

    def _row_codes(self, mmad: Mmad, factor: Factor, own: Array, other: Array) -> Array:
        """For each row of an operand, the code that it gives its results."""
        is_undefined = (own != DEFINED) & (own != ZERO)
        if not is_undefined.any():
            return np.zeros(len(own), np.uint8)
        # Zero cancels any integer, and any old float data; but garbage may be NaN.
        is_cancelled = _is_all_zero(other)
        if not factor.dtype.is_int():
            is_cancelled = is_cancelled & np.isin(own, list(self.stale.grades))
        is_undefined &= ~is_cancelled
        codes: Array = (own * is_undefined).max(axis=1)
        positions = np.flatnonzero(is_undefined.all(axis=0))
        if len(positions) > 0:
            origin = self._shadow.origin_of(int(own[0, positions[0]]))
            codes[:] = self._shadow.code_of(_k_tail_origin(mmad, factor, positions, origin))
        return codes

    def _fixpipe(
        self, fixpipe: Fixpipe, touches: Sequence[Touch], position: int, offset: int
    ) -> None:
        shadow = self._shadow
        self.stale.drained(fixpipe)
        if fixpipe.gm:
            for buffer, part, _ in touches:
                if shadow.holds_undefined(part):
                    raise shadow.error(part, buffer, fixpipe, f"{fixpipe.gm.array.name} in GM")
            if fixpipe.gm.atomic:
                self._flow.require_written(fixpipe, position, offset)
        elif not self._define_if_plain(touches):
            with self._reading(fixpipe, touches):
                self._carry_results(fixpipe)

    def _carry_results(self, fixpipe: Fixpipe) -> None:
        codes = _worst_of_each(fixpipe.source_bytes(self._codes), RESULT_ELEMENT_BYTES)
        if fixpipe.table is not None:
            codes = np.maximum(codes, _worst_of_each(fixpipe.table_bytes(self._codes), WORD_BYTES))
        for piece, cells in fixpipe.split(codes):
            piece.target.view(self._codes)[...] = _in_every_byte(cells, piece.target.cell_bytes)


def _is_tail(codes: Array, old_codes: list[int]) -> Array:
    """For each K position, whether an operand has old data there, and no row of it has new data."""
    return np.asarray(np.isin(codes, old_codes).any(axis=0) & (codes != DEFINED).all(axis=0))


def _is_all_zero(codes: Array) -> Array:
    """For each K position, whether every row of an operand that holds data has a zero there."""
    return np.asarray((codes == ZERO).any(axis=0) & (codes != DEFINED).all(axis=0))


def _worst_of_each(codes: Array, size_bytes: int) -> Array:
    """One code for each element, from those of its bytes. It is ZERO only if all of them are."""
    worst = codes[..., ::size_bytes].copy()
    for byte in range(1, size_bytes):
        other = codes[..., byte::size_bytes]
        is_worse = (worst == ZERO) | ((worst == DEFINED) & (other != ZERO))
        np.copyto(worst, other, where=is_worse)
    return worst


def _in_every_byte(codes: Array, size_bytes: int) -> Array:
    ones = np.ones(size_bytes, np.uint8).view(unsigned(size_bytes))
    return np.asarray(codes * ones)


def _write_codes(mmad: Mmad, memory: Array, codes: Array) -> None:
    """Leaves the padding of the last strip as it is."""
    place = mmad.result
    cells = place.grid.view(memory)
    rows = cells.copy()
    rows.view(np.uint32)[0, :, : mmad.n] = _in_every_byte(codes, RESULT_ELEMENT_BYTES)
    cells[...] = rows


def _padding_origin(mmad: Mmad) -> Origin:
    return Origin(
        f"they lie beyond the {mmad.m} rows and {mmad.n} columns of the multiply, in the padding "
        "of its fractals",
        f"give fixpipe an m_size and n_size of at most those, and a src_stride of "
        f"{round_up(mmad.m, FRACTAL_ROWS)}: mmad's m, rounded up to 16.",
        (("multiplied", mmad.site),),
    )


def _accumulator_origin(mmad: Mmad) -> Origin:
    return Origin(
        "this multiply adds to L0C, and nothing has written L0C there",
        "start each sum afresh: give its first K step cmatrix_init_val=True, or a bias.",
        (("accumulated", mmad.site),),
    )


def _k_tail_origin(mmad: Mmad, factor: Factor, positions: Array, source: Origin) -> Origin:
    span = f"K positions {positions[0]} to {positions[-1]}"
    fix = WITHIN_K
    if len(positions) == mmad.k:
        fix = f"check that every K step loads its operand, to that place. Or {WITHIN_K}"
    elif mmad.is_gemv and factor is mmad.left:
        fix = f"if this one row lies in fractals, give disable_gemv=True. If not, {WITHIN_K}"
    operand = f"{factor.buffer.name} in {factor.buffer.memory.name}"
    return Origin(
        f"the multiply, with k = {mmad.k}, consumes {span} of {operand}, which this round "
        f"never loaded ({source.cause})",
        fix,
        (*source.places, ("multiplied", mmad.site)),
    )
