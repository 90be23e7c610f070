"""What a NumPy user tries first is refused with the way that works."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile


@asc.vf
def doubles_a_register(y, x):
    reg.RegTensor(asc.float32) * 2


@pytest.mark.parametrize(
    ("compute", "dtype", "fix"),
    [
        (lambda y, x: x * 2, "float32", "asc.muls"),
        (lambda y, x: np.float32(2) * x, "float32", "asc.muls"),
        (lambda y, x: np.exp(x), "float32", "asc.exp"),
        (lambda y, x: np.sum(x), "float32", "use a call"),
        (lambda y, x: x[1, :], "float32", r"t\[r \* pitch :\]"),
        (doubles_a_register, "float32", "reg.muls"),
        (lambda y, x: asc.exp(y, x, 64), "float64", "astype"),
    ],
)
def test_the_fix_shows_the_way(compute, dtype, fix):
    x = np.ones(64, dtype)
    with pytest.raises(ascendsim.KernelError, match=f"Fix: .*{fix}"):
        on_one_tile[1](x.copy(), x, compute)


@pytest.mark.parametrize(
    ("use", "fix"),
    [
        (lambda tile, gm: asc.add(tile, tile, gm, 64), "data_copy it first"),
        (lambda tile, gm: gm + 8, r"write t\[k:\]"),
        (lambda tile, gm: asc.data_copy(tile, gm[64:], 8), "starts past the end"),
        (lambda tile, gm: asc.data_copy(tile, gm, asc.DataCopyParams(2, 1, 9, 0)), "320 bytes"),
    ],
)
def test_a_slip_with_a_tensor_in_gm(use, fix):
    @asc.jit
    def kernel(x):
        use(asc.LocalTensor(asc.float32, tile_size=64), asc.GlobalTensor(x))

    with pytest.raises(ascendsim.KernelError, match=f"Fix: .*{fix}"):
        kernel[1](np.ones(64, np.float32))
