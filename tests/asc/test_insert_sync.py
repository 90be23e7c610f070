"""insert_sync and LocalTensorAuto. The race check, which knows nothing of them, is the judge."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault

TILE = 64


def cycles_in_each_mode(launch):
    cycles = set()
    for values in (True, False):
        for checks in (True, False):
            with ascendsim.Simulator(values=values, checks=checks):
                cycles.add(launch().cycles)
    return cycles


def load(gm, start):
    tile = asc.LocalTensorAuto(gm.dtype, (2, TILE // 2))
    asc.data_copy(tile, gm[start:], TILE)
    return tile


@asc.jit
def add(x, y, z, tiles):
    for tile in range(tiles):
        start = (asc.get_block_idx() * tiles + tile) * TILE
        first = load(asc.GlobalTensor(x), start)
        second = load(asc.GlobalTensor(y), start)
        asc.add(first, first, second, TILE)
        asc.data_copy(asc.GlobalTensor(z)[start:], first, TILE)


def test_a_helper_gets_one_place_for_each_call_of_it_also_in_a_loop():
    x, y = np.random.default_rng(0).random((2, 3 * 100 * TILE), np.float32)
    z = ascendsim.empty(x.shape, np.float32)
    profile = add[3](x, y, z, 100)  # Three hundred buffers would be over the limit.
    assert_same(z, x + y)
    assert "insert_sync" in str(profile.explain())
    assert len(cycles_in_each_mode(lambda: add[3](x, y, z, 4))) == 1


def random_steps(rng):
    kinds = ["load", "store", "add", "set", "get", "flag", "gather", "barrier"]
    choices = rng.choice(kinds, 40, p=[0.25, 0.25, 0.2, 0.07, 0.07, 0.07, 0.05, 0.04])
    return [(kind, *rng.integers(0, 6, 3).tolist()) for kind in choices]


def run_steps(x, steps):
    gm = asc.GlobalTensor(x)[asc.get_block_idx() * 4 * TILE :]
    ub = asc.LocalTensor(asc.int32, tile_size=6 * TILE)
    indices = ub[5 * TILE :]
    asc.duplicate(ub, 1, 4 * TILE)
    asc.duplicate(indices, 8, TILE)
    for kind, first, second, third in steps:
        a, b = first * TILE // 2, second * TILE // 2
        if kind == "load":
            asc.data_copy(ub[a:], gm[b:], TILE)
        elif kind == "store":
            asc.data_copy(gm[a:], ub[b:], TILE)
        elif kind == "add":
            asc.adds(ub[a:], ub[a:], third, TILE)
        elif kind == "set":
            ub.set_value(a, third)
        elif kind == "get":
            ub.set_value(a, ub.get_value(b))
        elif kind == "gather":
            asc.gather(ub[4 * TILE :], ub[b:], indices.reinterpret_cast(asc.uint32), 0, TILE)
            asc.adds(ub[a:], ub[4 * TILE :], 0, TILE)
        elif kind == "barrier":
            asc.pipe_barrier([asc.PipeID.PIPE_MTE2, asc.PipeID.PIPE_ALL][third % 2])
        else:
            event = [asc.HardEvent.MTE2_V, asc.HardEvent.V_MTE3, asc.HardEvent.MTE3_MTE2][third % 3]
            asc.set_flag(event)
            asc.wait_flag(event)
    asc.data_copy(gm, ub, 4 * TILE)


def in_program_order(gm, steps):
    gm = gm.copy()
    ub = np.ones(4 * TILE, np.int32)
    for kind, first, second, third in steps:
        a, b = first * TILE // 2, second * TILE // 2
        if kind == "load":
            ub[a : a + TILE] = gm[b : b + TILE]
        elif kind == "store":
            gm[a : a + TILE] = ub[b : b + TILE]
        elif kind == "add":
            ub[a : a + TILE] += third
        elif kind == "set":
            ub[a] = third
        elif kind == "get":
            ub[a] = ub[b]
        elif kind == "gather":
            ub[a : a + TILE] = ub[b + 2]
    return ub


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_have_no_race_and_run_in_their_order(seed):
    rng = np.random.default_rng(seed)
    steps = random_steps(rng)
    x = rng.integers(0, 1000, (3, 4 * TILE), np.int32)
    expected = [in_program_order(row, steps) for row in x]
    kernel = asc.jit(insert_sync=True, auto_sync=bool(seed % 2))(lambda x: run_steps(x, steps))
    kernel[3](x)
    assert_same(x, expected)
    assert len(cycles_in_each_mode(lambda: kernel[3](x))) == 1
    fault("race", kernel[3], x, insert_sync=False)


@asc.jit
def queued(x, y):
    pipe = asc.TPipe()
    incoming = asc.TQue(asc.TPosition.VECIN, 1)
    outgoing = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(incoming, 2, 4 * TILE)
    pipe.init_buffer(outgoing, 2, 4 * TILE)
    for start in range(0, x.size, TILE):
        source = incoming.alloc_tensor(x.dtype)
        asc.data_copy(source, asc.GlobalTensor(x)[start:], TILE)
        incoming.enque(source)
        source = incoming.deque(x.dtype)
        result = outgoing.alloc_tensor(x.dtype)
        asc.abs(result, source, TILE)
        incoming.free_tensor(source)
        outgoing.enque(result)
        result = outgoing.deque(x.dtype)
        asc.data_copy(asc.GlobalTensor(y)[start:], result, TILE)
        outgoing.free_tensor(result)


def test_a_kernel_that_has_all_its_syncs_gets_none():
    x = np.ones(8 * TILE, np.float32)
    assert queued[1](x, x.copy(), insert_sync=True).cycles == queued[1](x, x.copy()).cycles


def test_two_buffers_in_turn_overlap():
    @asc.jit
    def scaled(x, y, buffers):
        both = asc.LocalTensorAuto(x.dtype, (2, 8192))
        for number, start in enumerate(range(0, x.size, 8192)):
            tile = both[number % buffers * 8192 :]
            asc.data_copy(tile, asc.GlobalTensor(x)[start:], 8192)
            asc.muls(tile, tile, 2, 8192)
            asc.data_copy(asc.GlobalTensor(y)[start:], tile, 8192)

    x = np.ones(16 * 8192, np.float32)
    assert scaled[1](x, x.copy(), 2).cycles < 0.7 * scaled[1](x, x.copy(), 1).cycles


def test_the_cubes_pipes_are_ordered_too():
    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY, insert_sync=True)
    def multiply(c, a, b):
        a1 = asc.LocalTensor(a.dtype, asc.TPosition.A1, 0, 256)
        a2 = asc.LocalTensor(a.dtype, asc.TPosition.A2, 0, 256)
        b2 = asc.LocalTensor(a.dtype, asc.TPosition.B2, 0, 256)
        sums = asc.LocalTensor(c.dtype, asc.TPosition.CO1, 0, 256)
        for first_k in (0, 16):
            for l0, gm in ((a2, a), (b2, b)):
                params = asc.Nd2NzParams(1, 16, 16, 0, 32, 16, 1)
                asc.data_copy(a1, asc.GlobalTensor(gm)[first_k:], params)
                asc.load_data(l0, a1, asc.LoadData2DParamsV2(0, 0, 1, 1, 1, 1))
            asc.mmad(sums, a2, b2, asc.MmadParams(16, 16, 16, cmatrix_init_val=first_k == 0))
        asc.fixpipe(asc.GlobalTensor(c), sums, asc.FixpipeParamsArch3510(16, 16, 16, 16))

    a, b = np.random.default_rng(0).integers(-3, 4, (2, 16, 32)).astype(np.float16)
    c = ascendsim.empty((16, 16), np.float32)
    multiply[1](c, a, b)
    assert_same(c, a @ b.T)


def test_it_outlives_a_new_pipe_and_passes_as_any_tensor():
    @asc.jit
    def kernel(x):
        early = load(asc.GlobalTensor(x), 0)
        asc.TPipe().init_buffer(buffer := asc.TBuf(), 4 * TILE)
        assert early.get_size() == TILE
        asc.duplicate(buffer.get(x.dtype), 5, TILE)
        asc.add(early, early, buffer.get(x.dtype), TILE)
        asc.data_copy(asc.GlobalTensor(x), early, TILE)

    x = np.ones(TILE, np.float32)
    kernel[1](x)
    assert (x == 6).all()


def test_what_it_cannot_make_right_is_refused():
    @asc.jit
    def two_from_one_line():
        tiles = [asc.LocalTensorAuto(asc.float32, TILE) for _ in range(2)]
        asc.duplicate(tiles[0], 1, TILE)

    @asc.jit
    def sized(shape):
        asc.duplicate(asc.LocalTensorAuto(asc.float32, shape), 1, TILE)

    @asc.jit
    def across_cores(x):
        tile = load(asc.GlobalTensor(x), asc.get_block_idx() * TILE)
        asc.data_copy(asc.GlobalTensor(x)[(1 - asc.get_block_idx()) * TILE :], tile, TILE)

    assert "one place for each line" in fault("queue", two_from_one_line[1])
    fault("capacity", sized[1], 1 << 20)
    fault("bounds", sized[1], TILE // 2)
    fault("argument", sized[1], -1)
    fault("race", across_cores[2], np.ones(2 * TILE, np.float32))
