"""The machine as tables: units, memories, the routes between them, and the kinds of core."""

from dataclasses import dataclass
from enum import Enum


class Role(Enum):
    SCALAR = "scalar"  # Runs the program, and issues the instructions of the other pipes.
    LOAD = "load"
    VECTOR = "vector"
    STORE = "store"
    FEED = "feed"
    CUBE = "cube"
    DRAIN = "drain"


@dataclass(frozen=True, eq=False, slots=True)
class Unit:
    """A kind of pipe. A pipe takes its instructions in order, and runs beside the others."""

    name: str
    role: Role
    overlaps: bool  # Whether an instruction may touch memory before the last one has done so.


S = Unit("S", Role.SCALAR, overlaps=False)
MTE2 = Unit("MTE2", Role.LOAD, overlaps=True)
V = Unit("V", Role.VECTOR, overlaps=False)
MTE3 = Unit("MTE3", Role.STORE, overlaps=True)
MTE1 = Unit("MTE1", Role.FEED, overlaps=False)
M = Unit("M", Role.CUBE, overlaps=False)
FIX = Unit("FIX", Role.DRAIN, overlaps=True)
UNITS = {unit.name: unit for unit in (S, MTE2, V, MTE3, MTE1, M, FIX)}


@dataclass(frozen=True, eq=False, slots=True)
class Memory:
    name: str
    size_field: str  # The attribute of a Device that gives its size.
    alignment_bytes: int
    reserved_bytes: int = 0  # Beyond that size, where kernels cannot allocate.


GM = Memory("GM", "hbm_gib", 1)
# The device keeps spills and the library's scratch in the reserved part.
UB = Memory("UB", "ub_bytes", 32, reserved_bytes=8192)
L1 = Memory("L1", "l1_bytes", 32)
L0A = Memory("L0A", "l0a_bytes", 512)
L0B = Memory("L0B", "l0b_bytes", 512)
L0C = Memory("L0C", "l0c_bytes", 64)
BIAS_TABLE = Memory("BT", "bias_table_bytes", 64)
FIXPIPE_BUFFER = Memory("FB", "fixpipe_buffer_bytes", 128)
L0A_MX = Memory("L0A_MX", "l0a_mx_bytes", 32)
L0B_MX = Memory("L0B_MX", "l0b_mx_bytes", 32)

# Where the MX scales of an operand lie: in that memory, at the operand's address divided by this.
SCALES_OF = {L0A: L0A_MX, L0B: L0B_MX}
OPERAND_BYTES_PER_SCALE_BYTE = 16


@dataclass(frozen=True, eq=False)
class CoreKind:
    """`units` gives each with its purpose. The first is the scalar one."""

    name: str
    title: str
    units: dict[Unit, str]
    memories: tuple[Memory, ...]
    per_ai_core: int


AIV = CoreKind(
    "AIV",
    "vector core",
    {S: "scalar", MTE2: "GM to UB", V: "vector", MTE3: "UB to GM"},
    (UB,),
    per_ai_core=2,
)
AIC = CoreKind(
    "AIC",
    "cube core",
    {S: "scalar", MTE2: "GM to L1", MTE1: "L1 to L0", M: "cube", FIX: "out of L0C"},
    (L1, L0A, L0B, L0C, BIAS_TABLE, FIXPIPE_BUFFER, L0A_MX, L0B_MX),
    per_ai_core=1,
)
CORE_KINDS = (AIC, AIV)


@dataclass(frozen=True, eq=False, slots=True)
class Worker:
    """A unit of one kind of core."""

    kind: CoreKind
    unit: Unit


# Who copies from the first memory to the second.
ROUTES = {
    (GM, UB): Worker(AIV, MTE2),
    (UB, GM): Worker(AIV, MTE3),
    (UB, UB): Worker(AIV, V),
    (UB, L1): Worker(AIV, MTE3),
    (GM, L1): Worker(AIC, MTE2),
    (L1, L0A): Worker(AIC, MTE1),
    (L1, L0B): Worker(AIC, MTE1),
    (L1, BIAS_TABLE): Worker(AIC, MTE1),
    (L1, UB): Worker(AIC, MTE1),
    (L1, FIXPIPE_BUFFER): Worker(AIC, FIX),
    (L0C, GM): Worker(AIC, FIX),
    (L0C, L1): Worker(AIC, FIX),
    (L0C, UB): Worker(AIC, FIX),
}
# Who computes on what a memory holds.
COMPUTES_ON = {
    UB: Worker(AIV, V),
    L0A: Worker(AIC, M),
    L0B: Worker(AIC, M),
    L0C: Worker(AIC, M),
    BIAS_TABLE: Worker(AIC, M),
    FIXPIPE_BUFFER: Worker(AIC, FIX),
}


def _handovers() -> frozenset[tuple[Unit, Unit]]:
    pairs = set()
    for (source, target), mover in ROUTES.items():
        if source in COMPUTES_ON:
            pairs.add((COMPUTES_ON[source].unit, mover.unit))
        if target in COMPUTES_ON:
            pairs.add((mover.unit, COMPUTES_ON[target].unit))
    pairs.add((ROUTES[GM, L1].unit, ROUTES[L1, L0A].unit))  # Nothing computes on L1.
    return frozenset(pair for pair in pairs if pair[0] is not pair[1])


# The first unit fills a buffer for the second. A queue links such a pair.
HANDOVERS = _handovers()
