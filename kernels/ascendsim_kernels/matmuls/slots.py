"""Buffers that are used in turn, each guarded by a mutex.

A pipe locks a buffer's mutex before it touches the buffer, and unlocks it afterwards. The pipes get
a mutex in the order in which the program asks for it. So the pipe that reads a buffer waits for the
pipe that fills it, and the next filling waits for that reading. With two buffers, one is filled
while the other is read: that is double buffering.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import cycle
from typing import NamedTuple

from ascendsim import asc
from ascendsim_kernels.matmuls.plan import Buffers

MTE2 = asc.PipeID.PIPE_MTE2  # Copies from GM to L1.
MTE1 = asc.PipeID.PIPE_MTE1  # Loads from L1 into L0A, L0B and the bias table.
M = asc.PipeID.PIPE_M  # Multiplies.
FIX = asc.PipeID.PIPE_FIX  # The Fixpipe: converts the sums in L0C, and stores them.


class FirstMutex(IntEnum):
    """A core has the mutexes 0 to 27. Each kind of buffer takes up to four, from here on."""

    A_CHUNKS = 0
    B_CHUNKS = 4
    SLICES = 8
    SUMS = 12
    BIAS = 16
    BIAS_TABLE = 20
    COLUMN_WORDS = 24


class Slot(NamedTuple):
    tensor: asc.LocalTensor
    mutex: int


def place(buffers: Buffers, dtype: asc.DataType) -> list[asc.LocalTensor]:
    """A tensor at each of the addresses that the host has chosen."""
    size = buffers.size_bytes // dtype.sizeof()
    return [
        asc.LocalTensor(dtype, buffers.position, address, size, name=f"{buffers.name}[{number}]")
        for number, address in enumerate(buffers.addresses)
    ]


def slots_in_turn(buffers: Buffers, dtype: asc.DataType, first_mutex: int) -> Iterator[Slot]:
    """Goes round and round the buffers."""
    tensors = place(buffers, dtype)
    return cycle([Slot(tensor, first_mutex + number) for number, tensor in enumerate(tensors)])


def copy_row_to_l1(slot: Slot, source: asc.GlobalTensor, length: int) -> None:
    """For the short rows that go with a block: its bias, or its packed words."""
    burst = asc.DataCopyExtParams(1, length * source.dtype.sizeof())
    asc.Mutex.lock(slot.mutex, MTE2)
    asc.data_copy_pad(slot.tensor, source, burst)
    asc.Mutex.unlock(slot.mutex, MTE2)
