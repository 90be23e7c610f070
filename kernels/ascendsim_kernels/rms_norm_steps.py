"""RmsNormQuant in seven steps, from a naive kernel to a tuned one.

y = int8(x * rstd * gamma * scale + offset), with one scale and one offset. The steps are those of
the vendor's tutorial (hicann/cann-samples, Samples/2_Performance/rms_norm_quant_story), so their
times can be set beside the published ones. This is a teaching kernel, not RmsNormQuantV3: steps 0
to 2 round to nearest, and the later ones truncate, as the tutorial's do.
"""

from typing import Any, NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.common import cores_for, my_tiles, require
from ascendsim_kernels.rms_norm_quant.statistics import sums_to_rstd
from ascendsim_kernels.tiles import (
    IN,
    LANES,
    OUT,
    chunks,
    constant,
    load_float,
    load_tile,
    make_queue,
    make_scratch,
    store_first,
    store_tile,
    stores_then_loads,
)


class Step(NamedTuple):
    name: str
    cores: int | None  # None: all of them.
    buffers: int
    rows_per_tile: int
    compute: str


STEPS = (
    Step("0_naive", 1, 1, 1, "tensor calls"),
    Step("1_preload_gamma", 1, 1, 1, "tensor calls"),
    Step("2_multi_core", None, 1, 1, "tensor calls"),
    Step("3_vf", None, 1, 1, "registers"),
    Step("4_double_buffer", None, 2, 1, "registers"),
    Step("5_ub_utilization", None, 2, 4, "registers"),
    Step("6_binary_sum", None, 2, 4, "tree"),
)


class StepResult(NamedTuple):
    y: Any
    profile: ascendsim.Profile


def _with_tensor_calls(
    y: Any,
    x: Any,
    gamma: Any,
    wide: Any,
    work: Any,
    total: Any,
    n: int,
    scale: Any,
    offset: Any,
    epsilon: float,
) -> None:
    """Every intermediate makes a round trip through UB, unless the compiler fuses it away."""
    asc.cast(wide, x, asc.RoundMode.CAST_NONE, n)
    asc.mul(work, wide, wide, n)
    asc.reduce_sum(total, work, x, n)
    asc.duplicate(work, total, n)
    asc.muls(work, work, 1 / n, n)
    asc.adds(work, work, epsilon, n)
    asc.sqrt(work, work, n)
    asc.div(wide, wide, work, n)
    asc.mul(work, wide, gamma, n)
    asc.muls(work, work, scale, n)
    asc.adds(work, work, offset, n)
    asc.cast(half := work.reinterpret_cast(asc.float16), work, asc.RoundMode.CAST_RINT, n)
    asc.cast(y, half, asc.RoundMode.CAST_RINT, n)


@asc.vf
def _scale_and_narrow(
    y: Any,
    x: Any,
    gamma: Any,
    statistic: Any,
    rows: int,
    n: int,
    scale: float,
    offset: float,
    divide: bool,
) -> None:
    half, narrow = reg.RegTensor(asc.float16), reg.RegTensor(asc.int8)
    for row in asc.range(rows):
        factor = load_float(statistic[row:], reg.create_mask(asc.float32), broadcast=True)
        for at, mask in chunks(n):
            value = load_float(x[row * n + at :], mask)
            (reg.div if divide else reg.mul)(value, value, factor, mask)
            reg.mul(value, value, load_float(gamma[at:], mask), mask)
            reg.muls(value, value, scale, mask)
            reg.adds(value, value, offset, mask)
            reg.cast(half, value, mask, asc.RoundMode.CAST_TRUNC)
            reg.cast(narrow, half, mask, asc.RoundMode.CAST_TRUNC)
            reg.store_align(y[row * n + at :], narrow, mask, reg.StoreDist.PACK4_B32)


def _square(source: Any, mask: reg.MaskReg) -> reg.RegTensor:
    reg.mul(value := load_float(source, mask), value, value, mask)
    return value


@asc.vf
def _with_registers(
    y: Any,
    x: Any,
    gamma: Any,
    rms: Any,
    rows: int,
    n: int,
    scale: float,
    offset: float,
    epsilon: float,
) -> None:
    """Values stay in registers. Each add still has to wait for the one before."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        total = constant(0.0)
        for at, mask in chunks(n):
            reg.add(total, total, _square(x[row * n + at :], mask), mask)
        reg.reduce_sum(total, total, every)
        reg.muls(total, total, 1 / n, one := reg.update_mask(asc.float32, 1))
        reg.adds(total, total, epsilon, one)
        reg.sqrt(total, total, one)
        store_first(rms[row:], total)
    stores_then_loads()
    _scale_and_narrow(y, x, gamma, rms, rows, n, scale, offset, True)


@asc.vf
def _tree_sums(sums: Any, partials: Any, x: Any, rows: int, n: int) -> None:
    """No add waits for another trip's."""
    for row in asc.range(rows):
        for at, mask in chunks(n // 2):
            total = _square(x[row * n + at :], mask)
            reg.add(total, total, _square(x[row * n + n // 2 + at :], mask), mask)
            reg.reduce_sum(total, total, mask)
            store_first(partials[row * LANES + at // LANES :], total)
    stores_then_loads()
    for row in asc.range(rows):
        mask = reg.update_mask(asc.float32, n // 2 // LANES)
        reg.reduce_sum(total := load_float(partials[row * LANES :], mask), total, mask)
        store_first(sums[row:], total)


@asc.jit(name="rms_norm_quant")
def steps_kernel(
    y: Any,
    x: Any,
    gamma: Any,
    scale: Any,
    offset: Any,
    rows: int,
    n: int,
    epsilon: float,
    step: Step,
) -> None:
    x_gm, y_gm, gamma_gm = asc.GlobalTensor(x), asc.GlobalTensor(y), asc.GlobalTensor(gamma)
    scale, offset = (
        asc.GlobalTensor(one).get_value(0).astype(np.float32) for one in (scale, offset)
    )
    per_tile = step.rows_per_tile
    asc.TPipe()
    x_queue, gamma_queue = (
        make_queue(IN, step.buffers, per_tile * 2 * n, "x"),
        make_queue(IN, 1, 2 * n, "gamma"),
    )
    y_queue = make_queue(OUT, step.buffers, per_tile * n, "y")
    wide = make_scratch(n, "x_wide") if step.compute == "tensor calls" else None
    gamma_wide = make_scratch(n, "gamma_wide")
    work, statistic = (
        make_scratch(per_tile * LANES if wide is None else n, "work"),
        make_scratch(per_tile, "statistic"),
    )

    for number, (row, count) in enumerate(my_tiles(rows, per_tile)):
        reload = step.name == "0_naive"
        gamma_tile = load_tile(gamma_queue, gamma_gm, 1, n) if reload or not number else None
        if gamma_tile and not reload:
            asc.cast(gamma_wide, gamma_tile, asc.RoundMode.CAST_NONE, n)
        x_tile, y_tile = (
            load_tile(x_queue, x_gm[row * n :], count, n),
            y_queue.alloc_tensor(asc.int8),
        )
        if gamma_tile and reload:
            asc.cast(gamma_wide, gamma_tile, asc.RoundMode.CAST_NONE, n)
        if step.compute == "tensor calls":
            _with_tensor_calls(
                y_tile, x_tile, gamma_wide, wide, work, statistic, n, scale, offset, epsilon
            )
        elif step.compute == "registers":
            _with_registers(y_tile, x_tile, gamma_wide, statistic, count, n, scale, offset, epsilon)
        else:
            _tree_sums(statistic, work, x_tile, count, n)
            sums_to_rstd(statistic, count, 1 / n, epsilon)
            _scale_and_narrow(y_tile, x_tile, gamma_wide, statistic, count, n, scale, offset, False)
        if gamma_tile:
            gamma_queue.free_tensor(gamma_tile)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[row * n :], y_tile, count, n)


def rms_norm_quant_step(
    step: int | Step, x: Any, gamma: Any, scale: Any, offset: Any, epsilon: float = 1e-6
) -> StepResult:
    """x is float16 [rows, n], with n a multiple of 128 up to 8192; gamma float16 [n].

    scale is one float16, and offset one int8. `step` is 0 to 6, or a Step of your own.
    """
    require(
        isinstance(step, Step) or step in range(len(STEPS)),
        "step",
        f"step is {step!r}; there are 0 to {len(STEPS) - 1}",
    )
    chosen = step if isinstance(step, Step) else STEPS[step]
    x, gamma, scale, offset = tensors = [
        ascendsim.as_launchable(t) for t in (x, gamma, scale, offset)
    ]
    require(
        [t.dtype.name for t in tensors] == ["float16"] * 3 + ["int8"],
        "dtype",
        "x, gamma and scale must be float16, and offset int8",
    )
    require(
        x.ndim == 2 and x.size and x.shape[1] in range(128, 8193, 128),
        "shape",
        f"x is {x.shape}; rows must be a multiple of 128 long, up to 8192",
    )
    require(
        gamma.shape == x.shape[1:] and scale.size == offset.size == 1,
        "shape",
        "gamma has one value for each column; scale and offset have one",
    )
    y, (rows, n) = ascendsim.empty(x.shape, np.int8), x.shape
    profile = steps_kernel[cores_for(rows, chosen.cores)](
        y, *tensors, rows, n, float(epsilon), chosen
    )
    profile.kernel = f"rms_norm_quant/{chosen.name}"
    return StepResult(y, profile)
