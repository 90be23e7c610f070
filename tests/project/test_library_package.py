"""`asc.adv` is imported on first use, and is written on public names alone."""

import subprocess
import sys

import grimp

LIBRARY = "ascendsim.asc.adv"
FIRST_USE = """
import sys, ascendsim
ascendsim.install_pyasc()
import asc
assert "ascendsim.asc.adv" not in sys.modules
import asc.adv, asc.language.adv
from asc import adv
assert adv.TYPE_CHECKING is asc.language.adv.TYPE_CHECKING is ascendsim.asc.adv.TYPE_CHECKING
assert ascendsim.asc.adv is sys.modules["ascendsim.asc.adv"]
"""


def test_it_is_imported_on_first_use():
    done = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_uses_public_names_alone():
    graph = grimp.build_graph("ascendsim", "ascendsim_isa", cache_dir=None)
    modules = graph.find_descendants(LIBRARY)
    allowed = {"ascendsim", "ascendsim.asc", "ascendsim.asc.reg", LIBRARY, *modules}
    # This one carries requests between cores, for which the DSL has no call.
    for module in modules - {f"{LIBRARY}.matmul.link"}:
        assert graph.find_modules_directly_imported_by(module) <= allowed, module
