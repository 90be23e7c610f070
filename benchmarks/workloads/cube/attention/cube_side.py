"""The cube core's stages of flash_attn_lite, in a class for each way of ordering its pipes."""

from abc import ABC, abstractmethod

from ascendsim import asc
from ascendsim_kernels.matmuls.operands import rows_to_strips
from workloads.cube import fractals
from workloads.cube.attention.shared import (
    DONE,
    HALF,
    MIXED_FREE,
    MIXED_READY,
    SCORES_FREE,
    SCORES_READY,
    SIDE,
    TILE_BYTES,
    TILE_SIZE,
    WEIGHTS_READY,
    WEIGHTS_READY_AGAIN,
    Arrays,
    Buffers,
    Schedule,
    Version,
)
from workloads.cube.fractals import BOTH_SIDES, L0A, L0B, L0C, ROWS_TO_UB, Shelf, hand_over

Event = asc.HardEvent
MTE2 = asc.PipeID.PIPE_MTE2
MTE1 = asc.PipeID.PIPE_MTE1
M = asc.PipeID.PIPE_M
FIX = asc.PipeID.PIPE_FIX

STRIP_WIDTH = 16
TO_STRIPS = rows_to_strips(SIDE, SIDE, SIDE, SIDE)
PLAIN = fractals.plain_load(SIDE, 0, SIDE // STRIP_WIDTH)
TRANSPOSED = fractals.transposing_load(SIDE, 0, SIDE, SIDE, STRIP_WIDTH)
PRODUCT = fractals.product_of(SIDE, SIDE, SIDE)
WHOLE = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE)
BY_ROWS = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, dual_dst_ctl=fractals.SPLIT_BY_ROWS)
BY_COLUMNS = asc.FixpipeParamsArch3510(
    SIDE, SIDE, SIDE, HALF, dual_dst_ctl=fractals.SPLIT_BY_COLUMNS
)


def fetch(target: asc.LocalTensor, source: asc.GlobalTensor, tile: int) -> None:
    asc.data_copy(target, source[tile * TILE_SIZE :], TO_STRIPS)


class CubeSide(ABC):
    def __init__(self, version: Version, arrays: Arrays) -> None:
        self.version = version
        self.arrays = arrays
        self.buffers = Buffers(version)
        self.left = Shelf(L0A).take(asc.bfloat16, TILE_BYTES, slots=2)
        self.right = Shelf(L0B).take(asc.bfloat16, TILE_BYTES, slots=2)
        self.products = Shelf(L0C).take(asc.float32, 2 * TILE_BYTES, slots=4)
        self.task = 0
        self.task_slot = 0

    def begin_task(self, turn: int, task: int) -> None:
        self.task = task
        self.task_slot = turn % self.version.task_slots
        self.fetch_queries()

    def fetch_queries(self) -> None:
        fetch(self.buffers.queries_l1[self.task_slot], self.arrays.queries, self.task)
        hand_over(Event.MTE2_MTE1)

    @abstractmethod
    def score(self, key_tile: int) -> None: ...

    @abstractmethod
    def mix(self, key_tile: int) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Waits for each flag that has been set once more than it was waited for."""

    def multiply(self, l0_slot: int) -> None:
        hand_over(Event.MTE1_M, l0_slot)
        asc.mmad(self.products[l0_slot], self.left[l0_slot], self.right[l0_slot], PRODUCT)
        hand_over(Event.M_FIX, l0_slot)

    def send_scores(self, slot: int, product: asc.LocalTensor) -> None:
        if self.version.products_through_gm:
            self._store(self.arrays.scores, product)
        else:
            asc.fixpipe(self.buffers.scores[slot], product, BY_COLUMNS, config=ROWS_TO_UB)
        asc.cross_core_set_flag(SCORES_READY + slot, BOTH_SIDES, FIX)

    def send_mixed(self, slot: int, product: asc.LocalTensor) -> None:
        if self.version.products_through_gm:
            self._store(self.arrays.mixed, product)
        else:
            asc.fixpipe(self.buffers.mixed[slot], product, BY_ROWS, config=ROWS_TO_UB)
        asc.cross_core_set_flag(MIXED_READY + slot, BOTH_SIDES, FIX)

    def _store(self, workspace: asc.GlobalTensor, product: asc.LocalTensor) -> None:
        """The sample leaves dual_dst_ctl set here, which is meant for UB alone. We clear it."""
        asc.fixpipe(workspace[self.task * TILE_SIZE :], product, WHOLE)
        asc.pipe_barrier(FIX)


class StageByStage(CubeSide):
    """v0 to v3. There is one slot of L0, so a stage must end before the next begins."""

    def score(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        keys = self.buffers.keys_l1[slot]
        fetch(keys, self.arrays.keys, key_tile)
        hand_over(Event.MTE2_MTE1)
        asc.load_data(self.left[0], keys, PLAIN)
        asc.load_data(self.right[0], self.buffers.queries_l1[0], PLAIN)
        self.multiply(0)
        self.send_scores(slot, self.products[0])
        if self.version.schedule is Schedule.PAIRS:
            hand_over(Event.FIX_S)

    def mix(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        values = self.buffers.values_l1[slot]
        self._load_weights(slot)
        hand_over(Event.MTE1_MTE2)
        fetch(values, self.arrays.values, key_tile)
        hand_over(Event.MTE2_MTE1)
        asc.load_data(self.right[0], values, TRANSPOSED)
        self.multiply(0)
        self.send_mixed(slot, self.products[0])
        if self.version.schedule is Schedule.PAIRS:
            hand_over(Event.FIX_S)
        elif self.version.weights_through_gm:
            asc.cross_core_wait_flag(DONE, BOTH_SIDES, MTE2)
        else:
            asc.cross_core_wait_flag(DONE, BOTH_SIDES, MTE1)

    def _load_weights(self, slot: int) -> None:
        weights = self.buffers.weights_l1[slot]
        if self.version.weights_through_gm:
            asc.cross_core_wait_flag(WEIGHTS_READY + slot, BOTH_SIDES, MTE2)
            fetch(weights, self.arrays.weights, self.task)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.load_data(self.left[0], weights, TRANSPOSED)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        else:
            asc.cross_core_wait_flag(WEIGHTS_READY + slot, BOTH_SIDES, MTE1)
            asc.load_data(self.left[0], weights, TRANSPOSED)

    def close(self) -> None:
        """Every flag has been waited for."""


class OverlappedPairs(CubeSide):
    """v4 and v5. Each tile of a pair has its own slot of every buffer, for both its stages."""

    _FREE_EVENTS = (Event.MTE1_MTE2, Event.M_MTE1, Event.FIX_M)

    def __init__(self, version: Version, arrays: Arrays) -> None:
        super().__init__(version, arrays)
        for event in self._FREE_EVENTS:
            for slot in range(version.slots):
                asc.set_flag(event, slot)

    def score(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        keys = self.buffers.keys_l1[slot]
        asc.wait_flag(Event.M_MTE1, slot)
        asc.load_data(self.right[slot], self.buffers.queries_l1[self.task_slot], PLAIN)
        if self.version.fetches_values_early:
            asc.wait_flag(Event.MTE1_MTE2, slot)
            fetch(keys, self.arrays.keys, key_tile)
            fetch(self.buffers.values_l1[slot], self.arrays.values, key_tile)
        else:
            fetch(keys, self.arrays.keys, key_tile)
        hand_over(Event.MTE2_MTE1, slot)
        asc.load_data(self.left[slot], keys, PLAIN)
        asc.wait_flag(Event.FIX_M, slot)
        self.multiply(slot)
        self.send_scores(slot, self.products[slot])

    def mix(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        values = self.buffers.values_l1[slot]
        asc.cross_core_wait_flag(WEIGHTS_READY + slot, BOTH_SIDES, MTE1)
        asc.load_data(self.left[slot], self.buffers.weights_l1[slot], TRANSPOSED)
        if not self.version.fetches_values_early:
            asc.wait_flag(Event.MTE1_MTE2, slot)
            asc.cross_core_wait_flag(WEIGHTS_READY_AGAIN + slot, BOTH_SIDES, MTE2)
            fetch(values, self.arrays.values, key_tile)
            hand_over(Event.MTE2_MTE1, slot)
        asc.load_data(self.right[slot], values, TRANSPOSED)
        asc.set_flag(Event.MTE1_MTE2, slot)
        self.multiply(slot)
        asc.set_flag(Event.M_MTE1, slot)
        self.send_mixed(slot, self.products[slot])
        asc.set_flag(Event.FIX_M, slot)

    def close(self) -> None:
        for event in self._FREE_EVENTS:
            for slot in range(self.version.slots):
                asc.wait_flag(event, slot)


# The mutexes of Rolling. Each buffer has one for each slot, from its number on.
_QUERIES = 0
_KEYS = 2
_VALUES = 4
_OPERANDS = 8
_PRODUCTS = 10


class Rolling(CubeSide):
    """v8. Successive products take the slots of L0 in turn, and every slot has a mutex."""

    def __init__(self, version: Version, arrays: Arrays) -> None:
        super().__init__(version, arrays)
        self._products_done = 0

    def fetch_queries(self) -> None:
        queries = self.buffers.queries_l1[self.task_slot]
        self._fetch(queries, self.arrays.queries, self.task, _QUERIES + self.task_slot)

    def score(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        long_slot = key_tile % self.version.long_slots
        keys = self.buffers.keys_l1[slot]
        values = self.buffers.values_l1[long_slot]
        queries = self.buffers.queries_l1[self.task_slot]
        self._fetch(keys, self.arrays.keys, key_tile, _KEYS + slot)
        self._fetch(values, self.arrays.values, key_tile, _VALUES + long_slot)

        l0_slot = self._products_done % len(self.left)
        asc.Mutex.lock(_OPERANDS + l0_slot, MTE1)
        self._load(self.right[l0_slot], queries, PLAIN, _QUERIES + self.task_slot)
        self._load(self.left[l0_slot], keys, PLAIN, _KEYS + slot)
        asc.Mutex.unlock(_OPERANDS + l0_slot, MTE1)

        l0c_slot = self._multiply_in_turn(l0_slot)
        asc.cross_core_wait_flag(SCORES_FREE + slot, BOTH_SIDES, FIX)
        asc.Mutex.lock(_PRODUCTS + l0c_slot, FIX)
        self.send_scores(slot, self.products[l0c_slot])
        asc.Mutex.unlock(_PRODUCTS + l0c_slot, FIX)

    def mix(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        long_slot = key_tile % self.version.long_slots
        values = self.buffers.values_l1[long_slot]

        l0_slot = self._products_done % len(self.left)
        asc.cross_core_wait_flag(WEIGHTS_READY + long_slot, BOTH_SIDES, MTE1)
        asc.Mutex.lock(_OPERANDS + l0_slot, MTE1)
        asc.load_data(self.left[l0_slot], self.buffers.weights_l1[long_slot], TRANSPOSED)
        self._load(self.right[l0_slot], values, TRANSPOSED, _VALUES + long_slot)
        asc.Mutex.unlock(_OPERANDS + l0_slot, MTE1)

        l0c_slot = self._multiply_in_turn(l0_slot)
        asc.cross_core_wait_flag(MIXED_FREE + slot, BOTH_SIDES, FIX)
        asc.Mutex.lock(_PRODUCTS + l0c_slot, FIX)
        self.send_mixed(slot, self.products[l0c_slot])
        asc.Mutex.unlock(_PRODUCTS + l0c_slot, FIX)

    def close(self) -> None:
        for slot in range(self.version.slots):
            asc.cross_core_wait_flag(SCORES_FREE + slot, BOTH_SIDES, FIX)
            asc.cross_core_wait_flag(MIXED_FREE + slot, BOTH_SIDES, FIX)

    @staticmethod
    def _fetch(target: asc.LocalTensor, source: asc.GlobalTensor, tile: int, mutex: int) -> None:
        asc.Mutex.lock(mutex, MTE2)
        fetch(target, source, tile)
        asc.Mutex.unlock(mutex, MTE2)

    @staticmethod
    def _load(
        target: asc.LocalTensor, source: asc.LocalTensor, how: asc.LoadData2DParamsV2, mutex: int
    ) -> None:
        asc.Mutex.lock(mutex, MTE1)
        asc.load_data(target, source, how)
        asc.Mutex.unlock(mutex, MTE1)

    def _multiply_in_turn(self, l0_slot: int) -> int:
        """Returns the slot of L0C that gets the product."""
        l0c_slot = self._products_done % len(self.products)
        self._products_done += 1
        asc.Mutex.lock(_OPERANDS + l0_slot, M)
        asc.Mutex.lock(_PRODUCTS + l0c_slot, M)
        asc.mmad(self.products[l0c_slot], self.left[l0_slot], self.right[l0_slot], PRODUCT)
        asc.Mutex.unlock(_PRODUCTS + l0c_slot, M)
        asc.Mutex.unlock(_OPERANDS + l0_slot, M)
        return l0c_slot


def cube_side_of(version: Version, arrays: Arrays) -> CubeSide:
    if version.schedule is Schedule.ROLLING:
        return Rolling(version, arrays)
    if version.schedule is Schedule.OVERLAPPED_PAIRS:
        return OverlappedPairs(version, arrays)
    return StageByStage(version, arrays)
