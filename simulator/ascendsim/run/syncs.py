"""The signal and wait that order one pipe after another, for barriers and for the compiler."""

from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import Reason, Signal, Wait
from ascendsim_isa.source import Site


def ordering(
    source: Pipe, target: Pipe, name: str, reason: Reason, site: Site
) -> tuple[Signal, Wait]:
    """Issued one after the other, they make later work on `target` wait for `source`."""
    channel = (source, target)
    return Signal(source, name, site, reason, channel), Wait(target, name, site, reason, channel)
