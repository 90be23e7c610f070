"""The kernels of quant_matmul. They differ in where the sums meet their scales.

The Fixpipe can scale the sums on their way out, at no cost in time. It takes each scale as a packed
word of 64 bits, which `trans_quant_param` makes, and which keeps only the top 19 bits of a float32.
A scale for each row, or one with all its bits, is beyond it: the vector cores apply those.
"""

import numpy as np

from ascendsim import asc
from ascendsim_kernels.matmuls.blocks import blocks_of
from ascendsim_kernels.matmuls.dequantise import Dequantiser
from ascendsim_kernels.matmuls.floats import store_products
from ascendsim_kernels.matmuls.main_loop import MainLoop, sum_type_of
from ascendsim_kernels.matmuls.operands import MxOperand, Operand, role_of_a, role_of_b
from ascendsim_kernels.matmuls.plan import Plan
from ascendsim_kernels.matmuls.problem import SUM_BYTES
from ascendsim_kernels.matmuls.slots import FIX, FirstMutex, copy_row_to_l1, slots_in_turn
from ascendsim_kernels.tiles import pitch

Address = asc.GlobalAddress
Modes = asc.QuantModes

# By the types of the sums and of y: the Fixpipe's mode with one word, and with one for each column.
_SCALING_CONVERSIONS = {
    (asc.int32, asc.int8): (Modes.REQ8, Modes.VREQ8),
    (asc.int32, asc.float16): (Modes.DEQF16, Modes.VDEQF16),
    (asc.int32, asc.bfloat16): (Modes.QS322BF16_PRE, Modes.VQS322BF16_PRE),
    (asc.float32, asc.float16): (Modes.QF322F16_PRE, Modes.VQF322F16_PRE),
    (asc.float32, asc.bfloat16): (Modes.QF322BF16_PRE, Modes.VQF322BF16_PRE),
    (asc.float32, asc.float32): (Modes.QF322F32_PRE, Modes.VQF322F32_PRE),
}
_KEPT_SCALE_BITS = 0xFFFFE000

# The cross-core flags of the mixed kernel. In mode 4 a flag links the cube core with one vector
# core. The cube core knows the flags of its second vector core by ids that are 16 higher.
_ONE_TO_ONE = 4
_UB_IS_FREE = 6
_UB_IS_FULL = 8
_ID_OFFSETS = (0, 16)
_SPLIT_BY_ROWS = 1


def _as_operand_type(x: Address) -> Address:
    """NumPy has no hifloat8, so its codes arrive as uint8."""
    return x.reinterpret_cast(asc.hifloat8) if x.dtype is asc.uint8 else x


def _main_loop(x1: Address, x2: Address, bias: Address | None, plan: Plan) -> MainLoop:
    left = Operand(_as_operand_type(x1), role_of_a(plan), plan)
    right = Operand(_as_operand_type(x2), role_of_b(plan), plan)
    return MainLoop(left, right, bias, plan)


@asc.jit(name="quant_matmul", kernel_type=asc.KernelType.AIC_ONLY)
def raw_kernel(y: Address, x1: Address, x2: Address, bias: Address | None, plan: Plan) -> None:
    """y is the int32 sums."""
    loop = _main_loop(x1, x2, bias, plan)
    store_products(y, loop, plan)


@asc.jit(name="quant_matmul", kernel_type=asc.KernelType.AIC_ONLY)
def mx_kernel(
    y: Address,
    x1: Address,
    x2: Address,
    scale: Address,
    pertoken_scale: Address,
    bias: Address | None,
    plan: Plan,
) -> None:
    """The cube itself scales each element, before it multiplies."""
    left = MxOperand(x1, pertoken_scale, role_of_a(plan), plan)
    right = MxOperand(x2, scale, role_of_b(plan), plan)
    loop = MainLoop(left, right, bias, plan)
    store_products(y, loop, plan)


def _read_word(scale: Address, pertoken_scale: Address | None) -> np.uint64:
    """The scalar unit reads the packed word, or makes one from one or two floats."""
    if not scale.dtype.is_float():
        packed: np.uint64 = asc.GlobalTensor(scale).reinterpret_cast(asc.uint64).get_value(0)
        return packed

    factor = asc.GlobalTensor(scale).get_value(0).astype(np.float32)
    if pertoken_scale is not None:
        with np.errstate(all="ignore"):
            factor = factor * asc.GlobalTensor(pertoken_scale).get_value(0)
    bits = factor.view(np.uint32) & _KEPT_SCALE_BITS
    word: np.uint64 = bits.astype(np.uint64)
    return word


@asc.jit(name="quant_matmul", kernel_type=asc.KernelType.AIC_ONLY)
def per_tensor_kernel(
    y: Address,
    x1: Address,
    x2: Address,
    scale: Address,
    pertoken_scale: Address | None,
    bias: Address | None,
    plan: Plan,
) -> None:
    """The Fixpipe scales all sums by one word, which is part of the instruction."""
    y_gm = asc.GlobalTensor(y)
    conversion, _ = _SCALING_CONVERSIONS[sum_type_of(x1.dtype), y.dtype]
    word = _read_word(scale, pertoken_scale)
    loop = _main_loop(x1, x2, bias, plan)

    for block in blocks_of(plan, asc.get_block_idx()):
        sums = loop.multiply(block)
        params = loop.drain_params(block, conversion)
        params.deq_scalar = word
        asc.fixpipe(y_gm[block.start_in_y(plan) :], sums, params)
        loop.release()


@asc.jit(name="quant_matmul", kernel_type=asc.KernelType.AIC_ONLY)
def per_column_kernel(
    y: Address, x1: Address, x2: Address, scale: Address, bias: Address | None, plan: Plan
) -> None:
    """The Fixpipe scales each column by a word of its own, which it reads from L1."""
    y_gm = asc.GlobalTensor(y)
    words_gm = asc.GlobalTensor(scale).reinterpret_cast(asc.uint64)
    _, conversion = _SCALING_CONVERSIONS[sum_type_of(x1.dtype), y.dtype]
    word_slots = slots_in_turn(plan.layout.column_words, asc.uint64, FirstMutex.COLUMN_WORDS)
    loop = _main_loop(x1, x2, bias, plan)

    for block in blocks_of(plan, asc.get_block_idx()):
        sums = loop.multiply(block)
        words = next(word_slots)
        copy_row_to_l1(words, words_gm[block.first_column :], block.columns)

        params = loop.drain_params(block, conversion)
        asc.Mutex.lock(words.mutex, FIX)
        asc.fixpipe(y_gm[block.start_in_y(plan) :], sums, words.tensor, params)
        asc.Mutex.unlock(words.mutex, FIX)
        loop.release()


def _wait_until_ub_is_free() -> None:
    """Only FIX waits. M goes on, so the next product overlaps the work of the vector cores."""
    for offset in _ID_OFFSETS:
        asc.cross_core_wait_flag(_UB_IS_FREE + offset, _ONE_TO_ONE, FIX)


def _send_sums(sums_in_ub: asc.LocalTensor, loop: MainLoop, plan: Plan) -> None:
    """The cube core's part: the upper half of each block goes to one UB, the lower to the other."""
    to_ub = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, is_to_ub=True)
    for number, block in enumerate(blocks_of(plan, asc.get_block_idx())):
        sums = loop.multiply(block)

        # The halves must be equal, and rows must fill whole 32 bytes. The excess is never stored.
        params = loop.drain_params(block, Modes.NoQuant)
        params.m_size = asc.align_up(block.rows, 2)
        params.n_size = pitch(block.columns, sums.dtype)
        params.dst_stride = params.n_size
        params.dual_dst_ctl = _SPLIT_BY_ROWS

        if number > 0:
            _wait_until_ub_is_free()
        asc.fixpipe(sums_in_ub, sums, params, config=to_ub)
        for offset in _ID_OFFSETS:
            asc.cross_core_set_flag(_UB_IS_FULL + offset, _ONE_TO_ONE, FIX)
        loop.release()
    _wait_until_ub_is_free()  # A flag that is left set would meet the next kernel.


def _receive_sums(sums_in_ub: asc.LocalTensor, dequantiser: Dequantiser, plan: Plan) -> None:
    """A vector core's part. It goes through the same blocks as its cube core."""
    cube_core = asc.get_block_idx() // asc.get_task_ratio()
    for block in blocks_of(plan, cube_core):
        upper_rows = asc.ceildiv(block.rows, 2)
        if asc.get_sub_block_idx() == 0:
            half = block._replace(rows=upper_rows)
        else:
            first_row = block.first_row + upper_rows
            half = block._replace(first_row=first_row, rows=block.rows - upper_rows)

        asc.cross_core_wait_flag(_UB_IS_FULL, _ONE_TO_ONE, asc.PipeID.PIPE_V)
        if half.rows:
            dequantiser.store(half, sums_in_ub)
        # The cube core waits for both vector cores, so even one with no rows must answer.
        asc.cross_core_set_flag(_UB_IS_FREE, _ONE_TO_ONE, asc.PipeID.PIPE_V)


@asc.jit(name="quant_matmul", kernel_type=asc.KernelType.MIX_AIC_1_2)
def mixed_kernel(
    y: Address,
    x1: Address,
    x2: Address,
    scale: Address,
    pertoken_scale: Address | None,
    bias: Address | None,
    plan: Plan,
) -> None:
    """A cube core and its two vector cores all run this function."""
    # All three allocate this buffer first, so they agree on its address.
    pipe = asc.TPipe()
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, plan.tiles.base_m // 2 * plan.tiles.base_n * SUM_BYTES, name="sums")
    sums_in_ub = buffer.get(sum_type_of(x1.dtype))

    # An integer bias is added before the scales, and a float bias after them.
    integer_bias = bias if plan.extras.bias_element_bytes else None
    float_bias = None if plan.extras.bias_element_bytes else bias

    if asc.ascend_is_aic():
        loop = _main_loop(x1, x2, integer_bias, plan)
        _send_sums(sums_in_ub, loop, plan)
    else:
        dequantiser = Dequantiser(y, scale, pertoken_scale, float_bias, plan)
        _receive_sums(sums_in_ub, dequantiser, plan)
