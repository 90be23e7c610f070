"""Runs one copy between GM and UB, with both sides filled beforehand."""

import numpy as np

from ascendsim import asc

ALL = asc.PipeID.PIPE_ALL
KERNEL_TYPES = [asc.KernelType.AIV_ONLY, asc.KernelType.MIX_AIC_1_1]


def around_ub(body, near, far, **options):
    """Calls body(tensor in UB, tensor in GM). Returns what both then hold, and the profile."""
    near = near.copy()
    far = far.copy()

    @asc.jit(**options)
    def kernel(near, far):
        image = asc.GlobalTensor(near)
        local = asc.LocalTensor(near.dtype, tile_size=near.size)
        asc.data_copy(local, image, near.size)
        asc.pipe_barrier(ALL)
        body(local, asc.GlobalTensor(far))
        asc.pipe_barrier(ALL)
        asc.data_copy(image, local, near.size)

    profile = kernel[1](near, far)
    return near, far, profile


def random_elements(rng, count, dtype):
    return rng.integers(1, 100, count).astype(dtype)


def launch(body, *arrays, cores=1, **options):
    return asc.jit(**options)(body)[cores](*arrays)


def floats(count=1024):
    return np.arange(count, dtype=np.float32)


def tile(count=1024):
    return asc.LocalTensor(asc.float32, tile_size=count)


def sync(event):
    asc.set_flag(event)
    asc.wait_flag(event)
