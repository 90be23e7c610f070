"""Races and gaps in GM get the verdict of a count by bytes, down to a single byte."""

import random
from itertools import pairwise

import numpy as np

import ascendsim
from ascendsim import asc

SIZE_BYTES = 24


@asc.jit
def accesses(y, shared, spans):
    """Each core makes one access: (array, start, length, writes). It stores its own number."""
    name, start, length, writes = spans[asc.get_block_idx()]
    far = asc.GlobalTensor({"y": y, "shared": shared}[name])[start:]
    tile = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 0, 32)
    bursts = asc.DataCopyExtParams(1, length)
    if writes:
        asc.duplicate(tile, asc.get_block_idx() + 1, 32)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(far, tile, bursts)
    else:
        asc.data_copy_pad(tile, far, bursts)


def random_spans(draw):
    """The stores to y tile it, but for an edge that may be off by a byte."""
    edges = [0, *sorted(draw.sample(range(2, SIZE_BYTES - 1, 2), 3)), SIZE_BYTES]
    spans = []
    for start, end in pairwise(edges):
        slip = draw.choice([0] * 10 + [-1, 1])
        spans.append(("y", start, min(end + slip, SIZE_BYTES) - start, True))
    for _ in range(3):
        spans.append(("shared", draw.randrange(20), draw.randint(1, 4), draw.random() < 0.5))
    draw.shuffle(spans)
    return spans


def verdict_by_bytes(spans):
    uses = {}
    for name, start, length, writes in spans:
        for byte in range(start, start + length):
            uses.setdefault((name, byte), []).append(writes)
    if any(len(users) > 1 and any(users) for users in uses.values()):
        return "race"
    if any(("y", byte) not in uses for byte in range(SIZE_BYTES)):
        return "undefined"
    return None


def test_races_and_gaps_of_one_byte():
    verdicts = set()
    for seed in range(80):
        spans = random_spans(random.Random(seed))
        y = ascendsim.empty(SIZE_BYTES, np.uint8)
        try:
            accesses[len(spans)](y, np.zeros(SIZE_BYTES, np.uint8), spans)
            found = None
        except ascendsim.KernelError as error:
            found = error.kind
        assert found == verdict_by_bytes(spans), seed
        verdicts.add(found)
    assert verdicts == {"race", "undefined", None}
