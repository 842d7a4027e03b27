"""Construction of a `SparseMDP` from matrices or from nested dictionaries."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.mdp.dict_reader import DictReader, KeyNames
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.mdp.state_names import make_index_names
from rlgui.mdp.transitions import (
    Transitions,
    build_sparse_mdp,
    check_transition_count,
    check_transition_shape,
)


def build_mdp_from_arrays(P: Any, R: Any, start: Any) -> SparseMDP:
    matrices = _parse_matrices("P", P)
    state_count = matrices[0].shape[0]
    if len({matrix.shape for matrix in matrices}) == 1:
        check_transition_shape((len(matrices), *matrices[0].shape))
    for action, matrix in enumerate(matrices):
        if matrix.shape != (state_count, state_count):
            raise InputError(
                f"P[{action}] has shape {matrix.shape}, not {(state_count,) * 2}. "
                "P holds one states × states matrix for each action."
            )
    check_transition_count(sum(int(m.nnz if sparse.issparse(m) else np.count_nonzero(m)) for m in matrices))
    entries = [sparse.coo_array(matrix) for matrix in matrices]
    reward = np.concatenate(_gather_rewards(R, entries, state_count))
    transitions = Transitions(
        make_index_names(state_count),
        make_index_names(len(entries)),
        state=np.concatenate([entry.row for entry in entries]),
        action=np.repeat(np.arange(len(entries)), [entry.nnz for entry in entries]),
        next_state=np.concatenate([entry.col for entry in entries]),
        probability=np.concatenate([entry.data for entry in entries], dtype=np.float64),
        reward=reward,
        terminated=np.zeros(len(reward), bool),
    )
    transitions = _remove_unavailable_actions(transitions)
    _check_terminal_rewards(R, transitions)
    if isinstance(start, float | np.floating) and start.is_integer():
        start = int(start)
    return build_sparse_mdp(transitions, _parse_start(start, transitions.state_names))


def _remove_unavailable_actions(transitions: Transitions) -> Transitions:
    """Drop the actions that are marked, as in the MDP toolboxes, by a row of zeros or a reward of -inf."""
    retained = transitions.probability != 0
    if (unavailable := retained & (transitions.reward == -np.inf)).any():
        pairs = transitions.action * len(transitions.state_names) + transitions.state
        retained &= ~np.isin(pairs, pairs[unavailable])
        for state in np.setdiff1d(transitions.state[unavailable], transitions.state[retained])[:1]:
            raise InputError(
                f"State '{state}': every action has the reward -inf. "
                "For a terminal state, set its rows of P and its rewards to 0."
            )
    return transitions if retained.all() else transitions.select_entries(retained)


def _check_terminal_rewards(R: Any, transitions: Transitions) -> None:
    """Refuse a nonzero R[s] or R[s, a] in a terminal state: it is received on leaving s, hence never."""
    terminal = np.flatnonzero(np.bincount(transitions.state, minlength=len(transitions.state_names)) == 0)
    if not len(terminal) or _is_sparse_list(R) or (table := _parse_array("R", R)).ndim == 3:
        return
    rewards = table[terminal].reshape(len(terminal), -1)
    for state in terminal[((rewards != 0) & (rewards != -np.inf)).any(axis=1)][:1]:
        raise InputError(
            f"State '{state}' is terminal, since its rows of P are all 0, so R[{state}] is never received. "
            "Set it to 0, and give any reward on the transitions into that state."
        )


def _is_sparse_list(R: Any) -> bool:
    return not sparse.issparse(R) and np.iterable(R) and any(map(sparse.issparse, R))


def build_mdp_from_dict(table: Mapping, rewards: Mapping | Callable | None, start: Any) -> SparseMDP:
    reader = DictReader(table, rewards)
    transitions = reader.read_transitions()
    if start is None:
        start = {next(state for state, actions in table.items() if actions): 1}
    return build_sparse_mdp(
        transitions, _parse_start(_convert_start_to_names(start, reader.states), transitions.state_names)
    )


def _convert_start_to_names(start: Any, states: KeyNames) -> Any:
    if isinstance(start, Mapping):
        return {states.get_name(state): probability for state, probability in start.items()}
    # A tuple such as (0, 0) can be a state. A list or an array holds probabilities.
    if isinstance(start, list | np.ndarray):
        return start
    name = states.get_name(start)
    return name if name in states.keys or not isinstance(start, tuple) else start


def _parse_start(start: Any, names: Sequence[str]) -> np.ndarray:
    """Parse None (the first state), a state, {state: probability}, or one probability per state."""
    if start is None or np.isscalar(start):
        start = {names[0] if start is None else start: 1}
    if not isinstance(start, Mapping):
        return _parse_array("start", start)
    index_of = {name: index for index, name in enumerate(names)}
    probabilities = np.zeros(len(names))
    for state, probability in zip(map(str, start), _parse_array("start", list(start.values())), strict=True):
        if state not in index_of:
            raise build_unknown_name_error("start state", state, names[:1000])
        probabilities[index_of[state]] = probability
    return probabilities


def _parse_array(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value.toarray() if sparse.issparse(value) else value, np.float64)
    except TypeError, ValueError:
        raise InputError(f"{name} must be an array of numbers, with rows of equal length.") from None


def _parse_matrices(name: str, value: Any) -> list[Any]:
    matrices = [
        matrix if sparse.issparse(matrix) else _parse_array(f"{name}[{action}]", matrix)
        for action, matrix in enumerate(value if np.iterable(value) else ())
    ]
    if not matrices or any(matrix.ndim != 2 or not matrix.shape[0] for matrix in matrices):
        raise InputError(f"{name} must hold one states × states matrix for each action.")
    return matrices


def _gather_rewards(R: Any, entries: list[sparse.coo_array], state_count: int) -> list[np.ndarray]:
    """Return, per action, the reward of each nonzero entry of that action's transition matrix."""
    action_count = len(entries)
    if _is_sparse_list(R):
        matrices = [sparse.csr_array(matrix) for matrix in _parse_matrices("R", R)]
        if [matrix.shape for matrix in matrices] != [(state_count, state_count)] * action_count:
            raise InputError(
                f"R must hold {action_count} matrices of shape {(state_count, state_count)}, as P does."
            )
        return [
            matrix[entry.row, entry.col] if entry.nnz else np.empty(0)
            for matrix, entry in zip(matrices, entries, strict=True)
        ]
    table = _parse_array("R", R)
    if table.shape == (state_count,):
        return [table[entry.row] for entry in entries]
    if table.shape == (state_count, action_count):
        return [table[entry.row, action] for action, entry in enumerate(entries)]
    if table.shape == (action_count, state_count, state_count):
        return [table[action, entry.row, entry.col] for action, entry in enumerate(entries)]
    raise InputError(
        f"R has shape {table.shape}. It must be R[s, a] {(state_count, action_count)}, "
        f"R[s] {(state_count,)} or R[a][s, s'] {(action_count, state_count, state_count)}."
    )
