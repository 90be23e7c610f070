"""Takes each wait out of a launch of one block, and asks both the checks and a brute-force graph.

It serves cube, vector and mixed kernels alike. `delete_each_line` takes out whole lines instead.
"""

import functools
import graphlib
import operator
import sys
import warnings
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.check.core_checker import CoreChecker
from ascendsim_isa.instructions import Barrier, Signal, Wait, Work
from ascendsim_isa.tape import NO_CAUSE


class Verdict(NamedTuple):
    wait: Wait
    is_reported: bool  # By the simulator's checks.
    is_needed: bool  # By the graph.


def _accesses(work, operand):
    """Yields the memory, the set of bytes as the bits of an integer, and whether it writes."""
    for _, part, writes in work.touches:
        used = np.packbits(part.within(part.start, part.end), bitorder="little")
        yield "local", int.from_bytes(used.tobytes(), "little") << part.start, writes
    gm = work.gm
    if gm:
        run = (1 << gm.length) - 1
        starts = [plane + row * gm.pitch for plane in gm.planes for row in range(gm.number)]
        used = functools.reduce(operator.or_, (run << start for start in starts))
        yield "GM", used << (gm.array.address + operand), gm.writes


def _collide(first, second):
    return any(
        memory == other_memory and (writes or other_writes) and used & other_used
        for memory, used, writes in first
        for other_memory, other_used, other_writes in second
    )


def _collisions(block):
    tape = block.plan.tape
    accesses = {
        position: list(_accesses(tape.instructions[position], operand))
        for position, operand in zip(tape.work_positions, block.operands, strict=True)
    }
    pairs = combinations(accesses, 2)
    return [(i, j) for i, j in pairs if _collide(accesses[i], accesses[j])]


def _predecessors(tape, removed):
    """Instruction k starts at node 2k, and ends at node 2k + 1."""
    before = defaultdict(list)
    last_node = {}
    unfinished = defaultdict(list)  # The ends of the work that a pipe has moved on from.
    scalar_waits = defaultdict(list)
    for k, instruction in enumerate(tape.instructions):
        start = 2 * k
        end = 2 * k + 1
        pipe = instruction.pipe
        before[end].append(start)
        if pipe in last_node:
            before[start].append(last_node[pipe])
        before[start] += scalar_waits[pipe.seat]
        last_node[pipe] = end
        if isinstance(instruction, Signal | Barrier):
            before[end] += unfinished[pipe]
        if isinstance(instruction, Signal):
            last_node[pipe] = start
        elif isinstance(instruction, Work) and instruction.overlaps:
            last_node[pipe] = start
            unfinished[pipe].append(end)
        elif isinstance(instruction, Work):
            before[start] += unfinished[pipe]
        elif isinstance(instruction, Wait) and k != removed:
            causes = [tape.causes[k], *(x.position for x in tape.remote_causes.get(k, ()))]
            ends = [2 * cause + 1 for cause in causes if cause != NO_CAUSE]
            before[end] += ends
            if pipe.is_scalar:
                scalar_waits[pipe.seat] += ends
    return before


def _has_race(tape, collisions, removed):
    before = _predecessors(tape, removed)
    earlier = {}  # For each node, all that precede it, as the bits of an integer.
    for node in graphlib.TopologicalSorter(before).static_order():
        inherited = (earlier[other] for other in before[node])
        earlier[node] = functools.reduce(operator.or_, inherited, 1 << node)

    def ends_before(first, second):
        return (earlier[2 * second] >> (2 * first + 1)) & 1

    return any(not (ends_before(i, j) or ends_before(j, i)) for i, j in collisions)


def _deafen(monkeypatch, removed):
    """The wait at that position still takes its signal, but orders nothing."""
    hear = CoreChecker.wait

    def hear_or_not(checker, wait, position):
        if position != removed:
            hear(checker, wait, position)

    monkeypatch.setattr(CoreChecker, "wait", hear_or_not)


def _reports_race(launch):
    try:
        with ascendsim.Simulator(values=False):
            launch()
    except ascendsim.KernelError as error:
        assert error.kind == "race", str(error)
        return True
    return False


def remove_each_wait(launch, monkeypatch):
    """`launch` starts one block. Returns a Verdict for each wait that has a signal to wait for."""
    with ascendsim.Simulator() as simulator:
        launch()
    (block,) = simulator.profiles[0].recording.blocks
    tape = block.plan.tape
    collisions = _collisions(block)
    assert not _has_race(tape, collisions, removed=None)

    verdicts = []
    for position, wait in enumerate(tape.instructions):
        has_cause = tape.causes[position] != NO_CAUSE or position in tape.remote_causes
        if isinstance(wait, Wait) and has_cause and not wait.pipe.is_scalar:
            with monkeypatch.context() as patches:
                _deafen(patches, position)
                is_reported = _reports_race(launch)
            verdicts.append(Verdict(wait, is_reported, _has_race(tape, collisions, position)))
    return verdicts


SYNC_CALLS = [
    (asc.Mutex, "lock"),
    (asc.Mutex, "unlock"),
    (asc, "set_flag"),
    (asc, "wait_flag"),
    (asc, "pipe_barrier"),
    (asc, "cross_core_set_flag"),
    (asc, "cross_core_wait_flag"),
]


def _reports_anything(launch):
    """A missing barrier between small Mmads is only a warning, as a vendor's sample omits it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ascendsim.KernelWarning)
        try:
            launch()
        except (ascendsim.KernelError, ascendsim.KernelWarning):
            return True
    return False


def delete_each_line(launch, monkeypatch):
    """For each (file, line) that calls a sync: whether a launch without that line is reported."""
    lines = set()
    deleted = set()

    def unless_deleted(call):
        def maybe(*arguments, **named):
            caller = sys._getframe(1)
            line = caller.f_code.co_filename, caller.f_lineno
            lines.add(line)
            if line not in deleted:
                call(*arguments, **named)

        return maybe

    for owner, name in SYNC_CALLS:
        monkeypatch.setattr(owner, name, unless_deleted(getattr(owner, name)))
    assert not _reports_anything(launch)

    is_reported = {}
    for line in sorted(lines):
        deleted.add(line)
        is_reported[line] = _reports_anything(launch)
        deleted.clear()
    return is_reported
