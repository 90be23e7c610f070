"""Forms of calls that pyasc programs use."""

import numpy as np
import pytest

from ascendsim import asc
from harness import fault


@pytest.mark.parametrize(
    ("text", "values", "printed"),
    [
        (
            "%d %ld %llu %5.2f|%-3s|",
            (1, -2, np.uint64(3), np.float16(0.5), "a"),
            "1 -2 3  0.50|a  |",
        ),
        ("%u %#x %lx %hhu", (-1, 255, -1, -1), "4294967295 0xff ffffffffffffffff 255"),
        ("%p %c %*d 100%%", (4096, 65, 3, 7), "0x1000 A   7 100%"),
        ("no arguments\\n", (), "no arguments\n"),
    ],
)
def test_printf_has_the_formats_of_c(text, values, printed, capsys):
    asc.jit(lambda: asc.printf(text, *values))[1]()
    assert capsys.readouterr().out == printed


def test_printf_refuses_what_does_not_fit_its_format():
    fault("argument", asc.jit(lambda: asc.printf("%d %d", 1))[1])
    fault("argument", asc.jit(lambda: asc.printf("%f", "text"))[1])


def test_one_buffer_passes_through_three_pipes():
    at = asc.TPosition

    @asc.jit
    def kernel(x, y, positions):
        queue = asc.TQueBind(at.VECIN, at.VECOUT, 1)
        asc.TPipe().init_buffer(queue, 1, 32)
        for start in (0, 8):
            tile = queue.alloc_tensor(x.dtype)
            asc.data_copy(tile, asc.GlobalTensor(x)[start:], 8)
            queue.enque(tile, at.GM, at.VECIN)
            tile = queue.deque(x.dtype, at.GM, at.VECIN)
            asc.adds(tile, tile, 1, 8)
            queue.enque(tile, *positions())
            tile = queue.deque(x.dtype, *positions())
            asc.data_copy(asc.GlobalTensor(y)[start:], tile, 8)
            queue.free_tensor(tile)

    x = np.arange(16, dtype=np.float32)
    y = np.zeros_like(x)
    kernel[1](x, y, lambda: (at.VECOUT, at.GM))
    assert (y == x + 1).all()
    fault("race", kernel[1], x, y, lambda: ())
