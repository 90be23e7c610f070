"""Alignment and bounds of a vector function's loads and stores, as far as addresses tell."""

from ascendsim.execute.vector.memory import lanes_moved
from ascendsim.execute.vector.reach import Reach
from ascendsim.execute.vector.spacing import way_to_stay_inside
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import Transfer
from ascendsim_isa.vector.program import Step, walk


def places(call: VectorCall, step: Step) -> list[tuple[str, Site]]:
    if call.program.library or step.site is None:
        return [("at", call.site)]
    return [("at", step.site), ("called from", call.site)]


def require_aligned(call: VectorCall) -> None:
    for step, trips in walk(call.program.body):
        if step.address is None or step.op in (ops.PRIME_STREAM, ops.FLUSH_STREAM):
            continue
        pointer, offset = step.address
        grid = step.mode.alignment_bytes if isinstance(step.mode, Transfer) else BLOCK_BYTES
        start = call.spans[2 * pointer] + offset.constant
        buffer = call.buffers[pointer]
        strides = [stride for stride, n in zip(offset.strides, trips, strict=False) if n > 1]
        for address in (start, *(start + stride for stride in strides)):
            if address % grid:
                raise KernelError(
                    "alignment",
                    f"byte offset {address - buffer.address} of {buffer.name} is not a multiple "
                    f"of {grid}",
                    places=places(call, step),
                    rule="vector operands in UB start on the 32-byte grid; broadcast, "
                    "first-element and unaligned accesses need only that of their elements.",
                    fix="round each row or slice up to 32 bytes, or use reg.load and reg.store.",
                )


def stays_inside(call: VectorCall, reach: Reach) -> bool:
    """Whether every lane that could matter lies inside the tensor."""
    address, end = reach.span_in(call)
    low, high = reach.extent
    return low >= 0 and address + high <= end


def require_inside_tensors(call: VectorCall, reaches: list[Reach]) -> None:
    for reach in reaches:
        if not reach.indexed and not stays_inside(call, reach):
            raise outside_tensor(call, reach, *reach.extent)


def require_inside_ub(call: VectorCall, reaches: list[Reach], ub: range) -> None:
    for reach in reaches:
        low, high = reach.offset.extremes(reach.node.trips)
        address = call.spans[2 * reach.pointer] - ub.start
        offsets = reach.node.pattern.offsets
        if reach.node.pattern.gate is not None:
            # The blocks that its mask turns off are left alone.
            offsets = offsets[: lanes_moved(reach).stop]
        span_bytes = int(offsets.max()) + reach.element_bytes
        if address + low < 0 or address + high + span_bytes > len(ub):
            raise KernelError(
                "bounds",
                f"an access to {call.buffers[reach.pointer].name} runs outside UB, to address "
                f"{address + (low if address + low < 0 else high)}",
                places=places(call, reach.node.step),
                rule="unused lanes may run past their tensor, but not out of UB.",
                fix="run only as many trips as the data needs.",
            )


def outside_tensor(call: VectorCall, reach: Reach, low: int, high: int) -> KernelError:
    """`low` and `high` bound the bytes of the access, counted from its pointer."""
    address, end = reach.span_in(call)
    buffer = call.buffers[reach.pointer]
    base = address - buffer.address
    if call.program.library:
        fix = "enlarge the buffer or lower the count."
    else:
        fix = way_to_stay_inside(call.program, reach.node.step)
    return KernelError(
        "bounds",
        f"{call.name} {'writes' if reach.writes else 'reads'} "
        f"{byte_range(base + low, base + high)} of {buffer.name}: it needs {high - low} bytes, and "
        f"the tensor has {max(0, end - address)}, {byte_range(base, end - buffer.address)}",
        places=places(call, reach.node.step),
        rule="an operand stays inside its tensor. Buffer sizes are in bytes, counts in elements.",
        fix=fix,
    )
