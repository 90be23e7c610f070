"""The cube core serves its two vector cores in no order, whatever turns the simulator takes."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import fault

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

SIDE = 32
MIXED = asc.KernelType.MIX_AIC_1_2


def registered():
    sizes = ("m", "n", "k_a", "k_b", "single_core_m", "single_core_n", "single_core_k")
    tiling = asc.adv.TCubeTiling(**dict.fromkeys((*sizes, "base_m", "base_n", "base_k"), SIDE))
    half = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
    matmul = asc.adv.Matmul(half, half, half)
    asc.adv.register_matmul(None, None, matmul, tiling)
    return matmul


def multiply(matmul, c, a, b, **options):
    matmul.set_tensor_a(asc.GlobalTensor(a))
    matmul.set_tensor_b(asc.GlobalTensor(b))
    matmul.iterate_all(asc.GlobalTensor(c), **options)


def fill(target, value):
    tile = asc.LocalTensor(asc.float16, tile_size=SIDE * SIDE)
    asc.duplicate(tile, value, SIDE * SIDE)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(asc.GlobalTensor(target), tile, SIDE * SIDE)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def matrices(*values):
    return [np.full((SIDE, SIDE), value, np.float16) for value in values]


@asc.jit(kernel_type=MIXED)
def one_result(c, a0, a1, b, atomic):
    a = a1 if asc.get_block_idx() == 1 else a0
    multiply(registered(), c, a, b, en_atomic=atomic)


def test_two_different_products_in_one_place_are_a_race():
    error = fault("race", one_result[1], *matrices(0, 1, 2, 1), 0, match="both write")
    assert "vector core 0 of block 0 and vector core 1 of block 0" in str(error)
    assert "iterate_all" in str(error)


def test_the_same_product_twice_is_only_wasteful():
    c, *operands = matrices(0, 1, 1, 1)
    with pytest.warns(ascendsim.KernelWarning, match="vector core 0 .* bytes are equal"):
        one_result[1](c, *operands, 0)
    assert (c == SIDE).all()


def test_atomic_sums_need_no_order():
    c, *operands = matrices(0, 1, 2, 1)
    one_result[1](c, *operands, 1)
    assert (c == 3 * SIDE).all()


@asc.jit(kernel_type=MIXED)
def chain(d, c, a, b, producer, meeting):
    """Core 0 makes c, and core 1 multiplies it. A meeting that is too early orders nothing."""
    matmul = registered()
    is_first = asc.get_block_idx() == 0
    if meeting == "early":
        asc.sync_all()
    if is_first and producer == "cube":
        multiply(matmul, c, a, b)
    elif is_first:
        fill(c, 32.0)
        multiply(matmul, d + SIDE * SIDE, a, b)
    if meeting == "between":
        asc.sync_all()
    if not is_first:
        multiply(matmul, d, c, b)
    if meeting == "late":
        asc.sync_all()


@pytest.mark.parametrize("producer", ["cube", "vector"])
@pytest.mark.parametrize("meeting", ["none", "early", "between", "late"])
def test_one_cores_result_is_the_others_operand_only_after_they_meet(producer, meeting):
    d = np.zeros((2, SIDE, SIDE), np.float16)
    arguments = (d, *matrices(0, 1, 1), producer, meeting)
    if meeting == "between":
        chain[1](*arguments)
        assert (d[0] == SIDE * SIDE).all()
    else:
        fault("race", chain[1], *arguments, match="read and write")


def test_a_meeting_of_all_cores_before_the_cube_core_serves_orders_them():
    @asc.jit(kernel_type=MIXED)
    def kernel(c, a, b):
        if asc.ascend_is_aiv() and asc.get_block_idx() == 0:
            fill(a, 2.0)
        asc.sync_all(is_aiv_only=False)
        matmul = registered()
        if asc.get_block_idx() == 1:
            multiply(matmul, c, a, b)

    c, a, b = matrices(0, 0, 1)
    kernel[1](c, a, b)
    assert (c == 2 * SIDE).all()
