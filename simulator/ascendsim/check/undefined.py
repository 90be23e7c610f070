"""Which bytes of a core's UB hold no defined value, and why."""

from typing import NamedTuple, NoReturn

import numpy as np

from ascendsim.execute.dma import padded_rows, padding_parts
from ascendsim.execute.opaque import Opaque
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.instructions import Buffer, Copy, Instruction, VectorCall
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.program import Step
from ascendsim_isa.source import Site, here

DEFINED, FRESH, _FIRST_ORIGIN, _LAST_ORIGIN = 0, 1, 2, 255
_LOWEST_BIT = np.array([(bits & -bits).bit_length() for bits in range(256)])

_FRESH_FIX = "clear the buffer first (asc.duplicate), or keep the operation to the valid count."


class Origin(NamedTuple):
    """Why some bytes are undefined. Until `read` is set, nothing has computed with them."""

    cause: str
    fix: str
    places: tuple[tuple[str, Site], ...] = ()
    read: str = ""


_NEVER_WRITTEN = Origin("nothing has written them; fresh buffers are not zero", _FRESH_FIX)


class Shadow:
    """One code for each byte of UB: 0 if it is defined, or else the number of an Origin.

    Most kernels define and use whole buffers. For them a set of intervals answers every question,
    and the codes are filled in only when something needs them.
    """

    def __init__(self, size_bytes: int) -> None:
        self._codes: Array = np.empty(size_bytes, np.uint8)
        self._unfilled = {(0, size_bytes): FRESH}  # Ranges still to be set, oldest first.
        self._defined = Intervals()  # Some of the defined bytes.
        self._origins: dict[int, Origin] = {FRESH: _NEVER_WRITTEN}
        self._numbers: dict[object, int] = {}
        self._call: VectorCall
        self._bits: list[int] = []

    def code_of(self, origin: Origin) -> int:
        spare = min(_FIRST_ORIGIN + len(self._numbers), _LAST_ORIGIN)
        code = self._numbers.setdefault((origin.cause, origin.places), spare)
        self._origins[code] = origin
        return code

    @property
    def codes(self) -> Array:
        """Whoever makes a byte undefined through this array calls `doubt` on it."""
        if self._unfilled:
            for (start, end), code in self._unfilled.items():
                self._codes[start:end] = code
            self._unfilled.clear()
        return self._codes

    def doubt(self, start: int, end: int) -> None:
        self._defined.remove(start, end)

    def fill(self, start: int, end: int, code: int) -> None:
        self._unfilled.pop((start, end), None)
        self._unfilled[start, end] = code
        (self._defined.remove if code else self._defined.add)(start, end)

    def holds_undefined(self, part: Footprint) -> bool:
        if self._defined.covers(part.start, part.end):
            return False
        codes = self.codes[part.start : part.end]
        if part.used is not None:
            return bool(np.count_nonzero(codes * part.used.view(np.uint8)))
        if not (undefined := np.count_nonzero(codes)):
            self._defined.add(part.start, part.end)
        return bool(undefined)

    def define(self, part: Footprint) -> None:
        if part.used is None:
            self.fill(part.start, part.end, DEFINED)
        elif not self._defined.covers(part.start, part.end):
            self.codes[part.start : part.end] *= (~part.used).view(np.uint8)

    def mark_padding(self, copy: Copy) -> None:
        number, pitch, _ = padded_rows(copy)
        length = copy.bursts.length
        cause = f"they are padding, which holds no data: the copy moves {length} bytes"
        if number > 1:
            cause += f" a row, and its rows lie {copy.bursts.ub_pitch} bytes apart in UB"
        fix = f"step through rows at their pitch in UB and use {length} of every {pitch} bytes, "
        origin = Origin(cause, fix + "or supply a padding value.", (("padded", copy.site),))
        before, _, after = padding_parts(copy, self.codes)
        before[...] = after[...] = self.code_of(origin)
        self.doubt(copy.address, copy.address + (number - 1) * copy.bursts.ub_pitch + pitch)

    def _run_at(self, address: int, buffer: Buffer) -> str:
        run = self.codes[address : buffer.address + buffer.size_bytes] != self.codes[address]
        start = address - buffer.address
        length = int(run.argmax()) if run.any() else len(run)
        return f"{byte_range(start, start + length)} of {buffer.name}"

    def on_reading(self, address: int, count: int, buffer: Buffer, site: Site) -> Origin:
        """The origin of an element's first undefined byte, with the read that first used it."""
        address += int((self.codes[address : address + count] != 0).argmax())
        origin = self._origins[int(self.codes[address])]
        if origin.read:
            return origin
        read = self._run_at(address, buffer)
        return origin._replace(places=(*origin.places, ("read", site)), read=read)

    def error(self, part: Footprint, buffer: Buffer, use: Instruction, sink: str) -> KernelError:
        undefined = (self.codes[part.start : part.end] != 0) & part.within(part.start, part.end)
        address = part.start + int(undefined.argmax())
        summary = f"undefined data in {self._run_at(address, buffer)} reaches {sink}"
        return _error(summary, self._origins[int(self.codes[address])], use.site)

    # What follows serves the vector-function executor.

    def watching(self, call: VectorCall) -> "Shadow":
        self._call, self._bits = call, []
        for pointer in call.program.writes:
            self.doubt(*call.spans[2 * pointer : 2 * pointer + 2])
        return self

    def _site(self, step: Step) -> Site:
        return self._call.site if self._call.program.library or not step.site else step.site

    def _bit(self, code: int) -> int:
        if code not in self._bits and len(self._bits) < 8:
            self._bits.append(code)
        return 1 << (self._bits.index(code) if code in self._bits else 7)

    def bit_for_bytes(self, step: Step, address: int, count: int) -> int:
        assert step.address is not None
        buffer = self._call.buffers[step.address.pointer]
        return self._bit(self.code_of(self.on_reading(address, count, buffer, self._site(step))))

    def bit_for_scalar(self, value: object) -> int:
        return self._bit(self.code_of(value.origin)) if isinstance(value, UndefinedScalar) else 0

    def bit_for_register(self, step: Step) -> int:
        fix = "give it a value first: reg.duplicate(register, 0)."
        places = (("read", self._site(step)),)
        return self._bit(self.code_of(Origin("nothing has written it", fix, places, "a register")))

    def codes_for(self, bits: Array) -> Array:
        table = np.array([DEFINED, *self._bits], np.uint8).take(_LOWEST_BIT, mode="clip")
        codes: Array = table.take(bits)
        return codes

    def reached_address(self, step: Step, bits: int) -> NoReturn:
        origin = self._origins[self._bits[_LOWEST_BIT[bits] - 1]]
        raise _error(
            f"undefined data reaches the index of a {step.op.name}", origin, self._site(step)
        )


def _error(summary: str, origin: Origin, site: Site) -> KernelError:
    source = f"It comes from {origin.read}: " if origin.read else "Why: "
    return KernelError(
        "undefined",
        summary,
        places=[*origin.places, ("used", site)],
        details=[f"{source}{origin.cause}."],
        rule="undefined bytes may be computed with, but may not reach GM, a branch or an address.",
        fix=origin.fix,
    )


class UndefinedScalar(Opaque):
    """What get_value gives for undefined bytes: harmless until it decides something."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def refusal(self) -> KernelError:
        return self.reaching("a branch, an address or a Python conversion", here())

    def reaching(self, sink: str, site: Site, what: str = "an undefined scalar") -> KernelError:
        return _error(f"{what} reaches {sink}", self.origin, site)

    def __repr__(self) -> str:
        return "<undefined>"
