"""Our L2, which has no sets, against a plain simulation of least-recently-used sets."""

import random
from collections import OrderedDict

import pytest

import ascendsim
from ascendsim import asc
from ascendsim.timing.l2 import CLEAN, L2
from ascendsim_isa.instructions import GmSide
from ascendsim_isa.places import GmArray

WAYS = 8
LINES = 1024  # That L2 holds. Here a line is as long as one copy.
LINE_BYTES = 1024
GM_BYTES = 16 * LINES * LINE_BYTES
DEVICE = ascendsim.device(l2_mib=1, l2_ways=WAYS)
GM = GmArray("gm", asc.uint8, (GM_BYTES,), GM_BYTES, None, True, ())
ONE_LINE = GmSide(GM, 1, LINE_BYTES, LINE_BYTES, False)


def misses_of_sets(passes):
    draw = random.Random(1)
    sets = [OrderedDict() for _ in range(LINES // WAYS)]
    set_of = draw.choices(sets, k=GM_BYTES // LINE_BYTES)
    shares = []
    for lines in passes:
        misses = 0
        for line in lines:
            its_set = set_of[line]
            misses += line not in its_set
            its_set[line] = True
            its_set.move_to_end(line)
            if len(its_set) > WAYS:
                its_set.popitem(last=False)
        shares.append(misses / len(lines))
    return shares


def our_misses(passes, launch_each=False):
    l2 = L2(DEVICE, GM_BYTES, None)
    shares = []
    for lines in passes:
        if launch_each:
            l2 = L2(DEVICE, GM_BYTES, l2.held())
        misses = 0
        for line in lines:
            _, absent = l2.use(ONE_LINE, line * LINE_BYTES, CLEAN)
            l2.evict()
            misses += absent > 0
        shares.append(misses / len(lines))
    return shares


def sweeps(size):
    return [range(int(size * LINES))] * 8


def there_and_back():
    there = range(2 * LINES)
    return [there, there[::-1]] * 3


def at_random():
    draw = random.Random(0)
    return [draw.choices(range(2 * LINES), k=2 * LINES) for _ in range(6)]


def sweeps_with_a_hot_part():
    """Hits on lines that were used just before must not age the others."""
    lines = []
    for line in range(5 * LINES // 4):
        lines += [64 + line, line % 64]
    return [lines] * 6


def half_kept_while_a_stream_passes():
    kept = range(LINES // 2)
    return [[*kept, *range(turn * LINES, turn * LINES + 3 * LINES // 4)] for turn in range(1, 9)]


PATTERNS = {
    "sweeps of 1.25": sweeps(1.25),
    "sweeps of 1.5": sweeps(1.5),
    "sweeps of 2.25": sweeps(2.25),
    "there and back": there_and_back(),
    "at random": at_random(),
    "a hot part": sweeps_with_a_hot_part(),
    "half kept": half_kept_while_a_stream_passes(),
}


@pytest.mark.parametrize("launch_each", [False, True])
@pytest.mark.parametrize("name", PATTERNS)
def test_every_pass_misses_about_as_often_as_in_real_sets(name, launch_each):
    """Ours misses less on sweeps, as it drops nothing until it is full, and more on a way back."""
    passes = PATTERNS[name]
    assert our_misses(passes, launch_each) == pytest.approx(misses_of_sets(passes), abs=0.11)


@pytest.mark.parametrize("size", [1.05, 1.15, 1.25])
def test_sweeps_do_not_drift_and_cost_the_same_in_one_launch_as_in_many(size):
    passes = sweeps(size) * 2
    in_one = our_misses(passes)
    in_many = our_misses(passes, launch_each=True)
    assert sum(in_one[-4:]) == pytest.approx(sum(in_one[1:5]), rel=0.1)
    assert sum(in_many) == pytest.approx(sum(in_one), rel=0.05)
