"""The moves of a matrix multiply, each as one call. Lessons 14 to 16 of the course explain them.

    GM ──fetch──► L1 ──feed──► L0A, L0B ──asc.mmad──► L0C ──drain──► GM
         MTE2          MTE1               M                 FIX

In L1 and L0, a matrix is cut into strips of columns, 32 bytes wide, which lie one after another. A
fractal is 16 rows of a strip.
"""

import ascendsim
from ascendsim import asc

A1 = asc.TPosition.A1  # The left operand in L1.
B1 = asc.TPosition.B1  # The right operand in L1.
A2 = asc.TPosition.A2  # L0A.
B2 = asc.TPosition.B2  # L0B.
CO1 = asc.TPosition.CO1  # L0C.
FRACTAL_ROWS = 16
STRIP_BYTES = 32


@asc.helper
def sync(event: asc.HardEvent) -> None:
    """From here on, the event's second pipe waits for all that its first has been given so far."""
    asc.set_flag(event)
    asc.wait_flag(event)


@asc.helper
def fetch(l1: asc.LocalTensor, gm: asc.GlobalTensor, rows: int, columns: int, pitch: int) -> None:
    """Copies a tile to L1, as fractals. In GM, its rows begin `pitch` elements apart."""
    params = asc.Nd2NzParams(
        nd_num=1,
        n_value=rows,
        d_value=columns,
        src_d_value=pitch,
        dst_nz_c0_stride=asc.align_up(rows, FRACTAL_ROWS),
        dst_nz_n_stride=1,
    )
    asc.data_copy(l1, gm, params)


@asc.helper
def feed(
    l0: asc.LocalTensor, l1: asc.LocalTensor, rows: int, columns: int, first_column: int = 0
) -> None:
    """Loads some columns of a fetched tile to L0A or L0B. The first one begins a strip."""
    strip_columns = STRIP_BYTES // l1.dtype.sizeof()
    if first_column % strip_columns:
        raise ascendsim.KernelError(
            "alignment",
            f"feed begins at column {first_column}, which is inside a strip",
            rule=f"a load moves whole strips, and one of {l1.dtype} has {strip_columns} columns.",
            fix=f"first_column counts columns. Make it a multiple of {strip_columns}.",
        )
    fractals_per_strip = asc.ceildiv(rows, FRACTAL_ROWS)
    params = asc.LoadData2DParamsV2(
        k_start_position=first_column // strip_columns,
        m_step=fractals_per_strip,
        k_step=asc.ceildiv(columns, strip_columns),
        src_stride=fractals_per_strip,
        dst_stride=fractals_per_strip,
    )
    asc.load_data(l0, l1, params)


@asc.helper
def drain(
    gm: asc.GlobalTensor,
    sums: asc.LocalTensor,
    rows: int,
    columns: int,
    pitch: int,
    unit_flag: int = 0,
) -> None:
    """Copies a tile from L0C to GM, where its rows begin `pitch` elements apart.

    If `gm` is float16, the sums are rounded to that on their way.
    """
    params = asc.FixpipeParamsArch3510(
        n_size=columns,
        m_size=rows,
        src_stride=asc.align_up(rows, FRACTAL_ROWS),
        dst_stride=pitch,
        unit_flag=unit_flag,
    )
    if gm.dtype is asc.float16:
        params.quant_pre = asc.QuantModes.F322F16
    asc.fixpipe(gm, sums, params)


@asc.helper
def fetch_tile(
    queue: asc.TQue, gm: asc.GlobalTensor, rows: int, columns: int, pitch: int
) -> asc.LocalTensor:
    """Does a `fetch` into the next buffer of a queue at A1 or B1, and returns it for MTE1."""
    tile = queue.alloc_tensor(gm.dtype)  # MTE2 waits until MTE1 is done with this buffer.
    fetch(tile, gm, rows, columns, pitch)
    queue.enque(tile)
    return queue.deque(gm.dtype)  # MTE1 waits until the copy has landed.


@asc.helper
def feed_tile(
    queue: asc.TQue, l1: asc.LocalTensor, rows: int, columns: int, first_column: int = 0
) -> asc.LocalTensor:
    """Does a `feed` into the next buffer of a queue at A2 or B2, and returns it for M."""
    tile = queue.alloc_tensor(l1.dtype)  # MTE1 waits until M is done with this buffer.
    feed(tile, l1, rows, columns, first_column)
    queue.enque(tile)
    return queue.deque(l1.dtype)  # M waits until the load has landed.
