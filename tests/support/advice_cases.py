"""For each cause of slowness, the advice that it should get, a slow launch and its cured twin."""

from functools import cache

import slow_kernels as slow
import slow_variants as variants
from ascendsim.profile.result import Change
from cube_launches import launched, product
from slow_kernels import in_ub, once, run, stream, thrice
from slow_products import (
    after_the_cube,
    in_bands,
    in_place_after_the_cube,
    in_turns,
    last_in_strips,
    multiplied,
    multiplied_and_biased,
)

SIZE = 1 << 18


def pair(launch, slow_value, cured_value):
    return lambda: launch(slow_value), lambda: launch(cured_value)


def streamed(tile, compute, **options):
    return run(
        stream, 1, SIZE, tile, compute, options.get("buffers", 2), None, options.get("after")
    )


def function_pair(function, slow_value, cured_value):
    return pair(lambda value: run(in_ub, 1, 64, function, value), slow_value, cured_value)


# By case: the change, words of the advice, the comment on its line, and the two launches.
CASES = {
    "buffers": (
        Change.MORE_BUFFERS,
        "2 buffers in x",
        "buffers",
        *pair(lambda n: streamed(8192, thrice, buffers=n), 1, 2),
    ),
    "barrier": (
        Change.WEAKER_SYNC,
        "barrier",
        "barrier",
        *pair(lambda x: streamed(8192, thrice, after=x), slow.barrier, None),
    ),
    "barriers for flags": (
        Change.WEAKER_SYNC,
        "MTE3_MTE2 from",
        "barrier",
        *pair(lambda x: run(slow.by_hand, 1, SIZE, x), True, False),
    ),
    "flag": (
        Change.WEAKER_SYNC,
        "flag",
        "flag",
        *pair(lambda x: streamed(12288, thrice, after=x), slow.needless_flag, None),
    ),
    "scalar stall": (
        Change.NO_SCALAR_STALL,
        "get_value",
        "get_value",
        *pair(lambda x: streamed(12288, x), slow.by_get_value, slow.by_tensor),
    ),
    "scalars from GM": (
        Change.NO_SCALAR_STALL,
        "from GM",
        "from GM",
        *pair(lambda x: run(slow.scaled_rows, 1, SIZE, x), True, False),
    ),
    "scalar loop": (
        Change.VECTOR_CALL,
        "scalar loop",
        "scalar loop",
        *pair(lambda x: run(stream, 1, 2048, 512, x), slow.one_at_a_time, once),
    ),
    "small tiles": (
        Change.LARGER_COPIES,
        "small",
        "load",
        *pair(lambda tile: streamed(tile, once), 256, 8192),
    ),
    "small tiles of a vector function": (
        Change.LARGER_COPIES,
        "small",
        "load",
        *pair(lambda tile: streamed(tile, slow.in_registers), 256, 8192),
    ),
    "a copy for each row": (
        Change.LARGER_COPIES,
        "small",
        "rows",
        *pair(lambda x: run(slow.rows_of_a_tile, 1, SIZE // 2, x), False, True),
    ),
    "short bursts": (
        Change.LONGER_BURSTS,
        "short bursts",
        "bursts",
        *pair(
            lambda x: run(slow.bursts, 64, 1 << 23, *x), (1024, 8, 128, 8), (1, 8192, 8192, 8192)
        ),
    ),
    "misaligned bursts": (
        Change.ALIGNED_BURSTS,
        "misaligned",
        "bursts",
        *pair(lambda x: run(slow.bursts, 64, 1024 * 256 * x, 256, 32, x, 256 * x), 65, 96),
    ),
    "waves": (
        Change.ONE_WAVE,
        "waves",
        "launch",
        *pair(lambda blocks: run(stream, blocks, 1 << 20, 2048, once), 512, 64),
    ),
    "waves of unequal blocks": (
        Change.ONE_WAVE,
        "take all the tiles in turn",
        "launch",
        *pair(lambda blocks: multiplied((2048, 256, 2304), (256, 256), blocks), 70, 32),
    ),
    "uneven cores": (
        Change.EVEN_SHARES,
        "uneven",
        "tiles",
        *pair(lambda x: run(stream, 64, 192 * 8192, 8192, thrice, 2, x), slow.lopsided, None),
    ),
    "banks of a stride": (
        Change.OTHER_BANKS,
        "bank conflict",
        "stride",
        *function_pair(slow.columns, 16, 17),
    ),
    "banks of two buffers": (
        Change.OTHER_BANKS,
        "bank conflicts",
        "banks",
        *pair(lambda x: run(slow.two_operands, 1, 64, x), 32, 256),
    ),
    "spills": (Change.NO_SPILLS, "spills", "spills", *function_pair(slow.many_values, 1, 0)),
    "mask and repeat": (
        Change.COUNT_FORM,
        "mask and repeat",
        "repeats",
        *pair(lambda x: streamed(8192, x), slow.by_repeats, once),
    ),
    "one accumulator": (
        Change.SHORTER_CHAINS,
        "8 accumulators",
        "chain",
        *function_pair(slow.summed, 1, 8),
    ),
    "a long chain": (
        Change.SHORTER_CHAINS,
        "unroll=",
        "unroll",
        *function_pair(slow.long_chain, 1, 8),
    ),
    "tile shape": (
        Change.LARGER_CUBE_TILES,
        "256 by 256",
        "tiles",
        *pair(lambda x: multiplied((512, 512, 512), x, 2), (64, 64), (256, 256)),
    ),
    "short steps along K": (
        Change.LARGER_CUBE_TILES,
        "with steps of 64",
        "steps",
        *pair(lambda x: multiplied((512, 512, 512), (256, 256), 2, k_step=x), 16, 64),
    ),
    "L2 reuse": (
        Change.TILE_ORDER,
        "L2",
        "tiles",
        *pair(
            lambda x: multiplied((2048, 1024, 8192), (256, 256), 32, x, l2_mib=8, hbm_tb_s=0.6),
            list,
            in_bands,
        ),
    ),
    "last round": (
        Change.SPLIT_LAST_ROUND,
        "last round",
        "tiles",
        *pair(lambda x: multiplied((768, 2048, 768), (256, 256), 8, x), list, last_in_strips),
    ),
    "unit flags": (
        Change.UNIT_FLAGS,
        "unit flags",
        "fixpipe",
        *pair(lambda x: multiplied((1024, 256, 1024), (256, 256), 1, unit_flags=x), False, True),
    ),
    "unit flags under a mutex": (
        Change.UNIT_FLAGS,
        "set_mm_row_major()",
        None,
        *pair(
            lambda x: product(
                1024, 512, 1024, cores=4, base_m=256, base_n=256, base_k=64, unit_flag=x
            ),
            False,
            True,
        ),
    ),
    "taking turns": (
        Change.MORE_SLOTS,
        "take turns",
        "turns",
        *pair(lambda slots: launched(in_turns, slots), 1, 2),
    ),
    "buffers from a wrapper": (
        Change.MORE_BUFFERS,
        "with 2 buffers in inputs this",
        "wrapper",
        *pair(lambda n: run(variants.through_a_wrapper, 1, SIZE, n), 1, 2),
    ),
    "buffers under a mutex": (
        Change.MORE_BUFFERS,
        "with 2 buffers for whole",
        "ring",
        *pair(lambda n: run(variants.guarded_in_place, 1, SIZE, n, variants.mutex), 1, 2),
    ),
    "buffers under inserted syncs": (
        Change.MORE_BUFFERS,
        "with 3 buffers for whole",
        "ring",
        *pair(
            lambda n: run(
                variants.in_place_with_inserted_syncs, 1, 2 * SIZE, n, variants.no_guard, 16384
            ),
            2,
            3,
        ),
    ),
    "one buffer that fills UB": (
        Change.MORE_BUFFERS,
        "of half the size, and 2 buffers for whole",
        "ring",
        *pair(
            lambda x: run(variants.guarded_in_place, 1, 15 * 49152, x[0], variants.mutex, x[1]),
            (1, 49152),
            (2, 24576),
        ),
    ),
    "one buffer under barriers": (
        Change.MORE_BUFFERS,
        "no barriers",
        "ring",
        *pair(
            lambda x: run(variants.guarded_in_place, 1, SIZE, *x),
            (1, variants.then_a_barrier),
            (2, variants.mutex),
        ),
    ),
    "a barrier in a mixed launch": (
        Change.WEAKER_SYNC,
        "barrier",
        "barrier",
        *pair(lambda x: run(after_the_cube, 1, SIZE, x), slow.barrier, None),
    ),
    "a barrier in a vector function": (
        Change.WEAKER_SYNC,
        "local_mem_bar",
        "fence",
        *function_pair(variants.fenced, True, False),
    ),
    "small tiles of a running sum": (
        Change.LARGER_COPIES,
        "each needs the last",
        "row load",
        *pair(lambda x: run(variants.by_rows, 1, 300 * 64, 64, x, variants.running_sum), 1, 128),
    ),
    "small tiles with a scalar for each": (
        Change.LARGER_COPIES,
        "same calls as now",
        "row load",
        *pair(lambda x: run(variants.by_rows, 1, 100 * 256, 256, x, variants.by_its_sum), 1, 32),
    ),
    "small tiles, dealt in turn and ragged": (
        Change.LARGER_COPIES,
        "32 times as large",
        "row load",
        *pair(
            lambda x: run(variants.by_rows, 4, SIZE - 77, x, 1, variants.exponentials), 256, 8192
        ),
    ),
    "small tiles in two passes": (
        Change.LARGER_COPIES,
        "32 times as large",
        "pass",
        *pair(lambda tile: run(variants.two_passes, 1, 1 << 16, 1 << 15, tile), 256, 8192),
    ),
    "tiles of 16 kB": (
        Change.LARGER_COPIES,
        "3 times as large",
        "load",
        *pair(lambda tile: run(stream, 1, 48 * 12288, tile, once), 4096, 12288),
    ),
    "small tiles with an inner loop over rows": (
        Change.LARGER_COPIES,
        "32 times as large",
        "columns",
        *pair(lambda tile: run(variants.columns_outside, 1, 1 << 17, tile), 256, 8192),
    ),
    "too few accumulators": (
        Change.SHORTER_CHAINS,
        "with 8 accumulators, 4 in place of each",
        "chain",
        *function_pair(slow.summed, 2, 8),
    ),
    "uneven cores and a ragged end": (
        Change.EVEN_SHARES,
        "uneven",
        "rows of tiles",
        *pair(
            lambda x: run(
                variants.by_rows, 64, 192 * 8192 - 5000, 2048, 4, variants.exponentials, x
            ),
            slow.lopsided,
            None,
        ),
    ),
    "a scalar sum": (
        Change.VECTOR_CALL,
        "reduce_sum",
        "scalar sum",
        *pair(
            lambda x: run(stream, 1, 8192, 2048, x),
            variants.summed_in_python,
            variants.summed_by_a_call,
        ),
    ),
    "a sum by Python's builtin": (
        Change.VECTOR_CALL,
        "V_S from the vector call to the next get_value at",
        "builtin",
        *pair(
            lambda x: run(stream, 1, 8192, 2048, x),
            variants.summed_by_a_builtin,
            variants.summed_by_a_call,
        ),
    ),
    "uneven parts of a sum": (
        Change.EVEN_SHARES,
        "partial result",
        "totals",
        *pair(lambda x: run(variants.partial_totals, 2, 1 << 19, x), (0, 4, 64), (0, 32, 64)),
    ),
    "mask and repeat with a stride of 0": (
        Change.COUNT_FORM,
        "a vector function",
        "one row",
        *pair(lambda x: streamed(8192, x), variants.by_repeats_of_one_row, variants.plus_one_row),
    ),
    "tile shape in a mixed launch": (
        Change.LARGER_CUBE_TILES,
        "as 8 pieces of the present size, through 7 more buffers",
        "mixed tiles",
        *pair(lambda x: multiplied_and_biased(*x), ((64, 64), 1), ((128, 256), 8)),
    ),
    "buffers under a mutex in a mixed launch": (
        Change.MORE_BUFFERS,
        "with 2 buffers for whole",
        "ring",
        *pair(lambda n: run(in_place_after_the_cube, 1, 2 * SIZE, n), 1, 2),
    ),
    "ragged tile shape": (
        Change.LARGER_CUBE_TILES,
        "256 by 256",
        "tiles",
        *pair(lambda x: multiplied((496, 512, 512), x, 2), (64, 64), (256, 256)),
    ),
}


@cache
def twins(case):
    *_, launch_slow, launch_cured = CASES[case]
    return launch_slow(), launch_cured()
