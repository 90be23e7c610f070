"""Five kinds of mistake between a cube core and its two vector cores.

Each kernel takes `fixed`, which applies its cure. Run this file to see the messages.
"""

from ascendsim import asc
from cube_steps import SIDE, TILE, Matrices, Mistake, collector, product, show, store, sync

Pipe = asc.PipeID
MISTAKES: list[Mistake] = []
mistake = collector(MISTAKES, kernel_type=asc.KernelType.MIX_AIC_1_2)

HALF_TILE = TILE // 2
READY = 0  # The ids of two flags.
FREE = 1
BOTH_VECTOR_CORES = 1  # The mode that joins the two vector cores.
GROUP = 2  # The mode that joins a cube core and both of them.
ONE_PEER = 4  # The mode that joins it with one of them.
BY_ROWS = 1  # The two ways in which a Fixpipe splits a tile between the vector cores.
BY_COLUMNS = 2
TO_UB = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, is_to_ub=True)


def ub() -> asc.LocalTensor:
    """The cube core declares this too, to know where its result goes."""
    return asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, TILE, name="rows")


def corner(rows: int, columns: int, split: int = 0) -> asc.FixpipeParamsArch3510:
    """For a Fixpipe of the first rows and columns of a tile."""
    return asc.FixpipeParamsArch3510(
        n_size=columns, m_size=rows, src_stride=SIDE, dst_stride=SIDE, dual_dst_ctl=split
    )


def send_halves(x: Matrices) -> None:
    """The cube core: half of the rows of one tile go to each UB."""
    tiles = product(x.a, x.b)
    asc.fixpipe(ub(), tiles.c0, corner(SIDE, SIDE, BY_ROWS), TO_UB)


def store_my_half(x: Matrices) -> None:
    """A vector core: its rows go from UB to GM."""
    asc.data_copy(x.c[asc.get_sub_block_idx() * HALF_TILE :], ub(), HALF_TILE)


def one_tile(x: Matrices, flag_id: int = READY) -> None:
    """Both sides of a correct handover."""
    if asc.ascend_is_aic():
        send_halves(x)
        asc.cross_core_set_flag(flag_id, GROUP, Pipe.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(flag_id, GROUP, Pipe.PIPE_MTE3)
        store_my_half(x)


@mistake(11, m=2 * SIDE)
def workspace_never_handed_back(x: Matrices, fixed: bool) -> None:
    """Nothing tells the cube that the workspace has been read. Add a flag the other way."""
    for start in (0, TILE):
        if asc.ascend_is_aic():
            tiles = product(x.a[start:], x.b)
            if fixed and start > 0:
                asc.cross_core_wait_flag(FREE, GROUP, Pipe.PIPE_FIX)
            store(x.workspace, tiles)
            asc.cross_core_set_flag(READY, GROUP, Pipe.PIPE_FIX)
        else:
            mine = asc.get_sub_block_idx() * HALF_TILE
            asc.cross_core_wait_flag(READY, GROUP, Pipe.PIPE_MTE2)
            asc.data_copy(ub(), x.workspace[mine:], HALF_TILE)
            if fixed and start == 0:
                asc.cross_core_set_flag(FREE, GROUP, Pipe.PIPE_MTE2)
            sync(asc.HardEvent.MTE2_MTE3)
            asc.data_copy(x.c[start + mine :], ub(), HALF_TILE)
            sync(asc.HardEvent.MTE3_MTE2)


def signal_rounds(x: Matrices, sets: int, waits: int) -> None:
    one_tile(x)
    if asc.ascend_is_aic():
        for _ in range(sets):
            asc.cross_core_set_flag(FREE, GROUP, Pipe.PIPE_FIX)
    else:
        for _ in range(waits):
            asc.cross_core_wait_flag(FREE, GROUP, Pipe.PIPE_V)


@mistake(12)
def more_waits_than_sets(x: Matrices, fixed: bool) -> None:
    """The vector cores loop once more than the cube. Give both sides one count."""
    signal_rounds(x, sets=3, waits=3 if fixed else 4)


@mistake(12)
def more_sets_than_waits(x: Matrices, fixed: bool) -> None:
    """What is left in a counter meets the next kernel. Wait for every set."""
    signal_rounds(x, sets=4, waits=4 if fixed else 3)


@mistake(12)
def producer_runs_ahead(x: Matrices, fixed: bool) -> None:
    """Nothing holds the cube back, and a counter ends at 15. Let it wait for an answer."""
    one_tile(x)
    for _ in range(20):
        if asc.ascend_is_aic():
            asc.cross_core_set_flag(2, GROUP, Pipe.PIPE_FIX)
            if fixed:
                asc.cross_core_wait_flag(3, GROUP, Pipe.PIPE_FIX)
        else:
            asc.cross_core_wait_flag(2, GROUP, Pipe.PIPE_V)
            if fixed:
                asc.cross_core_set_flag(3, GROUP, Pipe.PIPE_V)


@mistake(13)
def idle_vector_core_stays_silent(x: Matrices, fixed: bool) -> None:
    """In mode 2 the cube waits for both vector cores. Set the flag also where there is no work."""
    if asc.ascend_is_aic():
        tiles = product(x.a, x.b)
        asc.fixpipe(ub(), tiles.c0, corner(SIDE, SIDE), TO_UB)
        asc.cross_core_set_flag(READY, GROUP, Pipe.PIPE_FIX)
        asc.cross_core_wait_flag(FREE, GROUP, Pipe.PIPE_FIX)
        return
    asc.cross_core_wait_flag(READY, GROUP, Pipe.PIPE_MTE3)
    has_rows = asc.get_sub_block_idx() == 0
    if has_rows:
        asc.data_copy(x.c, ub(), TILE)
    if has_rows or fixed:
        asc.cross_core_set_flag(FREE, GROUP, Pipe.PIPE_MTE3)


@mistake(13)
def second_vector_core_never_signalled(x: Matrices, fixed: bool) -> None:
    """In mode 4 the cube reaches each vector core alone. The second is at id + 16."""
    if asc.ascend_is_aic():
        send_halves(x)
        asc.cross_core_set_flag(READY, ONE_PEER, Pipe.PIPE_FIX)
        if fixed:
            asc.cross_core_set_flag(READY + 16, ONE_PEER, Pipe.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(READY, ONE_PEER, Pipe.PIPE_MTE3)
        store_my_half(x)


@mistake(14)
def id_of_sync_all(x: Matrices, fixed: bool) -> None:
    """sync_all uses the ids 11 to 14. Pick another."""
    one_tile(x, flag_id=10 if fixed else 13)
    asc.sync_all(is_aiv_only=False)


@mistake(14)
def id_out_of_range(x: Matrices, fixed: bool) -> None:
    """In modes 0 to 2, an id above 15 would become another flag. Pick a lower one."""
    one_tile(x, flag_id=6 if fixed else 22)


@mistake(14)
def id_in_two_modes(x: Matrices, fixed: bool) -> None:
    """Modes 0 to 2 share their counters, so one set can stand in for the other. Use two ids."""
    between_vector_cores = FREE if fixed else READY
    if asc.ascend_is_aiv():
        asc.cross_core_set_flag(between_vector_cores, BOTH_VECTOR_CORES, Pipe.PIPE_MTE3)
        asc.cross_core_wait_flag(between_vector_cores, BOTH_VECTOR_CORES, Pipe.PIPE_MTE3)
    one_tile(x)


@mistake(15)
def both_take_the_first_half(x: Matrices, fixed: bool) -> None:
    """Both vector cores store the first rows, and nobody the rest. Use get_sub_block_idx."""
    if asc.ascend_is_aic():
        send_halves(x)
        asc.cross_core_set_flag(READY, GROUP, Pipe.PIPE_FIX)
    else:
        half = asc.get_sub_block_idx() if fixed else asc.get_block_idx() // 2
        asc.cross_core_wait_flag(READY, GROUP, Pipe.PIPE_MTE3)
        asc.data_copy(x.c[half * HALF_TILE :], ub(), HALF_TILE)


def send_and_store(x: Matrices, params: asc.FixpipeParamsArch3510) -> None:
    """The cube core sends a tile to both UBs, and also stores it itself."""
    if asc.ascend_is_aic():
        tiles = product(x.a, x.b)
        asc.fixpipe(ub(), tiles.c0, params, TO_UB)
        store(x.c, tiles)


@mistake(15)
def odd_rows_split_in_two(x: Matrices, fixed: bool) -> None:
    """A split by rows needs an even m_size. Round it up."""
    rows = 64 if fixed else 63
    send_and_store(x, corner(rows, SIDE, BY_ROWS))


@mistake(15)
def columns_split_inside_a_fractal(x: Matrices, fixed: bool) -> None:
    """A split by columns needs a multiple of 32. Round n_size up."""
    columns = 64 if fixed else 48
    send_and_store(x, corner(SIDE, columns, BY_COLUMNS))


if __name__ == "__main__":
    show(MISTAKES)
