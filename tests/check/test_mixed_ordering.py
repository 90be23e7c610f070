"""The race check against the brute-force oracle, on random cube and mixed blocks.

Most pairs of accesses that collide get a sync of some kind, and some of those join the wrong pipes.
"""

import functools
import random

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from race_oracle import Item, has_race

T = asc.TPosition
CUBE = 0
PIPES = [("MTE2", "MTE1", "M", "FIX"), ("MTE2", "V", "MTE3"), ("MTE2", "V", "MTE3")]
POSITIONS = {"L1": T.A1, "L0A": T.A2, "L0B": T.B2, "L0C": T.CO1, "UB": T.VECIN}
COUNT = 256  # The elements of a slot: one fractal.
WITH_UNIT_FLAGS = ("L0C", 0)
ONE_FRACTAL = asc.LoadData2DParamsV2(0, 0, 1, 1, 1, 1)


def tensor(gm, place):
    memory, number = place
    if memory == "GM":
        return gm[COUNT * number :]
    dtype = asc.float32 if memory == "L0C" else asc.float16
    size_bytes = COUNT * dtype.sizeof()
    return asc.LocalTensor(dtype, POSITIONS[memory.split()[0]], size_bytes * number, COUNT)


def copy(dst, src):
    asc.data_copy(dst, src, COUNT)


def drain(dst, src, is_to_ub, **fields):
    params = asc.FixpipeParamsArch3510(16, 16, 16, 16, **fields)
    if params.dual_dst_ctl:
        dst = dst.reinterpret_cast(asc.float32)
    else:
        params.quant_pre = asc.QuantModes.F322F16
    asc.fixpipe(dst, src, params, asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, is_to_ub))


class Writer:
    """Writes a random program twice: as items for the oracle, and as calls for each core."""

    def __init__(self, seed, cores):
        self.random = random.Random(seed)
        self.cores = cores
        self.items = []
        self.calls = [[] for _ in range(cores)]
        self.sync_of = {}  # For the index of a wait, the kind of sync that it belongs to.
        self.last_unlock = {}
        self.free_ids = {mode: list(range(16)) for mode in (2, 4)}
        self.last_unit_flag = ()
        self.is_full = False
        for _ in range(self.random.randint(4, 10)):
            core = self.random.choice([CUBE, *range(cores)])
            self.cube_work() if core == CUBE else self.vector_work(core)
        while self.is_full:
            self.fixpipe(WITH_UNIT_FLAGS)

    def add(self, item, call=None, *arguments):
        self.items.append(item)
        if call:
            self.calls[item.core].append(lambda gm: call(*arguments))
        return len(self.items) - 1

    def wait(self, sync, core, pipe, sets, *call):
        self.sync_of[self.add(Item(pipe, "wait", tuple(sets), core=core), *call)] = sync

    def flag(self, core, first, second):
        event = asc.HardEvent[f"{first}_{second}"]
        fired = self.add(Item(first, "set", core=core), asc.set_flag, event)
        self.wait("flag", core, second, [fired], asc.wait_flag, event)

    def mutex(self, core, first, second):
        mutex = self.random.randrange(2)
        for pipe in (first, second):
            arguments = (mutex, asc.PipeID[f"PIPE_{pipe}"])
            unlocks = self.last_unlock.get((core, mutex), [])
            self.wait("mutex", core, pipe, unlocks, asc.Mutex.lock, *arguments)
            fired = self.add(Item(pipe, "set", core=core), asc.Mutex.unlock, *arguments)
            self.last_unlock[core, mutex] = [fired]

    def across(self, earlier, first, core, second):
        r = self.random
        mode = r.choice([2, 4]) if CUBE in (earlier, core) else 1
        ids = self.free_ids[max(mode, 2)]
        if not ids:
            return
        flag_id = ids.pop()

        def sides(named, pipe):
            party = [named] if mode == 4 or named == CUBE else [1, 2]
            for member in party:
                own_pipe = pipe if member == named else r.choice(PIPES[member])
                is_second_peer = mode == 4 and member == CUBE and 2 in (earlier, core)
                own_id = flag_id + 16 if is_second_peer else flag_id
                yield member, own_pipe, (own_id, mode, asc.PipeID[f"PIPE_{own_pipe}"])

        sets = [
            self.add(Item(pipe, "set", core=member), asc.cross_core_set_flag, *arguments)
            for member, pipe, arguments in sides(earlier, first)
        ]
        for member, pipe, arguments in sides(core, r.choice([second, second, "S"])):
            self.wait(f"mode {mode}", member, pipe, sets, asc.cross_core_wait_flag, *arguments)

    def order(self, earlier, core, second):
        r = self.random
        first = earlier.pipe
        if r.random() < 0.1:
            first = r.choice(PIPES[earlier.core])
        if r.random() < 0.1:
            second = r.choice(PIPES[core])
        if earlier.core != core:
            self.across(earlier.core, first, core, second)
        elif first != second:
            r.choice([self.flag, self.mutex])(core, first, second)
        elif first != "V":
            self.add(
                Item(first, "barrier", core=core), asc.pipe_barrier, asc.PipeID[f"PIPE_{first}"]
            )

    def work(self, core, pipe, call, written, *read, unit_flag=0, also_written=(), overlaps=False):
        reads, writes = frozenset(read), frozenset([written, *also_written])
        for earlier in list(self.items):
            shared = writes & (earlier.reads | earlier.writes) | reads & earlier.writes
            if shared - {WITH_UNIT_FLAGS} and self.random.random() < 0.9:
                self.order(earlier, core, pipe)
        if pipe == "FIX":
            self.add(Item(pipe, "barrier"))
        if unit_flag:
            self.wait("unit flag", core, pipe, self.last_unit_flag)
        if unit_flag and pipe == "FIX":
            # The flag fires once L0C has been read, before the result has landed.
            self.add(Item(pipe, "work", (), reads))
            self.add(Item(pipe, "barrier"))
            self.signal_units(unit_flag, pipe)
            self.add(Item(pipe, "work", (), frozenset(), writes))
        else:
            self.add(Item(pipe, "work", (), reads, writes, core, overlaps))
            self.signal_units(unit_flag, pipe)
        self.calls[core].append(lambda gm: call(*(tensor(gm, x) for x in (written, *read))))

    def signal_units(self, unit_flag, pipe):
        if unit_flag == 3:
            self.last_unit_flag = [self.add(Item(pipe, "set"))]
            self.is_full = pipe == "M"

    def place(self, *memories):
        return self.random.choice(memories), self.random.randrange(2)

    def cube_work(self):
        r = self.random
        choice = r.choice(["fetch", "load", "L0C", "L0C", "L0C", "to UB"])
        result = self.place("L0C")
        has_unit_flags = result == WITH_UNIT_FLAGS
        if choice == "to UB" and self.cores > 1:
            core = r.randint(1, 2)
            call = functools.partial(asc.data_copy_l1_to_ub, count=COUNT, sub_block_id=core - 1)
            self.work(CUBE, "MTE1", call, self.place(f"UB {core}"), self.place("L1"), overlaps=True)
        elif choice == "load":
            call = functools.partial(asc.load_data, params=ONE_FRACTAL)
            self.work(CUBE, "MTE1", call, self.place("L0A", "L0B"), self.place("L1"))
        elif choice != "L0C":
            self.work(CUBE, "MTE2", copy, self.place("L1"), self.place("GM"))
        elif self.is_full if has_unit_flags else r.random() < 0.6:
            self.fixpipe(result)
        else:
            unit_flag = r.choice([2, 3, 3]) if has_unit_flags else 0
            call = functools.partial(
                asc.mmad, params=asc.MmadParams(16, 16, 16, unit_flag=unit_flag)
            )
            operands = self.place("L0A"), self.place("L0B")
            self.work(CUBE, "M", call, result, *operands, unit_flag=unit_flag)

    def fixpipe(self, result):
        r = self.random
        unit_flag = r.choice([2, 3, 3]) if result == WITH_UNIT_FLAGS else 0
        memory, number = self.place("GM", "L1", *[f"UB {core}" for core in range(1, self.cores)])
        fields = {"unit_flag": unit_flag, "sub_block_id": int(memory == "UB 2")}
        also_written = []
        if memory == "UB 1" and r.random() < 0.5:
            fields["dual_dst_ctl"] = 1
            also_written.append(("UB 2", number))
        call = functools.partial(drain, is_to_ub=memory.startswith("UB"), **fields)
        written = (memory, number)
        self.work(
            CUBE, "FIX", call, written, result, unit_flag=unit_flag, also_written=also_written
        )

    def vector_work(self, core):
        own = f"UB {core}"
        pipe = self.random.choice(PIPES[core])
        if pipe == "MTE2":
            self.work(core, pipe, copy, self.place(own), self.place("GM"))
        elif pipe == "MTE3":
            self.work(core, pipe, copy, self.place("GM", "L1"), self.place(own))
        else:
            self.work(
                core, pipe, lambda y, x: asc.adds(y, x, 1, COUNT), self.place(own), self.place(own)
            )


def make_the_calls(gm, calls):
    core = CUBE if asc.ascend_is_aic() else 1 + asc.get_sub_block_idx()
    for call in calls[core]:
        call(asc.GlobalTensor(gm))


@pytest.mark.filterwarnings("ignore::ascendsim.KernelWarning")
@pytest.mark.parametrize(
    ("kernel_type", "cores", "syncs"),
    [
        (asc.KernelType.AIC_ONLY, 1, {"flag", "mutex", "unit flag"}),
        (asc.KernelType.MIX_AIC_1_2, 3, {"flag", "mutex", "mode 1", "mode 2", "mode 4"}),
    ],
)
def test_random_programs_agree_with_the_oracle_in_both_directions(kernel_type, cores, syncs):
    kernel = asc.jit(kernel_type=kernel_type, auto_sync=False)(make_the_calls)
    verdicts = []
    decisive = set()
    for seed in range(400):
        writer = Writer(seed, cores)
        try:
            with ascendsim.Simulator(values=False):
                kernel[1](ascendsim.placeholder(2 * COUNT, np.float16), writer.calls)
            verdicts.append(False)
        except ascendsim.KernelError as error:
            assert error.kind == "race", f"seed {seed}: {error}"
            verdicts.append(True)
        assert verdicts[-1] == has_race(writer.items), seed
        for sync in set() if verdicts[-1] else syncs - decisive:
            deaf = [
                item._replace(sets=()) if writer.sync_of.get(index) == sync else item
                for index, item in enumerate(writer.items)
            ]
            if has_race(deaf):
                decisive.add(sync)
    assert 0.2 < np.mean(verdicts) < 0.8
    assert decisive == syncs


def test_a_deadlock_of_many_pipes_shows_only_those_that_cause_it():
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
    def kernel():
        if asc.ascend_is_aiv():
            asc.cross_core_wait_flag(3, 2, asc.PipeID.PIPE_V)
            for event in (asc.HardEvent.V_MTE2, asc.HardEvent.V_MTE3):
                asc.set_flag(event, 0)
                asc.wait_flag(event, 0)

    with pytest.raises(ascendsim.KernelError) as raised:
        kernel[1]()
    assert ": V of vector core 0 and V of vector core 1 can never go on" in str(raised.value)
    assert "Held up behind these: MTE2 of vector core 0, MTE3 of vector core 0" in str(raised.value)
