"""Records that never change, and that a launch makes by the thousand."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False)
def shared_record(kind: type[T]) -> type[T]:
    """A dataclass that is known by its identity, and whose fields mypy lets nobody set.

    Freezing it at run time too would make it four times as slow to build.
    """
    return dataclass(eq=False, slots=True)(kind)
