"""data_copy, the first half of l2_mode, and nd2nz."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from ascendsim import asc, placeholder
from ascendsim.asc import reg
from workloads.skeleton import Workload, pipeline, tensor_at

SIDE = 12288
ROWS_PER_CORE = 192
Corners = Callable[[int], Iterator[tuple[int, int]]]


@asc.jit
def read_kernel(
    x: asc.GlobalAddress,
    width: int,
    height: int,
    columns: int,
    corners: Corners,
    pitch: int,
    bypass: bool,
) -> None:
    """Reads tiles of height x columns, whose rows start `pitch` elements apart, into one place."""
    x_gm = asc.GlobalTensor(x)
    local = tensor_at(asc.float16, 0, 2 * height * columns)
    if bypass:
        x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    for row, column in corners(asc.get_block_idx()):
        length = min(columns, width - column)
        bursts = asc.DataCopyExtParams(height, 2 * length, 2 * (pitch - length))
        asc.data_copy_pad(local, x_gm[row * width + column :], bursts)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def _own_rows(
    height: int, columns: int, passes: int, strips: int, rows: int, core: int
) -> Iterator[tuple[int, int]]:
    strip = SIDE // strips
    for left, _, row, column in product(
        range(0, SIDE, strip), range(passes), range(0, rows, height), range(0, strip, columns)
    ):
        yield core * ROWS_PER_CORE + row, left + column


def _every_band(staggered: bool, core: int) -> Iterator[tuple[int, int]]:
    first_band = core if staggered else 0
    for band, column in product(range(64), range(0, 512, 64)):
        yield (first_band + band) % 64 * 128, column


_ONE_PLACE = "its copies all land in one place, unordered"


def _read(
    height: int,
    columns: int,
    passes: int = 1,
    strips: int = 1,
    width: int = SIDE,
    pitch: int = 0,
    shortened_by: int = 1,
) -> Workload:
    corners = partial(_own_rows, height, columns, passes, strips, ROWS_PER_CORE // shortened_by)
    x = placeholder((SIDE, width), "float16")
    launch = partial(
        read_kernel[64], x, width, height, columns, corners, pitch or width, bypass=False
    )
    return Workload(launch, shortened_by, _ONE_PLACE)


def _read_shared(staggered: bool) -> Workload:
    x = placeholder((8192, 512), "float16")
    corners = partial(_every_band, staggered)
    launch = partial(
        read_kernel[64],
        x,
        width=512,
        height=128,
        columns=64,
        corners=corners,
        pitch=512,
        bypass=True,
    )
    return Workload(launch, racy=_ONE_PLACE)


class Tile(NamedTuple):
    row: int
    rows: int
    column: int


@asc.vf
def _to_strips(y: asc.LocalTensor, x: asc.LocalTensor, rows: int, pitch_blocks: int) -> None:
    line = reg.RegTensor(asc.float16)
    every = reg.create_mask(asc.float16)
    for row in asc.range(rows):
        reg.load_align(line, x[row * 128 :])
        reg.store_align(y[row * 16 :], line, every, block_stride=pitch_blocks)


def _tiles_of(core: int) -> list[Tile]:
    """Eight cores share seven bands of 144 rows. The first eight have one band more."""
    group, place = divmod(core, 8)
    first_band = 0 if group == 0 else 7 * group + 1
    tiles = []
    for band in range(first_band, 7 * group + 8):
        row = 144 * band
        rows = min(144, 8192 - row)
        for k in range(8):
            tiles.append(Tile(row, rows, column=128 * (8 * place + k)))
    return tiles


@asc.jit
def nd2nz_kernel(
    y: asc.GlobalAddress, x: asc.GlobalAddress, pitch_blocks: int, y_addresses: tuple[int, int]
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    x_local = [tensor_at(asc.float16, address, 36864) for address in (0, 36864)]
    y_local = [tensor_at(asc.float16, address, 256 * pitch_blocks) for address in y_addresses]

    def load(tile: Tile, slot: int) -> None:
        bursts = asc.DataCopyExtParams(tile.rows, 256, 16384 - 256)
        asc.data_copy_pad(x_local[slot], x_gm[tile.row * 8192 + tile.column :], bursts)

    def compute(tile: Tile, slot: int) -> None:
        _to_strips(y_local[slot], x_local[slot], tile.rows, pitch_blocks)

    def store(tile: Tile, slot: int) -> None:
        strip_bytes = 32 * tile.rows
        bursts = asc.DataCopyExtParams(
            8, strip_bytes, pitch_blocks - tile.rows, 262144 - strip_bytes
        )
        asc.data_copy_pad(y_gm[tile.column * 8192 + tile.row * 16 :], y_local[slot], bursts)

    tiles = _tiles_of(asc.get_block_idx())
    pipeline(tiles, 2, load, compute, store)


def _nd2nz(pitch_blocks: int, y_addresses: tuple[int, int]) -> Workload:
    y = placeholder((8192, 8192), "float16")
    x = placeholder((8192, 8192), "float16")
    return Workload(partial(nd2nz_kernel[64], y, x, pitch_blocks, y_addresses))


WORKLOADS = {
    "data_copy/case1": _read(1, 64, shortened_by=24),
    "data_copy/case2": _read(64, 64),
    "data_copy/case3": _read(64, 1024),
    "data_copy/case4": _read(64, 1024, width=SIDE - 1),
    "data_copy/case5": _read(64, 1024, passes=4),
    "data_copy/case6": _read(64, 1024, passes=4, strips=4),
    "data_copy/case7": _read_shared(staggered=False),
    "data_copy/case8": _read_shared(staggered=True),
    # The sample passes the gap between rows where its API wants their pitch.
    "l2_mode/case1": _read(64, 1024, passes=4, pitch=SIDE - 1024),
    "l2_mode/case2": _read(64, 1024, passes=4, strips=4, pitch=SIDE - 1024),
    "nd2nz/case1": _nd2nz(144, (73728, 110592)),
    "nd2nz/case2": _nd2nz(145, (73984, 111360)),
}
