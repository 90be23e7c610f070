"""Says where a launch is unlike all the published ones to which the model was fitted."""

from collections import Counter
from collections.abc import Iterator

from ascendsim.device import Device
from ascendsim.device.catalog import DEFAULT_PART, device
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Result
from ascendsim.profile.retime import Recording
from ascendsim.timing.vector.machine_code import flatten
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.instructions import Kind

# The least that any scored case in benchmarks/published has.
_SHORTEST_VECTOR_US = 7
_SHORTEST_CUBE_US = 25
_SHORTEST_BURST_BYTES = 128
_SHORTEST_WRITE_BACK_BYTES = 8192
_SMALLEST_DRAIN_ELEMENTS = 64 * 64
_FEWEST_CORES_OF_A_SHORT_LAUNCH = 32
# A launch is short if the waits of a first launch are at least this share of it.
_TELLING_SHARE = 0.1
_INDEXED_MNEMONICS = ("VGATHER2", "VGATHERB", "VSCATTER")
# A device may differ in these and still be timed by the fitted laws.
_FREE_FIELDS = ("name", "vector_cores", "hbm_gib", "ub_bytes")


def caveats(result: Result, recording: Recording) -> list[str]:
    found = []
    if not _is_the_fitted_part(result.device):
        found.append(f"the model was fitted to {DEFAULT_PART} alone")
    unlike = [*_kinds_of_launch(result, recording), *_kinds_of_copy(result, recording)]
    if result.cube_cores and _has_small_tiles(recording):
        unlike.append(f"output tiles under {_SMALLEST_DRAIN_ELEMENTS} elements")
    if _has_indexed_accesses(recording):
        unlike.append("bank conflicts of gathers and scatters")
    if unlike:
        found.append(f"not calibrated for {', '.join(unlike)}")
    if _shares_reads_past_l2(recording):
        found.append("cores that read the same addresses past L2 may take twice as long")
    return found


def _is_the_fitted_part(part: Device) -> bool:
    fitted = device()
    return all(value == getattr(fitted, name) for name, value in part if name not in _FREE_FIELDS)


def _has_small_tiles(recording: Recording) -> bool:
    """Most of its drains must be small, since the edge of any matrix may have a few."""
    drains = 0
    small_drains = 0
    for work, calls in recording.calls().items():
        if isinstance(work, Fixpipe):
            drains += calls
            if work.moved_bytes < _SMALLEST_DRAIN_ELEMENTS * work.target_dtype.sizeof():
                small_drains += calls
    return small_drains > drains / 2


def _has_indexed_accesses(recording: Recording) -> bool:
    sources = {}
    for plan in recording.plans:
        for share in plan.shares.values():
            sources[id(share.function.source)] = share.function.source
    for source in filter(None, sources.values()):
        if any(item.mnemonic in _INDEXED_MNEMONICS for item, _ in flatten(source.code)):
            return True
    return False


def _shares_reads_past_l2(recording: Recording) -> bool:
    """Whether most of the bytes that are read so are also read so by another block."""
    sides_by_plan = {}
    for plan in recording.plans:
        sides = enumerate(work.gm for work in plan.tape.works)
        sides_by_plan[plan] = [(n, x) for n, x in sides if x and x.bypass_l2 and not x.writes]
    readers: Counter[tuple[int, int]] = Counter()
    for plan, operands in recording.blocks:
        reads = sides_by_plan[plan]
        readers.update({(side.array.address + operands[n], side.size_bytes) for n, side in reads})
    all_bytes = sum(size * blocks for (_, size), blocks in readers.items())
    shared_bytes = sum(size * blocks for (_, size), blocks in readers.items() if blocks > 1)
    return shared_bytes > all_bytes / 2


def _is_short_and_first_on_few_cores(result: Result) -> bool:
    if result.warm or (result.cube_cores or result.cores) >= _FEWEST_CORES_OF_A_SHORT_LAUNCH:
        return False
    waiting_cycles = result.device.cold_code_cycles + result.device.cold_translation_cycles
    return waiting_cycles >= _TELLING_SHARE * result.cycles


def _kinds_of_launch(result: Result, recording: Recording) -> Iterator[str]:
    shortest_us = _SHORTEST_CUBE_US if result.cube_cores else _SHORTEST_VECTOR_US
    if result.duration_us < shortest_us:
        yield f"launches under {shortest_us} µs"
    elif _is_short_and_first_on_few_cores(result):
        yield f"short first launches on under {_FEWEST_CORES_OF_A_SHORT_LAUNCH} cores"
    if recording.held:
        yield "L2 kept from earlier launches"
    elif result.warm and (result.cores > 1 or result.cube_cores):
        yield "repeated launches"
    if result.blocks > recording.group.blocks_at_once(result.device.vector_cores):
        yield "more blocks than cores"
    if result.bottleneck == Role.SCALAR:
        yield "kernels bound by the scalar unit"


def _kinds_of_copy(result: Result, recording: Recording) -> Iterator[str]:
    copies = 0
    short_copies = 0
    stores = 0
    has_atomics = False
    has_stores_past_l2 = False
    for work, calls in recording.calls().items():
        side = work.gm
        if side is None or work.kind is not Kind.COPY:
            continue
        copies += calls
        run_bytes = side.size_bytes if side.is_one_run else side.length
        if run_bytes < _SHORTEST_BURST_BYTES and not side.reshapes:
            short_copies += calls
        if side.writes:
            stores += calls
            if side.bypass_l2:
                has_stores_past_l2 = True
        if side.atomic:
            has_atomics = True
    if short_copies > copies / 2:
        yield f"bursts under {_SHORTEST_BURST_BYTES} bytes"
    traffic = result.traffic
    if traffic.hbm_written_bytes and traffic.written_bytes < stores * _SHORTEST_WRITE_BACK_BYTES:
        yield f"stores under {_SHORTEST_WRITE_BACK_BYTES} bytes that reach HBM"
    if has_atomics:
        yield "atomic stores"
    if has_stores_past_l2:
        yield "stores that bypass L2"
