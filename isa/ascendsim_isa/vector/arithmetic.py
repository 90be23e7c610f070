"""Lane arithmetic that NumPy lacks, or does differently from the 950. Lanes are the last axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ascendsim_isa.formats.casts import Cast, convert
from ascendsim_isa.formats.dtypes import Array, as_dtype, float64, unsigned

Lanewise = Callable[..., Any]

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_FLOAT64 = np.dtype(np.float64)
_SMALLEST_NORMAL = {2: 2.0**-14, 4: 2.0**-126}
_WORTH_SCANNING_ELEMENTS = 1 << 15
_NUDGE_UP = np.array(1 + 2.0**-50)
_NUDGE_DOWN = np.array(1 - 2.0**-50)


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iuO"


def bits_of(x: Array) -> Array:
    return x.view(unsigned(x.itemsize))


def narrow(wide: Array, dtype: np.dtype[Any]) -> Array:
    """Float64 to `dtype` in one rounding; ml_dtypes would go through float32."""
    if dtype is _BFLOAT16:
        return convert(Cast(float64, as_dtype(dtype)), wide)
    return wide.astype(dtype)


def _least_size(x: Array) -> float:
    """The least magnitude. If there is a NaN, the answer may be NaN instead."""
    if x.size < _WORTH_SCANNING_ELEMENTS:
        size = np.abs(x)
        return float(size.item(size.argmin()))  # argmin costs less to call than min.
    # As signed integers, the codes run from -0 to -inf and then from +0 to +inf. As unsigned
    # integers, the positive values come first.
    first = x.view(f"i{x.itemsize}").min()
    least = abs(float(first.view(x.dtype)))
    if first >= 0:
        return least
    return min(least, abs(float(bits_of(x).min().view(x.dtype))))


def _has_none_below(bound: float, x: Array) -> bool:
    """True only if no element lies between zero and `bound` in magnitude."""
    least = _least_size(x)
    if least != 0:
        return least >= bound
    # Less one, the code of a zero wraps round to the top, and the other codes keep their order.
    codes = bits_of(np.abs(x))
    codes -= 1
    least = abs(float(x.item(codes.argmin())))
    return least == 0 or least >= bound


def flush(x: Array) -> Array:
    """Subnormal halves or floats become zero of the same sign. With none, x itself is returned."""
    tiny = _SMALLEST_NORMAL[x.itemsize]
    if _has_none_below(tiny, x):
        return x
    flushed: Array = x * (np.abs(x) >= tiny)
    return flushed


def flushing_divide(a: Array, b: Array) -> Array:
    """flush(flush(a) / flush(b)), in fewer passes: a subnormal a would leave a tiny quotient."""
    tiny = _SMALLEST_NORMAL[a.itemsize]
    least_divisor = _least_size(b)
    if least_divisor >= tiny:
        quotient = a / b
        if _has_none_below(2 * tiny / min(1, least_divisor), quotient):
            return quotient
    return flush(flush(a) / flush(b))


def divide_for_rounding(a: Array, b: Array, out: Array | None = None) -> Array:
    """`flushing_divide`, but for quotients of at most a quarter, which may stay unflushed.

    That serves a quotient that is only rounded to the nearest integer, or toward zero.
    """
    if _least_size(b) >= 4 * _SMALLEST_NORMAL[a.itemsize]:
        return np.divide(a, b, out=out)
    return np.divide(flush(a), flush(b), out=out)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Any:
    """a * b + c, rounded once."""
    if is_integer(a):
        return a * b + c
    product = a.astype(_FLOAT64) * b.astype(_FLOAT64)
    addend = c.astype(_FLOAT64)
    total = product + addend
    # The product is exact. The sum is not, but that shows only if it lies on a rounding boundary.
    dtype = a.dtype
    above = narrow(total * _NUDGE_UP, dtype)
    if above.tobytes() == narrow(total * _NUDGE_DOWN, dtype).tobytes():
        return above
    # Knuth's two-sum finds the error. Rounding the sum to odd then avoids a double rounding.
    share = total - product
    error = (product - (total - share)) + (addend - share)
    if not np.count_nonzero(error):
        return narrow(total, dtype)
    even = np.isfinite(total) & (error != 0) & (total.view(np.uint64) & 1 == 0)
    return narrow(np.where(even, np.nextafter(total, error * np.inf), total), dtype)


def in_float64(function: np.ufunc) -> Lanewise:
    """NumPy's float32 exp and log differ from host to host; rounded from float64 they do not."""

    def rounded(x: Array) -> Array:
        wide = x.astype(np.float64)
        function(wide, out=wide)
        return wide.astype(x.dtype)

    return rounded


exp = in_float64(np.exp)


def scaled_logarithm(factor: float) -> Lanewise:
    """ln(x) * factor, with each step rounded to float32 whatever the type of x."""

    def logarithm(x: Array) -> Array:
        natural = np.log(x.astype(np.float64)).astype(np.float32)
        return (natural * np.float32(factor)).astype(x.dtype)

    return logarithm


def divide(a: Array, b: Array) -> Array:
    """Integers truncate toward zero, and give all ones where b is 0 (assumed)."""
    if not is_integer(a):
        return a / b
    divisor = np.where(b == 0, 1, b)
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, divisor)) // divisor)


def _ordered_zeros(pick: np.ufunc, merge_signs: np.ufunc) -> Lanewise:
    def choose(a: Array, b: Array) -> Any:
        chosen = pick(a, b)
        if is_integer(a) or chosen.all():
            return chosen
        return np.where(a == b, merge_signs(bits_of(a), bits_of(b)).view(a.dtype), chosen)

    return choose


# NaN wins, and -0 is less than +0.
maximum = _ordered_zeros(np.maximum, np.bitwise_and)
minimum = _ordered_zeros(np.minimum, np.bitwise_or)
# NumPy's own are quicker, and give the same wherever their result is neither zero nor NaN.
_UNORDERED_ZEROS: dict[Lanewise, np.ufunc] = {maximum: np.maximum, minimum: np.minimum}


def relu(x: Array) -> Array:
    return np.where(x <= 0, x.dtype.type(0), x)


def leaky_relu(x: Array, slope: Array) -> Array:
    """The sign bit decides: +0 passes, and -0 is multiplied."""
    return np.where(np.signbit(x), x * slope, x)


def absolute_difference(a: Array, b: Array) -> Any:
    return np.abs(a - b)


def _shift(direction: np.ufunc) -> Lanewise:
    def shift(x: Array, amount: Array) -> Any:
        width = 8 * x.itemsize
        distance = bits_of(amount)
        shifted = direction(x, np.minimum(distance, width - 1).astype(x.dtype))
        beyond = distance >= width
        return np.where(beyond, direction(shifted, 1), shifted) if beyond.any() else shifted

    return shift


shift_left = _shift(np.left_shift)
shift_right = _shift(np.right_shift)


def saturating_integer(function: Lanewise) -> Lanewise:
    def saturated(*operands: Array) -> Any:
        dtype = operands[0].dtype
        roomy = np.int64 if dtype.itemsize < 4 else object
        exact = function(*(x.astype(roomy) for x in operands))
        return exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    return saturated


def saturating_half(function: Lanewise) -> Lanewise:
    return lambda *operands: np.nan_to_num(function(*operands))


def _reduced(reduce: Callable[[Lanewise], Array], combine: Lanewise) -> Array:
    """reduce(combine), which for a maximum looks for zeros once, and not at every level."""
    if combine in _UNORDERED_ZEROS:
        result = reduce(_UNORDERED_ZEROS[combine])
        if is_integer(result) or (np.abs(result) > 0).all():
            return result
    return reduce(combine)


def tree(combine: Lanewise, x: Array, results: int = 1) -> Array:
    """Combines neighbouring lanes, then neighbouring results, until `results` are left."""
    return _reduced(partial(_by_neighbours, x, results), combine)


def _by_neighbours(x: Array, results: int, combine: Lanewise) -> Array:
    flat = x.reshape(-1)
    size = x.size // x.shape[-1] * results
    while flat.size > size:
        flat = combine(flat[0::2], flat[1::2])
    return flat.reshape(*x.shape[:-1], results)


def fold(combine: Lanewise, stack: Array) -> Any:
    """((stack[0] . stack[1]) . stack[2]) ... for a C-contiguous stack and one of FOLDABLE."""
    if isinstance(combine, np.ufunc):
        # NumPy sums pairwise only along the axis that is fast in memory; across rows, in order.
        if stack[0].size > 1:
            return combine.reduce(stack, dtype=stack.dtype, initial=None)
        return combine.accumulate(stack, dtype=stack.dtype)[-1]
    return _reduced(partial(_by_halves, stack), combine)


def _by_halves(stack: Array, combine: Lanewise) -> Any:
    """A maximum is the same in any order, and an element may be counted twice."""
    while len(stack) > 1:
        half = (len(stack) + 1) // 2
        stack = combine(stack[:half], stack[-half:])
    return stack[0]


FOLDABLE = (np.add, np.multiply, maximum, minimum)
