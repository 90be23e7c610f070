"""A cube core's memories, each used in two halves or as a whole."""

from typing import NamedTuple

from ascendsim import asc

_HALVES = (0, 1)


class Slot(NamedTuple):
    """A pipe locks it before it touches the bytes, and unlocks it afterwards."""

    memory: asc.LocalTensor  # Of bytes.
    halves: tuple[int, ...]
    mutexes: tuple[int, ...]

    def tensor(self, dtype: asc.DataType, offset_bytes: int = 0) -> asc.LocalTensor:
        return self.memory[offset_bytes:].reinterpret_cast(dtype)

    def lock(self, pipe: asc.PipeID) -> None:
        for mutex in self.mutexes:
            asc.Mutex.lock(mutex, pipe)

    def unlock(self, pipe: asc.PipeID) -> None:
        for mutex in self.mutexes:
            asc.Mutex.unlock(mutex, pipe)


class Slots:
    """Hands out the halves in turn, so that one is filled while the other is read."""

    def __init__(self, name: str, position: asc.TPosition, start: int, size_bytes: int) -> None:
        self.half_bytes = size_bytes // 2
        self.held: set[int] = set()  # The halves that must not be handed out yet.
        memory = asc.LocalTensor(asc.uint8, position, start, size_bytes, name=f"Matmul's {name}")
        mutexes = (asc.alloc_mutex_id(), asc.alloc_mutex_id())
        self._whole = Slot(memory, _HALVES, mutexes)
        self._halves = [
            Slot(memory[half * self.half_bytes :], (half,), (mutexes[half],)) for half in _HALVES
        ]

    def next_free(self, size_bytes: int, is_double: bool = True) -> Slot | None:
        candidates = [self._whole]
        if is_double and size_bytes <= self.half_bytes:
            candidates = self._halves
        for slot in candidates:
            if self.held.isdisjoint(slot.halves):
                return slot
        return None

    def take(self, size_bytes: int, is_double: bool = True) -> Slot:
        slot = self.next_free(size_bytes, is_double)
        assert slot is not None
        if slot is self._halves[0]:
            self._halves.reverse()
        return slot
