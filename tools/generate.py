"""Writes what is derived from the code: editor stubs, reference pages, tables and pictures.

    python tools/generate.py

Tests compare the text files with what this would write.
"""

import contextlib
import enum
import inspect
import io
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "examples"), str(ROOT / "benchmarks")]

import ascendsim  # noqa: E402
import mistakes  # noqa: E402
import vector_add  # noqa: E402
from ascendsim import asc  # noqa: E402
from ascendsim.asc import reg  # noqa: E402
from ascendsim.device import constants  # noqa: E402
from ascendsim_isa.casts import LEGAL_MODES  # noqa: E402
from ascendsim_kernels import tiles  # noqa: E402

NOTICE = "Written by tools/generate.py; do not edit."
STUB_IMPORTS = {
    "reg": "from ascendsim.asc.reg.derive import Mode\n"
    "from ascendsim.asc.reg.registers import MaskReg, RegTensor",
    "calls": "from ascendsim.asc.calls.library import Mask, RepeatParams\n"
    "from ascendsim.asc.tensors import LocalTensor",
}
STUB_TYPES = {
    "reg": {"mask": "MaskReg", "mode": "Mode", "scalar": "Any", "": "RegTensor"},
    "calls": {
        **dict.fromkeys(("count", "mask"), "Mask | None"),
        "repeat_times": "int | None",
        "repeat_params": "RepeatParams | None",
        "is_set_mask": "bool",
        "scalar": "Any",
        "": "LocalTensor",
    },
}


def signature(function, types=None):
    words = []
    for p in inspect.signature(function).parameters.values():
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        shown = (
            f"{type(p.default).__name__}.{p.default.name}"
            if isinstance(p.default, enum.Enum)
            else "..."
            if inspect.isfunction(p.default)
            else repr(p.default)
        )
        annotation = f": {types.get(p.name, types[''])}" if types else ""
        words += [f"{stars}{p.name}{annotation}" + f"={shown}" * (p.default is not p.empty)] * (
            p.name not in ("self", "cls")
        )
    return f"({', '.join(words)})"


def stub(package):
    module, lines = (
        sys.modules[f"ascendsim.asc.{package}.elementwise"],
        [f"# {NOTICE}\nfrom typing import Any\n", STUB_IMPORTS[package]],
    )
    for name in module.__all__:
        function, types = getattr(module, name), STUB_TYPES[package]
        if package == "reg" and name.startswith("bitwise"):
            types = types | {"": "RegTensor | MaskReg"}
        doc = function.__doc__.replace(". For ", ".\n\n    For ").replace(" `mode`", "\n    `mode`")
        lines.append(f'def {name}{signature(function, types)} -> None:\n    """{doc}\n    """\n')
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "stub.pyi"]
    return subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=True, cwd=ROOT
    ).stdout


def markdown_table(rows):
    head, *body = ([str(cell).replace("|", "\\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def described(name, thing):
    text = " ".join(
        (vars(thing).get("__doc__") or "").split()
        if inspect.isclass(thing)
        else (thing.__doc__ or "").split()
    )
    if isinstance(thing, enum.EnumType):
        return [(f"`{name}`", f"{text} {', '.join(thing.__members__)}.")]
    if not inspect.isclass(thing):
        return [
            (
                f"`{name}{signature(thing) if callable(thing) else ''}`",
                text,
            )
        ]
    made_by_users = "__init__" in vars(thing) and len(signature(thing)) < 150
    rows = [
        (
            f"`{name}{signature(thing) if made_by_users else ''}`",
            "" if text.startswith(f"{name}(") else text,
        )
    ]
    for member, value in vars(thing).items():
        documented = inspect.isfunction(value) or type(value).__name__ in (
            "property",
            "cached_property",
        )
        if documented and value.__doc__ and not member.startswith("_"):
            rows += described(f"{name}.{member}", value)
    return rows


def reference(module, prefix):
    things = {
        name: thing
        for name, thing in sorted(vars(module).items())
        if not name.startswith("_")
        and name not in ("lacking", "hardware_range")
        and callable(thing)
        and getattr(thing, "__module__", "").startswith("ascendsim")
    }
    return markdown_table(
        [(f"`{prefix}`", "")] + [row for item in things.items() for row in described(*item)]
    )


def api_page():
    casts = {}
    for (source, target), modes in LEGAL_MODES.items():
        usual = len(modes) == 6
        casts.setdefault(source, []).append(
            target.name + f" ({', '.join(m.name[5:] for m in modes if m.value)})" * (not usual)
        )
    types = ", ".join(f"`{name}`" for name, x in vars(asc).items() if isinstance(x, asc.DataType))
    return f"""<!-- {NOTICE} -->
# API reference

## Kernels

Element types: {types}. `asc.static_range` is the builtin `range`.

{reference(asc, "asc.")}

## Registers

{reference(reg, "reg.")}

## Casts

Unless modes are listed, a cast takes RINT, FLOOR, CEIL, ROUND and TRUNC.
NONE goes wherever RINT does.

{markdown_table([("from", "to"), *((source, ", ".join(to)) for source, to in casts.items())])}

## Helpers that the shipped kernels use

{reference(tiles, "ascendsim_kernels.tiles.")}

## The host

{reference(ascendsim, "ascendsim.")}
"""


def heading(name):
    return re.sub(r"(?i)\bub\b", "UB", name.replace("_", " ").capitalize())


def mistakes_block():
    return "\n\n".join(
        f"### {number}. "
        f"{heading(run.__name__)}\n\n"
        f"{run.__doc__}\n\n```text\n{mistakes.message(run)}\n```"
        for number, run in enumerate(mistakes.MISTAKES, 1)
    )


def with_blocks(path, **blocks):
    """The page, with the text between <!-- name --> and <!-- /name --> replaced."""
    text = (ROOT / path).read_text("utf-8")
    for name, block in blocks.items():
        text = re.sub(
            rf"(<!-- {name} -->).*(<!-- /{name} -->)",
            lambda m, new=block: f"{m[1]}\n{new}\n{m[2]}",
            text,
            flags=re.S,
        )
    return text


def run_quietly(source):
    with contextlib.redirect_stdout(io.StringIO()), ascendsim.Simulator() as simulator:
        return source(), simulator.profiles


def readme():
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    _, (profile,) = run_quietly(lambda: exec(compile(code, "README.md", "exec"), {}))
    return with_blocks("README.md", profile=f"```text\n{profile}\n```")


def quick_files():
    _, runs = run_quietly(lambda: [vector_add.launch(buffers=n, size=1 << 19) for n in (1, 2)])
    rows = [
        ("constant", "value", "basis", "source or meaning"),
        *((f"`{k}`", *x.values()) for k, x in constants().items()),
    ]
    return {
        **{
            f"simulator/ascendsim/asc/{package}/elementwise.pyi": stub(package)
            for package in STUB_TYPES
        },
        "docs/api.md": api_page(),
        "docs/mistakes.md": with_blocks("docs/mistakes.md", mistakes=mistakes_block()),
        "docs/devices.md": with_blocks("docs/devices.md", constants=markdown_table(rows)),
        "docs/timeline.svg": ascendsim.Picture(
            dict(zip(("one buffer", "two buffers"), runs, strict=True))
        )._repr_svg_(),
        "README.md": readme(),
    }


def accuracy_page(found):
    summary = f"{markdown_table(found.summary())}\n\n{found.order()}"
    return with_blocks(
        "docs/accuracy.md",
        summary=summary,
        kernels=markdown_table(found.kernels()),
        functions=markdown_table(found.functions()),
    )


def main():
    from accuracy import Accuracy, published_cases

    files, found = quick_files(), Accuracy(published_cases(), ascendsim.device())
    files["docs/accuracy.md"] = accuracy_page(found)
    found.plot(ROOT / "docs" / "accuracy.png")
    for lesson in sorted((ROOT / "examples" / "course").glob("[0-9]*.py")):
        variables, _ = run_quietly(lambda lesson=lesson: runpy.run_path(str(lesson)))
        files[f"examples/course/pictures/{lesson.name[:2]}.svg"] = variables["picture"]._repr_svg_()
    for path, text in files.items():
        (ROOT / path).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
