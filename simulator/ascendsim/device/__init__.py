"""The parts of the Ascend 950 family, as validated data."""

from ascendsim.device.catalog import DEFAULT_PART, device
from ascendsim.device.model import Device
from ascendsim.device.tables import constants, part_names

__all__ = ["DEFAULT_PART", "Device", "constants", "device", "part_names"]
