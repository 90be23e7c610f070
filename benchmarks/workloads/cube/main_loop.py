"""The loop that all the published matrix products share.

A core computes its tiles of C one after another, each in L0C. MTE2 fetches chunks of A and B to L1.
For each step of a chunk, MTE1 loads a slice of both to L0, and M multiplies them. The Fixpipe
drains the finished tile. Every slot has a flag that says that it is free, and one that it is full.
"""

from collections.abc import Callable, Sequence

from ascendsim import asc
from workloads.cube import fractals
from workloads.cube.chunks import Chunks, Feed, OperandChunks, ScaleChunks
from workloads.cube.design import (
    A_SCALES,
    B_SCALES,
    KIB,
    SEPARATE,
    A,
    B,
    Design,
    Fetch,
    Handover,
    Input,
    Schedule,
)
from workloads.cube.fractals import FRACTAL_ROWS, L0A, L0B, L0C, Shelf, hand_over
from workloads.cube.orders import Tile

Event = asc.HardEvent
L0_BYTES = 64 * KIB
KEEPS_UNITS = 2
PASSES_UNITS_ON = 3
# The cube orders two Mmads on one tile by itself only if the tile has this many fractals.
SELF_ORDERING_FRACTALS = 10
CONVERSIONS = {asc.float16: asc.QuantModes.F322F16, asc.bfloat16: asc.QuantModes.F322BF16}


class Fetcher:
    """The copies of one Fetch, with their flags."""

    def __init__(self, fetch: Fetch, inputs: list[Chunks], first_id: int, design: Design) -> None:
        self.depth = inputs[0].depth
        self._fetch = fetch
        self._inputs = inputs
        self._ids = range(first_id, first_id + design.l1_slots)
        self._filled = 0
        self._released = 0
        if fetch.waits:
            for event_id in self._ids:
                asc.set_flag(Event.MTE1_MTE2, event_id)

    def fetch(self, tile: Tile, first_k: int) -> None:
        event_id = self._id_of(self._filled)
        self._filled += 1
        if self._fetch.waits:
            asc.wait_flag(Event.MTE1_MTE2, event_id)
        for chunks in self._inputs:
            chunks.fill(tile, first_k)
        if self._fetch.signals:
            asc.set_flag(Event.MTE2_MTE1, event_id)

    def wait_if_chunk_starts(self, first_k: int) -> None:
        if self._fetch.signals and first_k % self.depth == 0:
            asc.wait_flag(Event.MTE2_MTE1, self._id_of(self._released))

    def release(self) -> None:
        if self._fetch.waits:
            asc.set_flag(Event.MTE1_MTE2, self._id_of(self._released))
        self._released += 1

    def close(self) -> None:
        if self._fetch.waits:
            for event_id in self._ids:
                asc.wait_flag(Event.MTE1_MTE2, event_id)

    def _id_of(self, turn: int) -> int:
        return self._ids[turn % len(self._ids)]


class MainLoop:
    def __init__(self, design: Design, addresses: dict[Input, asc.GlobalAddress]) -> None:
        self._design = design
        operands = {x: OperandChunks(x, addresses[x], design) for x in (A, B)}
        scales: dict[Input, ScaleChunks] = {}
        if design.is_mx:
            scales = {x: ScaleChunks(x, addresses[x], design) for x in (A_SCALES, B_SCALES)}
        chunks: dict[Input, Chunks] = {**operands, **scales}
        self._fetchers = []
        for number, fetch in enumerate(design.fetches):
            inputs = [chunks[which] for which in fetch.inputs]
            self._fetchers.append(Fetcher(fetch, inputs, number * design.l1_slots, design))

        slot_bytes = L0_BYTES // design.l0_slots
        l0a_slots = Shelf(L0A).take(design.dtype, slot_bytes, design.l0_slots)
        l0b_slots = Shelf(L0B).take(design.dtype, slot_bytes, design.l0_slots)
        self._a = Feed(l0a_slots, operands[A], scales.get(A_SCALES))
        self._b = Feed(l0b_slots, operands[B], scales.get(B_SCALES))
        sum_dtype = asc.int32 if design.dtype.is_int() else asc.float32
        self.sums = asc.LocalTensor(sum_dtype, L0C, 0, design.tile_m * design.tile_n)
        self._uses_flags = design.handover is Handover.FLAGS
        self._steps_done = 0

    def run(self, tiles: Sequence[Tile], drain: Callable[[int, Tile], None]) -> None:
        """`drain` is given each tile with its number, when `sums` holds it."""
        design = self._design
        if design.handover is Handover.UNIT_FLAG_ROW_MAJOR:
            asc.set_mm_row_major()
        for slot in range(design.l0_slots):
            asc.set_flag(Event.M_MTE1, slot)
        if self._uses_flags:
            asc.set_flag(Event.FIX_M, 0)

        for number, tile in enumerate(tiles):
            for first_k in range(0, design.k, design.step_k):
                self._fetch_before_step(tiles, number, first_k)
                self._step(tile, first_k)
                if design.schedule is Schedule.AHEAD:
                    self._fetch_after_step(tile, first_k)
            if self._uses_flags:
                hand_over(Event.M_FIX)
            drain(number, tile)
            if self._uses_flags:
                asc.set_flag(Event.FIX_M, 0)

        for fetcher in self._fetchers:
            fetcher.close()
        for slot in range(design.l0_slots):
            asc.wait_flag(Event.M_MTE1, slot)
        if self._uses_flags:
            asc.wait_flag(Event.FIX_M, 0)

    def drain_params(self, tile: Tile, pitch: int, split: int = 0) -> asc.FixpipeParamsArch3510:
        """A whole tile, as rows that lie `pitch` elements apart."""
        return asc.FixpipeParamsArch3510(
            n_size=tile.columns,
            m_size=tile.rows,
            src_stride=asc.align_up(tile.rows, FRACTAL_ROWS),
            dst_stride=pitch,
            quant_pre=CONVERSIONS.get(self._design.out_dtype, asc.QuantModes.NoQuant),
            unit_flag=0 if self._uses_flags else PASSES_UNITS_ON,
            dual_dst_ctl=split,
        )

    def drain_to(self, c_gm: asc.GlobalTensor, tile: Tile) -> None:
        n = self._design.n
        asc.fixpipe(c_gm[tile.row * n + tile.column :], self.sums, self.drain_params(tile, n))

    def _fetch_before_step(self, tiles: Sequence[Tile], number: int, first_k: int) -> None:
        schedule = self._design.schedule
        for fetcher in self._fetchers:
            if first_k % fetcher.depth:
                continue
            if schedule is Schedule.PRELOAD:
                self._preload(fetcher, tiles, number, first_k)
            elif schedule is Schedule.IN_LINE or first_k == 0:
                fetcher.fetch(tiles[number], first_k)

    def _preload(self, fetcher: Fetcher, tiles: Sequence[Tile], number: int, first_k: int) -> None:
        if number == 0 and first_k == 0:
            fetcher.fetch(tiles[0], 0)
        next_k = first_k + fetcher.depth
        if next_k < self._design.k:
            fetcher.fetch(tiles[number], next_k)
        elif number + 1 < len(tiles):
            fetcher.fetch(tiles[number + 1], 0)

    def _fetch_after_step(self, tile: Tile, first_k: int) -> None:
        """The second chunk follows the first step, and each later one the release of its slot."""
        design = self._design
        end_k = first_k + design.step_k
        fetchers = self._fetchers
        if design.fetches == SEPARATE:
            fetchers = fetchers[::-1]  # Here the published kernels fetch B before A.
        for fetcher in fetchers:
            if first_k == 0 and fetcher.depth < design.k:
                fetcher.fetch(tile, fetcher.depth)
            if end_k % fetcher.depth == 0 and end_k + fetcher.depth < design.k:
                fetcher.fetch(tile, end_k + fetcher.depth)

    def _step(self, tile: Tile, first_k: int) -> None:
        design = self._design
        slot = self._steps_done % design.l0_slots
        self._steps_done += 1
        end_k = first_k + design.step_k

        asc.wait_flag(Event.M_MTE1, slot)
        self._load(tile, first_k, slot)
        for fetcher in self._fetchers:
            if end_k % fetcher.depth == 0 or end_k == design.k:
                fetcher.release()
        hand_over(Event.MTE1_M, slot)
        self._multiply(tile, slot, is_first=first_k == 0, is_last=end_k == design.k)
        asc.set_flag(Event.M_MTE1, slot)

    def _load(self, tile: Tile, first_k: int, slot: int) -> None:
        design = self._design
        with_scales = design.is_mx and not design.loads_scales_apart
        *earlier, last = self._fetchers
        for fetcher in earlier:
            fetcher.wait_if_chunk_starts(first_k)
        if design.loads_a_early:
            self._a.load(slot, tile.rows, first_k, with_scales)
            last.wait_if_chunk_starts(first_k)
        else:
            last.wait_if_chunk_starts(first_k)
            self._a.load(slot, tile.rows, first_k, with_scales)
        self._b.load(slot, tile.columns, first_k, with_scales)
        if design.loads_scales_apart:
            self._a.load_scales(slot, tile.rows, first_k)
            self._b.load_scales(slot, tile.columns, first_k)

    def _multiply(self, tile: Tile, slot: int, is_first: bool, is_last: bool) -> None:
        unit_flag = 0
        if not self._uses_flags:
            unit_flag = PASSES_UNITS_ON if is_last else KEEPS_UNITS
        elif is_first:
            asc.wait_flag(Event.FIX_M, 0)
        if (tile.rows // FRACTAL_ROWS) * (tile.columns // FRACTAL_ROWS) < SELF_ORDERING_FRACTALS:
            asc.pipe_barrier(asc.PipeID.PIPE_M)
        step_k = self._design.step_k
        params = fractals.product_of(tile.rows, tile.columns, step_k, is_first, unit_flag)
        a_slice = self._a.l0_slots[slot]
        b_slice = self._b.l0_slots[slot]
        if self._design.is_mx:
            asc.mmad_mx(self.sums, a_slice, b_slice, params)
        else:
            asc.mmad(self.sums, a_slice, b_slice, params)
