"""The laws of the cube core's units. docs/accuracy.md says which are documented."""

from ascendsim.device import Device
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.fractals import FRACTAL_ROWS, strip_columns
from ascendsim_isa.cube.mmad import Hf32, Mmad
from ascendsim_isa.cube.moves import Fill, Move, NibbleTransposingMove, SquareTransposingMove
from ascendsim_isa.formats.dtypes import float32
from ascendsim_isa.instructions import GmSide, Work
from ascendsim_isa.machine import L0A, L0B, L1, UB
from ascendsim_isa.sizes import round_up

_HALF_BITS = 16
_FLOAT32_SLOWDOWN = 8  # Against HF32.
_FIXPIPE_ELEMENTS_PER_CYCLE = 64
_STRIDED_DRAIN_SLOWDOWN = 4
_TRANSPOSING_SLOWDOWN = 2


def work_cycles(work: Work, device: Device) -> tuple[float, float]:
    """For how long it occupies its pipe at the least, and the latency that follows."""
    if isinstance(work, Mmad):
        return _mmad_cycles(work, device) + device.cube_issue_cycles, device.cube_latency_cycles
    if isinstance(work, Fixpipe):
        if work.gm:
            return _drain_cycles(work, device), device.fixpipe_store_latency_cycles
        return _drain_cycles(work, device), device.fixpipe_latency_cycles
    if work.gm:
        return _fetch_cycles(work.gm, device), 0.0
    if isinstance(work, Fill):
        return work.moved_bytes / device.l0_load_bytes_per_cycle, device.l0_load_latency_cycles
    assert isinstance(work, Move)
    if work.destination.memory in (L1, UB):
        return work.moved_bytes / device.ub_l1_bytes_per_cycle, device.ub_l1_latency_cycles
    return sum(feed_cycles(work, device)), device.l0_load_latency_cycles


def feed_cycles(load: Move, device: Device) -> list[float]:
    """The time of each pair of a load from L1: its data, and its MX scales if it has any."""
    cycles = []
    for pair in load.pairs:
        if pair.target_buffer.memory in (L0A, L0B):
            cycles.append(pair.source.size_bytes / device.l0_load_bytes_per_cycle)
        else:
            cycles.append(pair.source.size_bytes / device.l1_table_bytes_per_cycle)
    if isinstance(load, NibbleTransposingMove | SquareTransposingMove):
        cycles[0] *= _TRANSPOSING_SLOWDOWN
    return cycles


def peak_macs_per_cycle(mmad: Mmad, device: Device) -> float:
    """Halving the operands' width doubles the rate."""
    dtype = mmad.left.dtype
    macs = device.cube_macs_per_cycle * _HALF_BITS / dtype.bits
    if dtype is float32 and mmad.hf32 is Hf32.OFF:
        macs /= _FLOAT32_SLOWDOWN
    return macs


def _mmad_cycles(mmad: Mmad, device: Device) -> float:
    """The cube multiplies whole fractals."""
    rows = round_up(mmad.m, FRACTAL_ROWS)
    columns = round_up(mmad.n, FRACTAL_ROWS)
    depth = round_up(mmad.k, strip_columns(mmad.left.dtype))
    return rows * columns * depth / peak_macs_per_cycle(mmad, device)


def _fetch_cycles(side: GmSide, device: Device) -> float:
    cycles = max(device.dma_issue_cycles, side.size_bytes / device.cube_dma_bytes_per_cycle)
    if side.reshapes:
        cycles = max(cycles, len(side.planes) * side.number * device.cube_dma_row_cycles)
    return cycles


def _drain_cycles(fixpipe: Fixpipe, device: Device) -> float:
    """Two UBs are written at once."""
    destinations = len({piece.buffer for piece in fixpipe.pieces})
    elements = fixpipe.moved_bytes // fixpipe.target_dtype.sizeof()
    cycles = max(
        elements / _FIXPIPE_ELEMENTS_PER_CYCLE,
        fixpipe.moved_bytes / (destinations * device.fixpipe_bytes_per_cycle),
    )
    if fixpipe.matrices[0].row_step > 1:
        cycles *= _STRIDED_DRAIN_SLOWDOWN
    return cycles


def head_start_cycles(earlier: Work | None, later: Work | None, device: Device) -> float:
    """Under unit flags, how long before the earlier is complete the later may start.

    It never waits for the latency. If both go through the fractals in one order, it follows close
    behind, and only must not end first.
    """
    if not isinstance(earlier, Mmad | Fixpipe) or not isinstance(later, Mmad | Fixpipe):
        return 0.0
    earlier_cycles, latency = work_cycles(earlier, device)
    if earlier.row_major != later.row_major:
        return latency
    later_cycles, _ = work_cycles(later, device)
    if isinstance(earlier, Mmad):
        return min(earlier_cycles, later_cycles)  # Its first results take the latency to appear.
    return latency + min(earlier_cycles, later_cycles)
