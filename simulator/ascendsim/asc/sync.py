"""Flags and barriers."""

from typing import Any

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import CacheLine, DcciDst, HardEvent, PipeID
from ascendsim.asc.pipe import EVENT_IDS
from ascendsim.asc.tensors import GlobalTensor
from ascendsim.execute.core import Flag, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import PIPE_NAMES, Barrier, Rendezvous, S
from ascendsim_isa.source import here

_FLAGS = {
    event: [Flag(source, target, event_id) for event_id in range(EVENT_IDS)]
    for event in HardEvent
    for source, target in [map(PIPE_NAMES.index, event.name.split("_"))]
}


def _flag(event: HardEvent, event_id: int) -> Flag:
    return _FLAGS[of_type(event, HardEvent, "event")][whole(event_id, "event_id", EVENT_IDS - 1)]


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Sets a flag once the earlier work of its first pipe is done. That pipe does not stop."""
    current().set_flag(_flag(event, event_id), here())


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
    """Writes back and drops the scalar cache's line at `dst`, or all its lines."""
    core, tensor = current(), dcci_dst if isinstance(dcci_dst, GlobalTensor) else dst
    core.issue(Barrier(S, "data_cache_clean_and_invalid", here()))
    if (
        core.checker
        and of_type(entire_type, CacheLine, "entire_type") is CacheLine.ENTIRE_DATA_CACHE
    ):
        core.checker.flush_cache(None, 0)
    elif core.checker and isinstance(tensor, GlobalTensor):
        core.checker.flush_cache(tensor.array, tensor.offset)
