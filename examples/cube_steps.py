"""The steps of a small matrix multiply, from which the cube's mistakes are put together.

Every kernel there computes c = a @ b.T, where b has 64 rows, in tiles of 64 by 64 by 64.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc

SIDE = 64
TILE = SIDE * SIDE
SLOT_BYTES = 4 * TILE
# The bits of the float32 0.5, and bit 46 for a signed result. trans_quant_param makes such words.
HALF_AS_FLOAT32 = 0x3F000000
PACKED_HALF = 1 << 46 | HALF_AS_FLOAT32


class Slot(NamedTuple):
    """A tile of each operand in L1 and in L0, and one of the result in L0C."""

    a1: asc.LocalTensor
    b1: asc.LocalTensor
    a2: asc.LocalTensor
    b2: asc.LocalTensor
    c0: asc.LocalTensor


def slot(dtype: asc.DataType = asc.float16, number: int = 0) -> Slot:
    """A1 and B1 are one memory, so their tiles take turns in it."""
    sums = asc.int32 if dtype is asc.int8 else asc.float32
    address = number * SLOT_BYTES
    a1 = asc.LocalTensor(dtype, asc.TPosition.A1, 2 * address, TILE)
    b1 = asc.LocalTensor(dtype, asc.TPosition.B1, 2 * address + SLOT_BYTES, TILE)
    a2 = asc.LocalTensor(dtype, asc.TPosition.A2, address, TILE)
    b2 = asc.LocalTensor(dtype, asc.TPosition.B2, address, TILE)
    c0 = asc.LocalTensor(sums, asc.TPosition.CO1, address, TILE)
    return Slot(a1, b1, a2, b2, c0)


def sync(event: asc.HardEvent) -> None:
    asc.set_flag(event)
    asc.wait_flag(event)


def fetch(l1: asc.LocalTensor, gm: asc.GlobalTensor, k: int = SIDE, columns: int = SIDE) -> None:
    """MTE2: 64 rows of a matrix with k columns become fractals in L1."""
    asc.data_copy(l1, gm, asc.Nd2NzParams(1, SIDE, columns, 0, k, SIDE, 1, 0))


def feed(l0: asc.LocalTensor, l1: asc.LocalTensor, columns: int = SIDE) -> None:
    """MTE1: fractals go to L0A or L0B. A fractal has 16 rows of 32 bytes."""
    strips = columns * l1.dtype.sizeof() // 32
    asc.load_data(l0, l1, asc.LoadData2DParamsV2(0, 0, SIDE // 16, strips, SIDE // 16, SIDE // 16))


def stage(tiles: Slot, a: asc.GlobalTensor, b: asc.GlobalTensor, k: int = SIDE) -> None:
    """Takes a tile of each operand all the way to L0, with every flag that this needs."""
    sync(asc.HardEvent.MTE1_MTE2)
    fetch(tiles.a1, a, k)
    fetch(tiles.b1, b, k)
    sync(asc.HardEvent.MTE2_MTE1)
    sync(asc.HardEvent.M_MTE1)
    feed(tiles.a2, tiles.a1)
    feed(tiles.b2, tiles.b1)
    sync(asc.HardEvent.MTE1_M)


def multiply(tiles: Slot, is_first: bool = True, unit_flag: int = 0, depth: int = SIDE) -> None:
    """M: the first step of a sum replaces what L0C holds, and the others add to it."""
    params = asc.MmadParams(SIDE, SIDE, depth, unit_flag=unit_flag, cmatrix_init_val=is_first)
    asc.mmad(tiles.c0, tiles.a2, tiles.b2, params)


def store(c: asc.GlobalTensor, tiles: Slot, unit_flag: int = 0) -> None:
    """FIX: the result goes to GM, row by row."""
    asc.fixpipe(c, tiles.c0, asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, unit_flag=unit_flag))


def product(a: asc.GlobalTensor, b: asc.GlobalTensor) -> Slot:
    """One whole tile, ready for FIX."""
    tiles = slot(a.dtype)
    stage(tiles, a, b)
    sync(asc.HardEvent.FIX_M)
    multiply(tiles)
    sync(asc.HardEvent.M_FIX)
    return tiles


class Matrices(NamedTuple):
    c: asc.GlobalTensor
    a: asc.GlobalTensor
    b: asc.GlobalTensor
    workspace: asc.GlobalTensor  # A tile of float32.
    words: asc.GlobalTensor  # PACKED_HALF, for each column.


Body = Callable[[Matrices, bool], None]


class Mistake(NamedTuple):
    """A kernel that takes `fixed`, which applies its cure. `kind` groups the variants."""

    kind: int
    body: Body
    m: int = SIDE
    k: int = SIDE
    dtype: str = "float16"
    out_dtype: str = "float32"
    kernel_type: asc.KernelType = asc.KernelType.AIC_ONLY
    expected: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda a, b: a @ b.T

    def run(self, fixed: bool) -> str | None:
        """Returns a report if the values are wrong. The inputs are small, so all sums are exact."""

        @asc.jit(name=self.body.__name__, kernel_type=self.kernel_type)
        def kernel(
            c: asc.GlobalAddress,
            a: asc.GlobalAddress,
            b: asc.GlobalAddress,
            workspace: asc.GlobalAddress,
            words: asc.GlobalAddress,
        ) -> None:
            tensors = [asc.GlobalTensor(address) for address in (c, a, b, workspace, words)]
            self.body(Matrices(*tensors), fixed)

        rng = np.random.default_rng(0)
        a = rng.integers(-1, 2, (self.m, self.k))
        b = rng.integers(-1, 2, (SIDE, self.k))
        c = ascendsim.empty((self.m, SIDE), self.out_dtype)
        workspace = np.zeros(TILE, np.float32)
        words = np.full(SIDE, PACKED_HALF, np.uint64)
        kernel[1](c, a.astype(self.dtype), b.astype(self.dtype), workspace, words)
        comparison = ascendsim.compare(c, self.expected(a, b).astype(self.out_dtype))
        return None if comparison else str(comparison)

    def message(self, fixed: bool = False) -> str | None:
        """All that the simulator says, and how the values are wrong; or None if all is well."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ascendsim.KernelWarning)
            try:
                outcome = self.run(fixed)
            except ascendsim.KernelError as error:
                outcome = str(error)
        lines = [f"warning: {warning.message}" for warning in caught]
        if outcome is not None:
            lines.append(outcome)
        return "\n".join(lines) or None


def collector(mistakes: list[Mistake], **defaults: object) -> Callable[..., Callable[[Body], Body]]:
    """Makes a decorator that adds a body to `mistakes`, with the fields of its Mistake."""

    def mistake(kind: int, **fields: object) -> Callable[[Body], Body]:
        def add(body: Body) -> Body:
            mistakes.append(Mistake(kind, body, **defaults | fields))
            return body

        return add

    return mistake


def show(mistakes: list[Mistake]) -> None:
    for mistake in mistakes:
        print(f"{mistake.kind}. {mistake.body.__doc__}\n{mistake.message()}\n")
