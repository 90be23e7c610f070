"""add, the second half of l2_mode, gelu, gelu_eltwise and gelu_one_core."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ascendsim import asc, placeholder
from ascendsim.asc import reg
from ascendsim_kernels.tiles import (
    IN,
    OUT,
    load_float,
    load_tile,
    make_queue,
    make_scratch,
    store_tile,
)
from workloads.skeleton import PHYSICAL_UB, Workload, pipeline, tensor_at

SIDE = 8192
TILE = 8192  # Of the gelu families, in elements.
ONE_CORE_SIZE = 50 * TILE
CUBIC, STEEPNESS = 0.044715, -1.595769


def _scalar_add(z: Any, x: Any, y: Any, count: int) -> None:
    for k in range(count):
        z.set_value(k, x.get_value(k).astype("float32") + y.get_value(k).astype("float32"))


@asc.vf
def _unaligned_add(z: Any, x: Any, y: Any, count: int) -> None:
    a, b, left = reg.RegTensor(asc.float16), reg.RegTensor(asc.float16), reg.counter(count)
    stream = reg.UnalignReg()
    for trip in asc.range(count // 128):
        mask = reg.update_mask(asc.float16, left)
        reg.load(a, x[trip * 128 :])
        reg.load(b, y[trip * 128 :])
        reg.add(a, a, b, mask)
        reg.store_unalign(z, a, stream, 128)
        reg.store_unalign_post(z, stream)


@asc.jit(auto_sync=False)
def add_kernel(
    z: Any,
    x: Any,
    y: Any,
    size: int,
    buffers: int,
    tile: int,
    slot_bytes: int,
    add: Any,
    bypass: bool,
) -> None:
    x_gm, y_gm, z_gm = (asc.GlobalTensor(address) for address in (x, y, z))
    for tensor in (x_gm, y_gm) if bypass else ():
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    share = size // asc.get_block_num()
    start = asc.get_block_idx() * share
    local = [
        [tensor_at(asc.float16, (3 * slot + k) * slot_bytes, slot_bytes) for k in range(3)]
        for slot in range(buffers)
    ]

    def load(part: tuple[int, int], slot: int) -> None:
        asc.data_copy(local[slot][0], x_gm[part[0] :], part[1])
        asc.data_copy(local[slot][1], y_gm[part[0] :], part[1])

    pipeline(
        [(start + at, min(tile, share - at)) for at in range(0, share, tile)],
        buffers,
        load,
        lambda part, slot: add(local[slot][2], *local[slot][:2], part[1]),
        lambda part, slot: asc.data_copy(z_gm[part[0] :], local[slot][2], part[1]),
    )


def _add(
    cores: int,
    buffers: int,
    tile: int,
    add: Any = asc.add,
    bypass: bool = False,
    slot_bytes: int = 43680,
    **how: Any,
) -> Workload:
    size = SIDE * SIDE // how.get("shortened_by", 1)
    arrays = [placeholder(size, "float16") for _ in range(3)]
    return Workload(
        partial(add_kernel[cores], *arrays, size, buffers, tile, slot_bytes, add, bypass),
        device=PHYSICAL_UB,
        **how,
    )


def _gelu(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.mul(y := reg.RegTensor(asc.float32), x, x, mask)
    reg.mul(y, y, x, mask)
    reg.muls(y, y, CUBIC, mask)
    reg.add(y, x, y, mask)
    return _sigmoid_gate(y, x, STEEPNESS, mask)


def _gelu_by_cube(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.mul(cube := reg.RegTensor(asc.float32), x, x, mask)
    reg.mul(cube, cube, x, mask)
    reg.muls(y := reg.RegTensor(asc.float32), x, 1 / CUBIC, mask)
    reg.add(y, cube, y, mask)
    return _sigmoid_gate(y, x, STEEPNESS * CUBIC, mask)


def _sigmoid_gate(y: Any, x: Any, factor: float, mask: Any, ops: Any = reg) -> Any:
    """y = x / (1 + exp(factor * y)): on registers, or with `ops=asc` and a count, on tensors."""
    ops.muls(y, y, factor, mask)
    ops.exp(y, y, mask)
    ops.adds(y, y, 1.0, mask)
    ops.div(y, x, y, mask)
    return y


def _bell(v: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.adds(v, v, 1.0, mask)
    reg.mul(v, v, v, mask)
    reg.muls(v, v, -0.5, mask)
    reg.adds(v, v, 2.0, mask)
    reg.exp(v, v, mask)
    return v


def _both(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    return _bell(_gelu(x, mask), mask)


@asc.vf
def _in_passes(y: Any, x: Any, formulas: tuple[Callable[..., Any], ...], unroll: int = 1) -> None:
    for formula, source in zip(formulas, (x, y), strict=False):
        left = reg.counter(TILE)
        for trip in asc.range(TILE // 64, unroll=unroll):
            mask = reg.update_mask(asc.float32, left)
            reg.store_align(
                y[trip * 64 :], formula(load_float(source[trip * 64 :], mask), mask), mask
            )


@asc.vf
def _half_registers(y: Any, x: Any) -> None:
    mask = reg.create_mask(asc.float32, reg.MaskPattern.VL32)
    for trip in asc.range(TILE // 32):
        reg.store_align(y[trip * 32 :], _both(load_float(x[trip * 32 :], mask), mask), mask)


def _gelu_calls(y: Any, x: Any) -> None:
    asc.mul(y, x, x, TILE)
    asc.mul(y, y, x, TILE)
    asc.muls(y, y, CUBIC, TILE)
    asc.add(y, x, y, TILE)
    _sigmoid_gate(y, x, STEEPNESS, TILE, asc)


@asc.jit(vf_fusion=False)
def gelu_kernel(y: Any, x: Any, compute: Callable[..., None]) -> None:
    x_gm, y_gm, core = asc.GlobalTensor(x), asc.GlobalTensor(y), asc.get_block_idx()
    local = [tensor_at(asc.float32, 4 * TILE * k, 4 * TILE) for k in range(4)]
    corner, half = 256 * (core % 32) * SIDE + 4096 * (core // 32), 4 * 4096
    pipeline(
        range(corner, corner + 256 * SIDE, 2 * SIDE),
        2,
        lambda at, slot: asc.data_copy_pad(
            local[slot], x_gm[at:], asc.DataCopyExtParams(2, half, half, 0)
        ),
        lambda _, slot: compute(local[2 + slot], local[slot]),
        lambda at, slot: asc.data_copy_pad(
            y_gm[at:], local[2 + slot], asc.DataCopyExtParams(2, half, 0, half)
        ),
    )


def _gelu_workload(compute: Callable[..., None], racy: str = "", **fixed: Any) -> Workload:
    y, x = (placeholder((SIDE, SIDE), "float32") for _ in range(2))
    return Workload(partial(gelu_kernel[64], y, x, partial(compute, **fixed)), racy=racy)


# The sample is built at -O1, to show tensor calls that are not fused.
@asc.jit(vf_fusion=False)
def gelu_one_core_kernel(y: Any, x: Any, fused: bool) -> None:
    x_gm, y_gm = asc.GlobalTensor(x), asc.GlobalTensor(y)
    asc.TPipe()
    x_queue, y_queue = make_queue(IN, 2, 4 * TILE, "x"), make_queue(OUT, 2, 4 * TILE, "y")
    cube, linear = make_scratch(TILE, "cube"), make_scratch(TILE, "linear")
    for at in range(0, ONE_CORE_SIZE, TILE):
        source, result = load_tile(x_queue, x_gm[at:], 1, TILE), y_queue.alloc_tensor(asc.float32)
        if fused:
            _in_passes(result, source, (_gelu_by_cube,))
        else:
            asc.mul(cube, source, source, TILE)
            asc.mul(cube, cube, source, TILE)
            asc.muls(linear, source, 1 / CUBIC, TILE)
            asc.add(result, cube, linear, TILE)
            _sigmoid_gate(result, source, STEEPNESS * CUBIC, TILE, asc)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[at:], result, 1, TILE)


def _gelu_one_core(fused: bool) -> Workload:
    y, x = (placeholder(ONE_CORE_SIZE, "float32") for _ in range(2))
    return Workload(partial(gelu_one_core_kernel[1], y, x, fused), warm=True)


_NO_BARRIER = "its second loop reads what the first stored, with no barrier"
WORKLOADS = {
    "add/case0": _add(
        1,
        1,
        4096,
        _scalar_add,
        shortened_by=2048,
        racy="nothing orders its scalar loop against the copies",
    ),
    "add/case1": _add(1, 1, 4096),
    "add/case2": _add(64, 1, 4096),
    "add/case3": _add(64, 1, 21760),
    "add/case4": _add(64, 2, 21760),
    "add/case5": _add(64, 2, 21760, bypass=True),
    "l2_mode/case3": _add(64, 2, 20992, _unaligned_add, slot_bytes=41984),
    "l2_mode/case4": _add(64, 2, 20992, _unaligned_add, bypass=True, slot_bytes=41984),
    "gelu/case0": _gelu_workload(_gelu_calls),
    "gelu/case1": _gelu_workload(_in_passes, formulas=(_gelu,)),
    "gelu/case2": _gelu_workload(_in_passes, formulas=(_gelu,), unroll=6),
    "gelu_eltwise/case0": _gelu_workload(_half_registers),
    "gelu_eltwise/case1": _gelu_workload(_in_passes, formulas=(_both,)),
    "gelu_eltwise/case2": _gelu_workload(_in_passes, _NO_BARRIER, formulas=(_gelu, _bell)),
    "gelu_eltwise/case3": _gelu_workload(
        _in_passes, _NO_BARRIER, formulas=(_gelu, _bell), unroll=6
    ),
    "gelu_one_core/tensor": _gelu_one_core(fused=False),
    "gelu_one_core/vf": _gelu_one_core(fused=True),
}
