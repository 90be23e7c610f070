"""The choices in which the published matrix products differ."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ascendsim import asc
from workloads.cube.orders import Blocks, Dealt, Tile, by_rows

KIB = 1024
HALF_OF_L1 = 256 * KIB
ELEMENTS_PER_SCALE = 32


class Input(Enum):
    A = auto()
    B = auto()
    A_SCALES = auto()
    B_SCALES = auto()


A = Input.A
B = Input.B
A_SCALES = Input.A_SCALES
B_SCALES = Input.B_SCALES


class Storage(Enum):
    """How an operand lies in GM. A always has its rows along k."""

    NK = auto()  # Rows along k.
    KN = auto()  # Rows along n.
    NZ = auto()  # Strips 32 bytes wide, each k rows long.


class Fetch(NamedTuple):
    """Copies from GM to L1 that share their flags. It is due whenever its first input is.

    One that has no wait for a free slot, or no signal, relies on that of its neighbour.
    """

    inputs: tuple[Input, ...]
    waits: bool = True
    signals: bool = True


JOINT = (Fetch((A, B)),)
SEPARATE = (Fetch((A,)), Fetch((B,)))


class Schedule(Enum):
    """Where the fetch of a chunk stands in the program."""

    IN_LINE = auto()  # Just before its own steps.
    AHEAD = auto()  # After the steps of the chunk two before it, and never before its tile.
    PRELOAD = auto()  # Before the steps of the previous chunk, even of the previous tile.


class Handover(Enum):
    """What orders the cube and the Fixpipe."""

    FLAGS = auto()
    UNIT_FLAG = auto()
    UNIT_FLAG_ROW_MAJOR = auto()


class L1Layout(Enum):
    BY_OPERAND = auto()  # All slots of A, then of B, then of the scales.
    BY_HALVES = auto()  # A half of L1 for each slot.
    HALF_EACH = auto()  # A and its scales in the lower half, and B and its scales in the upper.
    RESIDENT_A = auto()  # B by halves. A is one chunk, fetched once, and lies between.


@dataclass(frozen=True)
class Design:
    """C (m, n) = A (m, k) times B. k is cut into chunks for L1, and those into steps for L0."""

    m: int
    k: int
    n: int
    dtype: asc.DataType
    out_dtype: asc.DataType
    order: Dealt | Blocks = Dealt(by_rows)
    cores: int = 32
    b_storage: Storage = Storage.NK
    tile_m: int = 256
    tile_n: int = 256
    step_k: int = 64
    chunk_k: int = 256
    scale_chunk_k: int = 0  # It is 0 unless the operands have MX scales.
    l1_slots: int = 2
    l0_slots: int = 2
    l1_layout: L1Layout = L1Layout.BY_OPERAND
    fetches: tuple[Fetch, ...] = JOINT
    schedule: Schedule = Schedule.IN_LINE
    handover: Handover = Handover.FLAGS
    loads_a_early: bool = False  # A step waits for the last fetch only after it has loaded A.
    loads_scales_apart: bool = False  # A step has four loads, and not two.

    @property
    def is_mx(self) -> bool:
        return self.scale_chunk_k > 0

    def my_tiles(self) -> list[Tile]:
        output = Tile(0, 0, self.m, self.n)
        return self.order.my_tiles(output, self.tile_m, self.tile_n)

    def slot_bytes(self, which: Input) -> int:
        side = self.tile_m if which in (A, A_SCALES) else self.tile_n
        if which in (A, B):
            return side * self.chunk_k * self.dtype.bits // 8
        return side * self.scale_chunk_k // ELEMENTS_PER_SCALE

    def l1_addresses(self) -> dict[Input, list[int]]:
        """The address of each slot of each input."""
        if self.l1_layout is L1Layout.RESIDENT_A:
            return {A: [self.slot_bytes(B)], B: [0, HALF_OF_L1]}
        addresses: dict[Input, list[int]] = {}
        next_free = [0, HALF_OF_L1]
        for which in Input:
            addresses[which] = []
            for slot in range(self.l1_slots):
                half = self._half_to_fill(which, slot)
                addresses[which].append(next_free[half])
                next_free[half] += self.slot_bytes(which)
        return addresses

    def _half_to_fill(self, which: Input, slot: int) -> int:
        if self.l1_layout is L1Layout.BY_HALVES:
            return slot
        if self.l1_layout is L1Layout.HALF_EACH and which in (B, B_SCALES):
            return 1
        return 0  # What does not fit runs on into the upper half.
