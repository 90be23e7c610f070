"""Runs a call of `asc.adv` so that a wrong reach shows: tensors are tight, outputs undefined."""

import ml_dtypes
import numpy as np

import ascendsim
from ascendsim import asc

BFLOAT16 = ml_dtypes.bfloat16


def run(body, outputs, *inputs, on=0, **jit_options):
    """Calls body(*outputs, *inputs) in UB, on vector core `on`. An output is (shape, dtype)."""
    results = [ascendsim.empty(shape, dtype) for shape, dtype in outputs]

    @asc.jit(**jit_options)
    def kernel(*addresses):
        if not asc.ascend_is_aiv() or asc.get_sub_block_idx() != on:
            return
        pipe = asc.TPipe()
        copies = []
        for number, address in enumerate(addresses):
            size_bytes = address.size * address.dtype.sizeof()
            buffer = asc.TBuf()
            pipe.init_buffer(buffer, size_bytes, name=f"t{number}")
            tensor = buffer.get(address.dtype, address.size)
            copies.append((tensor, asc.GlobalTensor(address), asc.DataCopyExtParams(1, size_bytes)))
        for near, far, burst in copies[len(results) :]:
            asc.data_copy_pad(near, far, burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(*(near for near, _, _ in copies))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for near, far, burst in copies[: len(results)]:
            asc.data_copy_pad(far, near, burst)

    kernel[1](*results, *map(np.ascontiguousarray, inputs))
    return results


def like(array):
    return array.shape, array.dtype


def uniform(shape, dtype, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def exact(array):
    return np.asarray(array).astype(np.float64)


def eps(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def assert_close(actual, expected, rtol=0.0, atol=0.0):
    """Both tolerances may be arrays. NaN and infinities must agree."""
    actual = exact(actual)
    with np.errstate(invalid="ignore"):
        is_near = np.abs(actual - expected) <= atol + rtol * np.abs(expected)
    is_near &= np.isfinite(expected)
    is_right = is_near | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    wrong = np.flatnonzero(~is_right)[:5]
    assert is_right.all(), (
        f"at {wrong}: {actual.flat[wrong]}, not {np.asarray(expected).flat[wrong]}"
    )
