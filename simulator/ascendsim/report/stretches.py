"""Cuts the time of each pipe into stretches: busy with something, or idle for a reason.

A pipe is busy from when it starts an instruction until that is complete, so a copy is busy until
it lands. The scalar pipe is busy while it issues the instructions of all pipes.
"""

from enum import IntEnum

import numpy as np

from ascendsim.profile.cores import Role
from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Kind, is_work
from ascendsim_isa.formats.dtypes import Array

_ROUNDING_CYCLES = 1e-6


class State(IntEnum):
    WORKING = 0
    ISSUING = 1
    WAITING = 2  # At a wait, a barrier or sync_all.
    QUEUE_FULL = 3  # The scalar pipe cannot hand over its next instruction.
    STARVED = 4  # Its next instruction has not been issued.
    FINISHED = 5


# Each begins where the one before it ends. Where instructions overlap, the earlier has the time.
STRETCH = np.dtype([("start", "f8"), ("end", "f8"), ("state", "i1"), ("row", "i8")])


def is_busy(stretches: Array) -> Array:
    return np.asarray(stretches["state"] <= State.ISSUING)


def stretches_of(result: Result, core: int, pipe: int) -> Array:
    """From the start of the core's block to its end. `row` is of the trace, or NO_INDEX."""
    block_start, block_end = result.block_span(result.block_of(core))
    own = result.trace.of_core(core)
    events = result.trace.events[own]
    rows = np.arange(own.start, own.stop)
    is_here = events["pipe"] == pipe
    is_scalar = result.kind_of(core).pipes[pipe].role is Role.SCALAR
    if is_scalar:  # It passes through every instruction, and stops only at its own.
        starts = np.where(is_here, events["start"], events["issue"])
        ends = np.where(is_here, events["end"], events["issue"])
        works = is_work(events) & is_here
    else:
        events = events[is_here]
        rows = rows[is_here]
        starts = events["start"]
        ends = events["end"]
        works = is_work(events)

    reached = np.maximum.accumulate(np.append(block_start, ends))
    starts = np.clip(starts, reached[:-1], reached[1:])
    gaps = starts - reached[:-1]
    issuing = np.zeros(len(gaps))
    if is_scalar:
        working_cycles = (reached[1:] - starts)[works].sum()
        issuing = _issuing(gaps, result.busy_cycles[core][pipe] - working_cycles)

    # Three for each instruction: its issue, any further delay, and the instruction itself.
    found = np.empty((len(events), 3), STRETCH)
    found["start"] = np.column_stack([reached[:-1], reached[:-1] + issuing, starts])
    found["end"] = np.column_stack([reached[:-1] + issuing, starts, reached[1:]])
    found["state"][:, 0] = State.ISSUING
    found["state"][:, 1] = State.QUEUE_FULL if is_scalar else State.STARVED
    found["state"][:, 2] = np.where(works, State.WORKING, State.WAITING)
    found["row"] = NO_INDEX
    found["row"][:, 2] = rows
    rest = np.array([(reached[-1], block_end, State.FINISHED, NO_INDEX)], STRETCH)
    return _tidied(np.concatenate([found.ravel(), rest]))


def _issuing(gaps: Array, total_cycles: float) -> Array:
    """The part of each gap between issues that is work. The longest gaps hold stalls as well."""
    if gaps.sum() <= total_cycles + 1 or not len(gaps):
        return gaps
    lengths = np.append(0, np.sort(gaps))
    longer = np.arange(len(gaps), -1, -1)
    total_if_cut_there = np.cumsum(lengths) + longer * lengths
    return np.asarray(np.minimum(gaps, np.interp(total_cycles, total_if_cut_there, lengths)))


def _tidied(stretches: Array) -> Array:
    """Drops those that take no time, but for work, and joins runs that no instruction parts."""
    takes_time = stretches["end"] - stretches["start"] > _ROUNDING_CYCLES
    kept = stretches[takes_time | (stretches["state"] == State.WORKING)]
    is_first = np.ones(len(kept), bool)
    is_first[1:] = (kept["state"][1:] != kept["state"][:-1]) | (kept["row"][1:] != NO_INDEX)
    joined: Array = kept[is_first]
    joined["end"] = kept["end"][np.roll(is_first, -1)]
    return joined


def busy_parts(result: Result, core: int, pipe: int) -> Array:
    """The stretches in which a pipe is busy."""
    stretches = stretches_of(result, core, pipe)
    return np.asarray(stretches[is_busy(stretches)])


def memory_wait_cycles(result: Result, core: int, pipe: int, stretches: Array) -> Array:
    """For each stretch of a copy with GM, the busy time beyond what its bytes take at full rate."""
    kind = result.kind_of(core)
    cycles = np.zeros(len(stretches))
    if kind.pipes[pipe].role not in (Role.LOAD, Role.STORE):
        return cycles
    bytes_per_cycle = result.device.dma_bytes_per_cycle
    if kind.has(Role.CUBE):
        bytes_per_cycle = result.device.cube_dma_bytes_per_cycle
    works = stretches["state"] == State.WORKING
    events = result.trace.events[stretches["row"][works]]
    is_local = np.isin(events["name"], result.trace.tables.local_copies)
    lengths = (stretches["end"] - stretches["start"])[works]
    beyond = np.maximum(0, lengths - events["bytes"] / bytes_per_cycle)
    cycles[works] = np.where((events["kind"] == Kind.COPY) & ~is_local, beyond, 0)
    return cycles


def kinds_of(result: Result, stretches: Array) -> tuple[Array, Array]:
    """Groups those of one state, line, subject and cause: one of each group, and each's group."""
    has_row = stretches["row"] != NO_INDEX
    events = result.trace.events[stretches["row"][has_row]]
    sources = result.trace.events[["core", "pipe"]][events["cause"]]
    is_caused = events["cause"] != NO_INDEX
    size = len(result.group)
    is_in_its_block = sources["core"] // size == events["core"] // size
    source_core = np.where(is_in_its_block, sources["core"] % size, size + sources["core"])
    columns = [events[name] for name in ("name", "line", "subject", "reason", "kind", "bytes")]
    columns += [np.where(is_caused, source_core, NO_INDEX), np.where(is_caused, sources["pipe"], 0)]
    # Sorting whole rows is slow, so the columns are folded into one number, one after another.
    numbers = np.zeros(len(events), np.int64)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        _, numbers = np.unique(numbers * len(values) + codes, return_inverse=True)
    keys = stretches["state"].astype(np.int64)
    keys[has_row] += len(State) * (numbers + 1)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return stretches[firsts], groups
