"""The enumerations of the Matmul library, which pyasc keeps outside `asc.adv`."""

from enum import IntEnum

from ascendsim_isa.spelling import Listing


class CubeFormat(IntEnum, metaclass=Listing):
    """How a matrix lies in memory. A Matmul takes ND, which is row by row."""

    ND, NZ = 0, 1


class LayoutMode(IntEnum, metaclass=Listing):
    """How a batch lies in memory. A Matmul takes NORMAL: whole matrices, one after another."""

    NONE, NORMAL, BSNGD, SBNGD, BNGS1S2 = 0, 1, 2, 3, 4


class IterateOrder(IntEnum, metaclass=Listing):
    """Which axis runs fastest through a core's tiles."""

    ORDER_M, ORDER_N, UNDEF = 0, 1, 2


class BatchMode(IntEnum, metaclass=Listing):
    """A hint in a MatmulConfig, of how much of a batch fits in L1."""

    NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 = 0, 1, 2, 3


class IterateMode(IntEnum, metaclass=Listing):
    """A hint in a MatmulConfig, of which calls the kernel makes."""

    ITERATE_MODE_NORMAL, ITERATE_MODE_ALL, ITERATE_MODE_BATCH = 1, 2, 4
    ITERATE_MODE_N_BATCH, ITERATE_MODE_DEFAULT = 8, 255


class MatmulConfigMode(IntEnum, metaclass=Listing):
    """Which of the vendor's templates a MatmulConfig starts from."""

    CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE = 1, 2, 3, 4


class ScheduleType(IntEnum, metaclass=Listing):
    """Whether one step of a Matmul works on one tile of the result, or on two."""

    INNER_PRODUCT, OUTER_PRODUCT = 0, 1
