"""A search as a page, and in a notebook: the winner, a heat map, the front and the ranking."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from markupsafe import Markup

from ascendsim.explore.candidate import Candidate, memory_use
from ascendsim.report.page.markup import document, fragment, render
from ascendsim.report.page.scales import Scale
from ascendsim.report.page.words import BOTTLENECKS
from ascendsim.report.text import one_line
from ascendsim.toolkit.operators import Parameters

_ROWS_IN_A_NOTEBOOK = 10
_MOST_HEAT_COLUMNS = 10  # They fit a narrow window.
_MOST_HEAT_ROWS = 24
_BITS = {True: "same", False: "differ", None: "unchecked"}


class Search(Protocol):
    """What these views read of an Exploration."""

    name: str
    default: Candidate
    candidates: list[Candidate]
    is_of_an_operator: bool

    @property
    def spell(self) -> Callable[[Parameters], str]: ...
    @property
    def cautions(self) -> list[str]: ...
    @property
    def outcome(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def front(self) -> list[Candidate]: ...
    @property
    def parameter_names(self) -> list[str]: ...
    def ties(self, candidate: Candidate) -> bool: ...


class Entry(NamedTuple):
    """A timed candidate, as the templates and search.js read it."""

    rank: int
    us: float
    speed_up: float
    sizes_bytes: list[int]
    parameters: list[float | str]
    bottleneck: str
    bits: str
    tiling: str
    is_default: bool
    is_tied: bool
    is_on_front: bool

    @property
    def marks(self) -> list[str]:
        marks = {"best": self.rank == 1, "default": self.is_default}
        return [mark for mark, applies in marks.items() if applies]


def _shown(value: object) -> float | str:
    """Numbers stay numbers, so that they sort by size."""
    if value is None:
        return "–"
    if type(value) in (int, float) and isinstance(value, int | float) and abs(value) < 2**53:
        return value
    return one_line(str(value))


def _copied_text(found: Search, candidate: Candidate) -> str:
    """What `--tiling` takes; or, for a function of the user's, its arguments."""
    return candidate.tiling_text if found.is_of_an_operator else found.spell(candidate.tiling)


def _entries(found: Search) -> list[Entry]:
    front = set(map(id, found.front))
    use = memory_use(found.candidates)
    names = found.parameter_names
    return [
        Entry(
            rank=place + 1,
            us=candidate.duration_us,
            speed_up=found.default.cycles / (candidate.cycles or 1),
            sizes_bytes=[sizes[place] for sizes in use.values()],
            parameters=[_shown(candidate.tiling.get(name)) for name in names],
            bottleneck=candidate.bottleneck,
            bits=_BITS[candidate.same_bits],
            tiling=_copied_text(found, candidate),
            is_default=candidate is found.default,
            is_tied=found.ties(candidate),
            is_on_front=id(candidate) in front,
        )
        for place, candidate in enumerate(found.candidates)
    ]


def _axis(entries: list[Entry], index: int, most: int) -> list[float | str]:
    """A parameter's values in order. Of too many, it keeps the default's and the fastest."""
    ranked = sorted(entries, key=lambda entry: not entry.marks)
    values = list(dict.fromkeys(entry.parameters[index] for entry in ranked))[:most]
    return sorted(values, key=lambda value: (isinstance(value, str), value))


def _heat_map(entries: list[Entry], names: list[str]) -> Markup:
    """Of the two parameters with the most values. Each cell has the best of its tilings."""
    counts = [len({entry.parameters[index] for entry in entries}) for index in range(len(names))]
    varied = [index for index in range(len(names)) if counts[index] > 1]
    if len(varied) < 2:
        return Markup()
    down, across, *_ = sorted(varied, key=lambda index: -counts[index])
    cells: dict[tuple[float | str, float | str], list[Entry]] = {}
    for entry in entries:  # They come best first.
        cells.setdefault((entry.parameters[down], entry.parameters[across]), []).append(entry)
    return render(
        "heat.html",
        down=names[down],
        across=names[across],
        rows=_axis(entries, down, _MOST_HEAT_ROWS),
        columns=_axis(entries, across, _MOST_HEAT_COLUMNS),
        is_cut=counts[down] > _MOST_HEAT_ROWS or counts[across] > _MOST_HEAT_COLUMNS,
        cells=cells,
        best_us=entries[0].us,
    )


def _front(entries: list[Entry], memories: list[str]) -> Markup:
    timed = [entry for entry in entries if 0 < entry.us < math.inf]
    if not timed:
        return Markup()
    margin = max(1.02, (timed[-1].us / timed[0].us) ** 0.14)  # Room for the marks.
    most_kib = max(sum(entry.sizes_bytes) for entry in timed) / 1024
    return render(
        "front.html",
        entries=sorted(timed, key=lambda entry: (bool(entry.marks), entry.is_on_front, -entry.us)),
        memories=" and ".join(memories),
        x=Scale(0, 1.08 * most_kib or 1, 58, 510),
        y=Scale(timed[0].us / margin, timed[-1].us * margin, 256, 10, logarithmic=True),
    )


def _headline(found: Search, entries: list[Entry]) -> Markup:
    default = next((entry for entry in entries if entry.is_default), None)
    bottlenecks = {name: heading.lower() for name, (heading, _) in BOTTLENECKS.items()}
    return render(
        "search_headline.html",
        entries=entries,
        default=default,
        found=found,
        bottlenecks=bottlenecks,
    )


def page(found: Search, remarks: Sequence[str]) -> str:
    entries = _entries(found)
    names = found.parameter_names
    memories = list(memory_use(found.candidates))
    body = render(
        "search.html",
        name="; ".join([found.name, *found.cautions]),
        outcome=found.outcome,
        is_of_an_operator=found.is_of_an_operator,
        headline=_headline(found, entries),
        heat_map=_heat_map(entries, names),
        front=_front(entries, memories),
        remarks=remarks,
    )
    data = {
        "names": [one_line(name) for name in names],
        "memories": memories,
        "entries": [entry._asdict() | {"marks": entry.marks} for entry in entries],
    }
    return document(found.title, body, ["search.js"], data)


def cell(found: Search, remarks: Sequence[str]) -> str:
    entries = _entries(found)
    shown = [entry for entry in entries if entry.rank <= _ROWS_IN_A_NOTEBOOK or entry.marks]
    body = render(
        "search_cell.html",
        title=found.title,
        headline=_headline(found, entries),
        entries=shown,
        remarks=remarks,
    )
    return fragment(body)
