"""data_copy, and the bursts between GM and a core's UB or L1.

A call looks its instruction up by all its arguments but the offset in GM. So the rules are checked
the first time, and after that only what depends on the offset.
"""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from ascendsim.asc.arguments import UINT16_MAX, of_type, whole
from ascendsim.asc.atomics import atomic_for
from ascendsim.asc.bursts import (
    MOST_BURSTS,
    USE_EXT,
    Bursts,
    bursts_of,
    issue_with_gm,
    outside,
    require_on_the_grid,
    route,
)
from ascendsim.asc.calls.moves import copy_blocks, duplicate
from ascendsim.asc.cube.copies import copy_between_memories
from ascendsim.asc.cube.fixpipe import copy_out_of_l0c
from ascendsim.asc.cube.fractal_copies import copy_to_fractals
from ascendsim.asc.cube.params import DataCopyCO12DstParams, Dn2NzParams, Nd2NzParams
from ascendsim.asc.enums import PaddingMode
from ascendsim.asc.padding import padding_for, take_pad_params, warn_of_compact
from ascendsim.asc.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
)
from ascendsim.asc.reg.function import reserved_tensor
from ascendsim.asc.tensors import GlobalTensor, LocalTensor, require_element_alignment
from ascendsim.run.core import CopyLoops, Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.instructions import Atomic, GmSide
from ascendsim_isa.machine import COMPUTES_ON, GM, ROUTES, UB
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site, here, short_location
from ascendsim_isa.transfers import Copy, Padding

if TYPE_CHECKING:
    from ascendsim.asc.nd_copies import NdDmaParams
    from ascendsim.asc.slices import SliceInfo

Tensor = GlobalTensor | LocalTensor
CopyParams = DataCopyParams | Nd2NzParams | Dn2NzParams | DataCopyCO12DstParams

_MOST_BURST_BYTES = (1 << 21) - 1
_WIDEST_GM_GAP = (1 << 40) - 1
_BURST_PARAMS = (DataCopyExtParams, DataCopyParams)
_NORMAL = PaddingMode.Normal
_TENSOR_PAIRS = {
    (LocalTensor, GlobalTensor),
    (GlobalTensor, LocalTensor),
    (LocalTensor, LocalTensor),
}


def data_copy(
    dst: Tensor,
    src: Tensor,
    count: "int | CopyParams | NdDmaParams | list[SliceInfo] | None" = None,
    *more: object,
    repeat_params: DataCopyParams | None = None,
    intri_params: CopyParams | None = None,
    **named: object,
) -> None:
    """Copies `count` elements, a multiple of 32 bytes, or the bursts of a DataCopyParams.

    GM to UB or L1 runs on MTE2, UB to GM or L1 on MTE3, UB to UB on V, and L1 to the bias table on
    MTE1. With Nd2NzParams or Dn2NzParams, it turns matrices into fractals in L1. Other forms are
    `(dst, src, params, config)` with NdDmaParams, and `(dst, src, slice_list1, slice_list2,
    dim_value)` with lists of SliceInfo.
    """
    params: Any = count
    if more or named:
        return _copy_with_axes(dst, src, params or repeat_params or intri_params, more, named)
    if repeat_params is not None or intri_params is not None:
        if count is not None or (repeat_params is not None and intri_params is not None):
            raise KernelError(
                "argument",
                "data_copy takes just one of count, repeat_params and intri_params",
                fix="give the count for consecutive elements, or a DataCopyParams for bursts.",
            )
        params = repeat_params or intri_params
    if type(params) is int:
        sizes: int | tuple[int, ...] = params
    elif isinstance(params, Nd2NzParams | Dn2NzParams):
        return copy_to_fractals(dst, src, params)  # type: ignore[arg-type]
    elif isinstance(params, DataCopyParams):
        sizes = tuple(vars(params).values())
    elif isinstance(params, DataCopyCO12DstParams):
        return copy_out_of_l0c(dst, src, params)  # type: ignore[arg-type]
    elif hasattr(params, "loop_info"):  # NdDmaParams, whose module is imported on first use.
        return _copy_with_axes(dst, src, params, (), {})
    else:
        sizes = whole(params, "count")
    far: Any = dst
    if type(dst) is LocalTensor:
        if type(src) is LocalTensor:
            return _copy_within_the_block(dst, src, sizes)
        far = src
    elif type(src) is not LocalTensor:
        _refuse_tensors(dst, src, "data_copy")
    if type(far) is not GlobalTensor or dst.dtype is not src.dtype:
        _refuse_tensors(dst, src, "data_copy")
    core = current()
    if far.offset % far.dtype.storage.itemsize:
        require_element_alignment(far.array, far.offset, far.dtype)
    _issue(core, "data_copy", dst, src, core.interned[bursts_of, sizes, dst.dtype])


def _copy_with_axes(
    dst: Tensor, src: Tensor, third: object, more: tuple[Any, ...], named: dict[str, Any]
) -> None:
    from ascendsim.asc.nd_copies import NdDmaParams, nd_copy

    if (type(dst), type(src)) not in _TENSOR_PAIRS or dst.dtype is not src.dtype:
        _refuse_tensors(dst, src, "data_copy")
    form: Callable[..., None]
    if isinstance(third or named.get("params"), NdDmaParams):
        form = nd_copy
    elif isinstance(third or named.get("slice_list1"), list | tuple):
        form = _copy_slices
    else:
        raise KernelError(
            "argument",
            f"data_copy has no form with a {type(third).__name__} and "
            f"{', '.join([*(type(value).__name__ for value in more), *named])}",
            rule="only NdDmaParams and lists of SliceInfo are followed by more arguments.",
            fix="for padding, use data_copy_pad.",
        )
    given = more if third is None else (third, *more)
    try:
        form(dst, src, *given, **named)
    except TypeError:
        _require_signature(form, (dst, src, *given), named)
        raise


def _require_signature(
    form: Callable[..., None], given: tuple[object, ...], named: dict[str, Any]
) -> None:
    try:
        inspect.signature(form).bind(*given, **named)
    except TypeError as error:
        raise KernelError("argument", f"data_copy: {error}") from None


def _copy_slices(
    dst: Tensor,
    src: Tensor,
    slice_list1: "list[SliceInfo]",
    slice_list2: "list[SliceInfo]",
    dim_value: int = 1,
) -> None:
    """As in the vendor's library, each row is a copy of its own."""
    from ascendsim.asc.slices import rows_of_slices

    for dst_start, src_start, bursts in rows_of_slices(
        dst, src, slice_list1, slice_list2, dim_value
    ):
        data_copy_pad(dst[dst_start:], src[src_start:], bursts)


def _copy_within_the_block(
    dst: LocalTensor, src: LocalTensor, sizes: int | tuple[int, ...]
) -> None:
    if dst.buffer.memory is not UB or src.buffer.memory is not UB:
        copy_between_memories(dst, src, sizes)
        return
    if dst.dtype is not src.dtype:
        _refuse_tensors(dst, src, "data_copy")
    number, length, dst_pitch, src_pitch, _ = current().interned[bursts_of, sizes, dst.dtype]
    copy_blocks(dst, src, number, length, dst_pitch, src_pitch)


def data_copy_pad(
    dst: Tensor,
    src: Tensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadExtParams | DataCopyPadParams | None = None,
    mode: PaddingMode = PaddingMode.Normal,
) -> None:
    """Copies bursts of any byte length between GM and UB, or from GM to L1.

    In UB each burst is rounded up to 32 bytes, unless `mode` is Compact. The padding is undefined
    unless `pad_params` supplies a value.
    """
    params = data_copy_params
    dst_kind = type(dst)
    src_kind = type(src)
    if (dst_kind, src_kind) not in _TENSOR_PAIRS or dst.dtype is not src.dtype:
        _refuse_tensors(dst, src, "data_copy_pad")
    if dst_kind is src_kind or not isinstance(params, _BURST_PARAMS):
        raise KernelError(
            "argument", "data_copy_pad takes one GM and one UB tensor, and DataCopyExtParams"
        )
    loads = dst_kind is LocalTensor
    compact = mode is not _NORMAL and of_type(mode, PaddingMode, "mode") is not _NORMAL
    padding = None
    if pad_params is not None:
        take_pad_params(pad_params, dst.dtype, loads)
        has_margins = pad_params.left_padding or pad_params.right_padding
        if loads and (has_margins or params.block_len % BLOCK_BYTES):
            padding = padding_for(pad_params, dst.dtype, compact)
    if compact and (params.dst_stride if loads else params.src_stride):
        warn_of_compact("the stride in UB")
    fields = (params.block_count, params.block_len, params.src_stride, params.dst_stride)
    core = current()
    bursts = core.interned[_padded, type(params), fields, dst.dtype, loads, compact, padding]
    _issue(core, "data_copy_pad", dst, src, bursts)


def _padded(
    record: type,
    fields: tuple[int, int, int, int],
    dtype: DataType,
    loads: bool,
    compact: bool,
    padding: Padding | None,
) -> Bursts:
    block_count, block_len, src_stride, dst_stride = fields
    if issubclass(record, DataCopyParams):
        longest = UINT16_MAX
        widest = UINT16_MAX
        fix = USE_EXT
    else:
        longest = _MOST_BURST_BYTES
        widest = _WIDEST_GM_GAP
        fix = ""
    number = whole(block_count, "block_count", MOST_BURSTS, fix="split the copy.")
    length = whole(block_len, "block_len", longest, 0, fix)
    if loads:
        gm_gap = whole(src_stride, "src_stride", widest, -length, fix)
        ub_gap = whole(dst_stride, "dst_stride", UINT16_MAX)
    else:
        gm_gap = whole(dst_stride, "dst_stride", widest, 0, fix)
        ub_gap = whole(src_stride, "src_stride", UINT16_MAX)
    if length % dtype.sizeof():
        raise KernelError(
            "alignment",
            f"block_len is {length} bytes, which is no whole number of {dtype} elements",
            fix="multiply the number of elements by dtype.sizeof().",
        )
    if loads and padding is None and length % BLOCK_BYTES:
        padding = Padding(0, 0, dtype.sizeof(), None, compact)
    covered = length + (padding.left_bytes + padding.right_bytes if padding else 0)
    ub_pitch = length if compact else covered + -covered % BLOCK_BYTES + ub_gap * BLOCK_BYTES
    if loads:
        return Bursts(number, length, ub_pitch, length + gm_gap, padding)
    return Bursts(number, length, length + gm_gap, ub_pitch)


def _refuse_tensors(dst: Any, src: Any, call: str) -> NoReturn:
    if (type(dst), type(src)) not in _TENSOR_PAIRS:
        for tensor in (dst, src):
            if isinstance(tensor, GlobalTensor):
                tensor.elements_within_reach()  # It raises if the tensor has no memory.
        raise KernelError(
            "argument",
            f"{call} cannot copy from a {type(src).__name__} to a {type(dst).__name__}",
            fix="wrap an address in asc.GlobalTensor; data moves from GM to GM by way of UB.",
        )
    raise KernelError(
        "argument",
        f"{call} from {src.dtype} to {dst.dtype}: a copy does not convert",
        fix="copy as it is and use asc.cast, or reinterpret_cast one side.",
    )


def _issue(core: Core, name: str, dst: Any, src: Any, bursts: Bursts) -> None:
    atomic = None
    if type(dst) is LocalTensor:
        local, far = dst, src
        bypass_l2 = far.bypass_reads
    else:
        local, far = src, dst
        bypass_l2 = far.bypass_writes
        if core.atomic:
            atomic = atomic_for(core, local.dtype)
    if local.lease.ended_at:
        local.require_alive()
    made = core.interned[
        _copy, name, here(3), bursts, local is src, far.array, bypass_l2, atomic,
        local.buffer, local.address, local.end,
    ]  # fmt: skip
    if core.copy_loops and made and local.buffer.memory is UB:
        loops = core.copy_loops.get(local is src)
        if loops:
            return _issue_repeated(core, made[0], loops, local.end, far)
    issue_with_gm(core, made, far)


def _issue_repeated(
    core: Core, copy: Copy, loops: CopyLoops, limit: int, far: GlobalTensor
) -> None:
    from ascendsim.asc.loop_mode import repeated

    try:
        issue_with_gm(core, core.interned[repeated, copy, loops, limit], far)
    except KernelError as error:
        outer, inner = loops.sizes
        error.details.append(
            f"Loop mode, set at {short_location(loops.site)}, repeats this copy {outer} x {inner} "
            "times. If that is not meant, call reset_loop_mode_para before it."
        )
        raise


def _copy(
    name: str,
    site: Site,
    bursts: Bursts,
    stores: bool,
    array: GmArray,
    bypass_l2: bool,
    atomic: Atomic | None,
    buffer: Buffer,
    address: int,
    limit: int,
) -> tuple[Copy, int] | None:
    """The instruction, and how far it reaches in GM from its offset."""
    number, length, dst_pitch, src_pitch, padding = bursts
    if not (number and length):
        return None
    if stores:
        worker = route(buffer.memory, GM)
        gm_pitch = dst_pitch
        pitch = src_pitch
    else:
        worker = route(GM, buffer.memory)
        gm_pitch = src_pitch
        pitch = dst_pitch
    pipe = current().pipe_of(worker, f"{name} between GM and {buffer.memory.name}")
    if pipe is None:
        return None
    side = GmSide(array, number, length, gm_pitch, stores, atomic, bypass_l2)
    copy = Copy(pipe, name, site, side, buffer, address, pitch, padding)
    require_on_the_grid(buffer, address)
    rows, covered, _ = copy.padded_rows
    end = address + (rows - 1) * pitch + covered
    if end > limit:
        span = (address - buffer.address, end - buffer.address, limit - buffer.address)
        raise outside(name, not stores, buffer.name, span, _way_to_fit(copy))
    if stores:
        array.require_writable()
    return copy, side.reach_bytes


def _way_to_fit(copy: Copy) -> str:
    """A buffer that was sized for dense rows is also used as if they were dense."""
    length = copy.gm.length
    if copy.gm.number == 1 or copy.pitch == length:
        return "enlarge the buffer or lower the count."
    return (
        f"the bursts are {length} bytes long and start {copy.pitch} bytes apart in UB, where each "
        "starts on the 32-byte grid and strides count 32-byte blocks. If you gave the stride in "
        "bytes, divide it by 32. Otherwise either give the buffer that pitch, and step through its "
        "rows at that pitch in every call; or keep the rows dense, with a UB stride of 0 and "
        "PaddingMode.Compact in every copy of them."
    )


def init_global_memory(gm_workspace: GlobalTensor, size: int, value: object) -> None:
    """Fills `size` elements of GM with `value`, through the library's own part of UB.

    It ends with a barrier on MTE3 alone: a load of those elements needs a flag, or sync_all.
    """
    core = current()
    site = here()
    name = "init_global_memory"
    filler, storer = COMPUTES_ON[UB].unit, ROUTES[UB, GM].unit
    dtype = gm_workspace.dtype
    scratch = reserved_tensor("fill", dtype)
    core.order(storer, filler, name, site)
    duplicate(scratch, value, scratch.get_size())
    core.order(filler, storer, name, site)
    for start in range(0, whole(size, "size"), scratch.get_size()):
        length = min(size - start, scratch.get_size()) * dtype.sizeof()
        data_copy_pad(gm_workspace[start:], scratch, DataCopyExtParams(1, length))
    core.barrier(storer, name, site)
