"""`ascendsim.compare` counts differences in ulps or steps."""

import numpy as np
import pytest

import ascendsim


@pytest.mark.parametrize(
    "dtype",
    [
        "int4",
        "int8",
        "uint64",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "float8_e5m2",
        "float8_e4m3fn",
    ],
)
def test_compare(dtype):
    expected = np.ones((2, 3), dtype)
    actual = expected.copy()
    actual.view(f"u{actual.itemsize}")[1, 1:] += np.uint8([2, 3])
    result = ascendsim.compare(actual, expected)
    assert (bool(result), result.count, result.max_difference, result.first_index) == (
        False,
        2,
        3,
        (1, 1),
    )
    assert (result.expected, result.unit) == (1, "ulps" if "float" in dtype else "steps")
    assert ascendsim.compare(expected, expected.copy())


def test_compare_at_the_edges():
    tiny = np.float32([1e-45])
    assert ascendsim.compare(tiny, -tiny).max_difference == 2
    assert ascendsim.compare(np.float32([np.nan]), -np.float32([np.nan]))
    assert ascendsim.compare(np.float32([np.nan]), tiny).max_difference == np.inf
    assert (
        ascendsim.compare(np.int64([-(2**63)]), np.int64([2**63 - 1])).max_difference == 2**64 - 1
    )
    assert ascendsim.compare(np.uint8([0x0F]), np.uint8([0x10]), "hifloat8").max_difference == 1
