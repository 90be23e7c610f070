"""bank_conflict: one vector function, called a thousand times, on operands in chosen banks.

The sample times the calls alone, so nothing here fills their operands.
"""

from collections.abc import Callable
from functools import partial

from ascendsim import asc
from ascendsim.asc import reg
from workloads.skeleton import Workload, loaded, tensor_at

F32 = asc.float32
LANES = 64
CALLS = 1000
ELEMENTS = 64 * LANES  # Of each operand of an add.
INDEXES = 4 * LANES
BLOCK_TRIPS = 8
BLOCK_ELEMENTS = 8


@asc.vf
def _add(c: asc.LocalTensor, a: asc.LocalTensor, b: asc.LocalTensor, steps: int) -> None:
    """Each register of a first goes through a chain of `steps` additions."""
    every = reg.create_mask(F32)
    for at in asc.range(0, ELEMENTS, LANES):
        total = loaded(a, at)
        addend = loaded(b, at)
        for _ in asc.range(steps):
            reg.adds(total, total, 1.0, every)
        reg.add(total, total, addend, every)
        reg.store_align(c, total, every, offset=at)


@asc.vf
def _add_both_halves(c: asc.LocalTensor, a: asc.LocalTensor, b: asc.LocalTensor) -> None:
    every = reg.create_mask(F32)
    half = ELEMENTS // 2
    for at in asc.range(0, half, LANES):
        first = loaded(a, at)
        first_addend = loaded(b, at)
        second = loaded(a, half + at)
        second_addend = loaded(b, half + at)
        reg.add(first, first, first_addend, every)
        reg.add(second, second, second_addend, every)
        reg.store_align(c, first, every, offset=at)
        reg.store_align(c, second, every, offset=half + at)


@asc.vf
def _count(counts: asc.LocalTensor, indexes: asc.LocalTensor) -> None:
    every = reg.create_mask(F32)
    value = reg.RegTensor(F32)
    for at in asc.range(0, INDEXES, LANES):
        index = loaded(indexes, at).reinterpret_cast(asc.uint32)
        reg.gather(value, counts, index, every)
        reg.adds(value, value, 1.0, every)
        reg.scatter(counts, value, index, every)


@asc.vf
def _copy_blocks(
    c: asc.LocalTensor,
    a: asc.LocalTensor,
    load_stride: int,
    load_step: int,
    store_stride: int,
    store_step: int,
) -> None:
    """Strides count blocks. Steps count the elements by which a trip moves on."""
    every = reg.create_mask(F32)
    value = reg.RegTensor(F32)
    for trip in asc.range(BLOCK_TRIPS):
        reg.load_align(value, a, offset=trip * load_step, block_stride=load_stride, mask=every)
        reg.adds(value, value, 0.0, every)
        reg.store_align(c, value, every, offset=trip * store_step, block_stride=store_stride)


@asc.jit(vf_fusion=False)
def repeat_kernel(function: Callable[..., None], addresses: tuple[int, ...], count: int) -> None:
    operands = [tensor_at(F32, address, 4 * count) for address in addresses]
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for _ in range(CALLS):
        function(*operands)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def _adds(function: Callable[..., None], a: int, b: int, c: int) -> Workload:
    return Workload(partial(repeat_kernel[1], function, (c, a, b), ELEMENTS))


def _blocks(
    load_stride: int = 1, load_step: int = LANES, store_stride: int = 1, store_step: int = LANES
) -> Workload:
    function = partial(
        _copy_blocks,
        load_stride=load_stride,
        load_step=load_step,
        store_stride=store_stride,
        store_step=store_step,
    )
    return Workload(partial(repeat_kernel[1], function, (0x4100, 0), BLOCK_TRIPS * LANES))


# case9 and case10 differ only in the values of their indexes, on which no time of ours depends.
_COUNTING = Workload(partial(repeat_kernel[1], _count, (0x400, 0), INDEXES))
WORKLOADS = {
    "bank_conflict/case1": _adds(_add_both_halves, 0, 0x5000, 0xA100),
    "bank_conflict/case2": _adds(_add_both_halves, 0, 0x5100, 0xA000),
    "bank_conflict/case3": _adds(_add_both_halves, 0, 0x5100, 0),
    "bank_conflict/case4": _adds(_add_both_halves, 0, 0x5100, 0xA100),
    "bank_conflict/case5": _adds(_add_both_halves, 0, 0x5100, 0x5100),
    "bank_conflict/case6": _adds(partial(_add, steps=0), 0, 0x5000, 0xA000),
    "bank_conflict/case7": _adds(_add_both_halves, 0, 0x5000, 0xA000),
    "bank_conflict/case8": _adds(partial(_add, steps=1000), 0, 0x5000, 0xA000),
    "bank_conflict/case9": _COUNTING,
    "bank_conflict/case10": _COUNTING,
    "bank_conflict/case11": _blocks(),
    "bank_conflict/case12": _blocks(8, BLOCK_ELEMENTS, 8, BLOCK_ELEMENTS),
    "bank_conflict/case13": _blocks(load_stride=0),
    "bank_conflict/case14": _blocks(load_step=0),
}
