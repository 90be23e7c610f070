"""Gives each value of a function one of the architectural registers, as a compiler does."""

from dataclasses import dataclass

from ascendsim.timing.vector.machine_code import (
    PREDICATE,
    STREAM,
    VECTOR,
    Code,
    Name,
    Repeat,
    exposed,
)


@dataclass(slots=True)
class Life:
    """When a register is first and last used. An instruction reads, and one tick later writes."""

    start: int
    end: int


def lives_in(code: Code) -> dict[Name, Life]:
    lives: dict[Name, Life] = {}

    def use(name: Name, tick: int) -> None:
        if name in lives:
            lives[name].end = tick
        else:
            lives[name] = Life(tick, tick)

    def visit(block: Code, tick: int) -> int:
        for item in block:
            if isinstance(item, Repeat):
                start = tick
                tick = visit(item.body, start)
                # What a trip reads before it writes must last through the whole loop.
                for name in exposed(item.body):
                    lives[name] = Life(min(lives[name].start, start), tick)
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
    lives = lives_in(code)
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
