"""The diagram in docs/machine.md shows the machine that is simulated."""

from pathlib import Path
from xml.etree import ElementTree

import ascendsim
from ascendsim_isa.machine import ROUTES

DIAGRAM = ElementTree.parse(Path(__file__).parents[2] / "docs" / "machine.svg")


def test_the_sizes_are_those_of_the_default_device():
    device = ascendsim.device()
    expected = {
        "cube_cores": str(device.cube_cores),
        "hbm_gib": f"{device.hbm_gib:g} GiB",
        "hbm_tb_s": f"{device.hbm_tb_s:g} TB/s",
        "l2_mib": f"{device.l2_mib:g} MiB",
    }
    for memory in ("ub", "l1", "l0a", "l0b", "l0c", "bias_table"):
        size_bytes = getattr(device, f"{memory}_bytes")
        expected[f"{memory}_bytes"] = f"{size_bytes / 1024:g} KiB"
    shown = {label.get("data-field"): label.text for label in DIAGRAM.findall(".//*[@data-field]")}
    assert shown == expected


def test_the_arrows_are_the_routes_in_the_colours_of_their_pipes():
    expected = {}
    for (source, target), worker in ROUTES.items():
        expected[f"{source.name} {target.name}"] = f"url(#{worker.unit.name})"
    del expected["UB UB"]  # The vector pipe does that, through its registers.
    del expected["L1 FB"]  # The page says that the tables for scales are left out.

    shown = {}
    for group in DIAGRAM.findall(".//*[@marker-end]"):
        for arrow in group.findall("*[@data-route]"):
            shown[arrow.get("data-route")] = group.get("marker-end")
    assert shown == expected
