"""A profile says where its launch is unlike those to which the model was fitted."""

import functools

import pytest

import ascendsim
import ascendsim_kernels as kernels
import predict
import vector_add


def softmax(rows=2048, columns=4096):
    return kernels.softmax(ascendsim.placeholder((rows, columns), "float16")).profile


def small_product():
    square = ascendsim.placeholder((32, 32), "float16")
    return kernels.matmul(square, square).profile


def twice():
    softmax()
    return softmax()


CASES = {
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


@pytest.mark.parametrize("name", ["rms_norm_quant/3_vf", "data_copy/case3", "gelu_one_core/vf"])
def test_a_published_workload_has_none(name):
    assert predict.run(name, ascendsim.device()).caveats == []
