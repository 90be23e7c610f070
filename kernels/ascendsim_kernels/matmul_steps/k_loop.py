"""The K loop of lesson 16, ready for use: two buffers for each operand, in L1 and in L0."""

from ascendsim import asc
from ascendsim_kernels.matmul_steps.moves import A1, A2, B1, B2, feed_tile, fetch_tile
from ascendsim_kernels.tiles import make_queue

BUFFERS = 2
# How much of a row is taken at a time. With 256 rows, two chunks of each operand fill L1, and two
# steps fill L0A or L0B.
CHUNK_BYTES = 512
STEP_BYTES = 128
# The cube keeps two multiplies onto one tile in order by itself, if it has this many fractals.
SELF_ORDERING_FRACTALS = 10


class KLoop:
    """Computes tiles of `a @ b.T`, of `rows` by `columns`. It takes its memory from the TPipe."""

    @asc.helper
    def __init__(self, rows: int, columns: int) -> None:
        self.rows = rows
        self.columns = columns
        a_height = asc.align_up(rows, 16)
        b_height = asc.align_up(columns, 16)
        self.a1_queue = make_queue(A1, BUFFERS, a_height * CHUNK_BYTES, "a1")
        self.b1_queue = make_queue(B1, BUFFERS, b_height * CHUNK_BYTES, "b1")
        self.a2_queue = make_queue(A2, BUFFERS, a_height * STEP_BYTES, "a2")
        self.b2_queue = make_queue(B2, BUFFERS, b_height * STEP_BYTES, "b2")

    @asc.helper
    def multiply(
        self, sums: asc.LocalTensor, a: asc.GlobalTensor, b: asc.GlobalTensor, k: int
    ) -> None:
        """Leaves one tile in `sums`. `a` and `b` begin at the first rows that it needs."""
        chunk_k = CHUNK_BYTES // a.dtype.sizeof()
        step_k = STEP_BYTES // a.dtype.sizeof()
        needs_barrier = (self.rows // 16) * (self.columns // 16) < SELF_ORDERING_FRACTALS

        for chunk in range(0, k, chunk_k):
            chunk_depth = min(chunk_k, k - chunk)
            a1 = fetch_tile(self.a1_queue, a[chunk:], self.rows, chunk_depth, pitch=k)
            b1 = fetch_tile(self.b1_queue, b[chunk:], self.columns, chunk_depth, pitch=k)
            for step in range(0, chunk_depth, step_k):
                depth = min(step_k, chunk_depth - step)
                a2 = feed_tile(self.a2_queue, a1, self.rows, depth, step)
                b2 = feed_tile(self.b2_queue, b1, self.columns, depth, step)
                params = asc.MmadParams(self.rows, self.columns, depth, disable_gemv=True)
                params.cmatrix_init_val = chunk + step == 0
                if needs_barrier:
                    asc.pipe_barrier(asc.PipeID.PIPE_M)
                asc.mmad(sums, a2, b2, params)
                self.a2_queue.free_tensor(a2)
                self.b2_queue.free_tensor(b2)
            self.a1_queue.free_tensor(a1)
            self.b1_queue.free_tensor(b1)
