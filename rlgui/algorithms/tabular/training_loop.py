"""The compiled training loop of the tabular algorithms, which `CompiledHooks` specializes for each one."""

from typing import Any

import numpy as np

from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.common.schedules import evaluate_schedule
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    Transition,
    end_episode,
    select_action,
    update_values,
)
from rlgui.mdp.sampling import Dynamics, sample_start_state, sample_uniform, step_mdp

_EXPLORING_RESTART_INTERVAL = 16
"""Steps between an exploring episode's jumps to a random pair. A long one would return to familiar states."""

EPISODE_DTYPE = np.dtype([("state", "i8"), ("pair", "i8"), ("length", "i8"), ("episode_return", "f8")])
"""The episode in progress. `pair` is the next pair if SARSA or `override_action` has selected it.

`episode_return` is NaN after an exploring start: it is not comparable with the others, and is not reported.
"""


def train_in_mdp(
    parameters: TDParameters,
    agent: TabularState,
    dynamics: Dynamics,
    episode: Any,
    max_episode_steps: int,
    first_step: int,
    end_steps: np.ndarray,
    returns: np.ndarray,
) -> int:
    """Continue `episode` for `len(returns)` steps, and return the number of reported episodes.

    Their last steps and returns are written to `end_steps` and `returns`.
    """
    pair_offsets, rng_state, episode_count = agent.pair_offsets, agent.rng_state, 0
    state, pair, length, episode_return = episode.state, episode.pair, episode.length, episode.episode_return
    for step in range(first_step, first_step + len(returns)):
        terminated = pair_offsets[state] == pair_offsets[state + 1]
        if not terminated:
            if pair == NO_PAIR:
                pair = select_action(parameters, agent, state, step)
            next_state, reward, terminated = step_mdp(dynamics, pair, rng_state)
            pair = update_values(
                parameters, agent, Transition(state, pair, reward, next_state, terminated, step)
            )
            agent.visits[state] += 1
            state, length, episode_return = next_state, length + 1, episode_return + reward
        if terminated or length >= max_episode_steps:
            end_episode(parameters, agent)
            end_steps[episode_count], returns[episode_count] = step + 1, episode_return
            episode_count += not np.isnan(episode_return)
            probability = evaluate_schedule(parameters.exploring_starts, step) if pair_offsets[-1] else 0.0
            if probability > 0 and sample_uniform(rng_state) < probability:
                (state, pair), length, episode_return = _sample_pair(pair_offsets, rng_state), 0, np.nan
            else:
                state, pair, length, episode_return = sample_start_state(dynamics, rng_state), NO_PAIR, 0, 0.0
        elif length % _EXPLORING_RESTART_INTERVAL == 0 and np.isnan(episode_return):
            end_episode(parameters, agent)
            state, pair = _sample_pair(pair_offsets, rng_state)
    episode.state, episode.pair, episode.length, episode.episode_return = state, pair, length, episode_return
    return episode_count


def train_on_transition(
    parameters: TDParameters, agent: TabularState, fields: tuple, is_done: bool, selects_next: bool
) -> int:
    """Call the hooks for one step of a Gymnasium environment, and return the next pair or `NO_PAIR`.

    `fields` are those of a `Transition`. `selects_next` saves the next step a call from Python.
    """
    transition = Transition(*fields)
    pair = update_values(parameters, agent, transition)
    agent.visits[transition.state] += 1
    if is_done:
        end_episode(parameters, agent)
    elif selects_next and pair == NO_PAIR:
        pair = select_action(parameters, agent, transition.next_state, transition.step + 1)
    return pair


@kernel
def _sample_pair(pair_offsets: np.ndarray, rng_state: np.ndarray) -> tuple[int, int]:
    """Return the state of a uniformly random pair, and that pair."""
    pair = int(sample_uniform(rng_state) * pair_offsets[-1])
    return int(np.searchsorted(pair_offsets, pair, "right")) - 1, pair
