"""Pydantic's errors, reworded as one plain ValueError."""

import difflib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], fields: Mapping[str, Any], what: str) -> Model:
    numbers = [key for key, field in model.model_fields.items() if field.annotation in (int, float)]
    problems = [
        f"{key} is {fields[key]}, not a number" for key in numbers if type(fields.get(key)) is bool
    ]
    try:
        result = model.model_validate(fields)
    except ValidationError as error:
        problems += [_describe(problem, list(model.model_fields)) for problem in error.errors()]
    if problems:
        raise ValueError(f"{what}: {'; '.join(problems)}")
    return result


def _describe(problem: Mapping[str, Any], known: list[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] != "extra_forbidden":
        return f"{key} is {problem['input']!r:.80}: {problem['msg'][0].lower()}{problem['msg'][1:]}"
    close = difflib.get_close_matches(key.lower(), known, 1)
    hint = (
        f"did you mean {close[0]}?"
        if close
        else f"it has {', '.join(known[:8])}{', ...' * (len(known) > 8)}"
    )
    return f"there is no field {key!r} ({hint})"
