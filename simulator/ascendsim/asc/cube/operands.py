"""What the cube's calls check of their tensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ascendsim.asc.arguments import of_type
from ascendsim.asc.positions import positions_of
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.cube.fractals import FRACTAL_BYTES, UNIT_BYTES, fractal_shape
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.grids import Grid, any_overlap
from ascendsim_isa.instructions import Reason, Signal, UnitFlags, Wait, Work
from ascendsim_isa.machine import AIV, L0A, L0B, L0C, L1, UB, Memory
from ascendsim_isa.places import Buffer
from ascendsim_isa.sizes import ceil_div

LocalKey = tuple[Buffer, int, int, DataType]

NO_UNIT_FLAG = 0
KEEPS_UNIT_FLAG = 2
FLIPS_UNIT_FLAG = 3


def key_of(tensor: LocalTensor, name: str) -> LocalKey:
    """The fields of a Local, as a plain tuple: this runs for every call."""
    if type(tensor) is not LocalTensor:
        of_type(tensor, LocalTensor, name)
    if tensor.lease.ended_at:
        tensor.require_alive()
    return tensor.buffer, tensor.address, tensor.end, tensor.dtype


class Local(NamedTuple):
    buffer: Buffer
    address: int
    end: int
    dtype: DataType

    @property
    def memory(self) -> Memory:
        return self.buffer.memory

    @property
    def offset(self) -> int:
        """From the start of its memory."""
        return self.address - current().ranges[self.memory].start

    def require_in(self, call: str, role: str, *memories: Memory) -> None:
        if self.memory not in memories:
            wanted = " or ".join(f"{x.name} ({positions_of(x)})" for x in memories)
            raise KernelError(
                "argument",
                f"{role} of {call} must lie in {wanted}, and {self.buffer.name} lies in "
                f"{self.memory.name}",
                rule="operands go from GM to L1 (data_copy), to L0A and L0B (load_data), to L0C "
                "(mmad), and out (fixpipe).",
            )

    def require_aligned(self, call: str, grid_bytes: int = 0) -> None:
        grid_bytes = grid_bytes or self.memory.alignment_bytes
        if self.address % grid_bytes:
            fix = "offsets into a tensor count elements; round each up to that grid."
            if self.buffer.address % grid_bytes:
                fix = (
                    "the buffer itself starts off that grid: round up its address, or the sizes of "
                    "the buffers before it."
                )
            raise KernelError(
                "alignment",
                f"{call} starts at byte {self.address - self.buffer.address} of "
                f"{self.buffer.name}, which is byte {self.offset} of {self.memory.name} and not a "
                f"multiple of {grid_bytes}",
                rule=self._layout() or "a copy starts on the grid of its memory.",
                fix=fix,
            )

    def require_holds(self, call: str, verb: str, grids: Sequence[Grid]) -> None:
        end = max(grid.end for grid in grids)
        if end > self.end:
            base = self.buffer.address
            raise KernelError(
                "bounds",
                f"{call} {verb} {byte_range(self.address - base, end - base)} of "
                f"{self.buffer.name} in {self.memory.name}, and the tensor has "
                f"{byte_range(self.address - base, self.end - base)}",
                rule=self._layout() or "a copy stays inside both tensors.",
                fix="check the sizes and strides against the tile, and give each buffer room for "
                "whole fractals.",
            )

    def _layout(self) -> str:
        if self.memory is L0C:
            return "a fractal of L0C is 16 rows of 16 elements, or 1024 bytes."
        if self.memory in (L1, L0A, L0B):
            return f"{fractal_shape(self.dtype)}, or {FRACTAL_BYTES} bytes."
        return ""

    def on_vector_core(self, call: str, sub_block: int) -> "Local":
        """The same place in the UB of one of the block's vector cores."""
        launch = current().launch
        seats = launch.group.seats_of(AIV)
        if sub_block >= len(seats):
            raise KernelError(
                "argument",
                f"{call} writes to the UB of vector core {sub_block}, and a block of this kernel "
                f"has {len(seats)} vector cores",
                fix="use @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2).",
            )
        its_ranges = launch.space.ranges[seats[sub_block].index]
        distance = its_ranges[UB].start - current().ranges[UB].start
        buffer = current().interned[_moved, self.buffer, distance]
        return Local(buffer, self.address + distance, self.end + distance, self.dtype)


def _moved(buffer: Buffer, distance: int) -> Buffer:
    return replace(buffer, address=buffer.address + distance, claim=None)


def require_apart(call: str, targets: Sequence[Grid], fix: str) -> None:
    if any_overlap(targets):
        raise KernelError(
            "argument",
            f"{call} writes some bytes twice",
            rule="the destinations within one instruction must not overlap.",
            fix=fix,
        )


def require_unit_flag(unit_flag: int) -> None:
    if unit_flag not in (NO_UNIT_FLAG, KEEPS_UNIT_FLAG, FLIPS_UNIT_FLAG):
        raise KernelError("argument", f"unit_flag is 0, 2 or 3, not {unit_flag}")


def units_between(start: int, end: int) -> int:
    """The unit flags of those addresses in L0C, as bits."""
    base = current().ranges[L0C].start
    first = (start - base) // UNIT_BYTES
    last = ceil_div(end - base, UNIT_BYTES)
    return (1 << last) - (1 << first)


def unit_flag_syncs(
    work: Work, unit_flag: int, units: int, needs_full: bool
) -> tuple[Wait | None, Signal | None]:
    """What comes before the work, and what comes after it."""
    if unit_flag == NO_UNIT_FLAG:
        return None, None
    common = (work.pipe, work.name, work.site, Reason.UNIT_FLAG, None)
    wait = Wait(*common, UnitFlags(units, needs_full, work))
    if unit_flag == KEEPS_UNIT_FLAG:
        return wait, None
    return wait, Signal(*common, UnitFlags(units, not needs_full, work))
