"""gm_to_l1: cube cores that only read, cutting tiles of a half matrix into strips in L1."""

from collections.abc import Callable
from functools import partial

from ascendsim import asc, placeholder
from ascendsim_kernels.matmuls.operands import rows_to_strips
from workloads.cube.fractals import L1
from workloads.cube.orders import Tile, by_rows, cut
from workloads.cube.scaling import CubeWorkload

CORES = 32
SIDE = 12288
PASSES = 4

Walk = Callable[[Tile], list[Tile]]  # From the whole matrix to the running core's tiles.


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY, auto_sync=False)
def read_kernel(x: asc.GlobalAddress, matrix: Tile, walk: Walk, bypass: bool) -> None:
    x_gm = asc.GlobalTensor(x)
    if bypass:
        x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    tiles = walk(matrix)
    x_l1 = asc.LocalTensor(asc.float16, L1, 0, tiles[0].rows * tiles[0].columns)
    for tile in tiles:
        params = rows_to_strips(tile.rows, tile.columns, matrix.columns, tile.rows)
        asc.data_copy(x_l1, x_gm[tile.row * matrix.columns + tile.column :], params)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def own_rows(matrix: Tile, width: int, passes: int = 1, slices: int = 1) -> list[Tile]:
    """The core passes over one slice of the columns of its rows, and then over the next."""
    rows = matrix.rows // asc.get_block_num()
    share = Tile(rows * asc.get_block_idx(), 0, rows, matrix.columns)
    tiles = []
    for part in by_rows(cut(share, rows, matrix.columns // slices)):
        tiles += passes * by_rows(cut(part, 64, width))
    return tiles


def all_rows(matrix: Tile) -> list[Tile]:
    """Every core reads everything, in the same order."""
    return by_rows(cut(matrix, 256, 64))


def all_rows_staggered(matrix: Tile) -> list[Tile]:
    """Every core reads everything. Each starts at its own row of tiles, and wraps round."""
    grid = cut(matrix, 256, 64)
    first = asc.get_block_idx()
    return by_rows(grid[first:] + grid[:first])


def _workload(rows: int, columns: int, walk: Walk, bypass: bool = False) -> CubeWorkload:
    x = placeholder((rows, columns), "float16")
    launch = partial(read_kernel[CORES], x, Tile(0, 0, rows, columns), walk, bypass)
    return CubeWorkload(launch, racy="all its copies go to one place in L1, with no barrier")


WORKLOADS = {
    "gm_to_l1/case1": _workload(SIDE, SIDE, partial(own_rows, width=64)),
    "gm_to_l1/case2": _workload(SIDE, SIDE, partial(own_rows, width=256)),
    "gm_to_l1/case3": _workload(SIDE, SIDE - 1, partial(own_rows, width=256)),
    "gm_to_l1/case4": _workload(SIDE, SIDE, partial(own_rows, width=1024, passes=PASSES)),
    "gm_to_l1/case5": _workload(SIDE, SIDE, partial(own_rows, width=1024, passes=PASSES, slices=4)),
    "gm_to_l1/case6": _workload(8192, 512, all_rows, bypass=True),
    "gm_to_l1/case7": _workload(8192, 512, all_rows_staggered, bypass=True),
}
