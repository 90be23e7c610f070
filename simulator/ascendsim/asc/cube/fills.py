"""fill: writes one value over blocks of L1."""

import numpy as np

from ascendsim.asc.arguments import of_type, require_dtype, whole
from ascendsim.asc.cube.operands import Local, LocalKey, key_of
from ascendsim.asc.cube.params import InitConstValueParams
from ascendsim.asc.padding import known_value
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.cube.moves import Fill
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, to_element, unsigned
from ascendsim_isa.grids import Grid
from ascendsim_isa.machine import GM, L1, ROUTES
from ascendsim_isa.source import Site, here

_MOST_FILLED = 32767
_FILLED_TYPES = (t.float16, t.bfloat16, t.int16, t.uint16, t.float32, t.int32, t.uint32)


def fill(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fills blocks of L1 with a value, on MTE2. The tensor has a 16- or 32-bit type."""
    core = current()
    params = of_type(init_const_value_params, InitConstValueParams, "the parameters")
    key = key_of(dst, "dst")
    require_dtype("fill", dst.dtype, _FILLED_TYPES, fix="reinterpret the tensor as uint16.")
    with np.errstate(all="ignore"):
        element = to_element(known_value(params.init_value, "the value of a fill"), dst.dtype)
    pattern = int(np.array(element).view(unsigned(dst.dtype.sizeof())))
    sizes = (params.repeat_times, params.block_num, params.dst_gap)
    core.issue_work(core.interned[_fill, here(), key, sizes, pattern], None)


init_const_value = fill


def _fill(site: Site, key: LocalKey, sizes: tuple[int, int, int], pattern: int) -> Fill | None:
    dst = Local(*key)
    dst.require_in("fill", "on the 950, the destination", L1)
    pipe = current().pipe_of(ROUTES[GM, L1], "fill")
    if pipe is None:
        return None
    repeats = whole(sizes[0], "repeat_times", _MOST_FILLED)
    blocks = whole(sizes[1], "block_num", _MOST_FILLED)
    gap = whole(sizes[2], "dst_gap", _MOST_FILLED)
    if not (repeats and blocks):
        return None
    size = dst.dtype.sizeof()
    shape = (repeats, blocks * BLOCK_BYTES // size)
    target = Grid(dst.address, shape, ((blocks + gap) * BLOCK_BYTES, size), size)
    dst.require_aligned("fill")
    dst.require_holds("fill", "writes", [target])
    return Fill(pipe, "fill", site, None, dst.buffer, target, pattern)
