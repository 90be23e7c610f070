"""Lets a program written for Huawei's pyasc run unchanged: `import asc` gives our DSL."""

import importlib.util
import sys
from collections.abc import Callable
from enum import Enum
from types import ModuleType
from typing import Any

from ascendsim import asc
from ascendsim.device import DEFAULT_PART, device, part_names
from ascendsim.report.profile import Profile
from ascendsim.simulator import Simulator, active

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


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


class ScriptSimulator(Simulator):
    """Shows each profile as it comes. With `keeps_device`, set_platform leaves the part alone."""

    keeps_device = False
    show: Callable[[Profile, int], None] = staticmethod(lambda profile, _: print(profile))

    def launch_finished(self, profile: Profile) -> None:
        self.show(profile, len(self.profiles))
        super().launch_finished(profile)


def set_platform(
    backend: Backend | str,
    soc_version: Any = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    simulator, asked = active(), getattr(soc_version, "value", soc_version)
    on_hardware = Backend(backend) is Backend.NPU
    modelled = not asked or "950" in asked
    if not getattr(simulator, "keeps_device", False):
        simulator.device = device(asked if asked and modelled and not on_hardware else DEFAULT_PART)
    if on_hardware or not modelled:
        what = "the NPU backend" if on_hardware else asked
        print(
            f"ascendsim: {what} is not simulated; running on the model of {simulator.device.name}",
            file=sys.stderr,
        )
    if on_hardware and "torch" in sys.modules:
        _keep_torch_on_the_cpu(sys.modules["torch"])


def _keep_torch_on_the_cpu(torch: Any) -> None:
    """A script for the NPU backend puts its tensors on "npu", which here is the host."""

    def on_host(value: Any) -> Any:
        return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value

    class OnHost(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return function(
                *map(on_host, args), **{key: on_host(x) for key, x in (kwargs or {}).items()}
            )

    if not hasattr(torch.Tensor, "npu"):
        torch.Tensor.npu = lambda tensor, *_, **__: tensor
        OnHost().__enter__()


def _module(name: str, contents: dict[str, Any]) -> None:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def install_pyasc(simulator: Simulator | None = None) -> Simulator:
    """From now on `import asc` gives our DSL, and launches run on `simulator`, which is returned.

    By default that one prints each profile. Under pytest, call this in conftest.py.
    """
    names = [*(f"Ascend910{suffix}" for suffix in _OLDER_PARTS), *part_names()]
    platforms = Enum("Platform", {name.replace("-", "_"): name for name in names})  # type: ignore[misc]
    kinds = Enum("KernelType", "AIV_ONLY MIX_AIV_HARD_SYNC MIX_AIV_1_0")  # type: ignore[misc]
    language = {
        name: x
        for name, x in vars(asc).items()
        if name == "__getattr__" or not name.startswith("_")
    }
    for name in ("asc", "asc.language"):
        _module(name, language)
    _module("asc.runtime", {})
    _module(
        "asc.runtime.config",
        {
            "Backend": Backend,
            "Platform": platforms,
            "KernelType": kinds,
            "set_platform": set_platform,
        },
    )
    _module("asc.lib", {})
    # A launch has finished when it returns, so there is nothing to a stream.
    idle = (
        "current_stream",
        "create_stream",
        "destroy_stream",
        "synchronize",
        "synchronize_device",
        "set_device",
    )
    queries: dict[str, Callable[..., Any]] = {
        "current_device": lambda: 0,
        "device_count": lambda: 1,
        "is_model": lambda: True,
        "is_available": lambda: True,
        "current_platform": lambda: active().device.name,
        "get_soc_version": lambda: platforms[active().device.name],
    }
    _module("asc.lib.runtime", dict.fromkeys(idle, lambda *_, **__: None) | queries)
    if "torch_npu" not in sys.modules and not importlib.util.find_spec("torch_npu"):
        _module("torch_npu", {})
    return (simulator or ScriptSimulator()).__enter__()
