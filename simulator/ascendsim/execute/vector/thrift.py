"""Rewrites a list of tasks to give the same bits with fewer arrays and fewer passes over them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import ge

from ascendsim.execute.vector.tasks import FRAME, Frame, Item, SteppedLoop, Task
from ascendsim_isa.formats.dtypes import Array


def snapshot(viewed: Array) -> Array:
    """Keeps what a load read from the stores that follow it."""
    return viewed.copy()


def thrifty(items: list[Item], wanted: set[int]) -> list[Item]:
    """`wanted` holds the slots that something reads after these items."""
    items = _without_unused(items, wanted)
    items = _without_needless_snapshots(items, wanted)
    items = _computed_into_stores(items, wanted)
    return _computed_in_place(items, wanted)


def _without_unused(items: list[Item], wanted: set[int]) -> list[Item]:
    kept: list[Item] = []
    wanted = set(wanted)
    for item in reversed(items):
        if isinstance(item, SteppedLoop):
            next_trip = {later for _, _, later in item.carried}
            kept.append(replace(item, body=thrifty(item.body, wanted | next_trip)))
        elif item.effect or item.out in wanted:
            kept.append(item)
        else:
            continue
        wanted.update(kept[-1].args)
    return kept[::-1]


def _readers(items: list[Item]) -> dict[int, list[int]]:
    """For each slot, the positions of the items that read it, in order."""
    readers = defaultdict(list)
    for position, item in enumerate(items):
        for slot in set(item.args):
            readers[slot].append(position)
    return readers


def _is_fresh(item: Item) -> bool:
    return isinstance(item, Task) and item.fresh


def _may_store(item: Item) -> bool:
    return isinstance(item, SteppedLoop) or item.effect


def _without_needless_snapshots(items: list[Item], wanted: set[int]) -> list[Item]:
    """A view of UB will do if all its readers are done with it before the next store."""
    readers = _readers(items)
    items = items.copy()
    next_store = len(items)
    for position in reversed(range(len(items))):
        task = items[position]
        if _may_store(task):
            next_store = position
        elif isinstance(task, Task) and task.function is snapshot:
            done_in_time = all(k < next_store and _is_fresh(items[k]) for k in readers[task.out])
            if done_in_time and task.out not in wanted:
                items[position] = Task(_unchanged, task.args, task.out)
    return items


def _unchanged(viewed: Array) -> Array:
    return viewed


def _computed_into_stores(items: list[Item], wanted: set[int]) -> list[Item]:
    """A result that is only stored, and at once, is computed straight into UB."""
    readers = _readers(items)
    joined: list[Item] = []
    for position, item in enumerate(items):
        maker = joined[-1] if joined else None
        if (
            isinstance(item, Task)
            and item.destination is not None
            and isinstance(maker, Task)
            and maker.takes_out
            and maker.out not in wanted
            and readers[maker.out] == [position]
        ):
            store = partial(_storer_of_result, maker.function, item.destination)
            joined[-1] = replace(item, function=store, args=(FRAME, *maker.args), destination=None)
        else:
            joined.append(item)
    return joined


def _storer_of_result(
    function: Callable[..., Array],
    destination: Callable[[set[int]], Callable[[Frame, Array], Array]],
    stepped: set[int],
) -> Callable[..., None]:
    view = destination(stepped)

    def store(frame: Frame, *operands: Array) -> None:
        # Where they overlap, NumPy gives the result that it would if they did not.
        function(*operands, out=view(frame, frame.ub))

    return store


def _computed_in_place(items: list[Item], wanted: set[int]) -> list[Item]:
    """The last reader of a new array may overwrite it, if no reader has kept a view of it."""
    readers = _readers(items)
    last_readers = {}
    for item in items:
        if isinstance(item, Task) and item.fresh:
            has_no_view = all(_is_fresh(items[k]) for k in readers[item.out])
            if has_no_view and item.out not in wanted:
                last_readers[item.out] = readers[item.out][-1]
    items = items.copy()
    for position, task in enumerate(items):
        spent = [k for k, slot in enumerate(task.args) if last_readers.get(slot) == position]
        if spent and isinstance(task, Task) and task.takes_out:
            items[position] = replace(task, function=partial(_in_place, task.function, spent))
    return items


def _in_place(function: Callable[..., Array], spent: list[int], *operands: Array) -> Array:
    """These functions take at most two operands, so operand k - 1 is the other one, if any."""
    for k in spent:
        out = operands[k]
        if all(map(ge, out.shape, operands[k - 1].shape)):
            return function(*operands, out=out)
    return function(*operands)
