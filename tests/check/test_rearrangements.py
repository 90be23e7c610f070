"""Each rearranging call keeps to its tensors and to the order of the pipes, on any core."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, in_ub, scratch

ELEMENTS = 256  # Of float16. Each call reads that many from x, and writes that many to y.
X = np.arange(ELEMENTS, 0, -1).astype(np.float16)


def filled(value, dtype, count):
    tensor = scratch(count * dtype.sizeof(), dtype)
    asc.duplicate(tensor, value, count)
    return tensor


def by_blocks(y, x):
    asc.trans_data_to_5hd(
        *([t[16 * k] for k in range(16)] for t in (y, x)), asc.TransDataTo5HDParams()
    )


def four_axes(y, x):
    params = asc.TransposeParamsExt(1, 4, 8, 8, asc.TransposeType.TRANSPOSE_NCHW2NHWC)
    asc.transpose(y, x, scratch(3072), params)


def by_number(y, x):
    asc.gather_mask(y, x, 7, True, ELEMENTS, asc.GatherMaskParams())


def by_bits(y, x):
    asc.gather_mask(y, x, filled(0xFFFF, asc.uint16, 16), True, ELEMENTS, asc.GatherMaskParams())


def merge(y, x, suspends=False):
    lists = asc.MrgSortSrcList(asc.float16, x, x[252:])
    asc.mrg_sort(y, lists, asc.MrgSort4Info([63, 1], suspends, 3))


def sort32(y, x):
    asc.sort32(y, x[192:], filled(7, asc.uint32, 64), 2)


def words(tensor):
    return tensor.reinterpret_cast(asc.int32)


CALLS = {
    "copy": lambda y, x: asc.copy(y, x, 128, 2, asc.CopyRepeatParams(1, 1, 8, 8)),
    "transpose": asc.transpose,
    "four_axes": four_axes,
    "by_blocks": by_blocks,
    "by_number": by_number,
    "by_bits": by_bits,
    "interleave": lambda y, x: asc.interleave(y, y[128:], x, x[128:], 128),
    "de_interleave": lambda y, x: asc.de_interleave(y, y[128:], x, 256),
    "mull": lambda y, x: asc.mull(words(y), words(y)[64:], words(x), words(x)[64:], 64),
    "mul_cast": lambda y, x: asc.mul_cast(y[128:].reinterpret_cast(asc.int8), x, x, 256),
    "sort32": sort32,
    "merge": merge,
    "suspended": lambda y, x: merge(y, x, suspends=True),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def launch(call, skipped=None, blocks=1, **options):
    """Each vector core rearranges X into a row of the result."""

    def order(event):
        if event is not skipped:
            asc.set_flag(event, 0)
            asc.wait_flag(event, 0)

    @asc.jit(**options)
    def kernel(y, x):
        asc.TPipe()
        near_y = filled(0, asc.float16, ELEMENTS)
        near_x = scratch(2 * ELEMENTS, asc.float16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(near_x, asc.GlobalTensor(x), ELEMENTS)
        order(asc.HardEvent.MTE2_V)
        call(near_y, near_x)
        order(asc.HardEvent.V_MTE3)
        asc.data_copy(asc.GlobalTensor(y)[asc.get_block_idx() * ELEMENTS :], near_y, ELEMENTS)

    y = np.zeros((4, ELEMENTS), np.float16)
    return y, kernel[blocks](y, X)


@each_call
@pytest.mark.parametrize("skipped", [asc.HardEvent.MTE2_V, asc.HardEvent.V_MTE3])
def test_a_missing_flag_is_a_race_with_values_or_without(call, skipped):
    fault("race", launch, call, skipped)
    with ascendsim.Simulator(values=False):
        fault("race", launch, call, skipped)


@each_call
def test_a_short_tensor_is_out_of_bounds(call):
    fault("bounds", in_ub, call, X[:-16], X)
    fault("bounds", in_ub, call, X, X[:-16])


@each_call
def test_a_shifted_destination_may_not_overlap_its_source(call):
    shift = 64 if call is sort32 else 16
    fault("race", in_ub, lambda x: call(x[shift:], x), np.append(X, X))


def test_sixteen_blocks_may_be_transposed_in_place():
    assert_same(in_ub(lambda x: by_blocks(x, x), X)[0], X.reshape(16, 16).T.ravel())


@each_call
def test_every_kind_of_launch_gives_the_same(call):
    alone, profile = launch(call)
    assert alone[0].any()
    mixed, _ = launch(call, blocks=2, kernel_type=asc.KernelType.MIX_AIC_1_2)
    many, _ = launch(call, blocks=4)
    for rows in (mixed, many):
        assert_same(rows.view(np.uint16), np.tile(alone[0].view(np.uint16), (4, 1)))
    with ascendsim.Simulator(values=False):
        assert launch(call)[1].cycles == profile.cycles


@pytest.mark.parametrize("name", ["transpose", "by_blocks", "sort32", "merge"])
def test_an_unpublished_time_is_marked(name):
    assert launch(CALLS[name])[1].assumed_timings


def test_the_scratch_of_a_transpose_holds_no_result():
    def body(y, x, spare):
        params = asc.TransposeParamsExt(1, 4, 8, 8, asc.TransposeType.TRANSPOSE_NCHW2NHWC)
        asc.transpose(y, x, spare, params)

    fault("undefined", in_ub, body, X, X, np.zeros(3072, np.uint8), match="as scratch")


@pytest.mark.parametrize("options", [{}, {"checks": False}])
@pytest.mark.parametrize("takes_count", [False, True])
def test_each_core_keeps_as_much_as_its_own_data_says(options, takes_count):
    @asc.jit
    def kernel(y, x):
        start = asc.get_block_idx() * 64
        asc.TPipe()
        near_y = filled(0, asc.float32, 64)
        near_x = scratch(256)
        bits = scratch(32, asc.uint32)
        asc.data_copy(near_x, asc.GlobalTensor(x)[start:], 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.compare_scalar(bits, near_x, 0, asc.CMPMODE.GT, 64)
        if takes_count:
            count = asc.gather_mask(near_y, near_x, bits, False, 0, asc.GatherMaskParams())
            near_y.set_value(63, count)
        else:
            asc.gather_mask(near_y, near_x, bits, False, 0, asc.GatherMaskParams())
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y)[start:], near_y, 64)

    x = ascendsim.sample((5, 64), "float32")
    y = np.ones_like(x)
    with ascendsim.Simulator(**options):
        kernel[5](y, x)
    for found, row in zip(y, x, strict=True):
        kept = row[row > 0]
        assert_same(found, [*kept, *[0] * (63 - kept.size), kept.size * takes_count])
