import gc
from pathlib import Path

import pytest

_NEVER = 1 << 30
_YOUNG_OBJECTS = 50_000  # Between two collections.


def pytest_addoption(parser):
    parser.addoption(
        "--reference-data",
        type=Path,
        default=Path(__file__).parents[2] / "shared" / "data",
        help="a folder with golden/ and api_examples.json, for tests/conformance",
    )


@pytest.fixture(scope="module", autouse=True)
def one_full_collection_for_each_file():
    """Python would scan pytest's items and all the cached programs again and again, which is slow.

    So what survives from earlier files is set aside, and while a file runs, only young objects are
    collected.
    """
    gc.collect()
    gc.freeze()
    young, older, oldest = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS, older, _NEVER)
    yield
    gc.set_threshold(young, older, oldest)
