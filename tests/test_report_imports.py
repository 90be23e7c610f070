"""The shape of profile/, report/ and device/. Imports inside functions count too."""

import ast
import graphlib
import re
from pathlib import Path

import ascendsim

PACKAGE = Path(ascendsim.__file__).parent
FILES = {
    f"ascendsim.{folder}.{path.stem}": path
    for folder in ("profile", "report", "device")
    for path in (PACKAGE / folder).glob("*.py")
}


def imports_of(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            found.add(node.module)
            found.update(f"{node.module}.{alias.name}" for alias in node.names)
    return found


IMPORTS = {module: imports_of(path) for module, path in FILES.items()}


def importers_of(*prefixes):
    return {
        module
        for module, imported in IMPORTS.items()
        if any(name.startswith(prefixes) for name in imported)
    }


def test_there_is_no_ring():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())  # A ring raises CycleError.
    assert order.index("ascendsim.profile.result") < order.index("ascendsim.report.profile")
    assert all(module.startswith("ascendsim.report") for module in importers_of("ascendsim.report"))


def test_few_modules_know_how_launches_are_recorded_and_timed():
    internals = ("ascendsim.timing", "ascendsim.execute", "ascendsim_isa.instructions")
    allowed = {f"ascendsim.profile.{name}" for name in ("events", "from_launch", "retime")}
    assert importers_of(*internals) <= allowed


def test_no_view_but_msprof_names_a_pipe():
    sources = [*(PACKAGE / "report").glob("*.py"), *(PACKAGE / "report" / "page").glob("*.js")]
    naming = {path.name for path in sources if re.search(r'MTE\d|"[SV]"', path.read_text("utf-8"))}
    assert naming == {"msprof_core.py"}
