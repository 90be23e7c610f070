"""A call of a vector function, with what the vector executor knows about it."""

import operator
from collections.abc import Sequence
from itertools import chain

from ascendsim.execute.opaque import Opaque
from ascendsim.execute.vector.binding import Binding, bind
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Touch, VectorCall
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.memories import Memories
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import short_location

Scalars = tuple[object, ...]


@shared_record
class RunnableCall(VectorCall):
    ub: range  # The addresses of its core's UB, with the reserved part.

    @property
    def binding(self) -> Binding:
        """Not kept here: a Profile holds its instructions for long, and a binding can be large."""
        return bind(self, self.ub)

    @property
    def touches(self) -> Sequence[Touch]:
        touches = self.binding.touches
        return [Touch(self.buffers[pointer], part, writes) for pointer, part, writes in touches]

    def apply(self, memories: Memories, operands: Sequence[Scalars]) -> None:
        local = memories.local
        binding = self.binding
        layout = binding.executed
        try:
            if _are_alike(operands):
                pointers = _pointers_within(binding, memories.common)
                together = layout.on_cores(len(local), local.shape[1], pointers)
                together.run(self, operands[0], local.reshape(-1))
            else:
                for row, scalars in zip(local, operands, strict=True):
                    layout.run(self, scalars, row)
        except KernelError as error:  # A scalar argument that does not fit its type.
            error.add_place("at", self.site)
            raise
        except ArithmeticError as error:
            error.add_note(f"(in {self.name}, called at {short_location(self.site)})")
            raise


def _pointers_within(binding: Binding, common: Intervals) -> frozenset[int]:
    """The pointers that only read, only bytes in `common`, and overlap no other."""
    if not common:
        return frozenset()
    touched = set()
    excluded = {pointer for pointer, _ in binding.executed.distances}
    for pointer, part, writes in binding.touches:
        touched.add(pointer)
        if writes or not common.covers(part.start, part.end):
            excluded.add(pointer)
    return frozenset(touched - excluded)


def _are_alike(operands: Sequence[Scalars]) -> bool:
    if len(operands) == 1 or not operands[0]:
        return True
    expected = operands[0] * len(operands)
    given = list(chain.from_iterable(operands))
    return all(map(operator.is_, expected, given)) or all(map(_is_same_number, expected, given))


def _is_same_number(first: object, second: object) -> bool:
    if type(first) is not type(second) or isinstance(first, Opaque):
        return False
    # Python calls 0.0 and -0.0 equal.
    return first == second and (first != 0 or repr(first) == repr(second))
