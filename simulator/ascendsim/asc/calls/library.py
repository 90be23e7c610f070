"""How a tensor call walks its operands, and how it becomes a vector function."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ascendsim.asc.arguments import UINT16_MAX, of_type, whole
from ascendsim.asc.params import BinaryRepeatParams, BrcbRepeatParams, UnaryRepeatParams
from ascendsim.asc.reg.function import call
from ascendsim.asc.reg.memory import transfer
from ascendsim.asc.reg.registers import MaskReg, RegTensor, counter, mask_of, update_mask
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer, Tracer, hardware_range
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.core import current
from ascendsim_isa import ops
from ascendsim_isa.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.errors import KernelError
from ascendsim_isa.patterns import block_strided
from ascendsim_isa.program import Formula, Program

Mask = int | Sequence[int]
RepeatParams = BinaryRepeatParams | UnaryRepeatParams | BrcbRepeatParams
_MOST_REPEATS = 255
_MOST_ELEMENTS = 1 << 21


class Repeats(NamedTuple):
    """The mask/repeat form. `strides` holds (block, repeat) for dst, then for each source."""

    times: int
    mask: int | tuple[int, ...]
    strides: tuple[tuple[int, int], ...]


Extent = int | Repeats


def repeats(mask: Any, times: Any, *strides: tuple[int, int]) -> Repeats:
    if isinstance(mask, list | tuple):
        mask = tuple(whole(word, "a mask word", (1 << 64) - 1) for word in mask)
    else:
        mask = whole(mask, "mask", 256)
    checked = tuple(
        (whole(a, "a block stride", UINT16_MAX), whole(b, "a repeat stride", UINT16_MAX))
        for a, b in strides
    )
    return Repeats(
        whole(times, "repeat_times", _MOST_REPEATS, fix="use the count form."), mask, checked
    )


def require_own_mask(is_set_mask: bool) -> None:
    if not is_set_mask:
        raise KernelError(
            "argument",
            "pass the mask and a RepeatParams to each call: is_set_mask=False is not modelled",
        )


def extent(count: Any, times: Any, params: Any, mask: Any, is_set_mask: bool = True) -> Extent:
    """The count form, or the mask/repeat form, whose mask may come in the place of the count."""
    if params is None:
        if type(times) not in (type(None), bool) or mask is not None:
            raise KernelError(
                "argument", "the mask/repeat form takes mask, repeat_times and repeat_params"
            )
        return whole(count, "count", _MOST_ELEMENTS)
    require_own_mask(is_set_mask and isinstance(params, RepeatParams))
    fields = list(vars(params).values())
    half = len(fields) // 2
    return repeats(
        count if mask is None else mask, times, *zip(fields[:half], fields[half:], strict=True)
    )


class Trip(NamedTuple):
    """One register's worth of a call. Narrow operands are spread out to the lanes of `widest`."""

    index: Any
    mask: MaskReg
    widest: DataType
    span: Extent

    def _move(self, op: Any, register: RegTensor, pointer: Pointer, operand: int) -> None:
        spacing = self.widest.bits // pointer.dtype.bits
        blocks, step = 1, self.widest.lanes * pointer.dtype.bits // 8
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


def trips(span: Extent, *dtypes: DataType) -> Iterator[Trip]:
    widest = max(dtypes, key=lambda dtype: dtype.bits)
    if isinstance(span, int):
        left = counter(span)
        for index in hardware_range(-(-span // widest.lanes)):
            yield Trip(index, update_mask(widest, left), widest, span)
        return
    if isinstance(span.mask, int):
        bits = (1 << whole(span.mask, f"the mask for {widest}", widest.lanes)) - 1
    else:
        bits = sum(word << 64 * k for k, word in enumerate(span.mask))
    mask = mask_of(widest, tuple(bool(bits >> lane & 1) for lane in range(widest.lanes)))
    for index in hardware_range(span.times):
        yield Trip(index, mask, widest, span)


@lru_cache(maxsize=4096)
def _traced(
    name: str,
    body: Callable[..., None],
    dtypes: tuple[DataType, ...],
    scalars: int,
    fixed: tuple[Any, ...],
    fusable: bool,
) -> Program:
    pointers = [Pointer(slot, slot, dtype) for slot, dtype in enumerate(dtypes)]
    symbols = [Symbol(Formula(None, (k,))) for k in range(scalars)]
    tracer = Tracer(len(pointers), library=True)
    return tracer.trace(name, lambda: body(*fixed, *pointers, *symbols), fusable)


def run(
    name: str,
    body: Callable[..., None],
    fixed: tuple[Any, ...],
    tensors: list[Any],
    scalars: Sequence[Any] = (),
    fusable: bool = False,
) -> None:
    """Issues `body(*fixed, *tensors, *scalars)` as one vector function."""
    for tensor in tensors:
        if type(tensor) is not LocalTensor:
            of_type(tensor, LocalTensor, f"an operand of {name}")
    core, dtypes = current(), tuple([tensor.dtype for tensor in tensors])
    call(core, _traced(name, body, dtypes, len(scalars), fixed, fusable), tensors, list(scalars))
