"""Plain copies between L1 and the other local memories: UB, the bias table, the fixpipe buffer."""

from ascendsim.asc.arguments import require_dtype, require_same_dtype, whole
from ascendsim.asc.bursts import Bursts, bursts_of, route
from ascendsim.asc.cube.operands import Local, LocalKey, key_of
from ascendsim.asc.params import DataCopyParams
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.cube.moves import Move, OrderedMove, OverlappingMove, Pair, WideningMove
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.grids import Grid
from ascendsim_isa.machine import BIAS_TABLE, FIXPIPE_BUFFER, L1, UB
from ascendsim_isa.source import Site, here

_NAME = "data_copy"
_BIAS_TYPES = {t.int32: t.int32, t.float32: t.float32, t.float16: t.float32, t.bfloat16: t.float32}


def copy_between_memories(
    dst: LocalTensor, src: LocalTensor, sizes: int | tuple[int, ...], sub_block: int = 0
) -> None:
    core = current()
    key = (_between, here(3), key_of(dst, "dst"), key_of(src, "src"), sizes, sub_block)
    core.issue_work(core.interned[key], None)


def data_copy_l1_to_ub(
    dst: LocalTensor, src: LocalTensor, count: int | DataCopyParams, sub_block_id: int = 0
) -> None:
    """Copies from L1 to the UB of one vector core, on the cube core's MTE1."""
    Local(*key_of(dst, "dst")).require_in("data_copy_l1_to_ub", "the destination", UB)
    Local(*key_of(src, "src")).require_in("data_copy_l1_to_ub", "the source", L1)
    sizes: int | tuple[int, ...]
    if isinstance(count, DataCopyParams):
        sizes = tuple(vars(count).values())
    else:
        sizes = whole(count, "count")
    copy_between_memories(dst, src, sizes, whole(sub_block_id, "sub_block_id", 1))


def _between(
    site: Site, dst_key: LocalKey, src_key: LocalKey, sizes: int | tuple[int, ...], sub_block: int
) -> Move | None:
    dst = Local(*dst_key)
    src = Local(*src_key)
    pipe = current().pipe_of(route(src.memory, dst.memory), f"{_NAME} to {dst.memory.name}")
    if pipe is None:
        return None
    bursts = bursts_of(sizes, src.dtype)
    kind = Move
    if dst.memory is BIAS_TABLE:
        bursts = _bias_bursts(bursts, dst.dtype, src.dtype)
        kind = Move if dst.dtype is src.dtype else WideningMove
    else:
        require_same_dtype(_NAME, (dst.dtype, src.dtype))
    if dst.memory is FIXPIPE_BUFFER:
        bursts = _word_bursts(bursts, src.dtype, counts_blocks=not isinstance(sizes, int))
        kind = OrderedMove
    if dst.memory is UB:
        # Only a block that has the second vector core has this route, even to the first.
        dst.on_vector_core("a copy from L1, which needs a 1:2 kernel,", 1)
        dst = dst.on_vector_core(_NAME, sub_block)
        kind = OverlappingMove
    if not (bursts.number and bursts.length):
        return None
    source = Grid(src.address, (bursts.number,), (bursts.src_pitch,), bursts.length)
    target = Grid(dst.address, (bursts.number,), (bursts.dst_pitch,), bursts.length)
    if kind is WideningMove:
        count = bursts.length // src.dtype.sizeof()
        source = Grid(src.address, (count,), (src.dtype.sizeof(),), src.dtype.sizeof())
        target = Grid(dst.address, (count,), (dst.dtype.sizeof(),), dst.dtype.sizeof())
    for tensor, verb, grid in ((src, "reads", source), (dst, "writes", target)):
        tensor.require_aligned(_NAME)
        tensor.require_holds(_NAME, verb, [grid])
    return kind(pipe, _NAME, site, None, src.dtype, (Pair(dst.buffer, target, src.buffer, source),))


def _one_burst(bursts: Bursts, length: int, where: str) -> Bursts:
    if bursts.number > 1 and (bursts.src_pitch, bursts.dst_pitch) != (bursts.length, bursts.length):
        raise KernelError(
            "argument",
            f"gaps in a copy to {where} are not modelled: the vendor's pages disagree on them",
            fix="copy one burst at a time.",
        )
    return Bursts(1, bursts.number * length, 0, 0)


def _bias_bursts(bursts: Bursts, target: DataType, source: DataType) -> Bursts:
    require_dtype("copy to the bias table", source, tuple(_BIAS_TYPES))
    if target is not _BIAS_TYPES[source]:
        raise KernelError(
            "argument",
            f"a bias of {source} is held as {_BIAS_TYPES[source]} in the bias table, not {target}",
        )
    if source.bits == 32 and bursts.length % BIAS_TABLE.alignment_bytes:
        raise KernelError(
            "alignment",
            f"a copy of {bursts.length} bytes to the bias table",
            rule="for 32-bit data, block_len is even: the table is written 64 bytes at a time.",
            fix="round the number of elements up to 16.",
        )
    return _one_burst(bursts, bursts.length, "the bias table")


def _word_bursts(bursts: Bursts, dtype: DataType, counts_blocks: bool) -> Bursts:
    require_words(dtype)
    block_bytes = FIXPIPE_BUFFER.alignment_bytes
    length = bursts.length // BLOCK_BYTES * block_bytes if counts_blocks else bursts.length
    if length % block_bytes:
        raise KernelError(
            "alignment",
            f"a copy of {length} bytes to the fixpipe buffer, which takes {block_bytes} at a time",
            fix="round the number of words up to 16.",
        )
    return _one_burst(bursts, length, "the fixpipe buffer")


def require_words(dtype: DataType) -> None:
    if dtype not in (t.uint64, t.int64):
        raise KernelError(
            "argument",
            f"the table of scales is {dtype}, and fixpipe takes packed words of uint64",
            rule="a word holds the top 19 bits of a float32 scale, an offset and a sign bit.",
            fix="pack the scales with trans_quant_param.",
        )
