"""Any file either raises one clear ValueError, or opens and gives every view."""

import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ascendsim
from profile_views import views_of
from saved_files import npy_bytes, pack, pack_bytes, unpack

DATA = Path(__file__).parents[1] / "data"
FILES = [
    "format_1/flags.profile",
    "format_1/waves.profile",
    "format_2_mixed.profile",
    "format_2_cube.profile",
]
EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))  # Raise it for a longer search.

ODD_NUMBERS = [0, -1, 1, 2, 5, 0.5, 1e-320, 1e-9, 1e18, 1e29, 1e308, 10**400, np.nan, np.inf]
ODD_TEXTS = ["", "S", "AIC", "cube", "{x}", "\ud800", "\x00\x1b[2J\n", "../..", "/", "#000000"]
ODD_VALUES = [*ODD_NUMBERS, *ODD_TEXTS, None, True, [], {}, [[]], [0, 0]]


def opened(path):
    """The profile, or None if it was refused as it should be."""
    try:
        return ascendsim.load_profile(path)
    except ValueError as error:
        message = str(error)
        assert type(error) is ValueError
        assert message.startswith(str(path)) and message.isprintable() and len(message) < 800
        assert "damaged" in message or "upgrade" in message
        return None


def survives(path):
    profile = opened(path)
    if profile is not None:
        views = views_of(profile)
        for text in (views["text"], views["explanation"], *views["timelines"], repr(profile)):
            assert text.replace("\n", "").isprintable()
        profile._repr_html_()
        profile.save(path)
        assert str(ascendsim.load_profile(path)) == views["text"]
    return profile is not None


@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes_are_refused_or_change_nothing(name, tmp_path):
    good = (DATA / name).read_bytes()
    original = ascendsim.load_profile(DATA / name)
    rng = random.Random(name)
    directory = good.index(b"PK\x01\x02")
    # Most of a zip reader's branches hang on the directory at the end of the file.
    places = [*range(directory, len(good)), *rng.choices(range(directory), k=100)] * EFFORT
    versions = [good[: rng.randrange(len(good))] for _ in range(20)]
    for place in places:
        damaged = bytearray(good)
        damaged[place] ^= 1 << rng.randrange(8)
        versions.append(damaged)
    refused = 0
    for version in versions:
        (tmp_path / "damaged").write_bytes(version)
        profile = opened(tmp_path / "damaged")
        if profile is None:
            refused += 1
        else:
            assert str(profile) == str(original)
            assert profile.trace.tables == original.trace.tables
            assert np.array_equal(profile.trace.events, original.trace.events)
    assert refused > len(versions) / 2


def damage_header(header, rng):
    holder = header
    key = rng.choice(list(header))
    while isinstance(holder[key], list | dict) and holder[key] and rng.random() < 0.9:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    how = rng.random()
    if how < 0.15:
        del holder[key]
    elif how < 0.3:
        holder[key] = rng.choice(ODD_VALUES)
    elif isinstance(holder[key], str):
        holder[key] = rng.choice(ODD_TEXTS)
    else:
        holder[key] = rng.choice(ODD_NUMBERS)


def damage_events(events, rng):
    column = events[rng.choice(events.dtype.names)]
    if column.dtype.kind == "f":
        odd = [-1, 0, 1e300, np.nan, np.inf]
    else:
        odd = [-2, -1, 0, 1, 4, 7, 8, np.iinfo(column.dtype).max]
    how = rng.random()
    if how < 0.4:
        column[rng.randrange(len(column))] = rng.choice(odd)
    elif how < 0.6:
        column[:] = rng.choice(odd)
    elif how < 0.8:
        column[rng.randrange(len(column))] = rng.choice(column)
    else:
        column[:] = rng.sample(column.tolist(), len(column))


@pytest.mark.parametrize("name", FILES)
def test_no_view_fails_on_a_file_that_opened(name, tmp_path):
    rng = random.Random(name)
    outcomes = []
    for trial in range(40 * EFFORT):
        header, events = unpack(DATA / name)
        if trial % 2:
            damage_header(header, rng)
        else:
            damage_events(events, rng)
        pack(tmp_path / "changed", header, events)
        outcomes.append(survives(tmp_path / "changed"))
    assert set(outcomes) == {True, False}


@pytest.mark.parametrize("flag_bit", [1, 32, 64])
def test_a_zip_that_claims_to_be_encrypted_or_patched_is_damaged(flag_bit, tmp_path):
    damaged = bytearray((DATA / FILES[0]).read_bytes())
    damaged[damaged.index(b"PK\x01\x02") + 8] |= flag_bit
    (tmp_path / "damaged").write_bytes(damaged)
    assert opened(tmp_path / "damaged") is None


def test_waits_that_cause_each_other_do_not_hang_the_explanation(tmp_path):
    header, events = unpack(DATA / "format_2_mixed.profile")
    waits = np.flatnonzero(events["cause"] >= 0)
    events["cause"][waits] = waits
    pack(tmp_path / "ring", header, events)
    assert survives(tmp_path / "ring")


def test_other_files_are_refused(tmp_path):
    header, events = unpack(DATA / FILES[0])
    text = json.dumps(header)
    table = npy_bytes(events)
    huge = table.replace(f"({len(events)},)".encode(), b"(9999999999999,)")
    contents = [
        ("[" * 100_000, table),
        ("[1, 2]", table),
        (b"\xff\xfe\x00", table),
        (json.dumps(header | {"format": "1"}), table),
        (json.dumps(header | {"format": 2}), table),
        (text, huge),
        (text, table[:-1]),
        (text, npy_bytes(events.reshape(1, -1))),
        (text, npy_bytes(np.array([print], object))),
    ]
    for content in contents:
        pack_bytes(tmp_path / "other", *content)
        assert opened(tmp_path / "other") is None


def test_a_newer_format_asks_for_an_upgrade_and_a_missing_file_is_not_damaged(tmp_path):
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("header.json", '{"format": 3}')
    with pytest.raises(ValueError, match=r"has format 3.*upgrade"):
        ascendsim.load_profile(tmp_path / "newer")
    with pytest.raises(FileNotFoundError):
        ascendsim.load_profile(tmp_path / "missing")
