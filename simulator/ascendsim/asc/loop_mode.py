"""Loop mode: two more loops around every copy between GM and UB, until they are reset."""

from enum import IntEnum

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.bursts import outside
from ascendsim.asc.params import Record
from ascendsim.run.core import CopyLoops, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.grid_copies import GridCopy, Margin, side_of
from ascendsim_isa.grids import Grid, any_overlap
from ascendsim_isa.instructions import ScalarStep
from ascendsim_isa.machine import S
from ascendsim_isa.source import here
from ascendsim_isa.spelling import Listing
from ascendsim_isa.transfers import Copy

_LARGEST_FIELD = (1 << 21) - 1
_WIDEST_GM_STRIDE = (1 << 40) - 1
_MOST_BURSTS = 1 << 22  # A limit of the simulator's: it keeps each burst for the checks.


class DataCopyMVType(IntEnum, metaclass=Listing):
    """The direction of the copies that loop mode repeats. OUT is GM."""

    UB_TO_OUT = 0
    OUT_TO_UB = 1


class LoopModeParams(Record):
    """Loop 1 is the inner one. Strides count bytes, start to start."""

    loop1_size: int = 0
    loop2_size: int = 0
    loop1_src_stride: int = 0
    loop1_dst_stride: int = 0
    loop2_src_stride: int = 0
    loop2_dst_stride: int = 0


def set_loop_mode_para(params: LoopModeParams, type: DataCopyMVType) -> None:
    """Until reset_loop_mode_para, every copy in that direction is repeated in two loops."""
    stores = _is_to_gm(type)
    of_type(params, LoopModeParams, "params")
    near, far = ("src", "dst") if stores else ("dst", "src")
    loops = CopyLoops(
        sizes=_outer_and_inner(params, "size", _LARGEST_FIELD),
        ub_strides=_outer_and_inner(params, f"{near}_stride", _LARGEST_FIELD),
        gm_strides=_outer_and_inner(params, f"{far}_stride", _WIDEST_GM_STRIDE),
        site=here(),
    )
    for count, stride in zip(loops.sizes, loops.ub_strides, strict=True):
        if count > 1 and stride % BLOCK_BYTES:
            raise KernelError(
                "alignment",
                f"a loop's {near}_stride is {stride} bytes, which is no multiple of 32",
                rule="the strides of loop mode count bytes, and in UB they keep to whole blocks.",
                fix="give each repetition whole blocks of UB.",
            )
    _write_registers("set_loop_mode_para", stores, None if loops.sizes == (1, 1) else loops)


def reset_loop_mode_para(type: DataCopyMVType) -> None:
    """Copies in that direction run once again."""
    _write_registers("reset_loop_mode_para", _is_to_gm(type), None)


def _is_to_gm(direction: DataCopyMVType) -> bool:
    return of_type(direction, DataCopyMVType, "type") is DataCopyMVType.UB_TO_OUT


def _outer_and_inner(params: LoopModeParams, field: str, high: int) -> tuple[int, int]:
    outer = f"loop2_{field}"
    inner = f"loop1_{field}"
    return whole(getattr(params, outer), outer, high), whole(getattr(params, inner), inner, high)


def _write_registers(name: str, stores: bool, loops: CopyLoops | None) -> None:
    core = current()
    core.copy_loops.pop(stores, None)
    if loops:
        core.copy_loops[stores] = loops
    core.issue(core.interned[ScalarStep, core.seat.pipes[S], name, here()])


def repeated(copy: Copy, loops: CopyLoops, limit: int) -> tuple[GridCopy, int] | None:
    """The instruction that makes all repetitions, and how far it reaches in GM from its offset."""
    if 0 in loops.sizes:
        current().launch.warn(
            "a size of loop mode is 0, so this copies nothing. An unused loop has the size 1.",
            copy.site,
        )
        return None
    gm = copy.gm
    shape = (*loops.sizes, gm.number)
    first = copy.address + (copy.padding.left_bytes if copy.padding else 0)
    near = Grid(first, shape, (*loops.ub_strides, copy.pitch), gm.length)
    far = Grid(0, shape, (*loops.gm_strides, gm.pitch), gm.length)
    rows, row_bytes, _ = copy.padded_rows
    padded = Grid(copy.address, (*loops.sizes, rows), near.strides, row_bytes)
    _require_room(copy, padded, far, limit)
    side = side_of(far, gm.array, gm.writes, gm.atomic, gm.bypass_l2)
    filler = copy.padding.value if copy.padding else None
    margins = _margins(copy, padded)
    made = GridCopy(copy.pipe, copy.name, copy.site, side, copy.buffer, near, far, margins, filler)
    return made, far.end


def _require_room(copy: Copy, padded: Grid, far: Grid, limit: int) -> None:
    buffer = copy.buffer
    if padded.end > limit:
        span = (copy.address - buffer.address, padded.end - buffer.address, limit - buffer.address)
        fix = "enlarge the buffer, or lower the sizes and strides of the loops."
        raise outside(copy.name, not copy.gm.writes, buffer.name, span, fix)
    bursts = far.size_bytes // far.cell_bytes
    if copy.gm.writes and bursts > _MOST_BURSTS:
        raise KernelError(
            "capacity",
            f"this copy has {bursts:,} bursts, and the simulator takes {_MOST_BURSTS:,} in one",
            fix="split the copy.",
        )
    if any_overlap([far if copy.gm.writes else padded]):
        raise KernelError(
            "argument",
            f"the repetitions of this {copy.name} write over each other",
            rule="they may interleave, but not overlap. In UB each also writes its padding.",
            fix="give the loops' strides in bytes, from start to start.",
        )
    atomic = copy.gm.atomic
    steps = [stride for count, stride in zip(far.shape, far.strides, strict=True) if count > 1]
    if atomic and any(stride % atomic.dtype.sizeof() for stride in steps):
        raise KernelError("alignment", f"a stride in GM splits an atomic {atomic.dtype}")


def _margins(copy: Copy, padded: Grid) -> tuple[Margin, ...]:
    """Padding without a value repeats the first element of its burst, as in a single copy."""
    padding = copy.padding
    if padding is None:
        return ()
    size = padding.element_bytes
    bursts_in_a_row = copy.gm.number if padding.compact else 1
    data_end = padding.left_bytes + bursts_in_a_row * copy.gm.length
    margins = []
    for start, end in ((0, padding.left_bytes), (data_end, padded.cell_bytes)):
        shape = (*padded.shape, (end - start) // size)
        if start < end:
            cells = Grid(padded.start + start, shape, (*padded.strides, size), size)
            edge = Grid(padded.start + padding.left_bytes, shape, (*padded.strides, 0), size)
            margins.append(Margin(cells, edge))
    return tuple(margins)
