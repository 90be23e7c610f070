"""The enumerations of the DSL, with the members that a vector core has."""

from enum import EnumType, IntEnum
from typing import Any


class _VectorOnly(EnumType):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        members = cls.__dict__.get("_member_map_", {})
        if name in members:
            return members[name]
        raise AttributeError(
            f"{cls.__name__}.{name} is not available: ascendsim models the vector core, not the "
            f"cube unit. It has {', '.join(members)}."
        )


class TPosition(IntEnum, metaclass=_VectorOnly):
    """Where a tensor lives. For a queue, this picks the two pipes that it links."""

    GM = 0
    VECIN = 9
    VECOUT = 10
    VECCALC = 11


class HardEvent(IntEnum, metaclass=_VectorOnly):
    """A flag from the first pipe to the second."""

    MTE2_V, V_MTE2, MTE3_V, V_MTE3, V_V = 4, 5, 6, 7, 10
    MTE3_MTE2, MTE2_MTE3, S_V, V_S = 19, 20, 21, 22
    S_MTE2, MTE2_S, S_MTE3, MTE3_S = 23, 24, 25, 26


class PipeID(IntEnum, metaclass=_VectorOnly):
    """A pipe: scalar, vector, GM to UB, UB to GM, or all four."""

    PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_ALL = 0, 1, 4, 5, 6


class SelMode(IntEnum):
    """What select takes as src1, and whether it reuses the first bits of its mask."""

    VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE = 0, 1, 2


class ReduceOrder(IntEnum):
    """What whole_reduce_max and whole_reduce_min write for each repeat."""

    ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX = 0, 1, 2, 3


class MaskMergeMode(IntEnum):
    """What inactive lanes of the destination hold afterwards: zero, or what they held before."""

    ZEROING, MERGING = 0, 1


class PaddingMode(IntEnum):
    """Whether data_copy_pad rounds every burst up to 32 bytes in UB, or only the last."""

    Normal, Compact = 0, 1


class CacheMode(IntEnum):
    """An L2 hint. Only CACHE_MODE_DISABLE changes the model."""

    CACHE_MODE_NORMAL, CACHE_MODE_DISABLE, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 0, 1, 2, 4


class CacheRwMode(IntEnum):
    """The direction that an L2 hint applies to."""

    READ, WRITE, RW = 1, 2, 3


class CacheLine(IntEnum):
    """How much of the scalar data cache to flush."""

    SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE = 0, 1


class DcciDst(IntEnum):
    """Which memory a cache flush is for."""

    CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC = 0, 1, 2, 3
