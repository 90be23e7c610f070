"""The vector functions of flash_attn_lite.

The scores are transposed: a register holds one key's scores for 64 queries. So the top score and
the total of each query are found lane by lane, with no reduction across a register.
"""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import LANES, constant, load_float
from workloads.cube.attention.shared import HALF, SIDE, STRIP_PITCH

SCALE = SIDE**-0.5
LOWEST = -3.4028234663852886e38
BLOCK = 16  # Elements of bfloat16.
WAYS = 4  # Of the loops that are unrolled by hand.

Tensor = asc.LocalTensor


def _scaled_score(scores: Tensor, key: int, every: reg.MaskReg) -> reg.RegTensor:
    score = load_float(scores[key * HALF :], every)
    reg.muls(score, score, SCALE, every)
    return score


def _raise_top(
    top: reg.RegTensor, tops: Tensor, decays: Tensor, is_first: bool, every: reg.MaskReg
) -> reg.RegTensor:
    """Joins `top` with the earlier tiles', and returns the factor by which their sums decay."""
    if is_first:
        decay = constant(1.0)
    else:
        decay = load_float(tops, every)
        reg.max(top, top, decay, every)
        reg.sub(decay, decay, top, every)
        reg.exp(decay, decay, every)
    reg.store_align(decays, decay, every)
    reg.store_align(tops, top, every)
    return decay


def _add_total(
    total: reg.RegTensor, decay: reg.RegTensor, totals: Tensor, is_first: bool, every: reg.MaskReg
) -> None:
    if not is_first:
        earlier = load_float(totals, every)
        reg.mul(earlier, earlier, decay, every)
        reg.add(total, earlier, total, every)
    reg.store_align(totals, total, every)


def _store_in_strips(
    weights: Tensor, key: int, weight: reg.RegTensor, every: reg.MaskReg, lower_half: reg.MaskReg
) -> None:
    """One key's 64 weights are a row of each of four strips."""
    spaced = reg.RegTensor(asc.bfloat16)
    packed = reg.RegTensor(asc.uint16)
    reg.cast(spaced, weight, every, asc.RoundMode.CAST_RINT)
    reg.pack(packed, spaced.reinterpret_cast(asc.uint32))
    row = packed.reinterpret_cast(asc.bfloat16)
    reg.store_align(weights[key * BLOCK :], row, lower_half, block_stride=STRIP_PITCH)


@asc.vf
def softmax(scores: Tensor, tops: Tensor, totals: Tensor, decays: Tensor, is_first: bool) -> None:
    """Turns the scores into weights, in place."""
    every = reg.create_mask(asc.float32)
    top = constant(LOWEST)
    for key in asc.range(SIDE):
        score = _scaled_score(scores, key, every)
        reg.max(top, top, score, every)
    decay = _raise_top(top, tops, decays, is_first, every)

    total = constant(0.0)
    for key in asc.range(SIDE):
        weight = _scaled_score(scores, key, every)
        reg.exp_sub(weight, weight, top, every)
        reg.add(total, total, weight, every)
        reg.store_align(scores[key * HALF :], weight, every)
    _add_total(total, decay, totals, is_first, every)


@asc.vf
def pack_weights(weights: Tensor, source: Tensor) -> None:
    every = reg.create_mask(asc.float32)
    lower_half = reg.create_mask(asc.bfloat16, reg.MaskPattern.VL64)
    for key in asc.range(SIDE):
        weight = load_float(source[key * HALF :], every)
        _store_in_strips(weights, key, weight, every, lower_half)


@asc.vf
def softmax_and_pack(
    weights: Tensor, scores: Tensor, tops: Tensor, totals: Tensor, decays: Tensor, is_first: bool
) -> None:
    """Four keys a trip, each with a top and a total of its own, so that none waits for another."""
    every = reg.create_mask(asc.float32)
    lower_half = reg.create_mask(asc.bfloat16, reg.MaskPattern.VL64)
    highest = [constant(LOWEST) for _ in range(WAYS)]
    for trip in asc.range(SIDE // WAYS):
        for way in range(WAYS):
            score = _scaled_score(scores, trip * WAYS + way, every)
            reg.max(highest[way], highest[way], score, every)
    top = highest[0]
    reg.max(top, top, highest[1], every)
    reg.max(highest[2], highest[2], highest[3], every)
    reg.max(top, top, highest[2], every)
    decay = _raise_top(top, tops, decays, is_first, every)

    sums = [constant(0.0) for _ in range(WAYS)]
    for trip in asc.range(SIDE // WAYS):
        for way in range(WAYS):
            key = trip * WAYS + way
            weight = _scaled_score(scores, key, every)
            reg.exp_sub(weight, weight, top, every)
            reg.add(sums[way], sums[way], weight, every)
            _store_in_strips(weights, key, weight, every, lower_half)
    total = sums[0]
    reg.add(total, total, sums[1], every)
    reg.add(sums[2], sums[2], sums[3], every)
    reg.add(total, total, sums[2], every)
    _add_total(total, decay, totals, is_first, every)


@asc.vf
def decay_and_add(sums: Tensor, mixed: Tensor, decays: Tensor) -> None:
    every = reg.create_mask(asc.float32)
    for query in asc.range(HALF):
        decay = load_float(decays[query:], every, broadcast=True)
        for trip in asc.range(SIDE // LANES):
            at = query * SIDE + trip * LANES
            value = load_float(sums[at:], every)
            more = load_float(mixed[at:], every)
            reg.mul(value, decay, value, every)
            reg.add(value, value, more, every)
            reg.store_align(sums[at:], value, every)


@asc.vf
def decay_and_add_fused(sums: Tensor, mixed: Tensor, decays: Tensor, is_first: bool) -> None:
    """Two queries a trip, which are four registers."""
    every = reg.create_mask(asc.float32)
    for pair in asc.range(HALF // 2):
        places = [pair * 2 * SIDE + part * LANES for part in range(4)]
        results = [load_float(mixed[at:], every) for at in places]
        if not is_first:
            upper = load_float(decays[2 * pair :], every, broadcast=True)
            lower = load_float(decays[2 * pair + 1 :], every, broadcast=True)
            earlier = [load_float(sums[at:], every) for at in places]
            for part, decay in enumerate((upper, upper, lower, lower)):
                reg.mul_add_dst(results[part], earlier[part], decay, every)
        for at, result in zip(places, results, strict=True):
            reg.store_align(sums[at:], result, every)


@asc.vf
def normalise(output: Tensor, sums: Tensor, totals: Tensor) -> None:
    """A row's even and odd elements are cast apart, into the even and odd lanes of one register."""
    every = reg.create_mask(asc.float32)
    every_narrow = reg.create_mask(asc.bfloat16)
    even = reg.RegTensor(asc.float32)
    odd = reg.RegTensor(asc.float32)
    narrow_even = reg.RegTensor(asc.bfloat16)
    narrow_odd = reg.RegTensor(asc.bfloat16)
    row = reg.RegTensor(asc.uint16)
    for query in asc.range(HALF):
        total = load_float(totals[query:], every, broadcast=True)
        reg.load_align((even, odd), sums[query * SIDE :], reg.LoadDist.DINTLV_B32)
        reg.div(even, even, total, every)
        reg.div(odd, odd, total, every)
        reg.cast(narrow_even, even, every, asc.RoundMode.CAST_RINT, reg.RegLayout.ZERO)
        reg.cast(narrow_odd, odd, every, asc.RoundMode.CAST_RINT, reg.RegLayout.ONE)
        even_bits = narrow_even.reinterpret_cast(asc.uint16)
        odd_bits = narrow_odd.reinterpret_cast(asc.uint16)
        reg.bitwise_or(row, even_bits, odd_bits, every_narrow)
        reg.store_align(output[query * SIDE :], row.reinterpret_cast(asc.bfloat16), every_narrow)
