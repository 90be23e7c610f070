"""A quick lower bound on a launch's cycles, by which a search orders and prunes its candidates."""

from ascendsim.device import Device
from ascendsim.timing.plan import Action, Plan
from ascendsim.timing.replay import launch_cycles
from ascendsim_isa.instructions import GmSide
from ascendsim_isa.machine import Role
from ascendsim_isa.tape import OWN_BLOCK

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
    """The least cycles of a launch with this among its blocks, and the block's largest cost.

    A first launch takes `cold_code_cycles` more.
    """
    work = {}
    for pipe, queue in plan.queues.items():
        work[pipe] = 0.0
        for action, _, _, _, cycles, _ in queue:
            if action is not Action.WAIT:
                work[pipe] += cycles
        if pipe.is_scalar:
            work[pipe] += plan.issuing_cycles[pipe.index]
    busiest = max(work, key=work.__getitem__)
    starting_cycles = launch_cycles(device, plan.tape.group, blocks)
    return starting_cycles + _longest_path(plan, device), _LIMITS[busiest.unit.role]


def _least_latency_cycles(side: GmSide, device: Device) -> float:
    if side.writes:
        return min(device.store_latency_cycles, device.hbm_latency_cycles)
    return min(device.l2_latency_cycles, device.hbm_latency_cycles)


def _longest_path(plan: Plan, device: Device) -> float:
    """The block's time if it had the chip to itself, and L2 held everything and were never busy.

    Each time here is a sum or a maximum of earlier ones, as in the full model. So whatever is left
    out, such as other blocks or a signal that comes later on the tape, can only make it too early.
    """
    tape = plan.tape
    steps = {}
    for pipe, queue in plan.queues.items():
        for step in queue:
            action, position, _, _, _, _ = step
            if action is not Action.FOLLOW_SCALAR:
                steps[position] = (pipe, step)
    end = [0.0] * (len(tape.instructions) + 1)  # The last is when the block began.
    free = dict.fromkeys(plan.queues, 0.0)  # When a pipe can take more.
    done = dict.fromkeys(plan.queues, 0.0)  # When all that it took is complete.
    last_scalar_end = [0.0] * tape.group.size
    for position in range(len(tape.instructions)):
        pipe, (action, _, issue_cycles, link, cycles, outcome) = steps[position]
        now = max(free[pipe], last_scalar_end[pipe.seat] + issue_cycles)
        if action is Action.WAIT:
            now = max(now, end[link] + cycles)
            end[position] = now
        elif action is Action.SIGNAL:
            end[position] = max(now, done[pipe])
        elif action is Action.WORK or action is Action.COPY_WITH_GM:
            latency = outcome if action is Action.WORK else _least_latency_cycles(outcome, device)
            now += cycles
            done[pipe] = max(done[pipe], now + latency)
            end[position] = done[pipe]
        else:
            if action is Action.BARRIER:
                now = max(now, done[pipe])
            for block, set_at in tape.remote_causes.get(position, ()):
                if block == OWN_BLOCK:
                    now = max(now, end[set_at] + device.cross_core_flag_cycles)
            end[position] = now
        free[pipe] = now
        if pipe.is_scalar:
            last_scalar_end[pipe.seat] = end[position]
    return max(*free.values(), *done.values())
