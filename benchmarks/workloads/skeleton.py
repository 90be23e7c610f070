"""What the families share: the description of a workload, and the usual pipeline of tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg

Event = asc.HardEvent
Tile = TypeVar("Tile")  # Whatever tells a kernel where a tile lies.
PHYSICAL_UB = {"ub_bytes": 256 * 1024}


@dataclass(frozen=True)
class Workload:
    """With `shortened_by`, `launch` runs only that fraction of a series of identical steps.

    `racy` says why the kernel, as published, does not pass the checks.
    """

    launch: Callable[[], ascendsim.Profile]
    shortened_by: int = 1
    racy: str = ""
    warm: bool = False
    device: dict[str, int] = field(default_factory=dict)


def tensor_at(
    dtype: asc.DataType,
    address: int,
    size_bytes: int,
    position: asc.TPosition = asc.TPosition.VECCALC,
) -> asc.LocalTensor:
    return asc.LocalTensor(dtype, position, address, size_bytes * 8 // dtype.bits)


def loaded(tensor: asc.LocalTensor, offset: int = 0, post_update: int = 0) -> reg.RegTensor:
    value = reg.RegTensor(tensor.dtype)
    reg.load_align(value, tensor, offset=offset, post_update=post_update)
    return value


def pipeline(
    tiles: Sequence[Tile],
    buffers: int,
    load: Callable[[Tile, int], None],
    compute: Callable[[Tile, int], None],
    store: Callable[[Tile, int], None],
    prefetch: bool = False,
) -> None:
    """Load, compute and store each tile, in rotating buffers, ordered by flags."""

    def start_load(number: int) -> None:
        slot = number % buffers
        asc.wait_flag(Event.V_MTE2, slot)
        load(tiles[number], slot)
        asc.set_flag(Event.MTE2_V, slot)

    for slot in range(buffers):
        asc.set_flag(Event.V_MTE2, slot)
        asc.set_flag(Event.MTE3_V, slot)
    if prefetch:
        start_load(0)
    for number, tile in enumerate(tiles):
        slot = number % buffers
        if not prefetch:
            start_load(number)
        elif number + 1 < len(tiles):
            start_load(number + 1)
        asc.wait_flag(Event.MTE2_V, slot)
        asc.wait_flag(Event.MTE3_V, slot)
        compute(tile, slot)
        asc.set_flag(Event.V_MTE2, slot)
        asc.set_flag(Event.V_MTE3, slot)
        asc.wait_flag(Event.V_MTE3, slot)
        store(tile, slot)
        asc.set_flag(Event.MTE3_V, slot)
    for slot in range(buffers):
        asc.wait_flag(Event.V_MTE2, slot)
        asc.wait_flag(Event.MTE3_V, slot)
