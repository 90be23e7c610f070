"""Functions that keep more values live than there are registers."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.timing.vector.machine_code import PREDICATE, VECTOR, Machine, Repeat, flatten
from ascendsim.timing.vector.spills import compiled

F32 = asc.float32


def loaded(x, number):
    value = reg.RegTensor(F32)
    reg.load_align(value, x, offset=64 * number)
    return value


@asc.vf
def hold(y, x, live, trips=1):
    """With the total, `live` values are live at once."""
    every = reg.create_mask(F32)
    total, *held = [loaded(x, k) for k in range(live)]
    for _ in asc.range(trips):
        for value in held:
            reg.add(total, total, value, every)
    reg.store_align(y, total, every)


def launch(function, *args):
    @asc.jit
    def kernel():
        x = asc.LocalTensor(F32, addr=0, tile_size=6400)
        y = asc.LocalTensor(F32, addr=25600, tile_size=6400)
        asc.duplicate(x, 1.0, 6400)
        function(y, x, *args)

    return kernel[1]()


def test_32_values_fit_and_33_spill():
    assert launch(hold, 32, 4).assumed_timings == []
    assert launch(hold, 33, 4).assumed_timings == ["register spills"]


def test_each_reload_waits_for_a_barrier():
    longer = launch(hold, 50, 5).vector_functions[-1]
    shorter = launch(hold, 50, 4).vector_functions[-1]
    # Three registers are kept for reloading. A barrier lasts 7 cycles, and the next starts 4 later.
    assert longer.cycles - shorter.cycles == (50 - 29) * (7 + 4)
    assert "spills" in longer.limit


def test_the_stack_holds_24_registers():
    launch(hold, 32 + 24)
    with pytest.raises(ascendsim.KernelError, match="6400 bytes of stack"):
        launch(hold, 32 + 25)


@asc.vf
def reuse(y, x):
    every = reg.create_mask(F32)
    values = [reg.RegTensor(F32) for _ in range(80)]
    for _ in range(2):
        for k, value in enumerate(values):
            reg.load_align(value, x, offset=64 * k)
            reg.store_align(x, value, every, offset=64 * k)
        reg.local_mem_bar(reg.MemType.VEC_ALL, reg.MemType.VEC_ALL)


@asc.vf
def constants(y, x):
    masks = [reg.create_mask(F32) for _ in range(80)]
    factors = [reg.RegTensor(F32) for _ in masks]
    for k, factor in enumerate(factors):
        reg.duplicate(factor, float(k))
    for trip in asc.range(4):
        value = loaded(x, trip)
        for factor, mask in zip(factors, masks, strict=True):
            reg.add(value, value, factor, mask)
        reg.store_align(y, value, masks[0], offset=64 * trip)


@asc.vf
def widely_unrolled(y, x):
    left = reg.counter(6400)
    for trip in asc.range(100, unroll=50):
        mask = reg.update_mask(F32, left)
        reg.store_align(y, loaded(x, trip), mask, offset=64 * trip)


@pytest.mark.parametrize("function", [reuse, constants, widely_unrolled])
def test_what_a_compiler_need_not_hold_does_not_spill(function):
    assert launch(function).assumed_timings == []


def random_code(rng):
    names = [(VECTOR, k) for k in range(rng.integers(30, 60))]
    names += [(PREDICATE, k) for k in range(rng.integers(2, 14))]

    def some(count, file):
        of_file = [name for name in names if name[0] == file]
        return tuple(of_file[k] for k in rng.integers(len(of_file), size=count))

    def arithmetic():
        srcs = some(3, VECTOR) + some(1, PREDICATE)
        return tuple(Machine("VADD", "f32", some(1, VECTOR), srcs) for _ in range(2))

    first = [Machine("VLDS", "f32", (name,)) for name in names]
    loops = [Repeat(3, sum((arithmetic() for _ in range(20)), ())) for _ in range(2)]
    return (*first, *loops)


@pytest.mark.parametrize("seed", range(10))
def test_spilled_code_fits_the_registers_and_keeps_its_arithmetic(seed):
    code = random_code(np.random.default_rng(seed))
    allocated = compiled(code)
    for (file, _), number in allocated.numbers.items():
        assert number < {VECTOR: 32, PREDICATE: 7}[file]
    additions = [times for item, times in flatten(allocated.code) if item.mnemonic == "VADD"]
    assert sum(additions) == 2 * 3 * 40
