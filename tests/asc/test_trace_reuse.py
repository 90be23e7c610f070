"""However Python holds a constant, a vector function computes with the value that it has now."""

import abc
import collections
import contextvars
import dataclasses
import enum
import fractions
import functools
import io
import itertools
import math
import operator
import os
import random
import sys
import threading
import types
import typing
import weakref

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.reg.tracer import Tracer
from harness import in_ub

HELD = None
WAYS = []


def way(make):
    """`make()` returns two functions: one stores a number, and one reads it back."""
    WAYS.append(make)
    return make


def attribute_of(holder, read, name="k"):
    return functools.partial(setattr, holder, name), lambda: read(holder)


def replaced(build, read):
    """A new object for each number."""
    held = None

    def put(k):
        nonlocal held
        held = build(k)

    return put, lambda: read(held)


class Plain:
    def __init__(self, k=0):
        self.k = k

    def __call__(self):
        return self.k

    def __getitem__(self, _):
        return self.k

    def __float__(self):
        return float(self.k)

    def __iter__(self):
        yield self.k

    def __radd__(self, other):
        return self.k + other

    def method(self):
        return self.k

    @property
    def prop(self):
        return self.k

    @functools.cached_property
    def cached(self):
        return self.k


class Derived(Plain, abc.ABC):
    def method(self):
        return super().method()


class Slotted:
    __slots__ = ("k",)


class Proxy:
    def __getattr__(self, name):
        return self.inner[name]


class Descriptor:
    def __get__(self, instance, owner):
        return self.k


class NumberWithMore(int):
    pass


@dataclasses.dataclass(frozen=True)
class Frozen:
    k: float
    hidden: list = dataclasses.field(default_factory=list, compare=False)


class Named(typing.NamedTuple):
    k: float

    def twice(self):
        return 2 * self.k


class Tiling(asc.Struct):
    k = asc.Field(asc.float32)


def matched(value):
    match value:
        case Frozen(k):
            return k


def in_an_error(k):
    return ValueError(k)


for read in (
    lambda o: o.k,
    lambda o: o(),
    lambda o: o[0],
    lambda o: float(o),
    lambda o: [*o][0],  # noqa: RUF015
    lambda o: -0.0 + o,
    lambda o: o.method(),
    lambda o: o.prop,
    lambda o: vars(o)["k"],
    lambda o: o.__dict__["k"],
    lambda o: getattr(o, chr(107)),
    lambda o: float("{0.k}".format(o)),  # noqa: UP030, UP032
    operator.attrgetter("k"),
    operator.methodcaller("method"),
):
    way(lambda read=read: attribute_of(Derived(), read))
    way(lambda read=read: replaced(Plain, read))

for holder in (Slotted, types.SimpleNamespace, threading.local, NumberWithMore, Tiling):
    way(lambda holder=holder: attribute_of(holder(), lambda o: o.k))

for build, read in (
    (Plain, lambda o: o.cached),
    (Frozen, lambda o: o.k),
    (Frozen, matched),
    (Frozen, lambda o: dataclasses.astuple(o)[0]),
    (lambda k: Frozen(0, [k]), lambda o: o.hidden[0]),
    (Named, lambda o: o.twice() / 2),
    (Named, lambda o: o._asdict()["k"]),
    (lambda k: Plain(k).method, lambda o: o()),
    (lambda k: {0: k}.get, lambda o: o(0)),
    (lambda k: functools.partial(max, k), lambda o: o(-math.inf)),
    (lambda k: lambda value=k: value, lambda o: o()),
    (lambda k: lambda *, value=k: value, lambda o: o()),
    (lambda k: type("Made", (), {"k": k}), lambda o: o.k),
    (lambda k: type("Meta", (type,), {"k": k})("Made", (), {}), lambda o: o.k),
    (lambda k: type(repr(k), (), {}), lambda o: float(o.__name__)),
    (lambda k: enum.Enum("Made", {"K": k}), lambda o: o.K.value),
    (lambda k: enum.Enum("Made", {"K": k}).K, lambda o: o.value),
    (lambda k: np.array([k]), lambda o: o[0]),
    (lambda k: np.array([Plain(k)], object), lambda o: float(o.item())),
    (lambda k: np.array([(k,)], [("k", "f8")])[0], lambda o: o["k"]),
    (np.float32, float),
    (complex, lambda o: o.real),
    (lambda k: slice(k), lambda o: o.stop),
    (lambda k: frozenset([k]), max),
    (lambda k: collections.ChainMap({0: k}), lambda o: o[0]),
    (lambda k: collections.defaultdict(lambda: k), lambda o: o[0]),
    (lambda k: types.MappingProxyType({0: k}), lambda o: o[0]),
    (lambda k: bytearray(repr(k).encode()), float),
    (lambda k: io.StringIO(repr(k)), lambda o: float(o.getvalue())),
    (itertools.repeat, next),
    (in_an_error, lambda o: o.args[0]),
    (lambda k: (fractions.Fraction(k), math.copysign(1, k)), lambda o: math.copysign(*o)),
):
    way(functools.partial(replaced, build, read))

for make in (lambda: [0], dict, collections.OrderedDict, lambda: collections.deque([0])):
    way(lambda make=make: item_of(make()))
way(lambda: item_of(np.zeros(1)))
way(lambda: item_of(collections.UserDict()))
way(lambda: attribute_of(lambda: None, lambda o: o.k))
way(lambda: attribute_of(asc.vf(lambda: None), lambda o: o.k))
way(lambda: attribute_of(type("Made", (), {}), lambda o: o().k))
way(lambda: attribute_of(types.ModuleType("settings"), lambda o: o.k))


def item_of(container):
    return functools.partial(container.__setitem__, 0), lambda: container[0]


@way
def a_global():
    return lambda k: globals().update(HELD=k), lambda: HELD


@way
def a_computed_global():
    return lambda k: globals().update(HELD=k), lambda: globals()["HE" + "ld".upper()]


@way
def evaluated():
    return lambda k: globals().update(HELD=k), lambda: eval("HELD + -0.0")


@way
def an_import():
    settings = sys.modules["trace_reuse_settings"] = types.ModuleType("trace_reuse_settings")

    def get():
        from trace_reuse_settings import k

        return k

    return functools.partial(setattr, settings, "k"), get


@way
def sys_modules():
    return lambda k: globals().update(HELD=k), lambda: sys.modules[__name__].HELD


@way
def the_environment():
    def put(k):
        os.environ["ASCENDSIM_TEST_K"] = repr(k)

    return put, lambda: float(os.getenv("ASCENDSIM_TEST_K"))


@way
def a_context_variable():
    variable = contextvars.ContextVar("k")
    return variable.set, variable.get


@way
def a_weak_reference():
    target = Plain()
    reference = weakref.ref(target)
    return functools.partial(setattr, target, "k"), lambda: reference().k


@way
def a_memoised_function():
    box = [0]
    get = functools.cache(lambda: box[0])

    def put(k):
        box[0] = k
        get.cache_clear()

    return put, get


@way
def a_proxy():
    proxy = Proxy()
    return lambda k: setattr(proxy, "inner", {"k": k}), lambda: proxy.k


@way
def a_descriptor():
    descriptor = Descriptor()
    owner = type("Owner", (), {"value": descriptor})()
    return functools.partial(setattr, descriptor, "k"), lambda: owner.value


@way
def a_changed_class():
    holder = Plain()

    def put(k):
        holder.__class__ = type("Made", (), {"value": k})

    return put, lambda: holder.value


@way
def a_new_attribute_that_hides_the_class():
    kind = type("Made", (), {"k": 2.0})
    holder = kind()

    def put(k):
        vars(holder).clear()
        if k != kind.k:
            holder.k = k

    return put, lambda: holder.k


@way
def changed_defaults():
    def get(k=0):
        return k

    return lambda k: setattr(get, "__defaults__", (k,)), get


@way
def changed_code():
    def get():
        return 0

    return lambda k: setattr(get, "__code__", eval(f"lambda: {k!r}").__code__), get


def fill(x, k):
    value = reg.RegTensor(asc.float32)
    reg.duplicate(value, k)
    reg.store_align(x, value, reg.create_mask(asc.float32))


NUMBERS = (2.0, 3.0, 0.0, -0.0)


@pytest.mark.parametrize("seed", range(len(WAYS)))
def test_a_reused_trace_equals_a_fresh_one(seed):
    put, get = WAYS[seed]()
    by_closure = asc.vf(lambda x: fill(x, get()))
    by_argument = asc.vf(lambda x, read: fill(x, read()))
    in_a_tuple = asc.vf(lambda x, held: fill(x, held[0]()))
    calls = (by_closure, lambda x: by_argument(x, get), lambda x: in_a_tuple(x, (get,)))
    rng = random.Random(seed)
    numbers = [*NUMBERS, *rng.choices(NUMBERS, k=4)]

    def body(x):
        for index, (k, call) in enumerate(itertools.product(numbers, calls)):
            put(k)
            call(x[64 * index :])

    (filled,) = in_ub(body, np.ones(64 * len(numbers) * len(calls), np.float32))
    assert filled.tobytes() == np.float32(numbers).repeat(64 * len(calls)).tobytes()


@pytest.mark.parametrize("seed", range(len(WAYS)))
def test_a_constant_that_changes_on_a_late_trip_is_followed(seed):
    put, get = WAYS[seed]()
    late = random.Random(seed).randrange(3, 6)

    @asc.vf
    def body(x):
        put(1.0)
        for trip in asc.range(6):
            count = get()
            fill(x[64 * trip :], -0.0 if count > late else 0.0)
            put(count + 1)

    (filled,) = in_ub(body, np.ones(6 * 64, np.float32))
    zeros = np.float32([0.0] * late + [-0.0] * (6 - late))
    assert filled.tobytes() == zeros.repeat(64).tobytes()


def test_a_body_that_changes_its_surroundings_runs_each_time():
    box = [0]

    @asc.vf
    def body(x):
        box[0] += 1
        fill(x, box[0])

    def calls(x):
        body(x)
        box[0] = 0
        body(x[64:])
        body(x[128:])

    assert in_ub(calls, np.zeros(192, np.float32))[0][::64].tolist() == [1, 1, 2]


class Mode(enum.IntEnum):
    PLAIN = 1


@pytest.mark.parametrize(
    ("held", "read"),
    [
        (Named(2.0), lambda o: o.twice()),
        (Frozen(2.0), lambda o: o.k),
        (Derived(2.0), lambda o: o.method()),
        (Tiling(k=2.0), lambda o: o.k),
        (Mode.PLAIN, lambda o: o.value + (o is Mode.PLAIN)),
        ({"k": [2.0]}, lambda o: math.sqrt(o["k"][0]) * np.float32(np.pi)),
        (np.arange(3), lambda o: int(o[1])),
        ("float32", lambda o: getattr(asc, o).bits),
    ],
)
def test_ordinary_constants_are_traced_once_and_for_two_trips(monkeypatch, held, read):
    steps = []
    record = Tracer.step
    monkeypatch.setattr(Tracer, "step", lambda *a, **k: steps.append(record(*a, **k)))

    @asc.vf
    def body(x, constants):
        for trip in asc.range(8):
            fill(x[64 * trip :], read(constants))

    for _ in range(3):
        in_ub(lambda x: body(x, held), np.zeros(512, np.float32))
    assert len(steps) == 2 * 3
