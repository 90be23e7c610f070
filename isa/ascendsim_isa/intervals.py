"""A set of bytes, as sorted intervals."""

from bisect import bisect_left, bisect_right


class Intervals:
    def __init__(self) -> None:
        self._edges: list[int] = []  # Start, end, start, end, ...

    def __bool__(self) -> bool:
        return bool(self._edges)

    def add(self, start: int, end: int) -> None:
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._edges[low:high] = (start, end)[low % 2 : 2 - high % 2]

    def remove(self, start: int, end: int) -> None:
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._edges[low:high] = (start, end)[1 - low % 2 : 1 + high % 2]

    def covers(self, start: int, end: int) -> bool:
        after = bisect_right(self._edges, start)
        return after % 2 == 1 and end <= self._edges[after]

    def gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        low, high = bisect_right(self._edges, start), bisect_left(self._edges, end)
        edges = [start] * (1 - low % 2) + self._edges[low:high] + [end] * (1 - high % 2)
        return list(zip(edges[::2], edges[1::2], strict=True))
