"""A set of bytes, as sorted intervals."""

from bisect import bisect_left, bisect_right


class Intervals:
    def __init__(self) -> None:
        # Start, end, start, end, ... So an address with an odd number of edges before it is inside.
        self._edges: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._edges)

    def add(self, start: int, end: int) -> None:
        low = bisect_left(self._edges, start)
        high = bisect_right(self._edges, end)
        new_edges = []
        if low % 2 == 0:
            new_edges.append(start)
        if high % 2 == 0:
            new_edges.append(end)
        self._edges[low:high] = new_edges

    def remove(self, start: int, end: int) -> None:
        low = bisect_left(self._edges, start)
        high = bisect_right(self._edges, end)
        new_edges = []
        if low % 2 == 1:
            new_edges.append(start)
        if high % 2 == 1:
            new_edges.append(end)
        self._edges[low:high] = new_edges

    def covers(self, start: int, end: int) -> bool:
        after = bisect_right(self._edges, start)
        return after % 2 == 1 and end <= self._edges[after]

    def meets(self, start: int, end: int) -> bool:
        after = bisect_right(self._edges, start)
        return after % 2 == 1 or after < bisect_left(self._edges, end)

    def gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        low = bisect_right(self._edges, start)
        high = bisect_left(self._edges, end)
        edges = self._edges[low:high]
        if low % 2 == 0:
            edges.insert(0, start)
        if high % 2 == 0:
            edges.append(end)
        return list(zip(edges[::2], edges[1::2], strict=True))
