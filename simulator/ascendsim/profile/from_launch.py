"""Turns a timed launch into a Result. The trace is built only when a view asks for it."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from ascendsim.device import Device
from ascendsim.profile import calibration, contents
from ascendsim.profile.cores import CoreKind, Memory, Pipe, Role
from ascendsim.profile.cube_work import CubeWork
from ascendsim.profile.events import trace_of
from ascendsim.profile.result import Advice, Buffer, Result, Traffic
from ascendsim.profile.retime import Recording
from ascendsim.profile.trace import Trace
from ascendsim.timing.replay import Timing
from ascendsim_isa import machine
from ascendsim_isa.tape import OWN_BLOCK

if TYPE_CHECKING:
    from ascendsim.profile.advice import Adviser

_OVERFILLED = (
    "over {depth} instructions queue behind a wait whose signal is issued after them. If the "
    "pipe's queue holds no more, as we infer, the core hangs: issue the signal first."
)
# They are distinct to colour-blind eyes.
_COLOURS = {
    Role.SCALAR: "#8a8f98",
    Role.LOAD: "#0072b2",
    Role.VECTOR: "#d55e00",
    Role.STORE: "#009e73",
    Role.FEED: "#56b4e9",
    Role.CUBE: "#cc79a7",
    Role.DRAIN: "#e69f00",
}


def result_of_launch(
    kernel: str, device: Device, warm: bool, timing: Timing, recording: Recording
) -> Result:
    traffic = Traffic(**vars(timing.traffic))
    seats = recording.group.seats
    first_launch_cycles = timing.cold_code_cycles
    if not warm and traffic != Traffic():
        # In a mixed block, one kind of core may start to copy only after the other has.
        kinds = {seat.kind for seat in seats}
        first_launch_cycles += len(kinds) * device.cold_translation_cycles
    group = []
    for seat in seats:
        sizes_bytes = tuple(getattr(device, memory.size_field) for memory in seat.kind.memories)
        group.append(_described(seat.kind, sizes_bytes, is_mixed=len(seats) > 1))
    busy_cycles = [
        [times.busy[pipe.index] for pipe in seat.pipes.values()]
        for times in timing.blocks
        for seat in seats
    ]
    warnings = list(recording.warnings)
    if timing.overfills_a_queue:
        warnings.append(_OVERFILLED.format(depth=device.pipe_queue_depth))
    return Result(
        kernel=kernel,
        device=device,
        warm=warm,
        cycles=timing.cycles,
        launch_cycles=timing.launch_cycles,
        first_launch_cycles=first_launch_cycles,
        group=tuple(group),
        core_spans=timing.spans,
        busy_cycles=busy_cycles,
        traffic=traffic,
        notes={},
        warnings=warnings,
        details=LaunchDetails(recording, timing, device),
    )


@lru_cache(maxsize=16)
def _described(kind: machine.CoreKind, sizes_bytes: tuple[int, ...], is_mixed: bool) -> CoreKind:
    pipes = []
    for unit, purpose in kind.units.items():
        role = Role(unit.role.value)
        if is_mixed and unit is machine.ROUTES[machine.UB, machine.L1].unit:
            purpose += " or L1"
        pipes.append(Pipe(unit.name, role, purpose, _COLOURS[role]))
    names = [memory.name for memory in kind.memories]
    return CoreKind(kind.name, tuple(pipes), tuple(map(Memory, names, sizes_bytes)))


@dataclass(frozen=True)
class LaunchDetails:
    recording: Recording
    timing: Timing
    device: Device
    _advisers: list["Adviser"] = field(default_factory=list)

    def trace(self) -> Trace:
        return trace_of(self.timing.blocks, self.device)

    def trace_of_block(self, block: int) -> Trace | None:
        times = self.timing.blocks[block]
        for sets in times.job.plan.tape.remote_causes.values():
            if any(place.block != OWN_BLOCK for place in sets):
                return None
        return trace_of([times], self.device)

    def memory_maps(self) -> dict[str, list[Buffer]]:
        return contents.memory_maps(self.recording, self.device)

    def assumed_timings(self) -> list[str]:
        return contents.assumed_timings(self.recording)

    def caveats(self, result: Result) -> list[str]:
        return calibration.caveats(result, self.recording)

    def cube_work(self) -> list[CubeWork]:
        return contents.cube_work(self.recording, self.device)

    def working_cycles(self) -> list[list[float]]:
        return contents.working_cycles(self.recording)

    def advice(self, result: Result) -> list[Advice]:
        return self._adviser(result).advice()

    def limits(self, result: Result) -> list[Advice]:
        return self._adviser(result).limits()

    def _adviser(self, result: Result) -> "Adviser":
        # Most programs never ask, and need not load the trials.
        from ascendsim.profile.advice import Adviser

        if not self._advisers:
            self._advisers.append(Adviser(result, self.recording, self.timing))
        return self._advisers[0]
