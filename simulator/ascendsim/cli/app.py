"""The `ascendsim` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import ascendsim
from ascendsim.cli import options as opt
from ascendsim.cli.explore import explore
from ascendsim.cli.run import run
from ascendsim.cli.views import Views
from ascendsim.device import constants
from ascendsim.report.text import table
from ascendsim_isa.errors import KernelError, printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(no_args_is_help=True)(run)
app.command(no_args_is_help=True)(explore)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ascendsim {ascendsim.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Simulate kernels on the Ascend 950 vector core: values, checks and cycles.

    Start with: ascendsim run rms_norm_quant_v3 --shape 4096x8192
    """


@app.command()
def devices(
    part: Annotated[
        str | None, typer.Argument(help="A part or a device file, to show all its constants.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """List the parts, or show one with the source of each constant."""
    found = [
        ascendsim.device(name) for name in (ascendsim.part_names() if part is None else [part])
    ]
    if as_json:
        print(json.dumps([dict(x) for x in found] if part is None else dict(found[0]), indent=1))
    elif part is None:
        fields = ("name", "vector_cores", "clock_mhz", "hbm_gib", "hbm_tb_s", "l2_mib")
        print(
            table(
                [
                    fields,
                    *([x.name, *(f"{getattr(x, name):g}" for name in fields[1:])] for x in found),
                ],
                range(1, 6),
            )
        )
        print(
            "The first is the default. Only the 1.6 TB/s of the 950PR is documented; other rates "
            "are inferred."
        )
    else:
        shared = constants()
        about = {
            name: (x["basis"], x["source"])
            for name, x in shared.items()
            if x["value"] == getattr(found[0], name)
        }
        print(
            table(
                (name, value, *about.get(name, ("set here" * (name in shared), "")))
                for name, value in found[0]
            )
        )


@app.command(no_args_is_help=True)
def report(
    saved: Annotated[Path, typer.Argument(help="A profile that --save wrote.")],
    other: Annotated[Path | None, typer.Argument(help="A second one, to set beside it.")] = None,
    timeline: opt.Timeline = False,
    explain: opt.Explain = False,
    html: opt.Html = None,
    perfetto: opt.Perfetto = None,
    msprof: opt.Msprof = None,
) -> None:
    """Open a saved profile."""
    profiles = [ascendsim.load_profile(path) for path in (saved, other) if path]
    opt.require_writable([html, perfetto], [saved, other])
    views = Views(timeline, explain, perfetto=perfetto, msprof=msprof)
    for number, profile in enumerate(profiles):
        views.show(profile, number)
    if html:
        profiles[0].save_html(html, *profiles[1:])


def main() -> None:
    """Exits with 1 for a faulty kernel or a failed comparison, and 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="ascendsim")
    except KernelError as error:
        sys.exit(f"error: {error}")
    except (ValueError, OSError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename
        text = f"{error.filename}: {error.strerror}" if named else str(error) or "out of memory"  # type: ignore[union-attr]
        print(printable(f"error: {text}"), file=sys.stderr)
        sys.exit(2)
