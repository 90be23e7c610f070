"""Launches on vector cores, timed without values, for the tests of views."""

import numpy as np

import ascendsim
import sum_across_cores
import vector_add
from ascendsim import asc
from ascendsim_kernels import rms_norm_quant_v3

SCRIPT = "</script><script>window.hacked=1</script><img src=x onerror='window.hacked=1'>"


def timed():
    return ascendsim.Simulator(values=False, checks=False)


def add(**tiling):
    with timed() as simulator:
        vector_add.launch(**tiling)
    return simulator.profiles[0]


def rms_norm(rows=4096, **tiling):
    x = ascendsim.empty((rows, 8192), "float16")
    row = ascendsim.empty(8192, "float16")
    with timed():
        return rms_norm_quant_v3(x, row, row, tiling=tiling).profile


def sum_with_a_barrier():
    arrays = [ascendsim.empty(size, "float32") for size in (1, 32, 1_000_000)]
    with timed():
        return sum_across_cores.with_a_barrier[32](*arrays)


def named(name):
    @asc.jit(name=name)
    def kernel(x):
        queue = asc.TQue()
        asc.TPipe().init_buffer(queue, 1, 256, name=name)
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(tile, asc.GlobalTensor(x), 64)  # </script>
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        asc.abs(tile, tile, 64)
        queue.free_tensor(tile)

    return kernel[1](np.ones(64, np.float32))
