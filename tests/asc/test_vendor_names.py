"""An AscendC name works, or the error gives the right one. No hint leads to another operation."""

import copy
import re
import subprocess
import sys
from enum import Enum

import pytest

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.kernel import pyasc_jit
from ascendsim.asc.vendor_names import NOT_MODELLED, RENAMED, RENAMED_ON_REGISTERS

MODULES = {"asc": asc, "reg": reg, "adv": asc.adv}
# From the vendor's pages on the vector, register, cube and high-level calls.
VENDOR_NAMES = """
A1 A2 Abs AbsSub Add AddC AddrReg Adds AllocEventID AllocTensor And Arange AscendDequant AscendQuant
Axpy B1 B2 BinaryRepeatParams Brcb C1 C2PIPE2GM CacheMode Cast ClearSpr Compare CompareScalar
Compares CopyRepeatParams CreateAddrReg CreateMask CrossCoreSetFlag CubeFormat
DataCacheCleanAndInvalid DataCopy DataCopyCO12DstParams DataCopyExtParams DataCopyMVType DataCopyPad
DataCopyPadExtParams DataCopyPadParams DataCopyParams DataFormat DataSyncBarrier DataType
DeInterleave DeQue DequantParams DisableDmaAtomic Div Dn2Nz Dn2NzParams Duplicate EnQue Erf ErfAlgo
Exp ExpSub F322BF16 F322F16 FetchEventID Fixpipe FixpipeConfig FixpipeParamsArch3510
FixpipeParamsV220 FreeTensor FusedMulAdd FusedMulDstAdd Gather GatherMask GatherMaskMode
GatherMaskParams GetBlockIdx GetBlockNum GetCtrlSpr GetPhyAddr GetPhyType GetSystemCycle
GetTaskRatio GetTaskRation GetTensorAddr GetTiling GetUserWorkspace GetValue GetWithOffset
GlobalTensor HardEvent HiFloat8 HighLowPart HistogramsBinType HistogramsType InitBuffer
InitConstValueParams InitGlobalMemory InitSocState Interleave KernelType L0A L0B L0C L1 LayerNorm
LayerNormPara LayerNormTiling LayoutMode LeakyRelu ListTensorDesc Ln Load Load3D LoadAlign
LoadData2DMxParams LoadData2DParams LoadData2DParamsV2 LoadData2dTransposeParamsV2 LoadUnAlign
LoadUnAlignPre LocalMemAllocator LocalMemBar LocalTensor Log LoopModeParams M3 MaskMode MaskReg
Matmul MatmulConfig MatmulType MatrixTraverse Max Maxs MemDsbT MicroAPI Min Mins Mmad MmadParams
Move MoveMask MrgSort MrgSort4 MrgSort4Info MrgSortSrcList Mul MulAddDst MulAddRelu MulDstAdd Mull
Muls MulsCast MultiCopyConfig MultiCopyLoopInfo MultiCopyParams MultiCoreMatmulTiling Nd2Nz
Nd2NzParams NdDmaConfig NdDmaLoopInfo NdDmaParams Neg NoQuant Normalize NormalizePara Not
Nz2DnParams Nz2NdParams Or Pack PaddingMode PairReduceElem PipeBarrier PipeID PowerAlgo
ProposalConcat ProposalExtract QuantConfig QuantModes QuePosition ReLU Reciprocal Reduce
ReduceDataBlock ReduceMax ReduceMin ReducePattern ReduceRepeat ReduceSum RegTensor RegTraitNumTwo
ReinterpretCast ReleaseEventID Relu ResetLoopModePara RmsNormTiling RoundMode RpSort16 Rsqrt Scatter
SelMode Select SetAtomic SetAtomicAdd SetCtrlSpr SetDeqScale SetDim SetFlag SetGlobalBuffer
SetL2CacheHint SetLoopModePara SetMMColumnMajor SetMMRowMajor SetPadValue SetValue ShapeInfo
ShiftLeft ShiftLefts ShiftRight ShiftRights SoftmaxTiling SortConfig SortType Sqrt Squeeze Store
StoreAlign StoreUnAlign StoreUnAlignPost Sub SubC SyncAll TBuf TBufPool TCubeTiling TPipe TPosition
TQue TQueBind TanhAlgo TensorDesc TopK TopKInfo TopKMode TransDataTo5HD TransDataTo5HDParams
TransposeParamsExt TransposeType Truncate UnPack UnaryRepeatParams UnitFlag Unlock UpdateMask
WaitFlag WelfordFinalize WelfordFinalizePara WelfordUpdate WelfordUpdateParam WholeReduce Xor
"""


def answer(owner, name):
    """None if the name works."""
    try:
        getattr(owner, name)
    except AttributeError as error:
        return str(error)
    return None


def hint(owner, name):
    return (answer(owner, name).partition("Did you mean ")[2].partition("?")[0]) or None


def require_real(text):
    for path in re.findall(r"\b(?:asc|reg)(?:\.\w+)+", text):
        first, *others = path.split(".")
        found = MODULES[first]
        for name in others:
            found = getattr(found, name)


@pytest.mark.parametrize("module", MODULES)
def test_each_name_works_or_is_explained_in_either_spelling(module):
    for name in VENDOR_NAMES.split():
        spellings = {name}
        if name != name.upper() and name != "NoQuant":
            spellings.add(re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())
        for spelling in spellings:
            text = answer(MODULES[module], spelling)
            if text and "does not offer" not in text:
                assert hint(MODULES[module], spelling), text
                require_real(hint(MODULES[module], spelling))


def test_the_tables_are_current():
    for meant in [*RENAMED, *RENAMED_ON_REGISTERS]:
        require_real(meant)
    for name in " ".join(NOT_MODELLED.values()).split():
        assert all(answer(module, name) for module in MODULES.values()), name


@pytest.mark.parametrize(
    ("owner", "name", "meant"),
    [
        (reg, "mula", "reg.mul_add_dst"),
        (reg, "log", "reg.ln"),
        (reg, "data_copy", "reg.load_align or reg.store_align"),
        (reg, "Copy", "reg.move"),
        (reg, "compare_scalar", "reg.compares"),
        (reg, "FusedMulDstAdd", "reg.mul_dst_add"),
        (reg, "RoundMode", "asc.RoundMode"),
        (reg, "DIST_BRC_B32", "reg.LoadDist.BRC_B32"),
        (asc, "QuePosition", "asc.TPosition"),
        (asc, "MaskPack", "reg.pack"),
        (asc, "Log", "asc.adv.log"),
        (asc, "Copy", "asc.copy"),
        (asc, "PIPE_V", "asc.PipeID.PIPE_V"),
        (asc, "bfloat16_t", "asc.bfloat16"),
        (asc, "data_cpy", "asc.data_copy"),
        (asc.adv, "AscendQuant", "asc.adv.quant"),
        (asc.adv, "RmsNorm", "asc.adv.rmsnorm"),
        (reg.LoadDist, "DIST_UNPACK_B16", "LoadDist.UNPACK_B16"),
        (reg.Precision, "DIFF_COMPENSATION", "Precision.PRECISION_0ULP_FTZ_TRUE"),
        (asc.TransposeType, "ND2ND_B16", "TransposeType.TRANSPOSE_ND2ND_B16"),
        (asc.RoundMode, "RINT", "RoundMode.CAST_RINT"),
    ],
)
def test_the_right_name_is_given(owner, name, meant):
    assert hint(owner, name) == meant


@pytest.mark.parametrize("module", MODULES)
def test_nothing_is_suggested_for_its_looks(module):
    names = "sinh atan log1p expm1 mulh addn set_atomic_and atomic_sub bitwise_nand reduce_xor"
    for name in [*names.split(), "fused_mul_sub", "Stack", "Padding"]:
        assert hint(MODULES[module], name) is None, name


@pytest.mark.parametrize("jit", [asc.jit, pyasc_jit])
@pytest.mark.parametrize(
    ("make", "name", "meant"),
    [
        (asc.TQue, "EnQue", "enque"),
        (asc.TQue, "de_que", "deque"),
        (asc.TQue, "Enqueue", None),
        (asc.TPipe, "InitBuffer", "init_buffer"),
        (asc.TBuf, "GetWithOffset", "get_with_offset"),
        (asc.GlobalTensor, "SetGlobalBuffer", "set_global_buffer"),
        (lambda: asc.LocalTensor(asc.float32), "GetValue", "get_value"),
        (lambda: asc.Mutex, "Lock", "lock"),
        (asc.DataCopyExtParams, "blockLen", "block_len"),
        (asc.adv.TCubeTiling, "singleCoreM", "single_core_m"),
        (dict, "Keys", None),
    ],
)
def test_a_member_in_ascendcs_spelling_gets_the_right_one(jit, make, name, meant):
    @jit
    def kernel():
        getattr(make(), name)

    with pytest.raises(AttributeError, match=name) as caught:
        kernel[1]()
    assert re.findall(r"Did you mean (\w+)", str(caught.value)) == ([meant] if meant else [])


def test_a_field_of_a_struct_gets_its_hint_on_the_host_too():
    tiling = asc.adv.TCubeTiling(step_k_a=3)
    assert hint(tiling, "stepKa") == "step_k_a"
    assert hint(tiling, "stepKc") is None
    assert copy.deepcopy(tiling).step_k_a == 3


def test_python_adds_no_guess_of_its_own():
    code = "from ascendsim.asc import reg; reg.mulh"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "has no reg.mulh" in done.stderr and "Did you mean" not in done.stderr


def test_an_enumeration_lists_its_members():
    offered = [getattr(module, name) for module in (asc, reg) for name in dir(module)]
    kinds = [kind for kind in offered if isinstance(kind, type) and issubclass(kind, Enum)]
    assert len(kinds) > 30
    for kind in kinds:
        for member in kind.__members__:
            assert member in answer(kind, "B3")
            assert hint(kind, f"DIST_{member}") == f"{kind.__name__}.{member}"
