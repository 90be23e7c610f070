"""What a body reads without naming it counts too, and ordinary Python is still traced once."""

import abc
import collections.abc
import dataclasses
import functools
import itertools
import logging
import operator
import types
import typing
import warnings

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.reg.tracer import Tracer
from harness import fault, in_ub

LOG = logging.getLogger("trace_proofs")


def fill(x, k):
    value = reg.RegTensor(asc.float32)
    reg.duplicate(value, float(k))
    reg.store_align(x, value, reg.create_mask(asc.float32))


def result_of(call):
    return in_ub(call, np.zeros(64, np.float32))[0][0]


def require_followed(read, changes):
    """After each change, a vector function reads what plain Python reads, which is news."""
    function = asc.vf(lambda x: fill(x, read()))
    expected = []
    for change in changes:
        change()
        for _ in range(3):
            assert result_of(function) == np.float32(read())
        expected.append(read())
    assert len(set(expected)) == len(changes)


@pytest.fixture
def traces(monkeypatch):
    names = []
    trace = Tracer.trace

    def counted(tracer, name, *args):
        names.append(name)
        return trace(tracer, name, *args)

    monkeypatch.setattr(Tracer, "trace", counted)
    return names


class Bare:
    def __getitem__(self, name):
        return 5


@typing.runtime_checkable
class HasBias(typing.Protocol):
    bias: int


def with_gain(gain=1):
    return gain


@pytest.mark.parametrize(
    ("name", "values", "read"),
    [
        ("keys", (list, lambda: ["gain"]), lambda o: with_gain(**o)),
        ("keys", (list, lambda: ["gain"]), lambda o: len(dict(o))),
        ("dtype", (np.dtype("f2"), np.dtype("f4")), lambda o: np.finfo(o).bits),
        ("shape", ((2,), (3,)), lambda o: np.shape(o)[0]),
        ("size", (2, 3), lambda o: np.size(o)),
        ("sum", (lambda **_: 2, lambda **_: 3), lambda o: np.sum(o)),
        ("sqrt", (lambda: 2, lambda: 3), lambda o: np.sqrt(o)),
        ("__array__", (lambda *_, **__: np.ones(1), lambda *_, **__: np.zeros(1)), np.mean),
    ],
)
def test_an_attribute_that_python_or_numpy_reads_is_followed(name, values, read):
    holder = Bare()
    changes = [functools.partial(setattr, holder, name, value) for value in values]
    require_followed(lambda: read(holder), changes)


def test_what_isinstance_consults_is_followed():
    holder = Bare()
    require_followed(lambda: isinstance(holder, HasBias), [int, lambda: setattr(holder, "bias", 1)])
    marker = abc.ABCMeta("Marker", (), {})
    require_followed(lambda: isinstance(holder, marker), [int, lambda: marker.register(Bare)])

    class Pairs:
        pass

    def is_mapping(value):
        match value:
            case {}:
                return True
        return False

    pairs = Pairs()
    changes = [int, lambda: collections.abc.Mapping.register(Pairs)]
    require_followed(lambda: is_mapping(pairs), changes)


SQUARE = np.array([[1.0, 2], [3, 4]])


@pytest.mark.parametrize(
    ("values", "read"),
    [
        ((SQUARE, np.asfortranarray(SQUARE)), lambda a: a.ravel("K")[1]),
        ((np.arange(2)[:1], np.arange(3)[:1]), lambda a: len(a.base)),
        ((np.ones(1), np.broadcast_to(1.0, 1)), lambda a: a.flags.writeable),
        ([np.dtype("f4", metadata={"k": k}) for k in (2, 3)], lambda d: d.metadata["k"]),
        (
            [np.ones(1, np.dtype("f4", metadata={1: k})) for k in (2, 3)],
            lambda a: a.dtype.metadata[1],
        ),
        ((typing.Optional[int], typing.Optional[str]), lambda kind: isinstance(1, kind)),  # noqa: UP045
        ([type("Bytes", (bytearray,), {})(n) for n in (2, 3)], len),
    ],
)
def test_objects_that_are_equal_but_not_alike_are_told_apart(values, read):
    box = [None]
    changes = [functools.partial(box.__setitem__, 0, value) for value in values]
    require_followed(lambda: read(box[0]), changes)


def test_a_table_by_id_tells_equal_objects_apart():
    first, second = Bare(), Bare()
    gains = {id(first): 2, id(second): 3}
    function = asc.vf(lambda x, which: fill(x, gains[id(which)]))
    assert result_of(lambda x: function(x, first)) == 2
    assert result_of(lambda x: function(x, second)) == 3


@pytest.mark.parametrize("show", [str, lambda a: f"{a}", lambda a: "%s" % a])  # noqa: UP031
def test_numpys_print_options_are_followed(show):
    third = np.array([1 / 3])
    changes = [functools.partial(np.set_printoptions, precision=digits) for digits in (2, 4)]
    with np.printoptions():
        require_followed(lambda: len(show(third)), changes)


def test_what_was_missing_may_appear_later():
    def helper(gain):
        return gain

    def read():
        try:
            return helper() + helper.extra
        except TypeError:
            return 1
        except AttributeError:
            return 2

    changes = [functools.partial(setattr, helper, "__defaults__", (5,))]
    require_followed(read, [int, *changes, functools.partial(setattr, helper, "extra", 1)])


@pytest.mark.parametrize("maxsize", [None, 4])
def test_what_a_memoised_helper_remembers_is_followed(maxsize):
    box = [2]
    table = functools.lru_cache(maxsize)(lambda _: [box[0]])

    def change_the_result():
        table(0)[0] = 3
        box[0] = 4

    require_followed(lambda: table(0)[0], [int, change_the_result, table.cache_clear])


def test_a_patch_of_the_dsl_or_a_new_global_is_followed(monkeypatch):
    changes = [int, lambda: monkeypatch.setattr(asc, "ONE_BLK_SIZE", 7)]
    require_followed(lambda: asc.ONE_BLK_SIZE, changes)
    require_followed(lambda: abs(-2), [int, lambda: monkeypatch.setitem(globals(), "abs", int)])


@dataclasses.dataclass(frozen=True)
class Problem:
    gain: float
    x: np.ndarray


def matched(problem):
    match problem:
        case Problem(_, values):
            return values[0]


@pytest.mark.parametrize(
    "read", [lambda p: p.x[0], matched, lambda p: sum(map(ord, repr(p))), lambda p: vars(p)["x"][0]]
)
def test_a_large_array_that_is_read_is_followed(read):
    problem = Problem(2.0, np.zeros(1 << 20))
    require_followed(lambda: read(problem), [int, lambda: problem.x.fill(1)])


@functools.lru_cache
def coefficient(n):
    return 2 * n


LARGE = Problem(2.0, np.zeros(1 << 20))
SMALL = Problem(1.0, np.zeros(2))


@pytest.mark.parametrize(
    "read",
    [
        lambda: LOG.debug("tracing %d", 1) or 2,
        lambda: sum(a * b for a, b in itertools.product(range(2), range(3))) - 1,
        lambda: functools.reduce(operator.mul, [1, 2]),
        lambda: functools.partial(max, 1)(2),
        lambda: coefficient(1),
        lambda: np.cumsum(np.linspace(0, 2, 2))[1],
        lambda: dataclasses.replace(SMALL, gain=2.0).gain,
        lambda: LARGE.gain,
        lambda load=types.SimpleNamespace(load=4): np.sqrt(load.load),
    ],
)
def test_ordinary_python_is_traced_once(traces, read):
    coefficient(1)
    function = asc.vf(lambda x: fill(x, read()))
    assert [result_of(function) for _ in range(3)] == [2, 2, 2]
    assert len(traces) == 1


def warnings_of(function, calls):
    def body(x):
        for _ in range(calls):
            function(x)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ascendsim.KernelWarning)
        result_of(body)
    return [str(warning.message) for warning in caught]


def test_a_function_that_is_traced_on_many_calls_gets_one_warning():
    ones = itertools.repeat(1)
    seen = []
    unproved = asc.vf(lambda x: fill(x, next(ones)))
    assert warnings_of(unproved, 60) == warnings_of(unproved, 60) == []
    (text,) = warnings_of(unproved, 210)
    assert "`ones`" in text and "in the kernel" in text
    (text,) = warnings_of(asc.vf(lambda x: seen.append(1)), 110)
    assert "changes `seen`" in text
    assert warnings_of(asc.vf(lambda x: fill(x, 1)), 110) == []


def test_stand_ins_answer_isinstance():
    @asc.vf
    def body(x, k):
        for trip in asc.range(1):
            answers = (
                isinstance(x[0:], asc.LocalTensor),
                isinstance(k, float),
                isinstance(trip, int),
            )
            fill(x, sum(answers))

    assert result_of(lambda x: body(x, 1.0)) == 3


@pytest.mark.parametrize(
    "same",
    [
        lambda a, b: a == b,
        lambda a, b: a in [None, b],
        lambda a, b: len({a, b}) == 1,
        asc.vf(lambda a, b: a == b),
    ],
)
@pytest.mark.parametrize("in_a_tuple", [False, True])
def test_tensors_compare_as_in_the_kernel(traces, same, in_a_tuple):
    function = asc.vf(lambda y, x: fill(y, same(y, x[0] if in_a_tuple else x)))

    def body(y):
        for index in range(4):
            target = y[64 * index :]
            target.set_size(64)
            other = target if index % 2 else target[0:]
            function(target, (other,) if in_a_tuple else other)

    assert in_ub(body, np.zeros(256, np.float32))[0][::64].tolist() == [0, 1, 0, 1]
    assert len(traces) == 2


def is_float(value):
    return type(value) is float


def test_type_and_is_are_refused_only_where_they_would_be_wrong():
    typed = asc.vf(lambda x, k: fill(x, is_float(k)))
    assert result_of(lambda x: typed(x, 1)) == 0
    assert "isinstance(value" in fault("argument", result_of, lambda x: typed(x, 1.0))
    assert "isinstance(value" in fault("argument", result_of, lambda x: typed(x, x))
    same = asc.vf(lambda y, x: fill(y, 2 + (y is x)))
    assert result_of(lambda x: same(x, x[0:])) == 2
    assert "y == x" in fault("argument", result_of, lambda x: same(x, x))


@pytest.mark.parametrize("show", [str, repr, lambda i: f"{i:d}", lambda i: str([i])[1]])
def test_text_from_a_counter_is_that_of_each_trip(show):
    def body(x, gains):
        for trip in asc.range(5):
            fill(x[64 * trip :], gains.get(show(trip + 1), 2))
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_STORE)
        fill(x, int(show(trip)))

    function = asc.vf(body)
    zeros = np.zeros(320, np.float32)
    assert in_ub(lambda x: function(x, {}), zeros)[0][::64].tolist() == [4, 2, 2, 2, 2]
    assert in_ub(lambda x: function(x, {"5": 3}), zeros)[0][::64].tolist() == [4, 2, 2, 2, 3]


def test_print_shows_the_real_numbers(capsys):
    @asc.vf
    def body(k):
        for trip in asc.range(1, 4):
            print(trip, f"{2 * k:.1f}")
        for trip in asc.range(9):  # noqa: B007
            pass
        print(trip)

    result_of(lambda _: (body(1.0), body(2.0)))
    assert capsys.readouterr().out == "1 2.0\n2 2.0\n3 2.0\n8\n1 4.0\n2 4.0\n3 4.0\n8\n"


def test_type_is_refused_in_code_that_the_proof_did_not_reach():
    ones = itertools.repeat(1)
    typed = asc.vf(lambda x, k: fill(x, next(ones) + is_float(k)))
    assert result_of(lambda x: typed(x, 1)) == 1
    for _ in range(2):
        fault("argument", result_of, lambda x: typed(x, 1.0), match="isinstance")
