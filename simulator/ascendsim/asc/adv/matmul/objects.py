"""Matmul, as a kernel uses it. Each call that computes becomes one request to the cube core."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from ascendsim import KernelError, asc
from ascendsim.asc.adv.matmul import link
from ascendsim.asc.adv.matmul.engine import Engine, Product, Tensor
from ascendsim.asc.adv.matmul.link import Link, Request
from ascendsim.asc.adv.matmul.settings import (
    MatmulSettings,
    Matrix,
    Operands,
    not_modelled,
    require_type,
)
from ascendsim.asc.adv.matmul.shapes import Tile, size_of
from ascendsim.asc.adv.matmul.slots import Slot
from ascendsim.asc.adv.matmul.tiling import TCubeTiling

_ATOMIC_MODES = range(4)
# Each vector core's part of the workspace. 16 MiB are enough for 64 of them.
_STAGING_BYTES = 256 * 1024


@dataclass
class _Pending:
    """A tile between iterate and get_tensor_c. The cube core says where its sums lie."""

    tile: Tile
    product: Product
    sums: Slot | None = None


class _Placed(NamedTuple):
    """Where a tile goes, in elements from the start of the caller's tensor."""

    product: Product
    tile: Tile
    start: int
    pitch: int

    @property
    def end(self) -> int:
        return self.start + (self.tile.rows - 1) * self.pitch + self.tile.columns


class MatmulIterator(link.CountedLoop):
    """The loop over a core's tiles. It gives their numbers; as a condition, it takes one step."""

    def __init__(self, matmul: "Matmul", adds_to_sums: bool) -> None:
        self._matmul = matmul
        self._adds_to_sums = adds_to_sums

    def __bool__(self) -> bool:
        return self._matmul._multiply_next(self._adds_to_sums)

    def __enter__(self) -> NoReturn:
        raise KernelError(
            "argument",
            "Python runs the body of this `with` only once, and it is meant for each tile",
            rule="only in the source of an @asc.jit function is `with matmul.iterate()` a loop.",
            fix="write `for count in matmul.iterate():`.",
        )

    def __exit__(self, *_: object) -> None:
        """Never reached, but `with` looks for it first."""


class Matmul(MatmulSettings):
    """Computes a core's share of C = A B + bias, in tiles of the tiling's base size.

    A, B and the bias lie in GM. C goes to GM, or to the UB of the vector core that asks.
    """

    _registered: Link | None = None
    _workspace: asc.GlobalAddress | None = None
    _pending: _Pending | None = None
    _batches: tuple[int, int] | None = None
    _fetches_advance = False  # After iterate(sync=False), each get_tensor_c takes the next tile.

    def iterate(
        self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: None = None
    ) -> MatmulIterator:
        """`for count in matmul.iterate():` multiplies a tile before each trip. So does `with`.

        With `en_partial_sum`, it adds to the sums of the last tile.
        """
        if local_c_matrix is not None:
            not_modelled("local_c_matrix")
        self._fetches_advance = not sync
        return MatmulIterator(self, bool(en_partial_sum))

    def get_tensor_c(
        self,
        tensor: Tensor,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: None = None,
    ) -> None:
        """Stores the current tile: at its place in this core's share, or densely from the start.

        `en_atomic` 1, 2 and 3 add, and keep the larger and the smaller. It waits for the result.
        """
        self._require_switch("enable_get_tensor_c", "get_tensor_c")
        if optional_tensor is not None:
            not_modelled("optional_tensor")
        if self._pending is None and self._fetches_advance:
            self._multiply_next(adds_to_sums=False)
        pending = self._pending
        if pending is None:
            raise KernelError(
                "argument",
                "get_tensor_c has no tile to store",
                fix="call it once in each trip of `for count in matmul.iterate():`.",
            )
        placed = self._in_place(pending.product, pending.tile)
        if en_sequential_write:
            placed = _Placed(pending.product, pending.tile, 0, pending.tile.columns)
        self._store(tensor, [placed], en_atomic, pending)
        self._link.wait()
        self._pending = None

    def iterate_all(
        self,
        tensor: Tensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Computes all of this core's share. Without `sync` it goes on, until wait_iterate_all."""
        if fake_msg:
            not_modelled("fake_msg")
        operands = self._operands()
        parts = []
        dense_start = 0
        for tile in self._shapes.tiles():
            product = self._product(operands, tile)
            if en_sequential_write:
                parts.append(_Placed(product, tile, dense_start, tile.columns))
                dense_start += tile.rows * tile.columns
            else:
                parts.append(self._in_place(product, tile))
        self._compute(tensor, parts, en_atomic, sync)

    def wait_iterate_all(self) -> None:
        """Waits for an iterate_all without `sync`."""
        self._link.wait()

    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        """The numbers of matrices, for an iterate_batch that does not give them."""
        self._batches = (batch_a, batch_b)

    def iterate_batch(
        self,
        tensor: Tensor,
        batch_a: int | None = None,
        batch_b: int | None = None,
        en_sequential_write: bool = False,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool = False,
        en_atomic: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        """Multiplies whole matrices that lie one after another. The fewer are each used in turn.

        A stride is the elements from one matrix to the next, where they are not dense.
        """
        if batch_a in (None, False) and self._batches is not None:
            # The short form is (tensor, en_partial_sum, en_atomic, en_sequential_write).
            en_atomic = batch_b or en_atomic
            batch_a, batch_b = self._batches
        if en_partial_sum or batch_a is True:
            not_modelled("en_partial_sum of a batch")
        a_count = size_of(batch_a or 0, "batch_a")
        b_count = size_of(batch_b or 0, "batch_b")
        count = max(a_count, b_count)
        if count % a_count or count % b_count:
            raise KernelError("argument", f"batches of {a_count} and {b_count} do not broadcast")
        shapes = self._shapes
        a_stride = int(matrix_stride_a) or shapes.m * shapes.k_a
        b_stride = int(matrix_stride_b) or shapes.n * shapes.k_b
        c_stride = int(matrix_stride_c) or shapes.m * shapes.c_pitch
        bias_stride = shapes.n if self._config.is_bias_batch else 0
        a, b, bias = self._operands()
        parts = []
        for number in range(count):
            a_start = number * a_count // count * a_stride
            b_start = number * b_count // count * b_stride
            operands = Operands(
                Matrix(a.gm[a_start:], a.is_transposed),
                Matrix(b.gm[b_start:], b.is_transposed),
                None if bias is None else bias[number * bias_stride :],
            )
            for tile in shapes.tiles():
                parts.append(self._in_place(self._product(operands, tile), tile, number * c_stride))
        self._compute(tensor, parts, en_atomic, sync)

    def wait_iterate_batch(self) -> None:
        """Waits for an iterate_batch without `sync`."""
        self._link.wait()

    def end(self) -> None:
        """Gives up its room on the cube core."""
        self._drop_pending()
        self._remaining = None

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise link.lacking_method(self, name)

    @property
    def _link(self) -> Link:
        if self._registered is None:
            raise KernelError(
                "argument", "this Matmul is not registered", fix="call register_matmul first."
            )
        return self._registered

    def _drop_pending(self) -> None:
        if self._pending is not None and self._pending.sums is not None:
            self._link.engine.release(self._pending.sums)
        self._pending = None

    def _multiply_next(self, adds_to_sums: bool) -> bool:
        if self._remaining is None:
            self._remaining = self._shapes.tiles()
            self._link.follow_own_stores()
        tile = next(self._remaining, None)
        if tile is None:
            return False
        product = self._product(self._operands(), tile)
        if not adds_to_sums:
            self._drop_pending()
            self._pending = _Pending(tile, product)
        pending = self._pending
        if pending is None or pending.tile.shape != tile.shape:
            raise KernelError(
                "argument",
                "en_partial_sum finds no sums of this tile's shape to add to",
                fix="give False for the first part, and call get_tensor_c only after the last.",
            )

        def has_room(engine: Engine) -> bool:
            return adds_to_sums or engine.has_room_for(product)

        def run(engine: Engine) -> None:
            if pending.sums is None:
                pending.sums = engine.hold_sums(product)
            engine.multiply(pending.sums, product, adds_to_sums)

        self._link.send(Request(run, has_room, has_result=False))
        self._link.wait()
        return True

    def _in_place(self, product: Product, tile: Tile, matrix_start: int = 0) -> _Placed:
        pitch = self._shapes.c_pitch
        start = matrix_start + tile.first_row * pitch + tile.first_column
        return _Placed(product, tile, start, pitch)

    def _compute(self, c: Tensor, parts: Sequence[_Placed], atomic: int, sync: bool) -> None:
        self._drop_pending()
        self._link.follow_own_stores()
        self._store(c, parts, atomic, None)
        if sync:
            self._link.wait()

    def _store(
        self, c: Tensor, parts: Sequence[_Placed], atomic: int, pending: _Pending | None
    ) -> None:
        """Stores the pending tile; or, without one, multiplies each part and stores it."""
        require_type(c, self._c_type, "C")
        if atomic not in _ATOMIC_MODES:
            raise KernelError("argument", f"en_atomic is 0, 1, 2 or 3, not {atomic}")
        if not parts:
            return
        if isinstance(c, asc.GlobalTensor):
            self._link.send(self._request(c, parts, int(atomic), pending))
            return
        if atomic:
            raise KernelError("argument", "en_atomic needs a C in GM")
        length = max(part.end for part in parts)
        is_dense = length == sum(part.tile.rows * part.tile.columns for part in parts)
        block = asc.ONE_BLK_SIZE // c.dtype.sizeof()
        if not (is_dense and any(part.tile.columns % block for part in parts)):
            self._link.send(self._request(c, parts, 0, pending))
            return
        # A Fixpipe fills UB only with rows of whole blocks.
        staging = self._staging(c.dtype)
        self._link.send(self._request(staging, parts, 0, pending))
        self._link.wait()
        self._link.copy_to_ub(c, staging, length)

    def _staging(self, dtype: asc.DataType) -> asc.GlobalTensor:
        if self._workspace is None:
            raise KernelError(
                "argument",
                "rows that are not whole blocks reach UB by way of a workspace, and there is none",
                fix="pass an array of 16 MiB to register_matmul.",
            )
        all_bytes = asc.GlobalTensor(self._workspace.reinterpret_cast(asc.uint8))
        return all_bytes[self._link.vector_core * _STAGING_BYTES :].reinterpret_cast(dtype)

    def _request(
        self, c: Tensor, parts: Sequence[_Placed], atomic: int, pending: _Pending | None
    ) -> Request:
        remote = link.Remote.of(c) if isinstance(c, asc.LocalTensor) else None
        sub_block = 0 if remote is None else self._link.sub_block
        outputs = [self._output(part.pitch, part.tile, atomic, sub_block) for part in parts]
        own_view = c[0:]  # The kernel may aim its tensor elsewhere before this is served.
        largest = parts[0].product

        def has_room(engine: Engine) -> bool:
            return pending is not None or engine.has_room_for(largest)

        def run(engine: Engine) -> None:
            target = own_view if remote is None else remote.tensor()
            for (product, _, start, _), output in zip(parts, outputs, strict=True):
                if pending is None:
                    sums = engine.hold_sums(product)
                    engine.multiply(sums, product)
                else:
                    assert pending.sums is not None
                    sums = pending.sums
                engine.drain(target[start:], sums, product, output)
                engine.release(sums)

        return Request(run, has_room, fills_ub=remote is not None)


def register_matmul(
    pipe: asc.TPipe,
    workspace: asc.GlobalAddress | None,
    matmul: Matmul,
    tiling: TCubeTiling | None = None,
) -> None:
    """Makes a Matmul ready. In a mixed kernel, the cube core runs none of the code after this.

    It serves its two vector cores instead, until both have ended.
    """
    if not isinstance(matmul, Matmul):
        raise KernelError("argument", "register_matmul takes (pipe, workspace, matmul, tiling)")
    link.serve_if_cube_core()
    if tiling is not None:
        matmul.init(tiling)
    if isinstance(workspace, asc.GlobalTensor):
        workspace = workspace.get_phy_addr()
    matmul._workspace = workspace
    if matmul._registered is None:
        matmul._registered = Link(on_leaving=matmul.end)
