import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim_kernels import softmax
from command import ascendsim_command
from harness import assert_same

PROGRAMS = Path(__file__).parent / "pyasc_programs"
FLAGS = PROGRAMS / "manual_flags.py"
QUEUES = PROGRAMS / "queues_and_struct.py"


def test_set_platform_picks_the_part():
    done = ascendsim_command("run", FLAGS, "--", "Ascend950PR_9599")
    assert (
        "scaled_sum on 8 cores of Ascend950PR_9599" in done.stdout and "equal: True" in done.stdout
    )
    done = ascendsim_command("run", FLAGS, "--", "Ascend910B1")
    assert "Ascend910B1 is not simulated" in done.stderr and "Ascend950PR_9589" in done.stdout


def test_a_faulty_script_gets_the_message_alone():
    done = ascendsim_command("run", FLAGS, "--", "Ascend950PR_9589", "--racy", code=1)
    assert done.stderr.startswith("error: race on core 0") and "manual_flags.py:" in done.stderr


def test_queues_and_a_struct_also_under_pytest(tmp_path):
    assert "equal: True" in ascendsim_command("run", QUEUES).stdout
    (tmp_path / "conftest.py").write_text("import ascendsim\nascendsim.install_pyasc()\n")
    (tmp_path / "test_it.py").write_text(
        f"{QUEUES.read_text()}\ndef test_it():\n    assert y.min() == 0.5\n"
    )
    assert (
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True
        ).returncode
        == 0
    )


def test_torch_tensors_are_used_in_place():
    torch = pytest.importorskip("torch", reason="torch is optional")
    done = ascendsim_command("run", QUEUES, "--", "--torch")
    assert "equal: True" in done.stdout and "the NPU backend is not simulated" in done.stderr
    x = torch.rand(70, 5, dtype=torch.bfloat16, requires_grad=True).T
    assert_same(softmax(x).y, softmax(x.detach().float().numpy().astype("bfloat16")).y)
    same = torch.ones(8, dtype=torch.bfloat16)
    assert ascendsim.as_launchable(same).ctypes.data == same.data_ptr()
    assert ascendsim.compare(same, np.ones(8, "bfloat16"))


def test_what_needs_a_compiler_is_refused_by_name():
    with pytest.raises(AttributeError, match=r"does not offer asc\.inline"):
        asc.inline("int x = 0;")
