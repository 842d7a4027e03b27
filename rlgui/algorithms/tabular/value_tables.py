"""Creating, saving and restoring a `TabularState`, and transferring it to an edited world."""

from collections.abc import Mapping

import numpy as np

from rlgui.algorithms.algorithm import saved_array
from rlgui.algorithms.planning.planner import transfer_values
from rlgui.algorithms.tabular.environment_adapters import EnvironmentAdapter, MDPAdapter
from rlgui.algorithms.tabular.hooks import NO_PAIR, UPDATE_DTYPE, TabularState
from rlgui.errors import InputError
from rlgui.mdp.solver.policy_solution import get_evaluation_policy
from rlgui.mdp.sparse_mdp import SparseMDP


def create_tabular_state(
    adapter: EnvironmentAdapter,
    rng_state: np.ndarray,
    initial_value: float = 0.0,
    table_count: int = 1,
    is_prediction: bool = False,
) -> TabularState:
    action_counts = np.diff(adapter.pair_offsets)
    if not is_prediction:
        table, policy = np.full(adapter.pair_offsets[-1], float(initial_value)), np.empty(0)
    else:
        table, world = np.where(action_counts > 0, float(initial_value), 0.0), adapter.world
        policy = (
            get_evaluation_policy(world.mdp)
            if world.is_finite
            else np.repeat(1 / action_counts, action_counts)
        )
    return TabularState(
        pair_offsets=adapter.pair_offsets,
        valid_pairs=np.empty(0, np.int64),
        policy_probabilities=np.array(policy),
        tables=np.tile(table, (table_count, 1)),
        updates=np.zeros((table_count, len(table)), np.int64),
        visits=np.zeros(len(action_counts), np.int64),
        rng_state=rng_state,
        last_update=np.full(1, NO_PAIR, UPDATE_DTYPE),
        scratch=np.empty((table_count + 1, action_counts.max())),
    )


def serialize_tabular_state(agent: TabularState) -> dict[str, np.ndarray]:
    return {key: array.copy() for key, array in _get_saved_arrays(agent).items()}


def restore_tabular_state(agent: TabularState, arrays: Mapping[str, np.ndarray]) -> None:
    for key, array in _get_saved_arrays(agent).items():
        array[...] = saved_array(arrays, key, array)
    if not np.isfinite(agent.tables).all() or (agent.updates < 0).any() or (agent.visits < 0).any():
        raise InputError(
            "its array 'tables' has a non-finite value, or 'updates' or 'visits' a negative count."
        )


def transfer_tabular_state(
    old_agent: TabularState, old: MDPAdapter, new_agent: TabularState, new: MDPAdapter, is_prediction: bool
) -> None:
    """Copy the values and the episode in progress, matching states by cell or name, and actions by name.

    Update counts are not copied, so that α is high enough to learn what the edit changed.
    """
    old_states = (
        transfer_values(np.arange(1.0, old.mdp.state_count + 1), old.mdp, new.mdp).astype(np.int64) - 1
    )
    old_states[old.mdp.terminal_mask[old_states]] = -1
    new_agent.visits[old_states >= 0] = old_agent.visits[old_states[old_states >= 0]]
    old_entries = old_states if is_prediction else _match_pairs(old.mdp, new.mdp, old_states)
    new_agent.tables[:, old_entries >= 0] = old_agent.tables[:, old_entries[old_entries >= 0]]
    new.reset(new_agent.rng_state)
    if old.episode["length"] and len(matches := np.flatnonzero(old_states == old.episode["state"])):
        new.episode["state"], new.episode["length"] = matches[0], old.episode["length"]
        new.episode["episode_return"] = old.episode["episode_return"]


def _get_saved_arrays(agent: TabularState) -> dict[str, np.ndarray]:
    extra = {f"extra.{index}": array for index, array in enumerate(agent.extra)}
    return {key: getattr(agent, key) for key in ("tables", "updates", "visits", "rng_state")} | extra


def _match_pairs(old: SparseMDP, new: SparseMDP, old_states: np.ndarray) -> np.ndarray:
    """Return, for each pair of `new`, the pair of `old` with the same state and action, or -1."""
    if not old.pair_count:
        return np.full(new.pair_count, -1)
    action_by_name = {name: action for action, name in enumerate(old.action_names)}
    actions = np.array([action_by_name.get(name, -1) for name in new.action_names], np.int64)[new.pair_action]
    states = old_states[new.pair_state]
    old_keys = old.pair_state.astype(np.int64) * old.action_count + old.pair_action
    new_keys = states * old.action_count + actions
    pairs = np.minimum(old_keys.searchsorted(new_keys), old.pair_count - 1)
    return np.where((states >= 0) & (actions >= 0) & (old_keys[pairs] == new_keys), pairs, -1)
