"""Sleeping until a given cycle, with a fixed order among the pipes that wake together."""

import simpy
from simpy.events import EventPriority


class Turn(simpy.Event):
    """A timeout that ends at `time`. Of those that end together, the lowest priority comes first.

    It is set up as simpy.Timeout is, which has no priority.
    """

    def __init__(self, env: simpy.Environment, time: float, priority: EventPriority) -> None:
        self.env = env
        self.callbacks = []
        self._ok = True
        self._value = None
        now = env.now
        if now + (time - now) == time:
            env.schedule(self, priority, time - now)
        else:
            self._in_two_steps(time, priority)

    def _in_two_steps(self, time: float, priority: EventPriority) -> None:
        """SimPy adds a delay to its own time, and the rounding of that would decide ties.

        Floats within a factor of two of each other have an exact difference.
        """
        env = self.env
        nearly_there = env.timeout(0.75 * time - env.now)
        nearly_there.callbacks.append(lambda _: env.schedule(self, priority, time - env.now))
