"""What the cube core does for a Matmul: multiplies one tile into L0C, and takes it out again."""

from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc.adv.matmul.slots import Slot, Slots

Tensor = asc.GlobalTensor | asc.LocalTensor

MTE2 = asc.PipeID.PIPE_MTE2
MTE1 = asc.PipeID.PIPE_MTE1
M = asc.PipeID.PIPE_M
FIX = asc.PipeID.PIPE_FIX

FRACTAL_ROWS = 16
SUM_BYTES = 4
# The end of L1 holds two rows of bias, and two of quant words.
_ROW_BYTES = 4096
# With fewer fractals of sums than this, an Mmad could read one before the last Mmad has written it.
_FEWEST_FRACTALS_WITHOUT_BARRIER = 10
_ATOMICS = {1: asc.set_atomic_add, 2: asc.set_atomic_max, 3: asc.set_atomic_min}


class Capacities(NamedTuple):
    """In bytes."""

    l1: int
    l0a: int
    l0b: int
    l0c: int
    bias_table: int


class Buffering(NamedTuple):
    """How a tile's walk along k uses the memories."""

    base_k: int
    steps_in_chunk: int  # How many of them one copy to L1 brings.
    doubles_l1: bool
    doubles_l0a: bool
    doubles_l0b: bool
    doubles_l0c: bool


class Panel(NamedTuple):
    """The part of A or B that one tile needs. Its side is the tile's m, or its n."""

    gm: asc.GlobalTensor
    side: int
    pitch: int
    rows_run_along_k: bool

    @property
    def c0(self) -> int:
        return asc.DEFAULT_C0_SIZE // self.gm.dtype.sizeof()

    @property
    def square(self) -> int:
        """A load transposes in squares of this size."""
        return max(FRACTAL_ROWS, self.c0)

    @property
    def padded_side(self) -> int:
        return asc.align_up(self.side, FRACTAL_ROWS)

    @property
    def load_transposes(self) -> bool:
        """If the side is not whole squares, the copy to L1 transposes instead."""
        return not self.rows_run_along_k and self.padded_side % self.square == 0

    def size_bytes(self, size_k: int) -> int:
        return self.padded_side * asc.align_up(size_k, self.square) * self.gm.dtype.sizeof()


class Product(NamedTuple):
    a: Panel
    b: Panel
    k: int
    bias: asc.GlobalTensor | None
    buffering: Buffering
    hf32_trans_mode: bool | None  # None: float32 operands are not rounded.

    @property
    def sum_type(self) -> asc.DataType:
        return sum_type_of(self.a.gm.dtype)

    @property
    def sums_bytes(self) -> int:
        return self.a.padded_side * self.b.padded_side * SUM_BYTES


class Output(NamedTuple):
    """How a tile is stored."""

    pitch: int
    conversion: asc.QuantModes
    quant_word: int
    quant_words: asc.GlobalTensor | None
    atomic: int
    sub_block: int  # Whose UB a local tensor lies in.


def sum_type_of(operand_type: asc.DataType) -> asc.DataType:
    return asc.int32 if operand_type is asc.int8 else asc.float32


def _strip_rows(panel: Panel, chunk_k: int) -> int:
    return asc.align_up(chunk_k, panel.square) if panel.load_transposes else panel.padded_side


def _copy_chunk(l1: asc.LocalTensor, panel: Panel, first_k: int, size_k: int) -> None:
    """Cuts the rows of GM into strips."""
    params: asc.Nd2NzParams | asc.Dn2NzParams
    if panel.rows_run_along_k:
        start = first_k
        params = asc.Nd2NzParams(nd_num=1, n_value=panel.side, d_value=size_k)
    elif panel.load_transposes:
        start = first_k * panel.pitch
        params = asc.Nd2NzParams(nd_num=1, n_value=size_k, d_value=panel.side)
    else:
        start = first_k * panel.pitch
        params = asc.Dn2NzParams(dn_num=1, n_value=panel.side, d_value=size_k)
    params.src_d_value = panel.pitch
    params.dst_nz_c0_stride = _strip_rows(panel, size_k)
    params.dst_nz_n_stride = 1
    asc.data_copy(l1, panel.gm[start:], params)


def _slice_params(panel: Panel, chunk_k: int, first_k: int, size_k: int) -> asc.LoadData2DParamsV2:
    """For the load of one step. `first_k` counts from the start of the chunk."""
    fractals = panel.padded_side // FRACTAL_ROWS
    params = asc.LoadData2DParamsV2(dst_stride=fractals, if_transpose=panel.load_transposes)
    params.src_stride = _strip_rows(panel, chunk_k) // FRACTAL_ROWS
    if panel.load_transposes:
        params.m_start_position = first_k // FRACTAL_ROWS
        params.m_step = asc.align_up(size_k, panel.square) // FRACTAL_ROWS
        params.k_step = panel.padded_side // panel.c0
    else:
        params.k_start_position = first_k // panel.c0
        params.m_step = fractals
        params.k_step = asc.ceildiv(size_k, panel.c0)
    return params


def _copy_row(slot: Slot, source: asc.GlobalTensor, length: int) -> asc.LocalTensor:
    row = slot.tensor(source.dtype)
    slot.lock(MTE2)
    asc.data_copy_pad(row, source, asc.DataCopyExtParams(1, length * source.dtype.sizeof()))
    slot.unlock(MTE2)
    return row


class Engine:
    """It takes all the memories of its cube core, for all the Matmuls that the core serves."""

    def __init__(self, capacities: Capacities) -> None:
        position = asc.TPosition
        rows_bytes = 2 * _ROW_BYTES
        chunks_bytes = capacities.l1 - 2 * rows_bytes
        self._chunks = Slots("chunks", position.A1, 0, chunks_bytes)
        self._bias_rows = Slots("bias", position.C1, chunks_bytes, rows_bytes)
        self._word_rows = Slots("quant words", position.C1, chunks_bytes + rows_bytes, rows_bytes)
        self._a_slices = Slots("slices of A", position.A2, 0, capacities.l0a)
        self._b_slices = Slots("slices of B", position.B2, 0, capacities.l0b)
        self._bias_table = Slots("bias table", position.C2, 0, capacities.bias_table)
        self._sums = Slots("sums", position.CO1, 0, capacities.l0c)

    def has_room_for(self, product: Product) -> bool:
        return self._sums.next_free(product.sums_bytes, product.buffering.doubles_l0c) is not None

    def hold_sums(self, product: Product) -> Slot:
        """A place in L0C, which no other tile gets until `release`."""
        sums = self._sums.take(product.sums_bytes, product.buffering.doubles_l0c)
        self._sums.held.update(sums.halves)
        return sums

    def release(self, sums: Slot) -> None:
        self._sums.held.difference_update(sums.halves)

    def multiply(self, sums: Slot, product: Product, adds_to_sums: bool = False) -> None:
        if product.hf32_trans_mode is not None:
            asc.set_hf32_mode(True)
            asc.set_hf32_trans_mode(product.hf32_trans_mode)
        bias = None
        if product.bias is not None and not adds_to_sums:
            bias = self._fetch_bias(product.bias, product)
        chunk_k = self._chunk_k(product)
        sums.lock(M)
        for first_k in range(0, product.k, chunk_k):
            size_k = min(chunk_k, product.k - first_k)
            self._multiply_chunk(sums, product, first_k, size_k, bias, adds_to_sums)
        sums.unlock(M)
        if product.hf32_trans_mode is not None:
            asc.set_hf32_mode(False)

    def drain(self, target: Tensor, sums: Slot, product: Product, output: Output) -> None:
        params = asc.FixpipeParamsArch3510(
            n_size=product.b.side,
            m_size=product.a.side,
            src_stride=product.a.padded_side,
            dst_stride=output.pitch,
            quant_pre=output.conversion,
            deq_scalar=output.quant_word,
            sub_block_id=output.sub_block,
        )
        config = asc.FixpipeConfig(is_to_ub=isinstance(target, asc.LocalTensor))
        source = sums.tensor(product.sum_type)
        if output.atomic:
            set_atomic = _ATOMICS[output.atomic]
            set_atomic(target.dtype)
        sums.lock(FIX)
        if output.quant_words is None:
            asc.fixpipe(target, source, params, config)
        else:
            slot = self._word_rows.take(product.b.side * output.quant_words.dtype.sizeof())
            words = _copy_row(slot, output.quant_words, product.b.side)
            slot.lock(FIX)
            asc.fixpipe(target, source, words, params, config)
            slot.unlock(FIX)
        sums.unlock(FIX)
        if output.atomic:
            asc.set_atomic_none()

    def _chunk_k(self, product: Product) -> int:
        base_k = product.buffering.base_k
        if base_k % product.a.square:  # A load could not start in the middle of the chunk.
            return base_k
        room_bytes = self._chunks.half_bytes
        if not product.buffering.doubles_l1:
            room_bytes *= 2
        fitting = room_bytes // (product.a.size_bytes(base_k) + product.b.size_bytes(base_k))
        return base_k * max(1, min(fitting, product.buffering.steps_in_chunk))

    def _fetch_bias(self, bias: asc.GlobalTensor, product: Product) -> Slot:
        length = product.b.padded_side
        slot = self._bias_rows.take(length * bias.dtype.sizeof())
        row = _copy_row(slot, bias, product.b.side)
        table = self._bias_table.take(length * SUM_BYTES)
        slot.lock(MTE1)
        table.lock(MTE1)
        asc.data_copy(table.tensor(product.sum_type), row, length)
        table.unlock(MTE1)
        slot.unlock(MTE1)
        return table

    def _multiply_chunk(
        self,
        sums: Slot,
        product: Product,
        chunk_start: int,
        chunk_k: int,
        bias: Slot | None,
        adds_to_sums: bool,
    ) -> None:
        a = product.a
        b = product.b
        buffering = product.buffering
        a_bytes = a.size_bytes(chunk_k)
        chunk = self._chunks.take(a_bytes + b.size_bytes(chunk_k), buffering.doubles_l1)
        a_chunk = chunk.tensor(a.gm.dtype)
        b_chunk = chunk.tensor(b.gm.dtype, a_bytes)
        chunk.lock(MTE2)
        _copy_chunk(a_chunk, a, chunk_start, chunk_k)
        _copy_chunk(b_chunk, b, chunk_start, chunk_k)
        chunk.unlock(MTE2)

        chunk.lock(MTE1)
        for first_k in range(0, chunk_k, buffering.base_k):
            size_k = min(buffering.base_k, chunk_k - first_k)
            a_slot = self._a_slices.take(a.size_bytes(size_k), buffering.doubles_l0a)
            b_slot = self._b_slices.take(b.size_bytes(size_k), buffering.doubles_l0b)
            _load(a_slot, a_chunk, _slice_params(a, chunk_k, first_k, size_k))
            _load(b_slot, b_chunk, _slice_params(b, chunk_k, first_k, size_k))
            is_first = chunk_start + first_k == 0 and not adds_to_sums
            _step(sums, a_slot, b_slot, product, size_k, is_first, bias)
        chunk.unlock(MTE1)


def _load(slot: Slot, chunk: asc.LocalTensor, params: asc.LoadData2DParamsV2) -> None:
    slot.lock(MTE1)
    asc.load_data(slot.tensor(chunk.dtype), chunk, params)
    slot.unlock(MTE1)


def _step(
    sums: Slot, a: Slot, b: Slot, product: Product, size_k: int, is_first: bool, bias: Slot | None
) -> None:
    """One Mmad. The first of a tile starts from the bias, or from zero."""
    rows = product.a.side
    columns = product.b.side
    target = sums.tensor(product.sum_type)
    left = a.tensor(product.a.gm.dtype)
    right = b.tensor(product.b.gm.dtype)
    from_zero = is_first and bias is None
    # Without disable_gemv, an Mmad of one row would expect A in another layout.
    params = asc.MmadParams(rows, columns, size_k, cmatrix_init_val=from_zero, disable_gemv=True)
    a.lock(M)
    b.lock(M)
    if (rows // FRACTAL_ROWS) * (columns // FRACTAL_ROWS) < _FEWEST_FRACTALS_WITHOUT_BARRIER:
        asc.pipe_barrier(M)
    if is_first and bias is not None:
        bias.lock(M)
        asc.mmad(target, left, right, bias.tensor(product.sum_type), params)
        bias.unlock(M)
    else:
        asc.mmad(target, left, right, params)
    b.unlock(M)
    a.unlock(M)
