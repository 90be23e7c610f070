"""Long hardware loops whose trips differ."""

import numpy as np

from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub

ROWS = np.arange(1024 * 8, dtype=np.float32).reshape(1024, 8)


def last_row_read(trips, row_of):
    @asc.vf
    def read_rows(y, x):
        value = reg.RegTensor(x.dtype)
        first_block = reg.create_mask(x.dtype, reg.MaskPattern.VL8)
        for trip in asc.range(trips):
            reg.load_align(value, x[8 * row_of(trip) :])
        reg.store_align(y, value, first_block)

    return in_ub(read_rows, np.zeros(8, np.float32), ROWS)[0]


def test_too_many_unlike_trips_are_refused_before_most_are_traced():
    traced = []

    def scattered_row(trip):
        traced.append(None)
        return trip * trip % 1009

    fault("capacity", last_row_read, 65535, scattered_row, match="all differ")
    assert len(traced) < 1000


def test_fewer_unlike_trips_run():
    assert_same(last_row_read(300, lambda trip: trip * trip % 1009), ROWS[299 * 299 % 1009])
