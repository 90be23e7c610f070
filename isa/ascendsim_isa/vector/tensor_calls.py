"""The vendor's rules for every call on UB tensors. Element-wise rows come from `elementwise`.

Sources, in cannmirror/asc-devkit: the pages under docs/zh/api/SIMD-API, the assertions in
impl/basic_api/dav_3510, and the field types in include/basic_api.
"""

from dataclasses import replace

from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.vector.elementwise import ELEMENTWISE
from ascendsim_isa.vector.rules import (
    ANY,
    BINARY_FIELDS,
    FB,
    I16_I32,
    I64,
    INT,
    SCALAR_IN_UB,
    SIGNED,
    UNARY_FIELDS,
    Call,
    CallForm,
    F,
    Fields,
    Grid,
    Operand,
    Overlap,
    Types,
    of_width,
    one_of,
    summed,
)

_WHOLE_BYTES = of_width(ANY, 8, 16, 32, 64)
_HALF_BYTES = of_width(ANY, 4)
_WORDS = of_width(ANY, 16, 32)

_DUPLICATE_FIELDS = Fields(repeats=0xFF, block_stride=0xFFFF, repeat_stride=0xFF)
_WIDE_FIELDS = Fields(repeats=0xFF, block_stride=0xFFFF, repeat_stride=0xFFFF)
_REDUCE_FIELDS = Fields(repeats=0x7FFFFFFF, block_stride=0xFFFF, repeat_stride=0xFFFF)

_DST = Operand("dst")
_SRC = Operand("src", overlap=Overlap.WHOLE)
_SRC0 = Operand("src0", overlap=Overlap.WHOLE)
_SRC1 = Operand("src1", overlap=Overlap.WHOLE)
_BITS_OUT = Operand("dst", one_of(*INT))
_BITS_IN = Operand("sel_mask", one_of(*INT), overlap=Overlap.WHOLE)
_REDUCED = Operand("src", overlap=Overlap.UNREAD)
_RESULT = Operand("dst", grid=Grid.ELEMENT)
_SCRATCH = Operand("shared_tmp_buffer", one_of(*ANY), Grid.ELEMENT, Overlap.UNREAD)


def _both_forms(name: str, count: CallForm, fields: Fields) -> Call:
    """A call whose mask/repeat form takes the types of its count form."""
    operands = tuple(
        replace(x, overlap=Overlap.EACH_REPEAT) if x.overlap is Overlap.WHOLE else x
        for x in count.operands
    )
    repeat = replace(count, operands=operands, fields=fields, whole_registers=False)
    return Call(name, count, repeat)


def _compare(name: str, second: Operand, fields: Fields) -> Call:
    count = CallForm(FB + INT, (_BITS_OUT, _SRC0, second), whole_registers=True)
    return _both_forms(name, count, fields)


def _select(second: Operand) -> Call:
    count = CallForm(_WHOLE_BYTES, (_DST, _BITS_IN, _SRC0, second), _HALF_BYTES)
    return _both_forms("select", count, BINARY_FIELDS)


def _indexed(name: str, offsets: str, overlap: Overlap, fields: Fields) -> Call:
    operands = (_DST, Operand("src"), Operand(offsets, one_of(t.uint32, t.int32), overlap=overlap))
    count = CallForm(_WHOLE_BYTES, operands)
    repeat = CallForm(of_width(ANY, 16, 32, 64), operands, of_width(ANY, 8), fields)
    return Call(name, count, repeat)


def _reduce(name: str, dtypes: Types, *scratch: Operand) -> Call:
    operands = (_RESULT, _REDUCED, *scratch)
    count = CallForm(dtypes + I64, operands)
    repeat = CallForm(dtypes, operands, I64, _REDUCE_FIELDS)
    return Call(name, count, repeat, (*F, *I16_I32, *I64))


def _reduce_repeats(name: str, dtypes: Types, dst: Operand) -> Call:
    return Call(name, None, CallForm(dtypes, (dst, _REDUCED), fields=_WIDE_FIELDS))


def _fused_cast(name: str, targets: dict[t.DataType, Types]) -> Call:
    """`targets` holds the types of dst for each type of the sources."""
    count = CallForm(tuple(targets), (Operand("dst", targets.__getitem__), _SRC0, _SRC1))
    repeat = _both_forms(name, count, BINARY_FIELDS).repeat
    assert repeat is not None
    return Call(name, count, replace(repeat, dtypes=of_width(count.dtypes, 16, 32)))


_FROM_INT64: dict[t.DataType, Types] = {t.int64: (t.int32, t.float32)}
_RECTIFIED = {t.float32: (t.float16,), t.float16: (t.int8,), t.int16: (t.int8,), **_FROM_INT64}
_TWO_DSTS = Operand("dst0"), Operand("dst1")
_WOVEN = CallForm(_WHOLE_BYTES, (*_TWO_DSTS, Operand("src0"), Operand("src1")))
_COPY_FIELDS = Fields(repeats=0xFF, block_stride=0xFFFF, repeat_stride=0xFFF)
_COPY = CallForm(_WORDS, (_DST, Operand("src", overlap=Overlap.EACH_REPEAT)), fields=_COPY_FIELDS)
_BLENDED = _DST, Operand("src0"), Operand("src0_offset", one_of(t.uint32, t.int32)), Operand("src1")
_PICKED = _DST, Operand("src0"), Operand("offset", one_of(t.uint32, t.int32))
_CAST = CallForm(ANY, (Operand("dst", one_of(*ANY)), _SRC))
_DUPLICATE = CallForm(_WHOLE_BYTES, (_DST, Operand("scalar", overlap=Overlap.UNREAD)), _HALF_BYTES)
_BRCB = CallForm(_WORDS, (_DST, Operand("src0")), of_width(ANY, 8, 64), _WIDE_FIELDS)
_BURSTS = Operand("src", one_of(*ANY), overlap=Overlap.EACH_REPEAT)
_SUMS = Operand("dst", summed, Grid.ELEMENT)
_BLOCK_RESULTS = Operand("dst", grid=Grid.EIGHT_ELEMENTS)

_ROWS = (
    *(op.tensor for op in ELEMENTWISE.values() if op.tensor),
    _both_forms("cast", _CAST, UNARY_FIELDS),
    Call("truncate", CallForm(FB, (_DST, _SRC))),
    Call("exp_sub", CallForm(F, (Operand("dst", one_of(t.float32)), _SRC0, _SRC1))),
    _compare("compare", _SRC1, BINARY_FIELDS),
    _compare("compare_scalar", SCALAR_IN_UB, UNARY_FIELDS),
    _select(_SRC1),
    _both_forms("duplicate", _DUPLICATE, _DUPLICATE_FIELDS),
    Call("create_vec_index", CallForm(F + SIGNED, (_DST,))),
    Call("data_copy", CallForm(ANY, (_DST, _BURSTS))),
    Call("copy", CallForm(_WHOLE_BYTES, (_DST, _SRC)), _COPY),
    Call("interleave", _WOVEN),
    Call("de_interleave", _WOVEN),
    Call("mull", CallForm((t.int32, t.uint32), (*_TWO_DSTS, _SRC0, _SRC1))),
    _fused_cast("mul_cast", {t.float16: (t.int8, t.uint8), **_FROM_INT64}),
    _fused_cast("add_relu_cast", _RECTIFIED),
    _fused_cast("sub_relu_cast", _RECTIFIED),
    Call("muls_cast", CallForm((t.float32,), (Operand("dst", one_of(t.float16)), _SRC))),
    Call("bilinear_interpolation", None, CallForm((t.float16,), _BLENDED, fields=_WIDE_FIELDS)),
    Call("gatherb", None, CallForm(_WHOLE_BYTES, _PICKED, fields=_WIDE_FIELDS)),
    Call("brcb", None, _BRCB),
    _indexed("gather", "src_offset", Overlap.UNREAD, _WIDE_FIELDS),
    _indexed("scatter", "dst_offset", Overlap.NONE, _DUPLICATE_FIELDS),
    _reduce("reduce_sum", F, _SCRATCH),
    _reduce("reduce_max", F + I16_I32),
    _reduce("reduce_min", F + I16_I32),
    _reduce_repeats("whole_reduce_sum", F + I16_I32, _SUMS),
    _reduce_repeats("repeat_reduce_sum", F + I16_I32, _SUMS),
    _reduce_repeats("whole_reduce_max", F + I16_I32, _RESULT),
    _reduce_repeats("whole_reduce_min", F + I16_I32, _RESULT),
    _reduce_repeats("block_reduce_sum", F, _BLOCK_RESULTS),
    _reduce_repeats("block_reduce_max", F, _BLOCK_RESULTS),
    _reduce_repeats("block_reduce_min", F, _BLOCK_RESULTS),
    _reduce_repeats("pair_reduce_sum", F, _DST),
)

TENSOR_CALLS = {row.name: row for row in _ROWS}
TENSOR_CALLS["select_scalar"] = _select(SCALAR_IN_UB)
