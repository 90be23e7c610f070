"""For the calls that a factory makes, one for each row of a table."""

from collections.abc import Callable


def named(function: Callable[..., None], name: str, description: str) -> Callable[..., None]:
    """Gives it what `help`, tracebacks and the reference page show of a call."""
    function.__name__ = name
    function.__qualname__ = name
    function.__doc__ = description
    return function
