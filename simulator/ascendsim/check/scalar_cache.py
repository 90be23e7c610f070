"""The scalar unit's data cache: write-back, one per core, and coherent with nothing."""

from collections.abc import Iterator

from ascendsim.check.global_memory import GmAccess
from ascendsim_isa.dtypes import SCALAR_LINE_BYTES
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import GmArray, S
from ascendsim_isa.source import Site

_FLUSH = "asc.data_cache_clean_and_invalid"
_RULE = f"scalar access to GM goes through a per-core cache of {SCALAR_LINE_BYTES}-byte lines."


class ScalarCaches:
    def __init__(self) -> None:
        self.in_use = False
        # By line: the cores that hold it, and each core's stores that have made it dirty.
        self._cached: dict[int, set[int]] = {}
        self._dirty: dict[int, dict[int, list[GmAccess]]] = {}
        self._stale: dict[tuple[int, int], list[GmAccess]] = {}
        self._stored: dict[int, GmAccess] = {}  # Since the cores last met, flushed or not.
        self._inherited: set[int] = set()  # Those of them that were only flushed since.
        self._lines_of: dict[int, set[int]] = {}
        self._regions: set[int] = set()

    def end_epoch(self, log: list[GmAccess]) -> None:
        """Until they meet, cores run in no order: a write may follow any other core's fetch."""
        stored, self._stored = self._stored, {}
        passed, self._inherited = self._inherited, set()  # Lines whose store the log has reached.
        for write in log if self.in_use else ():
            if not write.writes or write.array.region not in self._regions:
                continue
            for line, _, _ in _lines(write):
                if (store := stored.get(line)) is write:
                    passed.add(line)
                elif store and (
                    store.core != write.core or not (line in passed or store.follows(write))
                ):
                    raise _shared_line(write, store, line)
                for core in self._cached.get(line, set()) - {write.core}:
                    self._outdate(line, core, write)

    def _outdate(self, line: int, core: int, write: GmAccess) -> None:
        if stores := self._dirty.get(line, {}).get(core):
            raise _shared_line(stores[0], write, line)
        self._stale.setdefault((line, core), []).append(write)

    def flush(self, core: int, array: GmArray | None, offset: int) -> None:
        mine = self._lines_of.get(core, set())
        lines = mine & {(array.address + offset) // SCALAR_LINE_BYTES} if array else set(mine)
        mine -= lines
        for line in lines:
            self._cached[line].remove(core)
            if (stores := self._dirty.get(line, {}).pop(core, None)) and line not in self._stored:
                self._stored[line] = stores[0]
                self._inherited.add(line)
            self._stale.pop((line, core), None)

    def note(self, access: GmAccess) -> None:
        scalar = access.instruction.pipe == S
        if scalar:
            self.in_use = True
            self._regions.add(access.array.region)
        elif access.array.region not in self._regions or not (access.writes or self._dirty):
            return
        for line, start, end in _lines(access):
            if scalar:
                self._scalar(access, line)
            if line in self._cached:
                self._seen_by_others(access, line, start, end)

    def _scalar(self, access: GmAccess, line: int) -> None:
        core = access.core
        if access.writes:
            rivals = [stores[0] for stores in self._dirty.get(line, {}).values()]
            for other in (*rivals, self._stored.setdefault(line, access)):
                if other.core != core:
                    raise _shared_line(other, access, line)
            if missed := self._stale.get((line, core)):
                raise _shared_line(missed[0], access, line)
            self._dirty.setdefault(line, {}).setdefault(core, []).append(access)
        else:
            for write in self._stale.get((line, core), ()):
                if _overlap(write, access.start, access.start + access.length):
                    problem = "may come from a cache line fetched before the write"
                    raise _incoherent(write, access, problem, "before the read")
        self._cached.setdefault(line, set()).add(core)
        self._lines_of.setdefault(core, set()).add(line)

    def _seen_by_others(self, access: GmAccess, line: int, start: int, end: int) -> None:
        own = access.core if access.instruction.pipe == S else None
        for core, stores in self._dirty.get(line, {}).items():
            for store in stores if core != own else ():
                if _overlap(store, start, end):
                    problem = "may still be in the scalar cache"
                    raise _incoherent(store, access, problem, "after the store")
        if access.writes and own is None and access.core in self._cached[line]:
            self._outdate(line, access.core, access)


def _lines(access: GmAccess) -> Iterator[tuple[int, int, int]]:
    """Each line that the access touches, with the run that does."""
    for start, end in access.runs():
        for line in range(start // SCALAR_LINE_BYTES, (end - 1) // SCALAR_LINE_BYTES + 1):
            yield line, start, end


def _overlap(access: GmAccess, start: int, end: int) -> bool:
    return any(low < end and start < high for low, high in access.runs())


def _places(earlier: GmAccess, later: GmAccess) -> list[tuple[str, Site]]:
    return [
        (f"core {x.core} {'writes' if x.writes else 'reads'}", x.instruction.site)
        for x in (earlier, later)
    ]


def _shared_line(earlier: GmAccess, later: GmAccess, line: int) -> KernelError:
    start = line * SCALAR_LINE_BYTES - later.array.address
    alone = earlier.core == later.core
    who = "a copy and a scalar store" if alone else f"cores {earlier.core} and {later.core}"
    whose = "the cores' values" if not alone else "them"
    return KernelError(
        "race",
        f"{who} write one cache line, {byte_range(start, start + SCALAR_LINE_BYTES)} of "
        f"{later.array.name}; a scalar cache writes the whole line back, over the other's bytes",
        places=_places(earlier, later),
        rule=_RULE,
        fix=f"space {whose} {SCALAR_LINE_BYTES} bytes apart, or write them with data_copy_pad.",
    )


def _incoherent(write: GmAccess, later: GmAccess, problem: str, when: str) -> KernelError:
    scalar = write if "store" in when else later
    start = scalar.start - scalar.array.address
    return KernelError(
        "race",
        f"{byte_range(start, start + scalar.length)} of {scalar.array.name} {problem}",
        places=_places(write, later),
        rule=_RULE,
        fix=f"call {_FLUSH} {when}, and use sync_all between cores.",
    )
