"""Searches tilings, timing-only, and runs the winner once with values and checks."""

from ascendsim.explore.results import Candidate, Exploration, Sweep
from ascendsim.explore.search import explore, sweep

__all__ = ["Candidate", "Exploration", "Sweep", "explore", "sweep"]
