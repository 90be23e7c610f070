"""Sort32, MrgSort, Sort, and the library's Sort and TopK."""

from itertools import accumulate

import numpy as np

from ascendsim import asc
from harness import in_ub, scratch


def fields(records):
    """The scores and the indices of an array of records."""
    return {"score": records[:: 8 // records.itemsize], "index": records.view(np.uint32)[1::2]}


def sort32(e):
    arrays = e.fresh(elements=4 * e.room), e.padded("src0"), e.padded("src1", asc.uint32)
    return fields(in_ub(lambda *t: asc.sort32(*t, e.args["repeat_times"]), *arrays)[0])


def sort_records(e):
    runs = e.args["repeat_times"]

    def body(score, index, src0, src1):
        records, spare = (scratch(256 * runs, src0.dtype) for _ in range(2))
        joined = spare[0]
        asc.adv.concat(joined, src0, spare, 2 * runs)
        asc.sort(records, joined, src1, spare, runs, e.args["is_full_sort"])
        asc.adv.extract(score, index, records, runs)

    outputs = e.fresh(), e.fresh(dtype=asc.uint32)
    score, index, _, _ = in_ub(body, *outputs, e.padded("src0"), e.padded("src1", asc.uint32))
    return {"score": score, "index": index}


def merge(e):
    dtype = e.dtype()
    count = len(e.inputs["score"])
    source = np.zeros(asc.get_sort_len(e.room, dtype), dtype.storage)
    fields(source)["score"][:count] = e.array("score")
    fields(source)["index"][:count] = e.array("index", asc.uint32)
    info = asc.MrgSort4Info(**e.args)
    taken = []

    def body(dst, src):
        starts = list(accumulate(info.element_lengths, initial=0))[:4]
        lists = [src[asc.get_sort_offset(start, dtype)] for start in starts]
        asc.mrg_sort(dst, asc.MrgSortSrcList(dtype, *lists), info)
        if info.if_exhausted_suspension:
            taken.extend(asc.get_mrg_sort_result())

    return fields(in_ub(body, e.fresh(elements=source.size), source)[0]) | {"taken": taken}


def library_sort(e):
    config = asc.adv.SortConfig(asc.adv.SortType[e.args["type"]], e.args["is_descend"])
    index_type = e.dtype("src_index") if "src_index" in e.inputs else asc.uint32

    def body(dst, index, src, src_index=None):
        reuses = e.args.get("is_reuse_source", False)
        asc.adv.sort(dst, src, e.count, index, src_index, None, reuses, config)

    outputs = e.fresh(elements=4 * e.count + 256), e.fresh(dtype=index_type)
    inputs = [e.padded(name) for name in ("src", "src_index") if name in e.inputs]
    dst, index, *_ = in_ub(body, *outputs, *inputs)
    return {"dst": dst, "index": index}


def top_k(e):
    args = e.args
    info = asc.adv.TopKInfo(args["outter"], args["inner"], args["n"])
    mode = asc.adv.TopKMode[f"TOPK_{args['mode']}"]

    def body(dst, index, src, finish=None):
        asc.adv.top_k(dst, index, src, None, args["k"], info, args["is_largest"], finish, mode=mode)

    finish = [np.array(args["finish"], np.uint8)] if "finish" in args else []
    dst, index, *_ = in_ub(body, e.fresh(), e.fresh(dtype=asc.int32), e.padded("src"), *finish)
    return {"dst": dst, "index": index}


RUNNERS = {
    "Sort32": sort32,
    "SortRecords": sort_records,
    "MrgSort": merge,
    "Adv.Sort": library_sort,
    "Adv.TopK": top_k,
}
