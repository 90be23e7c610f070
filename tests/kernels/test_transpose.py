"""The transpose operator, against np.transpose."""

import itertools

import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import Refusal, transpose
from ascendsim_kernels.permute import OPERATOR

TYPES = ["uint8", "bfloat16", "float32", "int64", "complex128", "S3", "S6", "bool"]


def require_transposed(x, perm, tiling=None):
    result = transpose(x, perm, tiling)
    expected = np.transpose(x, perm)
    assert (result.y.shape, result.y.dtype) == (expected.shape, expected.dtype)
    assert result.y.tobytes() == expected.tobytes()
    return result


def random_bytes(rng, shape, dtype):
    size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    top = 2 if dtype == "bool" else 256
    return rng.integers(0, top, size_bytes, np.uint8).view(dtype).reshape(shape)


@pytest.mark.parametrize("seed", range(80))
def test_random_shapes_types_and_tilings(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 6
    shape = rng.integers(1, [900, 70, 18, 9, 6, 5][rank - 1], rank).tolist()
    x = random_bytes(rng, shape, TYPES[rng.integers(len(TYPES))])
    tiling = {
        "cores": int(rng.integers(1, 5)),
        "tile_bytes": 32 * int(rng.integers(4, 100)),
        "row_bytes": 32 * int(rng.integers(1, 4)),
        "buffers": int(rng.integers(1, 4)),
    }
    require_transposed(x, rng.permutation(rank), tiling if seed % 5 else None)


def test_every_order_of_four_axes():
    x = np.arange(3 * 4 * 9 * 10, dtype=np.int32).reshape(3, 4, 9, 10)
    for perm in itertools.permutations(range(4)):
        require_transposed(x, perm, {"row_bytes": 32})


def test_a_tile_with_three_outer_axes_is_stored_by_one_copy():
    x = np.arange(8 * 3 * 4 * 5, dtype=np.float32).reshape(8, 3, 4, 5)
    profile = require_transposed(x, None, {"row_bytes": 32}).profile
    assert {"N-D copies", "copies in loop mode"} <= set(profile.assumed_timings)


def test_odd_inputs():
    require_transposed(np.array(2.5), None)
    require_transposed(np.ones((1, 1, 1), np.int8), (1, -1, 0))
    require_transposed(np.arange(600).reshape(20, 30)[::2, ::-3], None)
    require_transposed(np.arange(10000).astype(np.uint8).reshape(2, 5000), None, {"cores": 1})


def test_a_large_job_uses_all_cores_with_or_without_values():
    x = ascendsim.sample((896, 1024), "float16")
    result = require_transposed(x, None)
    assert result.tiling.cores == ascendsim.active().device.vector_cores
    with ascendsim.Simulator(values=False):
        again = transpose(ascendsim.placeholder(x.shape, x.dtype), tiling=result.tiling)
    assert (again.y.shape, again.profile.cycles) == ((1024, 896), result.profile.cycles)


@pytest.mark.parametrize(
    ("reason", "x", "options"),
    [
        ("attribute", np.ones((2, 3)), {"perm": (0, 0)}),
        ("attribute", np.ones((2, 3)), {"perm": (0, 2)}),
        ("attribute", np.ones((2, 3)), {"perm": 1}),
        ("attribute", np.ones((2, 3)), {"perm": (True, False)}),
        ("tiling", np.ones((2, 3)), {"tiling": {"cores": True}}),
        ("empty", np.ones((2, 0)), {}),
        ("dtype", np.array([None]), {}),
        ("tiling", np.ones((2, 3)), {"tiling": {"tile_bytes": 1 << 18}}),
        ("tiling", np.ones((2, 3)), {"tiling": {"row_bytes": 40}}),
    ],
)
def test_refusals(reason, x, options):
    with pytest.raises(Refusal) as caught:
        transpose(x, **options)
    assert caught.value.reason == reason


def test_the_search_tries_only_tilings_that_run():
    x = ascendsim.sample((40, 70), "float16")
    grid = OPERATOR.grid(transpose(x).tiling)
    assert len(grid["tile_bytes"]) > 2
    for tile_bytes, row_bytes in itertools.product(grid["tile_bytes"], grid["row_bytes"]):
        require_transposed(x, None, {"tile_bytes": tile_bytes, "row_bytes": row_bytes})
