"""Checks the search against an exhaustive one, and times it from a cold start.

python benchmarks/search.py
"""

import json
import subprocess
import sys
import time

from ascendsim.explore.candidate import PRUNED

SHAPES = ("4096x8192", "1x7168", "333x5120", "64x65536")


def explore(shape: str, *flags: str) -> dict:
    command = [sys.executable, "-m", "ascendsim", "explore", "rms_norm_quant_v3"]
    command += ["--shape", shape, "--json", *flags]
    finished = subprocess.run(command, check=True, capture_output=True)
    return json.loads(finished.stdout)


def main() -> None:
    print(
        f"{'shape':>10}{'seconds':>9}{'timed':>7}{'pruned':>8}"
        f"{'winner / optimum':>18}{'winner / default':>18}"
    )
    for shape in SHAPES:
        started = time.perf_counter()
        found = explore(shape)
        seconds = time.perf_counter() - started
        winner = found["candidates"][0]["cycles"]
        exhaustive = explore(shape, "--no-prune", "--no-verify")
        optimum = exhaustive["candidates"][0]["cycles"]
        statuses = [other["status"] for other in found["others"]]
        pruned = statuses.count(PRUNED)
        counts = f"{len(found['candidates']):7}{pruned:8}"
        print(
            f"{shape:>10}{seconds:9.1f}{counts}"
            f"{winner / optimum:18.3f}{winner / found['default']['cycles']:18.3f}"
        )
        if winner > min(1.01 * optimum, found["default"]["cycles"]):
            sys.exit("the search missed the optimum")


if __name__ == "__main__":
    main()
