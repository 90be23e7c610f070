"""A vector function as the compiler would emit it: machine instructions on named registers."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ascendsim.timing.vector.instruction_table import ANY_TYPE
from ascendsim_isa.formats.dtypes import MASK, REGISTER_BYTES
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import Precision
from ascendsim_isa.vector.patterns import Transfer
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


class Repeat(NamedTuple):
    trips: int
    body: "Code"
    unroll: int = 1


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


def lower(body: Body) -> Code:
    code: list[Machine | Repeat] = []
    for item in body:
        if isinstance(item, Loop):
            loop = Repeat(item.trips, lower(item.body), item.unroll)
            code += _hoisted(loop)
        else:
            code += _lower_step(item)
    return tuple(code)


def _name(register: Register) -> Name:
    file = PREDICATE if register.dtype is MASK else VECTOR
    return file, register.number


def _dtype(step: Step) -> str:
    if step.op in (ops.CAST, ops.MULS_CAST):
        return f"{step.srcs[0].dtype.short_name}>{step.dsts[0].dtype.short_name}"
    operands = (*step.dsts, *step.srcs) if step.address else (*step.srcs, *step.dsts)
    return operands[0].dtype.short_name if operands else ANY_TYPE


def _mnemonics(step: Step, dtype: str) -> list[str]:
    mnemonics = list(step.op.mnemonics)
    if isinstance(step.mode, Transfer) and step.address:
        mnemonics = [step.mode.mnemonic] if step.mode.mnemonic else []
    elif step.mode is ops.ScatterMode.APPEND:
        mnemonics = ["VSTUS"]
    elif step.mode is ops.ScatterMode.APPEND_REST:
        mnemonics = []
    elif isinstance(step.mode, Precision) and step.mode is not Precision.INTRINSIC:
        mnemonics.append("VEXACT")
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
        code.append(Machine(mnemonic, dtype, between, srcs, memory, varies))
        srcs = between
    if step.merging:
        srcs += dsts
    code.append(Machine(mnemonics[-1], dtype, dsts, srcs, memory, varies))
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


def _exposed(code: Code) -> set[Name]:
    """The registers that are read before they are written."""
    exposed: set[Name] = set()
    written: set[Name] = set()
    for item, _ in flatten(code):
        exposed.update(name for name in item.srcs if name not in written)
        written.update(item.dsts)
    return exposed


def _copy_of(
    item: Machine, shared: set[Name], depth: int, copy: int, copies: int, first: int
) -> Machine:
    """Copy number `copy` of `copies`, in a loop that begins at trip `first` of the original."""

    def rename(names: Sequence[Name]) -> tuple[Name, ...]:
        renamed = []
        for file, register in names:
            if copy == 0 or (file, register) in shared:
                renamed.append((file, register))
            else:
                renamed.append((file, (register, depth, copy)))
        return tuple(renamed)

    memory = item.memory
    if memory:
        stride = memory.offset_bytes.stride(depth)
        outer_strides = (0,) * depth
        moved = Affine(stride * (first + copy), (*outer_strides, stride * (copies - 1)))
        memory = memory._replace(offset_bytes=memory.offset_bytes + moved)
    return item._replace(dsts=rename(item.dsts), srcs=rename(item.srcs), memory=memory)


def unrolled(code: Code, depth: int = 0) -> Code:
    """Applies `unroll` to innermost loops, interleaving the copies instruction by instruction."""
    result: list[Machine | Repeat] = []
    for item in code:
        if isinstance(item, Machine):
            result.append(item)
            continue
        body = [x for x in item.body if isinstance(x, Machine)]
        if item.unroll == 1 or len(body) < len(item.body):
            result.append(Repeat(item.trips, unrolled(item.body, depth + 1)))
            continue
        shared = _exposed(item.body)
        trips, rest = divmod(item.trips, item.unroll)
        if trips:
            wide = []
            for instruction in body:
                for copy in range(item.unroll):
                    wide.append(_copy_of(instruction, shared, depth, copy, item.unroll, first=0))
            result.append(Repeat(trips, tuple(wide)))
        if rest:
            first = item.trips - rest
            tail = [_copy_of(x, shared, depth, copy=0, copies=1, first=first) for x in body]
            result.append(Repeat(rest, tuple(tail)))
    return tuple(result)


@dataclass(slots=True)
class _Life:
    """When a register is first and last used. An instruction reads, and one tick later writes."""

    start: int
    end: int


def _lives(code: Code) -> dict[Name, _Life]:
    lives: dict[Name, _Life] = {}

    def use(name: Name, tick: int) -> None:
        if name in lives:
            lives[name].end = tick
        else:
            lives[name] = _Life(tick, tick)

    def visit(block: Code, tick: int) -> int:
        for item in block:
            if isinstance(item, Repeat):
                start = tick
                tick = visit(item.body, start)
                # What a trip reads before it writes must last through the whole loop.
                for name in _exposed(item.body):
                    lives[name] = _Life(min(lives[name].start, start), tick)
            else:
                for name in item.srcs:
                    use(name, tick)
                for name in item.dsts:
                    use(name, tick + 1)
            tick += 2
        return tick

    visit(code, 0)
    return lives


def allocate(code: Code) -> dict[Name, int]:
    """Gives registers whose lives do not overlap the same number, as a compiler does."""
    lives = _lives(code)
    numbers: dict[Name, int] = {}
    busy_until: dict[str, list[int]] = {VECTOR: [], PREDICATE: [], STREAM: []}
    for name in sorted(lives, key=lambda name: (lives[name].start, lives[name].end)):
        file, _ = name
        life = lives[name]
        ends = busy_until[file]
        for number, end in enumerate(ends):
            if end < life.start:
                ends[number] = life.end
                break
        else:
            number = len(ends)
            ends.append(life.end)
        numbers[name] = number
    return numbers
