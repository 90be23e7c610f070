"""The loop and the checks of every call that works element by element."""

from collections.abc import Callable

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS, Call, Types
from ascendsim.asc.adv.registers import load_as, registers, store

# Takes a register from each source, then each scalar, then the mask. Returns the result.
Steps = Callable[..., reg.RegTensor]


def _apply(
    steps: Steps,
    operands: tuple[asc.LocalTensor | float, ...],
    at: int,
    dtype: asc.DataType,
    mask: reg.MaskReg,
) -> reg.RegTensor:
    values: list[reg.RegTensor | float] = []
    for operand in operands:
        if isinstance(operand, asc.LocalTensor):
            values.append(load_as(dtype, operand[at:], mask))
        else:
            values.append(operand)
    return steps(*values, mask)


class Lanewise:
    """One vector function: for each register, the loads, the steps and a store.

    If `widens`, halves are computed as float32, 64 at a time.
    """

    def __init__(self, name: str, steps: Steps, *, widens: bool, types: Types = FLOATS) -> None:
        def loop(dst: asc.LocalTensor, count: int, *operands: asc.LocalTensor | float) -> None:
            working_type = asc.float32 if widens else dst.dtype
            for at, mask in registers(count, working_type):
                result = _apply(steps, operands, at, working_type, mask)
                store(dst[at:], result, mask)

        loop.__name__ = name  # For profiles.
        self._name = name
        self._types = types
        self._loop = asc.vf(loop)

    def __call__(
        self,
        dst: asc.LocalTensor,
        sources: dict[str, asc.LocalTensor],
        count: int | None,
        temp_buffer: asc.LocalTensor | None,
        **scalars: float,
    ) -> None:
        call = Call(self._name)
        count = checked_count(call, self._types, dst, sources, count, temp_buffer)
        numbers = [call.real(name, value) for name, value in scalars.items()]
        self._loop(dst, count, *sources.values(), *numbers)


def checked_count(
    call: Call,
    types: Types,
    dst: asc.LocalTensor,
    sources: dict[str, asc.LocalTensor],
    count: int | None,
    temp_buffer: asc.LocalTensor | None,
) -> int:
    """Checks tensors of one type, and returns how many of their elements the call works on."""
    first_name, first = next(iter(sources.items()))
    dtype = call.dtype(first_name, first, types)
    count = call.count(count, first)
    for name, source in sources.items():
        call.tensor(name, source, (dtype,), count)
    call.tensor("dst", dst, (dtype,), count)
    call.apart("dst", *sources, may_be_same=True)
    if temp_buffer is not None:
        call.of_type("temp_buffer", temp_buffer, asc.LocalTensor)
    return count
