"""Which bytes of a block's memories hold no defined value, and why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendsim.check.gaps import NEVER_WRITTEN, Diagnosis, diagnose, rows_taken_apart
from ascendsim.execute.opaque import Opaque
from ascendsim_isa.errors import KernelError, Kind, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Instruction, Touch
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site, here
from ascendsim_isa.transfers import Copy

DEFINED = 0
FRESH = 1
ZERO = 2  # Defined, and known to be zero: the padding or the filling of a cube's operand.
# The codes of origins, and those of bytes in which only some bits are undefined.
_ORIGIN_CODES = range(3, 192)
SHARED_CODE = _ORIGIN_CODES[-1]  # For every origin that comes when the others are used up.
_PARTIAL_CODES = range(192, 256)
_ALL_BITS = 0xFF

KEEP_TO_THE_COPIED_BYTES = (
    "keep to the bytes that were copied. A padding value is right only where it cannot change the "
    "result, as 0 in a sum."
)


class Gap(NamedTuple):
    """A byte that nothing had written when it was read, and the instructions to ask why."""

    address: int
    buffer: Buffer
    stream: Sequence[Instruction]
    positions: slice

    def diagnosis(self) -> Diagnosis:
        return diagnose(self.address, self.buffer, self.stream[self.positions])


class Origin(NamedTuple):
    """Why some bytes are undefined. Until `read` is set, nothing has computed with them."""

    cause: str
    fix: str
    places: tuple[tuple[str, Site], ...] = ()
    read: str = ""
    kind: Kind = "undefined"
    gap: Gap | None = None

    def explained_by(self, diagnosis: Diagnosis) -> "Origin":
        places = (*diagnosis.places, *self.places)
        return self._replace(cause=diagnosis.cause, fix=diagnosis.fix, places=places, gap=None)


class Shadow:
    """One code for each byte: 0 if it is defined, or else the number of an Origin.

    Most kernels define and use whole buffers. For them a set of intervals answers every question,
    and the codes are filled in only when something needs them.
    """

    def __init__(self, size_bytes: int, stream: Sequence[Instruction] = ()) -> None:
        """`stream` is the core's list of instructions, in which an error looks for its cause."""
        self._codes: Array = np.empty(size_bytes, np.uint8)
        self._unfilled = {(0, size_bytes): FRESH}  # Ranges still to be set, oldest first.
        self._defined = Intervals()  # Some of the defined bytes.
        self._origins = {FRESH: Origin(NEVER_WRITTEN.cause, NEVER_WRITTEN.fix)}
        self._numbers: dict[object, int] = {}
        # For each code of a partly defined byte: the code of its other bits, and the defined ones.
        self._partial: dict[int, tuple[int, int]] = {}
        self._stream = stream
        self._renewed_at: dict[int, int] = {}  # By a buffer's address, a position in the stream.

    def code_of(self, origin: Origin) -> int:
        spare = min(_ORIGIN_CODES.start + len(self._numbers), SHARED_CODE)
        code = self._numbers.setdefault((origin.cause, origin.places), spare)
        self._origins[code] = origin
        return code

    def origin_of(self, code: int) -> Origin:
        return self._origins[code]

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
        if code == DEFINED:
            self._defined.add(start, end)
        else:
            self._defined.remove(start, end)

    def renew(self, buffer: Buffer) -> None:
        """A queue hands the buffer out again, with nothing in it."""
        self._renewed_at[buffer.address] = len(self._stream)
        self.fill(buffer.address, buffer.address + buffer.size_bytes, FRESH)

    def holds_undefined(self, part: Footprint) -> bool:
        if self._defined.covers(part.start, part.end):
            return False
        codes = self.codes[part.start : part.end]
        if part.used is not None:
            return bool(np.count_nonzero(codes * part.used.view(np.uint8)))
        if np.count_nonzero(codes):
            return True
        self._defined.add(part.start, part.end)
        return False

    def define(self, part: Footprint) -> None:
        if part.used is None:
            self.fill(part.start, part.end, DEFINED)
        elif not self._defined.covers(part.start, part.end):
            self.codes[part.start : part.end] *= (~part.used).view(np.uint8)

    def mark_padding(self, copy: Copy) -> None:
        number, pitch, _ = copy.padded_rows
        length = copy.gm.length
        cause = f"they are padding, which holds no data: the copy moves {length} bytes"
        if number > 1:
            cause += f" a row, and its rows lie {copy.pitch} bytes apart in UB"
            fix = (
                f"step through rows at their pitch in UB and use {length} of every {pitch} bytes, "
                "or copy in Compact mode, which leaves no gaps."
            )
        else:
            fix = KEEP_TO_THE_COPIED_BYTES
        origin = Origin(cause, fix, (("padded", copy.site),))
        before, _, after = copy.padding_parts(self.codes[None])
        code = self.code_of(origin)
        before[...] = code
        after[...] = code
        self.doubt(copy.address, copy.address + (number - 1) * copy.pitch + pitch)

    def mark_scratch(self, part: Footprint, site: Site) -> None:
        origin = Origin(
            "a call has overwritten them with its partial results",
            "give that call a copy, if you need the data afterwards. A reduction works in its "
            "source whenever a row is not a multiple of 32 bytes, even without is_reuse_source.",
            (("overwritten", site),),
        )
        codes = self.codes[part.start : part.end]
        codes[part.within(part.start, part.end)] = self.code_of(origin)
        self.doubt(part.start, part.end)

    def _run_at(self, address: int, buffer: Buffer) -> str:
        run = self.codes[address : buffer.address + buffer.size_bytes] != self.codes[address]
        start = address - buffer.address
        length = int(run.argmax()) if run.any() else len(run)
        return f"{byte_range(start, start + length)} of {buffer.name}"

    def _origin_at(self, address: int, buffer: Buffer) -> Origin:
        code = int(self.codes[address])
        if code in self._partial:
            code, _ = self._partial[code]
        if code != FRESH:
            return self._origins[code]
        positions = slice(self._renewed_at.get(buffer.address, 0), len(self._stream))
        return self._origins[FRESH]._replace(gap=Gap(address, buffer, self._stream, positions))

    def on_reading(self, address: int, count: int, buffer: Buffer, site: Site) -> Origin:
        """The origin of an element's first undefined byte, with the read that first used it."""
        address += int((self.codes[address : address + count] != 0).argmax())
        origin = self._origin_at(address, buffer)
        if origin.read:
            return origin
        read = self._run_at(address, buffer)
        return origin._replace(places=(*origin.places, ("read", site)), read=read)

    def note_first_read(self, codes: Array, touch: Touch, site: Site) -> Array:
        """Gives the bytes that nothing has written a code that says where they were first read.

        `codes` are those of the touch, from its start to its end. Returns which of them changed.
        """
        buffer, part, _ = touch
        fresh: Array = (codes == FRESH) & part.within(part.start, part.end)
        if fresh.any():
            address = part.start + int(fresh.argmax())
            codes[fresh] = self.code_of(self.on_reading(address, 1, buffer, site))
        return fresh

    def error(self, part: Footprint, buffer: Buffer, use: Instruction, sink: str) -> KernelError:
        undefined = (self.codes[part.start : part.end] != 0) & part.within(part.start, part.end)
        address = part.start + int(undefined.argmax())
        origin = self._origin_at(address, buffer)
        if isinstance(use, Copy) and self._lies_at_another_pitch(use, address):
            origin = Origin(*rows_taken_apart(use))
        summary = f"undefined data in {self._run_at(address, buffer)} reaches {sink}"
        return undefined_error(summary, origin, use.site)

    def _lies_at_another_pitch(self, copy: Copy, address: int) -> bool:
        """Whether the data of a copy's rows is all there, but closer together than it expects."""
        dense_end = copy.address + copy.gm.number * copy.gm.length
        if copy.gm.number == 1 or address < dense_end:
            return False
        gap = self.codes[copy.address + copy.gm.length : copy.address + copy.pitch]
        ends_as_if_dense = self.codes[dense_end - 1] != FRESH and self.codes[dense_end] == FRESH
        return bool((gap == DEFINED).any() or ends_as_if_dense)

    def known_bits(self, codes: Array) -> Array:
        """For each byte with such a code, the bits of it that are defined."""
        table = np.zeros(256, np.uint8)
        table[DEFINED] = _ALL_BITS
        for code, (_, known) in self._partial.items():
            table[code] = known
        return table.take(codes)

    def partly_known(self, codes: Array, known_bits: Array) -> Array:
        """The codes of bytes that are as `codes` says, but for the bits known to be defined."""
        codes, known_bits = np.broadcast_arrays(codes, known_bits)
        codes = np.where(known_bits == _ALL_BITS, np.uint8(DEFINED), codes)
        mixed = (codes != DEFINED) & (known_bits != 0)
        for code, known in set(zip(codes[mixed].tolist(), known_bits[mixed].tolist(), strict=True)):
            alike = mixed & (codes == code) & (known_bits == known)
            codes[alike] = self._partial_code(code, known)
        return codes

    def _partial_code(self, code: int, known: int) -> int:
        for partial in _PARTIAL_CODES:
            if self._partial.setdefault(partial, (code, known)) == (code, known):
                return partial
        return code  # With no code to spare, the whole byte counts as undefined.


def undefined_error(summary: str, origin: Origin, site: Site) -> KernelError:
    if origin.gap is not None:
        origin = origin.explained_by(origin.gap.diagnosis())
    source = f"It comes from {origin.read}: " if origin.read else "Why: "
    return KernelError(
        origin.kind,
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
        return undefined_error(f"{what} reaches {sink}", self.origin, site)

    def __repr__(self) -> str:
        return "<undefined>"
