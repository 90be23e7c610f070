"""What a notebook shows. Nothing here grows with the length of a launch."""

from markupsafe import Markup

from ascendsim.profile.result import Result
from ascendsim.report.explain import NO_ADVICE, Explanation
from ascendsim.report.page import sections
from ascendsim.report.page.markup import fragment, render, table
from ascendsim.report.page.sketch import sketch
from ascendsim.report.text import Shown, shown

_MOST_ROWS = 60
_TITLE = Markup('<div class="title">{}</div>')


def profile_cell(result: Result) -> str:
    cell = render(
        "profile_cell.html",
        kernel=result.kernel,
        place=sections.place(result),
        headline=sections.headline(result),
        timeline=sketch(result, shown(result, None, None)),
        busy=sections.BUSY,
        pipes=sections.pipes(result),
        details=sections.details(result),
    )
    return fragment(cell)


def timeline_cell(result: Result, part: Shown) -> str:
    return fragment(sketch(result, part))


def explanation_cell(explanation: Explanation) -> str:
    parts = [render("advice_cell.html", explanation=explanation, no_advice=NO_ADVICE)]
    for title, (headings, *rows) in explanation.tables().items():
        if rows:
            parts += [_TITLE.format(title), table(headings, rows[:_MOST_ROWS], figures=2)]
    return fragment(*parts)
