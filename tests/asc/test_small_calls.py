"""The public calls that no larger test is about."""

import numpy as np
import pytest

import ascendsim
import ascendsim_kernels as kernels
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import rms_norm_quant, tiles
from harness import assert_same, in_ub

X = np.arange(256, dtype=np.float32)


def test_addresses_sizes_and_printing(capsys):
    class Sizes(asc.Struct):
        rows = asc.Field(asc.int32, 3)

    @asc.jit
    def kernel(x):
        far = asc.GlobalTensor(asc.GlobalTensor(asc.get_user_workspace(x)).get_phy_addr(16))
        near = asc.LocalTensor(asc.float32, tile_size=20)
        asc.data_copy(near, far, 16)
        sizes = Sizes()
        copy = sizes.create_local()
        copy.rows = 4
        element = near.get_phy_addr(8).get_value(1)
        asc.printf("%d %.1f %d %d\n", near.get_length(), element, sizes.rows, copy.rows)

    kernel[1](X)
    assert capsys.readouterr().out == "80 25.0 3 4\n"


@pytest.mark.parametrize("direction", asc.CacheRwMode)
def test_an_l2_hint_holds_in_its_own_direction(direction):
    @asc.jit
    def kernel(x):
        far, near = asc.GlobalTensor(x), asc.LocalTensor(asc.float32, tile_size=256)
        far.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE, direction)
        for _ in range(2):
            asc.data_copy(near, far, 256)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(far, near, 256)

    traffic = kernel[1](X.copy()).traffic
    assert traffic.hbm_read_bytes == (1024 if direction.name == "WRITE" else 2048)
    assert traffic.hbm_written_bytes == (0 if direction.name == "READ" else 1024)


def test_an_address_register_sums_its_counters():
    @asc.vf
    def transpose_registers(y, x):
        value, every = reg.RegTensor(asc.float32), reg.create_mask(asc.float32)
        for i in asc.range(2):
            for j in asc.range(2):
                reg.load_align(value, x, offset=reg.create_addr_reg(asc.float32, i, 128, j, 64))
                reg.store_align(
                    y, value, every, offset=reg.create_addr_reg(asc.float32, i, 64, j, 128)
                )

    assert_same(in_ub(transpose_registers, X * 0, X)[0], X.reshape(2, 2, 64).swapaxes(0, 1).ravel())


@pytest.mark.parametrize("part", reg.HighLowPart)
def test_unpack_takes_either_half(part):
    @asc.vf
    def widen(y, x):
        narrow, wide = reg.RegTensor(asc.int16), reg.RegTensor(asc.int32)
        reg.load_align(narrow, x)
        reg.unpack(wide, narrow, part)
        reg.store_align(y, wide, reg.create_mask(asc.int32))

    x = np.arange(-64, 64, dtype=np.int16)
    expected = x[:64] if part is reg.HighLowPart.LOWEST else x[64:]
    assert_same(in_ub(widen, np.zeros(64, np.int32), x)[0], expected)


def test_the_helpers_of_the_operators_make_a_kernel():
    rows, length = 3, 70

    @asc.vf
    def halve_and_sum(y, sums, x):
        every = reg.create_mask(asc.float32)
        for row in asc.range(rows):
            total = tiles.constant(0.0)
            for at, mask in tiles.chunks(length):
                value = tiles.load_float(x[row * tiles.pitch(length, x.dtype) + at :], mask)
                reg.add(total, total, value, every)
                reg.muls(value, value, 0.5, mask)
                tiles.store_float(y[row * tiles.pitch(length, y.dtype) + at :], value, mask)
            reg.reduce_sum(total, total, every)
            tiles.store_first(sums[row:], total)
        tiles.stores_then_loads()

    @asc.jit
    def kernel(y, x):
        asc.TPipe()
        x_queue = tiles.make_queue(tiles.IN, 1, rows * tiles.row_bytes(length, x.dtype), "x")
        y_queue = tiles.make_queue(tiles.OUT, 1, rows * tiles.row_bytes(length, y.dtype), "y")
        sums = tiles.make_scratch(rows, "sums")
        source = tiles.load_tile(x_queue, asc.GlobalTensor(x), rows, length, gap=10)
        result = y_queue.alloc_tensor(y.dtype)
        halve_and_sum(result, sums, source)
        x_queue.free_tensor(source)
        tiles.store_tile(y_queue, asc.GlobalTensor(y), result, rows, length)
        found.extend(sums.get_value(row) for row in range(rows))

    x = np.arange(rows * 80, dtype=np.float16).reshape(rows, 80)
    y, found = ascendsim.empty((rows, length), np.int8), []
    kernel[1](y, x)
    assert_same(y, np.rint(x[:, :length] / 2))
    assert found == x[:, :length].sum(axis=1, dtype=float).tolist()


def test_the_hooks_of_a_simulator_see_each_core_and_each_launch():
    seen = []

    class Watching(ascendsim.Simulator):
        def core_finished(self, index, *_):
            seen.append(index)

        def launch_finished(self, profile):
            seen.append(profile.cores)

    with Watching():
        asc.jit(lambda: None)[3]()
    assert seen == [0, 1, 2, 3]


def test_an_operator_describes_its_inputs_and_outputs():
    operator = rms_norm_quant.OPERATOR
    inputs = operator.inputs_for((2, 64), "float16", optional=["beta"], types={"gamma": "float16"})
    assert [name for name, x in inputs.items() if not x.optional] == [
        "x",
        "gamma",
        "scales1",
        "beta",
    ]
    ones = np.ones((2, 64), np.float16)
    tiling = ascendsim.as_tiling(rms_norm_quant.RmsNormQuantTiling, {"cores": 1})
    result = kernels.rms_norm_quant_v3(ones, ones[0], ones[0], tiling=tiling)
    assert list(operator.outputs_of(result)) == ["y1"]
    assert result.profile.cores == 1


def test_parts_and_int4_on_the_host():
    assert all(ascendsim.device(name).name == name for name in ascendsim.part_names())
    assert ascendsim.unpack_int4(np.uint8([0x7F, 0x08])).tolist() == [-1, 7, -8, 0]
