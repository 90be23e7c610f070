"""The cube and mixed workloads are correct kernels: each runs small, with values and checks."""

import re
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import ascendsim
import predict
from ascendsim import asc
from workloads.cube import CUBE_WORKLOADS, attention, epilogues, gm_to_l1, group_matmul, matmuls
from workloads.cube.design import L1Layout, Storage
from workloads.cube.orders import Blocks, Tile, by_bands, cut
from workloads.cube.scaling import Rounds, scaled_by_tiles
from workloads.skeleton import PHYSICAL_UB

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

FP4_CODES = {-2: 12, -1: 10, 0: 0, 1: 2, 2: 4}
NUMPY_TYPES = {
    asc.float16: np.float16,
    asc.bfloat16: ml_dtypes.bfloat16,
    asc.float8_e5m2: ml_dtypes.float8_e5m2,
    asc.float32: np.float32,
}


def small_integers(shape, seed):
    """Their products add up exactly, in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


def bytes_of(matrix, dtype):
    if dtype is asc.float4_e2m1:
        codes = np.array([FP4_CODES[value] for value in range(-2, 3)], np.uint8)
        nibbles = codes[matrix.astype(int) + 2]
        return np.ascontiguousarray(nibbles[:, ::2] | nibbles[:, 1::2] << 4)
    return np.ascontiguousarray(matrix).astype(NUMPY_TYPES[dtype]).view(np.uint8)


def in_strips(matrix, width):
    rows, columns = matrix.shape
    return np.ascontiguousarray(matrix.reshape(rows, columns // width, width).swapaxes(0, 1))


def small(design):
    """Two cores, with several tiles each and several chunks a tile, the last of them short."""
    order = design.order
    if isinstance(order, Blocks):
        order = replace(order, rows=128, columns=64, storey_rows=order.storey_rows and 128)
    shrunk = replace(design, cores=2, order=order, m=192, n=192, tile_m=64, tile_n=64)
    if design.l1_layout is L1Layout.RESIDENT_A:
        return replace(shrunk, m=64, n=168)
    k = max(design.chunk_k * 5 // 2, design.scale_chunk_k + design.chunk_k)
    return replace(shrunk, k=asc.align_up(k, design.step_k))


def distinct_small_designs():
    names = {}
    for name, design in matmuls.DESIGNS.items():
        names.setdefault(small(design), name)
    return [pytest.param(design, id=name) for design, name in names.items()]


@pytest.mark.parametrize("design", distinct_small_designs())
def test_a_matrix_product_is_right(design):
    m, k, n = design.m, design.k, design.n
    a = small_integers((m, k), seed=1)
    b = small_integers((n, k), seed=2)
    a_exponents = np.zeros((m, k // 32))
    b_exponents = np.zeros((n, k // 32))
    if design.is_mx:
        a_exponents = small_integers(a_exponents.shape, seed=3) // 2
        b_exponents = small_integers(b_exponents.shape, seed=4) // 2
    expected = (a * 2 ** a_exponents.repeat(32, 1)) @ (b * 2 ** b_exponents.repeat(32, 1)).T

    a_scales = (a_exponents + 127).astype(np.uint8)
    b_scales = (b_exponents + 127).astype(np.uint8)
    if design.b_storage is Storage.KN:
        b = b.T
        b_scales = in_strips(b_scales, 2)
    elif design.b_storage is Storage.NZ:
        b = in_strips(b.T, 16)
    c = ascendsim.empty((m, n), design.out_dtype)
    operands = (bytes_of(a, design.dtype), bytes_of(b, design.dtype))
    matmuls.matmul_kernel[design.cores](c, *operands, a_scales, b_scales, design)
    np.testing.assert_array_equal(c, expected.astype(np.float32).astype(c.dtype))


def test_bands_are_four_tiles_high_and_every_other_runs_backwards():
    grid = cut(Tile(0, 0, 9, 2), 1, 1)
    first_band = [(row, column) for column in (0, 1) for row in range(4)]
    last_band = [(row, column) for column in (1, 0) for row in range(4, 9)]
    assert [(tile.row, tile.column) for tile in by_bands(grid)] == first_band + last_band


def run_fused(epilogue, tiles_a_core):
    shape = {"m": 128, "k": 640, "n": 64 * tiles_a_core, "tile_m": 64, "tile_n": 64}
    design = replace(epilogues.GELU_DESIGN, cores=2, order=Blocks(64, shape["n"]), **shape)
    a = small_integers((design.m, design.k), seed=1) / 32
    b = small_integers((design.n, design.k), seed=2)
    c = ascendsim.empty((design.m, design.n), "float32")
    epilogues.fused_kernel[2](c, a.astype(np.float16), b.astype(np.float16), design, epilogue)
    return c, a @ b.T


@pytest.mark.parametrize("route", [epilogues.Route.GM, epilogues.Route.UB])
def test_gelu_is_right_for_one_tile_and_races_with_the_next(route):
    epilogue = epilogues.GELU._replace(route=route)
    c, x = run_fused(epilogue, tiles_a_core=1)
    expected = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    np.testing.assert_allclose(c, expected, atol=1e-5)
    with pytest.raises(ascendsim.KernelError, match="race"):
        run_fused(epilogue, tiles_a_core=2)


def test_relu_is_right_and_races_only_through_ub():
    through_ub = epilogues.RELU._replace(route=epilogues.Route.UB)
    for epilogue, tiles in ((epilogues.RELU, 3), (through_ub, 1)):
        c, x = run_fused(epilogue, tiles)
        np.testing.assert_array_equal(c, np.maximum(x, 0))
    with pytest.raises(ascendsim.KernelError, match="race"):
        run_fused(through_ub, tiles_a_core=2)


def test_the_product_and_relu_are_right_one_after_the_other():
    c, x = run_fused(epilogues.RELU._replace(route=epilogues.Route.NONE), tiles_a_core=2)
    np.testing.assert_array_equal(c, x)
    design = replace(epilogues.RELU_DESIGN, m=128, n=128, tile_m=64, tile_n=64)
    epilogues.epilogue_kernel[2](c, replace(design, order=Blocks(64, 128)), epilogues.RELU)
    np.testing.assert_array_equal(c, np.maximum(x, 0))


@pytest.mark.parametrize(("vector_cores", "ring_slots"), [(1, 1), (2, 1), (2, 3)])
def test_the_group_product_is_right(vector_cores, ring_slots):
    problem = group_matmul.Problem(ring_slots, 2, group_rows=256, k=640, n=1024, block_columns=512)
    rng = np.random.default_rng(0)
    x = small_integers((2, 256, 640), seed=1)
    weights = small_integers((2, 640, 1024), seed=2)
    column_scales = rng.uniform(0.01, 0.1, (2, 1, 1024)).astype(np.float32)
    row_scales = rng.uniform(0.1, 1, (2, 256, 1)).astype(np.float32)
    y = ascendsim.empty((2, 256, 1024), "float16")
    ring = np.zeros((ring_slots, problem.cores, 256, 256), np.int32)
    strips = np.stack([in_strips(matrix, 32) for matrix in weights]).astype(np.int8)
    row_counts = np.array([256, 256])
    kernel = group_matmul.KERNELS[vector_cores][problem.cores]
    kernel(y, x.astype(np.int8), strips, column_scales, row_scales, row_counts, ring, problem)
    scaled = (x @ weights).astype(np.float64) * column_scales * row_scales
    np.testing.assert_allclose(y, scaled / (1 + np.exp(-1.702 * scaled)), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("name", attention.VERSIONS)
def test_attention_is_right(name):
    """One core has three tasks, and six tiles of keys go round every ring of slots."""
    rng = np.random.default_rng(0)
    q = rng.normal(size=(3 * 128, 128)).astype(ml_dtypes.bfloat16)
    k, v = rng.normal(size=(2, 6 * 128, 128)).astype(ml_dtypes.bfloat16)
    output = ascendsim.empty(q.shape, "bfloat16")
    workspace = [np.zeros(q.shape, x) for x in (np.float32, ml_dtypes.bfloat16, np.float32)]
    attention.attention_kernel[1](output, q, k, v, *workspace, attention.VERSIONS[name], 3, 6)
    weights = np.exp(q.astype(float) @ k.astype(float).T / np.sqrt(128))
    expected = weights @ v.astype(float) / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(output.astype(float), expected, atol=3e-3)


def test_the_reads_cover_the_matrix_and_race_as_published():
    x = np.zeros((128, 511), np.float16)
    matrix = Tile(0, 0, *x.shape)

    def walk(whole):
        return gm_to_l1.own_rows(whole, width=256, passes=3)

    with ascendsim.Simulator(checks=False):
        profile = gm_to_l1.read_kernel[2](x, matrix, walk, False)
    assert profile.traffic.read_bytes == 3 * x.nbytes
    with pytest.raises(ascendsim.KernelError, match="race"):
        gm_to_l1.read_kernel[2](x, matrix, walk, False)


def assert_scaling_is_true(workload):
    with ascendsim.Simulator(ascendsim.device(**PHYSICAL_UB), values=False, checks=False):
        whole = predict.cube_figures_of_one("made_up", workload.whole())
        profiles = [run.launch() for run in workload.runs]
    scaled = predict.cube_figures("made_up", workload.runs, profiles)
    for key in ("duration_us", "aic_mac_us", "aic_mte1_us", "vec_us"):
        assert scaled[key] == pytest.approx(whole[key], rel=0.02), key


def test_a_product_scaled_from_short_runs_takes_as_long_as_the_whole():
    design = replace(matmuls.BASIC, cores=2, m=2048, k=1024, n=1536, order=Blocks(1024, 1536))
    assert_scaling_is_true(matmuls.scaled(design, Rounds(1, 4, 24)))


def test_attention_scaled_from_short_runs_takes_as_long_as_the_whole():
    assert_scaling_is_true(attention.workload(attention.VERSIONS["v4"], 1, tasks=4, key_tiles=64))


def test_scaling_counts_what_happens_once_only_once():
    workload = scaled_by_tiles(lambda tiles: 100 + 7 * tiles, Rounds(1, 8, 32))
    assert sum(run.weight * run.launch() for run in workload.runs) == pytest.approx(100 + 7 * 32)


def test_every_published_case_has_a_workload_and_a_source():
    assert len(CUBE_WORKLOADS) == 77
    for case in predict.published_cube_cases():
        assert case["id"] in CUBE_WORKLOADS
        assert re.match(r"[\w-]+/[\w-]+@[0-9a-f]+:", case["source"])
