"""A shift by a negative amount leaves its lane undefined, and only the data can tell which."""

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector.tasks import Frame
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.vector.arithmetic import shift_left, shift_right


def shifts_by_lane(node: g.Node) -> bool:
    """A scalar amount is not followed: `check.scalars` refuses a negative one."""
    if not isinstance(node, g.Apply) or node.meaning.compute not in (shift_left, shift_right):
        return False
    return not isinstance(node.sources[1], g.Uniform)


def negative_amounts(frame: Frame, amounts: Array) -> Array:
    """A mark for each lane. The amounts are signed, but are held in the type of the values."""
    assert frame.watcher is not None
    negative = amounts.view(f"i{amounts.itemsize}") < 0
    bit = frame.watcher.bit_for_negative_shift() if negative.any() else 0
    return negative * np.uint8(bit)
