"""Turns a timed launch into a Result. The trace is built only when a view asks for it."""

from dataclasses import dataclass
from functools import lru_cache

from ascendsim.device import Device
from ascendsim.profile.advice import advise
from ascendsim.profile.cores import CoreKind, Memory, Pipe, Role
from ascendsim.profile.events import trace_of
from ascendsim.profile.result import Advice, Buffer, Result, Traffic
from ascendsim.profile.retime import Recording
from ascendsim.profile.trace import Trace
from ascendsim.timing.chip import Timing
from ascendsim_isa import machine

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
    first_launch_cycles = timing.cold_code_cycles
    if not warm and traffic != Traffic():
        first_launch_cycles += device.cold_translation_cycles
    seats = recording.blocks[0].plan.tape.group.seats
    group = []
    for seat in seats:
        sizes_bytes = tuple(getattr(device, memory.size_field) for memory in seat.kind.memories)
        group.append(_described(seat.kind, sizes_bytes))
    busy_cycles = [
        [times.busy[pipe.index] for pipe in seat.pipes.values()]
        for times in timing.blocks
        for seat in seats
    ]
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
        warnings=list(recording.warnings),
        details=LaunchDetails(recording, timing, device),
    )


@lru_cache(maxsize=16)
def _described(kind: machine.CoreKind, sizes_bytes: tuple[int, ...]) -> CoreKind:
    pipes = []
    for unit, purpose in kind.units.items():
        role = Role(unit.role.value)
        pipes.append(Pipe(unit.name, role, purpose, _COLOURS[role]))
    names = [memory.name for memory in kind.memories]
    return CoreKind(kind.name, tuple(pipes), tuple(map(Memory, names, sizes_bytes)))


@dataclass(frozen=True)
class LaunchDetails:
    recording: Recording
    timing: Timing
    device: Device

    def trace(self) -> Trace:
        return trace_of(self.timing.blocks, self.device)

    def memory_maps(self) -> dict[str, list[Buffer]]:
        seats = self.recording.blocks[0].plan.tape.group.seats
        maps: dict[str, list[Buffer]] = {x.name: [] for seat in seats for x in seat.kind.memories}
        for buffer in self.recording.buffers:
            maps[buffer.memory.name].append(Buffer(buffer.name, buffer.address, buffer.size_bytes))
        return maps

    def assumed_timings(self) -> list[str]:
        assumed: set[str] = set()
        for plan in self.recording.plans:
            for share in plan.shares.values():
                assumed.update(share.function.assumed)
            for instruction in set(plan.tape.instructions):
                if instruction.assumed_timing:
                    assumed.add(instruction.assumed_timing)
            if plan.tape.remote_causes:
                assumed.add("cross-core flags")
        return sorted(assumed)

    def advice(self, result: Result) -> list[Advice]:
        return advise(result, self.recording)
