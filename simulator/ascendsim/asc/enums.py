"""The enumerations of the DSL, with the members that the 950 has."""

from enum import Enum, IntEnum

from ascendsim_isa.spelling import Listing


class KernelType(Enum, metaclass=Listing):
    """The cores of each block: a vector core (AIV), a cube core (AIC), or a cube and 1 or 2 AIVs.

    Cross-core flags do not work in the two ONLY types.
    """

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


class TPosition(IntEnum, metaclass=Listing):
    """Where a tensor lives. For a queue, this picks the two pipes that it links.

    VECIN, VECOUT and VECCALC are UB. A1, B1, C1 and TSCM are L1. A2 is L0A, B2 is L0B, CO1 is L0C,
    C2 is the bias table, and C2PIPE2GM the fixpipe buffer.
    """

    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    TSCM = 13
    C2PIPE2GM = 14


class HardEvent(IntEnum, metaclass=Listing):
    """A flag from the first pipe to the second. A core that lacks either pipe drops it."""

    MTE2_MTE1 = 0
    MTE1_MTE2 = 1
    MTE1_M = 2
    M_MTE1 = 3
    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    M_V = 8
    V_M = 9
    V_V = 10
    MTE3_MTE1 = 11
    MTE1_MTE3 = 12
    MTE1_V = 13
    MTE2_M = 14
    M_MTE2 = 15
    V_MTE1 = 16
    M_FIX = 17
    FIX_M = 18
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26
    MTE2_FIX = 27
    FIX_MTE2 = 28
    FIX_S = 29
    M_S = 30
    FIX_MTE3 = 31
    MTE1_FIX = 32
    FIX_MTE1 = 33
    FIX_FIX = 34


class PipeID(IntEnum, metaclass=Listing):
    """A pipe, or all of a core's. V and MTE3 are a vector core's; M, MTE1 and FIX a cube core's."""

    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_FIX = 10


class SelMode(IntEnum, metaclass=Listing):
    """What select takes as src1, and whether it reuses the first bits of its mask."""

    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class ReduceOrder(IntEnum, metaclass=Listing):
    """What whole_reduce_max and whole_reduce_min write for each repeat."""

    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class MaskMergeMode(IntEnum, metaclass=Listing):
    """What inactive lanes of the destination hold afterwards: zero, or what they held before."""

    ZEROING = 0
    MERGING = 1


class PaddingMode(IntEnum, metaclass=Listing):
    """Whether data_copy_pad rounds every burst up to 32 bytes in UB, or only the last."""

    Normal = 0
    Compact = 1


class CacheMode(IntEnum, metaclass=Listing):
    """An L2 hint. Only CACHE_MODE_DISABLE changes the model."""

    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum, metaclass=Listing):
    """The direction that an L2 hint applies to."""

    READ = 1
    WRITE = 2
    RW = 3


class CacheLine(IntEnum, metaclass=Listing):
    """How much of the scalar data cache to flush."""

    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class DcciDst(IntEnum, metaclass=Listing):
    """Which memory a cache flush is for."""

    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3
