"""Helps with a name that is spelled as in AscendC. No hint is ever a guess."""

from enum import EnumType
from itertools import takewhile
from typing import Any

# The vendor's other names for members of its enumerations.
_OTHER_MEMBERS = {"DIFF_COMPENSATION": "PRECISION_0ULP_FTZ_TRUE", "LCM": "VECCALC"}


def letters(name: str) -> str:
    """What DataCopyPad and data_copy_pad have in common."""
    return name.replace("_", "").lower()


def no_such_name(message: str) -> AttributeError:
    # With a name of its own, the error gets no "Did you mean" from Python, which goes by looks.
    return AttributeError(message, name="", obj=None)


def lacking_method(owner: object, name: str) -> AttributeError:
    kind = type(owner)
    methods = [method for method in dir(kind) if not method.startswith("_")]
    meant = [method for method in methods if letters(method) == letters(name)]
    hint = f"Did you mean {meant[0]}?" if meant else f"It has {', '.join(methods)}."
    return no_such_name(f"ascendsim's {kind.__name__} has no {name}. {hint}")


def member_meant(name: str, members: list[str]) -> str | None:
    """It may have the vendor's DIST_ before it, or lack what all the members begin with."""
    words = zip(*(member.split("_")[:-1] for member in members), strict=False)
    shared = "".join(alike[0] for alike in takewhile(lambda alike: len(set(alike)) == 1, words))
    name = _OTHER_MEMBERS.get(name, name)
    spellings = {letters(name.upper().removeprefix("DIST_")), letters(shared + name)}
    return next((member for member in members if letters(member) in spellings), None)


class Listing(EnumType):
    """The type of the DSL's enumerations. Asked for a member that it lacks, one lists its own."""

    def __getattr__(cls, name: str) -> Any:
        members = cls.__dict__.get("_member_map_", {})
        if name in members:
            return members[name]
        if name.startswith("_"):
            raise AttributeError(name)
        lacking = f"there is no {cls.__name__}.{name}"
        meant = member_meant(name, list(members))
        if meant:
            raise no_such_name(f"{lacking}. Did you mean {cls.__name__}.{meant}?")
        raise no_such_name(f"{lacking}; it has {', '.join(members)}.")
