"""Loads and stores between registers and UB."""

from enum import Enum

from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.reg.inductions import Advance
from ascendsim.asc.reg.registers import MaskReg, RegTensor, UnalignReg, either, predicate, vector
from ascendsim.asc.reg.tracer import Tensor, tracing
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector import ops, patterns
from ascendsim_isa.vector.patterns import LoadDist, MaskDist, StoreDist, Transfer
from ascendsim_isa.vector.program import Op, Register
from ascendsim_isa.vector.rules import ANY, of_width

Registers = RegTensor | MaskReg | tuple[RegTensor, RegTensor]
Dist = LoadDist | StoreDist | MaskDist


class MemType(Enum, metaclass=Listing):
    """The accesses on one side of a local_mem_bar. The values say which are stores."""

    VEC_LOAD = (False,)
    VEC_STORE = (True,)
    VEC_ALL = (False, True)


_BARRIERS = (
    (MemType.VEC_STORE, MemType.VEC_LOAD),
    (MemType.VEC_LOAD, MemType.VEC_STORE),
    (MemType.VEC_STORE, MemType.VEC_STORE),
    (MemType.VEC_ALL, MemType.VEC_ALL),
)
_MASK_LOADS = (MaskDist.NORM, MaskDist.US, MaskDist.DS)
_MASK_STORES = (MaskDist.NORM, MaskDist.PACK)


def _listed(registers: Registers) -> list[Register]:
    if isinstance(registers, tuple | list):
        return [either(register) for register in registers]
    return [either(registers)]


def transfer(
    op: Op,
    registers: Registers,
    at: Tensor,
    how: Transfer,
    mask: MaskReg | None = None,
    stream: UnalignReg | None = None,
    moved_pointer: int | None = None,
) -> None:
    listed = _listed(registers)
    if len(listed) != len(how.patterns):
        raise KernelError(
            "argument",
            f"this {op.name} takes {len(how.patterns)} registers, given as a tuple if two",
        )
    gate = predicate(mask) if any(pattern.gate for pattern in how.patterns) else None
    number = None if stream is None else of_type(stream, UnalignReg, "ureg").number
    if op is ops.LOAD:
        tracing().step(op, listed, [], gate, how, at=at, stream=number, moved_pointer=moved_pointer)
    else:
        tracing().step(op, [], listed, gate, how, at=at, stream=number, moved_pointer=moved_pointer)


def require_no_conversion(name: str, register: t.DataType, tensor: t.DataType) -> None:
    if register is not tensor:
        raise KernelError(
            "argument",
            f"a {name} does not convert: the tensor is {tensor}, the register {register}",
            fix="use reg.cast with an UNPACK load or a PACK store, or reinterpret_cast one side.",
        )


def _mask_transfer(op: Op, dist: Dist, block_stride: int | None) -> Transfer:
    store = op is ops.STORE
    if dist in (LoadDist.NORM, StoreDist.NORM):
        dist = MaskDist.NORM
    dist = of_type(dist, MaskDist, "dist")
    if dist not in (_MASK_STORES if store else _MASK_LOADS):
        raise KernelError("argument", f"a mask {op.name} has no {dist.name} form")
    if block_stride is not None:
        raise KernelError("argument", f"a mask {op.name} takes no block_stride")
    return patterns.mask_distribution(dist, store=store)


def _vector_transfer(
    op: Op, register: t.DataType, tensor: t.DataType, dist: Dist, block_stride: int | None
) -> Transfer:
    store = op is ops.STORE
    if store:
        how = patterns.aligned_store(of_type(dist, StoreDist, "dist"), register)
    else:
        how = patterns.aligned_load(of_type(dist, LoadDist, "dist"), register)
    plain = dist in (LoadDist.NORM, StoreDist.NORM)
    if plain:
        require_no_conversion(op.name, register, tensor)
    if block_stride is None:
        return how
    if not plain:
        raise KernelError(
            "argument",
            f"a {op.name} with a block_stride has no {dist.name} form",
            rule="DATA_BLOCK_COPY moves whole blocks as they are.",
        )
    stride = whole(block_stride, "block_stride", UINT16_MAX)
    return patterns.block_strided(register, stride, store=store, by_blocks=True)


def _aligned(
    op: Op,
    registers: Registers,
    at: Tensor,
    mask: MaskReg | None,
    dist: Dist,
    offset: int,
    post_update: int,
    block_stride: int | None,
) -> None:
    listed = _listed(registers)
    whole(len(listed), f"the number of registers of a {op.name}", 2, 1)
    require_same_dtype(f"a {op.name}", (register.dtype for register in listed))
    if op is ops.LOAD and len(set(listed)) < len(listed):
        raise KernelError("argument", "the two registers that a load fills must differ")
    dtype = listed[0].dtype
    pointer = tracing().pointer(at)
    if mask is not None:
        of_type(mask, MaskReg, "mask")
    if dtype is t.MASK:
        how = _mask_transfer(op, dist, block_stride)
    else:
        how = _vector_transfer(op, dtype, pointer.dtype, dist, block_stride)

    steps = whole(post_update, "post_update", low=-(1 << 31))
    if dtype is t.MASK:
        distance_bytes = steps
    elif block_stride is not None:
        distance_bytes = steps * t.BLOCK_BYTES
    else:
        distance_bytes = pointer.in_bytes(steps)
    moved_pointer = pointer.variable if distance_bytes else None
    transfer(op, registers, pointer[offset], how, mask, moved_pointer=moved_pointer)
    if distance_bytes:
        tracing().add(Advance(pointer.variable, distance_bytes))


def load_align(
    dst: Registers,
    src: Tensor,
    dist: LoadDist | MaskDist = LoadDist.NORM,
    *,
    offset: int = 0,
    post_update: int = 0,
    block_stride: int | None = None,
    mask: MaskReg | None = None,
) -> None:
    """Loads a register from element `offset` of `src`, then moves `src` on by `post_update`.

    DINTLV fills a pair. With `block_stride`, the eight blocks start that many blocks apart, and
    those in which `mask` has no active lane read as zero. Lanes past the end of the tensor may be
    loaded, but not used. As in AscendC, `post_update` counts elements; but bytes for a mask
    register, and 32-byte blocks with `block_stride`.
    """
    if mask is not None and block_stride is None:
        raise KernelError(
            "argument",
            "a load without a block_stride takes no mask: it reads every lane",
            fix="give the mask to the instructions that use the value.",
        )
    _aligned(ops.LOAD, dst, src, mask, dist, offset, post_update, block_stride)


def store_align(
    dst: Tensor,
    src: Registers,
    mask: MaskReg | None = None,
    dist: StoreDist | MaskDist = StoreDist.NORM,
    *,
    offset: int = 0,
    post_update: int = 0,
    block_stride: int | None = None,
) -> None:
    """Stores the active lanes. FIRST_ELEMENT, INTLV (a pair) and mask stores ignore the mask.

    `post_update` has the units that it has in load_align.
    """
    _aligned(ops.STORE, src, dst, mask, dist, offset, post_update, block_stride)


def load_unalign_pre(ureg: UnalignReg, src: Tensor) -> None:
    """Primes a stream of unaligned loads."""
    of_type(ureg, UnalignReg, "ureg")
    tracing().step(ops.PRIME_STREAM, [], [], at=src, stream=ureg.number)
    ureg.primed = True


def load_unalign(dst: RegTensor, ureg: UnalignReg, src: Tensor, post_update: int = 0) -> None:
    """Loads a register from any element of `src`, then moves `src` on by `post_update`.

    The next load of the stream starts there, or else one register on. Any other place needs a new
    load_unalign_pre.
    """
    if not of_type(ureg, UnalignReg, "ureg").primed:
        raise KernelError(
            "undefined",
            "this unaligned stream is not primed",
            fix="call reg.load_unalign_pre first.",
        )
    dtype = vector(dst).dtype
    pointer = tracing().pointer(src)
    stream_bytes = pointer.in_bytes(whole(post_update, "post_update", low=-(1 << 31)))
    if not 0 < stream_bytes <= t.REGISTER_BYTES:
        stream_bytes = t.REGISTER_BYTES  # The stream can hold only a block that this load reads.
    how = patterns.unaligned(dtype, dtype.lanes, "VLDUS", stream_bytes)
    transfer(ops.LOAD, dst, src, how, stream=ureg)
    tracing().advance(src, post_update)


def store_unalign(dst: Tensor, src: RegTensor, ureg: UnalignReg, count: int) -> None:
    """Stores the first `count` lanes at any element of `dst`, and moves `dst` past them.

    The next store of the stream starts there. Before any other place, call store_unalign_post.
    """
    dtype = vector(src).dtype
    if whole(count, "count", dtype.lanes):
        transfer(ops.STORE, src, dst, patterns.unaligned(dtype, count, "VSTUS"), stream=ureg)
        pointer = tracing().pointer(dst)
        tracing().advance(dst, count * 8 * dtype.sizeof() // pointer.dtype.bits)


def store_unalign_post(dst: Tensor, ureg: UnalignReg, post_update: int = 0) -> None:
    """Writes out the tail that a stream of unaligned stores still holds."""
    of_type(ureg, UnalignReg, "ureg")
    tracing().step(ops.FLUSH_STREAM, [], [], at=dst, stream=ureg.number)
    tracing().advance(dst, post_update)


def load(dst: RegTensor, src: Tensor) -> None:
    """One unaligned load, with its priming."""
    ureg = UnalignReg()
    load_unalign_pre(ureg, src)
    load_unalign(dst, ureg, src)


def store(dst: Tensor, src: RegTensor, count: int | None = None) -> None:
    """One unaligned store of the first `count` lanes (by default all), with its flush."""
    ureg = UnalignReg()
    cursor = tracing().pointer(dst)[0]  # A copy, so that the caller's pointer does not move.
    store_unalign(cursor, src, ureg, vector(src).dtype.lanes if count is None else count)
    store_unalign_post(cursor, ureg)


def _index_for(call: str, data: RegTensor, index: RegTensor) -> Register:
    allowed: tuple[t.DataType, ...] = (t.uint32,)
    if data.dtype.bits <= 16:
        allowed = (t.uint16, t.uint32)
    elif data.dtype.bits == 64:
        allowed = (t.uint32, t.uint64)
    require_dtype(f"{call} index of {data.dtype}", vector(index).dtype, allowed)
    return vector(index)


def gather(
    dst: RegTensor, src: Tensor | RegTensor, index: RegTensor, mask: MaskReg | None = None
) -> None:
    """dst[i] = src[index[i]], from a tensor or from another register. Indices count elements.

    From a tensor, data narrower than its index lands in the low part of each index lane.
    """
    if isinstance(src, RegTensor):
        if mask is not None:
            raise KernelError(
                "argument",
                "a gather from a register takes no mask: it fills every lane",
                fix="gather without the mask, then keep the lanes that you want with reg.select.",
            )
        require_dtype(
            f"gather index of {src.dtype}",
            vector(index).dtype,
            (t.unsigned_like(src.dtype),),
        )
        tracing().step(ops.PICK_LANES, [vector(dst)], [vector(src), vector(index)])
        return
    stored = tracing().pointer(src).dtype
    if vector(dst).dtype.bits not in (stored.bits, max(stored.bits, vector(index).dtype.bits)):
        require_no_conversion("gather", dst.dtype, stored)
    data = dst.reinterpret_cast(stored)
    tracing().step(
        ops.GATHER, [vector(data)], [_index_for("gather", data, index)], predicate(mask), at=src
    )


def scatter(dst: Tensor, src: RegTensor, index: RegTensor, mask: MaskReg) -> None:
    """dst[index[i]] = src[i] for the active lanes. Indices count elements.

    An element to which several lanes give different values is undefined.
    """
    stored = tracing().pointer(dst).dtype
    if vector(src).dtype.bits != stored.bits:
        require_no_conversion("scatter", src.dtype, stored)
    tracing().step(
        ops.SCATTER, [], [vector(src), _index_for("scatter", src, index)], predicate(mask), at=dst
    )


def _special_register(op: Op, register: RegTensor) -> None:
    transfer(op, register, tracing().special_pointer(), patterns.unaligned(t.uint32, 1, None))


def clear_spr() -> None:
    """Sets the AR register, the cursor of store_squeezed, to 0."""
    zero = RegTensor(t.uint32)
    tracing().step(ops.DUPLICATE, [vector(zero)], [tracing().scalar(0, t.uint32)])
    _special_register(ops.STORE, zero)


def store_squeezed(dst: Tensor, src: RegTensor, mask: MaskReg) -> None:
    """Appends the active lanes to `dst` at the byte offset in AR, and moves AR on (asc.get_spr).

    This is AscendC's Squeeze with STORE_REG, and the StoreUnAlign that follows it.
    """
    tracer = tracing()
    dtype = vector(src).dtype
    require_dtype("store_squeezed", dtype, of_width(ANY, 8, 16, 32))
    front = RegTensor(dtype)
    tracer.step(ops.SQUEEZE, [vector(front)], [vector(src), predicate(mask)], predicate(mask))

    before = RegTensor(t.uint32)
    after = RegTensor(t.uint32)
    index = RegTensor(t.unsigned_like(dtype))
    counted = MaskReg()
    _special_register(ops.LOAD, before)
    results = [vector(index), predicate(counted), vector(after)]
    tracer.step(ops.APPEND_INDEX, results, [vector(before), predicate(mask)], None, dtype)
    _special_register(ops.STORE, after)
    if dtype.bits > 8:
        sources = [vector(front), vector(index)]
        tracer.step(ops.SCATTER, [], sources, predicate(counted), ops.ScatterMode.APPEND, at=dst)
        return
    # An index of 8 bits would not reach far enough, so the bytes go in two halves.
    for half, mode in enumerate((ops.ScatterMode.APPEND, ops.ScatterMode.APPEND_REST)):
        spread = [vector(RegTensor(dtype)), vector(RegTensor(t.uint16)), predicate(MaskReg())]
        whole_register = [vector(front), vector(before), predicate(counted)]
        tracer.step(ops.SPREAD_APPENDED, spread, whole_register, None, half)
        tracer.step(ops.SCATTER, [], spread[:2], spread[2], mode, at=dst)


def use_as_scratch(*tensors: Tensor) -> None:
    """What this vector function stores in these tensors counts as undefined once it has ended.

    This only informs the checks. It takes no time, and AscendC has no such call.
    """
    tracer = tracing()
    for tensor in tensors:
        tracer.scratch_pointers.add(tracer.pointer(tensor).slot)


def local_mem_bar(src: MemType, dst: MemType) -> None:
    """Later UB accesses of kind `dst` wait for the earlier ones of kind `src`."""
    pair = of_type(src, MemType, "src"), of_type(dst, MemType, "dst")
    if pair not in _BARRIERS:
        raise KernelError(
            "argument",
            f"the 950 has no local_mem_bar from {src.name} to {dst.name}",
            rule=f"the pairs are {', '.join(f'{a.name} to {b.name}' for a, b in _BARRIERS)}.",
            fix="VEC_ALL to VEC_ALL orders everything.",
        )
    tracing().step(ops.BARRIER, [], [], None, (src.value, dst.value))
