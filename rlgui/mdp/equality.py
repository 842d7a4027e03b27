"""Equality of MDPs, to tell an edit of the dynamics from a cosmetic one such as moving a node."""

from dataclasses import fields
from typing import Any

import numpy as np

from rlgui.mdp.sparse_mdp import GridLayout, SparseMDP

_METADATA_FIELDS = ("name", "description", "discount")


def are_mdps_equal(first: SparseMDP, second: SparseMDP) -> bool:
    # On a grid, the layout determines the state names, of which there may be millions.
    ignored = (*_METADATA_FIELDS, "state_names") if first.layout else _METADATA_FIELDS
    names = [field.name for field in fields(SparseMDP) if field.name not in ignored]
    return all(_are_fields_equal(getattr(first, name), getattr(second, name)) for name in names)


def _are_fields_equal(first: Any, second: Any) -> bool:
    if isinstance(first, GridLayout) and isinstance(second, GridLayout):
        return all(map(_are_fields_equal, vars(first).values(), vars(second).values(), strict=True))
    return first is second or np.array_equal(first, second)
