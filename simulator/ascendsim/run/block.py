"""One block of a launch: the cores that share a tape, and how it comes by that tape."""

import functools

from ascendsim.execute.known import KnownScalars
from ascendsim.execute.values import Values
from ascendsim.run.context import Context
from ascendsim.run.recorder import Recorder
from ascendsim.run.service import Service
from ascendsim_isa.instructions import Instruction
from ascendsim_isa.tape import Track


class Block:
    """A block starts by following the path of an earlier one: it only compares each call with that.

    At the first call that no block has made at that point, it gets a Recorder, which goes through
    the calls so far and checks each further one as it comes. So a fault is raised at its own call.
    """

    def __init__(self, index: int, launch: Context) -> None:
        self.index = index
        self.track = Track(index, launch.root.tape, [])
        self.values = Values(self.track, launch.crew) if launch.crew else None
        self.recorder: Recorder | None = None
        self.ended: set[int] = set()  # The seats whose kernel has returned.
        self.service: Service | None = None
        self._launch = launch
        self._path = launch.root
        self._calls = launch.root.calls
        self._followed = 0
        if launch.gm_checker:
            launch.gm_checker.add(self.track)
        if launch.known_gm:
            launch.known_gm.add(self.track)

    @functools.cached_property
    def known_scalars(self) -> KnownScalars:
        """What a run without values has in their place."""
        assert self._launch.known_gm is not None
        return KnownScalars(self.track, self._launch.known_gm, self._launch.space.size_bytes)

    def issue(self, call: Instruction) -> None:
        if self.recorder is not None:
            self.recorder.record(call)
            return
        try:
            if self._calls[self._followed] is call:
                self._followed += 1
                return
        except IndexError:
            pass
        self._branch(call)

    def own_recorder(self) -> Recorder:
        if self.recorder is None:
            self.recorder = Recorder(self.track, self.values, self._launch, self.ended)
            self.recorder.catch_up(self._calls[: self._followed])
        return self.recorder

    def go_alone(self) -> None:
        """For a call that needs this block's own checker. No other will follow it from here."""
        self.own_recorder().is_shareable = False

    def finish(self) -> None:
        """All its cores have ended."""
        path_ends_here = self._followed < len(self._calls) and self._calls[self._followed] is None
        if self.recorder is not None:
            self.recorder.finish()
        elif not path_ends_here:
            self._branch(None)
        if self.recorder is None:
            self._launch.count_instructions(len(self.track.tape.instructions))
        if self._launch.gm_checker:
            self._launch.gm_checker.retire(self.track)
        if self.values:
            self.values.finish()
        elif self._launch.known_gm:
            self._launch.known_gm.retire(self.track)

    def release(self) -> None:
        """Frees its memories now: these objects refer to each other, and would linger."""
        if self.recorder:
            vars(self.recorder).clear()
        if self.service:
            vars(self.service).clear()

    def _branch(self, call: Instruction | None) -> None:
        fork = (self._followed, call)
        known = self._path.branches.get(fork)
        if known is not None:
            self._path = known
            self._calls = known.calls
            self.track.tape = known.tape
            self._followed += 1
            return
        recorder = self.own_recorder()
        if call is None:
            recorder.finish()
        else:
            recorder.record(call)
        if len(recorder.path.calls) > self._followed:
            self._path.branches[fork] = recorder.path
