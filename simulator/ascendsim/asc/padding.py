"""What data_copy_pad puts around each burst, and the register that holds the value."""

from typing import Any

import numpy as np

from ascendsim.asc.arguments import whole
from ascendsim.asc.enums import TPosition
from ascendsim.asc.params import DataCopyPadExtParams, DataCopyPadParams
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import PaddingRegister, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, to_element, unsigned_like
from ascendsim_isa.source import here
from ascendsim_isa.transfers import Padding


def take_pad_params(params: object, dtype: DataType, loads: bool) -> None:
    """With is_pad on, a copy writes the padding register, whether or not it has room to pad."""
    if not isinstance(params, DataCopyPadExtParams | DataCopyPadParams):
        found = type(params).__name__
        raise KernelError("argument", f"pad_params must be a DataCopyPadExtParams, not {found}")
    if not loads and (params.is_pad or params.left_padding or params.right_padding):
        raise KernelError(
            "argument",
            "a copy to GM does not pad",
            fix="drop pad_params: it writes the data alone.",
        )
    if isinstance(params, DataCopyPadExtParams) and params.dtype not in (None, dtype):
        raise KernelError("argument", f"pad_params are for {params.dtype}, and this copies {dtype}")
    if not params.is_pad:
        return
    value = known_value(params.padding_value, "a padding value")
    if dtype.sizeof() == 8 and value:
        raise KernelError("argument", "padding_value must be 0 for a 64-bit type")
    if isinstance(params, DataCopyPadParams) and isinstance(value, int):
        dtype = unsigned_like(dtype)
    current().padding_register = PaddingRegister(value, dtype)


def known_value(value: object, use: str) -> Any:
    """A scalar that becomes part of an instruction. Without values, any number will do."""
    if isinstance(value, UndefinedScalar):
        raise value.reaching(use, here())
    return 0 if isinstance(value, Opaque) else value


def warn_of_compact(ignored: str) -> None:
    """The vendor's call accepts these arguments, so a kernel that gives them is not refused."""
    current().launch.warn(
        f"in PaddingMode.Compact the 950 ignores {ignored}, and the bursts follow one another. "
        "Give 0, or use PaddingMode.Normal.",
        here(),
    )


def padding_for(
    params: DataCopyPadExtParams | DataCopyPadParams, dtype: DataType, compact: bool
) -> Padding:
    size = dtype.sizeof()
    left_bytes = whole(params.left_padding, "left_padding", BLOCK_BYTES // size) * size
    right_bytes = whole(params.right_padding, "right_padding", BLOCK_BYTES // size) * size
    if compact and (left_bytes or right_bytes):
        warn_of_compact("left_padding and right_padding")
        left_bytes = 0
        right_bytes = 0
    register = current().padding_register
    value = None
    if register is not None and (params.is_pad or left_bytes or right_bytes):
        held_as = register.dtype or dtype
        # What a value of another width leaves in the register is not documented.
        if held_as.sizeof() == size:
            with np.errstate(all="ignore"):
                value = np.array(to_element(register.value, held_as)).tobytes()
    return Padding(left_bytes, right_bytes, size, value, compact)


def set_pad_value(padding_value: object, pos: TPosition | None = None) -> None:
    """Sets the padding register, which fills the left and right padding when is_pad is off.

    Every copy with is_pad on overwrites it.
    """
    if pos not in (None, TPosition.VECIN, TPosition.VECOUT):
        raise KernelError("argument", f"pos of set_pad_value is VECIN or VECOUT, not {pos!r}")
    current().padding_register = PaddingRegister(
        known_value(padding_value, "a padding value"), None
    )
