"""The tiling of a matrix product: its fields, their defaults, and the grid that a search tries.

The defaults follow the vendor's "adaptive sliding window" tiling, in hicann/ops-nn,
matmul/quant_batch_matmul_v3.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import ascendsim
from ascendsim import asc
from ascendsim_kernels.common import (
    Buffers,
    Positive,
    Refusal,
    TilingFields,
    read_tiling,
    require,
)
from ascendsim_kernels.matmuls.memory import lay_out, overfilled
from ascendsim_kernels.matmuls.plan import Plan, Tiles
from ascendsim_kernels.matmuls.problem import FRACTAL_ROWS, MX_GROUP, Extras, Problem

_BASE_SIDE = 256  # A block of 256 x 256 sums fills L0C.
_BASE_K_BYTES = 128  # Two slices of 256 x 128 bytes fill L0A or L0B.
_MOST_STEPS = 8  # Nothing overlaps the copy of a core's first chunk, so a chunk is kept short.
_WINDOW = 4

# The limits of the instructions.
_MOST_FRACTALS_PER_LOAD = 255  # Along each axis.
_LONGEST_MMAD_SIDE = 4095
_MOST_ROWS_PER_COPY = 16384

_CALLS_PER_STEP = 7  # Two loads and an Mmad, and two locks and two unlocks around them.


class MatmulTiling(ascendsim.Tiling):
    """How a product is cut up. A field left as None takes its default.

    base_m, base_n: the size of a block of the output. They round up to 16.
    base_k: the length of a step along k. It rounds up to 16; for 8-bit types 32; for MX 64.
    step_k: the steps in a chunk, which is what one buffer in L1 holds.
    l1_buffers, l0_buffers, l0c_buffers: for each operand in L1 and in L0; for the sums.
    a_resident: L1 holds all of k of A, which then serves each block of the same rows.
    unit_flag: unit flags order M and FIX, in place of a mutex.
    window: the blocks are dealt in bands of so many block rows.
    split_tail: the blocks of a last round that would leave cores idle are cut up.
    """

    cores: Positive | None = None
    base_m: Positive | None = None
    base_n: Positive | None = None
    base_k: Positive | None = None
    step_k: Positive | None = None
    l1_buffers: Buffers = 2
    l0_buffers: Buffers = 2
    l0c_buffers: Buffers | None = None
    a_resident: bool | None = None
    unit_flag: bool = True
    window: Positive = _WINDOW
    split_tail: bool = True


class _Size(NamedTuple):
    m: int
    n: int


def _loads_per_k(block: _Size) -> int:
    """The elements of A and B that a core loads for each k. The best block has the fewest."""
    return block.m + block.n


def _granules(problem: Problem) -> _Size:
    """Default blocks are whole fractals, and whole 32 bytes along an axis that is contiguous."""
    m = problem.square if problem.transpose_a else FRACTAL_ROWS
    n = FRACTAL_ROWS if problem.transpose_b else problem.square
    return _Size(m, n)


def _count_blocks(problem: Problem, block: _Size) -> int:
    rows = asc.ceildiv(problem.m, block.m)
    columns = asc.ceildiv(problem.n, block.n)
    return int(problem.batches * rows * columns)


def _cuts(whole: _Size, granules: _Size, parts: int) -> Iterator[_Size]:
    """The size of a part, for each way to cut `whole` into at most so many equal parts."""
    for rows in range(1, parts + 1):
        part_m = asc.align_up(asc.ceildiv(whole.m, rows), granules.m)
        part_n = asc.align_up(asc.ceildiv(whole.n, parts // rows), granules.n)
        yield _Size(part_m, part_n)


def _default_block(problem: Problem, cores: int) -> _Size:
    granules = _granules(problem)
    largest = _Size(
        asc.align_up(min(problem.m, _BASE_SIDE), granules.m),
        asc.align_up(min(problem.n, _BASE_SIDE), granules.n),
    )
    if _count_blocks(problem, largest) >= cores:
        return largest
    # Smaller blocks give more cores work.
    cuts = _cuts(_Size(problem.m, problem.n), granules, cores // problem.batches)
    fitting = [cut for cut in cuts if max(cut.m, cut.n) <= _BASE_SIDE]
    return min(fitting, key=_loads_per_k)


def _sizes_to_try(asked: int | None, default: int, whole: int, granule: int) -> list[int]:
    """The size that was asked for; or the default, and then its halves."""
    if asked is not None:
        return [asc.align_up(min(asked, whole), granule)]
    sizes = [asc.align_up(default, granule)]
    while sizes[-1] > granule:
        sizes.append(asc.align_up(sizes[-1] // 2, granule))
    return sizes


def _blocks_to_try(problem: Problem, asked: MatmulTiling, cores: int) -> list[_Size]:
    default = _default_block(problem, cores)
    heights = _sizes_to_try(asked.base_m, default.m, problem.m, FRACTAL_ROWS)
    widths = _sizes_to_try(asked.base_n, default.n, problem.n, FRACTAL_ROWS)
    blocks = [_Size(height, width) for height, width in product(heights, widths)]
    return sorted(blocks, key=lambda block: (-block.m * block.n, _loads_per_k(block)))


def _residencies_to_try(
    problem: Problem, asked: MatmulTiling, block: _Size, cores: int
) -> list[bool]:
    """By default A stays in L1 only where each core has several blocks, all of the same rows."""
    if asked.a_resident is not None:
        return [asked.a_resident]
    block_rows = asc.ceildiv(problem.m, block.m)
    keeps_its_rows = problem.batches == 1 and block_rows < _WINDOW and cores % block_rows == 0
    has_several = _count_blocks(problem, block) > cores
    a_bytes = block.m * asc.align_up(problem.k, problem.square) * problem.element_bytes
    fits_half = a_bytes <= ascendsim.active().device.l1_bytes // 2
    if keeps_its_rows and has_several and fits_half:
        return [True, False]
    return [False]


def _steps_to_try(problem: Problem, asked: MatmulTiling, base_k: int) -> list[int]:
    steps = asc.ceildiv(problem.k, base_k)
    if asked.step_k is not None:
        return [min(asked.step_k, steps)]
    return list(range(min(steps, _MOST_STEPS), 0, -1))


def _tilings_to_try(problem: Problem, extras: Extras, asked: MatmulTiling) -> Iterator[Tiles]:
    """All have the fields that were asked for. The best comes first, and the smallest last."""
    available = ascendsim.active().device.cube_cores
    cores = asked.cores or max(1, available)  # A device may have none.
    require(cores <= available, "tiling", f"the tiling asks for {cores} cube cores of {available}")

    k_granule = MX_GROUP if extras.has_mx_scales else problem.square
    default_k = min(problem.k, _BASE_K_BYTES // problem.element_bytes)
    lengths = _sizes_to_try(asked.base_k, default_k, problem.k, k_granule)
    l0c_counts = [2, 1] if asked.l0c_buffers is None else [asked.l0c_buffers]

    for block, base_k in product(_blocks_to_try(problem, asked, cores), lengths):
        residencies = _residencies_to_try(problem, asked, block, cores)
        steps = _steps_to_try(problem, asked, base_k)
        for a_resident, step_k, l0c_buffers in product(residencies, steps, l0c_counts):
            yield Tiles(
                cores=min(cores, _count_blocks(problem, block)),
                base_m=block.m,
                base_n=block.n,
                base_k=base_k,
                step_k=step_k,
                l1_buffers=asked.l1_buffers,
                l0_buffers=asked.l0_buffers,
                l0c_buffers=l0c_buffers,
                a_resident=a_resident,
                unit_flag=asked.unit_flag,
                window=asked.window,
                split_tail=asked.split_tail,
            )


def _first_that_fits(problem: Problem, extras: Extras, asked: MatmulTiling) -> Tiles:
    for tiles in _tilings_to_try(problem, extras, asked):
        budgets = overfilled(problem, extras, tiles)
        if not budgets:
            return tiles
    raise Refusal(
        "tiling",
        f"base_m={tiles.base_m}, base_n={tiles.base_n}, base_k={tiles.base_k} and "
        f"step_k={tiles.step_k} need " + "; and ".join(map(str, budgets)),
    )


def _require_within_limits(problem: Problem, tiles: Tiles) -> None:
    """Only a device with larger memories than the 950's has room for tiles that break these."""
    longest_side = min(_LONGEST_MMAD_SIDE, _MOST_FRACTALS_PER_LOAD * min(FRACTAL_ROWS, problem.c0))
    side = max(tiles.base_m, tiles.base_n, tiles.base_k)
    require(
        side <= longest_side,
        "tiling",
        f"a slice has a side of {side}, and a load takes at most {longest_side}",
    )
    # An operand has a row for each k if it is A transposed, or B untransposed.
    copied_rows = 0
    if problem.transpose_a and tiles.a_resident:
        copied_rows = max(tiles.chunk_k, problem.k)
    elif problem.transpose_a or not problem.transpose_b:
        copied_rows = tiles.chunk_k
    require(
        copied_rows <= _MOST_ROWS_PER_COPY,
        "tiling",
        f"a chunk has {copied_rows} rows, and a copy moves at most {_MOST_ROWS_PER_COPY}",
    )


def _require_few_enough_steps(problem: Problem, tiles: Tiles) -> None:
    """The simulator would stop such a launch too, but only after a long time."""
    blocks = _count_blocks(problem, _Size(tiles.base_m, tiles.base_n))
    calls = blocks * asc.ceildiv(problem.k, tiles.base_k) * _CALLS_PER_STEP
    limit = ascendsim.active().max_instructions
    require(
        calls <= limit,
        "tiling",
        f"{problem} in steps of {tiles.base_m}x{tiles.base_k}x{tiles.base_n} takes over {calls:,} "
        f"instructions, and the limit is {limit:,}; raise it with Simulator(max_instructions=...), "
        "or --max-instructions",
    )


def _tail_part(problem: Problem, tiles: Tiles) -> _Size:
    block = _Size(tiles.base_m, tiles.base_n)
    left_over = _count_blocks(problem, block) % tiles.cores
    if not (left_over and tiles.split_tail):
        return block
    cuts = list(_cuts(block, _granules(problem), tiles.cores // left_over))
    # The first cut keeps all the rows of a block, and so needs no other part of A.
    part = cuts[0] if tiles.a_resident else min(cuts, key=_loads_per_k)
    return _Size(min(part.m, block.m), min(part.n, block.n))


def make_plan(problem: Problem, extras: Extras, tiling: MatmulTiling | TilingFields | None) -> Plan:
    """Completes a tiling, or refuses it."""
    tiles = _first_that_fits(problem, extras, read_tiling(MatmulTiling, tiling))
    _require_within_limits(problem, tiles)
    _require_few_enough_steps(problem, tiles)
    tail = _tail_part(problem, tiles)
    return Plan(problem, extras, tiles, lay_out(problem, extras, tiles), tail.m, tail.n)


def tiling_of(plan: Plan) -> MatmulTiling:
    return MatmulTiling(**plan.tiles._asdict())


def _half_to_twice(size: int) -> list[int]:
    return [max(1, size // 2), size, 2 * size]


def search_grid(default: MatmulTiling) -> list[dict[str, Sequence[object]]]:
    """All combinations would be thousands, so related fields vary together, around the default."""
    assert default.cores and default.base_m and default.base_n and default.base_k
    block: dict[str, Sequence[object]] = {"base_m": [default.base_m], "base_n": [default.base_n]}
    cores = [max(1, default.cores * quarters // 4) for quarters in (1, 2, 3)]
    return [
        {
            "base_m": _half_to_twice(default.base_m),
            "base_n": _half_to_twice(default.base_n),
            "base_k": [None, 2 * default.base_k],
        },
        block | {"step_k": [1, 2, 4], "l1_buffers": [2, 4]},
        block | {"a_resident": [not default.a_resident]},
        block | {"unit_flag": [False]},
        block | {"window": [1, 8]},
        block | {"split_tail": [False]},
        {"cores": cores},
    ]


def step_length(tiling: MatmulTiling) -> int | None:
    """Float sums are rounded at every step, so this alone decides their bits."""
    return tiling.base_k
