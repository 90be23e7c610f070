"""Cube kernels that each have one cause of slowness, and a switch that cures it."""

from itertools import cycle

import ascendsim
from ascendsim import asc
from cube_launches import POSITION, SIDE, TILE, operands_in_l0
from slow_kernels import hand_over, stream, thrice
from slow_variants import in_place, mutex, queue_at

F16 = asc.float16
K_STEP = 64


def brought_to_l0(in_l1, in_l0, source, rows, k, k_step=K_STEP):
    tile = in_l1.alloc_tensor(F16)
    asc.data_copy(tile, source, asc.Nd2NzParams(1, rows, k_step, 0, k, rows, 1, 0))
    in_l1.enque(tile)
    tile = in_l1.deque(F16)
    operand = in_l0.alloc_tensor(F16)
    fractals = rows // 16
    sizes = asc.LoadData2DParamsV2(0, 0, fractals, k_step // 16, fractals, fractals)
    asc.load_data(operand, tile, sizes)
    in_l1.free_tensor(tile)
    in_l0.enque(operand)
    return in_l0.deque(F16)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def tiled(c, a, b, k, n, places, most_rows, columns, l0c_buffers, unit_flags, k_step):
    """C is A times B transposed. Each of `places` is a tile's top, left and rows."""
    asc.TPipe()
    a_l1 = queue_at(POSITION.A1, 4, 2 * most_rows * k_step)
    b_l1 = queue_at(POSITION.B1, 4, 2 * columns * k_step)
    a_l0 = queue_at(POSITION.A2, 2, 2 * most_rows * k_step)
    b_l0 = queue_at(POSITION.B2, 2, 2 * columns * k_step)
    asc.set_mm_layout_transform(unit_flags)
    if unit_flags:
        sums = asc.LocalTensor(asc.float32, POSITION.CO1, 0, most_rows * columns)
    else:
        in_l0c = queue_at(POSITION.CO1, l0c_buffers, 4 * most_rows * columns)
    for top, left, rows in places[asc.get_block_idx() :: asc.get_block_num()]:  # tiles
        if not unit_flags:
            sums = in_l0c.alloc_tensor(asc.float32)
        for at in range(0, k, k_step):  # steps
            x = brought_to_l0(a_l1, a_l0, asc.GlobalTensor(a)[top * k + at :], rows, k, k_step)
            y = brought_to_l0(b_l1, b_l0, asc.GlobalTensor(b)[left * k + at :], columns, k, k_step)
            flag = (3 if at + k_step == k else 2) if unit_flags else 0
            sizes = asc.MmadParams(rows, columns, k_step, unit_flag=flag, cmatrix_init_val=at == 0)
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


def multiplied(
    sizes, tile, blocks, order=list, l0c_buffers=1, unit_flags=True, k_step=K_STEP, **device
):
    m, k, n = sizes
    rows, columns = tile
    tops = range(0, m, rows)
    places = [(top, left, min(rows, m - top)) for top in tops for left in range(0, n, columns)]
    shapes = [((m, n), "float32"), ((m, k), "float16"), ((n, k), "float16")]
    arrays = [ascendsim.placeholder(*shape) for shape in shapes]
    with ascendsim.Simulator(ascendsim.device(**device), values=False):
        arguments = (*arrays, k, n, order(places), rows, columns, l0c_buffers, unit_flags)
        return tiled[blocks](*arguments, k_step)  # launch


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


PIECE = 64
IN_L1 = (POSITION.A1, POSITION.B1)
IN_L0 = (POSITION.A2, POSITION.B2)
TO_UB = asc.FixpipeConfig(is_to_ub=True)


def pieces_of(top, left, tile, m, n):
    """The top, left, rows and columns of each."""
    tops = range(top, min(top + tile[0], m), PIECE)
    lefts = range(left, min(left + tile[1], n), PIECE)
    return [(y, x, min(PIECE, m - y), min(PIECE, n - x)) for y in tops for x in lefts]


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def with_an_epilogue(c, a, b, bias, sizes, tile, slots):
    """A times B transposed, plus a bias that the vector cores add row by row to pieces of tiles."""
    m, k, n = sizes
    ring = asc.LocalTensor(asc.float32, POSITION.VECIN, 0, slots * PIECE * PIECE // 2)
    halves = cycle([ring[slot * PIECE * PIECE // 2 :] for slot in range(slots)])
    corners = [(top, left) for top in range(0, m, tile[0]) for left in range(0, n, tile[1])]
    block = asc.get_block_idx() // asc.get_sub_block_num()
    if asc.ascend_is_aic():
        asc.TPipe()
        in_l1 = [queue_at(x, 2, 2 * y * K_STEP) for x, y in zip(IN_L1, tile, strict=True)]
        in_l0 = [queue_at(x, 2, 2 * y * K_STEP) for x, y in zip(IN_L0, tile, strict=True)]
        in_l0c = queue_at(POSITION.CO1, 2, 4 * tile[0] * tile[1])
    else:
        biases = asc.LocalTensor(asc.float32, POSITION.VECIN, 4 * ring.get_size(), n)
        asc.data_copy(biases, asc.GlobalTensor(bias), n)
        hand_over(asc.HardEvent.MTE2_V, with_barriers=False)
        for _ in range(slots):
            asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_MTE3)
    for top, left in corners[block :: asc.get_block_num()]:  # mixed tiles
        pieces = pieces_of(top, left, tile, m, n)
        if asc.ascend_is_aiv():
            for piece in pieces:
                biased_and_stored(c, n, next(halves), biases, *piece)
            continue
        rows, columns = min(tile[0], m - top), min(tile[1], n - left)
        sums = in_l0c.alloc_tensor(asc.float32)
        for at in range(0, k, K_STEP):
            x = brought_to_l0(in_l1[0], in_l0[0], asc.GlobalTensor(a)[top * k + at :], rows, k)
            y = brought_to_l0(in_l1[1], in_l0[1], asc.GlobalTensor(b)[left * k + at :], columns, k)
            asc.mmad(sums, x, y, asc.MmadParams(rows, columns, K_STEP, cmatrix_init_val=at == 0))
            in_l0[0].free_tensor(x)
            in_l0[1].free_tensor(y)
        in_l0c.enque(sums)
        sums = in_l0c.deque(asc.float32)
        for y, x, height, width in pieces:
            split = asc.FixpipeParamsArch3510(width, height, rows, PIECE, dual_dst_ctl=1)
            asc.cross_core_wait_flag(1, 2, asc.PipeID.PIPE_FIX)
            asc.fixpipe(next(halves), sums[(x - left) * rows + (y - top) * 16 :], split, TO_UB)
            asc.cross_core_set_flag(0, 2, asc.PipeID.PIPE_FIX)
        in_l0c.free_tensor(sums)
    for _ in range(slots if asc.ascend_is_aic() else 0):
        asc.cross_core_wait_flag(1, 2, asc.PipeID.PIPE_FIX)


def biased_and_stored(c, n, half, biases, top, left, rows, columns):
    own_rows = rows // 2
    asc.cross_core_wait_flag(0, 2, asc.PipeID.PIPE_V)
    for row in range(own_rows):
        asc.add(half[row * PIECE :], half[row * PIECE :], biases[left:], columns)
    hand_over(asc.HardEvent.V_MTE3, with_barriers=False)
    target = asc.GlobalTensor(c)[(top + own_rows * asc.get_sub_block_idx()) * n + left :]
    gaps = {"src_stride": (PIECE - columns) // 8, "dst_stride": 4 * (n - columns)}
    asc.data_copy_pad(target, half, asc.DataCopyExtParams(own_rows, 4 * columns, **gaps))
    asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_MTE3)


def multiplied_and_biased(tile, slots=1, sizes=(496, 512, 512)):
    m, k, n = sizes
    shapes = [((m, n), "float32"), ((m, k), "float16"), ((n, k), "float16"), (n, "float32")]
    with ascendsim.Simulator(values=False):
        return with_an_epilogue[4](
            *(ascendsim.placeholder(*shape) for shape in shapes), sizes, tile, slots
        )


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def in_place_after_the_cube(y, x, buffers):
    if asc.ascend_is_aic():
        asc.cross_core_set_flag(0, 2, asc.PipeID.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(0, 2, asc.PipeID.PIPE_MTE2)
        in_place(y, x, buffers, mutex, 16384, range(asc.get_sub_block_idx(), 32, 2))
