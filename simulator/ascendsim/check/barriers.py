"""Which accesses of a vector function its barriers order, whatever the trip."""

from bisect import bisect_right
from typing import NamedTuple

from ascendsim.execute.vector.binding import Layout
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.reach import Reach
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Body, Loop, walk


class _Place(NamedTuple):
    """Where an access stands, in steps from the top of the function."""

    position: int
    done: int  # An unaligned store is done only at its flush.
    loops: tuple[range, ...]  # The steps of each loop around it that has several trips.


class _Barriers:
    def __init__(self, body: Body) -> None:
        self._places: dict[int, _Place] = {}
        # The positions of the barriers, by whether the earlier and the later access are stores.
        self._positions: dict[tuple[bool, bool], list[int]] = {}
        self._steps = [step for step, _ in walk(body)]
        self._visit(body, 0, ())

    def _visit(self, body: Body, position: int, loops: tuple[range, ...]) -> int:
        for item in body:
            if isinstance(item, Loop):
                steps = range(position, position + sum(1 for _ in walk(item.body)))
                inner = (*loops, steps) if item.trips > 1 else loops
                position = self._visit(item.body, position, inner)
                continue
            if item.op is ops.BARRIER:
                kinds_before, kinds_after = item.mode
                for earlier in kinds_before:
                    for later in kinds_after:
                        self._positions.setdefault((earlier, later), []).append(position)
            elif item.address is not None:
                self._places[id(item)] = _Place(position, self._done(position), loops)
            position += 1
        return position

    def _done(self, position: int) -> int:
        store = self._steps[position]
        if store.op is not ops.STORE or store.stream is None:
            return position
        for later in range(position, len(self._steps)):
            step = self._steps[later]
            if step.op is ops.FLUSH_STREAM and step.stream == store.stream:
                return later
        return len(self._steps)

    def _between(self, earlier: Reach, later: Reach, after: int, before: int) -> bool:
        positions = self._positions.get((earlier.writes, later.writes), [])
        first = bisect_right(positions, after)
        return first < len(positions) and positions[first] < before

    def separate(self, a: Reach, b: Reach) -> bool:
        """Whether a barrier lies on the way from a to b, and on the way round a loop back to a."""
        first = self._places[id(a.node.step)]
        second = self._places[id(b.node.step)]
        if not self._between(a, b, first.done, second.position):
            return False
        shared = [loop for loop in first.loops if loop in second.loops]
        if not shared:
            return True
        loop = shared[-1]
        if second.done not in loop:
            return False
        at_the_bottom = self._between(b, a, second.done, loop.stop)
        return at_the_bottom or self._between(b, a, loop.start - 1, first.position)


def unfenced_accesses(layout: Layout) -> list[Reach]:
    """The accesses that share bytes with another, where no barrier plainly orders the two."""
    program = layout.analysis.program
    # The stores of one instruction use one register, and so stay in order.
    pairs = [(a, b) for a, b in layout.collisions.pairs if a.step is not b.step]
    if not pairs:
        return []
    barriers = _Barriers(program.body)
    reaches = {reach.node: reach for reach in layout.analysis.reaches}
    unfenced: set[Access] = set()
    for a, b in pairs:
        special = reaches[a].pointer == program.special_pointer
        if not special and not barriers.separate(reaches[a], reaches[b]):
            unfenced.update((a, b))
    return [reach for node, reach in reaches.items() if node in unfenced]
