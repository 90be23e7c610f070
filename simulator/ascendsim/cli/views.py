"""The views of a Profile that the command line was asked for."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from ascendsim.report.profile import Profile


def numbered(path: Path, number: int) -> Path:
    """Files after the first get their number in their names."""
    return path.with_stem(f"{path.stem}.{number + 1}") if number else path


@dataclass(frozen=True)
class Views:
    timeline: bool = False
    explain: bool = False
    as_json: bool = False
    html: Path | None = None
    perfetto: Path | None = None
    msprof: Path | None = None
    save: Path | None = None
    out: TextIO = field(default_factory=lambda: sys.stdout)

    def __post_init__(self) -> None:
        if self.msprof and self.msprof.is_file():
            raise ValueError(f"--msprof takes a folder, and {self.msprof} is a file")

    def show(self, profile: Profile, number: int = 0, **extra: Any) -> None:
        # Files first: a reader such as `head` may close the pipe, which ends the command.
        for path, write in (
            (self.html, profile.save_html),
            (self.perfetto, profile.save_perfetto),
            (self.save, profile.save),
        ):
            if path:
                write(numbered(path, number))
        if self.msprof:
            profile.save_msprof(self.msprof)
        if self.as_json:
            print(json.dumps(profile.summary() | extra, default=str), file=self.out)
        else:
            parts = [
                profile,
                self.timeline and profile.timeline(),
                self.explain and profile.explain(),
            ]
            print(*filter(None, parts), sep="\n\n", file=self.out, flush=True)
