"""`asc.jit`: makes a Python function launchable."""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, overload

from ascendsim.asc.arguments import UINT16_MAX, of_type, whole
from ascendsim.asc.enums import KernelType
from ascendsim.asc.integers import warn
from ascendsim.asc.launch_arguments import LaunchArguments, Parameters
from ascendsim.asc.missing import add_right_spelling
from ascendsim.asc.rewrite import mentions, with_run_time_numbers, with_tile_loops
from ascendsim.asc.run_time import runs_pyasc
from ascendsim.asc.structs import is_const_expr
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
        self._parameters = Parameters(self.signature)
        parameters = self.signature.parameters.values()
        self._constants = frozenset(p.name for p in parameters if is_const_expr(p.annotation))
        self._option_names = _WITHOUT_EFFECT.union(_LAUNCH_OPTIONS) - set(self.signature.parameters)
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

    def _launch(self, cores: int, /, *args: object, **kwargs: Any) -> Profile:
        options = self._take_options(kwargs)
        try:
            named = self._parameters.match(args, kwargs)
        except TypeError as error:
            raise KernelError("argument", f"{options.name}: {error}") from None
        arguments = LaunchArguments(named, cores, self._constants, options.from_pyasc)
        if arguments.has_int32:
            options = options._replace(has_int32_arguments=True)

        def run_on_core(arrays: dict[str, GmArray]) -> None:
            try:
                arguments.call(self._body(), arrays)
            except AttributeError as error:
                add_right_spelling(error)
                raise

        try:
            return launch(run_on_core, cores, arguments.arrays, options)
        except NeedsCubeCores:
            mixed = _of_type(options, KernelType.MIX_AIC_1_2)
        return launch(run_on_core, cores, arguments.arrays, mixed)

    def _take_options(self, kwargs: dict[str, Any]) -> KernelOptions:
        """Removes the keywords that are meant for the launch, and not for the kernel."""
        changes = {}
        for name in self._option_names.intersection(kwargs):
            value = kwargs.pop(name)
            if name in _LAUNCH_OPTIONS:
                changes[name] = value
        options = _changed(self.options, **changes)
        if options.matmul_cube_only and not options.names_its_type:
            return _of_type(options, KernelType.AIC_ONLY)
        return options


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
