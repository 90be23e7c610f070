"""The enumerations of the Matmul library, which pyasc keeps outside `asc.adv`."""

from enum import IntEnum

from ascendsim_isa.spelling import Listing


class CubeFormat(IntEnum, metaclass=Listing):
    """How a matrix lies in memory. A Matmul takes ND, which is row by row."""

    ND = 0
    NZ = 1


class LayoutMode(IntEnum, metaclass=Listing):
    """How a batch lies in memory. A Matmul takes NORMAL: whole matrices, one after another."""

    NONE = 0
    NORMAL = 1
    BSNGD = 2
    SBNGD = 3
    BNGS1S2 = 4


class IterateOrder(IntEnum, metaclass=Listing):
    """Which axis runs fastest through a core's tiles."""

    ORDER_M = 0
    ORDER_N = 1
    UNDEF = 2


class BatchMode(IntEnum, metaclass=Listing):
    """A hint in a MatmulConfig, of how much of a batch fits in L1."""

    NONE = 0
    BATCH_LESS_THAN_L1 = 1
    BATCH_LARGE_THAN_L1 = 2
    SINGLE_LARGE_THAN_L1 = 3


class IterateMode(IntEnum, metaclass=Listing):
    """A hint in a MatmulConfig, of which calls the kernel makes."""

    ITERATE_MODE_NORMAL = 1
    ITERATE_MODE_ALL = 2
    ITERATE_MODE_BATCH = 4
    ITERATE_MODE_N_BATCH = 8
    ITERATE_MODE_DEFAULT = 255


class MatmulConfigMode(IntEnum, metaclass=Listing):
    """Which of the vendor's templates a MatmulConfig starts from."""

    CONFIG_NORM = 1
    CONFIG_MDL = 2
    CONFIG_SPECIALMDL = 3
    CONFIG_IBSHARE = 4


class ScheduleType(IntEnum, metaclass=Listing):
    """Whether one step of a Matmul works on one tile of the result, or on two."""

    INNER_PRODUCT = 0
    OUTER_PRODUCT = 1
