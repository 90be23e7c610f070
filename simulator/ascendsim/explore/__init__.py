"""Searches tilings, timing-only, and runs the winner again with values and checks."""

from ascendsim.explore.candidate import Candidate
from ascendsim.explore.results import Exploration, Sweep
from ascendsim.explore.search import explore, sweep

__all__ = ["Candidate", "Exploration", "Sweep", "explore", "sweep"]
