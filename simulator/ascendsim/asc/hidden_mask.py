"""The mask and the mode that a core keeps for calls in the mask/repeat form."""

from enum import IntEnum

from ascendsim.asc.arguments import of_type, require_dtype, whole
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import control
from ascendsim_isa.formats.dtypes import DataType, as_dtype
from ascendsim_isa.instructions import ScalarStep
from ascendsim_isa.machine import S
from ascendsim_isa.source import here
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector.rules import ANY, of_width

MASK_PLACEHOLDER = 0
WORD_BITS = 64
FULL_WORD = (1 << WORD_BITS) - 1


class MaskMode(IntEnum, metaclass=Listing):
    """Whether a mask has a bit for each element of a repeat, or is a count of elements in all."""

    NORMAL = 0
    COUNTER = 1


def held_mask(core: Core) -> int:
    """The 128 bits."""
    mask = core.vector_mask
    if not isinstance(mask, int):
        raise KernelError(
            "undefined",
            "the hidden mask is used after gather_mask has overwritten it",
            places=[("overwritten", mask), ("used", here())],
            rule="gather_mask keeps the patterns 1 to 6 in the hidden mask.",
            fix="call set_vector_mask or reset_mask again after it.",
        )
    return mask


def require_lanes_in_hidden_mask(call: str, dtype: DataType) -> None:
    require_dtype(f"{call} with the hidden mask", dtype, of_width(ANY, 16, 32))


def _scalar_step(core: Core, name: str) -> None:
    core.issue(core.interned[ScalarStep, core.seat.pipes[S], name, here()])


def _set(name: str, mask: int) -> None:
    core = current()
    core.vector_mask = mask
    _scalar_step(core, name)


def set_vector_mask(
    *mask: int, dtype: DataType | None = None, mode: MaskMode = MaskMode.NORMAL
) -> None:
    """Takes a length, or a high and a low word. Calls with is_set_mask=False then use it.

    `mode` says whether a length stands for that many leading bits, or for itself. It does not
    switch the core's mode: set_mask_count and set_mask_norm do.
    """
    numbers: list[object] = list(mask)
    if numbers and isinstance(numbers[-1], MaskMode):
        mode = of_type(numbers.pop(), MaskMode, "mode")
    if numbers and isinstance(numbers[-1], DataType):
        dtype = of_type(numbers.pop(), DataType, "dtype")
    is_count = of_type(mode, MaskMode, "mode") is MaskMode.COUNTER
    if len(numbers) == 2:
        # The vendor's kernels write a word of ones as -1.
        high, low = (whole(x, "a mask word", FULL_WORD, low=-1) & FULL_WORD for x in numbers)
        bits = (high << WORD_BITS) | low
    elif len(numbers) != 1:
        raise KernelError("argument", "set_vector_mask takes a length, or mask_high and mask_low")
    elif is_count:
        bits = whole(numbers[0], "length", (1 << 31) - 1)
    else:
        most = 2 * WORD_BITS
        if dtype is not None:
            most = min(most, as_dtype(dtype).lanes)
        fix = "for a count of elements, pass mode=MaskMode.COUNTER."
        bits = (1 << whole(numbers[0], "length", most, fix=fix)) - 1
    _set("set_vector_mask", bits)


def reset_mask() -> None:
    """Turns on every bit of the hidden mask."""
    _set("reset_mask", control.FULL_VECTOR_MASK)


def set_mask_count() -> None:
    """From now on the mask of a mask/repeat call counts all its elements, whatever the repeats."""
    core = current()
    core.control |= control.MASK_COUNTS
    _scalar_step(core, "set_mask_count")


def set_mask_norm() -> None:
    """From now on the mask of a mask/repeat call holds for each repeat, as it does at first."""
    core = current()
    core.control &= ~control.MASK_COUNTS
    _scalar_step(core, "set_mask_norm")
