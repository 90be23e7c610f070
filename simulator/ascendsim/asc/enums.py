"""The enumerations of the DSL, with the members that the 950 has."""

from enum import Enum, IntEnum

from ascendsim_isa.spelling import Listing


class KernelType(Enum, metaclass=Listing):
    """The cores of each block: a vector core (AIV), a cube core (AIC), or a cube and 1 or 2 AIVs.

    Cross-core flags do not work in the two ONLY types.
    """

    AIV_ONLY, AIC_ONLY, MIX_AIV_HARD_SYNC, MIX_AIC_HARD_SYNC = 0, 1, 2, 3
    MIX_AIV_1_0, MIX_AIC_1_0, MIX_AIC_1_1, MIX_AIC_1_2 = 4, 5, 6, 7


class TPosition(IntEnum, metaclass=Listing):
    """Where a tensor lives. For a queue, this picks the two pipes that it links.

    VECIN, VECOUT and VECCALC are UB. A1, B1, C1 and TSCM are L1. A2 is L0A, B2 is L0B, CO1 is L0C,
    C2 is the bias table, and C2PIPE2GM the fixpipe buffer.
    """

    GM, A1, A2, B1, B2, C1, C2, CO1, CO2 = 0, 1, 2, 3, 4, 5, 6, 7, 8
    VECIN, VECOUT, VECCALC, TSCM, C2PIPE2GM = 9, 10, 11, 13, 14


class HardEvent(IntEnum, metaclass=Listing):
    """A flag from the first pipe to the second. A core that lacks either pipe drops it."""

    MTE2_MTE1, MTE1_MTE2, MTE1_M, M_MTE1 = 0, 1, 2, 3
    MTE2_V, V_MTE2, MTE3_V, V_MTE3, M_V, V_M, V_V = 4, 5, 6, 7, 8, 9, 10
    MTE3_MTE1, MTE1_MTE3, MTE1_V, MTE2_M, M_MTE2, V_MTE1 = 11, 12, 13, 14, 15, 16
    M_FIX, FIX_M, MTE3_MTE2, MTE2_MTE3, S_V, V_S = 17, 18, 19, 20, 21, 22
    S_MTE2, MTE2_S, S_MTE3, MTE3_S, MTE2_FIX, FIX_MTE2 = 23, 24, 25, 26, 27, 28
    FIX_S, M_S, FIX_MTE3, MTE1_FIX, FIX_MTE1, FIX_FIX = 29, 30, 31, 32, 33, 34


class PipeID(IntEnum, metaclass=Listing):
    """A pipe, or all of a core's. V and MTE3 are a vector core's; M, MTE1 and FIX a cube core's."""

    PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3 = 0, 1, 2, 3, 4, 5
    PIPE_ALL, PIPE_FIX = 6, 10


class SelMode(IntEnum, metaclass=Listing):
    """What select takes as src1, and whether it reuses the first bits of its mask."""

    VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE = 0, 1, 2


class ReduceOrder(IntEnum, metaclass=Listing):
    """What whole_reduce_max and whole_reduce_min write for each repeat."""

    ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX = 0, 1, 2, 3


class MaskMergeMode(IntEnum, metaclass=Listing):
    """What inactive lanes of the destination hold afterwards: zero, or what they held before."""

    ZEROING, MERGING = 0, 1


class PaddingMode(IntEnum, metaclass=Listing):
    """Whether data_copy_pad rounds every burst up to 32 bytes in UB, or only the last."""

    Normal, Compact = 0, 1


class CacheMode(IntEnum, metaclass=Listing):
    """An L2 hint. Only CACHE_MODE_DISABLE changes the model."""

    CACHE_MODE_NORMAL, CACHE_MODE_DISABLE, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 0, 1, 2, 4


class CacheRwMode(IntEnum, metaclass=Listing):
    """The direction that an L2 hint applies to."""

    READ, WRITE, RW = 1, 2, 3


class CacheLine(IntEnum, metaclass=Listing):
    """How much of the scalar data cache to flush."""

    SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE = 0, 1


class DcciDst(IntEnum, metaclass=Listing):
    """Which memory a cache flush is for."""

    CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC = 0, 1, 2, 3
