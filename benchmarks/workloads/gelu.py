"""gelu, gelu_eltwise and gelu_one_core."""

from collections.abc import Callable
from functools import partial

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
from workloads.skeleton import Workload, pipeline, tensor_at

SIDE = 8192
TILE = 8192
ONE_CORE_SIZE = 50 * TILE
CUBIC = 0.044715
STEEPNESS = -1.595769

Formula = Callable[[reg.RegTensor, reg.MaskReg], reg.RegTensor]
Compute = Callable[[asc.LocalTensor, asc.LocalTensor], None]


def gelu(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    y = reg.RegTensor(asc.float32)
    reg.mul(y, x, x, mask)
    reg.mul(y, y, x, mask)
    reg.muls(y, y, CUBIC, mask)
    reg.add(y, x, y, mask)
    return _sigmoid_gate(y, x, STEEPNESS, mask)


def _gelu_by_cube(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    cube = reg.RegTensor(asc.float32)
    reg.mul(cube, x, x, mask)
    reg.mul(cube, cube, x, mask)
    y = reg.RegTensor(asc.float32)
    reg.muls(y, x, 1 / CUBIC, mask)
    reg.add(y, cube, y, mask)
    return _sigmoid_gate(y, x, STEEPNESS * CUBIC, mask)


def _sigmoid_gate(
    y: reg.RegTensor, x: reg.RegTensor, factor: float, mask: reg.MaskReg
) -> reg.RegTensor:
    """y = x / (1 + exp(factor * y))."""
    reg.muls(y, y, factor, mask)
    reg.exp(y, y, mask)
    reg.adds(y, y, 1.0, mask)
    reg.div(y, x, y, mask)
    return y


def _sigmoid_gate_calls(y: asc.LocalTensor, x: asc.LocalTensor, factor: float) -> None:
    """The same in tensor calls."""
    asc.muls(y, y, factor, TILE)
    asc.exp(y, y, TILE)
    asc.adds(y, y, 1.0, TILE)
    asc.div(y, x, y, TILE)


def _bell(v: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.adds(v, v, 1.0, mask)
    reg.mul(v, v, v, mask)
    reg.muls(v, v, -0.5, mask)
    reg.adds(v, v, 2.0, mask)
    reg.exp(v, v, mask)
    return v


def _both(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    y = gelu(x, mask)
    return _bell(y, mask)


@asc.vf
def _in_passes(
    y: asc.LocalTensor, x: asc.LocalTensor, formulas: tuple[Formula, ...], unroll: int = 1
) -> None:
    source = x
    for formula in formulas:
        left = reg.counter(TILE)
        for trip in asc.range(TILE // 64, unroll=unroll):
            mask = reg.update_mask(asc.float32, left)
            value = load_float(source[trip * 64 :], mask)
            result = formula(value, mask)
            reg.store_align(y[trip * 64 :], result, mask)
        source = y


@asc.vf
def _half_registers(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    mask = reg.create_mask(asc.float32, reg.MaskPattern.VL32)
    for trip in asc.range(TILE // 32):
        value = load_float(x[trip * 32 :], mask)
        result = _both(value, mask)
        reg.store_align(y[trip * 32 :], result, mask)


def _gelu_calls(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    asc.mul(y, x, x, TILE)
    asc.mul(y, y, x, TILE)
    asc.muls(y, y, CUBIC, TILE)
    asc.add(y, x, y, TILE)
    _sigmoid_gate_calls(y, x, STEEPNESS)


@asc.jit(vf_fusion=False)
def gelu_kernel(y: asc.GlobalAddress, x: asc.GlobalAddress, formula: Compute) -> None:
    """A core has 256 half rows, and a tile is two of them."""
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    core = asc.get_block_idx()
    x_local = [tensor_at(asc.float32, 4 * TILE * k, 4 * TILE) for k in (0, 1)]
    y_local = [tensor_at(asc.float32, 4 * TILE * k, 4 * TILE) for k in (2, 3)]
    corner = 256 * (core % 32) * SIDE + 4096 * (core // 32)
    half_row_bytes = 4 * 4096

    def load(at: int, slot: int) -> None:
        bursts = asc.DataCopyExtParams(2, half_row_bytes, half_row_bytes, 0)
        asc.data_copy_pad(x_local[slot], x_gm[at:], bursts)

    def compute(_: int, slot: int) -> None:
        formula(y_local[slot], x_local[slot])

    def store(at: int, slot: int) -> None:
        bursts = asc.DataCopyExtParams(2, half_row_bytes, 0, half_row_bytes)
        asc.data_copy_pad(y_gm[at:], y_local[slot], bursts)

    starts = range(corner, corner + 256 * SIDE, 2 * SIDE)
    pipeline(starts, 2, load, compute, store)


def _gelu_workload(compute: Compute, racy: str = "") -> Workload:
    y = placeholder((SIDE, SIDE), "float32")
    x = placeholder((SIDE, SIDE), "float32")
    return Workload(partial(gelu_kernel[64], y, x, compute), racy=racy)


def _passes(*formulas: Formula, unroll: int = 1) -> Compute:
    return partial(_in_passes, formulas=formulas, unroll=unroll)


# The sample is built at -O1, to show tensor calls that are not fused.
@asc.jit(vf_fusion=False)
def gelu_one_core_kernel(y: asc.GlobalAddress, x: asc.GlobalAddress, fused: bool) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    asc.TPipe()
    x_queue = make_queue(IN, 2, 4 * TILE, "x")
    y_queue = make_queue(OUT, 2, 4 * TILE, "y")
    cube = make_scratch(TILE, "cube")
    linear = make_scratch(TILE, "linear")
    for at in range(0, ONE_CORE_SIZE, TILE):
        source = load_tile(x_queue, x_gm[at:], 1, TILE)
        result = y_queue.alloc_tensor(asc.float32)
        if fused:
            _in_passes(result, source, (_gelu_by_cube,))
        else:
            asc.mul(cube, source, source, TILE)
            asc.mul(cube, cube, source, TILE)
            asc.muls(linear, source, 1 / CUBIC, TILE)
            asc.add(result, cube, linear, TILE)
            _sigmoid_gate_calls(result, source, STEEPNESS * CUBIC)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[at:], result, 1, TILE)


def _gelu_one_core(fused: bool) -> Workload:
    y = placeholder(ONE_CORE_SIZE, "float32")
    x = placeholder(ONE_CORE_SIZE, "float32")
    return Workload(partial(gelu_one_core_kernel[1], y, x, fused), warm=True)


_NO_BARRIER = "its second loop reads what the first stored, with no barrier"
WORKLOADS = {
    "gelu/case0": _gelu_workload(_gelu_calls),
    "gelu/case1": _gelu_workload(_passes(gelu)),
    "gelu/case2": _gelu_workload(_passes(gelu, unroll=6)),
    "gelu_eltwise/case0": _gelu_workload(_half_registers),
    "gelu_eltwise/case1": _gelu_workload(_passes(_both)),
    "gelu_eltwise/case2": _gelu_workload(_passes(gelu, _bell), _NO_BARRIER),
    "gelu_eltwise/case3": _gelu_workload(_passes(gelu, _bell, unroll=6), _NO_BARRIER),
    "gelu_one_core/tensor": _gelu_one_core(fused=False),
    "gelu_one_core/vf": _gelu_one_core(fused=True),
}
