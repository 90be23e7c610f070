"""Makes each instruction of a launch once, however often and on however many cores it is issued."""

from typing import Any


class Interned(dict[tuple[Any, ...], Any]):
    """`interned[make, a, b]` is `make(a, b)`, which is called, and validates, only the first time.

    So `make` must depend on nothing but its arguments, the seat of the running core, and what is
    fixed for the launch. Python takes 1, 1.0 and True for one key, and also 0.0 and -0.0: keep
    floats out of the arguments.
    """

    def __missing__(self, key: tuple[Any, ...]) -> Any:
        make, *arguments = key
        made = make(*arguments)
        self[key] = made
        return made
