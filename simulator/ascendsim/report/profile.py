"""What a launch returns: a Result, with a method for each view.

The writers of files are imported on use, since most programs never need them.
"""

from collections.abc import Sequence
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from ascendsim.profile.result import Result
from ascendsim.report import text
from ascendsim.report.explain import Explanation, explain
from ascendsim.report.inside import Inside, inside
from ascendsim.report.notebook import DrawnExplanation, Timeline
from ascendsim.support.files import FilePath, write_text

_fields_of = attrgetter(*(field.name for field in fields(Result)))


class Profile(Result):
    """The time of one launch, and where it went. Print it for a summary.

    `core_spans` and `busy_cycles` have one entry for each core; the latter by pipe, in the order of
    the summary. `first_launch_cycles` is what cold caches and address translation add; copies
    that queue behind one another can hide part of it. `notes` holds an operator's remarks, and
    `warnings` the text of each KernelWarning, with its line.
    """

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(*_fields_of(result))

    def explain(self) -> Explanation:
        """Idle time by cause, the critical path, hot lines, vector functions, and advice."""
        return DrawnExplanation(**vars(explain(self)))

    def inside(self, function: str | None = None) -> Inside:
        """Each instruction's issue, port and wait in a vector function (by default the longest)."""
        return inside(self, function)

    def timeline(self, core: int | None = None, width: int = 72, block: int | None = None) -> str:
        """The pipes of one core, or of all cores of a block (by default the slowest), as text."""
        return Timeline.of(self, core, block, width)

    def html(self, other: "Profile | None" = None, names: Sequence[str] | None = None) -> str:
        """A self-contained page; with `other`, a comparison of two runs, which `names` can name."""
        from ascendsim.report.page.report import page

        return page([self] if other is None else [self, other], names)

    def save_html(
        self, path: FilePath, other: "Profile | None" = None, names: Sequence[str] | None = None
    ) -> None:
        """Writes `html`."""
        write_text(path, self.html(other, names))

    def save_svg(self, path: FilePath, core: int | None = None, block: int | None = None) -> None:
        """Writes the timeline as a picture."""
        from ascendsim.report import picture

        write_text(path, picture.svg([(self.kernel, self)], core, block))

    def save_perfetto(self, path: FilePath) -> None:
        """Writes a JSON trace that ui.perfetto.dev opens."""
        from ascendsim.report import chrome_trace

        chrome_trace.save_perfetto(self, path)

    def save_msprof(self, folder: FilePath) -> Path:
        """Writes the CSV and trace files of the vendor's profiler, in a new OPPROF folder."""
        from ascendsim.report import msprof

        return msprof.save(self, Path(folder))

    def save(self, path: FilePath) -> None:
        """Writes a file that `ascendsim.load_profile` opens."""
        from ascendsim.profile import storage

        storage.save(self, path)

    def summary(self) -> dict[str, Any]:
        """The headline figures, ready for JSON. A launch with cube cores has some more."""
        figures: dict[str, Any] = {
            "kernel": self.kernel,
            "cores": self.cores,
            "cycles": self.cycles,
            "duration_us": self.duration_us,
            "launch_cycles": self.launch_cycles,
            "first_launch_cycles": self.first_launch_cycles,
            "pipe_cycles": self.pipe_cycles,
            "pipe_shares": self.pipe_shares,
            "hbm_tb_s": self.hbm_tb_s,
            "l2_tb_s": self.l2_tb_s,
            "ub_used_bytes": self.ub_used_bytes,
            "bottleneck": self.bottleneck,
            "assumed_timings": self.assumed_timings,
            "notes": self.notes,
            "warnings": self.warnings,
            "device": self.device.name,
            "traffic": vars(self.traffic).copy(),
        }
        if self.cube_cores:
            figures |= {
                "blocks": self.blocks,
                "cube_cores": self.cube_cores,
                "vector_cores": self.vector_cores,
                "operations": self.operations,
                "tops": self.tops,
                "peak_tops": self.peak_tops,
                "peak_share": self.peak_share,
                "used_bytes": {x.name: self.used_bytes(x.name) for x in self.memories},
            }
        if self.caveats or self.cube_cores:
            figures["caveats"] = self.caveats
        return figures

    def __str__(self) -> str:
        return text.summary(self)

    def __repr__(self) -> str:
        return f"<Profile of {self.kernel!r}: {self.duration_us:.2f} µs, {self.cycles} cycles>"

    def _repr_html_(self) -> str:
        from ascendsim.report.page.cells import profile_cell

        return profile_cell(self)


def load_profile(path: FilePath) -> Profile:
    """Opens a file that `Profile.save` wrote, in this release or an earlier one."""
    from ascendsim.profile import storage

    return Profile.of(storage.load(path))
