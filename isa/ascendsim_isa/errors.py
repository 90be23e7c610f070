"""The error that a faulty kernel raises, and the warning for a doubtful one."""

from collections.abc import Callable, Iterable
from typing import Any, Final, Literal

from ascendsim_isa.source import Site, short_location, source_text

Kind = Literal[
    "race", "deadlock", "bounds", "alignment", "capacity", "undefined", "sync", "queue", "argument"
]
# The kinds that a search tells apart when it catches an error.
ARGUMENT: Final = "argument"
CAPACITY: Final = "capacity"

# Takes the text of a KernelWarning, and the kernel's line that it is about.
Warn = Callable[[str, Site], None]


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


class KernelError(Exception):
    """A fault in a kernel. `kind` says which; the text gives the lines, the rule and the fix."""

    def __init__(
        self,
        kind: Kind,
        summary: str,
        *,
        places: Iterable[tuple[str, Site]] = (),
        details: Iterable[str] = (),
        rule: str = "",
        fix: str = "",
        core: int | None = None,
    ) -> None:
        super().__init__(kind, summary)
        self.kind = kind
        self.summary = summary
        self.places: list[tuple[str, str, str]] = []
        self.details = list(details)
        self.rule = rule
        self.fix = fix
        self.core = core
        self.core_name = ""  # Where the cores of a block differ in kind.
        for label, site in places:
            self.add_place(label, site)

    def add_place(self, label: str, site: Site) -> None:
        self.places.append((label, short_location(site), source_text(site)))

    def __str__(self) -> str:
        core = ""
        if self.core is not None:
            core = f" on {self.core_name or f'core {self.core}'}"
        width = max((len(label) for label, _, _ in self.places), default=0)
        lines = [f"{self.kind}{core}: {self.summary}"]
        lines += [f"  {label:{width}}  {at}  {text}".rstrip() for label, at, text in self.places]
        lines += [f"  {detail}" for detail in self.details]
        lines += [f"{h}: {text}" for h, text in (("Rule", self.rule), ("Fix", self.fix)) if text]
        return printable("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.summary), self.__dict__


class KernelWarning(UserWarning):
    """Something in a kernel that probably works, but deserves a word.

    A launch issues one for each source line, and lists them in its Profile.
    """


def byte_range(start: int, end: int) -> str:
    return f"bytes [{start}, {end})"
