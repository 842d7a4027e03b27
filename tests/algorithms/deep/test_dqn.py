import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import rlgui
from rlgui.algorithms.common.diagnostics import OptimalityMetrics
from rlgui.algorithms.deep.acceleration.flat_parameters import (
    FlatOptimizer,
    create_frozen_copy,
    flatten_parameters,
    get_flat_weights,
    get_named_weights,
)
from rlgui.algorithms.deep.acceleration.image_layers import MixedPrecisionConv2d
from rlgui.algorithms.deep.common.preprocessing import ImagePreprocessor
from rlgui.algorithms.deep.common.returns import project_categorical
from rlgui.algorithms.deep.dqn_settings import DQNSettings
from rlgui.errors import RunError
from rlgui.worlds.batch import BatchOptions
from tests.diagnostic_environments import CounterEnv, SpotEnv, make_endless_env

SETTINGS = {
    "preset": "classic",
    "environments": 4,
    "learning_starts": 100,
    "target_period": 10,
    "hidden_units": 16,
    "learning_rate": "0.02 to 0.001 over 3000",
    "evaluate_every": 0,
}
VARIANTS = [
    {},
    {"replay": False},
    {"target_network": False},
    {"double": True, "dueling": True, "n_step": 3},
    {"loss": "squared", "optimizer": "rmsprop"},
    {"optimizer": "sgd"},
    {"distributional": True, "value_min": 0, "value_max": 20, "n_step": 2},
]


def get_q_values(run, observations):
    return run.algorithm.policy().decide(np.array(observations), np.random.default_rng(0)).scores


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_truncation_bootstraps_from_final_observation(variant):
    run = rlgui.train(make_endless_env, "dqn", steps=3_000, discount=0.9, **SETTINGS | variant)
    assert get_q_values(run, [0]).max() == pytest.approx(10, abs=0.3)


def test_termination_does_not_bootstrap():
    run = rlgui.train(CounterEnv, "dqn", steps=3_000, discount=0.5, epsilon=1, **SETTINGS)
    assert get_q_values(run, [[0], [1], [2]]) == pytest.approx(np.array([[1, 1], [2, 2], [2, 2]]), abs=0.05)


def test_extra_n_step_propagates_reward_without_bootstrapping():
    frozen = SETTINGS | {"target_period": 10**9, "epsilon": 1}
    run = rlgui.train(CounterEnv, "dqn", steps=3_000, discount=1, extra_n_step=2, **frozen)
    assert get_q_values(run, [[0]])[0] == pytest.approx([3, 3], abs=0.2)


def test_setting_missing_from_file_takes_field_default(tmp_path, monkeypatch):
    run, to_dict = rlgui.Run("CartPole-v1", "dqn"), DQNSettings.to_dict
    assert run.settings.action_gap > 0
    with monkeypatch.context() as patch:
        patch.setattr(
            DQNSettings, "to_dict", lambda self: {k: v for k, v in to_dict(self).items() if k != "action_gap"}
        )
        run.save(tmp_path / "old.safetensors")
    assert rlgui.load_run(tmp_path / "old.safetensors").settings.action_gap == 0


def test_invalid_actions_are_masked():
    world = rlgui.MDP.from_dict(
        {"a": {"go": [(1, "b", -1)]}, "b": {"pay": [(1, "end", -5)], "pay more": [(1, "end", -7)]}},
        discount=1,
    )
    run = rlgui.train(world, "dqn", steps=3_000, epsilon=1, **SETTINGS)
    expected = np.array([[-6, np.nan, np.nan], [np.nan, -5, -7]])
    assert get_q_values(run, [0, 1]) == pytest.approx(expected, abs=0.1, nan_ok=True)


def test_advantage_learning_widens_action_gap():
    world = rlgui.MDP.from_dict({"a": {"good": [(1, "end", 3)], "bad": [(1, "end", 2)]}})
    run = rlgui.train(world, "dqn", steps=3_000, epsilon=1, action_gap=0.75, **SETTINGS)
    assert get_q_values(run, [0])[0] == pytest.approx([3, 3 - 1 / (1 - 0.75)], abs=0.1)


def test_finite_world_is_compared_with_exact_solution():
    run = rlgui.train("student", "dqn", steps=3_000, epsilon=1, discount=0.5, **SETTINGS)
    snapshot, exact = run.snapshot(), rlgui.solve("student", discount=0.5)
    assert snapshot.values == pytest.approx(exact.values, abs=0.2)
    errors = run.history.series()["value_error"].values
    assert errors[-1] < 0.5 < errors[0]
    assert snapshot.get_extra(OptimalityMetrics).exact_values == pytest.approx(exact.values, abs=1e-5)


def test_out_of_memory_suggests_smaller_settings(monkeypatch):
    def raise_out_of_memory(*args, **kwargs):
        raise torch.OutOfMemoryError

    run = rlgui.train(make_endless_env, "dqn", steps=400, replay_size=1_000, device="cpu", **SETTINGS)
    expected = get_q_values(run, [0])
    monkeypatch.setattr(FlatOptimizer, "minimize", raise_out_of_memory)
    with pytest.raises(RunError, match=r"out of memory.*replay_size=500 and batch_size=16"):
        run.train(100)
    assert (get_q_values(run, [0]) == expected).all()


@pytest.mark.parametrize("convolutions", ["slim", "residual"])
def test_image_saliency_is_on_rewarded_pixels(convolutions):
    run = rlgui.train(
        SpotEnv,
        "dqn",
        steps=640,
        environments=8,
        train_every=8,
        batch_size=16,
        learning_starts=64,
        ema_horizon=0,
        distributional=False,
        convolutions=convolutions,
        epsilon=1,
    )
    assert run.evaluate(60).mean_return == 1
    image = SpotEnv().reset(seed=0)[0]
    saliency = run.algorithm.policy().compute_saliency(image)[0]
    assert saliency[image[:36, :40, 0] == 255].sum() > 0.9 * saliency.sum() > 0


@pytest.mark.parametrize(
    "variant", [{}, {"double": True, "action_gap": 0.5}, {"target_network": False}], ids=str
)
def test_shared_target_pass_equals_separate_updates(variant, monkeypatch):
    def train_weights():
        settings = SETTINGS | variant | {"environments": 8, "train_every": 1, "target_period": 11}
        run = rlgui.train("student", "dqn", steps=160, epsilon=1, optimizer="sgd", **settings)
        return get_flat_weights(run.algorithm.network)

    grouped = train_weights()
    monkeypatch.setattr("rlgui.algorithms.deep.dqn._MAX_UPDATES_PER_TARGET_PASS", 1)
    assert torch.allclose(grouped, train_weights(), atol=1e-5)


def test_environment_groups_store_matching_transitions(monkeypatch):
    def create_two_groups(task, seed):
        return [task.world.make_batch(size, seed + size, BatchOptions()) for size in (2, 3)]

    world = rlgui.MDP.from_dict(
        {"a": {"stop": [(1, "end", 1)], "go": [(1, "b", 0)]}, "b": {"stop": [(1, "end", 4)]}}, discount=0.5
    )
    monkeypatch.setattr("rlgui.algorithms.deep.common.off_policy.create_vector_envs", create_two_groups)
    run = rlgui.train(world, "dqn", steps=3_000, epsilon=1, **SETTINGS | {"environments": 5})
    assert get_q_values(run, [0, 1]) == pytest.approx(np.array([[1, 2], [4, np.nan]]), abs=0.05, nan_ok=True)
    assert run.algorithm.update_count == (3_000 - 100) // 4
    assert run.history.episodes == pytest.approx(3_000 / 1.5, rel=0.05)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dqn", {"learning_starts": 8, "train_every": 4, "batch_size": 4, "target_period": 3}),
        ("actor-critic", {"rollout_steps": 1}),
    ],
)
def test_low_precision_copy_stays_synchronized(algorithm, settings, tmp_path, monkeypatch):
    def assert_synchronized(run):
        for module in (run.algorithm.network, run.algorithm.modules.get("target", run.algorithm.network)):
            assert {parameter.dtype for parameter in module.parameters()} == {torch.bfloat16, torch.float32}
            for parameter, exact in zip(
                module.parameters(), get_named_weights(module, "").values(), strict=True
            ):
                assert torch.equal(parameter, exact.to(parameter.dtype))

    monkeypatch.setattr(
        "rlgui.algorithms.deep.common.preprocessing.get_image_dtype", lambda device: torch.bfloat16
    )
    small = {"environments": 4, "convolutions": "tiny", "hidden_units": 8, "optimizer": "sgd"}
    run = rlgui.train(SpotEnv, algorithm, steps=40, **small | settings)
    assert_synchronized(run)
    for write in (run.save, run.export):
        write(tmp_path / "spot.safetensors")
        assert_synchronized(rlgui.load_run(tmp_path / "spot.safetensors", SpotEnv))
    run.change(learning_rate=1e38)
    with pytest.raises(RunError, match="no longer finite"):
        run.train(400)
    assert_synchronized(run)


def test_space_to_depth_equals_strided_convolution():
    frames = np.random.default_rng(0).integers(256, size=(2, 4, 84, 84), dtype=np.uint8)
    kernel = torch.randn(3, 4, 8, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    preprocessor = ImagePreprocessor(84, 84, 1, 4, "cpu")
    actual = functional.conv2d(
        preprocessor.compute_dense_features(preprocessor.pack(frames)).double(),
        functional.pixel_unshuffle(kernel, 4),
    )
    assert torch.allclose(actual, functional.conv2d(torch.from_numpy(frames).double(), kernel, stride=4))


@given(st.integers(4, 9), st.integers(4, 9), st.integers(2, 4), st.integers(1, 2))
def test_convolution_matches_torch(rows, columns, kernel, stride):
    torch.manual_seed(0)
    layer, images = (
        MixedPrecisionConv2d(3, 5, kernel, stride).double(),
        torch.randn(2, 3, rows, columns, dtype=torch.float64),
    )
    inputs = (images.requires_grad_(), layer.weight, layer.bias)
    actual, expected = (
        (outputs, *torch.autograd.grad(outputs.square().sum(), inputs))
        for outputs in (layer(images), functional.conv2d(*inputs, stride))
    )
    torch.testing.assert_close(actual, expected)


@given(st.floats(-1, 1), st.floats(0, 0.5))
def test_projection_preserves_mass_and_mean(reward, discount):
    support, probabilities = torch.linspace(-2, 2, 5), torch.tensor([[0.1, 0.2, 0.3, 0.0, 0.4]])
    projected = project_categorical(probabilities, reward + discount * support[None], support)
    assert float(projected.sum()) == pytest.approx(1)
    assert float(projected[0] @ support) == pytest.approx(reward + discount * 0.4, abs=1e-5)


@pytest.mark.parametrize(("name", "reference"), [("adam", "Adam"), ("rmsprop", "RMSprop"), ("sgd", "SGD")])
def test_flat_optimizer_matches_torch(name, reference):
    torch.manual_seed(0)
    network = flatten_parameters(torch.nn.Linear(3, 2))
    flat_optimizer, reference_network = (
        FlatOptimizer(network, name, epsilon=1e-8, max_gradient_norm=0.5, learning_rate_scales={}),
        create_frozen_copy(network).requires_grad_(),
    )
    optimizer = getattr(torch.optim, reference)(reference_network.parameters(), lr=0.01)
    flat_optimizer.set_learning_rate(0.01)
    for inputs in torch.randn(20, 4, 3, generator=torch.Generator().manual_seed(0)):
        flat_optimizer.minimize(network(inputs).square().sum())
        optimizer.zero_grad()
        reference_network(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(reference_network.parameters(), 0.5)
        optimizer.step()
    assert torch.allclose(network.weight, reference_network.weight, atol=1e-5)


def test_divergence_rolls_back_weights():
    run = rlgui.train(
        make_endless_env,
        "dqn",
        steps=1_000,
        **SETTINGS | {"optimizer": "sgd", "loss": "squared", "max_gradient_norm": 0, "learning_rate": 1e-4},
    )
    good = get_q_values(run, [0])
    run.change(learning_rate=1e6)
    with pytest.raises(RunError, match="no longer finite"):
        run.train(5_000)
    assert get_q_values(run, [0]) == pytest.approx(good, rel=0.5)


def test_divergence_rolls_back_best_model(tmp_path):
    small = {"environments": 8, "train_every": 8, "batch_size": 4, "learning_starts": 8, "hidden_units": 8}
    run = rlgui.train(
        SpotEnv, "dqn", steps=440, convolutions="tiny", best_model_criterion="training", **small
    )
    run.change(learning_rate=1e30)
    with pytest.raises(RunError, match="no longer finite"):
        run.advance(2_000)
    run.save(tmp_path / "halted.safetensors")
    state = rlgui.load_run(tmp_path / "halted.safetensors", SpotEnv).algorithm.state()
    assert max(np.abs(array).max() for name, array in state.items() if name.startswith("best.")) < 10


def test_replay_allocation_failure_closes_emulators(monkeypatch):
    def raise_out_of_memory(*args, **kwargs):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("rlgui.algorithms.deep.common.off_policy.ReplayBuffer", raise_out_of_memory)
    before, run = (
        set(psutil.Process().children()),
        rlgui.Run("breakout", "dqn", environments=1, replay_size=99),
    )
    with pytest.raises(RunError, match="out of memory"):
        run.advance()
    assert set(psutil.Process().children()) <= before


def test_oversized_network_is_rejected(monkeypatch):
    monkeypatch.setattr("rlgui.algorithms.deep.devices.get_available_memory", lambda: 10**9)
    with pytest.raises(rlgui.InputError, match="lower hidden_units"):
        rlgui.train(make_endless_env, "dqn", hidden_units=16_384, hidden_layers=16)
