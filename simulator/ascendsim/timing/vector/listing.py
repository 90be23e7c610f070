"""Reads a vector function given as a list of machine instructions (docs/accuracy.md)."""

import re
from typing import Required, TypedDict

from ascendsim.timing.vector.banks import FAR_APART_BYTES
from ascendsim.timing.vector.machine_code import (
    MEMORY_BARRIER,
    PREDICATE,
    STREAM,
    VECTOR,
    Accesses,
    Code,
    Machine,
    Memory,
    Name,
    Repeat,
    memory_barrier,
)
from ascendsim_isa.vector.program import Affine


class Place(TypedDict, total=False):
    """An operand in UB."""

    ub: Required[str]
    at: int
    step: int
    block_stride: int


class Group(TypedDict, total=False):
    """A hardware loop of `trips`, or a body that is written out `repeat` times."""

    body: Required["Listing"]
    trips: int
    unroll: int
    repeat: int


Operands = list[str | Place]
Line = tuple[str, str, Operands, Operands]  # The mnemonic, the type, what it writes, what it reads.
Listing = list[Line | Group]


def parse(program: Listing) -> tuple[Code, tuple[int, ...]]:
    """The code, and the address of each buffer. Those are not published, and start in one bank."""
    buffers: dict[str, int] = {}
    code = _block(program, 0, buffers)
    return code, tuple(k * FAR_APART_BYTES for k in buffers.values())


def _name(register: str) -> Name:
    if re.fullmatch(rf"[{PREDICATE}{STREAM}]\d+", register):
        return register[0], register
    return VECTOR, register


def _names(operands: Operands) -> tuple[Name, ...]:
    return tuple(_name(operand) for operand in operands if isinstance(operand, str))


def _memory(place: Place, depth: int, buffers: dict[str, int]) -> Memory:
    pointer = buffers.setdefault(place["ub"], len(buffers))
    strides = [0] * depth
    if strides:
        strides[-1] = place.get("step", 0)  # Only the innermost loop moves an address.
    offset = Affine(place.get("at", 0), tuple(strides))
    return Memory(pointer, offset, block_stride=place.get("block_stride", 1))


def _instruction(line: Line, depth: int, buffers: dict[str, int]) -> Machine:
    mnemonic, dtype, dsts, srcs = line
    if mnemonic == MEMORY_BARRIER:
        # The format has a barrier's two sides where other instructions have their type.
        earlier, later = str(dtype).split("_")
        return memory_barrier(Accesses(earlier), Accesses(later))
    memory = None
    for operand in (*dsts, *srcs):
        if isinstance(operand, dict):
            memory = _memory(operand, depth, buffers)
    return Machine(mnemonic, dtype, _names(dsts), _names(srcs), memory)


def _block(nodes: Listing, depth: int, buffers: dict[str, int]) -> Code:
    code: list[Machine | Repeat] = []
    for node in nodes:
        if not isinstance(node, dict):
            code.append(_instruction(node, depth, buffers))
        elif "repeat" in node:
            body = _block(node["body"], depth, buffers)
            code += body * node["repeat"]
        else:
            body = _block(node["body"], depth + 1, buffers)
            code.append(Repeat(node["trips"], body, node.get("unroll", 1)))
    return tuple(code)
