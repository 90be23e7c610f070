"""Flags and barriers."""

from typing import Any

from ascendsim.asc.arguments import as_number, of_type, whole
from ascendsim.asc.enums import CacheLine, DcciDst, HardEvent, PipeID
from ascendsim.asc.pipe import EVENT_IDS
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.run import cross_core
from ascendsim.run.core import RUNNING, Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import CrossCoreFlag, Flag, Reason, Signal, Wait
from ascendsim_isa.machine import Pipe, S, pipe_named
from ascendsim_isa.source import Site, here
from ascendsim_isa.tape import Place

_FIRST_RESERVED_ID = 6
_COHERENT_WITH_GM = (None, DcciDst.CACHELINE_ALL, DcciDst.CACHELINE_OUT)
_MODES_WITH_THE_CUBE = (2, 4)

_EVENTS = {event: tuple(map(pipe_named, event.name.split("_"))) for event in HardEvent}
_PIPES: dict[PipeID, Pipe] = {
    x: pipe_named(x.name.removeprefix("PIPE_")) for x in PipeID if x is not PipeID.PIPE_ALL
}


def _flag(event: HardEvent, event_id: int) -> Flag:
    source, target = _EVENTS[of_type(event, HardEvent, "event")]
    return Flag(source, target, whole(as_number(event_id), "event_id", EVENT_IDS - 1))


def _set(event: HardEvent, event_id: int, site: Site) -> Signal:
    flag = _flag(event, event_id)
    launch = current().launch
    if flag.event_id >= _FIRST_RESERVED_ID and launch.options.auto_sync:
        launch.warn(
            f"event id {event_id} is kept for the compiler's automatic syncs, which may use it at "
            f"the same time. Keep to the ids 0 to {_FIRST_RESERVED_ID - 1}.",
            site,
        )
    return Signal(flag.source, "set_flag", site, Reason.FLAG, flag, flag)


def _wait(event: HardEvent, event_id: int, site: Site) -> Wait:
    flag = _flag(event, event_id)
    return Wait(flag.target, "wait_flag", site, Reason.FLAG, flag, flag)


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Sets a flag once the earlier work of its first pipe is done. That pipe does not stop."""
    core = RUNNING.get() or current()
    if type(event_id) is not int or type(event) is not HardEvent:
        event_id = _flag(event, event_id).event_id
    core.issue(core.interned[_set, event, event_id, here()])


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Holds the flag's second pipe until the flag is set, then clears it."""
    core = RUNNING.get() or current()
    if type(event_id) is not int or type(event) is not HardEvent:
        event_id = _flag(event, event_id).event_id
    core.issue(core.interned[_wait, event, event_id, here()])


def pipe_barrier(pipe: PipeID) -> None:
    """Later work on `pipe` starts after its earlier work ends. PIPE_ALL drains every pipe."""
    core = current()
    if of_type(pipe, PipeID, "pipe") is PipeID.PIPE_ALL:
        core.drain("pipe_barrier", here())
    elif _PIPES[pipe] is S:
        raise KernelError(
            "argument", "there is no barrier on PIPE_S", fix="drop it: that pipe is in order."
        )
    elif _PIPES[pipe].overlaps:  # On any other, the compiler drops it.
        core.barrier(_PIPES[pipe], "pipe_barrier", here())


def sync_all(
    gm_workspace: Any = None,
    ub_workspace: Any = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """A barrier across all pipes of all launched cores. The workspaces are not used."""
    core = current()
    if used_cores not in (0, core.launch.cores):
        raise KernelError("argument", "sync_all among only some of the cores is not modelled")
    _require_all_running(core, "sync_all", core.launch.cores)
    core.meet("sync_all", here())


def _require_all_running(core: Core, call: str, blocks: int) -> None:
    physical = core.launch.physical_cores
    if blocks > physical:
        raise KernelError(
            "deadlock",
            f"{call} waits for {blocks} blocks, and only {physical} can run at once",
            fix=f"launch at most {physical}.",
        )


def _cross_core_flag(core: Core, flag_id: int, mode_id: int) -> CrossCoreFlag:
    if core.launch.options.cores_are_alone:
        raise KernelError(
            "argument",
            "cross-core flags do not work in a kernel of type AIV_ONLY",
            fix="use KernelType.MIX_AIV_1_0.",
        )
    if mode_id in _MODES_WITH_THE_CUBE:
        raise KernelError("argument", f"mode {mode_id} is for the cube unit, which is not modelled")
    mode = whole(mode_id, "mode_id", cross_core.ONE_AI_CORE)
    return CrossCoreFlag(whole(as_number(flag_id), "flag_id", cross_core.IDS - 1), mode)


def _one_pipe(pipe: PipeID, call: str) -> Pipe:
    if of_type(pipe, PipeID, "pipe") is PipeID.PIPE_ALL:
        raise KernelError("argument", f"{call} cannot use PIPE_ALL", fix="name one pipe.")
    return _PIPES[pipe]


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Sets a cross-core flag, once the earlier work of `pipe` is done. Nothing stops.

    When every core of the party has set it, a counter rises on each of them. In mode 0 the party is
    all launched cores; in mode 1, the two vector cores of one AI Core, blocks 2k and 2k + 1.
    """
    core, call = current(), "cross_core_set_flag"
    flag = _cross_core_flag(core, flag_id, mode_id)
    source = _one_pipe(pipe, call)
    if source is S:
        raise KernelError(
            "argument",
            f"{call} cannot use PIPE_S in mode {flag.mode}",
            fix="order the scalar work before another pipe with a flag, and set it on that pipe.",
        )
    _require_all_running(core, call, len(core.launch.counters.party(core.index, flag.mode)))
    core.issue(core.interned[Signal, source, call, here(), Reason.CROSS_CORE_FLAG, None, flag])


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Holds `pipe` until this core's counter for the flag is above 0, then lowers it by 1.

    Holding PIPE_S holds all that the core issues later. Modes 0 and 1 share their counters.
    """
    core, call = current(), "cross_core_wait_flag"
    flag = _cross_core_flag(core, flag_id, mode_id)
    target = _one_pipe(pipe, call)
    core.issue(core.interned[Wait, target, call, here(), Reason.CROSS_CORE_FLAG, None, flag])


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: Any = None, dcci_dst: DcciDst | GlobalTensor | None = None
) -> None:
    """Writes back and drops the scalar cache's line of GM at `dst`, or all its lines of GM.

    With CACHELINE_UB or CACHELINE_ATOMIC, it leaves the lines of GM as they are.
    """
    if isinstance(dst, DcciDst):  # pyasc takes these two in either order.
        dst, dcci_dst = dcci_dst, dst
    entire = of_type(entire_type, CacheLine, "entire_type") is CacheLine.ENTIRE_DATA_CACHE
    if dcci_dst is not None:
        of_type(dcci_dst, DcciDst, "dcci_dst")
    if not entire and not isinstance(dst, LocalTensor):
        of_type(dst, GlobalTensor, "dst")
    core = current()
    core.barrier(S, "data_cache_clean_and_invalid", here())
    checker = core.launch.gm_checker
    if checker is None or dcci_dst not in _COHERENT_WITH_GM:
        return
    core.recorder()  # The flush needs its position, which a core knows only on a tape of its own.
    place = Place(core.index, len(core.track.tape.instructions) - 1)
    if entire:
        checker.caches.flush(place, None, 0)
    elif isinstance(dst, GlobalTensor):
        checker.caches.flush(place, dst.array, dst.offset)
