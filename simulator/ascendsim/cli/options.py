"""The options that commands share, and how their text is read."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option
from typer.models import OptionInfo


def pairs_option(name: str, metavar: str, text: str) -> OptionInfo:
    option: OptionInfo = Option(name, metavar=metavar, help=text, show_default=False)
    return option


_BETWEEN_PAIRS = re.compile(r"\s*[,;\s]\s*(?=\w+\s*=)")
SHAPE_HELP = "The shape of the first input; for a matrix product, MxKxN"

Pairs = list[str] | None
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Dtype = Annotated[
    str | None, Option(help="The type of the first input, such as float16, bfloat16 or int8.")
]
With = Annotated[
    Pairs, pairs_option("--with", "INPUT", "Generate an optional input too, such as beta.")
]
Types = Annotated[Pairs, pairs_option("--type", "INPUT=DTYPE", "The type of one input.")]
Inputs = Annotated[
    Pairs,
    pairs_option("--input", "NAME=FILE", "A .npy, .npz or raw .bin; or a bare .npz of several."),
]
Dims = Annotated[
    Pairs, pairs_option("--dims", "INPUT=SHAPE", "The shape of one raw or generated input.")
]
Settings = Annotated[
    Pairs,
    pairs_option("--set", "OPTION=VALUE", "An option of the operator, such as dst_type=int4."),
]
Overrides = Annotated[
    Pairs, pairs_option("--override", "FIELD=VALUE", "Change the device, such as ub_bytes=507904.")
]
Warm = Annotated[bool, Option("--warm", help="Time a repeated launch instead of a first one.")]
MaxInstructions = Annotated[int, Option(min=1, help="Stop a launch that emits more than this.")]
Timeline = Annotated[
    bool, Option("--timeline", help="Draw the pipes of the slowest core, or block.")
]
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


def value(text: str) -> object:
    """A number, true, false, none or another Python literal; or else the text itself."""
    if re.fullmatch(r"0\d+", text):
        raise ValueError(f"{text} has a leading zero; write numbers whole, as 1024 and not 1,024")
    literal = text.capitalize() if text.lower() in ("true", "false", "none") else text
    try:
        return ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError):
        return text


def axis(name: str, text: str) -> list[object]:
    """The values in A,B,C or [A, B, C]. They may be tuples, as in (1,2),(3,4)."""
    whole = value(text)
    if isinstance(whole, list | tuple):
        return list(whole)
    items = [item.strip() for item in text.strip("[]()").removesuffix(",").split(",")]
    if not all(items) or any(re.fullmatch(r"\d+([\s;]+\d+)+", item) for item in items):
        raise ValueError(f"--grid takes values joined by commas, such as {name}=1,2; not {text!r}")
    return [value(item) for item in items]


def pairs(texts: Pairs, option: str) -> dict[str, str]:
    """Several may share one option, as in cores=8,buffers=1; or as a profile prints its tiling."""
    found: dict[str, str] = {}
    split = [part for text in texts or () for part in _BETWEEN_PAIRS.split(text.strip())]
    for text in split:
        name, equals, rest = map(str.strip, text.partition("="))
        if not (name and equals and rest):
            raise ValueError(f"{option} takes NAME=VALUE, not {text!r}")
        if name in found:
            raise ValueError(f"{option} gives {name} twice")
        found[name] = rest
    return found


def values(texts: Pairs, option: str) -> dict[str, object]:
    return {name: value(text) for name, text in pairs(texts, option).items()}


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
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not path.resolve().parent.is_dir():
            raise ValueError(f"cannot write {path}: its folder does not exist")
        taken.add(path.resolve())
