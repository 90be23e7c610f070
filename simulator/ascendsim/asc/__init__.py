"""The kernel language, spelled as Huawei's pyasc. `asc.reg` is the register level."""

import builtins
import importlib
from typing import TYPE_CHECKING

from ascendsim.asc import reg
from ascendsim.asc.atomics import (
    disable_dma_atomic,
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
)
from ascendsim.asc.calls.convert import cast, exp_sub, set_deq_scale, truncate
from ascendsim.asc.calls.elementwise import *
from ascendsim.asc.calls.indexed import gather, scatter
from ascendsim.asc.calls.masks import compare, compare_scalar, select
from ascendsim.asc.calls.moves import brcb, create_vec_index, duplicate
from ascendsim.asc.calls.reductions import reduce_max, reduce_min, reduce_sum
from ascendsim.asc.calls.repeat_reductions import (
    block_reduce_max,
    block_reduce_min,
    block_reduce_sum,
    pair_reduce_sum,
    repeat_reduce_sum,
    whole_reduce_max,
    whole_reduce_min,
    whole_reduce_sum,
)
from ascendsim.asc.copies import data_copy, data_copy_pad, init_global_memory
from ascendsim.asc.cross_core import cross_core_set_flag, cross_core_wait_flag, sync_all
from ascendsim.asc.cube.copies import data_copy_l1_to_ub
from ascendsim.asc.cube.fills import fill, init_const_value
from ascendsim.asc.cube.fixpipe import (
    fixpipe,
    set_fix_pipe_config,
    set_fix_pipe_pre_quant_flag,
    set_fixpipe_nz2nd_flag,
)
from ascendsim.asc.cube.loads import load_data, load_data_with_transpose
from ascendsim.asc.cube.multiply import (
    mmad,
    mmad_mx,
    set_hf32_mode,
    set_hf32_trans_mode,
    set_mm_column_major,
    set_mm_layout_transform,
    set_mm_row_major,
)
from ascendsim.asc.cube.params import (
    CO2Layout,
    DataCopyCO12DstParams,
    Dn2NzParams,
    FixpipeConfig,
    FixpipeParamsArch3510,
    FixpipeParamsV220,
    InitConstValueParams,
    LoadData2DMxParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData2dTransposeParamsV2,
    MmadParams,
    Nd2NzParams,
    Nz2DnParams,
    Nz2NdParams,
)
from ascendsim.asc.debug import dump_tensor, printf, static_assert, trap
from ascendsim.asc.enums import (
    CacheLine,
    CacheMode,
    CacheRwMode,
    DcciDst,
    HardEvent,
    KernelType,
    PaddingMode,
    PipeID,
    ReduceOrder,
    SelMode,
    TPosition,
)
from ascendsim.asc.hidden_mask import (
    MASK_PLACEHOLDER,
    MaskMode,
    reset_mask,
    set_mask_count,
    set_mask_norm,
    set_vector_mask,
)
from ascendsim.asc.kernel import Kernel, jit
from ascendsim.asc.missing import lacking
from ascendsim.asc.mutex import Mutex, alloc_mutex_id, release_mutex_id
from ascendsim.asc.padding import set_pad_value
from ascendsim.asc.params import (
    BinaryRepeatParams,
    BrcbRepeatParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    UnaryRepeatParams,
)
from ascendsim.asc.pipe import TPipe, get_tpipe_ptr
from ascendsim.asc.properties import TOTAL_L0C_SIZE, TOTAL_L1_SIZE
from ascendsim.asc.properties import constant as property
from ascendsim.asc.queues import TQue, TQueBind
from ascendsim.asc.reg.function import vf
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.scratch import TBuf
from ascendsim.asc.shapes import DataFormat, ShapeInfo, get_shape_size
from ascendsim.asc.structs import ConstExpr, Field, Struct, StructField
from ascendsim.asc.sync import (
    data_cache_clean_and_invalid,
    pipe_barrier,
    set_flag,
    wait_flag,
)
from ascendsim.asc.system import (
    align_up,
    ascend_is_aic,
    ascend_is_aiv,
    ceildiv,
    get_block_idx,
    get_block_num,
    get_ctrl_spr,
    get_data_block_size_in_bytes,
    get_spr,
    get_sub_block_idx,
    get_sub_block_num,
    get_task_ratio,
    get_task_ration,
    get_user_workspace,
    init_soc_state,
    scalar_cast,
    set_ctrl_spr,
)
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from ascendsim_isa.cube.quant import QuantModes
from ascendsim_isa.formats.dtypes import BLOCK_BYTES as _BLOCK_BYTES
from ascendsim_isa.formats.dtypes import (
    DataType,
    bfloat16,
    float4_e1m2,
    float4_e2m1,
    float8_e4m3fn,
    float8_e5m2,
    float8_e8m0,
    float16,
    float32,
    float64,
    hifloat8,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ascendsim_isa.formats.rounding import RoundMode
from ascendsim_isa.source import helper
from ascendsim_isa.vector.ops import CMPMODE

range = hardware_range
static_range = builtins.range
half = float16
float_ = float32
double = float64
int_ = int32
ONE_BLK_SIZE = _BLOCK_BYTES
DEFAULT_C0_SIZE = _BLOCK_BYTES

# The rarer calls are imported on first use, so that they do not slow `import ascendsim`.
_ON_FIRST_USE = {
    "pools": ("TBufPool",),
    "matmul_enums": (
        "BatchMode",
        "CubeFormat",
        "IterateMode",
        "IterateOrder",
        "LayoutMode",
        "MatmulConfigMode",
        "ScheduleType",
    ),
    "auto_tensors": ("LocalTensorAuto",),
    "stack": ("pop_stack_buffer",),
    "loop_mode": ("DataCopyMVType", "LoopModeParams", "reset_loop_mode_para", "set_loop_mode_para"),
    "nd_copies": (
        "MultiCopyConfig",
        "MultiCopyLoopInfo",
        "MultiCopyParams",
        "NdDmaConfig",
        "NdDmaLoopInfo",
        "NdDmaParams",
        "nd_dma_dci",
    ),
    "scalar_atomics": (
        "MemDsbT",
        "atomic_add",
        "atomic_cas",
        "atomic_exch",
        "atomic_max",
        "atomic_min",
        "data_sync_barrier",
    ),
    "slices": ("SliceInfo",),
    "tensor_lists": ("ListTensorDesc", "TensorDesc"),
    "calls.bilinear": ("bilinear_interpolation",),
    "calls.blocks": ("GatherRepeatParams", "gatherb"),
    "calls.compaction": ("GatherMaskMode", "GatherMaskParams", "gather_mask"),
    "calls.fused_casts": ("add_relu_cast", "mul_cast", "muls_cast", "sub_relu_cast"),
    "calls.sorting": (
        "MrgSort4Info",
        "MrgSortSrcList",
        "get_mrg_sort_result",
        "get_sort_len",
        "get_sort_offset",
        "mrg_sort",
        "sort",
        "sort32",
    ),
    "calls.transposes": ("TransposeParamsExt", "TransposeType", "transpose"),
    "calls.block_transposes": ("TransDataTo5HDParams", "trans_data_to_5hd"),
    "calls.weaving": ("CopyRepeatParams", "copy", "de_interleave", "interleave", "mull"),
    "static_memory": ("Hardware", "LocalMemAllocator"),
    "scalar_arrays": ("array",),
}

if TYPE_CHECKING:
    from ascendsim.asc import adv
    from ascendsim.asc.auto_tensors import LocalTensorAuto
    from ascendsim.asc.calls.bilinear import bilinear_interpolation
    from ascendsim.asc.calls.block_transposes import TransDataTo5HDParams, trans_data_to_5hd
    from ascendsim.asc.calls.blocks import GatherRepeatParams, gatherb
    from ascendsim.asc.calls.compaction import GatherMaskMode, GatherMaskParams, gather_mask
    from ascendsim.asc.calls.fused_casts import add_relu_cast, mul_cast, muls_cast, sub_relu_cast
    from ascendsim.asc.calls.sorting import (
        MrgSort4Info,
        MrgSortSrcList,
        get_mrg_sort_result,
        get_sort_len,
        get_sort_offset,
        mrg_sort,
        sort,
        sort32,
    )
    from ascendsim.asc.calls.transposes import TransposeParamsExt, TransposeType, transpose
    from ascendsim.asc.calls.weaving import CopyRepeatParams, copy, de_interleave, interleave, mull
    from ascendsim.asc.loop_mode import (
        DataCopyMVType,
        LoopModeParams,
        reset_loop_mode_para,
        set_loop_mode_para,
    )
    from ascendsim.asc.matmul_enums import (
        BatchMode,
        CubeFormat,
        IterateMode,
        IterateOrder,
        LayoutMode,
        MatmulConfigMode,
        ScheduleType,
    )
    from ascendsim.asc.nd_copies import (
        MultiCopyConfig,
        MultiCopyLoopInfo,
        MultiCopyParams,
        NdDmaConfig,
        NdDmaLoopInfo,
        NdDmaParams,
        nd_dma_dci,
    )
    from ascendsim.asc.pools import TBufPool
    from ascendsim.asc.scalar_arrays import array
    from ascendsim.asc.scalar_atomics import (
        MemDsbT,
        atomic_add,
        atomic_cas,
        atomic_exch,
        atomic_max,
        atomic_min,
        data_sync_barrier,
    )
    from ascendsim.asc.slices import SliceInfo
    from ascendsim.asc.stack import pop_stack_buffer
    from ascendsim.asc.static_memory import Hardware, LocalMemAllocator
    from ascendsim.asc.tensor_lists import ListTensorDesc, TensorDesc
else:

    def __dir__():
        not_yet_imported = [name for names in _ON_FIRST_USE.values() for name in names]
        return [*globals(), *not_yet_imported]

    def __getattr__(name):
        if name in ("adv", "lib"):  # These packages are imported on first use too.
            return importlib.import_module(f"{__name__}.{name}")
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                imported = importlib.import_module(f"{__name__}.{module}")
                globals()[name] = getattr(imported, name)
                return globals()[name]
        raise lacking("asc", name)
