"""Into and out of the 8-byte records that asc.sort works on."""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS, Call
from ascendsim.asc.adv.registers import registers

RUN = 32  # The scores that one repeat sorts.
MOST_RUNS = 255
RECORD_BYTES = 8
INDEX_BYTES = 4
INDEX_TYPES = (asc.uint32, asc.int32)


def concat(
    dst: asc.LocalTensor, src: asc.LocalTensor, tmp: asc.LocalTensor, repeat_time: int
) -> None:
    """Makes dst another name for src, since the 950 sorts scores as they are. Nothing moves."""
    call = Call("concat")
    dtype = call.dtype("src", src, FLOATS)
    call.dtype("dst", dst, (dtype,))
    call.of_type("tmp", tmp, asc.LocalTensor)
    call.whole("repeat_time", repeat_time)
    dst.set_addr_with_offset(src, 0)


@asc.vf
def _split(
    values: asc.LocalTensor, indices: asc.LocalTensor, records: asc.LocalTensor, count: int
) -> None:
    words = records.reinterpret_cast(asc.uint32)
    for at, mask in registers(count):
        score = reg.RegTensor(asc.uint32)
        index = reg.RegTensor(asc.uint32)
        reg.load_align((score, index), words[2 * at :], reg.LoadDist.DINTLV_B32)
        value = score.reinterpret_cast(values.dtype)
        value_mask = mask
        if values.dtype is asc.float16:  # Each score lies in the low half of its word.
            value_mask = reg.MaskReg()
            reg.pack(value_mask, mask)
            reg.squeeze(value, value, mask)
        reg.store_align(values[at:], value, value_mask)
        reg.store_align(indices[at:], index.reinterpret_cast(indices.dtype), mask)


def extract(
    dst_value: asc.LocalTensor, dst_index: asc.LocalTensor, src: asc.LocalTensor, repeat_time: int
) -> None:
    """Splits 32 * repeat_time records into their scores and their indices."""
    call = Call("extract")
    count = RUN * call.whole("repeat_time", repeat_time)
    dtype = call.dtype("src", src, FLOATS)
    call.tensor("src", src, FLOATS, asc.get_sort_len(count, dtype))
    call.tensor("dst_value", dst_value, (dtype,), count)
    call.tensor("dst_index", dst_index, INDEX_TYPES, count)
    call.apart("dst_value", "src", "dst_index")
    call.apart("dst_index", "src")
    _split(dst_value, dst_index, src, count)
