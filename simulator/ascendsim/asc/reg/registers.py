"""Registers, masks and counters."""

from enum import Enum

from ascendsim.asc.arguments import of_type, require_dtype
from ascendsim.asc.not_an_array import NotAnArray
from ascendsim.asc.reg.inductions import Start, Take
from ascendsim.asc.reg.symbols import Index
from ascendsim.asc.reg.tracer import tracing
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import MASK, DataType, as_dtype, uint32
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import MaskPattern
from ascendsim_isa.vector.program import Register, Step
from ascendsim_isa.vector.rules import I64


class RegTrait(Enum):
    """The registers of an operand. They go by the names RegTraitNumOne and RegTraitNumTwo."""

    ONE = 1
    TWO = 2


RegTraitNumOne = RegTrait.ONE
RegTraitNumTwo = RegTrait.TWO


def _lane_type(dtype: DataType, trait: RegTrait) -> DataType:
    """The type of the lanes of each register, and of the masks that govern them."""
    if of_type(trait, RegTrait, "trait") is RegTrait.ONE:
        return as_dtype(dtype)
    require_dtype("RegTraitNumTwo", as_dtype(dtype), I64)
    return uint32


class _Traced:
    """Something that lives inside one vector function."""

    dtype: DataType = MASK

    def __init__(self) -> None:
        tracer = tracing()
        self._number = tracer.number()
        self._stamp = tracer.stamp(self._number)

    @property
    def number(self) -> int:
        tracing().require_alive(self._number, self._stamp, "register")
        return self._number

    def traced_as(self) -> tuple[object, ...]:
        public = [item for item in vars(self).items() if not item[0].startswith("_")]
        return self._number, *public

    def __bool__(self) -> bool:
        raise KernelError(
            "argument", "a vector function cannot branch on a register", fix="use reg.select."
        )


class RegTensor(_Traced, NotAnArray):
    """A 256-byte vector register. It holds nothing until an instruction writes it.

    With RegTraitNumTwo it has 64 lanes of 64 bits: the low words in reg[0], the high in reg[1].
    """

    INSTEAD = "use an instruction such as reg.add(dst, a, b, mask) or reg.muls(dst, a, 2.0, mask)."
    reg: tuple["RegTensor", ...] = ()

    def __init__(self, dtype: DataType, trait: RegTrait = RegTrait.ONE) -> None:
        super().__init__()
        self.dtype = as_dtype(dtype)
        if trait is not RegTrait.ONE:
            words = _lane_type(dtype, trait)
            self.reg = RegTensor(words), RegTensor(words)

    def reinterpret_cast(self, dtype: DataType) -> "RegTensor":
        """The same register, seen as another type."""
        same = RegTensor(dtype)
        if self.reg:
            _lane_type(dtype, RegTrait.TWO)
            same.reg = self.reg
        same._number = self.number
        same._stamp = self._stamp
        return same


class MaskReg(_Traced):
    """A mask register: one bit for each byte of a vector register."""


class UnalignReg(_Traced):
    """The state of a stream of unaligned loads or stores."""

    primed = False


class Counter(_Traced):
    """The elements that remain; see `counter`."""


def vector(register: object) -> Register:
    register = of_type(register, RegTensor, "a register operand")
    if register.reg:
        raise KernelError(
            "argument",
            "this call is not modelled for an operand of two registers",
            fix="work on its .reg[0] and .reg[1], or use one register of 32 lanes.",
        )
    return Register(register.number, register.dtype)


def predicate(mask: object) -> Register:
    return Register(of_type(mask, MaskReg, "mask").number, MASK)


def either(register: object) -> Register:
    return predicate(register) if isinstance(register, MaskReg) else vector(register)


def counter(count: int | Index) -> Counter:
    """A count of remaining elements, for update_mask to take from."""
    left = Counter()
    tracer = tracing()
    tracer.add(Start(left.number, tracer.affine(count, "count")))
    return left


def mask_of(dtype: DataType, lanes: tuple[bool, ...]) -> MaskReg:
    mask = MaskReg()
    tracing().step(ops.CREATE_MASK, [predicate(mask)], [], None, (dtype, lanes))
    return mask


def create_mask(
    dtype: DataType,
    pattern: MaskPattern | RegTrait = MaskPattern.ALL,
    trait: RegTrait = RegTrait.ONE,
) -> MaskReg:
    """A mask with a fixed pattern of lanes of `dtype` on."""
    if isinstance(pattern, RegTrait):
        return create_mask(dtype, MaskPattern.ALL, pattern)
    lane_type = _lane_type(dtype, trait)
    return mask_of(lane_type, of_type(pattern, MaskPattern, "pattern").lanes(lane_type))


def update_mask(
    dtype: DataType, left: Counter | Index | int, trait: RegTrait = RegTrait.ONE
) -> MaskReg:
    """A mask with the first `left` lanes on. From a counter, it takes away a register's worth."""
    plain_count = None
    if not isinstance(left, Counter | Index):
        plain_count = tracing().affine(left, "left").constant
    if not isinstance(left, Counter):
        left = counter(left)
    mask = MaskReg()
    lane_type = _lane_type(dtype, trait)
    step = Step(ops.UPDATE_MASK, (predicate(mask),), (), mode=lane_type, site=tracing().site())
    tracing().add(Take(left.number, step, plain_count))
    return mask


def create_addr_reg(dtype: DataType, *counters_and_strides: int) -> int:
    """(i0, stride0, i1, stride1, ...): the element offset i0 * stride0 + i1 * stride1 + ..."""
    pairs = zip(counters_and_strides[::2], counters_and_strides[1::2], strict=True)
    return sum(index * stride for index, stride in pairs)


def print_register(register: RegTensor | MaskReg, label: str = "register") -> None:
    """Prints every lane, each time it is reached. This adds no time and no order."""
    tracing().step(ops.PRINT, [], [either(register)], None, str(label))
