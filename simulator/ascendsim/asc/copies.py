"""Copies between GM and UB."""

from typing import Any

import numpy as np

from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, whole
from ascendsim.asc.calls.moves import copy_blocks, duplicate
from ascendsim.asc.enums import PaddingMode
from ascendsim.asc.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
)
from ascendsim.asc.reg.function import reserved_tensor
from ascendsim.asc.tensors import GlobalTensor, LocalTensor, require_element_alignment
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.core import PaddingRegister, current
from ascendsim.execute.dma import padded_rows
from ascendsim.execute.opaque import Opaque
from ascendsim_isa import control
from ascendsim_isa import dtypes as t
from ascendsim_isa.dtypes import BLOCK_BYTES, DataType, as_dtype, to_element
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import MTE2, MTE3, Atomic, Barrier, Bursts, Copy, Padding, V
from ascendsim_isa.source import here

Tensor = GlobalTensor | LocalTensor

_BURST_PARAMS = (DataCopyExtParams, DataCopyParams)
_MOST_BURSTS, _MOST_BURST_BYTES, _WIDEST_GM_GAP = 4095, (1 << 21) - 1, (1 << 40) - 1
_NORMAL = PaddingMode.Normal
_USE_EXT = "use data_copy_pad with DataCopyExtParams, whose fields are wider, or split the copy."
_ATOMIC_TYPES = (t.int8, t.int16, t.int32, t.float16, t.bfloat16, t.float32)


def data_copy(
    dst: Tensor,
    src: Tensor,
    count: int | DataCopyParams | None = None,
    *,
    repeat_params: DataCopyParams | None = None,
    intri_params: DataCopyParams | None = None,
) -> None:
    """Copies `count` elements, a multiple of 32 bytes, or the bursts of a DataCopyParams.

    GM to UB runs on MTE2, UB to GM on MTE3, and UB to UB on V.
    """
    params = repeat_params or intri_params or count
    local = _local_side(dst, src, "data_copy")
    if isinstance(params, DataCopyParams):
        number = whole(params.block_count, "block_count", _MOST_BURSTS)
        length = whole(params.block_len, "block_len", UINT16_MAX, fix=_USE_EXT) * BLOCK_BYTES
        src_pitch = (
            length + whole(params.src_stride, "src_stride", UINT16_MAX, fix=_USE_EXT) * BLOCK_BYTES
        )
        dst_pitch = (
            length + whole(params.dst_stride, "dst_stride", UINT16_MAX, fix=_USE_EXT) * BLOCK_BYTES
        )
    else:
        number, asked = 1, whole(params, "count") * local.dtype.bits >> 3
        src_pitch = dst_pitch = length = asked - asked % BLOCK_BYTES
        if length != asked and current().checks:
            raise KernelError(
                "alignment",
                f"data_copy is asked for {asked} bytes and moves {length}: the last "
                f"{(asked - length) * 8 // local.dtype.bits} elements would be dropped",
                rule="data_copy rounds its length down to a multiple of 32 bytes.",
                fix="use data_copy_pad, which moves any number of elements.",
            )
    if type(dst) is type(src):
        copy_blocks(dst, src, number, length, dst_pitch, src_pitch)  # type: ignore[arg-type]
        return
    far: Any = src if local is dst else dst
    if far.offset % local.dtype.storage.itemsize:
        require_element_alignment(far.array, far.offset, far.dtype)
    if local is dst:
        _issue("data_copy", dst, src, Bursts(number, length, src_pitch, dst_pitch), None)
    else:
        _issue("data_copy", dst, src, Bursts(number, length, dst_pitch, src_pitch), None)


def data_copy_pad(
    dst: Tensor,
    src: Tensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadExtParams | DataCopyPadParams | None = None,
    mode: PaddingMode = PaddingMode.Normal,
) -> None:
    """Copies bursts of any byte length between GM and UB.

    In UB each burst is rounded up to 32 bytes, unless `mode` is Compact. The padding is undefined
    unless `pad_params` supplies a value.
    """
    params, local = data_copy_params, _local_side(dst, src, "data_copy_pad")
    if type(dst) is type(src) or not isinstance(params, _BURST_PARAMS):
        raise KernelError(
            "argument", "data_copy_pad takes one GM and one UB tensor, and DataCopyExtParams"
        )
    loads, size = local is dst, local.dtype.storage.itemsize
    longest, widest, fix = _MOST_BURST_BYTES, _WIDEST_GM_GAP, ""
    if type(params) is DataCopyParams:
        longest, widest, fix = UINT16_MAX, UINT16_MAX, _USE_EXT
    number = whole(params.block_count, "block_count", _MOST_BURSTS, fix="split the copy.")
    length = whole(params.block_len, "block_len", longest, 0, fix)
    if loads:
        gm_gap = whole(params.src_stride, "src_stride", widest, -length, fix)
        ub_gap = whole(params.dst_stride, "dst_stride", UINT16_MAX)
    else:
        gm_gap = whole(params.dst_stride, "dst_stride", widest, 0, fix)
        ub_gap = whole(params.src_stride, "src_stride", UINT16_MAX)
    if length % size:
        raise KernelError(
            "alignment",
            f"block_len is {length} bytes, which is no whole number of {local.dtype} elements",
            fix="multiply the number of elements by dtype.sizeof().",
        )
    compact = mode is not _NORMAL and of_type(mode, PaddingMode, "mode") is PaddingMode.Compact
    padding = None
    covered = length
    if pad_params is not None:
        _take_pad_params(pad_params, local.dtype, loads)
    has_margins = pad_params is not None and (pad_params.left_padding or pad_params.right_padding)
    if loads and (length % BLOCK_BYTES or has_margins):
        padding = _padding(pad_params or DataCopyPadParams(), local.dtype, compact)
        covered += padding.left_bytes + padding.right_bytes
    ub_pitch = length if compact else covered + -covered % BLOCK_BYTES + ub_gap * BLOCK_BYTES
    _issue("data_copy_pad", dst, src, Bursts(number, length, length + gm_gap, ub_pitch), padding)


def _take_pad_params(params: object, dtype: DataType, loads: bool) -> None:
    """With is_pad on, a copy writes the padding register, whether or not it has room to pad."""
    if not isinstance(params, DataCopyPadExtParams | DataCopyPadParams):
        found = type(params).__name__
        raise KernelError("argument", f"pad_params must be a DataCopyPadExtParams, not {found}")
    if not loads and (params.is_pad or params.left_padding or params.right_padding):
        raise KernelError(
            "argument",
            "a copy to GM does not pad",
            fix="drop pad_params: it writes the data alone.",
        )
    if isinstance(params, DataCopyPadExtParams) and params.dtype not in (None, dtype):
        raise KernelError("argument", f"pad_params are for {params.dtype}, and this copies {dtype}")
    if not params.is_pad:
        return
    value = _known_padding(params.padding_value)
    if dtype.sizeof() == 8 and value:
        raise KernelError("argument", "padding_value must be 0 for a 64-bit type")
    if isinstance(params, DataCopyPadParams) and isinstance(value, int):
        dtype = as_dtype(t.unsigned(dtype.sizeof()))
    current().padding_register = PaddingRegister(value, dtype)


def _known_padding(value: Any) -> Any:
    if isinstance(value, UndefinedScalar):
        raise value.reaching("a padding value", here())
    return 0 if isinstance(value, Opaque) else value


def _padding(
    params: DataCopyPadExtParams | DataCopyPadParams, dtype: DataType, compact: bool
) -> Padding:
    size = dtype.sizeof()
    left_bytes = whole(params.left_padding, "left_padding", BLOCK_BYTES // size) * size
    right_bytes = whole(params.right_padding, "right_padding", BLOCK_BYTES // size) * size
    if compact:
        left_bytes = right_bytes = 0
    register = current().padding_register
    value = None
    if register is not None and (params.is_pad or left_bytes or right_bytes):
        held_as = register.dtype or dtype
        # What a value of another width leaves in the register is not documented.
        if held_as.sizeof() == size:
            with np.errstate(all="ignore"):
                value = np.array(to_element(register.value, held_as)).tobytes()
    return Padding(left_bytes, right_bytes, size, value, compact)


def _local_side(dst: Any, src: Any, call: str) -> LocalTensor:
    local, other = (dst, src) if type(dst) is LocalTensor else (src, dst)
    if type(local) is not LocalTensor or type(other) not in (GlobalTensor, LocalTensor):
        raise KernelError(
            "argument",
            f"{call} cannot copy from a {type(src).__name__} to a {type(dst).__name__}",
            fix="wrap an address in asc.GlobalTensor; data moves from GM to GM by way of UB.",
        )
    if dst.dtype is not src.dtype:
        raise KernelError(
            "argument",
            f"{call} from {src.dtype} to {dst.dtype}: a copy does not convert",
            fix="copy as it is and use asc.cast, or reinterpret_cast one side.",
        )
    return local


def _issue(name: str, dst: Any, src: Any, bursts: Bursts, padding: Padding | None) -> None:
    number, length, gm_pitch, _ = bursts
    if not (number and length):
        return
    core, loads = current(), type(dst) is LocalTensor
    local, far = (dst, src) if loads else (src, dst)
    buffer, atomic = local.live_buffer(), None if loads else core.atomic
    if atomic and atomic.dtype is t.float16:
        atomic = atomic._replace(control=core.control & control.FLOAT_KEEPS_INF)
    copy = Copy(
        MTE2 if loads else MTE3, name, here(2), far.array, far.offset, buffer, local.address,
        bursts, padding, atomic, far.bypass_reads if loads else far.bypass_writes,
    )  # fmt: skip
    if local.address % BLOCK_BYTES:
        raise KernelError(
            "alignment",
            f"byte offset {local.address - buffer.address} of {buffer.name} is not a multiple of "
            "32",
            rule="the UB side of a copy starts on the 32-byte grid; the GM side need not.",
            fix="round each row or slice in UB up to 32 bytes.",
        )
    rows, covered, pitch = padded_rows(copy)
    end = local.address + (rows - 1) * pitch + covered
    if end > local.end:
        raise _outside(name, loads, buffer.name, local.address, end, local.end, buffer.address)
    end = far.offset + (number - 1) * gm_pitch + length
    if end > far.end and (core.checks or end > far.array.size_bytes):
        raise _outside(name, not loads, f"{far.array.name} in GM", far.offset, end, far.end, 0)
    if not loads:
        far.require_writable()
        if atomic and atomic.dtype is not local.dtype:
            raise KernelError(
                "argument", f"atomics are on for {atomic.dtype}, and this copies {local.dtype}"
            )
    core.issue_work(copy)


def _outside(
    call: str, writes: bool, name: str, start: int, end: int, limit: int, base: int
) -> KernelError:
    return KernelError(
        "bounds",
        f"{call} {'writes' if writes else 'reads'} {byte_range(start - base, end - base)} of "
        f"{name}, "
        f"and the tensor has {byte_range(0, limit - base)}: it needs {end - start} bytes from "
        f"there, and has {max(0, limit - start)}",
        rule="a copy stays inside both tensors. Buffer sizes are in bytes, counts in elements.",
        fix="on the last tile, copy only what is left."
        if name.endswith(" in GM")
        else "enlarge the buffer or lower the count.",
    )


def set_pad_value(padding_value: Any, pos: Any = None) -> None:
    """Sets the padding register, which fills the left and right padding when is_pad is off.

    Every copy with is_pad on overwrites it.
    """
    current().padding_register = PaddingRegister(_known_padding(padding_value), None)


def _set_atomic(operation: str, dtype: DataType) -> None:
    require_dtype(f"atomic {operation}", as_dtype(dtype), _ATOMIC_TYPES)
    current().atomic = Atomic(operation, as_dtype(dtype))


def set_atomic_add(dtype: DataType = t.float32) -> None:
    """Until set_atomic_none, copies to GM add to what is there, in the order of the cores."""
    _set_atomic("add", dtype)


def set_atomic_max(dtype: DataType = t.float32) -> None:
    """Until set_atomic_none, copies to GM keep the larger value."""
    _set_atomic("max", dtype)


def set_atomic_min(dtype: DataType = t.float32) -> None:
    """Until set_atomic_none, copies to GM keep the smaller value."""
    _set_atomic("min", dtype)


def set_atomic_type(dtype: DataType) -> None:
    """Changes the type of the atomic operation that is on."""
    atomic = current().atomic
    if atomic is None:
        raise KernelError(
            "argument",
            "set_atomic_type with no atomic operation on is not modelled",
            fix="give the type to set_atomic_add, set_atomic_max or set_atomic_min.",
        )
    _set_atomic(atomic.operation, dtype)


def set_atomic_none() -> None:
    """Copies to GM overwrite again."""
    current().atomic = None


disable_dma_atomic = set_atomic_none


def init_global_memory(gm_workspace: GlobalTensor, size: int, value: Any) -> None:
    """Fills `size` elements of GM with `value`, through the library's own part of UB.

    It ends with a barrier on MTE3 alone: a load of those elements needs a flag, or sync_all.
    """
    core, site, dtype = current(), here(), gm_workspace.dtype
    scratch = reserved_tensor("fill", dtype)
    core.order(MTE3, V, "init_global_memory", site)
    duplicate(scratch, value, scratch.get_size())
    core.order(V, MTE3, "init_global_memory", site)
    for start in range(0, whole(size, "size"), scratch.get_size()):
        length = min(size - start, scratch.get_size()) * dtype.sizeof()
        data_copy_pad(gm_workspace[start:], scratch, DataCopyExtParams(1, length))
    core.issue(Barrier(MTE3, "init_global_memory", site))
