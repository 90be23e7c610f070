"""An `ascendsim.empty` array that the host fills: gaps are found, and data is taken for none."""

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import fault

ELEMENTS = 4096


@asc.jit
def copy(y, x):
    tile = asc.LocalTensor(x.dtype, tile_size=x.size)
    asc.data_copy(tile, asc.GlobalTensor(x), x.size)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(asc.GlobalTensor(y), tile, x.size)


def varied(kind, dtype, seed):
    random = np.random.default_rng(seed)
    if kind == "normal":
        return (100 * random.standard_normal(ELEMENTS)).astype(dtype)
    return random.integers(0, 256, ELEMENTS * np.dtype(dtype).itemsize, np.uint8).view(dtype)


@pytest.mark.parametrize(
    ("kind", "dtype", "missing"),
    [
        ("normal", np.float16, 1),
        ("normal", ml_dtypes.bfloat16, 1),
        ("normal", np.int16, 1),
        ("any bits", np.uint16, 2),
        ("any bits", np.int8, 4),
    ],
)
@pytest.mark.parametrize("start", range(1000, 1008))
def test_a_short_gap_among_varied_data_is_found(kind, dtype, missing, start):
    data = varied(kind, dtype, seed=start)
    x = ascendsim.empty(ELEMENTS, dtype)
    x[:start] = data[:start]
    x[start + missing :] = data[start + missing :]
    fault("undefined", copy[1], np.zeros(ELEMENTS, dtype), x)


@pytest.mark.parametrize("kind", ["normal", "any bits"])
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float16, ml_dtypes.bfloat16])
def test_varied_data_without_a_gap_passes(kind, dtype):
    for seed in range(40):
        x = ascendsim.empty(ELEMENTS, dtype)
        x[:] = varied(kind, dtype, seed)
        y = np.zeros(ELEMENTS, dtype)
        copy[1](y, x)
        assert y.tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_a_run_without_values_does_not_take_one_unwritten_length_for_data(dtype):
    @asc.jit
    def use_a_length(lengths, index):
        assert asc.GlobalTensor(lengths).get_value(index) == 3

    lengths = ascendsim.empty(8, dtype)
    lengths[:4] = 3
    lengths[5:] = 3
    with ascendsim.Simulator(values=False, checks=False):
        use_a_length[1](lengths, 5)
        fault("argument", use_a_length[1], lengths, 4, match="nothing has written it")
