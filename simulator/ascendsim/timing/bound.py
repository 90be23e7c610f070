"""A quick lower bound on a launch's cycles, for a search to give up on a candidate early."""

from ascendsim.device import Device
from ascendsim.timing.plan import Action, Plan
from ascendsim.timing.replay import launch_cycles
from ascendsim_isa.machine import Role

_LIMITS = {
    Role.SCALAR: "instruction count",
    Role.LOAD: "bytes loaded",
    Role.VECTOR: "vector work",
    Role.STORE: "bytes stored",
    Role.FEED: "loads to L0",
    Role.CUBE: "multiplies",
    Role.DRAIN: "results stored",
}


def lower_bound(plan: Plan, device: Device, blocks: int) -> tuple[float, str]:
    """No launch ends before the busiest pipe of any one core has done its work."""
    work = {}
    for pipe, queue in plan.queues.items():
        work[pipe] = sum(
            cycles for action, _, _, _, cycles, _ in queue if action is not Action.WAIT
        )
        if pipe.is_scalar:
            work[pipe] += plan.issuing_cycles[pipe.seat]
    busiest = max(work, key=work.__getitem__)
    starting_cycles = launch_cycles(device, plan.tape.group, blocks)
    return starting_cycles + work[busiest], _LIMITS[busiest.unit.role]
