"""What the cube core and the vector cores of flash_attn_lite agree on: buffers and flags.

All tiles are 128 by 128. A task is one tile of queries, and passes over all tiles of keys. For each
of those there are four stages:

    score       cube      the transposed scores, keys @ queries.T; each vector core gets 64 columns
    weigh       vector    the online softmax's weights, as bfloat16
    mix         cube      weights @ values; each vector core gets 64 rows
    accumulate  vector    adds that to the running sums
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ascendsim import asc
from workloads.cube.fractals import L1, STRIP_BYTES, UB, Shelf
from workloads.cube.orders import my_core

SIDE = 128
HALF = SIDE // 2
TILE_SIZE = SIDE * SIDE
TILE_BYTES = 2 * TILE_SIZE  # Of bfloat16. Half a tile of float32 is as large.
ROW_BYTES = 4 * HALF  # A float32 for each query of one vector core.
STRIPS = 4  # Of a vector core's weights. Each is 16 queries wide.
STRIP_PITCH = SIDE + 1  # In blocks. It is odd, so that a store's blocks lie in different banks.

# Cross-core flags. Each has an id for each slot, from this one on.
SCORES_READY = 0
MIXED_READY = 2
WEIGHTS_READY = 4
DONE = 8  # Each of these three is used by versions that use neither of the others.
WEIGHTS_READY_AGAIN = 8
SCORES_FREE = 8
MIXED_FREE = 10


class Schedule(Enum):
    SERIAL = auto()  # One stage at a time, on one slot of everything.
    PAIRS = auto()  # Each stage for two tiles of keys. The cube core runs one stage at a time.
    OVERLAPPED_PAIRS = auto()  # The same with two slots of L0, so that the cube's stages overlap.
    ROLLING = auto()  # Each side starts three more tiles of keys before it finishes one.


@dataclass(frozen=True)
class Version:
    schedule: Schedule
    weights_through_gm: bool = False
    products_through_gm: bool = False
    fetches_values_early: bool = False  # With the keys. Queries and sums then have two slots.

    @property
    def slots(self) -> int:
        return 1 if self.schedule is Schedule.SERIAL else 2

    @property
    def long_slots(self) -> int:
        """Of what lives from a tile's start to its finish: values, weights and decays."""
        return 4 if self.schedule is Schedule.ROLLING else self.slots

    @property
    def task_slots(self) -> int:
        return 2 if self.fetches_values_early else 1


class Arrays(NamedTuple):
    """The last three are workspace, with a tile for each task."""

    output: asc.GlobalTensor
    queries: asc.GlobalTensor
    keys: asc.GlobalTensor
    values: asc.GlobalTensor
    scores: asc.GlobalTensor
    weights: asc.GlobalTensor
    mixed: asc.GlobalTensor


class Stage(NamedTuple):
    """For one tile of keys: score and weigh if it `starts`, or else mix and accumulate."""

    starts: bool
    key_tile: int


def my_tasks(tasks: int) -> range:
    return range(my_core(), tasks, asc.get_block_num())


def stages_of(version: Version, key_tiles: int) -> list[Stage]:
    """The order in which each side does its part of a task."""
    stages = []
    if version.schedule is Schedule.ROLLING:
        lag = version.long_slots - 1
        for turn in range(key_tiles + lag):
            if turn < key_tiles:
                stages.append(Stage(True, turn))
            if turn >= lag:
                stages.append(Stage(False, turn - lag))
        return stages
    for first in range(0, key_tiles, version.slots):
        together = range(first, first + version.slots)
        stages += [Stage(True, key_tile) for key_tile in together]
        stages += [Stage(False, key_tile) for key_tile in together]
    return stages


class Buffers:
    """The slots in L1 and UB. Both sides place all of them, since each writes into the other's."""

    def __init__(self, version: Version) -> None:
        self._place_in_l1(version)
        ub = Shelf(UB)
        weight_bytes = asc.align_up(STRIPS * STRIP_PITCH * STRIP_BYTES, ROW_BYTES)
        self.weights = ub.take(asc.bfloat16, weight_bytes, version.slots)
        self.scores = ub.take(asc.float32, TILE_BYTES, version.slots)
        self.mixed = ub.take(asc.float32, TILE_BYTES, version.slots)
        self.sums = ub.take(asc.float32, TILE_BYTES, version.task_slots)
        (self.output,) = ub.take(asc.bfloat16, TILE_BYTES // 2)
        self.decays = ub.take(asc.float32, ROW_BYTES, version.long_slots)
        self.tops, self.totals = ub.take(asc.float32, ROW_BYTES, slots=2)

    def _place_in_l1(self, version: Version) -> None:
        l1 = Shelf(L1)

        def tiles(slots: int) -> list[asc.LocalTensor]:
            return l1.take(asc.bfloat16, TILE_BYTES, slots)

        if version.weights_through_gm:
            self.queries_l1 = tiles(1)
            self.keys_l1 = tiles(1)
            self.values_l1 = tiles(1)
            self.weights_l1 = tiles(1)
        elif version.schedule is Schedule.SERIAL:
            self.weights_l1 = tiles(1)
            self.queries_l1 = tiles(1)
            self.keys_l1 = tiles(1)
            self.values_l1 = tiles(1)
        else:
            self.weights_l1 = tiles(version.long_slots)
            self.keys_l1 = tiles(version.slots)
            self.queries_l1 = tiles(version.task_slots)
            self.values_l1 = tiles(version.long_slots)
