"""A device of round numbers, and the pieces of kernels whose cycles on it follow by hand."""

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg

TILE = 3200  # Of float32: 12800 bytes, or 100 sectors.
TILE_BYTES = 4 * TILE

ROUND_NUMBERS = {
    "vector_cores": 2,
    "clock_mhz": 1000,
    "sector_bytes": 128,
    "hbm_tb_s": 0.128,  # 128 bytes a cycle: a tile in 100 cycles.
    "l2_tb_s": 0.32,  # 320 bytes a cycle: a tile in 40.
    "dma_bytes_per_cycle": 640,  # A tile in 20, so the pipe is not the limit.
    "dma_issue_cycles": 10,
    "hbm_latency_cycles": 500,
    "l2_latency_cycles": 200,
    "store_latency_cycles": 200,
    "hbm_page_bytes": 1024,
    "flag_latency_cycles": 10,
    "sync_all_cycles": 1000,
    "vf_start_cycles": 50,
    "vf_drain_cycles": 30,
    "vf_dispatch_width": 5,
}
# These cost nothing, except in the tests that are about them.
FREE = (
    "launch_cycles",
    "launch_cycles_per_core",
    "cold_code_cycles",
    "cold_translation_cycles",
    "scalar_flag_cycles",
    "scalar_queue_cycles",
    "scalar_copy_cycles",
    "scalar_vector_cycles",
    "scalar_access_cycles",
    "burst_overhead_bytes",
    "hbm_turnaround_cycles",
    "vf_hidden_cycles",
    "vf_loop_entry_cycles",
    "vf_load_delay_cycles",
    "vf_compute_delay_cycles",
    "vf_write_delay_cycles",
)

HBM_STREAM = 100
HBM_LATENCY = 500
L2_STREAM = 40
L2_LATENCY = 200
LOAD = HBM_STREAM + HBM_LATENCY
STORE = L2_STREAM + L2_LATENCY
FLAG = 10
SYNC_ALL = 1000
COMPUTE = 100  # One call of add_one; test_one_vector_function derives it.


def run(body, blocks=1, warm=False, **changes):
    """Times `body(y, x)`, where y and x are GlobalTensors of eight tiles."""

    @asc.jit
    def kernel(y, x):
        body(asc.GlobalTensor(y), asc.GlobalTensor(x))

    device = ascendsim.device(**(ROUND_NUMBERS | dict.fromkeys(FREE, 0) | changes))
    with ascendsim.Simulator(device, values=False, checks=False, warm=warm):
        y = ascendsim.empty(8 * TILE, "float32")
        x = ascendsim.placeholder(8 * TILE, "float32")
        return kernel[blocks](y, x)


def ub_tile(number):
    return asc.LocalTensor(asc.float32, addr=number * TILE_BYTES, tile_size=TILE)


def load(x, number):
    asc.data_copy(ub_tile(number), x[number * TILE :], TILE)


def store(y, number):
    asc.data_copy(y[number * TILE :], ub_tile(number), TILE)


def flag(event):
    asc.set_flag(event)
    asc.wait_flag(event)


@asc.vf
def add_one(tile):
    every = reg.create_mask(asc.float32)
    value = reg.RegTensor(asc.float32)
    reg.load_align(value, tile)
    reg.adds(value, value, 1.0, every)
    reg.store_align(tile, value, every)


def compute(times=1):
    for _ in range(times):
        add_one(ub_tile(0))


def ends(profile):
    return [end for _, end in profile.core_spans]
