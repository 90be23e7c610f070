"""`ascendsim explore`."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import ascendsim
from ascendsim.cli import options as opt
from ascendsim.cli.inputs import Described, gather_inputs, read_plainly
from ascendsim.cli.named_files import Named, named_files
from ascendsim.cli.scripts import failure_text, is_script, load_script, prints_aside
from ascendsim.cli.views import numbered
from ascendsim.device import Device, device
from ascendsim.explore import Exploration, Sweep
from ascendsim.host.arrays import Placeholder
from ascendsim.run.simulator import MAX_INSTRUCTIONS, Simulator, active
from ascendsim.support.files import write_text
from ascendsim.support.notices import say_once
from ascendsim.toolkit.operators import Operator, find_operator
from ascendsim.toolkit.pyasc import install_pyasc

_INTERRUPTED = 130


def _target(text: str) -> str | Callable[..., object]:
    if is_script(text):
        raise ValueError(f"name the function to search: {text}:FUNCTION")
    path, _, name = text.rpartition(":")
    if not is_script(path):
        return text
    install_pyasc(Simulator())
    function = load_script(Path(path), [], "__explored__").get(name)
    if not callable(function):
        raise ValueError(f"{path} has no function {name}")
    return function


def _parameter_names(function: Callable[..., object]) -> list[str]:
    names = list(inspect.signature(function).parameters)
    if not names:
        raise ValueError("the function has no parameter to take an input")
    return names


def _parts(names: list[str] | None, overrides: dict[str, object]) -> list[Device]:
    """Without --device, the part that the script has picked with set_platform, or the default."""
    if not names:
        return [device(active().device, **overrides)]
    return [device(name, **overrides) for name in names]


def _operator_inputs(operator: Operator, files: Named, described: Described) -> dict[str, object]:
    """Those from files; and placeholders for the generated ones that are given a shape."""
    with Simulator(values=False):
        tensors, _ = gather_inputs(operator, files, described)
    return {
        name: tensor
        for name, tensor in tensors.items()
        if name in described.shapes or not isinstance(tensor, Placeholder)
    }


def _deliver(
    found: Exploration | Sweep, csv: Path | None, html: Path | None, as_json: bool
) -> None:
    cases = found if isinstance(found, Sweep) else [found]
    if csv:
        write_text(csv, found.csv())
    if html:
        for number, case in enumerate(cases):
            case.save_html(numbered(html, number))
        if not cases:
            say_once(f"no case was searched, so nothing was written to {html}")
    print(found.json() if as_json else found)
    if found.interrupted:
        raise typer.Exit(_INTERRUPTED)
    if not cases or not all(case.candidates for case in cases):
        raise typer.Exit(1)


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
        opt.pairs_option("--shape", "4096x8192", f"{opt.SHAPE_HELP}. Repeat it to sweep."),
    ] = None,
    dtype: opt.Dtype = None,
    optional: opt.With = None,
    inputs: opt.Inputs = None,
    types: opt.Types = None,
    dims: opt.Dims = None,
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
    front: Annotated[
        bool, Option("--front", help="Find the whole front of time against memory and cores.")
    ] = False,
    values: Annotated[
        bool, Option("--values", help="Time with values, if the calls depend on computed ones.")
    ] = False,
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
    script, _, _ = target.rpartition(":")
    opt.require_writable([csv, html], [script, *(devices or ())])
    axes = {name: opt.axis(name, text) for name, text in opt.pairs(grid, "--grid").items()}
    sizes: list[tuple[int, ...] | None] = [opt.shape(text) for text in shapes or ()]
    sizes = sizes or [None]
    shared: dict[str, Any] = {  # Keyword arguments, each of its own type.
        "dtype": dtype,
        "optional": optional or (),
        "types": opt.pairs(types, "--type"),
        "options": opt.values(settings, "--set"),
        "workers": workers,
        "prune": prune,
        "front": front,
        "values": values,
        "verify": verify,
    }
    found: Exploration | Sweep
    with prints_aside(as_json):
        searched = _target(target)
        if inputs or dims:
            if isinstance(searched, str):
                operator = find_operator(searched)
                options = shared["options"]
                operator.require_options(options)
                shape = shapes[0] if shapes and len(shapes) == 1 else None
                described = Described.by(operator, shape, dtype, optional, types, dims, options)
                files = named_files(inputs, operator.input_names, "input")
                shared["inputs"] = _operator_inputs(operator, files, described)
            else:
                names = _parameter_names(searched)
                files = named_files(inputs, names, "input")
                shared["inputs"] = read_plainly(files, names, types, dims)
                shared["types"] = {}
            opt.require_writable([csv, html], [path for _, path in files])
        parts = _parts(devices, opt.values(overrides, "--override"))
        is_warm = warm or active().warm
        try:
            with Simulator(warm=is_warm, max_instructions=max_instructions):
                if len(parts) == len(sizes) == 1:
                    found = ascendsim.explore(
                        searched, axes, shape=sizes[0], device=parts[0], **shared
                    )
                else:
                    found = ascendsim.sweep(searched, axes, shapes=sizes, devices=parts, **shared)
        except Exception as error:
            if callable(searched) and not isinstance(error, ValueError):
                sys.exit(failure_text(error))
            raise
    _deliver(found, csv, html, as_json)
