"""trans_data_to_5hd: transposes sixteen blocks of 32 bytes, which may lie anywhere in UB."""

from collections.abc import Sequence

import numpy as np

from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.calls.places import place, vector_pipe
from ascendsim.asc.calls.transposes import MNEMONIC, UP_TO_A_WORD
from ascendsim.asc.params import Record
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array, DataType
from ascendsim_isa.instructions import Touch
from ascendsim_isa.machine import UB
from ascendsim_isa.places import Buffer
from ascendsim_isa.rearranging.transposes import BLOCKS, HALF_BLOCK_BYTES, BlockTranspose
from ascendsim_isa.rearranging.work import Cost, Place, overlap_error
from ascendsim_isa.source import Site, here

_ADDRESS_BYTES = 8
_CALL = "trans_data_to_5hd"
Entries = Sequence[LocalTensor] | LocalTensor


class TransDataTo5HDParams(Record):
    """The halves matter for 8-bit data. Strides count blocks; with one repeat, pass 0."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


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
    if vector_pipe(_CALL) is None:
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
    vector_pipe(_CALL, table)
    part = table.touch(_CALL, here(), BLOCKS * _ADDRESS_BYTES, writes=False).footprint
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
    distances = repeats * whole(stride, f"a stride of {_CALL}", UINT16_MAX) * BLOCK_BYTES
    for entry in entries:
        end = entry.address + int(distances[-1]) + BLOCK_BYTES
        entry.require_inside(_CALL, site, end, writes)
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
        raise overlap_error(_CALL, site, buffer, rule)
    is_shared = sources[:, :, None] == targets[:, None, :]
    is_whole = is_shared.any(axis=1).all(axis=1) | is_shared.any(axis=2).all(axis=1)
    if (is_shared.any(axis=(1, 2)) & ~is_whole).any():
        rule = "a repeat may write over its own blocks, but not over some of them."
        raise overlap_error(_CALL, site, buffer, rule)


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
    pipe = vector_pipe(_CALL, *dst, *src)
    assert pipe is not None
    if dtype is None:
        require_same_dtype(_CALL, (entry.dtype for entry in (*dst, *src)))
    element = t.as_dtype(dtype or src[0].dtype)
    require_dtype(_CALL, element, UP_TO_A_WORD)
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
        if dst_high_half:
            targets += HALF_BLOCK_BYTES
        if src_high_half:
            sources += HALF_BLOCK_BYTES
    _require_read_in_time(site, dst[0].buffer, targets, sources)

    read = _touches(src, sources, cell_bytes, writes=False)
    read += tuple(x.touch(_CALL, site, BLOCKS * _ADDRESS_BYTES, False) for x in tables)
    written = _touches(dst, targets, cell_bytes, writes=True)
    cost = Cost(MNEMONIC, instructions=1, beats=repeat_times)
    return BlockTranspose(
        pipe,
        _CALL,
        site,
        None,
        read=read,
        written=written,
        scratch=(),
        cost=cost,
        element_bytes=element.sizeof(),
        targets=targets // cell_bytes,
        sources=sources // cell_bytes,
    )
