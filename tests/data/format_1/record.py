"""Made the profiles in this folder, and views.json.gz: what release 0.1.0 showed of them.

Those files stand for what users have saved, so never make them again. This ran in this folder,
with release 0.1.0 and tests/ on the path, as: python -c "import runpy; runpy.run_path('record.py')"
"""

import gzip
import json
from pathlib import Path

import numpy as np

import ascendsim
from ascendsim import asc
from profile_views import views_of

TILE = 2048
TILE_BYTES = 4 * TILE


@asc.jit
def flags(y, x):
    scratch = asc.TBuf()
    asc.TPipe().init_buffer(scratch, TILE_BYTES)
    tile = scratch.get(asc.float32)
    asc.set_flag(asc.HardEvent.MTE3_MTE2, 3)
    for start in range(0, 3 * TILE, TILE):
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, 3)
        asc.data_copy(tile, asc.GlobalTensor(x)[start:], TILE)
        asc.wait_flag(asc.HardEvent.MTE2_V, 1)  # A wait may be issued before its set.
        asc.set_flag(asc.HardEvent.MTE2_V, 1)
        asc.exp(tile, tile, TILE)
        asc.set_flag(asc.HardEvent.V_MTE3, 2)
        asc.wait_flag(asc.HardEvent.V_MTE3, 2)
        asc.data_copy(asc.GlobalTensor(y)[start:], tile, TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, 3)
    asc.wait_flag(asc.HardEvent.MTE3_MTE2, 3)


@asc.jit
def sync_all(y, x):
    scratch = asc.TBuf()
    asc.TPipe().init_buffer(scratch, TILE_BYTES)
    tile = scratch.get(asc.float32)
    core = asc.get_block_idx()
    asc.data_copy(tile, asc.GlobalTensor(x)[core * TILE :], TILE)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for _ in range(core + 1):
        asc.muls(tile, tile, 2.0, TILE)
    asc.sync_all()
    asc.data_copy(asc.GlobalTensor(y)[core * TILE :], tile, TILE)


@asc.jit
def scalar_access(y, x):
    scratch = asc.TBuf()
    asc.TPipe().init_buffer(scratch, TILE_BYTES)
    tile = scratch.get(asc.float32)
    asc.data_copy(tile, asc.GlobalTensor(x), TILE)
    for index in range(4):
        total = tile.get_value(index) + asc.GlobalTensor(x).get_value(100 * index)
        tile.set_value(index, total)
    asc.data_copy(asc.GlobalTensor(y), tile, TILE)
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE)


@asc.jit
def queues(y, x, tiles):
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN)
    outputs = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(inputs, 1, TILE_BYTES)
    pipe.init_buffer(outputs, 1, TILE_BYTES)
    for number in range(tiles):
        start = (asc.get_block_idx() * tiles + number) * TILE
        source = inputs.alloc_tensor(asc.float32)
        asc.data_copy(source, asc.GlobalTensor(x)[start:], TILE)
        inputs.enque(source)
        source = inputs.deque(asc.float32)
        result = outputs.alloc_tensor(asc.float32)
        asc.muls(result, source, 2.0, TILE)
        asc.sqrt(result, result, TILE)
        inputs.free_tensor(source)
        outputs.enque(result)
        result = outputs.deque(asc.float32)
        asc.data_copy(asc.GlobalTensor(y)[start:], result, TILE)
        outputs.free_tensor(result)


@asc.jit
def nothing():
    pass


x = np.ones(16 * TILE, np.float32)
y = np.zeros_like(x)
profiles = {
    "flags": flags[1](y, x),
    "sync_all": sync_all[3](y, x),
    "scalar_access": scalar_access[1](y, x),
    "nothing": nothing[2](),
}
with ascendsim.Simulator(ascendsim.device("Ascend950DT_9581", vector_cores=2)):
    profiles["waves"] = queues[5](y, x, 2)
with ascendsim.Simulator("every_field.toml", warm=True):
    profiles["custom_device"] = queues[2](y, x, 6)
profiles["custom_device"].notes["tiling"] = "six tiles for each core"

shown = {}
for name, profile in profiles.items():
    profile.save(f"{name}.profile")
    shown[name] = views_of(ascendsim.load_profile(f"{name}.profile"))
    shown[name]["device label"] = profile.device.label
Path("views.json.gz").write_bytes(gzip.compress(json.dumps(shown).encode(), mtime=0))
