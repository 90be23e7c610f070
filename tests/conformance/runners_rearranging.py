"""Copy, the hidden mask, transposes, GatherMask, Interleave, Mull and the fused casts."""

from ascendsim import asc
from ascendsim.asc.missing import snake_case
from harness import scratch


def picked(args, *names):
    return {name: args[name] for name in names if name in args}


def words(mask):
    return [int(word, 16) for word in mask] if isinstance(mask, list) else mask


def set_hidden_mask(e):
    mode = asc.MaskMode[e.args.get("mask_mode", "NORMAL")]
    if mode is asc.MaskMode.COUNTER:
        asc.set_mask_count()
    elif "mask_mode" in e.args:
        asc.set_mask_norm()
    hidden = words(e.args.get("hidden_mask"))
    if isinstance(hidden, list):
        asc.set_vector_mask(hidden[1], hidden[0], dtype=e.dtype(), mode=mode)
    elif hidden is not None:
        asc.set_vector_mask(hidden, dtype=e.dtype(), mode=mode)


def extent(e, params_type):
    """The arguments after the tensors and the scalar, in the count or the mask/repeat form."""
    if "repeat_times" not in e.args:
        return [e.count]
    params = params_type(**picked(e.args, *params_type.__match_args__))
    return [words(e.args.get("mask", asc.MASK_PLACEHOLDER)), e.args["repeat_times"], params]


def masked(function_name, params_type):
    def runner(e):
        def body(*tensors):
            set_hidden_mask(e)
            scalars = picked(e.args, "scalar").values()
            operands = [*tensors, *scalars, *extent(e, params_type)]
            getattr(asc, function_name)(*operands, **picked(e.args, "is_set_mask"))

        return e.in_ub(body)

    return runner


def by_blocks(e):
    per_block = 32 // e.dtype().sizeof()
    fields = picked(e.args, *asc.TransDataTo5HDParams.__match_args__)

    def body(dst, src):
        targets = [dst[block * per_block] for block in e.args["dst_blocks"]]
        sources = [src[block * per_block] for block in e.args["src_blocks"]]
        asc.trans_data_to_5hd(targets, sources, asc.TransDataTo5HDParams(**fields))

    return e.in_ub(body)


def transpose(e):
    if "transpose_type" not in e.args:
        return e.in_ub(asc.transpose)
    kind = asc.TransposeType[f"TRANSPOSE_{e.args['transpose_type']}"]
    sizes = picked(e.args, "n_size", "c_size", "h_size", "w_size")
    params = asc.TransposeParamsExt(**sizes, transpose_type=kind)
    return e.in_ub(lambda dst, src: asc.transpose(dst, src, scratch(128 << 10), params))


def gather_mask(e):
    params = asc.GatherMaskParams(**picked(e.args, *asc.GatherMaskParams.__match_args__))
    counts = []

    def body(dst, src0, pattern=None):
        pattern = e.args.get("pattern", pattern)
        count = asc.gather_mask(dst, src0, pattern, e.args["reduce_mode"], e.args["mask"], params)
        counts.append(count)

    inputs = [name for name in ("src0", "pattern") if name in e.inputs]
    return e.in_ub(body, inputs=inputs) | {"count": counts}


def two_results(e):
    function = getattr(asc, snake_case(e.api))
    return e.in_ub(lambda *tensors: function(*tensors, e.count), ("dst0", "dst1"))


RUNNERS = {
    "Copy": masked("copy", asc.CopyRepeatParams),
    "Adds": masked("adds", asc.UnaryRepeatParams),
    "MulCast": masked("mul_cast", asc.BinaryRepeatParams),
    "AddReluCast": masked("add_relu_cast", asc.BinaryRepeatParams),
    "SubReluCast": masked("sub_relu_cast", asc.BinaryRepeatParams),
    "MulsCast": masked("muls_cast", None),
    "TransDataTo5HD": by_blocks,
    "Transpose": transpose,
    "GatherMask": gather_mask,
    "Interleave": two_results,
    "DeInterleave": two_results,
    "Mull": two_results,
}
