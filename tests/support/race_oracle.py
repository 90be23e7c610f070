"""Finds races by brute force: it builds the whole graph of starts and ends, and closes it."""

from itertools import combinations
from typing import NamedTuple

import numpy as np


class Item(NamedTuple):
    """An instruction. A program lists each core's items in their order."""

    pipe: str
    kind: str  # work, set, wait, barrier or nothing.
    sets: tuple[int, ...] = ()  # For a wait, the indexes of the items that it waits for.
    reads: frozenset = frozenset()
    writes: frozenset = frozenset()
    core: int = 0
    overlaps: bool = False  # For work on a pipe whose other work keeps its order.


def cells(space, start, number, length, pitch):
    return frozenset(
        (space, start + k * pitch + byte) for k in range(number) for byte in range(length)
    )


def _edges(program):
    """Item k starts at node 2k and ends at node 2k + 1. Further nodes stand for waits of S."""
    edges = []
    last = {}  # For each pipe, the node that its next item follows.
    ends = {}  # For each pipe, the ends of all its items.
    waited = {}  # For each core, the node of its latest wait of S.
    scalar_sets = {}  # For each core, all that S has waited for.
    for k, item in enumerate(program):
        start = 2 * k
        end = 2 * k + 1
        pipe = (item.core, item.pipe)
        edges.append((start, end))
        if pipe in last:
            edges.append((last[pipe], start))
        if item.core in waited and item.pipe != "S":
            edges.append((waited[item.core], start))
        if item.kind in ("set", "barrier"):
            edges += [(done, end) for done in ends.get(pipe, [])]
        if item.kind == "wait":
            edges += [(2 * source + 1, end) for source in item.sets]
        if item.kind == "wait" and item.pipe == "S":
            # What S waited for is handed on; its own accesses are not.
            scalar_sets.setdefault(item.core, []).extend(item.sets)
            waited[item.core] = 2 * len(program) + k
            edges += [(2 * source + 1, waited[item.core]) for source in scalar_sets[item.core]]
        # Only a DMA pipe moves on before its work ends, and a set holds no pipe up.
        is_dma = item.overlaps or item.pipe in ("MTE2", "MTE3", "FIX")
        moves_on = item.kind == "set" or (item.kind == "work" and is_dma)
        last[pipe] = start if moves_on else end
        ends.setdefault(pipe, []).append(end)
    return edges


def has_race(program):
    reach = np.eye(3 * len(program), dtype=np.float32)
    for source, target in _edges(program):
        reach[source, target] = 1
    for _ in range(len(reach).bit_length()):
        reach = np.minimum(reach @ reach, 1)
    work = [(k, item) for k, item in enumerate(program) if item.kind == "work"]
    for (i, first), (j, second) in combinations(work, 2):
        ordered = reach[2 * i + 1, 2 * j] or reach[2 * j + 1, 2 * i]
        collide = first.writes & (second.reads | second.writes) or second.writes & first.reads
        if collide and not ordered:
            return True
    return False
