"""What a pyasc program asks for before it launches."""

import pytest

from ascendsim import asc
from command import ascendsim_command

ARCHITECTURES = """
from asc.runtime import config

for platform in (config.Platform.Ascend910B4_1, "Ascend950PR_9599"):
    print(config.platform_to_arch(platform))
"""
TORCH_DEVICE = """
import torch
from asc.runtime import config

config.set_platform(config.Backend.NPU)
torch.manual_seed(0)
torch.npu.set_device(0)
x = torch.rand(4, device="npu")
torch.npu.synchronize()
print(torch.npu.is_available(), x.device)
"""


def printed_by(source, folder):
    script = folder / "script.py"
    script.write_text(source)
    return ascendsim_command("run", script).stdout.split()


def test_a_platform_has_an_architecture(tmp_path):
    assert printed_by(ARCHITECTURES, tmp_path) == ["c220", "c310"]


def test_torch_has_the_calls_of_its_npu_device(tmp_path):
    pytest.importorskip("torch", reason="torch is optional")
    assert printed_by(TORCH_DEVICE, tmp_path) == ["True", "cpu"]


def test_a_type_has_a_bitwidth():
    assert [dtype.bitwidth for dtype in (asc.int8, asc.half, asc.uint64)] == [8, 16, 64]


def test_a_tiler_names_the_method_that_was_meant_or_lists_its_own():
    tiler = asc.lib.host.MultiCoreMatmulTiling()
    with pytest.raises(AttributeError, match=r"Did you mean set_a_type\?"):
        tiler.SetAType()
    with pytest.raises(AttributeError, match=r"no set_double_buffer\. It has enable_bias"):
        tiler.set_double_buffer()


@pytest.mark.parametrize(("given", "meant"), [("singleCoreM", "single_core_m"), ("Ka", "k_a")])
def test_a_tiling_names_the_field_that_was_meant(given, meant):
    with pytest.raises(AttributeError, match=rf"Did you mean {meant}\?"):
        asc.adv.TCubeTiling(**{given: 16})


def test_the_calls_of_the_vendors_profiler_can_be_dropped():
    with pytest.raises(AttributeError, match="profiler; drop the call"):
        asc.metrics_prof_start()
