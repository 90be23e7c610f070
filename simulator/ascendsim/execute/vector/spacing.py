"""Where the data lies in each register, and the steps that evidently look for it elsewhere.

Narrow data lies in every lane after a plain load, but keeps to the places of the wide lanes after
an UNPACK load or a narrowing cast. Masks, casts and stores must agree with that. Whatever this
cannot follow is left alone.
"""

from typing import NamedTuple

from ascendsim_isa.formats.dtypes import MASK, DataType
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import ELEMENTWISE, Elementwise
from ascendsim_isa.vector.lanes import Lanes
from ascendsim_isa.vector.program import Affine, Program, Register, Step, walk

_REDUCTIONS = (*ops.REDUCE.values(), *ops.REDUCE_BLOCKS.values(), ops.PAIR_REDUCE)
_CASTS = (ops.CAST, ops.MULS_CAST, ops.EXP_SUB)
_LANEWISE = (ops.MOVE, ops.TRUNCATE, ops.SELECT, ops.COMPARE)
# These join the even lanes of one register with the odd lanes of another.
_JOINS = (ELEMENTWISE["bitwise_or"], ELEMENTWISE["bitwise_xor"])
# By the bytes of an element, and those from one element to the next.
_PACKS = {(1, 2): "PACK_B16", (2, 4): "PACK_B32", (4, 8): "PACK_B64", (1, 4): "PACK4_B32"}
_UNPACKS = {(1, 2): "UNPACK_B8", (2, 4): "UNPACK_B16", (4, 8): "UNPACK_B32", (1, 4): "UNPACK4_B8"}


class Slip(NamedTuple):
    """It matters if `access` uses several lanes, or with `grid_bytes` any that is off that grid."""

    step: Step
    cause: str
    fix: str
    access: Step | None = None
    grid_bytes: int = 0


class _Data(NamedTuple):
    """Elements of `size_bytes`, which lie `pitch_bytes` apart from `start_bytes` on."""

    size_bytes: int
    pitch_bytes: int
    start_bytes: int = 0

    @staticmethod
    def of(lanes: Lanes) -> "_Data":
        size = lanes.dtype.itemsize
        return _Data(size, lanes.step * size, lanes.start * size)


_EVERYWHERE = _Data(0, 0)  # One value in every lane, which suits any spacing.


def slips_in(program: Program) -> list[Slip]:
    follower = _Follower()
    for step, trips in walk(program.body):
        follower.visit(step, trips)
    return follower.slips + follower.half_used_loads()


def way_to_stay_inside(program: Program, access: Step) -> str:
    """The Fix for a load or store that leaves its tensor. A shorter mask would hide a slip."""
    for slip in slips_in(program):
        if slip.step is access:
            return f"{slip.cause}. {slip.fix}"
    if access.op is ops.STORE and access.mask is None:
        return "enlarge the buffer, or store less: no mask shortens this kind of store."
    return "enlarge the buffer, or mask the tail with reg.update_mask."


class _Follower:
    """All that it knows is by the number of a register."""

    def __init__(self) -> None:
        self.slips: list[Slip] = []
        self._data: dict[int, _Data] = {}
        self._made_for: dict[int, DataType] = {}  # Masks with more than one lane on.
        self._holed: dict[int, Slip] = {}  # Values with lanes that too wide a mask has zeroed.
        self._loads: dict[int, Step] = {}  # Values that come straight from a dense load.
        self._half_used: dict[int, Slip] = {}  # By the id of a load.
        self._fully_used: set[int] = set()  # Pointers, whose loads are put to other uses too.

    def half_used_loads(self) -> list[Slip]:
        slips = self._half_used.values()
        return [x for x in slips if x.step.pointer not in self._fully_used]

    def visit(self, step: Step, trips: tuple[int, ...]) -> None:
        self._follow_loads(step)
        if step.op is ops.STORE:
            self._store(step)
        data = self._result(step)
        holed = self._holes(step)
        made_for = _mask_type(step, trips)
        for register in step.dsts:
            for known in (self._data, self._made_for, self._holed, self._loads):
                known.pop(register.number, None)
            if data:
                self._data[register.number] = data
            if holed:
                self._holed[register.number] = holed
            if made_for:
                self._made_for[register.number] = made_for
            if step.op is ops.LOAD and _is_dense(data, register.dtype):
                self._loads[register.number] = step

    def _sources(self, step: Step) -> _Data | None:
        """The spacing that all the vector operands share."""
        found = {self._data.get(x.number) for x in step.reads if x.dtype is not MASK}
        found.discard(_EVERYWHERE)
        if not found:
            return _EVERYWHERE
        return found.pop() if len(found) == 1 else None

    def _result(self, step: Step) -> _Data | None:
        if not step.dsts or step.dsts[0].dtype is MASK:
            return None
        if step.op is ops.LOAD:
            pattern = step.mode.patterns[0]
            if pattern.stride_bytes:
                return _Data.of(pattern.lanes)
            return None if pattern.run else _EVERYWHERE
        if step.op in (ops.DUPLICATE, ops.BROADCAST):
            return None if step.merging else _EVERYWHERE
        sources = self._sources(step)
        if step.op in _CASTS:
            return None if sources is _EVERYWHERE else _after_cast(step, sources)
        if not _is_lanewise(step) or sources is None:
            return None
        return sources if sources.size_bytes in (0, step.dsts[0].dtype.sizeof()) else None

    def _holes(self, step: Step) -> Slip | None:
        """The slip that has left the result with holes, at this step or before it."""
        if step.op in _CASTS:
            self._check_cast(step)
        reduces = step.op in _REDUCTIONS
        if not (reduces or _is_lanewise(step)) or step.op in _JOINS:
            return None
        slip = self._wide_mask(step)
        for register in step.reads:
            slip = self._holed.get(register.number, slip)
        if slip and reduces:
            self.slips.append(slip)
            return None
        return slip

    def _check_cast(self, step: Step) -> None:
        """A wide mask suits a widening cast, as long as it has the bits of the lanes read."""
        slip = self._wide_mask(step)
        if slip is None:
            return
        read, _ = _lanes_of_cast(step)
        if read.start_bytes % slip.grid_bytes or read.pitch_bytes % slip.grid_bytes:
            self.slips.append(slip)

    def _wide_mask(self, step: Step) -> Slip | None:
        # To merge or select by such a mask is the way to work on the even lanes alone.
        if step.mask is None or step.merging or step.op is ops.SELECT:
            return None
        made_for = self._made_for.get(step.mask.number)
        dtype = step.srcs[0].dtype
        if made_for is None or made_for.sizeof() <= dtype.sizeof():
            return None
        if not _is_dense(self._sources(step), dtype):
            return None
        return Slip(
            step,
            f"the mask of this {step.op.name} was made for {made_for}, so it turns on only one in "
            f"{made_for.sizeof() // dtype.sizeof()} of the {dtype} lanes, which all hold data",
            f"Make the mask for {dtype}.",
            grid_bytes=made_for.sizeof(),
        )

    def _store(self, step: Step) -> None:
        source = step.reads[0]
        if source.dtype is MASK:
            return
        if source.number in self._holed:
            self.slips.append(self._holed[source.number]._replace(access=step))
        data = self._data.get(source.number)
        stored = _Data.of(step.mode.patterns[0].lanes)
        if data is None or len(step.srcs) > 1 or data.start_bytes:
            return
        dist = _PACKS.get((data.size_bytes, data.pitch_bytes))
        too_close = stored.size_bytes == data.size_bytes and stored.pitch_bytes < data.pitch_bytes
        packs_too_little = data.size_bytes < stored.size_bytes < stored.pitch_bytes
        if dist and (too_close or packs_too_little):
            cause = (
                f"the {source.dtype} elements lie {data.pitch_bytes} bytes apart in the register, "
                "after a narrowing cast or an UNPACK load, and this store writes the gaps too"
            )
            fix = (
                f"Use store_align with StoreDist.{dist}, under a mask for "
                f"{8 * data.pitch_bytes}-bit lanes."
            )
            grid_bytes = data.pitch_bytes if too_close else 0
            self.slips.append(Slip(step, cause, fix, step, grid_bytes))

    def _follow_loads(self, step: Step) -> None:
        for register in step.reads:
            load = self._loads.get(register.number)
            if load is None:
                continue
            read = _lanes_that_widen(step)
            if read is None or register not in load.dsts:
                self._fully_used.add(load.pointer)
                continue
            dist = _UNPACKS[read.size_bytes, read.pitch_bytes]
            cause = (
                f"this load fills every {register.dtype} lane, and the {step.op.name} that widens "
                f"it reads only one in {read.pitch_bytes // read.size_bytes}"
            )
            fix = f"Use load_align with LoadDist.{dist}, or convert the other lanes too."
            self._half_used[id(load)] = Slip(load, cause, fix, load)


def _is_lanewise(step: Step) -> bool:
    return isinstance(step.op, Elementwise) or step.op in _LANEWISE


def _is_dense(data: _Data | None, dtype: DataType) -> bool:
    return dtype.bits >= 8 and data == _Data(dtype.sizeof(), dtype.sizeof())


def _lanes_of_cast(step: Step) -> tuple[_Data, _Data]:
    """Those that it reads, and those that it writes."""
    assert step.op.meanings is not None
    (meaning,) = step.op.meanings(step, 0)
    return _Data.of(meaning.inputs[0][1]), _Data.of(meaning.output)


def _lanes_that_widen(step: Step) -> _Data | None:
    """For a cast that reads just the lanes which some UNPACK load fills: those lanes."""
    if step.op not in _CASTS:
        return None
    read, _ = _lanes_of_cast(step)
    if read.start_bytes or (read.size_bytes, read.pitch_bytes) not in _UNPACKS:
        return None
    return read


def _after_cast(step: Step, source: _Data | None) -> _Data | None:
    if 4 in (step.srcs[0].dtype.bits, step.dsts[0].dtype.bits):
        return None
    read, written = _lanes_of_cast(step)
    if source and source.size_bytes == read.size_bytes and source.pitch_bytes > read.pitch_bytes:
        start_bytes = source.start_bytes + written.start_bytes
        return _Data(written.size_bytes, source.pitch_bytes, start_bytes)
    return written


def _mask_type(step: Step, trips: tuple[int, ...]) -> DataType | None:
    """The type that a new mask is for. With one lane on, it suits every type."""
    if step.op is ops.CREATE_MASK:
        dtype: DataType
        dtype, lanes_on = step.mode
        return dtype if sum(lanes_on) > 1 else None
    if step.op is ops.COMPARE:
        return step.srcs[0].dtype
    if step.op is ops.UPDATE_MASK:
        left = step.srcs[0]
        assert not isinstance(left, Register) and isinstance(left.value, Affine)
        _, most_left = left.value.extremes(trips)
        return left.dtype if most_left > 1 else None
    return None
