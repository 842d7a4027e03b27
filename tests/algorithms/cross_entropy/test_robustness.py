import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import rlgui
from rlgui import Run
from rlgui.algorithms.common.diagnostics import EliteSelection
from rlgui.algorithms.cross_entropy.elites import EliteDataset
from rlgui.errors import RunError

VARIANTS = [
    {"policy": "table"},
    {"policy": "forest"},
    {"policy": "linear"},
    {"policy": "mlp"},
    {"policy": "linear", "search": "actions"},
    {"policy": "mlp", "search": "actions"},
]


class MaskedEnv(gym.Env):
    """Action 2, the best, is masked where the observation is positive; elsewhere action 0 is masked."""

    observation_space, action_space = Box(-1, 1, (1,)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe()

    def observe(self):
        observation = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        self.mask = np.array([observation[0] > 0, True, observation[0] <= 0], np.int8)
        return observation, {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action]
        observation, info = self.observe()
        return observation, float(action), bool(self.np_random.random() < 0.4), False, info


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_masked_actions_are_never_taken(settings):
    run = rlgui.train(MaskedEnv, "cem", steps=800, episodes=32, **settings)
    assert run.summary()["generations"] >= 3
    observations, masks = np.full((50, 1), 0.5), np.tile([True, True, False], (50, 1))
    decision = run.algorithm.policy().select_actions(observations, masks, np.random.default_rng(0))
    assert (decision.actions != 2).all() and np.isnan(decision.scores[:, 2]).all()


def test_masked_action_gets_no_gradient():
    model = Run(MaskedEnv, "cem", policy="linear", search="actions").algorithm.model
    dataset = EliteDataset(np.array([[0.5]]), np.array([1]), np.ones(1), np.array([[True, True, False]]))
    weights = torch.tensor(model.arrays["weights"], requires_grad=True)
    model.compute_losses(weights, dataset, np.array([0])).backward()
    assert weights.grad[-3:].tolist() == [0.5, -0.5, 0]  # the biases


def test_table_smoothing_skips_masked_actions():
    run = Run(MaskedEnv, "cem", policy="table", learning_rate=1, prior_visits=0, smoothing=1)
    observations, model = np.array([[0.5]]), run.algorithm.model
    dataset = EliteDataset(observations, np.array([1]), np.array([2.0]), np.array([[True, True, False]]))
    model.refit(dataset, run.settings, None)
    assert model.predict_probabilities(observations)[0] == pytest.approx([0.25, 0.75, 0])


@pytest.mark.parametrize(("value", "is_first_generation"), [(np.nan, True), (np.nan, False), (np.inf, False)])
@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_non_finite_observation_halts_with_last_good_policy(tmp_path, settings, value, is_first_generation):
    pending = []

    def make_env():
        return gym.wrappers.TransformObservation(
            gym.make("CartPole-v1"),
            lambda observation: observation + pending.pop() if pending else observation,
            None,
        )

    run = Run(make_env, "cem", episodes=12, **settings)
    run.advance(1 if is_first_generation else 600)
    expected = run.algorithm.model.state()
    pending.append(value)
    with pytest.raises(RunError, match="observation"):
        run.train(5_000)
    run.save(tmp_path / "run.safetensors")
    reopened = rlgui.load_run(tmp_path / "run.safetensors", make_env)
    np.testing.assert_equal(reopened.algorithm.model.state(), expected)
    generation_count = run.summary()["generations"]
    assert run.train(1_500).summary()["generations"] > generation_count


@pytest.mark.parametrize("world", ["cliff", "Taxi-v4", "CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_short_run_refits_several_times(world):
    assert rlgui.train(world, "cem", steps=20_000).snapshot().get_extra(EliteSelection).generation >= 3


def test_short_episodes_keep_preset_generation_size():
    world = rlgui.MDP.from_dict({"s": {"a": [(1, "end", 0)], "b": [(1, "end", 1)]}})
    assert Run(world, "cem", budget=6_000).settings.episodes == 512
    assert Run(world, "cem", budget=2_000).settings.episodes == 200


def test_explicit_generation_size_ignores_budget():
    assert Run("cliff", "cem", budget=1_000, episodes=300).settings.episodes == 300


@pytest.mark.parametrize(("discount", "expected_limit"), [(None, 8), (0.96875, 128)])
def test_preset_episode_limit_follows_run_discount(discount, expected_limit):
    world = rlgui.MDP.from_dict({0: {"stay": [(1, 0, 1)]}}, discount=0.5)
    assert rlgui.Run(world, "cem", discount=discount).settings.episode_limit == expected_limit
