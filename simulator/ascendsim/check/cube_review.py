"""What is legal on a cube core, and yet hardly ever meant. It gets a warning."""

import numpy as np

from ascendsim.check.clocks import Clocks
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.fractals import FRACTAL_BYTES, FRACTAL_ROWS, fractal_shape
from ascendsim_isa.cube.mmad import Factor, Mmad
from ascendsim_isa.cube.moves import Move
from ascendsim_isa.errors import KernelError, Warn
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.instructions import Work
from ascendsim_isa.machine import L0A, L0B, L1
from ascendsim_isa.sizes import ceil_div
from ascendsim_isa.source import short_location
from ascendsim_isa.transfers import Copy

# From so many fractals on, the hardware orders one Mmad after the last by itself.
_SELF_ORDERING_FRACTALS = 10
_AXES_OF_A_TRANSPOSE = 4
_LABELS = 15  # For each axis: a label has 4 bits for each, and 0 for a byte of no tile.

# A load to L0, with the copy that made the tile which it reads.
_Load = tuple[Move, Move]


class CubeReview:
    def __init__(self, clocks: Clocks, local_bytes: int, warn: Warn) -> None:
        self._clocks = clocks
        self._local_bytes = local_bytes
        self._warn = warn
        self._last_mmad: tuple[Mmad, int] | None = None  # With its position.
        self._unread: dict[int, Mmad] = {}  # Products in L0C, by address.
        self._replaced: dict[int, tuple[Mmad, Mmad]] = {}  # Such a product, and what replaced it.
        self._tiles: dict[int, tuple[Move, int]] = {}  # In L1, by start: the copy, and its end.
        self._loads: list[_Load] = []  # Since the last Mmad.
        self._last_loads: dict[int, _Load] = {}  # To L0A and L0B, by the start there.
        # By the address of a product: the Fixpipe that has read it, with its position.
        self._stored: dict[int, tuple[Fixpipe, int]] = {}
        self._overtaken: tuple[Mmad, Fixpipe] | None = None
        self._continued: dict[int, Mmad] = {}  # What has added to such a product.
        self._reviewed: set[object] = set()

    def see(self, work: Work, position: int) -> None:
        if isinstance(work, Mmad):
            self._mmad(work, position)
        elif isinstance(work, Fixpipe):
            self._fixpipe(work, position)
        elif isinstance(work, Move):
            memory = work.destination.memory
            if memory is L1 and work.gm:
                self._tile(work)
            elif memory is L0A or memory is L0B:
                self._load(work)
            elif memory is L1:
                self._forget_tile(work.pairs[0].target.start)
        elif isinstance(work, Copy):
            self._forget_tile(work.address)

    def _forget_tile(self, address: int) -> None:
        """Bytes of an unknown layout have taken its place."""
        for start, (_, end) in list(self._tiles.items()):
            if start <= address < end:
                del self._tiles[start]

    def _mmad(self, mmad: Mmad, position: int) -> None:
        if mmad.accumulates:
            self._review_barrier(mmad)
            if mmad.address in self._stored:
                self._note_late_step(mmad, position)
        elif mmad.address in self._unread:
            self._replaced.setdefault(mmad.address, (self._unread[mmad.address], mmad))
        self._unread[mmad.address] = mmad
        self._stored.pop(mmad.address, None)
        self._last_mmad = mmad, position
        if self._loads:
            key = (mmad, *self._loads)
            if key not in self._reviewed:
                self._reviewed.add(key)
                self._review_layout(mmad)
            self._loads = []
        for factor in (mmad.left, mmad.right):
            if factor.place.start in self._last_loads:
                self._review_pitch(mmad, factor, *self._last_loads.pop(factor.place.start))

    def _note_late_step(self, mmad: Mmad, position: int) -> None:
        fixpipe, stored_at = self._stored[mmad.address]
        if stored_at < position:
            self._continued.setdefault(mmad.address, mmad)
        elif self._overtaken is None:
            self._overtaken = mmad, fixpipe

    def finish(self) -> None:
        """Not before the end: mostly such a kernel hangs, and that says more."""
        if self._overtaken is not None:
            mmad, fixpipe = self._overtaken
            raise KernelError(
                "sync",
                "a fixpipe stores a sum before its last K step has been added",
                places=[("late step", mmad.site), ("stored", fixpipe.site)],
                rule="an Mmad with unit_flag 3 marks L0C as full. The Fixpipe then starts, and the "
                "next K step waits for it.",
                fix="give unit_flag 2 to every K step but the last, and 3 to the last.",
            )

    def _review_pitch(self, mmad: Mmad, factor: Factor, load: Move, tile: Move) -> None:
        """Only a load whose strips are those of its tile tells which pitch the operand has."""
        place = factor.place
        _, target, _, source = load.pairs[0]
        if target.strides[0] == place.strip_pitch_bytes or place.row_bytes <= BLOCK_BYTES:
            return
        is_transposed = len(target.shape) == _AXES_OF_A_TRANSPOSE
        if target.shape[0] == 1 or not (is_transposed or len(target.shape) == 1):
            return
        source_pitch = source.strides[1] if is_transposed else source.strides[0]
        is_a_vector = mmad.is_gemv and factor is mmad.left
        if is_a_vector or source_pitch != _strip_bytes(tile):
            return
        size = "m" if factor is mmad.left else "n"
        self._warn(
            f"{_where(load)} wrote strips that are {target.strides[0] // BLOCK_BYTES} rows "
            f"high, and with {size} = {place.rows} this multiply takes them to be "
            f"{place.strip_pitch_bytes // BLOCK_BYTES} high. Make the two agree: dst_stride is "
            f"{size} / 16, rounded up; or give mmad the larger {size}, and store the real part.",
            mmad.site,
        )

    def _review_barrier(self, mmad: Mmad) -> None:
        fractals = (mmad.m // FRACTAL_ROWS) * (mmad.n // FRACTAL_ROWS)
        if fractals >= _SELF_ORDERING_FRACTALS or self._last_mmad is None:
            return
        last, position = self._last_mmad
        if last.address != mmad.address:
            return
        if not self._clocks.has_waited_for(mmad.pipe, mmad.pipe, position):
            self._warn(
                f"this multiply adds to the result of the one before, and a tile of {mmad.m} x "
                f"{mmad.n} is too small for the hardware to order the two: (m // 16) * (n // 16) "
                f"is under {_SELF_ORDERING_FRACTALS}. Put asc.pipe_barrier(asc.PipeID.PIPE_M) "
                "between them.",
                mmad.site,
            )

    def _fixpipe(self, fixpipe: Fixpipe, position: int) -> None:
        if fixpipe.destination.memory is L1:
            self._forget_tile(fixpipe.pieces[0].target.start)
        start = fixpipe.matrices[0].start
        end = fixpipe.matrices[-1].grid.end
        for address, mmad in list(self._unread.items()):
            if address < end and start < mmad.written.end:
                del self._unread[address]
                self._stored[address] = fixpipe, position
                if address in self._replaced:
                    self._warn_of_loss(*self._replaced.pop(address))
                if address in self._continued:
                    self._warn_of_running_sum(self._continued.pop(address))

    def _warn_of_running_sum(self, mmad: Mmad) -> None:
        self._warn(
            "this multiply adds to a product that a fixpipe has already stored. That is right for "
            "a running sum; a new tile needs cmatrix_init_val=True on its first K step.",
            mmad.site,
        )

    def _warn_of_loss(self, lost: Mmad, mmad: Mmad) -> None:
        """Not before a Fixpipe has run: one that hangs would be the real reason."""
        self._warn(
            f"this multiply replaces the product of {_where(lost)}, which nothing has read. "
            "To sum over K, give cmatrix_init_val=False to every step but the first.",
            mmad.site,
        )

    def _tile(self, copy: Move) -> None:
        start = copy.pairs[0].target.start
        known = self._tiles.pop(start, None)
        if known is None or known[0] is not copy:
            known = copy, max(pair.target.end for pair in copy.pairs)
        self._tiles[start] = known  # The latest comes last.

    def _load(self, load: Move) -> None:
        address = load.pairs[0].source.start
        self._last_loads.pop(load.pairs[0].target.start, None)
        for start, (tile, end) in reversed(self._tiles.items()):
            if start <= address < end:
                self._load_from(load, tile, address - start)
                return

    def _load_from(self, load: Move, tile: Move, offset_bytes: int) -> None:
        if load.destination.memory is L0A:
            self._loads.append((load, tile))
        self._last_loads[load.pairs[0].target.start] = load, tile
        if (load, tile) in self._reviewed:
            return
        self._reviewed.add((load, tile))
        if not _has_whole_fractals(tile):
            return
        strip_bytes = _strip_bytes(tile)
        if offset_bytes % FRACTAL_BYTES:
            slip = f"starts {offset_bytes % FRACTAL_BYTES} bytes into a fractal"
        elif offset_bytes % strip_bytes and _reads_whole_strips(load, strip_bytes):
            slip = (
                f"reads whole strips of {strip_bytes} bytes, and starts "
                f"{offset_bytes % strip_bytes} bytes into a strip"
            )
        else:
            return
        self._warn(
            f"this load {slip} of the tile that {_where(tile)} made: "
            f"{fractal_shape(load.dtype)}, or {FRACTAL_BYTES} bytes. Work out offsets into a tile "
            "from the type's own width.",
            load.site,
        )

    def _review_layout(self, mmad: Mmad) -> None:
        """Labels each fractal with its place in the matrix, and sees where the loads put it."""
        place = mmad.left.place
        rows = ceil_div(mmad.m, FRACTAL_ROWS)
        strips = ceil_div(place.row_bytes, BLOCK_BYTES)
        if mmad.is_gemv and strips > 1:
            self._review_vector(mmad)
        if rows == 1 or strips == 1:
            return
        labels = np.zeros((1, self._local_bytes), np.uint8)
        for load, tile in self._loads:
            _label(tile, labels)
            pair = load.pairs[0]
            load.carry(pair.target.view(labels), pair.source.view(labels))
        found = labels[0, place.start :: FRACTAL_BYTES][: rows * strips]
        last_load, _ = self._loads[-1]
        transposes = last_load.pairs[0].target.cell_bytes < BLOCK_BYTES
        if _is_the_tile(found.reshape(rows, strips), transposes):
            self._warn(
                "the loads wrote the fractals of the left operand row by row (Zz), as earlier "
                "chips want, and the 950's multiply reads them column by column (Nz). Load it with "
                "one LoadData2DParamsV2, whose dst_stride is m / 16, rounded up.",
                mmad.site,
            )

    def _review_vector(self, mmad: Mmad) -> None:
        load, tile = self._loads[-1]
        target = load.pairs[0].target
        is_the_operand = target.start == mmad.left.place.start
        # A vector may also be moved as the rows of one strip.
        has_strips = len(tile.pairs) > 1 or tile.pairs[0].target.shape[2] > 1
        if is_the_operand and has_strips and target.shape[0] > 1 and _has_whole_fractals(tile):
            self._warn(
                "with m = 1 the multiply reads its left operand as a plain vector, and "
                f"{_where(load)} wrote it as a row of fractals. Give disable_gemv=True.",
                mmad.site,
            )


def _where(work: Work) -> str:
    return f"the {work.name} at {short_location(work.site)}"


def _strip_bytes(tile: Move) -> int:
    """From one strip of a tile in L1 to the next."""
    return tile.pairs[0].target.strides[2]


def _has_whole_fractals(tile: Move) -> bool:
    """Whether its rows follow one another, and every strip starts a fractal."""
    target = tile.pairs[0].target
    _, row_stride, strip_stride, *_ = target.strides
    return row_stride == BLOCK_BYTES and strip_stride % FRACTAL_BYTES == 0


def _reads_whole_strips(load: Move, strip_bytes: int) -> bool:
    source = load.pairs[0].source
    return source.strides == (strip_bytes,) and source.cell_bytes == strip_bytes


def _label(tile: Move, labels: Array) -> None:
    """The targets of a copy to fractals are matrix by row by strip, and perhaps by element."""
    first_strip = 0
    for pair in tile.pairs:
        target = pair.target
        matrices, rows, strips, *_ = target.shape
        row = np.arange(matrices * rows).reshape(matrices, rows, 1) // FRACTAL_ROWS
        strip = first_strip + np.arange(strips)
        label = (row % _LABELS + 1) * 16 + strip % _LABELS + 1
        shape = target.shape[:3]
        first_bytes = target._replace(shape=shape, strides=target.strides[:3], cell_bytes=1)
        first_bytes.view(labels)[...] = label
        first_strip += strips


def _is_the_tile(labels: Array, transposes: bool) -> bool:
    """Whether the first axis follows the operand's rows, and the second its strips."""
    rows, strips = np.divmod(labels, 16)
    if transposes:
        rows, strips = strips, rows
    follows = (rows == rows[:, :1]).all() and (strips == strips[:1]).all()
    varies = rows[0, 0] != rows[1, 0] and strips[0, 0] != strips[0, 1]
    return bool(labels.all() and follows and varies)
