"""The arguments of `gymnasium.make` as JSON in a saved run: plain values only, never paths or code."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlgui.errors import InputError

_TUPLE_KEY = "__tuple__"
_PATH_PATTERN = re.compile(r"[/\\]|^~|\w\.[A-Za-z]\w*$")


def encode_arguments(env_kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    """Encode `env_kwargs` for JSON, or return None if any value is not plain."""
    try:
        return _encode_value(dict(sorted(env_kwargs.items())))
    except ValueError:
        return None


def decode_arguments(document: Mapping[str, Any]) -> dict[str, Any]:
    """Decode the `env_kwargs` of a world record, which may come from an untrusted file."""
    encoded = document.get("env_kwargs", {})
    env_kwargs = _decode_value(encoded)
    if not isinstance(env_kwargs, dict) or {"id", "render_mode"} & env_kwargs.keys():
        raise InputError(f"its env_kwargs are not arguments of an environment: {encoded!r:.60}.")
    if encode_arguments(env_kwargs) != encoded:
        raise InputError(f"its env_kwargs must be plain values, not paths: {encoded!r:.60}.")
    return env_kwargs


def _encode_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    value_type = type(value)
    if (
        value_type in (type(None), bool, int)
        or (value_type is float and math.isfinite(value))
        or (value_type is str and not _PATH_PATTERN.search(value))
    ):
        return value
    if value_type is list:
        return [_encode_value(item) for item in value]
    if value_type is tuple:
        return {_TUPLE_KEY: [_encode_value(item) for item in value]}
    if value_type is dict and all(isinstance(key, str) and key != _TUPLE_KEY for key in value):
        return {_encode_value(key): _encode_value(item) for key, item in value.items()}
    raise ValueError(f"{value!r:.60} is not a plain value.")


def _decode_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get(_TUPLE_KEY), list):
        return tuple(_decode_value(value[_TUPLE_KEY]))
    return {key: _decode_value(item) for key, item in value.items()}
