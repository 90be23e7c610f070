"""Writes files whole or not at all."""

import csv
import io
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]

_FORMULA_OPENINGS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    target = Path(path)
    if target.exists() and not target.is_file() and not target.is_dir():
        with target.open("wb") as device:  # Such as /dev/stdout, which cannot be replaced.
            yield device
        return
    target = target.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def encoded(text: str) -> bytes:
    """UTF-8. A name taken from the file system may hold bytes that are not; those are escaped."""
    return text.encode("utf-8", "backslashreplace")


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as file:
        file.write(encoded(text))


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """CSV in which a spreadsheet takes no text cell for a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow([_never_a_formula(cell) for cell in row])
    return text.getvalue()


def _never_a_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_OPENINGS):
        return f"'{cell}"
    return cell
