"""Makes blocks whose inner loops have fewer trips, each with the work of several."""

from collections.abc import Sequence
from functools import cache
from typing import Protocol

from ascendsim.profile.changes.bench import Bench
from ascendsim.profile.changes.frames import Call, Content, Frame
from ascendsim.profile.changes.trips import NewTile, Tile, Trips
from ascendsim.timing.plan import Job, Plan


class JoinsTrips(Protocol):
    def joined(self, tiles: Sequence[Tile], factor: int) -> list[NewTile]: ...


class InnerLoops:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._loops: dict[Plan, list[tuple[Trips, JoinsTrips]]] = {}
        self._frame = cache(self._frame_for)

    def add(self, loop: Trips, joiner: JoinsTrips) -> None:
        """In the order of the tape."""
        self._loops.setdefault(loop.plan, []).append((loop, joiner))

    def jobs(self, factor: int) -> list[Job]:
        return [self._job(job, factor) for job in self._bench.jobs]

    def _job(self, job: Job, factor: int) -> Job:
        if job.plan not in self._loops:
            return job
        calls = map(Call, job.plan.tape.works, job.operands)
        contents: dict[int, Content] = {number: (call,) for number, call in enumerate(calls)}
        kept_trips = []
        for loop, joiner in self._loops[job.plan]:
            larger = joiner.joined(loop.tiles_of(job), factor)
            kept_trips.append(len(larger))
            for numbers, tile in zip(loop.numbers, larger, strict=False):
                contents.update(zip(numbers, tile, strict=True))
            for numbers in loop.numbers[len(larger) :]:
                for number in numbers:
                    del contents[number]
        return self._frame(job.plan, tuple(kept_trips)).filled(list(contents.values()))

    def _frame_for(self, plan: Plan, kept_trips: tuple[int, ...]) -> Frame:
        positions: list[int] = []
        start = 0
        for (loop, _), trips in zip(self._loops[plan], kept_trips, strict=True):
            positions += range(start, loop.end_of(trips - 1))
            start = loop.end_of(-1)
        positions += range(start, len(plan.tape.instructions))
        return Frame(self._bench, plan, positions)
