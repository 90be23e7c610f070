"""The worked examples of the rest of the vector API, run through the DSL.

Each file runners_*.py beside this one has a dict RUNNERS. It maps the `api` of a record to a
function that takes the Example and returns its outputs.
"""

import importlib
from pathlib import Path

import numpy as np
import pytest

from reference_data import one_test_per_record
from worked_example import Example

RUNNERS = {}
for path in sorted(Path(__file__).parent.glob("runners_*.py")):
    RUNNERS.update(importlib.import_module(path.stem).RUNNERS)


def pytest_generate_tests(metafunc):
    one_test_per_record(
        metafunc, "record", "more_examples.json", "examples", lambda k, r: f"{k}-{r['api']}"
    )


def test_more_example(record):
    example = Example(record)
    example.require(RUNNERS[example.api](example))


@pytest.mark.parametrize("wrong", [[1, 2, 4], [1, "keep"], [1, 2, 3, 0], ["nan"]])
def test_a_wrong_output_is_noticed(wrong):
    made_up = {"api": "Copy", "args": {}, "dtype": "float32", "input": {}, "rtol": 0}
    right = Example(made_up | {"expected": [1, None, 3, "keep"]})
    output = right.fresh()
    output[:3] = np.arange(1, 4)
    right.require(output)
    with pytest.raises(AssertionError):
        Example(made_up | {"expected": wrong}).require(output)
