"""A cycle-approximate simulator of the Ascend 950's AI Core: values, checks and cycles."""

from ascendsim import asc
from ascendsim.device import Device, device, part_names
from ascendsim.explore import Candidate, Exploration, Sweep, explore, sweep
from ascendsim.host.arrays import Placeholder, as_launchable, placeholder
from ascendsim.host.comparison import Comparison, compare
from ascendsim.host.formats import decode_hifloat8, pack_int4, unpack_int4
from ascendsim.report.profile import Profile, load_profile
from ascendsim.run.simulator import Simulator, active, empty
from ascendsim.toolkit.layouts import Layout, layout_of
from ascendsim.toolkit.operators import (
    Derived,
    FromRequest,
    Input,
    Operator,
    Request,
    Tiling,
    as_tiling,
)
from ascendsim.toolkit.pyasc import install_pyasc
from ascendsim.toolkit.samples import sample
from ascendsim.toolkit.teaching import Exercise, Grade, Picture
from ascendsim_isa.errors import KernelError, KernelWarning

__version__ = "0.2.0"

__all__ = [
    "Candidate",
    "Comparison",
    "Derived",
    "Device",
    "Exercise",
    "Exploration",
    "FromRequest",
    "Grade",
    "Input",
    "KernelError",
    "KernelWarning",
    "Layout",
    "Operator",
    "Picture",
    "Placeholder",
    "Profile",
    "Request",
    "Simulator",
    "Sweep",
    "Tiling",
    "active",
    "as_launchable",
    "as_tiling",
    "asc",
    "compare",
    "decode_hifloat8",
    "device",
    "empty",
    "explore",
    "install_pyasc",
    "layout_of",
    "load_profile",
    "pack_int4",
    "part_names",
    "placeholder",
    "sample",
    "sweep",
    "unpack_int4",
]
