"""The shape of the tree, beyond the order of its layers. Imports inside functions count too."""

import graphlib
import re
from pathlib import Path

import grimp
import pytest

import ascendsim

PACKAGE = Path(ascendsim.__file__).parent
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("ascendsim", "ascendsim_isa", "ascendsim_kernels", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_there_is_no_ring(imports):
    # `asc` names its library only for type checkers.
    imports = imports | {"ascendsim.asc": imports["ascendsim.asc"] - {"ascendsim.asc.adv"}}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # A ring raises CycleError.
    assert order.index("ascendsim_isa.machine") < order.index("ascendsim.run.core")


def test_operators_use_public_names_alone(imports):
    used = set()
    for module, imported in imports.items():
        if module.startswith("ascendsim_kernels"):
            used.update(name for name in imported if not name.startswith("ascendsim_kernels"))
    assert used == {"ascendsim", "ascendsim.asc", "ascendsim.asc.reg"}


def test_no_view_knows_how_launches_are_recorded_and_timed(imports):
    internals = ("ascendsim.timing", "ascendsim.execute", "ascendsim_isa.instructions")
    knowing = {
        module
        for module, imported in imports.items()
        if module.startswith(("ascendsim.profile", "ascendsim.report"))
        and not module.startswith("ascendsim.profile.changes")
        and any(name.startswith(internals) for name in imported)
    }
    expected = ("advice", "calibration", "contents", "events", "from_launch", "retime")
    assert knowing == {f"ascendsim.profile.{name}" for name in expected}


def test_no_view_but_msprof_names_a_pipe():
    sources = [x for x in (PACKAGE / "report").rglob("*") if x.suffix in (".py", ".js", ".html")]
    naming = {path.name for path in sources if re.search(r'MTE\d|"[SV]"', path.read_text("utf-8"))}
    assert naming == {"msprof_core.py"}


def test_every_public_call_is_named_by_some_test():
    """The conformance tests do not count, since they need data that a checkout does not have."""
    paths = [path for path in (ROOT / "tests").rglob("*.py") if path.parent.name != "conformance"]
    words = set(re.findall(r"\w+", " ".join(path.read_text("utf-8") for path in paths)))
    documented = re.findall(r"^\| `([\w.]+)\(", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert len(documented) > 200
    calls = {name.rpartition(".")[2] for name in documented}
    assert sorted(name for name in calls if name.islower() and name not in words) == []
