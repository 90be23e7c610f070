"""Layout pictures, against layouts that are made here with NumPy's pad, reshape and transpose."""

import re
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc, layout_of

UNDEFINED = -1
PADDING = -2
SVG = "{http://www.w3.org/2000/svg}"


def numbered(rows, columns):
    return np.arange(rows * columns).reshape(rows, columns)


def padded(matrix, axis, multiple, filler):
    widths = [(0, 0), (0, 0)]
    widths[axis] = (0, -matrix.shape[axis] % multiple)
    return np.pad(matrix, widths, constant_values=filler)


def in_strips(matrix, width):
    return np.concatenate([strip.ravel() for strip in np.hsplit(matrix, matrix.shape[1] // width)])


def reference(shape, size_bytes, memory, transpose):
    x = numbered(*shape)
    width = 32 // size_bytes
    if memory == "GM":
        return x.ravel()
    if memory == "UB":
        return padded(x, 1, width, UNDEFINED).ravel()
    if memory == "L0C":
        return in_strips(padded(padded(x, 1, 16, UNDEFINED), 0, 16, UNDEFINED), 16)
    if memory == "L1" and transpose:
        x = x.T
    # The copy to L1 fills up its last strip with zeros, and writes no row that it was not given.
    x = padded(padded(x, 1, width, PADDING), 0, 16, UNDEFINED)
    if memory != "L1" and transpose:
        side = max(16, width)
        x = padded(padded(x, 1, side, UNDEFINED), 0, side, UNDEFINED).T
    return in_strips(x, width)


ROUTES = [(memory, False) for memory in ("GM", "UB", "L1", "L0A", "L0B", "L0C")]
ROUTES += [(memory, True) for memory in ("L1", "L0A", "L0B")]


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
@pytest.mark.parametrize(("memory", "transpose"), ROUTES)
def test_every_element_lies_where_numpy_puts_it(memory, transpose, dtype):
    random = np.random.default_rng([len(memory), transpose, np.dtype(dtype).itemsize])
    for shape in [(1, 1), tuple(random.integers(17, 50, 2))]:
        layout = layout_of(np.zeros(shape, dtype), memory, transpose=transpose)
        expected = reference(shape, np.dtype(dtype).itemsize, memory, transpose)
        np.testing.assert_array_equal(layout.contents, expected)
        np.testing.assert_array_equal(expected[layout.offsets], numbered(*shape))


@pytest.mark.parametrize(
    ("dtype", "shape", "memory"),
    [
        (np.float32, (128, 128), "L0B"),
        (np.int32, (128, 128), "L0C"),
        (ml_dtypes.bfloat16, (3, 40), "L0A"),
        (ml_dtypes.float8_e5m2, (40, 3), "L1"),
        (np.uint16, (32, 32), "L1"),
    ],
)
def test_other_types_and_the_largest_size(dtype, shape, memory):
    layout = layout_of(ascendsim.placeholder(shape, dtype), memory)
    expected = reference(shape, np.dtype(dtype).itemsize, memory, False)
    np.testing.assert_array_equal(layout.contents, expected)


def test_a_function_of_your_own_shows_what_its_strides_do():
    def half_of_the_rows(x):
        tile = asc.LocalTensor(x.dtype, asc.TPosition.A1, 0, 512)
        asc.fill(tile, asc.InitConstValueParams(1, 32, 0, 1.0))
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        asc.data_copy(tile, x, asc.Nd2NzParams(1, 2, 32, 0, 64, 5, 1))
        return tile

    layout = layout_of(np.zeros((4, 32), np.float16), half_of_the_rows)
    assert layout.offsets[:, [0, 16]].tolist() == [[0, 80], [-1, -1], [16, 96], [-1, -1]]
    assert np.count_nonzero(layout.contents == PADDING) == 512 - 64
    assert "in L1, as half_of_the_rows leaves it" in str(layout)


def test_the_text_gives_each_line_as_slices():
    x = np.zeros((18, 20), np.float16)
    assert str(layout_of(x, "L1")).splitlines()[:14] == [
        "float16 x[18, 20] in L1, after data_copy with Nd2NzParams (NZ)",
        "  offset  holds",
        "fractal 0, bytes 0 to 511",
        "       0  x[0, 0:16]",
        "      16  x[1, 0:16]",
        "     ...",
        "     240  x[15, 0:16]",
        "fractal 1, bytes 512 to 1023",
        "     256  x[16, 0:16]",
        "     272  x[17, 0:16]",
        "     288  16 undefined",
        "     304  16 undefined",
        "     ...",
        "     496  16 undefined",
    ]
    assert "512  x[0, 16:20], 12 of padding" in str(layout_of(x, "L1"))
    assert "528  x[16:18, 1], 14 undefined" in str(layout_of(x, "L0B", transpose=True))
    assert "16  x[0, 16:20], x[1, 0:12]" in str(layout_of(x, "GM"))


def cell_labels(svg):
    """Rulers and sentences have a style of their own; cells have only a place."""
    texts = ElementTree.fromstring(svg).iter(f"{SVG}text")
    return [text.text for text in texts if set(text.attrib) == {"x", "y"}]


def test_the_text_elides_no_line_at_which_the_pattern_changes():
    text = str(ascendsim.layout_of(np.zeros((4, 20), np.float16), "GM"))
    assert "x[1, 12:20], x[2, 0:8]" in text
    assert "..." not in text


def test_the_picture_labels_every_cell_of_the_matrix_and_of_the_memory(tmp_path):
    layout = layout_of(np.zeros((18, 20), np.float16), "L0A")
    layout.save_svg(tmp_path / "layout.svg")
    assert (tmp_path / "layout.svg").read_text("utf-8") == layout._repr_svg_()

    contents = reference((18, 20), 2, "L0A", False).tolist()
    names = {UNDEFINED: "·", PADDING: "pad"}
    in_matrix = [str(contents.index(element)) for element in range(18 * 20)]
    in_memory = [names.get(element, f"{element // 20},{element % 20}") for element in contents]
    assert cell_labels(layout.svg()) == in_matrix + in_memory


def test_the_picture_can_show_values():
    x = np.float32([[1.5, -2], [np.inf, 4]])
    labels = cell_labels(layout_of(x, "L1", transpose=True, values=True).svg())
    assert [label for label in labels if label not in ("·", "pad")] == [
        *("1.5", "-2", "inf", "4"),
        *("1.5", "inf", "-2", "4"),
    ]


def test_a_name_stays_text():
    def copies(x):
        return x

    copies.__name__ = "<script>\x1b"
    layout = layout_of(np.zeros((1, 1), np.int8), copies)
    assert "<script>" in ElementTree.fromstring(layout.svg()).find(f"{SVG}title").text
    assert "\x1b" not in str(layout)


def test_it_works_in_a_timing_only_run_and_adds_no_profile():
    with ascendsim.Simulator(values=False, checks=False) as simulator:
        layout = layout_of(ascendsim.sample((2, 17), np.float16), "L1")
    assert layout.offsets[1, 16] == 272
    assert not simulator.profiles


def doubled(x):
    tile = asc.LocalTensor(x.dtype, tile_size=16)
    asc.data_copy(tile, x, 16)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(tile, tile, 2.0, 16)
    return tile


SMALL = np.zeros((4, 4), np.float16)


@pytest.mark.parametrize(
    ("matrix", "options", "phrase"),
    [
        (np.zeros(8, np.int8), {}, "two axes, and this has shape (8,)"),
        (None, {}, "two axes"),
        (np.zeros((0, 4), np.int8), {}, "is 0 by 4"),
        (ascendsim.placeholder((129, 1 << 30), np.int8), {}, "takes 1 to 128 rows and columns"),
        (np.zeros((4, 4)), {}, "is float64"),
        (np.array([["a"]]), {}, "8, 16 and 32 bits"),
        (SMALL, {"where": "L2"}, "one of GM, UB, L1, L0A, L0B, L0C, or a function"),
        (SMALL, {"where": "L0C", "transpose": True}, "only with L1, L0A, L0B"),
        (ascendsim.placeholder((4, 4), np.int8), {"values": True}, "no values to show"),
        (SMALL, {"where": doubled}, "also changes the values"),
        (SMALL, {"where": lambda x: asc.LocalTensor(x.dtype)}, "shows 1 to 32768"),
    ],
)
def test_bad_input_is_refused_with_its_cause(matrix, options, phrase):
    with pytest.raises(ValueError, match=re.escape(phrase)):
        layout_of(matrix, **options)


def test_a_function_must_return_its_tensor():
    with pytest.raises(TypeError, match="must return the tensor to draw, not NoneType"):
        layout_of(SMALL, lambda x: None)
