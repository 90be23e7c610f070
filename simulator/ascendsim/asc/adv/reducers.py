"""What a reduction does to two registers, and to the lanes of one."""

import math
from enum import Enum

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import integer_range
from ascendsim.asc.adv.registers import constant


class Reducer(Enum):
    SUM = "sum"
    MAX = "max"
    MIN = "min"
    PROD = "prod"

    def combine(
        self, dst: reg.RegTensor, src0: reg.RegTensor, src1: reg.RegTensor, mask: reg.MaskReg
    ) -> None:
        """Lane by lane."""
        if self is Reducer.SUM:
            reg.add(dst, src0, src1, mask)
        elif self is Reducer.MAX:
            reg.max(dst, src0, src1, mask)
        elif self is Reducer.MIN:
            reg.min(dst, src0, src1, mask)
        else:
            reg.mul(dst, src0, src1, mask)

    def has_instruction(self, dtype: asc.DataType) -> bool:
        """Whether one instruction reduces the lanes of a register."""
        return self is not Reducer.PROD and dtype.bits > 8 and dtype is not asc.bfloat16

    def across(self, value: reg.RegTensor, mask: reg.MaskReg) -> None:
        """Leaves the result of the active lanes in lane 0."""
        if not self.has_instruction(value.dtype):
            self._across_in_steps(value, mask)
        elif self is Reducer.SUM:
            reg.reduce_sum(value, value, mask)
        elif self is Reducer.MAX:
            reg.reduce_max(value, value, mask)
        else:
            reg.reduce_min(value, value, mask)

    def _across_in_steps(self, value: reg.RegTensor, mask: reg.MaskReg) -> None:
        """The tree of neighbours that the instruction would make, one level at a time."""
        dtype = value.dtype
        every = reg.create_mask(dtype)
        neutral = constant(self._neutral(dtype), dtype)
        odd = reg.RegTensor(dtype)
        reg.select(value, value, neutral, mask)
        for _ in range(dtype.lanes.bit_length() - 1):
            reg.de_interleave(value, odd, value, neutral)
            self.combine(value, value, odd, every)

    def _neutral(self, dtype: asc.DataType) -> float:
        if self is Reducer.PROD:
            return 1
        if dtype.is_float():
            return -math.inf if self is Reducer.MAX else math.inf
        values = integer_range(dtype)
        return values[0] if self is Reducer.MAX else values[-1]
