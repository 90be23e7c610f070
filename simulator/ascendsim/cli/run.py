"""`ascendsim run`: one launch of an operator, or a whole script."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ascendsim.cli import options as opt
from ascendsim.cli import tensor_files
from ascendsim.cli.expected_outputs import compare_with
from ascendsim.cli.inputs import Described, gather_inputs
from ascendsim.cli.named_files import Named, named_files
from ascendsim.cli.script_run import RunOptions, run_script
from ascendsim.cli.scripts import is_script
from ascendsim.cli.views import Views
from ascendsim.device import device as find_device
from ascendsim.run.simulator import MAX_INSTRUCTIONS
from ascendsim.toolkit.operators import Operator, OperatorResult, find_operator, require_known


def run(
    target: Annotated[
        str,
        Argument(
            metavar="OPERATOR|SCRIPT.py",
            help="rms_norm_quant_v3, trans_quant_param (or pack), softmax, add_rms_norm, "
            "dynamic_quant, swiglu_mx_quant, matmul, quant_matmul, flash_attention, transpose, "
            "moe_top_k_gate, or a script.",
        ),
    ],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[-- ARGS]", help="For the script.")
    ] = None,
    shape: Annotated[str | None, Option(metavar="4096x8192", help=f"{opt.SHAPE_HELP}.")] = None,
    dtype: opt.Dtype = None,
    optional: opt.With = None,
    settings: opt.Settings = None,
    tiling: Annotated[
        opt.Pairs, opt.pairs_option("--tiling", "FIELD=VALUE", "Such as cores=8,buffers=1.")
    ] = None,
    inputs: opt.Inputs = None,
    types: opt.Types = None,
    dims: opt.Dims = None,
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
    how = RunOptions(
        part=None if device is None else find_device(device),
        overrides=opt.values(overrides, "--override"),
        values=not timing_only,
        checks=checks,
        warm=warm,
        max_instructions=max_instructions,
    )
    if is_script(target):
        if any((shape, dtype, optional, settings, tiling, inputs, types, dims, outputs, expect)):
            raise ValueError(
                "options for tensors and tilings are for operators; a script's own go after --"
            )
        opt.require_writable([html, perfetto, save], [target, device])
        run_script(Path(target), arguments or [], how, views)
        return

    operator = find_operator(target)
    if arguments:
        raise ValueError(f"{target} takes no argument {arguments[0]!r}; see --help")
    options = opt.values(settings, "--set")
    operator.require_options(options)
    described = Described.by(operator, shape, dtype, optional, types, dims, options)
    given = named_files(inputs, operator.input_names, "input")
    written = named_files(outputs, operator.outputs, "output")
    expected = named_files(expect, operator.outputs, "output")
    if timing_only and (written or expected):
        raise ValueError("--timing-only computes no outputs to write or to compare")
    opt.require_writable(
        [html, perfetto, save, *(path for _, path in written)],
        [device, *(path for _, path in given + expected)],
    )
    with how.simulator():
        tensors, notes = gather_inputs(operator, given, described)
        result = operator.function(**tensors, **options, tiling=opt.values(tiling, "--tiling"))
    result.profile.notes.update(notes)
    _deliver(operator, result, written, expected, views)


def _deliver(
    operator: Operator,
    result: OperatorResult,
    written: Named,
    expected: Named,
    views: Views,
) -> None:
    """Compares and writes the outputs, and shows the profile."""
    outputs = operator.outputs_of(result)
    require_known([name for name, _ in written + expected if name], outputs, "output of this call")
    compared = compare_with(expected, outputs, operator)
    for name, path in written:
        tensor_files.write(path, {name: outputs[name]} if name else outputs)
    for_json = {}
    for name, comparison in compared.items():
        result.profile.notes[f"{name} check"] = str(comparison)
        for_json[name] = asdict(comparison) | {"max_difference": str(comparison.max_difference)}
    views.show(result.profile, tiling=dict(result.tiling), comparisons=for_json)
    if not all(compared.values()):
        raise typer.Exit(1)
