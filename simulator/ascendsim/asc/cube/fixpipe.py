"""The calls that take a result out of L0C, on FIX."""

from typing import Any, TypeVar

import numpy as np

from ascendsim.asc.arguments import flag, of_type, whole
from ascendsim.asc.atomics import atomic_for
from ascendsim.asc.bursts import issue_with_gm
from ascendsim.asc.cube.drain import Drain, Far, Request, drain
from ascendsim.asc.cube.operands import Local, LocalKey, key_of, units_between
from ascendsim.asc.cube.params import (
    CO2Layout,
    DataCopyCO12DstParams,
    FixpipeConfig,
    FixpipeParamsArch3510,
    FixpipeParamsV220,
    Nz2DnParams,
)
from ascendsim.asc.tensors import GlobalTensor, LocalTensor, require_element_alignment
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import Core, current
from ascendsim_isa.cube.quant import CONVERSIONS, QuantModes, Scaling
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import Reason, Signal, UnitFlags
from ascendsim_isa.machine import FIX, FIXPIPE_BUFFER, GM, L0C, ROUTES, UB
from ascendsim_isa.source import Site, here

T = TypeVar("T")

_WORD_LIMIT = 1 << 64


def fixpipe(
    dst: GlobalTensor | LocalTensor, src: LocalTensor, *rest: object, **named: object
) -> None:
    """`(dst, src, [cbuf_workspace,] params, config=FixpipeConfig.cfg_row_major)`.

    Takes a result from L0C to GM, L1 or UB, and converts it as `params.quant_pre` says. The modes
    that begin with V take `cbuf_workspace`: a packed word for each column, in L1.
    """
    core = current()
    table, params, config = _arguments(list(rest), named)
    request = _request(params, config)
    word = _word(params.deq_scalar, request.mode)
    if word is None:
        _warn_if_ignored(params.deq_scalar, request.mode)
    table_key = None if table is None else key_of(table, "cbuf_workspace")
    _issue(core, "fixpipe", request, dst, src, word, table_key, has_barrier=True)


def _arguments(
    rest: list[Any], named: dict[str, Any]
) -> tuple[LocalTensor | None, FixpipeParamsArch3510 | FixpipeParamsV220, FixpipeConfig]:
    table = named.pop("cbuf_workspace", None)
    if rest and (rest[0] is None or isinstance(rest[0], LocalTensor | GlobalTensor)):
        table = rest.pop(0)
    params = rest.pop(0) if rest else named.pop("params", None)
    config = rest.pop(0) if rest else named.pop("config", FixpipeConfig.cfg_row_major)
    if rest or named or not isinstance(params, FixpipeParamsArch3510 | FixpipeParamsV220):
        raise KernelError(
            "argument",
            "fixpipe takes (dst, src, [cbuf_workspace,] FixpipeParamsArch3510 or "
            "FixpipeParamsV220, [config])",
        )
    return table, params, of_type(config, FixpipeConfig, "config")


def _request(params: FixpipeParamsArch3510 | FixpipeParamsV220, config: FixpipeConfig) -> Request:
    layout = of_type(config.layout, CO2Layout, "the layout of a FixpipeConfig")
    matrices: tuple[int, ...]  # Their number, their two strides, and perhaps a step between rows.
    if isinstance(params, FixpipeParamsV220):
        matrices = (params.nd_num, params.src_nd_stride, params.dst_nd_stride)
        dual = 0
        sub_block = 0
        by_column = False
    else:
        matrices = tuple(vars(params.params).values())
        dual = params.dual_dst_ctl
        sub_block = params.sub_block_id
        by_column = type(params.params) is Nz2DnParams
    if layout is CO2Layout.NZ:
        matrices = (1, 0, 0)
    elif by_column != (layout is CO2Layout.COLUMN_MAJOR):
        raise KernelError(
            "argument",
            f"the parameters of this fixpipe are not those of a {layout.name} result",
            rule="in FixpipeParamsArch3510, `params` is an Nz2NdParams for ROW_MAJOR, and an "
            "Nz2DnParams for COLUMN_MAJOR.",
        )
    count, src_matrix_stride, dst_matrix_stride = matrices[:3]
    row_step = matrices[3] if layout is CO2Layout.COLUMN_MAJOR else 1
    # By place, which is quicker than by name: this runs for every call.
    return Request(
        layout,
        params.n_size,
        params.m_size,
        params.src_stride,
        params.dst_stride,
        params.quant_pre,
        params.relu_en,
        params.unit_flag,
        params.is_channel_split,
        count,
        src_matrix_stride,
        dst_matrix_stride,
        row_step,
        dual,
        sub_block,
        flag(config.is_to_ub, "is_to_ub"),
    )


def _word(value: object, mode: QuantModes) -> int | None:
    """None if the mode takes no word, or if a run without values cannot know it."""
    if mode not in CONVERSIONS or CONVERSIONS[mode].scaling is not Scaling.PER_TENSOR:
        return None
    if isinstance(value, UndefinedScalar):
        raise value.reaching("a quant word", here())
    if isinstance(value, Opaque):
        return None
    if not isinstance(value, int | np.integer) or isinstance(value, bool):
        raise KernelError(
            "argument",
            f"the quant word is {value!r}, and {mode.name} takes a packed word of 64 bits",
            rule="bits 31 to 13 hold the top of a float32 scale, 45 to 37 an offset, and 46 says "
            "whether an 8-bit result is signed.",
            fix="pack the scale with trans_quant_param, and pass the uint64 that it gives.",
        )
    return whole(value, "the quant word", _WORD_LIMIT - 1, -_WORD_LIMIT // 2) % _WORD_LIMIT


def _warn_if_ignored(value: object, mode: QuantModes) -> None:
    """Kernels often pass a word in every mode. A float is meant to act."""
    scales_nothing = mode in CONVERSIONS and CONVERSIONS[mode].scaling is Scaling.NONE
    if scales_nothing and isinstance(value, float | np.floating) and value != 0:
        current().launch.warn(
            f"deq_scalar is ignored, because {mode.name} does not scale. To scale, choose a mode "
            "that does, and give it a word from trans_quant_param.",
            here(),
        )


def _issue(
    core: Core,
    name: str,
    request: Request,
    dst: GlobalTensor | LocalTensor,
    src: LocalTensor,
    word: int | None,
    table: LocalKey | None,
    has_barrier: bool,
) -> None:
    site = here(3)
    destination: Far | LocalKey
    if isinstance(dst, GlobalTensor):
        is_on_the_cube = FIX in core.seat.pipes
        atomic = atomic_for(core, dst.dtype) if core.atomic and is_on_the_cube else None
        destination = Far(dst.array, dst.dtype, dst.bypass_writes, atomic)
    else:
        destination = key_of(dst, "dst")
    made: Drain | None = core.interned[
        drain, name, site, core.control, request, destination, key_of(src, "src"), word, table
    ]
    if made is None:
        return
    core.issue_work(made.word_copy, None)
    if has_barrier:
        core.barrier(FIX, name, site)
    if made.wait:
        core.issue(made.wait)
    if isinstance(dst, GlobalTensor):
        assert made.fixpipe.gm is not None
        _require_aligned_in_gm(dst, request.format)
        issue_with_gm(core, (made.fixpipe, made.fixpipe.gm.reach_bytes), dst)
    else:
        core.issue_work(made.fixpipe, None)
    if made.signal:
        core.issue(made.signal)


def _require_aligned_in_gm(dst: GlobalTensor, layout: CO2Layout) -> None:
    require_element_alignment(dst.array, dst.offset, dst.dtype)
    if layout is not CO2Layout.ROW_MAJOR and dst.offset % BLOCK_BYTES:
        raise KernelError(
            "alignment",
            f"a {layout.name} result starts at byte {dst.offset} of {dst.array.name}, which is no "
            "multiple of 32",
            rule="only a ROW_MAJOR result may start anywhere in GM.",
        )


def copy_out_of_l0c(
    dst: GlobalTensor | LocalTensor, src: LocalTensor, params: DataCopyCO12DstParams
) -> None:
    """The same instruction as fixpipe's, with no barrier before it."""
    core = current()
    if core.pipe_of(ROUTES[L0C, GM], "data_copy from L0C") is None:
        return
    registers = core.cube
    mode = params.quant_pre
    scaling = CONVERSIONS[mode].scaling if mode in CONVERSIONS else Scaling.NONE
    matrices = (1, 0, 0)
    if params.nz2nd_en:
        matrices = _register(registers.nz2nd, "nz2nd_en", "set_fixpipe_nz2nd_flag")
    word = None
    table = None
    if scaling is Scaling.PER_TENSOR:
        held = _register(registers.quant_word, mode.name, "set_fix_pipe_pre_quant_flag")
        word = _word(held, mode)
    if scaling is Scaling.PER_CHANNEL:
        table = _register(registers.quant_table, mode.name, "set_fix_pipe_config")
    layout = CO2Layout.ROW_MAJOR if params.nz2nd_en else CO2Layout.NZ
    relu = whole(params.relu_pre, "relu_pre", 1, fix="the 950 has only the plain ReLU.") == 1
    count, src_matrix_stride, dst_matrix_stride = matrices
    request = Request(
        format=layout,
        n_size=params.n_size,
        m_size=params.m_size,
        src_stride=params.src_stride,
        dst_stride=params.dst_stride,
        mode=mode,
        relu=relu,
        unit_flag=params.unit_flag,
        is_channel_split=params.channel_split,
        matrices=count,
        src_matrix_stride=src_matrix_stride,
        dst_matrix_stride=dst_matrix_stride,
        is_to_ub=isinstance(dst, LocalTensor) and dst.buffer.memory is UB,
    )
    _issue(core, "data_copy", request, dst, src, word, table, has_barrier=False)


def _register(value: T | None, use: str, setter: str) -> T:
    if value is None:
        raise KernelError(
            "undefined",
            f"{use} reads a register that this kernel has not set",
            fix=f"call {setter} first, or use asc.fixpipe, which sets its registers itself.",
        )
    return value


def set_fix_pipe_pre_quant_flag(config: object) -> None:
    """Sets the packed word for a data_copy out of L0C that scales all columns alike."""
    _word(config, QuantModes.DEQF16)
    current().cube.quant_word = config


def set_fixpipe_nz2nd_flag(nd_num: int, src_nd_stride: int, dst_nd_stride: int) -> None:
    """Sets what Nz2NdParams holds, for a row-major data_copy out of L0C."""
    count = whole(nd_num, "nd_num")
    source_stride = whole(src_nd_stride, "src_nd_stride")
    target_stride = whole(dst_nd_stride, "dst_nd_stride")
    current().cube.nz2nd = (count, source_stride, target_stride)


def set_fix_pipe_config(pre_tensor: LocalTensor, is_unit_flag: bool = False) -> None:
    """Points a data_copy out of L0C at its words in the fixpipe buffer.

    With `is_unit_flag`, it also marks all of L0C as empty.
    """
    core = current()
    key = key_of(pre_tensor, "pre_tensor")
    Local(*key).require_in("set_fix_pipe_config", "the tensor", FIXPIPE_BUFFER)
    core.cube.quant_table = key
    if flag(is_unit_flag, "is_unit_flag"):
        signal = core.interned[_empty_all_units, here()]
        if signal:
            core.issue(signal)


def _empty_all_units(site: Site) -> Signal | None:
    core = current()
    name = "set_fix_pipe_config"
    pipe = core.pipe_of(ROUTES[L0C, GM], name)
    if pipe is None:
        return None
    units = units_between(core.ranges[L0C].start, core.ranges[L0C].stop)
    return Signal(pipe, name, site, Reason.UNIT_FLAG, None, UnitFlags(units, False, None))
