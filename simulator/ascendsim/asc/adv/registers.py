"""The loops, loads and stores that the library's vector functions share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ascendsim import asc
from ascendsim.asc import reg

LANES = 64  # Of float32, in a register.

Operand = asc.LocalTensor | float
Combine = Callable[[reg.RegTensor, reg.RegTensor, reg.RegTensor, reg.MaskReg], None]

_ONE_TO_ALL_LANES = {1: reg.LoadDist.BRC_B8, 2: reg.LoadDist.BRC_B16, 4: reg.LoadDist.BRC_B32}


def registers(count: int, dtype: asc.DataType = asc.float32) -> Iterator[tuple[int, reg.MaskReg]]:
    """A hardware loop over `count` elements: the offset of each register's worth, and its mask."""
    left = reg.counter(count)
    for trip in asc.range(asc.ceildiv(count, dtype.lanes)):
        mask = reg.update_mask(dtype, left)
        yield trip * dtype.lanes, mask


def loop(trips: int) -> Iterable[int]:
    """A hardware loop; but a single trip needs none, and would pay for starting it."""
    if trips == 1:
        return range(1)
    hardware_loop: Iterable[int] = asc.range(trips)
    return hardware_loop


def rows_in_pairs(rows: int) -> Iterator[tuple[int, ...]]:
    """A hardware loop that gives two rows a trip, and then the odd row alone."""
    for pair in asc.range(rows // 2):
        yield 2 * pair, 2 * pair + 1
    if rows % 2:
        yield (rows - 1,)


def constant(value: float, dtype: asc.DataType = asc.float32) -> reg.RegTensor:
    """A new register, with `value` in every lane."""
    register = reg.RegTensor(dtype)
    reg.duplicate(register, value)
    return register


def float_with_bits(bits: int) -> reg.RegTensor:
    return constant(bits, asc.uint32).reinterpret_cast(asc.float32)


def converted(
    value: reg.RegTensor,
    dtype: asc.DataType,
    mask: reg.MaskReg,
    mode: asc.RoundMode = asc.RoundMode.CAST_RINT,
) -> reg.RegTensor:
    if value.dtype is dtype:
        return value
    result = reg.RegTensor(dtype)
    reg.cast(result, value, mask, mode)
    return result


def where(
    value: reg.RegTensor, relation: asc.CMPMODE, scalar: float, mask: reg.MaskReg
) -> reg.MaskReg:
    """The active lanes in which `value` stands in that relation to the scalar."""
    lanes = reg.MaskReg()
    reg.compares(lanes, value, scalar, mask, relation)
    return lanes


def load(source: asc.LocalTensor, is_aligned: bool = True) -> reg.RegTensor:
    """A whole register, in the type of the tensor."""
    value = reg.RegTensor(source.dtype)
    if is_aligned:
        reg.load_align(value, source)
    else:
        reg.load(value, source)
    return value


def load_repeated(source: asc.LocalTensor) -> reg.RegTensor:
    """The first element, in every lane."""
    value = reg.RegTensor(source.dtype)
    if source.dtype.bits == 64:  # No load repeats an element that wide.
        reg.load(value, source)
        reg.duplicate(value, value)
    else:
        reg.load_align(value, source, _ONE_TO_ALL_LANES[source.dtype.sizeof()])
    return value


def load_as(dtype: asc.DataType, source: asc.LocalTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """A register of `dtype`, from a tensor of that type or of one that is half as wide."""
    if source.dtype.bits == dtype.bits:
        return converted(load(source), dtype, mask)
    narrow = reg.RegTensor(source.dtype)
    if source.dtype.bits == 8:
        reg.load_align(narrow, source, reg.LoadDist.UNPACK_B8)
    else:
        reg.load_align(narrow, source, reg.LoadDist.UNPACK_B16)
    return converted(narrow, dtype, mask)


def load_operand(
    operand: Operand, at: int, dtype: asc.DataType, mask: reg.MaskReg
) -> reg.RegTensor:
    """A register of `dtype`: from element `at` of a tensor, or full of a scalar."""
    if isinstance(operand, asc.LocalTensor):
        return load_as(dtype, operand[at:], mask)
    return constant(operand, dtype)


def load_float(source: asc.LocalTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """64 elements, widened to float32."""
    return load_as(asc.float32, source, mask)


def store(target: asc.LocalTensor, value: reg.RegTensor, mask: reg.MaskReg) -> None:
    """Stores the active lanes. float32 is rounded to nearest, if the tensor has 16 bits."""
    if target.dtype is value.dtype:
        reg.store_align(target, value, mask)
    else:
        narrow = converted(value, target.dtype, mask)
        reg.store_align(target, narrow, mask, reg.StoreDist.PACK_B32)


def store_first(target: asc.LocalTensor, value: reg.RegTensor) -> None:
    """Stores lane 0 of a float32 register, which is where a reduction leaves its result."""
    reg.store_align(target, value, dist=reg.StoreDist.FIRST_ELEMENT_B32)


def stores_then_loads() -> None:
    reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)


def halved(combine: Combine, items: Sequence[reg.RegTensor], mask: reg.MaskReg) -> reg.RegTensor:
    """Of n registers, number i takes in number i + n / 2, until one is left. n is a power of 2."""
    while len(items) > 1:
        half = len(items) // 2
        for i in range(half):
            combine(items[i], items[i], items[i + half], mask)
        items = items[:half]
    return items[0]


def horner(x: reg.RegTensor, coefficients: Sequence[float], mask: reg.MaskReg) -> reg.RegTensor:
    """A polynomial, highest power first. Each multiply and each add rounds by itself."""
    result = reg.RegTensor(x.dtype)
    if coefficients[0] == 1:
        reg.adds(result, x, coefficients[1], mask)
    else:
        reg.muls(result, x, coefficients[0], mask)
        reg.adds(result, result, coefficients[1], mask)
    for coefficient in coefficients[2:]:
        reg.mul(result, result, x, mask)
        reg.adds(result, result, coefficient, mask)
    return result


def power_of_two_up_to(number: int) -> int:
    return 1 << (number.bit_length() - 1)


def power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
