"""Small launches with cube cores, timed without values, for the tests of the views."""

import ascendsim
from ascendsim import asc
from ascendsim_kernels import flash_attention, matmul

POSITION = asc.TPosition
EVENT = asc.HardEvent
SIDE = 64
TILE = SIDE * SIDE
FRACTALS = SIDE // 16


def timed(warm=True):
    return ascendsim.Simulator(values=False, checks=False, warm=warm)


def product(m, k, n, dtype="float16", warm=True, bias=None, **tiling):
    a = ascendsim.empty((m, k), dtype)
    b = ascendsim.empty((k, n), dtype)
    with timed(warm):
        return matmul(a, b, bias, tiling=tiling).profile


def attention(length=256, **tiling):
    x = ascendsim.empty((2, length, 128), "float16")
    tiling = {"cores": 2, "query_block": 128, "key_block": 128} | tiling
    with timed():
        return flash_attention(x, x, x, tiling=tiling).profile


def fetch(target, source):
    asc.data_copy(
        target, asc.GlobalTensor(source), asc.Nd2NzParams(1, SIDE, SIDE, 0, SIDE, SIDE, 1, 0)
    )


def load(target, source):
    asc.load_data(
        target, source, asc.LoadData2DParamsV2(0, 0, FRACTALS, FRACTALS, FRACTALS, FRACTALS)
    )


def operands_in_l0(x):
    tile = asc.LocalTensor(asc.float16, POSITION.A1, 0, TILE)
    left = asc.LocalTensor(asc.float16, POSITION.A2, 0, TILE)
    right = asc.LocalTensor(asc.float16, POSITION.B2, 0, TILE)
    fetch(tile, x)
    asc.set_flag(EVENT.MTE2_MTE1, 0)
    asc.wait_flag(EVENT.MTE2_MTE1, 0)
    load(left, tile)
    load(right, tile)
    asc.set_flag(EVENT.MTE1_M, 0)
    asc.wait_flag(EVENT.MTE1_M, 0)
    return left, right


def multiply(sums, left, right, step):
    asc.mmad(sums, left, right, asc.MmadParams(SIDE, SIDE, SIDE, cmatrix_init_val=step == 0))


def store(y, sums):
    asc.set_flag(EVENT.M_FIX, 0)
    asc.wait_flag(EVENT.M_FIX, 0)
    asc.fixpipe(asc.GlobalTensor(y), sums, asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE))


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def with_queues(y, x, l1_buffers, l0_buffers):
    pipe = asc.TPipe()
    fetched = asc.TQue(POSITION.A1)
    lefts = asc.TQue(POSITION.A2)
    rights = asc.TQue(POSITION.B2)
    pipe.init_buffer(fetched, l1_buffers, 2 * TILE)
    pipe.init_buffer(lefts, l0_buffers, 2 * TILE)
    pipe.init_buffer(rights, l0_buffers, 2 * TILE)
    sums = asc.LocalTensor(asc.float32, POSITION.CO1, 0, TILE)
    for step in range(40):
        tile = fetched.alloc_tensor(asc.float16)
        fetch(tile, x)
        fetched.enque(tile)
        tile = fetched.deque(asc.float16)
        for queue in (lefts, rights):
            operand = queue.alloc_tensor(asc.float16)
            load(operand, tile)
            queue.enque(operand)
        fetched.free_tensor(tile)
        left = lefts.deque(asc.float16)
        right = rights.deque(asc.float16)
        multiply(sums, left, right, step)
        lefts.free_tensor(left)
        rights.free_tensor(right)
    store(y, sums)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def with_flags(y, x, l0_buffers, loads_per_step=1):
    """The operands stay in L1."""
    tile = asc.LocalTensor(asc.float16, POSITION.A1, 0, TILE)
    sums = asc.LocalTensor(asc.float32, POSITION.CO1, 0, TILE)
    fetch(tile, x)
    asc.set_flag(EVENT.MTE2_MTE1, 0)
    asc.wait_flag(EVENT.MTE2_MTE1, 0)
    for slot in range(l0_buffers):
        asc.set_flag(EVENT.M_MTE1, slot)
    for step in range(80):
        slot = step % l0_buffers
        left = asc.LocalTensor(asc.float16, POSITION.A2, 2 * TILE * slot, TILE)
        right = asc.LocalTensor(asc.float16, POSITION.B2, 2 * TILE * slot, TILE)
        asc.wait_flag(EVENT.M_MTE1, slot)
        for _ in range(loads_per_step):
            load(left, tile)
            load(right, tile)
        asc.set_flag(EVENT.MTE1_M, slot)
        asc.wait_flag(EVENT.MTE1_M, slot)
        multiply(sums, left, right, step)
        asc.set_flag(EVENT.M_MTE1, slot)
    for slot in range(l0_buffers):
        asc.wait_flag(EVENT.M_MTE1, slot)
    store(y, sums)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def with_unit_flags(y, x, l0c_buffers):
    """The operands stay in L0. The Fixpipe reads in another order than the Mmads write."""
    left, right = operands_in_l0(x)
    for turn in range(3):
        sums = asc.LocalTensor(asc.float32, POSITION.CO1, 4 * TILE * (turn % l0c_buffers), TILE)
        for step, flag in enumerate([2] * 11 + [3]):
            sizes = asc.MmadParams(SIDE, SIDE, SIDE, unit_flag=flag, cmatrix_init_val=step == 0)
            asc.mmad(sums, left, right, sizes)
        whole = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, unit_flag=3)
        asc.fixpipe(asc.GlobalTensor(y)[turn * TILE :], sums, whole)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def handed_over(y, x):
    """Each step waits for the one before. The tensors in UB and L0C are given no size."""
    result = asc.LocalTensor(asc.float32, POSITION.VECIN, 1024, 0)
    if asc.ascend_is_aic():
        left, right = operands_in_l0(x)
        sums = asc.LocalTensor(asc.float32, POSITION.CO1, 0, 0)
        asc.mmad(sums, left, right, asc.MmadParams(SIDE, SIDE, SIDE, unit_flag=3))
        halves = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, unit_flag=3, dual_dst_ctl=1)
        asc.fixpipe(result, sums, halves, config=asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, True))
        asc.cross_core_set_flag(4, 2, asc.PipeID.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(4, 2, asc.PipeID.PIPE_MTE3)
        asc.data_copy(asc.GlobalTensor(y)[asc.get_block_idx() * TILE // 2 :], result, TILE // 2)
        if asc.get_block_idx() == 3:
            asc.data_copy(asc.GlobalTensor(y)[2 * TILE :], result, TILE // 2)


def launched(kernel, *arguments, blocks=1):
    """With values and checks, so that the kernel is known to be a correct one."""
    y = ascendsim.sample((3 * SIDE, SIDE), "float32")
    x = ascendsim.sample((SIDE, SIDE), "float16")
    with ascendsim.Simulator(warm=True):
        return kernel[blocks](y, x, *arguments)
