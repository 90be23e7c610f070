"""The cube core's half of attention: scores = q @ k.T, and later block sums = weights @ v.

An operand passes four pipes. MTE2 copies it from GM to L1, and cuts it into strips of 16 columns
on the way: the NZ layout. MTE1 loads it into L0A or L0B. M multiplies those into L0C. FIX sends
the product on, here as plain rows to the UBs of the vector cores.
"""

from ascendsim import asc
from ascendsim_kernels.attention.handover import (
    Flag,
    Shared,
    queue_for,
    rows_per_vector_core,
    signal,
    wait_for,
)
from ascendsim_kernels.attention.plan import FRACTAL, VECTOR_CORES, Buffers, Plan
from ascendsim_kernels.attention.schedule import Step
from ascendsim_kernels.tiles import pitch

MTE1 = asc.PipeID.PIPE_MTE1
FIX = asc.PipeID.PIPE_FIX
_ROWS_TO_UB = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, is_to_ub=True)
_SPLIT_BY_ROWS = 1


def fetch(queue: asc.TQue, source: asc.GlobalTensor, rows: int, columns: int) -> asc.LocalTensor:
    """Starts the copy of a matrix from GM to L1; returns the tile for MTE1 to use."""
    to_strips = asc.Nd2NzParams(
        nd_num=1,
        n_value=rows,
        d_value=columns,
        src_nd_matrix_stride=0,
        src_d_value=columns,
        dst_nz_c0_stride=asc.align_up(rows, FRACTAL),
        dst_nz_n_stride=1,
        dst_nz_matrix_stride=0,
    )
    tile = queue.alloc_tensor(source.dtype)
    asc.data_copy(tile, source, to_strips)
    queue.enque(tile)
    return queue.deque(source.dtype)


def load(
    queue: asc.TQue, source: asc.LocalTensor, rows: int, columns: int, transpose: bool = False
) -> asc.LocalTensor:
    """Starts the load of a matrix from L1 to L0A or L0B; returns the tile for M to use."""
    fractals_down = asc.ceildiv(rows, FRACTAL)
    fractals_across = asc.ceildiv(columns, FRACTAL)
    whole_matrix = asc.LoadData2DParamsV2(
        m_start_position=0,
        k_start_position=0,
        m_step=fractals_down,
        k_step=fractals_across,
        src_stride=fractals_down,
        dst_stride=fractals_across if transpose else fractals_down,
        if_transpose=transpose,
    )
    tile = queue.alloc_tensor(source.dtype)
    asc.load_data(tile, source, whole_matrix)
    queue.enque(tile)
    return queue.deque(source.dtype)


def multiply(
    queue: asc.TQue, left: asc.LocalTensor, right: asc.LocalTensor, m: int, n: int, k: int
) -> asc.LocalTensor:
    """Starts left @ right.T, of (m, k) by (n, k); returns the product in L0C for FIX to use."""
    # Without disable_gemv, a left operand of one row would be read as a plain vector.
    shape = asc.MmadParams(m, n, k, disable_gemv=True)
    product = queue.alloc_tensor(asc.float32)
    asc.mmad(product, left, right, shape)
    queue.enque(product)
    return queue.deque(asc.float32)


def send(
    target: asc.LocalTensor, product: asc.LocalTensor, step: Step, columns: int, row_pitch: int
) -> None:
    """The upper half of the rows goes to one vector core, and the lower half to the other.

    The halves must be equal, and rows must fill whole blocks. What that adds is never used.
    """
    halves = asc.FixpipeParamsArch3510(
        n_size=pitch(columns, asc.float32),
        m_size=VECTOR_CORES * rows_per_vector_core(step),
        src_stride=asc.align_up(step.task.queries, FRACTAL),
        dst_stride=row_pitch,
        dual_dst_ctl=_SPLIT_BY_ROWS,
    )
    asc.fixpipe(target, product, halves, config=_ROWS_TO_UB)


class CubeSide:
    def __init__(
        self,
        q: asc.GlobalAddress,
        k: asc.GlobalAddress,
        v: asc.GlobalAddress,
        plan: Plan,
        buffers: Buffers,
    ) -> None:
        self.plan = plan
        self.q_gm = asc.GlobalTensor(q)
        self.k_gm = asc.GlobalTensor(k)
        self.v_gm = asc.GlobalTensor(v)
        self.shared = Shared(buffers, q.dtype)
        self.q_l1 = queue_for(buffers.q_l1)
        self.k_l1 = queue_for(buffers.k_l1)
        self.v_l1 = queue_for(buffers.v_l1)
        self.q_l0 = queue_for(buffers.q_l0)
        self.k_l0 = queue_for(buffers.k_l0)
        self.weights_l0 = queue_for(buffers.weights_l0)
        self.v_l0 = queue_for(buffers.v_l0)
        self.scores_l0 = queue_for(buffers.scores_l0)
        self.block_sums_l0 = queue_for(buffers.block_sums_l0)
        self.queries: asc.LocalTensor  # A task's queries stay in L0A for all of its steps.

    def start(self, step: Step) -> None:
        """scores = q @ k.T"""
        task = step.task
        head_size = self.plan.head_size
        if step.is_first:
            q_start = task.head.q_start + task.first_query * head_size
            q_tile = fetch(self.q_l1, self.q_gm[q_start:], task.queries, head_size)
            self.queries = load(self.q_l0, q_tile, task.queries, head_size)
            self.q_l1.free_tensor(q_tile)

        k_start = task.head.k_start + step.first_key * head_size
        k_tile = fetch(self.k_l1, self.k_gm[k_start:], step.keys, head_size)
        keys = load(self.k_l0, k_tile, step.keys, head_size)
        self.k_l1.free_tensor(k_tile)

        scores = multiply(self.scores_l0, self.queries, keys, task.queries, step.keys, head_size)
        self.k_l0.free_tensor(keys)
        if step.is_last:
            self.q_l0.free_tensor(self.queries)

        wait_for(Flag.SCORES_FREE, FIX)
        send(self.shared.scores[step.number], scores, step, step.keys, self.plan.key_block)
        signal(Flag.SCORES_READY, FIX)
        self.scores_l0.free_tensor(scores)

    def finish(self, step: Step) -> None:
        """block sums = weights @ v"""
        task = step.task
        head_size = self.plan.head_size
        v_start = task.head.v_start + step.first_key * head_size
        v_tile = fetch(self.v_l1, self.v_gm[v_start:], step.keys, head_size)
        values = load(self.v_l0, v_tile, step.keys, head_size, transpose=True)
        self.v_l1.free_tensor(v_tile)

        wait_for(Flag.WEIGHTS_READY, MTE1)
        weights = load(self.weights_l0, self.shared.weights[step.number], task.queries, step.keys)

        sums = multiply(self.block_sums_l0, weights, values, task.queries, head_size, step.keys)
        self.weights_l0.free_tensor(weights)
        self.v_l0.free_tensor(values)

        wait_for(Flag.SUMS_FREE, FIX)
        send(self.shared.block_sums[step.number], sums, step, head_size, head_size)
        signal(Flag.SUMS_READY, FIX)
        self.block_sums_l0.free_tensor(sums)

    def close(self) -> None:
        """Every slot has been freed once more than it was filled, and a flag must end at 0."""
        for _ in range(self.plan.buffers):
            wait_for(Flag.SCORES_FREE, FIX)
            wait_for(Flag.SUMS_FREE, FIX)
