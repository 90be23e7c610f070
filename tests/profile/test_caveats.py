"""A profile says where its launch is unlike those to which the model was fitted."""

import functools

import pytest

import ascendsim
import ascendsim_kernels as kernels
import predict
import vector_add
from ascendsim import asc


def softmax(rows=2048, columns=4096):
    return kernels.softmax(ascendsim.placeholder((rows, columns), "float16")).profile


def small_product():
    square = ascendsim.placeholder((32, 32), "float16")
    return kernels.matmul(square, square).profile


def twice():
    softmax()
    return softmax()


TILE = 8192


def tile(number, dtype=asc.float32):
    return asc.LocalTensor(dtype, addr=4 * TILE * number, tile_size=TILE)


@asc.jit
def copy_past_l2(x, block_step, stores):
    x_gm = asc.GlobalTensor(x)
    x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    own = x_gm[asc.get_block_idx() * block_step :]
    if stores:
        asc.data_copy(own, tile(0), TILE)
    else:
        asc.data_copy(tile(0), own, TILE)


def past_l2(block_step, stores=False):
    return copy_past_l2[4](ascendsim.placeholder(4 * TILE, "float32"), block_step, stores)


@asc.jit
def gather():
    asc.gather(tile(0), tile(1), tile(2, asc.uint32), 0, TILE)


CASES = {
    "the same addresses past L2": (functools.partial(past_l2, 0), {}),
    "stores that bypass L2": (functools.partial(past_l2, TILE, stores=True), {}),
    "gathers and scatters": (gather[1], {}),
    "short first launches on under 32 cores": (
        functools.partial(vector_add.launch, 1, 4096, 2, 1 << 17),
        {},
    ),
    "fitted to Ascend950PR_9589 alone": (softmax, {"device": "Ascend950DT_9581"}),
    "launches under 7 µs": (functools.partial(softmax, 1, 256), {}),
    "repeated launches": (softmax, {"warm": True}),
    "L2 kept from earlier launches": (twice, {"keep_l2": True}),
    "more blocks than cores": (functools.partial(vector_add.launch, 128), {}),
    "bursts under 128 bytes": (functools.partial(vector_add.launch, 2, 16, 2, 4096), {}),
    "output tiles under 4096 elements": (small_product, {}),
    "stores under 8192 bytes that reach HBM": (
        functools.partial(vector_add.launch, 4, 256, 2, 1 << 16),
        {"device": ascendsim.device(l2_mib=0.1)},
    ),
}


@pytest.mark.parametrize("words", CASES)
def test_the_summary_and_a_saved_profile_say_so(words, tmp_path):
    launch, settings = CASES[words]
    with ascendsim.Simulator(values=False, checks=False, **settings) as simulator:
        launch()
    profile = simulator.profiles[-1]
    assert words in str(profile)
    profile.save(tmp_path / "saved.profile")
    assert ascendsim.load_profile(tmp_path / "saved.profile").caveats == profile.caveats


def test_cores_that_read_their_own_addresses_past_l2_do_not_contend():
    with ascendsim.Simulator(values=False, checks=False):
        assert "same addresses" not in str(past_l2(TILE))


@pytest.mark.parametrize("name", ["rms_norm_quant/3_vf", "data_copy/case3", "gelu_one_core/vf"])
def test_a_published_workload_has_none(name):
    assert predict.run(name, ascendsim.device()).caveats == []
