"""Runs a script under the options of `ascendsim run`, in all its Simulators and threads."""

import os
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ascendsim.cli.scripts import failure_text, load_script, prints_aside
from ascendsim.cli.views import Views
from ascendsim.device import Device, device
from ascendsim.report.profile import Profile
from ascendsim.run.simulator import MAX_INSTRUCTIONS, PROCESS, Simulator, Supervisor
from ascendsim.support.notices import say_once
from ascendsim.toolkit.pyasc import add_pyasc_modules


@dataclass(frozen=True)
class RunOptions:
    """What the command line says of the Simulator. `part` is None without --device."""

    part: Device | None
    overrides: Mapping[str, object]
    values: bool
    checks: bool
    warm: bool
    max_instructions: int

    def simulator(self) -> Simulator:
        chosen = device(self.part, **self.overrides)
        return Simulator(chosen, self.values, self.checks, self.warm, self.max_instructions)


class _ScriptSupervisor(Supervisor):
    """An option that was given holds; for the rest, the script has its way."""

    def __init__(self, options: RunOptions, views: Views) -> None:
        self._options = options
        self._views = views
        self._process = os.getpid()
        self._showing = threading.RLock()
        self.launches = 0
        self.thread_failed = False

    def adjust(self, simulator: Simulator, names_device: bool) -> None:
        options = self._options
        if names_device:
            simulator.device = self.platform(simulator.device)
        else:
            simulator.device = device(options.part, **options.overrides)
        simulator.values &= options.values
        simulator.checks &= options.checks
        simulator.warm |= options.warm
        if options.max_instructions != MAX_INSTRUCTIONS:
            simulator.max_instructions = options.max_instructions

    def platform(self, asked: Device) -> Device:
        part = self._options.part
        chosen = device(part or asked, **self._options.overrides)
        if part and asked not in (part, chosen):
            say_once(f"the script asks for {asked.label}; --device makes it {chosen.label}")
        return chosen

    def launch_finished(self, profile: Profile) -> None:
        if os.getpid() != self._process:
            if self._views.files:
                say_once("no files are written for launches in the script's other processes")
            self._views.print(profile)
            return
        with self._showing:
            number = self.launches
            self.launches += 1
            self._views.show(profile, number)

    def thread_raised(self, failure: threading.ExceptHookArgs) -> None:
        if failure.exc_value is not None and not isinstance(failure.exc_value, SystemExit):
            self.thread_failed = True
            print(failure_text(failure.exc_value), file=sys.stderr)

    def silence(self, path: Path) -> str | None:
        """What to say of a script that has shown nothing."""
        if self.launches:
            return None
        text = f"{path} launched no kernel (searches and other processes do not count)"
        if self._views.files:
            text += f", so nothing was written to {', '.join(map(str, self._views.files))}"
        return text


def run_script(path: Path, arguments: list[str], options: RunOptions, views: Views) -> None:
    supervisor = _ScriptSupervisor(options, views)
    PROCESS.simulator = options.simulator()
    PROCESS.supervisor = supervisor
    threading.excepthook = supervisor.thread_raised
    add_pyasc_modules()
    with prints_aside(views.as_json):
        try:
            load_script(path, arguments, "__main__")
        except SystemExit as stop:
            if stop.code:
                raise
        _wait_for_threads()
    if supervisor.thread_failed:
        sys.exit(1)
    silence = supervisor.silence(path)
    if silence and views.files:
        raise ValueError(silence)
    if silence:
        say_once(silence)


def _wait_for_threads() -> None:
    """Does now what Python does at its exit, when the exit code could no longer be changed.

    Joining each thread would hang on the idle workers of a pool that was left open. Only this
    call, which `multiprocessing` also makes, first tells them that the main thread is done.
    """
    threading._shutdown()  # type: ignore[attr-defined]
