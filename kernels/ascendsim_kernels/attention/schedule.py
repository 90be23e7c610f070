"""Who computes what, and in which order.

A task is one block of queries of one head. One AI Core does the whole task, in a step for each
block of keys. The host deals the tasks, and all three cores of an AI Core walk the same steps.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascendsim_kernels.common import tiles_between

# The last tasks, this many for each AI Core, are dealt longest first.
_SORTED_TASKS_PER_CORE = 4


class Head(NamedTuple):
    """The element at which one head's matrix starts, in each tensor."""

    q_start: int
    k_start: int
    v_start: int
    y_start: int


class Task(NamedTuple):
    head: Head
    first_query: int
    queries: int
    keys: int  # It meets this many, from the first. A causal task stops at the diagonal.


class Step(NamedTuple):
    """A task's queries against one block of keys."""

    number: int  # Counted through all of an AI Core's tasks. It picks the buffers.
    task: Task
    first_key: int
    keys: int

    @property
    def is_first(self) -> bool:
        return self.first_key == 0

    @property
    def is_last(self) -> bool:
        return self.first_key + self.keys == self.task.keys


def tasks_of(
    heads: Iterable[Head], query_length: int, key_length: int, query_block: int, causal: bool
) -> list[Task]:
    """Head after head, so that tasks which run at the same time find their keys in L2."""
    tasks = []
    for head in heads:
        for first_query, queries in tiles_between(0, query_length, query_block):
            keys = key_length
            if causal:
                keys = min(key_length, first_query + queries)
            tasks.append(Task(head, first_query, queries, keys))
    return tasks


def deal(tasks: list[Task], cores: int) -> list[list[Task]]:
    """Gives each task to the AI Core that has the fewest keys to walk so far.

    Causal tasks differ in length. With the shortest dealt last, all cores end at about one time.
    """
    in_order = max(0, len(tasks) - _SORTED_TASKS_PER_CORE * cores)
    longest_first = sorted(tasks[in_order:], key=lambda task: task.keys, reverse=True)

    shares: list[list[Task]] = [[] for _ in range(cores)]
    loads = [(0, core) for core in range(cores)]  # A heap.
    for task in tasks[:in_order] + longest_first:
        keys, core = heapq.heappop(loads)
        shares[core].append(task)
        heapq.heappush(loads, (keys + task.keys, core))
    return shares


def steps_of(tasks: Iterable[Task], key_block: int) -> Iterator[Step]:
    number = 0
    for task in tasks:
        for first_key, keys in tiles_between(0, task.keys, key_block):
            yield Step(number, task, first_key, keys)
            number += 1


def pipelined(steps: Iterable[Step], lookahead: int) -> Iterator[tuple[Step | None, Step | None]]:
    """Rounds of a step to start, and a step to finish: the one started `lookahead` rounds ago.

    The first rounds have none to finish, and the last have none to start.
    """
    started: deque[Step] = deque()
    for step in steps:
        started.append(step)
        if len(started) > lookahead:
            yield step, started.popleft()
        else:
            yield step, None
    for step in started:
        yield None, step
