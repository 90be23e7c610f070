"""The race check against a brute-force oracle: on random programs, and on mutated kernels."""

import random
from itertools import combinations

import numpy as np
import pytest

import ascendsim
import ascendsim_kernels as kernels
import vector_add
from ascendsim import asc
from ascendsim.execute.core import RESERVED_UB_BYTES, Core
from ascendsim.execute.dma import padded_rows
from ascendsim.execute.vector.binding import bind
from ascendsim_isa.instructions import MTE2, PIPE_NAMES, Copy, VectorCall, Wait, Work
from ascendsim_kernels.rms_norm_steps import rms_norm_quant_step


def has_race(program):
    """Each item is (pipe, kind, what). Builds the whole graph of starts and ends, and closes it."""
    edges, last, earlier_ends, waited = [], {}, {}, None
    for k, (pipe, kind, what) in enumerate(program):
        start, end = 2 * k, 2 * k + 1
        edges.append((start, end))
        edges += [(last[pipe], start)] if pipe in last else []
        edges += [(waited, start)] if waited is not None and pipe != "S" else []
        if kind in ("set", "barrier"):
            edges += [(done, end) for done in earlier_ends.get(pipe, [])]
        if kind == "wait":
            edges += [(2 * what + 1, end)]
            if pipe == "S":  # What S waited for is handed on; its own accesses are not.
                waited = 2 * len(program) + k
                edges += [
                    (2 * j + 1, waited) for p, c, j in program[: k + 1] if (p, c) == ("S", "wait")
                ]
        # Only a DMA pipe moves on before its work ends, and a set holds no pipe up.
        last[pipe] = start if kind == "set" or (kind == "work" and pipe.startswith("MTE")) else end
        earlier_ends.setdefault(pipe, []).append(end)
    reach = np.eye(3 * len(program), dtype=np.float32)
    reach[tuple(zip(*edges, strict=True))] = 1
    for _ in range(len(reach).bit_length()):
        reach = np.minimum(reach @ reach, 1)
    work = [(k, what) for k, (_, kind, what) in enumerate(program) if kind == "work"]
    return any(
        not (reach[2 * i + 1, 2 * j] or reach[2 * j + 1, 2 * i])
        and (writes & (seen | written) or written & reads)
        for (i, (reads, writes)), (j, (seen, written)) in combinations(work, 2)
    )


def cells(space, start, number, length, pitch):
    return {(space, start + k * pitch + byte) for k in range(number) for byte in range(length)}


@asc.jit(auto_sync=False)
def random_kernel(gm, seed, program):
    r, ub, far = (
        random.Random(seed),
        asc.LocalTensor(asc.uint8, tile_size=4096),
        asc.GlobalTensor(gm),
    )
    unanswered, care = [], r.uniform(0.3, 0.8)
    for _ in range(r.randint(3, 22)):
        pipe, a, b = r.choice(PIPE_NAMES), 32 * r.randrange(8), 32 * r.randrange(8)
        number, length, gap = r.randint(1, 3), r.choice([8, 32, 64]), r.randrange(3)
        covered = -(-length // 32) * 32
        if r.random() < care:
            target, flag = r.choice(PIPE_NAMES), r.randrange(2)
            if target != pipe and (event := (asc.HardEvent[f"{pipe}_{target}"], flag)) not in [
                x[0] for x in unanswered
            ]:
                asc.set_flag(*event)
                unanswered.append((event, target, len(program)))
                program.append((pipe, "set", None))
            elif target == pipe and pipe.startswith("MTE"):
                asc.pipe_barrier(asc.PipeID[f"PIPE_{pipe}"])
                program.append((pipe, "barrier", None))
        elif pipe == "MTE2":
            asc.data_copy_pad(ub[a:], far[b:], asc.DataCopyExtParams(number, length, 24 * gap, gap))
            program.append(
                (
                    pipe,
                    "work",
                    (
                        cells("GM", b, number, length, length + 24 * gap),
                        cells("UB", a, number, covered, covered + 32 * gap),
                    ),
                )
            )
        elif pipe == "MTE3":
            asc.data_copy_pad(far[b:], ub[a:], asc.DataCopyExtParams(number, length, gap, 24 * gap))
            program.append(
                (
                    pipe,
                    "work",
                    (
                        cells("UB", a, number, length, covered + 32 * gap),
                        cells("GM", b, number, length, length + 24 * gap),
                    ),
                )
            )
        elif pipe == "V":
            asc.adds(ub[b:], ub[a:], 1, min(length, 32))
            program.append(
                (
                    pipe,
                    "work",
                    (cells("UB", a, 1, min(length, 32), 0), cells("UB", b, 1, min(length, 32), 0)),
                )
            )
        else:
            ub.set_value(a + length // 4, 1) if gap else ub.get_value(a + length // 4)
            program.append(
                (
                    pipe,
                    "work",
                    ({("UB", a + length // 4)}, {("UB", a + length // 4)} if gap else set()),
                )
            )
        while unanswered and r.random() < 0.8:
            event, target, source = unanswered.pop(0)
            asc.wait_flag(*event)
            program.append((target, "wait", source))
    for event, _, _ in unanswered:
        asc.wait_flag(*event)


def reported_race(launch):
    try:
        launch()
    except ascendsim.KernelError as error:
        assert error.kind == "race", str(error)
        return True
    return False


def test_random_programs_agree_with_the_oracle_in_both_directions():
    verdicts = []
    for seed in range(1500):
        gm, program = ascendsim.placeholder(1024, np.uint8), []
        with ascendsim.Simulator(values=False, checks=False):
            random_kernel[1](gm, seed, program)
        with ascendsim.Simulator(values=False):
            verdicts.append(reported_race(lambda gm=gm, seed=seed: random_kernel[1](gm, seed, [])))
        assert verdicts[-1] == (bool(program) and has_race(program)), seed
    assert 0.25 < np.mean(verdicts) < 0.75


def as_program(stream):
    program, rows = [], {item: k for k, item in enumerate(stream)}
    for item in stream:
        pipe, reads, writes = PIPE_NAMES[item.pipe], set(), set()
        if isinstance(item, Copy):
            near = cells("UB", item.address, *padded_rows(item))
            far = cells("GM", item.array.address + item.offset, *item.bursts[:3])
            reads, writes = (far, near) if item.pipe == MTE2 else (near, far)
        elif isinstance(item, VectorCall):
            for _, part, written in bind(
                item, ascendsim.device().ub_bytes + RESERVED_UB_BYTES
            ).touches:
                (writes if written else reads).update(
                    ("UB", int(x)) for x in np.flatnonzero(part.within(0, part.end))
                )
        if isinstance(item, Work):
            program.append((pipe, "work", (reads, writes)))
        elif isinstance(item, Wait):
            program.append(
                (pipe, "wait", rows[item.signal]) if item.signal else (pipe, "nothing", None)
            )
        else:
            program.append((pipe, "set", None))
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
    stream = simulator.profiles[0].recording.streams[0]
    program, issue, removed = as_program(stream), Core.issue, []

    def without_the_wait(core, instruction):
        if len(core.stream) == removed[-1]:
            instruction.signal = None
        issue(core, instruction)

    monkeypatch.setattr(Core, "issue", without_the_wait)
    verdicts = []
    for position in (
        k for k, (pipe, kind, _) in enumerate(program) if kind == "wait" and pipe != "S"
    ):
        removed.append(position)
        verdicts.append(reported_race(SHIPPED[name]))
        mutant = [
            *program[:position],
            (program[position][0], "nothing", None),
            *program[position + 1 :],
        ]
        assert verdicts[-1] == has_race(mutant), stream[position].name
    assert sum(verdicts) > len(verdicts) / 3


@pytest.mark.parametrize("skipped", [0, 1])
def test_removing_a_memory_barrier_from_the_flagship_is_reported(skipped, monkeypatch):
    from ascendsim_kernels.rms_norm_quant import statistics

    barriers = [statistics.stores_then_loads] * 2
    barriers[skipped] = lambda: None
    monkeypatch.setattr(statistics, "stores_then_loads", lambda order=iter(barriers): next(order)())
    assert reported_race(SHIPPED["full_load"])
