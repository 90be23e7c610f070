"""What a piece of Python code names, which of its loops are plain, and which results it drops.

This is the only place that reads bytecode, which changes between versions of Python. Each answer
therefore errs on one side: what is not recognised counts as unknown, and that only costs time.
"""

import dis
import enum
import functools
import itertools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_ON_A_GLOBAL = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL"})
_READS_AN_ATTRIBUTE = frozenset({"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"})
_FILLERS = frozenset({"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"})
_FORMATS = ("FORMAT_", "CONVERT_VALUE", "BUILD_INTERPOLATION")
_MOST_REMEMBERED = 4096


class Habit(enum.Flag):
    """A way in which code may depend on something that it does not name."""

    NONE = 0
    CATCHES_ERRORS = enum.auto()
    MAKES_TEXT = enum.auto()
    READS_FIELDS = enum.auto()  # Those of a record, all at once.
    READS_ANY_ATTRIBUTE = enum.auto()
    TESTS_CLASSES = enum.auto()
    TESTS_IDENTITY = enum.auto()  # See `identity_tests`.
    TAKES_IDS = enum.auto()
    MAKES_ITERATORS = enum.auto()
    USES_NUMPY = enum.auto()


class Names(NamedTuple):
    """The names in a function and in the functions nested in it."""

    globals: tuple[str, ...]
    # For each global that appears only before a dot, the names after the dot.
    dotted: dict[str, tuple[str, ...]]
    attributes: tuple[str, ...]
    assigned: tuple[str, ...]  # Attributes too.
    unknown: tuple[str, ...]  # Used in some other way, as by an import.
    habits: Habit


class IdentityTests(NamedTuple):
    """The local variables in `type(a)` and in `a is b`, which no object can answer for itself."""

    typed: tuple[str, ...]
    pairs: tuple[tuple[str, str], ...]


def _strings(constants: tuple[object, ...]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple):
            yield from _strings(constant)


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


@functools.lru_cache(_MOST_REMEMBERED)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname not in _FILLERS]


def _habit_of(instruction: dis.Instruction, following: dis.Instruction) -> Habit:
    opname = instruction.opname
    if opname == "PUSH_EXC_INFO":
        return Habit.CATCHES_ERRORS
    if opname.startswith(_FORMATS):
        return Habit.MAKES_TEXT
    if opname.startswith("MATCH_"):
        return Habit.READS_FIELDS | Habit.TESTS_CLASSES
    if opname == "COMPARE_OP" and instruction.argval in ("==", "!="):
        # Two records may compare as an array does. In a condition, that is an error.
        is_a_condition = following.opname.startswith("POP_JUMP")
        return Habit.NONE if is_a_condition else Habit.READS_FIELDS
    return Habit.NONE


@functools.lru_cache(_MOST_REMEMBERED)
def names_in(outermost: CodeType) -> Names:
    after_dot: dict[str, list[str]] = {}
    used_whole = set()
    attributes: list[str] = []
    assigned: list[str] = []
    unknown: list[str] = []
    habits = Habit.NONE
    for code in with_nested(outermost):
        for instruction, following in itertools.pairwise(_instructions(code)):
            name = instruction.argval
            habits |= _habit_of(instruction, following)
            if instruction.opname in _ON_A_GLOBAL:
                after_dot.setdefault(name, [])
                if instruction.opname == "LOAD_GLOBAL" and following.opname in _READS_AN_ATTRIBUTE:
                    after_dot[name].append(following.argval)
                else:
                    used_whole.add(name)
            elif instruction.opname in _READS_AN_ATTRIBUTE:
                attributes.append(name)
            elif instruction.opname == "STORE_ATTR":
                assigned.append(name)
            elif instruction.opcode in dis.hasname:
                unknown.append(name)
        recognised = {*after_dot, *attributes, *assigned}
        unknown += [name for name in code.co_names if name not in recognised]
        for text in _strings(code.co_consts):
            if text.isidentifier():  # It may name an attribute in a `match` statement.
                attributes.append(text)
            elif "%" in text:
                habits |= Habit.MAKES_TEXT
        if any(identity_tests(code)):
            habits |= Habit.TESTS_IDENTITY
    dotted = {name: _once(names) for name, names in after_dot.items() if name not in used_whole}
    return Names(
        tuple(after_dot), dotted, _once(attributes), _once(assigned), tuple(unknown), habits
    )


def _once(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _variables_loaded(instruction: dis.Instruction) -> tuple[str, ...]:
    """Newer Pythons load two variables with one instruction, or store one and load one."""
    loads = instruction.opname.count("LOAD_FAST") + instruction.opname.count("LOAD_DEREF")
    if loads == 0:
        return ()
    if isinstance(instruction.argval, tuple):
        return instruction.argval[-loads:]
    return (instruction.argval,)


@functools.lru_cache(_MOST_REMEMBERED)
def identity_tests(code: CodeType) -> IdentityTests:
    instructions = _instructions(code)
    typed = []
    pairs = []
    on_top: list[str] = []  # The variables that were loaded last, with nothing in between.
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IS_OP" and len(on_top) >= 2:
            pairs.append((on_top[-2], on_top[-1]))
        if instruction.opname == "CALL" and instruction.arg == 1 and len(on_top) == 1:
            callee = instructions[index - 2]
            use = instructions[index + 1].opname
            is_only_shown = use in _READS_AN_ATTRIBUTE or use.startswith(_FORMATS)
            if callee.opname == "LOAD_GLOBAL" and callee.argval == "type" and not is_only_shown:
                typed.append(on_top[0])
        loaded = _variables_loaded(instruction)
        if loaded:
            on_top += loaded
        else:
            on_top = []
    return IdentityTests(tuple(typed), tuple(pairs))


def _opnames(source: str) -> set[str]:
    codes = [compile(source, "<probe>", "exec")]
    codes += [constant for constant in codes[0].co_consts if isinstance(constant, CodeType)]
    return {instruction.opname for code in codes for instruction in dis.get_instructions(code)}


# A comprehension grows a container that no variable holds, with one of these.
_COLLECTING = {
    "LIST_APPEND": "[x for x in y]",
    "SET_ADD": "{x for x in y}",
    "MAP_ADD": "{x: x for x in y}",
}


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


@functools.lru_cache(_MOST_REMEMBERED)
def drops_result(code: CodeType, offset: int) -> bool:
    """Whether the call at `offset` is a statement of its own."""
    following = next(x for x in dis.get_instructions(code) if x.offset > offset)
    return following.opname == "POP_TOP"
