"""Sums that go through UB or the scalar pipe, their cured twins, and kernels that look alike."""

import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.profile.result import Change

SIZE = 8192
TERMS = 1024


@asc.jit(insert_sync=True)
def summed(y, x, compute):
    source = asc.LocalTensorAuto(asc.float32, SIZE)
    result = asc.LocalTensorAuto(asc.float32, SIZE)
    asc.data_copy(source, asc.GlobalTensor(x), SIZE)
    asc.duplicate(result, 0.0, SIZE)
    compute(result, source)
    asc.data_copy(asc.GlobalTensor(y), result, 64)


def launch(compute):
    y = ascendsim.empty(64, "float32")
    return y, summed[1](y, ascendsim.sample(SIZE, "float32"), compute)


def in_repeats(call, result, source, other, other_stride=0):
    strides = asc.BinaryRepeatParams(dst_rep_stride=0, src1_rep_stride=other_stride)
    for _ in range(8):
        call(result, source, other, mask=64, repeat_times=128, repeat_params=strides)


@asc.vf
def columns(result, source, operation):
    every = reg.create_mask(asc.float32)
    row = reg.RegTensor(asc.float32)
    total = reg.RegTensor(asc.float32)
    reg.load_align(total, result)
    for i in asc.range(128):
        reg.load_align(row, source[i * 64 :])
        operation(total, row, total, every)
    reg.store_align(result, total, every)


@pytest.mark.parametrize(("call", "operation"), [(asc.add, reg.add), (asc.max, reg.max)])
def test_repeats_that_add_to_one_result_keep_it_in_a_register(call, operation):
    def cured(result, source):
        for _ in range(8):
            columns(result, source, operation)

    slow_y, before = launch(lambda result, source: in_repeats(call, result, source, result))
    cured_y, after = launch(cured)
    assert (slow_y == cured_y).all()
    first = before.advice[0]
    assert "in a register" in first.text and "repeat_times" in first.line.text
    assert first.duration_us == pytest.approx(after.duration_us, rel=0.1)
    assert Change.COUNT_FORM not in [item.change for item in after.advice]


@pytest.mark.parametrize(("offset", "stride"), [(8, 0), (0, 8), (64, 0)])
def test_repeats_that_read_other_bytes_than_the_total_are_promised_no_register(offset, stride):
    def compute(result, source):
        in_repeats(asc.add, result, source, result[offset:], stride)

    if offset == 8:  # Operands that overlap in part are refused before any advice.
        with pytest.raises(ascendsim.KernelError):
            launch(compute)
    else:
        assert not [item for item in launch(compute)[1].advice if "in a register" in item.text]


def scalar_dot(result, source):
    total = 0.0
    for i in range(TERMS):
        total += source.get_value(i) * source.get_value(TERMS + i)
    result.set_value(0, total)


def vector_dot(result, source):
    asc.mul(result[TERMS:], source, source[TERMS:], TERMS)
    asc.reduce_sum(result[64:], result[TERMS:], result[2 * TERMS :], TERMS)
    result.set_value(0, result.get_value(64))


def scalar_sum_in_ub(result, source):
    for i in range(TERMS):
        result.set_value(0, result.get_value(0) + source.get_value(i))


def vector_sum_in_ub(result, source):
    asc.reduce_sum(result[64:], source, result[TERMS:], TERMS)
    result.set_value(0, result.get_value(0) + result.get_value(64))


@pytest.mark.parametrize(
    ("slow", "cured", "words"),
    [(scalar_dot, vector_dot, "with mul"), (scalar_sum_in_ub, vector_sum_in_ub, "one addition")],
)
def test_a_scalar_sum_becomes_a_reduction(slow, cured, words):
    slow_y, before = launch(slow)
    cured_y, after = launch(cured)
    assert slow_y == pytest.approx(cured_y, rel=1e-3)
    first = before.advice[0]
    assert words in first.text and "get_value" in first.line.text
    assert first.duration_us == pytest.approx(after.duration_us, rel=0.1)
    assert Change.VECTOR_CALL not in [item.change for item in after.advice]


def reversed_dot(result, source):
    total = 0.0
    for i in range(TERMS):
        total += source.get_value(i) * source.get_value(TERMS - i)
    result.set_value(0, total)


def running_sum(result, source):
    for i in range(TERMS):
        result.set_value(i + 1, result.get_value(i) + source.get_value(i))


def sum_of_its_own_total(result, source):
    for i in range(TERMS):
        result.set_value(5, result.get_value(5) + result.get_value(i))


def dots_in_a_list(result, source):
    totals = []
    for start in range(0, TERMS, 4):
        total = 0.0
        for i in range(start, start + 4):
            total += source.get_value(i) * source.get_value(TERMS + i)
        totals.append(total)
    result.set_value(0, max(totals))


def sums_in_a_list(result, source):
    totals = []
    for start in range(0, TERMS, 4):
        total = 0.0
        for i in range(start, start + 4):
            total += source.get_value(i)
        totals.append(total)
    result.set_value(0, max(totals))


@pytest.mark.parametrize(
    "compute", [reversed_dot, running_sum, sum_of_its_own_total, dots_in_a_list, sums_in_a_list]
)
def test_a_loop_that_only_looks_like_a_sum_is_promised_no_reduction(compute):
    assert Change.VECTOR_CALL not in [item.change for item in launch(compute)[1].advice]
