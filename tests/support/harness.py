"""Runs a few DSL calls as a kernel, on arrays that lie in UB or in GM."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg


def in_ub(body, *arrays, dtypes=None, **jit_options):
    """Calls body(*tensors) on copies of the arrays, and returns what the tensors then hold."""
    arrays = [np.array(array, order="C") for array in arrays]

    @asc.jit(**jit_options)
    def kernel(*addresses):
        asc.TPipe()
        copies = []
        tensors = []
        types = dtypes or [address.dtype for address in addresses]
        for number, (address, dtype) in enumerate(zip(addresses, types, strict=True)):
            size_bytes = arrays[number].nbytes
            near = scratch(size_bytes, asc.uint8, name=f"t{number}")
            far = asc.GlobalTensor(address.reinterpret_cast(asc.uint8))
            burst = asc.DataCopyExtParams(1, size_bytes)
            asc.data_copy_pad(near, far, burst)
            copies.append((far, near, burst))
            tensors.append(near.reinterpret_cast(dtype))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(*tensors)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for far, near, burst in copies:
            asc.data_copy_pad(far, near, burst)

    kernel[1](*arrays)
    return arrays


def on_gm(body, *arrays, cores=1, **options):
    kernel = asc.jit(**options)(
        lambda *addresses: (asc.TPipe(), body(*map(asc.GlobalTensor, addresses)))
    )
    return kernel[cores](*arrays)


def fault(kind, run, *args, match=None, **kwargs):
    with pytest.raises(ascendsim.KernelError, match=match) as caught:
        run(*args, **kwargs)
    assert caught.value.kind == kind, str(caught.value)
    return str(caught.value)


def assert_same(actual, expected):
    result = ascendsim.compare(actual, np.asarray(expected, actual.dtype))
    assert result, str(result)


def scratch(size_bytes, dtype=asc.float32, name=None):
    fresh = asc.TBuf()
    asc.get_tpipe_ptr().init_buffer(fresh, size_bytes, name=name)
    return fresh.get(dtype)


def loaded(source):
    value = reg.RegTensor(source.dtype)
    reg.load_align(value, source)
    return value
