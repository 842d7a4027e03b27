import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from rlgui import MDP, InputError
from rlgui.mdp import transitions
from rlgui.worlds.finite.world import deserialize_mdp


def to_dense_arrays(mdp):
    """Return P[a, s, s'] and the expected reward R[s, a]."""
    pair = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
    state, action = mdp.pair_state[pair], mdp.pair_action[pair]
    P = np.zeros((mdp.action_count, mdp.state_count, mdp.state_count))
    R = np.zeros((mdp.state_count, mdp.action_count))
    np.add.at(P, (action, state, mdp.next_state), mdp.probability)
    np.add.at(R, (state, action), mdp.probability * mdp.reward)
    return P, R


def make_single_action_mdp(probabilities):
    return MDP.from_dict(
        {"a": {"go": [(probability, f"to {i}", 0) for i, probability in enumerate(probabilities)]}}
    )


@given(st.integers(1, 5), st.integers(1, 4), st.integers(0, 999), st.booleans())
def test_array_forms_give_equal_dynamics(states, actions, seed, as_sparse):
    rng = np.random.default_rng(seed)
    P = rng.random((actions, states, states)) * (rng.random((actions, states, states)) < 0.5) + np.eye(states)
    P /= P.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=P.shape)
    expected = (P * rewards).sum(axis=2).T
    convert = (lambda stack: [sparse.csr_matrix(m) for m in stack]) if as_sparse else np.ndarray.tolist
    for R, mean in [(convert(rewards), expected), (expected, expected), (expected[:, 0], expected[:, :1])]:
        mdp = deserialize_mdp(MDP.from_arrays(convert(P), R, discount=0.9).to_record())
        assert len(mdp.next_state) == np.count_nonzero(P)
        assert np.allclose(to_dense_arrays(mdp)[0], P) and np.allclose(to_dense_arrays(mdp)[1], mean)


def test_sparse_arrays_stay_sparse():
    assert len(MDP.from_arrays([sparse.eye_array(200_000)], np.ones(200_000)).next_state) == 200_000


@pytest.mark.parametrize("probabilities", [[0.7, 0.2, 0.1], [0.333] * 3, [0.33] * 3, [0.66, 0.33]])
def test_rounded_probabilities_are_normalized(probabilities):
    assert make_single_action_mdp(probabilities).probability == pytest.approx(
        np.divide(probabilities, sum(probabilities))
    )


@pytest.mark.parametrize(
    "probabilities",
    [[0.45, 0.9, 0.45], [1.2, -0.2], [0.98], [1.005], [0.995], [0.5, 0.495], [0], [np.nan], [], ["half"]],
)
def test_invalid_probabilities_error_names_pair(probabilities):
    with pytest.raises(InputError, match="State 'a', action 'go'"):
        make_single_action_mdp(probabilities)


def test_duplicate_outcomes_keep_their_rewards():
    mdp = MDP.from_dict({"a": {"go": [(0.5, "b", 1), (0, "a", 9), (0.25, "b", 3), (0.25, "a", 0)]}})
    assert (mdp.reward.tolist(), mdp.terminated.tolist()) == ([1, 3, 0], [True, True, False])


def test_integer_names_are_sorted_without_changing_start():
    mdp = MDP.from_dict({10: {0: [(1, 2, 0)]}, 2: {0: [(1, -1, 0)]}})
    assert (list(mdp.state_names), mdp.start.tolist()) == (["-1", "2", "10"], [0, 0, 1])


@pytest.mark.parametrize(
    ("start", "probabilities"),
    [((0, 1), [0, 1]), ({(0, 0): 0.25, (0, 1): 0.75}, [0.25, 0.75]), ([0, 1], [0, 1])],
)
def test_start_accepts_state_mapping_or_list(start, probabilities):
    table = {(0, 0): {"go": [(1, (0, 1), 0)]}, (0, 1): {"go": [(1, (0, 0), 0)]}}
    assert MDP.from_dict(table, start=start).start.tolist() == probabilities


@pytest.mark.parametrize(
    ("P", "R", "options", "message"),
    [
        (np.eye(2), [0, 0], {}, "one states × states matrix"),
        (np.ones((3, 2, 3)) / 3, [0, 0, 0], {}, r"looks like P\[s, a, s"),
        ([[[1, 0], [0, 0]]], [0, 5], {}, "State '1' is terminal"),
        ([np.eye(2)], [0, 0, 0], {}, r"R has shape \(3,\)"),
        ([np.eye(2)], [0, np.inf], {}, "State '1', action '0': a reward"),
        ([np.eye(2)], [0, 0], {"discount": 2}, "discount"),
        ([np.eye(2)], [0, 0], {"start": 5}, "start state '5'"),
        ([np.eye(2)], [0, 0], {"start": [1, 1]}, "adding up to 1"),
    ],
)
def test_invalid_arrays_are_rejected(P, R, options, message):
    with pytest.raises(InputError, match=message):
        MDP.from_arrays(P, R, **options)


def test_transition_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(transitions, "MAX_TRANSITIONS", 3)
    with pytest.raises(InputError, match="up to 3 transitions; this one has 4"):
        MDP.from_arrays([np.eye(4)], np.zeros(4))
