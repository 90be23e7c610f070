"""transpose: of a square of 16 by 16 elements, or between the layouts NCHW and NHWC."""

from enum import IntEnum

from ascendsim.asc import reg
from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.calls.places import place, timed_as, vector_pipe
from ascendsim.asc.params import Record
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.grids import Grid
from ascendsim_isa.rearranging.transposes import BLOCKS, AxisSwap
from ascendsim_isa.rearranging.work import Cost, Place, overlap_error, require_apart
from ascendsim_isa.source import Site, here
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector.rules import ANY, of_width

MNEMONIC = "VNCHWCONV"
_SQUARE_TYPES = (t.int16, t.uint16, t.float16)
UP_TO_A_WORD = of_width(ANY, 8, 16, 32)
_LONGEST_AXIS = 4095


class TransposeType(IntEnum, metaclass=Listing):
    """What transpose does. The basic call has 10 to 12; TRANSPOSE_TYPE_NONE does nothing."""

    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class TransposeParamsExt(Record):
    """The four axes of a transpose, in elements."""

    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transposes 16 x 16 elements of 16 bits; or with params, between NCHW and NHWC.

    The latter is slow. Its buffer takes (C + 2) * 512 bytes towards NHWC and (2 * C + 1) * 512
    towards NCHW, and twice that for 8-bit data.
    """
    core = current()
    operands = (here(), place("dst", dst), place("src", src))
    key: tuple[object, ...] = (_square, *operands)
    if shared_tmp_buffer is not None or params is not None:
        given = of_type(params, TransposeParamsExt, "params")
        scratch = place("shared_tmp_buffer", of_type(shared_tmp_buffer, LocalTensor, "the buffer"))
        kind = given.transpose_type
        if kind is TransposeType.TRANSPOSE_TYPE_NONE:
            return
        if kind is TransposeType.TRANSPOSE_ND2ND_B16:
            whole(given.h_size, f"h_size of {kind.name}", BLOCKS, BLOCKS)
            whole(given.w_size, f"w_size of {kind.name}", BLOCKS, BLOCKS)
        else:
            sizes = given.n_size, given.c_size, given.h_size, given.w_size
            key = (_four_axes, *operands, scratch, kind, *sizes)
    core.issue_work(core.interned[key], ())


def _swapped_grids(dst: Place, src: Place, shape: tuple[int, int, int]) -> tuple[Grid, Grid]:
    """Matrices of src become their transposes in dst."""
    _, rows, columns = shape
    size = src.dtype.sizeof()
    matrix_bytes = rows * columns * size
    target = Grid(dst.address, shape, (matrix_bytes, size, rows * size), size)
    source = Grid(src.address, shape, (matrix_bytes, columns * size, size), size)
    return target, source


def _square(site: Site, dst: Place, src: Place) -> AxisSwap | None:
    pipe = vector_pipe("transpose", dst, src)
    if pipe is None:
        return None
    require_same_dtype("transpose", (dst.dtype, src.dtype))
    fix = "reinterpret other 16-bit types as uint16; for other widths, use trans_data_to_5hd."
    require_dtype("transpose of 16 x 16", src.dtype, _SQUARE_TYPES, fix=fix)
    target, source = _swapped_grids(dst, src, (1, BLOCKS, BLOCKS))
    read = src.touch("transpose", site, source.size_bytes, writes=False)
    written = dst.touch("transpose", site, source.size_bytes, writes=True)
    if dst.address != src.address and written.footprint.shared(read.footprint):
        rule = "dst may be the same as src, but may not overlap it in part."
        raise overlap_error("transpose", site, dst.buffer, rule)
    cost = Cost(MNEMONIC, instructions=1, beats=1)
    return AxisSwap(pipe, "transpose", site, None, (read,), (written,), (), cost, target, source)


def _copy_a_block(scratch: Pointer) -> None:
    block = reg.RegTensor(scratch.dtype)
    reg.load_align(block, scratch)
    reg.store_align(scratch, block, reg.update_mask(t.uint8, BLOCK_BYTES))


def _four_axes(
    site: Site, dst: Place, src: Place, scratch: Place, kind: TransposeType, *sizes: int
) -> AxisSwap | None:
    pipe = vector_pipe("transpose", dst, src, scratch)
    if pipe is None:
        return None
    if kind not in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        raise KernelError(
            "argument",
            f"the 950's transpose has no {kind.name}",
            rule="it has TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC and TRANSPOSE_NHWC2NCHW.",
        )
    require_same_dtype("transpose", (dst.dtype, src.dtype))
    require_dtype("transpose", src.dtype, UP_TO_A_WORD)
    images, channels, height, width = (whole(x, "a size of transpose", UINT16_MAX) for x in sizes)
    pixels = whole(height * width, "h_size * w_size", _LONGEST_AXIS)
    elements = images * whole(channels, "c_size", _LONGEST_AXIS) * pixels
    if not elements:
        return None
    size = src.dtype.sizeof()
    if pixels * size % BLOCK_BYTES:
        raise KernelError(
            "alignment",
            f"a plane of {height} x {width} {src.dtype} is no multiple of {BLOCK_BYTES} bytes",
            fix=f"pad h_size * w_size to a multiple of {BLOCK_BYTES // size}.",
        )
    if kind is TransposeType.TRANSPOSE_NCHW2NHWC:
        shape = images, channels, pixels
        squares = channels + 2
    else:
        shape = images, pixels, channels
        squares = 2 * channels + 1
    per_square = 2 * BLOCKS if size == 1 else BLOCKS
    read = src.touch("transpose", site, elements * size, writes=False)
    written = dst.touch("transpose", site, elements * size, writes=True)
    clobbered = scratch.touch("transpose", site, squares * per_square * BLOCK_BYTES, writes=True)
    require_apart("transpose", site, written, read, clobbered)
    require_apart("transpose", site, clobbered, read)

    # The library spreads each element over a block, copies the blocks one by one, and packs them.
    groups = elements // per_square
    copy = timed_as("transpose", pipe, site, _copy_a_block, (), scratch)
    cost = Cost(MNEMONIC, 2 * groups, 2 * groups, copy, elements + groups)
    target, source = _swapped_grids(dst, src, shape)
    return AxisSwap(
        pipe, "transpose", site, None, (read,), (written,), (clobbered,), cost, target, source
    )
