"""Reads a vector function given as a list of machine instructions (docs/accuracy.md)."""

import re
from typing import Any

from ascendsim.timing.vector.machine_code import (
    PREDICATE,
    STREAM,
    VECTOR,
    Code,
    Machine,
    Memory,
    Name,
    Repeat,
)
from ascendsim_isa.vector.program import Affine

# The buffers of a listing start on multiples of 256 bytes; no more is known of them.
_BUFFER_PITCH_BYTES = 1 << 20


def parse(program: list[Any]) -> tuple[Code, tuple[int, ...]]:
    """The code, and the address of each buffer."""
    buffers: dict[str, int] = {}
    code = _block(program, 0, buffers)
    return code, tuple(k * _BUFFER_PITCH_BYTES for k in buffers.values())


def _names(operands: list[Any]) -> tuple[Name, ...]:
    def file(name: str) -> str:
        return name[0] if re.fullmatch(rf"[{PREDICATE}{STREAM}]\d+", name) else VECTOR

    return tuple((file(x), x) for x in operands if isinstance(x, str))


def _block(nodes: list[Any], depth: int, buffers: dict[str, int]) -> Code:
    code: list[Machine | Repeat] = []
    for node in nodes:
        if isinstance(node, dict) and "repeat" in node:
            code += _block(node["body"], depth, buffers) * node["repeat"]
        elif isinstance(node, dict):
            code.append(
                Repeat(
                    node["trips"], _block(node["body"], depth + 1, buffers), node.get("unroll", 1)
                )
            )
        else:
            mnemonic, dtype, dsts, srcs = node
            memory = None
            for place in (x for x in (*dsts, *srcs) if isinstance(x, dict)):
                strides = (*(0,) * (depth - 1), place.get("step", 0))[:depth]
                pointer, offset = (
                    buffers.setdefault(place["ub"], len(buffers)),
                    Affine(place.get("at", 0), strides),
                )
                memory = Memory(pointer, offset, block_stride=place.get("block_stride", 1))
            code.append(Machine(mnemonic, dtype, _names(dsts), _names(srcs), memory))
    return tuple(code)
