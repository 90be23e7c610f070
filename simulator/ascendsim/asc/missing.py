"""What to say about a name that the DSL lacks."""

import difflib
import re
from collections.abc import Iterable

_NOT_MODELLED = {
    "embeds C++, which a Python simulator cannot run": "inline",
    "belongs to the high-level library; see asc.adv in docs/library.md": (
        "layer_norm normalize welford_update welford_finalize softmax rms_norm sigmoid tanh "
        "log power sign broadcast SoftmaxMode"
    ),
    "serves convolutions and images, which are not modelled": (
        "AippChannelPaddingParams AippColorSpaceConvParams AippDataTypeConvParams AippInputFormat "
        "AippPaddingParams AippParams AippSingleLineParams AippSwapParams LoadData3DParamsV1 "
        "LoadData3DParamsV2 LoadData3DParamsV2Pro LoadDataRepeatParam LoadImageToLocalParams "
        "load_image_to_local pad_t set_aipp_functions set_load_data_boundary "
        "set_load_data_padding_value set_load_data_repeat"
    ),
    "is for sparse operands, which the 950 does not have": "load_data_with_sparse mmad_with_sparse",
    "is not modelled; fixpipe takes a result out of L0C in any layout": (
        "BlockMode DataCopyEnhancedParams DeqScale Nz2NdParamsFull"
    ),
    "keeps a comparison in a hidden register; give compare a dst, and pass that to select": (
        "get_cmp_mask set_cmp_mask"
    ),
    "is not modelled; use sync_all, or a cross-core flag": (
        "ib_set ib_wait notify_next_block wait_pre_block"
    ),
    "is not modelled; asc.gather and reg.gather can rearrange data": "gatherb GatherRepeatParams",
    "is for earlier chips; sort with sort32 and mrg_sort": (
        "mrg_sort4 rp_sort16 proposal_concat proposal_extract"
    ),
    "is not modelled; gather_mask returns the count": "get_gather_mask_remain_count",
    "is not modelled; use the plain operation and then asc.cast": "add_deq_relu cast_deq VdeqInfo",
    "would make values depend on time; read the Profile": (
        "get_system_cycle get_program_counter metrics_prof_start metrics_prof_stop print_time_stamp"
    ),
    "belongs to the runtime, which is not modelled; pass a workspace as an array": (
        "get_sys_workspace set_sys_workspace get_hccl_context set_hccl_context get_arch_version"
    ),
    "is not modelled; use set_atomic_add, set_atomic_max or set_atomic_min with a copy": (
        "AtomicDtype AtomicOp get_store_atomic_config set_store_atomic_config"
    ),
    "fetches ahead into a cache, which is not modelled; drop the call": (
        "data_cache_preload icache_preload get_icache_preload_status"
    ),
    "is a debugging aid of the device; the checks and dump_tensor stand in for it": (
        "CheckLocalMemoryIAParam check_local_memory_ia dump_acc_chk_point"
    ),
    "counts bits on the scalar unit; use Python's int.bit_count and int.bit_length": (
        "count_bits_cnt_same_as_sign_bit scalar_count_leading_zero scalar_get_count_of_value "
        "scalar_get_sff_value"
    ),
    "serves pyasc's compiler; here a kernel is plain Python": "void",
    "is for pyasc programs, which get it from `import asc`": "number",
}
_REASONS = {name: reason for reason, names in _NOT_MODELLED.items() for name in names.split()}
_RENAMED = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "bitwise_not"}
_RENAMED["float8_e8m0fnuz"] = "float8_e8m0"


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def lacking(module: str, name: str, offered: Iterable[str]) -> AttributeError:
    snake = snake_case(name).replace("un_", "un").rstrip("_")
    if reason := _REASONS.get(name) or _REASONS.get(snake):
        return AttributeError(f"ascendsim does not offer {module}.{name}: it {reason}.")
    close = difflib.get_close_matches(_RENAMED.get(snake, snake), list(offered), 1, 0.75)
    hint = f" Did you mean {module}.{close[0]}?" if close else ""
    return AttributeError(f"ascendsim has no {module}.{name}; docs/api.md lists what it has.{hint}")
