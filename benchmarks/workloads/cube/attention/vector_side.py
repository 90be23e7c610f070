"""A vector core's stages of flash_attn_lite. It has 64 of a task's 128 queries."""

from ascendsim import asc
from workloads.cube.attention import functions
from workloads.cube.attention.shared import (
    DONE,
    HALF,
    MIXED_FREE,
    MIXED_READY,
    ROW_BYTES,
    SCORES_FREE,
    SCORES_READY,
    SIDE,
    STRIP_PITCH,
    STRIPS,
    TILE_SIZE,
    WEIGHTS_READY,
    WEIGHTS_READY_AGAIN,
    Arrays,
    Buffers,
    Schedule,
    Version,
)
from workloads.cube.fractals import BOTH_SIDES, hand_over

Event = asc.HardEvent
MTE2 = asc.PipeID.PIPE_MTE2
V = asc.PipeID.PIPE_V
MTE3 = asc.PipeID.PIPE_MTE3

HALF_TILE = TILE_SIZE // 2
STRIPS_TO_L1 = asc.DataCopyParams(STRIPS, SIDE, STRIP_PITCH - SIDE, 0)
SCORES_FROM_GM = asc.DataCopyExtParams(SIDE, ROW_BYTES, ROW_BYTES, 0)
WEIGHTS_TO_GM = asc.DataCopyExtParams(SIDE, 2 * HALF, 0, 2 * HALF)


class VectorSide:
    """v0 to v5. No flag leads back from MTE3: what it reads is free when the cube core answers."""

    def __init__(self, version: Version, arrays: Arrays) -> None:
        self.version = version
        self.arrays = arrays
        self.buffers = Buffers(version)
        self.half = asc.get_sub_block_idx()
        self.task_start = 0
        self.sums = self.buffers.sums[0]

    def begin_task(self, turn: int, task: int) -> None:
        self.task_start = task * TILE_SIZE
        self.sums = self.buffers.sums[turn % self.version.task_slots]
        if self.version.schedule is not Schedule.ROLLING:
            asc.duplicate(self.sums, 0.0, HALF_TILE)
            asc.duplicate(self.buffers.tops, functions.LOWEST, HALF)
            asc.duplicate(self.buffers.totals, 0.0, HALF)

    def weigh(self, key_tile: int) -> None:
        version = self.version
        buffers = self.buffers
        slot = key_tile % version.slots
        scores = buffers.scores[slot]
        if version.products_through_gm:
            asc.cross_core_wait_flag(SCORES_READY + slot, BOTH_SIDES, MTE2)
            start = self.task_start + self.half * HALF
            asc.data_copy_pad(scores, self.arrays.scores[start:], SCORES_FROM_GM)
            hand_over(Event.MTE2_V)
        else:
            asc.cross_core_wait_flag(SCORES_READY + slot, BOTH_SIDES, V)
        functions.softmax(scores, buffers.tops, buffers.totals, buffers.decays[slot], key_tile == 0)

        weights = buffers.weights[slot]
        if version.weights_through_gm:
            asc.cast(weights, scores, asc.RoundMode.CAST_RINT, HALF_TILE)
            hand_over(Event.V_MTE3)
            start = self.task_start + self.half * HALF
            asc.data_copy_pad(self.arrays.weights[start:], weights, WEIGHTS_TO_GM)
            hand_over(Event.MTE3_V)
        else:
            functions.pack_weights(weights, scores)
            hand_over(Event.V_MTE3, slot)
            self.copy_to_l1(weights, slot)
        asc.cross_core_set_flag(WEIGHTS_READY + slot, BOTH_SIDES, MTE3)
        if version.schedule is Schedule.OVERLAPPED_PAIRS and not version.fetches_values_early:
            asc.cross_core_set_flag(WEIGHTS_READY_AGAIN + slot, BOTH_SIDES, MTE3)

    def copy_to_l1(self, weights: asc.LocalTensor, slot: int) -> None:
        my_half = self.buffers.weights_l1[slot][self.half * HALF_TILE :]
        asc.data_copy(my_half, weights, STRIPS_TO_L1)

    def accumulate(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        mixed = self.buffers.mixed[slot]
        if self.version.products_through_gm:
            asc.cross_core_wait_flag(MIXED_READY + slot, BOTH_SIDES, MTE2)
            start = self.task_start + self.half * HALF_TILE
            asc.data_copy(mixed, self.arrays.mixed[start:], HALF_TILE)
            hand_over(Event.MTE2_V)
        else:
            asc.cross_core_wait_flag(MIXED_READY + slot, BOTH_SIDES, V)
        functions.decay_and_add(self.sums, mixed, self.buffers.decays[slot])
        if self.version.schedule is Schedule.SERIAL:
            asc.cross_core_set_flag(DONE, BOTH_SIDES, V)

    def end_task(self) -> None:
        output = self.buffers.output
        functions.normalise(output, self.sums, self.buffers.totals)
        hand_over(Event.V_MTE3)
        start = self.task_start + self.half * HALF_TILE
        asc.data_copy(self.arrays.output[start:], output, HALF_TILE)


class RollingVectorSide(VectorSide):
    """v8. It tells the cube core when a slot of UB is free, and has faster functions."""

    def __init__(self, version: Version, arrays: Arrays) -> None:
        super().__init__(version, arrays)
        for slot in range(version.slots):
            asc.cross_core_set_flag(SCORES_FREE + slot, BOTH_SIDES, V)
            asc.cross_core_set_flag(MIXED_FREE + slot, BOTH_SIDES, V)

    def weigh(self, key_tile: int) -> None:
        buffers = self.buffers
        slot = key_tile % self.version.slots
        long_slot = key_tile % self.version.long_slots
        weights = buffers.weights[slot]
        scores = buffers.scores[slot]
        decays = buffers.decays[long_slot]
        is_first = key_tile == 0

        asc.cross_core_wait_flag(SCORES_READY + slot, BOTH_SIDES, V)
        asc.Mutex.lock(slot, V)
        functions.softmax_and_pack(weights, scores, buffers.tops, buffers.totals, decays, is_first)
        asc.Mutex.unlock(slot, V)
        asc.cross_core_set_flag(SCORES_FREE + slot, BOTH_SIDES, V)

        asc.Mutex.lock(slot, MTE3)
        self.copy_to_l1(weights, long_slot)
        asc.Mutex.unlock(slot, MTE3)
        asc.cross_core_set_flag(WEIGHTS_READY + long_slot, BOTH_SIDES, MTE3)

    def accumulate(self, key_tile: int) -> None:
        slot = key_tile % self.version.slots
        decays = self.buffers.decays[key_tile % self.version.long_slots]
        asc.cross_core_wait_flag(MIXED_READY + slot, BOTH_SIDES, V)
        functions.decay_and_add_fused(self.sums, self.buffers.mixed[slot], decays, key_tile == 0)
        asc.cross_core_set_flag(MIXED_FREE + slot, BOTH_SIDES, V)


def vector_side_of(version: Version, arrays: Arrays) -> VectorSide:
    if version.schedule is Schedule.ROLLING:
        return RollingVectorSide(version, arrays)
    return VectorSide(version, arrays)
