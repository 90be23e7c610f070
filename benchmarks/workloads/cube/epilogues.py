"""matmul_gelu and cv_datapath: a matrix product whose tiles the vector cores finish.

Each of a cube core's two vector cores takes half of the rows of every tile. No flag leads back
from them to the cube core: the samples rely on the cube being the slower.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import ascendsim
from ascendsim import asc, placeholder
from ascendsim.asc import reg
from ascendsim_kernels.tiles import LANES, load_float
from workloads.cube import matmuls
from workloads.cube.design import A, B, Design
from workloads.cube.fractals import BOTH_SIDES, ROWS_TO_UB, SPLIT_BY_ROWS, UB, Shelf, hand_over
from workloads.cube.main_loop import MainLoop
from workloads.cube.orders import Blocks, Tile, by_rows
from workloads.cube.scaling import CubeWorkload
from workloads.gelu import gelu
from workloads.skeleton import PHYSICAL_UB

Pipe = asc.PipeID
TILE_READY = 0
MUTEX = 0
FLOAT_BYTES = 4


class Route(Enum):
    """How a tile gets from the cube core to the vector cores."""

    NONE = auto()
    GM = auto()
    UB = auto()


class Epilogue(NamedTuple):
    """One mutex orders the pipes of a vector core, or else flags that only lead forwards."""

    function: Callable[[asc.LocalTensor, asc.LocalTensor, int], None]
    route: Route
    uses_mutex: bool


@asc.vf
def gelu_of_tile(y: asc.LocalTensor, x: asc.LocalTensor, count: int) -> None:
    left = reg.counter(count)
    for trip in asc.range(count // LANES):
        mask = reg.update_mask(asc.float32, left)
        value = load_float(x[trip * LANES :], mask)
        result = gelu(value, mask)
        reg.store_align(y[trip * LANES :], result, mask)


def _x_and_y(design: Design) -> list[asc.LocalTensor]:
    half_tile_bytes = design.tile_m // 2 * design.tile_n * FLOAT_BYTES
    return Shelf(UB).take(asc.float32, half_tile_bytes, slots=2)


class VectorSide:
    def __init__(self, c: asc.GlobalAddress, design: Design, epilogue: Epilogue) -> None:
        self._c_gm = asc.GlobalTensor(c)
        self._pitch = design.n
        self._epilogue = epilogue
        self._x, self._y = _x_and_y(design)

    def finish(self, tile: Tile) -> None:
        rows = tile.rows // 2
        first_row = tile.row + asc.get_sub_block_idx() * rows
        in_c = self._c_gm[first_row * self._pitch + tile.column :]
        row_bytes = tile.columns * FLOAT_BYTES
        gap_bytes = self._pitch * FLOAT_BYTES - row_bytes

        if self._epilogue.route is Route.GM:
            with self._turn_of(Pipe.PIPE_MTE2, then=asc.HardEvent.MTE2_V):
                asc.data_copy_pad(self._x, in_c, asc.DataCopyExtParams(rows, row_bytes, gap_bytes))
        with self._turn_of(Pipe.PIPE_V, then=asc.HardEvent.V_MTE3):
            self._epilogue.function(self._y, self._x, rows * tile.columns)
        with self._turn_of(Pipe.PIPE_MTE3, then=None):
            asc.data_copy_pad(in_c, self._y, asc.DataCopyExtParams(rows, row_bytes, 0, gap_bytes))

    @contextmanager
    def _turn_of(self, pipe: asc.PipeID, then: asc.HardEvent | None) -> Iterator[None]:
        if self._epilogue.uses_mutex:
            asc.Mutex.lock(MUTEX, pipe)
        yield
        if self._epilogue.uses_mutex:
            asc.Mutex.unlock(MUTEX, pipe)
        elif then is not None:
            hand_over(then)


def _cube_side(c: asc.GlobalAddress, loop: MainLoop, design: Design, route: Route) -> None:
    c_gm = asc.GlobalTensor(c)
    x, _ = _x_and_y(design)

    def drain(_: int, tile: Tile) -> None:
        if route is Route.UB:
            halves = loop.drain_params(tile, tile.columns, SPLIT_BY_ROWS)
            asc.fixpipe(x, loop.sums, halves, config=ROWS_TO_UB)
        else:
            loop.drain_to(c_gm, tile)
        if route is not Route.NONE:
            asc.cross_core_set_flag(TILE_READY, BOTH_SIDES, Pipe.PIPE_FIX)

    loop.run(design.my_tiles(), drain)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2, auto_sync=False)
def fused_kernel(
    c: asc.GlobalAddress,
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    design: Design,
    epilogue: Epilogue,
) -> None:
    if asc.ascend_is_aic():
        _cube_side(c, MainLoop(design, {A: a, B: b}), design, epilogue.route)
    elif epilogue.route is not Route.NONE:
        side = VectorSide(c, design, epilogue)
        for tile in design.my_tiles():
            asc.cross_core_wait_flag(TILE_READY, BOTH_SIDES, Pipe.PIPE_S)
            side.finish(tile)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2, auto_sync=False)
def epilogue_kernel(c: asc.GlobalAddress, design: Design, epilogue: Epilogue) -> None:
    """The vector cores' part alone, in place."""
    if asc.ascend_is_aiv():
        side = VectorSide(c, design, epilogue)
        for tile in design.my_tiles():
            side.finish(tile)


GELU_DESIGN = replace(matmuls.BASIC, out_dtype=asc.float32)
RELU_DESIGN = replace(GELU_DESIGN, cores=28, order=Blocks(1024, 1024))
GELU = Epilogue(gelu_of_tile, Route.GM, uses_mutex=False)
RELU = Epilogue(asc.relu, Route.GM, uses_mutex=True)


def _arrays(design: Design) -> list[ascendsim.Placeholder]:
    c = placeholder((design.m, design.n), "float32")
    a = placeholder((design.m, design.k), "float16")
    b = placeholder((design.n, design.k), "float16")
    return [c, a, b]


def fused(design: Design, epilogue: Epilogue, racy: str = "") -> CubeWorkload:
    launch = partial(fused_kernel[design.cores], *_arrays(design), design, epilogue)
    return CubeWorkload(launch, racy=racy, device=PHYSICAL_UB)


def _gelu(route: Route, racy: str) -> CubeWorkload:
    return fused(GELU_DESIGN, GELU._replace(route=route), racy)


def _relu(route: Route, racy: str = "") -> CubeWorkload:
    return fused(RELU_DESIGN, RELU._replace(route=route), racy)


def _relu_after_the_product() -> ascendsim.Profile:
    """Only the second launch is timed. The first leaves L2 as it is in the sample's program."""
    c, a, b = _arrays(RELU_DESIGN)
    cores = RELU_DESIGN.cores
    fused_kernel[cores](c, a, b, RELU_DESIGN, RELU._replace(route=Route.NONE))
    along_rows = replace(RELU_DESIGN, order=Blocks(1024, 1024, walk=by_rows))
    return epilogue_kernel[cores](c, along_rows, RELU)


_UNGUARDED_X = "nothing keeps the next tile out of a buffer that a vector core still reads"
WORKLOADS = {
    "matmul_gelu/matmul_only": matmuls.whole(GELU_DESIGN),
    "matmul_gelu/gm": _gelu(Route.GM, _UNGUARDED_X),
    "matmul_gelu/ub": _gelu(Route.UB, _UNGUARDED_X),
    "cv_datapath/matmul_only": _relu(Route.NONE),
    "cv_datapath/relu_only": CubeWorkload(
        _relu_after_the_product, keeps_l2=True, device=PHYSICAL_UB
    ),
    "cv_datapath/gm": _relu(Route.GM),
    "cv_datapath/ub": _relu(Route.UB, _UNGUARDED_X),
}
