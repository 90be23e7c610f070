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
import textwrap
from dataclasses import astuple
from functools import cached_property, partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "examples"), str(ROOT / "benchmarks")]

import ascendsim  # noqa: E402
import mistakes  # noqa: E402
import vector_add  # noqa: E402
from ascendsim import asc  # noqa: E402
from ascendsim.asc import reg  # noqa: E402
from ascendsim.device import constants  # noqa: E402
from ascendsim_isa.formats.cast_rules import FIVE_MODES, REGISTER_CASTS, TENSOR_CASTS  # noqa: E402
from ascendsim_isa.formats.dtypes import MASK  # noqa: E402
from ascendsim_isa.vector.elementwise import ELEMENTWISE  # noqa: E402
from ascendsim_isa.vector.tensor_calls import TENSOR_CALLS  # noqa: E402
from ascendsim_kernels import tiles  # noqa: E402

NOTICE = "Written by tools/generate.py; do not edit."
STUB_IMPORTS = {
    "reg": "from ascendsim.asc.reg.derive import Mode\n"
    "from ascendsim.asc.reg.registers import MaskReg, RegTensor",
    "calls": "from ascendsim.asc.calls.extents import Mask, RepeatParams\n"
    "from ascendsim.asc.tensors import LocalTensor",
}
OTHERS = None  # The key of the type that all parameters have which are not named.
STUB_TYPES = {
    "reg": {
        "mask": "MaskReg",
        "carry": "MaskReg | None",
        "mode": "Mode",
        "scalar": "Any",
        OTHERS: "RegTensor",
    },
    "calls": {
        **dict.fromkeys(("count", "mask"), "Mask | None"),
        "repeat_times": "int | None",
        "repeat_params": "RepeatParams | None",
        "is_set_mask": "bool",
        "scalar": "Any",
        OTHERS: "LocalTensor",
    },
}


def shown_default(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    return "..." if inspect.isfunction(value) else repr(value)


def signature(function, types=None):
    words = []
    has_star = False
    for p in inspect.signature(function).parameters.values():
        if p.name in ("self", "cls"):
            continue
        word = p.name
        if p.kind is p.VAR_POSITIONAL:
            word = f"*{p.name}"
            has_star = True
        elif p.kind is p.VAR_KEYWORD:
            word = f"**{p.name}"
        elif p.kind is p.KEYWORD_ONLY and not has_star:
            words.append("*")
            has_star = True
        if types:
            word += f": {types.get(p.name, types[OTHERS])}"
        if p.default is not p.empty:
            word += f"={shown_default(p.default)}"
        words.append(word)
    return f"({', '.join(words)})"


def stub(package):
    module = sys.modules[f"ascendsim.asc.{package}.elementwise"]
    lines = [f"# {NOTICE}\nfrom typing import Any\n", STUB_IMPORTS[package]]
    for name in module.__all__:
        function = getattr(module, name)
        types = STUB_TYPES[package]
        if package == "reg" and MASK in ELEMENTWISE[name].dtypes:
            types = types | {OTHERS: "RegTensor | MaskReg"}
        summary, details = function.__doc__.split(". ", 1)
        doc = f"{summary}.\n\n" + textwrap.indent(textwrap.fill(details, 96), "    ")
        lines.append(f'def {name}{signature(function, types)} -> None:\n    """{doc}\n    """\n')
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "stub.pyi"]
    formatter = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=True, cwd=ROOT
    )
    return formatter.stdout


def markdown_row(cells):
    escaped = [str(cell).replace("|", "\\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"


def markdown_table(rows):
    head, *body = rows
    rule = ["---"] * len(head)
    return "\n".join(markdown_row(row) for row in (head, rule, *body))


def docstring(thing):
    """On one line. A class does not inherit one."""
    text = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    return " ".join((text or "").split())


def described(name, thing):
    text = docstring(thing)
    if isinstance(thing, enum.EnumType):
        return [(f"`{name}`", f"{text} {', '.join(thing.__members__)}.")]
    if inspect.isclass(thing):
        return described_class(name, thing, text)
    parameters = signature(thing) if callable(thing) else ""
    return [(f"`{name}{parameters}`", text)]


MATMUL = "ascendsim.asc.adv.matmul"


def described_class(name, thing, text):
    is_library_record = thing.__module__.startswith("ascendsim.asc.adv") and tuple in thing.__mro__
    made_by_users = ("__init__" in vars(thing) or is_library_record) and len(signature(thing)) < 300
    parameters = signature(thing) if made_by_users else ""
    if text.startswith(f"{name}("):
        text = ""  # Python makes this up for a record that has no docstring.
    rows = [(f"`{name}{parameters}`", text)]
    members = {}
    for base in reversed(thing.__mro__):
        # A Profile and a Matmul inherit from classes that have no entry of their own.
        if base is thing or base.__module__.startswith(("ascendsim.profile", MATMUL)):
            members |= vars(base)
    for member, value in members.items():
        if isinstance(value, staticmethod):
            value = value.__func__
        is_code = inspect.isfunction(value) or isinstance(value, property | cached_property)
        if is_code and value.__doc__ and not member.startswith("_"):
            rows += described(f"{name}.{member}", value)
    return rows


def reference(module, prefix, only=None):
    rows = [(f"`{prefix}`", "")]
    for name, thing in inspect.getmembers(module):
        is_public = not name.startswith("_") and name not in ("lacking", "hardware_range")
        if (
            is_public
            and (only is None or name in only)
            and callable(thing)
            and getattr(thing, "__module__", "").startswith("ascendsim")
        ):
            rows += described(name, thing)
    return markdown_table(rows)


def mode_names(modes):
    if set(FIVE_MODES) <= set(modes):
        names = ["five"]
        modes = [mode for mode in modes if mode not in FIVE_MODES]
    else:
        names = []
    return ", ".join(names + [mode.name.removeprefix("CAST_") for mode in modes])


def targets_of(source, table):
    by_modes = {}
    for (start, target), modes in table.items():
        if start is source:
            by_modes.setdefault(modes, []).append(target.name)
    return "; ".join(f"{', '.join(to)} ({mode_names(modes)})" for modes, to in by_modes.items())


def casts_table():
    rows = [("from", "`asc.cast` to", "`reg.cast` to")]
    for source in dict.fromkeys(source for source, _ in REGISTER_CASTS):
        rows.append((source, targets_of(source, TENSOR_CASTS), targets_of(source, REGISTER_CASTS)))
    return markdown_table(rows)


def type_names(form):
    """Whole widths by their size, and the other types by name."""
    if form is None:
        return ""
    every = {x for x in vars(asc).values() if isinstance(x, asc.DataType)}
    incomplete_widths = {x.bits for x in every - set(form.dtypes)}
    widths = sorted({x.bits for x in every} - incomplete_widths)
    names = [x.name for x in form.dtypes if x.bits not in widths]
    if widths:
        names.append(f"any of {', '.join(map(str, widths))} bits")
    return ", ".join(names)


def calls_table():
    elementwise = [op.tensor for op in ELEMENTWISE.values()]
    rows = [("call", "count form", "mask/repeat form", "limits")]
    for name, call in sorted(TENSOR_CALLS.items()):
        if name == call.name and call not in elementwise and name not in ("cast", "data_copy"):
            most = ", ".join(map(str, astuple(call.repeat.fields))) if call.repeat else ""
            rows.append((f"`{name}`", type_names(call.count), type_names(call.repeat), most))
    return markdown_table(rows)


def api_page():
    types = ", ".join(f"`{name}`" for name, x in vars(asc).items() if isinstance(x, asc.DataType))
    return f"""<!-- {NOTICE} -->
# API reference

This page lists every public name, but for those of [the library](library.md) and [the
operators](operators.md). Its entries are brief, and use the words of [Writing kernels](kernels.md)
and the [glossary](glossary.md). In a call, `dst` is the destination and `src` a source. An entry
for an enumeration ends with its members.

## Kernels

A kernel gets these with `from ascendsim import asc`. `asc.static_range` is the builtin `range`.

The types of elements are {types}.

{reference(asc, "asc.")}

## Registers

These are for use inside a [vector function](vector-functions.md), which gets them with
`from ascendsim.asc import reg`.

{reference(reg, "reg.")}

## Casts

The 950 cannot cast every type to every other, so some changes of type take two casts. For example,
float32 becomes int8 by way of float16. Casts to and from float64 are not modelled.

Each cast takes an `asc.RoundMode`, which says what becomes of a value that the new type cannot
hold.

| Mode | It rounds |
|---|---|
| `CAST_RINT` | to the nearest, and a tie to even, as `np.rint` does |
| `CAST_ROUND` | to the nearest, and a tie away from zero |
| `CAST_FLOOR`, `CAST_CEIL`, `CAST_TRUNC` | down, up, and toward zero |
| `CAST_NONE` | not at all, if the value fits; otherwise as `CAST_RINT` |
| `CAST_ODD` | to the neighbour whose last bit is 1 |
| `CAST_HYBRID` | for hifloat8: near 1 as `CAST_ROUND`, and elsewhere up or down by its low bits |

In the next table, the modes that a cast allows stand in brackets after its new type. "five" stands
for RINT, ROUND, FLOOR, CEIL and TRUNC.

{casts_table()}

## Types and fields of tensor calls

The entry of an element-wise call, above, lists the types that its count form takes. Its
[mask/repeat form](kernels.md#the-maskrepeat-form) takes only those that have 16 or 32 bits, and at
most 255 repeats. All the strides of `BinaryRepeatParams`, and the repeat strides of
`UnaryRepeatParams`, go up to 255. `cast` has the same limits.

The table has the other calls. An empty cell means that the call has no such form. The last column
gives the largest number of repeats, block stride and repeat stride.

{calls_table()}

## Helpers that the shipped kernels use

These wrap the steps that most kernels share. They are plain kernel code, which you can use or copy.

{reference(tiles, "ascendsim_kernels.tiles.")}

## The host

These are for the program that prepares arrays, launches kernels, and reads their profiles.

{reference(ascendsim, "ascendsim.")}
"""


def heading(name):
    return re.sub(r"(?i)\bub\b", "UB", name.replace("_", " ").capitalize())


def mistakes_block():
    sections = []
    for number, run in enumerate(mistakes.MISTAKES, 1):
        sections.append(f"### {number}. {heading(run.__name__)}")
        sections.append(run.__doc__)
        sections.append(f"```text\n{mistakes.message(run)}\n```")
    return "\n\n".join(sections)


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
        result = source()
        return result, simulator.profiles


def readme_profile():
    text = (ROOT / "README.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", text, re.S)[1]
    code = compile(example, "README.md", "exec")
    _, (profile,) = run_quietly(partial(exec, code, {}))
    return f"```text\n{profile}\n```"


def constants_table():
    rows = [("constant", "value", "basis", "source or meaning")]
    for name, entry in constants().items():
        rows.append((f"`{name}`", *entry.values()))
    return markdown_table(rows)


def timeline_picture():
    profiles = {}
    for title, buffers in (("one buffer", 1), ("two buffers", 2)):
        _, (profile,) = run_quietly(partial(vector_add.launch, buffers=buffers, size=1 << 19))
        profiles[title] = profile
    return ascendsim.Picture(profiles)._repr_svg_()


def layout_pictures():
    """The sizes are no whole fractals, so that the padding shows."""
    halves = ascendsim.placeholder((20, 24), "float16")
    layouts = {
        "nd": ascendsim.layout_of(halves, "GM"),
        "nz": ascendsim.layout_of(halves, "L1"),
        "nz_int8": ascendsim.layout_of(ascendsim.placeholder((12, 40), "int8"), "L1"),
        "nz_float32": ascendsim.layout_of(ascendsim.placeholder((12, 20), "float32"), "L1"),
        "zn": ascendsim.layout_of(halves, "L0B", transpose=True),
        "l0c": ascendsim.layout_of(ascendsim.placeholder((12, 20), "float32"), "L0C"),
    }
    return {f"docs/layouts/{name}.svg": layout.svg() for name, layout in layouts.items()}


def quick_files():
    files = layout_pictures()
    for package in STUB_TYPES:
        files[f"simulator/ascendsim/asc/{package}/elementwise.pyi"] = stub(package)
    files["docs/api.md"] = api_page()
    calls = reference(asc.adv, "asc.adv.")
    files["docs/library.md"] = with_blocks(
        "docs/library.md",
        calls=calls,
        host=reference(asc.lib.host, "asc.lib.host.", asc.lib.host.__all__),
    )
    files["docs/mistakes.md"] = with_blocks("docs/mistakes.md", mistakes=mistakes_block())
    files["docs/devices.md"] = with_blocks("docs/devices.md", constants=constants_table())
    files["docs/timeline.svg"] = timeline_picture()
    profile = readme_profile()
    for name in ("README.md", "README.zh.md"):
        files[name] = with_blocks(name, profile=profile)
    return files


def accuracy_page(found):
    summary = f"{markdown_table(found.summary())}\n\n{found.order()}"
    return with_blocks(
        "docs/accuracy.md",
        summary=summary,
        kernels=markdown_table(found.kernels()),
        ticks=markdown_table(found.ticks()),
        cube_kernels=markdown_table(found.cube_kernels()),
        functions=markdown_table(found.functions()),
        loops=markdown_table(found.loops()),
    )


def main():
    from accuracy import Accuracy, every_published_case

    files = quick_files()
    found = Accuracy(every_published_case(), ascendsim.device())
    files["docs/accuracy.md"] = accuracy_page(found)
    found.plot(ROOT / "docs" / "accuracy.png")
    for lesson in sorted((ROOT / "examples" / "course").glob("[0-9]*.py")):
        variables, _ = run_quietly(partial(runpy.run_path, str(lesson)))
        files[f"examples/course/pictures/{lesson.name[:2]}.svg"] = variables["picture"]._repr_svg_()
    for path, text in files.items():
        (ROOT / path).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
