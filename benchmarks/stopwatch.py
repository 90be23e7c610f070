"""How the speed benchmarks time a call."""

import math
import time
from collections.abc import Callable, Sequence

Call = Callable[[], object]
Clock = Callable[[], float]


def best_seconds(
    calls: Sequence[Call],
    least_rounds: int,
    least_seconds: float = 0,
    clock: Clock = time.process_time,
) -> list[float]:
    """The shortest time of each call. They take turns, so that a busy machine slows all alike."""
    best = [math.inf] * len(calls)
    rounds = 0
    started = time.perf_counter()
    while rounds < least_rounds or time.perf_counter() - started < least_seconds:
        for index, call in enumerate(calls):
            before = clock()
            call()
            best[index] = min(best[index], clock() - before)
        rounds += 1
    return best
