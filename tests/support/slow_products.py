"""Cube kernels that each have one cause of slowness, and a switch that cures it."""

import ascendsim
from ascendsim import asc
from cube_launches import POSITION, SIDE, TILE, operands_in_l0
from slow_kernels import stream, thrice
from slow_variants import queue_at

F16 = asc.float16
K_STEP = 64


def brought_to_l0(in_l1, in_l0, source, rows, k):
    tile = in_l1.alloc_tensor(F16)
    asc.data_copy(tile, source, asc.Nd2NzParams(1, rows, K_STEP, 0, k, rows, 1, 0))
    in_l1.enque(tile)
    tile = in_l1.deque(F16)
    operand = in_l0.alloc_tensor(F16)
    fractals = rows // 16
    sizes = asc.LoadData2DParamsV2(0, 0, fractals, K_STEP // 16, fractals, fractals)
    asc.load_data(operand, tile, sizes)
    in_l1.free_tensor(tile)
    in_l0.enque(operand)
    return in_l0.deque(F16)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def tiled(c, a, b, k, n, places, most_rows, columns, l0c_buffers, unit_flags):
    """C is A times B transposed. Each of `places` is a tile's top, left and rows."""
    asc.TPipe()
    a_l1 = queue_at(POSITION.A1, 4, 2 * most_rows * K_STEP)
    b_l1 = queue_at(POSITION.B1, 4, 2 * columns * K_STEP)
    a_l0 = queue_at(POSITION.A2, 2, 2 * most_rows * K_STEP)
    b_l0 = queue_at(POSITION.B2, 2, 2 * columns * K_STEP)
    asc.set_mm_layout_transform(unit_flags)
    if unit_flags:
        sums = asc.LocalTensor(asc.float32, POSITION.CO1, 0, most_rows * columns)
    else:
        in_l0c = queue_at(POSITION.CO1, l0c_buffers, 4 * most_rows * columns)
    for top, left, rows in places[asc.get_block_idx() :: asc.get_block_num()]:  # tiles
        if not unit_flags:
            sums = in_l0c.alloc_tensor(asc.float32)
        for at in range(0, k, K_STEP):
            x = brought_to_l0(a_l1, a_l0, asc.GlobalTensor(a)[top * k + at :], rows, k)
            y = brought_to_l0(b_l1, b_l0, asc.GlobalTensor(b)[left * k + at :], columns, k)
            flag = (3 if at + K_STEP == k else 2) if unit_flags else 0
            sizes = asc.MmadParams(rows, columns, K_STEP, unit_flag=flag, cmatrix_init_val=at == 0)
            asc.mmad(sums, x, y, sizes)
            a_l0.free_tensor(x)
            b_l0.free_tensor(y)
        if not unit_flags:
            in_l0c.enque(sums)
            sums = in_l0c.deque(asc.float32)
        whole = asc.FixpipeParamsArch3510(columns, rows, rows, n, unit_flag=3 * unit_flags)
        asc.fixpipe(asc.GlobalTensor(c)[top * n + left :], sums, whole)  # fixpipe
        if not unit_flags:
            in_l0c.free_tensor(sums)


def multiplied(sizes, tile, blocks, order=list, l0c_buffers=1, unit_flags=True, **device):
    m, k, n = sizes
    rows, columns = tile
    tops = range(0, m, rows)
    places = [(top, left, min(rows, m - top)) for top in tops for left in range(0, n, columns)]
    shapes = [((m, n), "float32"), ((m, k), "float16"), ((n, k), "float16")]
    arrays = [ascendsim.placeholder(*shape) for shape in shapes]
    with ascendsim.Simulator(ascendsim.device(**device), values=False):
        arguments = (*arrays, k, n, order(places), rows, columns, l0c_buffers, unit_flags)
        return tiled[blocks](*arguments)  # launch


def in_bands(places):
    return sorted(places, key=lambda place: (place[0] // 2048, place[1], place[0]))


def last_in_strips(places):
    top, left, rows = places[-1]
    return places[:-1] + [(top + at, left, rows // 8) for at in range(0, rows, rows // 8)]


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def after_the_cube(y, x, after):
    """The vector cores wait for the cube core once, and then each goes through its own tiles."""
    if asc.ascend_is_aic():
        asc.cross_core_set_flag(0, 2, asc.PipeID.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(0, 2, asc.PipeID.PIPE_MTE2)
        stream(y, x, 8192, thrice, 2, lambda core: range(core, 32, 2), after)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def in_turns(y, x, slots):
    results = [
        asc.LocalTensor(asc.float32, POSITION.VECIN, 2 * TILE * k, TILE // 2) for k in (0, 1)
    ]
    if asc.ascend_is_aic():
        left, right = operands_in_l0(x)
        sums = asc.LocalTensor(asc.float32, POSITION.CO1, 0, TILE)
        halves = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, unit_flag=3, dual_dst_ctl=1)
        to_ub = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, True)
    for turn in range(24 + slots):
        slot = turn % slots
        if asc.ascend_is_aic():
            if turn >= slots:
                asc.cross_core_wait_flag(2 + slot, 2, asc.PipeID.PIPE_FIX)  # turns
            if turn < 24:
                asc.mmad(sums, left, right, asc.MmadParams(SIDE, SIDE, SIDE, unit_flag=3))
                asc.fixpipe(results[slot], sums, halves, config=to_ub)
                asc.cross_core_set_flag(slot, 2, asc.PipeID.PIPE_FIX)
        elif turn < 24:
            asc.cross_core_wait_flag(slot, 2, asc.PipeID.PIPE_V)
            for _ in range(4):
                asc.exp(results[slot], results[slot], TILE // 2)
            asc.cross_core_set_flag(2 + slot, 2, asc.PipeID.PIPE_V)
