"""The arrows of the all-core trace, under the rules by which Perfetto's importer binds them."""

import json
from collections import defaultdict

import pytest

from cube_launches import attention
from vector_launches import add, sum_with_a_barrier


def nanoseconds(time_us):
    return round(1000 * time_us)


@pytest.mark.parametrize(
    "launch", [lambda: add(cores=2, size=100_000), sum_with_a_barrier, attention]
)
def test_each_arrow_has_a_number_and_both_ends_lie_in_an_open_flag(launch, tmp_path):
    path = launch().save_msprof(tmp_path) / "simulator" / "trace.json"
    events = [x for x in json.loads(path.read_text())["traceEvents"] if x["ph"] != "M"]
    open_flags = defaultdict(list)
    ends_ns = defaultdict(list)
    bound = defaultdict(list)
    for event in sorted(events, key=lambda x: nanoseconds(x["ts"])):
        thread = event["pid"], event["tid"]
        now_ns = nanoseconds(event["ts"])
        if event["ph"] == "X":
            ends_ns[thread].append(now_ns + nanoseconds(event["dur"]))
        elif event["ph"] == "B":
            open_flags[thread].append(event)
        elif event["ph"] == "E":
            (begun,) = [x for x in open_flags[thread] if x["id"] == event["id"]]
            open_flags[thread].remove(begun)
            assert not any(nanoseconds(begun["ts"]) < end < now_ns for end in ends_ns[thread])
        else:
            assert type(event["id"]) is int
            bound[event["id"]].append((event["ph"], open_flags[thread][-1]["name"]))
    assert len(bound) > 100
    assert all(ends == [("s", "SET_FLAG"), ("t", "WAIT_FLAG")] for ends in bound.values())
