"""A vector core's half of attention: weights from scores, and later y from the block sums.

Each of the two vector cores takes half of a task's queries. A task of one query leaves the second
with none. It still takes part in every handover, since the cube core waits for both.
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
from ascendsim_kernels.attention.online_softmax import (
    ScoreTile,
    accumulate,
    bands_of,
    normalise,
    restart,
    weigh_scores,
)
from ascendsim_kernels.attention.plan import FRACTAL, Buffer, Buffers, Plan, weight_pitch
from ascendsim_kernels.attention.schedule import Step
from ascendsim_kernels.tiles import make_queue, store_tile

V = asc.PipeID.PIPE_V
MTE3 = asc.PipeID.PIPE_MTE3


def queue_for(buffer: Buffer) -> asc.TQue:
    return make_queue(buffer.position, buffer.slots, buffer.size_bytes, buffer.name)


def my_rows(step: Step) -> tuple[int, int]:
    """The first of this vector core's rows among the step's queries, and their number."""
    half = rows_per_vector_core(step)
    first_row = asc.get_sub_block_idx() * half
    return first_row, min(half, step.task.queries - first_row)


class VectorSide:
    def __init__(self, y: asc.GlobalAddress, plan: Plan, buffers: Buffers) -> None:
        self.plan = plan
        self.y_gm = asc.GlobalTensor(y)
        self.shared = Shared(buffers, y.dtype)
        self.weights_out = queue_for(buffers.weights_out)
        self.y_out = queue_for(buffers.y_out)
        self.sums = single(buffers.sums, asc.float32)
        self.totals = single(buffers.totals, asc.float32)
        self.tops = Ring(buffers.tops, asc.float32)
        self.decays = Ring(buffers.decays, asc.float32)
        self.block_totals = Ring(buffers.block_totals, asc.float32)

        for _ in range(plan.buffers):  # All slots start free.
            asc.cross_core_set_flag(SCORES_FREE, BOTH_SIDES, V)
            asc.cross_core_set_flag(SUMS_FREE, BOTH_SIDES, V)

    def start(self, step: Step) -> None:
        """Turns the scores in UB into weights in the cube core's L1."""
        first_row, rows = my_rows(step)
        turn = step.number

        weights = self.weights_out.alloc_tensor(self.y_gm.dtype)
        asc.cross_core_wait_flag(SCORES_READY, BOTH_SIDES, V)
        if rows:
            weigh_scores(
                weights,
                self.block_totals[turn],
                self.decays[turn],
                self.tops[turn],
                self.tops[turn - 1],
                self.shared.scores[turn],
                self.plan.scale,
                self._score_tile(step, first_row, rows),
            )
        asc.cross_core_set_flag(SCORES_FREE, BOTH_SIDES, V)
        self.weights_out.enque(weights)

        weights = self.weights_out.deque(self.y_gm.dtype)
        if rows:
            # A burst is this core's rows of one strip. Each row is one block.
            strips = asc.DataCopyParams(
                block_count=asc.ceildiv(step.keys, FRACTAL),
                block_len=rows,
                src_stride=weight_pitch(self.plan) - rows,
                dst_stride=asc.align_up(step.task.queries, FRACTAL) - rows,
            )
            asc.data_copy(self.shared.weights[turn][first_row * FRACTAL :], weights, strips)
        asc.cross_core_set_flag(WEIGHTS_READY, BOTH_SIDES, MTE3)
        self.weights_out.free_tensor(weights)

    def finish(self, step: Step) -> None:
        """Adds the step's sums to those of its task, and stores y after the task's last step."""
        first_row, rows = my_rows(step)
        turn = step.number
        head_size = self.plan.head_size
        block_sums = self.shared.block_sums[turn]
        block_totals = self.block_totals[turn]

        asc.cross_core_wait_flag(SUMS_READY, BOTH_SIDES, V)
        if rows and step.is_first:
            restart(self.sums, self.totals, block_sums, block_totals, rows, head_size)
        elif rows:
            decays = self.decays[turn]
            accumulate(self.sums, self.totals, block_sums, block_totals, decays, rows, head_size)
        asc.cross_core_set_flag(SUMS_FREE, BOTH_SIDES, V)

        if rows and step.is_last:
            y_tile = self.y_out.alloc_tensor(self.y_gm.dtype)
            normalise(y_tile, self.sums, self.totals, rows, head_size)
            y_start = step.task.head.y_start + (step.task.first_query + first_row) * head_size
            store_tile(self.y_out, self.y_gm[y_start:], y_tile, 1, rows * head_size)

    def _score_tile(self, step: Step, first_row: int, rows: int) -> ScoreTile:
        first_row_keys = step.keys
        if self.plan.causal:  # Query i uses keys 0 to i.
            first_row_keys = step.task.first_query + first_row + 1 - step.first_key
        return ScoreTile(
            rows=rows,
            keys=step.keys,
            bands=bands_of(rows, step.keys, first_row_keys),
            score_pitch=self.plan.key_block,
            weight_pitch=weight_pitch(self.plan),
            is_first=step.is_first,
            lowest_is_top=self.plan.scale < 0,
        )
