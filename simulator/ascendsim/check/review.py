"""What the text of a vector function shows to be wrong or doubtful, whatever its data."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ascendsim.check.scalars import doubt_about
from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector.binding import analysis_of
from ascendsim.execute.vector.reach import Reach
from ascendsim.execute.vector.spacing import Slip, slips_in
from ascendsim.timing.vector.spills import STACK_BYTES, least_stack_bytes
from ascendsim_isa.errors import KernelError, Warn
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.instructions import VectorCall, Work
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import (
    Affine,
    Body,
    Formula,
    Loop,
    Op,
    Program,
    Scalar,
    Step,
    walk,
)

_UNALIGNED_REGISTERS = 4  # For loads, and as many for stores.

_Doubt = tuple[str, Step]


def review(work: Work, warn: Warn) -> None:
    """Each program is read once. Every launch that calls it gives its warnings."""
    if not isinstance(work, VectorCall):
        return
    program = work.program
    doubts: list[_Doubt] | None = program.cache.get(review)
    if doubts is None:
        doubts = _doubts(work)
        program.cache[review] = doubts
    for text, step in doubts:
        warn(text, work.site if program.library else step.site or work.site)


def _doubts(call: VectorCall) -> list[_Doubt]:
    reaches = analysis_of(call).reaches
    doubts = list(_piled_blocks(reaches))
    if call.program.library:
        return doubts
    steps = list(_with_second_trips(call.program.body))
    # A load needs its register back to the priming, and a store needs it on to the flush.
    _require_few_streams(call, reversed(steps), ops.LOAD, ops.PRIME_STREAM)
    _require_few_streams(call, steps, ops.STORE, ops.FLUSH_STREAM)
    _require_room_for_spills(call)
    doubts += _wrapping_scalars(call)
    by_step = {id(reach.node.step): reach for reach in reaches}
    for slip in slips_in(call.program):
        if slip.access is None or _matters(slip, by_step.get(id(slip.access))):
            doubts.append((f"{slip.cause}. {slip.fix}", slip.step))
    return doubts


def _matters(slip: Slip, reach: Reach | None) -> bool:
    if reach is None:
        return False
    lanes = reach.node.pattern.lanes
    used = np.flatnonzero(reach.active.reshape(-1, lanes.count).any(axis=0))
    if not slip.grid_bytes:
        return len(used) > 1
    places_bytes = used * lanes.step * reach.element_bytes
    return reach.certain and bool((places_bytes % slip.grid_bytes).any())


def _with_second_trips(body: Body) -> Iterator[Step]:
    """The steps that go through unaligned registers. A second trip shows what a loop carries."""
    for item in body:
        if isinstance(item, Loop):
            once = list(_with_second_trips(item.body))
            yield from once * min(item.trips, 2)
        elif item.stream is not None:
            yield item


def _require_few_streams(call: VectorCall, steps: Iterable[Step], use: Op, end: Op) -> None:
    live: set[int | None] = set()
    for step in steps:
        if step.op is end:
            live.discard(step.stream)
        elif step.op is use:
            live.add(step.stream)
        if len(live) > _UNALIGNED_REGISTERS:
            raise KernelError(
                "capacity",
                f"{call.name} has {len(live)} streams of unaligned {use.name}s open at once",
                places=[("at", step.site or call.site), ("called from", call.site)],
                rule=f"there are {_UNALIGNED_REGISTERS} unaligned registers for loads and as many "
                "for stores, and the compiler does not spill them. reg.load and reg.store each "
                "need one for a moment.",
                fix="finish one stream before the next starts, or align some of the data.",
            )


def _require_room_for_spills(call: VectorCall) -> None:
    needed_bytes = least_stack_bytes(call.program.body)
    if needed_bytes > STACK_BYTES:
        raise KernelError(
            "capacity",
            f"{call.name} keeps so many registers live that their spills take {needed_bytes} "
            "bytes of stack",
            places=[("called from", call.site)],
            rule="there are 32 vector registers. The compiler spills the rest to a stack of "
            f"{STACK_BYTES} bytes, and refuses a function that needs more.",
            fix="load each value where it is used, or split the function.",
        )


def _wrapping_scalars(call: VectorCall) -> Iterator[_Doubt]:
    for step, trips, scalar in _integer_scalars(call.program):
        given = scalar.value
        values = given.extremes(trips) if isinstance(given, Affine) else (given,)
        for value in values:
            doubt = _doubt_at(step, value, scalar.dtype, call.site)
            if doubt:
                yield doubt, step


def review_arguments(program: Program, arguments: Sequence[object], site: Site, warn: Warn) -> None:
    """Float arguments are no part of the text, so their use as integers is judged at each call."""
    uses: list[tuple[Step, Scalar]] | None = program.cache.get(review_arguments)
    if uses is None:
        uses = []
        for step, _, scalar in _integer_scalars(program):
            if isinstance(scalar.value, Formula):
                uses.append((step, scalar))
        program.cache[review_arguments] = uses
    for step, scalar in uses:
        value = scalar.value.evaluate(arguments)
        doubt = _doubt_at(step, value, scalar.dtype, site)
        if doubt:
            warn(doubt, step.site or site)


def _integer_scalars(program: Program) -> Iterator[tuple[Step, tuple[int, ...], Scalar]]:
    """Each with its step, and the trip counts of the loops around that."""
    for step, trips in walk(program.body):
        if step.op is ops.UPDATE_MASK:
            continue
        for operand in step.srcs:
            if isinstance(operand, Scalar) and operand.dtype.is_int():
                yield step, trips, operand


def _doubt_at(step: Step, value: object, dtype: DataType, called_from: Site) -> str:
    try:
        return doubt_about(step.op.name, step.op, step.mode, value, dtype)
    except KernelError as error:
        error.add_place("at", step.site or called_from)
        error.add_place("called from", called_from)
        raise


def _piled_blocks(reaches: list[Reach]) -> Iterator[_Doubt]:
    for reach in reaches:
        step = reach.node.step
        if step.op is not ops.STORE or step.mode.block_stride or not reach.certain:
            continue
        run = reach.node.pattern.run
        by_block = reach.active.reshape(*reach.active.shape[:-1], -1, run)
        if (by_block.sum(axis=-2) > 1).any() and not _has_equal_blocks(reach.node.source):
            text = (
                "with a block stride of 0, several blocks are stored to the same 32 bytes. The "
                "vendor does not say which of them stays; the simulator assumes the last. Correct "
                "the stride, or mask off all blocks but one."
            )
            yield text, step


def _has_equal_blocks(value: g.Node | None) -> bool:
    """Whether it is computed lane by lane from scalars and from loads that repeat one block."""
    waiting = [value]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen or isinstance(node, g.Uniform):
            continue
        seen.add(node)
        if isinstance(node, g.Select) and isinstance(node.mask, g.KnownMask):
            waiting += node.chosen, node.other
        elif isinstance(node, g.Select) and node.other is None:
            waiting.append(node.chosen)
        elif isinstance(node, g.Apply) and not node.meaning.flow:
            if node.meaning.inputs[0][1].step:  # If not, it broadcasts one lane.
                waiting += node.sources
        elif not (isinstance(node, g.Access) and _repeats_a_block(node)):
            return False
    return True


def _repeats_a_block(load: g.Access) -> bool:
    return load.index is None and int(load.pattern.offsets.max()) < BLOCK_BYTES
