from dataclasses import replace

import numpy as np
from scipy import stats

from rlgui.mdp.sampling import create_rng_state, get_dynamics, sample_start_state, step_mdp
from rlgui.worlds.finite.world import MDP

SAMPLE_COUNT = 4_000


def test_samples_match_mdp_distributions():
    table = {state: {"go": [(0.2, 0, 1), (0.5, 1, 2), (0.3, 2, 3)]} for state in range(4)}
    table[1] = {"go": [(0.2, 3, 1), (0.5, 1, 2), (0.3, 2, 3)]}
    mdp = MDP.from_dict(table, start=[0.1, 0, 0.6, 0.3])
    dynamics = get_dynamics(replace(mdp, reward_std=np.where(mdp.reward == 2, 2.0, 0)))
    rng_state = create_rng_state(1)
    start_counts = np.bincount([sample_start_state(dynamics, rng_state) for _ in range(SAMPLE_COUNT)])
    next_states, rewards, terminated = np.array(
        [step_mdp(dynamics, 1, rng_state) for _ in range(SAMPLE_COUNT)]
    ).T
    next_state_counts = np.bincount(next_states.astype(int))
    assert start_counts[1] == 0 and next_state_counts[0] == 0 and not terminated.any()
    assert stats.chisquare(start_counts[[0, 2, 3]], SAMPLE_COUNT * np.array([0.1, 0.6, 0.3])).pvalue > 1e-3
    assert stats.chisquare(next_state_counts[1:], SAMPLE_COUNT * np.array([0.5, 0.3, 0.2])).pvalue > 1e-3
    assert stats.kstest(rewards[next_states == 1], stats.norm(2, 2).cdf).pvalue > 1e-3
    assert (rewards[next_states == 2] == 3).all()
