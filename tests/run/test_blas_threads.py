"""A cube launch computes on one BLAS thread, and leaves the caller's setting as it was."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ascendsim import asc
from ascendsim.support.blas import ONE_BLAS_THREAD


def numpys_threads():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools if "scipy.libs" not in pool["filepath"]}


@pytest.fixture(autouse=True)
def three_threads():
    with threadpool_limits(3, "blas"):
        if numpys_threads() != {3}:
            pytest.skip("the threads of this NumPy's BLAS cannot be set")
        yield


def test_a_launch_that_fails_lifts_the_limit_too():
    seen = []

    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
    def kernel():
        seen.append(numpys_threads())
        raise KeyError

    with pytest.raises(KeyError):
        kernel[1]()
    assert seen == [{1}]
    assert numpys_threads() == {3}


def test_the_limit_lasts_until_the_last_launch_has_left():
    with ONE_BLAS_THREAD:
        with ONE_BLAS_THREAD:
            pass
        assert numpys_threads() == {1}
    assert numpys_threads() == {3}
