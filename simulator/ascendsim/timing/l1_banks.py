"""Which loads from L1 meet a copy from GM in their bank.

Each half of L1 is a bank, which does one read or one write in a cycle. A load and a copy are taken
to meet if they use the same half and no chain of flags puts one of them before the other. That
follows from the tape alone, so it is the same for every block, whatever the memory system does.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ascendsim.device import Device
from ascendsim_isa.instructions import Kind, Work
from ascendsim_isa.machine import AIC, L1, Role
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Tape


class _Done(NamedTuple):
    """How many of the core's copies and loads are known to be complete, at some place of a pipe."""

    copies: int = 0
    loads: int = 0

    def joined_with(self, other: "_Done") -> "_Done":
        return _Done(max(self.copies, other.copies), max(self.loads, other.loads))


_NOTHING = _Done()
_Shares = dict[Work, float]
# A tape is planned again for each piece of advice. Its shares are kept by the size of L1.
_KNOWN: WeakKeyDictionary[Tape, dict[int, _Shares]] = WeakKeyDictionary()


def disturbed_shares(tape: Tape, device: Device) -> _Shares:
    """For each load of a finished tape, the share of its repeats that meet a copy, if any do."""
    if not tape.group.seats_of(AIC):
        return {}
    known = _KNOWN.setdefault(tape, {})
    if device.l1_bytes not in known:
        known[device.l1_bytes] = _find_shares(tape, device)
    return known[device.l1_bytes]


def _find_shares(tape: Tape, device: Device) -> _Shares:
    copies, loads = _copies_and_loads(tape)
    l1 = tape.group.address_space(device).ranges[0][L1]
    halves = {work: _halves_of(work, l1) for work in {work for work, _ in copies + loads}}
    copies_into: defaultdict[int, list[int]] = defaultdict(list)
    for number, (copy, _) in enumerate(copies):
        for half in halves[copy]:
            copies_into[half].append(number)
    loads_before = [done.loads for _, done in copies]

    disturbed: Counter[Work] = Counter()
    for number, (load, done) in enumerate(loads):
        # The copies from `done.copies` up to this one are neither before the load nor after it.
        first_after = bisect_right(loads_before, number)
        for half in halves[load]:
            numbers = copies_into[half]
            if bisect_left(numbers, done.copies) < bisect_left(numbers, first_after):
                disturbed[load] += 1
                break
    repeats = Counter(load for load, _ in loads)
    return {load: count / repeats[load] for load, count in disturbed.items()}


def _halves_of(work: Work, l1: range) -> set[int]:
    half_bytes = len(l1) // 2
    halves = set()
    for touch in work.touches:
        if touch.buffer.memory is L1:
            halves.add((touch.footprint.start - l1.start) // half_bytes)
            halves.add((touch.footprint.end - 1 - l1.start) // half_bytes)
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
