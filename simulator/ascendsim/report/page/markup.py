"""Fills the templates, which escape all that is not Markup: users' text stays text."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ascendsim_isa.errors import printable

_HERE = Path(__file__).parent
_LONGEST_TEXT = 2000


def _shown(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    if len(value) > _LONGEST_TEXT:
        value = f"{value[:_LONGEST_TEXT]}…"
    return printable(value)


def microseconds(time_us: float) -> str:
    return f"{time_us:,.2f} µs"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def whole(number: float) -> str:
    return f"{number:,.0f}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(us=microseconds, percent=percent, whole=whole)
    return environment


def render(template: str, /, **values: object) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def _asset(name: str) -> Markup:
    return Markup((_HERE / "assets" / name).read_text("utf-8"))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], figures: int = 0) -> Markup:
    """The first `figures` columns hold numbers."""
    return render("table.html", headings=headings, rows=rows, figures=figures)


def document(title: str, body: Markup, scripts: Sequence[str], data: object) -> str:
    """A page that needs no other file. `scripts` are files of ours, and draw `data`."""
    # With < escaped, no text can end the element that holds it.
    held = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page = render(
        "document.html",
        title=title,
        styles=[_asset("shared.css"), _asset("page.css")],
        body=body,
        data=Markup(held),
        scripts=[_asset(name) for name in ("shared.js", *scripts)],
    )
    return str(page)


def fragment(*parts: Markup) -> str:
    """For a notebook's cell. It has no script, and its style touches nothing else."""
    return str(render("fragment.html", style=_asset("shared.css"), parts=parts))
