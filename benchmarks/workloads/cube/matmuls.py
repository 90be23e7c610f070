"""matmul_api, matmul_basic, mxfp4_8192, mxfp4_steps, matmul_features and pto_mxfp8.

Where a sample calls the vendor's Matmul library, its design here is what that library does. The
library's own scalar work is left out: it is several times ours, but limits none of these cases.
"""

from dataclasses import replace
from functools import partial

import ascendsim
from ascendsim import asc, placeholder
from workloads.cube.design import (
    A_SCALES,
    B_SCALES,
    ELEMENTS_PER_SCALE,
    JOINT,
    SEPARATE,
    A,
    B,
    Design,
    Fetch,
    Handover,
    L1Layout,
    Schedule,
    Storage,
)
from workloads.cube.main_loop import MainLoop
from workloads.cube.orders import Blocks, Dealt, by_bands, by_columns, by_rows
from workloads.cube.scaling import CubeWorkload, Rounds, scaled_by_tiles

SIDE = 8192
GRID = Blocks(2048, 1024)
TWO_ROUNDS = Blocks(1024, 1024, storey_rows=4096)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY, auto_sync=False)
def matmul_kernel(
    c: asc.GlobalAddress,
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    a_scales: asc.GlobalAddress,
    b_scales: asc.GlobalAddress,
    design: Design,
) -> None:
    c_gm = asc.GlobalTensor(c)
    loop = MainLoop(design, {A: a, B: b, A_SCALES: a_scales, B_SCALES: b_scales})
    loop.run(design.my_tiles(), lambda _, tile: loop.drain_to(c_gm, tile))


def matrix_of(rows: int, columns: int, dtype: asc.DataType) -> ascendsim.Placeholder:
    """Its bytes, which the kernel reads as `dtype`."""
    return placeholder((rows, columns * dtype.bits // 8), "uint8")


def shortened(design: Design, tiles: int) -> Design:
    assert isinstance(design.order, Blocks)
    return replace(design, order=replace(design.order, first_tiles=tiles))


def _launch(design: Design) -> ascendsim.Profile:
    c = placeholder((design.m, design.n), design.out_dtype)
    a = matrix_of(design.m, design.k, design.dtype)
    b = matrix_of(design.n, design.k, design.dtype)
    a_scales = placeholder((design.m, design.k // ELEMENTS_PER_SCALE), "uint8")
    b_scales = placeholder((design.n, design.k // ELEMENTS_PER_SCALE), "uint8")
    return matmul_kernel[design.cores](c, a, b, a_scales, b_scales, design)


def _matmul_api() -> dict[str, Design]:
    norm = Design(
        m=SIDE,
        k=SIDE,
        n=SIDE,
        dtype=asc.float16,
        out_dtype=asc.float16,
        order=GRID,
        chunk_k=64,
        l1_slots=1,
        fetches=SEPARATE,
        handover=Handover.UNIT_FLAG_ROW_MAJOR,
    )
    one_core = replace(norm, cores=1, order=Blocks(SIDE, SIDE))
    mdl = replace(norm, chunk_k=256, l1_slots=2, handover=Handover.FLAGS)
    two_rounds = replace(mdl, order=TWO_ROUNDS)
    return {
        "matmul_api/case0": replace(one_core, tile_m=64, tile_n=64),
        "matmul_api/case1": one_core,
        "matmul_api/case2": replace(norm, order=Blocks(4096, 512)),
        "matmul_api/case3": norm,
        "matmul_api/case5": mdl,
        "matmul_api/case6": two_rounds,
        "matmul_api/case7": two_rounds,  # A tiling fixed at compile time saves only scalar work.
        "matmul_api/case8": replace(two_rounds, handover=Handover.UNIT_FLAG_ROW_MAJOR),
    }


BASIC = Design(
    m=SIDE,
    k=SIDE,
    n=SIDE,
    dtype=asc.float16,
    out_dtype=asc.float16,
    order=GRID,
    fetches=SEPARATE,
    schedule=Schedule.AHEAD,
    handover=Handover.UNIT_FLAG,
)


def _mxfp4_8192() -> dict[str, Design]:
    common = Design(
        m=SIDE,
        k=SIDE,
        n=SIDE,
        dtype=asc.float4_e2m1,
        out_dtype=asc.bfloat16,
        order=GRID,
        step_k=256,
        chunk_k=512,
        scale_chunk_k=2048,
    )
    by_hand = replace(
        common,
        l1_layout=L1Layout.HALF_EACH,
        fetches=(*JOINT, Fetch((A_SCALES, B_SCALES))),
        schedule=Schedule.AHEAD,
    )
    library = replace(
        common,
        b_storage=Storage.KN,
        fetches=(*SEPARATE, Fetch((A_SCALES,)), Fetch((B_SCALES,))),
    )
    return {
        "mxfp4_8192/basic": by_hand,
        "mxfp4_8192/tensor": by_hand,  # The vendor's tensor API makes the same instructions.
        "mxfp4_8192/api1": replace(library, scale_chunk_k=512),
        "mxfp4_8192/api2": library,
    }


def _mxfp4_steps(m: int, k: int, n: int, count: int = 6) -> dict[str, Design]:
    """Each step of the tutorial keeps the changes before it."""
    single = Design(
        m=m,
        k=k,
        n=n,
        dtype=asc.float4_e2m1,
        out_dtype=asc.bfloat16,
        order=Dealt(by_columns),
        tile_m=min(m, 256),
        step_k=256,
        chunk_k=1024,
        scale_chunk_k=1024,
        l1_slots=1,
        l0_slots=1,
        fetches=(Fetch((A, B, A_SCALES, B_SCALES)),),
    )
    double = replace(
        single,
        chunk_k=512,
        scale_chunk_k=512,
        l1_slots=2,
        l0_slots=2,
        fetches=(Fetch((A_SCALES, B_SCALES), signals=False), *JOINT),
        loads_scales_apart=True,
    )
    banded = replace(double, order=Dealt(by_bands))
    balanced = replace(double, order=Dealt(by_bands, halves_last_round=True))
    unit_flag = replace(balanced, handover=Handover.UNIT_FLAG_ROW_MAJOR)
    halves = replace(unit_flag, l1_layout=L1Layout.BY_HALVES)
    steps = [single, double, banded, balanced, unit_flag, halves]
    return {f"mxfp4_steps/{m}x{k}x{n}/step{number}": steps[number] for number in range(count)}


def _matmul_features() -> dict[str, Design]:
    base = Design(1024, 2048, 4096, asc.bfloat16, asc.bfloat16, b_storage=Storage.KN)
    small = replace(base, m=64, k=256, n=9000, tile_m=64)
    return {
        "matmul_features/naive": replace(base, l1_slots=1, l0_slots=1, step_k=128, chunk_k=512),
        "matmul_features/l1_bank_conflict": replace(base, l1_layout=L1Layout.BY_HALVES),
        "matmul_features/weightnz": replace(base, b_storage=Storage.NZ),
        "matmul_features/mte2_preload": replace(base, schedule=Schedule.PRELOAD),
        "matmul_features/swat": replace(base, order=Dealt(by_bands)),
        "matmul_features/small_n_buffer": small,
        "matmul_features/small_full_load": replace(small, l1_layout=L1Layout.RESIDENT_A),
    }


def _pto_mxfp8(side: int) -> Design:
    """The sample copies 128 bytes of scales a row even where k ends sooner. Ours stop there."""
    return Design(
        m=side,
        k=side,
        n=side,
        dtype=asc.float8_e5m2,
        out_dtype=asc.bfloat16,
        order=Blocks(side // 4, side // 8, walk=by_rows),
        tile_m=128,
        step_k=128,
        chunk_k=512,
        scale_chunk_k=4096,
        fetches=(Fetch((A, A_SCALES)), Fetch((B, B_SCALES), waits=False)),
        loads_a_early=True,
    )


DESIGNS = {
    **_matmul_api(),
    "matmul_basic/case1": BASIC,
    "matmul_basic/case2": replace(BASIC, order=TWO_ROUNDS),
    **_mxfp4_8192(),
    **_mxfp4_steps(128, 4096, 81920),
    **_mxfp4_steps(4096, 1024, 4096),
    **_mxfp4_steps(4096, 2048, 7168),
    **_mxfp4_steps(8448, 4096, 4096),
    **_mxfp4_steps(8448, 4096, 12288, count=2),
    **_matmul_features(),
    **{f"pto_mxfp8/{side}": _pto_mxfp8(side) for side in (2048, 4096, 6144, 8192)},
}

# These run on one core. It does one column of tiles and two, since it is its second pass over A
# that shows how much of A is still in L2.
_SCALED = {
    "matmul_api/case0": Rounds(128, 256, 128 * 128),
    "matmul_api/case1": Rounds(32, 64, 32 * 32),
}


def scaled(design: Design, tiles: Rounds) -> CubeWorkload:
    return scaled_by_tiles(lambda count: _launch(shortened(design, count)), tiles)


def whole(design: Design) -> CubeWorkload:
    return CubeWorkload(partial(_launch, design))


def _workload(name: str, design: Design) -> CubeWorkload:
    return scaled(design, _SCALED[name]) if name in _SCALED else whole(design)


WORKLOADS = {name: _workload(name, design) for name, design in DESIGNS.items()}
