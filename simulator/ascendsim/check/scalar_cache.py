"""The scalar unit's data cache: write-back, one per core, and coherent with nothing."""

from collections.abc import Iterable, Iterator

from ascendsim.check.gm_log import GmAccess
from ascendsim.check.messages import places_of, two_cores
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import SCALAR_LINE_BYTES
from ascendsim_isa.places import GmArray
from ascendsim_isa.tape import Place

_LINES_TO_A_PAGE = 64
_FLUSH = "asc.data_cache_clean_and_invalid"
_RULE = f"scalar access to GM goes through a per-core cache of {SCALAR_LINE_BYTES}-byte lines."


class ScalarCaches:
    def __init__(self) -> None:
        self.regions: set[int] = set()  # Of GM, that some core accesses with scalars.
        # By line: the cores that hold it, with the access that fetched it; and each core's stores
        # that have made it dirty.
        self._cached: dict[int, dict[int, GmAccess]] = {}
        self._dirty: dict[int, dict[int, list[GmAccess]]] = {}
        # By line and core: the writes that have reached GM since the core fetched the line.
        self._stale: dict[tuple[int, int], list[GmAccess]] = {}
        self._lines_of: dict[int, set[int]] = {}  # By core, the lines that it holds.
        self._start_epoch()

    def _start_epoch(self) -> None:
        # By line, the first store since the cores last met, and the access that fetched its line.
        self._stored: dict[int, tuple[GmAccess, GmAccess]] = {}
        self._inherited: set[int] = set()  # Lines of an earlier store, only flushed since.
        self._flushes: dict[Place, Place] = {}  # For a store, the flush that wrote it back.
        self._written_back: dict[int, list[GmAccess]] = {}  # By line.
        self._heard_of: dict[int, list[GmAccess]] = {}  # By page, writes before cross-core sets.

    def end_epoch(self, writes: Iterable[GmAccess]) -> None:
        """Unless a flag orders them, a write may follow any other core's fetch."""
        passed = self._inherited  # Lines whose store `writes` has reached.
        for write in writes:
            for line, _, _ in _lines(write):
                if line in self._stored:
                    self._require_apart(write, line, passed)
                for core, fetch in self._cached.get(line, {}).items():
                    if core != write.core and not self._sees(fetch, write):
                        self._outdate(line, core, write)
        self._start_epoch()

    def _require_apart(self, write: GmAccess, line: int, passed: set[int]) -> None:
        """A line that was stored to is written back whole, over whatever came since its fetch."""
        store, fetch = self._stored[line]
        if store.place == write.place:
            passed.add(line)
        elif store.core != write.core:
            if not (self._sees(write, store) or self._sees(fetch, write)):
                raise _shared_line(write, store, line)
        elif not (line in passed or store.follows(write)):
            raise _shared_line(write, store, line)

    def _sees(self, access: GmAccess, write: GmAccess) -> bool:
        """Whether another core's write is known to be in GM before this access."""
        if not write.is_scalar:
            return access.follows(write)
        flush = self._flushes.get(write.place)
        return flush is not None and access.knows(flush, write.instruction.pipe)

    def _outdate(self, line: int, core: int, write: GmAccess) -> None:
        stores = self._dirty.get(line, {}).get(core)
        if stores:
            raise _shared_line(stores[0], write, line)
        self._stale.setdefault((line, core), []).append(write)

    def flush(self, core: int, place: Place, array: GmArray | None, offset: int) -> None:
        mine = self._lines_of.get(core, set())
        if array is None:  # The whole cache.
            lines = set(mine)
        else:
            lines = mine & {(array.address + offset) // SCALAR_LINE_BYTES}
        mine -= lines
        for line in lines:
            fetch = self._cached[line].pop(core)
            stores = self._dirty.get(line, {}).pop(core, [])
            if stores and line not in self._stored:
                self._stored[line] = stores[0], fetch
                self._inherited.add(line)
            for store in stores:
                self._flushes[store.place] = place
                self._written_back.setdefault(line, []).append(store)
            self._stale.pop((line, core), None)

    def hear_of(self, writes: Iterable[GmAccess]) -> None:
        for write in writes:
            for page in {line // _LINES_TO_A_PAGE for line, _, _ in _lines(write)}:
                self._heard_of.setdefault(page, []).append(write)

    def note(self, access: GmAccess) -> None:
        scalar = access.is_scalar
        if not (scalar or access.writes or self._dirty):
            return
        for line, start, end in _lines(access):
            if scalar:
                self._scalar(access, line)
            if line in self._cached:
                self._seen_by_others(access, line, start, end)

    def _scalar(self, access: GmAccess, line: int) -> None:
        core = access.core
        fetch = self._cached.setdefault(line, {}).setdefault(core, access)
        self._lines_of.setdefault(core, set()).add(line)
        missed = self._stale.get((line, core), []) + self._missed_since(fetch, access, line)
        if not access.writes:
            for write in missed:
                if write.touches(access.start, access.start + access.length):
                    problem = "may come from a cache line fetched before the write"
                    raise _incoherent(write, access, access, problem, "before the read")
            return
        rivals = [stores[0] for stores in self._dirty.get(line, {}).values()]
        first_store, _ = self._stored.setdefault(line, (access, fetch))
        for other in (*rivals, first_store, *self._written_back.get(line, ())[-1:]):
            if other.core != core and not self._sees(fetch, other):
                raise _shared_line(other, access, line)
        if missed:
            raise _shared_line(missed[0], access, line)
        self._dirty.setdefault(line, {}).setdefault(core, []).append(access)

    def _missed_since(self, fetch: GmAccess, access: GmAccess, line: int) -> list[GmAccess]:
        """Other cores' writes to the line that a flag puts before the access, but not the fetch."""
        if fetch is access or not access.has_heard_of_others:
            return []
        start = line * SCALAR_LINE_BYTES
        return [
            write
            for write in self._heard_of.get(line // _LINES_TO_A_PAGE, ())
            if write.core != access.core
            and self._sees(access, write)
            and not self._sees(fetch, write)
            and write.touches(start, start + SCALAR_LINE_BYTES)
        ]

    def _seen_by_others(self, access: GmAccess, line: int, start: int, end: int) -> None:
        own = access.core if access.is_scalar else None
        unflushed = []
        for core, stores in self._dirty.get(line, {}).items():
            if core != own:
                unflushed += stores
        if access.has_heard_of_others:
            for store in self._written_back.get(line, ()):
                is_late = access.follows(store) and not self._sees(access, store)
                if is_late and store.core != access.core:
                    unflushed.append(store)
        for store in unflushed:
            if store.touches(start, end):
                problem = "may still be in the scalar cache"
                raise _incoherent(store, access, store, problem, "after the store")
        if access.writes and own is None and access.core in self._cached[line]:
            self._outdate(line, access.core, access)


def _lines(access: GmAccess) -> Iterator[tuple[int, int, int]]:
    """Each line that the access touches, with the run that does."""
    for start, end in access.runs():
        for line in range(start // SCALAR_LINE_BYTES, (end - 1) // SCALAR_LINE_BYTES + 1):
            yield line, start, end


def _shared_line(earlier: GmAccess, later: GmAccess, line: int) -> KernelError:
    start = line * SCALAR_LINE_BYTES - later.array.address
    alone = earlier.core == later.core
    who = "a copy and a scalar store" if alone else two_cores(earlier, later)
    whose = "them" if alone else "the cores' values"
    return KernelError(
        "race",
        f"{who} write one cache line, {byte_range(start, start + SCALAR_LINE_BYTES)} of "
        f"{later.array.name}; a scalar cache writes the whole line back, over the other's bytes",
        places=places_of(earlier, later),
        rule=_RULE,
        fix=f"space {whose} {SCALAR_LINE_BYTES} bytes apart, or write them with data_copy_pad.",
    )


def _incoherent(
    write: GmAccess, later: GmAccess, scalar: GmAccess, problem: str, when: str
) -> KernelError:
    start = scalar.start - scalar.array.address
    return KernelError(
        "race",
        f"{byte_range(start, start + scalar.length)} of {scalar.array.name} {problem}",
        places=places_of(write, later),
        rule=_RULE,
        fix=f"call {_FLUSH} {when}, and use sync_all between cores.",
    )
