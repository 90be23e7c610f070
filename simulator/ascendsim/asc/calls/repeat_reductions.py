"""Reductions of UB tensors that give results for each repeat."""

from collections.abc import Callable

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.calls.extents import Mask, Repeats, repeats
from ascendsim.asc.calls.library import run, trips
from ascendsim.asc.enums import ReduceOrder
from ascendsim.asc.naming import named
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.formats import dtypes as t

Reduce = Callable[[reg.RegTensor, reg.RegTensor, reg.MaskReg], None]


def _swap_neighbours(result: reg.RegTensor) -> None:
    """Lanes 0 and 1 change places."""
    order = reg.RegTensor(t.signed_like(result.dtype))
    ones = reg.RegTensor(order.dtype)
    reg.arange(order, 1)
    reg.duplicate(ones, 1)
    reg.bitwise_and(order, order, ones, reg.create_mask(order.dtype))
    reg.gather(result, result, order.reinterpret_cast(t.unsigned_like(result.dtype)))


def _index_as_uint32(result: reg.RegTensor) -> reg.RegTensor:
    """The index, from lane 1, in lane 0. Alone, it takes 32 bits whatever the type of the data."""
    words = result.reinterpret_cast(t.uint32)
    if result.dtype.bits == 16:
        reg.shift_rights(words, words, 16, reg.create_mask(t.uint32))
    else:
        _swap_neighbours(words)
    return words


def _whole(
    span: Repeats, reduce: Reduce, order: ReduceOrder, stride: int, dst: Pointer, src: Pointer
) -> None:
    both = order in (ReduceOrder.ORDER_VALUE_INDEX, ReduceOrder.ORDER_INDEX_VALUE)
    results = 2 if both else 1
    target = dst.reinterpret_cast(t.uint32) if order is ReduceOrder.ORDER_ONLY_INDEX else dst
    for trip in trips(span, src.dtype):
        result = reg.RegTensor(dst.dtype)
        reduce(result, trip.load(src, 0), trip.mask)
        if order is ReduceOrder.ORDER_INDEX_VALUE:
            _swap_neighbours(result)
        elif order is ReduceOrder.ORDER_ONLY_INDEX:
            result = _index_as_uint32(result)
        reg.store(target[trip.index * stride * results], result, results)


def _blocks(span: Repeats, kind: str, stride: int, dst: Pointer, src: Pointer) -> None:
    results = t.BLOCKS_PER_REGISTER
    for trip in trips(span, src.dtype):
        result = reg.RegTensor(dst.dtype)
        reg.reduce_data_block(result, trip.load(src, 0), trip.mask, kind)
        reg.store(dst[trip.index * stride * results], result, results)


def _pairs(span: Repeats, stride: int, dst: Pointer, src: Pointer) -> None:
    results = src.dtype.lanes // 2
    for trip in trips(span, src.dtype):
        result = reg.RegTensor(dst.dtype)
        reg.pair_reduce_elem(result, trip.load(src, 0), trip.mask)
        reg.store(dst[trip.index * stride * results], result, results)


def _sum_repeats(name: str, span: Repeats, stride: int, dst: LocalTensor, src: LocalTensor) -> None:
    fixed = span, reg.reduce_sum, ReduceOrder.ORDER_ONLY_VALUE, whole(stride, "dst_rep_stride")
    run(name, _whole, fixed, [dst, src])


def whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """The sum of each repeat. dst_rep_stride counts results."""
    span = repeats(mask, repeat_time, (src_blk_stride, src_rep_stride), is_set_mask=is_set_mask)
    _sum_repeats("whole_reduce_sum", span, dst_rep_stride, dst, src)


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: int,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """As whole_reduce_sum, with a count as the mask. The 950 ignores dst_blk_stride."""
    whole(dst_blk_stride, "dst_blk_stride")
    span = repeats(
        whole(mask, "mask"), repeat_time, (src_blk_stride, src_rep_stride), is_set_mask=is_set_mask
    )
    _sum_repeats("repeat_reduce_sum", span, dst_rep_stride, dst, src)


def _whole_call(kind: str, instruction: Reduce) -> Callable[..., None]:
    name = f"whole_reduce_{kind}"

    def reduce(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        span = repeats(mask, repeat_time, (src_blk_stride, src_rep_stride), is_set_mask=is_set_mask)
        stride = whole(dst_rep_stride, "dst_rep_stride")
        fixed = span, instruction, of_type(order, ReduceOrder, "order"), stride
        run(name, _whole, fixed, [dst, src])

    description = (
        f"The {kind} of each repeat. dst_rep_stride counts results. "
        "With ORDER_ONLY_INDEX, each result is a uint32."
    )
    return named(reduce, name, description)


def _block_call(kind: str) -> Callable[..., None]:
    name = f"block_reduce_{kind}"

    def reduce(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
    ) -> None:
        span = repeats(mask, repeat, (src_blk_stride, src_rep_stride))
        run(name, _blocks, (span, kind, whole(dst_rep_stride, "dst_rep_stride")), [dst, src])

    description = f"The {kind} of each 32-byte block. dst_rep_stride counts groups of 8 results."
    return named(reduce, name, description)


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """The sum of each pair of neighbours. dst_rep_stride counts half registers."""
    span = repeats(mask, repeat_time, (src_blk_stride, src_rep_stride), is_set_mask=is_set_mask)
    run("pair_reduce_sum", _pairs, (span, whole(dst_rep_stride, "dst_rep_stride")), [dst, src])


whole_reduce_max = _whole_call("max", reg.reduce_max)
whole_reduce_min = _whole_call("min", reg.reduce_min)
block_reduce_sum = _block_call("sum")
block_reduce_max = _block_call("max")
block_reduce_min = _block_call("min")
