"""A layout as text: what each line of the memory holds, written as slices of the matrix x."""

from itertools import groupby

import numpy as np

from ascendsim.toolkit.layouts.placement import PADDING, UNDEFINED, Placement
from ascendsim_isa.formats.dtypes import Array

_FILLERS = {UNDEFINED: "undefined", PADDING: "of padding"}
_MOST_ALIKE_LINES = 4


def listing(placement: Placement) -> str:
    printed = ["  offset  holds"]
    for start in placement.group_starts:
        printed.append(placement.group_title(start))
        lines = placement.lines_of_group(start)
        for alike in _alike_lines(lines, placement.shape[1]):
            texts = [f"{at:8}  {_described(lines[at], placement.shape[1])}" for at in alike]
            if len(texts) > _MOST_ALIKE_LINES:
                texts[2:-1] = [f"{'...':>8}"]
            printed += texts
    return "\n".join(printed)


def _alike_lines(lines: dict[int, Array], columns: int) -> list[list[int]]:
    """The offsets of the lines, in runs that go through the matrix by one and the same step."""
    runs: list[list[int]] = []
    for offset, line in lines.items():
        if runs and _continues([lines[earlier] for earlier in runs[-1][-2:]], line, columns):
            runs[-1].append(offset)
        else:
            runs.append([offset])
    return runs


def _continues(earlier: list[Array], line: Array, columns: int) -> bool:
    if not np.array_equal(earlier[-1].clip(max=0), line.clip(max=0)):
        return False  # They differ in length, or in where they have elements.
    elements = np.stack([*earlier, line])[:, line >= 0]
    rows_and_columns = np.divmod(elements, columns)
    return all(len(np.unique(np.diff(indices, axis=0))) <= 1 for indices in rows_and_columns)


def _described(line: Array, columns: int) -> str:
    parts = []
    for kind, run in groupby(line.tolist(), key=lambda element: min(element, 0)):
        elements = list(run)
        if kind in _FILLERS:
            parts.append(f"{len(elements)} {_FILLERS[kind]}")
        else:
            parts += _slices([divmod(element, columns) for element in elements])
    return ", ".join(parts)


def _slices(cells: list[tuple[int, int]]) -> list[str]:
    slices = []
    while cells:
        row, column = cells[0]
        across = _run_length(cells, row_step=0, column_step=1)
        down = _run_length(cells, row_step=1, column_step=0)
        if across > 1:
            slices.append(f"x[{row}, {column}:{column + across}]")
        elif down > 1:
            slices.append(f"x[{row}:{row + down}, {column}]")
        else:
            slices.append(f"x[{row}, {column}]")
        cells = cells[max(across, down) :]
    return slices


def _run_length(cells: list[tuple[int, int]], row_step: int, column_step: int) -> int:
    row, column = cells[0]
    for length, cell in enumerate(cells):
        if cell != (row + length * row_step, column + length * column_step):
            return length
    return len(cells)
