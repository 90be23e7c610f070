"""Gives each buffer of a tiling its address, and says which memories the tiling overfills."""

import ascendsim
from ascendsim import asc
from ascendsim_kernels.common import Budget, Need
from ascendsim_kernels.matmuls.plan import Buffers, Layout, Tiles
from ascendsim_kernels.matmuls.problem import MX_GROUP, SUM_BYTES, Extras, Problem
from ascendsim_kernels.tiles import BLOCK_BYTES, FLOAT_BYTES

WORD_BYTES = 8
VECTOR_BUFFERS = 2  # In each queue of a vector core.

_L0_ALIGNMENT_BYTES = 1024  # What L0C and MX operands need. The others need less.
_SMALL_BUFFERS = 2  # For the bias and the packed words in L1.
_ELEMENTS_PER_PIECE = 8192


def rows_per_piece(tiles: Tiles) -> int:
    """A vector core converts and stores its half of a block in pieces of so many rows."""
    scales_per_block = BLOCK_BYTES // FLOAT_BYTES  # So each piece's row scales start on a block.
    rows = min(tiles.base_m // 2, _ELEMENTS_PER_PIECE // tiles.base_n)
    return max(scales_per_block, rows - rows % scales_per_block)


def _optional(name: str, size_bytes: int, count: int, is_used: bool) -> Need:
    return Need(name, size_bytes, count if is_used else 0)


def _l1_needs(problem: Problem, extras: Extras, tiles: Tiles) -> list[Need]:
    a_k = tiles.chunk_k
    a_count = tiles.l1_buffers
    if tiles.a_resident:
        a_k = asc.align_up(problem.k, tiles.base_k)
        a_count = 1
    a_elements = tiles.base_m * a_k
    b_elements = tiles.base_n * tiles.chunk_k
    bias_bytes = tiles.base_n * extras.bias_element_bytes
    return [
        Need("A chunk", a_elements * problem.element_bytes, a_count),
        Need("B chunk", b_elements * problem.element_bytes, tiles.l1_buffers),
        _optional("A scales", 2 * a_elements // MX_GROUP, a_count, extras.has_mx_scales),
        _optional("B scales", 2 * b_elements // MX_GROUP, tiles.l1_buffers, extras.has_mx_scales),
        _optional("bias", bias_bytes, _SMALL_BUFFERS, bias_bytes > 0),
        _optional("words", tiles.base_n * WORD_BYTES, _SMALL_BUFFERS, extras.has_column_words),
    ]


def _slice_need(name: str, extent: int, problem: Problem, tiles: Tiles) -> Need:
    size_bytes = extent * tiles.base_k * problem.element_bytes
    return Need(name, asc.align_up(size_bytes, _L0_ALIGNMENT_BYTES), tiles.l0_buffers)


def _sums_need(tiles: Tiles) -> Need:
    return Need("sums", tiles.base_m * tiles.base_n * SUM_BYTES, tiles.l0c_buffers)


def _bias_table_need(extras: Extras, tiles: Tiles) -> Need:
    return _optional("bias", tiles.base_n * SUM_BYTES, 1, extras.bias_element_bytes > 0)


def _ub_needs(extras: Extras, tiles: Tiles) -> list[Need]:
    if not extras.vector_output_bytes:
        return []
    rows = tiles.base_m // 2
    piece_bytes = rows_per_piece(tiles) * tiles.base_n * extras.vector_output_bytes
    return [
        Need("sums", rows * tiles.base_n * SUM_BYTES, 1),
        Need("y", piece_bytes, VECTOR_BUFFERS),
        Need("scale", tiles.base_n * FLOAT_BYTES, VECTOR_BUFFERS),
        Need("pertoken_scale", rows * FLOAT_BYTES, VECTOR_BUFFERS),
        Need("bias", tiles.base_n * FLOAT_BYTES, VECTOR_BUFFERS),
    ]


def overfilled(problem: Problem, extras: Extras, tiles: Tiles) -> list[Budget]:
    """The memories that are too small for the tiling."""
    device = ascendsim.active().device
    words = _optional("words", tiles.base_n * WORD_BYTES, 1, extras.has_column_words)
    budgets = [
        Budget("L1", device.l1_bytes, _l1_needs(problem, extras, tiles)),
        Budget("L0A", device.l0a_bytes, [_slice_need("A slice", tiles.base_m, problem, tiles)]),
        Budget("L0B", device.l0b_bytes, [_slice_need("B slice", tiles.base_n, problem, tiles)]),
        Budget("L0C", device.l0c_bytes, [_sums_need(tiles)]),
        Budget("the bias table", device.bias_table_bytes, [_bias_table_need(extras, tiles)]),
        Budget("the fixpipe buffer", device.fixpipe_buffer_bytes, [words]),
        Budget("UB", device.ub_bytes, _ub_needs(extras, tiles)),
    ]
    return [budget for budget in budgets if budget.needed_bytes > budget.capacity_bytes]


def _l1_addresses(needs: list[Need]) -> list[tuple[int, ...]]:
    """Even buffers go to the lower half of L1 and odd ones to the upper, as far as they fit.

    The halves are separate banks. So the copy into one buffer does not slow the loads from the one
    before it.
    """
    l1_bytes = ascendsim.active().device.l1_bytes
    odd_bytes = sum(need.size_bytes * (need.number // 2) for need in needs)
    even_bytes = sum(need.size_bytes * need.number for need in needs) - odd_bytes
    upper_start = max(even_bytes, min(l1_bytes // 2, l1_bytes - odd_bytes))
    free = [0, upper_start - upper_start % BLOCK_BYTES]

    addresses = []
    for need in needs:
        own = []
        for number in range(need.number):
            own.append(free[number % 2])
            free[number % 2] += need.size_bytes
        addresses.append(tuple(own))
    return addresses


def _in_a_row(need: Need, position: asc.TPosition) -> Buffers:
    addresses = tuple(number * need.size_bytes for number in range(need.number))
    return Buffers(need.name, position, need.size_bytes, addresses)


def lay_out(problem: Problem, extras: Extras, tiles: Tiles) -> Layout:
    """For a tiling that fits."""
    needs = _l1_needs(problem, extras, tiles)
    in_l1 = []
    for need, addresses in zip(needs, _l1_addresses(needs), strict=True):
        # The position A1 is all of L1, so it serves B and the small buffers too.
        in_l1.append(Buffers(need.name, asc.TPosition.A1, need.size_bytes, addresses))
    a_chunks, b_chunks, a_scales, b_scales, bias, column_words = in_l1
    return Layout(
        a_chunks=a_chunks,
        b_chunks=b_chunks,
        a_scales=a_scales,
        b_scales=b_scales,
        bias=bias,
        column_words=column_words,
        a_slices=_in_a_row(_slice_need("A slice", tiles.base_m, problem, tiles), asc.TPosition.A2),
        b_slices=_in_a_row(_slice_need("B slice", tiles.base_n, problem, tiles), asc.TPosition.B2),
        bias_table=_in_a_row(_bias_table_need(extras, tiles), asc.TPosition.C2),
        sums=_in_a_row(_sums_need(tiles), asc.TPosition.CO1),
    )
