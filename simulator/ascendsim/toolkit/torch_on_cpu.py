"""Lets a script that moves its torch tensors to an NPU run without one."""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType, SimpleNamespace


def keep_torch_on_the_cpu(torch: ModuleType) -> None:
    """A script for the NPU backend puts its tensors on "npu", which here is the host."""

    def on_host(value: object) -> object:
        if isinstance(value, str) and value.partition(":")[0] == "npu":
            return "cpu"
        return value

    class OnHost(torch.overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        def __torch_function__(
            self,
            function: Callable[..., object],
            _types: object,
            args: Sequence[object] = (),
            kwargs: Mapping[str, object] | None = None,
        ) -> object:
            keywords = {key: on_host(value) for key, value in (kwargs or {}).items()}
            return function(*map(on_host, args), **keywords)

    if not hasattr(torch.Tensor, "npu"):
        torch.Tensor.npu = lambda tensor, *_, **__: tensor
        vars(torch)["npu"] = SimpleNamespace(
            is_available=lambda: True,
            device_count=lambda: 1,
            current_device=lambda: 0,
            set_device=lambda *_, **__: None,
            synchronize=lambda *_, **__: None,
        )
        OnHost().__enter__()
