"""The built-in data files, as they are written."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def data_file(name: str) -> dict[str, Any]:
    path = Path(__file__).parent / "data" / f"{name}.toml"
    return tomllib.loads(path.read_text("utf-8"))


def part_names() -> list[str]:
    """The names of all built-in parts."""
    return list(data_file("parts"))


def constants() -> dict[str, dict[str, Any]]:
    """The constants that all parts share, each with its `value`, `basis` and `source`."""
    return {name: dict(entry) for name, entry in data_file("constants").items()}


def fields_of_part(name: str) -> dict[str, object]:
    fields: dict[str, object] = {"name": name}
    for constant, entry in constants().items():
        fields[constant] = entry["value"]
    fields.update(data_file("parts")[name])
    return fields
