"""Parsing of formatted and localized numbers: 1/3, 50%, 0,5, 1 200, ($4.00)."""

import math
import re
from collections.abc import Sequence

import numpy as np

from rlgui.errors import InputError

_MINUS_SIGNS = str.maketrans("−–⁄", "--/")
_CURRENCY = re.compile(r"^([-+(]?)\s*[$€£¥]\s*|\s*[$€£¥](?=\)?$)")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_AMBIGUOUS_LINE = re.compile(rf"\n{_AMBIGUOUS_NUMBER.pattern}\n")
_PATTERNS_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+|[1-9]\d?({re.escape(other)}\d\d)+[{other}]\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class AmbiguousNumberError(InputError):
    """A number such as 1,234, whose mark may be a decimal mark or a thousands separator."""


def parse_number(text: str) -> float:
    """Parse one number without context. A point is a decimal point."""
    return parse_localized_number(text, None if "," in text else ".")[0]


def parse_localized_number(text: str, decimal_mark: str | None) -> tuple[float, str]:
    """Return the value of `text`, and the decimal mark that it unambiguously uses, or "".

    `decimal_mark` resolves 1,234 and 1.234. None raises `AmbiguousNumberError` for them, and "" states
    that the number is small, so that neither mark is a thousands separator.
    """
    try:
        value, detected_mark = _parse_formatted_number(text, decimal_mark)
    except AmbiguousNumberError:
        raise
    except ValueError, ZeroDivisionError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text.strip()!r:.40} is not a number. Write one such as 0.25, 1/4 or 25%.")
    return value, detected_mark


def parse_plain_numbers(cells: Sequence[str]) -> tuple[np.ndarray, str] | None:
    """Vectorized `parse_localized_number`. Return None unless all `cells` are unambiguous float literals."""
    lines = "\n".join(("", *cells, ""))
    if not re.fullmatch(r"[-+0-9.eE\n]*", lines) or _AMBIGUOUS_LINE.search(lines):
        return None
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        return None
    return (values, "." * ("." in lines)) if np.isfinite(values).all() else None


def _parse_formatted_number(text: str, decimal_mark: str | None) -> tuple[float, str]:
    text = _CURRENCY.sub(r"\1", text.strip().removeprefix("'").translate(_MINUS_SIGNS))
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1].strip()}"
    numerator, slash, denominator = text.removesuffix("%").partition("/")
    value, detected_mark = _parse_decimal(numerator.strip(), decimal_mark)
    if slash:
        # A denominator such as that of 1/1,000 has no decimal mark.
        value /= _parse_decimal(denominator.strip(), "/")[0]
    return value / 100 if text.endswith("%") else value, detected_mark


def _parse_decimal(text: str, decimal_mark: str | None) -> tuple[float, str]:
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        digits = text[:-4] + text[-3:]
        if decimal_mark is None:
            raise AmbiguousNumberError(
                f"{text} could be {digits} or a decimal fraction. Write {digits} or {text}0."
            )
        return float(text.replace(",", ".") if decimal_mark in text else digits), ""
    for mark, pattern in _PATTERNS_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(text):
            integer_part, detected_mark, fraction_part = text.partition(mark)
            return float(
                re.sub(r"[.,\s'’]", "", integer_part) + "." * bool(detected_mark) + fraction_part
            ), detected_mark
    raise ValueError(text)
