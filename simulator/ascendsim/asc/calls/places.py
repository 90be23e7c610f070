"""The operands of the calls that are instructions of their own, and not vector functions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ascendsim.asc.arguments import of_type
from ascendsim.asc.calls.legality import misaligned
from ascendsim.asc.reg.tracer import Pointer, Tracer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.control import AT_LAUNCH
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.machine import COMPUTES_ON, UB
from ascendsim_isa.rearranging.work import Place
from ascendsim_isa.source import Site
from ascendsim_isa.vector.program import Program


def place(name: str, tensor: LocalTensor) -> Place:
    if type(tensor) is not LocalTensor:
        of_type(tensor, LocalTensor, name)
    if tensor.lease.ended_at:
        tensor.require_alive()
    return Place(name, tensor.dtype, tensor.buffer, tensor.address, tensor.end)


def vector_pipe(call: str, *places: Place, grid_bytes: int = BLOCK_BYTES) -> Pipe | None:
    """V, once the operands are found to lie in UB on their grid. None on a cube core."""
    pipe = current().pipe_of(COMPUTES_ON[UB], call)
    if pipe is None:
        return None
    for name, _, buffer, address, _ in places:
        if buffer.memory is not UB:
            raise KernelError(
                "argument",
                f"{call} works on UB, and {buffer.name} lies in {buffer.memory.name}",
                fix="bring the data to UB first; from L0C, fixpipe does that.",
            )
        if address % grid_bytes:
            raise misaligned(call, name, buffer, address, grid_bytes)
    return pipe


@lru_cache(maxsize=256)
def _traced(
    call: str, body: Callable[..., None], fixed: tuple[Any, ...], dtypes: tuple[DataType, ...]
) -> Program:
    pointers = [Pointer(slot, slot, dtype) for slot, dtype in enumerate(dtypes)]
    return Tracer(len(pointers), library=True).trace(call, lambda: body(*fixed, *pointers))


def timed_as(
    call: str,
    pipe: Pipe,
    site: Site,
    body: Callable[..., None],
    fixed: tuple[Any, ...],
    *places: Place,
) -> VectorCall:
    """`body(*fixed, *tensors)` as a vector function that gives a time, and is never run."""
    program = _traced(call, body, fixed, tuple(x.dtype for x in places))
    spans = tuple(edge for x in places for edge in (x.address, x.end))
    buffers = tuple(x.buffer for x in places)
    return VectorCall(pipe, call, site, None, program, spans, buffers, AT_LAUNCH)
