"""Completes the tiling of flash_attention, and refuses one that does not fit."""

from functools import partial
from itertools import product
from typing import Annotated

from pydantic import Field

import ascendsim
from ascendsim import asc
from ascendsim_kernels.attention.plan import FRACTAL, Plan, buffers_of
from ascendsim_kernels.attention.problem import Problem
from ascendsim_kernels.attention.schedule import deal, tasks_of
from ascendsim_kernels.common import Budget, Buffers, Need, Positive, Refusal, require

Block = Annotated[int, Field(ge=FRACTAL, multiple_of=FRACTAL)]

QUERY_BLOCKS = range(FRACTAL, 128 + 1, FRACTAL)
_KEY_BLOCKS = (128, 64, 32, 16)  # Best first.
_LARGEST_BLOCK = 255 * FRACTAL  # What one load into L0 can move.
# Read off the simulator's times for a step: below so many queries it waits for its keys to be
# fetched, and its handovers cost as much as so many more queries.
_QUERIES_THAT_HIDE_A_FETCH = 64
_HANDOVERS_IN_QUERIES = 40
# The three cores make more DSL calls than this for a step.
_FEWEST_CALLS_PER_STEP = 40


class FlashAttentionTiling(ascendsim.Tiling):
    """A field left as None takes its default."""

    cores: Positive | None = None  # AI Cores: each is a cube core and two vector cores.
    query_block: Block | None = None
    key_block: Block | None = None
    buffers: Buffers = 2
    lookahead: Annotated[int, Field(ge=0, le=4)] = 2


def _overfilled(plan: Plan) -> list[Budget]:
    """The memories that cannot hold their buffers."""
    device = ascendsim.active().device
    at = asc.TPosition
    memories = [
        ("L1", device.l1_bytes, [at.A1, at.B1]),
        ("L0A", device.l0a_bytes, [at.A2]),
        ("L0B", device.l0b_bytes, [at.B2]),
        ("L0C", device.l0c_bytes, [at.CO1]),
        ("UB", device.ub_bytes, [at.VECCALC, at.VECOUT]),
    ]
    buffers = buffers_of(plan)
    budgets = []
    for memory, capacity_bytes, positions in memories:
        needs = [Need(x.name, x.size_bytes, x.slots) for x in buffers if x.position in positions]
        budgets.append(Budget(memory, capacity_bytes, needs))
    return [budget for budget in budgets if budget.needed_bytes > budget.capacity_bytes]


def _rough_time(problem: Problem, cores: int, query_block: int) -> int:
    """The time of the busiest AI Core, counted in scores.

    Large blocks fetch the keys least often. But they make few tasks, which may leave cores idle.
    """
    task_count = problem.head_count * asc.ceildiv(problem.query_length, query_block)
    rounds: int = asc.ceildiv(task_count, cores)
    keys = rounds * problem.key_length
    if problem.causal:
        # A task that the diagonal cuts short has about half the keys, and dealing evens them out.
        longest = min(problem.query_length, problem.key_length)
        on_diagonal = problem.head_count * asc.ceildiv(longest, query_block)
        saved = on_diagonal * max(0, longest - query_block) // 2
        keys = max(longest, (task_count * longest - saved) // cores)

    filling = _KEY_BLOCKS[0] * query_block  # Nothing overlaps with a core's first step.
    time_per_key = max(query_block, _QUERIES_THAT_HIDE_A_FETCH) + _HANDOVERS_IN_QUERIES
    return keys * time_per_key + filling


def _first_that_fits(problem: Problem, asked: FlashAttentionTiling, cores: int) -> Plan:
    query_blocks = sorted(QUERY_BLOCKS, key=partial(_rough_time, problem, cores))
    if asked.query_block is not None:
        query_blocks = [asked.query_block]
    key_blocks = list(_KEY_BLOCKS)
    if asked.key_block is not None:
        key_blocks = [asked.key_block]

    for key_block, query_block in product(key_blocks, query_blocks):
        plan = Plan(
            head_size=problem.head_size,
            scale=problem.scale,
            causal=problem.causal,
            query_block=min(query_block, asc.align_up(problem.query_length, FRACTAL)),
            key_block=min(key_block, asc.align_up(problem.key_length, FRACTAL)),
            buffers=asked.buffers,
            lookahead=asked.lookahead,
            shares=[],
        )
        budgets = _overfilled(plan)
        if not budgets:
            return plan
    needed = "; and ".join(map(str, budgets))
    raise Refusal(
        "tiling", f"query_block={plan.query_block} and key_block={plan.key_block} need {needed}"
    )


def plan_for(problem: Problem, asked: FlashAttentionTiling) -> Plan:
    simulator = ascendsim.active()
    available = simulator.device.cube_cores
    cores = asked.cores or max(1, available)  # A device may have none.
    require(cores <= available, "tiling", f"the tiling asks for {cores} AI Cores of {available}")
    plan = _first_that_fits(problem, asked, cores)
    largest = max(plan.query_block, plan.key_block)
    require(largest <= _LARGEST_BLOCK, "tiling", f"a block of {largest} is over {_LARGEST_BLOCK}")

    # The launch would be stopped anyway, but only after a list of all its tasks had been made.
    task_count = problem.head_count * asc.ceildiv(problem.query_length, plan.query_block)
    require(
        task_count * _FEWEST_CALLS_PER_STEP <= simulator.max_instructions,
        "too_large",
        f"{task_count} blocks of queries need more than the {simulator.max_instructions} calls "
        "that a launch may make; raise max_instructions",
    )

    tasks = tasks_of(
        problem.heads(), problem.query_length, problem.key_length, plan.query_block, plan.causal
    )
    return plan._replace(shares=deal(tasks, min(cores, task_count)))


def tiling_of(plan: Plan) -> FlashAttentionTiling:
    return FlashAttentionTiling(
        cores=len(plan.shares),
        query_block=plan.query_block,
        key_block=plan.key_block,
        buffers=plan.buffers,
        lookahead=plan.lookahead,
    )
