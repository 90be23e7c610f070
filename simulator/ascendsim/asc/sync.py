"""Flags and barriers."""

from typing import Any

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import CacheLine, DcciDst, HardEvent, PipeID
from ascendsim.asc.pipe import EVENT_IDS
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.execute.core import Core, Flag, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import PIPE_NAMES, Barrier, Rendezvous, S
from ascendsim_isa.source import Site, here

_FIRST_RESERVED_ID = 6
_COHERENT_WITH_GM = (None, DcciDst.CACHELINE_ALL, DcciDst.CACHELINE_OUT)
_FLAGS = {
    event: [Flag(source, target, event_id) for event_id in range(EVENT_IDS)]
    for event in HardEvent
    for source, target in [map(PIPE_NAMES.index, event.name.split("_"))]
}


def _flag(event: HardEvent, event_id: int) -> Flag:
    return _FLAGS[of_type(event, HardEvent, "event")][whole(event_id, "event_id", EVENT_IDS - 1)]


def _warn_of_reserved_id(core: Core, event: HardEvent, event_id: int, site: Site) -> None:
    pipe = core.settings.get("pipe")
    if pipe is None or not pipe.has_reserved(event, event_id):
        core.launch.warn(
            f"event id {event_id} is kept for the compiler's automatic syncs, which may use it at "
            f"the same time. Take an id from 0 to {_FIRST_RESERVED_ID - 1}, or from "
            "pipe.alloc_event_id.",
            site,
        )


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Sets a flag once the earlier work of its first pipe is done. That pipe does not stop."""
    core, flag, site = current(), _flag(event, event_id), here()
    if flag.event_id >= _FIRST_RESERVED_ID and core.launch.auto_sync:
        _warn_of_reserved_id(core, event, flag.event_id, site)
    core.set_flag(flag, site)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Holds the flag's second pipe until the flag is set, then clears it."""
    current().wait_flag(_flag(event, event_id), here())


def pipe_barrier(pipe: PipeID) -> None:
    """Later work on `pipe` starts after its earlier work ends. PIPE_ALL drains every pipe."""
    core = current()
    if of_type(pipe, PipeID, "pipe") is PipeID.PIPE_ALL:
        core.drain("pipe_barrier", here())
    elif pipe is PipeID.PIPE_S:
        raise KernelError(
            "argument", "there is no barrier on PIPE_S", fix="drop it: that pipe is in order."
        )
    elif pipe is not PipeID.PIPE_V:  # A vector function is complete when it ends.
        core.issue(Barrier(PIPE_NAMES.index(pipe.name[5:]), "pipe_barrier", here()))


def sync_all(
    gm_workspace: Any = None,
    ub_workspace: Any = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """A barrier across all pipes of all launched cores. The workspaces are not used."""
    core, site = current(), here()
    if used_cores not in (0, core.launch.cores):
        raise KernelError("argument", "sync_all among only some of the cores is not modelled")
    core.drain("sync_all", site)
    core.issue(Rendezvous(S, "sync_all", site))
    core.launch.rendezvous(core, site)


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
    core.issue(Barrier(S, "data_cache_clean_and_invalid", here()))
    if core.checker is None or dcci_dst not in _COHERENT_WITH_GM:
        return
    if entire:
        core.checker.flush_cache(None, 0)
    elif isinstance(dst, GlobalTensor):
        core.checker.flush_cache(dst.array, dst.offset)
