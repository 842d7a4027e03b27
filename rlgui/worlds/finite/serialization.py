"""An MDP in a checkpoint. Reading validates every index, since compiled kernels check no bounds."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import GridLayout, SparseMDP
from rlgui.mdp.state_names import make_cell_names, make_index_names
from rlgui.worlds.base import WorldRecord
from rlgui.worlds.schemas import StrictSchema, WorldSchema

_ARRAY_DTYPES = {
    "start": np.float64,
    "pair_offsets": np.int64,
    "pair_action": np.int32,
    "outcome_offsets": np.int64,
    "next_state": np.int32,
    "probability": np.float64,
    "reward": np.float64,
    "reward_std": np.float64,
    "terminated": np.bool_,
    "policy": np.float64,  # optional
}


class LayoutSchema(StrictSchema):
    shape: list[PositiveInt]
    arrows: list[list[int]]


class MDPSchema(WorldSchema):
    kind: Literal["mdp"] = "mdp"
    states: list[str] | Literal["numbers", "cells"]
    actions: list[str]
    layout: LayoutSchema | None = None
    aliased: bool = False


def serialize_mdp(mdp: SparseMDP) -> WorldRecord:
    arrays: dict[str, Any] = {
        key: np.asarray(array, dtype)
        for key, dtype in _ARRAY_DTYPES.items()
        if (array := getattr(mdp, key)) is not None
    }
    layout = None
    if mdp.layout:
        arrays["cells"] = mdp.layout.cells.astype(np.int64)
        layout = LayoutSchema(shape=list(mdp.layout.shape), arrows=[list(a) for a in mdp.layout.arrows])
    document = MDPSchema(
        **MDPSchema.extract_metadata(mdp),
        states=_encode_state_names(mdp),
        actions=list(mdp.action_names),
        layout=layout,
        aliased=mdp.aliased,
    )
    return WorldRecord(document.to_dict(), arrays)


def deserialize_sparse_mdp(record: WorldRecord) -> SparseMDP:
    document = MDPSchema.validate_dict(record.document)
    arrays: dict[str, Any] = {
        key: _read_array(record, key, dtype)
        for key, dtype in _ARRAY_DTYPES.items()
        if key != "policy" or key in record.arrays
    }
    state_count = len(arrays["start"])
    layout = (
        _read_layout(record, document.layout, state_count, len(document.actions)) if document.layout else None
    )
    names = document.states
    if names == "cells" and layout:
        state_names = make_cell_names(layout.cells, layout.shape[1])
    else:
        state_names = make_index_names(state_count) if isinstance(names, str) else names  # type: ignore[assignment]
    mdp = SparseMDP(
        **document.get_metadata(),
        state_names=state_names,
        action_names=document.actions,
        layout=layout,
        aliased=document.aliased,
        **arrays,
    )
    _check_arrays(mdp)
    return mdp


def _encode_state_names(mdp: SparseMDP) -> list[str] | Literal["numbers", "cells"]:
    """Return a keyword for names that can be regenerated: millions would not fit in a file header."""
    if all(map(str.__eq__, mdp.state_names, make_index_names(mdp.state_count), strict=True)):
        return "numbers"
    if mdp.layout and all(
        map(str.__eq__, mdp.state_names, make_cell_names(mdp.layout.cells, mdp.layout.shape[1]), strict=True)
    ):
        return "cells"
    return list(mdp.state_names)


def _read_array(record: WorldRecord, key: str, dtype: type) -> np.ndarray:
    array = record.arrays.get(key, np.empty((0, 0)))
    _check_field(key, array.ndim == 1 and array.dtype == dtype)
    return array


def _read_layout(
    record: WorldRecord, document: LayoutSchema, state_count: int, action_count: int
) -> GridLayout:
    cells = _read_array(record, "cells", np.int64)
    _check_field("layout", len(document.arrows) == action_count and len(cells) == state_count)
    _check_field("layout", all(len(pair) == 2 for pair in (document.shape, *document.arrows)))
    rows, columns = document.shape
    _check_field("cells", _is_in_range(cells, rows * columns))
    return GridLayout((rows, columns), cells, tuple((down, right) for down, right in document.arrows))


def _check_arrays(mdp: SparseMDP) -> None:
    outcome_count = len(mdp.next_state)
    _check_field("states", len(mdp.state_names) == len(mdp.start) == mdp.state_count)
    _check_field("pair_offsets", _are_valid_offsets(mdp.pair_offsets, mdp.pair_count))
    _check_field("outcome_offsets", len(mdp.outcome_offsets) == mdp.pair_count + 1)
    _check_field(
        "outcome_offsets",
        _are_valid_offsets(mdp.outcome_offsets, outcome_count) and np.diff(mdp.outcome_offsets).all(),
    )
    _check_field("pair_action", _is_in_range(mdp.pair_action, mdp.action_count))
    _check_field("pair_action", (np.diff(mdp.pair_action)[np.diff(mdp.pair_state) == 0] > 0).all())
    _check_field("next_state", _is_in_range(mdp.next_state, mdp.state_count))
    _check_field(
        "terminated",
        len(mdp.terminated) == outcome_count and mdp.terminated[mdp.terminal_mask[mdp.next_state]].all(),
    )

    _check_field("start", (mdp.start >= 0).all() and np.isclose(mdp.start.sum(), 1))
    _check_field("start", not mdp.start[mdp.terminal_mask].any())
    _check_field("probability", len(mdp.probability) == outcome_count and (mdp.probability > 0).all())
    _check_field(
        "probability", np.allclose(np.add.reduceat(mdp.probability, mdp.outcome_offsets[:-1]), 1, 1e-9, 0)
    )
    _check_field("reward", len(mdp.reward) == outcome_count and np.isfinite(mdp.reward).all())
    _check_field(
        "reward_std", len(mdp.reward_std) in (0, outcome_count) and _is_in_range(mdp.reward_std, np.inf)
    )
    if mdp.policy is not None:
        _check_field("policy", len(mdp.policy) == mdp.pair_count and _is_in_range(mdp.policy, np.inf))
        _check_field(
            "policy", np.allclose(np.add.reduceat(mdp.policy, mdp.pair_offsets[:-1][~mdp.terminal_mask]), 1)
        )


def _are_valid_offsets(offsets: np.ndarray, total: int) -> bool:
    return bool(
        len(offsets) and offsets[0] == 0 and offsets[-1] == total and (offsets[1:] >= offsets[:-1]).all()
    )


def _is_in_range(values: np.ndarray, limit: float) -> bool:
    return bool(((values >= 0) & (values < limit)).all())


def _check_field(key: str, is_valid: object) -> None:
    if not is_valid:
        raise InputError(f"its world is damaged: {key!r} is missing or inconsistent.")
