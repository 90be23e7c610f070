"""Operators for the Ascend 950, written in the DSL against its public names, as a user would."""

from ascendsim_kernels.attention import FlashAttentionTiling, flash_attention
from ascendsim_kernels.common import Refusal, RowTiling
from ascendsim_kernels.matmuls.floats import matmul
from ascendsim_kernels.matmuls.quant_host import quant_matmul
from ascendsim_kernels.matmuls.tiling import MatmulTiling
from ascendsim_kernels.moe_gate import moe_top_k_gate
from ascendsim_kernels.pack import PackTiling, trans_quant_param
from ascendsim_kernels.permute import TransposeTiling, transpose
from ascendsim_kernels.residual_norm import add_rms_norm
from ascendsim_kernels.rms_norm_quant import RmsNormQuantTiling, rms_norm_quant_v3
from ascendsim_kernels.row_quant import dynamic_quant
from ascendsim_kernels.row_softmax import softmax
from ascendsim_kernels.swiglu_mx import SwigluMxTiling, swiglu_mx_quant

__all__ = [
    "FlashAttentionTiling",
    "MatmulTiling",
    "PackTiling",
    "Refusal",
    "RmsNormQuantTiling",
    "RowTiling",
    "SwigluMxTiling",
    "TransposeTiling",
    "add_rms_norm",
    "dynamic_quant",
    "flash_attention",
    "matmul",
    "moe_top_k_gate",
    "quant_matmul",
    "rms_norm_quant_v3",
    "softmax",
    "swiglu_mx_quant",
    "trans_quant_param",
    "transpose",
]
