"""Refuses `type(a)` and `a is b` where a stand-in would give the wrong answer.

A stand-in answers `isinstance` and `==` as the real argument would. It is never asked these two,
so the functions that contain them are watched as they start and end.
"""

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType

from ascendsim.asc.reg.bytecode import identity_tests
from ascendsim.asc.reg.symbols import Index, Symbol
from ascendsim.asc.reg.tracer import Pointer
from ascendsim_isa.errors import KernelError
from ascendsim_isa.source import is_ours

_RULE = "a vector function sees stand-ins for its tensors, floats and loop counters."


@contextlib.contextmanager
def watching_identity_tests(needed: bool) -> Iterator[None]:
    # Python has one such hook, and a profiler that holds it keeps it.
    if not needed or sys.getprofile() is not None:
        yield
        return
    sys.setprofile(_watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def _watch(frame: FrameType, event: str, _: object) -> None:
    if event not in ("call", "return"):
        return
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if is_ours(frame) or package in sys.stdlib_module_names:
        return
    tests = identity_tests(frame.f_code)
    for name in tests.typed:
        if type(frame.f_locals.get(name)) in (Index, Pointer, Symbol):
            raise KernelError(
                "argument",
                f"{frame.f_code.co_name} asks for type({name})",
                rule=_RULE,
                fix=f"write isinstance({name}, ...).",
            )
    for first_name, second_name in tests.pairs:
        first = frame.f_locals.get(first_name)
        second = frame.f_locals.get(second_name)
        has_pointer = Pointer in (type(first), type(second))
        if has_pointer and first is not second and _is_same_tensor(first, second):
            raise KernelError(
                "argument",
                f"{frame.f_code.co_name} asks whether {first_name} is {second_name}",
                rule=_RULE,
                fix=f"write {first_name} == {second_name}.",
            )


def _is_same_tensor(first: object, second: object) -> bool:
    return Pointer.identity_of(first) is Pointer.identity_of(second)
