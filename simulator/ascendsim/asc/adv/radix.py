"""The library's radix sort: a stable pass for each byte of the keys, from the lowest up.

A pass first sorts each tile of 256 elements by that byte, its digit. Histograms then say where
each of them belongs in the whole, and a gather takes the keys and the indices there.
"""

from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.registers import constant, load, registers, where

_TILE = 256
_HISTOGRAM_BYTES = 512
_UNSIGNED = {1: asc.uint8, 2: asc.uint16, 4: asc.uint32, 8: asc.uint64}
_SIGNED = {1: asc.int8, 2: asc.int16, 4: asc.int32, 8: asc.int64}
# A gather leaves each narrow element in a 32-bit lane of its own.
_PACKED = {1: reg.StoreDist.PACK4_B32, 2: reg.StoreDist.PACK_B32}


class _Tables(NamedTuple):
    sources: asc.LocalTensor  # For each place of the result, the element that goes there.
    order: asc.LocalTensor  # The same within each tile.
    digits: asc.LocalTensor
    spare: asc.LocalTensor  # A byte for each element.
    starts: asc.LocalTensor  # For each digit, the place of its first element.
    rest: asc.LocalTensor

    @staticmethod
    def inside(scratch: asc.LocalTensor, room: int) -> "_Tables":
        return _Tables(
            sources=scratch.reinterpret_cast(asc.uint32),
            order=scratch[4 * room :],
            digits=scratch[5 * room :],
            spare=scratch[6 * room :],
            starts=scratch[7 * room :].reinterpret_cast(asc.uint16),
            rest=scratch[7 * room + _HISTOGRAM_BYTES :],
        )


def scratch_bytes(count: int, key_bytes: int, index_bytes: int, reuses_source: bool) -> int:
    room = asc.align_up(count, 32)
    size_bytes = _HISTOGRAM_BYTES + 7 * room
    if key_bytes > 1:
        size_bytes += room * index_bytes
        if not reuses_source:
            size_bytes += room * key_bytes
    return size_bytes


def _flip(bits: reg.RegTensor, dtype: asc.DataType, mask: reg.MaskReg, *, is_key: bool) -> None:
    """Between the bits of a signed number, and an unsigned key that ascends with it."""
    flipped = constant(1 << (dtype.bits - 1), bits.dtype)
    if dtype.is_float():  # A negative float grows as its bits shrink, so all of them flip.
        signed = bits.reinterpret_cast(_SIGNED[dtype.sizeof()])
        is_negative = where(signed, asc.CMPMODE.GE if is_key else asc.CMPMODE.LT, 0, mask)
        reg.select(flipped, constant((1 << dtype.bits) - 1, bits.dtype), flipped, is_negative)
    reg.bitwise_xor(bits, bits, flipped, mask)


@asc.vf
def _to_keys(
    dst: asc.LocalTensor, src: asc.LocalTensor, count: int, dtype: asc.DataType, descends: bool
) -> None:
    for at, mask in registers(count, dst.dtype):
        bits = load(src[at:])
        if dtype is not dst.dtype:
            _flip(bits, dtype, mask, is_key=False)
        if descends:
            reg.bitwise_not(bits, bits, mask)
        reg.store_align(dst[at:], bits, mask)


@asc.vf
def _from_keys(keys: asc.LocalTensor, count: int, dtype: asc.DataType, descends: bool) -> None:
    for at, mask in registers(count, keys.dtype):
        bits = load(keys[at:])
        if descends:
            reg.bitwise_not(bits, bits, mask)
        if dtype is not keys.dtype:
            _flip(bits, dtype, mask, is_key=True)
        reg.store_align(keys[at:], bits, mask)


def _digits_of(keys: asc.LocalTensor, byte: int) -> reg.RegTensor:
    """That byte of 256 keys."""
    size = keys.dtype.sizeof()
    parts = [load(keys[k * keys.dtype.lanes :]) for k in range(size)]
    for part in parts:
        reg.shift_rights(part, part, 8 * byte, reg.create_mask(keys.dtype))
    while size > 1:
        size //= 2
        parts = [part.reinterpret_cast(_UNSIGNED[size]) for part in parts]
        for first, second in zip(parts[::2], parts[1::2], strict=True):
            reg.de_interleave(first, second, first, second)
        parts = parts[::2]
    return parts[0]


def _no_counts() -> list[reg.RegTensor]:
    return [constant(0, asc.uint16), constant(0, asc.uint16)]


def _count(
    equal: list[reg.RegTensor], up_to: list[reg.RegTensor], digits: reg.RegTensor, mask: reg.MaskReg
) -> None:
    for bins in reg.HistogramsBinType:
        reg.histograms(equal[bins], digits, mask, bins, reg.HistogramsType.FREQUENCY)
        reg.histograms(up_to[bins], digits, mask, bins, reg.HistogramsType.ACCUMULATE)


@asc.vf
def _count_digits(tables: _Tables, keys: asc.LocalTensor, count: int, byte: int) -> None:
    equal = _no_counts()
    up_to = _no_counts()
    positions = reg.RegTensor(asc.int8)
    reg.arange(positions, 0)
    for at, mask in registers(count, asc.uint8):
        digits = _digits_of(keys[at:], byte)
        reg.store_align(tables.digits[at:], digits, mask)
        reg.store_align(tables.order[at:], positions.reinterpret_cast(asc.uint8), mask)
        _count(equal, up_to, digits, mask)
    every = reg.create_mask(asc.uint16)
    for half in range(2):
        reg.sub(up_to[half], up_to[half], equal[half], every)
        reg.store_align(tables.starts[half * _TILE // 2 :], up_to[half], every)


@asc.vf
def _sort_tiles(tables: _Tables, count: int) -> None:
    """Two bits at a time: the lanes of each of their four values are appended in turn."""
    two_bits = constant(0b11, asc.uint8)
    for at, mask in registers(count, asc.uint8):
        unsorted = load(tables.digits[at:])
        for shift in range(0, 8, 2):
            order = load(tables.order[at:])
            bits = reg.RegTensor(asc.uint8)
            reg.gather(bits, unsorted, order)
            reg.shift_rights(bits, bits, shift, mask)
            reg.bitwise_and(bits, bits, two_bits, mask)
            reg.local_mem_bar(reg.MemType.VEC_LOAD, reg.MemType.VEC_STORE)
            reg.clear_spr()
            for value in range(4):
                has_value = where(bits, asc.CMPMODE.EQ, value, mask)
                reg.store_squeezed(tables.order[at:], order, has_value)
            reg.local_mem_bar(reg.MemType.VEC_ALL, reg.MemType.VEC_ALL)


def _widened(value: reg.RegTensor) -> list[reg.RegTensor]:
    """The lower and the upper lanes, twice as wide."""
    halves = [reg.RegTensor(value.dtype), reg.RegTensor(value.dtype)]
    reg.interleave(halves[0], halves[1], value, constant(0, value.dtype))
    return [half.reinterpret_cast(_UNSIGNED[2 * value.dtype.sizeof()]) for half in halves]


def _looked_up(table: list[reg.RegTensor], digits: reg.RegTensor) -> list[reg.RegTensor]:
    """A table of 256 16-bit entries fills two registers, so its bytes are looked up apart."""
    low = reg.RegTensor(asc.uint8)
    high = reg.RegTensor(asc.uint8)
    first, second = (half.reinterpret_cast(asc.uint8) for half in table)
    reg.de_interleave(low, high, first, second)
    reg.gather(low, low, digits)
    reg.gather(high, high, digits)
    reg.interleave(low, high, low, high)
    return [low.reinterpret_cast(asc.uint16), high.reinterpret_cast(asc.uint16)]


@asc.vf
def _place_tiles(tables: _Tables, count: int) -> None:
    every = reg.create_mask(asc.uint16)
    starts = [load(tables.starts), load(tables.starts[_TILE // 2 :])]
    words_left = reg.counter(count)
    for at, mask in registers(count, asc.uint8):
        digits = load(tables.digits[at:])
        order = load(tables.order[at:])
        equal = _no_counts()
        shifts = _no_counts()
        _count(equal, shifts, digits, mask)
        # An element moves by the distance from its digit's end in the tile to that in the whole.
        for half in range(2):
            reg.add(starts[half], starts[half], equal[half], every)
            reg.sub(shifts[half], starts[half], shifts[half], every)
        reg.gather(digits, digits, order)

        places = []
        for half, place in enumerate(_looked_up(shifts, digits)):
            lanes = reg.RegTensor(asc.int16)
            reg.arange(lanes, half * _TILE // 2)
            reg.add(place, place, lanes.reinterpret_cast(asc.uint16), every)
            places += _widened(place)
        sources = [quarter for half in _widened(order) for quarter in _widened(half)]
        for place, source in zip(places, sources, strict=True):
            active = reg.update_mask(asc.uint32, words_left)
            reg.adds(source, source, at, active)
            reg.scatter(tables.sources, source, place, active)


def _take(dst: asc.LocalTensor, src: asc.LocalTensor, sources: asc.LocalTensor, count: int) -> None:
    lane_type = asc.uint64 if dst.dtype.bits == 64 else asc.uint32
    for at, mask in registers(count, lane_type):
        value = reg.RegTensor(dst.dtype)
        reg.gather(value, src, load(sources[at:]), mask)
        reg.store_align(dst[at:], value, mask, _PACKED.get(dst.dtype.sizeof(), reg.StoreDist.NORM))


@asc.vf
def _rearrange(
    keys_out: asc.LocalTensor,
    keys: asc.LocalTensor,
    indices_out: asc.LocalTensor | None,
    indices: asc.LocalTensor | None,
    sources: asc.LocalTensor,
    count: int,
) -> None:
    _take(keys_out, keys, sources, count)
    if indices_out is None:
        return
    if indices is not None:
        _take(indices_out, indices, sources, count)
        return
    for at, mask in registers(count):
        positions = load(sources[at:]).reinterpret_cast(indices_out.dtype)
        reg.store_align(indices_out[at:], positions, mask)


def radix_sort(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int,
    dst_index: asc.LocalTensor | None,
    src_index: asc.LocalTensor | None,
    scratch: asc.LocalTensor,
    reuses_source: bool,
    descends: bool,
) -> None:
    """Passes go back and forth between two buffers, so that the last ends in dst."""
    dtype = src.dtype
    size = dtype.sizeof()
    room = asc.align_up(count, 32)
    tables = _Tables.inside(scratch, room)
    result = dst.reinterpret_cast(_UNSIGNED[size])
    keys = src.reinterpret_cast(result.dtype)
    other_keys = keys if reuses_source else tables.rest.reinterpret_cast(result.dtype)
    other_indices = None
    if dst_index is not None:
        after_keys = tables.rest[0 if reuses_source else room * size :]
        other_indices = after_keys.reinterpret_cast(dst_index.dtype)

    has_keys = descends or dtype is not result.dtype
    if has_keys or (reuses_source and size > 1):
        first_keys = tables.spare if size == 1 else result
        _to_keys(first_keys, keys, count, dtype, descends)
        keys = first_keys
    indices = src_index
    for byte in range(size):
        ends_in_dst = (size - byte) % 2 == 1
        keys_out = result if ends_in_dst else other_keys
        indices_out = dst_index if ends_in_dst else other_indices
        _count_digits(tables, keys, count, byte)
        _sort_tiles(tables, count)
        _place_tiles(tables, count)
        _rearrange(keys_out, keys, indices_out, indices, tables.sources, count)
        keys = keys_out
        indices = indices_out
    if has_keys:
        _from_keys(result, count, dtype, descends)
