"""The view inside a vector function: a row for each instruction, and a column for each cycle."""

from dataclasses import dataclass

from ascendsim.profile.result import Result
from ascendsim.profile.trace import Function, Slot
from ascendsim.report.text import table
from ascendsim_isa.errors import printable

_WIDTH = 60
_HEADINGS = ("trip", "issue", "wait", "for", "port", "instruction", "cycles", "line", "source")
_GAP = ("", "", "", "", "", "", "(later)", "", "")


@dataclass(frozen=True)
class Inside:
    """The instructions of the first trips of a vector function, in program order."""

    function: Function
    slots: list[Slot]

    @property
    def stretches(self) -> list[list[Slot]]:
        """After trips that are left out, the columns start again."""
        stretches = [self.slots[:1]]
        for slot in self.slots[1:]:
            if slot.dispatch > max(earlier.done for earlier in stretches[-1]):
                stretches.append([])
            stretches[-1].append(slot)
        return stretches

    @property
    def span_cycles(self) -> int:
        """Those of the longest stretch."""
        return max(1, *(max(x.done for x in own) - own[0].dispatch for own in self.stretches))

    def __str__(self) -> str:
        function = self.function
        title = printable(
            f"{function.name}: {function.cycles:,.0f} cycles a call, at an IPC of "
            f"{function.ipc:.2f}, limited by {function.limit}"
        )
        if not self.slots:
            return f"{title}\nThis profile holds no schedule of its instructions."
        stretches = self.stretches
        step = -(-self.span_cycles // _WIDTH)
        rows: list[tuple[str, ...]] = [_HEADINGS]
        for slots in stretches:
            if len(rows) > 1:
                rows.append(_GAP)
            rows += [_row(slot, slots[0].dispatch, step) for slot in slots]
        legend = f"= dispatched, not yet issued   # running   cycles to a column: {step}"
        return f"{title}\n{table(rows, right=(0, 1, 2), indent='  ')}\n  {legend}"

    __repr__ = __str__

    def _repr_html_(self) -> str | None:
        from ascendsim.report.page.markup import fragment, render

        return fragment(render("inside.html", views=[self])) if self.slots else None


def _row(slot: Slot, first: int, step: int) -> tuple[str, ...]:
    dispatch = (slot.dispatch - first) // step
    issue = (slot.issue - first) // step
    done = max(issue + 1, (slot.done - first) // step)
    bar = ("." * dispatch).ljust(issue, "=").ljust(done, "#")
    trip = "" if slot.trip is None else str(slot.trip)
    place = ("", "")
    if slot.line is not None:
        place = (slot.line.location, slot.line.text.strip()[:50])
    figures = (trip, str(slot.issue), str(slot.wait_cycles))
    return *figures, slot.waits_for, slot.port, slot.name, bar, *place


def inside(result: Result, name: str | None) -> Inside:
    tables = result.trace.tables
    named = [at for at, function in enumerate(tables.functions) if name in (None, function.name)]
    if not tables.functions:
        raise ValueError("this launch ran no vector function")
    if not named:
        known = ", ".join(dict.fromkeys(function.name for function in tables.functions))
        raise ValueError(printable(f"no vector function is named {name!r}; there are {known}"))
    index = max(named, key=lambda at: tables.functions[at].total_cycles)
    slots = tables.schedules[index] if index < len(tables.schedules) else []
    return Inside(tables.functions[index], slots)
