"""The hidden mask as a mask register. A trace serves every value of it, and is completed later."""

from dataclasses import replace

from ascendsim.asc.hidden_mask import require_lanes_in_hidden_mask
from ascendsim.asc.reg.registers import MaskReg, predicate
from ascendsim.asc.reg.tracer import tracing
from ascendsim_isa.formats.dtypes import REGISTER_BYTES, DataType, as_dtype, uint8
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.budget import PROGRAM_CACHES
from ascendsim_isa.vector.program import Body, Loop, Program, Step, walk

_STEP_BYTES = 500  # Roughly, in memory.


def move_mask(dtype: DataType) -> MaskReg:
    """The hidden mask, as the mask of lanes of a 16- or 32-bit type."""
    require_lanes_in_hidden_mask("move_mask", as_dtype(dtype))
    mask = MaskReg()
    tracing().step(ops.MOVE_MASK, [predicate(mask)], [], None, as_dtype(dtype))
    return mask


def _completed(body: Body, bits: int) -> tuple[Step | Loop, ...]:
    items: list[Step | Loop] = []
    for item in body:
        if isinstance(item, Loop):
            item = replace(item, body=_completed(item.body, bits))
        elif item.op is ops.MOVE_MASK:
            size = item.mode.sizeof()
            on = tuple(bool((bits >> (byte // size)) & 1) for byte in range(REGISTER_BYTES))
            item = replace(item, op=ops.CREATE_MASK, mode=(uint8, on))
        items.append(item)
    return tuple(items)


def with_hidden_mask(program: Program, bits: int) -> Program:
    completed: Program | None = program.cache.get((with_hidden_mask, bits))
    if completed is None:
        completed = replace(program, body=_completed(program.body, bits), cache={})
        program.cache[with_hidden_mask, bits] = completed
        PROGRAM_CACHES.charge(program.cache, _STEP_BYTES * len(list(walk(program.body))))
    return completed
