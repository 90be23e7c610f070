"""A vector function as the compiler would emit it: machine instructions on named registers."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ascendsim_isa.formats.dtypes import MASK, REGISTER_BYTES
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import Precision
from ascendsim_isa.vector.patterns import Transfer
from ascendsim_isa.vector.program import Affine, Body, Loop, Register, Scalar, Step

VECTOR, PREDICATE, STREAM = "v", "m", "u"
Name = tuple[str, Hashable]  # A register file, and a register in it.


class Memory(NamedTuple):
    pointer: int
    offset_bytes: Affine
    span_bytes: int = REGISTER_BYTES
    block_stride: int = 1


class Machine(NamedTuple):
    """One instruction. For MEMBAR, `dtype` is the pair of access kinds, such as "store_load"."""

    mnemonic: str
    dtype: str
    dsts: tuple[Name, ...] = ()
    srcs: tuple[Name, ...] = ()
    memory: Memory | None = None
    varies: bool = False  # It depends on the trip other than through registers.


class Repeat(NamedTuple):
    trips: int
    body: "Code"
    unroll: int = 1


Code = tuple[Machine | Repeat, ...]

_SIDES = {(False,): "load", (True,): "store", (False, True): "all"}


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
            code += _hoisted(Repeat(item.trips, lower(item.body), item.unroll))
        else:
            code += _lower_step(item)
    return tuple(code)


def _name(register: Register) -> Name:
    return PREDICATE if register.dtype is MASK else VECTOR, register.number


def _dtype(step: Step) -> str:
    if step.op in (ops.CAST, ops.MULS_CAST):
        return f"{step.srcs[0].dtype.short_name}>{step.dsts[0].dtype.short_name}"
    operands = (*step.dsts, *step.srcs) if step.address else (*step.srcs, *step.dsts)
    return operands[0].dtype.short_name if operands else "*"


def _lower_step(step: Step) -> list[Machine]:
    if step.op is ops.BARRIER:
        return [Machine("MEMBAR", "_".join(_SIDES[side] for side in step.mode), varies=True)]
    dsts, dtype = tuple(map(_name, step.dsts)), _dtype(step)
    srcs = tuple(_name(x) for x in (*step.srcs, step.mask) if isinstance(x, Register))
    mnemonics, memory = list(step.op.mnemonics), step.address and Memory(*step.address)
    if isinstance(step.mode, Transfer) and step.address:
        mnemonics = [step.mode.mnemonic] if step.mode.mnemonic else []
        memory = Memory(*step.address, step.mode.span_bytes, step.mode.block_stride)
    elif step.op is ops.SCATTER and step.mode == "append":
        mnemonics = ["VSTUS"]
    elif isinstance(step.mode, Precision) and step.mode is not Precision.INTRINSIC:
        mnemonics.append("VEXACT")
    elif dtype == MASK.short_name:
        mnemonics = ["MOVP" if step.op is ops.MOVE else f"P{name[1:]}" for name in mnemonics]
    if step.stream is not None:
        stream = ((STREAM, step.stream),)
        dsts, srcs = dsts + stream, srcs + stream * (step.op is not ops.PRIME_STREAM)
    if step.merging and step.op is not ops.MOVE:
        mnemonics.append("VMOV")
    counts = (x.value for x in step.srcs if isinstance(x, Scalar) and isinstance(x.value, Affine))
    varies = memory is not None or any(any(count.strides) for count in counts)
    code, between = [], ((VECTOR, (id(step), "between")),)
    for position, mnemonic in enumerate(mnemonics):
        last = position == len(mnemonics) - 1
        reads = (between if position else srcs) + (dsts if last and step.merging else ())
        code.append(Machine(mnemonic, dtype, dsts if last else between, reads, memory, varies))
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
    def rename(names: Sequence[Name]) -> tuple[Name, ...]:
        return tuple(x if x in shared or not copy else (x[0], (x[1], depth, copy)) for x in names)

    memory = item.memory
    if memory:
        stride = memory.offset_bytes.stride(depth)
        moved = Affine(stride * (first + copy), (*(0,) * depth, stride * (copies - 1)))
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
        shared, (trips, rest) = _exposed(item.body), divmod(item.trips, item.unroll)
        for count, copies, first in ((trips, item.unroll, 0), (rest, 1, item.trips - rest)):
            wide = [
                _copy_of(x, shared, depth, k, copies, first) for x in body for k in range(copies)
            ]
            result += [Repeat(count, tuple(wide))] if count else []
    return tuple(result)


def allocate(code: Code) -> dict[Name, int]:
    """Gives registers whose lives do not overlap the same number, as a compiler does."""
    lives: dict[Name, list[int]] = {}

    def visit(block: Code, at: int) -> int:
        for item in block:
            if isinstance(item, Repeat):
                start, at = at, visit(item.body, at)
                for name in _exposed(item.body):
                    lives[name] = [min(lives[name][0], start), at]
            else:
                for name, when in (
                    *((x, at) for x in item.srcs),
                    *((x, at + 1) for x in item.dsts),
                ):
                    lives.setdefault(name, [when, when])[1] = when
            at += 2
        return at

    visit(code, 0)
    numbers: dict[Name, int] = {}
    busy_until: dict[str, list[int]] = {VECTOR: [], PREDICATE: [], STREAM: []}
    for name, (start, end) in sorted(lives.items(), key=lambda life: life[1]):
        ends = busy_until[name[0]]
        numbers[name] = next((k for k, until in enumerate(ends) if until < start), len(ends))
        ends[numbers[name] : numbers[name] + 1] = [end]
    return numbers
