"""The high-level library. It is written in the DSL, on its public names alone."""

from typing import TYPE_CHECKING

from ascendsim.asc.missing import lacking

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacking("asc.adv", name, globals())
