"""The kernels of the two capstones give the right values."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim_kernels import Refusal, matmul_steps, rms_norm_steps
from ascendsim_kernels.matmul_steps import matmul_step
from ascendsim_kernels.matmul_steps.k_loop import KLoop
from ascendsim_kernels.matmul_steps.moves import A1, A2, CO1, drain, feed, sync


@pytest.mark.parametrize("number", range(len(rms_norm_steps.STEPS)))
def test_a_step_of_your_own_handles_uneven_shares_and_a_short_last_tile(number):
    x = ascendsim.sample((17, 384), "float16") * np.arange(1, 18, dtype="float16")[:, None]
    gamma = ascendsim.sample(384, "float16", seed=1)
    cores = 1 if number < 2 else 3
    step = rms_norm_steps.Step("mine", rms_norm_steps.STEPS[number].kernel, cores)
    y, profile = rms_norm_steps.rms_norm_quant_step(step, x, gamma, np.float16([20]), np.int8([-3]))

    wide = x.astype(float)
    rms = np.sqrt((wide * wide).mean(axis=1, keepdims=True) + 1e-6)
    exact = wide / rms * gamma * 20 - 3
    assert abs(y - exact).max() < (0.54 if number < 3 else 1.001)
    assert (profile.kernel, profile.cores) == ("rms_norm_quant/mine", cores)


def whole_numbers(shape, dtype, seed):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("step", matmul_steps.STEPS, ids=lambda step: step.name)
def test_a_matmul_step_multiplies_with_uneven_shares(step):
    a = whole_numbers((3 * step.tile, 512), np.float16, seed=0)
    b = whole_numbers((2 * step.tile, 512), np.float16, seed=1)
    cores = step.cores or 4
    c, profile = matmul_step(step._replace(cores=cores), a, b)
    assert (c == a.astype(float) @ b.astype(float).T).all()
    assert (profile.kernel, profile.cores, profile.warnings) == (f"matmul/{step.name}", cores, [])


@pytest.mark.parametrize(
    ("step", "a_shape", "b_shape", "dtype", "phrase"),
    [
        (6, (256, 256), (256, 256), "float16", "there are 0 to 5"),
        (1, (256, 256), (256, 256), "float32", "must be float16"),
        (1, (256, 256), (256, 512), "float16", r"must be \[m, k\] and \[n, k\]"),
        (1, (64, 256), (256, 256), "float16", "multiples of 256"),
        (0, (64, 64), (64, 64), "float16", "k of 256"),
        (0, (0, 256), (64, 256), "float16", "multiples of 64"),
    ],
)
def test_a_matmul_step_refuses_what_it_cannot_do(step, a_shape, b_shape, dtype, phrase):
    with pytest.raises(Refusal, match=phrase):
        matmul_step(step, np.zeros(a_shape, dtype), np.zeros(b_shape, dtype))


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def one_tile(c, a, b, m, n, k):
    asc.TPipe()
    k_loop = KLoop(m, n)
    sums = asc.LocalTensor(c.dtype, CO1, addr=0, tile_size=256 * 256)
    k_loop.multiply(sums, asc.GlobalTensor(a), asc.GlobalTensor(b), k)
    sync(asc.HardEvent.M_FIX)
    drain(asc.GlobalTensor(c), sums, m, n, pitch=n)


@pytest.mark.parametrize(("operands", "sums"), [("float16", "float32"), ("int8", "int32")])
@pytest.mark.parametrize("seed", range(8))
def test_the_k_loop_takes_any_tile_and_any_k(seed, operands, sums):
    random = np.random.default_rng(seed)
    m, n = (int(side) for side in random.choice([1, 7, 16, 40, 100, 256], 2))
    k = int(random.integers(1, 1200))
    a = whole_numbers((m, k), operands, seed)
    b = whole_numbers((n, k), operands, seed + 100)
    c = ascendsim.empty((m, n), sums)
    assert not one_tile[1](c, a, b, m, n, k).warnings
    assert (c == a.astype(float) @ b.astype(float).T).all()


def test_a_feed_cannot_begin_inside_a_strip():
    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
    def inside():
        l1 = asc.LocalTensor(asc.int8, A1, addr=0, tile_size=1024)
        l0 = asc.LocalTensor(asc.int8, A2, addr=0, tile_size=1024)
        feed(l0, l1, 16, 32, first_column=16)

    with pytest.raises(ascendsim.KernelError, match="int8 has 32 columns"):
        inside[1]()
