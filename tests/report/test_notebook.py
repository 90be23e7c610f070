"""What a notebook shows, from a real Jupyter kernel."""

import copy
import json
import pickle
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from vector_launches import add

SETUP = f"""
import sys
sys.path[:0] = {[str(Path(folder).resolve()) for folder in sys.path]!r}
import numpy as np, ascendsim, vector_add
from cube_launches import attention
from vector_launches import add
profile = add(cores=1, tile=256, size=300_000)
mixed = attention(512)
found = ascendsim.explore(vector_add.launch, {{"cores": [8, 16]}}, workers=1)
"""


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    """Runs a cell, and gives what it displays, by MIME type."""
    folder = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setenv("JUPYTER_DATA_DIR", str(folder))
        manager, client = start_new_kernel(kernel_name="python3", cwd=folder)

    def run(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert not [x["content"] for x in messages if x["msg_type"] == "error"]
        results = [x["content"]["data"] for x in messages if x["msg_type"] == "execute_result"]
        return results[0] if results else None

    try:
        run(SETUP)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("cell", "drawn", "plain"),
    [
        ("profile", ["Best advice", "Bottleneck", "<svg"], "<Profile of 'add'"),
        ("mixed", ["AIV1.MTE3", "TFLOPS"], "<Profile of 'flash_attention'"),
        ("profile.explain()", ["<table", "Critical path"], "Idle time on core 0\n"),
        ("profile.timeline()", ["<svg", "launch"], "\nMTE2 "),
        ("mixed.timeline(core=1)", ["<svg", "core 1 (AIV0 of block 0)"], "\nMTE3 "),
        ("ascendsim.compare(np.ones(3), np.ones(3))", ["Equal"], "all 3 elements are equal"),
        ("ascendsim.compare(np.int8([1, 2]), np.int8([1, 3]))", ["Different"], "1 of 2 elements"),
        ("profile.inside()", ["<table", "issues at cycle"], "cycles a call"),
        ("found", ["Best tiling", "cores=16", "<table"], "tilings timed"),
    ],
)
def test_a_result_is_rich_and_small(show, cell, drawn, plain):
    shown = show(cell)
    assert len(json.dumps(shown)) < 200_000
    assert plain in shown["text/plain"]
    assert "<script" not in shown["text/html"]  # A notebook that is not trusted would not run it.
    for words in drawn:
        assert words in shown["text/html"]


def test_advice_is_shown_as_its_lines_and_words(show):
    text = show("profile.advice")["text/plain"]
    assert "vector_add.py:" in text and "this takes" in text and "Advice(" not in text


def test_a_timeline_is_still_a_string():
    timeline = add(size=10_000).timeline()
    text = "\n".join(timeline.splitlines())
    assert isinstance(timeline, str)
    assert timeline == f"{timeline}" == json.loads(json.dumps(timeline)) == text
    assert pickle.loads(pickle.dumps(timeline)) == copy.deepcopy(timeline) == text


def test_a_slow_job_does_not_warn_that_ipywidgets_is_missing(show):
    shown = show("""
import warnings
from ascendsim.support.progress import LazyProgress
with warnings.catch_warnings(record=True) as warned, LazyProgress("job") as progress:
    warnings.simplefilter("always")
    progress._due = 0
    progress(1, 2)
[str(warning.message) for warning in warned]
""")
    assert shown["text/plain"] == "[]"
