"""Finds a part by name, or reads one from a device file."""

import difflib
import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from ascendsim.device.model import Device
from ascendsim.validation import validated

DEFAULT_PART = "Ascend950PR_9589"
FORMAT_VERSION = 1


@cache
def data_file(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text("utf-8"))


def part_names() -> list[str]:
    """The names of all built-in parts."""
    return list(data_file("parts"))


def constants() -> dict[str, dict[str, Any]]:
    """The constants that all parts share, each with its `value`, `basis` and `source`."""
    return {name: dict(entry) for name, entry in data_file("constants").items()}


@cache
def _part(name: str) -> Device:
    spellings = {
        spelling.lower(): full
        for full in part_names()
        for spelling in (full, full.removeprefix("Ascend"), full.removeprefix("Ascend950"))
    }
    full = spellings.get(name.strip().lower())
    if full is None:
        close = difflib.get_close_matches(name, part_names(), 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise ValueError(f"there is no part {name!r}; `ascendsim devices` lists them.{hint}")
    shared = {key: entry["value"] for key, entry in constants().items()}
    return Device(name=full, **shared, **data_file("parts")[full])


def _from_file(path: Path) -> Device:
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot read the device file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    if not fields:
        raise ValueError(f"the device file {path} sets nothing")
    version, base = fields.pop("format", FORMAT_VERSION), fields.pop("base", DEFAULT_PART)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format = {version!r}; this release reads format = {FORMAT_VERSION}"
        )
    return validated(Device, dict(_part(str(base))) | {"name": path.stem} | fields, str(path))


def device(part: str | os.PathLike[str] | Device | None = None, /, **overrides: Any) -> Device:
    """A part by name (by default Ascend950PR_9589) or from a TOML file, with fields overridden."""
    if isinstance(part, Device):
        found = part
    elif isinstance(part, os.PathLike) or (part and (Path(part).suffix or os.sep in part)):
        found = _from_file(Path(part).expanduser())
    else:
        found = _part(DEFAULT_PART if part is None else part)
    return validated(Device, dict(found) | overrides, "the device") if overrides else found
