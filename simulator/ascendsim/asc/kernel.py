"""`asc.jit`: makes a Python function launchable."""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, overload

from ascendsim.asc.arguments import UINT16_MAX, of_type, whole
from ascendsim.asc.enums import KernelType
from ascendsim.asc.integers import (
    INT32_LIMIT,
    could_be_the_larger_factor,
    could_overflow,
    warn,
    watched,
)
from ascendsim.asc.list_arguments import TensorList, arrays_of_list
from ascendsim.asc.missing import add_right_spelling
from ascendsim.asc.rewrite import mentions, with_run_time_numbers, with_tile_loops
from ascendsim.asc.run_time import at_run_time, runs_pyasc
from ascendsim.asc.structs import Struct, int32_values, is_const_expr, unmarked, watch_fields
from ascendsim.asc.tensors import GlobalAddress
from ascendsim.host.arrays import is_array
from ascendsim.report.profile import Profile
from ascendsim.run.context import KernelOptions
from ascendsim.run.core import NO_CORE, current
from ascendsim.run.launch import launch
from ascendsim.run.service import NeedsCubeCores
from ascendsim_isa import groups
from ascendsim_isa.errors import KernelError
from ascendsim_isa.places import GmArray

# pyasc's options for its compiler and launcher, which mean nothing here.
_WITHOUT_EFFECT = frozenset(
    {
        *("always_compile", "auto_sync_log", "bisheng_options", "capture_exceptions", "debug"),
        "custom_builtins",
        *("ir_multithreading", "opt_level", "run_passes"),
        *("print_ir_before_all", "strip_loc", "verify_sync"),
    }
)
# These may also be given to a launch.
_LAUNCH_OPTIONS = ("kernel_type", "auto_sync", "insert_sync", "matmul_cube_only")
_GROUPS = {
    KernelType.AIV_ONLY: groups.VECTOR_ONLY,
    KernelType.MIX_AIV_HARD_SYNC: groups.VECTOR_ONLY,
    KernelType.MIX_AIV_1_0: groups.VECTOR_ONLY,
    KernelType.AIC_ONLY: groups.CUBE_ONLY,
    KernelType.MIX_AIC_HARD_SYNC: groups.CUBE_ONLY,
    KernelType.MIX_AIC_1_0: groups.CUBE_ONLY,
    KernelType.MIX_AIC_1_1: groups.CUBE_AND_ONE_VECTOR,
    KernelType.MIX_AIC_1_2: groups.CUBE_AND_TWO_VECTORS,
}


def _changed(
    options: KernelOptions,
    kernel_type: KernelType | None = None,
    auto_sync: bool | None = None,
    insert_sync: bool | None = None,
    matmul_cube_only: bool | None = None,
) -> KernelOptions:
    """None leaves an option as it is."""
    if auto_sync is not None:
        options = options._replace(auto_sync=bool(auto_sync))
    if insert_sync is not None:
        options = options._replace(insert_sync=bool(insert_sync))
    if matmul_cube_only is not None:
        options = options._replace(matmul_cube_only=bool(matmul_cube_only))
    if kernel_type is not None:
        options = _of_type(options, kernel_type)
    return options


def _of_type(options: KernelOptions, kernel_type: KernelType) -> KernelOptions:
    group = _GROUPS[of_type(kernel_type, KernelType, "kernel_type")]
    are_alone = kernel_type in (KernelType.AIV_ONLY, KernelType.AIC_ONLY)
    return options._replace(group=group, names_its_type=True, cores_are_alone=are_alone)


class Kernel:
    """`kernel[cores](...)` launches it. Inside another kernel it is an ordinary function."""

    def __init__(self, function: Callable[..., Any], options: KernelOptions) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.options = options
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self._constants = frozenset(p.name for p in parameters if is_const_expr(p.annotation))
        self._as_python = with_tile_loops(function)
        self._as_compiled = None
        if options.from_pyasc:
            self._as_compiled = with_run_time_numbers(function, self._constants)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def traced_as(self) -> object:
        return self.function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current() is NO_CORE and any(map(is_array, (*args, *kwargs.values()))):
            name = self.options.name
            raise KernelError(
                "argument", f"{name} is a kernel", fix=f"launch it: {name}[cores](...)."
            )
        return self._body()(*args, **kwargs)

    def _body(self) -> Callable[..., Any]:
        if not (self.options.from_pyasc and runs_pyasc()):
            return self._as_python
        if self._as_compiled is None:
            warn(
                f"the source of {self.options.name} cannot be read, so its loop counters and "
                "get_value keep Python's arithmetic. Define it with def in a file, as pyasc needs."
            )
            return self.function
        return self._as_compiled

    def __getitem__(self, cores: int | tuple[Any, ...]) -> Callable[..., Profile]:
        """`[cores]` or `[cores, stream]`; the stream is ignored, as launches finish at once."""
        count = whole(
            cores[0] if isinstance(cores, tuple) else cores, "the number of cores", UINT16_MAX, 1
        )
        return functools.partial(self._launch, count)

    def _launch(self, cores: int, /, *args: Any, **kwargs: Any) -> Profile:
        changes = {}
        for option in _LAUNCH_OPTIONS:
            if option in kwargs and option not in self.signature.parameters:
                changes[option] = kwargs.pop(option)
        options = _changed(self.options, **changes)
        if options.matmul_cube_only and not options.names_its_type:
            options = _of_type(options, KernelType.AIC_ONLY)
        ignored = _WITHOUT_EFFECT.difference(self.signature.parameters)
        try:
            bound = self.signature.bind(
                *args, **{k: v for k, v in kwargs.items() if k not in ignored}
            )
        except TypeError as error:
            raise KernelError("argument", f"{self.options.name}: {error}") from None
        extra = (f"argument {k}" for k in range(len(bound.args)))
        positional = [
            p.name for p in self.signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        names = [*positional, *extra][: len(bound.args)]
        given = dict(zip(names, bound.args, strict=True)) | bound.kwargs
        keywords = list(bound.kwargs)
        arrays = {name: value for name, value in given.items() if is_array(value)}
        for name, value in given.items():
            if type(value) in (list, tuple):
                arrays |= arrays_of_list(name, value)
        from_pyasc = self.options.from_pyasc
        integers = [] if from_pyasc else self._int32_arguments(given)
        may_overflow = bool(integers) and could_overflow([cores, *integers])

        def as_the_core_sees(name: str, arrays: dict[str, GmArray]) -> object:
            value = given[name]
            if name in arrays:
                if type(value) in (list, tuple):
                    return TensorList(name, len(value), arrays)
                return GlobalAddress(arrays[name], 0, arrays[name].dtype)
            if isinstance(value, Struct):
                copy = value.create_local()
                if may_overflow or (integers and any(map(_is_huge, arrays.values()))):
                    watch_fields(copy)
                return copy
            if from_pyasc and name not in self._constants:
                return at_run_time(value)
            if may_overflow and self._is_int32(name, value):
                return watched(value) if could_be_the_larger_factor(value, cores) else value
            return unmarked(value)

        structs = [name for name, value in given.items() if isinstance(value, Struct)]
        seen: dict[str, object] = {}

        def run_on_core(arrays: dict[str, GmArray]) -> None:
            # A kernel can change only its Structs, so only those are made again for each core.
            for name in structs if seen else given:
                seen[name] = as_the_core_sees(name, arrays)
            positional = [seen[name] for name in names]
            by_name = {name: seen[name] for name in keywords}
            body = self._body()
            try:
                body(*positional, **by_name)
            except AttributeError as error:
                add_right_spelling(error)
                raise

        options = options._replace(has_int32_arguments=bool(integers))
        try:
            return launch(run_on_core, cores, arrays, options)
        except NeedsCubeCores:
            seen.clear()
        return launch(run_on_core, cores, arrays, _of_type(options, KernelType.MIX_AIC_1_2))

    def _is_int32(self, name: str, value: object) -> bool:
        """pyasc passes a Python integer in 32 bits, unless it is marked as a constant."""
        return type(value) is int and name not in self._constants

    def _int32_arguments(self, given: dict[str, Any]) -> list[int]:
        integers = [value for name, value in given.items() if self._is_int32(name, value)]
        for value in given.values():
            if isinstance(value, Struct):
                integers += int32_values(value)
        return integers


def _is_huge(array: GmArray) -> bool:
    """Whether an offset into it may outgrow 32 bits, even in elements of half a byte."""
    return 2 * array.size_bytes >= INT32_LIMIT


@overload
def jit(function: Callable[..., Any], /) -> Kernel: ...
@overload
def jit(
    *,
    kernel_type: KernelType | None = None,
    auto_sync: bool = True,
    vf_fusion: bool = True,
    insert_sync: bool | None = None,
    matmul_cube_only: bool = False,
    name: str | None = None,
    **pyasc_options: Any,
) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    kernel_type: KernelType | None = None,
    auto_sync: bool = True,
    vf_fusion: bool = True,
    insert_sync: bool | None = None,
    matmul_cube_only: bool = False,
    name: str | None = None,
    **pyasc_options: Any,
) -> Any:
    """Makes a kernel: plain Python that runs once per core.

    `kernel_type` says which cores each block has; by default, one vector core.
    `auto_sync` inserts the syncs between the scalar pipe and the others, and `vf_fusion` merges
    neighbouring tensor calls, both as the vendor's compiler does. `insert_sync` inserts all
    the other syncs within a core. With `matmul_cube_only`, cube cores run a kernel with a Matmul
    themselves. `name` is shown in reports.
    """
    if unknown := pyasc_options.keys() - _WITHOUT_EFFECT:
        raise KernelError("argument", f"asc.jit has no option {', '.join(sorted(unknown))}")

    def make(body: Callable[..., Any]) -> Kernel:
        options = KernelOptions(name or body.__name__, bool(auto_sync), vf_fusion)
        options = _changed(options, kernel_type, None, insert_sync, matmul_cube_only)
        if insert_sync is None and mentions(body, "LocalTensorAuto"):
            options = options._replace(insert_sync=True)  # Also for the work before the first one.
        return Kernel(body, options)

    return make(function) if function else make


def pyasc_jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """The `jit` of `import asc`, whose kernels compute with pyasc's run-time numbers."""
    make_plain = jit(**options)

    def make(body: Callable[..., Any]) -> Kernel:
        return Kernel(body, make_plain(body).options._replace(from_pyasc=True))

    return make(function) if function else make
