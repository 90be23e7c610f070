"""Who must set a cross-core flag, in each mode, and whose counters rise when all of them have."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ascendsim_isa.groups import Group
from ascendsim_isa.instructions import CrossCoreFlag
from ascendsim_isa.machine import AIC, AIV

ALL_OF_A_KIND = 0
BOTH_VECTOR_CORES = 1
CUBE_AND_VECTOR_CORES = 2
ONE_PEER = 4
MODES = (ALL_OF_A_KIND, BOTH_VECTOR_CORES, CUBE_AND_VECTOR_CORES, ONE_PEER)
IDS = 16


class CounterId(NamedTuple):
    """Modes 0 to 2 share a core's counters. Mode 4 has its own."""

    core: int
    event_id: int
    is_for_one_peer: bool


def counter_of(core: int, flag: CrossCoreFlag) -> CounterId:
    return CounterId(core, flag.event_id, flag.mode == ONE_PEER)


@dataclass(frozen=True, eq=False)
class Party:
    flag: CrossCoreFlag  # As its setters name it.
    setters: tuple[int, ...]
    raised: tuple[CounterId, ...]
    spans_blocks: bool


class Parties:
    def __init__(self, group: Group, blocks: int) -> None:
        self._group = group
        self._blocks = blocks
        self._known: dict[tuple[int, CrossCoreFlag], Party] = {}

    def of_set(self, core: int, flag: CrossCoreFlag) -> Party:
        if (core, flag) not in self._known:
            party = self._party(core, flag)
            for setter in party.setters:
                self._known[setter, flag] = party
        return self._known[core, flag]

    def _party(self, core: int, flag: CrossCoreFlag) -> Party:
        group = self._group
        block, seat = divmod(core, group.size)
        kind = group.seats[seat].kind
        if flag.mode == ONE_PEER:
            return Party(flag, (core,), (self._peer(block, seat, flag.event_id),), False)
        blocks = range(block, block + 1)
        spans_blocks = False
        if flag.mode == ALL_OF_A_KIND:
            blocks = range(self._blocks)
            spans_blocks = True
        elif flag.mode == BOTH_VECTOR_CORES and group.blocks_per_ai_core > 1:
            first = block - block % group.blocks_per_ai_core
            blocks = range(first, first + group.blocks_per_ai_core)
            spans_blocks = True
        setters = []
        for their_block in blocks:
            for their_seat in group.seats_of(kind):
                setters.append(group.core_number(their_block, their_seat.index))
        hearers = setters
        if flag.mode == CUBE_AND_VECTOR_CORES:
            others = [other for other in group.seats if other.kind is not kind]
            hearers = [group.core_number(block, other.index) for other in others]
        raised = tuple(counter_of(hearer, flag) for hearer in hearers)
        return Party(flag, tuple(setters), raised, spans_blocks)

    def _peer(self, block: int, seat: int, event_id: int) -> CounterId:
        """The cube core knows the ids of its second vector core by 16 more."""
        group = self._group
        own = group.seats[seat]
        if own.kind is AIC:
            sub_block, peer_id = divmod(event_id, IDS)
            peer = group.seats_of(AIV)[sub_block]
        else:
            peer_id = event_id + IDS * own.sub_block
            (peer,) = group.seats_of(AIC)
        return CounterId(group.core_number(block, peer.index), peer_id, True)

    def could_raise(self, counter: CounterId) -> Party | None:
        """The party within its block that raises a counter, if the block has two kinds of core."""
        group = self._group
        block, seat = divmod(counter.core, group.size)
        others = [other for other in group.seats if other.kind is not group.seats[seat].kind]
        if counter.is_for_one_peer:
            peer = self._peer(block, seat, counter.event_id)
            return self.of_set(peer.core, CrossCoreFlag(peer.event_id, ONE_PEER))
        if not others:
            return None
        flag = CrossCoreFlag(counter.event_id, CUBE_AND_VECTOR_CORES)
        return self.of_set(group.core_number(block, others[0].index), flag)


class Tally:
    """The counters as they would be if each call acted as it was issued.

    It only decides whose turn it is: a core gives way until the set that it waits for is issued.
    """

    def __init__(self) -> None:
        self._sets: dict[Party, Counter[int]] = {}
        self._levels: defaultdict[CounterId, int] = defaultdict(int)

    def set(self, core: int, party: Party) -> None:
        if len(party.setters) > 1:
            sets = self._sets.setdefault(party, Counter())
            sets[core] += 1
            if len(sets) < len(party.setters):
                return
            self._sets[party] = sets - Counter(party.setters)
        for counter in party.raised:
            self._levels[counter] += 1

    def is_up(self, counter: CounterId) -> bool:
        return self._levels[counter] > 0

    def take(self, counter: CounterId) -> None:
        self._levels[counter] -= 1
