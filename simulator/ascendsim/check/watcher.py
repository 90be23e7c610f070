"""Follows undefined bytes through the registers of one call of a vector function.

In memory, a byte has a code that names one origin. In a register, lanes from several origins are
combined, so there a byte has a *mark*, with one bit for each origin that it depends on.
"""

from typing import NoReturn

import numpy as np

from ascendsim.check.undefined import DEFINED, Origin, Shadow, UndefinedScalar, undefined_error
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.source import Site
from ascendsim_isa.vector.program import Step

_BITS_OF_A_MARK = 8
# For each mark: the place of its lowest bit, counted from 1. The mark 0 has 0.
_LOWEST_BIT = np.array([(mark & -mark).bit_length() for mark in range(256)])


class CallWatcher:
    """The Watcher that the vector executor asks, as it runs the call."""

    def __init__(self, shadow: Shadow, call: VectorCall) -> None:
        self._shadow = shadow
        self._call = call
        self._codes_of_bits: list[int] = []
        for pointer in call.program.writes:
            shadow.doubt(*call.spans[2 * pointer : 2 * pointer + 2])
        self.codes = shadow.codes
        self.known_bits = shadow.known_bits
        self.partly_known = shadow.partly_known

    def _site(self, step: Step) -> Site:
        """The steps behind a tensor call are not the user's, so the call stands for them."""
        if self._call.program.library or step.site is None:
            return self._call.site
        return step.site

    def _bit(self, origin: Origin) -> int:
        code = self._shadow.code_of(origin)
        if code not in self._codes_of_bits:
            if len(self._codes_of_bits) == _BITS_OF_A_MARK:
                return 1 << (_BITS_OF_A_MARK - 1)  # Further origins share the last bit.
            self._codes_of_bits.append(code)
        return 1 << self._codes_of_bits.index(code)

    def bit_for_bytes(self, step: Step, address: int, count: int) -> int:
        buffer = self._call.buffers[step.pointer]
        return self._bit(self._shadow.on_reading(address, count, buffer, self._site(step)))

    def bit_for_scalar(self, value: object) -> int:
        return self._bit(value.origin) if isinstance(value, UndefinedScalar) else 0

    def bit_for_register(self, step: Step, is_mask: bool) -> int:
        if is_mask:
            fix = "make the mask first, with reg.create_mask, reg.update_mask or a comparison."
        else:
            fix = "load or compute it first. An accumulator gets its start from reg.duplicate."
        places = (("read", self._site(step)),)
        return self._bit(Origin("nothing has written it", fix, places, "a register"))

    def _element_at(self, step: Step, address: int) -> str:
        buffer = self._call.buffers[step.pointer]
        return f"byte {address - buffer.address} of {buffer.name}"

    def bit_for_overrun(self, step: Step, address: int) -> int:
        origin = Origin(
            "that lies outside the tensor, and a mask or an index lets the lane through",
            "correct the mask or the index, so that it picks only lanes inside the tensor.",
            (("read", self._site(step)),),
            self._element_at(step, address),
            "bounds",
        )
        return self._bit(origin)

    def bit_for_clash(self, step: Step, address: int) -> int:
        origin = Origin(
            "several lanes scatter different values to that element, and any of them may win",
            "give each lane a place of its own, or mask off all but one. A scatter does not add.",
            (("scattered", self._site(step)),),
            self._element_at(step, address),
        )
        return self._bit(origin)

    def bit_for_negative_shift(self) -> int:
        origin = Origin(
            "its amount is negative, and the vendor leaves that result undefined",
            "shift by amounts of 0 or more. For both directions, do both shifts and select.",
            (("shifted", self._call.site),),
            "a shift",
        )
        return self._bit(origin)

    def codes_for(self, bits: Array) -> Array:
        """For each mark, the code of its lowest bit."""
        table = np.array([DEFINED, *self._codes_of_bits], np.uint8).take(_LOWEST_BIT, mode="clip")
        codes: Array = table.take(bits)
        return codes

    def reached_address(self, step: Step, bits: int) -> NoReturn:
        origin = self._shadow.origin_of(self._codes_of_bits[_LOWEST_BIT[bits] - 1])
        summary = f"undefined data reaches the index of a {step.op.name}"
        raise undefined_error(summary, origin, self._site(step))
