"""The race check against a brute-force oracle: on random programs, and on mutated kernels."""

import functools
import random

import numpy as np
import pytest

import ascendsim
import ascendsim_kernels as kernels
import vector_add
from ascendsim import asc
from ascendsim.run.sequencer import Sequencer
from ascendsim_isa.instructions import Wait, Work
from ascendsim_isa.tape import NO_CAUSE
from ascendsim_kernels.rms_norm_steps import rms_norm_quant_step
from race_oracle import Item, cells, has_race

PIPES = ("S", "MTE2", "V", "MTE3")


class Writer:
    """Writes a random program twice: as items for the oracle, and as calls for each core."""

    def __init__(self, seed, cores, slots=8):
        self.random = random.Random(seed)
        self.items = []
        self.calls = [[] for _ in range(cores)]
        self.unanswered = [[] for _ in range(cores)]
        self.slots = slots

    def add(self, item, call):
        self.items.append(item)
        self.calls[item.core].append(call)
        return len(self.items) - 1

    def sync(self, core, pipe, target):
        flag = self.random.randrange(2)
        if target == pipe and pipe.startswith("MTE"):
            barrier = asc.PipeID[f"PIPE_{pipe}"]
            self.add(Item(pipe, "barrier", core=core), lambda *_: asc.pipe_barrier(barrier))
        elif target != pipe:
            event = (asc.HardEvent[f"{pipe}_{target}"], flag)
            if event not in [x[0] for x in self.unanswered[core]]:
                index = self.add(Item(pipe, "set", core=core), lambda *_: asc.set_flag(*event))
                self.unanswered[core].append((event, target, index))

    def answer(self, core):
        event, target, index = self.unanswered[core].pop(0)
        self.add(Item(target, "wait", (index,), core=core), lambda *_: asc.wait_flag(*event))

    def work(self, core, pipe):
        r, ub = self.random, ("UB", core)
        a, b = 32 * r.randrange(self.slots), 32 * r.randrange(8)
        number, length, gap = r.randint(1, 3), r.choice([8, 32, 64]), r.randrange(3)
        covered = -(-length // 32) * 32
        far = cells("GM", b, number, length, length + 24 * gap)
        if pipe == "MTE2":
            params = asc.DataCopyExtParams(number, length, 24 * gap, gap)
            reads, writes = far, cells(ub, a, number, covered, covered + 32 * gap)

            def call(near, far):
                asc.data_copy_pad(near[a:], far[b:], params)
        elif pipe == "MTE3":
            params = asc.DataCopyExtParams(number, length, gap, 24 * gap)
            reads, writes = cells(ub, a, number, length, covered + 32 * gap), far

            def call(near, far):
                asc.data_copy_pad(far[b:], near[a:], params)
        elif pipe == "V":
            count = min(length, 32)
            reads, writes = cells(ub, a, 1, count, 0), cells(ub, b, 1, count, 0)

            def call(near, _):
                asc.adds(near[b:], near[a:], 1, count)
        else:
            reads = cells(ub, a + length // 4, 1, 1, 0)
            writes = reads if gap else frozenset()

            def call(near, _):
                near.set_value(a + length // 4, 1) if gap else near.get_value(a + length // 4)

        self.add(Item(pipe, "work", (), reads, writes, core), call)

    def step(self, core, care, pipes=PIPES):
        r = self.random
        if r.random() < care:
            self.sync(core, r.choice(PIPES), r.choice(PIPES))
        else:
            self.work(core, r.choice(pipes))
        while self.unanswered[core] and r.random() < 0.8:
            self.answer(core)

    def finish(self):
        for core, unanswered in enumerate(self.unanswered):
            while unanswered:
                self.answer(core)
        return self


def one_core(seed):
    writer = Writer(seed, 1)
    care = writer.random.uniform(0.3, 0.8)
    for _ in range(writer.random.randint(3, 22)):
        writer.step(0, care)
    return writer.finish()


def several_cores(seed):
    """Rounds of work, in which the cores of a party set a flag, and later wait for it."""
    cores = 2 if seed % 3 else 4
    writer = Writer(seed, cores, slots=100)
    r = writer.random

    def work():
        for _ in range(r.choice([0, 0, 1, 1, 2])):
            writer.step(r.randrange(cores), 0.3, ("MTE2", "MTE3"))

    for flag_id in range(r.randint(1, 4)):
        mode, first = r.randrange(2), 2 * r.randrange(cores // 2)
        party = list(range(cores) if mode == 0 else (first, first + 1))
        sets = []
        for core in r.sample(party, len(party)):
            work()
            pipe = r.choice(["MTE2", "MTE3", "MTE3", "V"])
            call = functools.partial(across, asc.cross_core_set_flag, flag_id, mode, pipe)
            sets.append(writer.add(Item(pipe, "set", core=core), call))
        for core in r.sample(party, len(party)):
            pipe = r.choice(["S", "S", "MTE2", "MTE3", "V"])
            call = functools.partial(across, asc.cross_core_wait_flag, flag_id, mode, pipe)
            writer.add(Item(pipe, "wait", tuple(sets), core=core), call)
    work()
    return writer.finish()


def across(call, flag_id, mode, pipe, *_):
    call(flag_id, mode, asc.PipeID[f"PIPE_{pipe}"])


@asc.jit(auto_sync=False)
def make_the_calls(gm, calls):
    near, far = asc.LocalTensor(asc.uint8, tile_size=4096), asc.GlobalTensor(gm)
    for call in calls[asc.get_block_idx()]:
        call(near, far)


def reported_race(launch):
    try:
        launch()
    except ascendsim.KernelError as error:
        assert error.kind == "race", str(error)
        return True
    return False


@pytest.mark.parametrize(("write", "programs"), [(one_core, 1500), (several_cores, 1000)])
def test_random_programs_agree_with_the_oracle_in_both_directions(write, programs):
    verdicts = []
    decided_by_flags = 0
    for seed in range(programs):
        writer = write(seed)
        gm = ascendsim.placeholder(1024, np.uint8)
        launch = functools.partial(make_the_calls[len(writer.calls)], gm, writer.calls)
        with ascendsim.Simulator(values=False):
            verdicts.append(reported_race(launch))
        assert verdicts[-1] == has_race(writer.items), seed
        if not verdicts[-1]:
            deaf = [x._replace(sets=()) if len(x.sets) > 1 else x for x in writer.items]
            decided_by_flags += has_race(deaf)
    assert 0.2 < np.mean(verdicts) < 0.8
    assert decided_by_flags > 20 or write is one_core


def as_program(block):
    tape, operands = block.plan.tape, iter(block.operands)
    program = []
    for instruction, cause in zip(tape.instructions, tape.causes, strict=True):
        pipe = instruction.pipe.name
        if isinstance(instruction, Work):
            touched = {False: set(), True: set()}
            for _, part, writes in instruction.touches:
                used = np.flatnonzero(part.within(0, part.end)).tolist()
                touched[writes].update(("UB", address) for address in used)
            offset, gm = next(operands), instruction.gm
            if gm:
                start = gm.array.address + offset
                touched[gm.writes] |= cells("GM", start, gm.number, gm.length, gm.pitch)
            program.append(Item(pipe, "work", (), touched[False], touched[True]))
        elif isinstance(instruction, Wait):
            program.append(
                Item(pipe, "nothing") if cause == NO_CAUSE else Item(pipe, "wait", (cause,))
            )
        else:
            program.append(Item(pipe, "set"))
    return program


def ones(*shape, dtype=np.float16):
    return np.ones(shape, dtype)


ONE_CORE = {"cores": 1, "rows_per_tile": 1}
SHIPPED = {
    "full_load": lambda: kernels.rms_norm_quant_v3(
        ones(3, 136), ones(136), ones(136), ones(136), output_rstd=True, tiling=ONE_CORE
    ),
    "recompute": lambda: kernels.rms_norm_quant_v3(
        ones(1, 200), ones(200), ones(1), tiling=ONE_CORE | {"tile_length": 64}
    ),
    "pack": lambda: kernels.trans_quant_param(
        *ones(2, 200, dtype="f4"), tiling={"cores": 1, "tile_length": 64}
    ),
    "softmax": lambda: kernels.softmax(ones(4, 70), ONE_CORE),
    "add_rms_norm": lambda: kernels.add_rms_norm(*ones(2, 3, 70), ones(70), tiling=ONE_CORE),
    "dynamic_quant": lambda: kernels.dynamic_quant(ones(4, 70), ONE_CORE),
    "steps": lambda: rms_norm_quant_step(0, ones(2, 128), ones(128), ones(1), ones(1, dtype="i1")),
    "vector_add": lambda: vector_add.launch(1, 64, 2, 200),
}


@pytest.mark.parametrize("name", SHIPPED)
def test_removing_any_one_sync_is_reported_or_redundant(name, monkeypatch):
    with ascendsim.Simulator() as simulator:
        SHIPPED[name]()
    program = as_program(simulator.profiles[0].recording.blocks[0])
    pair_wait, removed = Sequencer._pair_wait, []

    def without_the_wait(sequencer, wait, position):
        cause = pair_wait(sequencer, wait, position)
        return NO_CAUSE if position == removed[-1] else cause

    monkeypatch.setattr(Sequencer, "_pair_wait", without_the_wait)
    verdicts = []
    for position, item in enumerate(program):
        if item.kind == "wait" and item.pipe != "S":
            removed.append(position)
            verdicts.append(reported_race(SHIPPED[name]))
            mutant = [*program[:position], Item(item.pipe, "nothing"), *program[position + 1 :]]
            assert verdicts[-1] == has_race(mutant), position
    assert sum(verdicts) > len(verdicts) / 3


@pytest.mark.parametrize("skipped", [0, 1])
def test_removing_a_memory_barrier_from_the_flagship_is_reported(skipped, monkeypatch):
    from ascendsim_kernels.rms_norm_quant import statistics

    barriers = [statistics.stores_then_loads] * 2
    barriers[skipped] = lambda: None
    monkeypatch.setattr(statistics, "stores_then_loads", lambda order=iter(barriers): next(order)())
    assert reported_race(SHIPPED["full_load"])
