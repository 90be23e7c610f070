"""The simulator's CPU time, as multiples of a plain NumPy formula's, all from one run.

    python benchmarks/speed.py [PATTERN] [--growth]

Each figure is the best of several warm runs, taken in turn with those of the formula. PATTERN
picks rows. Kernels of many small calls are timed against release 0.1.0 instead, which is taken
from git. --growth adds time and memory at ten times the rows.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ascendsim
import ascendsim_kernels as kernels
import formulas
import many_calls
from ascendsim import sample
from ascendsim_kernels.rms_norm_steps import rms_norm_quant_step
from stopwatch import Call, Clock, best_seconds

ROOT = Path(__file__).parents[1]
RELEASE = "015650f"
RELEASE_TURNS = 3
SPEED_UP_TARGETS = {"vector_add in tiles of 512": 2.5, "a loop of flags on 32 cores": 2.5}
MEMORY_TARGET_MB = 100
LARGE = (4096, 8192)
HALF = "float16"
LEAST_ROUNDS = 5  # The first warms the caches.
LEAST_SECONDS = 2
Pair = tuple[Call, Call]  # The call to time, and the formula to time it against.


class Row(NamedTuple):
    name: str
    make: Callable[[], Pair]
    target: float | None = None
    clock: Clock = time.process_time


@cache
def rms_inputs(shape: tuple[int, int], dtype: str) -> tuple[np.ndarray, ...]:
    return (
        sample(shape, dtype),
        sample(shape[1], dtype, 0.5, 1.5),
        sample(shape[1], "float32", 0.02, 0.04),
    )


def rms(
    shape: tuple[int, int] = LARGE,
    dtype: str = HALF,
    *,
    values: bool = True,
    checks: bool = True,
    outputs: int = 1,
    dst_type: str = "int8",
    strategy: str | None = None,
) -> Pair:
    """Whatever the types, the formula is the one from float16 to int8."""
    x, gamma, scale = rms_inputs(shape, dtype)
    scales = [scale] * outputs
    tiling = None if strategy is None else {"strategy": strategy}

    def ours() -> None:
        with ascendsim.Simulator(values=values, checks=checks):
            kernels.rms_norm_quant_v3(x, gamma, *scales, dst_type=dst_type, tiling=tiling)

    return ours, rms_formula(shape)


def rms_formula(shape: tuple[int, int] = LARGE) -> Call:
    return partial(formulas.rms_norm_quant, *rms_inputs(shape, HALF))


def triton(shape: tuple[int, int]) -> Pair:
    import triton_peer

    return partial(triton_peer.rms_norm_quant, *rms_inputs(shape, HALF)), rms_formula(shape)


def pack() -> Pair:
    scale, offset = sample((2, 10**7), "float32")
    return partial(kernels.trans_quant_param, scale, offset), partial(formulas.pack, scale, offset)


def on_rows(ours: Callable[[np.ndarray], object], formula: Callable[[np.ndarray], object]) -> Pair:
    x, _, _ = rms_inputs(LARGE, HALF)
    return partial(ours, x), partial(formula, x)


def add_rms_norm() -> Pair:
    x, gamma, _ = rms_inputs(LARGE, HALF)
    return partial(kernels.add_rms_norm, x, x, gamma), partial(formulas.add_rms_norm, x, x, gamma)


def step(number: int) -> Pair:
    x, gamma, _ = rms_inputs(LARGE, HALF)
    ours = partial(rms_norm_quant_step, number, x, gamma, np.float16([30]), np.int8([0]))
    return ours, rms_formula()


def small_tiles() -> Pair:
    x, y = sample((2, 1 << 22), "float32")
    return many_calls.CASES["vector_add in tiles of 512"](), lambda: x + y


def view(write: Callable[[ascendsim.Profile, Path], object]) -> Pair:
    """A timing-only run, and then the view of it."""

    def run_and_write() -> None:
        with ascendsim.Simulator(values=False, checks=False):
            profile = kernels.rms_norm_quant_v3(*rms_inputs(LARGE, HALF)).profile
        with tempfile.TemporaryDirectory() as folder:
            write(profile, Path(folder) / "out")

    return run_and_write, rms_formula()


def search() -> Pair:
    return partial(ascendsim.explore, "rms_norm_quant_v3", shape=LARGE), rms_formula()


def command(*arguments: str) -> Pair:
    line = [sys.executable, "-m", "ascendsim", *arguments]
    return partial(subprocess.run, line, check=True, capture_output=True), rms_formula()


def rows() -> Iterator[Row]:
    target: float | None
    for shape, target in (((8, 4096), 18), ((256, 4096), 4), (LARGE, 0.9)):
        yield Row(f"rms_norm_quant_v3 {list(shape)}", partial(rms, shape), target)
        if importlib.util.find_spec("triton") and importlib.util.find_spec("torch"):
            yield Row("  Triton's interpreter, values only", partial(triton, shape))
    yield Row("  without checks", partial(rms, checks=False))
    yield Row("  time only", partial(rms, values=False, checks=False), 0.5)
    yield Row("  time and checks", partial(rms, values=False))
    for dtype in ("bfloat16", "float32"):
        yield Row(f"  from {dtype}", partial(rms, dtype=dtype), 4 if dtype == "bfloat16" else None)
    for dst_type in ("float8_e4m3fn", "float8_e5m2", "hifloat8", "int4"):
        yield Row(f"  to {dst_type}", partial(rms, dst_type=dst_type), 4)
    yield Row("  two outputs", partial(rms, outputs=2), 4)
    yield Row("  recompute, forced", partial(rms, strategy="recompute"), 4)
    yield Row("  recompute [512, 65536]", partial(rms, (512, 65536)), 4)
    for name, shape in (
        ("odd rows", (4096, 8191)),
        ("short rows", (1_000_000, 32)),
        ("long rows", (4, 8_388_608)),
    ):
        yield Row(f"  {name} {list(shape)}", partial(rms, shape))
    yield Row("trans_quant_param, 10 million", pack)
    yield Row("softmax", partial(on_rows, kernels.softmax, formulas.softmax))
    yield Row("add_rms_norm", add_rms_norm)
    yield Row("dynamic_quant", partial(on_rows, kernels.dynamic_quant, formulas.dynamic_quant))
    for number, name in ((2, "tensor calls"), (4, "an accumulator"), (6, "a tree")):
        target = 4 if number == 2 else None
        yield Row(f"rms_norm_quant step {number}: {name}", partial(step, number), target)
    yield Row("vector_add, 8192 tiles of 512 (against x + y)", small_tiles)
    yield Row("view: print", partial(view, lambda profile, _: str(profile)))
    yield Row("view: explain", partial(view, lambda profile, _: str(profile.explain())))
    for name in ("save_html", "save_perfetto", "save_msprof", "save"):
        yield Row(f"view: {name}", partial(view, getattr(ascendsim.Profile, name)))
    yield Row("explore (wall time)", search, clock=time.perf_counter)
    yield Row(
        "ascendsim run, 8x4096, cold (wall time)",
        partial(command, "run", "rms_norm_quant_v3", "--shape", "8x4096"),
        clock=time.perf_counter,
    )


def measured_in(tree: Path, name: str) -> float:
    """One figure of many_calls.py, in a process that imports the simulator from `tree`."""
    folders = [str(tree / folder) for folder in ("isa", "simulator", "kernels")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    arguments = [sys.executable, many_calls.__file__, name]
    return float(subprocess.check_output(arguments, env=environment))


def best_in_turn(trees: tuple[Path, ...], name: str) -> list[float]:
    """The trees take turns, so that a busy spell of the machine does not slow just one."""
    turns = 1 if name == "memory" else RELEASE_TURNS
    figures = [[measured_in(tree, name) for tree in trees] for _ in range(turns)]
    return [min(of_one_tree) for of_one_tree in zip(*figures, strict=True)]


def against_the_release(pattern: str) -> None:
    names = [name for name in (*many_calls.CASES, "memory") if re.search(pattern, name)]
    if not names:
        return
    print(f"\n{'':48}{'0.1.0':>9}{'now':>8}{'speed-up':>10}{'target':>8}")
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "release.tar"
        subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, folder)
        for name in names:
            before, now = best_in_turn((Path(folder), ROOT), name)
            if name == "memory":
                label = f"{many_calls.MEMORY_CALLS:,} calls, time and checks (MB)"
                figures = f"{before / 1e6:9.0f}{now / 1e6:8.0f}{'':10}{MEMORY_TARGET_MB:8}"
                is_missed = now / 1e6 > MEMORY_TARGET_MB
            else:
                label = f"{name} (ms)"
                target = SPEED_UP_TARGETS.get(name, 1)
                figures = f"{1e3 * before:9.0f}{1e3 * now:8.0f}{before / now:10.2f}{target:8}"
                is_missed = before / now < target
            print(f"{label:48}{figures}{'  missed' if is_missed else ''}", flush=True)


def growth() -> None:
    """Memory is the peak that Python and NumPy allocate, less the output."""
    print(f"\n{'rows of 8192':>14}{'CPU s':>9}{'checks add':>12}{'MB beyond the tensors':>23}")
    for count in (4096, 40960):
        shape = (count, 8192)
        checked, _ = rms(shape)
        unchecked, _ = rms(shape, checks=False)
        seconds, without = best_seconds((checked, unchecked), LEAST_ROUNDS, LEAST_SECONDS)
        tracemalloc.start()
        output_bytes = kernels.rms_norm_quant_v3(*rms_inputs(shape, HALF)).y1.nbytes
        extra = tracemalloc.get_traced_memory()[1] - output_bytes
        tracemalloc.stop()
        print(f"{count:14}{seconds:9.3f}{seconds / without - 1:12.0%}{extra / 1e6:23.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    print(f"{'':48}{'x NumPy':>9}{'target':>8}{'ms':>10}")
    for row in (row for row in rows() if re.search(arguments.pattern, row.name)):
        call, formula_call = row.make()
        # Twice: after a long call the formula first has to win back its memory from the system.
        calls = (call, formula_call, formula_call)
        ours, *formula_times = best_seconds(calls, LEAST_ROUNDS, LEAST_SECONDS, row.clock)
        formula = min(formula_times)
        missed = "  missed" if row.target and ours / formula > row.target else ""
        print(
            f"{row.name:48}{ours / formula:9.2f}{row.target or '':>8}{1e3 * ours:10.1f}{missed}",
            flush=True,
        )
    against_the_release(arguments.pattern)
    if arguments.growth:
        growth()


if __name__ == "__main__":
    main()
