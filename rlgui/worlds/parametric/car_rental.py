"""Jack's car rental: Sutton and Barto, Example 4.2.

Cars are moved overnight; then come the day's requests, and then its returns. Poisson tails are lumped into
the last count, never dropped. A reward is the expected revenue given the day's first and last state.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rlgui.mdp.sparse_mdp import GridLayout
from rlgui.mdp.state_names import make_cell_names
from rlgui.mdp.transitions import Transitions, check_transition_count
from rlgui.worlds.finite.world import MDP, build_mdp
from rlgui.worlds.parametric.models import ParametricMDP

_MeansPerLot = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=2, max_length=2)]


class CarRental(ParametricMDP):
    """A state is "cars at the first lot,cars at the second"; an action moves cars from first to second."""

    kind: Literal["car-rental"]
    capacity: int = Field(20, ge=1, le=1_000)
    max_move: int = Field(5, ge=0, le=1_000)
    move_cost: float = 2.0
    rent: float = 10.0
    requests: _MeansPerLot = Field([3.0, 4.0])
    returns: _MeansPerLot = Field([3.0, 2.0])

    def build_world(self) -> MDP:
        side, max_move = self.capacity + 1, min(self.max_move, self.capacity)
        check_transition_count(side**3 * (side + max_move * (2 * side - max_move - 1)))
        cells, moves = np.arange(side**2), np.arange(-max_move, max_move + 1)
        cars_1, cars_2 = np.divmod(cells, side)
        state, action = np.nonzero((moves <= cars_1[:, None]) & (-moves <= cars_2[:, None]))
        moved = moves[action]
        probability_1, rented_1 = self._compute_day_distribution(0, cars_1[state] - moved)
        probability_2, rented_2 = self._compute_day_distribution(1, cars_2[state] + moved)
        revenue = self.rent * (rented_1[:, :, None] + rented_2[:, None, :])
        transitions = Transitions(
            make_cell_names(cells, side),
            [str(move) for move in moves],
            np.repeat(state.astype(np.int32), len(cells)),
            np.repeat(action.astype(np.int32), len(cells)),
            np.tile(cells.astype(np.int32), len(state)),
            (probability_1[:, :, None] * probability_2[:, None, :]).ravel(),
            (revenue - self.move_cost * abs(moved)[:, None, None]).ravel(),
            np.zeros(len(state) * len(cells), bool),
        )
        start = 1.0 * ((cars_1 == side // 2) & (cars_2 == side // 2))
        layout = GridLayout((side, side), cells, ((0, 0),) * len(moves))
        return build_mdp(transitions, start, layout=layout, **self.get_metadata())

    def _compute_day_distribution(self, lot: int, initial_cars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability and the expected rentals, both indexed by (`initial_cars`, final cars)."""
        side = self.capacity + 1
        rental_matrix, return_matrix = np.zeros((2, side, side))
        for cars in range(side):
            rental_matrix[cars, : cars + 1] = _compute_capped_poisson(self.requests[lot], cars)[::-1]
            return_matrix[cars, cars:] = _compute_capped_poisson(self.returns[lot], self.capacity - cars)
        probability = rental_matrix @ return_matrix
        rented = (rental_matrix * np.subtract.outer(range(side), range(side))) @ return_matrix
        rows = np.minimum(initial_cars, self.capacity)
        return probability[rows], (rented / np.where(probability > 0, probability, 1))[rows]


def _compute_capped_poisson(mean: float, limit: int) -> np.ndarray:
    """Return the distribution of min(X, limit) for X ~ Poisson(mean)."""
    from scipy.special import gammainc

    tail_probabilities = np.concatenate([[1], gammainc(np.arange(1, limit + 1), mean), [0]])
    return np.maximum(-np.diff(tail_probabilities), 0)
