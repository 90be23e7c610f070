"""The record in which the host tells a Matmul how to cut its work."""

from ascendsim import asc


class TCubeTiling(asc.Struct):
    """A Matmul's shapes: of the whole, of one core's share, and of one Mmad, which is the base.

    A step is the base blocks in one buffer of L1, a depth those in all of them, and a db the
    number of buffers. There, 0 is read as 1. The fields from `share_mode` on have no effect.
    """

    used_core_num = asc.Field(asc.int32)
    m = asc.Field(asc.int32)
    n = asc.Field(asc.int32)
    k_a = asc.Field(asc.int32)
    k_b = asc.Field(asc.int32)
    single_core_m = asc.Field(asc.int32)
    single_core_n = asc.Field(asc.int32)
    single_core_k = asc.Field(asc.int32)
    base_m = asc.Field(asc.int32)
    base_n = asc.Field(asc.int32)
    base_k = asc.Field(asc.int32)
    is_bias = asc.Field(asc.int32)
    iterate_order = asc.Field(asc.int32)
    step_m = asc.Field(asc.int32)
    step_n = asc.Field(asc.int32)
    step_k_a = asc.Field(asc.int32)
    step_k_b = asc.Field(asc.int32)
    depth_a1 = asc.Field(asc.int32)
    depth_b1 = asc.Field(asc.int32)
    db_l0a = asc.Field(asc.int32)
    db_l0b = asc.Field(asc.int32)
    db_l0c = asc.Field(asc.int32)
    share_mode = asc.Field(asc.int32)
    share_l1_size = asc.Field(asc.int32)
    share_l0c_size = asc.Field(asc.int32)
    share_ub_size = asc.Field(asc.int32)
    trans_length = asc.Field(asc.int32)
    batch_m = asc.Field(asc.int32)
    batch_n = asc.Field(asc.int32)
    single_batch_m = asc.Field(asc.int32)
    single_batch_n = asc.Field(asc.int32)
    batch_num = asc.Field(asc.int32)
    depth_a_l1_cache_ub = asc.Field(asc.int32)
    depth_b_l1_cache_ub = asc.Field(asc.int32)
    a_layout_info_b = asc.Field(asc.int32)
    a_layout_info_s = asc.Field(asc.int32)
    a_layout_info_n = asc.Field(asc.int32)
    a_layout_info_g = asc.Field(asc.int32)
    a_layout_info_d = asc.Field(asc.int32)
    b_layout_info_b = asc.Field(asc.int32)
    b_layout_info_s = asc.Field(asc.int32)
    b_layout_info_n = asc.Field(asc.int32)
    b_layout_info_g = asc.Field(asc.int32)
    b_layout_info_d = asc.Field(asc.int32)
    c_layout_info_b = asc.Field(asc.int32)
    c_layout_info_s1 = asc.Field(asc.int32)
    c_layout_info_n = asc.Field(asc.int32)
    c_layout_info_g = asc.Field(asc.int32)
    c_layout_info_s2 = asc.Field(asc.int32)
