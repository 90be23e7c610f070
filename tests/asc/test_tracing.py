"""A traced vector function gives the right answer, or an error that shows the right spelling."""

import itertools
import types

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub

X = np.arange(256, dtype=np.float32)
GAIN = 2.0


def scale(x, factor, at=0):
    value, every = reg.RegTensor(asc.float32), reg.create_mask(asc.float32)
    reg.load_align(value, x[at:])
    reg.muls(value, value, factor, every)
    reg.store_align(x[at:], value, every)
    return value


def counted_for_later(x):
    trips = 0
    for trip in asc.range(4):
        scale(x, 2.0, 64 * trip)
        trips += 1
    barrier()
    scale(x, trips)


def counted_through_a_generator(x):
    def offsets():
        for trip in asc.range(4):
            yield 64 * trip

    seen = []
    for at in offsets():
        scale(x, 2.0, at)
        seen.append(1)
    barrier()
    scale(x, len(seen))


def collected(x):
    registers = [scale(x, 2.0, 64 * trip) for trip in asc.range(4)]
    barrier()
    scale(x, len(registers))


def barrier():
    reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)


def keeps_an_early_register(x):
    registers = [scale(x, 2.0, 64 * trip) for trip in asc.range(4)]
    reg.store_align(x, registers[0], reg.create_mask(asc.float32))


def lags_a_trip(x):
    previous = None
    for trip in asc.range(4):
        scale(x, 2.0, 64 * (trip if previous is None else previous))
        previous = trip


def unrolled_plain_count(x):
    for _ in range(2):
        reg.update_mask(asc.float32, 100)


def rebound_accumulator(x):
    total, every = scale(x, 1.0), reg.create_mask(asc.float32)
    for _ in asc.range(3):
        reg.add(doubled := reg.RegTensor(asc.float32), total, total, every)
        total = doubled


def leaves_early(x):
    for _ in asc.range(4):
        break


def branches(x):
    for trip in asc.range(4):
        if trip == 3:
            scale(x, 2.0)


def keeps_the_counter(x):
    for trip in asc.range(4):  # noqa: B007
        pass
    scale(x, 2.0, 64 * trip)


def plain_count(x):
    for _ in asc.range(4):
        reg.update_mask(asc.float32, 200)


@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        (rebound_accumulator, "accumulate in place"),
        (leaves_early, "left early"),
        (branches, "builtin range"),
        (keeps_the_counter, "outside that loop"),
        (plain_count, "reg.counter(200)"),
        (unrolled_plain_count, "reg.counter(100)"),
        (keeps_an_early_register, "on an earlier trip"),
        (lags_a_trip, "on a later trip"),
        (lambda x: asc.add(x, x, x, 64), "argument"),
    ],
)
def test_python_state_in_a_hardware_loop_is_refused(function, phrase):
    assert phrase in fault("argument", in_ub, asc.vf(function), X)


@pytest.mark.parametrize("function", [counted_for_later, counted_through_a_generator, collected])
def test_state_that_no_trip_depends_on_ends_as_python_means_it(function):
    assert_same(in_ub(asc.vf(function), X)[0][:64], X[:64] * 2 * 4)


def test_a_float_is_a_run_time_argument():
    function = asc.vf(lambda x, factor: scale(x, 1 / factor + 1) and None)
    assert "branch on a register" in fault("argument", in_ub, lambda x: function(x, 2.0), X)

    @asc.vf
    def inverse(x, factor):
        scale(x, 1 / np.sqrt(factor) + 1)

    assert_same(in_ub(lambda x: (inverse(x, 4.0), inverse(x, 0.25)), X)[0][:64], X[:64] * 1.5 * 3)
    assert "pass an int or a bool" in fault(
        "argument", in_ub, lambda x: asc.vf(lambda f: None if f > 0 else 0)(1.0), X
    )


def test_a_trace_follows_changes_to_globals_closures_and_objects(monkeypatch):
    table, settings = {"gain": 2.0}, types.SimpleNamespace(gain=2.0)

    class Scaler:
        gain = 2.0

        def factor(self):
            return self.gain

        @asc.vf
        def run(self, x):
            scale(x, self.factor())

    def helper(x):
        scale(x, GAIN)

    def closing_over(gain):
        return asc.vf(lambda x: [scale(x, gain)].clear())

    scaler, by_global = Scaler(), asc.vf(lambda x: helper(x))
    functions = [
        by_global,
        scaler.run,
        asc.vf(lambda x: [scale(x, table["gain"])].clear()),
        asc.vf(lambda x: [scale(x, settings.gain)].clear()),
    ]
    for gain in (2.0, 3.0, 2.0, -0.0, 0.0):
        table["gain"] = settings.gain = scaler.gain = gain
        monkeypatch.setitem(globals(), "GAIN", gain)
        for function in (*functions, closing_over(gain)):
            assert_same(in_ub(function, X)[0][:64], X[:64] * np.float32(gain))


def test_captured_tensors_and_post_updates():
    def body(y, x):
        @asc.vf
        def every_other_register():
            value, every, source = reg.RegTensor(asc.float32), reg.create_mask(asc.float32), x[64:]
            for _ in asc.range(2):
                for _ in asc.range(1):
                    reg.load_align(value, source, post_update=128)
                reg.store_align(y, value, every, post_update=64)

        every_other_register()

    assert_same(in_ub(body, X[:128] * 0, X)[0], X.reshape(2, 2, 64)[:, 1].ravel())
    assert_same(
        in_ub(lambda x, y: body(y, x), X, X[:128] * 0)[1], X.reshape(2, 2, 64)[:, 1].ravel()
    )


def zipped(x):
    for trip, factor in zip(asc.range(4), [1.0, 1.0, 5.0, 5.0], strict=True):
        scale(x, factor, 64 * trip)


@pytest.mark.parametrize(
    "make", [iter, reversed, itertools.chain, lambda x: map(float, x), lambda x: (k for k in x)]
)
def test_an_iterator_cannot_feed_floats_to_a_hardware_loop(make):
    def body(x):
        factors = make([1.0, 1.0, 5.0, 5.0])
        for trip in asc.range(4):
            scale(x, next(factors), 64 * trip)

    for function in (body, zipped):
        with pytest.raises(ascendsim.KernelError, match="change from one trip"):
            in_ub(asc.vf(function), X)


def test_a_hardware_range_can_be_named_and_used_again():
    def body(x):
        trips = asc.range(4)
        for trip in trips:
            scale(x, 2.0, 64 * trip)
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
        for at in (64 * trip for trip in trips):
            scale(x, 3.0, at)

    assert_same(in_ub(asc.vf(body), X)[0], 6 * X)


def test_a_trace_follows_types_and_computed_attributes():
    class Gains:
        gain_1 = 1.0

    @asc.vf
    def body(x, flag, factor):
        factor = factor if isinstance(factor, float) else 0.0
        scale(x, factor * getattr(Gains, f"gain_{int(flag)}") * (2 if flag is True else 1))

    for flag, Gains.gain_1, total in [(1, 1.0, 3), (True, 1.0, 6), (True, 5.0, 30)]:
        assert in_ub(lambda x, flag=flag: body(x, flag, 3.0), X)[0][1] == total


def test_a_kernel_may_count_a_plain_integer_down_itself():
    def body(y, x):
        value = reg.RegTensor(asc.float32)
        for row in asc.range(2):
            for start in (0, 64):
                mask = reg.update_mask(asc.float32, 100 - start)
                reg.load_align(value, x[128 * row + start :])
                reg.store_align(y[128 * row + start :], value, mask)

    expected = np.where(np.arange(256) % 128 < 100, X, 0)
    assert_same(in_ub(asc.vf(body), X * 0, X)[0], expected)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,)])
def test_pointers_pass_by_value_from_one_vector_function_to_another(wrap):
    @asc.vf
    def last_of_two(y, source):
        x = source[0] if isinstance(source, tuple) else source
        value = reg.RegTensor(asc.float32)
        for _ in asc.range(2):
            reg.load_align(value, x, post_update=64)
        reg.store_align(y, value, reg.create_mask(asc.float32))

    def twice(y, x):
        last_of_two(y, wrap(x))
        last_of_two(y[64:], wrap(x))

    for caller in (twice, asc.vf(twice)):
        assert_same(in_ub(caller, X[:128] * 0, X)[0], np.tile(X[64:128], 2))


def test_the_names_of_keywords_are_not_mistaken_for_values():
    @asc.vf
    def body(*args, **kwargs):
        x = kwargs["x"] if kwargs else args[1]
        scale(x, 2 if kwargs else 3)

    assert in_ub(lambda x: body(x=x), X)[0][1] == 2
    assert in_ub(lambda x: body("x", x), X)[0][1] == 3


def test_tensors_in_a_tuple_may_be_one_and_the_same():
    @asc.vf
    def double(pair):
        value, every = reg.RegTensor(asc.float32), reg.create_mask(asc.float32)
        reg.load_align(value, pair[1])
        reg.muls(value, value, 2.0, every)
        reg.store_align(pair[0], value, every)

    def body(a, b):
        double((a, a))
        double((b, a))

    assert_same(in_ub(body, X[:64], X[:64] * 0)[1], 4 * X[:64])


def test_a_loop_that_cannot_be_proved_alike_is_refused_before_it_takes_long():
    def body(x):
        ticks = itertools.count()
        for _ in asc.range(1000):
            for _ in asc.range(1000):
                next(ticks)
                scale(x, 1.0)

    fault("capacity", in_ub, asc.vf(body), X, match="ticks")
