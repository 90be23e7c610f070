"""Field widths, alignment and overlap of tensor calls, on both sides of each limit."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub

Binary = asc.BinaryRepeatParams
Unary = asc.UnaryRepeatParams
LT = asc.CMPMODE.LT
NONE = asc.RoundMode.CAST_NONE
TENSORS = asc.SelMode.VSEL_TENSOR_TENSOR_MODE
ZEROS = np.zeros(4096, np.float32)


def run(call, *arguments):
    in_ub(lambda y, x, z: call(y, x, z, *arguments), ZEROS, ZEROS, ZEROS)


def bits(tensor):
    return tensor.reinterpret_cast(asc.uint8)


def halves(tensor):
    return tensor.reinterpret_cast(asc.float16)


def offsets(tensor):
    return tensor.reinterpret_cast(asc.uint32)


# The largest value of a field, and a call that has n in it.
FIELDS = {
    "repeats": (255, lambda y, x, z, n: asc.add(y, x, x, 1, n, Binary(1, 1, 1, 0, 0, 0))),
    **{
        name: (255, lambda y, x, z, n, name=name: asc.sub(y, x, x, 1, 1, Binary(**{name: n})))
        for operand in ("dst", "src0", "src1")
        for name in (f"{operand}_blk_stride", f"{operand}_rep_stride")
    },
    "unary dst": (255, lambda y, x, z, n: asc.exp(y, x, 1, 1, Unary(1, 1, n, 8))),
    "unary src": (255, lambda y, x, z, n: asc.muls(y, x, 2.0, 1, 1, Unary(1, 1, 8, n))),
    "cast": (255, lambda y, x, z, n: asc.cast(y, halves(x), NONE, 1, 1, Unary(1, 1, n, 4))),
    "compare": (
        255,
        lambda y, x, z, n: asc.compare(bits(y), x, x, LT, 64, 1, Binary(src0_rep_stride=n)),
    ),
    "duplicate": (255, lambda y, x, z, n: asc.duplicate(y, 0.0, 1, 1, 1, n)),
    "gather": (65535, lambda y, x, z, n: asc.gather(y, x, offsets(z), 0, 1, 1, n)),
    "scatter": (255, lambda y, x, z, n: asc.scatter(y, x, offsets(z), 0, 1, 1, n)),
    "brcb": (65535, lambda y, x, z, n: asc.brcb(y, x, 1, asc.BrcbRepeatParams(1, n))),
    "whole_reduce": (255, lambda y, x, z, n: asc.whole_reduce_max(y, x, 1, n, 1, 1, 0)),
    "block_reduce": (255, lambda y, x, z, n: asc.block_reduce_sum(y, x, n, 64, 1, 1, 0)),
    "mask count": (64, lambda y, x, z, n: asc.abs(y, x, n, 1, Unary())),
    "mask bit": (63, lambda y, x, z, n: asc.abs(y, x, [1 << n & 2**64 - 1, n // 64], 1, Unary())),
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_field_takes_its_largest_value_and_no_more(name):
    largest, call = FIELDS[name]
    run(call, largest)
    fault("argument", run, call, largest + 1)


def test_the_block_strides_of_unary_params_have_16_bits():
    run(lambda y, x, z: asc.exp(y, x, 1, 1, Unary(256, 256)))
    fault("argument", run, lambda y, x, z: asc.exp(y, x, 1, 1, Unary(1, 65536)))


def test_each_call_takes_its_own_params_record():
    fault("argument", run, lambda y, x, z: asc.mul(y, x, x, 8, 1, Unary()), match="a Binary")
    fault("argument", run, lambda y, x, z: asc.exp(y, x, 8, 1, Binary()), match="a Unary")
    brcb = asc.BrcbRepeatParams()
    fault("argument", run, lambda y, x, z: asc.exp(y, x, 8, 1, brcb), match="not Brcb")


# The grid in bytes, and a call with the operand `at` on it.
GRIDS = {
    "add dst": (32, lambda at, x, z: asc.add(at, x, x, 8)),
    "scalar in UB": (4, lambda at, x, z: asc.muls(z, x, at, 8)),
    "compare dst": (32, lambda at, x, z: asc.compare(bits(at), x, x, LT, 64)),
    "compare_scalar dst": (32, lambda at, x, z: asc.compare_scalar(bits(at), x, 0.0, LT, 64)),
    "select mask": (32, lambda at, x, z: asc.select(z, bits(at), x, x, TENSORS, 64)),
    "brcb src": (32, lambda at, x, z: asc.brcb(halves(z), halves(at), 1, asc.BrcbRepeatParams())),
    "pair dst": (32, lambda at, x, z: asc.pair_reduce_sum(at, x, 1, 64, 1, 1, 8)),
    "block dst": (32, lambda at, x, z: asc.block_reduce_max(at, x, 1, 64, 1, 1, 8)),
    "half block": (
        16,
        lambda at, x, z: asc.block_reduce_max(halves(at), halves(x), 1, 64, 1, 1, 8),
    ),
    "whole dst": (4, lambda at, x, z: asc.whole_reduce_sum(at, x, 64, 1, 1, 1, 8)),
    "maximum": (4, lambda at, x, z: asc.reduce_max(at, x, z, 100)),
    "sum of one register": (4, lambda at, x, z: asc.reduce_sum(at, x, z, 64)),
    "sum of two registers": (32, lambda at, x, z: asc.reduce_sum(at, x, z, 65)),
    "sum of five registers": (4, lambda at, x, z: asc.reduce_sum(at, x, z, 257)),
}


@pytest.mark.parametrize("name", GRIDS)
def test_an_operand_starts_on_its_grid(name):
    grid_bytes, call = GRIDS[name]

    def shifted(y, x, z, distance_bytes):
        call(bits(y)[distance_bytes:].reinterpret_cast(asc.float32), x, z)

    run(shifted, grid_bytes)
    fault("alignment", run, shifted, grid_bytes // 2)


def test_both_comparisons_take_whole_registers():
    fault("alignment", run, lambda y, x, z: asc.compare(bits(y), x, x, LT, 96))
    fault("alignment", run, lambda y, x, z: asc.compare_scalar(bits(y), x, 0.0, LT, 96))


def gather_from(dst, table, z, offset_bytes):
    asc.duplicate(offsets(z), offset_bytes, 64)
    asc.gather(dst, table, offsets(z), 0, 64)


def scatter_to(table, src, z, offset_bytes):
    asc.duplicate(offsets(z), offset_bytes, 1)
    asc.scatter(table, src, offsets(z), 0, 1)


LEGAL_OVERLAPS = {
    "in place": lambda y, x, z: asc.add(x, x, x, 200),
    "in place, repeats": lambda y, x, z: asc.add(x, x, x, 40, 4, Binary(1, 1, 1, 5, 5, 5)),
    "halves of one buffer": lambda y, x, z: asc.add(x, x, x[128:], 128),
    "narrowing": lambda y, x, z: asc.cast(halves(x), x, NONE, 256),
    "narrowing, repeats": lambda y, x, z: asc.cast(halves(x), x, NONE, 64, 4, Unary(1, 1, 4, 8)),
    "accumulating in src0": lambda y, x, z: asc.add(y, y, x, 64, 4, Binary(1, 1, 1, 0, 0, 8)),
    "accumulating in src1": lambda y, x, z: asc.max(x, x[64:], x, 64, 4, Binary(1, 1, 1, 0, 8, 0)),
    "a running src1": lambda y, x, z: asc.add(x, y, x, 64, 4, Binary(1, 1, 1, 8, 8, 0)),
    "folding pairs": lambda y, x, z: asc.add(x, x, x[64:], 64, 4, Binary(1, 1, 1, 8, 16, 16)),
    "interleaved rows": lambda y, x, z: asc.abs(x[32:], x, 32, 4, Unary()),
    "rows into their start": lambda y, x, z: asc.whole_reduce_sum(x, x, 64, 8, 1, 1, 8),
    "scratch on the source": lambda y, x, z: asc.reduce_sum(x, x, x, 1000),
    "its own first element": lambda y, x, z: asc.duplicate(x, x, 200),
    "a scalar past the end": lambda y, x, z: asc.muls(x, x, x[200], 200),
    "closing up rows": lambda y, x, z: asc.data_copy(x, x, asc.DataCopyParams(4, 2, 2, 0)),
    "gather in one buffer": lambda y, x, z: gather_from(x[64:], x, z, 252),
    "scatter in one buffer": lambda y, x, z: scatter_to(x, x[64:], z, 252),
}
ILLEGAL_OVERLAPS = {
    "shifted on": lambda y, x, z: asc.add(x[8:], x, y, 200),
    "shifted back": lambda y, x, z: asc.add(x, y, x[8:], 200),
    "part of one repeat": lambda y, x, z: asc.abs(x, x[8:], 64, 1, Unary()),
    "part of a later repeat": lambda y, x, z: asc.abs(x, x, 64, 2, Unary(1, 1, 8, 12)),
    "a later repeat's source": lambda y, x, z: asc.abs(x[64:], x, 64, 2, Unary()),
    "repeats that overlap": lambda y, x, z: asc.abs(x, x, 64, 2, Unary(1, 1, 4, 4)),
    "other block strides": lambda y, x, z: asc.abs(x, x, 64, 1, Unary(2, 1)),
    "a shared divisor": lambda y, x, z: asc.div(x, x, x, 64, 4, Binary(1, 1, 1, 8, 8, 0)),
    "widening": lambda y, x, z: asc.cast(x, halves(x), NONE, 256),
    "widening, repeats": lambda y, x, z: asc.cast(x, halves(x), NONE, 64, 2, Unary(1, 1, 8, 4)),
    "widening axpy": lambda y, x, z: asc.axpy(x, halves(x), 2.0, 256),
    "bits inside the source": lambda y, x, z: asc.compare(bits(x[64:]), x, y, LT, 128),
    "select over its mask": lambda y, x, z: asc.select(y, bits(y), x, x, TENSORS, 128),
    "rows into a later row": lambda y, x, z: asc.whole_reduce_sum(x[64:], x, 64, 8, 1, 1, 8),
    "pairs into a later row": lambda y, x, z: asc.pair_reduce_sum(x[64:], x, 2, 64, 1, 1, 8),
    "scratch inside the source": lambda y, x, z: asc.reduce_sum(y, x, x[512:], 1000),
    "its own scalar": lambda y, x, z: asc.muls(x, x, x[0], 200),
    "brcb": lambda y, x, z: asc.brcb(x, x[8:], 1, asc.BrcbRepeatParams()),
    "spreading rows": lambda y, x, z: asc.data_copy(x, x, asc.DataCopyParams(4, 2, 0, 2)),
    "gather": lambda y, x, z: gather_from(x, x, z, 1024),
    "gather from dst": lambda y, x, z: gather_from(x[64:], x, z, 256),
    "scatter onto src": lambda y, x, z: scatter_to(x, x[64:], z, 256),
    "gather from dst, second call": lambda y, x, z: [
        gather_from(x[64:], x, z, at) for at in (0, 256)
    ],
}


@pytest.mark.parametrize("name", LEGAL_OVERLAPS)
@pytest.mark.filterwarnings("ignore:add overwrites:ascendsim.KernelWarning")
def test_a_legal_overlap_passes(name):
    run(LEGAL_OVERLAPS[name])


@pytest.mark.parametrize("name", ILLEGAL_OVERLAPS)
def test_an_illegal_overlap_is_refused(name):
    fault("race", run, ILLEGAL_OVERLAPS[name], match="overlaps a source")


def test_overlap_of_random_repeats_against_sets_of_blocks():
    random = np.random.default_rng(0)
    x = ascendsim.sample(512, "float32")
    verdicts = []
    for _ in range(120):
        dst, src, dst_stride, src_stride = (2 * random.integers(0, 5, 4)).tolist()
        width = int(random.choice([2, 4]))
        written = [{dst + k * dst_stride + j for j in range(width)} for k in range(3)]
        read = [{src + k * src_stride + j for j in range(width)} for k in range(3)]
        in_part = any(w & r and w != r for w, r in zip(written, read, strict=True))
        too_early = any(written[k] & read[later] for k in range(3) for later in range(k + 1, 3))
        accumulates = dst_stride == src_stride == 0
        legal = not in_part and (accumulates or not too_early)
        verdicts.append(legal)

        def body(x, at=(dst, src), strides=(dst_stride, src_stride), width=width):
            asc.muls(x[8 * at[0] :], x[8 * at[1] :], 2.0, 8 * width, 3, Unary(1, 1, *strides))

        if legal:
            expected = x.reshape(-1, 8).copy()
            for w, r in zip(written, read, strict=True):
                expected[sorted(w)] = 2 * expected[sorted(r)]
            assert_same(in_ub(body, x)[0], expected.ravel())
        else:
            fault("race", in_ub, body, x)
    assert 30 < sum(verdicts) < 90


@pytest.mark.parametrize("name", ["interleave", "de_interleave", "mull"])
def test_two_destinations_are_two_registers(name):
    @asc.vf
    def both_into_one(*_):
        value = reg.RegTensor(asc.int32)
        mask = [reg.create_mask(asc.int32)] if name == "mull" else []
        getattr(reg, name)(value, value.reinterpret_cast(asc.int32), value, value, *mask)

    fault("argument", run, both_into_one, match="same register")
