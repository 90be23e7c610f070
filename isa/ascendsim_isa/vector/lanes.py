"""Which lanes of a register an instruction reads and writes, and how data flows between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascendsim_isa.formats.casts import Cast
from ascendsim_isa.formats.dtypes import MASK, REGISTER_BYTES, Array, DataType, unsigned


@dataclass(frozen=True, slots=True)
class Lanes:
    """Lanes start, start + step, ... of a register seen as `dtype`. A step of 0 repeats one."""

    dtype: np.dtype[Any]
    start: int
    step: int
    count: int

    @staticmethod
    def of(dtype: DataType | np.dtype[Any], start: int = 0, step: int = 1) -> "Lanes":
        """Every step-th lane, from `start` to the end of the register."""
        storage = dtype.storage if isinstance(dtype, DataType) else dtype
        return Lanes(storage, start, step, REGISTER_BYTES // storage.itemsize // step)

    @property
    def index(self) -> slice:
        last = self.start + self.step * (self.count - 1)
        return slice(self.start, last + 1, self.step or 1)

    @property
    def mask_bits(self) -> "Lanes":
        """The bits of a mask register that govern these lanes."""
        size = self.dtype.itemsize
        return Lanes(MASK.storage, self.start * size, self.step * size, self.count)

    def take(self, part: range) -> "Lanes":
        start = self.start + self.step * part.start
        return Lanes(self.dtype, start, self.step * part.step, len(part))

    def marks_from_bytes(self, marks: Array) -> Array:
        """Marks on a register's bytes (live, or undefined), gathered to one per lane."""
        by_lane = marks.reshape(*marks.shape[:-1], -1, self.dtype.itemsize)[..., self.index, :]
        merged = by_lane[..., 0]
        for byte in range(1, self.dtype.itemsize):
            merged = merged | by_lane[..., byte]
        return merged if self.step else np.broadcast_to(merged, (*marks.shape[:-1], self.count))

    def marks_to_bytes(self, marks: Array) -> Array:
        """The other way round. A mark takes one byte."""
        if not self.step:
            marks = np.bitwise_or.reduce(marks, axis=-1, keepdims=True)
        size = self.dtype.itemsize
        by_lane = np.zeros((*marks.shape[:-1], REGISTER_BYTES // size), unsigned(size))
        by_lane[..., self.index] = marks
        by_lane *= int.from_bytes(bytes([1] * size))  # Copies the mark into each byte of its lane.
        return by_lane.view(marks.dtype)


@dataclass(frozen=True, eq=False)
class Meaning:
    """How one destination register follows from the sources. Its other bytes become zero.

    `inputs` pairs the position of a source operand with the lanes read from it. `compute` gets one
    array per input, leaves them as they are, and returns a new array; None is a plain move.

    Lane k of the output depends on lane k of each input, unless `flow` gives a matrix
    [output lane, input lane] for each. `gate` names the mask bit of each output lane; with `idle`
    set it gates input 0 instead, whose inactive lanes read as `idle`. `permutes` says that input 0
    is only moved about, as the other inputs direct. `packs_bits` says that it converts between a
    mask and its packed bytes, bit for bit.
    """

    compute: Callable[..., Any] | None
    inputs: tuple[tuple[int, Lanes], ...]
    output: Lanes
    gate: Lanes | None = None
    flow: tuple[Array, ...] | None = None
    idle: float | None = None
    permutes: bool = False
    packs_bits: bool = False
    cast: Cast | None = None


def spread(marks: Array, flow: Array) -> Array:
    """Carries lane marks through a matrix [to, from]: each lane gets the OR of its sources."""
    if flow.all() or not marks.any():
        of_any: Array = np.bitwise_or.reduce(marks, axis=-1, keepdims=True)
        return of_any.repeat(len(flow), axis=-1)
    fan = max(1, int(flow.sum(axis=1).max()))
    sources = np.argsort(~flow, axis=1, kind="stable")[:, :fan]
    gathered = marks[..., sources] * np.take_along_axis(flow, sources, axis=1)
    merged: Array = np.bitwise_or.reduce(gathered, axis=-1)
    return merged
