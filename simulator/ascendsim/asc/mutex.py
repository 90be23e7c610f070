"""The hardware mutexes that queues use on a vector core, for a kernel to use by hand."""

from ascendsim.asc.arguments import as_number, whole
from ascendsim.asc.enums import PipeID
from ascendsim.asc.sync import one_unit
from ascendsim.run.allocator import MUTEXES
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import MutexId, Reason, Signal, Sync, Wait
from ascendsim_isa.machine import AIV
from ascendsim_isa.source import Site, here

_PAIRED = "each lock is followed by an unlock on the same pipe, before that id is locked again."


class Mutex:
    """Guards a buffer. Pipes get a mutex in the order in which the kernel issues their locks."""

    @staticmethod
    def lock(id: int, pipe: PipeID) -> None:
        """Holds `pipe` until the last unlock of this id has fired."""
        core = current()
        if type(id) is not int or type(pipe) is not PipeID:
            id = _checked(id, pipe)
        wait = core.interned[_sync, Wait, "Mutex.lock", id, pipe, here()]
        if wait is None:
            return
        if id in core.locks:
            raise KernelError(
                "sync",
                f"mutex {id} is locked twice with no unlock between",
                places=[("first lock", core.locks[id].site), ("second lock", wait.site)],
                rule=_PAIRED,
                fix="unlock it first, or give each buffer an id of its own.",
            )
        core.locks[id] = wait
        core.issue(wait)

    @staticmethod
    def unlock(id: int, pipe: PipeID) -> None:
        """Releases the mutex, once the earlier work of `pipe` is done."""
        core = current()
        if type(id) is not int or type(pipe) is not PipeID:
            id = _checked(id, pipe)
        signal = core.interned[_sync, Signal, "Mutex.unlock", id, pipe, here()]
        if signal is None:
            return
        lock = core.locks.pop(id, None)
        if lock is None or lock.pipe is not signal.pipe:
            holder = "no pipe" if lock is None else lock.pipe.name
            summary = f"{signal.pipe.name} unlocks mutex {id}, which {holder} holds"
            raise KernelError("sync", summary, rule=_PAIRED)
        core.issue(signal)


def _checked(mutex_id: int, pipe: PipeID) -> int:
    one_unit(pipe, "a Mutex")
    return whole(as_number(mutex_id), "the id of a mutex", MUTEXES - 1)


def _sync(kind: type[Sync], name: str, mutex_id: int, pipe_id: PipeID, site: Site) -> Sync | None:
    core = current()
    _checked(mutex_id, pipe_id)
    pipe = core.seat.pipes.get(one_unit(pipe_id, name))
    if pipe is None:
        return None
    if core.allocator.is_queues_mutex(mutex_id) and core.seat.kind is AIV:
        raise KernelError(
            "sync",
            f"mutex {mutex_id} already guards a buffer of a queue",
            rule="on a vector core, init_buffer takes a mutex for each queue buffer, from 0 up.",
            fix="take an id from asc.alloc_mutex_id().",
        )
    mutex = MutexId(mutex_id)
    return kind(pipe, name, site, Reason.MUTEX, core.channel(mutex), mutex)


def alloc_mutex_id() -> int:
    """The lowest id that neither a queue nor an earlier call holds."""
    return current().allocator.lend_mutex()


def release_mutex_id(id: int) -> None:
    """Gives back an id from alloc_mutex_id."""
    current().allocator.take_back_mutex(whole(id, "id"))
