"""Finds a part by name, or reads one from a device file."""

import difflib
import os
import tomllib
import unicodedata
from functools import cache
from pathlib import Path

from ascendsim.device.model import Device
from ascendsim.device.tables import fields_of_part, part_names
from ascendsim.support.validation import validated

DEFAULT_PART = "Ascend950PR_9589"
FORMAT_VERSION = 1
# What web pages, word processors and Chinese keyboards give for a space, a quote or an equals sign.
_LOOKALIKES = "\u00a0\u3000\u201c\u201d\u2018\u2019\uff1d"


@cache
def _part(name: str) -> Device:
    wanted = name.strip().lower()
    for full in part_names():
        spellings = (full, full.removeprefix("Ascend"), full.removeprefix("Ascend950"))
        if wanted in [spelling.lower() for spelling in spellings]:
            return Device.model_validate(fields_of_part(full))
    close = difflib.get_close_matches(name, part_names(), 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise ValueError(f"there is no part {name!r}; `ascendsim devices` lists them.{hint}")


def _lookalike_in(text: str) -> str:
    """A remark for a line that TOML refuses though it looks right."""
    for number, line in enumerate(text.split("\n"), 1):
        setting, _, _ = line.partition("#")
        for character in setting:
            if character in _LOOKALIKES:
                name = unicodedata.name(character).lower()
                return f". Line {number} has the character '{name}'; type the plain one"
    return ""


def _from_file(path: Path) -> Device:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read the device file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from None
    try:
        fields = tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # Also a number or a nesting that is too long.
        raise ValueError(f"{path} is not valid TOML: {error}{_lookalike_in(text)}") from None
    if not fields:
        raise ValueError(f"the device file {path} sets nothing")
    version = fields.pop("format", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format = {version!r}; this release reads format = {FORMAT_VERSION}"
        )
    base = _part(str(fields.pop("base", DEFAULT_PART)))
    return validated(Device, dict(base) | {"name": path.stem} | fields, str(path))


def device(part: str | os.PathLike[str] | Device | None = None, /, **overrides: object) -> Device:
    """A part by name (by default Ascend950PR_9589) or from a TOML file, with fields overridden."""
    if part is None:
        found = _part(DEFAULT_PART)
    elif isinstance(part, Device):
        found = part
    elif isinstance(part, os.PathLike) or Path(part).suffix or os.sep in part:
        found = _from_file(Path(part).expanduser())
    else:
        found = _part(part)
    if not overrides:
        return found
    return validated(Device, dict(found) | overrides, "the device")
