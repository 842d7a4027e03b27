"""The errors that users see as a single message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError


class InputError(ValueError):
    """Invalid user input. The message names the cause and its location."""


class RunError(RuntimeError):
    """A run failed although its input was valid. The message gives the cause and what was saved."""

    run: Any = None
    """The halted `Run`, if `rlgui.train` raised this error and so could not return it."""


def build_unknown_name_error(category: str, name: object, known_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `known_names`, with the closest matches."""
    names = list(known_names)
    if matches := get_close_matches(str(name), names, n=3):
        return InputError(f"Unknown {category} {name!r}. Did you mean {' or '.join(matches)}?")
    choices = ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return InputError(f"Unknown {category} {name!r}." + (f" Choose from: {choices}." if names else ""))


def convert_validation_error(error: ValidationError) -> InputError:
    """Return pydantic's first validation error as one sentence."""
    detail = error.errors()[0]
    location = ".".join(str(part) for part in detail["loc"])
    reason = detail["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    if not location:
        return InputError(f"{reason}.")
    if detail["type"] == "missing":
        return InputError(f"{location} is missing.")
    if detail["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return InputError(f"{location} is not a known key.")
    return InputError(f"{location} = {detail['input']!r:.60}: {reason}.")
