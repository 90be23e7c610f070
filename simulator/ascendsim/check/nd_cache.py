"""The cache through which N-D copies read: one for each core, and coherent with nothing.

Its rule of eviction is not published, so bytes count as cached until the core calls nd_dma_dci.
A *session* is the time of one core from one such call to the next.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from ascendsim.check.gm_log import GmLog, Stretch, Table
from ascendsim.support.ragged import flattened
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.grid_copies import NdCacheFlush, NdCopy
from ascendsim_isa.tape import Tape

_NO_SESSION = -1


def require_fresh_reads(log: GmLog, stretches: Sequence[Stretch], regions: set[int]) -> None:
    """For a launch without races, so that the log has the true order of accesses that overlap."""
    table = log.table(stretches, regions & log.written_regions(stretches), only_writes=False)
    if table is None:
        return
    starts, ends, access, writes, _ = table.runs
    # The runs' ends cut GM into pieces, each of which an access covers whole or not at all.
    edges = np.unique(np.concatenate([starts, ends]))
    first_piece = edges.searchsorted(starts)
    counts = edges.searchsorted(ends) - first_piece
    sessions = _sessions(table)[access]
    read_runs = np.flatnonzero(sessions != _NO_SESSION)
    read, read_piece = _by_piece(read_runs, first_piece, counts)
    order = np.lexsort((access[read], sessions[read], read_piece))
    read = read[order]
    read_piece = read_piece[order]
    is_again = (np.diff(read_piece) == 0) & (np.diff(sessions[read]) == 0)
    if not is_again.any():
        return
    # A moment in the life of a piece is one number, so a search finds the writes between two.
    accesses = len(table.numbers)
    written, written_piece = _by_piece(np.flatnonzero(writes), first_piece, counts)
    write_moments = np.sort(written_piece * accesses + access[written])
    writes_before = write_moments.searchsorted(read_piece * accesses + access[read])
    stale = np.flatnonzero(is_again & (np.diff(writes_before) > 0))
    if stale.size:
        pair = stale[access[read[stale + 1]].argmin()]
        write = write_moments[writes_before[pair]] % accesses
        piece = read_piece[pair]
        story = (access[read[pair]], write, access[read[pair + 1]])
        _refuse(log, table, story, int(edges[piece]), int(edges[piece + 1]))


def _by_piece(runs: Array, first_piece: Array, counts: Array) -> tuple[Array, Array]:
    """Each run once for each of its pieces, and those pieces."""
    which, within = flattened(counts[runs])
    repeated = runs[which]
    return repeated, first_piece[repeated] + within


def _sessions(table: Table) -> Array:
    """For each access: a number for its session, if it is an N-D copy."""
    flushes: dict[Tape, dict[int, list[int]]] = {}
    numbered: dict[tuple[int, int, int], int] = {}
    sessions = np.full(len(table.numbers), _NO_SESSION)
    for index, (track, number) in enumerate(zip(table.tracks, table.numbers, strict=True)):
        tape = track.tape
        work = tape.works[number]
        if isinstance(work, NdCopy):
            if tape not in flushes:
                flushes[tape] = _flushes_by_seat(tape)
            earlier = bisect_left(flushes[tape][work.pipe.seat], tape.work_positions[number])
            key = (track.block, work.pipe.seat, earlier)
            sessions[index] = numbered.setdefault(key, len(numbered))
    return sessions


def _flushes_by_seat(tape: Tape) -> dict[int, list[int]]:
    positions = defaultdict(list)
    for position, instruction in enumerate(tape.instructions):
        if isinstance(instruction, NdCacheFlush):
            positions[instruction.pipe.seat].append(position)
    return positions


def _refuse(log: GmLog, table: Table, story: Sequence[int], start: int, end: int) -> NoReturn:
    first, write, again = (log.access_in(table, index) for index in story)
    array = again.array
    span = byte_range(start - array.address, end - array.address)
    raise KernelError(
        "race",
        f"an N-D copy may get {span} of {array.name} from its cache, as they were before a write",
        places=[
            (f"{first.core_name} reads", first.instruction.site),
            (f"{write.core_name} writes", write.instruction.site),
            (f"{again.core_name} reads again", again.instruction.site),
        ],
        rule="N-D copies read through a cache of their core's, which no write updates.",
        fix="call asc.nd_dma_dci() before the second read.",
        core=again.core,
    )
