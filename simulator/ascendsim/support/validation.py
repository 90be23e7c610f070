"""Pydantic's errors, reworded as one plain ValueError."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

Model = TypeVar("Model", bound=BaseModel)

_MOST_FIELDS_LISTED = 8


def validated(model: type[Model], fields: Mapping[str, object], what: str) -> Model:
    try:
        result = model.model_validate(fields)
    except ValidationError as error:
        problems = [_describe(problem, list(model.model_fields)) for problem in error.errors()]
    else:
        problems = _switches_taken_for_numbers(fields, result)
    if problems:
        raise ValueError(f"{what}: {'; '.join(problems)}")
    return result


def _switches_taken_for_numbers(fields: Mapping[str, object], result: BaseModel) -> list[str]:
    """Pydantic takes True for 1."""
    problems = []
    for key, given in fields.items():
        if isinstance(given, bool) and type(getattr(result, key, None)) in (int, float):
            problems.append(f"{key} is {given}, not a number")
    return problems


def _describe(problem: ErrorDetails, known: list[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "extra_forbidden":
        return f"there is no field {key!r} ({_hint(key, known)})"
    message = problem["msg"]
    return f"{key} is {problem['input']!r:.80}: {message[0].lower()}{message[1:]}"


def _hint(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key.lower(), known, 1)
    if close:
        return f"did you mean {close[0]}?"
    listed = known[:_MOST_FIELDS_LISTED]
    if len(known) > len(listed):
        listed.append("...")
    return f"it has {', '.join(listed)}"
