"""Cores run one after another. One that must wait for others pauses, and the next takes a turn."""

import contextvars
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from greenlet import getcurrent, greenlet

from ascendsim_isa.errors import KernelError
from ascendsim_isa.groups import VECTOR_ONLY, Group
from ascendsim_isa.source import Site


class _Paused(NamedTuple):
    core: int
    thread: greenlet
    site: Site
    # For a wait on a flag, whether it can pass now. None at sync_all.
    is_ready: Callable[[], bool] | None
    can_go_on: bool = False  # It has only given way, and may yet do without the others.


class Turns:
    """A greenlet runs core after core, until one pauses in it. Only then is another one made."""

    def __init__(self, group: Group, blocks: int) -> None:
        self._group = group
        self._cores = blocks * group.size
        self._unstarted = iter(range(self._cores))
        self._started = 0
        self._ready: deque[_Paused] = deque()
        self._blocked: list[_Paused] = []
        self._at_barrier: list[_Paused] = []
        self._run_core: Callable[[int], None]

    def run(self, run_core: Callable[[int], None], end_epoch: Callable[[], None]) -> None:
        """An epoch ends when all cores have met at sync_all, or have ended."""
        self._run_core = run_core
        while True:
            while self._one_turn():
                pass
            if self._blocked:
                # No core is ready. One goes on without its flag, or else says why it cannot.
                free = [paused for paused in self._blocked if paused.can_go_on]
                chosen = min(free or self._blocked)
                self._blocked.remove(chosen)
                chosen.thread.switch(False)
                continue
            if self._at_barrier and len(self._at_barrier) < self._cores:
                raise self._missed_rendezvous()
            end_epoch()
            if not self._at_barrier:
                return
            self._ready.extend(sorted(self._at_barrier))
            self._at_barrier.clear()

    def let_the_others_run(self) -> None:
        """After a core has failed, runs the others as far as they get in this epoch."""
        moved = True
        while moved:
            with suppress(Exception):
                moved = self._one_turn()

    def close(self) -> None:
        """Lets go of the kernel, and unwinds any core that a fault has left paused.

        The collector cannot free a paused greenlet, which would keep the launch's arrays for good.
        """
        left_paused = sorted([*self._ready, *self._blocked, *self._at_barrier])
        vars(self).clear()
        for paused in left_paused:
            with suppress(Exception):  # The fault that ended the launch is the one to report.
                paused.thread.throw()

    def wait_until(
        self, is_ready: Callable[[], bool], core: int, site: Site, can_go_on: bool = False
    ) -> bool:
        """Pauses the running core. Returns False if the others cannot make it ready."""
        return self._pause(_Paused(core, getcurrent(), site, is_ready, can_go_on))

    def at_barrier(self) -> dict[int, Site]:
        """The cores that wait at sync_all."""
        return {paused.core: paused.site for paused in sorted(self._at_barrier)}

    def meet(self, core: int, site: Site) -> None:
        """Pauses the running core until all have come here."""
        self._pause(_Paused(core, getcurrent(), site, None))

    def _pause(self, paused: _Paused) -> bool:
        if paused.is_ready is None:
            self._at_barrier.append(paused)
        else:
            self._blocked.append(paused)
        scheduler = paused.thread.parent
        assert scheduler is not None
        return bool(scheduler.switch())

    def _one_turn(self) -> bool:
        """Returns whether any core could move."""
        if not self._ready:
            self._wake()
        if self._ready:
            self._ready.popleft().thread.switch(True)
            return True
        if self._started == self._cores:
            return False
        thread = greenlet(self._start_cores)
        thread.gr_context = contextvars.copy_context()
        thread.switch()
        return True

    def _wake(self) -> None:
        still_blocked = []
        for paused in sorted(self._blocked):
            assert paused.is_ready is not None
            if paused.is_ready():
                self._ready.append(paused)
            else:
                still_blocked.append(paused)
        self._blocked = still_blocked

    def _start_cores(self) -> None:
        for core in self._unstarted:
            self._started += 1
            contextvars.copy_context().run(self._run_core, core)
            if self._ready or self._blocked:
                return  # Those that have started come first.

    def _missed_rendezvous(self) -> KernelError:
        first = min(self._at_barrier)
        waiting = sorted(paused.core for paused in self._at_barrier)
        gone = sorted(set(range(self._cores)) - set(waiting))
        return KernelError(
            "deadlock",
            f"{few_cores(self._group, waiting)} wait at sync_all for "
            f"{few_cores(self._group, gone)}, which have ended",
            places=[(self._group.core_name(first.core), first.site)],
            rule="every launched core calls sync_all the same number of times.",
            fix="keep sync_all out of branches and early returns that only some cores take.",
        )


def few_cores(group: Group, cores: list[int]) -> str:
    if group is VECTOR_ONLY:
        shown = ", ".join(map(str, cores[:6]))
        return f"cores {shown}, ..." if len(cores) > 6 else f"cores {shown}"
    names = [group.core_name(core) for core in cores[:2]]
    if len(cores) > len(names):
        names.append(f"{len(cores) - len(names)} more")
    return " and ".join(names)
