"""The core's place in the launch, and its special registers."""

import functools
from typing import Any

import numpy as np

from ascendsim.asc.arguments import as_number, require_dtype, whole
from ascendsim.asc.reg.function import reserved_tensor
from ascendsim.asc.run_time import RunTime, as_the_kernel_sees
from ascendsim.asc.tensors import GlobalAddress
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import control
from ascendsim_isa.formats.casts import Cast, convert
from ascendsim_isa.formats.dtypes import (
    BLOCK_BYTES,
    DataType,
    as_dtype,
    float16,
    float32,
    int32,
    int64,
    to_element,
    uint32,
)
from ascendsim_isa.formats.rounding import RoundMode
from ascendsim_isa.machine import AIC, AIV
from ascendsim_isa.source import here

_SCALAR_CASTS = {
    int32: (RoundMode.CAST_RINT, RoundMode.CAST_ROUND, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL),
    float16: (RoundMode.CAST_ODD,),
}


def get_block_idx() -> int:
    """This core's number among those of its kind, from 0.

    Where a block has two vector cores, those of block g are 2g and 2g + 1.
    """
    core = current()
    return as_the_kernel_sees(core.block.index * core.seat.siblings + core.seat.sub_block, int32)


def get_block_num() -> int:
    """The number of blocks in the launch."""
    return as_the_kernel_sees(current().launch.blocks, int32)


def get_sub_block_idx() -> int:
    """1 on the second vector core of a block, and otherwise 0."""
    return as_the_kernel_sees(current().seat.sub_block, int64)


def get_sub_block_num() -> int:
    """How many cores of this kind a block has: 2 on a vector core of MIX_AIC_1_2, otherwise 1."""
    return as_the_kernel_sees(current().seat.siblings, int64)


def ascend_is_aiv() -> bool:
    """Whether this is a vector core."""
    return current().seat.kind is AIV


def ascend_is_aic() -> bool:
    """Whether this is a cube core."""
    core = current()
    if core.launch.asked_for_cube_at is None and not core.launch.options.names_its_type:
        core.launch.asked_for_cube_at = here()
    return core.seat.kind is AIC


def get_data_block_size_in_bytes() -> int:
    """The size of a block of UB: 32."""
    return as_the_kernel_sees(BLOCK_BYTES, int32)


def init_soc_state() -> None:
    """Turns atomics off; resets the dequantisation scale, the mask and all control bits but 48.

    Making a TPipe does this too, and so does its reset.
    """
    current().reset_state()


def scalar_cast(value_in: object, dtype: DataType, round_mode: RoundMode) -> Any:
    """A float32 as an int32 (CAST_RINT, ROUND, FLOOR or CEIL), or as a half (CAST_ODD)."""
    target = as_dtype(dtype)
    require_dtype("scalar_cast", target, tuple(_SCALAR_CASTS))
    if round_mode not in _SCALAR_CASTS[target]:
        modes = ", ".join(mode.name for mode in _SCALAR_CASTS[target])
        raise KernelError("argument", f"scalar_cast to {target} rounds by {modes} only")
    if isinstance(value_in, Opaque):
        return value_in
    with np.errstate(all="ignore"):
        source = np.array([to_element(value_in, float32)])
        cast = Cast(float32, target, RoundMode(round_mode), saturate=target is int32)
        return as_the_kernel_sees(convert(cast, source)[0], target)


def get_task_ratio() -> int:
    """The same as get_sub_block_num."""
    return get_sub_block_num()


get_task_ration = get_task_ratio


def get_user_workspace(workspace: GlobalAddress) -> GlobalAddress:
    """The kernel's part of a workspace: all of it, as the simulator reserves none for itself."""
    return workspace


def ceildiv(x: Any, y: Any) -> Any:
    """x / y, rounded up."""
    if type(x) is int and type(y) is int:
        return -(-x // y)
    if isinstance(x, RunTime) or isinstance(y, RunTime):
        return (x + y - 1) // y  # As pyasc computes it, with the same overflow and truncation.
    quotient, remainder = divmod(x, y)
    return quotient + (remainder != 0)


def align_up(x: int, multiple: int) -> int:
    """x, rounded up to a multiple."""
    if type(x) is int and type(multiple) is int:
        return x + -x % multiple
    aligned: int = ceildiv(x, multiple) * multiple
    return aligned


@functools.lru_cache(maxsize=64, typed=True)
def _field(start_bit: int, end_bit: int) -> int:
    start = whole(start_bit, "start_bit", 63)
    end = whole(end_bit, "end_bit", 63, start)
    return (2 << end) - (1 << start)


def get_ctrl_spr(start_bit: int, end_bit: int) -> int:
    """Bits start_bit to end_bit of the control register."""
    return (current().control & _field(start_bit, end_bit)) >> int(start_bit)


def set_ctrl_spr(value: int, start_bit: int, end_bit: int) -> None:
    """Sets bits of the control register: 48, 50, 53, 59 and 60 govern saturation."""
    core = current()
    field = _field(start_bit, end_bit)
    start = int(start_bit)
    bits = core.control & ~field | whole(as_number(value), "value", field >> start) << start
    if bits & ~control.MODELLED:
        raise KernelError(
            "argument",
            f"control bit {(bits & ~control.MODELLED).bit_length() - 1} is not modelled",
            rule="the call is set_ctrl_spr(value, start_bit, end_bit), on bits 48, 50, 53, 56, 59 "
            "and 60.",
        )
    core.control = bits


def get_spr() -> Any:
    """The AR register: the bytes that reg.store_squeezed has written since reg.clear_spr."""
    return reserved_tensor("AR", uint32).get_value(0)
