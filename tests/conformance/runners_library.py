"""Runs the worked examples of the high-level library, but for sorting."""

import re

import numpy as np

from ascendsim import asc
from ascendsim.asc import adv
from harness import in_ub

ALGORITHMS = {"tanh": adv.TanhAlgo, "erf": adv.ErfAlgo, "power": adv.PowerAlgo}
LANEWISE = "Sigmoid Silu Swish Gelu FasterGelu Tanh Log Log2 Log10 Sign Floor Fma Erf Sin Cos Asin"
REDUCTIONS = "Sum Max Min Mean Prod Any All"


def name_of(example):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", example.api.removeprefix("Adv.")).lower()


def run(example, body, outputs, types=None):
    """Calls body(outputs..., inputs by name). Statistics are float32 unless the record says not."""
    stated = example.record["dtype"] if isinstance(example.record["dtype"], dict) else {}

    def dtype(name):
        return example.dtype(name) if name in stated else (types or {}).get(name, example.dtype())

    names = [*outputs, *example.inputs]
    room = example.room + int(np.prod(example.args.get("dst_shape", 0)))
    arrays = [example.fresh(name, dtype(name), room) for name in outputs]
    arrays += [example.padded(name, dtype(name)) for name in example.inputs]

    def with_names(*tensors):
        inputs = dict(zip(example.inputs, tensors[len(outputs) :], strict=True))
        body(*tensors[: len(outputs)], **inputs)

    results = in_ub(with_names, *arrays, dtypes=[dtype(name) for name in names])
    return dict(zip(outputs, results, strict=False))


def lanewise(example):
    name = name_of(example)
    options = {key.removesuffix("_scalar"): value for key, value in example.args.items()}
    options["count"] = example.count
    if "algo" in options:
        options["algo"] = ALGORITHMS[name][options["algo"]]
    return run(example, lambda dst, **src: getattr(adv, name)(dst, **src, **options), ["dst"])


def reduction(example):
    options = example.args | {"pattern": adv.ReducePattern[example.args["pattern"]]}
    function = getattr(adv, name_of(example))
    return run(example, lambda dst, src: function(dst, src, **options), ["dst"])


def broadcast(example):
    return run(example, lambda dst, src: adv.broadcast(dst, src, **example.args), ["dst"])


def shape_of(example):
    return [example.args[key] for key in ("rows", "length", "pitch")]


def softmax(example):
    rows, length, pitch = shape_of(example)

    def body(dst, sums, maxima, src):
        src.set_shape_info(asc.ShapeInfo([rows, pitch], [rows, length]))
        adv.softmax(dst, sums, maxima, src, adv.SoftmaxTiling(src_m=rows, src_k=pitch))

    return run(example, body, ["dst", "sum", "max"])


def rmsnorm(example):
    rows, length, pitch = shape_of(example)
    tiling = adv.RmsNormTiling(
        b_length=1,
        s_length=rows,
        h_length=pitch,
        original_h_length=length,
        reciprocal_of_h_length=1 / length,
    )

    def body(dst, src, gamma):
        adv.rmsnorm(dst, src, gamma, example.args["epsilon"], tiling)

    return run(example, body, ["dst"])


STATISTICS = dict.fromkeys(("mean", "variance", "rstd"), asc.float32)


def layer_norm(example):
    para = adv.LayerNormPara(*shape_of(example))
    is_output_rstd = example.args.get("is_output_rstd", "variance" not in example.expected)

    def body(dst, mean, third, src, gamma=None, beta=None):
        epsilon = example.args["epsilon"]
        adv.layer_norm(dst, mean, third, src, gamma, beta, epsilon, para, is_output_rstd)

    outputs = run(example, body, ["dst", "mean", "rstd"], STATISTICS)
    return outputs | {"variance": outputs["rstd"]}


def normalize(example):
    para = adv.NormalizePara(*shape_of(example))

    def body(dst, rstd, src, mean, variance, gamma=None, beta=None):
        adv.normalize(dst, rstd, mean, variance, src, gamma, beta, example.args["epsilon"], para)

    return run(example, body, ["dst", "rstd"], STATISTICS)


def record_and_options(example, kind):
    fields = {key: value for key, value in example.args.items() if key in kind._fields}
    options = {key: value for key, value in example.args.items() if key not in fields}
    return kind(**fields), options


def welford_update(example):
    para, options = record_and_options(example, adv.WelfordUpdateParam)

    def body(new_mean, new_variance, src, mean, variance):
        adv.welford_update(new_mean, new_variance, mean, variance, src, para, **options)

    return run(example, body, ["mean", "variance"], STATISTICS)


def welford_finalize(example):
    para, options = record_and_options(example, adv.WelfordFinalizePara)

    def body(new_mean, new_variance, mean, variance, counts=None):
        adv.welford_finalize(new_mean, new_variance, mean, variance, para, counts, **options)

    return run(example, body, ["mean", "variance"], {"counts": asc.int32})


def quant(example):
    def body(dst, src, **factors):
        for name, tensor in factors.items():
            tensor.set_size(len(example.inputs[name]))
        adv.quant(dst, src, **factors, **(example.args | {"count": example.count}))

    return run(example, body, ["dst"])


def dequant(example):
    params, options = record_and_options(example, adv.DequantParams)

    def body(dst, src, **scale):
        adv.dequant(dst, src, **scale, **options, params=params)

    return run(example, body, ["dst"])


RUNNERS = {
    **{f"Adv.{name}": lanewise for name in (*LANEWISE.split(), "Acos", "Power")},
    **{f"Adv.Reduce{name}": reduction for name in REDUCTIONS.split()},
    "Adv.Broadcast": broadcast,
    "Adv.SoftMax": softmax,
    "Adv.RmsNorm": rmsnorm,
    "Adv.LayerNorm": layer_norm,
    "Adv.Normalize": normalize,
    "Adv.WelfordUpdate": welford_update,
    "Adv.WelfordFinalize": welford_finalize,
    "Adv.AscendQuant": quant,
    "Adv.AscendDequant": dequant,
}
