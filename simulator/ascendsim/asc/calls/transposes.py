"""transpose and trans_data_to_5hd."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ascendsim.asc import reg
from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.calls.places import place, timed_as, vector_pipe
from ascendsim.asc.params import Record
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array, DataType
from ascendsim_isa.grids import Grid
from ascendsim_isa.instructions import Touch
from ascendsim_isa.machine import UB
from ascendsim_isa.places import Buffer
from ascendsim_isa.rearranging.transposes import BLOCKS, HALF_BLOCK_BYTES, AxisSwap, BlockTranspose
from ascendsim_isa.rearranging.work import Cost, Place, overlap_error, require_apart
from ascendsim_isa.source import Site, here
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector.rules import ANY, of_width

_MNEMONIC = "VNCHWCONV"
_SQUARE_TYPES = (t.int16, t.uint16, t.float16)
_UP_TO_A_WORD = of_width(ANY, 8, 16, 32)
_LONGEST_AXIS = 4095
_ADDRESS_BYTES = 8
_BY_BLOCKS = "trans_data_to_5hd"

Entries = Sequence[LocalTensor] | LocalTensor


class TransposeType(IntEnum, metaclass=Listing):
    """What transpose does. The basic call has 10 to 12; TRANSPOSE_TYPE_NONE does nothing."""

    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class TransposeParamsExt(Record):
    """The four axes of a transpose, in elements."""

    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


class TransDataTo5HDParams(Record):
    """The halves matter for 8-bit data. Strides count blocks; with one repeat, pass 0."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transposes 16 x 16 elements of 16 bits; or with params, between NCHW and NHWC.

    The latter is slow. Its buffer takes (C + 2) * 512 bytes towards NHWC and (2 * C + 1) * 512
    towards NCHW, and twice that for 8-bit data.
    """
    core = current()
    key: tuple[object, ...] = (_square, here(), place("dst", dst), place("src", src))
    if shared_tmp_buffer is not None or params is not None:
        given = of_type(params, TransposeParamsExt, "params")
        scratch = place("shared_tmp_buffer", of_type(shared_tmp_buffer, LocalTensor, "the buffer"))
        kind = given.transpose_type
        if kind is TransposeType.TRANSPOSE_TYPE_NONE:
            return
        if kind is TransposeType.TRANSPOSE_ND2ND_B16:
            whole(given.h_size, f"h_size of {kind.name}", BLOCKS, BLOCKS)
            whole(given.w_size, f"w_size of {kind.name}", BLOCKS, BLOCKS)
        else:
            sizes = given.n_size, given.c_size, given.h_size, given.w_size
            key = (_four_axes, *key[1:], scratch, kind, *sizes)
    core.issue_work(core.interned[key], ())


def _swapped_grids(dst: Place, src: Place, shape: tuple[int, int, int]) -> tuple[Grid, Grid]:
    """Matrices of src become their transposes in dst."""
    _, rows, columns = shape
    size = src.dtype.sizeof()
    matrix_bytes = rows * columns * size
    target = Grid(dst.address, shape, (matrix_bytes, size, rows * size), size)
    source = Grid(src.address, shape, (matrix_bytes, columns * size, size), size)
    return target, source


def _square(site: Site, dst: Place, src: Place) -> AxisSwap | None:
    pipe = vector_pipe("transpose", dst, src)
    if pipe is None:
        return None
    require_same_dtype("transpose", (dst.dtype, src.dtype))
    fix = "reinterpret other 16-bit types as uint16; for other widths, use trans_data_to_5hd."
    require_dtype("transpose of 16 x 16", src.dtype, _SQUARE_TYPES, fix=fix)
    target, source = _swapped_grids(dst, src, (1, BLOCKS, BLOCKS))
    read = src.touch("transpose", site, source.size_bytes, writes=False)
    written = dst.touch("transpose", site, source.size_bytes, writes=True)
    if dst.address != src.address and written.footprint.shared(read.footprint):
        rule = "dst may be the same as src, but may not overlap it in part."
        raise overlap_error("transpose", site, dst.buffer, rule)
    cost = Cost(_MNEMONIC, instructions=1, beats=1)
    return AxisSwap(pipe, "transpose", site, None, (read,), (written,), (), cost, target, source)


def _copy_a_block(scratch: Pointer) -> None:
    block = reg.RegTensor(scratch.dtype)
    reg.load_align(block, scratch)
    reg.store_align(scratch, block, reg.update_mask(t.uint8, BLOCK_BYTES))


def _four_axes(
    site: Site, dst: Place, src: Place, scratch: Place, kind: TransposeType, *sizes: int
) -> AxisSwap | None:
    pipe = vector_pipe("transpose", dst, src, scratch)
    if pipe is None:
        return None
    if kind not in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        raise KernelError(
            "argument",
            f"the 950's transpose has no {kind.name}",
            rule="it has TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC and TRANSPOSE_NHWC2NCHW.",
        )
    require_same_dtype("transpose", (dst.dtype, src.dtype))
    require_dtype("transpose", src.dtype, _UP_TO_A_WORD)
    images, channels, height, width = (whole(x, "a size of transpose", UINT16_MAX) for x in sizes)
    pixels = whole(height * width, "h_size * w_size", _LONGEST_AXIS)
    elements = images * whole(channels, "c_size", _LONGEST_AXIS) * pixels
    if not elements:
        return None
    size = src.dtype.sizeof()
    if pixels * size % BLOCK_BYTES:
        raise KernelError(
            "alignment",
            f"a plane of {height} x {width} {src.dtype} is no multiple of {BLOCK_BYTES} bytes",
            fix=f"pad h_size * w_size to a multiple of {BLOCK_BYTES // size}.",
        )
    if kind is TransposeType.TRANSPOSE_NCHW2NHWC:
        shape = images, channels, pixels
        squares = channels + 2
    else:
        shape = images, pixels, channels
        squares = 2 * channels + 1
    per_square = 2 * BLOCKS if size == 1 else BLOCKS
    read = src.touch("transpose", site, elements * size, writes=False)
    written = dst.touch("transpose", site, elements * size, writes=True)
    clobbered = scratch.touch("transpose", site, squares * per_square * BLOCK_BYTES, writes=True)
    require_apart("transpose", site, written, read, clobbered)
    require_apart("transpose", site, clobbered, read)

    # The library spreads each element over a block, copies the blocks one by one, and packs them.
    groups = elements // per_square
    copy = timed_as("transpose", pipe, site, _copy_a_block, (), scratch)
    cost = Cost(_MNEMONIC, 2 * groups, 2 * groups, copy, elements + groups)
    touches = (read,), (written,), (clobbered,)
    return AxisSwap(pipe, "transpose", site, None, *touches, cost, *_swapped_grids(dst, src, shape))


def trans_data_to_5hd(
    dst_list: Entries,
    src_list: Entries,
    params: TransDataTo5HDParams,
    dtype: DataType | None = None,
) -> None:
    """Transposes 16 blocks of 32 bytes, which may lie anywhere, into 16 others.

    A list holds 16 tensors or their get_phy_addr(); or it is a uint64 tensor into which set_value
    has put those. `dtype` is by default that of the tensors, and float16 for addresses.
    """
    core = current()
    given = of_type(params, TransDataTo5HDParams, "params")
    if vector_pipe(_BY_BLOCKS) is None:
        return
    tables = [place("a list", x) for x in (dst_list, src_list) if isinstance(x, LocalTensor)]
    targets = _entries("dst_list", dst_list)
    sources = _entries("src_list", src_list)
    if dtype is None and (_holds_addresses(dst_list) or _holds_addresses(src_list)):
        dtype = t.float16
    fields = tuple(vars(given).values())
    key = (_by_blocks, here(), targets, sources, tuple(tables), dtype, *fields)
    core.issue_work(core.interned[key], ())


def _holds_addresses(entries: Entries) -> bool:
    if isinstance(entries, LocalTensor):
        return True
    return any(hasattr(entry, "is_bare_address") for entry in entries)


def _entries(name: str, entries: Entries) -> tuple[Place, ...]:
    if isinstance(entries, LocalTensor):
        return _addressed(place(name, entries))
    if not isinstance(entries, list | tuple) or len(entries) != BLOCKS:
        raise KernelError("argument", f"{name} must be a list of {BLOCKS} tensors")
    label = f"an entry of {name}"
    return tuple([place(label, entry) for entry in entries])


def _addressed(table: Place) -> tuple[Place, ...]:
    """A run without values knows only the addresses that set_value has put there."""
    core = current()
    require_dtype(f"{table.name} of addresses", table.dtype, (t.uint64,))
    vector_pipe(_BY_BLOCKS, table)
    part = table.touch(_BY_BLOCKS, here(), BLOCKS * _ADDRESS_BYTES, writes=False).footprint
    known = core.stored_addresses
    label = f"an entry of {table.name}"
    entries = []
    for number, slot in enumerate(range(part.start, part.end, _ADDRESS_BYTES)):
        tensor = known.get(slot)
        address = None if tensor is None else tensor.address
        if core.values:
            stored = core.values.settled()[slot : slot + _ADDRESS_BYTES]
            address = core.ranges[UB].start + int(stored.view(np.uint64)[0])
            if tensor is None or tensor.address != address:
                tensor = _tensor_around(address, list(known.values()))
        if tensor is None or address is None:
            raise KernelError(
                "undefined",
                f"entry {number} of {table.name} is not the address of a tensor",
                fix="fill all 16 entries with set_value(k, tensor.get_phy_addr()).",
            )
        entries.append(place(label, tensor)._replace(address=address))
    return tuple(entries)


def _tensor_around(address: int, tensors: list[LocalTensor]) -> LocalTensor | None:
    alive = [tensor for tensor in tensors if not tensor.lease.ended_at]
    return next((x for x in alive if x.buffer.address <= address < x.end), None)


def _blocks(
    site: Site, entries: tuple[Place, ...], repeats: Array, stride: int, writes: bool
) -> Array:
    """The address of each block, by repeat and entry."""
    distances = repeats * whole(stride, f"a stride of {_BY_BLOCKS}", UINT16_MAX) * BLOCK_BYTES
    for entry in entries:
        end = entry.address + int(distances[-1]) + BLOCK_BYTES
        entry.require_inside(_BY_BLOCKS, site, end, writes)
    starts: Array = np.add.outer(distances, [entry.address for entry in entries])
    return starts


def _touches(
    entries: tuple[Place, ...], starts: Array, cell_bytes: int, writes: bool
) -> tuple[Touch, ...]:
    columns: dict[Buffer, list[int]] = {}
    for column, entry in enumerate(entries):
        columns.setdefault(entry.buffer, []).append(column)
    touches = []
    for buffer, of_buffer in columns.items():
        part = Footprint.of_elements(starts[:, of_buffer], cell_bytes)
        assert part is not None
        touches.append(Touch(buffer, part, writes))
    return tuple(touches)


def _require_read_in_time(site: Site, buffer: Buffer, targets: Array, sources: Array) -> None:
    """A repeat reads all its blocks before it writes any, but does not wait for the last repeat."""
    cells, first_places = np.unique(targets, return_index=True)
    found = np.searchsorted(cells, sources).clip(max=len(cells) - 1)
    is_written = cells[found] == sources
    is_earlier = first_places[found] // BLOCKS < np.arange(len(sources))[:, None]
    if (is_written & is_earlier).any():
        rule = "a call may not write over what a later repeat of it has still to read."
        raise overlap_error(_BY_BLOCKS, site, buffer, rule)
    is_shared = sources[:, :, None] == targets[:, None, :]
    is_whole = is_shared.any(axis=1).all(axis=1) | is_shared.any(axis=2).all(axis=1)
    if (is_shared.any(axis=(1, 2)) & ~is_whole).any():
        rule = "a repeat may write over its own blocks, but not over some of them."
        raise overlap_error(_BY_BLOCKS, site, buffer, rule)


def _by_blocks(
    site: Site,
    dst: tuple[Place, ...],
    src: tuple[Place, ...],
    tables: tuple[Place, ...],
    dtype: DataType | None,
    dst_high_half: bool,
    src_high_half: bool,
    repeat_times: int,
    dst_stride: int,
    src_stride: int,
) -> BlockTranspose | None:
    pipe = vector_pipe(_BY_BLOCKS, *dst, *src)
    assert pipe is not None
    if dtype is None:
        require_same_dtype(_BY_BLOCKS, (entry.dtype for entry in (*dst, *src)))
    element = t.as_dtype(dtype or src[0].dtype)
    require_dtype(_BY_BLOCKS, element, _UP_TO_A_WORD)
    if not whole(repeat_times, "repeat_times", 255):
        return None
    # The device moves a single repeat on by one stride.
    repeats = np.array([1]) if repeat_times == 1 else np.arange(repeat_times)
    if repeat_times == 1 and (dst_stride or src_stride):
        text = "with repeat_times = 1, trans_data_to_5hd starts one stride past each entry"
        current().launch.warn(f"{text}. To start at the entries, pass strides of 0.", site)
    targets = _blocks(site, dst, repeats, dst_stride, writes=True)
    sources = _blocks(site, src, repeats, src_stride, writes=False)
    cell_bytes = BLOCK_BYTES
    if element.bits == 8:
        cell_bytes = HALF_BLOCK_BYTES
        targets += dst_high_half * HALF_BLOCK_BYTES
        sources += src_high_half * HALF_BLOCK_BYTES
    _require_read_in_time(site, dst[0].buffer, targets, sources)

    read = _touches(src, sources, cell_bytes, writes=False)
    read += tuple(x.touch(_BY_BLOCKS, site, BLOCKS * _ADDRESS_BYTES, False) for x in tables)
    written = _touches(dst, targets, cell_bytes, writes=True)
    cost = Cost(_MNEMONIC, instructions=1, beats=repeat_times)
    cells = targets // cell_bytes, sources // cell_bytes
    size = element.sizeof()
    return BlockTranspose(pipe, _BY_BLOCKS, site, None, read, written, (), cost, size, *cells)
