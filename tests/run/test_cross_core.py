"""Vector cores that hand data to each other by cross-core flags."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault

S, MTE2, V, MTE3 = (asc.PipeID[f"PIPE_{name}"] for name in ("S", "MTE2", "V", "MTE3"))
ALL = asc.PipeID.PIPE_ALL
FILLED, TAKEN = 0, 1


def flag(event):
    asc.set_flag(asc.HardEvent[event])
    asc.wait_flag(asc.HardEvent[event])


def handshake(flag_id, mode, set_on, wait_on):
    asc.cross_core_set_flag(flag_id, mode, set_on)
    asc.cross_core_wait_flag(flag_id, mode, wait_on)


@asc.jit
def pass_around(y, x, mail, rounds, mode, set_on=MTE3, wait_on=MTE2, hands_back=True):
    """In each round, a core adds one to its tile and takes over that of its neighbour."""
    me, cores = asc.get_block_idx(), asc.get_block_num()
    neighbour = me ^ 1 if mode == 1 else (me + 1) % cores
    tile, mail = asc.LocalTensor(asc.float32, tile_size=8), asc.GlobalTensor(mail)
    asc.data_copy(tile, asc.GlobalTensor(x)[8 * me :], 8)
    for _ in range(rounds):
        flag("MTE2_V")
        asc.adds(tile, tile, 1.0, 8)
        flag("V_MTE3")
        asc.data_copy(mail[8 * me :], tile, 8)
        flag("MTE3_MTE2")
        handshake(FILLED, mode, set_on, wait_on)
        asc.data_copy(tile, mail[8 * neighbour :], 8)
        if hands_back:
            handshake(TAKEN, mode, MTE2, MTE3)
    flag("MTE2_MTE3")
    asc.data_copy(asc.GlobalTensor(y)[8 * me :], tile, 8)


def passed_around(cores, *arguments, **options):
    x = np.arange(8 * cores, dtype=np.float32).reshape(cores, 8)
    y, mail = ascendsim.empty(x.shape, x.dtype), ascendsim.empty(x.shape, x.dtype)
    profile = pass_around[cores](y, x, mail, *arguments, **options)
    return x, y, profile


@pytest.mark.parametrize("wait_on", [MTE2, S])
@pytest.mark.parametrize("checks", [True, False])
def test_data_goes_round_a_ring_and_between_pairs(wait_on, checks):
    with ascendsim.Simulator(checks=checks):
        x, y, _ = passed_around(5, 23, 0, wait_on=wait_on)
        assert_same(y, np.roll(x, -23, axis=0) + 23)
        x, y, _ = passed_around(6, 23, 1, wait_on=wait_on)
        assert_same(y, x[np.arange(6) ^ 1] + 23)


def test_pairs_may_run_in_waves_and_a_ring_may_not():
    with ascendsim.Simulator(ascendsim.device(vector_cores=3)):
        x, y, _ = passed_around(8, 3, 1)
        assert_same(y, x[np.arange(8) ^ 1] + 3)
        fault("deadlock", passed_around, 8, 3, 0, match="only 3 can run")


def test_the_cycles_need_neither_values_nor_checks_and_every_view_shows_them(tmp_path):
    profile = passed_around(4, 3, 0)[2]
    with ascendsim.Simulator(values=False, checks=False):
        assert passed_around(4, 3, 0)[2].cycles == profile.cycles
    profile.save(tmp_path / "saved")
    assert ascendsim.load_profile(tmp_path / "saved").timeline() == profile.timeline()
    profile.save_html(tmp_path / "page.html")
    profile.save_perfetto(tmp_path / "trace.json")
    profile.save_msprof(tmp_path / "msprof")
    assert "cross-core" in str(profile.explain())


@pytest.mark.parametrize("slip", [{"set_on": V}, {"wait_on": V}, {"hands_back": False}])
@pytest.mark.parametrize("mode", [0, 1])
def test_a_flag_on_the_wrong_pipe_or_in_one_direction_is_a_race(slip, mode):
    assert "cross-core flag orders" in fault("race", passed_around, 2, 2, mode, **slip)


def launch(body, cores=2, *arrays):
    return asc.jit(body)[cores](*arrays)


def test_a_wait_that_is_never_answered_is_a_deadlock_at_the_kernels_line():
    def only_the_first():
        if asc.get_block_idx() == 0:
            handshake(2, 1, MTE3, S)

    def wait_first():
        asc.cross_core_wait_flag(2, 0, V)
        asc.cross_core_set_flag(2, 0, V)

    with pytest.raises(ascendsim.KernelError, match="cores 1 do not set it") as caught:
        launch(only_the_first)
    assert caught.traceback[-1].name == "handshake"
    fault("deadlock", launch, wait_first, match="V waits for cross-core id 2")
    fault("deadlock", launch, lambda: handshake(2, 1, V, V), 3, match="3 .not launched")


def test_nothing_may_be_left_in_a_flag():
    def first_never_waits():
        asc.cross_core_set_flag(4, 1, V)
        if asc.get_block_idx():
            asc.cross_core_wait_flag(4, 1, V)

    def first_sets_alone():
        if asc.get_block_idx() == 0:
            asc.cross_core_set_flag(4, 1, V)

    fault("sync", launch, first_never_waits, match="is 1 when the kernel ends")
    fault("sync", launch, first_sets_alone, match="more often")


@pytest.mark.parametrize(
    ("rounds", "wait_on", "overflows"), [(15, MTE2, False), (16, MTE2, True), (40, S, False)]
)
def test_a_counter_may_not_be_able_to_pass_15(rounds, wait_on, overflows):
    def body():
        for _ in range(rounds):
            handshake(0, 1, MTE3, wait_on)

    if overflows:
        fault("sync", launch, body, match="could pass 15")
    else:
        assert launch(body).cycles > 0


def test_one_id_on_two_pipes_needs_an_order():
    def body(ordered):
        asc.cross_core_set_flag(0, 1, V)
        if ordered:
            flag("V_MTE3")
        asc.cross_core_set_flag(0, 1, MTE3)
        for _ in range(2):
            asc.cross_core_wait_flag(0)

    launch(body, 2, True)
    fault("sync", launch, body, 2, False, match="either order")


@pytest.mark.parametrize(
    "arguments", [(16, 1, V), (0, 2, V), (0, 3, V), (0, 1, S), (0, 1, ALL), (0.5, 1, V), (0, 1, 1)]
)
def test_arguments_are_checked(arguments):
    fault("argument", launch, lambda: asc.cross_core_set_flag(*arguments))


def flush(x):
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, x)


@pytest.mark.parametrize(
    ("slip", "phrase"),
    [
        (None, None),
        ("no flush", "still be in the scalar cache"),
        ("late flush", "still be in the scalar cache"),
        ("old line", "fetched before the write"),
    ],
)
def test_a_scalar_handed_over_must_leave_one_cache_and_miss_the_other(slip, phrase):
    seen = []

    def body(x):
        x, first = asc.GlobalTensor(x), asc.get_block_idx() == 0
        if not first and slip == "old line":
            x.get_value(1)
        handshake(1, 1, V, S)
        if first:
            x.set_value(0, 7)
            if slip in (None, "old line"):
                flush(x)
        flag("S_V")
        if first and slip == "late flush":
            flush(x)
        handshake(0, 1, V, S)
        if not first:
            seen.append(x.get_value(0))
            x.set_value(2, 8)
            flush(x)

    if slip:
        fault("race", launch, body, 2, np.zeros(16, np.int32), match=phrase)
    else:
        launch(body, 2, np.zeros(16, np.int32))
        assert seen == [7]


@pytest.mark.parametrize("reader", [0, 1])
def test_a_fault_behind_a_wait_is_raised_in_its_call_on_either_core(reader):
    def body(x):
        tile = asc.LocalTensor(asc.float32, tile_size=8)
        handshake(0, 1, MTE3, MTE2)
        if asc.get_block_idx() == reader:
            asc.data_copy(tile, asc.GlobalTensor(x), 8)
            asc.data_copy(asc.GlobalTensor(x)[8:], tile, 8)

    with pytest.raises(ascendsim.KernelError, match="read-after-write, MTE2 to MTE3") as caught:
        launch(body, 2, np.zeros(16, np.float32))
    assert caught.traceback[-1].name == "body"


@pytest.mark.parametrize("sets_first", [True, False])
def test_two_waits_for_one_id_need_an_order(sets_first):
    def sets():
        for _ in range(2):
            asc.cross_core_set_flag(0, 1, MTE3)

    def body():
        if sets_first or asc.get_block_idx():
            sets()
        asc.cross_core_wait_flag(0, 1, MTE2)
        if not (sets_first or asc.get_block_idx()):
            sets()
        asc.cross_core_wait_flag(0, 1, S)

    fault("sync", launch, body, match="either order")


def test_a_wait_may_come_before_its_own_cores_set():
    def body(y):
        me, y = asc.get_block_idx(), asc.GlobalTensor(y)
        mine, theirs = (asc.LocalTensor(asc.float32, addr=32 * k, tile_size=8) for k in range(2))
        asc.cross_core_wait_flag(0, 0, MTE2)
        asc.data_copy(theirs, y[8 * ((me + 1) % 3) :], 8)
        asc.duplicate(mine, float(me), 8)
        flag("V_MTE3")
        asc.data_copy(y[8 * me :], mine, 8)
        asc.cross_core_set_flag(0, 0, MTE3)
        flag("MTE2_MTE3")
        asc.data_copy(y[24 + 8 * me :], theirs, 8)

    y = ascendsim.empty((6, 8), np.float32)
    launch(body, 3, y)
    assert y[:, 0].tolist() == [0, 1, 2, 1, 2, 0]


def test_after_a_flag_the_cores_run_in_their_order():
    order = []

    def body():
        handshake(0, 0, V, MTE3)
        order.append(asc.get_block_idx())

    launch(body, 5)
    assert order == [0, 1, 2, 3, 4]


def test_a_deadlock_names_the_cores_at_sync_all():
    def body():
        if asc.get_block_idx():
            asc.sync_all()
        handshake(0, 1, V, S)
        if not asc.get_block_idx():
            asc.sync_all()

    fault("deadlock", launch, body, match="cores 1 wait at sync_all")
