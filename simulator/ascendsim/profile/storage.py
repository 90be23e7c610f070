"""Saved profiles: a zip of header.json and events.npy. Nothing in it is pickled."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ascendsim.device import DEFAULT_PART, Device, device, part_names
from ascendsim.profile.cube_work import CubeWork
from ascendsim.profile.header import Header, require_consistent
from ascendsim.profile.migrations import EVENT_1, from_format_1
from ascendsim.profile.result import Advice, Buffer, Result
from ascendsim.profile.trace import EVENT, Trace
from ascendsim.support.files import FilePath, replacing
from ascendsim.support.validation import validated
from ascendsim_isa.errors import printable
from ascendsim_isa.formats.dtypes import Array

FORMAT_VERSION = 2
_HEADER = "header.json"
_EVENTS = "events.npy"
_LARGEST_MEMBER_BYTES = 1 << 31

# Views compute with these, so no part can stand in for them. Every format has held them.
_DEVICE_FIELDS_NEEDED = (
    "name",
    "vector_cores",
    "clock_mhz",
    "hbm_tb_s",
    "l2_tb_s",
    "dma_bytes_per_cycle",
)


@dataclass(frozen=True)
class SavedDetails:
    header: Header
    events: Array
    recording = None

    def trace(self) -> Trace:
        return Trace(self.events, self.header.tables)

    def trace_of_block(self, block: int) -> None:
        return None

    def memory_maps(self) -> dict[str, list[Buffer]]:
        return self.header.memory_maps

    def assumed_timings(self) -> list[str]:
        return self.header.assumed_timings

    def caveats(self, result: Result) -> list[str]:
        if self.header.caveats is None and result.cube_cores:
            return ["it was timed before the cube's timings were calibrated"]
        return self.header.caveats or []

    def cube_work(self) -> list[CubeWork]:
        return self.header.cube_work

    def working_cycles(self) -> list[list[float]]:
        return self.header.working_cycles or self.header.busy_cycles

    def advice(self, result: Result) -> list[Advice]:
        return self.header.advice

    def limits(self, result: Result) -> list[Advice]:
        return self.header.limits


def save(result: Result, path: FilePath) -> None:
    header = Header(
        kernel=result.kernel,
        device=dict(result.device),
        warm=result.warm,
        cycles=result.cycles,
        launch_cycles=result.launch_cycles,
        first_launch_cycles=result.first_launch_cycles,
        core_kinds=result.core_kinds,
        group=[kind.name for kind in result.group],
        core_spans=result.core_spans,
        busy_cycles=result.busy_cycles,
        traffic=result.traffic,
        notes={str(name): str(note) for name, note in result.notes.items()},
        warnings=result.warnings,
        memory_maps=result.memory_maps,
        assumed_timings=result.assumed_timings,
        caveats=result.caveats,
        advice=result.advice,
        limits=result.limits,
        tables=result.trace.tables,
        cube_work=result.cube_work,
        working_cycles=result.working_cycles,
    )
    fields = {"format": FORMAT_VERSION} | header.model_dump()
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(fields))
        with archive.open(_EVENTS, "w", force_zip64=True) as member:
            np.save(member, result.trace.events, allow_pickle=False)


class _NewerFormatError(Exception):
    pass


def load(path: FilePath) -> Result:
    """Raises OSError if the file cannot be opened, and ValueError for anything that is in it."""
    with open(path, "rb") as file:
        try:
            return _read(file)
        except _NewerFormatError as error:
            message = (
                f"{path} has format {error}, and this release reads up to {FORMAT_VERSION}: "
                "upgrade ascendsim"
            )
        except Exception as error:
            # The readers of zip, JSON and npy meet damage with a dozen kinds of exception, and
            # none of them documents its list.
            cause = str(error) or type(error).__name__
            message = f"{path} is not a saved profile, or is damaged: {cause:.500}"
    raise ValueError(printable(message.replace("\n", " ")))


def _read(file: BinaryIO) -> Result:
    with zipfile.ZipFile(file) as archive:
        fields = json.loads(_member(archive, _HEADER))
        version = _version(fields)
        table = _member(archive, _EVENTS)
    if version == 1:
        fields, events = from_format_1(fields, _rows(table, EVENT_1))
    else:
        events = _rows(table, EVENT)
    header = validated(Header, fields, "its header")
    require_consistent(header, events)
    return Result(
        kernel=header.kernel,
        device=_device(header.device),
        warm=header.warm,
        cycles=header.cycles,
        launch_cycles=header.launch_cycles,
        first_launch_cycles=header.first_launch_cycles,
        group=header.cores_of_a_block(),
        core_spans=header.core_spans,
        busy_cycles=header.busy_cycles,
        traffic=header.traffic,
        notes=header.notes,
        warnings=header.warnings,
        details=SavedDetails(header, events),
    )


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """All of a member, since its checksum is compared only once the last byte is read."""
    if name not in archive.namelist():
        raise ValueError(f"it holds no {name}")
    size_bytes = archive.getinfo(name).file_size
    if size_bytes > _LARGEST_MEMBER_BYTES:
        raise ValueError("it unpacks to over 2 GiB")
    with archive.open(name) as member:
        return member.read(size_bytes + 1)


def _version(fields: object) -> int:
    version = fields.get("format") if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("its header gives no format")
    if version > FORMAT_VERSION:
        raise _NewerFormatError(version)
    return version


def _rows(table: bytes, row: np.dtype[np.void]) -> Array:
    """Reads an npy file. NumPy's own reader would allocate whatever size the file claims."""
    stream = io.BytesIO(table)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    data_bytes = len(table) - stream.tell()
    if dtype != row or len(shape) != 1 or shape[0] * row.itemsize != data_bytes:
        raise ValueError(f"its {_EVENTS} is not a table of events")
    return np.frombuffer(table, row, offset=stream.tell())


def _device(saved: Mapping[str, object]) -> Device:
    """Fields that the Device has gained since come from the part; those it lacks are dropped."""
    for field in _DEVICE_FIELDS_NEEDED:
        if field not in saved:
            raise ValueError(f"its device has no {field}")
    name = str(saved["name"])
    base = device(name if name in part_names() else DEFAULT_PART)
    fields = {field: saved.get(field, value) for field, value in base}
    return validated(Device, fields, "its device")
