"""An agent's values and actions over a 2D slice of the state space of a world without a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlgui.algorithms.common.diagnostics import VisitationState
from rlgui.algorithms.policy import Decision, Policy
from rlgui.runs.analysis.observation_dimensions import Dimension, to_observations
from rlgui.worlds.base import World

SIDE = 48


class StateSpaceSlice(NamedTuple):
    x_dimension: Dimension
    y_dimension: Dimension
    fixed_values: tuple[tuple[Dimension, float], ...]
    """Every other dimension, with its value."""


@dataclass(frozen=True, eq=False)
class StateMap:
    """Each array is indexed [y, x], both ascending."""

    state_slice: StateSpaceSlice
    values: np.ndarray | None
    """NaN in a bin that the agent has never visited."""
    actions: np.ndarray
    """The greedy discrete action, NaN where all are tied; or the mean of the first continuous one."""
    visits: np.ndarray | None
    """The visit count of the cell's bin, summed over the fixed dimensions."""


def compute_state_map(
    world: World, policy: Policy, state_slice: StateSpaceSlice, visitation: VisitationState | None = None
) -> StateMap:
    x, y = np.meshgrid(
        state_slice.x_dimension.get_cell_centers(SIDE), state_slice.y_dimension.get_cell_centers(SIDE)
    )
    assignments = [
        (state_slice.x_dimension, x.ravel()),
        (state_slice.y_dimension, y.ravel()),
        *state_slice.fixed_values,
    ]
    coordinates = np.zeros((x.size, sum(len(dimension.columns) for dimension, _ in assignments)))
    for dimension, values in assignments:
        dimension.set_coordinates(coordinates, values)
    decision = policy.select_actions(
        to_observations(world, coordinates), None, np.random.default_rng(0), deterministic=True
    )
    actions = (
        _get_greedy_actions(decision) if world.action_labels else decision.actions.reshape(x.size, -1)[:, 0]
    )
    values, visits = decision.values, None
    if visitation and visitation.edges:
        bins = [
            np.digitize(column, edges[1:-1])
            for column, edges in zip(coordinates.T, visitation.edges, strict=True)
        ]
        plotted_columns = sorted([*state_slice.x_dimension.columns, *state_slice.y_dimension.columns])
        marginal_visits = visitation.visits.sum(axis=tuple(set(range(len(bins))) - set(plotted_columns)))
        visits = marginal_visits[tuple(bins[column] for column in plotted_columns)]
        values = None if values is None else np.where(visitation.visits[tuple(bins)] > 0, values, np.nan)
    values, visits = (None if cells is None else cells.reshape(x.shape) for cells in (values, visits))
    return StateMap(state_slice, values, actions.reshape(x.shape), visits)


def _get_greedy_actions(decision: Decision) -> np.ndarray:
    if decision.scores is None:
        return decision.actions.astype(np.float64)
    return np.where(np.ptp(decision.scores, axis=1) > 0, decision.scores.argmax(axis=1), np.nan)
