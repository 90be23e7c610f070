"""Reads an operator's attributes, which are its arguments that are not tensors."""

import operator
from typing import SupportsIndex

import numpy as np

from ascendsim import asc
from ascendsim_kernels.common import Refusal, require

_SHORT_TYPE_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


def as_switch(value: object, name: str) -> bool:
    is_switch = isinstance(value, int | np.integer | np.bool_) and value in (0, 1)
    require(is_switch, "attribute", f"{name} is {value!r}; it must be True or False")
    return bool(value)


def as_integer(value: SupportsIndex, name: str) -> int:
    """Python takes True for 1. Here it is refused, as it is most likely a misplaced switch."""
    refusal = Refusal("attribute", f"{name} is {value!r}; it must be an integer")
    if isinstance(value, bool | np.bool_):
        raise refusal
    try:
        return operator.index(value)
    except TypeError:
        raise refusal from None


def output_type_name(dtype: object) -> str:
    """`out_dtype` may be a name, or a type of NumPy, ml_dtypes, torch or the DSL."""
    if isinstance(dtype, asc.DataType):
        return dtype.name
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    try:
        return np.dtype(_SHORT_TYPE_NAMES.get(name, name)).name
    except (TypeError, ValueError, SyntaxError):
        raise Refusal("dtype", f"out_dtype is {dtype!r}, which is no element type") from None
