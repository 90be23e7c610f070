"""64 lanes of 64 bits, held as a register of low words and one of high words.

The calls that the vendor spells out in 32-bit instructions are spelled out here. Any other
element-wise call runs on two ordinary registers of 32 lanes each.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ascendsim.asc.arguments import of_type, require_same_dtype
from ascendsim.asc.enums import MaskMergeMode
from ascendsim.asc.reg import compute, memory
from ascendsim.asc.reg import elementwise as each
from ascendsim.asc.reg.counting import add_c, sub_c
from ascendsim.asc.reg.registers import MaskReg, RegTensor, RegTrait, create_mask
from ascendsim.asc.reg.tracer import Pointer, Tensor, tracing
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.vector.elementwise import ELEMENTWISE
from ascendsim_isa.vector.ops import CMPMODE
from ascendsim_isa.vector.patterns import LoadDist, MaskPattern, StoreDist

_Call = Callable[..., None]
_HALF_OF_THE_LANES = 32


def _is_pair(operand: object) -> bool:
    return type(operand) is RegTensor and len(operand.reg) == 2


def _word() -> RegTensor:
    return RegTensor(t.uint32)


def _like(pair: RegTensor) -> RegTensor:
    return RegTensor(pair.dtype, RegTrait.TWO)


def _high(pair: RegTensor) -> RegTensor:
    """The high words, which hold the sign."""
    return pair.reg[1].reinterpret_cast(t.int32 if pair.dtype is t.int64 else t.uint32)


def _require_pairs(name: str, *registers: RegTensor) -> None:
    if not all(map(_is_pair, registers)):
        raise KernelError(
            "argument",
            f"{name} is given operands of one register and of two",
            fix="make all of them with reg.RegTraitNumTwo.",
        )
    require_same_dtype(name, (register.dtype for register in registers))


def _in_order(pair: RegTensor) -> list[RegTensor]:
    """Lanes 0 to 31 and lanes 32 to 63, each as an ordinary register."""
    first = _word()
    second = _word()
    compute.interleave(first, second, pair.reg[0], pair.reg[1])
    return [first.reinterpret_cast(pair.dtype), second.reinterpret_cast(pair.dtype)]


def _gather_words(pair: RegTensor, parts: list[RegTensor]) -> None:
    """The inverse of `_in_order`."""
    first, second = (part.reinterpret_cast(t.uint32) for part in parts)
    compute.de_interleave(pair.reg[0], pair.reg[1], first, second)


def _masks_in_order(mask: MaskReg) -> list[MaskReg]:
    masks = [MaskReg(), MaskReg()]
    for wide, part in zip(masks, compute.HighLowPart, strict=True):
        compute.unpack(wide, mask, part)
    return masks


def _require_plain_access(name: str, pair: RegTensor, at: Tensor, is_plain: bool) -> None:
    if not is_plain:
        raise KernelError("argument", f"a {name} of two registers has only the NORM form")
    memory.require_no_conversion(name, pair.dtype, tracing().pointer(at).dtype)


def _load_align(dst: RegTensor, src: Tensor, dist: object = LoadDist.NORM, **place: Any) -> None:
    _require_plain_access("load", dst, src, dist is LoadDist.NORM)
    memory.load_align((dst.reg[0], dst.reg[1]), src, LoadDist.DINTLV_B32, **place)


def _store_align(
    dst: Tensor,
    src: RegTensor,
    mask: MaskReg,
    dist: object = StoreDist.NORM,
    *,
    offset: int = 0,
    post_update: int = 0,
    block_stride: int | None = None,
) -> None:
    _require_plain_access("store", src, dst, dist is StoreDist.NORM and block_stride is None)
    first_mask, second_mask = _masks_in_order(mask)
    first, second = _in_order(src)
    memory.store_align(dst, first, first_mask, offset=offset)
    later = offset + _HALF_OF_THE_LANES
    memory.store_align(dst, second, second_mask, offset=later, post_update=post_update)


def _indexed_words(
    name: str, pair: RegTensor, at: Tensor, index: RegTensor, mask: MaskReg
) -> tuple[Pointer, tuple[RegTensor, RegTensor]]:
    """The tensor as 32-bit words, and the index of each lane's low word and of its high word."""
    memory.require_no_conversion(name, pair.dtype, tracing().pointer(at).dtype)
    low = _word()
    high = _word()
    each.shift_lefts(low, index, 1, mask)
    each.adds(high, low, 1, mask)
    return tracing().pointer(at).reinterpret_cast(t.uint32), (low, high)


def _gather(
    dst: RegTensor, src: Tensor | RegTensor, index: RegTensor, mask: MaskReg | None = None
) -> None:
    if isinstance(src, RegTensor):
        _by_words(functools.partial(memory.gather, index=index, mask=mask), "gather", dst, src)
        return
    words, places = _indexed_words("gather", dst, src, index, of_type(mask, MaskReg, "mask"))
    for register, place in zip(dst.reg, places, strict=True):
        memory.gather(register, words, place, mask)


def _scatter(dst: Tensor, src: RegTensor, index: RegTensor, mask: MaskReg) -> None:
    words, places = _indexed_words("scatter", src, dst, index, mask)
    for register, place in zip(src.reg, places, strict=True):
        memory.scatter(words, register, place, mask)


def _by_words(call: _Call, name: str, *pairs: RegTensor) -> None:
    """One instruction for the low words, and one for the high."""
    _require_pairs(name, *pairs)
    for words in zip(*(pair.reg for pair in pairs), strict=True):
        call(*words)


def _move(dst: RegTensor, src: RegTensor, mask: MaskReg | None = None) -> None:
    _by_words(functools.partial(compute.move, mask=mask), "move", dst, src)


def _select(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg) -> None:
    _by_words(functools.partial(compute.select, mask=mask), "select", dst, src0, src1)


def _squeeze(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    _by_words(functools.partial(compute.squeeze, mask=mask), "squeeze", dst, src)


def _shuffle(call: _Call) -> _Call:
    def shuffle(dst0: RegTensor, dst1: RegTensor, src0: RegTensor, src1: RegTensor) -> None:
        _by_words(call, call.__name__, dst0, dst1, src0, src1)

    return shuffle


def _duplicate(
    dst: RegTensor,
    value: object,
    mask: MaskReg | None = None,
    mode: MaskMergeMode = MaskMergeMode.ZEROING,
) -> None:
    words: tuple[RegTensor | int, ...]
    if isinstance(value, RegTensor):
        _require_pairs("duplicate", dst, value)
        words = value.reg
    elif type(value) is int and 0 <= value - t.integer_range(dst.dtype)[0] < 1 << 64:
        words = value % (1 << 32), (value >> 32) % (1 << 32)
    else:  # Its words are not known while the function is traced.
        whole = RegTensor(dst.dtype)
        compute.duplicate(whole, value)
        filled = _like(dst)
        _gather_words(filled, [whole, whole])
        words = filled.reg
    for register, word in zip(dst.reg, words, strict=True):
        compute.duplicate(register, word, mask, mode)


def _filled(like: RegTensor, scalar: object) -> RegTensor:
    pair = _like(like)
    _duplicate(pair, scalar)
    return pair


def _arange(dst: RegTensor, start: object) -> None:
    parts = [RegTensor(dst.dtype), RegTensor(dst.dtype)]
    compute.arange(parts[0], start)
    each.adds(parts[1], parts[0], _HALF_OF_THE_LANES, create_mask(dst.dtype))
    _gather_words(dst, parts)


def _compare(
    dst: MaskReg, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: CMPMODE = CMPMODE.EQ
) -> None:
    _require_pairs("compare", src0, src1)
    by_low = MaskReg()
    compute.compare(by_low, src0.reg[0], src1.reg[0], mask, mode)
    if mode is CMPMODE.EQ:
        compute.compare(dst, _high(src0), _high(src1), by_low, mode)
        return
    by_high = MaskReg()
    compute.compare(by_high, _high(src0), _high(src1), mask, mode)
    if mode is CMPMODE.NE:
        each.bitwise_or(dst, by_low, by_high, mask)
        return
    tied = MaskReg()
    compute.compare(tied, _high(src0), _high(src1), mask, CMPMODE.EQ)
    compute.select(dst, by_low, by_high, tied)


def _compares(
    dst: MaskReg, src: RegTensor, scalar: object, mask: MaskReg, mode: CMPMODE = CMPMODE.EQ
) -> None:
    _compare(dst, src, _filled(src, scalar), mask, mode)


def _add(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg) -> None:
    carry = MaskReg()
    each.add(dst.reg[0], src0.reg[0], src1.reg[0], mask, carry=carry)
    add_c(carry, dst.reg[1], src0.reg[1], src1.reg[1], carry, mask)


def _sub(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg) -> None:
    carry = MaskReg()
    each.sub(dst.reg[0], src0.reg[0], src1.reg[0], mask, carry=carry)
    sub_c(carry, dst.reg[1], src0.reg[1], src1.reg[1], carry, mask)


def _mul(dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg) -> None:
    is_in_place = dst.reg[0].number in (src0.reg[0].number, src1.reg[0].number)
    product = _like(dst) if is_in_place else dst
    low, high = product.reg
    compute.mull(low, high, src0.reg[0], src1.reg[0], mask)
    each.mul_add_dst(high, src0.reg[0], src1.reg[1], mask)
    each.mul_add_dst(high, src0.reg[1], src1.reg[0], mask)
    if is_in_place:
        _move(dst, product)


def _extreme(
    wins: CMPMODE, dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg
) -> None:
    first_wins = MaskReg()
    _compare(first_wins, src0, src1, mask, wins)
    _select(dst, src0, src1, first_wins)
    _select(dst, dst, _filled(dst, 0), mask)


def _bitwise(call: _Call, dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg) -> None:
    _by_words(functools.partial(call, mask=mask), call.__name__, dst, src0, src1)


_IN_WORDS: dict[str, _Call] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "max": functools.partial(_extreme, CMPMODE.GT),
    "min": functools.partial(_extreme, CMPMODE.LT),
    "bitwise_and": functools.partial(_bitwise, each.bitwise_and),
    "bitwise_or": functools.partial(_bitwise, each.bitwise_or),
    "bitwise_xor": functools.partial(_bitwise, each.bitwise_xor),
}
_WITH_SCALAR = {"adds": "add", "muls": "mul", "maxs": "max", "mins": "min"}


def _elementwise(call: _Call, *args: object, **kwargs: object) -> None:
    name = call.__name__
    op = ELEMENTWISE[name]
    given = inspect.signature(call).bind(*args, **kwargs).arguments
    if given.pop("carry", None) is not None:
        raise KernelError("argument", f"{name} of two registers gives no carry")
    mode = given.pop("mode", None)
    mask = given.pop("mask")
    dst, *sources = given.values()
    _require_pairs(name, dst, sources[0])
    in_words = _IN_WORDS.get(_WITH_SCALAR.get(name, name))
    if in_words and mode in (None, MaskMergeMode.ZEROING):
        second = _filled(dst, sources[1]) if op.takes_scalar else sources[1]
        _require_pairs(name, dst, second)
        in_words(dst, sources[0], second, mask)
        return

    if op.accumulates or mode is MaskMergeMode.MERGING:
        results = _in_order(dst)
    else:
        results = [RegTensor(dst.dtype), RegTensor(dst.dtype)]
    columns: list[list[Any]] = [results]
    for source in sources:
        if isinstance(source, RegTensor):
            _require_pairs(name, source)
            columns.append(_in_order(source))
        else:
            columns.append([source, source])
    for operands in zip(*columns, _masks_in_order(mask), strict=True):
        call(*operands, mode)
    _gather_words(dst, results)


def _cast(dst: RegTensor, src: RegTensor, mask: MaskReg, *modes: Any, **named: Any) -> None:
    """Lane i becomes lane i."""
    if _is_pair(src):
        parts = _in_order(src)
    else:
        parts = [RegTensor(src.dtype), RegTensor(src.dtype)]
        compute.interleave(parts[0], parts[1], src, src)
    results = [RegTensor(dst.dtype), RegTensor(dst.dtype)]
    for result, part, part_mask in zip(results, parts, _masks_in_order(mask), strict=True):
        compute.cast(result, part, part_mask, *modes, **named)
    if _is_pair(dst):
        _gather_words(dst, results)
    else:
        compute.de_interleave(dst, RegTensor(dst.dtype), results[0], results[1])


def _reduce_sum(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    """Sums of 16 bits cannot overflow a word, so their carries can be added afterwards."""
    _require_pairs("reduce_sum", dst, src)
    every = create_mask(t.uint32)
    low_bits = _word()
    compute.duplicate(low_bits, 0xFFFF)
    bottom = _word()
    middle = _word()
    top = _word()
    each.bitwise_and(bottom, src.reg[0], low_bits, mask)
    each.shift_rights(middle, src.reg[0], 16, mask)
    compute.reduce_sum(bottom, bottom, mask)
    compute.reduce_sum(middle, middle, mask)
    compute.reduce_sum(top, src.reg[1], mask)

    carried = _word()
    each.shift_rights(carried, bottom, 16, every)
    each.add(middle, middle, carried, every)
    each.shift_rights(carried, middle, 16, every)
    each.add(dst.reg[1], top, carried, every)
    each.bitwise_and(bottom, bottom, low_bits, every)
    each.shift_lefts(middle, middle, 16, every)
    each.bitwise_or(dst.reg[0], bottom, middle, every)


def _reduce_extreme(reduce: _Call) -> _Call:
    def reduce_pair(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
        """The best high word, and then the best low word among the lanes that have it."""
        _require_pairs(reduce.__name__, dst, src)
        best = RegTensor(_high(src).dtype)
        reduce(best, _high(src), mask)
        compute.duplicate(best, best)
        tied = MaskReg()
        compute.compare(tied, _high(src), best, mask, CMPMODE.EQ)
        reduce(dst.reg[0], src.reg[0], tied)
        compute.duplicate(_high(dst), best, create_mask(t.uint32, MaskPattern.VL1))

    return reduce_pair


_ON_PAIRS: dict[str, _Call] = {
    "load_align": _load_align,
    "store_align": _store_align,
    "gather": _gather,
    "scatter": _scatter,
    "move": _move,
    "select": _select,
    "squeeze": _squeeze,
    "interleave": _shuffle(compute.interleave),
    "de_interleave": _shuffle(compute.de_interleave),
    "duplicate": _duplicate,
    "arange": _arange,
    "compare": _compare,
    "compares": _compares,
    "cast": _cast,
    "reduce_sum": _reduce_sum,
    "reduce_max": _reduce_extreme(compute.reduce_max),
    "reduce_min": _reduce_extreme(compute.reduce_min),
}


def _either_form(on_one: _Call, on_pairs: _Call) -> _Call:
    @functools.wraps(on_one)
    def call(*args: object, **kwargs: object) -> None:
        for operand in (*args, *kwargs.values()):
            if type(operand) is RegTensor and operand.reg:
                return on_pairs(*args, **kwargs)
        return on_one(*args, **kwargs)

    return call


def also_on_pairs(calls: Mapping[str, Any]) -> dict[str, _Call]:
    """Those of the register calls that have a form for two registers, extended by that form."""
    forms = dict(_ON_PAIRS)
    for name, op in ELEMENTWISE.items():
        if op.on_registers and t.int64 in op.dtypes:
            forms[name] = functools.partial(_elementwise, calls[name])
    return {name: _either_form(calls[name], form) for name, form in forms.items()}
