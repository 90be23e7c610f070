"""Compares cube workloads that are scaled from short runs with their whole launches.

    python benchmarks/check_scaling.py [ID ...]

Without an id it takes one case of each kind whose whole launch needs under a minute.
"""

import argparse

import ascendsim
from ascendsim.report.text import table
from predict import cube_figures, cube_figures_of_one, run_cube
from workloads.cube import CUBE_WORKLOADS

AFFORDABLE = ("matmul_api/case1", "flash_attn_lite/v1_short")
COMPARED = ("duration_us", "aic_mac_us", "aic_mte1_us", "aic_mte2_us")
MOST_INSTRUCTIONS = 200_000_000


def row_of(name: str) -> tuple[str, ...]:
    workload = CUBE_WORKLOADS[name]
    device = ascendsim.device(**workload.device)
    scaled = cube_figures(name, workload.runs, run_cube(name, device))
    with ascendsim.Simulator(
        device, values=False, checks=False, max_instructions=MOST_INSTRUCTIONS
    ):
        whole = cube_figures_of_one(name, workload.whole())
    gaps = [f"{scaled[key] / whole[key] - 1:+.2%}" for key in COMPARED]
    return (name, *gaps)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("ids", nargs="*", default=AFFORDABLE, metavar="ID")
    names = parser.parse_args().ids
    scaled_names = [name for name, workload in CUBE_WORKLOADS.items() if workload.short_runs]
    for name in names:
        if name not in scaled_names:
            parser.error(f"{name} is no scaled workload; those are {', '.join(scaled_names)}")
    rows = [("scaled against whole", *COMPARED)]
    rows += [row_of(name) for name in names]
    print(table(rows, range(1, 1 + len(COMPARED))))


if __name__ == "__main__":
    main()
