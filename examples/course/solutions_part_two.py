"""An answer to each exercise of lessons 13 to 20. Try your own first."""

import numpy as np

from ascendsim import asc
from ascendsim_kernels import trans_quant_param
from ascendsim_kernels.matmul_steps.k_loop import KLoop
from ascendsim_kernels.matmul_steps.moves import (
    A1,
    A2,
    B1,
    B2,
    CO1,
    drain,
    feed,
    feed_tile,
    fetch,
    fetch_tile,
    sync,
)
from ascendsim_kernels.tiles import IN, load_tile, make_queue

# The two ids of lesson 19's cross-core flags.
FILLED = 0
FREE = 1


@asc.jit
def to_nz(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 13. It gathers the strips in UB, and stores them all at once."""
    rows = 128
    columns = 64
    width = 8  # 32 bytes of float32.
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=rows * columns)

    # Take one block of each row, and skip the rest of that row.
    strip = asc.DataCopyParams(rows, width // 8, src_stride=(columns - width) // 8, dst_stride=0)
    for column in range(0, columns, width):
        asc.data_copy(tile[column * rows :], x_gm[column:], strip)
    sync(asc.HardEvent.MTE2_MTE3)
    asc.data_copy(y_gm, tile, rows * columns)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def transposing(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    """Lesson 14. `fetch` and `feed` are the lesson's, with one more parameter each."""
    m = 32
    n = 64
    k = 64
    a1 = asc.LocalTensor(asc.float16, A1, addr=0, tile_size=m * k)
    b1 = asc.LocalTensor(asc.float16, B1, addr=2 * m * k, tile_size=k * n)
    a2 = asc.LocalTensor(asc.float16, A2, addr=0, tile_size=m * k)
    b2 = asc.LocalTensor(asc.float16, B2, addr=0, tile_size=n * k)
    sums = asc.LocalTensor(asc.float32, CO1, addr=0, tile_size=m * n)

    fetch(a1, asc.GlobalTensor(a), m, k, pitch=k)
    fetch(b1, asc.GlobalTensor(b), k, n, pitch=n)
    sync(asc.HardEvent.MTE2_MTE1)
    feed(a2, a1, m, k)
    # The steps describe the source, which has k rows. A strip of the destination has n rows.
    params = asc.LoadData2DParamsV2(
        m_step=k // 16, k_step=n // 16, src_stride=k // 16, dst_stride=n // 16, if_transpose=True
    )
    asc.load_data(b2, b1, params)
    sync(asc.HardEvent.MTE1_M)
    asc.mmad(sums, a2, b2, asc.MmadParams(m, n, k))
    sync(asc.HardEvent.M_FIX)
    as_rows = asc.FixpipeParamsArch3510(n_size=n, m_size=m, src_stride=m, dst_stride=n)
    asc.fixpipe(asc.GlobalTensor(c), sums, as_rows)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def two_tiles(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    """Lesson 15. The two chunks fill L1."""
    m = 512
    k = 1120
    tile = 256
    chunk_k = 512
    step_k = 64
    c_gm = asc.GlobalTensor(c)
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)
    a1 = asc.LocalTensor(asc.float16, A1, addr=0, tile_size=tile * chunk_k)
    b1 = asc.LocalTensor(asc.float16, B1, addr=2 * tile * chunk_k, tile_size=tile * chunk_k)
    a2 = asc.LocalTensor(asc.float16, A2, addr=0, tile_size=tile * step_k)
    b2 = asc.LocalTensor(asc.float16, B2, addr=0, tile_size=tile * step_k)
    sums = asc.LocalTensor(asc.float32, CO1, addr=0, tile_size=tile * tile)

    for row in range(0, m, tile):
        for chunk in range(0, k, chunk_k):
            chunk_depth = min(chunk_k, k - chunk)
            fetch(a1, a_gm[row * k + chunk :], tile, chunk_depth, pitch=k)
            fetch(b1, b_gm[chunk:], tile, chunk_depth, pitch=k)
            sync(asc.HardEvent.MTE2_MTE1)
            for step in range(0, chunk_depth, step_k):
                depth = min(step_k, chunk_depth - step)
                feed(a2, a1, tile, depth, first_column=step)
                feed(b2, b1, tile, depth, first_column=step)
                sync(asc.HardEvent.MTE1_M)
                is_first = chunk + step == 0
                asc.mmad(sums, a2, b2, asc.MmadParams(tile, tile, depth, cmatrix_init_val=is_first))
                sync(asc.HardEvent.M_MTE1)
            sync(asc.HardEvent.MTE1_MTE2)
        sync(asc.HardEvent.M_FIX)
        drain(c_gm[row * tile :], sums, tile, tile, pitch=tile)
        sync(asc.HardEvent.FIX_M)  # The next tile waits until this one has left L0C.


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def busy_cube(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    """Lesson 16. Chunks and steps have as many bytes as in the lesson, and so twice the columns."""
    k = 8192
    tile = 256
    chunk_k = 512
    step_k = 128
    in_l1 = 2
    in_l0 = 2
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)
    asc.TPipe()
    a1_queue = make_queue(A1, in_l1, size_bytes=tile * chunk_k, name="a1")
    b1_queue = make_queue(B1, in_l1, size_bytes=tile * chunk_k, name="b1")
    a2_queue = make_queue(A2, in_l0, size_bytes=tile * step_k, name="a2")
    b2_queue = make_queue(B2, in_l0, size_bytes=tile * step_k, name="b2")
    sums = asc.LocalTensor(asc.int32, CO1, addr=0, tile_size=tile * tile)

    for chunk in range(0, k, chunk_k):
        a1 = fetch_tile(a1_queue, a_gm[chunk:], tile, chunk_k, pitch=k)
        b1 = fetch_tile(b1_queue, b_gm[chunk:], tile, chunk_k, pitch=k)
        for step in range(0, chunk_k, step_k):
            a2 = feed_tile(a2_queue, a1, tile, step_k, first_column=step)
            b2 = feed_tile(b2_queue, b1, tile, step_k, first_column=step)
            is_first = chunk + step == 0
            asc.mmad(sums, a2, b2, asc.MmadParams(tile, tile, step_k, cmatrix_init_val=is_first))
            a2_queue.free_tensor(a2)
            b2_queue.free_tensor(b2)
        a1_queue.free_tensor(a1)
        b1_queue.free_tensor(b1)
    sync(asc.HardEvent.M_FIX)
    drain(asc.GlobalTensor(c), sums, tile, tile, pitch=tile)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def by_bands(c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress) -> None:
    """Lesson 17. The eight cores work on a block of 4 by 2 tiles."""
    m = 2048
    n = 2048
    k = 1024
    side = 256
    band_height = 4  # In tiles.
    c_gm = asc.GlobalTensor(c)
    a_gm = asc.GlobalTensor(a)
    b_gm = asc.GlobalTensor(b)
    asc.TPipe()
    k_loop = KLoop(side, side)
    sums = asc.LocalTensor(asc.float32, CO1, addr=0, tile_size=side * side)

    tiles_across = n // side
    tiles = m // side * tiles_across
    for tile in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        band, within_band = divmod(tile, band_height * tiles_across)
        row = (band * band_height + within_band % band_height) * side
        column = within_band // band_height * side

        k_loop.multiply(sums, a_gm[row * k :], b_gm[column * k :], k)
        sync(asc.HardEvent.M_FIX)
        drain(c_gm[row * n + column :], sums, side, side, pitch=n)
        sync(asc.HardEvent.FIX_M)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def requantise(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, words: asc.GlobalAddress
) -> None:
    """The kernel of lesson 18. All the words are copied to L1 once, at the start."""
    m = 256
    n = 512
    k = 512
    columns = 128
    c_gm = asc.GlobalTensor(c)
    b_gm = asc.GlobalTensor(b)
    pipe = asc.TPipe()
    k_loop = KLoop(m, columns)
    table_buffer = asc.TBuf(asc.TPosition.C1)
    pipe.init_buffer(table_buffer, 8 * n)
    table = table_buffer.get(asc.uint64)
    sums = asc.LocalTensor(asc.int32, CO1, addr=0, tile_size=m * columns)
    params = asc.FixpipeParamsArch3510(n_size=columns, m_size=m, src_stride=m, dst_stride=n)
    params.quant_pre = asc.QuantModes.VREQ8

    asc.data_copy(table, asc.GlobalTensor(words), n)
    sync(asc.HardEvent.MTE2_FIX)
    for column in range(0, n, columns):
        k_loop.multiply(sums, asc.GlobalTensor(a), b_gm[column * k :], k)
        sync(asc.HardEvent.M_FIX)
        asc.fixpipe(c_gm[column:], sums, table[column:], params)
        sync(asc.HardEvent.FIX_M)


def pack_and_requantise(
    c: np.ndarray, a: np.ndarray, b: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> None:
    """Lesson 18."""
    words = trans_quant_param(scales, offsets).out
    requantise[1](c, a, b, words)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def add_residual(
    c: asc.GlobalAddress, a: asc.GlobalAddress, b: asc.GlobalAddress, residual: asc.GlobalAddress
) -> None:
    """Lesson 19. The residual is loaded before the wait, so it arrives while the cube works."""
    m = 512
    n = 256
    k = 512
    rows = 128
    half_tile = rows // 2 * n
    asc.TPipe()
    residual_queue = make_queue(IN, buffers=1, size_bytes=4 * half_tile, name="residual")
    # This lies after the queue's buffer.
    half = asc.LocalTensor(asc.float32, IN, addr=4 * half_tile, tile_size=half_tile)

    if asc.ascend_is_aic():
        k_loop = KLoop(rows, n)
        sums = asc.LocalTensor(asc.float32, CO1, addr=0, tile_size=rows * n)
        params = asc.FixpipeParamsArch3510(n_size=n, m_size=rows, src_stride=rows, dst_stride=n)
        params.dual_dst_ctl = 1
        for row in range(0, m, rows):
            k_loop.multiply(sums, asc.GlobalTensor(a)[row * k :], asc.GlobalTensor(b), k)
            sync(asc.HardEvent.M_FIX)
            asc.cross_core_wait_flag(FREE, 2, asc.PipeID.PIPE_FIX)
            asc.fixpipe(half, sums, params, asc.FixpipeConfig(is_to_ub=True))
            asc.cross_core_set_flag(FILLED, 2, asc.PipeID.PIPE_FIX)
            sync(asc.HardEvent.FIX_M)
    else:
        c_gm = asc.GlobalTensor(c)
        residual_gm = asc.GlobalTensor(residual)
        for row in range(0, m, rows):
            start = row * n + asc.get_sub_block_idx() * half_tile
            addend = load_tile(residual_queue, residual_gm[start:], rows=1, length=half_tile)
            asc.cross_core_set_flag(FREE, 2, asc.PipeID.PIPE_MTE3)
            asc.cross_core_wait_flag(FILLED, 2, asc.PipeID.PIPE_V)
            asc.add(half, half, addend, half_tile)
            residual_queue.free_tensor(addend)
            sync(asc.HardEvent.V_MTE3)
            asc.data_copy(c_gm[start:], half, half_tile)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def w8a8_matmul(
    y: asc.GlobalAddress, x: asc.GlobalAddress, weights: asc.GlobalAddress, words: asc.GlobalAddress
) -> None:
    """Lesson 20. Tiles of 256 by 256 would leave half of the 32 cores without one."""
    m = 1024
    n = 1024
    k = 1024
    rows = 256
    columns = 128
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    weights_gm = asc.GlobalTensor(weights)
    words_gm = asc.GlobalTensor(words)
    pipe = asc.TPipe()
    k_loop = KLoop(rows, columns)
    table_buffer = asc.TBuf(asc.TPosition.C1)
    pipe.init_buffer(table_buffer, 8 * columns)
    table = table_buffer.get(asc.uint64)
    sums = asc.LocalTensor(asc.int32, CO1, addr=0, tile_size=rows * columns)
    params = asc.FixpipeParamsArch3510(n_size=columns, m_size=rows, src_stride=rows, dst_stride=n)
    params.quant_pre = asc.QuantModes.VDEQF16

    tiles_down = m // rows
    tiles = tiles_down * (n // columns)
    for tile in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        row = tile % tiles_down * rows
        column = tile // tiles_down * columns

        k_loop.multiply(sums, x_gm[row * k :], weights_gm[column * k :], k)
        sync(asc.HardEvent.FIX_MTE2)  # The last tile's words must have been read.
        asc.data_copy(table, words_gm[column:], columns)
        sync(asc.HardEvent.MTE2_FIX)
        sync(asc.HardEvent.M_FIX)
        asc.fixpipe(y_gm[row * n + column :], sums, table, params)
        sync(asc.HardEvent.FIX_M)


# What each lesson's `exercise.check` is given.
ANSWERS = {
    13: to_nz[1],
    14: transposing[1],
    15: two_tiles[1],
    16: busy_cube[1],
    17: by_bands[8],
    18: pack_and_requantise,
    19: add_residual[1],
    20: w8a8_matmul[32],
}
