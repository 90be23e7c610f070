"""The walk along k, which leaves the sums of one block in L0C."""

import functools
from itertools import cycle

from ascendsim import asc
from ascendsim_kernels.common import tiles_between
from ascendsim_kernels.matmuls.blocks import Block
from ascendsim_kernels.matmuls.operands import Operand
from ascendsim_kernels.matmuls.plan import Plan
from ascendsim_kernels.matmuls.problem import FRACTAL_ROWS, MX_GROUP, broadcast_index
from ascendsim_kernels.matmuls.slots import (
    FIX,
    MTE1,
    FirstMutex,
    M,
    copy_row_to_l1,
    place,
    slots_in_turn,
)

# Each 512 bytes of L0C have a unit flag, which says whether they are full. An Mmad waits until they
# are empty, and a Fixpipe until they are full. So the Fixpipe follows close behind the last Mmad of
# a block, and the first Mmad of the next block follows close behind the Fixpipe.
_IGNORE_FLAGS = 0
_WAIT_FOR_FLAGS = 2
_WAIT_AND_FLIP_FLAGS = 3

# With fewer fractals of sums than this, an Mmad could read one before the last Mmad has written it.
_FEWEST_FRACTALS_WITHOUT_BARRIER = 10


@functools.lru_cache(maxsize=1024)
def _mmad_params(m: int, n: int, k: int, unit_flag: int, from_zero: bool) -> asc.MmadParams:
    # Without disable_gemv, an Mmad of one row would expect A in another layout.
    return asc.MmadParams(
        m, n, k, unit_flag=unit_flag, cmatrix_init_val=from_zero, disable_gemv=True
    )


class _Bias:
    """Brings the bias of a block to the bias table, from which the block's first Mmad starts."""

    def __init__(self, address: asc.GlobalAddress, sum_type: asc.DataType, plan: Plan) -> None:
        self._gm = asc.GlobalTensor(address)
        self._plan = plan
        self._slots = slots_in_turn(plan.layout.bias, address.dtype, FirstMutex.BIAS)
        self.table = place(plan.layout.bias_table, sum_type)[0]
        self._table_mutex = int(FirstMutex.BIAS_TABLE)

    def fetch(self, block: Block) -> None:
        """M waits for the bias, and holds it until `release`."""
        problem = self._plan.problem
        row = broadcast_index(block.batch, problem.batch_shape, self._plan.extras.bias_batch_shape)
        slot = next(self._slots)
        copy_row_to_l1(slot, self._gm[row * problem.n + block.first_column :], block.columns)

        asc.Mutex.lock(slot.mutex, MTE1)
        asc.Mutex.lock(self._table_mutex, MTE1)
        asc.data_copy(self.table, slot.tensor, asc.align_up(block.columns, FRACTAL_ROWS))
        asc.Mutex.unlock(self._table_mutex, MTE1)
        asc.Mutex.unlock(slot.mutex, MTE1)

        asc.Mutex.lock(self._table_mutex, M)

    def release(self) -> None:
        asc.Mutex.unlock(self._table_mutex, M)


def sum_type_of(operand_type: asc.DataType) -> asc.DataType:
    return asc.int32 if operand_type is asc.int8 else asc.float32


class MainLoop:
    """For each block: `multiply`, then one Fixpipe with `drain_params`, and `release`."""

    _sums_mutex: int  # That of the block which was multiplied last.

    def __init__(self, a: Operand, b: Operand, bias: asc.GlobalAddress | None, plan: Plan) -> None:
        self._a = a
        self._b = b
        self._plan = plan
        sum_type = sum_type_of(a.dtype)
        self._bias = None if bias is None else _Bias(bias, sum_type, plan)
        self._sum_slots = slots_in_turn(plan.layout.sums, sum_type, FirstMutex.SUMS)

        # A slice of A and one of B are always used together, so they share a mutex.
        a_slices = place(plan.layout.a_slices, a.dtype)
        b_slices = place(plan.layout.b_slices, b.dtype)
        mutexes = range(FirstMutex.SLICES, FirstMutex.SLICES + len(a_slices))
        self._slices = cycle(zip(a_slices, b_slices, mutexes, strict=True))

        self._mmad = asc.mmad
        self._padded_k = plan.problem.k
        if plan.extras.has_mx_scales:
            self._mmad = asc.mmad_mx
            self._padded_k = asc.align_up(plan.problem.k, MX_GROUP)

        self._inner_flag = _IGNORE_FLAGS
        self._last_flag = _IGNORE_FLAGS
        if plan.tiles.unit_flag:
            self._inner_flag = _WAIT_FOR_FLAGS
            self._last_flag = _WAIT_AND_FLIP_FLAGS
            # The Fixpipe reads row by row. It can follow an Mmad only if that writes so too.
            asc.set_mm_layout_transform(True)

    def multiply(self, block: Block) -> asc.LocalTensor:
        """Returns the block's sums, which FIX may read until `release`."""
        tiles = self._plan.tiles
        sums, self._sums_mutex = next(self._sum_slots)
        self._a.aim(block.batch, block.first_row, block.rows)
        self._b.aim(block.batch, block.first_column, block.columns)
        if not tiles.unit_flag:
            asc.Mutex.lock(self._sums_mutex, M)
        if self._bias is not None:
            self._bias.fetch(block)

        for first_k, size_k in tiles_between(0, self._plan.problem.k, tiles.chunk_k):
            self._a.fetch(first_k, size_k)
            self._b.fetch(first_k, size_k)
            self._step_through_chunk(sums, block, first_k)
            self._a.release()
            self._b.release()

        if not tiles.unit_flag:
            asc.Mutex.unlock(self._sums_mutex, M)
            asc.Mutex.lock(self._sums_mutex, FIX)
        return sums

    def _step_through_chunk(self, sums: asc.LocalTensor, block: Block, chunk_start: int) -> None:
        tiles = self._plan.tiles
        chunk_end = min(chunk_start + tiles.chunk_k, self._padded_k)
        fractals = (block.rows // FRACTAL_ROWS) * (block.columns // FRACTAL_ROWS)

        for first_k, size_k in tiles_between(chunk_start, chunk_end, tiles.base_k):
            a_slice, b_slice, mutex = next(self._slices)
            asc.Mutex.lock(mutex, MTE1)
            self._a.load(a_slice, first_k, size_k)
            self._b.load(b_slice, first_k, size_k)
            asc.Mutex.unlock(mutex, MTE1)

            is_last = first_k + size_k == self._padded_k
            flag = self._last_flag if is_last else self._inner_flag
            from_zero = first_k == 0 and self._bias is None
            params = _mmad_params(block.rows, block.columns, size_k, flag, from_zero)
            asc.Mutex.lock(mutex, M)
            if first_k > 0 and fractals < _FEWEST_FRACTALS_WITHOUT_BARRIER:
                asc.pipe_barrier(M)
            if first_k == 0 and self._bias is not None:
                self._mmad(sums, a_slice, b_slice, self._bias.table, params)
                self._bias.release()
            else:
                self._mmad(sums, a_slice, b_slice, params)
            asc.Mutex.unlock(mutex, M)

    def drain_params(self, block: Block, conversion: asc.QuantModes) -> asc.FixpipeParamsArch3510:
        """For a Fixpipe that stores the block's sums in y."""
        return asc.FixpipeParamsArch3510(
            n_size=block.columns,
            m_size=block.rows,
            src_stride=asc.align_up(block.rows, FRACTAL_ROWS),
            dst_stride=self._plan.problem.n,
            quant_pre=conversion,
            unit_flag=self._last_flag,
        )

    def release(self) -> None:
        """Once the Fixpipe is done, M may write to that buffer of L0C again."""
        if not self._plan.tiles.unit_flag:
            asc.Mutex.unlock(self._sums_mutex, FIX)
