import gzip
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import ascendsim
import vector_add
from ascendsim.profile import storage
from ascendsim.profile.result import Change
from ascendsim.profile.trace import Kind, Reason
from profile_views import lasting, views_of
from saved_files import pack, unpack

DATA = Path(__file__).parents[1] / "data"
FORMAT_1 = DATA / "format_1"
SHOWN = json.loads(gzip.decompress((FORMAT_1 / "views.json.gz").read_bytes()))


def pinned(name):
    return ascendsim.load_profile(FORMAT_1 / f"{name}.profile")


def shown_by_the_first_release(name, profile):
    views = dict(SHOWN[name])
    # A title lists where the device differs from today's part, whose constants may be refitted.
    old_label = views.pop("device label")
    views["text"] = views["text"].replace(old_label, profile.device.label)
    views["summary"] = views["summary"] | {"warnings": []}
    return lasting(views)


@pytest.mark.parametrize("name", SHOWN)
def test_format_1_gives_every_view_that_it_gave(name, tmp_path):
    profile = pinned(name)
    expected = shown_by_the_first_release(name, profile)
    assert lasting(views_of(profile)) == expected

    profile.save(tmp_path / "again")
    assert unpack(tmp_path / "again")[0]["format"] == 2
    assert views_of(ascendsim.load_profile(tmp_path / "again")) == views_of(profile)


@pytest.mark.parametrize("name", SHOWN)
def test_format_1_keeps_its_device_and_its_events(name):
    header, events = unpack(FORMAT_1 / f"{name}.profile")
    profile = pinned(name)
    assert header["device"].items() <= dict(profile.device).items()
    for column in events.dtype.names:
        assert np.array_equal(profile.trace.events[column], events[column])


def waits_of(profile):
    events = profile.trace.events
    waits = events[events["kind"] == Kind.WAIT]
    names = profile.trace.tables.names
    return {(names[wait["name"]], wait["reason"], wait["flag"]) for wait in waits}


def test_migration_turns_wording_into_enums():
    assert waits_of(pinned("flags")) == {("wait_flag", Reason.FLAG, flag) for flag in (1, 2, 3)}
    assert waits_of(pinned("scalar_access")) == {("auto_sync", Reason.AUTO_SYNC, -1)}
    assert waits_of(pinned("sync_all")) == {
        ("pipe_barrier", Reason.BARRIER, -1),
        ("sync_all", Reason.BARRIER, -1),
    }
    assert waits_of(pinned("waves")) == {
        ("alloc_tensor", Reason.FREE_BUFFER, -1),
        ("deque", Reason.FILLED_BUFFER, -1),
    }
    assert [advice.change for advice in pinned("custom_device").advice] == [
        Change.HALF_THE_LATENCY,
        Change.MORE_BUFFERS,
        Change.TWICE_THE_BANDWIDTH,
        Change.HALF_VECTOR_TIME,
    ]
    assert pinned("nothing").advice[0].change is Change.REPEATED_LAUNCH


def launched():
    with ascendsim.Simulator(values=False) as simulator:
        vector_add.launch(cores=3, tile=512, buffers=1, size=5000)
    return simulator.profiles[0]


def test_a_launch_saves_and_opens_whole(tmp_path):
    profile = launched()
    profile.notes["rows"] = "12"
    profile.save(tmp_path / "saved")
    again = ascendsim.load_profile(tmp_path / "saved")
    assert views_of(again) == views_of(profile)
    assert again.advice == profile.advice
    assert again.device == profile.device
    assert waits_of(again) == waits_of(pinned("waves"))
    assert list(again.pipe_cycles) == ["S", "MTE2", "V", "MTE3"]


def test_a_new_device_field_breaks_no_file(tmp_path, monkeypatch):
    launched().save(tmp_path / "saved")
    paths = [tmp_path / "saved", *DATA.rglob("*.profile")]
    before = [str(ascendsim.load_profile(path).explain()) for path in paths]

    class LaterDevice(ascendsim.Device):
        new_lanes: int

    def later_part(name):
        part = ascendsim.device(name)
        return LaterDevice(**dict(part), new_lanes=part.vector_cores)

    monkeypatch.setattr(storage, "Device", LaterDevice)
    monkeypatch.setattr(storage, "device", later_part)
    assert [str(ascendsim.load_profile(path).explain()) for path in paths] == before
    assert pinned("waves").device.new_lanes == 64
    assert pinned("waves").device.vector_cores == 2


def test_a_missing_device_field_comes_from_the_part_of_that_name(tmp_path):
    header, events = unpack(FORMAT_1 / "waves.profile")
    del header["device"]["hbm_gib"]
    pack(tmp_path / "older", header, events)
    assert ascendsim.load_profile(tmp_path / "older").device.hbm_gib == 144


def test_fields_that_a_later_release_adds_are_ignored(tmp_path):
    profile = launched()
    profile.save(tmp_path / "saved")
    header, events = unpack(tmp_path / "saved")
    header["device"]["new_lanes"] = 7
    header["core_kinds"][0]["pipes"][0]["depth"] = 32
    header["energy_joules"] = 0.5
    pack(tmp_path / "later", header, events)
    assert str(ascendsim.load_profile(tmp_path / "later")) == str(profile)


def test_a_device_file_of_format_1_keeps_every_field():
    path = FORMAT_1 / "every_field.toml"
    written = tomllib.loads(path.read_text())
    del written["format"], written["base"]
    assert written.keys() == unpack(FORMAT_1 / "flags.profile")[0]["device"].keys()
    assert written.items() <= dict(ascendsim.device(path)).items()
