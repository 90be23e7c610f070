"""The time of transposes, compactions and sorts. None of it is published for the 950."""

from collections.abc import Callable

from ascendsim.device import Device
from ascendsim.timing.vector.instruction_table import ANY_TYPE, row_for
from ascendsim.timing.vector.vector_time import Share, VectorTiming
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.rearranging.work import Rearrangement
from ascendsim_isa.tape import Tape

_Timer = Callable[[VectorCall], Share]


def rearrangement_shares(tape: Tape, alone: _Timer, device: Device) -> dict[int, Share]:
    """By position. `alone` times a vector function."""
    distinct = [work for work in set(tape.works) if isinstance(work, Rearrangement)]
    if not distinct:
        return {}
    shares: dict[object, Share] = {work: _share(work, alone, device) for work in distinct}
    placed = zip(tape.work_positions, tape.works, strict=True)
    return {position: shares[work] for position, work in placed if work in shares}


def _share(work: Rearrangement, alone: _Timer, device: Device) -> Share:
    """An instruction outside any vector function is taken to start and drain as a function does."""
    cost = work.cost
    if cost.function is not None and not cost.instructions:
        return alone(cost.function)
    row = row_for(cost.mnemonic, ANY_TYPE)
    overhead = device.vf_start_cycles + row.latency + device.vf_drain_cycles
    busy_cycles = cost.beats * row.interval
    cycles: float = cost.instructions * max(1, overhead - device.vf_hidden_cycles) + busy_cycles
    instructions = cost.instructions
    if cost.function is not None:
        share = alone(cost.function)
        cycles += cost.calls * share.cycles
        instructions += cost.calls * share.function.instructions
    limit = f"the {cost.mnemonic} unit" if 2 * busy_cycles > cycles else "start and drain"
    whole_cycles = cycles + device.vf_hidden_cycles
    assumed = (work.name,)
    timing = VectorTiming(work.name, whole_cycles, instructions, cost.instructions, limit, assumed)
    return Share(cycles, timing)
