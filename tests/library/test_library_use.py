"""The library in use: its refusals, whose line it blames, and the kernels that it serves."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import adv
from ascendsim.asc.reg.function import VectorFunction
from ascendsim.asc.reg.tracer import Tracer
from command import ascendsim_command
from harness import assert_same, fault, scratch
from library_bench import like, run, uniform

AR = adv.ReducePattern.AR
X = uniform(512, np.float32, 0.5, 2)
SOFTMAX = adv.SoftmaxTiling(src_m=4, src_k=128)
ROWS = adv.LayerNormPara(2, 256, 256)


def halves(tensor):
    return tensor.reinterpret_cast(asc.float16)


def integers(tensor):
    return tensor.reinterpret_cast(asc.int32)


def small_bytes():
    return scratch(512, asc.int8)


REFUSED = [
    ("argument", "dst is float16", lambda y, x: adv.tanh(halves(y), x)),
    ("argument", "src is int32", lambda y, x: adv.sin(y, integers(x))),
    ("argument", "src must be of type LocalTensor", lambda y, x: adv.log(y, X)),
    ("argument", "count must be an integer", lambda y, x: adv.erf(y, x, 64.0)),
    ("argument", "count must be an integer", lambda y, x: adv.erf(y, x, y)),
    ("argument", "count is -1", lambda y, x: adv.gelu(y, x, -1)),
    ("argument", "has no size", lambda y, x: adv.silu(y, asc.LocalTensor(asc.float32))),
    ("argument", "TanhAlgo.INTRINSIC", lambda y, x: adv.tanh(y, x, algo="fast")),
    ("argument", "beta must be a number", lambda y, x: adv.swish(y, x, 8, "1")),
    ("argument", "dst overlaps src", lambda y, x: adv.sigmoid(x[8:], x, 64)),
    ("bounds", "513 elements of src", lambda y, x: adv.floor(y, x, 513)),
    ("alignment", "dst starts 4 bytes", lambda y, x: adv.sign(y[1:], x, 8)),
    ("argument", "neither", lambda y, x: adv.power(y, 2.0, 3.0)),
    ("argument", "does not fit", lambda y, x: adv.power(integers(y), integers(x), 2**31)),
    ("argument", "src_shape is", lambda y, x: adv.reduce_sum(y, x, (2, 2, 2), AR)),
    ("argument", "sequence", lambda y, x: adv.reduce_sum(y, x, 512, AR)),
    ("argument", "ReducePattern.RA", lambda y, x: adv.reduce_max(y, x, (2, 8), "AR")),
    ("argument", "src is float16", lambda y, x: adv.reduce_sum(halves(y), halves(x), (2, 8), AR)),
    ("argument", "dst overlaps src", lambda y, x: adv.reduce_min(x, x, (2, 8), AR)),
    ("capacity", "1024 bytes", lambda y, x: adv.reduce_sum(y, x, (2, 256), AR, small_bytes())),
    ("argument", "temp_buffer overlaps", lambda y, x: adv.reduce_sum(y, x, (2, 256), AR, x)),
    ("argument", "does not broadcast", lambda y, x: adv.broadcast(y, x, (4, 8), (2, 8))),
    ("argument", "does not broadcast", lambda y, x: adv.broadcast(y, x, (4, 8), (8,))),
    ("argument", "no length", lambda y, x: adv.softmax(y, None, None, x, adv.SoftmaxTiling())),
    ("argument", "sum overlaps dst", lambda y, x: adv.softmax(y, y, None, x, SOFTMAX)),
    ("argument", "b_length is 0", lambda y, x: adv.rmsnorm(y, x, x, 0.0, adv.RmsNormTiling())),
    ("argument", "output overlaps x", lambda y, x: adv.layer_norm(x, y, y[8:], x, y, y, 0, ROWS)),
    ("argument", "offset is a tensor", lambda y, x: adv.quant(small_bytes(), x, 1.0, x)),
    ("argument", "whole number of rows", lambda y, x: adv.quant(small_bytes(), x, x[8:], 0.0)),
    (
        "alignment",
        "params.n is 12",
        lambda y, x: adv.dequant(y, integers(x), 1.0, adv.DequantParams(2, 12, 12)),
    ),
]


@pytest.mark.parametrize(("kind", "phrase", "body"), REFUSED)
def test_refusals_name_the_cause_and_the_users_line(kind, phrase, body):
    text = fault(kind, run, body, [], X, X, match=phrase)
    assert "test_library_use.py" in text and "adv." in text.splitlines()[0]


def test_a_shared_trace_blames_the_line_that_is_at_fault():
    def body(y, x):
        adv.tanh(y, x)
        adv.tanh(y, scratch(2048))

    text = fault("undefined", run, body, [like(X)], X)
    assert "adv.tanh(y, scratch(2048))" in text and "adv.tanh(y, x)" not in text


def test_the_free_ub_is_used_only_if_there_is_enough():
    def body(y, x):
        scratch(asc.pop_stack_buffer(asc.uint8).get_size() - 2048)
        adv.softmax(y, None, None, x, SOFTMAX)

    fault("capacity", run, body, [like(X)], X, match="above the last buffer has 2048")


def test_the_free_ub_lies_above_tensors_that_are_placed_by_address():
    def body(y, x):
        placed = asc.LocalTensor(asc.float32, addr=4096, tile_size=512)
        asc.adds(placed, x, 0.0, 512)
        adv.softmax(y, None, None, x, SOFTMAX)
        asc.adds(y, placed, 0.0, 512)

    assert_same(run(body, [like(X)], X)[0], X)


def layer(y, x):
    """Every family of calls, some with a scalar that was read from memory."""
    scalar = x.get_value(0)
    a = scratch(2048)
    b = scratch(2048)
    adv.swish(a, x, beta=scalar)
    adv.power(b, a, scalar, algo=adv.PowerAlgo.DOUBLE_FLOAT_TECH)
    adv.reduce_mean(a, b, (4, 128), AR)
    adv.broadcast(b, a, (4, 128), (4, 1))
    adv.welford_update(a, b, x, b, x, adv.WelfordUpdateParam(1, 512, 512, scalar))
    adv.layer_norm(y, b, b[8:], a, x, None, scalar, ROWS)
    adv.quant(a.reinterpret_cast(asc.int8), y, scalar, 0, 512)
    adv.softmax(y, None, None, y, SOFTMAX)


def test_traces_are_reused_and_time_goes_to_the_users_lines(monkeypatch):
    run(layer, [like(X)], X)
    monkeypatch.delattr(VectorFunction, "_trace")
    with ascendsim.Simulator() as simulator:
        run(layer, [like(X)], X + 1)
    explained = str(simulator.profiles[0].explain())
    assert "test_library_use.py" in explained and "powers.py" not in explained


def test_tracing_does_not_grow_with_the_rows(monkeypatch):
    steps = []
    add = Tracer.add
    monkeypatch.setattr(Tracer, "add", lambda *args: steps.append(add(*args)))

    def steps_for(rows):
        def body(y, x):
            adv.erf(y, x)
            adv.broadcast(y, x, (rows, 2, 148), (rows, 1, 148))
            para = adv.LayerNormPara(rows, 296, 296)
            adv.layer_norm(y, scratch(256), scratch(256), x, None, None, 0.0, para)

        steps.clear()
        x = uniform((rows, 296), np.float32)
        run(body, [like(x)], x)
        return len(steps)

    assert 0 < steps_for(14) == steps_for(42)


def test_a_run_without_values_takes_the_same_cycles():
    cycles = set()
    for values in (True, False):
        with ascendsim.Simulator(values=values) as simulator:
            run(layer, [like(X)], X)
        cycles.add(simulator.profiles[0].core_cycles)
    assert len(cycles) == 1


def test_the_vector_cores_of_a_mixed_kernel():
    (alone,) = run(layer, [like(X)], X)
    for vector_core in (0, 1):
        (mixed,) = run(layer, [like(X)], X, on=vector_core, kernel_type=asc.KernelType.MIX_AIC_1_2)
        assert_same(mixed, alone)


def test_the_cube_core_passes_over_the_calls():
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
    def kernel():
        asc.TPipe()
        x = scratch(2048)
        asc.duplicate(x, 0.0, 512)
        adv.power(integers(x), integers(x), integers(x))
        adv.softmax(x, None, None, x, SOFTMAX)

    assert "softmax_of_row_pairs" in str(kernel[1]().explain())


PYASC_PROGRAM = """
import numpy as np
import asc
from asc.language.adv import SoftmaxTiling


@asc.jit
def kernel(y: asc.GlobalAddress, x: asc.GlobalAddress, rows: int, length: int, epsilon: float):
    count = rows * length
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    a = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 512)
    b = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 2048, 512)
    asc.data_copy(a, x_gm, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.adv.tanh(a, a, count=count)
    tiling = asc.adv.RmsNormTiling(b_length=1, s_length=rows, h_length=length,
                                   original_h_length=length, reciprocal_of_h_length=1 / 128)
    asc.adv.rmsnorm(b, a, a, epsilon, tiling)
    asc.adv.reduce_max(a, b, asc.array(asc.uint32, [rows, length]), asc.adv.ReducePattern.AR)
    asc.adv.softmax(b, a, a[64:], b, SoftmaxTiling(src_m=rows, src_k=length))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y_gm, b, count)


x = np.linspace(-2, 2, 512, dtype=np.float32).reshape(4, 128)
y = np.zeros_like(x)
kernel[1](y, x, 4, 128, 0.25)
t = np.tanh(x)
e = np.exp(t / np.sqrt((t * t).mean(1, keepdims=True) + 0.25) * t[0])
print("close:", np.allclose(y, e / e.sum(1, keepdims=True), rtol=1e-5, atol=0))
"""


def test_a_pyasc_program(tmp_path):
    (tmp_path / "program.py").write_text(PYASC_PROGRAM)
    assert "close: True" in ascendsim_command("run", tmp_path / "program.py").stdout
