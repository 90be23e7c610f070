"""A profile of a launch that no kernel made: two blocks, each a cube core and two vector cores.

In each block, the cube core loads, multiplies and drains. Then it sets a flag, for which both
vector cores wait. The second vector core has more to do, and the second block's cube is slower.
"""

import numpy as np

import ascendsim
from ascendsim.profile.cores import CoreKind, Memory, Pipe, Role
from ascendsim.profile.result import Buffer, Traffic
from ascendsim.profile.trace import EVENT, Function, Kind, Line, Reason, Tables, Trace

AIC = CoreKind(
    "AIC",
    (
        Pipe("S", Role.SCALAR, "scalar", "#8a8f98"),
        Pipe("MTE2", Role.LOAD, "GM to L1", "#0072b2"),
        Pipe("MTE1", Role.FEED, "L1 to L0", "#56b4e9"),
        Pipe("M", Role.CUBE, "cube", "#cc79a7"),
        Pipe("FIX", Role.DRAIN, "L0C to UB", "#e69f00"),
    ),
    (Memory("L1", 524288), Memory("L0A", 65536), Memory("L0B", 65536), Memory("L0C", 262144)),
)
# The order is not the simulator's, so a view that takes a pipe's number for its role goes wrong.
AIV = CoreKind(
    "AIV",
    (
        Pipe("V", Role.VECTOR, "vector", "#d55e00"),
        Pipe("MTE3", Role.STORE, "UB to GM", "#009e73"),
        Pipe("S", Role.SCALAR, "scalar", "#8a8f98"),
    ),
    (Memory("UB", 253952),),
)
NAMES = ["copy_in", "load_data", "mmad", "fixpipe", "set", "wait", "gelu", "copy_out"]
SUBJECTS = ["", "local flag", "cross-core flag 4"]
LINES = [Line("mixed.py", number, f"{name}(...)") for number, name in enumerate(NAMES, 1)]
LOCAL_LATENCY = 10
CROSS_CORE_LATENCY = 100


class _Builder:
    def __init__(self):
        self.rows = []
        self.spans = []
        self.busy = []

    def begin_core(self, kind):
        self.kind = kind
        self.spans.append((0.0, 0.0))
        self.busy.append([0.0] * len(kind.pipes))

    def add(self, pipe_name, kind, name, start, end, **columns):
        row = np.zeros((), EVENT)
        pipe = [pipe.name for pipe in self.kind.pipes].index(pipe_name)
        index = NAMES.index(name)
        values = {"core": len(self.spans) - 1, "pipe": pipe, "kind": kind, "name": index}
        values |= {"line": index, "function": -1, "cause": -1, "flag": -1}
        values |= {"issue": 0, "start": start, "end": end}
        for column, value in (values | columns).items():
            row[column] = value
        self.rows.append(row)
        self.spans[-1] = (0.0, max(end, self.spans[-1][1]))
        if kind not in (Kind.SIGNAL, Kind.WAIT):
            self.busy[-1][pipe] += end - start
        return end

    def hand_over(self, source, target, now):
        flag = {"reason": Reason.FLAG, "subject": 1, "flag": 0}
        self.add(source, Kind.SIGNAL, "set", now, now, **flag)
        cause = len(self.rows) - 1
        return self.add(target, Kind.WAIT, "wait", 0, now + LOCAL_LATENCY, cause=cause, **flag)

    def add_block(self, mmad_cycles):
        across = {"reason": Reason.CROSS_CORE_FLAG, "subject": 2, "flag": 4}
        self.begin_core(AIC)
        now = self.add("MTE2", Kind.COPY, "copy_in", 0, 500, bytes=32768)
        now = self.hand_over("MTE2", "MTE1", now)
        now = self.add("MTE1", Kind.COPY, "load_data", now, now + 200, bytes=32768)
        now = self.hand_over("MTE1", "M", now)
        now = self.add("M", Kind.CUBE, "mmad", now, now + mmad_cycles)
        now = self.hand_over("M", "FIX", now)
        drained = self.add("FIX", Kind.COPY, "fixpipe", now, now + 300, bytes=16384)
        self.add("FIX", Kind.SIGNAL, "set", drained, drained, **across)
        signal = len(self.rows) - 1
        for gelu_cycles in (400, 600):
            self.begin_core(AIV)
            released = drained + CROSS_CORE_LATENCY
            now = self.add("V", Kind.WAIT, "wait", 0, released, cause=signal, **across)
            now = self.add("V", Kind.VECTOR, "gelu", now, now + gelu_cycles, function=0)
            now = self.hand_over("V", "MTE3", now)
            self.add("MTE3", Kind.COPY, "copy_out", now, now + 350, bytes=8192)


class _Details:
    recording = None

    def __init__(self, rows):
        self.rows = rows

    def trace(self):
        gelu = Function("gelu", 4, 500, 700, 1.2, "the math unit", ())
        tables = Tables(
            names=NAMES, subjects=SUBJECTS, lines=LINES, functions=[gelu], listing=LINES
        )
        return Trace(np.array(self.rows, EVENT), tables)

    def memory_maps(self):
        return {
            "L1": [Buffer("a_l1", 0, 16384), Buffer("b_l1", 16384, 16384)],
            "L0A": [Buffer("a_l0", 0, 16384)],
            "L0C": [Buffer("sums", 0, 65536)],
            "UB": [Buffer("tile", 0, 8192)],
        }

    def assumed_timings(self):
        return []

    def advice(self, result):
        return []


def mixed_profile():
    built = _Builder()
    built.add_block(mmad_cycles=3000)
    built.add_block(mmad_cycles=4000)
    return ascendsim.Profile(
        kernel="mixed",
        device=ascendsim.device(),
        warm=True,
        cycles=1400 + max(end for _, end in built.spans),
        launch_cycles=1400.0,
        first_launch_cycles=0.0,
        group=(AIC, AIV, AIV),
        core_spans=built.spans,
        busy_cycles=built.busy,
        traffic=Traffic(65536, 32768, 0, 65536, 0, 90.0),
        notes={"tiling": "one tile"},
        warnings=["mixed.py:3: a warning"],
        details=_Details(built.rows),
    )
