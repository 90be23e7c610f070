"""Lets a program written for Huawei's pyasc run unchanged: `import asc` gives our DSL."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc.kernel import pyasc_jit
from ascendsim.asc.run_time import RunTime, number
from ascendsim.asc.run_time_hooks import static_range
from ascendsim.device import device, part_names
from ascendsim.report.profile import Profile
from ascendsim.run.simulator import PROCESS, Simulator, active, is_supervised, supervisor
from ascendsim.support.notices import say_once
from ascendsim.toolkit.torch_on_cpu import keep_torch_on_the_cpu
from ascendsim_isa.machine import AIV

# The names that pyasc accepts for earlier chips.
_OLDER_PARTS = (
    "B1",
    "B2",
    "B2C",
    "B3",
    "B4",
    "B4-1",
    "_9362",
    "_9372",
    "_9381",
    "_9382",
    "_9391",
    "_9392",
)
_OLDER_NAMES = tuple(f"Ascend910{suffix}" for suffix in _OLDER_PARTS)
# A launch has finished when it returns, so there is nothing to a stream.
_CALLS_WITHOUT_EFFECT = (
    "current_stream",
    "create_stream",
    "destroy_stream",
    "synchronize",
    "synchronize_device",
    "set_device",
    "reset_device",
    "use_model",
)
# Programs import from these. Each gets the whole language, or the whole library.
_PARTS_OF_THE_LANGUAGE = {
    "core": (
        "constexpr",
        "dtype",
        "enums",
        "ir_value",
        "memory_allocator",
        "ops",
        "properties",
        "struct",
        "tensor",
        "types",
    ),
    "basic": (),
    "fwk": ("tpipe",),
}
_PARTS_OF_THE_LIBRARY = ("activation", "math", "matmul", "normalization", "tiling", "types")
_ALIASES = {"bool_": asc.int8, "float8_e8m0fnuz": asc.float8_e8m0}


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


class CompilationArch(Enum):
    C220 = "c220"
    C310 = "c310"

    def __str__(self) -> str:
        return self.value


class DeviceModuleType(Enum):
    RT_MODULE_TYPE_AICORE = 4
    RT_MODULE_TYPE_VECTOR_CORE = 7


class DeviceInfoType(Enum):
    INFO_TYPE_CORE_NUM = 3


class Mock(NamedTuple):
    """pyasc compiles for such an argument without running. It can be imported, and not launched."""

    dtype: asc.DataType


class _PrintingSimulator(Simulator):
    def launch_finished(self, profile: Profile) -> None:
        print(profile)
        super().launch_finished(profile)


def _do_nothing(*_: object, **__: object) -> None:
    pass


def set_platform(
    backend: Backend | str,
    soc_version: Enum | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    """Picks the part of the active Simulator. Without a 950 to pick, that has its own part."""
    simulator = active()
    asked = soc_version.value if isinstance(soc_version, Enum) else soc_version
    on_hardware = Backend(backend) is Backend.NPU
    if asked and "950" in asked and not on_hardware:
        simulator.device = supervisor().platform(device(asked))
        return
    simulator.device = simulator.first_device
    if on_hardware or asked:
        what = "the NPU backend" if on_hardware else asked
        say_once(f"{what} is not simulated; running on the model of {simulator.device.name}")
    if on_hardware and "torch" in sys.modules:
        keep_torch_on_the_cpu(sys.modules["torch"])


def platform_to_arch(platform: Enum | str) -> CompilationArch:
    name = platform.value if isinstance(platform, Enum) else platform
    if name in _OLDER_NAMES:
        return CompilationArch.C220
    if name in part_names():
        return CompilationArch.C310
    raise ValueError(f"{name} is not a platform")


def _add_module(name: str, contents: Mapping[str, object]) -> None:
    module = ModuleType(name)
    vars(module).update(contents, __path__=[])
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def _on_first_use(module: str) -> dict[str, object]:
    """The contents of a module that stands for one of ours, and imports it only when asked."""

    def look_up(name: str) -> object:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(name)
        real = importlib.import_module(module)
        if name == "__all__":
            return [offered for offered in dir(real) if not offered.startswith("_")]
        return getattr(real, name)

    return {"__getattr__": look_up}


def _types() -> dict[str, object]:
    """What pyasc's inner modules have beside the language. Most serve only as annotations."""
    known = {name: value for name, value in vars(asc).items() if isinstance(value, asc.DataType)}
    return {
        "KnownTypes": SimpleNamespace(**known, **_ALIASES),
        "PlainValue": RunTime,
        "RuntimeInt": int,
        "RuntimeFloat": float,
        "RuntimeBool": bool,
        "RuntimeNumeric": int | float,
    }


def _device_info(module_type: DeviceModuleType, info_type: DeviceInfoType, *_: int) -> int:
    vector_cores = active().device.vector_cores
    if module_type is DeviceModuleType.RT_MODULE_TYPE_VECTOR_CORE:
        return vector_cores
    return vector_cores // AIV.per_ai_core


def _add_language() -> None:
    language = {
        name: value
        for name, value in vars(asc).items()
        if name == "__getattr__" or not name.startswith("_")
    }
    language.update(jit=pyasc_jit, number=number, static_range=static_range, **_ALIASES)
    _add_module("asc", language)
    _add_module("asc.language", language)
    for package, parts in _PARTS_OF_THE_LANGUAGE.items():
        _add_module(f"asc.language.{package}", language)
        setattr(sys.modules["asc"], package, sys.modules[f"asc.language.{package}"])
        for part in parts:
            _add_module(f"asc.language.{package}.{part}", language | _types())
    for part in ("array", "range"):  # In their package, the calls of these names hide them.
        sys.modules[f"asc.language.core.{part}"] = sys.modules["asc.language.core"]


def _add_library() -> None:
    library = _on_first_use("ascendsim.asc.adv")
    _add_module("asc.adv", library)
    _add_module("asc.language.adv", library)
    for part in _PARTS_OF_THE_LIBRARY:
        _add_module(f"asc.language.adv.{part}", library)


def _add_host_side() -> None:
    members = {name.replace("-", "_"): name for name in [*_OLDER_NAMES, *part_names()]}
    platforms = Enum("Platform", members)  # type: ignore[misc]
    config = {
        "Backend": Backend,
        "Platform": platforms,
        "KernelType": asc.KernelType,
        "CompilationArch": CompilationArch,
        "platform_to_arch": platform_to_arch,
        "set_platform": set_platform,
    }
    runtime: dict[str, Callable[..., object]] = {
        "current_device": lambda: 0,
        "default_device": lambda: 0,
        "device_info": _device_info,
        "DeviceModuleType": DeviceModuleType,
        "DeviceInfoType": DeviceInfoType,
        "is_initialized": lambda: True,
        "device_count": lambda: 1,
        "is_model": lambda: True,
        "is_available": lambda: True,
        "current_platform": lambda: active().device.name,
        "get_soc_version": lambda: platforms[active().device.name],
    }
    for name in _CALLS_WITHOUT_EFFECT:
        runtime[name] = _do_nothing
    _add_module("asc.runtime", {})
    mocks = {"MockTensor": Mock, "MockValue": Mock}
    _add_module("asc.runtime.jit", {"jit": pyasc_jit, "JITFunction": asc.Kernel, **mocks})
    _add_module("asc.runtime.config", config)
    _add_module("asc.lib", {})
    _add_module("asc.lib.runtime", runtime)
    _add_module("asc.lib.host", _on_first_use("ascendsim.asc.lib.host"))


def add_pyasc_modules() -> None:
    """Makes `asc` and its modules importable."""
    _add_language()
    _add_library()
    _add_host_side()
    if "torch_npu" not in sys.modules and not importlib.util.find_spec("torch_npu"):
        _add_module("torch_npu", {})


def install_pyasc(simulator: Simulator | None = None) -> Simulator:
    """From now on `import asc` gives our DSL, and launches run on `simulator`, which is returned.

    By default that one prints each profile. Under pytest, call this in conftest.py.
    """
    add_pyasc_modules()
    if is_supervised():
        simulator = simulator or active()  # The command line or the search shows the launches.
    else:
        simulator = simulator or _PrintingSimulator()
        PROCESS.simulator = simulator
    return simulator.__enter__()
