"""Whole pyasc programs that multiply, at the sizes of pyasc's tutorials."""

from pathlib import Path

import pytest

from command import ascendsim_command

PROGRAM = Path(__file__).parent / "pyasc_programs" / "matmuls.py"


def run(*arguments):
    done = ascendsim_command("run", PROGRAM, "--", *arguments)
    for name in arguments:
        assert name.startswith("--") or f"{name} is right: True" in done.stdout
    return done.stdout + done.stderr


def test_mixed_cube_only_and_fused():
    assert "warning" not in run("mixed", "cube_only", "fused").lower()


def test_programs_that_do_each_share_twice_get_a_warning():
    assert "The bytes are equal" in run("by_hand_twice", "fused_twice", "batch_twice")


def test_with_torch():
    pytest.importorskip("torch", reason="torch is optional")
    run("fused", "by_hand_twice", "--torch")
