"""Register instructions that are not plain element-wise rows of the op table."""

from collections.abc import Sequence
from enum import IntEnum

from ascendsim.asc.arguments import of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.enums import MaskMergeMode
from ascendsim.asc.reg.registers import MaskReg, RegTensor, either, predicate, vector
from ascendsim.asc.reg.tracer import tracing
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.cast_rules import REGISTER_CASTS, require_cast, require_truncation
from ascendsim_isa.formats.rounding import RoundMode
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.ops import CMPMODE
from ascendsim_isa.vector.program import Op, Register, Scalar
from ascendsim_isa.vector.rules import ANY, of_width, summed


class RegLayout(IntEnum, metaclass=Listing):
    """Which of the 2 or 4 narrow lanes inside each wide lane a cast reads or writes."""

    ZERO = 0
    ONE = 1
    TWO = 2
    THREE = 3


class SatMode(IntEnum, metaclass=Listing):
    """Whether a cast saturates. It counts only while control bit 60 is clear."""

    NO_SAT = 0
    SAT = 1


class HighLowPart(IntEnum, metaclass=Listing):
    """A half of a register."""

    LOWEST = 0
    HIGHEST = 1


def record(
    op: Op,
    dsts: list[Register],
    srcs: Sequence[Register | Scalar],
    mask: MaskReg | None = None,
    mode: object = None,
    merging: bool = False,
) -> None:
    """Records an instruction whose registers all have one type."""
    if len(dsts) == 2 and dsts[0].number == dsts[1].number:
        raise KernelError(
            "argument",
            f"the two destinations of {op.name} are the same register",
            fix="make a second reg.RegTensor, even for a result that is not used.",
        )
    typed = [x.dtype for x in (*srcs, *dsts) if x.dtype is not t.MASK] or [t.MASK]
    require_same_dtype(op.name, typed)
    require_dtype(op.name, typed[0], op.dtypes, op.not_modelled)
    tracing().step(op, dsts, srcs, None if mask is None else predicate(mask), mode, merging)


def _masked(mask: object) -> MaskReg:
    return of_type(mask, MaskReg, "mask")


def _place(value: int, kind: type[IntEnum], name: str, last: int) -> int:
    """A member of `kind`, or its number. A member of another enumeration is a misplaced mode."""
    if isinstance(value, IntEnum):
        of_type(value, kind, name)
    return whole(value, name, last)


def scalar_for(register: RegTensor, value: object) -> Scalar:
    return tracing().scalar(value, vector(register).dtype)


def duplicate(
    dst: RegTensor,
    value: object,
    mask: MaskReg | None = None,
    mode: MaskMergeMode = MaskMergeMode.ZEROING,
) -> None:
    """Fills the active lanes with a scalar, or with lane 0 of a register."""
    merging = of_type(mode, MaskMergeMode, "mode") is MaskMergeMode.MERGING
    if merging and mask is None:
        raise KernelError(
            "argument",
            "duplicate with MaskMergeMode.MERGING has no mask, so it would fill every lane",
            fix="give the mask of the lanes to fill.",
        )
    if isinstance(value, RegTensor):
        record(ops.BROADCAST, [vector(dst)], [vector(value)], mask, merging=merging)
    else:
        record(ops.DUPLICATE, [vector(dst)], [scalar_for(dst, value)], mask, merging=merging)


def move(dst: RegTensor | MaskReg, src: RegTensor | MaskReg, mask: MaskReg | None = None) -> None:
    """Copies the active lanes. The others keep their values; in a mask register they become 0."""
    merging = mask is not None and isinstance(dst, RegTensor)
    record(ops.MOVE, [either(dst)], [either(src)], mask, merging=merging)


def arange(dst: RegTensor, start: object) -> None:
    """dst[i] = start + i."""
    record(ops.ARANGE, [vector(dst)], [scalar_for(dst, start)])


def truncate(
    dst: RegTensor, src: RegTensor, mask: MaskReg, round_mode: RoundMode = RoundMode.CAST_RINT
) -> None:
    """Rounds to a whole number, in the same type."""
    require_truncation(of_type(round_mode, RoundMode, "round_mode"))
    record(ops.TRUNCATE, [vector(dst)], [vector(src)], _masked(mask), round_mode)


def cast(
    dst: RegTensor,
    src: RegTensor,
    mask: MaskReg,
    round_mode: RoundMode = RoundMode.CAST_NONE,
    layout: RegLayout = RegLayout.ZERO,
    sat_mode: SatMode = SatMode.NO_SAT,
) -> None:
    """Converts each element where it stands in the register.

    One wide element has the room of two or four narrow ones, and `layout` picks one of those. So
    from float16 to float32, ZERO converts src[0::2] and ONE converts src[1::2]. The mask counts
    lanes of the source's type.
    """
    source = vector(src).dtype
    target = vector(dst).dtype
    require_cast(REGISTER_CASTS, source, target, of_type(round_mode, RoundMode, "round_mode"))
    places = max(source.bits, target.bits) // min(source.bits, target.bits)
    saturate = of_type(sat_mode, SatMode, "sat_mode") is SatMode.SAT
    mode = round_mode, _place(layout, RegLayout, "layout", places - 1), saturate
    tracing().step(ops.CAST, [vector(dst)], [vector(src)], predicate(mask), mode)


def _converting(
    op: Op,
    dst: RegTensor,
    wanted: t.DataType,
    srcs: Sequence[Register | Scalar],
    mask: MaskReg | None,
    mode: object,
) -> None:
    require_same_dtype(op.name, (x.dtype for x in srcs))
    require_dtype(op.name, srcs[0].dtype, op.dtypes)
    if vector(dst).dtype is not wanted:
        raise KernelError(
            "argument", f"{op.name} of {srcs[0].dtype} gives {wanted}, not {dst.dtype}"
        )
    tracing().step(op, [vector(dst)], srcs, None if mask is None else predicate(mask), mode)


def muls_cast(
    dst: RegTensor,
    src: RegTensor,
    scalar: object,
    mask: MaskReg,
    layout: RegLayout = RegLayout.ZERO,
) -> None:
    """float32 src * scalar, narrowed to float16 with ties away from zero."""
    _converting(
        ops.MULS_CAST,
        dst,
        t.float16,
        [vector(src), scalar_for(src, scalar)],
        _masked(mask),
        _place(layout, RegLayout, "layout", 1),
    )


def exp_sub(
    dst: RegTensor,
    src0: RegTensor,
    src1: RegTensor,
    mask: MaskReg,
    layout: RegLayout = RegLayout.ZERO,
) -> None:
    """exp(src0 - src1), in float32."""
    place = _place(layout, RegLayout, "layout", max(0, 32 // vector(src0).dtype.bits - 1))
    _converting(ops.EXP_SUB, dst, t.float32, [vector(src0), vector(src1)], _masked(mask), place)


def mull(low: RegTensor, high: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg) -> None:
    """The low and high words of a 64-bit product."""
    record(ops.MULL, [vector(low), vector(high)], [vector(src0), vector(src1)], _masked(mask))


def compare(
    dst: MaskReg, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: CMPMODE = CMPMODE.EQ
) -> None:
    """Turns on the active lanes where the relation holds."""
    record(
        ops.COMPARE,
        [predicate(dst)],
        [vector(src0), vector(src1)],
        _masked(mask),
        of_type(mode, CMPMODE, "mode"),
    )


def compares(
    dst: MaskReg, src: RegTensor, scalar: object, mask: MaskReg, mode: CMPMODE = CMPMODE.EQ
) -> None:
    """As compare, against a scalar."""
    record(
        ops.COMPARE,
        [predicate(dst)],
        [vector(src), scalar_for(src, scalar)],
        _masked(mask),
        of_type(mode, CMPMODE, "mode"),
    )


def select(
    dst: RegTensor | MaskReg, src0: RegTensor | MaskReg, src1: RegTensor | MaskReg, mask: MaskReg
) -> None:
    """src0 where the mask is on, src1 elsewhere."""
    record(ops.SELECT, [either(dst)], [either(src0), either(src1)], _masked(mask))


def _resized(dtype: t.DataType, kind: t.NumberKind, bits: int) -> t.DataType:
    prefix = "int" if kind is t.NumberKind.SIGNED else "uint"
    return t.BY_NAME.get(f"{prefix}{bits}", dtype)


def _reduce(op: Op, dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    dtype = vector(src).dtype
    sums = op in (ops.REDUCE["sum"], ops.REDUCE_BLOCKS["sum"])
    wanted = summed(dtype)[0] if sums else dtype
    _converting(op, dst, wanted, [vector(src)], _masked(mask), None)


def reduce_sum(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    """Lane 0 gets the sum of the active lanes, as a tree of neighbours. 16-bit integers widen."""
    _reduce(ops.REDUCE["sum"], dst, src, mask)


def reduce_max(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    """Lane 0 gets the largest active lane, and lane 1 the bits of its first index."""
    _reduce(ops.REDUCE["max"], dst, src, mask)


def reduce_min(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    """Lane 0 gets the smallest active lane, and lane 1 the bits of its first index."""
    _reduce(ops.REDUCE["min"], dst, src, mask)


def reduce_data_block(dst: RegTensor, src: RegTensor, mask: MaskReg, kind: str = "sum") -> None:
    """Lanes 0 to 7 get the "sum", "max" or "min" of each 32-byte block."""
    if kind not in ops.REDUCE_BLOCKS:
        raise KernelError(
            "argument", f"kind is {kind!r}; use one of {', '.join(ops.REDUCE_BLOCKS)}"
        )
    _reduce(ops.REDUCE_BLOCKS[kind], dst, src, mask)


def pair_reduce_elem(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    """dst[i] = src[2i] + src[2i + 1]."""
    _reduce(ops.PAIR_REDUCE, dst, src, mask)


def pack(
    dst: RegTensor | MaskReg, src: RegTensor | MaskReg, part: HighLowPart = HighLowPart.LOWEST
) -> None:
    """The low halves of all lanes go to one half of dst, which is unsigned and half as wide.

    Of a mask, the even bits do: so it becomes the mask of lanes that are half as wide.
    """
    half = _place(part, HighLowPart, "part", 1)
    if isinstance(dst, MaskReg):
        record(ops.PACK_MASK, [predicate(dst)], [predicate(src)], mode=half)
        return
    dtype = vector(src).dtype
    narrow = _resized(dtype, t.NumberKind.UNSIGNED, dtype.bits // 2)
    _converting(ops.PACK, dst, narrow, [vector(src)], None, half)


def unpack(
    dst: RegTensor | MaskReg, src: RegTensor | MaskReg, part: HighLowPart = HighLowPart.LOWEST
) -> None:
    """Widens one half of src, by sign or by zero as its type says. A mask gets its even bits."""
    half = _place(part, HighLowPart, "part", 1)
    if isinstance(dst, MaskReg):
        record(ops.UNPACK_MASK, [predicate(dst)], [predicate(src)], mode=half)
        return
    dtype = vector(src).dtype
    wide = _resized(dtype, dtype.kind, dtype.bits * 2)
    _converting(ops.UNPACK, dst, wide, [vector(src)], None, half)


def _shuffle(
    on_data: Op, on_masks: Op, registers: tuple[RegTensor | MaskReg, ...], dtype: t.DataType | None
) -> None:
    """`registers` holds both destinations, and then both sources."""
    if not isinstance(registers[0], MaskReg):
        vectors = [vector(register) for register in registers]
        if dtype is not None:
            require_same_dtype(on_data.name, (t.as_dtype(dtype), vectors[0].dtype))
        record(on_data, vectors[:2], vectors[2:])
        return
    if dtype is None:
        raise KernelError(
            "argument",
            f"{on_masks.name} of masks needs a dtype",
            rule="a mask has one bit for each byte, and the bits of a lane stay together.",
            fix="pass dtype=, the type of the lanes that the masks govern.",
        )
    lane_type = t.as_dtype(dtype)
    require_dtype(f"{on_masks.name} of masks", lane_type, of_width(ANY, 8, 16, 32))
    masks = [predicate(register) for register in registers]
    record(on_masks, masks[:2], masks[2:], mode=lane_type)


def interleave(
    dst0: RegTensor | MaskReg,
    dst1: RegTensor | MaskReg,
    src0: RegTensor | MaskReg,
    src1: RegTensor | MaskReg,
    dtype: t.DataType | None = None,
) -> None:
    """dst0 then dst1 hold src0[0], src1[0], src0[1], src1[1], ... Masks need their lanes' dtype."""
    _shuffle(ops.INTERLEAVE, ops.INTERLEAVE_MASKS, (dst0, dst1, src0, src1), dtype)


def de_interleave(
    dst0: RegTensor | MaskReg,
    dst1: RegTensor | MaskReg,
    src0: RegTensor | MaskReg,
    src1: RegTensor | MaskReg,
    dtype: t.DataType | None = None,
) -> None:
    """dst0 gets the even lanes of src0 then src1, and dst1 the odd ones. Masks need a dtype."""
    _shuffle(ops.DE_INTERLEAVE, ops.DE_INTERLEAVE_MASKS, (dst0, dst1, src0, src1), dtype)


def squeeze(dst: RegTensor, src: RegTensor, mask: MaskReg) -> None:
    """Moves the active lanes to the front; the rest become zero."""
    record(ops.SQUEEZE, [vector(dst)], [vector(src), predicate(mask)], mask)
