"""One K loop, ordered by queues, by flags and by mutexes. Each sync in it is needed."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from cube_bench import on_cube, silence
from cube_steps import SIDE, TILE, Slot, feed, fetch, multiply, slot, store, sync
from harness import assert_same, fault

T = asc.TPosition
E = asc.HardEvent
TILES = 3
STEPS = 3
K = STEPS * SIDE
# For each memory: the pipe that fills it, the one that empties it, and its name in a message.
STAGES = {"L1": ("MTE2", "MTE1"), "L0": ("MTE1", "M"), "L0C": ("M", "FIX")}
FIELDS = {"L1": ("a1", "b1"), "L0": ("a2", "b2"), "L0C": ("c0",)}
POSITIONS = {"a1": T.A1, "b1": T.B1, "a2": T.A2, "b2": T.B2, "c0": T.CO1}


class Placed:
    """Two slots of each memory. `slip` names a stage, and the direction whose sync is left out."""

    def __init__(self, slip):
        self.slip = slip
        self.rounds = dict.fromkeys(STAGES, -1)

    def take(self, stage):
        self.rounds[stage] += 1
        self.before_filling(stage, self.rounds[stage] % 2)
        tiles = slot(number=self.rounds[stage] % 2)
        return [getattr(tiles, field) for field in FIELDS[stage]]

    def finish(self):
        pass


class Flags(Placed):
    def __init__(self, slip):
        super().__init__(slip)
        self.each_backward_flag(asc.set_flag)

    def each_backward_flag(self, call):
        for stage in STAGES:
            self.backward(call, stage, 0)
            self.backward(call, stage, 1)

    def backward(self, call, stage, number):
        filler, emptier = STAGES[stage]
        if self.slip != (stage, "backward"):
            call(E[f"{emptier}_{filler}"], number)

    def before_filling(self, stage, number):
        self.backward(asc.wait_flag, stage, number)

    def hand_over(self, stage, tensors):
        if self.slip != (stage, "forward"):
            sync(E["_".join(STAGES[stage])])
        return tensors

    def give_back(self, stage, tensors):
        self.backward(asc.set_flag, stage, self.rounds[stage] % 2)

    def finish(self):
        self.each_backward_flag(asc.wait_flag)


class Mutexes(Placed):
    """A slip takes an id that is not the slot's: another for each pipe, or for each round."""

    def id_of(self, stage, is_filler):
        if self.slip == (stage, "forward") and not is_filler:
            return 27
        if self.slip == (stage, "backward"):
            return 10 + self.rounds[stage]
        return 2 * list(STAGES).index(stage) + self.rounds[stage] % 2

    def call(self, method, stage, is_filler):
        pipe = STAGES[stage][0 if is_filler else 1]
        method(self.id_of(stage, is_filler), asc.PipeID[f"PIPE_{pipe}"])

    def before_filling(self, stage, number):
        self.call(asc.Mutex.lock, stage, True)

    def hand_over(self, stage, tensors):
        self.call(asc.Mutex.unlock, stage, True)
        self.call(asc.Mutex.lock, stage, False)
        return tensors

    def give_back(self, stage, tensors):
        self.call(asc.Mutex.unlock, stage, False)


class Queues:
    """A slip skips enque and deque; or keeps its first tensors, and never gives them back."""

    def __init__(self, slip):
        self.slip = slip
        self.queues = {}
        self.kept = None
        pipe = asc.TPipe()
        for field, position in POSITIONS.items():
            self.queues[field] = asc.TQue(position)
            pipe.init_buffer(self.queues[field], 2, TILE * self.dtype(field).sizeof(), name=field)

    def dtype(self, field):
        return asc.float32 if field == "c0" else asc.float16

    def take(self, stage):
        if self.slip == (stage, "backward") and self.kept:
            return self.kept
        return [self.queues[field].alloc_tensor(self.dtype(field)) for field in FIELDS[stage]]

    def hand_over(self, stage, tensors):
        if self.slip == (stage, "forward"):
            return tensors
        for field, tensor in zip(FIELDS[stage], tensors, strict=True):
            self.queues[field].enque(tensor)
        return [self.queues[field].deque(self.dtype(field)) for field in FIELDS[stage]]

    def give_back(self, stage, tensors):
        if self.slip == (stage, "backward"):
            self.kept = tensors
            return
        for field, tensor in zip(FIELDS[stage], tensors, strict=True):
            self.queues[field].free_tensor(tensor)

    def finish(self):
        pass


def multiplied(style, slip=None):
    def body(c, a, b):
        order = style(slip)
        for tile in range(TILES):
            results = order.take("L0C")
            for step in range(STEPS):
                a1, b1 = order.take("L1")
                fetch(a1, a[tile * SIDE * K + step * SIDE :], K)
                fetch(b1, b[step * SIDE :], K)
                a1, b1 = order.hand_over("L1", [a1, b1])
                a2, b2 = order.take("L0")
                feed(a2, a1)
                feed(b2, b1)
                order.give_back("L1", [a1, b1])
                a2, b2 = order.hand_over("L0", [a2, b2])
                multiply(Slot(a1, b1, a2, b2, *results), is_first=step == 0)
                order.give_back("L0", [a2, b2])
            results = order.hand_over("L0C", results)
            store(c[tile * TILE :], Slot(a1, b1, a2, b2, *results))
            order.give_back("L0C", results)
        order.finish()

    rng = np.random.default_rng(0)
    a = rng.integers(-3, 4, (TILES * SIDE, K))
    b = rng.integers(-3, 4, (SIDE, K))
    c = ascendsim.empty((TILES * SIDE, SIDE), np.float32)
    on_cube(body, c, a.astype(np.float16), b.astype(np.float16))
    assert_same(c, a @ b.T)


@pytest.mark.parametrize("style", [Queues, Flags, Mutexes])
def test_the_whole_loop_is_silent(style):
    with silence():
        multiplied(style)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("style", [Queues, Flags, Mutexes])
def test_each_missing_sync_is_named(style, stage, direction):
    first, second = STAGES[stage]
    hazard = "read-after-write"
    if direction == "backward":
        first, second = second, first
        hazard = "write-after-read"
    text = fault("race", multiplied, style, (stage, direction))
    assert text.startswith(f"race on the cube core of block 0: {hazard}, {first} to {second}, on")
    assert f" in {stage}" in text
    assert f"HardEvent.{first}_{second} " in text


def test_a_queue_for_quant_words_orders_the_wrong_pipe():
    def body(c, a, words, fixed):
        pipe = asc.TPipe()
        spare = asc.TBuf(T.A1)
        queue = asc.TQue(T.C1)
        pipe.init_buffer(queue, 1, 8 * SIDE)
        pipe.init_buffer(spare, 512)
        table = queue.alloc_tensor(asc.uint64)
        asc.data_copy(table, words, SIDE)
        queue.enque(table)
        table = queue.deque(asc.uint64)
        if fixed:
            sync(E.MTE2_FIX)
        params = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, asc.QuantModes.VDEQF16)
        asc.fixpipe(c, slot(asc.int8).c0, table, params)

    arrays = np.zeros(TILE, np.float16), np.zeros(TILE, np.int8), np.zeros(SIDE, np.uint64)
    fault("race", on_cube, lambda *x: body(*x, False), *arrays, match="MTE2 to FIX")
    # With the flag it gets as far as the result, which nothing has computed.
    fault("undefined", on_cube, lambda *x: body(*x, True), *arrays)


@pytest.mark.parametrize("event_id", range(4))
def test_a_tpipe_has_set_three_flags(event_id):
    def body():
        asc.TPipe()
        asc.set_flag(E.M_MTE1, event_id)
        asc.wait_flag(E.M_MTE1, event_id)

    if event_id < 3:
        assert "TPipe" in fault("sync", on_cube, body, match=f"M_MTE1 id {event_id}")
    else:
        assert on_cube(body).cycles > 0


def test_the_flags_of_a_tpipe_can_stand_for_free_buffers():
    def body():
        asc.TPipe()
        for event_id in range(3):
            asc.wait_flag(E.M_MTE1, event_id)
            asc.set_flag(E.M_MTE1, event_id)

    assert on_cube(body).cycles > 0


MTE1 = asc.PipeID.PIPE_MTE1
MTE2 = asc.PipeID.PIPE_MTE2


@pytest.mark.parametrize(
    ("calls", "kind", "phrase"),
    [
        ([("lock", 0, MTE2), ("lock", 0, MTE1)], "sync", "locked twice"),
        ([("unlock", 0, MTE2)], "sync", "no pipe holds"),
        ([("lock", 0, MTE2), ("unlock", 0, MTE1)], "sync", "MTE2 holds"),
        ([("lock", 3, MTE2)], "sync", "mutex 3"),
        ([("lock", 28, MTE2)], "argument", "27"),
    ],
)
def test_a_mutex_is_locked_and_unlocked_in_pairs(calls, kind, phrase):
    def body():
        for method, mutex, pipe in calls:
            getattr(asc.Mutex, method)(mutex, pipe)

    fault(kind, on_cube, body, match=phrase)


def test_mutex_ids_are_handed_out_once():
    ids = []

    def body():
        ids.append(asc.alloc_mutex_id())
        ids.append(asc.alloc_mutex_id())
        asc.release_mutex_id(ids[0])
        ids.append(asc.alloc_mutex_id())

    on_cube(body)
    assert ids == [0, 1, 0]


@pytest.mark.parametrize("has_barrier", [False, True])
def test_a_fill_and_a_copy_over_it_need_a_barrier(has_barrier):
    def body(a):
        asc.init_const_value(slot().a1, asc.InitConstValueParams(1, 8, 0, 0))
        if has_barrier:
            asc.pipe_barrier(MTE2)
        fetch(slot().a1, a)

    if has_barrier:
        assert on_cube(body, np.zeros(TILE, np.float16)).cycles > 0
    else:
        fault("race", on_cube, body, np.zeros(TILE, np.float16), match="PIPE_MTE2")


@pytest.mark.parametrize(
    ("m", "n", "has_barrier", "warns"),
    [(48, 48, False, True), (48, 48, True, False), (32, 80, False, False), (31, 144, False, True)],
)
def test_small_tiles_need_a_barrier_between_their_k_steps(m, n, has_barrier, warns, recwarn):
    def body():
        c0 = asc.LocalTensor(asc.float32, T.CO1, 0, 8192)
        asc.mmad(c0, slot().a2, slot().b2, asc.MmadParams(m, n, 16))
        if has_barrier:
            asc.pipe_barrier(asc.PipeID.PIPE_M)
        asc.mmad(c0, slot().a2, slot().b2, asc.MmadParams(m, n, 16, cmatrix_init_val=False))

    on_cube(body)
    assert ["PIPE_M" in str(warning.message) for warning in recwarn] == [True] * warns


def test_unit_flags_let_one_product_be_read_twice_and_can_be_cleared():
    def body(c, a, clears):
        tiles = slot()
        fetch(tiles.a1, a)
        sync(E.MTE2_MTE1)
        feed(tiles.a2, tiles.a1)
        feed(tiles.b2, tiles.a1)
        sync(E.MTE1_M)
        multiply(tiles, unit_flag=3)
        store(c, tiles, unit_flag=2)
        store(c[TILE:], tiles, unit_flag=2 if clears else 3)
        if clears:
            words = asc.LocalTensor(asc.uint64, T.C2PIPE2GM, 0, 16)
            asc.set_fix_pipe_config(words, is_unit_flag=True)

    a = np.random.default_rng(0).integers(-3, 4, (SIDE, SIDE))
    for clears in (False, True):
        c = ascendsim.empty((2, SIDE, SIDE), np.float32)
        with silence():
            on_cube(lambda *x, clears=clears: body(*x, clears), c, a.astype(np.float16))
        assert_same(c, [a @ a.T] * 2)


@pytest.mark.parametrize("has_flag", [False, True])
def test_a_unit_flag_frees_l0c_before_the_result_has_landed(has_flag):
    def body():
        tiles = slot()
        to_half = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, asc.QuantModes.F322F16)
        to_half.unit_flag = 3
        multiply(tiles, unit_flag=3)
        asc.fixpipe(tiles.a1, tiles.c0, to_half)
        multiply(tiles, unit_flag=3)
        sync(E.M_MTE1)
        if has_flag:
            sync(E.FIX_MTE1)
        feed(tiles.a2, tiles.a1)
        asc.fixpipe(tiles.b1, tiles.c0, to_half)

    if has_flag:
        assert on_cube(body).cycles > 0
    else:
        fault("race", on_cube, body, match="read-after-write, FIX to MTE1")


@pytest.mark.parametrize(
    ("position", "name", "capacity"),
    [(T.A1, "L1", 524288), (T.A2, "L0A", 65536), (T.B2, "L0B", 65536), (T.CO1, "L0C", 262144)],
)
def test_a_tile_that_does_not_fit_is_refused_with_its_neighbours(position, name, capacity):
    def placed(extra):
        asc.LocalTensor(asc.int8, position, 0, capacity // 2, name="ping")
        asc.LocalTensor(asc.int8, position, capacity // 2, capacity // 2 + extra, name="pong")

    def allocated(extra):
        pipe = asc.TPipe()
        pipe.init_buffer(asc.TBuf(position), capacity // 2, name="ping")
        pipe.init_buffer(asc.TQue(position), 1, capacity // 2 + extra, name="pong")

    for body in (placed, allocated):
        on_cube(lambda body=body: body(0))
        text = fault("capacity", on_cube, lambda body=body: body(1024))
        for phrase in (name, str(capacity), str(capacity + 1024), "ping", "pong"):
            assert phrase in text
