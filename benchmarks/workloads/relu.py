"""relu: in place, on a part with 56 vector cores, with nothing overlapped."""

from functools import partial
from itertools import product

from ascendsim import asc, placeholder
from workloads.skeleton import PHYSICAL_UB, Workload, tensor_at

SIDE = 8192
SQUARE = 1024
TILE = 256
ROWS = TILE // 2  # Two cores share a tile.
CORES = 56
MUTEX = 0
Pipe = asc.PipeID


@asc.jit(auto_sync=False)
def relu_kernel(c: asc.GlobalAddress) -> None:
    """Squares are numbered down the columns, and dealt in turn to pairs of cores."""
    c_gm = asc.GlobalTensor(c)
    tile_bytes = 4 * ROWS * TILE
    x = tensor_at(asc.float32, 0, tile_bytes)
    y = tensor_at(asc.float32, tile_bytes, tile_bytes)
    gap_bytes = 4 * (SIDE - TILE)
    pair, half = divmod(asc.get_block_idx(), 2)
    squares_down = SIDE // SQUARE
    for square in range(pair, squares_down**2, asc.get_block_num() // 2):
        across, down = divmod(square, squares_down)
        corner = (down * SQUARE + half * ROWS) * SIDE + across * SQUARE
        for row, column in product(range(0, SQUARE, TILE), repeat=2):
            tile = c_gm[corner + row * SIDE + column :]
            asc.Mutex.lock(MUTEX, Pipe.PIPE_MTE2)
            asc.data_copy_pad(x, tile, asc.DataCopyExtParams(ROWS, 4 * TILE, gap_bytes, 0))
            asc.Mutex.unlock(MUTEX, Pipe.PIPE_MTE2)
            asc.Mutex.lock(MUTEX, Pipe.PIPE_V)
            asc.relu(y, x, ROWS * TILE)
            asc.Mutex.unlock(MUTEX, Pipe.PIPE_V)
            asc.Mutex.lock(MUTEX, Pipe.PIPE_MTE3)
            asc.data_copy_pad(tile, y, asc.DataCopyExtParams(ROWS, 4 * TILE, 0, gap_bytes))
            asc.Mutex.unlock(MUTEX, Pipe.PIPE_MTE3)


# What the product before it leaves in L2 is not published, so L2 starts as for any other launch.
_LAUNCH = partial(relu_kernel[CORES], placeholder((SIDE, SIDE), "float32"))
WORKLOADS = {"relu/56_cores": Workload(_LAUNCH, device={**PHYSICAL_UB, "vector_cores": CORES})}
