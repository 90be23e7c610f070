"""The views of a Profile that the command line was asked for."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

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
    folder: Path = field(default_factory=Path.cwd)  # A script may change its working folder.

    def __post_init__(self) -> None:
        if self.msprof and self.msprof.is_file():
            raise ValueError(f"--msprof takes a folder, and {self.msprof} is a file")

    @property
    def files(self) -> list[Path]:
        """The files and folders that are to be written."""
        return [path for path in (self.html, self.perfetto, self.msprof, self.save) if path]

    def show(self, profile: Profile, number: int = 0, **extra: object) -> None:
        # Files first: a reader such as `head` may close the pipe, which ends the command.
        self._write(profile, number)
        self.print(profile, **extra)

    def _write(self, profile: Profile, number: int) -> None:
        if self.html:
            profile.save_html(self._numbered(self.html, number))
        if self.perfetto:
            profile.save_perfetto(self._numbered(self.perfetto, number))
        if self.save:
            profile.save(self._numbered(self.save, number))
        if self.msprof:
            profile.save_msprof(self.folder / self.msprof)

    def _numbered(self, path: Path, number: int) -> Path:
        return self.folder / numbered(path, number)

    def print(self, profile: Profile, **extra: object) -> None:
        """`extra` goes into the JSON."""
        texts = {}
        if self.timeline:
            texts["timeline"] = profile.timeline()
        if self.explain:
            texts["explanation"] = str(profile.explain())
        if self.as_json:
            text = json.dumps({**profile.summary(), **texts, **extra}, default=str)
        else:
            text = "\n\n".join([str(profile), *texts.values()])
        print(text, file=self.out, flush=True)
