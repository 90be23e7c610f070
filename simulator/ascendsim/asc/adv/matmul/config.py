"""What is fixed when a Matmul is made: the types of its matrices, and its switches."""

from dataclasses import KW_ONLY, dataclass, replace

from ascendsim import asc


@dataclass(frozen=True)
class MatmulType:
    """Where a matrix lies, and its type. With `is_trans`, it may be given transposed."""

    position: asc.TPosition
    format: asc.CubeFormat
    dtype: asc.DataType
    is_trans: bool = False
    layout: asc.LayoutMode = asc.LayoutMode.NONE


@dataclass(frozen=True)
class MatmulConfig:
    """The vendor's switches. Most pick among its schedules, and have no effect here.

    A `basic_` or `single_core_` size stands in for the tiling's, where that is 0.
    """

    do_norm: bool = True
    do_basic_block: bool = False
    do_multi_data_load: bool = False
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0
    _: KW_ONLY
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    is_bias_batch: bool = True
    # These change what is computed or where it goes, and are refused.
    intra_block_part_sum: bool = False
    is_partial_output: bool = False
    enable_mix_dual_master: bool = False
    is_enable_channel_split: bool = False
    schedule_type: asc.ScheduleType = asc.ScheduleType.INNER_PRODUCT
    batch_out_mode: int = 0
    # With one of these off, the call that it names is refused.
    enable_get_tensor_c: bool = True
    enable_set_org_shape: bool = True
    enable_set_bias: bool = True
    enable_set_tail: bool = True
    enable_quant_vector: bool = True
    # These have no effect.
    intrinsics_check: bool = False
    is_n_batch: bool = False
    en_vec_nd2nz: bool = False
    do_special_basic_block: bool = False
    do_mte2_preload: int = 0
    step_m: int = 0
    step_n: int = 0
    base_mn: int = 0
    single_core_mn: int = 0
    en_unit_flag: bool = True
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False
    do_ib_share_norm: bool = False
    do_special_mdl: bool = False
    enable_init: bool = True
    batch_mode: asc.BatchMode = asc.BatchMode.BATCH_LESS_THAN_L1
    enable_end: bool = True
    enable_set_define_data: bool = True
    iterate_mode: asc.IterateMode = asc.IterateMode.ITERATE_MODE_DEFAULT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    enable_l1_cache_ub: bool = False
    iterate_order: asc.IterateOrder = asc.IterateOrder.UNDEF
    enable_double_cache: bool = False
    enable_static_pad_zeros: bool = False
    is_a2b2_shared: bool = False
    enable_kdim_reorder_load: bool = False
    is_co1_shared: bool = False
    shared_co1_buffer_size: int = 64 * 1024


REFUSED_SWITCHES = (
    "intra_block_part_sum",
    "is_partial_output",
    "enable_mix_dual_master",
    "is_enable_channel_split",
    "schedule_type",
    "batch_out_mode",
)


def get_normal_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: asc.BatchMode = asc.BatchMode.BATCH_LESS_THAN_L1,
    is_msg_reuse: bool = True,
    iterate_order: asc.IterateOrder = asc.IterateOrder.ORDER_M,
    schedule_type: asc.ScheduleType = asc.ScheduleType.INNER_PRODUCT,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """The vendor's default template."""
    return MatmulConfig(
        intrinsics_check=intrinsics_limit,
        is_n_batch=batch_loop,
        en_vec_nd2nz=is_vec_nd2_nz,
        batch_mode=bmm_mode,
        enable_reuse=is_msg_reuse,
        iterate_order=iterate_order,
        schedule_type=schedule_type,
        en_unit_flag=en_unit_flag,
    )


def get_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_preload: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
    en_unit_flag: bool = False,
    is_msg_reuse: bool = True,
    enable_ub_reuse: bool = True,
    enable_l1_cache_ub: bool = False,
    enable_mix_dual_master: bool = False,
    enable_kdim_reorder_load: bool = False,
) -> MatmulConfig:
    """The template that copies several base blocks to L1 at once. Here the tiling decides that."""
    return replace(
        get_normal_config(intrinsics_limit, batch_loop, is_vec_nd2_nz, is_msg_reuse=is_msg_reuse),
        do_norm=False,
        do_multi_data_load=True,
        do_mte2_preload=do_mte2_preload,
        is_per_tensor=is_per_tensor,
        has_anti_quant_offset=has_anti_quant_offset,
        en_unit_flag=en_unit_flag,
        enable_ub_reuse=enable_ub_reuse,
        enable_l1_cache_ub=enable_l1_cache_ub,
        enable_mix_dual_master=enable_mix_dual_master,
        enable_kdim_reorder_load=enable_kdim_reorder_load,
    )


def get_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: asc.BatchMode = asc.BatchMode.BATCH_LESS_THAN_L1,
) -> MatmulConfig:
    """The template for a base block that is known beforehand."""
    return replace(
        get_normal_config(intrinsics_limit, batch_loop, bmm_mode=bmm_mode),
        do_norm=False,
        do_basic_block=True,
        basic_m=basic_m,
        basic_n=basic_n,
        basic_k=basic_k,
    )
