"""Streams of unaligned accesses, which must be contiguous.

An unaligned register carries the partial 32-byte block from one access to the next. A load takes
its head from there, and a store leaves its tail there.
"""

from collections import defaultdict
from enum import Enum
from typing import NamedTuple

import numpy as np

from ascendsim.execute.vector.limits import places
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Body, Loop, Program, Step, walk


class Break(Enum):
    LOAD_JUMPS = 0
    STORE_JUMPS = 1
    NEVER_FLUSHED = 2


class Seam(NamedTuple):
    """Two neighbours in a stream, which may not join. Offsets are bytes from their pointers."""

    kind: Break
    earlier: Step
    ends_at: int
    later: Step
    starts_at: int


def seams_of(program: Program) -> list[Seam]:
    """Where its streams do not plainly join. Whether that matters depends on the addresses."""
    seams = []
    for (_, loads), body in _by_stream(program.body).items():
        seams += _seams_in(body, loads)
    return seams


def _by_stream(body: Body) -> dict[tuple[int, bool], list[Step | Loop]]:
    """For the loads of each stream, and for its stores, the body with nothing else in it."""
    bodies: dict[tuple[int, bool], list[Step | Loop]] = defaultdict(list)
    for item in body:
        if isinstance(item, Loop):
            for key, inner in _by_stream(item.body).items():
                bodies[key].append(Loop(item.trips, tuple(inner)))
        elif item.stream is not None:
            loads = item.op in (ops.PRIME_STREAM, ops.LOAD)
            bodies[item.stream, loads].append(item)
    return bodies


def _seams_in(body: Body, loads: bool) -> list[Seam]:
    steps = [step for step, _ in walk(body)]
    numbers = {id(step): number for number, step in enumerate(steps)}
    which, starts = _in_order(body, numbers, ()).T
    pointers = np.array([step.pointer for step in steps])[which]
    moves_data = np.array([step.op in (ops.LOAD, ops.STORE) for step in steps])[which]
    ends = starts + np.array([_advance_bytes(step) for step in steps])[which]
    apart = (pointers[:-1] != pointers[1:]) | (ends[:-1] != starts[1:])
    # Any load needs what came before it, and any store leaves something to what follows.
    apart &= moves_data[1:] if loads else moves_data[:-1]
    kind = Break.LOAD_JUMPS if loads else Break.STORE_JUMPS
    seams = []
    for k in _distinct_jumps(np.flatnonzero(apart), which, pointers, starts, ends):
        earlier = steps[which[k]]
        later = steps[which[k + 1]]
        seams.append(Seam(kind, earlier, int(ends[k]), later, int(starts[k + 1])))
    last = steps[which[-1]]
    if last.op is ops.STORE:
        seams.append(Seam(Break.NEVER_FLUSHED, last, int(ends[-1]), last, 0))
    return seams


def _distinct_jumps(at: Array, which: Array, pointers: Array, starts: Array, ends: Array) -> Array:
    """Of the jumps from access `at` to the next, the first of each kind.

    Jumps that lie alike on the 32-byte grid are all right or all wrong, so one stands for all.
    """
    if not at.size:
        return at
    crosses = pointers[at] != pointers[at + 1]
    gaps = np.where(crosses, starts[at + 1] - ends[at], 0)
    looks = (which[at], which[at + 1], ends[at] % BLOCK_BYTES, starts[at + 1] % BLOCK_BYTES, gaps)
    _, firsts = np.unique(np.stack(looks), axis=1, return_index=True)
    return np.asarray(at[np.sort(firsts)])


def _in_order(body: Body, numbers: dict[int, int], trips: tuple[int, ...]) -> Array:
    """For each trip of the loops around `body`, its (step number, offset) pairs as they run."""
    parts = []
    for item in body:
        if isinstance(item, Loop):
            inner = _in_order(item.body, numbers, (*trips, item.trips))
            parts.append(inner.reshape(*trips, -1, 2))
        else:
            assert item.address is not None
            pairs = np.empty((*trips, 1, 2), np.int64)
            pairs[..., 0] = numbers[id(item)]
            pairs[..., 1] = item.address.offset_bytes.values(trips, len(trips) + 1)
            parts.append(pairs)
    return np.concatenate(parts, axis=-2)


def _advance_bytes(step: Step) -> int:
    """How far past the step's own address the stream stands afterwards."""
    return int(step.mode.stream_bytes) if step.op in (ops.LOAD, ops.STORE) else 0


def require_contiguous(call: VectorCall, seams: list[Seam]) -> None:
    """A stream may jump only where its register holds nothing that is needed."""
    for seam in seams:
        end = call.spans[2 * seam.earlier.pointer] + seam.ends_at
        start = call.spans[2 * seam.later.pointer] + seam.starts_at
        held_bytes = end % BLOCK_BYTES
        if seam.kind is Break.NEVER_FLUSHED and held_bytes:
            raise KernelError(
                "undefined",
                f"the last {held_bytes} bytes of an unaligned store never reach UB",
                places=places(call, seam.earlier),
                rule="what lies past the last 32-byte boundary stays in the unaligned register.",
                fix="call reg.store_unalign_post after the last store.",
            )
        if seam.kind is Break.STORE_JUMPS and start != end and held_bytes:
            raise KernelError(
                "undefined",
                f"a stream of unaligned stores jumps {_jump(call, seam, end, start)}, so the last "
                f"{held_bytes} bytes before the jump never reach their place",
                places=places(call, seam.later),
                rule="what lies past the last 32-byte boundary stays in the unaligned register, "
                "and is written in front of the next address.",
                fix="call reg.store_unalign_post where the last store ended, before storing "
                "elsewhere; or use reg.store for each piece.",
            )
        if seam.kind is Break.LOAD_JUMPS and start != end and start % BLOCK_BYTES:
            raise KernelError(
                "undefined",
                f"a stream of unaligned loads jumps {_jump(call, seam, end, start)}, so the head "
                "of this load comes from the old place",
                places=places(call, seam.later),
                rule="a load takes its first, partial block from the unaligned register. That "
                "follows post_update forwards, by at most 256 bytes.",
                fix="call reg.load_unalign_pre at each new place, or use reg.load for each piece.",
            )


def _jump(call: VectorCall, seam: Seam, end: int, start: int) -> str:
    old = call.buffers[seam.earlier.pointer]
    new = call.buffers[seam.later.pointer]
    return (
        f"from byte {end - old.address} of {old.name} to byte {start - new.address} of {new.name}"
    )
