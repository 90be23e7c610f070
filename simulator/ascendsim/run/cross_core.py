"""Cross-core flags. Each core has a counter for each id, which rises when its party has set it."""

from collections import defaultdict, deque
from typing import NamedTuple

from ascendsim.check.clocks import covers
from ascendsim.check.global_memory import GlobalChecker
from ascendsim.run.parties import CUBE_AND_VECTOR_CORES, CounterId, Parties, Party
from ascendsim.run.turns import few_cores
from ascendsim_isa.errors import KernelError
from ascendsim_isa.groups import Group, Pipe
from ascendsim_isa.machine import Unit
from ascendsim_isa.source import Site, short_location
from ascendsim_isa.tape import Place

_MOST_COUNT = 15
_LEFT_OVER = "what is left in a cross-core flag makes the next kernel pass its wait too early."


class _Set(NamedTuple):
    place: Place
    site: Site


class Rise(NamedTuple):
    """The sets that together raise some counters by one."""

    party: Party
    sets: tuple[Place, ...]
    site: Site


class Counters:
    """A block that follows another's tape does not appear here: it has that block's verdicts."""

    def __init__(self, group: Group, blocks: int) -> None:
        self.parties = Parties(group, blocks)
        self._group = group
        self._cores = blocks * group.size
        # By party, then by core: its sets that have not yet made a rise.
        self._pending: dict[Party, dict[int, deque[_Set]]] = {}
        self._set_counts: defaultdict[tuple[Party, int], int] = defaultdict(int)
        self._rises: defaultdict[CounterId, list[Rise]] = defaultdict(list)
        self._waits: defaultdict[CounterId, list[int]] = defaultdict(list)  # Positions.
        self._dropped: dict[int, str] = {}

    def note_dropped(self, event_id: int, core: str, unit: Unit, site: Site) -> None:
        """A set on a pipe that its core lacks. That is legal, but may explain a deadlock."""
        self._dropped[event_id] = (
            f". The set at {short_location(site)} is dropped on {core}, which has no {unit.name}"
        )

    def set(self, core: int, party: Party, place: Place, site: Site) -> None:
        pending = self._pending.setdefault(party, {})
        pending.setdefault(core, deque()).append(_Set(place, site))
        self._set_counts[party, core] += 1
        if len(pending) < len(party.setters):
            return
        places = []
        for setter in party.setters:
            places.append(pending[setter].popleft().place)
            if not pending[setter]:
                del pending[setter]
        rise = Rise(party, tuple(places), site)
        for counter in party.raised:
            self._rises[counter].append(rise)

    def is_up(self, counter: CounterId) -> bool:
        return len(self._rises[counter]) > len(self._waits[counter])

    def take(self, counter: CounterId, position: int) -> Rise:
        waits = self._waits[counter]
        waits.append(position)
        return self._rises[counter][len(waits) - 1]

    def awaits_other_blocks(self, counter: CounterId) -> bool:
        """Such a party raises the counters of its own cores, so this one must have set it."""
        return any(
            party.spans_blocks and counter.core in pending and counter in party.raised
            for party, pending in self._pending.items()
        )

    def describe(self, counter: CounterId) -> str:
        """Why a counter does not rise, for a deadlock."""
        text = self._missing_sets(counter) + self._dropped.get(counter.event_id, "")
        twin = counter._replace(is_for_one_peer=not counter.is_for_one_peer)
        if self.is_up(twin):
            mode = self._rises[twin][-1].party.flag.mode
            text += (
                f". That id has been set in mode {mode}, but mode 4 has counters of its own: wait "
                f"in mode {mode} too"
            )
        return text

    def _missing_sets(self, counter: CounterId) -> str:
        text = f"{len(self._rises[counter])} rises, {len(self._waits[counter]) + 1} waits"
        for party, pending in self._pending.items():
            if pending and counter in party.raised:
                missing = [setter for setter in party.setters if setter not in pending]
                absent = " (not launched)" if missing[-1] >= self._cores else ""
                verb = "do" if len(missing) > 1 or self._group.size == 1 else "does"
                return (
                    f"{text}; in mode {party.flag.mode}, {few_cores(self._group, missing)}{absent} "
                    f"{verb} not set it{self._counts(party)}"
                )
        party_within = self.parties.could_raise(counter)
        if party_within is None:
            return f"{text}; no core sets it again"
        flag = party_within.flag
        return (
            f"{text}; in mode {flag.mode} it rises when id {flag.event_id} is set by "
            f"{few_cores(self._group, list(party_within.setters))}{self._counts(party_within)}"
        )

    def _counts(self, party: Party) -> str:
        if party.spans_blocks:
            return ""
        counts = " and ".join(str(self._set_counts[party, core]) for core in party.setters)
        return f" ({counts} sets so far)"

    def require_orderly(self, checker: GlobalChecker) -> None:
        """In no legal order may a counter overflow, or hold rises of two modes at once."""
        for counter, rises in self._rises.items():
            block = counter.core // self._group.size
            for number, position in enumerate(self._waits[counter]):
                wait = checker.tracks[block].tape.instructions[position]
                place = Place(block, position)
                if number + 1 < len(rises):
                    heard = rises[number]
                    following = rises[number + 1]
                    is_other_mode = following.party.flag.mode != heard.party.flag.mode
                    if is_other_mode and not self._follows(following, place, wait.pipe, checker):
                        raise _two_modes(counter, heard, following)
                if number + _MOST_COUNT < len(rises):
                    one_too_many = rises[number + _MOST_COUNT]
                    if not self._follows(one_too_many, place, wait.pipe, checker):
                        raise _overflow(counter, one_too_many, wait.site)

    def _follows(self, rise: Rise, wait: Place, pipe: Pipe, checker: GlobalChecker) -> bool:
        # What a core issues after a wait of its scalar pipe comes after that wait, on any pipe.
        witnesses = self._group.seats[pipe.seat].pipes.values() if pipe.is_scalar else (pipe,)
        for place in rise.sets:
            stamp = checker.stamp_at(place)
            if any(covers(stamp, place.block, wait, witness) for witness in witnesses):
                return True
        return False

    def require_clear(self) -> None:
        """Counters and sets outlive the kernel."""
        for counter, rises in self._rises.items():
            waits = len(self._waits[counter])
            if len(rises) > waits:
                raise _left_up(counter, rises[waits], len(rises), waits)
        for party, pending in self._pending.items():
            for core, sets in pending.items():
                raise KernelError(
                    "sync",
                    "a cross-core flag is set more often on this core than on the others of its "
                    f"party{self._counts(party)}",
                    places=[("set", sets[0].site)],
                    rule=_LEFT_OVER,
                    fix="set it the same number of times on each of them, also on one with no "
                    "work.",
                    core=core,
                )


def _left_up(counter: CounterId, rise: Rise, rises: int, waits: int) -> KernelError:
    fix = "wait once for each set; a flag that frees a buffer needs a last wait after the loop."
    if rise.party.flag.mode < CUBE_AND_VECTOR_CORES:
        fix = (
            "in modes 0 and 1 the counter rises on every core that sets it: let each of them wait "
            "once for each set."
        )
    return KernelError(
        "sync",
        f"the counter of cross-core id {counter.event_id} is {rises - waits} when the kernel ends",
        places=[("set", rise.site)],
        details=[f"{rises} rises in mode {rise.party.flag.mode}, {waits} waits"],
        rule=_LEFT_OVER,
        fix=fix,
        core=counter.core,
    )


def _overflow(counter: CounterId, rise: Rise, wait: Site) -> KernelError:
    return KernelError(
        "sync",
        f"the counter of cross-core id {counter.event_id} could pass {_MOST_COUNT}",
        places=[("set", rise.site), ("wait", wait)],
        rule=f"a counter holds 0 to {_MOST_COUNT}, and nothing keeps these sets from running "
        "further ahead of the waits.",
        fix="make the pipe that sets wait for the pipe that waits, with a queue or a flag.",
        core=counter.core,
    )


def _two_modes(counter: CounterId, first: Rise, second: Rise) -> KernelError:
    first_mode = first.party.flag.mode
    second_mode = second.party.flag.mode
    return KernelError(
        "sync",
        f"cross-core id {counter.event_id} is set in mode {second_mode} while a set in mode "
        f"{first_mode} may be pending",
        places=[(f"mode {first_mode}", first.site), (f"mode {second_mode}", second.site)],
        rule="modes 0 to 2 share their counters, so a wait cannot tell which set it has heard.",
        fix="give each use an id of its own.",
        core=counter.core,
    )
