"""The form in which a plan runs: a list of NumPy calls on numbered slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.reach import Reach
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.vector.arithmetic import FOLDABLE, fold
from ascendsim_isa.vector.program import Step

FRAME = 0  # The slot that holds the Frame.
# The Frame, an array, or None before it is computed. Checking which would slow every task.
Slot = Any


class Watcher(Protocol):
    """Follows undefined bytes. In registers they carry one bit for each place they came from."""

    @property
    def codes(self) -> Array: ...
    def bit_for_bytes(self, step: Step, address: int, count: int) -> int: ...
    def bit_for_register(self, step: Step, is_mask: bool) -> int: ...
    def bit_for_scalar(self, value: object) -> int: ...
    def bit_for_overrun(self, step: Step, address: int) -> int: ...
    def bit_for_negative_shift(self) -> int: ...
    def bit_for_clash(self, step: Step, address: int) -> int: ...
    def codes_for(self, bits: Array) -> Array: ...
    def known_bits(self, codes: Array) -> Array: ...
    def partly_known(self, codes: Array, known_bits: Array) -> Array: ...
    def reached_address(self, step: Step, bits: int) -> None: ...


class Visits(NamedTuple):
    """Where an access went whose bytes depend on data. Offsets are bytes from its pointer."""

    reach: Reach
    starts: Array  # For each offset, whether an element that it used starts there.
    by_trip: Array | None  # The offset of each lane on each trip, or -1.

    def footprint(self, call: VectorCall) -> Footprint | None:
        address, _ = self.reach.span_in(call)
        used = self.starts.copy()
        for byte in range(1, self.reach.element_bytes):
            used[byte:] |= self.starts[:-byte]
        return Footprint.of_bytes(address, used)


@dataclass(slots=True)
class Frame:
    """The state of one call. `visits` and `scattered` are kept only for a watcher."""

    call: VectorCall
    scalars: Sequence[object]
    ub: Array
    watcher: Watcher | None
    slots: list[Slot]
    trips: list[int]
    visits: dict[Access, Visits]
    # For each element of UB, how many different values a tensor call has scattered there: 0 to 2.
    scattered: Array | None = None


@dataclass(eq=False)
class Task:
    """Calls `function` on the values in the slots `args`, and puts the result in the slot `out`.

    A task with `access` touches UB. Its `function` is then a factory, which makes the real one from
    `stepped`: the axes of the loops that the task takes one trip at a time.
    """

    function: Callable[..., Slot]
    args: tuple[int, ...]
    out: int
    access: Access | None = None
    effect: bool = False
    fresh: bool = False  # Its result is a new array, and it keeps no view of its arguments.
    takes_out: bool = False  # It works as a ufunc does, on many elements, all of one type.
    # For a store that writes every lane once: makes the view that it writes, as `function` is made.
    destination: Callable[[set[int]], Callable[[Frame, Array], Array]] | None = None
    stepped: set[int] = field(default_factory=set)


@dataclass(eq=False)
class SteppedLoop:
    """Tasks that run once per trip. `carried` holds (slot, first, later) for each register."""

    axis: int
    count: int
    carried: list[tuple[int, int, int]]
    body: list["Task | SteppedLoop"]

    @property
    def outs(self) -> set[int]:
        return {slot for slot, _, _ in self.carried}.union(*map(outs, self.body))

    @property
    def args(self) -> tuple[int, ...]:
        seeds = {slot for _, first, later in self.carried for slot in (first, later)}
        return tuple(sorted(seeds.union(*(item.args for item in self.body)) - self.outs))


Item = Task | SteppedLoop
# For each task: its function, what picks its arguments from the slots, the slot of its result, and
# the slots that nothing reads afterwards. Plain tuples, as they unpack fastest.
Compiled = list[tuple[Callable[..., Slot], Callable[[list[Slot]], Sequence[Slot]], int, list[int]]]


def outs(item: Item) -> set[int]:
    return item.outs if isinstance(item, SteppedLoop) else {item.out}


def leaves(item: Item) -> list[Task]:
    return [item] if isinstance(item, Task) else [t for sub in item.body for t in leaves(sub)]


def compile_items(items: list[Item], wanted: set[int]) -> Compiled:
    """Each array is freed after its last use, to stay in cache."""
    compiled: Compiled = []
    wanted = set(wanted)
    made_here = set[int]().union(*map(outs, items))
    for item in reversed(items):
        finished = list((set(item.args) & made_here) - wanted)
        if isinstance(item, SteppedLoop):
            compiled.append((_stepper(item, wanted), _getter((FRAME,)), -1, finished))
        else:
            function = item.function(item.stepped) if item.access else item.function
            compiled.append((function, _getter(item.args), item.out, finished))
        wanted.update(item.args)
    return compiled[::-1]


def _getter(args: tuple[int, ...]) -> Callable[[list[Slot]], Sequence[Slot]]:
    if len(args) == 1:  # For one index, itemgetter would give the bare item.
        return itemgetter(slice(args[0], args[0] + 1))
    return itemgetter(*args)


def run(compiled: Compiled, slots: list[Slot]) -> None:
    for function, get, out, finished in compiled:
        slots[out] = function(*get(slots))
        for slot in finished:
            slots[slot] = None


def _stepper(loop: SteppedLoop, wanted: set[int]) -> Callable[[Frame], None]:
    folder = _folder(loop, wanted)
    if folder:
        return folder
    axis = loop.axis
    carried = loop.carried
    lead = (slice(None),) * loop.axis
    body = compile_items(loop.body, wanted | {later for _, _, later in carried})
    imports = [slot for slot in loop.args if slot != FRAME]

    def step_through(frame: Frame) -> None:
        slots = frame.slots
        # The values from outside that differ from trip to trip. A bare constant has no axes.
        varying = [(slot, slots[slot]) for slot in imports if slots[slot].shape[axis:] >= (2,)]
        incoming = [slots[first] for _, first, _ in carried]
        for trip in range(loop.count):
            frame.trips[axis] = trip
            this_trip = (*lead, slice(trip, trip + 1))
            for slot, whole in varying:
                slots[slot] = whole[this_trip]
            for (slot, _, _), value in zip(carried, incoming, strict=True):
                slots[slot] = value
            run(body, slots)
            incoming = [slots[later] for _, _, later in carried]
        for slot, whole in varying:
            slots[slot] = whole

    return step_through


def _folder(loop: SteppedLoop, wanted: set[int]) -> Callable[[Frame], None] | None:
    """A loop of nothing but `total = op(total, x)` needs no Python per trip."""
    folds = []
    for slot, first, later in loop.carried:
        task = next((t for t in loop.body if isinstance(t, Task) and t.out == later), None)
        if task is None or task.function not in FOLDABLE or slot in wanted:
            return None
        terms = [arg for arg in task.args if arg != slot]
        if len(terms) != 1 or terms[0] in loop.outs:
            return None
        folds.append((task.function, first, terms[0], later))
    if len(folds) != len(loop.body):
        return None

    def fold_all(frame: Frame) -> None:
        for function, first, term, later in folds:
            start = frame.slots[first].swapaxes(0, loop.axis)
            terms = np.array(frame.slots[term], copy=None, ndmin=start.ndim).swapaxes(0, loop.axis)
            shape = np.broadcast_shapes(start.shape, terms.shape)
            stack = np.empty((loop.count + 1, *shape[1:]), start.dtype)
            stack[:1] = start
            stack[1:] = terms
            frame.slots[later] = fold(function, stack)[None].swapaxes(0, loop.axis)

    return fold_all
