"""Data of an earlier round in the cube's memories: forgotten, or kept on purpose."""

import warnings

import numpy as np
import pytest

import ascendsim
import ascendsim_kernels as kernels
from ascendsim import KernelWarning, asc
from harness import fault

Pipe, Position = asc.PipeID, asc.TPosition
SIDE = 64
TILE = SIDE * SIDE
RANDOM = np.random.default_rng(0)
A = RANDOM.integers(-3, 4, (2 * SIDE, 2 * SIDE)).astype(np.float16)
B = RANDOM.integers(-3, 4, (SIDE, 2 * SIDE)).astype(np.float16)


class Cube:
    """One buffer in each memory, and a barrier after every call."""

    def __init__(self, c, a, b):
        self.c, self.a, self.b = map(asc.GlobalTensor, (c, a, b))
        self.a1 = asc.LocalTensor(asc.half, Position.A1, 0, TILE)
        self.b1 = asc.LocalTensor(asc.half, Position.B1, 2 * TILE, TILE)
        self.a2 = asc.LocalTensor(asc.half, Position.A2, 0, TILE)
        self.b2 = asc.LocalTensor(asc.half, Position.B2, 0, TILE)
        self.sums = asc.LocalTensor(asc.float32, Position.CO1, 0, TILE)

    def fetch(self, l1, gm, rows=SIDE, depth=SIDE, pitch=SIDE):
        asc.data_copy(l1, gm, asc.Nd2NzParams(1, rows, depth, 0, 2 * SIDE, pitch, 1, 0))
        asc.pipe_barrier(Pipe.PIPE_ALL)

    def feed(self, l0, l1, fractals=4, strips=4, first_strip=0, pitch=4):
        asc.load_data(
            l0, l1, asc.LoadData2DParamsV2(0, first_strip, fractals, strips, pitch, pitch)
        )
        asc.pipe_barrier(Pipe.PIPE_ALL)

    def stage(self):
        self.fetch(self.a1, self.a)
        self.fetch(self.b1, self.b)
        self.feed(self.a2, self.a1)
        self.feed(self.b2, self.b1)

    def multiply(self, m=SIDE, n=SIDE, k=SIDE, is_first=True):
        asc.mmad(self.sums, self.a2, self.b2, asc.MmadParams(m, n, k, cmatrix_init_val=is_first))
        asc.pipe_barrier(Pipe.PIPE_ALL)

    def store(self, tile=0, m=SIDE, n=SIDE, pitch=SIDE, **options):
        params = asc.FixpipeParamsArch3510(n, m, pitch, SIDE, **options)
        asc.fixpipe(self.c[tile * TILE :], self.sums, params)
        asc.pipe_barrier(Pipe.PIPE_ALL)


def run(body):
    """Any warning is raised."""
    c = np.zeros((2 * SIDE, SIDE), np.float32)
    kernel = asc.jit(kernel_type=asc.KernelType.AIC_ONLY)(lambda *gm: body(Cube(*gm)))
    with warnings.catch_warnings():
        warnings.simplefilter("error", KernelWarning)
        kernel[1](c, A, B)
    return c


def warns(body, match):
    with pytest.raises(KernelWarning, match=match):
        run(body)


@pytest.mark.parametrize("by_strips_in", ["L1", "L0"])
def test_a_k_tail_is_stale_also_if_tiles_come_strip_by_strip(by_strips_in):
    def body(cube, last_k):
        for start, depth, k in ((0, SIDE, SIDE), (SIDE, 32, last_k)):
            for gm, l1, l0 in ((cube.a, cube.a1, cube.a2), (cube.b, cube.b1, cube.b2)):
                if by_strips_in == "L1":
                    for column in range(0, depth, 16):
                        cube.fetch(l1[column * SIDE :], gm[start + column :], depth=16)
                    cube.feed(l0, l1)
                else:
                    cube.fetch(l1, gm[start:])
                    for strip in range(depth // 16):
                        cube.feed(l0[strip * 16 * SIDE :], l1, strips=1, first_strip=strip)
            cube.multiply(k=k, is_first=start == 0)
        cube.store()

    fault("undefined", run, lambda cube: body(cube, SIDE), match="K positions 32 to 63")
    c = run(lambda cube: body(cube, 32))
    assert (c[:SIDE] == A[:SIDE, :96].astype(float) @ B[:, :96].T).all()


@pytest.mark.parametrize("slot", range(4))
def test_rows_of_a_resident_operand_may_be_replaced(slot):
    def body(cube):
        cube.stage()
        cube.multiply()
        cube.store()
        cube.fetch(cube.a1[slot * 256 :], cube.a[2 * TILE :], rows=16)
        cube.feed(cube.a2, cube.a1)
        cube.multiply()
        cube.store(1)

    window = A[:SIDE, :SIDE].astype(float)
    window[16 * slot : 16 * slot + 16] = A[SIDE : SIDE + 16, :SIDE]
    assert (run(body)[SIDE:] == window @ B[:, :SIDE].T).all()


def test_what_lies_beside_a_tile_of_another_pitch_is_undefined():
    def body(cube):
        cube.stage()
        cube.fetch(cube.a1, cube.a, rows=32, pitch=32)
        cube.feed(cube.a2, cube.a1)
        cube.multiply()
        cube.store()

    fault("undefined", run, body, match="has another pitch")


def test_an_old_k_tail_in_a_new_sum_gets_a_warning():
    def body(cube):
        cube.stage()
        cube.fetch(cube.a1, cube.a[SIDE:], depth=32)
        cube.feed(cube.a2, cube.a1)
        cube.multiply()

    warns(body, "K positions 32 to 63")


@pytest.mark.parametrize(("m", "n"), [(32, SIDE), (SIDE, 32)])
def test_the_end_of_a_larger_product_is_stale(m, n):
    def body(cube, **stored):
        cube.stage()
        cube.multiply()
        cube.store()
        cube.fetch(cube.a1, cube.a, rows=m, pitch=m)
        cube.feed(cube.a2, cube.a1, m // 16, pitch=m // 16)
        cube.fetch(cube.b1, cube.b, rows=n, pitch=n)
        cube.feed(cube.b2, cube.b1, n // 16, pitch=n // 16)
        cube.multiply(m, n)
        cube.store(1, m, **stored)

    fault("undefined", run, body, match=f"only {m} x {n}")
    c = run(lambda cube: body(cube, n=n, pitch=m))
    assert (c[SIDE : SIDE + m, :n] == c[:m, :n]).all()


def test_adding_to_a_stored_product_gets_a_warning():
    def body(cube):
        cube.stage()
        cube.multiply()
        cube.store()
        cube.multiply(is_first=False)
        cube.store(1)

    warns(body, "already stored")


def test_a_fixpipe_that_overtakes_a_k_step_is_reported():
    def body(cube):
        cube.stage()
        for is_first, unit_flag in ((True, 3), (False, 2)):
            params = asc.MmadParams(
                SIDE, SIDE, SIDE, unit_flag=unit_flag, cmatrix_init_val=is_first
            )
            asc.mmad(cube.sums, cube.a2, cube.b2, params)
        cube.store(unit_flag=3)

    fault("sync", run, body, match="before its last K step")


@pytest.mark.parametrize("size", ["m", "n"])
def test_a_load_and_a_multiply_must_agree_on_the_pitch(size):
    def body(cube):
        cube.stage()
        cube.multiply(**{size: 32})

    warns(body, f"64 rows high, and with {size} = 32")


def test_a_scale_that_the_mode_ignores_gets_a_warning():
    def body(cube):
        cube.stage()
        cube.multiply()
        cube.store(deq_scalar=0.5)

    warns(body, "deq_scalar is ignored.*trans_quant_param")


def test_a_cube_kernel_without_its_type_gets_a_warning():
    with pytest.warns(KernelWarning, match="kernel_type"):
        asc.jit(lambda: asc.ascend_is_aic())[2]()


def mixed(on_cube, on_vector, blocks=1):
    def body():
        if asc.ascend_is_aic():
            on_cube()
        else:
            on_vector()

    asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)(body)[blocks]()


def test_a_deadlock_names_a_set_that_went_astray():
    def in_mode_4():
        asc.cross_core_set_flag(3, 4, Pipe.PIPE_FIX)
        asc.cross_core_set_flag(19, 4, Pipe.PIPE_FIX)

    def on_mte3():
        asc.cross_core_set_flag(3, 2, Pipe.PIPE_MTE3)

    def wait():
        asc.cross_core_wait_flag(3)

    fault("deadlock", mixed, in_mode_4, wait, match="wait in mode 4 too")
    fault("deadlock", mixed, on_mte3, wait, match="dropped on a cube core, which has no MTE3")


def test_a_deadlock_is_found_long_before_the_loop_ends():
    trips = []

    def wait_first(awaited, pipe):
        while True:
            trips.append(awaited)
            asc.cross_core_wait_flag(awaited, 2, pipe)
            asc.cross_core_set_flag(1 - awaited, 2, pipe)

    sides = (lambda: wait_first(0, Pipe.PIPE_FIX), lambda: wait_first(1, Pipe.PIPE_V))
    fault("deadlock", mixed, *sides, blocks=32)
    assert len(trips) < 2000


def test_attention_refuses_a_device_without_a_cube_core():
    x = np.ones((16, 64), np.float16)
    device = ascendsim.device(vector_cores=1)
    with ascendsim.Simulator(device), pytest.raises(ValueError, match="of 0"):
        kernels.flash_attention(x, x, x)
