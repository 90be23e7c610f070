"""add and the second half of l2_mode, on a kernel that serves any function of two arrays."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ascendsim import asc, placeholder
from ascendsim.asc import reg
from workloads.skeleton import PHYSICAL_UB, Workload, pipeline, tensor_at

SIZE = 8192 * 8192
SLOT_BYTES = 43680

# Takes z, x, y and a count of elements.
Binary = Callable[[asc.LocalTensor, asc.LocalTensor, asc.LocalTensor, int], None]


class Layout(NamedTuple):
    """UB holds a slot for each of x, y and z, and the same again for each further buffer."""

    buffers: int
    tile: int
    slot_bytes: int = SLOT_BYTES


class Part(NamedTuple):
    start: int
    count: int


@asc.jit(auto_sync=False)
def binary_kernel(
    z: asc.GlobalAddress,
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    size: int,
    layout: Layout,
    function: Binary,
    bypass: bool,
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    z_gm = asc.GlobalTensor(z)
    if bypass:
        x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        y_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    share = size // asc.get_block_num()
    start = asc.get_block_idx() * share
    slot_bytes = layout.slot_bytes
    x_local = []
    y_local = []
    z_local = []
    for slot in range(layout.buffers):
        address = 3 * slot * slot_bytes
        x_local.append(tensor_at(x_gm.dtype, address, slot_bytes))
        y_local.append(tensor_at(y_gm.dtype, address + slot_bytes, slot_bytes))
        z_local.append(tensor_at(z_gm.dtype, address + 2 * slot_bytes, slot_bytes))

    def load(part: Part, slot: int) -> None:
        asc.data_copy(x_local[slot], x_gm[part.start :], part.count)
        asc.data_copy(y_local[slot], y_gm[part.start :], part.count)

    def compute(part: Part, slot: int) -> None:
        function(z_local[slot], x_local[slot], y_local[slot], part.count)

    def store(part: Part, slot: int) -> None:
        asc.data_copy(z_gm[part.start :], z_local[slot], part.count)

    parts = [Part(start + at, min(layout.tile, share - at)) for at in range(0, share, layout.tile)]
    pipeline(parts, layout.buffers, load, compute, store)


def in_tiles(
    function: Binary,
    cores: int,
    layout: Layout,
    dtype: str = "float16",
    size: int = SIZE,
    bypass: bool = False,
    shortened_by: int = 1,
    racy: str = "",
) -> Workload:
    size //= shortened_by
    arrays = [placeholder(size, dtype) for _ in range(3)]
    launch = partial(binary_kernel[cores], *arrays, size, layout, function, bypass)
    return Workload(launch, shortened_by, racy, device=PHYSICAL_UB)


def _scalar_add(z: asc.LocalTensor, x: asc.LocalTensor, y: asc.LocalTensor, count: int) -> None:
    for k in range(count):
        z.set_value(k, x.get_value(k).astype("float32") + y.get_value(k).astype("float32"))


@asc.vf
def _unaligned_add(z: asc.LocalTensor, x: asc.LocalTensor, y: asc.LocalTensor, count: int) -> None:
    a = reg.RegTensor(asc.float16)
    b = reg.RegTensor(asc.float16)
    left = reg.counter(count)
    stream = reg.UnalignReg()
    for trip in asc.range(count // 128):
        mask = reg.update_mask(asc.float16, left)
        reg.load(a, x[trip * 128 :])
        reg.load(b, y[trip * 128 :])
        reg.add(a, a, b, mask)
        reg.store_unalign(z, a, stream, 128)
        reg.store_unalign_post(z, stream)


_SMALL_TILES = Layout(buffers=1, tile=4096)
_DOUBLE_BUFFERS = Layout(buffers=2, tile=21760)
_PACKED_BUFFERS = Layout(buffers=2, tile=20992, slot_bytes=41984)
_UNORDERED = "nothing orders its scalar loop against the copies"
WORKLOADS = {
    "add/case0": in_tiles(_scalar_add, 1, _SMALL_TILES, shortened_by=2048, racy=_UNORDERED),
    "add/case1": in_tiles(asc.add, 1, _SMALL_TILES),
    "add/case2": in_tiles(asc.add, 64, _SMALL_TILES),
    "add/case3": in_tiles(asc.add, 64, Layout(buffers=1, tile=21760)),
    "add/case4": in_tiles(asc.add, 64, _DOUBLE_BUFFERS),
    "add/case5": in_tiles(asc.add, 64, _DOUBLE_BUFFERS, bypass=True),
    "l2_mode/case3": in_tiles(_unaligned_add, 64, _PACKED_BUFFERS),
    "l2_mode/case4": in_tiles(_unaligned_add, 64, _PACKED_BUFFERS, bypass=True),
}
