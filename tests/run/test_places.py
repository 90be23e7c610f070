"""An error's place is a line of the user's, whatever library made the call."""

import contextlib
import importlib.util
import runpy

import numpy as np
import pytest

import ascendsim
from ascendsim import asc

EVENT = asc.HardEvent.V_S


def through_contextlib(call, *arguments):
    with contextlib.ExitStack() as stack:
        stack.callback(call, *arguments)


def through_numpy(call, *arguments):
    np.vectorize(call, otypes=[object], excluded={0, 1})(*arguments)


def places(body):
    with pytest.raises(ascendsim.KernelError) as caught:
        asc.jit(body)[1]()
    return {location.partition(":")[0] for _, location, _ in caught.value.places}


@pytest.mark.parametrize("through", [through_contextlib, through_numpy])
@pytest.mark.parametrize("event_id", [0, 99], ids=["found later", "found at once"])
def test_a_library_is_passed_over(through, event_id):
    assert places(lambda: through(asc.wait_flag, EVENT, event_id)) == {"test_places.py"}


@pytest.mark.parametrize(
    ("imports", "shown"), [("", "test_places.py"), ("from ascendsim import asc", "installed.py")]
)
def test_an_installed_module_is_shown_if_it_is_a_kernel(tmp_path, imports, shown):
    path = tmp_path / "site-packages" / "installed.py"
    path.parent.mkdir()
    path.write_text(f"{imports}\ndef call(function, *arguments):\n    function(*arguments)\n")
    spec = importlib.util.spec_from_file_location("installed", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert places(lambda: module.call(asc.wait_flag, EVENT, 0)) == {shown}


@pytest.mark.parametrize(
    "line",
    [
        "pipe.init_buffer(queue, 1, 32)",
        "pipe.init_buffer(que=queue, num=1, len=32)",
        "size = 32; pipe.init_buffer(queue, 1, size)",
    ],
)
def test_a_queue_is_named_after_the_argument_of_init_buffer(tmp_path, line):
    path = tmp_path / "named.py"
    path.write_text(f"{line}\n")

    def body():
        queue = asc.TQue(asc.TPosition.VECIN, 1)
        runpy.run_path(str(path), {"pipe": asc.TPipe(), "queue": queue})
        queue.alloc_tensor(asc.float32)
        queue.alloc_tensor(asc.float32)

    with pytest.raises(ascendsim.KernelError, match="no buffer of queue can become free"):
        asc.jit(body)[1]()
