"""A generation in a finite MDP, collected one episode after another by a compiled kernel."""

from collections.abc import Callable, Mapping

import numpy as np

from rlgui.algorithms.algorithm import saved_array
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.cross_entropy.elites import EliteDataset
from rlgui.algorithms.cross_entropy.generation import Generation
from rlgui.errors import InputError
from rlgui.mdp.sampling import Dynamics, create_rng_state, get_dynamics, sample_category, step_mdp
from rlgui.mdp.sparse_mdp import SparseMDP

_MIN_CUMULATIVE_DISCOUNT = 1e-200
"""Smaller values are flushed to 0, since arithmetic on subnormal numbers is very slow."""


class FiniteGeneration(Generation):
    """`get_pair_probabilities` returns π(a|s) of the current policy for each state-action pair."""

    def __init__(
        self,
        mdp: SparseMDP,
        get_pair_probabilities: Callable[[], np.ndarray],
        episode_count: int,
        max_episode_steps: int,
    ) -> None:
        super().__init__(episode_count, max_episode_steps)
        self._mdp, self._dynamics = mdp, get_dynamics(mdp)
        self._get_pair_probabilities = get_pair_probabilities
        self._states, self._lengths = np.zeros((2, episode_count), np.int64)
        self._pairs = np.empty(episode_count * max_episode_steps, np.int32)
        """The pair of each step so far; -1 for a terminal initial state. Pages are allocated as it fills."""
        self._step_count = 0
        self._rng_state, self._cumulative_discount = create_rng_state(0), np.ones(1)

    def reset(self, start_ids: np.ndarray, rng: np.random.Generator) -> None:
        super().reset(start_ids, rng)
        cumulative = self._dynamics.cumulative_start
        indices = cumulative.searchsorted(rng.random(start_ids.max() + 1) * cumulative[-1])
        self._states = self._dynamics.starts[indices][start_ids]
        self._rng_state = create_rng_state(int(rng.integers(2**63)))
        self._lengths[:] = self._step_count = 0

    def collect(self, steps: int, discount: float) -> tuple[int, np.ndarray, np.ndarray]:
        first_episode, previous_length = self.finished_count, self._lengths[self.finished_count]
        step_count, self.finished_count = _collect_episodes(
            self._dynamics,
            self._get_pair_probabilities(),
            self.max_episode_steps,
            discount,
            self._rng_state,
            self._cumulative_discount,
            self._pairs[self._step_count : self._step_count + steps],
            first_episode,
            self._states,
            self._lengths,
            self.returns,
            self.discounted_returns,
        )
        self._step_count += step_count
        ended = slice(first_episode, self.finished_count)
        return step_count, self._lengths[ended].cumsum() - previous_length, self.returns[ended].copy()

    def build_dataset(self, episode_weights: np.ndarray) -> EliteDataset:
        is_elite = episode_weights > 0
        pairs = self._pairs[: self._step_count][np.repeat(is_elite, self._lengths)]
        weights = np.repeat(episode_weights[is_elite], self._lengths[is_elite])[pairs >= 0]
        pairs = pairs[pairs >= 0]
        return EliteDataset(self._mdp.pair_state[pairs], self._mdp.pair_action[pairs], weights)

    def state(self) -> dict[str, np.ndarray]:
        if not self.is_started:
            return {}
        arrays = self._get_fixed_size_arrays() | {
            "pairs": self._pairs[: self._step_count],
            "finished": np.array([self.finished_count]),
        }
        return {f"generation.{key}": array.copy() for key, array in arrays.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if "generation.finished" not in state:
            return
        for key, array in self._get_fixed_size_arrays().items():
            array[:] = saved_array(state, f"generation.{key}", array)
        finished_count = int(saved_array(state, "generation.finished", np.array([0]))[0])
        _validate_range("finished", np.array(finished_count), 0, len(self._lengths))
        # The current episode is incomplete, and the later ones have not started.
        length_limits = np.repeat(
            [self.max_episode_steps + 1, self.max_episode_steps, 1],
            [finished_count, 1, len(self._lengths) - finished_count - 1],
        )
        _validate_range("lengths", self._lengths, 0, length_limits)
        _validate_range("states", self._states, 0, self._mdp.state_count)
        pairs = saved_array(state, "generation.pairs", self._pairs[: self._lengths.sum()])
        _validate_range("pairs", pairs, -1, self._mdp.pair_count)
        self._pairs[: len(pairs)] = pairs
        self._step_count, self.finished_count, self.is_started = len(pairs), finished_count, True

    def _get_fixed_size_arrays(self) -> dict[str, np.ndarray]:
        return {
            "states": self._states,
            "lengths": self._lengths,
            "returns": self.returns,
            "scores": self.discounted_returns,
            "rng_state": self._rng_state,
            "cumulative_discount": self._cumulative_discount,
        }


def _validate_range(key: str, array: np.ndarray, start: int, stop: int | np.ndarray) -> None:
    if not ((array >= start) & (array < stop)).all():
        raise InputError(f"its array 'generation.{key}' has values out of range.")


@kernel
def _collect_episodes(
    dynamics: Dynamics,
    pair_probabilities: np.ndarray,
    max_episode_steps: int,
    discount: float,
    rng_state: np.ndarray,
    cumulative_discount: np.ndarray,
    pairs: np.ndarray,
    episode: int,
    states: np.ndarray,
    lengths: np.ndarray,
    returns: np.ndarray,
    discounted_returns: np.ndarray,
) -> tuple[int, int]:
    """Step until `pairs` is full or every episode has ended. Return the step count and the next episode."""
    step_count = 0
    while step_count < len(pairs) and episode < len(states):
        start, stop = dynamics.pair_offsets[states[episode]], dynamics.pair_offsets[states[episode] + 1]
        pairs[step_count], terminated = -1, True
        if start < stop:
            pairs[step_count] = pair = sample_category(pair_probabilities, start, stop, rng_state)
            states[episode], reward, terminated = step_mdp(dynamics, pair, rng_state)
            returns[episode] += reward
            discounted_returns[episode] += cumulative_discount[0] * reward
            cumulative_discount[0] *= discount if cumulative_discount[0] > _MIN_CUMULATIVE_DISCOUNT else 0.0
        step_count += 1
        lengths[episode] += 1
        if terminated or lengths[episode] >= max_episode_steps:
            episode += 1
            cumulative_discount[0] = 1.0
    return step_count, episode
