"""A layout as SVG: the matrix above, and the memory below, with each element in one colour."""

from html import escape
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ascendsim.toolkit.layouts.placement import LINES_PER_GROUP, PADDING, UNDEFINED, Placement
from ascendsim_isa.errors import printable
from ascendsim_isa.formats.dtypes import Array

# Tints of the Okabe-Ito colours. A group of lines has one pair, and its lines take turns in it.
_TINTS = (
    ("#cfe8f8", "#a9d6f3"),
    ("#fbe6b8", "#f5d185"),
    ("#c4ebdd", "#98dbc3"),
    ("#f3dbe8", "#e7bbd4"),
    ("#faf6c0", "#f2eb8a"),
    ("#f8d5bd", "#f1b68d"),
)
_FILLERS = {UNDEFINED: ("#e4e4e4", "·"), PADDING: ("#ffffff", "pad")}
_MARGIN_PX = 12
_RULER_PX = 34  # Room for the numbers to the left of a grid.
_LINE_PX = 14
_TEXT_LINE_PX = 18
_DIGIT_PX = 5
_CELL_PADDING_PX = 7
_LETTER_PX = 7  # Room for an average letter of a heading.
_LEAST_WIDTH_PX = 720
_WRAP_PX = 1150  # Groups stand side by side up to this width, or to that of the matrix.


class _Cell(NamedTuple):
    colour: str
    label: str


class _Canvas:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.width_px = _LEAST_WIDTH_PX

    def sentence(self, words: str, x: int, top: int, weight: str = "normal") -> None:
        style = f'font-size="12" text-anchor="start" font-weight="{weight}"'
        self._text(words, x, top + 13, style)
        self.width_px = max(self.width_px, x + _LETTER_PX * len(words))

    def _text(self, words: str, x: int, y: int, style: str = "") -> None:
        attributes = f'x="{x}" y="{y}" {style}'.rstrip()
        self.shapes.append(f"<text {attributes}>{escape(printable(words))}</text>")

    def ruler_above(self, count: int, left: int, top: int, cell_px: int) -> None:
        for number in range(count):
            self._text(str(number), left + number * cell_px + cell_px // 2, top + 10, 'fill="#666"')

    def line(self, number: int, cells: list[_Cell], left: int, top: int, cell_px: int) -> None:
        self._text(str(number), left - 4, top + 10, 'text-anchor="end" fill="#666"')
        x = left
        for colour, run in groupby(cell.colour for cell in cells):
            width = cell_px * len(list(run))
            size = f'width="{width}" height="{_LINE_PX}"'
            self.shapes.append(f'<rect x="{x}" y="{top}" {size} fill="{colour}"/>')
            x += width
        for place, cell in enumerate(cells):
            self._text(cell.label, left + place * cell_px + cell_px // 2, top + 10)
        self.width_px = max(self.width_px, x + _MARGIN_PX)

    def frame(self, left: int, top: int, width: int, height: int) -> None:
        size = f'width="{width}" height="{height}"'
        self.shapes.append(f'<rect x="{left}" y="{top}" {size} fill="none" stroke="#888"/>')

    def finished(self, title: str, height_px: int) -> str:
        size = f'width="{self.width_px}" height="{height_px}"'
        box = f'viewBox="0 0 {self.width_px} {height_px}"'
        font = 'font-family="sans-serif" font-size="8" text-anchor="middle"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {box} {font}>'
        name = f"<title>{escape(printable(title))}</title>"
        return "\n".join([opening, name, f'<rect {size} fill="white"/>', *self.shapes, "</svg>\n"])


def svg(placement: Placement, title: str, values: Array | None) -> str:
    """With `values`, every cell shows the value of its element."""
    offsets = placement.offsets()
    if values is None:
        matrix_labels = [str(offset) if offset >= 0 else "-" for offset in offsets.flat]
        memory_labels = [f"{row},{column}" for row, column in np.ndindex(placement.shape)]
        in_matrix = "the offset at which that element lies"
        in_memory = "the row and column of its element"
    else:
        matrix_labels = [f"{float(value):.4g}" for value in values.flat]
        memory_labels = matrix_labels
        in_matrix = "its value, in the colour of its place below"
        in_memory = "the value that it holds"

    canvas = _Canvas()
    top = _MARGIN_PX
    canvas.sentence(title, _MARGIN_PX, top, "bold")
    top += _TEXT_LINE_PX + _MARGIN_PX
    canvas.sentence(f"The matrix. Each cell shows {in_matrix}.", _MARGIN_PX, top)
    top = _draw_matrix(canvas, placement, offsets, matrix_labels, top + _TEXT_LINE_PX)
    top += _MARGIN_PX
    line_bytes = placement.line_elements * placement.dtype.sizeof()
    memory = f"{placement.memory.name}, in lines of {line_bytes} bytes"
    canvas.sentence(f"{memory}. Each cell shows {in_memory}.", _MARGIN_PX, top)
    top += _TEXT_LINE_PX
    for sentence in _key(placement):
        canvas.sentence(sentence, _MARGIN_PX, top)
        top += _TEXT_LINE_PX
    top = _draw_memory(canvas, placement, memory_labels, top + _MARGIN_PX // 2)
    return canvas.finished(title, top)


def _key(placement: Placement) -> list[str]:
    sentences = ["The number before a line is its offset, which counts elements."]
    if PADDING in placement.contents:
        sentences.append("A white cell is padding that a copy has written, such as a zero.")
    if UNDEFINED in placement.contents:
        sentences.append("A grey cell is undefined: it may hold anything.")
    return sentences


def _colour(placement: Placement, offset: int) -> str:
    if offset < 0:
        return _FILLERS[UNDEFINED][0]
    pair = _TINTS[offset // placement.group_elements % len(_TINTS)]
    return pair[offset // placement.line_elements % 2]


def _cell_px(labels: list[str]) -> int:
    return _DIGIT_PX * max(3, *map(len, labels)) + _CELL_PADDING_PX


def _draw_matrix(
    canvas: _Canvas, placement: Placement, offsets: Array, labels: list[str], top: int
) -> int:
    """Returns the lower edge of what it drew."""
    rows, columns = placement.shape
    left = _MARGIN_PX + _RULER_PX
    cell_px = _cell_px(labels)
    canvas.ruler_above(columns, left, top, cell_px)
    top += _LINE_PX
    for row in range(rows):
        cells = []
        for column in range(columns):
            colour = _colour(placement, offsets[row, column])
            cells.append(_Cell(colour, labels[row * columns + column]))
        canvas.line(row, cells, left, top + row * _LINE_PX, cell_px)
    canvas.frame(left, top, columns * cell_px, rows * _LINE_PX)
    return top + rows * _LINE_PX


def _draw_memory(canvas: _Canvas, placement: Placement, labels: list[str], top: int) -> int:
    """Returns the lower edge of what it drew."""
    cell_px = _cell_px(labels)
    grid_px = placement.line_elements * cell_px
    title_px = _LETTER_PX * len(placement.group_title(placement.group_starts[-1]))
    group_width_px = _RULER_PX + max(grid_px, title_px) + _MARGIN_PX
    group_height_px = _TEXT_LINE_PX + LINES_PER_GROUP * _LINE_PX + _MARGIN_PX
    side_by_side = max(1, max(_WRAP_PX, canvas.width_px) // group_width_px)

    bottom = top
    for number, start in enumerate(placement.group_starts):
        down, across = divmod(number, side_by_side)
        left = _MARGIN_PX + _RULER_PX + across * group_width_px
        title_top = top + down * group_height_px
        canvas.sentence(placement.group_title(start), left, title_top)
        grid_top = title_top + _TEXT_LINE_PX
        lines = placement.lines_of_group(start)
        for place, (first, line) in enumerate(lines.items()):
            cells = _memory_cells(line, _colour(placement, first), labels)
            canvas.line(first, cells, left, grid_top + place * _LINE_PX, cell_px)
        canvas.frame(left, grid_top, grid_px, len(lines) * _LINE_PX)
        bottom = max(bottom, grid_top + len(lines) * _LINE_PX + _MARGIN_PX)
    return bottom


def _memory_cells(line: Array, colour: str, labels: list[str]) -> list[_Cell]:
    cells = []
    for element in line.tolist():
        if element in _FILLERS:
            cells.append(_Cell(*_FILLERS[element]))
        else:
            cells.append(_Cell(colour, labels[element]))
    return cells
