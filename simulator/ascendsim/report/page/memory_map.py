"""Where a core's buffers lie in each of its memories, and what is left."""

import re
from collections import defaultdict
from itertools import cycle
from typing import NamedTuple

from markupsafe import Markup

from ascendsim.profile.cores import Memory
from ascendsim.profile.result import Buffer, Result
from ascendsim.report.page import words
from ascendsim.report.page.markup import render

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a6fbe")
_SLOT = re.compile(r"\[\d+\]$")


class Family(NamedTuple):
    """Buffers of one name and size, such as those of a queue."""

    name: str
    size_bytes: int
    addresses: list[int]
    colour: str


class Placed(NamedTuple):
    """Buffers that share bytes get different tiers."""

    family: Family
    address: int
    tier: int


def families_of(buffers: list[Buffer]) -> list[Family]:
    addresses = defaultdict(list)
    for buffer in sorted(dict.fromkeys(buffers), key=lambda buffer: buffer.address):
        addresses[_SLOT.sub("", buffer.name), buffer.size_bytes].append(buffer.address)
    coloured = zip(addresses.items(), cycle(_COLOURS), strict=False)
    return [Family(name, size, own, colour) for ((name, size), own), colour in coloured]


def _placed(families: list[Family]) -> list[Placed]:
    buffers = [(address, family) for family in families for address in family.addresses]
    ends: list[int] = []  # Of the last buffer in each tier.
    placed = []
    for address, family in sorted(buffers, key=lambda buffer: buffer[0]):
        tier = next((tier for tier, end in enumerate(ends) if end <= address), len(ends))
        if tier == len(ends):
            ends.append(0)
        ends[tier] = address + family.size_bytes
        placed.append(Placed(family, address, tier))
    return placed


def _free_runs(placed: list[Placed], size_bytes: int) -> list[int]:
    runs = []
    reached = 0
    for family, address, _ in placed:
        runs.append(max(0, address - reached))
        reached = max(reached, address + family.size_bytes)
    return [*runs, max(0, size_bytes - reached)]


def _map(memory: Memory, buffers: list[Buffer]) -> Markup:
    families = families_of(buffers)
    placed = _placed(families)
    return render(
        "memory.html",
        name=memory.name,
        meaning=words.MEMORIES.get(memory.name, ""),
        size_bytes=max(1, memory.size_bytes),
        families=families,
        placed=placed,
        tiers=1 + max((buffer.tier for buffer in placed), default=0),
        free_runs=_free_runs(placed, memory.size_bytes),
    )


def memory_maps(result: Result) -> Markup:
    maps = [_map(memory, result.memory_maps.get(memory.name, [])) for memory in result.memories]
    return Markup().join(maps)
