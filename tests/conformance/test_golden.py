"""The vendor's operators against expected bits, and against the vendor's verdict on each call."""

import ml_dtypes  # noqa: F401  (teaches NumPy the names of its types)
import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import quant_matmul, rms_norm_quant_v3, trans_quant_param
from reference_data import one_test_per_record

# By the argument of a test: the file of its records, and their key in it.
RECORDS = {
    "case": ("golden/cases.json", "cases"),
    "call": ("golden/refusals.json", "calls"),
    "matmul_case": ("golden_matmul/cases.json", "cases"),
    "matmul_call": ("golden_matmul/refusals.json", "calls"),
}
HOST_TYPES = {"hifloat8": "uint8", "float8_e8m0": "float8_e8m0fnu"}


def pytest_generate_tests(metafunc):
    for argument, (file, key) in RECORDS.items():
        one_test_per_record(metafunc, argument, file, key, lambda _, record: record["name"])


def host_type(spec):
    return HOST_TYPES.get(spec["dtype"], spec["dtype"])


def stored_arrays(request, folder, case):
    path = request.config.getoption("--reference-data") / folder / case["file"]
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def typed(stored, specs):
    return {name: stored[name].view(host_type(spec)) for name, spec in specs.items()}


def run(record, inputs):
    if record["op"] == "pack":
        result = trans_quant_param(**{"scale": None} | inputs, **record["attrs"])
        return result, {"y": result.out}
    if record["op"] == "quant_matmul":
        required = dict.fromkeys(("x1", "x2", "scale"))
        result = quant_matmul(**required | inputs, **record["attrs"])
        return result, {"y": result.y}
    required = dict.fromkeys(("x", "gamma", "scales1"))
    result = rms_norm_quant_v3(**required | inputs, **record["attrs"])
    outputs = {name: getattr(result, name) for name in ("y1", "y2", "rstd")}
    return result, {name: value for name, value in outputs.items() if value is not None}


def test_golden(case, request):
    stored = stored_arrays(request, "golden", case)
    inputs = typed(stored, case["inputs"])
    with ascendsim.Simulator(ascendsim.device(**case.get("platform", {}))):
        result, outputs = run(case, inputs)

    assert outputs.keys() == case["outputs"].keys()
    for name, spec in case["outputs"].items():
        actual = outputs[name]
        assert list(actual.shape) == spec["shape"]
        assert actual.dtype.name == host_type(spec)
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


@pytest.mark.filterwarnings("error::ascendsim.KernelWarning")
def test_golden_matmul(matmul_case, request):
    stored = stored_arrays(request, "golden_matmul", matmul_case)
    inputs = typed(stored, matmul_case["inputs"])
    with ascendsim.Simulator(ascendsim.device(**matmul_case.get("platform", {}))):
        if packing := matmul_case.get("packed_from"):
            floats = typed(stored, packing["inputs"])
            scale = floats["pack_scale"]
            words = trans_quant_param(scale, floats.get("pack_offset"), packing["round_mode"]).out
            np.testing.assert_array_equal(words.ravel(), inputs["scale"].view(np.uint64))
        result, _ = run(matmul_case, inputs)

    spec = matmul_case["outputs"]["y"]
    assert (result.y.dtype.name, list(result.y.shape)) == (spec["dtype"], spec["shape"])
    np.testing.assert_array_equal(result.y.view(stored["y"].dtype), stored["y"])
    assert result.profile.notes["path"] == matmul_case["path"]


def test_verdict(call):
    check_verdict(call)


# Ones are no sensible packed words, and only the verdict counts here.
@pytest.mark.filterwarnings("ignore::ascendsim.KernelWarning")
def test_matmul_verdict(matmul_call):
    check_verdict(matmul_call)


def check_verdict(call):
    specs = call["inputs"]
    inputs = {name: np.ones(spec["shape"], host_type(spec)) for name, spec in specs.items()}
    if call["verdict"] != "accepted":
        with pytest.raises(ValueError) as refusal:
            run(call, inputs)
        assert refusal.value.reason == call["reason"]
        return
    result, outputs = run(call, inputs)
    assert {name: list(y.shape) for name, y in outputs.items()} == call["output_shapes"]
    if "strategy" in call:
        assert result.tiling.strategy == call["strategy"]
