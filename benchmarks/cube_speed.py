"""The simulator's CPU time on cube and mixed kernels, against NumPy on one BLAS thread.

    python benchmarks/cube_speed.py [PATTERN]

A product is timed against one float32 `a @ b` of its shape, and attention against its plain
formula. Each figure is the best of three runs, taken in turn with those of NumPy.
"""

import argparse
import os
import re
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it when it is imported.

import numpy as np

import ascendsim
import ascendsim_kernels as kernels
import formulas
from stopwatch import Call, best_seconds

RUNS = 3
LARGEST = 8192
TIME_ONLY_TARGET_SECONDS = 5
TIME_ONLY_TARGET_MB = 200


class Row(NamedTuple):
    name: str
    make: Callable[[], tuple[Call, Call]]
    target: float | None = None


def blas(m: int, k: int, n: int) -> Call:
    return partial(np.matmul, np.ones((m, k), np.float32), np.ones((k, n), np.float32))


def int8(m: int, k: int, n: int, per_token: bool = False, **options: object) -> tuple[Call, Call]:
    random = np.random.default_rng(0)
    a = random.integers(-128, 128, (m, k), np.int8)
    b = random.integers(-128, 128, (k, n), np.int8)
    scale = ascendsim.sample(n, "float32", 1e-4, 2e-4)
    if per_token:
        options["pertoken_scale"] = ascendsim.sample(m, "float32", 0.5, 1)
    else:
        scale = kernels.trans_quant_param(scale).out
    return partial(kernels.quant_matmul, a, b, scale, **options), blas(m, k, n)


def half(m: int, k: int, n: int) -> tuple[Call, Call]:
    a = ascendsim.sample((m, k), "float16")
    b = ascendsim.sample((k, n), "float16")
    return partial(kernels.matmul, a, b), blas(m, k, n)


def attention(heads: int, length: int, causal: bool) -> tuple[Call, Call]:
    q, k, v = ascendsim.sample((3, heads, length, 128), "float16")
    ours = partial(kernels.flash_attention, q, k, v, causal=causal)
    return ours, partial(formulas.attention, q, k, v, causal)


def rows() -> Iterator[Row]:
    small_tiles = {"base_m": 64, "base_n": 64, "base_k": 64}
    yield Row("int8, 4096 cubed", partial(int8, 4096, 4096, 4096), 2.5)
    yield Row("int8, 4096 cubed, mixed kernel", partial(int8, 4096, 4096, 4096, True), 2.5)
    yield Row("half, 4096 cubed", partial(half, 4096, 4096, 4096), 6)
    yield Row("int8, decode 1 x 7168 x 18432", partial(int8, 1, 7168, 18432))
    yield Row("int8, ragged 1000 x 3001 x 2999", partial(int8, 1000, 3001, 2999))
    yield Row("half, ragged 1000 x 3001 x 2999", partial(half, 1000, 3001, 2999))
    yield Row(
        "int8, 2048 cubed in tiles of 64", partial(int8, 2048, 2048, 2048, tiling=small_tiles)
    )
    yield Row("int8, 256 cubed", partial(int8, 256, 256, 256))
    yield Row("attention, length 4096", partial(attention, 1, 4096, False))
    yield Row("attention, length 4096, causal", partial(attention, 1, 4096, True))


def time_only() -> None:
    operand = ascendsim.placeholder((LARGEST, LARGEST), "float16")
    other = ascendsim.placeholder((LARGEST, LARGEST), "float16")

    def launch() -> ascendsim.Profile:
        with ascendsim.Simulator(values=False):
            return kernels.matmul(operand, other).profile

    (seconds,) = best_seconds([launch], RUNS)
    tracemalloc.start()
    profile = launch()
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"\nhalf, {LARGEST} cubed, time and checks: {seconds:.1f} s (target "
        f"{TIME_ONLY_TARGET_SECONDS}), {peak_mb:.0f} MB (target {TIME_ONLY_TARGET_MB}); the cube "
        f"is {profile.pipe_shares['M']:.1%} busy"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="")
    pattern = parser.parse_args().pattern
    print(f"{'':40}{'x NumPy':>9}{'target':>8}{'seconds':>10}")
    for row in rows():
        if not re.search(pattern, row.name):
            continue
        ours, theirs = best_seconds(row.make(), RUNS)
        missed = "  missed" if row.target and ours / theirs > row.target else ""
        figures = f"{ours / theirs:9.2f}{row.target or '':>8}{ours:10.2f}"
        print(f"{row.name:40}{figures}{missed}", flush=True)
    if re.search(pattern, "time only"):
        time_only()


if __name__ == "__main__":
    main()
