"""The RmsNormQuantV3 kernel: what moves between GM and UB, and when.

No element of y can be computed until the whole row has been summed. Full-load keeps the row in UB
meanwhile. Recompute is for rows that do not fit: it reads x once for the sums, and again for y.
"""

from dataclasses import dataclass

from ascendsim import asc
from ascendsim_kernels.common import my_tiles, tiles_between
from ascendsim_kernels.rms_norm_quant.problem import Problem
from ascendsim_kernels.rms_norm_quant.quantise import Parameters, quantise
from ascendsim_kernels.rms_norm_quant.statistics import (
    TileShape,
    add_tile,
    rstd_of_rows,
    sums_to_rstd,
)
from ascendsim_kernels.rms_norm_quant.tiling import (
    ROWS_PER_GROUP,
    Plan,
    Sizes,
    folded_tiles,
    partials_pitch,
    tree_levels,
)
from ascendsim_kernels.tiles import (
    FLOAT_BYTES,
    IN,
    OUT,
    load_tile,
    make_queue,
    make_scratch,
    store_tile,
)

# Of the control register. While it is clear, each cast decides for itself whether to saturate.
_SATURATION_BIT = 60


@dataclass(slots=True)
class _Window:
    """Where a tile lies in x, and so in y."""

    first_row: int
    rows: int
    first_column: int
    columns: int


@dataclass(slots=True)
class _Outputs:
    y1: asc.LocalTensor
    y2: asc.LocalTensor | None


class _Core:
    """One core's tensors and queues, and the steps that both strategies take."""

    def __init__(
        self, problem: Problem, plan: Plan, sizes: Sizes, gm: dict[str, asc.GlobalTensor]
    ) -> None:
        self.problem = problem
        self.plan = plan
        self.sizes = sizes
        self.gm = gm

        self.x_queue = make_queue(IN, plan.buffers, sizes.x_tile_bytes, "x")
        self.y1_queue = make_queue(OUT, plan.buffers, sizes.y_tile_bytes, "y1")
        if problem.outputs == 2:
            self.y2_queue = make_queue(OUT, plan.buffers, sizes.y_tile_bytes, "y2")

        self.parameter_queues: dict[str, asc.TQue] = {}
        for name, size_bytes in sizes.parameter_tile_bytes.items():
            self.parameter_queues[name] = make_queue(IN, sizes.parameter_buffers, size_bytes, name)

        if problem.output_rstd:
            self.rstd_queue = make_queue(OUT, plan.buffers, sizes.rstd_rows * FLOAT_BYTES, "rstd")
        else:
            self.rstd_scratch = make_scratch(sizes.rstd_rows, "rstd")

    def load_parameters(self, first_column: int, columns: int) -> Parameters:
        tiles = {}
        for name, queue in self.parameter_queues.items():
            source = self.gm[name]
            if self.problem.is_single(name):
                tiles[name] = load_tile(queue, source, 1, 1)
            else:
                tiles[name] = load_tile(queue, source[first_column:], 1, columns)
        return Parameters(**tiles)

    def free_parameters(self, parameters: Parameters) -> None:
        for name, queue in self.parameter_queues.items():
            tile = getattr(parameters, name)
            queue.free_tensor(tile)

    def load_x(self, queue: asc.TQue, window: _Window) -> asc.LocalTensor:
        start = window.first_row * self.problem.length + window.first_column
        gap = self.problem.length - window.columns
        return load_tile(queue, self.gm["x"][start:], window.rows, window.columns, gap)

    def alloc_rstds(self) -> asc.LocalTensor:
        if self.problem.output_rstd:
            return self.rstd_queue.alloc_tensor(asc.float32)
        return self.rstd_scratch

    def store_rstds(self, rstds: asc.LocalTensor, first_row: int, rows: int) -> None:
        if self.problem.output_rstd:
            store_tile(self.rstd_queue, self.gm["rstd"][first_row:], rstds, 1, rows)

    def alloc_outputs(self) -> _Outputs:
        y1 = self.y1_queue.alloc_tensor(self.problem.output)
        y2 = None
        if self.problem.outputs == 2:
            y2 = self.y2_queue.alloc_tensor(self.problem.output)
        return _Outputs(y1, y2)

    def quantise_tile(
        self,
        outputs: _Outputs,
        x: asc.LocalTensor,
        rstds: asc.LocalTensor,
        parameters: Parameters,
        window: _Window,
    ) -> None:
        quantise(
            outputs.y1,
            outputs.y2,
            x,
            rstds,
            parameters,
            window.rows,
            window.columns,
            self.problem.per_tensor,
            self.problem.div_mode,
        )

    def store_outputs(self, outputs: _Outputs, window: _Window) -> None:
        rows = window.rows
        columns = window.columns
        start = window.first_row * self.problem.length + window.first_column
        gap = self.problem.length - columns
        store_tile(self.y1_queue, self.gm["y1"][start:], outputs.y1, rows, columns, gap)
        if outputs.y2 is not None:
            store_tile(self.y2_queue, self.gm["y2"][start:], outputs.y2, rows, columns, gap)


def _full_load(core: _Core) -> None:
    problem = core.problem
    parameters = core.load_parameters(0, problem.length)  # Once: they serve every row.
    for first_row, rows in my_tiles(problem.rows, core.plan.rows_per_tile):
        window = _Window(first_row, rows, 0, problem.length)
        x = core.load_x(core.x_queue, window)
        outputs = core.alloc_outputs()
        rstds = core.alloc_rstds()

        # The tile of y1 is idle until quantisation, so it holds the partial sums meanwhile.
        partials = outputs.y1.reinterpret_cast(asc.float32)
        rstd_of_rows(
            rstds, x, partials, rows, problem.length, problem.inverse_length, problem.epsilon
        )
        core.quantise_tile(outputs, x, rstds, parameters, window)

        core.x_queue.free_tensor(x)
        core.store_outputs(outputs, window)
        core.store_rstds(rstds, first_row, rows)
    core.free_parameters(parameters)


def _trailing_ones(number: int) -> int:
    """How many places carry when a binary counter goes from `number` to the next."""
    ones = 0
    while number % 2 == 1:
        ones += 1
        number //= 2
    return ones


class _SquareSummer:
    """The first pass of recompute, and the buffers that only it needs.

    The row is folded: each of its first tiles, a near one, is summed with the far tile that lies
    as far beyond the fold. The row may end before that.
    """

    def __init__(self, core: _Core) -> None:
        plan = core.plan
        self.core = core
        self.near_tiles = folded_tiles(core.problem.length, plan.columns)
        self.far_queue = make_queue(IN, plan.buffers, core.sizes.x_tile_bytes, "x_far")
        partials_per_row = partials_pitch(plan.columns // 2)
        self.partials = make_scratch(plan.rows_per_tile * partials_per_row, "partial_sums")
        levels = tree_levels(core.problem.length, plan.columns)
        self.pending = make_scratch(plan.rows_per_tile * levels, "pending_sums")

    def sum_rows(self, sums: asc.LocalTensor, first_row: int, rows: int) -> None:
        core = self.core
        length = core.problem.length
        columns = core.plan.columns
        fold = self.near_tiles * columns
        near_length = min(columns, length)

        for tile in range(self.near_tiles):
            near_column = tile * columns
            near = core.load_x(core.x_queue, _Window(first_row, rows, near_column, near_length))

            far_column = fold + near_column
            far_length = max(0, min(columns, length - far_column))
            far = None
            if far_length > 0:
                far = core.load_x(self.far_queue, _Window(first_row, rows, far_column, far_length))

            shape = TileShape(rows, columns, near_length, far_length)
            finished = sums if tile == self.near_tiles - 1 else None
            add_tile(finished, near, far, self.partials, self.pending, shape, _trailing_ones(tile))

            core.x_queue.free_tensor(near)
            if far is not None:
                self.far_queue.free_tensor(far)


def _recompute(core: _Core) -> None:
    problem = core.problem
    plan = core.plan
    summer = _SquareSummer(core)

    for group_start, group_rows in my_tiles(problem.rows, ROWS_PER_GROUP):
        # The first pass finds the rstd of every row of the group.
        rstds = core.alloc_rstds()
        for row, rows in tiles_between(0, group_rows, plan.rows_per_tile):
            summer.sum_rows(rstds[row:], group_start + row, rows)
        sums_to_rstd(rstds, group_rows, problem.inverse_length, problem.epsilon)

        # The second has the columns outside, so that the whole group shares a load of parameters.
        for first_column, columns in tiles_between(0, problem.length, plan.columns):
            parameters = core.load_parameters(first_column, columns)
            for row, rows in tiles_between(0, group_rows, plan.rows_per_tile):
                window = _Window(group_start + row, rows, first_column, columns)
                x = core.load_x(core.x_queue, window)
                outputs = core.alloc_outputs()
                core.quantise_tile(outputs, x, rstds[row:], parameters, window)
                core.x_queue.free_tensor(x)
                core.store_outputs(outputs, window)
            core.free_parameters(parameters)
        core.store_rstds(rstds, group_start, group_rows)


@asc.jit(name="rms_norm_quant_v3")
def rms_norm_quant_kernel(
    problem: Problem, plan: Plan, sizes: Sizes, **addresses: asc.GlobalAddress
) -> None:
    """`addresses` holds the inputs and outputs, by the names that the operator gives them."""
    gm = {}
    for name, address in addresses.items():
        if name in ("y1", "y2"):
            # NumPy holds int4 and hifloat8 as plain bytes, so the kernel says what they are.
            gm[name] = asc.GlobalTensor(address.reinterpret_cast(problem.output))
        else:
            gm[name] = asc.GlobalTensor(address)

    # Making a TPipe resets the control register, so this comes first.
    asc.TPipe()
    saturation_before = asc.get_ctrl_spr(_SATURATION_BIT, _SATURATION_BIT)
    if problem.output.is_float():
        # Casts to integers saturate as it is. Those to 8-bit floats must be allowed to ask for it.
        asc.set_ctrl_spr(0, _SATURATION_BIT, _SATURATION_BIT)

    core = _Core(problem, plan, sizes, gm)
    if plan.strategy == "full_load":
        _full_load(core)
    else:
        _recompute(core)
    asc.set_ctrl_spr(saturation_before, _SATURATION_BIT, _SATURATION_BIT)
