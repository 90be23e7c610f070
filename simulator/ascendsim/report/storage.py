"""Saved profiles: a zip of header.json and events.npy. Nothing in it is pickled."""

import json
import zipfile
import zlib

import numpy as np
from pydantic import BaseModel, Field

from ascendsim.device import Device
from ascendsim.files import replacing
from ascendsim.report.advice import Advice
from ascendsim.report.profile import FilePath, Profile, UbBuffer
from ascendsim.report.trace import EVENT, Tables, Trace
from ascendsim.timing.memory import Traffic
from ascendsim.validation import validated
from ascendsim_isa.dtypes import Array
from ascendsim_isa.instructions import KINDS, PIPES

FORMAT_VERSION = 1
_LARGEST_MEMBER_BYTES = 1 << 31
_DERIVED = ("buffers", "assumed_timings", "advice")


class _Header(BaseModel):
    kernel: str
    device: Device
    warm: bool
    cycles: int = Field(gt=0)
    launch_cycles: float
    first_launch_cycles: float
    core_spans: list[tuple[float, float]] = Field(min_length=1)
    busy_cycles: list[tuple[float, float, float, float]]
    traffic: Traffic
    notes: dict[str, str]
    buffers: list[UbBuffer]
    assumed_timings: list[str]
    advice: list[Advice]
    tables: Tables


def save(profile: Profile, path: FilePath) -> None:
    fields = {name: getattr(profile, name) for name in _Header.model_fields if name != "tables"}
    header = {"format": FORMAT_VERSION} | _Header(**fields, tables=profile.trace.tables).model_dump(
        mode="json"
    )
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("header.json", json.dumps(header))
        with archive.open("events.npy", "w", force_zip64=True) as member:
            np.save(member, profile.trace.events, allow_pickle=False)


def load_profile(path: FilePath) -> Profile:
    """Opens a file that `Profile.save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _LARGEST_MEMBER_BYTES for member in archive.infolist()):
                raise ValueError("it unpacks to over 2 GiB")
            fields = dict(json.loads(archive.read("header.json")))
            version = fields.pop("format")
            if version == FORMAT_VERSION:
                events = np.lib.format.read_array(archive.open("events.npy"), allow_pickle=False)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError) as error:
        raise ValueError(f"{path} is not a saved profile, or is damaged: {error}") from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version!r}, and this release reads {FORMAT_VERSION}: upgrade "
            "ascendsim"
        )
    header = validated(_Header, fields, f"{path} is damaged")
    if not _consistent(events, header):
        raise ValueError(f"{path} is damaged: its events do not match its header")
    profile = Profile(**{name: x for name, x in header if name not in (*_DERIVED, "tables")})
    vars(profile).update(
        {name: getattr(header, name) for name in _DERIVED}, trace=Trace(events, header.tables)
    )
    return profile


def _consistent(events: Array, header: _Header) -> bool:
    tables, cores = header.tables, len(header.core_spans)
    limits = {"core": cores, "pipe": len(PIPES), "kind": len(KINDS), "cause": events.size}
    limits |= {
        name: len(getattr(tables, f"{name}s")) for name in ("name", "line", "subject", "function")
    }
    shaped = events.dtype == EVENT and events.ndim == 1 and len(header.busy_cycles) == cores
    return shaped and all(
        ((events[name] >= -1) & (events[name] < n)).all() for name, n in limits.items()
    )
