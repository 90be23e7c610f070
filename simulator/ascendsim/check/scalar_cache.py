"""The scalar unit's data cache: write-back, one per core, and coherent with nothing."""

from ascendsim.check.global_memory import GmAccess
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import GmArray, S
from ascendsim_isa.source import Site

LINE_BYTES = 64
_FLUSH = "asc.data_cache_clean_and_invalid"
_RULE = f"scalar access to GM goes through a per-core cache of {LINE_BYTES}-byte lines."


class ScalarCaches:
    def __init__(self) -> None:
        self.in_use = False
        # By line, then by core: the access that fetched it, and the store that made it dirty.
        self._cached: dict[int, dict[int, GmAccess]] = {}
        self._dirty: dict[int, dict[int, list[GmAccess]]] = {}
        self._stale: dict[tuple[int, int], list[GmAccess]] = {}
        self._stored: dict[int, GmAccess] = {}  # Since the cores last met, flushed or not.
        self._lines_of: dict[int, set[int]] = {}
        self._regions: set[int] = set()

    def end_epoch(self) -> None:
        self._stored.clear()

    def flush(self, core: int, array: GmArray | None, offset: int) -> None:
        mine = self._lines_of.get(core, set())
        lines = mine & {(array.address + offset) // LINE_BYTES} if array else set(mine)
        mine -= lines
        for line in lines:
            self._cached[line].pop(core)
            self._dirty.get(line, {}).pop(core, None)
            self._stale.pop((line, core), None)

    def note(self, access: GmAccess) -> None:
        scalar = access.instruction.pipe == S
        if scalar:
            self.in_use = True
            self._regions.add(access.array.region)
        elif access.array.region not in self._regions or not (access.writes or self._dirty):
            return
        for start, end in access.runs():
            for line in range(start // LINE_BYTES, (end - 1) // LINE_BYTES + 1):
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
            self._dirty.setdefault(line, {}).setdefault(core, []).append(access)
        else:
            for write in self._stale.get((line, core), ()):
                if _overlap(write, access.start, access.start + access.length):
                    problem = "may come from a cache line fetched before the write"
                    raise _incoherent(write, access, problem, "before the read")
        self._cached.setdefault(line, {}).setdefault(core, access)
        self._lines_of.setdefault(core, set()).add(line)

    def _seen_by_others(self, access: GmAccess, line: int, start: int, end: int) -> None:
        own = access.core if access.instruction.pipe == S else None
        for core, stores in self._dirty.get(line, {}).items():
            for store in stores if core != own else ():
                if _overlap(store, start, end):
                    problem = "may still be in the scalar cache"
                    raise _incoherent(store, access, problem, "after the store")
        if access.writes:
            for core in self._cached[line].keys() - {own}:
                self._stale.setdefault((line, core), []).append(access)


def _overlap(access: GmAccess, start: int, end: int) -> bool:
    return any(low < end and start < high for low, high in access.runs())


def _places(earlier: GmAccess, later: GmAccess) -> list[tuple[str, Site]]:
    return [
        (f"core {x.core} {'writes' if x.writes else 'reads'}", x.instruction.site)
        for x in (earlier, later)
    ]


def _shared_line(earlier: GmAccess, later: GmAccess, line: int) -> KernelError:
    start = line * LINE_BYTES - later.array.address
    return KernelError(
        "race",
        f"cores {earlier.core} and {later.core} write one cache line, "
        f"{byte_range(start, start + LINE_BYTES)} of {later.array.name}, through their scalar "
        "caches; one whole line overwrites the other, even where the bytes differ",
        places=_places(earlier, later),
        rule=_RULE,
        fix=f"space the cores' values {LINE_BYTES} bytes apart, or write them with data_copy_pad.",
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
