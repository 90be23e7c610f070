"""The vector functions whose cycles on the vendor's simulator VfSimulator has published.

Each is built here as an instruction listing (docs/accuracy.md), with its figure and source.
"""

from collections.abc import Iterator
from itertools import pairwise

from ascendsim.timing.vector.listing import Line, Listing, Place
from ascendsim.timing.vector.machine_code import MEMORY_BARRIER

_SUITE = "wang-chonghao/VfSimulator, regression_suite/cases/cost_model_regression_cases.json"
_NOTES = "tilesim/VfSimulator, docs/"


# These are written in full. All other mnemonics lack their first letter, V.
_MASK_MNEMONICS = ("PSET", "PLT", "PSTU")


def _operand(word: str) -> str | Place:
    if not word.startswith("$"):
        return word
    place, _, step = word[1:].partition("+")
    name, _, at = place.partition("@")
    return {"ub": name, "at": int(at or 0), "step": int(step or 0)}


def code(text: str, dtype: str = "f32") -> list[Line]:
    """Reads "MUL b a a; STS $y+256 b m0". The first operand is written; $name@at+step is in UB."""
    lines = []
    for line in text.split(";"):
        op, dst, *srcs = line.split()
        mnemonic = op if op in _MASK_MNEMONICS else f"V{op}"
        lines.append((mnemonic, dtype, [_operand(dst)], [_operand(src) for src in srcs]))
    return lines


def loop(trips: int, body: Listing, unroll: int = 1) -> Listing:
    return [{"trips": trips, "unroll": unroll, "body": body}]


def barrier(kind: str) -> Listing:
    return [(MEMORY_BARRIER, kind, [], [])]


def streamed(body: str, source: str = "a", target: str = "b") -> Listing:
    """Loads x, runs the body, and stores its last result."""
    _, _, (result,), _ = code(body)[-1]
    return code(f"LDS x ${source}+256; {body}; STS ${target}+256 {result}")


def chain(op: str, length: int, *buffers: str) -> Listing:
    return streamed("; ".join([f"{op} x x"] * length), *buffers)


GELU_POLY = streamed(
    "MULS half x; MULS t x; MINS t t; MAXS t t; MUL tt t t; MULS p tt; "
    + "ADDS p p; MUL p p tt; " * 4
    + "ADDS p p; MUL p p t; ADDS q tt; "
    + "MUL q q tt; ADDS q q; " * 4
    + "DIV q p q; ADDS q q; MUL y q half"
)
GELU = streamed(
    "ABS a x; MULS b a; MULS c x; EXP d c; MUL e x d; SUB f x a; MUL g f e; EXP h b; ADDS h h; "
    "DIV y g h"
)
SILU = streamed("MULS a x; EXP b a; ADDS b b; MULS c x; ADDS c c; DIV d c b; MUL y x d")
FAN_OUT = streamed("ADDS a x; ADDS b x; ADDS c x; ADDS d x; ADD e a b; ADD f c d; ADD y e f")
MASK = code("PSET m0")


def softmax(ways: int, fused_exp: bool, convert: str) -> Listing:
    def each(text: str, count: int = ways, dtype: str = "f32") -> Listing:
        lines = []
        for k in range(count):
            filled_in = text.format(k=k, at=256 * k, next=1024 + 256 * k, block=32 * k)
            lines += code(filled_in, dtype)
        return lines

    maxima = each("LDS top{k} $x@{at}", 4)
    maxima += loop(31, each("LDS r $x@{next}+1024; MAX top{k} top{k} r m1", 4))
    maxima += code(
        "MAX top0 top0 top1 m1; MAX top2 top2 top3 m1; MAX top0 top0 top2 m1; STS $max top0 m1; "
        "MULS top0 top0 m1"
    )
    body = each(f"LDS x{{k}} $x@{{at}}+{256 * ways}") + each("MULS x{k} x{k} m1")
    if fused_exp:
        body += each("EXPDIF e{k} x{k} top0 m0")
    else:
        body += each("SUB d{k} x{k} top0 m2")
        body += each("EXP e{k} d{k} m2")
    body += each(convert + " h{k} e{k} m2", dtype="f32>f16") + each("PACK h{k} h{k}")
    for store in each(f"SSTB $y@{{block}}+{32 * ways} h{{k}} m3"):
        _, _, (place,), _ = store
        place["block_stride"] = 129
        body.append(store)
    body += each("ADD s{k} e{k} s{k} m0")
    totals = {
        1: "",
        2: "ADD s0 s0 s1 m0; ",
        4: "ADD s0 s0 s1 m0; ADD s2 s2 s3 m0; ADD s0 s0 s2 m0; ",
    }[ways]
    return (
        each("PSET m{k}", 4)
        + maxima
        + each("DUPS s{k} m0")
        + loop(128 // ways, body)
        + code(f"{totals}STS $sum s0 m0")
    )


def barriers(count: int) -> Listing:
    stores = code("; ".join(f"STS $t@{256 * k} x m0" for k in range(8)))
    total = code(
        "LDS s $t; "
        + "".join(f"LDS v $t@{256 * k}; ADD s s v m0; " for k in range(1, 8))
        + "STS $y s m0"
    )
    return (
        MASK
        + code("LDS x $a")
        + barrier("load_store") * count
        + stores
        + barrier("store_load") * count
        + total
    )


def short_loops() -> Listing:
    hops = ["a", *(f"t{k % 2}" for k in range(127)), "b"]
    listing: Listing = []
    for source, target in pairwise(hops):
        if listing:
            listing += barrier("store_load")
        listing += loop(128, chain("ADDS", 4, source, target))
    return listing


def mask_stores(trips: int) -> Listing:
    (store,) = code("PSTU $y+8 m0")
    _, _, dsts, _ = store
    dsts.append("u0")
    return MASK + loop(trips, [store]) + code(f"STAS $y@{8 * trips} u0")


def _rows() -> Iterator[tuple[str, str, int, Listing, str]]:
    for trips, unroll, cycles in ((16, 1, 446), (96, 1, 2245), (96, 2, 2021), (96, 8, 1718)):
        yield (
            "gelu_poly",
            f"gelu_poly_i{trips}_u{unroll}",
            cycles,
            loop(trips, GELU_POLY, unroll),
            _SUITE,
        )
    yield "gelu", "gelu_i16_u1", 187, loop(16, GELU), _SUITE
    for trips, cycles in ((16, 160), (64, 386), (96, 538)):
        yield "silu", f"silu_i{trips}_u1", cycles, loop(trips, SILU), _SUITE
    yield "register_probe", "probe_src_fanout", 285, loop(64, FAN_OUT), _SUITE
    yield (
        "register_probe",
        "probe_store_capture_reuse",
        319,
        loop(64, chain("ADDS", 4) + chain("ADDS", 4, "c", "d")),
        _SUITE,
    )
    yield "long_chain", "vadds_longchain_i16_1x512", 21823, loop(16, chain("ADDS", 512)), _SUITE
    yield "long_chain", "vexp_longchain_i16_1x512", 95492, loop(16, chain("EXP", 512)), _SUITE
    yield "long_chain", "vadds_longchain_i128_128x4", 36641, short_loops(), _SUITE
    for name, fused, convert, figures in (
        ("expdif_mulcvt", True, "MULSCVT", {1: 713, 2: 609, 4: 594}),
        ("expdif_vcvt", True, "CVT", {2: 622}),
        ("sub_exp_vcvt", False, "CVT", {1: 686, 2: 681, 4: 682}),
    ):
        for ways, cycles in figures.items():
            yield (
                "softmax",
                f"softmax_{name}_u{ways}",
                cycles,
                softmax(ways, fused, convert),
                f"{_NOTES}validation/sub_exu_timing_20261109.md",
            )
    for name, count, cycles in (("single", 1, 110), ("clustered8", 8, 336)):
        yield (
            "barrier",
            f"barrier_{name}",
            cycles,
            barriers(count),
            f"{_NOTES}validation/membar_timing_summary.json",
        )
    add = code("LDS a $a+256; LDS b $b+256; ADD y a b m0; STS $y+256 y m0")
    memory = "lsu_instruction_benchmark_20260924.md"
    pair = [("VLDSX2", "f32", ["a", "b"], [{"ub": "a"}]), *code("STS $y a m0; STS $y@256 b m0")]
    for name, cycles, listing, page in (
        ("add_once", 53, MASK + add, "pset_vadd_i16_timing_probe.md"),
        ("add_i16", 72, MASK + loop(16, add), "pset_vadd_i16_timing_probe.md"),
        ("fill_once", 49, MASK + code("DUPS v m0; STS $y v m0"), "pset_forwarding_probe.md"),
        ("deinterleave_once", 51, MASK + pair, memory),
        (
            "unaligned_load_i3",
            55,
            MASK + code("LDAS u0 $a@4") + loop(3, code("LDUS v $a@4+256 u0; STS $y+256 v m0")),
            memory,
        ),
        (
            "unpack_pack_once",
            50,
            code("PLT m0; LDS v $a@128; STS $y v m0", "f16"),
            "plt_packed_memory_support.md",
        ),
        ("mask_store_i1", 48, mask_stores(1), memory),
        ("mask_store_i5", 52, mask_stores(5), memory),
    ):
        yield "short", name, cycles, listing, _NOTES + page


CASES = [
    dict(zip(("family", "id", "reference_cycles", "program", "source"), row, strict=True))
    for row in _rows()
]
