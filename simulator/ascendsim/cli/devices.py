"""`ascendsim devices`."""

import json
from collections.abc import Sequence
from typing import Annotated

from typer import Argument

from ascendsim.cli import options as opt
from ascendsim.device import Device, constants, device, part_names
from ascendsim.report.text import table

_LISTED_FIGURES = ("cube_cores", "vector_cores", "clock_mhz", "hbm_gib", "hbm_tb_s", "l2_mib")


def _list_of(parts: list[Device]) -> str:
    rows: list[Sequence[object]] = [("name", *_LISTED_FIGURES)]
    for part in parts:
        figures = [f"{getattr(part, name):g}" for name in _LISTED_FIGURES]
        rows.append((part.name, *figures))
    remark = (
        "The first is the default. Only the 1.6 TB/s of the 950PR is documented; other rates are "
        "inferred."
    )
    return f"{table(rows, range(1, len(rows[0])))}\n{remark}"


def _constants_of(part: Device) -> str:
    shared = constants()
    rows = []
    for name, value in part:
        if name not in shared:
            rows.append((name, value, "", ""))
        elif shared[name]["value"] == value:
            rows.append((name, value, shared[name]["basis"], shared[name]["source"]))
        else:
            rows.append((name, value, "set here", ""))
    return table(rows)


def devices(
    part: Annotated[
        str | None, Argument(help="A part or a device file, to show all its constants.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """List the parts, or show one with the source of each constant."""
    if part is not None:
        found = device(part)
        print(json.dumps(dict(found), indent=1) if as_json else _constants_of(found))
        return
    parts = [device(name) for name in part_names()]
    print(json.dumps(list(map(dict, parts)), indent=1) if as_json else _list_of(parts))
