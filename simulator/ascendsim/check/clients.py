"""Which vector core an access is made for, where the cube core serves the Matmul calls of both.

Our server takes its two clients in turn, and its flags then seem to order them. A device serves
whichever comes first. So between two clients, only the kernel's own cross-core flags count.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from ascendsim_isa.instructions import CrossCoreFlag, Signal, Sync
from ascendsim_isa.machine import AIC
from ascendsim_isa.source import Site
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Tape


class Client(NamedTuple):
    """The stretch of a vector core's own instructions within which an access happens."""

    seat: int
    first: int
    last: int
    site: Site


class Clients:
    """For a finished tape. `served_ids` are the cross-core ids that carry requests and replies."""

    def __init__(self, tape: Tape, served_ids: Container[int]) -> None:
        self._tape = tape
        self._served_ids = served_ids
        # Each request, and the position of the server's wait for it.
        self._requests: list[Client] = []
        self._taken_at: list[int] = []
        # By seat and id, the positions of the kernel's own sets and waits.
        self._sets: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._waits: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        # By seat, its last set that the cube core heard before it became a server.
        self._told_the_cube_at: dict[int, int] = {}
        replies = []
        for position, sync in enumerate(tape.instructions):
            if not (isinstance(sync, Sync) and isinstance(sync.subject, CrossCoreFlag)):
                continue
            key = (sync.pipe.seat, sync.subject.event_id)
            if self._is_on_the_cube(position):
                self._note_what_the_cube_hears(position)
            elif sync.subject.event_id in served_ids:
                replies.append(position)
            elif isinstance(sync, Signal):
                self._sets[key].append(position)
            else:
                self._waits[key].append(position)
        for position in replies:
            self._note_reply(position)

    def client_at(self, position: int) -> Client | None:
        """None for the cube core's own work, before it serves."""
        if not self._is_on_the_cube(position):
            work = self._tape.instructions[position]
            return Client(work.pipe.seat, position, position, work.site)
        number = bisect_right(self._taken_at, position) - 1
        return self._requests[number] if number >= 0 else None

    def may_be_ordered(self, earlier: Client, later: Client) -> bool:
        """Whether `later` has waited for a flag that the other core set after `earlier`."""
        if earlier.seat == later.seat:
            return True
        if earlier.last < self._told_the_cube_at.get(earlier.seat, NO_CAUSE):
            return True  # The cube core may have passed that on.
        for (seat, flag_id), sets in self._sets.items():
            if seat == earlier.seat:
                waits = self._waits.get((later.seat, flag_id), [])
                if bisect_left(waits, later.first) > bisect_left(sets, earlier.last):
                    return True
        return False

    def _is_on_the_cube(self, position: int) -> bool:
        seat = self._tape.instructions[position].pipe.seat
        return self._tape.group.seats[seat].kind is AIC

    def _sets_heard_at(self, position: int) -> list[int]:
        """Those of this block. A signal hears none."""
        places = self._tape.remote_causes.get(position, ())
        return [place.position for place in places if place.block == OWN_BLOCK]

    def _note_what_the_cube_hears(self, position: int) -> None:
        is_taking = self._tape.instructions[position].pipe.is_scalar
        for set_at in self._sets_heard_at(position):
            signal = self._tape.instructions[set_at]
            assert isinstance(signal, Signal) and isinstance(signal.subject, CrossCoreFlag)
            seat = signal.pipe.seat
            if signal.subject.event_id not in self._served_ids:
                self._told_the_cube_at[seat] = set_at
            elif is_taking:
                never_answered = len(self._tape.instructions)
                self._requests.append(Client(seat, set_at, never_answered, signal.site))
                self._taken_at.append(position)

    def _note_reply(self, position: int) -> None:
        for set_at in self._sets_heard_at(position):
            number = bisect_right(self._taken_at, set_at) - 1
            self._requests[number] = self._requests[number]._replace(last=position)
