"""The inputs of a matrix product on their way through L1, a chunk at a time."""

from abc import ABC, abstractmethod

from ascendsim import asc
from ascendsim_kernels.matmuls.operands import columns_to_strips, rows_to_strips
from workloads.cube import fractals
from workloads.cube.design import A_SCALES, ELEMENTS_PER_SCALE, A, Design, Input, L1Layout, Storage
from workloads.cube.fractals import FRACTAL_ROWS, L1
from workloads.cube.orders import Tile
from workloads.skeleton import tensor_at

ELEMENTS_PER_PAIR = 2 * ELEMENTS_PER_SCALE
NO_DATA = asc.LoadData2DParamsV2()


class Chunks(ABC):
    """One input's slots in L1. They are filled in turn, and read in the same turn.

    The input's `side` is its axis that is not k: m for A, and n for B.
    """

    def __init__(self, which: Input, dtype: asc.DataType, depth: int, design: Design) -> None:
        self.depth = depth
        self._design = design
        self._is_left = which in (A, A_SCALES)
        self._storage = Storage.NK if self._is_left else design.b_storage
        self._side = design.m if self._is_left else design.n
        self._stays = self._is_left and design.l1_layout is L1Layout.RESIDENT_A
        self._slots = [
            tensor_at(dtype, address, design.slot_bytes(which), L1)
            for address in design.l1_addresses()[which]
        ]
        self._filled = 0
        self._opened = 0
        self.current = self._slots[0]

    def fill(self, tile: Tile, first_k: int) -> None:
        """Copies the chunk that starts at `first_k`, if one does."""
        if first_k % self.depth or (self._stays and self._filled):
            return
        slot = self._slots[self._filled % len(self._slots)]
        self._filled += 1
        size_k = min(self.depth, self._design.k - first_k)
        if self._is_left:
            self._copy(slot, 0, tile.row, tile.rows, first_k, size_k)
        else:
            self._copy(slot, tile.group, tile.column, tile.columns, first_k, size_k)

    def turn_to(self, first_k: int) -> None:
        """Makes `current` the slot from which the step that starts at `first_k` loads."""
        if first_k % self.depth == 0:
            self.current = self._slots[self._opened % len(self._slots)]
            self._opened += 1

    @abstractmethod
    def _copy(
        self, slot: asc.LocalTensor, group: int, first: int, extent: int, first_k: int, size_k: int
    ) -> None:
        """`first` and `extent` are along the side."""


class OperandChunks(Chunks):
    def __init__(self, which: Input, address: asc.GlobalAddress, design: Design) -> None:
        super().__init__(which, design.dtype, design.chunk_k, design)
        self._gm = asc.GlobalTensor(address.reinterpret_cast(design.dtype))
        self._strip_width = fractals.strip_columns(design.dtype)

    def _copy(
        self, slot: asc.LocalTensor, group: int, first: int, extent: int, first_k: int, size_k: int
    ) -> None:
        k = self._design.k
        start = group * k * self._side
        params: asc.Nd2NzParams | asc.DataCopyParams
        if self._storage is Storage.NK:
            start += first * k + first_k
            strip_rows = asc.align_up(extent, FRACTAL_ROWS)
            params = rows_to_strips(extent, size_k, k, strip_rows)
        elif self._storage is Storage.KN:
            start += first_k * self._side + first
            params = rows_to_strips(size_k, extent, self._side, self.depth)
        else:
            start += first * k + first_k * self._strip_width
            strips = asc.ceildiv(extent, self._strip_width)
            params = asc.DataCopyParams(strips, size_k, k - size_k, self.depth - size_k)
        asc.data_copy(slot, self._gm[start:], params)

    def window(self, extent: int, first_k: int) -> asc.LoadData2DParamsV2:
        """How to load the step that starts at `first_k`."""
        step_k = self._design.step_k
        offset = first_k % self.depth
        width = self._strip_width
        if self._storage is Storage.NK:
            return fractals.plain_load(extent, offset // width, step_k // width)
        return fractals.transposing_load(self.depth, offset, step_k, extent, width)


class ScaleChunks(Chunks):
    """MX scales. Two neighbours along k stay together, so they are copied as one 16-bit element."""

    def __init__(self, which: Input, address: asc.GlobalAddress, design: Design) -> None:
        super().__init__(which, asc.float8_e8m0, design.scale_chunk_k, design)
        self._pairs_gm = asc.GlobalTensor(address.reinterpret_cast(asc.float16))
        self._pairs_in_l1 = self.depth // ELEMENTS_PER_PAIR

    def _copy(
        self, slot: asc.LocalTensor, group: int, first: int, extent: int, first_k: int, size_k: int
    ) -> None:
        all_pairs = self._design.k // ELEMENTS_PER_PAIR
        first_pair = first_k // ELEMENTS_PER_PAIR
        pairs = size_k // ELEMENTS_PER_PAIR
        start = group * all_pairs * self._side
        params: asc.Nd2NzParams | asc.Dn2NzParams
        if self._storage is Storage.NK:
            start += first * all_pairs + first_pair
            params = columns_to_strips(pairs, extent, all_pairs, self._pairs_in_l1)
        else:
            start += first_pair * self._side + first
            params = rows_to_strips(pairs, extent, self._side, self._pairs_in_l1)
        asc.data_copy(slot.reinterpret_cast(asc.float16), self._pairs_gm[start:], params)

    def window(self, extent: int, first_k: int) -> asc.LoadData2DMxParams:
        first_pair = first_k % self.depth // ELEMENTS_PER_PAIR
        pairs = self._design.step_k // ELEMENTS_PER_PAIR
        return fractals.scale_load(extent, self._pairs_in_l1, first_pair, pairs)


class Feed:
    """The loads of one operand, and of its scales if it has any, into its slots of L0."""

    def __init__(
        self, l0_slots: list[asc.LocalTensor], operand: OperandChunks, scales: ScaleChunks | None
    ) -> None:
        self.l0_slots = l0_slots
        self._operand = operand
        self._scales = scales

    def load(self, slot: int, extent: int, first_k: int, with_scales: bool) -> None:
        self._operand.turn_to(first_k)
        window = self._operand.window(extent, first_k)
        if with_scales:
            self.load_scales(slot, extent, first_k, window)
        else:
            asc.load_data(self.l0_slots[slot], self._operand.current, window)

    def load_scales(
        self, slot: int, extent: int, first_k: int, data: asc.LoadData2DParamsV2 = NO_DATA
    ) -> None:
        """`data` is the window of the operand that goes along with them."""
        assert self._scales is not None
        self._scales.turn_to(first_k)
        window = self._scales.window(extent, first_k)
        target = self.l0_slots[slot]
        asc.load_data(target, self._operand.current, self._scales.current, data, window)
