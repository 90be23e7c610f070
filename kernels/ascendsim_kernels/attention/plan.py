"""What the host tells the kernel, and the buffers that follow from it."""

from typing import NamedTuple

from ascendsim import asc
from ascendsim_kernels.attention.schedule import Task
from ascendsim_kernels.tiles import BLOCK_BYTES, FLOAT_BYTES

HALF_BYTES = 2  # Of float16 and of bfloat16.
FRACTAL = 16  # The cube works on squares of 16 by 16 halves.
VECTOR_CORES = 2  # In one AI Core, beside its cube core.


class Plan(NamedTuple):
    """The job, and a tiling with no field open."""

    head_size: int
    scale: float
    causal: bool
    query_block: int
    key_block: int
    buffers: int
    lookahead: int
    shares: list[list[Task]]  # The tasks of each AI Core.


class Buffer(NamedTuple):
    name: str
    position: asc.TPosition
    slots: int
    size_bytes: int  # Of each slot.


class Buffers(NamedTuple):
    """Every buffer of an AI Core. The host adds them up, and the kernel allocates them."""

    # Between the cube core and the vector cores.
    scores: Buffer
    weights: Buffer
    block_sums: Buffer
    # The cube core's own.
    q_l1: Buffer
    k_l1: Buffer
    v_l1: Buffer
    q_l0: Buffer
    k_l0: Buffer
    weights_l0: Buffer
    v_l0: Buffer
    scores_l0: Buffer
    block_sums_l0: Buffer
    # Each vector core's own.
    weights_out: Buffer
    y_out: Buffer
    sums: Buffer
    totals: Buffer
    tops: Buffer
    decays: Buffer
    block_totals: Buffer


def weight_pitch(plan: Plan) -> int:
    """The rows of a strip of weights in UB.

    A store writes one block to each of several strips. With an odd pitch those blocks lie in
    different banks of UB, and are written at the same time.
    """
    return plan.query_block // VECTOR_CORES + 1


def buffers_of(plan: Plan) -> Buffers:
    at = asc.TPosition
    slots = plan.buffers
    in_flight = plan.lookahead + 1  # The steps that are started and not yet finished.

    q_bytes = plan.query_block * plan.head_size * HALF_BYTES
    k_bytes = plan.key_block * plan.head_size * HALF_BYTES
    weights_bytes = plan.query_block * plan.key_block * HALF_BYTES
    scores_bytes = plan.query_block * plan.key_block * FLOAT_BYTES
    sums_bytes = plan.query_block * plan.head_size * FLOAT_BYTES
    column_bytes = asc.align_up(plan.query_block // VECTOR_CORES * FLOAT_BYTES, BLOCK_BYTES)
    strips_bytes = weight_pitch(plan) * plan.key_block * HALF_BYTES

    # The two products take turns on the cube. So one slot in L0A and L0B for each operand is a
    # double buffer already: those of one product are loaded while the other is computed.
    return Buffers(
        scores=Buffer("scores", at.VECCALC, slots, scores_bytes // VECTOR_CORES),
        weights=Buffer("weights", at.A1, in_flight, weights_bytes),
        block_sums=Buffer("block_sums", at.VECCALC, slots, sums_bytes // VECTOR_CORES),
        q_l1=Buffer("q", at.A1, 1, q_bytes),
        k_l1=Buffer("k", at.B1, slots, k_bytes),
        v_l1=Buffer("v", at.B1, slots, k_bytes),
        q_l0=Buffer("q_l0", at.A2, 1, q_bytes),
        k_l0=Buffer("k_l0", at.B2, 1, k_bytes),
        weights_l0=Buffer("weights_l0", at.A2, 1, weights_bytes),
        v_l0=Buffer("v_l0", at.B2, 1, k_bytes),
        scores_l0=Buffer("scores_l0", at.CO1, slots, scores_bytes),
        block_sums_l0=Buffer("block_sums_l0", at.CO1, slots, sums_bytes),
        weights_out=Buffer("weights_out", at.VECOUT, slots, strips_bytes),
        y_out=Buffer("y", at.VECOUT, 1, q_bytes // VECTOR_CORES),
        sums=Buffer("sums", at.VECCALC, 1, sums_bytes // VECTOR_CORES),
        totals=Buffer("totals", at.VECCALC, 1, column_bytes),
        tops=Buffer("tops", at.VECCALC, 2, column_bytes),
        decays=Buffer("decays", at.VECCALC, in_flight, column_bytes),
        block_totals=Buffer("block_totals", at.VECCALC, in_flight, column_bytes),
    )
