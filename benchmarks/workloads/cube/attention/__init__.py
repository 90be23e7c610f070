"""flash_attn_lite: one head of attention, in the versions of the vendor's tutorial."""

from functools import partial

import ascendsim
from ascendsim import asc, placeholder
from workloads.cube.attention.cube_side import cube_side_of
from workloads.cube.attention.shared import SIDE, Arrays, Schedule, Version, my_tasks, stages_of
from workloads.cube.attention.vector_side import vector_side_of
from workloads.cube.scaling import CubeWorkload, Rounds, Run

VERSIONS = {
    "v0": Version(Schedule.SERIAL, weights_through_gm=True, products_through_gm=True),
    "v1": Version(Schedule.SERIAL, weights_through_gm=True),
    "v2": Version(Schedule.SERIAL),
    "v3": Version(Schedule.PAIRS),
    "v4": Version(Schedule.OVERLAPPED_PAIRS),
    "v5": Version(Schedule.OVERLAPPED_PAIRS, fetches_values_early=True),
    "v8": Version(Schedule.ROLLING, fetches_values_early=True),
}


def _run_cube_core(version: Version, arrays: Arrays, tasks: int, key_tiles: int) -> None:
    side = cube_side_of(version, arrays)
    for turn, task in enumerate(my_tasks(tasks)):
        side.begin_task(turn, task)
        for stage in stages_of(version, key_tiles):
            if stage.starts:
                side.score(stage.key_tile)
            else:
                side.mix(stage.key_tile)
    side.close()


def _run_vector_core(version: Version, arrays: Arrays, tasks: int, key_tiles: int) -> None:
    side = vector_side_of(version, arrays)
    for turn, task in enumerate(my_tasks(tasks)):
        side.begin_task(turn, task)
        for stage in stages_of(version, key_tiles):
            if stage.starts:
                side.weigh(stage.key_tile)
            else:
                side.accumulate(stage.key_tile)
        side.end_task()


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2, auto_sync=False)
def attention_kernel(
    output: asc.GlobalAddress,
    queries: asc.GlobalAddress,
    keys: asc.GlobalAddress,
    values: asc.GlobalAddress,
    scores: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    mixed: asc.GlobalAddress,
    version: Version,
    tasks: int,
    key_tiles: int,
) -> None:
    addresses = (output, queries, keys, values, scores, weights, mixed)
    arrays = Arrays(*[asc.GlobalTensor(address) for address in addresses])
    if asc.ascend_is_aic():
        _run_cube_core(version, arrays, tasks, key_tiles)
    else:
        _run_vector_core(version, arrays, tasks, key_tiles)


def launch(version: Version, cores: int, tasks: int, key_tiles: int) -> ascendsim.Profile:
    query_shape = (tasks * SIDE, SIDE)
    key_shape = (key_tiles * SIDE, SIDE)
    output = placeholder(query_shape, "bfloat16")
    queries = placeholder(query_shape, "bfloat16")
    keys = placeholder(key_shape, "bfloat16")
    values = placeholder(key_shape, "bfloat16")
    scores = placeholder(query_shape, "float32")
    weights = placeholder(query_shape, "bfloat16")
    mixed = placeholder(query_shape, "float32")
    arrays = (output, queries, keys, values, scores, weights, mixed)
    return attention_kernel[cores](*arrays, version, tasks, key_tiles)


def workload(version: Version, cores: int, tasks: int, key_tiles: int) -> CubeWorkload:
    """It is scaled both ways. Keys and values fit L2, so only a core's first task misses them."""
    turns = Rounds(1, 2, asc.ceildiv(tasks, cores))
    tiles = Rounds(8, 32, key_tiles)
    busy_share = tasks / (cores * turns.whole)
    runs = []
    for turn_count, turn_weight in turns.weights().items():
        for tile_count, tile_weight in tiles.weights().items():
            short = partial(launch, version, cores, turn_count * cores, tile_count)
            runs.append(Run(short, turn_weight * tile_weight, busy_share))
    return CubeWorkload(
        whole=partial(launch, version, cores, tasks, key_tiles),
        short_runs=tuple(runs),
        scaled_from=f"{turns.few} and {turns.more} of {turns.whole} tasks a core, "
        f"over {tiles.few} and {tiles.more} of {tiles.whole} tiles of keys",
    )


WORKLOADS = {
    **{f"flash_attn_lite/{name}": workload(x, 32, 1024, 1024) for name, x in VERSIONS.items()},
    "flash_attn_lite/v0_short": workload(VERSIONS["v0"], 28, 256, 256),
    "flash_attn_lite/v1_short": workload(VERSIONS["v1"], 28, 256, 256),
}
