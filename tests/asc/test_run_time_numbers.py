"""A pyasc program computes as its compiled code would, and any other kernel as Python does."""

import operator
import sys
import traceback
import warnings
from fractions import Fraction

import numpy as np
import pytest

import ascendsim
from ascendsim import KernelError, KernelWarning, asc
from ascendsim.asc import reg
from ascendsim.toolkit.pyasc import add_pyasc_modules


def provided_module():
    """What `import asc` gives, without leaving it importable for other tests."""
    before = set(sys.modules)
    add_pyasc_modules()
    module = sys.modules["asc"]
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("asc", "torch_npu"):
            del sys.modules[name]
    return module


pyasc = provided_module()


@pyasc.jit
def apply(note, function, a, b):
    note(function(a, b))


def computed(function, a, b):
    seen = []
    apply[1](seen.append, function, a, b)
    return seen[0]


def noted(kernel, *arguments, cores=1):
    seen = []
    kernel[cores](lambda *values: seen.extend(values), *arguments)
    return seen


def in_c(operation, a, b, dtype):
    """C's result, from exact fractions and NumPy's wrapping conversion."""
    if operation in (operator.truediv, operator.floordiv):
        exact = int(Fraction(a, b))
    elif operation is operator.mod:
        exact = a - b * int(Fraction(a, b))
    else:
        exact = operation(a, b)
    return int(np.uint64(exact % 2**64).astype(dtype)), exact


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_integers_compute_as_in_c_and_warn_just_when_they_wrap(dtype):
    limits = np.iinfo(dtype)
    random = np.random.default_rng(1)
    names = ("add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor")
    for operation in [getattr(operator, name) for name in names]:
        for _ in range(4):
            a, b = random.integers(limits.min, limits.max, 2, dtype, endpoint=True)
            b = b >> int(random.integers(limits.bits - 1)) | 1
            wrapped, exact = in_c(operation, int(a), int(b), dtype)
            for operands in ((a, b), (a, asc.ConstExpr(int(b))), (asc.ConstExpr(int(a)), b)):
                with warnings.catch_warnings(record=True) as said:
                    warnings.simplefilter("always")
                    assert int(computed(operation, *operands)) == wrapped
                assert bool(said) == (wrapped != exact)


@pytest.mark.parametrize("kind", [float, np.float16, np.float32])
def test_floats_round_after_each_operation(kind):
    held = np.float32 if kind is float else kind
    for a, b in np.random.default_rng(2).uniform(-9, 9, (10, 2)):
        expected = (held(a) * held(b) + held(0.1)) / held(b) - held(a)
        got = computed(lambda a, b: (a * b + 0.1) / b - a, kind(a), kind(b))
        assert float(got) == float(expected)


@pytest.mark.parametrize(
    ("function", "a", "b", "expected"),
    [
        (lambda a, b: (a + b) - a, 1e8, 1.0, 0.0),
        (operator.floordiv, 7.0, 2, 3.5),
        (operator.truediv, 1.0, 0.0, np.inf),
        (lambda a, _: a == 0.1, 0.1, 0, True),
        (operator.mul, np.int64(1 << 20), 1 << 20, 1 << 40),
        (operator.rshift, -7, 1, -4),
        (lambda a, b: -a / b, 7, 2, -3),
        (lambda a, b: 1.0 / a.cast(asc.float32) / b, 4, 2, 0.125),
        (lambda a, b: a.cast(asc.int32) / b, -7.9, 2, -3),
        (lambda a, b: a.max(b) / 2 + a.min(b) / 2, 7, -9, -1),
        (lambda a, b: a.ceildiv(b) * 10 + (-a).ceildiv(b), 7, 2, 37),
        (lambda a, b: a.astype(np.float32) / b, 7, 2, 3.5),
        (asc.ceildiv, -8, 2, -3),
        (lambda a, _: pyasc.number(7, asc.int64) / a, 2, 0, 3),
        (operator.floordiv, asc.ConstExpr(-7), asc.ConstExpr(2), -4),
    ],
)
def test_single_results(function, a, b, expected):
    assert float(computed(function, a, b)) == expected


def test_the_first_run_time_operand_gives_the_type():
    @pyasc.jit
    def kernel(note, n):
        share = 12.0
        limit = 8.5
        share /= n
        note(0.5 * n, n * 0.5, 1.0 / n, share, limit > n, 0.5 * 8)

    with pytest.warns(KernelWarning, match="0.5 becomes 0"):
        assert noted(kernel, 8) == [0, 0, 0, 1, False, 4]
    with pytest.warns(KernelWarning, match="wraps to 0"):
        assert computed(operator.mul, 1 << 20, np.int64(1 << 20)) == 0


@pytest.mark.parametrize(("function", "b"), [(operator.mod, 0), (operator.lshift, 32)])
def test_what_c_leaves_undefined_is_an_error(function, b):
    with pytest.raises(KernelError):
        computed(function, 1, b)


class Inner(asc.Struct):
    start = asc.Field(asc.int64)


class Tiling(asc.Struct):
    rows = asc.Field(asc.int32)
    scale = asc.Field(asc.float32)
    inner = asc.StructField(Inner)


def test_what_is_run_time_and_what_is_not():
    seven = 7

    @pyasc.jit
    def halves(value, constant: asc.ConstExpr, default=7):
        return value / 2, constant // 2, default / 2, 7

    @pyasc.jit
    def kernel(note, x, tiling, flag, constant: asc.ConstExpr[int]):
        for i in range(7, 8):
            note(i / 2)
        for i in pyasc.range(7, 8):
            note(i / 2)
        note((asc.get_block_idx() + 7) / 2, 7 / (2 * asc.get_block_num()))
        note(tiling.rows / 2, tiling.inner.start / 2)
        tiling.rows = 7
        x_gm = asc.GlobalTensor(x, 7)
        note(tiling.rows / 2, x_gm.get_value(0) / 2, x_gm(0) / 2, x_gm.get_size() / 2)
        note((7 if flag else 1) / 2, (1 if not tiling.rows > 0 else 7) / 2)
        size = 7
        if tiling.rows < 0:
            size = 1
        note(size / 2)
        a, b, c, d = halves(7, 7)
        note(a, b, c, d / 2)

        note("compile time")
        for i in pyasc.static_range(7, 8):
            note(i / 2)
        size = 1
        if constant > 0:
            size = 7
        note(seven / 2, constant / 2, size / 2, (7 if constant else 1) / 2)

    tiling = Tiling(rows=7, inner=Inner(start=7))
    seen = noted(kernel, np.full(8, 7, np.int32), tiling, True, 7)
    assert seen == [3] * 17 + ["compile time"] + [3.5] * 5
    assert tiling.rows / 2 == 3.5


def test_other_kernels_keep_pythons_arithmetic():
    @asc.jit
    def kernel(note, a, b, big):
        note(a // b, a % b, a / b, (big + 1.0) - big, asc.get_block_num() / 2)

    assert noted(kernel, -7, 2, 1e8) == [-4, 1, -3.5, 1.0, 0.5]


def test_a_traceback_shows_the_users_line_and_variables():
    class Operator:
        @pyasc.jit
        def kernel(self, count):
            for i in range(count):
                if i == 2:
                    raise LookupError(f"trip {i}")

    with pytest.raises(LookupError, match="trip 2") as caught:
        Operator.kernel[1](None, 5)
    frame, _ = list(traceback.walk_tb(caught.tb))[-1]
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise LookupError(f"trip {i}")'
    assert frame.f_locals["count"] == 5


def test_a_kernel_without_source_says_what_it_loses():
    made = {}
    exec("def kernel(note, a): note(a / 2)", made)
    with pytest.warns(KernelWarning, match="source of kernel cannot be read"):
        assert noted(pyasc.jit(made["kernel"]), 7) == [3]


def scale_rows(y, x, rows, width, factor, function):
    pipe = asc.TPipe()
    source = asc.TQue(asc.TPosition.VECIN)
    result = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(source, rows - 1, width * 4)
    pipe.init_buffer(result, rows - 1, width * 4)
    for row in range(rows):
        start = (asc.get_block_idx() * rows + row) * width
        burst = asc.DataCopyExtParams(rows - 2, width * 4)
        tile = source.alloc_tensor(asc.float32)
        padding = asc.DataCopyPadExtParams(is_pad=row > 0, padding_value=factor)
        asc.data_copy_pad(tile, asc.GlobalTensor(x + start), burst, padding)
        source.enque(tile)
        tile = source.deque(asc.float32)
        out = result.alloc_tensor(asc.float32)
        asc.set_ctrl_spr(rows - 2, 57 + rows, 57 + rows)
        asc.muls(out, tile, factor, width)
        asc.subs(out, out, row, width, rows - 2, asc.UnaryRepeatParams(1, 1, width // 8, 8))
        asc.divs(out[width // 2 :], out[width // 2 :], rows + 1, width // 2)
        asc.adds(out, out, tile.get_value(row), width)
        function(out, width, factor, (rows, width))
        source.free_tensor(tile)
        result.enque(out)
        out = result.deque(asc.float32)
        asc.data_copy(asc.GlobalTensor(y)[start:], out, width)
        result.free_tensor(out)


@pytest.mark.parametrize("values", [True, False])
def test_run_time_numbers_serve_wherever_a_number_does(values, capsys):
    @asc.vf
    def add_more(tile, count, factor, shape):
        print("traced")
        mask = reg.update_mask(asc.float32, reg.counter(count))
        value = reg.RegTensor(asc.float32)
        reg.load_align(value, tile)
        reg.adds(value, value, factor * 2 + shape[0] / 2, mask)
        reg.store_align(tile, value, mask)

    x = np.arange(2 * 3 * 64, dtype=np.float32)
    results = []
    for jit in (pyasc.jit, asc.jit):
        y = np.zeros_like(x)
        with ascendsim.Simulator(values=values):
            profile = jit(scale_rows)[2](y, x, 3, 64, 1.5, add_more)
        results.append((y.tolist(), profile.cycles))
        assert capsys.readouterr().out.count("traced") <= 1
    assert results[0] == results[1]
    assert y.any() == values


def test_a_wide_field_does_not_warn_and_a_narrow_one_does():
    @asc.jit
    def kernel(x, tiling, offset):
        tile = asc.LocalTensor(asc.float16, tile_size=32)
        asc.data_copy(tile, asc.GlobalTensor(x)[offset(tiling) :], 32)

    x = ascendsim.placeholder((600_000, 4096), "float16")
    tiling = Tiling(rows=550_000, inner=Inner(start=550_000))
    with ascendsim.Simulator(values=False):
        assert not kernel[1](x, tiling, lambda t: t.rows + t.inner.start * 4096).warnings
        with pytest.warns(KernelWarning, match="does not fit the 32-bit int"):
            kernel[1](x, tiling, lambda t: t.rows * 4096)


@pytest.mark.parametrize(("a", "b"), [(1 << 20, 1 << 12), (2, 1 << 30), (46_341, 46_341)])
def test_a_product_of_two_arguments_warns_and_keeps_its_value(a, b):
    @asc.jit
    def kernel(note, a, b):
        note(1 + a * b)

    with pytest.warns(KernelWarning, match="would wrap"):
        assert noted(kernel, a, b) == [a * b + 1]
