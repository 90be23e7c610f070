"""The rest of the op table: casts, comparisons, reductions, lane moves and memory access."""

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from functools import cache, partial
from typing import Any

import numpy as np

from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.casts import Cast
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, REGISTER_BYTES, Array, DataType, unsigned
from ascendsim_isa.formats.fast_casts import converter
from ascendsim_isa.formats.rounding import RoundMode, round_to_integer
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector import arithmetic as lane
from ascendsim_isa.vector.elementwise import ELEMENTWISE, Elementwise, flushing, under_control
from ascendsim_isa.vector.lanes import Lanes, Meaning
from ascendsim_isa.vector.program import Op, Step
from ascendsim_isa.vector.rules import ANY, FB, I16_I32, I64, INT, F

Meanings = tuple[Meaning, ...]

_BLOCKS = REGISTER_BYTES // BLOCK_BYTES


class CMPMODE(IntEnum, metaclass=Listing):
    """The relation that a comparison tests. With a NaN only NE holds."""

    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


_RELATIONS = (np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal)


def _op(
    name: str, mnemonics: str, dtypes: tuple[DataType, ...]
) -> Callable[[Callable[[Step, int], Meanings]], Op]:
    """Turns the function that it decorates into an Op, which is why those have capital names."""
    return lambda meanings: Op(name, tuple(mnemonics.split()), dtypes, meanings)


def _lanewise(step: Step, compute: Callable[..., Any] | None) -> Meanings:
    """Lane k of the destination from lane k of every source."""
    lanes = Lanes.of(step.dsts[0].dtype)
    inputs = tuple((position, lanes) for position in range(len(step.srcs)))
    return (Meaning(compute, inputs, lanes, lanes.mask_bits),)


MOVE = Op("move", ("VMOV",), (*ANY, t.MASK), lambda step, _: _lanewise(step, None))
DUPLICATE = Op("duplicate", ("VDUPS",), ANY, lambda step, _: _lanewise(step, None))


@_op("duplicate", "VDUP", ANY)
def BROADCAST(step: Step, _: int) -> Meanings:
    lanes = Lanes.of(step.dsts[0].dtype)
    return (Meaning(None, ((0, Lanes(lanes.dtype, 0, 0, lanes.count)),), lanes, lanes.mask_bits),)


@_op("arange", "VCI", (*F, t.int8, t.int16, t.int32, t.int64))
def ARANGE(step: Step, control_bits: int) -> Meanings:
    lanes = Lanes.of(step.dsts[0].dtype)
    ramp = np.arange(lanes.count).astype(lanes.dtype)
    flow = (np.ones((lanes.count, 1), bool),)
    count_up = under_control(lambda start: start + ramp, step.dsts[0].dtype, control_bits)
    return (Meaning(count_up, ((0, lanes.take(range(1))),), lanes, flow=flow),)


@_op("truncate", "VTRC", FB)
def TRUNCATE(step: Step, _: int) -> Meanings:
    mode = step.mode
    return _lanewise(step, lambda x: round_to_integer(x.astype(np.float32), mode).astype(x.dtype))


@_op("cast", "VCVT", ANY)
def CAST(step: Step, control_bits: int) -> Meanings:
    source = step.srcs[0].dtype
    target = step.dsts[0].dtype
    round_mode, layout, saturate = step.mode
    cast = Cast.under(control_bits, source, target, round_mode, saturate)
    convert = converter(cast)
    if target.bits == 4:
        even = Lanes.of(source, 0, 2)
        odd = Lanes.of(source, 1, 2)

        def pair(low: Array, high: Array) -> Array:
            return convert(low) + convert(high) * np.uint8(16)

        return (Meaning(pair, ((0, even), (0, odd)), Lanes.of(target, layout, 4), even.mask_bits),)
    if source.bits == 4:
        held = Lanes.of(source, layout, 4)
        flow = (np.eye(held.count, dtype=bool).repeat(2, axis=0),)

        def split(pairs: Array) -> Array:
            return convert(_interleave(pairs & 15, pairs >> 4))

        return (Meaning(split, ((0, held),), Lanes.of(target), held.mask_bits, flow, idle=0),)
    if target.bits > source.bits:
        read = Lanes.of(source, layout, target.bits // source.bits)
        written = Lanes.of(target)
    else:
        read = Lanes.of(source)
        written = Lanes.of(target, layout, source.bits // target.bits)
    return (Meaning(convert, ((0, read),), written, read.mask_bits, cast=cast),)


@_op("muls_cast", "VMULSCVT", (t.float32,))
def MULS_CAST(step: Step, control_bits: int) -> Meanings:
    narrow = converter(Cast.under(control_bits, t.float32, t.float16, RoundMode.CAST_ROUND, False))
    read = Lanes.of(t.float32)
    written = Lanes.of(t.float16, step.mode, 2)
    return (Meaning(lambda x, s: narrow(x * s), ((0, read), (1, read)), written, read.mask_bits),)


@_op("exp_sub", "VEXPDIF", F)
def EXP_SUB(step: Step, _: int) -> Meanings:
    source = step.srcs[0].dtype
    read = Lanes.of(source, step.mode, 32 // source.bits)
    exp = flushing(ELEMENTWISE["exp"].function)

    def compute(a: Array, b: Array) -> Any:
        return exp(np.subtract(a, b, dtype=np.float32))

    return (Meaning(compute, ((0, read), (1, read)), Lanes.of(t.float32), read.mask_bits),)


@_op("mull", "VMULL", (t.int32, t.uint32))
def MULL(step: Step, _: int) -> Meanings:
    def half(shift: int, a: Array, b: Array) -> Array:
        return (np.multiply(a, b, dtype=f"{a.dtype.kind}8") >> shift).astype(a.dtype)

    return _lanewise(step, partial(half, 0)) + _lanewise(step, partial(half, 32))


@_op("compare", "VCMP", FB + INT)
def COMPARE(step: Step, _: int) -> Meanings:
    read = Lanes.of(step.srcs[0].dtype)
    relation = _RELATIONS[step.mode.value]
    return (Meaning(relation, ((0, read), (1, read)), read.mask_bits, read.mask_bits),)


_ADD = ELEMENTWISE["add"]
_MAX = ELEMENTWISE["max"]
_MIN = ELEMENTWISE["min"]


def _reduction(
    op: Elementwise, results: Callable[[DataType], int]
) -> Callable[[Step, int], Meanings]:
    def meanings(step: Step, control_bits: int) -> Meanings:
        source = step.srcs[0].dtype
        target = step.dsts[0].dtype
        read = Lanes.of(source)
        count = results(source)
        level = under_control(op.function, source, control_bits)
        flow = np.eye(count, dtype=bool).repeat(read.count // count, axis=1)
        low, high = t.integer_range(source) if source.is_int() else (-np.inf, np.inf)
        idle = {_ADD: 0, _MAX: low, _MIN: high}[op]  # What a lane that is off counts as.
        # A maximum or a minimum of the whole register also gives its lane, in lane 1.
        indexed = op is not _ADD and count == 1

        def compute(x: Array) -> Array:
            result = lane.tree(level, x.astype(target.storage, copy=False), count)
            if not indexed:
                return result
            found = (lane.bits_of(level(x, x)) == lane.bits_of(result)) | (x != x)
            index = found.argmax(axis=-1, keepdims=True).astype(unsigned(x.itemsize))
            return np.concatenate([result, index.view(x.dtype)], axis=-1)

        if indexed:
            flow = flow.repeat(2, axis=0)
        written = Lanes(target.storage, 0, 1, len(flow))
        return (Meaning(compute, ((0, read),), written, read.mask_bits, (flow,), idle),)

    return meanings


_REDUCIBLE = (*F, *I16_I32)
REDUCE = {
    name: Op(f"reduce_{name}", (mnemonic,), _REDUCIBLE + I64, _reduction(op, lambda _: 1))
    for name, mnemonic, op in (
        ("sum", "VCADD", _ADD),
        ("max", "VCMAX", _MAX),
        ("min", "VCMIN", _MIN),
    )
}
REDUCE_BLOCKS = {
    name: Op(f"reduce_block_{name}", (mnemonic,), _REDUCIBLE, _reduction(op, lambda _: _BLOCKS))
    for name, mnemonic, op in (
        ("sum", "VCGADD", _ADD),
        ("max", "VCGMAX", _MAX),
        ("min", "VCGMIN", _MIN),
    )
}
PAIR_REDUCE = Op("pair_reduce_sum", ("VCPADD",), F, _reduction(_ADD, lambda d: d.lanes // 2))


@_op("pack", "VPACK", (*I16_I32, t.int64, t.uint64))
def PACK(step: Step, _: int) -> Meanings:
    low_halves = Lanes.of(step.dsts[0].dtype, 0, 2)
    written = Lanes(low_halves.dtype, step.mode * low_halves.count, 1, low_halves.count)
    return (Meaning(None, ((0, low_halves),), written),)


@_op("unpack", "VUNPACK", (t.int8, t.uint8, *I16_I32))
def UNPACK(step: Step, _: int) -> Meanings:
    written = Lanes.of(step.dsts[0].dtype)
    read = Lanes(step.srcs[0].dtype.storage, step.mode * written.count, 1, written.count)
    return (Meaning(lambda x: x.astype(written.dtype), ((0, read),), written),)


def _interleave(a: Array, b: Array) -> Array:
    lead = np.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    both = np.empty((*lead, 2 * a.shape[-1]), a.dtype)
    both[..., 0::2] = a
    both[..., 1::2] = b
    return both


def _join(a: Array, b: Array) -> Array:
    return np.concatenate(np.broadcast_arrays(a, b), axis=-1)


@cache
def _shuffle_flow(shuffle: Callable[[Array, Array], Array], half: int) -> tuple[Array, ...]:
    """Where each input lane ends up, found by shuffling the lane numbers themselves."""
    numbers = np.arange(2 * half).reshape(2, half)
    return tuple(shuffle(*numbers)[:, None] == source for source in numbers)


def _shuffle(step: Step, shuffle: Callable[..., Array], parts: list[range]) -> Meanings:
    lanes = Lanes.of(step.dsts[0].dtype)
    flow = _shuffle_flow(shuffle, lanes.count // 2)
    inputs = [((0, lanes.take(part)), (1, lanes.take(part))) for part in parts]
    return tuple(Meaning(shuffle, pair, lanes, flow=flow) for pair in inputs)


@_op("interleave", "VINTLV", ANY)
def INTERLEAVE(step: Step, _: int) -> Meanings:
    lanes = step.dsts[0].dtype.lanes
    return _shuffle(step, _interleave, [range(lanes // 2), range(lanes // 2, lanes)])


@_op("de_interleave", "VDINTLV", ANY)
def DE_INTERLEAVE(step: Step, _: int) -> Meanings:
    lanes = step.dsts[0].dtype.lanes
    return _shuffle(step, _join, [range(0, lanes, 2), range(1, lanes, 2)])


@_op("pack", "VPACK", (t.MASK,))
def PACK_MASK(step: Step, _: int) -> Meanings:
    even = Lanes.of(t.MASK, 0, 2)
    half = Lanes(even.dtype, step.mode * even.count, 1, even.count)
    return (Meaning(None, ((0, even),), half),)


@_op("unpack", "VUNPACK", (t.MASK,))
def UNPACK_MASK(step: Step, _: int) -> Meanings:
    even = Lanes.of(t.MASK, 0, 2)
    half = Lanes(even.dtype, step.mode * even.count, 1, even.count)
    return (Meaning(None, ((0, half),), even),)


@cache
def _picked_bits(order: tuple[int, ...]) -> Meaning:
    """Bit k of the result is bit order[k] of two masks laid end to end."""
    bits = Lanes.of(t.MASK)
    picks = np.array(order)
    flow = tuple(picks[:, None] == source for source in np.arange(2 * bits.count).reshape(2, -1))
    return Meaning(lambda a, b: _join(a, b)[..., picks], ((0, bits), (1, bits)), bits, flow=flow)


def _mask_shuffle(groups: Array) -> Meanings:
    """`groups` holds the numbers of the bits of both results, in their new order."""
    return tuple(_picked_bits(tuple(order.tolist())) for order in groups.reshape(2, -1))


@_op("interleave", "VINTLV", (t.MASK,))
def INTERLEAVE_MASKS(step: Step, _: int) -> Meanings:
    by_source = np.arange(2 * REGISTER_BYTES).reshape(2, -1, step.mode.sizeof())
    return _mask_shuffle(by_source.swapaxes(0, 1))


@_op("de_interleave", "VDINTLV", (t.MASK,))
def DE_INTERLEAVE_MASKS(step: Step, _: int) -> Meanings:
    by_pair = np.arange(2 * REGISTER_BYTES).reshape(-1, 2, step.mode.sizeof())
    return _mask_shuffle(by_pair.swapaxes(0, 1))


def _pick(x: Array, index: Array) -> Array:
    x, index = np.broadcast_arrays(x, index)
    return np.take_along_axis(x, index.astype(np.intp) % x.shape[-1], axis=-1)


def _permutation(step: Step, move: Callable[..., Array], guide: Lanes) -> Meanings:
    lanes = Lanes.of(step.dsts[0].dtype)
    anywhere = np.ones((lanes.count, lanes.count), bool)
    inputs = ((0, lanes), (1, guide))
    if guide.dtype != bool:
        flow = (anywhere, np.eye(lanes.count, dtype=bool))
        return (Meaning(move, inputs, lanes, flow=flow, permutes=True),)
    return (Meaning(move, inputs, lanes, guide, (anywhere, anywhere), idle=0, permutes=True),)


@_op("gather", "VSELR", ANY)
def PICK_LANES(step: Step, _: int) -> Meanings:
    return _permutation(step, _pick, Lanes.of(step.srcs[1].dtype))


@_op("squeeze", "VSQZ", ANY)
def SQUEEZE(step: Step, _: int) -> Meanings:
    def to_front(x: Array, active: Array) -> Array:
        return _pick(x, np.argsort(~active, axis=-1, kind="stable"))

    return _permutation(step, to_front, Lanes.of(step.dsts[0].dtype).mask_bits)


@_op("squeeze", "", (t.uint32,))
def APPEND_INDEX(step: Step, _: int) -> Meanings:
    """Where a squeezed register's lanes go, which of them count, and the AR register afterwards."""
    dtype = step.mode
    bits = Lanes.of(dtype).mask_bits
    used = Lanes.of(t.uint32).take(range(1))
    ramp = np.arange(dtype.lanes)
    size = dtype.sizeof()

    def meaning(compute: Callable[..., Any], output: Lanes) -> Meaning:
        def typed(used_bytes: Array, active: Array) -> Any:
            return compute(used_bytes, active.sum(axis=-1, keepdims=True)).astype(output.dtype)

        flow = tuple(np.ones((output.count, read.count), bool) for read in (used, bits))
        return Meaning(typed, ((0, used), (1, bits)), output, flow=flow)

    return (
        meaning(lambda used_bytes, _: used_bytes // size + ramp, Lanes.of(step.dsts[0].dtype)),
        meaning(lambda _, count: ramp < count, bits),
        meaning(lambda used_bytes, count: used_bytes + count * size, used),
    )


@_op("squeeze", "", (t.uint8,))
def SPREAD_APPENDED(step: Step, _: int) -> Meanings:
    """One half of an append of bytes, laid out for a scatter: its data, indices and mask."""
    spaced = Lanes.of(t.uint8, 0, 2)
    half = Lanes(spaced.dtype, step.mode * spaced.count, 1, spaced.count)
    used = Lanes.of(t.uint32).take(range(1))
    indices = Lanes.of(t.uint16)
    ramp = half.start + np.arange(half.count)

    def places(used_bytes: Array) -> Array:
        return (used_bytes + ramp).astype(indices.dtype)

    return (
        Meaning(None, ((0, half),), spaced),
        Meaning(places, ((1, used),), indices, flow=(np.ones((indices.count, 1), bool),)),
        Meaning(None, ((2, half.mask_bits),), spaced.mask_bits),
    )


# These have no Meaning: the executor knows them by name.
SELECT = Op("select", ("VSEL",), (*ANY, t.MASK))
CREATE_MASK = Op("create_mask", ("PSET",), ANY)
MOVE_MASK = Op("move_mask", ("MOVP",), ANY)  # Each call puts a CREATE_MASK in its place.
UPDATE_MASK = Op("update_mask", ("PLT",), ANY)
LOAD = Op("load", (), (*ANY, t.MASK))
STORE = Op("store", (), (*ANY, t.MASK))
GATHER = Op("gather", ("VGATHER2",), ANY)
SCATTER = Op("scatter", ("VSCATTER",), ANY)
PRIME_STREAM = Op("load_unalign_pre", ("VLDAS",), ANY)
FLUSH_STREAM = Op("store_unalign_post", ("VSTAS",), ANY)
BARRIER = Op("local_mem_bar", ("MEMBAR",), ())
PRINT = Op("print_register", (), (*ANY, t.MASK))


class ScatterMode(Enum):
    APPEND = auto()  # It stands for a store of the active lanes, one after another, to a stream.
    APPEND_REST = auto()  # The second half of such a store of bytes, which is no instruction.
