"""A search claims the same bits only where it has compared all that a function returns."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim_kernels import softmax

X = np.arange(1, 1025, dtype=np.float32)
DEFAULT = (1024, 30)
WHOLE = (1024, 0)
PART = (64, 0)
DOUBT = "the winner's bits may differ from the default's"


@dataclass
class Record:
    y: object


class Holder:
    def __init__(self, y):
        self.y = y


@asc.jit
def copy(y, x, count, pauses, stores=1):
    tile = asc.LocalTensor(asc.float32, tile_size=1024)
    asc.data_copy(tile, asc.GlobalTensor(x), count)
    for _ in range(pauses):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for _ in range(stores):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y), tile, count)


def search(function, tiling):
    found = ascendsim.explore(function, {"tiling": [tiling]}, workers=1)
    assert found.best.tiling == {"tiling": tiling}
    return found


def returning(wrap):
    def launch(tiling=DEFAULT):
        y = np.zeros_like(X)
        copy[1](y, X, *tiling)
        return np.ones(4), wrap(y)

    return launch


def in_a_cycle(y):
    items = [y]
    items.append(items)
    return items


def test_a_note_says_by_how_much_the_winner_differs():
    found = search(returning(lambda y: y), PART)
    (note,) = [note for note in found.notes if "against the default" in note]
    assert "elements differ" in note and "largest finite difference" in note


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: [{"deep": (y,)}],
        lambda y: Record([Record(y)]),
        lambda y: SimpleNamespace(y=y, label="run"),
        lambda y: y.sum(),
        lambda y: y.tobytes(),
        in_a_cycle,
    ],
)
def test_every_part_of_a_result_is_compared(wrap):
    assert search(returning(wrap), WHOLE).best.same_bits is True
    assert search(returning(wrap), PART).best.same_bits is False


@pytest.mark.parametrize(
    "wrap",
    [Holder, iter, set, lambda y: y.astype(object), lambda y: float(y.sum()), np.ndarray.tolist],
)
def test_what_cannot_be_compared_is_not_the_same(wrap):
    found = search(returning(wrap), PART)
    assert found.best.same_bits is None
    assert found.cautions == [DOUBT]
    assert "result[1]" in found.notes[0]


def test_an_operators_tiling_and_profile_are_no_outputs():
    def launch(tiling=1):
        return softmax(ascendsim.sample((64, 2048), "float16"), tiling={"cores": tiling})

    found = search(launch, 8)
    assert found.best.same_bits is True
    assert found.cautions == []


@pytest.mark.parametrize("make", [lambda: np.empty(1024, "f4"), lambda: np.empty_like(X)])
@pytest.mark.parametrize(("tiling", "same"), [((1024, 0, 1), True), ((512, 0, 2), False)])
def test_freed_memory_gives_no_winner_its_bits(make, tiling, same):
    def launch(tiling=(1024, 30, 1)):
        X.copy()  # It is freed at once, and the next array of its size takes its place.
        y = make()
        copy[1](y, X, *tiling)
        return y.copy()

    before = np.empty
    assert search(launch, tiling).best.same_bits is same
    assert np.empty is before


@pytest.mark.parametrize(("tiling", "same"), [((1024, 0, 1), True), ((512, 0, 2), False)])
def test_memory_that_torch_freed_gives_no_winner_its_bits(tiling, same):
    torch = pytest.importorskip("torch", reason="torch is optional")
    holes = []

    def launch(tiling=(1024, 30, 1)):
        torch.from_numpy(X).clone()
        y = torch.empty(1024)
        holes.append(y.numpy().copy())
        copy[1](y, X, *tiling)
        return y.numpy().copy()

    assert search(launch, tiling).best.same_bits is same
    assert np.isnan(holes[-1]).all()
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_winner_that_stores_less_into_old_contents_is_doubted():
    y = X.copy()

    def launch(tiling=DEFAULT):
        copy[1](y, X, *tiling)
        return y.copy()

    assert search(launch, WHOLE).best.same_bits is True
    assert search(launch, PART).cautions == [DOUBT]


def test_a_winner_may_store_less_into_an_output_that_is_checked():
    def launch(tiling=(1024, 30, 2)):
        y = ascendsim.empty(1024, "float32")
        copy[1](y, X, *tiling)
        return y

    assert search(launch, (1024, 0, 1)).best.same_bits is True


@pytest.mark.parametrize("made_before", [False, True])
def test_arrays_may_be_made_outside_the_functions_own_simulator(made_before):
    earlier = ascendsim.Simulator(warm=True)

    def launch(tiling=DEFAULT):
        x = ascendsim.sample(1024, "float32")
        y = ascendsim.empty(1024, "float32")
        simulator = earlier if made_before else ascendsim.Simulator(warm=True)
        with simulator:
            copy[1](y, x, *tiling)
        return y

    found = search(launch, WHOLE)
    with ascendsim.Simulator(warm=True):
        alone = copy[1](np.zeros_like(X), X, *WHOLE)
    assert found.best.cycles == alone.cycles
    assert found.best.same_bits is True
    assert "timed with values" in found.notes[0]


@pytest.mark.parametrize(
    ("off", "phrase"), [("values", "without values"), ("checks", "not fully checked")]
)
def test_a_simulator_that_the_search_cannot_adjust_is_admitted_to(off, phrase):
    earlier = ascendsim.Simulator(**{off: False})

    def launch(tiling=DEFAULT):
        with earlier:
            return returning(np.asarray)(tiling)

    found = search(launch, PART)
    assert phrase in found.verification
    assert found.best.same_bits is not True
