"""64-bit arithmetic on operands of two registers.

The vendor's routines work on 64 lanes, as a register of low words and one of high words. An operand
of one register is converted to that form and back (cannmirror/asc-devkit,
impl/basic_api/reg_compute/dav_3510), so 64 lanes cost no more than 32. The DSL gets the values the
other way round: it splits a pair, and runs the operation on each half. Here that becomes one step.
"""

from dataclasses import replace

from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import Elementwise
from ascendsim_isa.vector.program import Body, Loop, Register, Step

# After splitting its operands, such a call unpacks each half of the mask, runs on each half, and
# joins the results.
_LAST_STEPS = 5


def with_pairs_joined(body: Body) -> list[Step | Loop]:
    joined: list[Step | Loop] = []
    for item in body:
        joined.append(item)
        if isinstance(item, Step) and item.op is ops.DE_INTERLEAVE:
            call = _last_call(joined)
            if _runs_on_halves(call[-_LAST_STEPS:]):
                steps = _without_other_work(call)
                joined[-len(steps) :] = [_as_one_step(steps)]
    return joined


def _last_call(items: list[Step | Loop]) -> list[Step]:
    """The steps at the end that come from one line of the kernel."""
    steps: list[Step] = []
    for item in reversed(items):
        if isinstance(item, Loop) or (steps and item.site != steps[0].site):
            break
        steps.append(item)
    return steps[::-1]


def _runs_on_halves(steps: list[Step]) -> bool:
    if len(steps) < _LAST_STEPS:
        return False
    first_mask, second_mask, first, second, join = steps
    if not (first_mask.op is second_mask.op is ops.UNPACK_MASK):
        return False
    if not (first.op is second.op and isinstance(first.op, Elementwise)):
        return False
    results = _numbers(first.dsts + second.dsts)
    return first.dsts[0].dtype.bits == 64 and results == _numbers(join.srcs)


def _without_other_work(call: list[Step]) -> list[Step]:
    """The last steps, and those before them that split an operand."""
    first = call[-3]
    operands = _numbers(first.dsts + first.srcs)
    start = len(call) - _LAST_STEPS
    while start > 0:
        earlier = call[start - 1]
        if earlier.op is not ops.INTERLEAVE or earlier.dsts[0].number not in operands:
            break
        start -= 1
    return call[start:]


def _as_one_step(steps: list[Step]) -> Step:
    *splits, unpack_mask, _, first, _, join = steps
    dtype = first.dsts[0].dtype
    words = [number for split in splits for number in _numbers(split.srcs)]
    scalars = [source for source in first.srcs if not isinstance(source, Register)]
    sources = [Register(number, dtype) for number in words]
    (mask,) = unpack_mask.srcs
    assert isinstance(mask, Register)
    return replace(first, dsts=join.dsts, srcs=(*sources, *scalars), mask=mask)


def _numbers(operands: tuple[object, ...]) -> list[int]:
    return [operand.number for operand in operands if isinstance(operand, Register)]
