"""A cycle-approximate simulator of the Ascend 950 vector core: values, checks and cycles."""

from ascendsim import asc
from ascendsim.comparison import Comparison, compare
from ascendsim.device import Device, device, part_names
from ascendsim.execute.arrays import Placeholder, as_launchable, placeholder
from ascendsim.formats import decode_hifloat8, pack_int4, unpack_int4
from ascendsim.operators import Input, Operator, Tiling, as_tiling
from ascendsim.report.profile import Profile
from ascendsim.simulator import Simulator, active, empty
from ascendsim_isa.errors import KernelError
