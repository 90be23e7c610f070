"""Values for which there is no register. The compiler keeps them on a stack in UB."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from ascendsim.timing.vector.instruction_table import ANY_TYPE
from ascendsim.timing.vector.machine_code import (
    PREDICATE,
    VECTOR,
    Accesses,
    Code,
    Machine,
    Memory,
    Name,
    Repeat,
    exposed,
    flatten,
    lower,
    memory_barrier,
)
from ascendsim.timing.vector.registers import allocate, lives_in
from ascendsim.timing.vector.unrolling import unrolled
from ascendsim_isa.formats.dtypes import REGISTER_BYTES
from ascendsim_isa.vector.program import Affine, Body, walk

STACK_BYTES = 6144
STACK_POINTER = -1  # It follows the pointers of the function's own.


class _File(NamedTuple):
    registers: int
    register_bytes: int
    load: str
    store: str
    reloads: int  # The most that one instruction reads, and so the room that reloading takes.


# The compiler uses 7 of the 8 masks (tilesim/VfSimulator, cce_code/predicate_select_test).
FILES = {
    VECTOR: _File(32, REGISTER_BYTES, "VLDS", "VSTS", reloads=3),
    PREDICATE: _File(7, REGISTER_BYTES // 8, "PLDS", "PSTS", reloads=2),
}
# A constant is not spilled: the compiler makes it again where it is needed.
_CONSTANT_MAKERS = ("PSET", "VDUPS", "VBR")


class Allocated(NamedTuple):
    code: Code
    numbers: dict[Name, int]  # The architectural register of each name.
    spilled: bool = False


def compiled(code: Code) -> Allocated:
    """The code unrolled, with a register for each name and the spills that this takes."""
    for interleave in (True, False):  # Copies that follow one another need fewer registers.
        wide = unrolled(code, interleave)
        numbers = allocate(wide)
        if _fits(numbers):
            return Allocated(wide, numbers)
        wide = one_name_a_value(wide)
        numbers = allocate(wide)
        if _fits(numbers):
            return Allocated(wide, numbers)
    constants = _constants(wide)
    evicted = _evicted(wide, constants)
    spilling = _Spiller(evicted, constants).rewritten(wide)
    return Allocated(spilling, allocate(spilling), bool(evicted - constants.keys()))


def least_stack_bytes(body: Body) -> int:
    """A lower bound: what the values that are live at once take beyond the registers."""
    written = {register.number for step, _ in walk(body) for register in step.dsts}
    if len(written) <= FILES[VECTOR].registers:
        return 0  # So few cannot come near the stack's size, and need no analysis.
    code = one_name_a_value(lower(body, hoist=False))
    constants = _constants(code)
    changes: Counter[tuple[int, str]] = Counter()
    for name, life in lives_in(code).items():
        file, _ = name
        if file in FILES and name not in constants:
            changes[life.start, file] += 1
            changes[life.end + 1, file] -= 1
    live: Counter[str] = Counter()
    most: Counter[str] = Counter()
    for (_, file), change in sorted(changes.items()):
        live[file] += change
        most[file] = max(most[file], live[file])
    return sum(max(0, most[key] - x.registers) * x.register_bytes for key, x in FILES.items())


def _fits(numbers: dict[Name, int]) -> bool:
    for (file, _), number in numbers.items():
        if file in FILES and number >= FILES[file].registers:
            return False
    return True


def one_name_a_value(code: Code) -> Code:
    """A variable that is written afresh is free in between, so it gets a new name."""
    versions = count()
    latest: dict[Name, Name] = {}

    def renamed(block: Code, carried: set[Name]) -> Code:
        result: list[Machine | Repeat] = []
        for item in block:
            if isinstance(item, Repeat):
                body = renamed(item.body, carried | exposed(item.body))
                result.append(item._replace(body=body))
                continue
            srcs = tuple(latest.get(name, name) for name in item.srcs)
            for name in item.dsts:
                if name not in carried:  # What a trip hands to the next stays in one place.
                    file, _ = name
                    latest[name] = file, ("value", next(versions))
            dsts = tuple(latest.get(name, name) for name in item.dsts)
            result.append(item._replace(dsts=dsts, srcs=srcs))
        return tuple(result)

    return renamed(code, set())


def _constants(code: Code) -> dict[Name, Machine]:
    """Each name that only ever holds one constant, with the instruction that makes it."""
    writes = Counter(name for item, _ in flatten(code) for name in item.dsts)
    constants: dict[Name, Machine] = {}
    for item, _ in flatten(code):
        if item.mnemonic in _CONSTANT_MAKERS and not item.varies:
            (name,) = item.dsts
            if writes[name] == 1 and all(source in constants for source in item.srcs):
                constants[name] = item._replace(srcs=())
    return constants


def _evicted(code: Code, constants: dict[Name, Machine]) -> set[Name]:
    """Where too many values are live, constants go first, and then what is used least often."""
    uses: Counter[Name] = Counter()
    for item, times in flatten(code):
        for name in (*item.dsts, *item.srcs):
            uses[name] += times
    lives = lives_in(code)

    def worth(name: Name) -> tuple[bool, float]:
        ticks = lives[name].end - lives[name].start + 1
        return name not in constants, uses[name] / ticks

    evicted = set()
    for key, file in FILES.items():
        names = sorted((name for name in lives if name[0] == key), key=lambda x: lives[x].start)
        # Once anything is evicted, some registers have to stay free for reloading it.
        for room in (file.registers, file.registers - file.reloads):
            live: list[Name] = []
            without_room = []
            for name in names:
                live = [other for other in live if lives[other].end >= lives[name].start]
                live.append(name)
                if len(live) > room:
                    cheapest = min(live, key=worth)
                    live.remove(cheapest)
                    without_room.append(cheapest)
            if not without_room:
                break
        evicted.update(without_room)
    return evicted


class _Spiller:
    """Stores an evicted value whenever it is written, and loads it whenever it is read.

    A barrier stands before each access (tilesim/VfSimulator, cce_code/predicate_select_test).
    """

    def __init__(self, evicted: set[Name], constants: dict[Name, Machine]) -> None:
        self._evicted = evicted
        self._constants = constants
        self._slots: dict[Name, int] = {}
        self._versions = count()

    def rewritten(self, code: Code) -> Code:
        result: list[Machine | Repeat] = []
        for item in code:
            if isinstance(item, Repeat):
                result.append(item._replace(body=self.rewritten(item.body)))
            else:
                result += self._with_spills(item)
        return tuple(result)

    def _with_spills(self, item: Machine) -> list[Machine]:
        if any(name in self._evicted and name in self._constants for name in item.dsts):
            return []
        stand_ins = {}
        for name in (*item.srcs, *item.dsts):
            if name in self._evicted:
                file, _ = name
                stand_ins[name] = file, ("reloaded", next(self._versions))
        code = []
        for name in dict.fromkeys(item.srcs):
            if name in stand_ins:
                code += self._reload(name, stand_ins[name])
        dsts = tuple(stand_ins.get(name, name) for name in item.dsts)
        srcs = tuple(stand_ins.get(name, name) for name in item.srcs)
        code.append(item._replace(dsts=dsts, srcs=srcs))
        for name in item.dsts:
            if name in stand_ins:
                code += self._spill(name, stand_ins[name])
        return code

    def _reload(self, name: Name, register: Name) -> list[Machine]:
        if name in self._constants:
            return [self._constants[name]._replace(dsts=(register,))]
        file, _ = name
        load = Machine(FILES[file].load, ANY_TYPE, dsts=(register,), memory=self._slot(name))
        return [memory_barrier(Accesses.STORES, Accesses.LOADS), load]

    def _spill(self, name: Name, register: Name) -> list[Machine]:
        file, _ = name
        store = Machine(FILES[file].store, ANY_TYPE, srcs=(register,), memory=self._slot(name))
        return [memory_barrier(Accesses.LOADS, Accesses.STORES), store]

    def _slot(self, name: Name) -> Memory:
        file, _ = name
        slot = self._slots.setdefault(name, len(self._slots))
        return Memory(STACK_POINTER, Affine(slot * REGISTER_BYTES), FILES[file].register_bytes)
