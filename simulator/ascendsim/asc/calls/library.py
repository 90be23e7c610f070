"""How a tensor call walks its operands, and how it becomes a vector function."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type
from ascendsim.asc.calls.extents import Extent, Repeats
from ascendsim.asc.calls.legality import legal_form, misaligned, stricter_grids
from ascendsim.asc.reg.function import vector_call
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.memory import transfer
from ascendsim.asc.reg.registers import Counter, MaskReg, RegTensor, counter, mask_of, update_mask
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer, Tracer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.calls import RunnableCall
from ascendsim.run.core import current
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.sizes import ceil_div
from ascendsim_isa.source import Site, here
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import block_strided
from ascendsim_isa.vector.program import Formula, Op, Program
from ascendsim_isa.vector.tensor_calls import TENSOR_CALLS


class Trip(NamedTuple):
    """One register's worth of a call. Narrow operands are spread out to the lanes of `widest`."""

    index: Any  # The counter of a hardware loop, which stands in for an int.
    mask: MaskReg
    widest: DataType
    span: Extent

    def _move(self, op: Op, register: RegTensor, pointer: Pointer, operand: int) -> None:
        spacing = self.widest.bits // pointer.dtype.bits
        blocks = 1
        step = self.widest.lanes * pointer.dtype.bits // 8
        if isinstance(self.span, Repeats):
            blocks, repeat = self.span.strides[min(operand, len(self.span.strides) - 1)]
            step = repeat * BLOCK_BYTES
        how = block_strided(pointer.dtype, blocks, store=op is ops.STORE, spacing=spacing)
        transfer(op, register, pointer.plus_bytes(self.index * step), how, self.mask)

    def load(self, pointer: Pointer, operand: int) -> RegTensor:
        register = RegTensor(pointer.dtype)
        self._move(ops.LOAD, register, pointer, operand)
        return register

    def store(self, pointer: Pointer, register: RegTensor) -> None:
        self._move(ops.STORE, register, pointer, 0)


def counter_of(span: Repeats) -> Counter:
    """In counter mode. A hidden count reaches the loop by way of UB, which takes a barrier."""
    if span.is_hidden:
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
    assert span.total is not None
    return counter(span.total)


def trips(span: Extent, *dtypes: DataType) -> Iterator[Trip]:
    widest = max(dtypes, key=lambda dtype: dtype.bits)
    if isinstance(span, int):
        left = counter(span)
        number = ceil_div(span, widest.lanes)
    elif span.total is not None:
        left = counter_of(span)
        number = span.number(widest)
    else:
        mask = mask_of(widest, span.lanes(widest))
        for index in hardware_range(span.times):
            yield Trip(index, mask, widest, span)
        return
    for index in hardware_range(number):
        yield Trip(index, update_mask(widest, left), widest, span)


def ordered_trips(span: Extent, *dtypes: DataType) -> Iterator[Trip]:
    """As `trips`, with the barrier that the vendor's library puts before each repeat.

    A repeat may then read what the last one wrote, but cannot overlap it in time
    (cannmirror/asc-devkit, impl/basic_api/dav_3510/kernel_operator_vec_template_impl.h).
    """
    for trip in trips(span, *dtypes):
        if isinstance(span, Repeats):
            reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
        yield trip


def in_every_lane(scalar: Pointer | Symbol, dtype: DataType) -> RegTensor:
    """A register full of a scalar operand, which may be one element of a tensor."""
    register = RegTensor(dtype)
    if not isinstance(scalar, Pointer):
        reg.duplicate(register, scalar)
    elif dtype.bits == 64:  # No load broadcasts 64 bits.
        reg.load(register, scalar)
        reg.duplicate(register, register)
    else:
        reg.load_align(register, scalar, reg.LoadDist[f"BRC_B{dtype.bits}"])
    return register


@lru_cache(maxsize=4096)
def _traced(
    row: str,
    body: Callable[..., None],
    dtypes: tuple[DataType, ...],
    scalars: int,
    fixed: tuple[Any, ...],
    fusable: bool,
) -> tuple[Program, tuple[tuple[int, int], ...]]:
    rules = TENSOR_CALLS[row]
    form = legal_form(rules, fixed[0], dtypes)
    pointers = [Pointer(slot, slot, dtype) for slot, dtype in enumerate(dtypes)]
    symbols = [Symbol(Formula(None, (k,))) for k in range(scalars)]
    tracer = Tracer(len(pointers), library=True)
    program = tracer.trace(rules.name, lambda: body(*fixed, *pointers, *symbols), fusable)
    program.rules = form
    return program, stricter_grids(program, form, dtypes)


def run(
    row: str,
    body: Callable[..., None],
    fixed: tuple[Any, ...],
    tensors: list[Any],
    scalars: Sequence[Any] = (),
    fusable: bool = False,
) -> None:
    """Issues `body(*fixed, *tensors, *scalars)` as one vector function, under a row's rules.

    `fixed` starts with the extent. It is a cache key, and a member of an enumeration equals its
    number: so check the type of each mode before it goes in.
    """
    core = current()
    key = [_instruction, here(3), core.control, row, body, fixed, len(scalars), fusable]
    for tensor in tensors:
        if type(tensor) is not LocalTensor:
            of_type(tensor, LocalTensor, f"an operand of {TENSOR_CALLS[row].name}")
        if tensor.lease.ended_at:
            tensor.require_alive()
        key += tensor.dtype, tensor.buffer, tensor.address, tensor.end
    if scalars:
        core.expect_scalars(scalars)
    core.issue_work(core.interned[tuple(key)], tuple(scalars))


def _instruction(
    site: Site,
    control_bits: int,
    row: str,
    body: Callable[..., None],
    fixed: tuple[Any, ...],
    scalars: int,
    fusable: bool,
    *operands: Any,
) -> RunnableCall | None:
    """`operands` holds the dtype, the buffer, the start and the end of each tensor, in turn."""
    dtypes = operands[0::4]
    buffers = operands[1::4]
    addresses = operands[2::4]
    program, grids = _traced(row, body, dtypes, scalars, fixed, fusable)
    for position, grid_bytes in grids:
        if addresses[position] % grid_bytes:
            assert program.rules is not None
            name = program.rules.operands[position].name
            raise misaligned(program.name, name, buffers[position], addresses[position], grid_bytes)
    places = [field for index, field in enumerate(operands) if index % 4]  # All but the dtypes.
    return vector_call(site, program, control_bits, *places)
