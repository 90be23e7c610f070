"""Loads and stores between registers and UB."""

from enum import Enum
from typing import Any

from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, whole
from ascendsim.asc.reg.registers import MaskReg, RegTensor, UnalignReg, either, predicate, vector
from ascendsim.asc.reg.tracer import Pointer, tracing
from ascendsim_isa import dtypes as t
from ascendsim_isa import ops, patterns
from ascendsim_isa.errors import KernelError
from ascendsim_isa.patterns import LoadDist, MaskDist, StoreDist, Transfer
from ascendsim_isa.program import Op

Registers = RegTensor | MaskReg | tuple[RegTensor, RegTensor]


class MemType(Enum):
    """The accesses on one side of a local_mem_bar. The values say which are stores."""

    VEC_LOAD, VEC_STORE, VEC_ALL = (False,), (True,), (False, True)


def transfer(
    op: Op, registers: Any, at: Any, how: Transfer, mask: Any = None, stream: Any = None
) -> None:
    listed = [
        either(r) for r in (registers if isinstance(registers, tuple | list) else [registers])
    ]
    if len(listed) != len(how.patterns):
        raise KernelError(
            "argument",
            f"this {op.name} takes {len(how.patterns)} registers, given as a tuple if two",
        )
    gate = predicate(mask) if any(pattern.gate for pattern in how.patterns) else None
    dsts, srcs = (listed, []) if op is ops.LOAD else ([], listed)
    number = None if stream is None else of_type(stream, UnalignReg, "ureg").number
    tracing().step(op, dsts, srcs, gate, how, at=at, stream=number)


def _aligned(
    op: Op,
    registers: Any,
    at: Any,
    mask: Any,
    dist: Any,
    offset: Any,
    post_update: int,
    block_stride: int | None,
) -> None:
    first, store = (
        either(registers[0] if isinstance(registers, tuple | list) else registers),
        op is ops.STORE,
    )
    pointer = tracing().pointer(at)
    if first.dtype is t.MASK:
        dist = of_type(dist, MaskDist, "dist") if dist.name != "NORM" else MaskDist.NORM
        if dist in ((MaskDist.US, MaskDist.DS) if store else (MaskDist.PACK,)):
            raise KernelError("argument", f"a mask {op.name} has no {dist.name} form")
        how = patterns.mask_distribution(dist, store=store)
    elif block_stride is not None:
        how = patterns.block_strided(
            first.dtype, whole(block_stride, "block_stride", UINT16_MAX), store=store
        )
    elif store:
        how = patterns.aligned_store(of_type(dist, StoreDist, "dist"), first.dtype)
    else:
        how = patterns.aligned_load(of_type(dist, LoadDist, "dist"), first.dtype)
    if first.dtype is not t.MASK and dist.name == "NORM" and first.dtype is not pointer.dtype:
        raise KernelError(
            "argument",
            f"a {op.name} does not convert: the tensor is {pointer.dtype}, the register "
            f"{first.dtype}",
            fix="use reg.cast with an UNPACK load or a PACK store, or reinterpret_cast one side.",
        )
    transfer(op, registers, pointer[offset], how, mask)
    if post_update:
        tracing().advance(at, post_update)


def load_align(
    dst: Registers,
    src: Any,
    dist: LoadDist | MaskDist = LoadDist.NORM,
    *,
    offset: Any = 0,
    post_update: int = 0,
    block_stride: int | None = None,
    mask: MaskReg | None = None,
) -> None:
    """Loads a register from element `offset` of `src`, then moves `src` on by `post_update`.

    DINTLV fills a pair. With `block_stride`, the eight blocks start that many blocks apart, and
    `mask` says which to read. Lanes past the end of the tensor may be loaded, but not used.
    """
    _aligned(ops.LOAD, dst, src, mask, dist, offset, post_update, block_stride)


def store_align(
    dst: Any,
    src: Registers,
    mask: MaskReg | None = None,
    dist: StoreDist | MaskDist = StoreDist.NORM,
    *,
    offset: Any = 0,
    post_update: int = 0,
    block_stride: int | None = None,
) -> None:
    """Stores the active lanes. FIRST_ELEMENT, INTLV (a pair) and mask stores ignore the mask."""
    _aligned(ops.STORE, src, dst, mask, dist, offset, post_update, block_stride)


def load_unalign_pre(ureg: UnalignReg, src: Any) -> None:
    """Primes a stream of unaligned loads."""
    tracing().step(
        ops.PRIME_STREAM, [], [], at=src, stream=of_type(ureg, UnalignReg, "ureg").number
    )
    ureg.primed = True


def load_unalign(dst: RegTensor, ureg: UnalignReg, src: Any, post_update: int = 0) -> None:
    """Loads a register from any element of `src`, then moves `src` on by `post_update`."""
    if not of_type(ureg, UnalignReg, "ureg").primed:
        raise KernelError(
            "undefined",
            "this unaligned stream is not primed",
            fix="call reg.load_unalign_pre first.",
        )
    dtype = vector(dst).dtype
    transfer(ops.LOAD, dst, src, patterns.unaligned(dtype, dtype.lanes, "VLDUS"), stream=ureg)
    tracing().advance(src, post_update)


def store_unalign(dst: Any, src: RegTensor, ureg: UnalignReg, count: int) -> None:
    """Stores the first `count` lanes at any element of `dst`, and moves `dst` past them."""
    dtype = vector(src).dtype
    if whole(count, "count", dtype.lanes):
        transfer(ops.STORE, src, dst, patterns.unaligned(dtype, count, "VSTUS"), stream=ureg)
        pointer = tracing().pointer(dst)
        tracing().advance(dst, count * 8 * dtype.sizeof() // pointer.dtype.bits)


def store_unalign_post(dst: Any, ureg: UnalignReg, post_update: int = 0) -> None:
    """Writes out the tail that a stream of unaligned stores still holds."""
    tracing().step(
        ops.FLUSH_STREAM, [], [], at=dst, stream=of_type(ureg, UnalignReg, "ureg").number
    )
    tracing().advance(dst, post_update)


def load(dst: RegTensor, src: Any) -> None:
    """One unaligned load, with its priming."""
    ureg = UnalignReg()
    load_unalign_pre(ureg, src)
    load_unalign(dst, ureg, src)


def store(dst: Any, src: RegTensor, count: int | None = None) -> None:
    """One unaligned store of the first `count` lanes (by default all), with its flush."""
    ureg, cursor = UnalignReg(), tracing().pointer(dst)[0]
    store_unalign(cursor, src, ureg, vector(src).dtype.lanes if count is None else count)
    store_unalign_post(cursor, ureg)


def _index_for(call: str, data: RegTensor, index: RegTensor) -> Any:
    allowed = (t.uint16, t.uint32) if data.dtype.bits <= 16 else (t.uint32, t.uint64)
    require_dtype(
        f"{call} index of {data.dtype}", vector(index).dtype, allowed[: 1 + (data.dtype.bits != 32)]
    )
    return vector(index)


def gather(dst: RegTensor, src: Any, index: RegTensor, mask: MaskReg | None = None) -> None:
    """dst[i] = src[index[i]], from a tensor or from another register. Indices count elements.

    From a tensor, data narrower than its index lands in the low part of each index lane.
    """
    if isinstance(src, RegTensor):
        require_dtype(
            f"gather index of {src.dtype}",
            vector(index).dtype,
            (t.as_dtype(t.unsigned(src.dtype.sizeof())),),
        )
        return tracing().step(ops.PICK_LANES, [vector(dst)], [vector(src), vector(index)])
    data = dst.reinterpret_cast(tracing().pointer(src).dtype)
    return tracing().step(
        ops.GATHER, [vector(data)], [_index_for("gather", data, index)], predicate(mask), at=src
    )


def scatter(dst: Any, src: RegTensor, index: RegTensor, mask: MaskReg) -> None:
    """dst[index[i]] = src[i] for the active lanes. Of equal indices, the last lane wins here."""
    tracing().step(
        ops.SCATTER, [], [vector(src), _index_for("scatter", src, index)], predicate(mask), at=dst
    )


def _special_register(op: Op, register: RegTensor) -> None:
    slot = tracing().special_slot
    transfer(op, register, Pointer(slot, slot, t.uint32), patterns.unaligned(t.uint32, 1, None))


def clear_spr() -> None:
    """Sets the AR register, the cursor of store_squeezed, to 0."""
    zero = RegTensor(t.uint32)
    tracing().step(ops.DUPLICATE, [vector(zero)], [tracing().scalar(0, t.uint32)])
    _special_register(ops.STORE, zero)


def store_squeezed(dst: Any, src: RegTensor, mask: MaskReg) -> None:
    """Appends the active lanes to `dst` at the byte offset in AR, and moves AR on (asc.get_spr).

    This is AscendC's Squeeze with STORE_REG, and the StoreUnAlign that follows it.
    """
    dtype, tracer = vector(src).dtype, tracing()
    require_dtype("store_squeezed", dtype, tuple(x for x in ops.ANY if x.bits in (16, 32)))
    front, used, counted = RegTensor(dtype), RegTensor(t.uint32), MaskReg()
    index = RegTensor(t.uint16 if dtype.bits == 16 else t.uint32)
    tracer.step(ops.SQUEEZE, [vector(front)], [vector(src), predicate(mask)], predicate(mask))
    _special_register(ops.LOAD, used)
    results = [vector(index), predicate(counted), vector(used)]
    tracer.step(ops.APPEND_INDEX, results, [vector(used), predicate(mask)], None, dtype)
    _special_register(ops.STORE, used)
    tracer.step(
        ops.SCATTER, [], [vector(front), vector(index)], predicate(counted), "append", at=dst
    )


def local_mem_bar(src: MemType, dst: MemType) -> None:
    """Later UB accesses of kind `dst` wait for the earlier ones of kind `src`."""
    kinds = of_type(src, MemType, "src").value, of_type(dst, MemType, "dst").value
    tracing().step(ops.BARRIER, [], [], None, kinds)
