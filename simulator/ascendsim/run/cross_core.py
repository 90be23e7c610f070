"""Cross-core flags. Each core has a counter for each id, which rises when its party has set it."""

from collections import defaultdict, deque
from typing import NamedTuple

from ascendsim.check.clocks import covers
from ascendsim.check.global_memory import GlobalChecker
from ascendsim.run.turns import few
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import CrossCoreFlag
from ascendsim_isa.machine import CoreKind, Pipe, S
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Place

ALL_CORES = 0
ONE_AI_CORE = 1
IDS = 16
_MOST_COUNT = 15


class Rise(NamedTuple):
    """The sets that together raise the counters of their cores by one."""

    sets: tuple[Place, ...]
    site: Site


class Counters:
    def __init__(self, kind: CoreKind, cores: int) -> None:
        self._kind = kind
        self._cores = cores
        # By flag and party, then by core: its sets that have not yet made a rise.
        self._sets: dict[tuple[CrossCoreFlag, range], dict[int, deque[Place]]] = {}
        self._sites: dict[Place, Site] = {}
        # By core and id.
        self._rises: defaultdict[tuple[int, int], deque[Rise]] = defaultdict(deque)
        self._history: defaultdict[tuple[int, int], list[Rise]] = defaultdict(list)
        self._waits: defaultdict[tuple[int, int], list[int]] = defaultdict(list)  # Positions.

    def party(self, core: int, mode: int) -> range:
        if mode == ALL_CORES:
            return range(self._cores)
        first = core - core % self._kind.per_ai_core
        return range(first, first + self._kind.per_ai_core)

    def set(self, flag: CrossCoreFlag, place: Place, site: Site) -> None:
        party = self.party(place.core, flag.mode)
        pending = self._sets.setdefault((flag, party), {})
        pending.setdefault(place.core, deque()).append(place)
        self._sites[place] = site
        if len(pending) < len(party):
            return
        sets = tuple(pending[core].popleft() for core in party)
        for own in sets:
            counter = (own.core, flag.event_id)
            rise = Rise(sets, self._sites.pop(own))
            self._rises[counter].append(rise)
            self._history[counter].append(rise)
            if not pending[own.core]:
                del pending[own.core]

    def is_up(self, core: int, event_id: int) -> bool:
        return bool(self._rises[core, event_id])

    def take(self, event_id: int, wait: Place) -> tuple[Place, ...]:
        self._waits[wait.core, event_id].append(wait.position)
        return self._rises[wait.core, event_id].popleft().sets

    def describe(self, core: int, event_id: int) -> str:
        """Why a counter does not rise, for a deadlock."""
        rises = len(self._history[core, event_id])
        text = f"{rises} rises, {len(self._waits[core, event_id]) + 1} waits"
        for (flag, party), pending in self._sets.items():
            if flag.event_id == event_id and core in party and pending:
                missing = [other for other in party if other not in pending]
                absent = " (not launched)" if missing[-1] >= self._cores else ""
                return f"{text}; in mode {flag.mode}, cores {few(missing)}{absent} do not set it"
        return f"{text}; no core sets it again"

    def require_no_overflow(self, checker: GlobalChecker) -> None:
        """A rise that could be the 16th outstanding one must follow the wait that makes room."""
        for (core, event_id), rises in self._history.items():
            instructions = checker.tracks[core].tape.instructions
            for rise, wait in zip(rises[_MOST_COUNT:], self._waits[core, event_id], strict=False):
                if not _follows(rise, Place(core, wait), instructions[wait].pipe, checker):
                    raise KernelError(
                        "sync",
                        f"the counter of cross-core id {event_id} could pass {_MOST_COUNT}",
                        places=[("set", rise.site), ("wait", instructions[wait].site)],
                        rule=f"a counter holds 0 to {_MOST_COUNT}, and nothing keeps these sets "
                        "from running further ahead of the waits.",
                        fix="make the pipe that sets wait for the pipe that waits, with a queue or "
                        "a flag.",
                        core=core,
                    )

    def require_clear(self) -> None:
        """Counters and sets outlive the kernel."""
        rule = "what is left in a cross-core flag makes the next kernel pass its wait too early."
        for (core, event_id), rises in self._rises.items():
            if rises:
                raise KernelError(
                    "sync",
                    f"the counter of cross-core id {event_id} is {len(rises)} when the kernel ends",
                    places=[("set", rises[0].site)],
                    rule=rule,
                    fix="in modes 0 and 1 the counter rises on every core that sets it: let each "
                    "of them wait once for each set.",
                    core=core,
                )
        for place, site in self._sites.items():
            raise KernelError(
                "sync",
                "a cross-core flag is set more often on this core than on the others of its party",
                places=[("set", site)],
                rule=rule,
                fix="set it the same number of times on each of them, also on one with no work.",
                core=place.core,
            )


def _follows(rise: Rise, wait: Place, pipe: Pipe, checker: GlobalChecker) -> bool:
    for place in rise.sets:
        is_issued_later = place.core == wait.core and place.position > wait.position
        if pipe is S and is_issued_later:
            return True
        if covers(checker.stamp_at(place), place.core, wait, pipe):
            return True
    return False
