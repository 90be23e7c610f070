"""Results that print as text, and that a notebook draws.

The templates are imported on use, since most programs never need them.
"""

from typing import Self

from ascendsim.profile.result import Printer, Result
from ascendsim.report import text
from ascendsim.report.explain import Explanation


class Timeline(str):
    """The text of a timeline."""

    _result: Result
    _shown: text.Shown

    @classmethod
    def of(cls, result: Result, core: int | None, block: int | None, width: int) -> Self:
        timeline = cls(text.timeline(result, core, block, width))
        timeline._result = result
        timeline._shown = text.shown(result, core, block)
        return timeline

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # A copy should not take the whole launch with it.

    def _repr_pretty_(self, printer: Printer, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from ascendsim.report.page.cells import timeline_cell

        return timeline_cell(self._result, self._shown)


class DrawnExplanation(Explanation):
    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from ascendsim.report.page.cells import explanation_cell

        return explanation_cell(self)
