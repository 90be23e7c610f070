"""How much a tensor call covers: a count of elements, or a mask, repeats and strides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ascendsim.asc.arguments import flag, whole
from ascendsim.asc.params import BinaryRepeatParams, UnaryRepeatParams
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType

Mask = int | Sequence[int]
RepeatParams = BinaryRepeatParams | UnaryRepeatParams

_MOST_ELEMENTS = 1 << 21
_WORD_BITS = 64
# The strides, in blocks, of elements that follow one another.
DENSE_BLOCKS = 1
DENSE_REPEATS = 8


class Repeats(NamedTuple):
    """The mask/repeat form. `strides` holds (block, repeat) for dst, then for each source."""

    times: int
    mask: int | tuple[int, ...]
    strides: tuple[tuple[int, int], ...]

    def lanes(self, dtype: DataType) -> tuple[bool, ...]:
        """Whether each lane of a repeat is on."""
        if isinstance(self.mask, int):
            bits = (1 << whole(self.mask, f"the mask for {dtype}", dtype.lanes)) - 1
        else:
            bits = sum(word << _WORD_BITS * k for k, word in enumerate(self.mask))
        if bits >> dtype.lanes:
            raise KernelError(
                "argument",
                f"bit {bits.bit_length() - 1} of the mask is on, and a repeat of {dtype} has "
                f"{dtype.lanes} elements",
                rule="bit i of the mask enables element i of each repeat; the low word is first.",
                fix="clear the bits past the last element, and cover those with more repeats.",
            )
        return tuple(bool(bits >> lane & 1) for lane in range(dtype.lanes))


Extent = int | Repeats


def repeats(mask: Any, times: Any, *strides: tuple[int, int]) -> Repeats:
    """The mask/repeat form. How large its fields may be is a rule of each call."""
    if isinstance(mask, list | tuple):
        whole(len(mask), "the number of mask words", 4, 1)
        mask = tuple(whole(word, "a mask word", (1 << _WORD_BITS) - 1) for word in mask)
    else:
        mask = whole(mask, "mask", 256)
    checked = [(whole(a, "a block stride"), whole(b, "a repeat stride")) for a, b in strides]
    return Repeats(whole(times, "repeat_times"), mask, tuple(checked))


def require_own_mask(is_set_mask: bool) -> None:
    if is_set_mask is not True and not flag(is_set_mask, "is_set_mask"):
        raise KernelError(
            "argument",
            "pass the mask and a RepeatParams to each call: is_set_mask=False is not modelled",
        )


def _strides(params: object) -> list[tuple[int, int]]:
    if isinstance(params, BinaryRepeatParams):
        return [
            (params.dst_blk_stride, params.dst_rep_stride),
            (params.src0_blk_stride, params.src0_rep_stride),
            (params.src1_blk_stride, params.src1_rep_stride),
        ]
    if isinstance(params, UnaryRepeatParams):
        return [
            (params.dst_blk_stride, params.dst_rep_stride),
            (params.src_blk_stride, params.src_rep_stride),
        ]
    raise KernelError(
        "argument",
        "repeat_params must be of type BinaryRepeatParams or UnaryRepeatParams, not "
        f"{type(params).__name__}",
    )


def extent(count: Any, times: Any, params: Any, mask: Any, is_set_mask: bool = True) -> Extent:
    """The count form, or the mask/repeat form, whose mask may come in the place of the count."""
    if params is None:
        # In pyasc is_set_mask may follow the count, and the count form ignores it.
        if type(times) not in (type(None), bool) or mask is not None:
            raise KernelError(
                "argument", "the mask/repeat form takes mask, repeat_times and repeat_params"
            )
        if is_set_mask is not True:
            flag(is_set_mask, "is_set_mask")
        return whole(count, "count", _MOST_ELEMENTS)
    require_own_mask(is_set_mask)
    return repeats(given_mask(count, mask), times, *_strides(params))


def given_mask(count: Any, mask: Any) -> Any:
    """The mask of the mask/repeat form, which comes by its name or in the place of the count."""
    if count is not None and mask is not None:
        raise KernelError("argument", "the mask/repeat form takes a mask, and no count")
    return count if mask is None else mask


def unused_stride(name: str) -> KernelError:
    return KernelError(
        "argument",
        f"{name} is given to the count form, which has no strides",
        rule="the count form works on consecutive elements.",
        fix="give a mask and a number of repeats in the place of the count.",
    )
