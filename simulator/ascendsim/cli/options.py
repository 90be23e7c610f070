"""The options that commands share, and how their text is read."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import ascendsim


def pairs_option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Pairs = list[str] | None
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Dtype = Annotated[
    str | None, Option(help="The type of the first input: float16, bfloat16 or float32.")
]
With = Annotated[
    Pairs, pairs_option("--with", "INPUT", "Generate an optional input too, such as beta.")
]
Types = Annotated[Pairs, pairs_option("--type", "INPUT=DTYPE", "The type of one input.")]
Settings = Annotated[
    Pairs,
    pairs_option("--set", "OPTION=VALUE", "An option of the operator, such as dst_type=int4."),
]
Overrides = Annotated[
    Pairs, pairs_option("--override", "FIELD=VALUE", "Change the device, such as ub_bytes=507904.")
]
Warm = Annotated[bool, Option("--warm", help="Time a repeated launch instead of a first one.")]
MaxInstructions = Annotated[int, Option(min=1, help="Stop a launch that emits more than this.")]
Timeline = Annotated[bool, Option("--timeline", help="Draw the pipes of the slowest core.")]
Explain = Annotated[bool, Option("--explain", help="Say where the time went, and what would help.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained HTML report.")]
Perfetto = Annotated[Path | None, Option(metavar="FILE", help="Write a trace for ui.perfetto.dev.")]
Msprof = Annotated[
    Path | None, Option(metavar="FOLDER", help="Write the files of the vendor's profiler.")
]


def shape(text: str) -> tuple[int, ...]:
    sizes = re.split(r"\s*[xX×,*]\s*", text.strip("[]() ").rstrip(","))
    if not all(size.isdecimal() for size in sizes):
        raise ValueError(f"the shape {text!r} is not whole numbers joined by x, such as 4096x8192")
    return tuple(map(int, sizes))


def value(text: str) -> Any:
    """A number, true, false or none; or else the text itself."""
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)
    except (ValueError, SyntaxError, TypeError):
        return text


def pairs(texts: Pairs, option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, rest = (part.strip() for part in text.partition("="))
        if not (name and equals and rest):
            raise ValueError(f"{option} takes NAME=VALUE, not {text!r}")
        if name in found:
            raise ValueError(f"{option} gives {name} twice")
        found[name] = rest
    return found


def split(texts: Pairs) -> list[str]:
    """Several may share one option, as in cores=8,buffers=1."""
    return [part for text in texts or () for part in re.split(r",(?=\s*\w+\s*=)", text)]


def values(texts: Pairs, option: str) -> dict[str, Any]:
    return {name: value(text) for name, text in pairs(split(texts), option).items()}


def device(part: str | None, overrides: Pairs) -> ascendsim.Device:
    return ascendsim.device(part, **values(overrides, "--override"))


def require_writable(
    outputs: Iterable[Path | None], inputs: Iterable[Path | str | None] = ()
) -> None:
    """Finds out before the work, not after it."""
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(
                f"{path} is already an input or another output; it would be overwritten"
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(
                f"cannot write {path}: "
                f"{'it is a folder' if path.is_dir() else 'its folder does not exist'}"
            )
        taken.add(path.resolve())
