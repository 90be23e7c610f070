"""A tiling as the text that `--tiling` takes, such as cores=8,buffers=1."""

import ast
from collections.abc import Mapping
from enum import Enum

import numpy as np

_KEYWORDS = ("true", "false", "none")  # The command line does not take these for text.


def tiling_text(tiling: Mapping[str, object]) -> str:
    return ",".join(f"{name}={_as_text(value)}" for name, value in tiling.items())


def _as_text(value: object) -> str:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str) and value.isidentifier() and value.lower() not in _KEYWORDS:
        return value
    return repr(value)


def restated_tiling(note: str) -> str:
    """An operator notes its tiling as that prints itself. Any other note stays as it is."""
    pairs = [pair.partition("=") for pair in note.split()]
    try:
        return tiling_text({name: ast.literal_eval(value) for name, _, value in pairs})
    except (ValueError, TypeError, SyntaxError):
        return note
