"""What to say about a name that the DSL lacks."""

import difflib
import re
from collections.abc import Iterable

_NOT_MODELLED = {
    "needs a compiler that places buffers and syncs; use a TPipe": "LocalTensorAuto",
    "embeds C++, which a Python simulator cannot run": "inline",
    "belongs to the high-level library; write it with the basic calls": (
        "adv layer_norm normalize welford_update welford_finalize softmax rms_norm sigmoid tanh "
        "log power sign broadcast"
    ),
    "belongs to the cube unit": (
        "mmad fixpipe load_data load_data_with_transpose init_const_value MmadParams Nd2NzParams "
        "FixpipeParamsV220 LoadData2DParams"
    ),
    "keeps the mask in a hidden register; pass mask= to each call": (
        "set_vector_mask set_mask_count set_mask_norm reset_mask MaskMode get_cmp_mask set_cmp_mask"
    ),
    "is not modelled; use sync_all": (
        "cross_core_set_flag cross_core_wait_flag ib_set ib_wait notify_next_block wait_pre_block"
    ),
    "is not modelled; use a TPipe with queues or flags": "Mutex TBufPool LocalMemAllocator",
    "is not modelled; loop over data_copy_pad": (
        "set_loop_mode_para reset_loop_mode_para NdDmaParams SliceInfo ListTensorDesc TensorDesc"
    ),
    "is not modelled; asc.gather and reg.gather can rearrange data": (
        "sort sort32 mrg_sort mrg_sort4 rp_sort16 transpose trans_data_to_5hd gather_mask gatherb "
        "copy interleave de_interleave"
    ),
    "is not modelled; use the plain operation and then asc.cast": (
        "add_relu_cast sub_relu_cast mul_cast add_deq_relu cast_deq"
    ),
    "would make values depend on time; read the Profile": "get_system_cycle",
}
_REASONS = {name: reason for reason, names in _NOT_MODELLED.items() for name in names.split()}
_RENAMED = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "bitwise_not"}


def lacking(module: str, name: str, offered: Iterable[str]) -> AttributeError:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().replace("un_", "un").rstrip("_")
    if reason := _REASONS.get(name) or _REASONS.get(snake):
        return AttributeError(f"ascendsim does not offer {module}.{name}: it {reason}.")
    close = difflib.get_close_matches(_RENAMED.get(snake, snake), list(offered), 1, 0.75)
    hint = f" Did you mean {module}.{close[0]}?" if close else ""
    return AttributeError(f"ascendsim has no {module}.{name}; docs/api.md lists what it has.{hint}")
