"""Multiplies as pyasc's users write them. Each is named on the command line, and checks itself."""

import sys
import time

import asc
import asc.lib.host as host
import asc.lib.runtime as rt
import numpy as np
from asc.language.core.dtype import KnownTypes
from asc.language.core.struct import Field, Struct
from asc.runtime.jit import jit

GM = asc.TPosition.GM
ND = asc.CubeFormat.ND


class Slope(Struct):
    below_zero = Field(dtype=KnownTypes.float32, default=0.25)


@jit
def share_of(tiling: asc.adv.TCubeTiling):
    """The first row and column of this core. Cores past the last start again."""
    core = asc.get_block_idx() % tiling.used_core_num
    cores_along_m = tiling.m.ceildiv(tiling.single_core_m)
    return core % cores_along_m * tiling.single_core_m, core // cores_along_m * tiling.single_core_n


@jit
def tensor_at(address: asc.GlobalAddress):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@jit
def registered(pipe, a, b, c, position, tiling, workspace, layout=asc.LayoutMode.NONE):
    matmul = asc.adv.Matmul(
        a=asc.adv.MatmulType(GM, ND, a.dtype, False, layout),
        b=asc.adv.MatmulType(GM, ND, b.dtype, False, layout),
        c=asc.adv.MatmulType(position, ND, c.dtype, False, layout),
        bias=asc.adv.MatmulType(GM, ND, c.dtype),
        matmul_config=asc.adv.MatmulConfig(),
    )
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    return matmul


@asc.jit(always_compile=True)
def whole_shares(a, b, c, tiling: asc.adv.TCubeTiling, workspace, all_cores: asc.ConstExpr[bool]):
    tiling.share_l1_size = asc.property(asc.TOTAL_L1_SIZE)
    tiling.share_l0c_size = asc.property(asc.TOTAL_L0C_SIZE)
    row, column = share_of(tiling)
    matmul = registered(asc.TPipe(), a, b, c, GM, tiling, workspace)
    if all_cores or asc.get_block_idx() < tiling.used_core_num:
        matmul.set_tensor_a(tensor_at(a + row * tiling.k_a), False)
        matmul.set_tensor_b(tensor_at(b + column), False)
        matmul.set_tail(
            tiling.single_core_m.min(tiling.m - row), tiling.single_core_n.min(tiling.n - column)
        )
        matmul.iterate_all(tensor_at(c + row * tiling.n + column))
        matmul.end()
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def tile_by_tile(a, b, bias, c, slope: Slope, tiling, workspace, buffers: asc.ConstExpr[int]):
    row, column = share_of(tiling)
    c_gm = tensor_at(c + row * tiling.n + column)
    length = tiling.base_m * tiling.base_n
    pipe = asc.TPipe()
    queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(que=queue, num=buffers, len=length * c.dtype.sizeof())
    matmul = registered(pipe, a, b, c, asc.TPosition.VECCALC, tiling, workspace)
    matmul.set_tensor_a(tensor_at(a + row * tiling.k_a))
    matmul.set_tensor_b(tensor_at(b + column))
    matmul.set_bias(tensor_at(bias + column))
    with matmul.iterate() as count:
        tile = queue.alloc_tensor(c.dtype)
        matmul.get_tensor_c(tile, en_sequential_write=True)
        asc.leaky_relu(tile, tile, slope.below_zero, count=length)
        queue.enque(tile)
        tile = queue.deque(c.dtype)
        tiles_along_m = tiling.single_core_m / tiling.base_m
        start = count % tiles_along_m * tiling.base_m * tiling.n
        start += count / tiles_along_m * tiling.base_n
        block = asc.property(asc.DEFAULT_C0_SIZE) // c.dtype.sizeof()
        gap = (tiling.n - tiling.base_n) // block
        rows = asc.DataCopyParams(tiling.base_m, tiling.base_n // block, 0, gap)
        asc.data_copy(c_gm[start:], tile, repeat_params=rows)
        queue.free_tensor(tile)
    matmul.end()


@asc.jit
def batched(a, b, c, tiling, workspace):
    matmul = registered(asc.TPipe(), a, b, c, GM, tiling, workspace, asc.LayoutMode.NORMAL)
    matmul.set_tensor_a(tensor_at(a))
    matmul.set_tensor_b(tensor_at(b))
    matmul.iterate_batch(tensor_at(c), tiling.a_layout_info_b, tiling.b_layout_info_b, False)
    matmul.end()


def tiler_for(m, k, n, cores):
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_c_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_bias_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_dim(cores)
    tiler.set_org_shape(m, n, k)
    tiler.set_shape(m, n, k)
    tiler.set_buffer_space(-1, -1, -1)
    return tiler


def tiling_from(tiler):
    tiling = asc.adv.TCubeTiling()
    assert tiler.get_tiling(tiling) == 0
    return tiling


def as_argument(array):
    if "--torch" in sys.argv:
        import torch

        return torch.from_numpy(array)
    return array


def problem(m, k, n, dtype=np.float16, batch=()):
    """A, B, C, a workspace, and the exact product."""
    rng = np.random.default_rng(0)
    a = rng.integers(-5, 6, (*batch, m, k)).astype(np.float32)
    b = rng.integers(-5, 6, (*batch, k, n)).astype(np.float32)
    c = np.zeros((*batch, m, n), np.float32)
    arrays = (a.astype(dtype), b.astype(dtype), c, np.zeros(16 << 20, np.uint8))
    return *map(as_argument, arrays), a @ b


def mixed():
    a, b, c, workspace, product = problem(512, 512, 1024)
    tiling = tiling_from(tiler_for(512, 512, 1024, 48))
    whole_shares[24, rt.current_stream()](a, b, c, tiling, workspace, False)
    return c, product


def cube_only():
    a, b, c, workspace, product = problem(128, 64, 30720)
    tiling = tiling_from(tiler_for(128, 64, 30720, 24))
    whole_shares[tiling.used_core_num](a, b, c, tiling, workspace, False, matmul_cube_only=True)
    return c, product


def with_leaky_relu(tiler, m, k, n, blocks_per_core, buffers):
    a, b, c, workspace, product = problem(m, k, n)
    bias = np.arange(n, dtype=np.float32)
    tiler.enable_bias(True)
    tiler.set_traverse(host.MatrixTraverse.FIRSTM)
    tiling = tiling_from(tiler)
    blocks = int(tiling.used_core_num * blocks_per_core)
    tile_by_tile[blocks](a, b, as_argument(bias), c, Slope(), tiling, workspace, buffers)
    return c, np.maximum(product + bias, (product + bias) / 4)


def fused():
    tiler = tiler_for(1024, 256, 640, 2)
    tiler.set_fix_split(256, 128, -1)
    tiling = tiling_from(tiler)
    assert (tiling.used_core_num, tiling.single_core_m, tiling.single_core_n) == (2, 512, 640)
    return with_leaky_relu(tiler, 1024, 256, 640, 0.5, buffers=1)


def fused_twice():
    return with_leaky_relu(tiler_for(384, 80, 768, 16), 384, 80, 768, 1, buffers=2)


def by_hand_twice():
    a, b, c, workspace, product = problem(256, 256, 256, np.float32)
    sizes = {"m": 256, "n": 256, "k_a": 256, "k_b": 256, "single_core_k": 256}
    tiles = dict.fromkeys(["single_core_m", "single_core_n", "base_m", "base_n", "base_k"], 64)
    tiling = asc.adv.TCubeTiling(used_core_num=16, depth_a1=1, depth_b1=1, **sizes, **tiles)
    whole_shares[16](a, b, c, tiling, workspace, True)
    return c, product


def batch_twice():
    a, b, c, workspace, product = problem(32, 64, 256, batch=(3,))
    tiler = tiler_for(32, 64, 256, 16)
    tiler.set_a_layout(3, 32, 1, 1, 64)
    tiler.set_b_layout(3, 256, 1, 1, 64)
    tiler.set_c_layout(3, 32, 1, 1, 256)
    tiler.set_batch_num(3)
    tiling = tiling_from(tiler)
    batched[tiling.used_core_num](a, b, c, tiling, workspace)
    return c, product


for name in sys.argv[1:]:
    if not name.startswith("--"):
        began = time.perf_counter()
        result, expected = globals()[name]()
        seconds = time.perf_counter() - began
        print(f"{name} is right: {np.array_equal(result, expected)}, in {seconds:.2f} s")
