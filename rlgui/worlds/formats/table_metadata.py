"""Metadata of a transition table: settings such as `discount,0.9`, and extra columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rlgui.errors import InputError

_DISCOUNT = r"(?:discount(?:[ _]?factor)?|gamma|γ)(?: ?\(?(?:γ|gamma)\)?)?"
_SETTING_KEYS = {
    "discount": _DISCOUNT,
    "start": r"(?:start(?:ing)?|initial)(?:[ _]?state)?|s_?0",
    "step_limit": r"step[ _]?limit|max(?:imum)?[ _]?(?:episode[ _]?)?steps",
    "terminal": r"(?:terminal|absorbing)(?:[ _]?states?)?|(?:end|final|goal)[ _]?states?",
}
_SETTING_LINES = {
    key: re.compile(rf"(?:{pattern})(?:\s*[:=,\t][\s:=]*(.+)| +(\S*\d\S*))", re.IGNORECASE)
    for key, pattern in _SETTING_KEYS.items()
}
_START = _SETTING_KEYS["start"]
_START_PHRASE = re.compile(rf"(?:the |we )?(?:{_START})s? (?:is|in|at|from) (?:state )?(.+?)\.?", re.I)
_START_IN_TEXT = re.compile(rf"\b(?:{_START})\s*[:=]", re.IGNORECASE)
_DISCOUNT_WITH_COMMENT = re.compile(r"([01]?[.,]\d+|[01])\s+(\([^\d]*\)|[^\W\d][^\d:=]*)")
_COMPUTED_HEADER = re.compile(r"\w\s*[*×·]\s*\w|\b(weighted|cumulative)\b|^(start|end)[ _]?time$", re.I)
_DISCOUNT_IN_TEXT = re.compile(rf"\b{_DISCOUNT}\s*[:=]\s*([01]?[.,]\d+|[01])(?![\d%/]|[.,]\d| %)", re.I)
_UNSUPPORTED_SETTING = re.compile(
    r"(\b(discount\w*|gamma|γ|horizon)\b([^\d.]{0,16}\.\d|(\W|factor|rate|of|is)*\d))"
    r"|^(\w+[ _])?(reward|cost|penalty|noise|slip|beta|β)\s*[:=\t]\s*[-−+.\d]"
    r"|^(objective|goal|sense|criterion)\s*[:=\t]\s*(min|average)",
    re.IGNORECASE,
)
_MODEL_WORDS = re.compile(
    r"costs?|penalty|penalties|loss|bonus|rewards?|discount|gamma|γ|beta|horizon|duration|variance|sigma|stdev"
    r"|terminals?|terminates?|termination|truncated|absorbing|final|goals?|dones?|ends?|over"
    r"|starts?|initial|init|isd|s0|available|allowed|valid|legal|feasible|enabled|mask"
)
_ANNOTATION_WORDS = re.compile(
    r"notes?|comments?|remarks?|descriptions?|labels?|names?|dates?|expected|check|sum|value|q|id|index|unnamed"
)


@dataclass(frozen=True)
class MetadataEntry:
    key: str
    value: str
    line: int


def parse_setting(line: int, cells: Sequence[str]) -> MetadataEntry | None:
    """Return the setting in a non-data row, or None for a title or a comment."""
    text = "\t".join(cell.strip() for cell in cells if cell.strip()).lstrip("#*/- \t")[:1000]
    for key, pattern in _SETTING_LINES.items():
        if match := pattern.fullmatch(text):
            value = match[1] or match[2]
            if key == "discount" and (commented := _DISCOUNT_WITH_COMMENT.fullmatch(value)):
                value = commented[1]
            return MetadataEntry(key, value, line)
    # The separator may have split a decimal comma: gamma = 0,9.
    if len(values := _DISCOUNT_IN_TEXT.findall(re.sub(r"(?<=\d)\t(?=\d)", ",", text))) == 1:
        if _START_IN_TEXT.search(text):
            raise InputError(f"Line {line}: write discount and start on separate lines.")
        return MetadataEntry("discount", values[0], line)
    if _UNSUPPORTED_SETTING.search(text):
        raise InputError(
            f"Line {line}: {' '.join(text.split())!r:.60} looks like a setting that a table cannot apply. "
            "Write a discount factor as discount,0.9 on its own line, or remove the line."
        )
    match = _START_PHRASE.fullmatch(text)
    return MetadataEntry("start_phrase", match[1], line) if match else None


def is_annotation(header: str) -> bool:
    """Whether a column or array with this name only describes the data."""
    words = _split_words(header)
    if len(words) == 2 and words[1] == "value" and _MODEL_WORDS.fullmatch(words[0]):
        return False
    return any(map(_ANNOTATION_WORDS.fullmatch, words)) or bool(_COMPUTED_HEADER.search(header))


def affects_model(header: str) -> bool:
    """Whether ignoring a column or array with this name could change the MDP."""
    return any(map(_MODEL_WORDS.fullmatch, _split_words(header))) and not is_annotation(header)


def _split_words(header: str) -> list[str]:
    return re.findall(r"s0|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())[:20]
