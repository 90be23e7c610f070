"""A vector function as the compiler would emit it: machine instructions on named registers."""

from collections import Counter
from collections.abc import Hashable, Iterator
from enum import Enum
from typing import NamedTuple

from ascendsim.timing.vector.instruction_table import ANY_TYPE, routine_for
from ascendsim.timing.vector.register_pairs import with_pairs_joined
from ascendsim_isa.formats.dtypes import MASK, REGISTER_BYTES
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import Precision
from ascendsim_isa.vector.patterns import ByteOffsets, Transfer
from ascendsim_isa.vector.program import Affine, Body, Loop, Register, Scalar, Step

# The register files, by the letter with which a listing names their registers.
VECTOR = "v"
PREDICATE = "m"
STREAM = "u"
Name = tuple[str, Hashable]  # A register file, and a register in it.

# The mnemonics that the timing treats apart. All but the first are keys of instructions.toml.
MEMORY_BARRIER = "MEMBAR"
MASK_FROM_COUNT = "PLT"
END_OF_STORE_STREAM = "VSTAS"


class Accesses(Enum):
    """Those on one side of a barrier. The values are their names in a listing."""

    LOADS = "load"
    STORES = "store"
    ALL = "all"


class Barrier(NamedTuple):
    earlier: Accesses
    later: Accesses


class Memory(NamedTuple):
    pointer: int
    offset_bytes: Affine
    span_bytes: int = REGISTER_BYTES
    block_stride: int = 1


class Machine(NamedTuple):
    """One instruction."""

    mnemonic: str
    dtype: str
    dsts: tuple[Name, ...] = ()
    srcs: tuple[Name, ...] = ()
    memory: Memory | None = None
    varies: bool = False  # It depends on the trip other than through registers.
    barrier: Barrier | None = None
    moved_pointer: int | None = None  # The pointer that it post-updates.
    assumption: str = ""  # What it is a part of, if the instructions of that are not published.
    site: Site | None = None


class Repeat(NamedTuple):
    trips: int
    body: "Code"
    unroll: int = 1
    counters: int = 0  # The mask counters that are set anew each time that the loop starts.


Code = tuple[Machine | Repeat, ...]

# A barrier's step names each side by whether its accesses write.
_ACCESSES = {(False,): Accesses.LOADS, (True,): Accesses.STORES, (False, True): Accesses.ALL}


def memory_barrier(earlier: Accesses, later: Accesses) -> Machine:
    return Machine(MEMORY_BARRIER, ANY_TYPE, varies=True, barrier=Barrier(earlier, later))


def flatten(code: Code, times: int = 1) -> Iterator[tuple[Machine, int]]:
    """Every instruction, with how often it runs."""
    for item in code:
        if isinstance(item, Repeat):
            yield from flatten(item.body, times * item.trips)
        else:
            yield item, times


def lower(body: Body, hoist: bool = True, depth: int = 0) -> Code:
    code: list[Machine | Repeat] = []
    for item in with_pairs_joined(body):
        if isinstance(item, Loop):
            inner = lower(item.body, hoist, depth + 1)
            loop = Repeat(item.trips, inner, item.unroll, _restarted_counters(item, depth))
            code += _hoisted(loop) if hoist else [loop]
        else:
            code += _lower_step(item)
    return tuple(code)


def _restarted_counters(loop: Loop, depth: int) -> int:
    """Those that the loop counts down, and that do not simply run on from its last run."""
    counters = 0
    for step in loop.body:
        if isinstance(step, Step) and step.op is ops.UPDATE_MASK:
            (left,) = step.srcs
            assert isinstance(left, Scalar)
            per_trip = left.value.stride(depth)
            runs_on = depth > 0 and left.value.stride(depth - 1) == per_trip * loop.trips
            if per_trip and not runs_on:
                counters += 1
    return counters


def _name(register: Register) -> Name:
    file = PREDICATE if register.dtype is MASK else VECTOR
    return file, register.number


def _dtype(step: Step) -> str:
    if step.op in (ops.CAST, ops.MULS_CAST):
        return f"{step.srcs[0].dtype.short_name}>{step.dsts[0].dtype.short_name}"
    operands = (*step.dsts, *step.srcs) if step.address else (*step.srcs, *step.dsts)
    return operands[0].dtype.short_name if operands else ANY_TYPE


def _routine(step: Step, dtype: str) -> tuple[str, ...]:
    if not isinstance(step.mode, Precision):
        return ()
    return routine_for(step.op.mnemonics[0], dtype, step.mode.name)


def _mnemonics(step: Step, dtype: str) -> list[str]:
    mnemonics = list(step.op.mnemonics)
    if isinstance(step.mode, Transfer) and step.address:
        mnemonics = [step.mode.mnemonic] if step.mode.mnemonic else []
        if step.op is ops.LOAD and step.mode.block_stride == 0:
            mnemonics = ["VLDS"]  # It reads one block, and is as quick as a plain load.
    elif isinstance(step.mode, ByteOffsets) and step.mode.whole_blocks:
        mnemonics = ["VGATHERB"]
    elif step.mode is ops.ScatterMode.APPEND:
        mnemonics = ["VSTUS"]
    elif step.mode is ops.ScatterMode.APPEND_REST:
        mnemonics = []
    elif routine := _routine(step, dtype):
        mnemonics = list(routine)
    elif dtype == MASK.short_name and step.op is ops.MOVE:
        mnemonics = ["MOVP"]
    elif dtype == MASK.short_name:
        # The vendor names an instruction on masks with a P in place of the V.
        mnemonics = [f"P{name[1:]}" for name in mnemonics]
    if step.merging and step.op is not ops.MOVE:
        mnemonics.append("VMOV")
    return mnemonics


def _memory(step: Step) -> Memory | None:
    if step.address is None:
        return None
    if isinstance(step.mode, Transfer):
        return Memory(*step.address, step.mode.span_bytes, step.mode.block_stride)
    return Memory(*step.address)


def _reads_a_counter(step: Step) -> bool:
    scalars = [source.value for source in step.srcs if isinstance(source, Scalar)]
    return any(isinstance(value, Affine) and any(value.strides) for value in scalars)


def _lower_step(step: Step) -> list[Machine]:
    if step.op is ops.BARRIER:
        earlier, later = step.mode
        return [memory_barrier(_ACCESSES[earlier], _ACCESSES[later])]
    dsts = tuple(_name(x) for x in step.dsts)
    srcs = tuple(_name(x) for x in (*step.srcs, step.mask) if isinstance(x, Register))
    if step.stream is not None:
        stream = (STREAM, step.stream)
        dsts = (*dsts, stream)
        if step.op is not ops.PRIME_STREAM:
            srcs = (*srcs, stream)
    dtype = _dtype(step)
    mnemonics = _mnemonics(step, dtype)
    if not mnemonics:
        return []
    memory = _memory(step)
    varies = memory is not None or _reads_a_counter(step)
    # A step of several instructions hands its value on in a register of its own.
    between = ((VECTOR, (id(step), "between")),)
    code = []
    for mnemonic in mnemonics[:-1]:
        code.append(Machine(mnemonic, dtype, between, srcs, memory, varies, site=step.site))
        srcs = between
    if step.merging:
        srcs += dsts
    last = Machine(mnemonics[-1], dtype, dsts, srcs, memory, varies, site=step.site)
    if _routine(step, dtype):
        last = last._replace(assumption=f"{step.op.name}.{dtype} with {step.mode.name}")
    code.append(last._replace(moved_pointer=step.moved_pointer))
    return code


def _hoisted(loop: Repeat) -> list[Machine | Repeat]:
    """The compiler lifts mask and compute instructions that no trip changes out of a loop."""
    writes = Counter(name for item, _ in flatten(loop.body) for name in item.dsts)
    lifted: list[Machine | Repeat] = []
    kept: list[Machine | Repeat] = []
    read: set[Name] = set()
    for item in loop.body:
        if (
            isinstance(item, Machine)
            and not item.varies
            and not any(writes[name] for name in item.srcs)
            and all(writes[name] == 1 and name not in read for name in item.dsts)
        ):
            lifted.append(item)
            writes.subtract(item.dsts)
        else:
            kept.append(item)
            read.update(name for inner, _ in flatten((item,)) for name in inner.srcs)
    return [*lifted, loop._replace(body=tuple(kept))]


def exposed(code: Code) -> set[Name]:
    """The registers that are read before they are written."""
    exposed: set[Name] = set()
    written: set[Name] = set()
    for item, _ in flatten(code):
        exposed.update(name for name in item.srcs if name not in written)
        written.update(item.dsts)
    return exposed
