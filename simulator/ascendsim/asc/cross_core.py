"""Syncs between cores: cross-core flags, and sync_all."""

from ascendsim.asc.arguments import as_number, flag, whole
from ascendsim.asc.enums import PipeID
from ascendsim.asc.sync import one_unit
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.run import parties
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import CrossCoreFlag, Reason, Signal, Sync, Wait
from ascendsim_isa.machine import AIC, AIV, FIX, MTE3, S, Unit, Worker
from ascendsim_isa.source import Site, here

_SET = "cross_core_set_flag"
_WAIT = "cross_core_wait_flag"
_SYNC_ALL = "sync_all"
# The flags from which the vendor's library builds sync_all.
_ALL_CUBE_CORES = CrossCoreFlag(11, parties.ALL_OF_A_KIND)
_VECTOR_CORES_ARRIVED = CrossCoreFlag(12, parties.CUBE_AND_VECTOR_CORES)
_VECTOR_CORES_RELEASED = CrossCoreFlag(13, parties.CUBE_AND_VECTOR_CORES)
_ALL_VECTOR_CORES = CrossCoreFlag(14, parties.ALL_OF_A_KIND)
_BARRIER_IDS = range(_ALL_CUBE_CORES.event_id, _ALL_VECTOR_CORES.event_id + 1)


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Sets a cross-core flag, once the earlier work of `pipe` is done. Nothing stops.

    A counter rises on other cores. Mode 0: on all cores of this kind, when all have set it.
    Mode 1: likewise among the two vector cores of an AI Core. Mode 2: on the vector cores when
    their cube core sets it, and on the cube core when both of them have. Mode 4: on one peer; the
    cube core adds 16 to an id for its second vector core.
    """
    core = current()
    if type(flag_id) is not int or type(mode_id) is not int or type(pipe) is not PipeID:
        flag_id, mode_id = _plain(flag_id, mode_id, pipe)
    signal = core.interned[_sync_of_the_kernel, Signal, _SET, flag_id, mode_id, pipe, here()]
    if signal:
        core.set_across(signal, signal.subject)


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Holds `pipe` until this core's counter for the flag is above 0, then lowers it by 1.

    Holding PIPE_S holds all that the core issues later. Modes 0 to 2 share their counters.
    """
    core = current()
    if type(flag_id) is not int or type(mode_id) is not int or type(pipe) is not PipeID:
        flag_id, mode_id = _plain(flag_id, mode_id, pipe)
    wait = core.interned[_sync_of_the_kernel, Wait, _WAIT, flag_id, mode_id, pipe, here()]
    if wait:
        core.wait_across(wait, wait.subject)


def _plain(flag_id: int, mode_id: int, pipe: PipeID) -> tuple[int, int]:
    one_unit(pipe, "a cross-core flag")
    return whole(as_number(flag_id), "flag_id"), whole(mode_id, "mode_id")


def _sync_of_the_kernel(
    kind: type[Sync], call: str, flag_id: int, mode: int, pipe_id: PipeID, site: Site
) -> Sync | None:
    core = current()
    unit = one_unit(pipe_id, call)
    if unit not in core.seat.pipes:
        if kind is Signal:
            core.launch.counters.note_dropped(flag_id, f"a {core.seat.kind.title}", unit, site)
        return None
    _require_mode(core, mode, is_set=kind is Signal)
    ids = parties.IDS
    if mode == parties.ONE_PEER and core.seat.kind is AIC:
        ids *= AIV.per_ai_core
    fix = "on the device a larger id loses its upper bits, and becomes another flag."
    chosen = CrossCoreFlag(whole(flag_id, f"in mode {mode}, flag_id", ids - 1, fix=fix), mode)
    if kind is Signal and unit is S and mode != parties.ONE_PEER:
        raise KernelError(
            "argument",
            f"{call} cannot use PIPE_S in mode {mode}",
            fix="order the scalar work before another pipe with a flag, and set it on that pipe.",
        )
    if kind is Signal and mode == parties.ALL_OF_A_KIND:
        _require_all_running(core, call, core.launch.blocks)
    if kind is Signal and mode == parties.BOTH_VECTOR_CORES:
        _require_all_running(core, call, core.launch.group.blocks_per_ai_core)
    if mode != parties.ONE_PEER and flag_id in _BARRIER_IDS:
        core.launch.barrier_id_use = flag_id, site
        _require_no_shared_id(core)
    core.launch.kernels_ids.setdefault(flag_id % parties.IDS, site)
    _require_no_id_of_matmuls(core)
    return _sync(kind, call, chosen, unit, site)


def send(core: Core, chosen: CrossCoreFlag, unit: Unit, name: str, site: Site) -> None:
    """A set that is a part of the library's call `name`."""
    core.set_across(core.interned[_sync, Signal, name, chosen, unit, site], chosen)


def receive(core: Core, chosen: CrossCoreFlag, unit: Unit, name: str, site: Site) -> None:
    core.wait_across(core.interned[_sync, Wait, name, chosen, unit, site], chosen)


def reserve_for_matmul(ids: range, site: Site) -> None:
    core = current()
    for flag_id in ids:
        core.launch.matmuls_ids.setdefault(flag_id, site)
    _require_no_id_of_matmuls(core)


def _require_no_id_of_matmuls(core: Core) -> None:
    launch = core.launch
    shared = launch.kernels_ids.keys() & launch.matmuls_ids.keys()
    if core.checks and shared:
        flag_id = min(shared)
        raise KernelError(
            "sync",
            f"cross-core id {flag_id} is used by the kernel, and by a Matmul",
            places=[("flag", launch.kernels_ids[flag_id]), ("Matmul", launch.matmuls_ids[flag_id])],
            rule="each Matmul takes two ids, from 0 up, and a counter does not tell one use from "
            "another.",
            fix=f"keep to the ids from {len(launch.matmuls_ids)} to {_BARRIER_IDS[0] - 1}.",
        )


def _sync(kind: type[Sync], name: str, chosen: CrossCoreFlag, unit: Unit, site: Site) -> Sync:
    seat = current().seat
    channel = parties.counter_of(seat.index, chosen)
    return kind(seat.pipes[unit], name, site, Reason.CROSS_CORE_FLAG, channel, chosen)


def _require_mode(core: Core, mode: int, is_set: bool) -> None:
    group = core.launch.group
    needs_both_kinds = mode in (parties.CUBE_AND_VECTOR_CORES, parties.ONE_PEER)
    if core.launch.options.cores_are_alone:
        kind = core.seat.kind.name
        wanted = "MIX_AIC_1_2" if needs_both_kinds else f"MIX_{kind}_1_0"
        raise KernelError(
            "argument",
            f"cross-core flags do not work in a kernel of type {kind}_ONLY",
            fix=f"use KernelType.{wanted}.",
        )
    if mode not in parties.MODES:
        raise KernelError("argument", f"mode_id is 0, 1, 2 or 4, not {mode}")
    lacks_a_peer = is_set and mode == parties.CUBE_AND_VECTOR_CORES and group.size == 1
    if lacks_a_peer or (mode == parties.ONE_PEER and len(group.seats_of(AIV)) < AIV.per_ai_core):
        raise KernelError(
            "argument",
            f"mode {mode} joins a cube core and its vector cores, and this kernel's type does not "
            "start them all",
            fix="use @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2).",
        )
    if is_set and mode == parties.BOTH_VECTOR_CORES and core.seat.kind is AIC:
        raise KernelError(
            "argument",
            "mode 1 joins two vector cores, and this is the cube core",
            fix="to signal the vector cores, use mode 2.",
        )


def _require_all_running(core: Core, call: str, blocks: int) -> None:
    at_once = core.launch.blocks_at_once
    if blocks > at_once:
        raise KernelError(
            "deadlock",
            f"{call} waits for {blocks} blocks, and only {at_once} can run at once",
            fix=f"launch at most {at_once}.",
        )


def _require_no_shared_id(core: Core) -> None:
    launch = core.launch
    if core.checks and launch.barrier_id_use and launch.sync_all_site:
        flag_id, site = launch.barrier_id_use
        raise KernelError(
            "sync",
            f"cross-core id {flag_id} is used by the kernel, and by sync_all",
            places=[("flag", site), ("barrier", launch.sync_all_site)],
            rule=f"sync_all is built from the ids {_BARRIER_IDS[0]} to {_BARRIER_IDS[-1]}, and a "
            "counter does not tell one use from another.",
            fix=f"keep to ids below {_BARRIER_IDS[0]}.",
        )


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """A barrier across all pipes of all launched vector cores; or, if asked, of all cores.

    The workspaces are not used.
    """
    core = current()
    site = here()
    launch = core.launch
    if isinstance(gm_workspace, bool):  # pyasc's short form is sync_all(is_aiv_only).
        is_aiv_only = gm_workspace
    is_aiv_only = flag(is_aiv_only, "is_aiv_only")
    if is_aiv_only and not core.pipe_of(Worker(AIV, S), "sync_all without is_aiv_only=False"):
        return
    if used_cores not in (0, launch.blocks * len(launch.group.seats_of(core.seat.kind))):
        raise KernelError("argument", "sync_all among only some of the cores is not modelled")
    _require_all_running(core, _SYNC_ALL, launch.blocks)
    launch.sync_all_site = site
    _require_no_shared_id(core)
    if launch.group.size == 1:
        core.meet(_SYNC_ALL, site)
    else:
        _meet_by_flags(core, is_aiv_only, site)


def _meet_by_flags(core: Core, is_aiv_only: bool, site: Site) -> None:
    """Each cube core hears of its vector cores, meets the other cube cores, and lets them go on."""
    core.drain(_SYNC_ALL, site)
    if is_aiv_only:
        send(core, _ALL_VECTOR_CORES, MTE3, _SYNC_ALL, site)
        receive(core, _ALL_VECTOR_CORES, S, _SYNC_ALL, site)
    elif core.seat.kind is AIV:
        send(core, _VECTOR_CORES_ARRIVED, MTE3, _SYNC_ALL, site)
        receive(core, _VECTOR_CORES_RELEASED, S, _SYNC_ALL, site)
    else:
        receive(core, _VECTOR_CORES_ARRIVED, S, _SYNC_ALL, site)
        send(core, _ALL_CUBE_CORES, FIX, _SYNC_ALL, site)
        receive(core, _ALL_CUBE_CORES, S, _SYNC_ALL, site)
        send(core, _VECTOR_CORES_RELEASED, FIX, _SYNC_ALL, site)
