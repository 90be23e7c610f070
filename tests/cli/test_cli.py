import json
import os
import re
import shlex
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import ascendsim
from ascendsim import cli
from ascendsim_kernels import rms_norm_quant_v3, softmax
from command import ascendsim_command
from harness import assert_same

X = ascendsim.sample((6, 64), "bfloat16")
GAMMA = ascendsim.sample(64, "bfloat16", seed=1)
SCALES = np.float32([0.25])
RMS = "run rms_norm_quant_v3 "


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command in this process, in a folder of tensor files. Returns its exit code and text."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.asfortranarray(X))
    np.save("bits.npy", X.view(np.uint16))
    np.save("gamma_bits.npy", GAMMA.view(np.uint16))
    np.savez("none.npz")
    np.savez("unnamed.npz", X)
    np.savez_compressed("torch.npz", x=X.view(np.int16), gamma=GAMMA.view(np.int16), scales1=SCALES)
    with zipfile.ZipFile("saved_by_torch.npz", "w") as archive:
        archive.writestr("x/data.pkl", "")
    (tmp_path / "header.bin").write_bytes((tmp_path / "x.npy").read_bytes())
    (tmp_path / "part.toml").write_text("vector_cores = 8")
    np.save("double.npy", X.astype(float))
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    np.savez("all.npz", x=X, gamma=GAMMA, scales1=SCALES.astype(">f4"))
    for name, array in (("x", X), ("gamma", GAMMA), ("scales", SCALES)):
        array.tofile(f"{name}.bin")
    for name in ("x.npy", "all.npz", "x.bin"):
        (tmp_path / f"short_{name}").write_bytes((tmp_path / name).read_bytes()[:-40])
    (tmp_path / "empty.npy").touch()
    saved = (tmp_path / "x.npy").read_bytes()
    (tmp_path / "twice.npy").write_bytes(saved * 2)
    (tmp_path / "sent_as_text.npy").write_bytes(saved.replace(b"\n", b"\r\n"))
    with zipfile.ZipFile("with_notes.npz", "w") as archive:
        archive.writestr("x.npy", saved)
        archive.writestr("notes.txt", "from the second run")

    def call(line):
        monkeypatch.setattr(sys, "argv", ["ascendsim", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(
    "inputs",
    [
        "--input all.npz",
        "--input torch.npz --dtype bfloat16",
        "--input torch.npz --input x=x.npy",
        "--input unnamed.npz --input gamma=torch.npz --input scales1=torch.npz",
        "--input x=x.npy --input gamma=all.npz --input scales1=all.npz",
        "--input all.npz --input x=bits.npy --dtype bf16",
        "--shape 6x64 --dtype bfloat16 --input x.bin --input gamma=gamma.bin --input "
        "scales1=scales.bin --dims scales1=1",
    ],
)
def test_every_kind_of_file_gives_the_same_output(run, inputs):
    assert run(f"{RMS}{inputs} --output y1=y.npy")[0] == 0
    assert_same(np.load("y.npy"), rms_norm_quant_v3(X, GAMMA, SCALES).y1)


@pytest.mark.parametrize("dtype", [">f2", ">f4"])
def test_a_big_endian_input_gives_an_output_of_numbers(run, dtype):
    np.save("big.npy", X.astype(dtype))
    assert run("run softmax --input big.npy --output y.npy")[0] == 0
    expected = softmax(X.astype(dtype[1:])).y
    assert np.load("y.npy").dtype == expected.dtype
    assert_same(np.load("y.npy"), expected)


@pytest.mark.parametrize(
    "call",
    [
        "rms_norm_quant_v3 --shape 8x64",
        "matmul --shape 64x64x64",
        "quant_matmul --shape 64x64x64",
        "flash_attention",
        "transpose",
    ],
)
def test_a_tiling_may_be_given_as_a_profile_prints_it(run, call):
    _, text = run(f"run {call} --timing-only")
    printed = re.search(r"^  tiling +(.*)", text, re.MULTILINE)[1]
    assert run(f"run {call} --timing-only --tiling {shlex.quote(printed)}") == (0, text)


def test_scales_saved_from_torch_as_x_is_are_bfloat16(run):
    tensors = {"x": X, "gamma": GAMMA, "scales1": SCALES.astype("bfloat16")}
    np.savez("in.npz", **{name: tensor.view(np.int16) for name, tensor in tensors.items()})
    code, text = run(f"{RMS}--input in.npz --dtype bfloat16 --output y1=y.npy")
    assert code == 0
    assert "scales1 read as" in text
    assert_same(np.load("y.npy"), rms_norm_quant_v3(**tensors).y1)


@pytest.mark.parametrize(
    ("dst_type", "saved"),
    [
        ("float8_e5m2", lambda y: y),
        ("float8_e4m3fn", lambda y: y),
        ("float8_e4m3fn", lambda y: y.view(np.int8)),
        ("hifloat8", lambda y: y.view(np.int8)),
        ("int4", lambda y: y),
        ("int4", lambda y: y.astype(np.int8)),
        ("int4", lambda y: ascendsim.pack_int4(y).view(np.int8)),
        ("int4", lambda y: ascendsim.pack_int4(y).view(np.int32)),
    ],
)
def test_expected_outputs_as_people_save_them(run, dst_type, saved):
    np.savez("y.npz", y1=saved(rms_norm_quant_v3(X, GAMMA, SCALES, dst_type=dst_type).y1))
    code, text = run(f"{RMS}--input all.npz --set dst_type={dst_type} --expect y.npz")
    assert code == 0, text
    assert "all 384 elements are equal" in text


@pytest.mark.parametrize(
    ("grid", "phrase"),
    [("cores=1,024", "leading zero"), ("cores=1,,2", "joined by commas"), ("cores=1;2", "commas")],
)
def test_a_doubtful_grid_is_refused(run, grid, phrase):
    code, text = run(f"explore softmax --shape 8x64 --grid {grid}")
    assert code == 2
    assert phrase in text


@pytest.mark.parametrize("dst_type", ["int8", "int4", "hifloat8", "float8_e4m3fn"])
@pytest.mark.parametrize("file", ["y1=y.bin", "y1=y.npy", "y.npz"])
def test_an_output_compares_with_itself_and_not_with_another(run, dst_type, file):
    call = f"{RMS}--input all.npz --set dst_type={dst_type}"
    assert run(f"{call} --output {file}")[0] == 0
    assert run(f"{call} --expect {file}")[0] == 0
    code, text = run(f"{call} --expect {file} --set div_mode=false")
    assert code == 1 and "elements differ, by at most" in text


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("--input short_x.npy", "cut short"),
        ("--input short_all.npz", "cut short"),
        ("--input empty.npy", "cut short"),
        ("--input twice.npy", "longer than its header says"),
        ("--input sent_as_text.npy", "longer than its header says"),
        ("--input with_notes.npz", "member 'notes.txt' is not a .npy"),
        ("--input short_x.bin --shape 6x64 --dtype bf16", "has 728 bytes"),
        ("--input x.bin", "--shape and --dtype"),
        ("--input objects.npy", "Python objects"),
        ("--input double.npy", "float64"),
        ("--input x.npy --dtype float16", "not float16"),
        ("--shape 6x64 --dtype float16 --input gamma=gamma_bits.npy", "uint16"),
        ("--input x.npy --dims x=3x128", "--dims says"),
        ("--input torch.npz", "--dtype bfloat16"),
        ("--input x.pt", "t.view(torch.int16)"),
        ("--input saved_by_torch.npz", "torch.save wrote it"),
        ("--input header.bin --shape 6x64 --dtype bf16", "name it .npy"),
        ("--input all.npz --input torch.npz", "both hold x"),
        ("--shape 6x64 --shape 8x64", "--shape is given twice"),
        ("--shape 6x64 --dims x=8x64", "different shapes"),
        ("--dtype bf16 --type x=float16", "different types"),
        ("--type beta=float16", "add --with beta"),
        ("--dims beta=64", "add --with beta"),
        ("--input none.npz", "holds none of"),
        ("--device part.toml --save part.toml", "overwritten"),
        ("--msprof x.npy", "is a file"),
        ("--override part=1", "part"),
        ("--tiling cores={[1]}", "cores"),
        ("--input nowhere.npy", "No such file"),
        ("--input z=x.npy", "z is no input"),
        ("--input x.npy --output y1=x.npy", "overwritten"),
        ("--output y2=y.npy", "y2 is no output"),
        ("--html nowhere/r.html", "folder does not exist"),
        ("--shape 4x", "whole numbers"),
        ("--shape 0x8", "no elements"),
        ("--shape 9999999x9999999", "over the limit"),
        ("--set dst_type=int16", "allowed: 2 (int8)"),
        ("--set epsilon=small", "epsilon"),
        ("--tiling rows_per_tile=64,cores=1", "bytes of UB"),
        ("--device 950PR_9999", "Did you mean"),
        ("--override ub_byte=1", "did you mean ub_bytes"),
    ],
)
def test_bad_input_is_named(run, tmp_path, arguments, phrase):
    before = sorted(tmp_path.iterdir())
    code, text = run(RMS + arguments)
    assert code == 2 and text.startswith("error: ") and phrase in text, text
    assert sorted(tmp_path.iterdir()) == before


def test_json_version_and_devices(run):
    assert json.loads(run("run pack --shape 100 --json")[1])["tiling"]["cores"] == 1
    assert len(json.loads(run("devices --json")[1])) == 35
    assert ascendsim_command("--version").stdout == f"ascendsim {ascendsim.__version__}\n"


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"format = 1\nub_bytes = 8192\n", None),
        (b"\xef\xbb\xbf# Saved by Notepad\r\nbase = '950pr_9589'\r\nub_bytes = 8_192\r\n", None),
        (b'ub_bytes = "8192"', None),
        (b"ub_bytes = 8192.0", None),
        ("ub_bytes = 8192".encode("utf-16"), "save it as UTF-8"),
        (b"ub_bytes = 8,192", "line 1"),
        ("# Pasted\nub_bytes =\u00a08192".encode(), "Line 2 has the character 'no-break space'"),
        ("name = \u201cmine\u201d".encode(), "left double quotation mark"),
        (b'ub_bytes = "8 KiB"', "ub_bytes is '8 KiB'"),
        (b"UB_bytes = 8192", "did you mean ub_bytes"),
        (b"vector_cores = true", "not a number"),
        (b"hbm_tb_s = nan", "hbm_tb_s"),
        (b"format = 2", "has format = 2"),
        (b"", "sets nothing"),
    ],
)
def test_device_files_as_people_save_them(tmp_path, content, phrase):
    path = tmp_path / "mine.toml"
    path.write_bytes(content)
    if phrase:
        with pytest.raises(ValueError, match=phrase):
            ascendsim.device(str(path))
    else:
        assert ascendsim.device(path) == ascendsim.device(name="mine", ub_bytes=8192)


@pytest.mark.parametrize("verb", ["run", "explore"])
def test_files_are_written_though_nobody_reads_the_text(tmp_path, verb):
    reader, writer = os.pipe()
    os.close(reader)
    line = f"-u -m ascendsim {verb} pack --shape 64 --html out.html"
    subprocess.run([sys.executable, *line.split()], stdout=writer, cwd=tmp_path)
    os.close(writer)
    assert (tmp_path / "out.html").stat().st_size


def test_text_is_whole_where_no_locale_is_set(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    line = "-m ascendsim run pack --shape 64"
    assert "µs" in subprocess.check_output([sys.executable, *line.split()], encoding="utf-8")


CHATTY = """
import ascendsim
from ascendsim_kernels import softmax

def launch(cores=1, rows=8, check=False):
    print("hello")
    x = ascendsim.sample((rows, 64), "float16")
    y = softmax(x, tiling={"cores": cores}).y
    assert rows != 13, "unlucky"
    return check and ascendsim.compare(y, x)

launch()
"""


def test_a_users_function_and_its_mistakes(tmp_path):
    (tmp_path / "k.py").write_text(CHATTY)

    def command(line, code=0):
        return ascendsim_command(*line.split(), code=code, cwd=tmp_path)

    assert json.loads(command("run k.py --json").stdout)["cycles"]
    search = "explore k.py:launch --grid "
    found = json.loads(command(search + "cores=[1,2],rows=8,16 --json").stdout)
    assert len(found["candidates"]) == 4
    assert "it has cores, rows" in command(search + "core=1,2", 2).stderr
    assert "timing-only" in command(search + "cores=1,2 --set check=true", 2).stderr
    assert "unlucky" in command(search + "cores=1,2 --set rows=13", 1).stderr
