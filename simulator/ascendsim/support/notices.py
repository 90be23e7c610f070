"""Remarks for the user that are neither results nor errors."""

import sys
from functools import cache

from ascendsim_isa.errors import printable


@cache
def say_once(text: str) -> None:
    """A search or a loop may pass the same place thousands of times."""
    print(printable(f"ascendsim: {text}"), file=sys.stderr)
