"""Register instructions that carry from one word to the next, and those that count bytes."""

from enum import IntEnum

from ascendsim.asc.arguments import of_type, require_dtype
from ascendsim.asc.reg.compute import record
from ascendsim.asc.reg.registers import MaskReg, RegTensor, predicate, vector
from ascendsim.asc.reg.tracer import tracing
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector import counting
from ascendsim_isa.vector.program import Op, Register


class HistogramsBinType(IntEnum, metaclass=Listing):
    """Whether the 128 lanes count the values from 0, or those from 128."""

    BIN0 = 0
    BIN1 = 1


class HistogramsType(IntEnum, metaclass=Listing):
    """Whether a lane counts the bytes that equal its value, or those up to it."""

    FREQUENCY = 0
    ACCUMULATE = 1


def histograms(
    dst: RegTensor,
    src: RegTensor,
    mask: MaskReg,
    bin_type: HistogramsBinType = HistogramsBinType.BIN0,
    type: HistogramsType = HistogramsType.FREQUENCY,
) -> None:
    """Adds to each uint16 lane of dst the number of active uint8 lanes of src in its bin."""
    require_dtype("histograms", vector(src).dtype, (t.uint8,))
    require_dtype("dst of histograms", vector(dst).dtype, (t.uint16,))
    half = int(of_type(bin_type, HistogramsBinType, "bin_type"))
    op = counting.FREQUENCIES
    if of_type(type, HistogramsType, "type") is HistogramsType.ACCUMULATE:
        op = counting.RUNNING_FREQUENCIES
    sources = [vector(src), predicate(mask), vector(dst)]
    tracing().step(op, [vector(dst)], sources, predicate(mask), half)


def with_carry(
    op: Op, carry: MaskReg, dst: RegTensor, sources: tuple[RegTensor, RegTensor], mask: MaskReg
) -> None:
    """The first step of a chain, which takes no carry in."""
    operands = [vector(source) for source in sources]
    _record_with_carry(op, carry, dst, operands, mask)


def _record_with_carry(
    op: Op, carry: MaskReg, dst: RegTensor, sources: list[Register], mask: MaskReg
) -> None:
    record(op, [vector(dst), predicate(carry)], sources, of_type(mask, MaskReg, "mask"))


def add_c(
    carry: MaskReg,
    dst: RegTensor,
    src0: RegTensor,
    src1: RegTensor,
    carry_src: MaskReg,
    mask: MaskReg,
) -> None:
    """dst = src0 + src1 + carry_src in 32 bits, and carry gets bit 32."""
    sources = [vector(src0), vector(src1), predicate(carry_src)]
    _record_with_carry(counting.ADD_CARRIES, carry, dst, sources, mask)


def sub_c(
    carry: MaskReg,
    dst: RegTensor,
    src0: RegTensor,
    src1: RegTensor,
    carry_src: MaskReg,
    mask: MaskReg,
) -> None:
    """dst = src0 + ~src1 + carry_src in 32 bits. A carry of 1 means that nothing is borrowed."""
    sources = [vector(src0), vector(src1), predicate(carry_src)]
    _record_with_carry(counting.SUB_CARRIES, carry, dst, sources, mask)
