"""The MDP of a Gymnasium environment that publishes its transitions as `P`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from rlgui.errors import InputError
from rlgui.mdp.dict_reader import DictReader
from rlgui.mdp.sparse_mdp import GridLayout
from rlgui.mdp.state_names import make_index_names
from rlgui.mdp.transitions import Transitions
from rlgui.worlds.finite.world import MDP, build_mdp
from rlgui.worlds.grid import MOVES


class TransitionTable(NamedTuple):
    transitions: Mapping
    """{state: {action: [(probability, next state, reward, terminated)]}}, without masked actions."""
    start: np.ndarray


def build_table_mdp(env: Any, table: TransitionTable, action_names: tuple[str, ...], **fields: Any) -> MDP:
    """Build the MDP of the unwrapped `env`. `fields` are passed to `build_mdp`."""
    parsed = DictReader(table.transitions).read_transitions()
    states = make_index_names(int(env.observation_space.n))
    if parsed.state_names != list(states) or not set(parsed.action_names) <= set(
        make_index_names(len(action_names))
    ):
        raise InputError(f"The table P of {fields['name']} does not match its observations and actions.")
    # An action may be masked everywhere, so its index in `parsed` need not be its number.
    action = np.array(parsed.action_names).astype(np.int32)[parsed.action]
    parsed = replace(parsed, state_names=states, action_names=action_names, action=action)
    parsed = _remove_terminal_rows(parsed, table.start)
    return build_mdp(parsed, table.start, layout=_build_layout(env, action_names), **fields)


def _remove_terminal_rows(parsed: Transitions, start: np.ndarray) -> Transitions:
    """Drop the transitions that Gymnasium lists from states reached only on termination, such as holes."""
    is_possible = parsed.probability > 0
    is_terminal = np.zeros(len(parsed.state_names), bool)
    is_terminal[parsed.next_state[is_possible & parsed.terminated]] = True
    is_terminal[parsed.next_state[is_possible & ~parsed.terminated]] = False
    is_terminal[np.flatnonzero(start)] = False
    return parsed.select_entries(~is_terminal[parsed.state])


def _build_layout(env: gym.Env, action_names: tuple[str, ...]) -> GridLayout | None:
    if not isinstance(env, FrozenLakeEnv | CliffWalkingEnv) or not set(action_names) <= set(MOVES):
        return None
    rows, columns = (env.nrow, env.ncol) if isinstance(env, FrozenLakeEnv) else env.shape
    return GridLayout((rows, columns), np.arange(rows * columns), tuple(MOVES[name] for name in action_names))
