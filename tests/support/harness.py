"""Runs a few DSL calls on one core, with arrays placed in UB."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc


def in_ub(body, *arrays, dtypes=None, **jit_options):
    """Calls body(*tensors) on copies of the arrays, and returns what the tensors then hold."""
    arrays = [np.array(array, order="C") for array in arrays]

    @asc.jit(**jit_options)
    def kernel(*addresses):
        pipe, pairs = asc.TPipe(), []
        for k, (address, array) in enumerate(zip(addresses, arrays, strict=True)):
            pipe.init_buffer(buffer := asc.TBuf(), array.nbytes, name=f"t{k}")
            far, near = asc.GlobalTensor(address.reinterpret_cast(asc.uint8)), buffer.get(asc.uint8)
            pairs.append((far, near, asc.DataCopyExtParams(1, array.nbytes)))
            asc.data_copy_pad(near, far, pairs[-1][2])
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        types = dtypes or [address.dtype for address in addresses]
        body(*(near.reinterpret_cast(t) for (_, near, _), t in zip(pairs, types, strict=True)))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for pair in pairs:
            asc.data_copy_pad(*pair)

    kernel[1](*arrays)
    return arrays


def fault(kind, run, *args, match=None, **kwargs):
    with pytest.raises(ascendsim.KernelError, match=match) as caught:
        run(*args, **kwargs)
    assert caught.value.kind == kind, str(caught.value)
    return str(caught.value)


def assert_same(actual, expected):
    result = ascendsim.compare(actual, np.asarray(expected, actual.dtype))
    assert result, str(result)


def scratch(size_bytes, dtype=asc.float32):
    asc.get_tpipe_ptr().init_buffer(fresh := asc.TBuf(), size_bytes)
    return fresh.get(dtype)
