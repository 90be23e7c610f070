"""`ascendsim explore`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import ascendsim
from ascendsim.cli import options as opt
from ascendsim.cli.scripts import exit_with, load_script, prints_aside
from ascendsim.cli.views import numbered
from ascendsim.files import write_text
from ascendsim.pyasc import install_pyasc
from ascendsim.simulator import MAX_INSTRUCTIONS, Simulator

_INTERRUPTED = 130


def _target(text: str) -> Any:
    path, _, name = text.rpartition(":")
    if text.endswith(".py"):
        raise ValueError(f"name the function to search: {text}:FUNCTION")
    if not path.endswith(".py"):
        return text
    install_pyasc(Simulator())
    function = load_script(Path(path), [], "__explored__").get(name)
    if not callable(function):
        raise ValueError(f"{path} has no function {name}")
    return function


def explore(
    target: Annotated[
        str,
        Argument(
            metavar="OPERATOR|SCRIPT.py:FUNCTION",
            help="An operator, or a function that launches your kernel.",
        ),
    ],
    shapes: Annotated[
        opt.Pairs,
        opt.pairs_option(
            "--shape", "4096x8192", "The shape of the first input; repeat it to sweep."
        ),
    ] = None,
    dtype: opt.Dtype = None,
    optional: opt.With = None,
    types: opt.Types = None,
    settings: opt.Settings = None,
    grid: Annotated[
        opt.Pairs,
        opt.pairs_option(
            "--grid", "NAME=A,B,C", "Values to try, in place of the operator's own grid."
        ),
    ] = None,
    devices: Annotated[
        opt.Pairs,
        opt.pairs_option("--device", "PART|FILE", "A part or a TOML file; repeat it to sweep."),
    ] = None,
    overrides: opt.Overrides = None,
    warm: opt.Warm = False,
    workers: Annotated[
        int | None, Option(min=1, help="Processes to use; by default, one per core.")
    ] = None,
    prune: Annotated[bool, Option(help="Give up early on candidates that cannot win.")] = True,
    verify: Annotated[bool, Option(help="Run the winner with values and checks.")] = True,
    max_instructions: opt.MaxInstructions = MAX_INSTRUCTIONS,
    as_json: opt.Json = False,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write every candidate as CSV.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write the heat map, the front and the ranking.")
    ] = None,
) -> None:
    """Rank the tilings of an operator, or of your own kernel. Ctrl-C keeps what is done."""
    opt.require_writable([csv, html], [target.rpartition(":")[0], *(devices or ())])
    axes = {
        name: [opt.value(x.strip()) for x in text.strip("[]()").split(",")]
        for name, text in opt.pairs(opt.split(grid), "--grid").items()
    }
    parts = [opt.device(part, overrides) for part in devices or [None]]  # type: ignore[list-item]
    sizes: list[Any] = [opt.shape(text) for text in shapes or ()] or [None]
    found: Any
    shared: dict[str, Any] = {
        "dtype": dtype,
        "optional": optional or (),
        "types": opt.pairs(types, "--type"),
        "options": opt.values(settings, "--set"),
    }
    shared |= {"workers": workers, "prune": prune, "verify": verify}
    with prints_aside(as_json):
        searched = _target(target), axes or None
        try:
            with Simulator(warm=warm, max_instructions=max_instructions):
                if len(parts) == len(sizes) == 1:
                    found = ascendsim.explore(*searched, shape=sizes[0], device=parts[0], **shared)
                else:
                    found = ascendsim.sweep(*searched, shapes=sizes, devices=parts, **shared)
        except Exception as error:
            if callable(searched[0]) and not isinstance(error, ValueError):
                exit_with(error)
            raise
    each = found if isinstance(found, list) else [found]
    if csv:
        write_text(csv, found.csv())
    for number, one in enumerate(each):
        if html:
            one.save_html(numbered(html, number))
    print(found.json() if as_json else found)
    if found.interrupted:
        raise typer.Exit(_INTERRUPTED)
    if not each or not all(one.candidates for one in each):
        raise typer.Exit(1)
