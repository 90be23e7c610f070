"""Simulator(keep_l2=True): a launch finds in L2 what the ones before it left."""

import weakref

import numpy as np
import pytest

import ascendsim
from ascendsim import asc

TILE = 4096
MIB = 1 << 20


@asc.jit
def copy(y, x, passes=1):
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT)
    pipe.init_buffer(queue, 2, 4 * TILE)
    starts = range(asc.get_block_idx() * TILE, x.size, asc.get_block_num() * TILE)
    for start in list(starts) * passes:
        local = queue.alloc_tensor(x.dtype)
        asc.data_copy(local, asc.GlobalTensor(x + start), TILE)
        queue.enque(local)
        asc.data_copy(asc.GlobalTensor(y + start), queue.deque(x.dtype), TILE)
        queue.free_tensor(local)


def array(mib=1):
    return np.zeros(int(mib * MIB) // 4, np.float32)


def placeholder(mib=1):
    return ascendsim.placeholder(int(mib * MIB) // 4, np.float32)


@pytest.mark.parametrize("make", [array, placeholder])
def test_the_second_launch_finds_the_first_ones_output(make):
    x, y, z = make(), make(), make()
    with ascendsim.Simulator(values=make is array):
        alone = [copy[4](y, x), copy[4](z, y)]
    with ascendsim.Simulator(values=make is array, keep_l2=True):
        first, second = copy[4](y, x), copy[4](z, y)
    assert first.cycles == alone[0].cycles
    assert second.cycles < alone[1].cycles
    assert (alone[1].traffic.hbm_read_bytes, second.traffic.hbm_read_bytes) == (MIB, 0)
    assert "kept in L2" not in str(alone[1])
    assert second.notes["kept in L2"].startswith("1.0 MB")


def test_a_view_is_known_by_the_memory_that_it_shows():
    x, y = array(), array(2)
    with ascendsim.Simulator(keep_l2=True):
        copy[4](y[: x.size], x)
        half_written = y[x.size // 2 : -x.size // 2].reshape(4, -1)
        assert copy[4](array(), half_written).traffic.hbm_read_bytes == MIB // 2


@pytest.mark.parametrize("make", [array, placeholder])
def test_a_new_array_at_a_freed_ones_address_is_not_in_l2(make):
    y = make(1 / 64)
    addresses = []
    with ascendsim.Simulator(values=make is array, keep_l2=True):
        for _ in range(20):
            x = make(1 / 64)
            addresses.append(id(x))
            assert copy[1](y, x).traffic.l2_hit_bytes == 0
            alive = weakref.ref(x)
            del x
            assert alive() is None
    assert len(set(addresses)) < len(addresses)


def test_what_earlier_launches_stored_is_written_back_by_later_ones():
    with ascendsim.Simulator(ascendsim.device(l2_mib=2), values=False, keep_l2=True) as simulator:
        for _ in range(8):
            copy[4](placeholder(), placeholder())
    written_back = [profile.traffic.hbm_written_bytes for profile in simulator.profiles]
    assert written_back[0] == 0
    assert 6 * MIB <= sum(written_back) <= 8 * MIB


def test_with_warm_the_launch_does_not_fill_l2_for_itself():
    x, y = placeholder(), placeholder()
    with ascendsim.Simulator(values=False, warm=True):
        repeated = copy[4](y, x)
    with ascendsim.Simulator(values=False, warm=True, keep_l2=True):
        first, second = copy[4](y, x), copy[4](y, x)
    assert first.traffic.hbm_read_bytes == MIB
    assert second.cycles == repeated.cycles


def test_advice_starts_from_the_same_l2_and_a_saved_profile_says_so(tmp_path):
    x, y = placeholder(16), placeholder(16)
    with ascendsim.Simulator(ascendsim.device(hbm_tb_s=0.2), values=False, keep_l2=True):
        first, second = copy[32](y, x), copy[32](x, y)
    assert "twice_the_bandwidth" in [advice.change for advice in first.limits]
    assert "twice_the_bandwidth" not in [advice.change for advice in second.limits]
    assert all(advice.duration_us > second.duration_us / 3 for advice in second.limits)
    second.save(tmp_path / "second.profile")
    assert "kept in L2" in str(ascendsim.load_profile(tmp_path / "second.profile"))


def test_a_chain_of_like_launches_that_overflow_l2_settles_at_the_second():
    small = ascendsim.device(l2_mib=8)
    x, y = placeholder(5), placeholder(5)
    with ascendsim.Simulator(small, values=False, checks=False, keep_l2=True):
        read_bytes = [copy[8](y, x).traffic.hbm_read_bytes for _ in range(10)]
    assert read_bytes[1] > 2 * MIB
    assert np.mean(read_bytes[-4:]) == pytest.approx(read_bytes[1], rel=0.15)


def test_passes_in_one_launch_cost_what_as_many_launches_do():
    small = ascendsim.device(l2_mib=8)
    x, y = placeholder(5), placeholder(5)
    with ascendsim.Simulator(small, values=False, checks=False):
        in_one = copy[16](y, x, 10)
    with ascendsim.Simulator(small, values=False, checks=False, keep_l2=True):
        in_many = [copy[16](y, x) for _ in range(10)]
    read_bytes = sum(profile.traffic.hbm_read_bytes for profile in in_many)
    assert in_one.traffic.hbm_read_bytes == pytest.approx(read_bytes, rel=0.05)


@pytest.mark.parametrize("writer_is_torch", [False, True])
@pytest.mark.parametrize("reader_is_torch", [False, True])
@pytest.mark.parametrize("writes_a_part", [False, True])
def test_torch_and_numpy_show_the_same_memory(writer_is_torch, reader_is_torch, writes_a_part):
    torch = pytest.importorskip("torch", reason="torch is optional")

    def shown(view, is_torch):
        return torch.from_numpy(view) if is_torch else view

    x = array(2)
    part = x[x.size // 2 :]
    written, read = (part, x) if writes_a_part else (x, part)
    with ascendsim.Simulator(keep_l2=True):
        copy[4](shown(written, writer_is_torch), np.zeros_like(written))
        traffic = copy[4](np.zeros_like(read), shown(read, reader_is_torch)).traffic
        assert traffic.l2_hit_bytes == MIB
        for _ in range(4):
            assert copy[4](array(), torch.zeros(MIB // 4)).traffic.l2_hit_bytes == 0


@pytest.mark.parametrize(
    "view", [lambda x: np.frombuffer(memoryview(x), x.dtype), np.lib.stride_tricks.as_strided]
)
def test_a_view_is_known_through_an_object_that_is_no_array(view):
    x = array()
    with ascendsim.Simulator(keep_l2=True):
        copy[4](x, array())
        assert copy[4](array(), view(x)).traffic.hbm_read_bytes == 0


def test_tensors_that_borrow_overlapping_parts_of_an_array_share_them():
    torch = pytest.importorskip("torch", reason="torch is optional")
    x = array(3)
    with ascendsim.Simulator(keep_l2=True):
        copy[4](torch.from_numpy(x[x.size // 3 :]), array(2))
        traffic = copy[4](array(2), torch.from_numpy(x[: -x.size // 3])).traffic
    assert traffic.l2_hit_bytes == MIB


def test_arrays_over_overlapping_parts_of_a_buffer_share_them():
    buffer = bytearray(3 * MIB)
    front = np.frombuffer(buffer, np.float32, count=2 * MIB // 4)
    back = np.frombuffer(buffer, np.float32, offset=MIB)
    with ascendsim.Simulator(keep_l2=True):
        copy[4](back, array(2))
        assert copy[4](array(2), front).traffic.l2_hit_bytes == MIB
        assert copy[4](array(2), back).traffic.l2_hit_bytes == 2 * MIB


@asc.jit
def fetch_a_tile(x):
    local = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, TILE)
    asc.data_copy(local, asc.GlobalTensor(x), TILE)


def test_freed_arrays_cost_no_more_state_than_what_is_left_of_them():
    with ascendsim.Simulator(values=False, checks=False, keep_l2=True):
        for _ in range(20):
            recording = fetch_a_tile[1](placeholder(64)).recording
    assert len(recording.held) == 19
    assert recording.gm_bytes < 65 * MIB
