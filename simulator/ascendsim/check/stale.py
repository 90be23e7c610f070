"""Data that an earlier round left in the cube's memories, and that this round did not replace.

Kernels also keep data there on purpose: a resident operand, or a window of which they replace a
part. So each stale byte has a grade, which says how sure it is that the kernel forgot it.
"""

from dataclasses import dataclass
from enum import Enum, auto

from ascendsim.check.undefined import DEFINED, SHARED_CODE, Origin, Shadow
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.cube.moves import Fill, Move
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Work
from ascendsim_isa.intervals import Intervals

WITHIN_K = (
    "give mmad only the k that was loaded; it ignores whatever lies beyond. Or fill the tail of "
    "both operands with zeros (asc.fill), in every slot and on every round that has a tail."
)


class Grade(Enum):
    MEANINGLESS = auto()  # A smaller tile with another layout has replaced the rest.
    LEFT_OVER = auto()  # A smaller tile with the same layout has.
    PASSED_OVER = auto()  # Its neighbours have been replaced since it was last read.


_CAUSES = {
    Grade.MEANINGLESS: "this round's copy is smaller and has another pitch, and they still hold "
    "the tile of an earlier round",
    Grade.LEFT_OVER: "this round's copy is smaller, and they still hold the tile of an earlier "
    "round",
    Grade.PASSED_OVER: "this round's copies leave them out, and they still hold the tile of an "
    "earlier round",
}


@dataclass(eq=False, slots=True)
class _Tile:
    """What a copy to L1, or a load to L0A or L0B, has written."""

    copy: Work
    part: Footprint
    was_read: bool = False


class Staleness:
    def __init__(self, shadow: Shadow) -> None:
        self.grades: dict[int, Grade] = {}  # By the code of the bytes.
        self._shadow = shadow
        self._tiles: dict[int, _Tile] = {}  # The last at each start, and the latest last.
        self._products: dict[int, Mmad] = {}  # In L0C, the last at each start.
        self._drained = Intervals()

    def codes_of(self, *grades: Grade) -> list[int]:
        return [code for code, grade in self.grades.items() if grade in grades]

    def wrote(self, copy: Work, part: Footprint) -> None:
        """A slot that is refilled only in part keeps the rest of its last tile."""
        earlier = self._tiles.pop(part.start, None)
        is_new_shape = earlier is not None and earlier.copy is not copy
        if earlier and is_new_shape and _is_next_round(earlier, copy):
            rest = self._still_there(earlier.part, [part])
            if rest is not None:
                has_same_layout = _strides(earlier.copy) == _strides(copy)
                grade = Grade.LEFT_OVER if has_same_layout else Grade.MEANINGLESS
                self._mark(rest, self._code(grade, earlier.copy, copy))
        self._tiles[part.start] = _Tile(copy, part)

    def _still_there(self, old: Footprint, newer: list[Footprint]) -> Footprint | None:
        """What something else has written since is not stale."""
        if any(x.used is None and x.start <= old.start and old.end <= x.end for x in newer):
            return None
        within = [x.part for start, x in self._tiles.items() if old.start < start < old.end]
        return _without(old, newer + within)

    def filled(self, fill: Fill, part: Footprint) -> None:
        for start, tile in list(self._tiles.items()):
            if part.start <= start < part.end:
                del self._tiles[start]
            elif fill.pattern != 0 and start < part.start < tile.part.end:
                tile.part = tile.part.without(part) or tile.part

    def read(self, part: Footprint) -> list[tuple[Array, Array]]:
        """Marks old tiles among new ones. Returns codes, and which to make DEFINED afterwards."""
        tiles = [
            x for x in self._tiles.values() if x.part.start < part.end and part.start < x.part.end
        ]
        new = [tile for tile in tiles if not tile.was_read]
        marked = []
        if new and len(new) < len(tiles):
            for index, tile in enumerate(tiles):
                if tile.was_read:
                    marked += self._pass_over(tile, tiles[index + 1 :], new[-1].copy)
        for tile in new:
            tile.was_read = True
        return marked

    def _pass_over(self, old: _Tile, later: list[_Tile], copy: Work) -> list[tuple[Array, Array]]:
        rest = _without(old.part, [tile.part for tile in later])
        if rest is None:
            del self._tiles[next(start for start, x in self._tiles.items() if x is old)]
            return []
        return [self._mark(rest, self._code(Grade.PASSED_OVER, old.copy, copy))]

    def drained(self, fixpipe: Fixpipe) -> None:
        self._drained.add(fixpipe.matrices[0].start, fixpipe.matrices[-1].grid.end)

    def multiplied(self, mmad: Mmad, written: Footprint) -> None:
        """A smaller product leaves the end of the last one, which has been stored already."""
        earlier = self._products.get(written.start, mmad)
        self._products[written.start] = mmad
        self._drained.remove(written.start, written.end)
        if earlier is mmad or mmad.accumulates:
            return
        end = earlier.written.end
        if written.end < end and self._drained.covers(written.end, written.end + 1):
            not_drained = self._drained.gaps(written.end, end)
            if not_drained:
                end, _ = not_drained[0]
            code = self._shadow.code_of(_old_product(earlier, mmad))
            self._shadow.fill(written.end, end, code)

    def _code(self, grade: Grade, earlier: Work, copy: Work) -> int:
        places = (("earlier tile", earlier.site), ("this round's tile", copy.site))
        code = self._shadow.code_of(Origin(_CAUSES[grade], WITHIN_K, places))
        if code == SHARED_CODE:  # A grade would excuse the other origins too.
            return code if grade is Grade.MEANINGLESS else DEFINED
        self.grades[code] = grade
        return code

    def _mark(self, part: Footprint, code: int) -> tuple[Array, Array]:
        codes = self._shadow.codes[part.start : part.end]
        chosen = part.within(part.start, part.end) & (codes == DEFINED)
        codes[chosen] = code
        self._shadow.doubt(part.start, part.end)
        return codes, chosen


def _without(part: Footprint, others: list[Footprint]) -> Footprint | None:
    left = part.within(part.start, part.end)
    for other in others:
        left &= ~other.within(part.start, part.end)
    return Footprint.of_bytes(part.start, left)


def _strides(copy: Work) -> tuple[int, ...]:
    """Those of its destination. A plain copy has no layout of its own."""
    if not isinstance(copy, Move):
        return ()
    strides = copy.pairs[0].target.strides
    return strides[1:3] if copy.gm else strides


def _is_next_round(earlier: _Tile, copy: Work) -> bool:
    """If not, the kernel may well be putting one tile together from several sources."""
    is_same_line = earlier.copy.site is copy.site
    if earlier.copy.gm and copy.gm:
        return is_same_line or earlier.copy.gm.array is copy.gm.array
    assert isinstance(earlier.copy, Move) and isinstance(copy, Move)
    is_same_source = earlier.copy.pairs[0].source_buffer is copy.pairs[0].source_buffer
    return earlier.was_read and (is_same_line or is_same_source)


def _old_product(earlier: Mmad, mmad: Mmad) -> Origin:
    return Origin(
        f"the last multiply there is only {mmad.m} x {mmad.n}, and they still hold the product of "
        f"{earlier.m} x {earlier.n} before it",
        "give fixpipe the m_size and n_size of this tile, and for src_stride its m, rounded up to "
        "16.",
        (("earlier product", earlier.site), ("multiplied", mmad.site)),
    )
