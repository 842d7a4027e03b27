"""An MDP with its discount applied, in the form that a Bellman backup needs: Q = r + γP V."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rlgui.errors import InputError
from rlgui.jit import jit
from rlgui.mdp.sparse_mdp import SparseMDP

EPSILON = float(np.finfo(np.float64).eps)
MAX_REWARD = 1e200


class SparseTransitionArrays(NamedTuple):
    """The CSR arrays of a model, for kernels. Unsigned indices spare Numba its negative-index check."""

    pair_offsets: np.ndarray
    transition_offsets: np.ndarray
    next_state: np.ndarray
    weight: np.ndarray
    """Per transition: γ × probability. Terminating outcomes have no transition."""
    reward: np.ndarray
    """Per pair: the expected reward."""
    termination_mass: np.ndarray
    """Per pair: 1 - Σ weight, computed without the rounding error of that subtraction."""


class DiscountedModel:
    """Expected rewards and discounted transition probabilities of state-action pairs.

    Sets of states and of pairs are boolean masks. A deterministic policy is a pair index per state, or -1.
    """

    def __init__(self, table: SparseTransitionArrays) -> None:
        self.table = table
        self.reward, self.termination_mass = table.reward, table.termination_mass
        self.state_count, self.pair_count = len(table.pair_offsets) - 1, len(table.reward)

    @classmethod
    def from_mdp(cls, mdp: SparseMDP, discount: float) -> DiscountedModel:
        outcomes = mdp.outcome_offsets, mdp.next_state, mdp.probability, mdp.reward, mdp.terminated
        model = cls(
            SparseTransitionArrays(mdp.pair_offsets.astype(np.uint32), *_apply_discount(*outcomes, discount))
        )
        if not np.abs(model.reward).max(initial=0) <= MAX_REWARD:
            raise InputError(f"{mdp.name} has a reward beyond ±{MAX_REWARD:g}: its returns could overflow.")
        return model

    @classmethod
    def from_pairs(
        cls, pair_state: np.ndarray, matrix: csr_array, reward: np.ndarray, termination_mass: np.ndarray
    ) -> DiscountedModel:
        """Build a model from one row per pair, in any order. `pair_state` gives the state of each row."""
        order = np.argsort(pair_state, kind="stable")
        matrix = matrix[order]
        pair_offsets = np.append(0, np.bincount(pair_state, minlength=matrix.shape[1]).cumsum())
        indices = (array.astype(np.uint32) for array in (pair_offsets, matrix.indptr, matrix.indices))
        return cls(
            SparseTransitionArrays._make([*indices, matrix.data, reward[order], termination_mass[order]])
        )

    @cached_property
    def pair_state(self) -> np.ndarray:
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.table.pair_offsets))

    @cached_property
    def transition_matrix(self) -> csr_array:
        """γP as a pairs × states matrix that shares the memory of `table`."""
        table = self.table
        parts = table.weight, table.next_state.view(np.int32), table.transition_offsets.view(np.int32)
        return csr_array(parts, shape=(self.pair_count, self.state_count))

    @cached_property
    def predecessors(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that have a transition to each state, as (offsets, pairs)."""
        matrix = self.transition_matrix
        pattern = csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape).tocsc()
        return pattern.indptr.astype(np.int32, copy=False), pattern.indices.astype(np.int32, copy=False)

    def compute_q_values(self, values: np.ndarray) -> np.ndarray:
        return self.reward + self.transition_matrix @ values

    def to_state_mask(self, pairs: np.ndarray) -> np.ndarray:
        """Return the mask of states that have a pair in the mask `pairs`."""
        states = np.zeros(self.state_count, bool)
        states[self.pair_state[pairs]] = True
        return states

    def find_pairs_entering(self, states: np.ndarray) -> np.ndarray:
        """Return the mask of pairs that have a transition into the mask `states`."""
        return self.transition_matrix @ states.astype(np.float64) > 0

    def to_pair_mask(self, policy: np.ndarray) -> np.ndarray:
        """Return the mask of the pairs that `policy` selects."""
        mask = np.zeros(self.pair_count, bool)
        mask[policy[policy >= 0]] = True
        return mask

    def select_first_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return each state's first pair in the mask `pairs`, or -1."""
        indices, policy = np.flatnonzero(pairs)[::-1], np.full(self.state_count, -1)
        policy[self.pair_state[indices]] = indices
        return policy

    def restrict(
        self, pairs: np.ndarray, stop_states: np.ndarray, representatives: np.ndarray | None = None
    ) -> DiscountedModel:
        """Return the submodel of `pairs`, plus a terminating zero-reward pair in each of `stop_states`.

        `representatives` maps each state to the one that takes over its pairs and incoming transitions.
        """
        pair_state, matrix = (
            np.append(self.pair_state[pairs], np.flatnonzero(stop_states)),
            self.transition_matrix[pairs],
        )
        stop_count = int(stop_states.sum())
        matrix.resize(len(pair_state), self.state_count)
        if representatives is not None:
            pair_state, matrix = (
                representatives[pair_state],
                csr_array((matrix.data, representatives[matrix.indices], matrix.indptr), matrix.shape),
            )
        reward, termination_mass = (
            np.append(self.reward[pairs], np.zeros(stop_count)),
            np.append(self.termination_mass[pairs], np.ones(stop_count)),
        )
        return DiscountedModel.from_pairs(pair_state, matrix, reward, termination_mass)


@jit
def _apply_discount(
    outcome_offsets: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    discount: float,
) -> tuple:
    pair_count = len(outcome_offsets) - 1
    transition_offsets, expected_reward, termination_mass = (
        np.zeros(pair_count + 1, np.uint32),
        np.empty(pair_count),
        np.empty(pair_count),
    )
    successors, weight = np.empty(len(terminated), np.uint32), np.empty(len(terminated))
    count = np.uint64(0)
    for pair in range(pair_count):
        total = magnitude = termination_probability = 0.0
        for outcome in range(np.uint64(outcome_offsets[pair]), np.uint64(outcome_offsets[pair + 1])):
            total += probability[outcome] * reward[outcome]
            magnitude += probability[outcome] * abs(reward[outcome])
            if terminated[outcome]:
                termination_probability += probability[outcome]
            elif discount * probability[outcome] > 0:
                successors[count], weight[count] = next_state[outcome], discount * probability[outcome]
                count += np.uint64(1)
        # Rewards that cancel must sum to exactly 0: at γ = 1 a rounding error would accumulate without bound.
        expected_reward[pair] = 0.0 if abs(total) < 8 * EPSILON * magnitude else total
        transition_offsets[pair + 1], termination_mass[pair] = (
            count,
            (1 - discount) + discount * termination_probability,
        )
    return transition_offsets, successors[:count], weight[:count], expected_reward, termination_mass
