"""Printing from a kernel. It takes no time and orders nothing, so it can hide no race."""

import re
from typing import Any

import numpy as np

from ascendsim.asc.arguments import whole
from ascendsim.asc.peek import peek
from ascendsim.asc.shapes import ShapeInfo
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import Core, current
from ascendsim_isa.cube.fractals import unpack_nibbles
from ascendsim_isa.errors import KernelError, printable
from ascendsim_isa.formats.casts import decode

_C_FORMAT = re.compile(
    r"%(?P<options>[-+ #0]*(?:\d+|\*)?(?:\.(?:\d*|\*))?)(?P<length>hh|ll|[hlzjtL]?)"
    r"(?P<kind>[diuoxXfFeEgGcsp%])"
)
_BITS_OF_LENGTH = {"hh": 8, "h": 16, "": 32}


def dump_tensor(
    tensor: LocalTensor | GlobalTensor,
    desc: object = "",
    dump_size: int | None = None,
    shape_info: ShapeInfo | None = None,
) -> None:
    """Prints the first `dump_size` elements, with -- for those that are undefined."""
    core = current()
    count = tensor.elements_within_reach()
    if dump_size is not None:
        count = min(count, whole(dump_size, "dump_size"))
    name = tensor.buffer.name if isinstance(tensor, LocalTensor) else tensor.array.name
    who = core.launch.group.core_name(core.index)
    heading = " ".join(f"{who} {desc} {name} ({tensor.dtype}):".split())
    print(printable(f"{heading} {_contents(core, tensor, count)}"))


def _contents(core: Core, tensor: LocalTensor | GlobalTensor, count: int) -> str:
    if isinstance(tensor, LocalTensor) and tensor.buffer.memory not in core.seat.kind.memories:
        return f"a {core.seat.kind.title} has no {tensor.buffer.memory.name}"
    if not core.values:
        return "no values in a timing-only run"

    dtype = tensor.dtype
    stored, defined = peek(tensor, count)
    if dtype.bits == 4:
        stored = unpack_nibbles(stored)
        defined = defined.repeat(2)
    with np.errstate(all="ignore"):
        values = decode(stored, dtype)
    numbers = np.char.mod("%.7g" if dtype.is_float() else "%d", values)
    words = np.where(defined, numbers, "--")
    return np.array2string(words[:count], formatter={"all": str}, threshold=words.size)


def printf(desc: str, *params: Any) -> None:
    """Prints with C's formats, such as %d, %llu, %#x, %.3f and %p. Python's print works too."""
    left = list(params)

    def filled(found: re.Match[str]) -> str:
        if found["kind"] == "%":
            return "%"
        if len(left) <= found[0].count("*"):
            raise KernelError("argument", f"printf has no argument left for {found[0]}")
        options = re.sub(r"\*", lambda _: str(int(left.pop(0))), found["options"])
        return _formatted(left.pop(0), options, found["length"], found["kind"])

    # pyasc programs write the escape out, for the C++ that they become.
    print(_C_FORMAT.sub(filled, desc).replace("\\n", "\n"), end="")


def _formatted(value: Any, options: str, length: str, kind: str) -> str:
    if isinstance(value, Opaque):
        return "--"
    if isinstance(value, GlobalAddress):
        value = value.array.address + value.offset
    elif isinstance(value, LocalTensor):
        value = value.address
    if kind == "p":
        return f"{int(value):#x}"
    try:
        if kind in "diuoxXc" and not isinstance(value, str):
            value = int(value)
        if kind in "uoxX" and value < 0:
            value %= 1 << _BITS_OF_LENGTH.get(length, 64)
        return f"%{options}{kind}" % (value,)
    except (TypeError, ValueError, OverflowError):
        raise KernelError("argument", f"printf cannot show {value!r} as %{kind}") from None


def static_assert(test: bool, message: str | None = None) -> None:
    """Refuses the kernel unless `test` holds, as the compiler would."""
    if not test:
        raise KernelError("argument", f"static_assert fails: {message or 'its condition is false'}")


def trap() -> None:
    """Stops the launch with an error."""
    raise KernelError("argument", "the kernel calls trap")
