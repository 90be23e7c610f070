"""The gate of a mixture of experts: for each token, the k experts with the best scores.

A row of x holds one token's logit for each expert. A tile goes through three steps: its logits
become float32 scores, the library's top_k sorts each row, and the best scores become weights.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.attributes import as_integer, as_switch
from ascendsim_kernels.common import (
    HostArray,
    RowPlan,
    RowTiling,
    TensorLike,
    TilingFields,
    UbUse,
    my_tiles,
    note_call,
    plan_whole_rows,
    require,
    require_float_rows,
    required_input,
    row_grid,
)
from ascendsim_kernels.tiles import (
    BLOCK_BYTES,
    FLOAT_BYTES,
    IN,
    OUT,
    chunks,
    constant,
    load_float,
    load_tile,
    make_queue,
    make_scratch,
    pitch,
    row_bytes,
    store_first,
    store_float,
    store_tile,
    stores_then_loads,
)

RUN = 32  # The hardware sorts this many scores at a time.
MOST_EXPERTS = 4096
SCORINGS = ("softmax", "sigmoid")


@dataclass(frozen=True)
class MoeGateResult:
    weights: HostArray
    experts: HostArray
    tiling: RowTiling
    profile: ascendsim.Profile


class Gate(NamedTuple):
    """What the kernel computes for each row."""

    experts: int
    k: int
    uses_softmax: bool
    renormalises: bool

    @property
    def padded(self) -> int:
        """The scores in a row of UB: whole runs."""
        return asc.align_up(self.experts, RUN)

    @property
    def is_one_run(self) -> bool:
        """Then one instruction sorts many rows, which is much quicker."""
        return self.padded == RUN

    @property
    def kept(self) -> int:
        """The results in a row of UB: k, and as many more as fill its last block."""
        return pitch(self.k, asc.float32)

    def sorting_floats(self, rows: int) -> int:
        """The scratch of top_k."""
        if self.is_one_run:
            return 3 * rows * RUN
        return 5 * self.padded


@asc.vf
def softmax_scores(
    scores: asc.LocalTensor, x: asc.LocalTensor, sums: asc.LocalTensor, rows: int, gate: Gate
) -> None:
    every = reg.create_mask(asc.float32)
    x_pitch = pitch(gate.experts, x.dtype)
    for row in asc.range(rows):
        largest = constant(-math.inf)
        for at, mask in chunks(gate.experts):
            logit = load_float(x[row * x_pitch + at :], mask)
            reg.max(largest, largest, logit, mask, reg.MaskMergeMode.MERGING)
        reg.reduce_max(largest, largest, every)
        reg.duplicate(largest, largest)

        total = constant(0.0)
        for at, mask in chunks(gate.experts):
            value = load_float(x[row * x_pitch + at :], mask)
            reg.exp_sub(value, value, largest, mask)
            reg.store_align(scores[row * gate.padded + at :], value, mask)
            reg.add(total, total, value, every)
        reg.reduce_sum(total, total, every)
        store_first(sums[row:], total)

    stores_then_loads()
    for row in asc.range(rows):
        total = load_float(sums[row:], every, broadcast=True)
        for at, mask in chunks(gate.experts):
            place = scores[row * gate.padded + at :]
            value = load_float(place, mask)
            reg.div(value, value, total, mask)
            reg.store_align(place, value, mask)


@asc.vf
def sigmoid_scores(scores: asc.LocalTensor, x: asc.LocalTensor, rows: int, gate: Gate) -> None:
    one = constant(1.0)
    x_pitch = pitch(gate.experts, x.dtype)
    for row in asc.range(rows):
        for at, mask in chunks(gate.experts):
            value = load_float(x[row * x_pitch + at :], mask)
            reg.neg(value, value, mask)
            reg.exp(value, value, mask)
            reg.add(value, value, one, mask)
            reg.div(value, one, value, mask)
            reg.store_align(scores[row * gate.padded + at :], value, mask)


def choose(
    best: asc.LocalTensor,
    experts: asc.LocalTensor,
    scores: asc.LocalTensor,
    scratch: asc.LocalTensor,
    rows: int,
    gate: Gate,
) -> None:
    """Asking for whole blocks of results gives both modes the rows that a copy to GM needs."""
    mode = asc.adv.TopKMode.TOPK_NORMAL
    if gate.is_one_run:
        mode = asc.adv.TopKMode.TOPK_NSMALL
    info = asc.adv.TopKInfo(outter=rows, inner=gate.padded, n=gate.padded)
    asc.adv.top_k(best, experts, scores, None, gate.kept, info, temp_buffer=scratch, mode=mode)


@asc.vf
def weigh(weights: asc.LocalTensor, best: asc.LocalTensor, rows: int, gate: Gate) -> None:
    every = reg.create_mask(asc.float32)
    weights_pitch = pitch(gate.k, weights.dtype)
    for row in asc.range(rows):
        if gate.renormalises:
            total = constant(0.0)
            for at, mask in chunks(gate.k):
                value = load_float(best[row * gate.kept + at :], mask)
                reg.add(total, total, value, mask, reg.MaskMergeMode.MERGING)
            reg.reduce_sum(total, total, every)
            reg.duplicate(total, total)
        for at, mask in chunks(gate.k):
            value = load_float(best[row * gate.kept + at :], mask)
            if gate.renormalises:
                reg.div(value, value, total, mask)
            store_float(weights[row * weights_pitch + at :], value, mask)


@asc.jit(name="moe_top_k_gate")
def gate_kernel(
    weights: asc.GlobalAddress,
    experts: asc.GlobalAddress,
    x: asc.GlobalAddress,
    plan: RowPlan,
    gate: Gate,
) -> None:
    x_gm = asc.GlobalTensor(x)
    weights_gm = asc.GlobalTensor(weights)
    experts_gm = asc.GlobalTensor(experts)
    most_rows = plan.rows_per_tile
    k = gate.k

    asc.TPipe()
    x_queue = make_queue(IN, plan.buffers, most_rows * row_bytes(gate.experts, x.dtype), "x")
    weights_queue = make_queue(OUT, plan.buffers, most_rows * row_bytes(k, x.dtype), "weights")
    experts_queue = make_queue(OUT, plan.buffers, most_rows * row_bytes(k, asc.int32), "experts")
    scores = make_scratch(most_rows * gate.padded, "scores")
    sums = make_scratch(most_rows, "sums")
    best = make_scratch(most_rows * gate.kept, "best")
    sorting = make_scratch(gate.sorting_floats(most_rows), "sorting")

    # The padding of a row is sorted too. It loses to every score, and no tile writes over it.
    if gate.padded > gate.experts:
        asc.duplicate(scores, -math.inf, most_rows * gate.padded)

    for first_row, rows in my_tiles(plan.rows, most_rows):
        x_tile = load_tile(x_queue, x_gm[first_row * gate.experts :], rows, gate.experts)
        if gate.uses_softmax:
            softmax_scores(scores, x_tile, sums, rows, gate)
        else:
            sigmoid_scores(scores, x_tile, rows, gate)
        x_queue.free_tensor(x_tile)

        experts_tile = experts_queue.alloc_tensor(asc.int32)
        choose(best, experts_tile, scores, sorting, rows, gate)
        store_tile(experts_queue, experts_gm[first_row * k :], experts_tile, rows, k)

        weights_tile = weights_queue.alloc_tensor(weights.dtype)
        weigh(weights_tile, best, rows, gate)
        store_tile(weights_queue, weights_gm[first_row * k :], weights_tile, rows, k)


def _ub_use(x: HostArray, gate: Gate) -> UbUse:
    x_row_bytes = asc.align_up(gate.experts * x.dtype.itemsize, BLOCK_BYTES)
    weights_row_bytes = asc.align_up(gate.k * x.dtype.itemsize, BLOCK_BYTES)
    fixed_floats = gate.sorting_floats(0)
    sorting_floats_per_row = gate.sorting_floats(1) - fixed_floats
    return UbUse(
        queued_bytes=x_row_bytes + weights_row_bytes + gate.kept * FLOAT_BYTES,
        scratch_bytes=(gate.padded + 1 + gate.kept + sorting_floats_per_row) * FLOAT_BYTES,
        fixed_bytes=fixed_floats * FLOAT_BYTES + BLOCK_BYTES,  # sums is rounded up to a block.
    )


def _checked_gate(experts: int, k: int, scoring: str, renormalise: bool) -> Gate:
    require(experts <= MOST_EXPERTS, "shape", f"x has {experts} experts, of {MOST_EXPERTS} at most")
    k = as_integer(k, "k")
    require(1 <= k <= experts, "attribute", f"k is {k}, and x has {experts} experts")
    allowed = ", ".join(SCORINGS)
    require(scoring in SCORINGS, "attribute", f"scoring is {scoring!r}; allowed: {allowed}")
    return Gate(experts, k, scoring == "softmax", as_switch(renormalise, "renormalise"))


def moe_top_k_gate(
    x: TensorLike,
    k: int = 2,
    scoring: str = "softmax",
    renormalise: bool = False,
    tiling: RowTiling | TilingFields | None = None,
) -> MoeGateResult:
    """For each row: the k best scores in the type of x, best first, and their int32 columns.

    Of equal scores the lower column wins. With `renormalise`, a row's weights add up to 1.
    """
    x = required_input(x, "x")
    require_float_rows(x, "x")
    gate = _checked_gate(x.shape[-1], k, scoring, renormalise)
    plan = plan_whole_rows(x, tiling, _ub_use(x, gate))

    shape = (*x.shape[:-1], gate.k)
    weights = ascendsim.empty(shape, x.dtype)
    experts = ascendsim.empty(shape, np.int32)
    profile = gate_kernel[plan.cores](weights, experts, x, plan, gate)

    chosen = plan.tiling()
    note_call(profile, x, chosen)
    return MoeGateResult(weights, experts, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {"x": ascendsim.Input(shape, dtype, low=-4, high=4)}


OPERATOR = ascendsim.Operator(
    name="moe_top_k_gate",
    function=moe_top_k_gate,
    inputs=_inputs,
    outputs=("weights", "experts"),
    grid=row_grid,
    default_shape=(1024, 64),
)
