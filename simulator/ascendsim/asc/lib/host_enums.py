"""The host's own enumerations. A kernel uses those of `asc`."""

from enum import Enum, auto

from ascendsim.asc import enums, matmul_enums
from ascendsim_isa.spelling import Listing

TPosition = enums.TPosition
ScheduleType = matmul_enums.ScheduleType


class CubeFormat(Enum, metaclass=Listing):
    """How a matrix lies in memory."""

    ND = 0
    NZ = 1
    ZN = 2
    ZZ = 3
    NN = 4
    ND_ALIGN = 5
    SCALAR = 6
    VECTOR = 7
    ROW_MAJOR = 8
    COLUMN_MAJOR = 9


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

    NOSET = 0
    FIRSTM = 1
    FIRSTN = 2


class MatrixMadType(Enum, metaclass=Listing):
    """A hint. The kernel's set_hf32 decides how a Matmul rounds."""

    NORMAL = 0
    HF32 = 1
    MXMODE = 2


class DequantType(Enum, metaclass=Listing):
    """A hint. The kernel's set_quant_scalar or set_quant_vector decides."""

    SCALAR = 0
    TENSOR = 1
