"""A traced vector function gives the right answer, or an error that shows the right spelling."""

import itertools
import types

import numpy as np
import pytest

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


def carried_offset(x):
    offset = 0
    for _ in asc.range(4):
        scale(x, 2.0, offset)
        offset += 64


def counted_for_later(x):
    trips = 0
    for trip in asc.range(4):
        scale(x, 2.0, 64 * trip)
        trips += 1
    scale(x, trips)


def counted_through_a_generator(x):
    def offsets():
        for trip in asc.range(4):
            yield 64 * trip

    seen = []
    for at in offsets():
        scale(x, 2.0, at)
        seen.append(1)
    scale(x, len(seen))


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
        (carried_offset, "next: offset"),
        (counted_for_later, "next: trips"),
        (counted_through_a_generator, "next: seen"),
        (rebound_accumulator, "accumulate in place"),
        (leaves_early, "left early"),
        (branches, "builtin range"),
        (keeps_the_counter, "outside that loop"),
        (plain_count, "reg.counter(200)"),
        (lambda x: asc.add(x, x, x, 64), "argument"),
    ],
)
def test_python_state_in_a_hardware_loop_is_refused(function, phrase):
    assert phrase in fault("argument", in_ub, asc.vf(function), X)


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
    for _, factor in zip(asc.range(4), [1.0, 1.0, 5.0, 5.0], strict=True):
        scale(x, factor)


@pytest.mark.parametrize(
    "make", [iter, reversed, itertools.chain, lambda x: map(float, x), lambda x: (k for k in x)]
)
def test_an_iterator_cannot_feed_a_hardware_loop(make):
    def body(x):
        factors = make([1.0, 1.0, 5.0, 5.0])
        for _ in asc.range(4):
            scale(x, next(factors))

    fault("argument", in_ub, asc.vf(body), X, match="factors")
    fault("argument", in_ub, asc.vf(zipped), X, match="zip")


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
