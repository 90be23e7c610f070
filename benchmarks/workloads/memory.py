"""data_copy, the first half of l2_mode, and nd2nz."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from ascendsim import asc, placeholder
from ascendsim.asc import reg
from workloads.skeleton import Workload, pipeline, tensor_at

SIDE, ROWS_PER_CORE = 12288, 192
Corners = Callable[[int], Iterator[tuple[int, int]]]


@asc.jit
def read_kernel(
    x: Any, width: int, height: int, columns: int, corners: Corners, pitch: int, bypass: bool
) -> None:
    """Reads tiles of height x columns, whose rows start `pitch` elements apart, into one place."""
    x_gm, local = asc.GlobalTensor(x), tensor_at(asc.float16, 0, 2 * height * columns)
    if bypass:
        x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    for row, column in corners(asc.get_block_idx()):
        length = min(columns, width - column)
        asc.data_copy_pad(
            local,
            x_gm[row * width + column :],
            asc.DataCopyExtParams(height, 2 * length, 2 * (pitch - length)),
        )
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
    for band, column in product(range(64), range(0, 512, 64)):
        yield (band + core * staggered) % 64 * 128, column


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
    arguments = (
        placeholder((SIDE, width), "float16"),
        width,
        height,
        columns,
        corners,
        pitch or width,
        False,
    )
    return Workload(partial(read_kernel[64], *arguments), shortened_by, _ONE_PLACE)


def _read_shared(staggered: bool) -> Workload:
    arguments = (
        placeholder((8192, 512), "float16"),
        512,
        128,
        64,
        partial(_every_band, staggered),
        512,
        True,
    )
    return Workload(partial(read_kernel[64], *arguments), racy=_ONE_PLACE)


@asc.vf
def _to_strips(y: Any, x: Any, rows: int, pitch_blocks: int) -> None:
    line, every = reg.RegTensor(asc.float16), reg.create_mask(asc.float16)
    for row in asc.range(rows):
        reg.load_align(line, x[row * 128 :])
        reg.store_align(y[row * 16 :], line, every, block_stride=pitch_blocks)


@asc.jit
def nd2nz_kernel(y: Any, x: Any, pitch_blocks: int, y_addresses: tuple[int, int]) -> None:
    x_gm, y_gm, (group, place) = (
        asc.GlobalTensor(x),
        asc.GlobalTensor(y),
        divmod(asc.get_block_idx(), 8),
    )
    x_local = [tensor_at(asc.float16, address, 36864) for address in (0, 36864)]
    y_local = [tensor_at(asc.float16, address, 256 * pitch_blocks) for address in y_addresses]
    bands = range(7 * group + (group > 0), 7 * group + 8)
    tiles = [
        (144 * band, min(144, 8192 - 144 * band), 128 * (8 * place + k))
        for band in bands
        for k in range(8)
    ]

    def load(tile: tuple[int, int, int], slot: int) -> None:
        row, rows, column = tile
        asc.data_copy_pad(
            x_local[slot],
            x_gm[row * 8192 + column :],
            asc.DataCopyExtParams(rows, 256, 16384 - 256),
        )

    def store(tile: tuple[int, int, int], slot: int) -> None:
        row, rows, column = tile
        bursts = asc.DataCopyExtParams(8, 32 * rows, pitch_blocks - rows, 262144 - 32 * rows)
        asc.data_copy_pad(y_gm[column * 8192 + row * 16 :], y_local[slot], bursts)

    pipeline(
        tiles,
        2,
        load,
        lambda tile, slot: _to_strips(y_local[slot], x_local[slot], tile[1], pitch_blocks),
        store,
    )


def _nd2nz(*layout: Any) -> Workload:
    return Workload(
        partial(
            nd2nz_kernel[64], *(placeholder((8192, 8192), "float16") for _ in range(2)), *layout
        )
    )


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
