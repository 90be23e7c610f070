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
from typing import Any, NamedTuple

import numpy as np

import ascendsim
import ascendsim_kernels as kernels
import formulas
import many_calls
from ascendsim import sample
from ascendsim_kernels.rms_norm_steps import rms_norm_quant_step

ROOT = Path(__file__).parents[1]
RELEASE = "015650f"
SPEED_UP_TARGETS = {"vector_add in tiles of 512": 2.5, "a loop of flags on 32 cores": 2.5}
MEMORY_TARGET_MB = 100
LARGE = (4096, 8192)
Call = Callable[[], Any]


class Row(NamedTuple):
    """`make` returns the call to time, and the formula to time it against."""

    name: str
    make: Callable[[], tuple[Call, Call]]
    target: float | None = None
    clock: Callable[[], float] = time.process_time


@cache
def rms_inputs(shape: tuple[int, int], dtype: str = "float16") -> tuple[np.ndarray, ...]:
    return (
        sample(shape, dtype),
        sample(shape[1], dtype, 0.5, 1.5),
        sample(shape[1], "float32", 0.02, 0.04),
    )


def under(
    settings: dict[str, bool], function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    with ascendsim.Simulator(**settings):
        return function(*args, **kwargs)


def rms(
    shape: tuple[int, int] = LARGE,
    dtype: str = "float16",
    settings: Any = None,
    second: bool = False,
    **options: Any,
) -> tuple[Call, Call]:
    """Whatever the types, the formula is the one from float16 to int8."""
    inputs = rms_inputs(shape, dtype)
    ours = partial(
        under, settings or {}, kernels.rms_norm_quant_v3, *inputs, *inputs[2:] * second, **options
    )
    return ours, partial(formulas.rms_norm_quant, *rms_inputs(shape))


def triton(shape: tuple[int, int]) -> tuple[Call, Call]:
    import triton_peer

    return partial(triton_peer.rms_norm_quant, *rms_inputs(shape)), rms(shape)[1]


def beside(
    ours: Callable[..., Any], formula: Callable[..., Any], *inputs: Any
) -> tuple[Call, Call]:
    return partial(ours, *inputs), partial(formula, *inputs)


def step(number: int) -> tuple[Call, Call]:
    return partial(
        rms_norm_quant_step, number, *rms_inputs(LARGE)[:2], np.float16([30]), np.int8([0])
    ), rms()[1]


def small_tiles() -> tuple[Call, Call]:
    x, y = sample((2, 1 << 22), "float32")
    return many_calls.CASES["vector_add in tiles of 512"](), lambda: x + y


def view(write: Callable[[ascendsim.Profile, Path], Any]) -> tuple[Call, Call]:
    """A timing-only run, and then the view of it."""
    run, formula = rms(settings={"values": False, "checks": False})

    def run_and_write() -> None:
        with tempfile.TemporaryDirectory() as folder:
            write(run().profile, Path(folder) / "out")

    return run_and_write, formula


def command(*arguments: str) -> tuple[Call, Call]:
    return partial(
        subprocess.run,
        [sys.executable, "-m", "ascendsim", *arguments],
        check=True,
        capture_output=True,
    ), rms()[1]


def rows() -> Iterator[Row]:
    x, gamma, _ = (partial(lambda k: rms_inputs(LARGE)[k], k) for k in range(3))
    target: float | None
    for shape, target in (((8, 4096), 18), ((256, 4096), 4), (LARGE, 0.9)):
        yield Row(f"rms_norm_quant_v3 {list(shape)}", partial(rms, shape), target)
        if importlib.util.find_spec("triton") and importlib.util.find_spec("torch"):
            yield Row("  Triton's interpreter, values only", partial(triton, shape))
    yield Row("  without checks", partial(rms, settings={"checks": False}))
    yield Row("  time only", partial(rms, settings={"values": False, "checks": False}), 0.5)
    yield Row("  time and checks", partial(rms, settings={"values": False}))
    for dtype in ("bfloat16", "float32"):
        yield Row(f"  from {dtype}", partial(rms, dtype=dtype), 4 if dtype == "bfloat16" else None)
    for dst_type in ("float8_e4m3fn", "float8_e5m2", "hifloat8", "int4"):
        yield Row(f"  to {dst_type}", partial(rms, dst_type=dst_type), 4)
    yield Row("  two outputs", partial(rms, second=True), 4)
    yield Row("  recompute, forced", partial(rms, tiling={"strategy": "recompute"}), 4)
    yield Row("  recompute [512, 65536]", partial(rms, (512, 65536)), 4)
    for name, shape in (
        ("odd rows", (4096, 8191)),
        ("short rows", (1_000_000, 32)),
        ("long rows", (4, 8_388_608)),
    ):
        yield Row(f"  {name} {list(shape)}", partial(rms, shape))
    yield Row(
        "trans_quant_param, 10 million",
        lambda: beside(kernels.trans_quant_param, formulas.pack, *sample((2, 10**7), "float32")),
    )
    yield Row("softmax", lambda: beside(kernels.softmax, formulas.softmax, x()))
    yield Row(
        "add_rms_norm",
        lambda: beside(kernels.add_rms_norm, formulas.add_rms_norm, x(), x(), gamma()),
    )
    yield Row("dynamic_quant", lambda: beside(kernels.dynamic_quant, formulas.dynamic_quant, x()))
    for number, name in ((2, "tensor calls"), (4, "an accumulator"), (6, "a tree")):
        target = 4 if number == 2 else None
        yield Row(f"rms_norm_quant step {number}: {name}", partial(step, number), target)
    yield Row("vector_add, 8192 tiles of 512 (against x + y)", small_tiles)
    yield Row("view: print", partial(view, lambda profile, _: str(profile)))
    yield Row("view: explain", partial(view, lambda profile, _: str(profile.explain())))
    for name in ("save_html", "save_perfetto", "save_msprof", "save"):
        yield Row(f"view: {name}", partial(view, getattr(ascendsim.Profile, name)))
    search = partial(ascendsim.explore, "rms_norm_quant_v3", shape=LARGE)
    yield Row("explore (wall time)", lambda: (search, rms()[1]), clock=time.perf_counter)
    yield Row(
        "ascendsim run, 8x4096, cold (wall time)",
        partial(command, "run", "rms_norm_quant_v3", "--shape", "8x4096"),
        clock=time.perf_counter,
    )


def best_times(
    calls: tuple[Call, ...], clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Rounds go on for two seconds, but there are at least five; the first warms the caches."""
    best, rounds, started = [np.inf] * len(calls), 0, time.perf_counter()
    while rounds < 5 or time.perf_counter() - started < 2:
        for k, call in enumerate(calls):
            before = clock()
            call()
            best[k] = min(best[k], clock() - before)
        rounds += 1
    return best


def measured_in(tree: Path, name: str) -> float:
    """One figure of many_calls.py, in a process that imports the simulator from `tree`."""
    folders = [str(tree / folder) for folder in ("isa", "simulator", "kernels")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    arguments = [sys.executable, many_calls.__file__, name]
    return float(subprocess.check_output(arguments, env=environment))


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
            before, now = measured_in(Path(folder), name), measured_in(ROOT, name)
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
        checked, unchecked = (
            rms((count, 8192), settings={"checks": checks})[0] for checks in (True, False)
        )
        seconds, without = best_times((checked, unchecked))
        tracemalloc.start()
        output_bytes = checked().y1.nbytes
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
        ours, *formula_times = best_times((call, formula_call, formula_call), row.clock)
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
