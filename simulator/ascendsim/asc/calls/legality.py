"""Holds a tensor call to its row of the op table. `check.overlap` does so for overlap."""

from ascendsim.asc.arguments import require_dtype, require_operand_dtype, whole
from ascendsim.asc.calls.extents import Extent, Repeats
from ascendsim.check.scalars import doubt_about
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import here
from ascendsim_isa.vector.patterns import Transfer
from ascendsim_isa.vector.program import Op, Program, walk
from ascendsim_isa.vector.rules import BINARY_FIELDS, UNARY_FIELDS, Call, CallForm, Fields, same

# The record that holds each set of fields, and the number of operands that it has strides for.
_RECORDS = {BINARY_FIELDS: ("BinaryRepeatParams", 3), UNARY_FIELDS: ("UnaryRepeatParams", 2)}


def legal_form(call: Call, span: Extent, dtypes: tuple[DataType, ...]) -> CallForm:
    """The form that `span` asks for, once the types and the fields have been found to fit it."""
    form = call.repeat if isinstance(span, Repeats) else call.count
    assert form is not None, "no function offers a form that its row lacks"
    operands = list(zip(form.operands, dtypes, strict=False))
    dtype = next(found for operand, found in operands if operand.dtypes is same)
    _require_type(call, form, dtype)
    for operand, found in operands:
        require_operand_dtype(call.name, dtype, operand.name, found, operand.dtypes(dtype))
    if isinstance(span, Repeats):
        assert form.fields is not None
        _require_fields(call, form.fields, span)
    elif form.whole_registers and span % dtype.lanes:
        raise KernelError(
            "alignment",
            f"count is {span}; {call.name} takes whole registers of {dtype.lanes} elements",
            fix="round the count up. The surplus bits are harmless while nothing uses them.",
        )
    return form


def _require_type(call: Call, form: CallForm, dtype: DataType) -> None:
    name = call.name
    fix = ""
    if call.count and dtype in call.count.dtypes:
        name = f"{name} in the mask/repeat form"
        fix = "use the count form."
    elif dtype in call.register_dtypes:
        fix = f"in a vector function, the register instruction takes {dtype}."
    require_dtype(name, dtype, form.dtypes, form.not_modelled, fix)


def _require_fields(call: Call, fields: Fields, span: Repeats) -> None:
    if fields in _RECORDS:
        record, operands = _RECORDS[fields]
        if len(span.strides) != operands:
            raise KernelError("argument", f"repeat_params of {call.name} must be a {record}")
    if span.total is None:
        fix = "split the repeats over several calls."
        whole(span.times, "repeat_times", fields.repeats, fix=fix)
    fix = "make one call for each row."
    for block_stride, repeat_stride in span.strides:
        whole(block_stride, f"a block stride of {call.name}", fields.block_stride, fix=fix)
        whole(repeat_stride, f"a repeat stride of {call.name}", fields.repeat_stride, fix=fix)


def check_scalar(name: str, op: Op, mode: object, scalar: object, dtype: DataType) -> None:
    """The scalar of a call on integers. Those of a vector function are checked with its program."""
    doubt = doubt_about(name, op, mode, scalar, dtype)
    if doubt:
        current().launch.warn(doubt, here())


def stricter_grids(
    program: Program, form: CallForm, dtypes: tuple[DataType, ...]
) -> tuple[tuple[int, int], ...]:
    """The position and grid of each operand whose row asks more than its loads and stores do.

    The others need no test on every call: binding the program checks each load and store.
    """
    checked: dict[int, int] = {}
    for step, _ in walk(program.body):
        if step.address:
            pointer = step.address.pointer
            grid_bytes = step.mode.alignment_bytes if isinstance(step.mode, Transfer) else 1
            checked[pointer] = max(grid_bytes, checked.get(pointer, 1))
    grids = []
    for position, (operand, dtype) in enumerate(zip(form.operands, dtypes, strict=False)):
        grid_bytes = operand.grid.size_bytes(dtype)
        if grid_bytes > checked.get(position, BLOCK_BYTES):
            grids.append((position, grid_bytes))
    return tuple(grids)


def misaligned(
    call: str, operand: str, buffer: Buffer, address: int, grid_bytes: int
) -> KernelError:
    offset_bytes = address - buffer.address
    return KernelError(
        "alignment",
        f"byte offset {offset_bytes} of {buffer.name} is not a multiple of {grid_bytes}",
        rule=f"{operand} of {call} starts on a multiple of {grid_bytes} bytes.",
        fix=f"round each row or slice up to {grid_bytes} bytes.",
    )
