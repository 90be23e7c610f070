"""What the host tells a matrix kernel: the problem, its tiling, and where each buffer lies."""

from typing import NamedTuple

from ascendsim import asc
from ascendsim_kernels.matmuls.problem import Extras, Problem


class Tiles(NamedTuple):
    """A MatmulTiling with no field open."""

    cores: int
    base_m: int
    base_n: int
    base_k: int
    step_k: int
    l1_buffers: int
    l0_buffers: int
    l0c_buffers: int
    a_resident: bool
    unit_flag: bool
    window: int
    split_tail: bool

    @property
    def chunk_k(self) -> int:
        return self.step_k * self.base_k


class Buffers(NamedTuple):
    """Buffers of one size and purpose, which a kernel uses in turn. It may need none."""

    name: str
    position: asc.TPosition
    size_bytes: int
    addresses: tuple[int, ...]


class Layout(NamedTuple):
    """All the buffers of a cube core."""

    a_chunks: Buffers
    b_chunks: Buffers
    a_scales: Buffers
    b_scales: Buffers
    bias: Buffers
    column_words: Buffers
    a_slices: Buffers
    b_slices: Buffers
    bias_table: Buffers
    sums: Buffers


class Plan(NamedTuple):
    problem: Problem
    extras: Extras
    tiles: Tiles
    layout: Layout
    tail_m: int  # The size of the parts that the blocks of the last round are cut into.
    tail_n: int
