"""Conversion between a grid and its document: a text map with one symbol per cell, and a legend."""

import string
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from itertools import chain, count
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from rlgui.errors import InputError
from rlgui.mdp.rounding import is_distribution
from rlgui.worlds.grid.definition import (
    FLOOR,
    GOAL,
    MAX_SIDE,
    MAX_WIND,
    MOVES,
    PIT,
    START,
    UNIFORM,
    WALL,
    ActionProbabilities,
    Cell,
    CellType,
    GridDefinition,
    check_grid_size,
)
from rlgui.worlds.schemas import StrictSchema, WorldSchema

STANDARD_LEGEND = {".": FLOOR, "#": WALL, "S": START, "G": GOAL, "X": PIT}
STANDARD_POLICY_LEGEND: dict[str, ActionProbabilities] = {
    ".": UNIFORM,
    "^": (1.0, 0.0, 0.0, 0.0),
    ">": (0.0, 1.0, 0.0, 0.0),
    "v": (0.0, 0.0, 1.0, 0.0),
    "<": (0.0, 0.0, 0.0, 1.0),
}
MAX_SYMBOLS = 2**16
_DYNAMICS_KEYS = ("slip", "step_reward", "bump_reward", "cell_reward", "terminal_reward")

Direction = Literal["up", "right", "down", "left"]
Probability = Annotated[float, Field(ge=0, le=1)]


class CellSchema(StrictSchema):
    kind: CellType = "floor"
    reward: float | None = None
    reward_std: float | None = Field(None, ge=0)
    slip: Probability | None = None
    wind: dict[Direction, Annotated[int, Field(ge=0, le=MAX_WIND)]] | None = None
    to: list[Annotated[int, Field(ge=0, lt=MAX_SIDE)]] | None = Field(None, min_length=2, max_length=2)

    @model_validator(mode="after")
    def _check_cell_type(self) -> Self:
        if self.kind == "wall" and (self.reward or self.reward_std):
            raise ValueError("a wall cannot be entered, so it has no reward")
        if self.kind not in ("floor", "start") and (self.slip or self.wind):
            raise ValueError(f"no move is made from a {self.kind} cell, so it has no slip or wind")
        if (self.kind == "teleport") != (self.to is not None):
            raise ValueError('kind = "teleport" and to = [row, column] go together')
        return self

    def to_cell(self) -> Cell:
        wind: dict[Any, int] = self.wind or {}
        up, right, down, left = (wind.get(name, 0) for name in MOVES)
        to = (self.to[0], self.to[1]) if self.to else None
        return Cell(self.kind, self.reward, self.reward_std or 0.0, self.slip, (down - up, right - left), to)


class GridSchema(WorldSchema):
    kind: Literal["grid"] = "grid"
    slip: Probability = 0.0
    step_reward: float = 0.0
    bump_reward: float | None = None
    cell_reward: Literal["replaces", "adds"] = "replaces"
    terminal_reward: Literal["entry", "exit"] = "entry"
    map: str
    policy: str | None = None
    legend: dict[str, CellSchema] = Field({}, max_length=MAX_SYMBOLS - len(STANDARD_LEGEND))
    policy_legend: dict[str, dict[Direction, Probability]] | None = Field(
        None, max_length=MAX_SYMBOLS - len(STANDARD_POLICY_LEGEND)
    )

    @field_validator("legend", "policy_legend", mode="before")
    @classmethod
    def _check_symbols(cls, legend: Any) -> Any:
        for symbol in legend if isinstance(legend, dict) else ():
            if symbol in cls.model_fields:
                raise ValueError(f"{symbol} must be above [legend]")
            if len(symbol) != 1 or symbol.isspace():
                raise ValueError(f"{symbol!r} must be one character, and not a space")
        return legend


def serialize_grid(grid: GridDefinition) -> dict[str, Any]:
    """Serialize any grid, even one that is not a valid MDP yet."""
    values = GridSchema.extract_metadata(grid) | {key: getattr(grid, key) for key in _DYNAMICS_KEYS}
    values["map"], cells = _format_map(grid.cells, grid.legend, STANDARD_LEGEND)
    values["legend"] = {symbol: _serialize_cell(cell) for symbol, cell in cells.items()}
    if grid.policy is not None:
        values["policy"], policy_legend = _format_map(grid.policy, grid.policy_legend, STANDARD_POLICY_LEGEND)
        values["policy_legend"] = {
            symbol: _key_by_direction(probabilities) for symbol, probabilities in policy_legend.items()
        } or None
    return GridSchema.validate_dict(values).to_dict()


def parse_grid[G: GridDefinition](grid_class: type[G], values: Mapping[str, Any]) -> G:
    document = GridSchema.validate_dict(values)
    legend = STANDARD_LEGEND | {symbol: cell.to_cell() for symbol, cell in document.legend.items()}
    policy_legend = STANDARD_POLICY_LEGEND | {
        symbol: _parse_action_probabilities(symbol, probabilities)
        for symbol, probabilities in (document.policy_legend or {}).items()
    }
    cells = _parse_map(document.map, list(legend), "map")
    policy = None if document.policy is None else _parse_map(document.policy, list(policy_legend), "policy")
    if policy is not None and policy.shape != cells.shape:
        raise InputError("The policy is {}×{}, but the map is {}×{}.".format(*policy.shape, *cells.shape))
    return grid_class(
        **document.get_metadata(),
        **{key: getattr(document, key) for key in _DYNAMICS_KEYS},
        cells=cells,
        legend=tuple(legend.values()),
        policy=policy,
        policy_legend=tuple(policy_legend.values()),
    )


def _serialize_cell(cell: Cell) -> dict[str, Any]:
    down, right = cell.wind
    return asdict(cell) | {
        "reward_std": cell.reward_std or None,
        "wind": _key_by_direction((-down, right, down, -right)) or None,
        "to": cell.to and list(cell.to),
    }


def _key_by_direction(values: Sequence[float]) -> dict[str, float]:
    return {name: value for name, value in zip(MOVES, values, strict=True) if value > 0}


def _parse_action_probabilities(symbol: str, probabilities: Mapping[Any, float]) -> ActionProbabilities:
    if symbol == ".":
        raise InputError("policy_legend cannot change '.', which is the uniform policy.")
    total = sum(probabilities.values())
    if not is_distribution(probabilities.values()):
        raise InputError(f"policy_legend.{symbol}: the probabilities add up to {total:.6g}, not 1.")
    return tuple(probabilities.get(name, 0.0) / total for name in MOVES)


def _format_map(
    indices: np.ndarray, entries: Sequence[Hashable], standard: Mapping[str, Hashable]
) -> tuple[str, dict[str, Any]]:
    """Return the map as text, and the legend entries of its symbols that are not in `standard`."""
    symbols = {entry: symbol for symbol, entry in standard.items()}
    candidates = chain(string.ascii_uppercase, string.ascii_lowercase, string.digits, map(chr, count(0xC0)))
    unused_symbols = (symbol for symbol in candidates if symbol.isalnum() and symbol not in standard)
    entry_symbols = np.full(len(entries), ".")
    for index in np.flatnonzero(np.bincount(indices.ravel())).tolist():
        entry_symbols[index] = symbols[entries[index]] = symbols.get(entries[index]) or next(unused_symbols)
    rows = entry_symbols[indices.ravel()].view(f"U{indices.shape[1]}")
    custom_legend = {symbol: entry for entry, symbol in symbols.items() if symbol not in standard}
    return "\n".join(rows) + "\n", custom_legend


def _parse_map(text: str, symbols: list[str], key: str) -> np.ndarray:
    """Return each cell's index into `symbols`. Whitespace and blank lines are ignored."""
    rows = [row for line in text.splitlines() if (row := "".join(line.split()))]
    columns = len(rows[0]) if rows else 0
    check_grid_size(len(rows), columns)
    for line_number, row in enumerate(rows, 1):
        if len(row) != columns:
            raise InputError(
                f"Line {line_number} of the {key} has {len(row)} cells, but line 1 has {columns}."
            )
    codes = np.array(rows).view(np.uint32).reshape(len(rows), columns)
    symbol_codes = np.array([ord(symbol) for symbol in symbols])
    code_to_index = np.full(max(codes.max(), symbol_codes.max()) + 1, -1, np.int32)
    code_to_index[symbol_codes] = np.arange(len(symbol_codes))
    cells = code_to_index[codes]
    if cells.min() < 0:
        line, column = divmod(int(cells.argmin()), columns)
        raise InputError(
            f"Line {line + 1} of the {key}, cell {column + 1}: {rows[line][column]!r} is not in the legend, "
            f"which has {' '.join(symbols[:30])}"
        )
    return cells.astype(np.uint16)
