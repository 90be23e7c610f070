"""Flags and barriers within a core."""

from ascendsim.asc.arguments import as_number, of_type, whole
from ascendsim.asc.enums import CacheLine, DcciDst, HardEvent, PipeID
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Flag, Reason, Signal, Wait
from ascendsim_isa.machine import UNITS, S, Unit, V
from ascendsim_isa.source import Site, here
from ascendsim_isa.tape import Place

EVENT_IDS = 8
_FIRST_RESERVED_ID = 6
_COHERENT_WITH_GM = (None, DcciDst.CACHELINE_ALL, DcciDst.CACHELINE_OUT)

_EVENTS = {event: [UNITS[name] for name in event.name.split("_")] for event in HardEvent}
_UNITS: dict[PipeID, Unit] = {
    x: UNITS[x.name.removeprefix("PIPE_")] for x in PipeID if x is not PipeID.PIPE_ALL
}


def one_unit(pipe: PipeID, call: str) -> Unit:
    if of_type(pipe, PipeID, "pipe") is PipeID.PIPE_ALL:
        raise KernelError("argument", f"{call} cannot use PIPE_ALL", fix="name one pipe.")
    return _UNITS[pipe]


def _flag(event: HardEvent, event_id: int) -> Flag:
    source, target = _EVENTS[of_type(event, HardEvent, "event")]
    return Flag(source, target, whole(as_number(event_id), "event_id", EVENT_IDS - 1))


def flag_syncs(
    event: HardEvent, event_id: int, site: Site, owner: str = ""
) -> tuple[Signal, Wait] | None:
    """None on a core that lacks one of the pipes. `owner` is the call that they are a part of."""
    flag = _flag(event, event_id)
    seat = current().seat
    if flag.source not in seat.pipes or flag.target not in seat.pipes:
        return None
    common = (site, Reason.FLAG, current().channel(flag), flag)
    signal = Signal(seat.pipes[flag.source], owner or "set_flag", *common)
    return signal, Wait(seat.pipes[flag.target], owner or "wait_flag", *common)


def _set(event: HardEvent, event_id: int, site: Site) -> Signal | None:
    syncs = flag_syncs(event, event_id, site)
    launch = current().launch
    if syncs and event_id >= _FIRST_RESERVED_ID and launch.options.auto_sync:
        launch.warn(
            f"event id {event_id} is kept for the compiler's automatic syncs, which may use it at "
            f"the same time. Keep to the ids 0 to {_FIRST_RESERVED_ID - 1}.",
            site,
        )
    return syncs[0] if syncs else None


def _wait(event: HardEvent, event_id: int, site: Site) -> Wait | None:
    syncs = flag_syncs(event, event_id, site)
    return syncs[1] if syncs else None


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Sets a flag once the earlier work of its first pipe is done. That pipe does not stop."""
    core = current()
    if type(event_id) is not int or type(event) is not HardEvent:
        event_id = _flag(event, event_id).event_id
    signal = core.interned[_set, event, event_id, here()]
    if signal:
        core.issue(signal)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Holds the flag's second pipe until the flag is set, then clears it."""
    core = current()
    if type(event_id) is not int or type(event) is not HardEvent:
        event_id = _flag(event, event_id).event_id
    wait = core.interned[_wait, event, event_id, here()]
    if wait:
        core.issue(wait)


def pipe_barrier(pipe: PipeID) -> None:
    """Later work on `pipe` starts after its earlier work ends. PIPE_ALL drains every pipe."""
    core = current()
    if of_type(pipe, PipeID, "pipe") is PipeID.PIPE_ALL:
        core.drain("pipe_barrier", here())
    elif _UNITS[pipe] is S:
        raise KernelError(
            "argument", "there is no barrier on PIPE_S", fix="drop it: that pipe is in order."
        )
    elif _UNITS[pipe] is not V:  # There, the compiler drops it.
        core.barrier(_UNITS[pipe], "pipe_barrier", here())


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: object = None, dcci_dst: DcciDst | GlobalTensor | None = None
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
    # The flush needs its position, which a block knows only on a tape of its own.
    core.block.own_recorder()
    place = Place(core.block.index, len(core.block.track.tape.instructions) - 1)
    if entire:
        checker.caches.flush(core.index, place, None, 0)
    elif isinstance(dst, GlobalTensor):
        checker.caches.flush(core.index, place, dst.array, dst.offset)
