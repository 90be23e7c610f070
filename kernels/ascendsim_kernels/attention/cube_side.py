"""The cube core's half of attention: scores = q @ k.T, and later block sums = weights @ v.

An operand passes four pipes. MTE2 copies it from GM to L1, and cuts it into strips of 16 columns
on the way: the NZ layout. MTE1 loads it into L0A or L0B. M multiplies those into L0C. FIX sends
the product on, here as plain rows to the UBs of the vector cores.

A pipe locks a buffer's mutex while it uses the buffer, and pipes get a mutex in the order in which
the program asks for it. Queues would order the same, but their calls would keep the scalar pipe
busy for nearly as long as a step takes the cube.
"""

from ascendsim import asc
from ascendsim_kernels.attention.handover import (
    BOTH_SIDES,
    SCORES_FREE,
    SCORES_READY,
    SUMS_FREE,
    SUMS_READY,
    WEIGHTS_READY,
    Ring,
    Shared,
    rows_per_vector_core,
    single,
)
from ascendsim_kernels.attention.plan import FRACTAL, VECTOR_CORES, Buffers, Plan
from ascendsim_kernels.attention.schedule import Step
from ascendsim_kernels.tiles import pitch

MTE2 = asc.PipeID.PIPE_MTE2
MTE1 = asc.PipeID.PIPE_MTE1
M = asc.PipeID.PIPE_M
FIX = asc.PipeID.PIPE_FIX
_ROWS_TO_UB = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, is_to_ub=True)
_SPLIT_BY_ROWS = 1

# A buffer of several slots has a mutex for each, from its number on.
Q_L1_MUTEX = 0
Q_AND_K_L0_MUTEX = 1
WEIGHTS_AND_V_L0_MUTEX = 2
K_L1_MUTEX = 4
V_L1_MUTEX = 8
SCORES_L0_MUTEX = 12
BLOCK_SUMS_L0_MUTEX = 16


def fetch(
    target: asc.LocalTensor, source: asc.GlobalTensor, rows: int, columns: int, mutex: int
) -> None:
    """Copies a matrix from GM to L1."""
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
    asc.Mutex.lock(mutex, MTE2)
    asc.data_copy(target, source, to_strips)
    asc.Mutex.unlock(mutex, MTE2)


def whole_matrix(rows: int, columns: int, transpose: bool = False) -> asc.LoadData2DParamsV2:
    """How to load a matrix from L1 into L0A or L0B."""
    fractals_down = asc.ceildiv(rows, FRACTAL)
    fractals_across = asc.ceildiv(columns, FRACTAL)
    return asc.LoadData2DParamsV2(
        m_start_position=0,
        k_start_position=0,
        m_step=fractals_down,
        k_step=fractals_across,
        src_stride=fractals_down,
        dst_stride=fractals_across if transpose else fractals_down,
        if_transpose=transpose,
    )


def product_of(m: int, n: int, k: int) -> asc.MmadParams:
    """How to multiply an (m, k) matrix in L0A by the transpose of an (n, k) matrix in L0B."""
    # Without disable_gemv, a left operand of one row would be read as a plain vector.
    return asc.MmadParams(m, n, k, disable_gemv=True)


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
        self.q_l1 = single(buffers.q_l1, q.dtype)
        self.k_l1 = Ring(buffers.k_l1, q.dtype)
        self.v_l1 = Ring(buffers.v_l1, q.dtype)
        self.q_l0 = single(buffers.q_l0, q.dtype)
        self.k_l0 = single(buffers.k_l0, q.dtype)
        self.weights_l0 = single(buffers.weights_l0, q.dtype)
        self.v_l0 = single(buffers.v_l0, q.dtype)
        self.scores_l0 = Ring(buffers.scores_l0, asc.float32)
        self.block_sums_l0 = Ring(buffers.block_sums_l0, asc.float32)

    def start(self, step: Step) -> None:
        """scores = q @ k.T"""
        task = step.task
        head_size = self.plan.head_size
        slot = step.number % self.plan.buffers
        k_mutex = K_L1_MUTEX + slot
        scores_mutex = SCORES_L0_MUTEX + slot
        scores = self.scores_l0[slot]

        if step.is_first:
            q_start = task.head.q_start + task.first_query * head_size
            fetch(self.q_l1, self.q_gm[q_start:], task.queries, head_size, Q_L1_MUTEX)
        k_start = task.head.k_start + step.first_key * head_size
        fetch(self.k_l1[slot], self.k_gm[k_start:], step.keys, head_size, k_mutex)

        asc.Mutex.lock(Q_AND_K_L0_MUTEX, MTE1)
        if step.is_first:  # The queries then stay in L0A for all steps of their task.
            asc.Mutex.lock(Q_L1_MUTEX, MTE1)
            asc.load_data(self.q_l0, self.q_l1, whole_matrix(task.queries, head_size))
            asc.Mutex.unlock(Q_L1_MUTEX, MTE1)
        asc.Mutex.lock(k_mutex, MTE1)
        asc.load_data(self.k_l0, self.k_l1[slot], whole_matrix(step.keys, head_size))
        asc.Mutex.unlock(k_mutex, MTE1)
        asc.Mutex.unlock(Q_AND_K_L0_MUTEX, MTE1)

        asc.Mutex.lock(Q_AND_K_L0_MUTEX, M)
        asc.Mutex.lock(scores_mutex, M)
        asc.mmad(scores, self.q_l0, self.k_l0, product_of(task.queries, step.keys, head_size))
        asc.Mutex.unlock(scores_mutex, M)
        asc.Mutex.unlock(Q_AND_K_L0_MUTEX, M)

        asc.cross_core_wait_flag(SCORES_FREE, BOTH_SIDES, FIX)
        asc.Mutex.lock(scores_mutex, FIX)
        send(self.shared.scores[slot], scores, step, step.keys, self.plan.key_block)
        asc.Mutex.unlock(scores_mutex, FIX)
        asc.cross_core_set_flag(SCORES_READY, BOTH_SIDES, FIX)

    def finish(self, step: Step) -> None:
        """block sums = weights @ v"""
        task = step.task
        head_size = self.plan.head_size
        slot = step.number % self.plan.buffers
        v_mutex = V_L1_MUTEX + slot
        sums_mutex = BLOCK_SUMS_L0_MUTEX + slot
        sums = self.block_sums_l0[slot]
        weights = self.shared.weights[step.number]

        v_start = task.head.v_start + step.first_key * head_size
        fetch(self.v_l1[slot], self.v_gm[v_start:], step.keys, head_size, v_mutex)

        asc.Mutex.lock(WEIGHTS_AND_V_L0_MUTEX, MTE1)
        asc.Mutex.lock(v_mutex, MTE1)
        transposed = whole_matrix(step.keys, head_size, transpose=True)
        asc.load_data(self.v_l0, self.v_l1[slot], transposed)
        asc.Mutex.unlock(v_mutex, MTE1)
        asc.cross_core_wait_flag(WEIGHTS_READY, BOTH_SIDES, MTE1)
        asc.load_data(self.weights_l0, weights, whole_matrix(task.queries, step.keys))
        asc.Mutex.unlock(WEIGHTS_AND_V_L0_MUTEX, MTE1)

        asc.Mutex.lock(WEIGHTS_AND_V_L0_MUTEX, M)
        asc.Mutex.lock(sums_mutex, M)
        asc.mmad(sums, self.weights_l0, self.v_l0, product_of(task.queries, head_size, step.keys))
        asc.Mutex.unlock(sums_mutex, M)
        asc.Mutex.unlock(WEIGHTS_AND_V_L0_MUTEX, M)

        asc.cross_core_wait_flag(SUMS_FREE, BOTH_SIDES, FIX)
        asc.Mutex.lock(sums_mutex, FIX)
        send(self.shared.block_sums[slot], sums, step, head_size, head_size)
        asc.Mutex.unlock(sums_mutex, FIX)
        asc.cross_core_set_flag(SUMS_READY, BOTH_SIDES, FIX)

    def close(self) -> None:
        """Every slot has been freed once more than it was filled, and a flag must end at 0."""
        for _ in range(self.plan.buffers):
            asc.cross_core_wait_flag(SCORES_FREE, BOTH_SIDES, FIX)
            asc.cross_core_wait_flag(SUMS_FREE, BOTH_SIDES, FIX)
