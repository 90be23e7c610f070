"""How the cube core and its two vector cores pass tiles to each other.

Queues and mutexes order the pipes of one core only. Between cores there are flags, which are
counters: a set adds one when a pipe has done its earlier work, and a wait holds a pipe until it can
take one away. The cube core's set reaches both vector cores, and its wait needs a set from both.
"""

from ascendsim import asc
from ascendsim_kernels.attention.plan import VECTOR_CORES, Buffer, Buffers
from ascendsim_kernels.attention.schedule import Step

BOTH_SIDES = 2  # The mode of a flag between the cube core and both vector cores.

# The ids of the flags. READY says that a slot has been written, and FREE that it has been read.
SCORES_READY = 0
SCORES_FREE = 1
SUMS_READY = 2
SUMS_FREE = 3
# The weights need no FREE. They have a slot for each step in flight. So before a vector core fills
# a slot again, it has waited for the sums that the cube made from it.
WEIGHTS_READY = 4


class Ring:
    """Slots that the steps use in turn. Unlike a queue, it orders nothing."""

    def __init__(self, buffer: Buffer, dtype: asc.DataType) -> None:
        pipe = asc.get_tpipe_ptr()
        self._slots = []
        for slot in range(buffer.slots):
            room = asc.TBuf(buffer.position)
            name = buffer.name if buffer.slots == 1 else f"{buffer.name}[{slot}]"
            pipe.init_buffer(room, buffer.size_bytes, name=name)
            self._slots.append(room.get(dtype))

    def __getitem__(self, turn: int) -> asc.LocalTensor:
        return self._slots[turn % len(self._slots)]


def single(buffer: Buffer, dtype: asc.DataType) -> asc.LocalTensor:
    """A buffer of one slot, which every step uses."""
    return Ring(buffer, dtype)[0]


class Shared:
    """What one core writes and another reads. All three allocate it first, to agree on where."""

    def __init__(self, buffers: Buffers, dtype: asc.DataType) -> None:
        self.scores = Ring(buffers.scores, asc.float32)
        self.weights = Ring(buffers.weights, dtype)
        self.block_sums = Ring(buffers.block_sums, asc.float32)


def rows_per_vector_core(step: Step) -> int:
    """The first vector core takes this many of the step's queries, and the second the rest."""
    return (step.task.queries + 1) // VECTOR_CORES
