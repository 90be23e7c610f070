"""`ascendsim run` and `explore` on the matrix operators."""

import json
import sys

import numpy as np
import pytest

import ascendsim
from ascendsim import cli
from ascendsim_kernels.matmuls.commands import QUANT_MATMUL
from matmul_cases import quant_call
from matmul_reference import matmul_reference, quant_matmul_reference

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command in this process, in an empty folder. Returns what it prints."""
    monkeypatch.chdir(tmp_path)

    def call(line, code=0):
        monkeypatch.setattr(sys, "argv", ["ascendsim", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, errors = capsys.readouterr()
        assert (stop.value.code or 0) == code, out + errors
        return errors if code else out

    return call


@pytest.mark.parametrize(
    ("options", "path", "dtype"),
    [
        ("", "fixpipe", "float16"),
        ("--set out_dtype=int8 --with offset --with bias", "fixpipe", "int8"),
        ("--set out_dtype=int32 --set transpose_x1=true", "raw", "int32"),
        ("--with pertoken_scale --type bias=float16 --with bias", "mix", "float16"),
        ("--type scale=float32", "mix", "float16"),
        ("--type scale=float32 --dims scale=1 --set out_dtype=bf16", "fixpipe_cut", "bfloat16"),
        ("--dtype float8_e4m3fn --type x2=float8_e5m2 --with bias", "fixpipe", "float16"),
        ("--dtype hifloat8 --with pertoken_scale --set out_dtype=float32", "mix", "float32"),
        ("--dtype float8_e5m2 --type scale=float8_e8m0 --set transpose_x2=true", "mx", "float16"),
    ],
)
def test_generated_inputs_reach_every_path_and_give_ordinary_numbers(run, options, path, dtype):
    text = run(f"run quant_matmul --shape 20x70x36 --output y.npy {options}")
    assert path in text.split()
    y = np.load("y.npy").view(dtype).astype(np.float64)
    assert y.shape == (20, 36) and np.isfinite(y).all() and len(np.unique(y)) > 100
    run(f"run quant_matmul --shape 20x70x36 --timing-only {options}")


def test_batch_axes_go_in_front_of_the_shape(run):
    line = "run matmul --shape 2x3x5x6x7 --dtype float32 --with bias --set transpose_b=true"
    shown = json.loads(run(f"{line} --tiling cores=2 --output y.npy --json"))
    assert shown["tiling"]["cores"] == 2
    assert np.load("y.npy").shape == (2, 3, 5, 7)


def test_matmul_takes_files_of_every_kind(run):
    a = np.arange(40).reshape(8, 5).astype("bfloat16")
    b = np.ones((8, 3), "bfloat16")
    np.save("y.npy", matmul_reference(a, b, transpose_a=True).astype("bfloat16"))
    np.savez("both.npz", a=a, b=b)
    np.savez("bits.npz", a=a.view(np.int16), b=b.view(np.int16))
    a.tofile("a.bin")
    b.tofile("b.bin")
    for inputs in (
        "--input both.npz",
        "--input bits.npz --dtype bfloat16",
        "--input a=a.bin --input b=b.bin --shape 5x8x3 --dtype bfloat16",
    ):
        run(f"run matmul {inputs} --set transpose_a=true --expect y.npy")


@pytest.mark.parametrize("kind", ["packed", "mix", "mx"])
def test_quant_matmul_takes_files(run, kind):
    call = quant_call(np.random.default_rng(0), kind, (9, 70, 12), bias_chance=1)
    np.save("y.npy", quant_matmul_reference(kind.replace("packed", "fixpipe"), **call))
    arrays = {name: x for name, x in call.items() if isinstance(x, np.ndarray)}
    np.savez("inputs.npz", **arrays)
    options = [f"--set {name}={value}" for name, value in call.items() if name not in arrays]
    if kind == "mx":  # NumPy saves these types as bare bytes.
        options += [f"--type {name}={call[name].dtype}" for name in ("x1", "x2", "scale")]
    run(f"run quant_matmul --input inputs.npz {' '.join(options)} --expect y.npy")


def test_what_no_file_gives_is_generated_to_match(run):
    np.save("weights.npy", np.ones((12, 70), np.int8))
    text = run("run quant_matmul --input x2=weights.npy --set transpose_x2=true --output y.npy")
    assert "x1, scale" in text
    assert np.load("y.npy").shape == (1024, 12)


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("matmul --shape 64x64", "MxKxN"),
        ("matmul --shape 0x64x64", "(empty)"),
        ("matmul --shape 3000000x1x3000000", "a quarter of this machine's memory"),
        ("matmul --shape 65536x65536x65536 --timing-only", "--max-instructions"),
        ("matmul --dtype int8", "quant_matmul"),
        ("matmul --shape 4x9x4 --input a=a.npy", "a has the shape [4, 8], and --shape says [4, 9]"),
        ("matmul --tiling base_m=512,base_n=512", "of L0C"),
        ("matmul --with scale", "scale is no input"),
        ("quant_matmul --type scale=float32 --set out_dtype=int8", "trans_quant_param"),
        ("quant_matmul --set out_dtype=nonsense", "no element type"),
        ("quant_matmul --input x1=fp8.npy", "--dtype float8_e4m3fn"),
        ("quant_matmul --shape 4x8x8 --input x2=square.npy", "--type x2=DTYPE"),
    ],
)
def test_bad_input(run, line, phrase):
    np.save("a.npy", np.ones((4, 8), np.float16))
    np.save("fp8.npy", np.ones((4, 8), "float8_e4m3fn"))
    np.save("square.npy", np.ones((8, 8), "float8_e4m3fn"))
    assert phrase in " ".join(run(f"run {line}", code=2).split())


@pytest.mark.parametrize("target", ["matmul", "quant_matmul --with pertoken_scale"])
def test_the_default_search(run, target):
    found = json.loads(run(f"explore {target} --shape 64x256x96 --workers 1 --json"))
    assert found["name"].endswith("64x256x96")
    assert len(found["candidates"]) > 5
    assert found["candidates"][0]["cycles"] <= found["default"]["cycles"]
    assert found["verification"] == "passed the checks, with values"
    assert "failed" not in {other["status"] for other in found["others"]}
    assert found["default"]["l1_bytes"] > 0
    assert bool(found["default"]["ub_bytes"]) == ("pertoken" in target)


@pytest.mark.parametrize(
    ("name", "dtype", "keeps_bits"),
    [("quant_matmul", "int8", True), ("quant_matmul", "hifloat8", False), ("matmul", None, False)],
)
def test_only_float_sums_depend_on_the_step(name, dtype, keeps_bits):
    found = ascendsim.explore(
        name, {"base_k": [32]}, shape=(16, 256, 16), dtype=dtype, workers=1, verify=False
    )
    (other,) = [one for one in found.candidates if one is not found.default]
    assert other.same_bits is keeps_bits
    assert "against L1 and cores" in str(found)


@pytest.mark.parametrize("optional", [[], ["pertoken_scale"]])
def test_pruning_keeps_the_winner_and_the_front(optional):
    grid = {"cores": [1, 4], "base_m": [16, 64], "base_n": [32, 128], "l1_buffers": [2, 4]}
    job = {"shape": (128, 512, 256), "optional": optional, "workers": 1, "verify": False}
    pruned = ascendsim.explore("quant_matmul", grid, **job)
    whole = ascendsim.explore("quant_matmul", grid, prune=False, **job)
    assert [one.cost for one in pruned.front] == [one.cost for one in whole.front]


def test_an_operator_derives_its_inputs_from_a_request():
    request = QUANT_MATMUL.request((2, 3, 4, 5), None, ["bias"], options={"transpose_x2": True})
    derived = QUANT_MATMUL.derive(request)
    derived.require_room()
    shapes = {name: spec.shape for name, spec in derived.inputs.items() if not spec.optional}
    assert shapes == {"x1": (2, 3, 4), "x2": (2, 5, 4), "scale": (5,), "bias": (5,)}
    assert (derived.title, derived.largest_output_bytes) == ("int8 2x3x4x5", 2 * 3 * 5 * 2)
