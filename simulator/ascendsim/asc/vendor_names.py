"""The vendor's names that the DSL lacks, or has under another name."""

# By the reason, which completes "it ...".
NOT_MODELLED = {
    "embeds C++, which a Python simulator cannot run": "inline",
    "is built in the vendor's library by steps that are not known to us": (
        "acosh asinh atan atanh cosh digamma erfc lgamma sinh tan softmax_flash_v2 "
        "SoftMaxShapeInfo SoftmaxConfig SoftmaxMode"
    ),
    "picks among the vendor's schedules of a Matmul; use get_normal_config and a TCubeTiling": (
        "get_ib_share_norm_config get_matmul_api_tiling get_mm_config get_special_basic_config "
        "get_special_mdl_config MatmulApiStaticTiling MatmulBatchParams MatmulFuncParams "
        "MatmulQuantParams MatmulShapeParams"
    ),
    "is not needed, since the call works out its own tiling": "LayerNormTiling",
    "is not modelled; a tensor's get_position tells where it lies": "get_phy_type",
    "is a switch of the vendor's compiler; ask asc.ascend_is_aic": "IsSplitCubePipe",
    "is a C++ template; asc.set_flag and asc.wait_flag order two pipes": "TQueSync",
    "serves convolutions and images, which are not modelled": (
        "AippChannelPaddingParams AippColorSpaceConvParams AippDataTypeConvParams AippInputFormat "
        "AippPaddingParams AippParams AippSingleLineParams AippSwapParams LoadData3DParamsV1 "
        "LoadData3DParamsV2 LoadData3DParamsV2Pro LoadDataRepeatParam LoadImageToLocalParams "
        "load_image_to_local pad_t set_aipp_functions set_load_data_boundary "
        "set_load_data_padding_value set_load_data_repeat Load3D"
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
    "is for earlier chips; sort with sort32 and mrg_sort": (
        "mrg_sort4 rp_sort16 proposal_concat proposal_extract"
    ),
    "is not modelled; gather_mask returns the count": "get_gather_mask_remain_count",
    "is not modelled; use the plain operation and then asc.cast": "add_deq_relu cast_deq VdeqInfo",
    "would make values depend on time; read the Profile": "get_system_cycle get_program_counter",
    "serves the vendor's profiler; drop the call, since every launch gives a whole Profile": (
        "metrics_prof_start metrics_prof_stop print_time_stamp"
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

# By what to write in their place. A name means the same on any of the modules.
RENAMED = {
    "asc.TPosition": "QuePosition",
    "asc.compare_scalar": "Compares",
    "asc.fused_mul_add_relu": "MulAddRelu",
    "asc.fused_mul_add": "FusedMulDstAdd MulDstAdd",
    "asc.pair_reduce_sum": "ReducePairElem PairReduceElem",
    "asc.whole_reduce_sum, asc.whole_reduce_max or asc.whole_reduce_min": (
        "ReduceRepeat WholeReduce"
    ),
    "asc.block_reduce_sum, asc.block_reduce_max or asc.block_reduce_min": (
        "ReduceDataBlock BlockReduce"
    ),
    "asc.set_atomic_add, asc.set_atomic_max or asc.set_atomic_min": "SetAtomic",
    "asc.reduce_sum, asc.reduce_max or asc.reduce_min": "Reduce",
    "asc.bitwise_and": "And",
    "asc.bitwise_or": "Or",
    "asc.bitwise_not": "Not",
    "asc.bitwise_xor": "Xor",
    "asc.shift_left": "ShiftLefts",
    "asc.shift_right": "ShiftRights",
    "asc.ceildiv": "CeilDivision DivCeil",
    "asc.align_up": "CeilAlign",
    "asc.adv.ceil for a tensor, or asc.ceildiv for two integers": "Ceil",
    "asc.truncate with RoundMode.CAST_RINT": "Round",
    "asc.create_vec_index": "Arange",
    "asc.init_global_memory": "InitOutput",
    "asc.float8_e8m0": "float8_e8m0fnuz fp8_e8m0_t",
    "asc.float8_e4m3fn": "fp8_e4m3fn_t",
    "asc.float8_e5m2": "fp8_e5m2_t",
    "asc.float4_e2m1": "fp4x2_e2m1_t",
    "asc.float4_e1m2": "fp4x2_e1m2_t",
    "asc.int4": "int4b_t",
    "asc.float32": "float",
    "asc.Nd2NzParams": "Nd2Nz",
    "asc.Dn2NzParams": "Dn2Nz",
    "asc.reg": "MicroAPI",
    "asc.vf": "simd_vf asc_vf_call vf_call",
    "asc.GlobalAddress": "GM_ADDR",
    "asc.ListTensorDesc.get_data_ptr": "GetTensorAddr",
    "asc.adv.quant": "AscendQuant",
    "asc.adv.dequant": "AscendDequant",
    "asc.adv.QuantConfig": "AscendQuantConfig",
    "asc.adv.ReducePattern": "Pattern",
    "asc.adv.register_matmul": "REGIST_MATMUL_OBJ",
    "the field unit_flag of asc.MmadParams": "UnitFlag",
    "reg.create_addr_reg": "AddrReg",
    "reg.UnalignReg": "UnalignRegForLoad UnalignRegForStore",
    "the keywords layout, sat_mode and round_mode of reg.cast": "CastTrait",
    "the keyword post_update of reg.load_align and reg.store_align": (
        "PostLiteral POST_MODE_UPDATE"
    ),
    "the keyword block_stride of reg.load_align and reg.store_align": (
        "DataCopyMode DATA_BLOCK_COPY"
    ),
}

# These come first on `reg`, where some of them mean another thing than on tensors.
RENAMED_ON_REGISTERS = {
    "reg.load_align or reg.store_align": "DataCopy",
    "reg.load_unalign or reg.store_unalign": "DataCopyUnAlign",
    "reg.load_unalign_pre": "DataCopyUnAlignPre",
    "reg.store_unalign_post": "DataCopyUnAlignPost",
    "reg.gather": "DataCopyGather",
    "reg.scatter": "DataCopyScatter",
    "reg.squeeze": "GatherMask",
    "reg.truncate with RoundMode.CAST_RINT": "Round Rint",
    "reg.truncate with RoundMode.CAST_CEIL": "Ceil",
    "reg.truncate with RoundMode.CAST_FLOOR": "Floor",
    "reg.truncate with RoundMode.CAST_TRUNC": "Trunc",
    "reg.move": "Copy",
    "reg.ln": "Log",
    "reg.mul_add_dst": "Mula",
    "reg.mul_dst_add": "FusedMulDstAdd FusedMulAdd",
    "reg.abs_sub": "FusedAbsSub",
    "reg.exp_sub": "FusedExpSub",
    "reg.muls_cast": "FusedMulsCast",
    "reg.compares": "CompareScalar",
    "reg.reduce_sum, reg.reduce_max or reg.reduce_min": "Reduce ReduceType",
    "reg.reduce_data_block": (
        "ReduceSumWithDataBlock ReduceMaxWithDataBlock ReduceMinWithDataBlock"
    ),
    "reg.pair_reduce_elem": "PairReduceSum ReducePairElem",
    "reg.bitwise_and": "And MaskAnd",
    "reg.bitwise_or": "Or MaskOr",
    "reg.bitwise_xor": "Xor MaskXor",
    "reg.bitwise_not": "Not MaskNot",
    "reg.select": "MaskSel",
    "reg.pack": "MaskPack",
    "reg.unpack": "MaskUnPack",
    "reg.interleave": "MaskInterleave",
    "reg.de_interleave": "MaskDeInterleave",
    "reg.adds with the negated scalar": "Subs",
    "reg.duplicate of the scalar, and then reg.div": "Divs",
    "reg.duplicate of 1, and then reg.div": "Reciprocal",
    "reg.sqrt, and then reg.div of 1 by that": "Rsqrt",
}
