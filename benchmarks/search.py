"""Checks the search against an exhaustive one, and times it from a cold start.

python benchmarks/search.py
"""

import json
import subprocess
import sys
import time

SHAPES = ("4096x8192", "1x7168", "333x5120", "64x65536")


def explore(shape: str, *flags: str) -> dict:
    command = [
        sys.executable,
        "-m",
        "ascendsim",
        "explore",
        "rms_norm_quant_v3",
        "--shape",
        shape,
        "--json",
    ]
    return json.loads(subprocess.run([*command, *flags], check=True, capture_output=True).stdout)


def main() -> None:
    print(
        f"{'shape':>10}{'seconds':>9}{'timed':>7}{'pruned':>8}"
        f"{'winner / optimum':>18}{'winner / default':>18}"
    )
    for shape in SHAPES:
        started, found = time.perf_counter(), explore(shape)
        seconds, winner = time.perf_counter() - started, found["candidates"][0]["cycles"]
        optimum = explore(shape, "--no-prune", "--no-verify")["candidates"][0]["cycles"]
        pruned = sum(other["status"] == "pruned" for other in found["others"])
        counts = f"{len(found['candidates']):7}{pruned:8}"
        print(
            f"{shape:>10}{seconds:9.1f}{counts}"
            f"{winner / optimum:18.3f}{winner / found['default']['cycles']:18.3f}"
        )
        if winner > min(1.01 * optimum, found["default"]["cycles"]):
            sys.exit("the search missed the optimum")


if __name__ == "__main__":
    main()
