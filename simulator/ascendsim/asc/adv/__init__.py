"""The high-level library. It is written in the DSL, on its public names alone."""

from typing import TYPE_CHECKING

from ascendsim.asc.adv.activations import faster_gelu, gelu, sigmoid, silu, swiglu, swish
from ascendsim.asc.adv.arithmetic import (
    axpy,
    ceil,
    floor,
    fma,
    frac,
    log,
    log2,
    log10,
    sign,
    trunc,
    xor,
)
from ascendsim.asc.adv.best_of_rows import TopKInfo, TopKMode, top_k
from ascendsim.asc.adv.broadcasting import broadcast
from ascendsim.asc.adv.layer_norms import LayerNormPara, NormalizePara, layer_norm, normalize
from ascendsim.asc.adv.matmul.config import (
    MatmulConfig,
    MatmulType,
    get_basic_config,
    get_mdl_config,
    get_normal_config,
)
from ascendsim.asc.adv.matmul.objects import Matmul, register_matmul
from ascendsim.asc.adv.matmul.tiling import TCubeTiling
from ascendsim.asc.adv.powers import PowerAlgo, power
from ascendsim.asc.adv.quantisation import DequantParams, QuantConfig, dequant, quant
from ascendsim.asc.adv.records import concat, extract
from ascendsim.asc.adv.reductions import (
    ReducePattern,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
)
from ascendsim.asc.adv.rms_norms import RmsNormTiling, rmsnorm
from ascendsim.asc.adv.sigmoids import ErfAlgo, TanhAlgo, erf, tanh
from ascendsim.asc.adv.softmaxes import SoftmaxTiling, softmax
from ascendsim.asc.adv.sorts import SortConfig, SortType, sort
from ascendsim.asc.adv.trigonometry import acos, asin, cos, sin
from ascendsim.asc.adv.welford import (
    WelfordFinalizePara,
    WelfordUpdateParam,
    welford_finalize,
    welford_update,
)
from ascendsim.asc.missing import lacking

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacking("asc.adv", name)
