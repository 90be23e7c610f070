"""The host's own enumerations. A kernel uses those of `asc`."""

from enum import Enum, auto

from ascendsim.asc import enums, matmul_enums
from ascendsim_isa.spelling import Listing

TPosition = enums.TPosition
ScheduleType = matmul_enums.ScheduleType


class CubeFormat(Enum, metaclass=Listing):
    """How a matrix lies in memory."""

    ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, ROW_MAJOR, COLUMN_MAJOR = range(10)


class DataType(Enum, metaclass=Listing):
    """The type of a matrix."""

    DT_FLOAT = auto()
    DT_FLOAT16 = auto()
    DT_BF16 = auto()
    DT_BFLOAT16 = DT_BF16
    DT_INT8 = auto()
    DT_UINT8 = auto()
    DT_INT32 = auto()


class MatrixTraverse(Enum, metaclass=Listing):
    """Which axis runs fastest through a core's tiles. NOSET means m."""

    NOSET, FIRSTM, FIRSTN = 0, 1, 2


class MatrixMadType(Enum, metaclass=Listing):
    """A hint. The kernel's set_hf32 decides how a Matmul rounds."""

    NORMAL, HF32, MXMODE = 0, 1, 2


class DequantType(Enum, metaclass=Listing):
    """A hint. The kernel's set_quant_scalar or set_quant_vector decides."""

    SCALAR, TENSOR = 0, 1
