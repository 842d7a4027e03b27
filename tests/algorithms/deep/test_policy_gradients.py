import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui.algorithms.common.diagnostics import OptimalityMetrics
from rlgui.algorithms.deep.common.distributions import DiagonalGaussianDistribution
from rlgui.algorithms.deep.common.preprocessing import VectorPreprocessor
from rlgui.algorithms.deep.common.returns import broadcast_episode_starts, compute_gae
from rlgui.errors import RunError
from tests.diagnostic_environments import CounterEnv, SpotEnv, make_endless_env

ALGORITHMS = ["reinforce", "actor-critic", "a2c"]
SETTINGS = {
    "hidden_units": 16,
    "hidden_layers": 1,
    "evaluate_every": 0,
    "learning_rate": 0.02,
    "environments": 8,
}
ONE_STEP_MDP = rlgui.MDP.from_dict({"a": {"good": [(1, "end", 1)], "bad": [(1, "end", 0)]}})
# The optimal first action has no immediate reward.
DELAYED_REWARD_MDP = rlgui.MDP.from_dict(
    {
        "start": {"grab": [(1, "end", 1)], "wait": [(1, "later", 0)]},
        "later": {"collect": [(1, "end", 3)], "drop": [(1, "end", 0)]},
    },
    discount=1,
)


class TargetActionEnv(gym.Env):
    """Rewards actions close to 13 + 2 × the observation, in a box that is not centered on 0."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(10, 20, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.observation, {}

    def step(self, action):
        assert action in self.action_space
        return self.observation, -abs(action[0] - 13 - 2 * self.observation[0]), True, False, {}


def get_decision(run, observations):
    return run.algorithm.policy().decide(np.array(observations), np.random.default_rng(0))


@given(
    st.lists(st.tuples(st.floats(-5, 5), st.floats(-5, 5), st.booleans()), min_size=1, max_size=8),
    st.floats(0, 1),
)
def test_gae_is_weighted_mean_of_n_step_advantages(steps, gae_lambda):
    rewards, next_values, dones = (np.array(column)[:, None] for column in zip(*steps, strict=True))
    length = next((index + 1 for index, step in enumerate(steps) if step[2]), len(steps))
    n_step = [
        sum(0.9**k * rewards[k, 0] for k in range(n)) + 0.9**n * next_values[n - 1, 0]
        for n in range(1, length + 1)
    ]
    expected = (
        sum((1 - gae_lambda) * gae_lambda**k * n_step[k] for k in range(length - 1))
        + gae_lambda ** (length - 1) * n_step[-1]
    )
    values = np.vstack([[1.5], next_values[:-1]])
    assert compute_gae(rewards, values, next_values, dones, 0.9, gae_lambda)[0, 0] + 1.5 == pytest.approx(
        expected, abs=1e-9
    )


def test_broadcast_episode_starts():
    dones = np.array([[0, 1, 0, 0, 1], [1, 0, 0, 1, 0]], bool).T
    values = np.array([[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]).T
    assert broadcast_episode_starts(values, dones).T.tolist() == [[1, 1, 3, 3, 3], [6, 7, 7, 7, 10]]


def test_gaussian_sums_over_action_dimensions():
    distribution, (means, actions) = (
        DiagonalGaussianDistribution(Box(-1, 1, (3,)), 0.6),
        torch.linspace(-2, 3, 24).view(2, 4, 3),
    )
    normal = torch.distributions.Normal(means, distribution.log_std.exp())
    expected = normal.log_prob(actions).sum(dim=1), normal.entropy().sum(dim=1)
    torch.testing.assert_close(
        (distribution(means).log_prob(actions), distribution(means).entropy()), expected
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("reinforce", {"weighting": w, "baseline": b})
        for w in ("step", "episode")
        for b in ("none", "average", "learned")
    ]
    + [("actor-critic", {"baseline": b, "rollout_steps": 2}) for b in (False, True)]
    + [("a2c", {"rollout_steps": 2})],
    ids=str,
)
def test_delayed_reward_is_learned_among_valid_actions(name, settings):
    run = rlgui.train(DELAYED_REWARD_MDP, name, steps=2_000, **SETTINGS | settings | {"environments": 16})
    probabilities = DELAYED_REWARD_MDP.to_dense(run.snapshot().policy_probabilities)
    assert probabilities[0, 1] > 0.9
    assert (
        np.nanmax(probabilities[DELAYED_REWARD_MDP.state_names.index("later")])
        == probabilities[DELAYED_REWARD_MDP.state_names.index("later"), 2]
        > 0.9
    )
    assert np.isnan(get_decision(run, [0]).scores[0, 2:]).all()


@pytest.mark.parametrize(("name", "settings"), [("a2c", {}), ("reinforce", {"baseline": "average"})])
def test_batch_of_one_sample_learns(name, settings):
    run = rlgui.train(
        ONE_STEP_MDP, name, steps=200, rollout_steps=1, **SETTINGS | settings | {"environments": 1}
    )
    assert get_decision(run, [0]).scores[0, 0] > 0.95


@pytest.mark.parametrize("name", ["actor-critic", "a2c"])
def test_truncation_bootstraps_from_final_observation(name):
    run = rlgui.train(make_endless_env, name, steps=5_000, discount=0.9, rollout_steps=4, **SETTINGS)
    assert get_decision(run, [0]).values[0] == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_critic_does_not_bootstrap_across_reset(name):
    run = rlgui.train(
        CounterEnv,
        name,
        steps=4_000,
        discount=0.5,
        rollout_steps=4 if name != "reinforce" else 99,
        **SETTINGS,
    )
    assert get_decision(run, [[0], [1], [2]]).values == pytest.approx([1, 2, 2], abs=0.1)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_continuous_actions_are_learned(name):
    scale = 0.1 if name == "actor-critic" else 0.5
    run = rlgui.train(
        TargetActionEnv,
        name,
        steps=8_000,
        rollout_steps=1,
        actor_learning_rate_scale=scale,
        **SETTINGS | {"environments": 32},
    )
    means = get_decision(run, [[-1]] * 500 + [[1]] * 500).actions.reshape(2, -1)
    assert np.median(means, axis=1) == pytest.approx([11, 15], abs=1)


@pytest.mark.parametrize("world", [CounterEnv, TargetActionEnv])
def test_deterministic_actions_are_independent_of_rng(world):
    policy = rlgui.Run(world, "a2c", **SETTINGS).algorithm.policy()
    first, second = (
        policy.select_actions(np.zeros((50, 1)), None, np.random.default_rng(seed), deterministic=True)
        for seed in (0, 1)
    )
    np.testing.assert_array_equal(first.actions, second.actions)
    assert first.actions.ravel() == pytest.approx(
        15 if world is TargetActionEnv else first.scores.argmax(axis=1), abs=0.1
    )


def test_actor_learning_rate_scale_applies_to_actor_only():
    def train_weight_changes(scale):
        run = rlgui.Run(TargetActionEnv, "a2c", rollout_steps=1, actor_learning_rate_scale=scale, **SETTINGS)
        before, after = run.algorithm.state(), run.train(8).algorithm.state()
        return {name: after[name] - before[name] for name in after if name.startswith("latest.")}

    unscaled = train_weight_changes(1)
    for name, change in train_weight_changes(0.25).items():
        is_critic = name.startswith(("latest.critic_", "latest.value."))
        assert change == pytest.approx(unscaled[name] * (1 if is_critic else 0.25), abs=1e-6)
    assert unscaled["latest.actor.bias"] != 0 != unscaled["latest.value.bias"]


def test_calibration_near_start_scales_only_narrow_ranges():
    low, high = np.array([[-0.07, 100, 0, -8, -np.inf, 0, 3], [0.07, 100.25, 1, 8, np.inf, np.inf, 3]])
    preprocessor = VectorPreprocessor(Box(low, high, dtype=np.float64), "cpu")
    preprocessor.calibrate_from_partial_episodes(preprocessor.pack(np.zeros((4, 7))))
    features = preprocessor.compute_features(preprocessor.pack(np.array([[0.07, 100, 0, -8, 50, 50, 3]])))
    assert features[0].tolist() == pytest.approx([2, -2, 0, -8, 50, 50, 3])


def test_default_preset_solves_continuous_mountain_car():
    run = rlgui.train("MountainCarContinuous-v0", "a2c", steps=150_000, evaluate_every=0)
    assert run.evaluate(10).mean_return > 70  # doing nothing returns 0


def test_aliased_states_learn_stochastic_policy(tmp_path):
    # From Sutton and Barto's Example 13.1: J(p) = -2 (2 - p) / (p (1 - p)), highest at p = 2 - √2.
    rlgui.save_world(rlgui.load_world("short-corridor"), tmp_path / "corridor.toml")
    assert rlgui.solve(tmp_path / "corridor.toml").values[0] == pytest.approx(-3)
    settings = SETTINGS | {"environments": 64, "learning_rate": "0.02 to 0 over 100000"}
    rlgui.train(tmp_path / "corridor.toml", "reinforce", steps=100_000, **settings).save(
        tmp_path / "run.safetensors"
    )
    snapshot = rlgui.load_run(tmp_path / "run.safetensors").snapshot()
    right = snapshot.policy_probabilities[1]
    assert snapshot.policy_probabilities[1::2] == pytest.approx([right] * 3)
    assert right == pytest.approx(2 - 2**0.5, abs=0.04)
    assert snapshot.get_extra(OptimalityMetrics).policy_value == pytest.approx(
        -2 * (2 - right) / (right * (1 - right)), abs=1e-3
    )


def test_a2c_learns_from_images():
    run = rlgui.train(
        SpotEnv, "a2c", steps=1_600, environments=32, rollout_steps=1, evaluate_every=0, entropy_bonus=0
    )
    assert run.evaluate(60).mean_return > 0.9


def test_divergence_stops_run():
    run = rlgui.Run(
        CounterEnv,
        "a2c",
        **SETTINGS | {"optimizer": "sgd", "learning_rate": 1e12, "max_gradient_norm": 0, "layer_norm": False},
    )
    with pytest.raises(RunError, match="no longer finite"):
        run.train(20_000)
    assert np.isfinite(get_decision(run, [[0]]).scores).all()
