"""The built wheel works on its own, away from the checkout."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

USE = """
import ascendsim, ascendsim_isa, ascendsim_kernels, numpy as np, pathlib
for package in (ascendsim, ascendsim_isa, ascendsim_kernels):
    home = pathlib.Path(package.__file__).parent
    assert home.parent.name == "installed" and (home / "py.typed").exists()
x = np.ones((4, 64), np.float32)
assert ascendsim_kernels.trans_quant_param(x).out[0, 0] == 0x40003F800000
result = ascendsim_kernels.rms_norm_quant_v3(x, x[0], x[0])
assert (result.y1 == 1).all() and "Roofline" in result.profile.html()
assert ascendsim.explore("rms_norm_quant_v3", {"buffers": [1, 2]}, shape=(4, 64)).best.cycles
"""


def test_the_wheel(tmp_path):
    def python(*arguments, **how):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **how)
        assert done.returncode == 0, done.stderr

    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=Path(__file__).parents[2])
    python(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "installed",
        *tmp_path.glob("*.whl"),
    )
    # -S leaves out the editable install; the dependencies still come from this environment.
    paths = os.pathsep.join([str(tmp_path / "installed"), sysconfig.get_path("purelib")])
    python("-S", "-c", USE, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths})
