"""Shuffles of masks, histograms, and operands of two registers."""

import re

from ascendsim import asc
from ascendsim.asc import reg


def on_masks(e, outputs, compute):
    @asc.vf
    def body(*tensors):
        masks = [reg.MaskReg() for _ in tensors]
        for mask, tensor in list(zip(masks, tensors, strict=True))[len(outputs) :]:
            reg.load_align(mask, tensor)
        compute(*masks)
        for mask, tensor in list(zip(masks, tensors, strict=True))[: len(outputs)]:
            reg.store_align(tensor, mask)

    return e.in_ub(body, outputs)


def resized(function):
    def runner(e):
        part = reg.HighLowPart[e.args["part"]]
        return on_masks(e, ["dst"], lambda *masks: function(*masks, part))

    return runner


def shuffled(function):
    def runner(e):
        dtype = getattr(asc, e.args["lane_dtype"])
        return on_masks(e, ["dst0", "dst1"], lambda *masks: function(*masks, dtype))

    return runner


def histograms(e):
    @asc.vf
    def body(dst, src):
        counts = reg.RegTensor(asc.uint16)
        values = reg.RegTensor(asc.uint8)
        reg.duplicate(counts, e.args["dst_fill"])
        reg.load_align(values, src)
        bins = reg.HistogramsBinType[e.args["bin_type"]]
        mask = reg.update_mask(asc.uint8, e.args["active"])
        reg.histograms(counts, values, mask, bins, reg.HistogramsType[e.args["type"]])
        reg.store_align(dst, counts, reg.create_mask(asc.uint16))

    return e.in_ub(body)


def two_registers(e):
    name = re.sub("^(and|or|xor|not)$", r"bitwise_\1", e.args["op"].lower())
    dtype = e.dtype()
    count = e.count

    @asc.vf
    def body(dst, low, high, *sources):
        left = reg.counter(count)
        for at in asc.range(0, count, 64):
            mask = reg.update_mask(dtype, left, reg.RegTraitNumTwo)
            result, *operands = (reg.RegTensor(dtype, reg.RegTraitNumTwo) for _ in (0, *sources))
            for operand, source in zip(operands, sources, strict=True):
                reg.load_align(operand, source[at:])
            getattr(reg, name)(result, *operands, mask)
            reg.store_align(dst[at:], result, mask)
            reg.store_align(low.reinterpret_cast(asc.uint32)[at:], result.reg[0], mask)
            reg.store_align(high.reinterpret_cast(asc.uint32)[at:], result.reg[1], mask)

    outputs = e.in_ub(body, ("dst", "low", "high"))
    return outputs | {name: outputs[name].view("uint32") for name in ("low", "high")}


RUNNERS = {
    "Reg.MaskPack": resized(reg.pack),
    "Reg.MaskUnPack": resized(reg.unpack),
    "Reg.MaskInterleave": shuffled(reg.interleave),
    "Reg.MaskDeInterleave": shuffled(reg.de_interleave),
    "Reg.Histograms": histograms,
    "Reg.TwoRegisters": two_registers,
}
