"""What a program calls on the host, beside its kernels."""

from ascendsim.asc.lib import host

__all__ = ["host"]
