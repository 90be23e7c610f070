"""The parts of the Ascend 950 family, as validated data."""

from ascendsim.device.catalog import DEFAULT_PART, constants, device, part_names
from ascendsim.device.model import Device

__all__ = ["DEFAULT_PART", "Device", "constants", "device", "part_names"]
