"""Sleeping until a given cycle, with a fixed order among the pipes that wake together."""

from collections.abc import Generator

import simpy
from simpy.events import NORMAL, EventPriority


class _RankedTimeout(simpy.Event):
    """As simpy.Timeout, which has no priority."""

    def __init__(self, env: simpy.Environment, delay: float, rank: int) -> None:
        self.env = env
        self.callbacks = []
        self._ok = True
        self._value = None
        env.schedule(self, EventPriority(NORMAL + rank), delay)


def turn_at(env: simpy.Environment, time: float, rank: int) -> simpy.Event:
    """Of the turns at one time, that of the lowest rank comes first."""
    now = env.now
    if now + (time - now) == time:
        return _RankedTimeout(env, time - now, rank)
    return env.process(_in_two_steps(env, time, rank))


def _in_two_steps(
    env: simpy.Environment, time: float, rank: int
) -> Generator[simpy.Event, object, None]:
    """SimPy adds a delay to its time, and the rounding of that would decide ties.

    Floats within a factor of two of each other have an exact difference.
    """
    yield env.timeout(0.75 * time - env.now)
    yield _RankedTimeout(env, time - env.now, rank)
