"""Alignment and bounds of a vector function's loads and stores."""

from ascendsim.execute.vector.reach import Reach
from ascendsim_isa import ops
from ascendsim_isa.dtypes import BLOCK_BYTES
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.patterns import Transfer
from ascendsim_isa.program import Step, walk
from ascendsim_isa.source import Site


def places(call: VectorCall, step: Step) -> list[tuple[str, Site]]:
    if call.program.library or step.site is None:
        return [("at", call.site)]
    return [("at", step.site), ("called from", call.site)]


def require_aligned(call: VectorCall) -> None:
    unflushed: dict[int, tuple[Step, int]] = {}
    for step, trips in walk(call.program.body):
        if step.op is ops.FLUSH_STREAM and step.stream is not None:
            unflushed.pop(step.stream, None)
        if step.address is None or step.op in (ops.PRIME_STREAM, ops.FLUSH_STREAM):
            continue
        pointer, offset = step.address
        grid = step.mode.alignment_bytes if isinstance(step.mode, Transfer) else BLOCK_BYTES
        start, buffer = call.spans[2 * pointer] + offset.constant, call.buffers[pointer]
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
        if step.op is ops.STORE and step.stream is not None:
            end = call.spans[2 * pointer] + offset.extremes(trips)[1] + step.mode.span_bytes
            unflushed[step.stream] = step, end % BLOCK_BYTES
    for step, held_bytes in unflushed.values():
        if held_bytes:
            raise KernelError(
                "undefined",
                f"the last {held_bytes} bytes of an unaligned store never reach UB",
                places=places(call, step),
                rule="what lies past the last 32-byte boundary stays in the unaligned register.",
                fix="call reg.store_unalign_post after the last store.",
            )


def require_in_bounds(
    call: VectorCall, checked: list[Reach], executed: list[Reach], physical_bytes: int
) -> None:
    for reach in checked:
        address, end = call.spans[2 * reach.pointer : 2 * reach.pointer + 2]
        if not reach.indexed and (reach.extent[0] < 0 or address + reach.extent[1] > end):
            raise _outside_tensor(call, reach, address, end)
    for reach in executed:
        low, high = reach.offset.extremes(reach.node.trips)
        address, span = call.spans[2 * reach.pointer], int(reach.node.pattern.offsets.max())
        if address + low < 0 or address + high + span + reach.element_bytes > physical_bytes:
            raise KernelError(
                "bounds",
                f"an access to {call.buffers[reach.pointer].name} runs outside UB, to address "
                f"{address + (low if address + low < 0 else high)}",
                places=places(call, reach.node.step),
                rule="unused lanes may run past their tensor, but not out of UB.",
                fix="run only as many trips as the data needs.",
            )


def _outside_tensor(call: VectorCall, reach: Reach, address: int, end: int) -> KernelError:
    buffer, (low, high) = call.buffers[reach.pointer], reach.extent
    base = address - buffer.address
    return KernelError(
        "bounds",
        f"{call.name} {'writes' if reach.writes else 'reads'} "
        f"{byte_range(base + low, base + high)} "
        f"of {buffer.name}: it needs {high - low} bytes, and the tensor has "
        f"{max(0, end - address)}, "
        f"{byte_range(base, end - buffer.address)}",
        places=places(call, reach.node.step),
        rule="an operand stays inside its tensor. Buffer sizes are in bytes, counts in elements.",
        fix="enlarge the buffer or lower the count."
        if call.program.library
        else "enlarge the buffer, or mask the tail with reg.update_mask.",
    )
