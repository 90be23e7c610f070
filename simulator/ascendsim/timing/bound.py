"""A quick lower bound on a launch's cycles, for a search to give up on a candidate early."""

from typing import Any

from ascendsim.device import Device
from ascendsim.timing.pipes import issue_costs
from ascendsim.timing.replay import launch_cycles
from ascendsim_isa.instructions import COPY, MTE2, MTE3, PIPES, VECTOR, S, V

_LIMITS = {S: "instruction count", MTE2: "bytes loaded", V: "vector work", MTE3: "bytes stored"}


def lower_bound(stream: list[Any], device: Device, blocks: int) -> tuple[float, str]:
    """No launch ends before the busiest pipe of any one core has done its work."""
    work, costs = [0.0] * len(PIPES), issue_costs(device)
    cheapest = min(device.scalar_queue_cycles, *costs.values())
    work[S] = cheapest * sum(x.kind != VECTOR for x in stream)
    for item in stream:
        if item.kind == VECTOR:
            work[V] += item.timing.cycles
        elif item.kind == COPY:
            streaming = item.bursts.number * item.bursts.length / device.dma_bytes_per_cycle
            work[item.pipe] += max(device.dma_issue_cycles, streaming)
    busiest = max(PIPES, key=work.__getitem__)
    return launch_cycles(device, blocks) + work[busiest], _LIMITS[busiest]
