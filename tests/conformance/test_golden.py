"""Both operators against expected bits, and against the vendor's verdict on each call."""

import ml_dtypes  # noqa: F401  (teaches NumPy the names of its types)
import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import rms_norm_quant_v3, trans_quant_param
from reference_data import one_test_per_record


def pytest_generate_tests(metafunc):
    one_test_per_record(metafunc, "case", "golden/cases.json", "cases", lambda _, r: r["name"])
    one_test_per_record(metafunc, "call", "golden/refusals.json", "calls", lambda _, r: r["name"])


def run(record, inputs):
    if record["op"] == "pack":
        result = trans_quant_param(**{"scale": None} | inputs, **record["attrs"])
        return result, {"y": result.out}
    required = dict.fromkeys(("x", "gamma", "scales1"))
    result = rms_norm_quant_v3(**required | inputs, **record["attrs"])
    outputs = {name: getattr(result, name) for name in ("y1", "y2", "rstd")}
    return result, {name: value for name, value in outputs.items() if value is not None}


def test_golden(case, request):
    folder = request.config.getoption("--reference-data") / "golden"
    with np.load(folder / case["file"], allow_pickle=False) as file:
        stored = dict(file)
    inputs = {name: stored[name].view(spec["dtype"]) for name, spec in case["inputs"].items()}
    with ascendsim.Simulator(ascendsim.device(**case.get("platform", {}))):
        result, outputs = run(case, inputs)

    assert outputs.keys() == case["outputs"].keys()
    for name, spec in case["outputs"].items():
        actual = outputs[name]
        assert list(actual.shape) == spec["shape"]
        assert actual.dtype.name == spec["dtype"].replace("hifloat8", "uint8")
        if spec["dtype"] == "int4":
            actual = ascendsim.pack_int4(actual)
        bits = actual.view(stored[name].dtype)
        if name == "rstd":
            bits = np.where(np.isnan(actual), 0x7FFFFFFF, bits)
        np.testing.assert_array_equal(bits, stored[name], err_msg=name)
    if vendor := case.get("tiling"):
        ours = result.tiling
        assert (ours.strategy, ours.cores) == (vendor["strategy"], vendor["usedCores"])
        assert ours.tile_length == vendor.get("baseN")
        assert ours.rows_per_tile <= vendor.get("ubFactor", 128)


def test_verdict(call):
    inputs = {name: np.ones(spec["shape"], spec["dtype"]) for name, spec in call["inputs"].items()}
    if call["verdict"] != "accepted":
        with pytest.raises(ValueError) as refusal:
            run(call, inputs)
        assert refusal.value.reason == call["reason"]
        return
    result, outputs = run(call, inputs)
    assert {name: list(y.shape) for name, y in outputs.items()} == call["output_shapes"]
    if "strategy" in call:
        assert result.tiling.strategy == call["strategy"]
