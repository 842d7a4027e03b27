"""Writing an edited grid's maps with the symbols and the spacing of the file that it came from."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from rlgui.worlds.grid.definition import MOVES, ActionProbabilities
from rlgui.worlds.grid.serialization import STANDARD_LEGEND, STANDARD_POLICY_LEGEND
from rlgui.worlds.grid.world import Grid

MAP_KEYS = ("map", "policy")


def translate_symbols(document: Mapping[str, Any], source: Mapping[str, Any]) -> dict[str, Any]:
    """Return the grid `document` in the symbols of `source`. Its legends hold only what `source` lacks."""
    result = dict(document)
    grid, source_grid = Grid.from_dict(document), Grid.from_dict(source)
    for map_key, legend_key, standard, entries, source_entries in (
        ("map", "legend", STANDARD_LEGEND, grid.legend, source_grid.legend),
        (
            "policy",
            "policy_legend",
            STANDARD_POLICY_LEGEND,
            _round_policy_legend(grid),
            _round_policy_legend(source_grid),
        ),
    ):
        legend = result.pop(legend_key, {})
        if map_key not in document:
            continue
        source_symbols = dict.fromkeys([*standard, *source.get(legend_key, ())])
        symbol_by_entry = dict(zip(reversed(source_entries), reversed(source_symbols), strict=True))
        unused = (chr(code) for code in count(65) if chr(code).isalnum() and chr(code) not in source_symbols)
        translation, used_symbols = {}, set(document[map_key])
        for symbol, entry in zip(dict.fromkeys([*standard, *legend]), entries, strict=True):
            if symbol in used_symbols:
                if entry not in symbol_by_entry:
                    symbol_by_entry[entry] = next(unused)
                    definition = (
                        legend[symbol] if symbol in legend else _serialize_standard_entry(map_key, entry)
                    )
                    result.setdefault(legend_key, {})[symbol_by_entry[entry]] = definition
                translation[ord(symbol)] = symbol_by_entry[entry]
        result[map_key] = document[map_key].translate(translation)
    return result


def _round_policy_legend(grid: Grid) -> list[ActionProbabilities]:
    """Parsing normalizes probabilities, so equal entries can differ in their last digit."""
    return [tuple(round(probability, 14) for probability in entry) for entry in grid.policy_legend]


def _serialize_standard_entry(map_key: str, entry: Any) -> dict[str, Any]:
    """Return the legend entry for a standard cell or policy whose symbol the source has redefined."""
    if map_key == "policy":
        return {move: probability for move, probability in zip(MOVES, entry, strict=True) if probability}
    return {"kind": entry.kind} | ({} if entry.reward is None else {"reward": entry.reward})


def patch_map_text(source_text: str, old: str, new: str) -> str:
    """Apply the difference between the maps `old` and `new` to `source_text`, which parses to `old`."""
    old_rows, new_rows = old.split(), new.split()
    if (len(old_rows), len(old_rows[0])) != (len(new_rows), len(new_rows[0])):
        separator = " " if re.search(r"\S \S", source_text) else ""
        return "".join(f"{separator.join(row)}\n" for row in new_rows)
    symbol_pairs = zip("".join(old_rows), "".join(new_rows), strict=True)

    def replace_symbol(match: re.Match[str]) -> str:
        old_symbol, new_symbol = next(symbol_pairs)
        return match[0] if old_symbol == new_symbol else new_symbol

    return re.sub(r"\S", replace_symbol, source_text)
