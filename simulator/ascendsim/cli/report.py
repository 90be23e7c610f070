"""`ascendsim report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import ascendsim
from ascendsim.cli import options as opt
from ascendsim.cli.views import Views, numbered


def report(
    saved: Annotated[Path, Argument(help="A profile that --save wrote.")],
    other: Annotated[Path | None, Argument(help="A second one, to set beside it.")] = None,
    timeline: opt.Timeline = False,
    explain: opt.Explain = False,
    html: opt.Html = None,
    perfetto: opt.Perfetto = None,
    msprof: opt.Msprof = None,
) -> None:
    """Open a saved profile."""
    profiles = [ascendsim.load_profile(path) for path in (saved, other) if path]
    second_trace = numbered(perfetto, 1) if perfetto and other else None
    opt.require_writable([html, perfetto, second_trace], [saved, other])
    views = Views(timeline, explain, perfetto=perfetto, msprof=msprof)
    if html and other:
        names = [saved.name, other.name] if saved.name != other.name else None
        profiles[0].save_html(html, profiles[1], names)
    elif html:
        profiles[0].save_html(html)
    for number, profile in enumerate(profiles):
        views.show(profile, number)
