"""GatherMask: some elements of a tensor, packed densely into another."""

import numpy as np

from ascendsim_isa.formats.dtypes import Array, unsigned
from ascendsim_isa.places import Buffer
from ascendsim_isa.rearranging.work import OpenEnded, Place, Rearrangement, overlap_error
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import Site

_CALL = "gather_mask"


def require_legal_picks(site: Site, dst: Place, src: Place, picks: Array) -> None:
    """`picks` numbers the elements that are kept, from the start of the core's memories."""
    if not picks.size:
        return
    size = src.dtype.sizeof()
    src.require_inside(_CALL, site, (int(picks.max()) + 1) * size, writes=False)
    dst.require_inside(_CALL, site, dst.address + picks.size * size, writes=True)
    places_in_dst = picks - dst.address // size
    if ((places_in_dst >= 0) & (places_in_dst < np.arange(picks.size))).any():
        rule = "dst may be src0, as long as nothing is overwritten before it is read."
        raise overlap_error(_CALL, site, dst.buffer, rule)


def _pack(target: Array, source: Array, dst: Place, picks: Array) -> None:
    element = unsigned(dst.dtype.sizeof())
    first = dst.address // element.itemsize
    target.view(element)[:, first : first + picks.size] = source.view(element).take(picks, axis=1)


@shared_record
class FixedCompaction(Rearrangement):
    dst: Place
    picks: Array

    def move(self, target: Array, source: Array, values: Array) -> None:
        _pack(target, source, self.dst, self.picks)


@shared_record
class Compaction(OpenEnded):
    """For each repeat: the elements that it looks at, and the addresses of its pattern's bytes."""

    src: Place
    candidates: Array
    pattern: Buffer
    pattern_bytes: Array

    def deciding_bits(self) -> tuple[Buffer, Array, Array]:
        used = np.ones(self.candidates.shape, bool)
        return self.pattern, self.pattern_bytes, np.packbits(used, axis=-1, bitorder="little")

    def _picks(self, values: Array) -> Array:
        count = self.candidates.shape[-1]
        bits = np.unpackbits(values[self.pattern_bytes], axis=-1, count=count, bitorder="little")
        picks: Array = self.candidates[bits.view(bool)]
        return picks

    def counts(self, values: Array) -> tuple[int, Array]:
        picks = self._picks(values)
        require_legal_picks(self.site, self.dst, self.src, picks)
        filled_bytes = picks.size * self.dst.dtype.sizeof()
        later = self.pattern_bytes[1:] - self.dst.address
        if ((later >= 0) & (later < filled_bytes)).any():
            raise overlap_error(_CALL, self.site, self.pattern, "dst may not overlap the pattern.")
        return filled_bytes, np.array([filled_bytes], np.uint32)

    def move(self, target: Array, source: Array, values: Array) -> None:
        _pack(target, source, self.dst, self._picks(values[0]))
