"""Integer scalars that their type cannot hold, and that an instruction takes as bit patterns.

That is natural where bits are only moved, as in duplicate. In a sum, a product or a test for
equality it is right modulo 2**bits, so it gets a warning. Wherever order or size matters, the
result would be that of another number, so it is refused.
"""

import numpy as np

from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, integer_range, to_element
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.arithmetic import shift_left, shift_right
from ascendsim_isa.vector.elementwise import Elementwise
from ascendsim_isa.vector.ops import CMPMODE
from ascendsim_isa.vector.program import Op

_NUMBERS = (int, float, np.integer, np.floating)


def doubt_about(name: str, op: Op, mode: object, value: object, dtype: DataType) -> str:
    """The text of a warning, if the scalar deserves one. `name` is that of the call."""
    if not dtype.is_int() or not isinstance(value, _NUMBERS):
        return ""
    low, high = integer_range(dtype)
    is_shift = isinstance(op, Elementwise) and op.function in (shift_left, shift_right)
    if (0 if is_shift else low) <= value <= high:
        return ""
    taken_as = to_element(value, dtype)
    if is_shift:
        raise KernelError(
            "argument",
            f"the amount of {name} is {value}; its legal range is 0 to {high}",
            rule="the result of a shift by a negative amount is undefined.",
            fix="to move the bits the other way, use the other shift.",
        )
    summary = f"the scalar {value} of {name} does not fit {dtype}, whose range is {low} to {high}"
    if _depends_on_order(op, mode):
        raise KernelError(
            "argument",
            summary,
            rule=f"a scalar has the type of its tensor or register, so it would be {taken_as}.",
            fix="cast the data to a type that holds the scalar.",
        )
    if not isinstance(op, Elementwise) and op not in (ops.COMPARE, ops.ARANGE):
        return ""
    return f"{summary}, so it counts as {taken_as}. If you mean those bits, write {taken_as}."


def _depends_on_order(op: Op, mode: object) -> bool:
    if op is ops.COMPARE:
        return mode not in (CMPMODE.EQ, CMPMODE.NE)
    # The rows that can saturate are the sums and products, which otherwise wrap.
    return isinstance(op, Elementwise) and not op.saturates
