"""What a piece of Python code names, and which of its loops are plain `for` statements.

This is the only place that reads bytecode, which changes between versions of Python. Each answer
therefore errs on one side: what is not recognised counts as unknown, and that only costs time.
"""

import dis
import functools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_ON_A_GLOBAL = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL"})
_ON_AN_ATTRIBUTE = frozenset({"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR"})
_MOST_REMEMBERED = 4096


class Names(NamedTuple):
    """The names in a function and in the functions nested in it."""

    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    unknown: tuple[str, ...]  # Used in some other way, as by an import.


def _words(constants: tuple[object, ...]) -> Iterator[str]:
    """String constants, which may name an attribute in a `match` statement."""
    for constant in constants:
        if isinstance(constant, str) and constant.isidentifier():
            yield constant
        elif isinstance(constant, tuple):
            yield from _words(constant)


@functools.lru_cache(_MOST_REMEMBERED)
def names_in(code: CodeType) -> Names:
    global_names: list[str] = []
    attributes: list[str] = []
    unknown: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in _ON_A_GLOBAL:
            global_names.append(instruction.argval)
        elif instruction.opname in _ON_AN_ATTRIBUTE:
            attributes.append(instruction.argval)
        elif instruction.opcode in dis.hasname:
            unknown.append(instruction.argval)
    recognised = {*global_names, *attributes}
    unknown += [name for name in code.co_names if name not in recognised]
    attributes += _words(code.co_consts)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested = names_in(constant)
            global_names += nested.globals
            attributes += nested.attributes
            unknown += nested.unknown
    return Names(
        tuple(dict.fromkeys(global_names)), tuple(dict.fromkeys(attributes)), tuple(unknown)
    )


def _opnames(source: str) -> set[str]:
    codes = [compile(source, "<probe>", "exec")]
    codes += [constant for constant in codes[0].co_consts if isinstance(constant, CodeType)]
    return {instruction.opname for code in codes for instruction in dis.get_instructions(code)}


# A comprehension grows a container that no variable holds, with one of these.
_COLLECTING = {"LIST_APPEND": "[x for x in y]", "SET_ADD": "{x for x in y}"}
_COLLECTING["MAP_ADD"] = "{x: x for x in y}"


@functools.cache
def _recognises_comprehensions() -> bool:
    return all(opname in _opnames(source) for opname, source in _COLLECTING.items())


@functools.lru_cache(_MOST_REMEMBERED)
def _plain_loops(code: CodeType) -> frozenset[int]:
    """The offsets at which a loop of this code that collects nothing starts or goes round."""
    instructions = list(dis.get_instructions(code))
    collecting = [x.offset for x in instructions if x.opname in _COLLECTING]
    offsets = set()
    for instruction in instructions:
        if instruction.opname == "GET_ITER":
            offsets.add(instruction.offset)
        elif instruction.opname == "FOR_ITER":
            body = range(instruction.offset, instruction.argval)
            if not any(offset in body for offset in collecting):
                offsets.add(instruction.offset)
    return frozenset(offsets)


def is_at_plain_loop(frame: FrameType) -> bool:
    """Whether a `for` of the frame itself asks for an item, and not `zip`, `sum` or the like."""
    return _recognises_comprehensions() and frame.f_lasti in _plain_loops(frame.f_code)
