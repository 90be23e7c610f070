"""The way of an operand from GM, through L1, to L0A or L0B.

A and B are treated alike. Each has the axis k, and another that is here called its side: m for A,
and n for B. The cube wants both in the layout NZ, with a row for each place along the side. NZ cuts
a matrix into strips that are 32 bytes wide, and puts one whole strip after another.

The copy to L1 turns the rows of GM into such strips. If those rows run along k, the load to L0 only
has to pick the strips of one step. If they run along the side, the load also transposes.
"""

import functools
from itertools import cycle
from typing import NamedTuple

from ascendsim import asc
from ascendsim_kernels.matmuls.plan import Buffers, Plan
from ascendsim_kernels.matmuls.problem import FRACTAL_ROWS, MX_GROUP, broadcast_index
from ascendsim_kernels.matmuls.slots import MTE1, MTE2, FirstMutex, place, slots_in_turn


class Role(NamedTuple):
    """All that differs between A and B."""

    side: int
    rows_run_along_k: bool
    batch_shape: tuple[int, ...]
    is_resident: bool
    chunks: Buffers
    scales: Buffers
    first_mutex: int


def role_of_a(plan: Plan) -> Role:
    return Role(
        side=plan.problem.m,
        rows_run_along_k=not plan.problem.transpose_a,
        batch_shape=plan.problem.a_batch_shape,
        is_resident=plan.tiles.a_resident,
        chunks=plan.layout.a_chunks,
        scales=plan.layout.a_scales,
        first_mutex=FirstMutex.A_CHUNKS,
    )


def role_of_b(plan: Plan) -> Role:
    return Role(
        side=plan.problem.n,
        rows_run_along_k=plan.problem.transpose_b,
        batch_shape=plan.problem.b_batch_shape,
        is_resident=False,
        chunks=plan.layout.b_chunks,
        scales=plan.layout.b_scales,
        first_mutex=FirstMutex.B_CHUNKS,
    )


# A launch makes the same few calls a million times, so each record of parameters is made once.


@functools.lru_cache(maxsize=1024)
def rows_to_strips(rows: int, length: int, gm_pitch: int, strip_rows: int) -> asc.Nd2NzParams:
    """A copy of `rows` rows of `length` elements, into strips that have room for `strip_rows`."""
    return asc.Nd2NzParams(
        nd_num=1,
        n_value=rows,
        d_value=length,
        src_d_value=gm_pitch,
        dst_nz_c0_stride=strip_rows,
        dst_nz_n_stride=1,
    )


@functools.lru_cache(maxsize=1024)
def columns_to_strips(rows: int, length: int, gm_pitch: int, strip_rows: int) -> asc.Dn2NzParams:
    """The same strips, from a matrix whose columns are contiguous in GM."""
    return asc.Dn2NzParams(
        dn_num=1,
        n_value=rows,
        d_value=length,
        src_d_value=gm_pitch,
        dst_nz_c0_stride=strip_rows,
        dst_nz_n_stride=1,
    )


@functools.lru_cache(maxsize=4096)
def _plain_load(strip_rows: int, c0: int, first_k: int, size_k: int) -> asc.LoadData2DParamsV2:
    """A load counts rows in sixteens and calls them m. It calls strips k."""
    fractals = strip_rows // FRACTAL_ROWS
    return asc.LoadData2DParamsV2(
        m_start_position=0,
        k_start_position=first_k // c0,
        m_step=fractals,
        k_step=asc.ceildiv(size_k, c0),
        src_stride=fractals,
        dst_stride=fractals,
        if_transpose=False,
    )


@functools.lru_cache(maxsize=4096)
def _transposing_load(
    strip_rows: int, c0: int, first_k: int, size_k: int, padded_side: int
) -> asc.LoadData2DParamsV2:
    """Here the rows in L1 are the places along k, and the strips lie along the side."""
    square = max(FRACTAL_ROWS, c0)
    return asc.LoadData2DParamsV2(
        m_start_position=first_k // FRACTAL_ROWS,
        k_start_position=0,
        m_step=asc.align_up(size_k, square) // FRACTAL_ROWS,
        k_step=padded_side // c0,
        src_stride=strip_rows // FRACTAL_ROWS,
        dst_stride=padded_side // FRACTAL_ROWS,
        if_transpose=True,
    )


class Operand:
    """For each block: `aim`. For each chunk: `fetch`, a `load` for each step, and `release`."""

    # The buffer that was filled last.
    _chunk: asc.LocalTensor
    _mutex: int

    def __init__(self, address: asc.GlobalAddress, role: Role, plan: Plan) -> None:
        self.dtype = address.dtype
        self._gm = asc.GlobalTensor(address)
        self._role = role
        self._problem = plan.problem
        self._c0 = plan.problem.c0
        self._k_granule = plan.problem.square
        self._slots = slots_in_turn(role.chunks, address.dtype, role.first_mutex)

        # The part of the side that the current block needs.
        self._matrix = 0
        self._first = 0
        self._extent = 0
        self._padded_extent = 0
        self._load_transposes = False
        self._is_new_part = True

        # The chunk that was fetched last.
        self._first_k = 0
        self._strip_rows = 0

    def aim(self, batch: int, first: int, extent: int) -> None:
        """Turns to `extent` places along the side, from `first` on."""
        matrix = broadcast_index(batch, self._problem.batch_shape, self._role.batch_shape)
        self._is_new_part = (matrix, first, extent) != (self._matrix, self._first, self._extent)
        self._matrix = matrix
        self._first = first
        self._extent = extent
        self._padded_extent = asc.align_up(extent, FRACTAL_ROWS)
        # A load transposes 8-bit data in squares of 32. With an odd number of fractals it would
        # leave strips that are 16 rows taller than Mmad takes them to be. The copy transposes then.
        is_whole_squares = self._padded_extent % self._problem.square == 0
        self._load_transposes = is_whole_squares and not self._role.rows_run_along_k

    def fetch(self, first_k: int, size_k: int) -> None:
        """Starts the copy of a chunk to L1. MTE1 waits for it, and holds it until `release`."""
        if not self._role.is_resident:
            self._fill_next_slot(first_k, size_k)
        elif self._is_new_part:
            self._fill_next_slot(0, self._problem.k)
            self._is_new_part = False
        asc.Mutex.lock(self._mutex, MTE1)

    def load(self, target: asc.LocalTensor, first_k: int, size_k: int) -> None:
        """Loads the slice of one step into L0A or L0B."""
        asc.load_data(target, self._chunk, self._load_params(first_k, size_k))

    def release(self) -> None:
        """Once the loads so far are done, MTE2 may fill the chunk's buffer again."""
        asc.Mutex.unlock(self._mutex, MTE1)

    def _fill_next_slot(self, first_k: int, size_k: int) -> None:
        self._chunk, self._mutex = next(self._slots)
        self._first_k = first_k
        if self._load_transposes:
            self._strip_rows = asc.align_up(size_k, self._k_granule)
        else:
            self._strip_rows = self._padded_extent
        asc.Mutex.lock(self._mutex, MTE2)
        self._copy_chunk(first_k, size_k)
        asc.Mutex.unlock(self._mutex, MTE2)

    def _copy_chunk(self, first_k: int, size_k: int) -> None:
        side = self._role.side
        k = self._problem.k
        params: asc.Nd2NzParams | asc.Dn2NzParams
        if self._role.rows_run_along_k:
            start = (self._matrix * side + self._first) * k + first_k
            params = rows_to_strips(self._extent, size_k, k, self._strip_rows)
        else:
            start = (self._matrix * k + first_k) * side + self._first
            if self._load_transposes:
                params = rows_to_strips(size_k, self._extent, side, self._strip_rows)
            else:
                params = columns_to_strips(self._extent, size_k, side, self._strip_rows)
        asc.data_copy(self._chunk, self._gm[start:], params)

    def _load_params(self, first_k: int, size_k: int) -> asc.LoadData2DParamsV2:
        offset = first_k - self._first_k
        if self._load_transposes:
            return _transposing_load(
                self._strip_rows, self._c0, offset, size_k, self._padded_extent
            )
        return _plain_load(self._strip_rows, self._c0, offset, size_k)


@functools.lru_cache(maxsize=4096)
def _scale_load(padded_side: int, groups: int, first_k: int, size_k: int) -> asc.LoadData2DMxParams:
    """Scales move in units of 32 bytes: the two scales of one group, for 16 rows."""
    return asc.LoadData2DMxParams(
        x_start_position=0,
        y_start_position=first_k // MX_GROUP,
        x_step=padded_side // FRACTAL_ROWS,
        y_step=size_k // MX_GROUP,
        src_stride=groups,
        dst_stride=size_k // MX_GROUP,
    )


class MxOperand(Operand):
    """An operand with a power of two for each 32 elements along k. These travel with its chunks."""

    _scales: asc.LocalTensor  # Those of the chunk that was fetched last.

    def __init__(
        self, address: asc.GlobalAddress, scales: asc.GlobalAddress, role: Role, plan: Plan
    ) -> None:
        super().__init__(address, role, plan)
        self._k_granule = MX_GROUP
        # The two scales of a group stay together, so they are copied as one 16-bit element.
        self._pairs_gm = asc.GlobalTensor(scales).reinterpret_cast(asc.float16)
        self._scale_buffers = cycle(place(role.scales, scales.dtype))
        self._groups = 0  # In the chunk that was fetched last.

    def load(self, target: asc.LocalTensor, first_k: int, size_k: int) -> None:
        params = self._load_params(first_k, size_k)
        offset = first_k - self._first_k
        scale_params = _scale_load(self._padded_extent, self._groups, offset, size_k)
        asc.load_data(target, self._chunk, self._scales, params, scale_params)

    def _copy_chunk(self, first_k: int, size_k: int) -> None:
        super()._copy_chunk(first_k, size_k)
        self._copy_scales(first_k // MX_GROUP, asc.ceildiv(size_k, MX_GROUP))
        if size_k % MX_GROUP:
            self._clear_rest_of_group(size_k)

    def _copy_scales(self, first_group: int, groups: int) -> None:
        self._scales = next(self._scale_buffers)
        self._groups = groups
        side = self._role.side
        all_groups = asc.ceildiv(self._problem.k, MX_GROUP)
        params: asc.Nd2NzParams | asc.Dn2NzParams
        if self._role.rows_run_along_k:
            start = (self._matrix * side + self._first) * all_groups + first_group
            params = columns_to_strips(groups, self._extent, all_groups, groups)
        else:
            start = (self._matrix * all_groups + first_group) * side + self._first
            params = rows_to_strips(groups, self._extent, side, groups)
        pairs = self._scales.reinterpret_cast(asc.float16)
        asc.data_copy(pairs, self._pairs_gm[start:], params)

    def _clear_rest_of_group(self, size_k: int) -> None:
        """mmad_mx takes whole groups, so what follows the end of k must be zero."""
        c0 = self._c0
        if self._load_transposes:
            # The last rows of each strip.
            start = size_k * c0
            strips = asc.ceildiv(self._extent, c0)
            rows = self._strip_rows - size_k
        else:
            # The copy has padded its last strip with zeros. One more strip may be missing.
            copied_strips = asc.ceildiv(size_k, c0)
            start = copied_strips * self._strip_rows * c0
            strips = asc.align_up(size_k, MX_GROUP) // c0 - copied_strips
            rows = self._strip_rows
        if strips:
            gap = self._strip_rows - rows
            params = asc.InitConstValueParams(strips, rows, dst_gap=gap, init_value=0)
            asc.fill(self._chunk[start:].reinterpret_cast(asc.uint16), params)
