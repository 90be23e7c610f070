"""`ascendsim run`: one launch of an operator, or a whole script."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ascendsim.cli import options as opt
from ascendsim.cli import tensor_files
from ascendsim.cli.operator_files import compare_with, gather_inputs, named_files
from ascendsim.cli.scripts import load_script, prints_aside
from ascendsim.cli.views import Views
from ascendsim.operators import find_operator, require_known
from ascendsim.pyasc import ScriptSimulator, install_pyasc
from ascendsim.simulator import MAX_INSTRUCTIONS, Simulator


def run(
    target: Annotated[
        str,
        Argument(
            metavar="OPERATOR|SCRIPT.py",
            help="rms_norm_quant_v3, trans_quant_param (or pack), softmax, add_rms_norm, "
            "dynamic_quant, or a script.",
        ),
    ],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[-- ARGS]", help="For the script.")
    ] = None,
    shape: Annotated[
        str | None, Option(metavar="4096x8192", help="The shape of the first input.")
    ] = None,
    dtype: opt.Dtype = None,
    optional: opt.With = None,
    settings: opt.Settings = None,
    tiling: Annotated[
        opt.Pairs, opt.pairs_option("--tiling", "FIELD=VALUE", "Such as cores=8,buffers=1.")
    ] = None,
    inputs: Annotated[
        opt.Pairs,
        opt.pairs_option(
            "--input", "NAME=FILE", "A .npy, .npz or raw .bin; or a bare .npz of several."
        ),
    ] = None,
    types: opt.Types = None,
    dims: Annotated[
        opt.Pairs,
        opt.pairs_option("--dims", "INPUT=SHAPE", "The shape of one raw or generated input."),
    ] = None,
    outputs: Annotated[
        opt.Pairs,
        opt.pairs_option("--output", "NAME=FILE", "Write an output; a bare .npz takes all."),
    ] = None,
    expect: Annotated[
        opt.Pairs,
        opt.pairs_option("--expect", "NAME=FILE", "Compare an output; exit with 1 if it differs."),
    ] = None,
    device: Annotated[
        str | None,
        Option(metavar="PART|FILE", help="A part from `ascendsim devices`, or a TOML file."),
    ] = None,
    overrides: opt.Overrides = None,
    timing_only: Annotated[
        bool, Option("--timing-only", help="Compute no values; the cycles are the same.")
    ] = False,
    checks: Annotated[bool, Option(help="Look for races, undefined data and leaks.")] = True,
    warm: opt.Warm = False,
    max_instructions: opt.MaxInstructions = MAX_INSTRUCTIONS,
    as_json: opt.Json = False,
    timeline: opt.Timeline = False,
    explain: opt.Explain = False,
    html: opt.Html = None,
    perfetto: opt.Perfetto = None,
    msprof: opt.Msprof = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Save the profile, for `ascendsim report`.")
    ] = None,
) -> None:
    """Run an operator on generated data or your files; or a script, pyasc programs included."""
    views = Views(timeline, explain, as_json, html, perfetto, msprof, save)
    how = opt.device(device, overrides), not timing_only, checks, warm, max_instructions
    if target.endswith(".py"):
        if any((shape, dtype, optional, settings, tiling, inputs, types, dims, outputs, expect)):
            raise ValueError(
                "options for tensors and tilings are for operators; a script's own go after --"
            )
        opt.require_writable([html, perfetto, save], [target, device])
        simulator = ScriptSimulator(*how)
        simulator.show, simulator.keeps_device = views.show, bool(device or overrides)
        install_pyasc(simulator)
        with prints_aside(as_json):
            load_script(Path(target), arguments or [], "__main__")
        return
    operator = find_operator(target)
    if arguments:
        raise ValueError(f"{target} takes no argument {arguments[0]!r}; see --help")
    options, names = opt.values(settings, "--set"), list(operator.inputs_for(None, None))
    operator.require_options(options)
    given, written, expected = (
        named_files(inputs, names, "input"),
        *(named_files(x, operator.outputs, "output") for x in (outputs, expect)),
    )
    if timing_only and (written or expected):
        raise ValueError("--timing-only computes no outputs to write or to compare")
    opt.require_writable(
        [html, perfetto, save, *(path for _, path in written)],
        [device, *(path for _, path in given + expected)],
    )
    with Simulator(*how):
        described = (
            opt.shape(shape) if shape is not None else None,
            dtype,
            optional or [],
            opt.pairs(types, "--type"),
        )
        tensors, generated = gather_inputs(operator, given, *described, opt.pairs(dims, "--dims"))
        result = operator.function(**tensors, **options, tiling=opt.values(tiling, "--tiling"))
    results = {name: y for name in operator.outputs if (y := getattr(result, name)) is not None}
    require_known([name for name, _ in written + expected if name], results, "output of this call")
    compared = compare_with(
        expected, results, names, str(options.get("dst_type")) in ("34", "hifloat8")
    )
    for name, path in written:
        tensor_files.write(path, {name: results[name]} if name else results)
    result.profile.notes |= (
        {"generated": ", ".join(generated)} if generated and not timing_only else {}
    )
    result.profile.notes |= {
        f"{name} read as": f"{tensors[name].dtype} {list(tensors[name].shape)}"
        for name, path in given
        if name and tensor_files.kind_of(path) == ".bin"
    }
    result.profile.notes |= {
        f"{name} check": str(comparison) for name, comparison in compared.items()
    }
    views.show(
        result.profile,
        tiling=dict(result.tiling),
        comparisons={
            name: asdict(x) | {"max_difference": str(x.max_difference)}
            for name, x in compared.items()
        },
    )
    if not all(compared.values()):
        raise typer.Exit(1)
