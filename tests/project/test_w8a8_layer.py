"""The example of a quantised layer, at small sizes."""

import re
from pathlib import Path

import ascendsim
import w8a8_layer


def test_three_launches_come_close_to_the_float_layer(capsys):
    with ascendsim.Simulator() as simulator:
        w8a8_layer.main(["--tokens", "40", "--hidden", "512", "--outputs", "100"])
    text = capsys.readouterr().out

    kernels = [profile.kernel for profile in simulator.profiles]
    assert kernels == ["rms_norm_quant_v3", "trans_quant_param", "quant_matmul"]
    for profile in simulator.profiles:
        assert re.search(rf"{profile.kernel} +{profile.duration_us:.2f} µs", text)
        assert not profile.warnings
    alone_us, chain_us = re.search(r"all three +([\d.]+) µs +([\d.]+) µs", text).groups()
    assert float(chain_us) < float(alone_us)
    error_percent = float(re.search(r"error is ([\d.]+)%", text)[1])
    assert 0.5 < error_percent < 2


def test_the_demo_runs_it():
    makefile = (Path(__file__).parents[2] / "Makefile").read_text("utf-8")
    assert "examples/w8a8_layer.py" in makefile.partition("demo:")[2].partition("\n\n")[0]
