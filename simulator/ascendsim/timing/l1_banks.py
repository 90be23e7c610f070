"""For how much of its time a load from L1 shares its bank with a copy from GM.

Each half of L1 is a bank, which does one read or one write in a cycle. A load can meet a copy if
they use the same half, and no chain of flags puts one of them before the other. It is then taken to
do so for the share of the core's time in which copies write that half. All this follows from the
tape alone, so it is the same for every block, whatever the memory system does.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ascendsim.device import Device
from ascendsim.timing import cube
from ascendsim_isa.cube.moves import Move
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import Kind, Work
from ascendsim_isa.machine import AIC, L1, Role
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Tape


class _Done(NamedTuple):
    """How many of the core's copies and loads are known to be complete, at some place of a pipe."""

    copies: int = 0
    loads: int = 0

    def joined_with(self, other: "_Done") -> "_Done":
        return _Done(max(self.copies, other.copies), max(self.loads, other.loads))


class _Usage(NamedTuple):
    """How a tape uses L1. Of the device, only the size of L1 bears on it."""

    calls: Counter[Work]  # Of the cube core's copies, loads and products.
    written_bytes: list[float]  # By half.
    exposed: Counter[tuple[Move, int]]  # How many calls of a load can meet a copy, in each half.


_NOTHING = _Done()
_STEADY_ROLES = (Role.LOAD, Role.FEED, Role.CUBE)
# A tape is planned again for each piece of advice. Its usage is kept by the size of L1.
_KNOWN: WeakKeyDictionary[Tape, dict[int, _Usage]] = WeakKeyDictionary()


def disturbed_shares(tape: Tape, device: Device) -> dict[Work, float]:
    """For each load of a finished tape that meets copies, the share of its time with them."""
    if not tape.group.seats_of(AIC):
        return {}
    l1 = tape.group.address_space(device).ranges[0][L1]
    known = _KNOWN.setdefault(tape, {})
    if device.l1_bytes not in known:
        known[device.l1_bytes] = _usage_of(tape, l1)
    calls, written_bytes, exposed = known[device.l1_bytes]
    least_cycles = _busiest_pipe_cycles(calls, device)

    shares: defaultdict[Work, float] = defaultdict(float)
    for (load, half), exposed_calls in exposed.items():
        writing_cycles = written_bytes[half] / device.cube_dma_bytes_per_cycle
        chance = exposed_calls / calls[load] * min(1.0, writing_cycles / least_cycles)
        cycles = cube.feed_cycles(load, device)
        for pair, pair_cycles in zip(load.pairs, cycles, strict=True):
            if pair_cycles and _half_of(pair.source.start, l1) == half:
                shares[load] += chance * pair_cycles / sum(cycles)
    return dict(shares)


def _busiest_pipe_cycles(calls: Counter[Work], device: Device) -> float:
    """It stands for the time that the core takes, which is not yet known."""
    cycles: defaultdict[Pipe, float] = defaultdict(float)
    for work, count in calls.items():
        cycles_each, _ = cube.work_cycles(work, device)
        cycles[work.pipe] += count * cycles_each
    return max(cycles.values(), default=0.0)


def _usage_of(tape: Tape, l1: range) -> _Usage:
    (seat,) = tape.group.seats_of(AIC)
    pipes = [pipe for unit, pipe in seat.pipes.items() if unit.role in _STEADY_ROLES]
    calls: Counter[Work] = Counter()
    for instruction, count in Counter(tape.instructions).items():
        if isinstance(instruction, Work) and instruction.pipe in pipes:
            calls[instruction] = count
    halves = {work: _halves_of(work, l1) for work in calls}

    copies, loads = _copies_and_loads(tape)
    copies_into: tuple[list[int], list[int]] = ([], [])
    written_bytes = [0.0, 0.0]
    for number, (copy, _) in enumerate(copies):
        for half in halves[copy]:
            copies_into[half].append(number)
    for copy in {copy for copy, _ in copies}:
        for half in halves[copy]:
            written_bytes[half] += calls[copy] * copy.moved_bytes / len(halves[copy])
    loads_before = [done.loads for _, done in copies]

    exposed: Counter[tuple[Move, int]] = Counter()
    for number, (load, done) in enumerate(loads):
        # The copies from `done.copies` up to this one are neither before the load nor after it.
        first_after = bisect_right(loads_before, number)
        for half in halves[load]:
            numbers = copies_into[half]
            if bisect_left(numbers, done.copies) < bisect_left(numbers, first_after):
                assert isinstance(load, Move)
                exposed[load, half] += 1
    return _Usage(calls, written_bytes, exposed)


def _half_of(address: int, l1: range) -> int:
    return 2 * (address - l1.start) // len(l1)


def _halves_of(work: Work, l1: range) -> set[int]:
    halves = set()
    for touch in work.touches:
        if touch.buffer.memory is L1:
            halves.add(_half_of(touch.footprint.start, l1))
            halves.add(_half_of(touch.footprint.end - 1, l1))
    return halves


def _copies_and_loads(tape: Tape) -> tuple[list[tuple[Work, _Done]], list[tuple[Work, _Done]]]:
    """The work of the cube core's MTE2 and of its MTE1, each with what is complete before it."""
    (seat,) = tape.group.seats_of(AIC)
    by_role = {unit.role: pipe for unit, pipe in seat.pipes.items()}
    mte2 = by_role[Role.LOAD]
    mte1 = by_role[Role.FEED]
    copies: list[tuple[Work, _Done]] = []
    loads: list[tuple[Work, _Done]] = []
    done_on = dict.fromkeys(tape.group.pipes, _NOTHING)
    done_at_signal: dict[int, _Done] = {}

    for position, instruction in enumerate(tape.instructions):
        pipe = instruction.pipe
        done = done_on[pipe]
        if isinstance(instruction, Work):
            if pipe is mte2:
                copies.append((instruction, done))
            elif pipe is mte1:
                loads.append((instruction, done))
        elif instruction.kind is Kind.SIGNAL:
            if pipe is mte2:
                done = _Done(len(copies), done.loads)
            elif pipe is mte1:
                done = _Done(done.copies, len(loads))
            done_at_signal[position] = done
        else:
            for signal in _signals_awaited(tape, position):
                done = done.joined_with(done_at_signal.get(signal, _NOTHING))
            done_on[pipe] = done
            if pipe.is_scalar:  # It issues nothing until it has heard.
                for other in tape.group.seats[pipe.seat].pipes.values():
                    done_on[other] = done_on[other].joined_with(done)
    return copies, loads


def _signals_awaited(tape: Tape, position: int) -> list[int]:
    if tape.causes[position] != NO_CAUSE:
        return [tape.causes[position]]
    places = tape.remote_causes.get(position, ())
    return [place.position for place in places if place.block == OWN_BLOCK]
