"""How much a tensor call covers: a count of elements, or a mask, repeats and strides."""

from collections.abc import Sequence
from typing import NamedTuple

from ascendsim.asc.arguments import flag, whole
from ascendsim.asc.hidden_mask import FULL_WORD, WORD_BITS, held_mask, require_lanes_in_hidden_mask
from ascendsim.asc.params import BinaryRepeatParams, UnaryRepeatParams
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.control import MASK_COUNTS
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.sizes import ceil_div

Mask = int | Sequence[int]
RepeatParams = BinaryRepeatParams | UnaryRepeatParams

_MOST_ELEMENTS = 1 << 21
_NOT_A_COUNT = "give a count of elements, or go back to masks of bits with asc.set_mask_norm()."
# The strides, in blocks, of elements that follow one another.
DENSE_BLOCKS = 1
DENSE_REPEATS = 8


def _joined(words: Sequence[int]) -> int:
    """The bits of a mask, whose low word comes first."""
    return sum(word << (WORD_BITS * number) for number, word in enumerate(words))


class Repeats(NamedTuple):
    """The mask/repeat form. `strides` holds (block, repeat) for dst, then for each source.

    In counter mode `total` elements take the place of `times` and `mask`.
    """

    times: int
    mask: int | tuple[int, ...]
    strides: tuple[tuple[int, int], ...]
    total: int | None = None
    is_hidden: bool = False  # The mask or the total comes from the core's hidden mask.

    def number(self, dtype: DataType) -> int:
        """How many repeats run."""
        return self.times if self.total is None else ceil_div(self.total, dtype.lanes)

    def lanes(self, dtype: DataType) -> tuple[bool, ...]:
        """Whether each lane of a repeat is on; in counter mode, of the last one."""
        if self.total is not None:
            in_last_repeat = (self.total - 1) % dtype.lanes + 1
            bits = (1 << in_last_repeat) - 1
        elif isinstance(self.mask, int):
            bits = (1 << whole(self.mask, f"the mask for {dtype}", dtype.lanes)) - 1
        else:
            bits = _joined(self.mask)
            if self.is_hidden:
                require_lanes_in_hidden_mask("a call", dtype)
                bits %= 1 << dtype.lanes
        if bits >> dtype.lanes:
            raise KernelError(
                "argument",
                f"bit {bits.bit_length() - 1} of the mask is on, and a repeat of {dtype} has "
                f"{dtype.lanes} elements",
                rule="bit i of the mask enables element i of each repeat; the low word is first.",
                fix="clear the bits past the last element, and cover those with more repeats.",
            )
        return tuple(bool((bits >> lane) & 1) for lane in range(dtype.lanes))


Extent = int | Repeats


def repeats(
    mask: Mask | None, times: int | None, *strides: tuple[int, int], is_set_mask: bool = True
) -> Repeats:
    """The mask/repeat form, in the core's mode. The size of its fields is a rule of each call."""
    core = current()
    checked = [(whole(a, "a block stride"), whole(b, "a repeat stride")) for a, b in strides]
    is_hidden = is_set_mask is not True and not flag(is_set_mask, "is_set_mask")
    if is_hidden:
        high, low = divmod(held_mask(core), 1 << WORD_BITS)
        mask = (low, high)
    elif isinstance(mask, list | tuple):
        whole(len(mask), "the number of mask words", 4, 1)
        mask = tuple(whole(word, "a mask word", FULL_WORD) for word in mask)
    if core.control & MASK_COUNTS:
        given = mask[0] if type(mask) is tuple else mask
        total = whole(given, "in counter mode, the mask", _MOST_ELEMENTS, fix=_NOT_A_COUNT)
        return Repeats(whole(times, "repeat_times"), 0, tuple(checked), total, is_hidden)
    if type(mask) is not tuple:
        mask = whole(mask, "mask", 256)
    elif len(mask) <= 2:
        core.vector_mask = _joined(mask)
    return Repeats(whole(times, "repeat_times"), mask, tuple(checked), None, is_hidden)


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


def element_count(count: object) -> int:
    """For a call that has only the count form."""
    return whole(count, "count", _MOST_ELEMENTS)


def extent(
    count: Mask | None,
    times: int | None,
    params: RepeatParams | None,
    mask: Mask | None,
    is_set_mask: bool = True,
) -> Extent:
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
    return repeats(given_mask(count, mask), times, *_strides(params), is_set_mask=is_set_mask)


def given_mask(count: Mask | None, mask: Mask | None) -> Mask | None:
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
