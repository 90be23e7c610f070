"""What the cube core's calls compute, element by element, written apart from the simulator.

A model of a move returns a dict from the places that it writes to the places that they come from,
both in elements. ZERO stands for an element that is cleared. `c0` is the elements in 32 bytes.
"""

import math
import struct
from fractions import Fraction
from itertools import product

import numpy as np

from exact import FORMATS, exponent_of, to_float, to_integer

ZERO = -1


def up(x, multiple):
    return -(-x // multiple) * multiple


def grid(*sizes):
    return product(*map(range, sizes))


def nz(row, column, pitch, c0):
    return (column // c0 * pitch + row) * c0 + column % c0


def moved(places, before, source):
    """What a destination that held `before` holds after a move."""
    after = before.copy()
    targets = np.array(list(places), int)
    origins = np.array(list(places.values()), int)
    after[targets] = source[origins]
    after[targets[origins == ZERO]] = 0
    return after


def to_nz(p, c0, is_column_major=False):
    count = p.dn_num if is_column_major else p.nd_num
    places = {}
    for i, r, c in grid(count, p.n_value, up(p.d_value, c0)):
        block = c // c0 * p.dst_nz_c0_stride + r * p.dst_nz_n_stride
        target = i * p.dst_nz_matrix_stride + block * c0 + c % c0
        assert target not in places
        if c >= p.d_value:
            places[target] = ZERO
        elif is_column_major:
            places[target] = i * p.src_dn_matrix_stride + c * p.src_d_value + r
        else:
            places[target] = i * p.src_nd_matrix_stride + r * p.src_d_value + c
    return places


def bursts(p, c0):
    places = {}
    for burst, k in grid(p.block_count, p.block_len * c0):
        target = burst * (p.block_len + p.dst_stride) * c0 + k
        places[target] = burst * (p.block_len + p.src_stride) * c0 + k
    return places


def filled(p, c0):
    runs = grid(p.repeat_times, p.block_num * c0)
    return [run * (p.block_num + p.dst_gap) * c0 + k for run, k in runs]


def load_v2(p, c0):
    places = {}
    for r, c in grid(16 * p.m_step, c0 * p.k_step):
        row = 16 * p.m_start_position + r
        column = c0 * p.k_start_position + c
        if p.if_transpose:
            target = nz(c, r, 16 * p.dst_stride, c0)
        else:
            target = nz(r, c, 16 * p.dst_stride, c0)
        places[target] = nz(row, column, 16 * p.src_stride, c0)
    return places


def load_old(p, c0, is_left):
    """The load of earlier chips, as the vendor's source issues it on the 950."""
    start = 0 if p.if_transpose and not is_left else p.start_index
    step = 1 if p.if_transpose and is_left else 1 + p.dst_gap
    places = {}
    for i, r, c in grid(p.repeat_times, 16, c0):
        within = c * 16 + r if p.if_transpose else r * c0 + c
        places[i * step * 16 * c0 + within] = ((start + i) * p.src_stride * 16 + r) * c0 + c
    return places


def load_squares(p, c0):
    """load_data_with_transpose, for 8- and 16-bit data."""
    fractals = c0 // 16
    is_v2 = hasattr(p, "src_frac_gap")
    unit = 1 if is_v2 else fractals
    src_frac_gap = p.src_frac_gap if is_v2 else 0
    places = {}
    for i, r, c in grid(p.repeat_times, c0, c0):
        origin = unit * (p.start_index + i * p.src_stride) + r // 16 * (1 + src_frac_gap)
        target = i * (1 + p.dst_gap) + c // 16 * (1 + p.dst_frac_gap)
        places[(target * 16 + c % 16) * c0 + r] = (origin * 16 + r % 16) * c0 + c
    return places


def load_scales(p):
    places = {}
    for x, y, byte in grid(p.x_step, p.y_step, 32):
        origin = (p.x_start_position + x) * p.src_stride + p.y_start_position + y
        places[(x * p.dst_stride + y) * 32 + byte] = origin * 32 + byte
    return places


def scale_place(row, group, k):
    return (row // 16 * (k // 64) + group // 2) * 32 + 2 * (row % 16) + group % 2


def drain(p, layout, result_bytes, matrices=(1, 0, 0), row_step=1, vector_core=0):
    """Fixpipe. `matrices` is their number, and their strides in L0C and in the destination."""
    count, src_matrix_stride, dst_matrix_stride = matrices
    rows = range(p.m_size)
    columns = range(p.n_size)
    dual = getattr(p, "dual_dst_ctl", 0)
    if dual == 1:
        rows = rows[vector_core * p.m_size // 2 :][: p.m_size // 2]
    if dual == 2:
        columns = columns[vector_core * p.n_size // 2 :][: p.n_size // 2]

    places = {}
    for t, (i, row), (j, column) in product(range(count), enumerate(rows), enumerate(columns)):
        if layout == "ROW_MAJOR":
            target = t * dst_matrix_stride + i * p.dst_stride + j
        elif layout == "COLUMN_MAJOR":
            target = t * dst_matrix_stride + j * p.dst_stride + i
        elif p.is_channel_split:
            target = j // 8 * p.dst_stride + i * 8 + j % 8
        elif result_bytes > 1:
            target = j // 16 * p.dst_stride + i * 16 + j % 16
        elif j < len(columns) // 32 * 32:
            target = j // 32 * p.dst_stride + i * 32 + j % 32
        else:
            target = j // 32 * p.dst_stride + i * 16 + j % 16
        line = t * src_matrix_stride + column // 16 * p.src_stride + row * row_step
        assert target not in places
        places[target] = line * 16 + column % 16
    return places


def rounded(x, name, saturate=False):
    """A Python float, to nearest in a format; hifloat8 breaks ties away from zero."""
    if math.isnan(x):
        return 0.0 if saturate else x
    if math.isinf(x) and saturate:
        largest = 32768 if name == "hifloat8" else FORMATS[name][2]
        return math.copysign(largest, x)
    if math.isinf(x) or x == 0:
        return x
    return to_float(Fraction(x), name, "ROUND" if name == "hifloat8" else "RINT", saturate)


def hf32(x, ties_away):
    if x == 0:
        return x
    step = Fraction(2) ** (exponent_of(Fraction(x)) - 10)
    return float(to_integer(Fraction(x) / step, "ROUND" if ties_away else "RINT") * step)


def multiply(left, right, m, n, k, c0, start=None, is_gemv=False):
    """The (m, n) exact sums, from the numbers in L0A and L0B. `start(i, j)` is added to each."""
    sums = np.zeros((m, n), object)
    for i, j in grid(m, n):
        terms = [start(i, j)] if start else []
        for p in range(k):
            a = left[p] if is_gemv else left[nz(i, p, up(m, 16), c0)]
            terms.append(a * right[nz(j, p, up(n, 16), c0)])
        sums[i, j] = math.fsum(terms)
    return sums.astype(np.float64)


def word(scale, offset=0, is_signed=True):
    (bits,) = struct.unpack("<I", struct.pack("<f", scale))
    return is_signed << 46 | offset % 512 << 37 | bits >> 13 << 13


def convert(a, name, packed=None, relu=False, saturate=False):
    """One number of L0C as Fixpipe writes it. For 8-bit integers, the result is the byte."""
    if name == "int32":
        return max(a, 0) if relu else a
    f = rounded(float(a), "float32")
    p = f
    if packed is not None:
        (scale,) = struct.unpack("<f", struct.pack("<I", packed & 0xFFFFE000))
        p = rounded(f * scale, "float32")
    if relu and f < 0:
        p = 0.0
    if name not in ("int8", "uint8"):
        return p if name == "float32" else rounded(p, name, saturate)
    offset = packed >> 37 & 511
    if offset > 255:
        offset -= 512
    y = round(min(max(p, -256), 255)) + offset
    if packed >> 46 & 1:
        return min(max(y, -128), 127) % 256
    return min(max(y, 0), 255)
