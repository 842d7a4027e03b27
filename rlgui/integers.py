"""Parsing integers as users type them."""

import re
from decimal import Decimal

MAX_COUNT = 2**62 - 1
"""Kernels count in 64 bits, and need headroom."""

_NUMBER = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d+(_\d+)*)(\.\d*)?([eE][+-]?\d{1,2})?")


def parse_integer(text: str) -> int:
    """Parse `10000`, `10_000`, `10,000` or `1e4` exactly. Raise `ValueError` for any other text."""
    if _NUMBER.fullmatch(text.strip()):
        number = Decimal(text.replace(",", ""))
        if number == int(number):
            return int(number)
    raise ValueError("should be a valid integer, such as 10000, 10,000 or 1e4")
