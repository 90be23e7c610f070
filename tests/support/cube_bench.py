"""Runs a few calls on one AI Core, with known bytes in its memories, through public calls alone.

No copy leads out of L0A or L0B, or into L0C. A multiply by the identity does both.
"""

import warnings
from contextlib import contextmanager

import numpy as np

import ascendsim
from ascendsim import asc
from cube_model import up

T = asc.TPosition
CAPACITY_BYTES = {
    T.A1: 512 * 1024,
    T.B1: 512 * 1024,
    T.C1: 512 * 1024,
    T.A2: 64 * 1024,
    T.B2: 64 * 1024,
    T.CO1: 256 * 1024,
    T.C2: 4096,
    T.C2PIPE2GM: 4096,
    T.VECIN: 248 * 1024,
}
LOAD_BYTES = 64 * 512  # One load moves at most 255 fractals of a strip.
UB_CHUNK_BYTES = 128 * 1024


@contextmanager
def silence():
    """Makes an error of every KernelWarning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ascendsim.KernelWarning)
        yield


def whole(position, dtype=asc.int8):
    """All of a memory."""
    tensor = asc.LocalTensor(asc.uint8, position, 0, CAPACITY_BYTES[position])
    return tensor.reinterpret_cast(dtype)


def drain_pipes():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def meet():
    asc.sync_all(is_aiv_only=False)


def as_bytes(array, multiple=1):
    raw = np.ascontiguousarray(array).reshape(-1).view(np.int8)
    return np.pad(raw, (0, -raw.size % multiple))


def far(address, dtype=asc.int8):
    return asc.GlobalTensor(address.reinterpret_cast(dtype))


def load_plainly(dst, src, size_bytes):
    for start in range(0, size_bytes, LOAD_BYTES):
        fractals = min(LOAD_BYTES, size_bytes - start) // 512
        params = asc.LoadData2DParamsV2(0, 0, fractals, 1, fractals, fractals)
        asc.load_data(dst[start:], src[start:], params)


def put(position, address, size_bytes):
    """Copies bytes to the start of L1, or through L1 to the start of L0A or L0B."""
    asc.data_copy(whole(T.A1), far(address), size_bytes)
    drain_pipes()
    if position in (T.A2, T.B2):
        load_plainly(whole(position), whole(T.A1), size_bytes)
        drain_pipes()


def _put_results(operand, identity, rows, is_float):
    """L0C becomes `rows` rows of 16."""
    dtype, sums = (asc.float32, asc.float32) if is_float else (asc.int8, asc.int32)
    row_bytes = 64 if is_float else 32
    put(T.B2, identity, 16 * row_bytes)
    for first in range(0, rows, 1024):
        count = min(1024, rows - first)
        put(T.A2, operand.reinterpret_cast(asc.int8) + first * row_bytes, count * row_bytes)
        result = whole(T.CO1, sums)[first * 16 :]
        asc.mmad(result, whole(T.A2, dtype), whole(T.B2, dtype), asc.MmadParams(count, 16, 16))
        drain_pipes()


def _result_operands(results):
    rows = np.pad(results, (0, -results.size % 256)).reshape(-1, 16)
    if results.dtype != np.float32:
        return np.pad(rows.astype(np.int8), ((0, 0), (0, 16))), np.eye(16, 32, dtype=np.int8)

    def in_strips(matrix):
        return np.concatenate([matrix[:, :8], matrix[:, 8:]])

    parts = [in_strips(rows[first : first + 1024]) for first in range(0, len(rows), 1024)]
    return np.concatenate(parts), in_strips(np.eye(16, dtype=np.float32))


def _get_operand(position, out, identity, size_bytes):
    """With one strip of k, an operand is a plain matrix of 32 columns."""
    rows = size_bytes // 32
    result = whole(T.CO1, asc.int32)
    put(T.B2 if position is T.A2 else T.A2, identity, 1024)
    m, n = (rows, 32) if position is T.A2 else (32, rows)
    asc.mmad(result, whole(T.A2), whole(T.B2), asc.MmadParams(m, n, 32))
    drain_pipes()
    asc.fixpipe(asc.GlobalTensor(out), result, asc.FixpipeParamsArch3510(n, m, m, n))


def _get_ub(out, size_bytes):
    if asc.ascend_is_aiv():
        asc.data_copy(far(out), whole(T.VECIN), size_bytes)


def _get_l1(out, size_bytes):
    for start in range(0, size_bytes, UB_CHUNK_BYTES):
        count = min(UB_CHUNK_BYTES, size_bytes - start)
        asc.data_copy_l1_to_ub(whole(T.VECIN), whole(T.A1)[start:], count)
        meet()
        if asc.get_sub_block_idx() == 0:
            _get_ub(out + start, count)
        meet()


def after(body, memories, wanted):
    """The bytes in memory `wanted`, after all three cores have run `body(gm)`.

    `memories` maps positions to the arrays that they start with: any bytes, but for L0C finite
    float32, or int32 that fit int8. `gm` is the address of that for GM. Both vector cores get that
    for UB, and a row of the result each. The result is as long as what `wanted` started with.
    """
    size_bytes = memories[wanted].nbytes
    padded_bytes = up(size_bytes, 512)
    held = {position: as_bytes(array, 512) for position, array in memories.items()}
    results = memories.get(T.CO1, np.zeros(1, np.int32))
    operand, identity = _result_operands(results)

    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
    def kernel(out, operand_gm, identity_gm, bytes_identity_gm, *addresses):
        given = dict(zip(held, addresses, strict=True))
        if T.CO1 in given:
            _put_results(operand_gm, identity_gm, up(results.size, 256) // 16, is_float)
        for position in (T.A2, T.B2, T.A1):
            if position in given:
                put(position, given[position], held[position].size)
        if T.VECIN in given:
            asc.data_copy(whole(T.VECIN), far(given[T.VECIN]), held[T.VECIN].size)
        meet()
        body(given.get(T.GM))
        meet()
        if wanted is T.VECIN:
            _get_ub(out + asc.get_sub_block_idx() * padded_bytes, padded_bytes)
        elif wanted is T.A1:
            _get_l1(out, padded_bytes)
        elif wanted is not T.GM:
            _get_operand(wanted, out, bytes_identity_gm, padded_bytes)

    is_float = results.dtype == np.float32
    out = np.zeros(2 * padded_bytes, np.int32 if wanted in (T.A2, T.B2) else np.int8)
    kernel[1](out, operand, identity, np.eye(32, dtype=np.int8), *held.values())
    if wanted is T.VECIN:
        return out.reshape(2, -1)[:, :size_bytes].view(np.uint8)
    if wanted is T.B2:
        out = out[:padded_bytes].reshape(32, -1).T.reshape(-1)
    found = held[T.GM] if wanted is T.GM else out.astype(np.int8)
    return found[:size_bytes].view(np.uint8)


def random_bytes(rng, elements, dtype):
    return rng.integers(0, 256, up(elements * dtype.bits, 8) // 8, dtype=np.uint8)


def elements_of(raw, dtype):
    """The codes in some bytes. Of two 4-bit elements, the first lies in the low bits."""
    if dtype.bits == 4:
        return np.stack([raw % 16, raw // 16], axis=-1).reshape(*raw.shape[:-1], -1)
    return np.ascontiguousarray(raw).view(f"u{dtype.bits // 8}")


def on_cube(body, *arrays, blocks=1, kernel_type=asc.KernelType.AIC_ONLY):
    """Launches `body(*tensors)`, with a GlobalTensor for each array."""

    @asc.jit(kernel_type=kernel_type)
    def kernel(*addresses):
        body(*(asc.GlobalTensor(address) for address in addresses))

    return kernel[blocks](*arrays)
