"""The effect of a copy between GM and UB."""

import numpy as np

from ascendsim_isa.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.elementwise import ELEMENTWISE, under_control
from ascendsim_isa.instructions import MTE2, Copy


def rows(memory: Array, start: int, number: int, length: int, pitch: int) -> Array:
    return np.ndarray((number, length), np.uint8, memory, start, (pitch, 1))


def padded_rows(copy: Copy) -> tuple[int, int, int]:
    """The runs that a copy covers in UB, padding included: (number, length, pitch)."""
    number, length, _, pitch = copy.bursts
    if copy.padding is None:
        return number, length, pitch
    if copy.padding.compact:
        number, length = 1, number * length
    length += copy.padding.left_bytes + copy.padding.right_bytes
    return number, -(-length // BLOCK_BYTES) * BLOCK_BYTES, pitch


def padding_parts(copy: Copy, memory: Array) -> tuple[Array, Array, Array]:
    """Views of the padding before the data, the data, and the padding after it."""
    assert copy.padding is not None
    whole, left = rows(memory, copy.address, *padded_rows(copy)), copy.padding.left_bytes
    right = left + copy.bursts.length * (copy.bursts.number if copy.padding.compact else 1)
    return whole[:, :left], whole[:, left:right], whole[:, right:]


def transfer(copy: Copy, ub: Array) -> None:
    number, length, gm_pitch, ub_pitch = copy.bursts
    assert copy.array.data is not None
    gm, padding = rows(copy.array.data, copy.offset, number, length, gm_pitch), copy.padding
    local = rows(
        ub, copy.address + (padding.left_bytes if padding else 0), number, length, ub_pitch
    )
    if copy.atomic:
        operation, dtype, control_bits = copy.atomic
        combine = under_control(ELEMENTWISE[operation].function, dtype, control_bits)
        old = gm.view(dtype.storage)
        old[...] = combine(old, local.view(dtype.storage))
    elif copy.pipe != MTE2:
        gm[...] = local
    else:
        local[...] = gm
    if padding:
        size = padding.element_bytes
        before, data, after = padding_parts(copy, ub)
        value = data[:, :size] if padding.value is None else np.frombuffer(padding.value, np.uint8)
        for part in (before, after):
            part.view(f"u{size}")[...] = value.view(f"u{size}")
