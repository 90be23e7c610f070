"""Printing from a kernel. It takes no time and orders nothing, so it can hide no race."""

from typing import Any

import numpy as np

from ascendsim.asc.arguments import whole
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.check.undefined import DEFINED, ZERO
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError, printable
from ascendsim_isa.formats.casts import decode


def dump_tensor(
    tensor: LocalTensor | GlobalTensor,
    desc: Any = "",
    dump_size: int | None = None,
    shape_info: Any = None,
) -> None:
    """Prints the first `dump_size` elements, with -- for those that are undefined."""
    core, dtype, size = current(), tensor.dtype, tensor.dtype.sizeof()
    count = tensor.elements_within_reach()
    if dump_size is not None:
        count = min(count, whole(dump_size, "dump_size"))
    local = isinstance(tensor, LocalTensor)
    name = tensor.buffer.name if isinstance(tensor, LocalTensor) else tensor.array.name
    text = "no values in a timing-only run"
    if isinstance(tensor, LocalTensor) and tensor.buffer.memory not in core.seat.kind.memories:
        text = f"a {core.seat.kind.title} has no {tensor.buffer.memory.name}"
    elif core.values:
        ub = core.values.every_byte()
        memory, start = (
            (ub, tensor.address)
            if isinstance(tensor, LocalTensor)
            else (tensor.array.data, tensor.offset)
        )
        assert memory is not None
        stored = memory[start : start + -(-count * dtype.bits // 8)].view(dtype.storage)
        defined = np.ones(len(stored), bool)
        checker = core.block.own_recorder().checker if local else None
        if checker and checker.shadow:
            codes = checker.shadow.codes[start : start + stored.nbytes]
            defined[:] = np.isin(codes, (DEFINED, ZERO)).reshape(-1, size).all(axis=1)
        if dtype.bits == 4:
            stored, defined = (
                np.stack([stored & 15, stored >> 4], -1).reshape(-1),
                defined.repeat(2),
            )
        with np.errstate(all="ignore"):
            values = decode(stored, dtype)
        words = np.where(defined, np.char.mod("%.7g" if dtype.is_float() else "%d", values), "--")
        text = np.array2string(words[:count], formatter={"all": str}, threshold=words.size)
    who = core.launch.group.core_name(core.index)
    print(printable(" ".join(f"{who} {desc} {name} ({dtype}):".split()) + f" {text}"))


def printf(desc: str, *params: Any) -> None:
    """C-style printing. Python's own print works too."""
    print(desc % params if current().values else desc, end="")


def static_assert(test: bool, message: str | None = None) -> None:
    """Refuses the kernel unless `test` holds, as the compiler would."""
    if not test:
        raise KernelError("argument", f"static_assert fails: {message or 'its condition is false'}")


def trap() -> None:
    """Stops the launch with an error."""
    raise KernelError("argument", "the kernel calls trap")
