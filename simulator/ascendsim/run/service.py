"""What a launch must know of a library that turns a block's cube core into a server."""

from typing import Protocol


class Service(Protocol):
    def leave(self) -> None:
        """The running core's kernel has returned."""


class EndOfService(BaseException):
    """The server has no clients left, and runs none of the kernel's later code."""


class NeedsCubeCores(BaseException):
    """The kernel named no type, and has turned out to be mixed. Its launch starts again."""
