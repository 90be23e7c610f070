"""Checks the search against an exhaustive one, and times it from a cold start.

python benchmarks/search.py [OPERATOR ...]

"command" is the wall time of `ascendsim explore`, and "CPU" that of all its processes. "call" is
the wall time of `ascendsim.explore` in a new process, after its imports.
"""

import json
import os
import subprocess
import sys
import time

from ascendsim.explore.candidate import PRUNED

SHAPES = {
    "rms_norm_quant_v3": ("4096x8192", "1x7168", "333x5120", "64x65536"),
    "quant_matmul": ("4096x4096x4096", "1x7168x2048", "333x1280x1000", "2048x512x4096"),
}
TIMED_CALL = """
import sys, time, ascendsim
shape = [int(size) for size in sys.argv[2].split("x")]
started = time.perf_counter()
ascendsim.explore(sys.argv[1], shape=shape)
print(time.perf_counter() - started)
"""


def python(*arguments: str) -> bytes:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def explore(operator: str, shape: str, *flags: str) -> dict:
    command = ["-m", "ascendsim", "explore", operator, "--shape", shape, "--json", *flags]
    return json.loads(python(*command))


def cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(operator: str, shape: str) -> None:
    started = time.perf_counter()
    cpu_before = cpu_seconds_of_children()
    found = explore(operator, shape)
    seconds = time.perf_counter() - started
    cpu_seconds = cpu_seconds_of_children() - cpu_before
    call_seconds = float(python("-c", TIMED_CALL, operator, shape))
    exhaustive = explore(operator, shape, "--no-prune", "--no-verify")
    winner = found["candidates"][0]["cycles"]
    optimum = exhaustive["candidates"][0]["cycles"]
    default = found["default"]["cycles"]
    pruned = [other["status"] for other in found["others"]].count(PRUNED)
    print(
        f"{shape:>18}{seconds:9.1f}{cpu_seconds:6.1f}{call_seconds:6.1f}"
        f"{len(found['candidates']):7}{pruned:8}{winner / optimum:18.3f}{winner / default:18.3f}"
    )
    if winner > min(1.01 * optimum, default):
        sys.exit("the search missed the optimum")


def main() -> None:
    for operator in sys.argv[1:] or SHAPES:
        if operator not in SHAPES:
            sys.exit(f"{operator} has no shapes here; there are {', '.join(SHAPES)}")
        print(
            f"{operator:18}{'command':>9}{'CPU':>6}{'call':>6}{'timed':>7}{'pruned':>8}"
            f"{'winner / optimum':>18}{'winner / default':>18}"
        )
        for shape in SHAPES[operator]:
            measure(operator, shape)


if __name__ == "__main__":
    main()
