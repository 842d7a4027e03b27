"""Writing TOML, and editing a parsed TOML document without disturbing its comments and layout."""

import json
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, Item, String, StringType, Trivia


def format_document(values: Mapping[str, Any]) -> str:
    document = tomlkit.document()
    for key, value in values.items():
        if value not in ("", {}):
            set_value(document, key, value)
    return document.as_string()


def set_value(document: tomlkit.TOMLDocument, key: str, value: Any) -> None:
    """Replace a top-level key, with one line per row or entry. A `value` of None deletes the key."""
    if value is None:
        document.pop(key, None)
    elif isinstance(value, dict) and key not in document:
        document[key] = tomlkit.table()
        update_table(document[key], {}, value)
    elif isinstance(value, list) and any(isinstance(row, list | dict) for row in value):
        # Appending rows one by one takes quadratic time.
        document[key] = Array([_make_inline_item(row) for row in value], Trivia(), multiline=True)
    elif isinstance(value, str) and "\n" in value:
        body = "\n".join(map(_escape_string, value.split("\n")))
        document[key] = String(StringType.MLB, value, f"\n{body}", Trivia())
    else:
        document[key] = _make_inline_item(value)


def apply_difference(item: Any, old: Any, new: Any) -> bool:
    """Edit `item`, which means `old`, in place so that it means `new`. Return False if it cannot be."""
    if all(isinstance(value, dict) for value in (item, old, new)):
        update_table(item, old, new)
    elif all(isinstance(value, list) for value in (item, old, new)) and len(item) == len(old):
        _update_array(item, old, new)
    else:
        return False
    return True


def update_table(table: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    for key in old.keys() - new.keys():
        table.pop(key, None)
    for key, value in new.items():
        if value != old.get(key) and not apply_difference(table.get(key), old.get(key), value):
            table[key] = _make_inline_item(value)


def _update_array(array: Any, old: list[Any], new: list[Any]) -> None:
    make_item = tomlkit.item if isinstance(array, AoT) else _make_inline_item
    opcodes = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new))).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in reversed(opcodes):
        if tag == "equal":
            continue
        paired_count = min(old_end - old_start, new_end - new_start)
        for index in reversed(range(old_start + paired_count, old_end)):
            del array[index]
        for index, value in enumerate(new[new_start:new_end], old_start):
            if index >= old_start + paired_count:
                array.insert(index, make_item(value))
            elif not apply_difference(array[index], old[index], value):
                array[index] = make_item(value)


def _make_inline_item(value: Any) -> Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        update_table(table, {}, value)
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_make_inline_item, value))
        return array
    if isinstance(value, str):
        return String(StringType.SLB, value, _escape_string(value), Trivia())
    return tomlkit.item(value)


def _escape_string(text: str) -> str:
    """JSON's escapes are valid TOML 1.0. tomlkit writes ESC as in TOML 1.1, which tomllib refuses."""
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")
