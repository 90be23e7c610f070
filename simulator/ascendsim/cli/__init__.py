"""The `ascendsim` command."""

from ascendsim.cli.app import main

__all__ = ["main"]
