"""The core's place in the launch, and its special registers."""

from typing import Any

from ascendsim.asc.arguments import whole
from ascendsim.asc.reg.function import reserved_tensor
from ascendsim.asc.tensors import GlobalAddress
from ascendsim.execute.core import current
from ascendsim_isa import control
from ascendsim_isa.dtypes import uint32
from ascendsim_isa.errors import KernelError


def get_block_idx() -> int:
    """This core's number, from 0."""
    return current().index


def get_block_num() -> int:
    """The number of cores in the launch."""
    return current().launch.cores


def get_sub_block_idx() -> int:
    """Always 0 in a vector-only kernel."""
    return 0


def get_task_ratio() -> int:
    """Always 1 in a vector-only kernel."""
    return 1


def get_user_workspace(workspace: GlobalAddress) -> GlobalAddress:
    """The kernel's part of a workspace: all of it, as the simulator reserves none for itself."""
    return workspace


def ceildiv(x: Any, y: Any) -> Any:
    """x / y, rounded up."""
    return -(-x // y)


def align_up(x: int, multiple: int) -> int:
    """x, rounded up to a multiple."""
    return x + -x % multiple


def _field(start_bit: int, end_bit: int) -> int:
    return (2 << whole(end_bit, "end_bit", 63, whole(start_bit, "start_bit", 63))) - (
        1 << start_bit
    )


def get_ctrl_spr(start_bit: int, end_bit: int) -> int:
    """Bits start_bit to end_bit of the control register."""
    return (current().control & _field(start_bit, end_bit)) >> start_bit


def set_ctrl_spr(value: int, start_bit: int, end_bit: int) -> None:
    """Sets bits of the control register: 48, 50, 53, 59 and 60 govern saturation."""
    core, field = current(), _field(start_bit, end_bit)
    bits = core.control & ~field | whole(value, "value", field >> start_bit) << start_bit
    if bits & ~control.MODELLED:
        raise KernelError(
            "argument",
            f"control bit {(bits & ~control.MODELLED).bit_length() - 1} is not modelled",
            rule="the call is set_ctrl_spr(value, start_bit, end_bit), on bits 48, 50, 53, 59, 60.",
        )
    core.control = bits


def get_spr() -> Any:
    """The AR register: the bytes that reg.store_squeezed has written since reg.clear_spr."""
    return reserved_tensor("AR", uint32).get_value(0)
