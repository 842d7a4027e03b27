"""Files are built here in the other libraries' layouts, and checked against NumPy arithmetic."""

import base64
import io
import json
import pickle
import zipfile
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

import rlgui
from rlgui.algorithms.importers import state_dict as state_dict_module
from rlgui.errors import InputError
from tests.diagnostic_environments import SpotEnv

DQN, ACTOR_CRITIC = "stable_baselines3.dqn.policies", "stable_baselines3.common.policies"
NATURE = {"cnn.0": (8, 4), "cnn.2": (4, 2), "cnn.4": (3, 1)}
RNG = np.random.default_rng


def describe_box(*shape, dtype="float32", **fields):
    return {":type:": "<class 'gymnasium.spaces.box.Box'>", "_shape": shape, "dtype": dtype, **fields}


def describe_discrete(n):
    return {":type:": "<class 'gymnasium.spaces.discrete.Discrete'>", "n": str(n), "start": "0", "_shape": []}


def build_layer(name, *shape):
    rng = RNG(list(name.encode()))
    weight = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
    return {f"{name}.weight": np.float32(weight), f"{name}.bias": np.float32(rng.normal(size=shape[0]) / 10)}


def build_mlp(prefix, *sizes):
    layers = [build_layer(f"{prefix}.{2 * i}", out, size) for i, (size, out) in enumerate(pairwise(sizes))]
    return {key: array for arrays in layers for key, array in arrays.items()}


def build_cnn(names, channels, flat):
    shapes = [(3, channels, 8, 8), (4, 3, 4, 4), (2, 4, 3, 3), (6, flat)]
    return {
        k: a for name, shape in zip(names, shapes, strict=True) for k, a in build_layer(name, *shape).items()
    }


def build_actor_critic(inputs, outputs):
    hidden = build_mlp("mlp_extractor.policy_net", inputs, 7, 5) | build_mlp(
        "mlp_extractor.value_net", inputs, 3
    )
    return hidden | build_layer("action_net", outputs, 5) | build_layer("value_net", 1, 3)


def apply_linear(weights, name, x):
    return x @ weights[f"{name}.weight"].T.astype(float) + weights[f"{name}.bias"]


def apply_relu(x):
    return np.maximum(x, 0)


def apply_cnn(weights, names, x):
    for name, (size, stride) in zip(names, NATURE.values(), strict=False):
        patches = sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]
        x = np.einsum("ncyxij,fcij->nfyx", patches, weights[f"{name}.weight"])
        x = apply_relu(x + weights[f"{name}.bias"][:, None, None])
    return apply_relu(apply_linear(weights, names[3], x.reshape(len(x), -1)))


def apply_actor(weights, x, activation):
    for name in ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2"):
        x = activation(apply_linear(weights, name, x))
    return apply_linear(weights, "action_net", x)


def serialize_state_dict(weights):
    tensors = {k: torch.from_numpy(v) if isinstance(v, np.ndarray) else v for k, v in weights.items()}
    torch.save(tensors, file := io.BytesIO())
    return file.getvalue()


CART_POLE = build_mlp("q_net.q_net", 4, 9, 2) | build_mlp("q_net_target.q_net", 4, 9, 2)


def write_zip(directory, weights=CART_POLE, module=DQN, **changes):
    data = {
        "policy_class": {":type:": "<class 'abc.ABCMeta'>", "__module__": module},
        "policy_kwargs": {},
        "observation_space": describe_box(4),
        "action_space": describe_discrete(2),
        "gamma": 0.9,
        "num_timesteps": 0,
    }
    with zipfile.ZipFile(path := directory / "agent.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", json.dumps(data | changes))
        archive.writestr(
            "policy.pth", weights if isinstance(weights, bytes) else serialize_state_dict(weights)
        )
    return path


def select_actions(run, observations):
    return run.algorithm.policy().decide(observations, RNG(0))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_dqn_round_trips_and_refuses_training(tmp_path):
    run, x = rlgui.load_run(write_zip(tmp_path, num_timesteps=12), "CartPole-v1"), RNG(1).normal(size=(20, 4))
    q = apply_linear(CART_POLE, "q_net.q_net.2", apply_relu(apply_linear(CART_POLE, "q_net.q_net.0", x)))
    run.save(tmp_path / "run.safetensors")
    for agent in (run, rlgui.load_run(tmp_path / "run.safetensors")):
        assert_close(select_actions(agent, x).scores, q)
        assert select_actions(agent, x).actions.tolist() == q.argmax(axis=1).tolist()
        assert (agent.steps, agent.task.discount) == (12, 0.9)
        with pytest.raises(InputError, match="not trained"):
            agent.train(10)


def test_linear_cartpole_controller_scores_500(tmp_path):
    push = np.float32([0.1, 0.5, 10, 2])  # towards the side that the pole falls to
    weights = {"q_net.q_net.0.weight": np.stack([-push, push]), "q_net.q_net.0.bias": np.zeros(2, np.float32)}
    assert rlgui.load_run(write_zip(tmp_path, weights), "CartPole-v1").evaluate(2).mean_return == 500


@pytest.mark.parametrize(
    ("options", "activation"),
    [
        ({}, np.tanh),
        (
            {"activation_fn": "<class 'torch.nn.modules.activation.ELU'>"},
            lambda x: np.where(x > 0, x, np.expm1(x)),
        ),
    ],
)
def test_policy_with_discrete_observations(tmp_path, options, activation):
    weights = build_actor_critic(16, 4)
    spaces = {"observation_space": describe_discrete(16), "action_space": describe_discrete(4)}
    run = rlgui.load_run(
        write_zip(tmp_path, weights, ACTOR_CRITIC, policy_kwargs=options, **spaces), "FrozenLake-v1"
    )
    probabilities, decision = (
        softmax(apply_actor(weights, np.eye(16), activation), axis=1),
        select_actions(run, np.arange(16)),
    )
    assert_close(decision.scores, probabilities)
    critic = activation(apply_linear(weights, "mlp_extractor.value_net.0", np.eye(16)))
    assert_close(decision.values, apply_linear(weights, "value_net", critic)[:, 0])
    assert decision.actions.tolist() == probabilities.argmax(axis=1).tolist()
    run.change(sample=True)
    assert np.bincount(select_actions(run, np.zeros(9_000, int)).actions) / 9_000 == pytest.approx(
        probabilities[0], abs=0.02
    )
    greedy = run.algorithm.policy().select_actions(np.arange(16), None, RNG(0), deterministic=True)
    assert greedy.actions.tolist() == decision.actions.tolist()


def test_gaussian_policy(tmp_path):
    weights, x = build_actor_critic(3, 1) | {"log_std": np.float32([-1])}, RNG(1).normal(size=(5_000, 3))

    def load_agent(low, high):
        spaces = {"observation_space": describe_box(3), "action_space": describe_box(1, low=low, high=high)}
        return rlgui.load_run(write_zip(tmp_path, weights, ACTOR_CRITIC, **spaces), "Pendulum-v1")

    run, means = load_agent("[-2.]", "[2.]"), apply_actor(weights, x, np.tanh)
    assert_close(select_actions(run, x).actions, means)
    run.change(sample=True)
    assert (select_actions(run, x).actions - means).std() == pytest.approx(np.exp(-1), rel=0.04)
    with pytest.raises(InputError, match=r"from \[-1.\] to \[1.\]"):
        load_agent("[-1.]", "[1.]")


class ImageEnv(SpotEnv):
    observation_space = gym.spaces.Box(0, 255, (36, 44, 3), np.uint8)


@pytest.mark.parametrize("normalize", [True, False])
def test_images_are_transposed_and_scaled(tmp_path, normalize):
    names = [f"q_net.features_extractor.{name}" for name in (*NATURE, "linear.0")]
    weights, x = (
        build_cnn(names, 3, 4) | build_mlp("q_net.q_net", 6, 2),
        RNG(1).integers(256, size=(3, 36, 44, 3)),
    )
    changes = {
        "observation_space": describe_box(3, 36, 44, dtype="uint8"),
        "policy_kwargs": {"normalize_images": normalize},
    }
    run = rlgui.load_run(write_zip(tmp_path, weights, **changes), ImageEnv)
    features = apply_cnn(weights, names, x.transpose(0, 3, 1, 2) / (255 if normalize else 1))
    assert select_actions(run, x).scores == pytest.approx(
        apply_linear(weights, "q_net.q_net.0", features), rel=1e-3
    )
    assert run.algorithm.policy().compute_saliency(x[0]).shape == (1, 36, 44)


def test_cleanrl_networks(tmp_path):
    path, weights, x = (
        tmp_path / "dqn.cleanrl_model",
        build_mlp("network", 4, 8, 6, 2),
        RNG(1).normal(size=(9, 4)),
    )
    path.write_bytes(serialize_state_dict(weights))
    hidden = apply_relu(apply_linear(weights, "network.2", apply_relu(apply_linear(weights, "network.0", x))))
    assert_close(
        select_actions(rlgui.load_run(path, "CartPole-v1"), x).scores,
        apply_linear(weights, "network.4", hidden),
    )
    with pytest.raises(InputError, match="does not fit the observations of Acrobot-v1"):
        rlgui.load_run(path, "Acrobot-v1")

    names = [f"network.{index}" for index in (0, 2, 4, 7)]
    weights, x = (
        build_cnn(names, 4, 98) | build_layer("network.9", 4, 6),
        RNG(1).integers(256, size=(2, 4, 84, 84)),
    )
    path.write_bytes(serialize_state_dict(weights))
    expected = apply_linear(weights, "network.9", apply_cnn(weights, names, x / 255))
    assert_close(select_actions(rlgui.load_run(path, "breakout"), x).scores, expected)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"module": "stable_baselines3.sac.policies"}, "sac.policies"),
        ({"use_sde": True}, "gSDE"),
        (
            {"policy_kwargs": {"features_extractor_class": "<class '__main__.Mine'>"}},
            "extractor, __main__.Mine",
        ),
        ({"policy_kwargs": {"activation_fn": "<class 'mine.ReLU'>"}}, "activation mine.ReLU"),
        ({"observation_space": {":type:": "<class 'gymnasium.spaces.dict.Dict'>"}}, "a Dict"),
        ({"observation_space": describe_box(8)}, r"observes Box\(\(8,\)"),
        ({"observation_space": describe_discrete(4)}, r"observes Discrete\(4\)"),
        ({"action_space": describe_discrete(3)}, r"actions are Discrete\(3\)"),
        ({"policy_class": 3}, "description cannot be read"),
        ({"weights": build_mlp("q_net.q_net", 4, 3)}, "3 outputs"),
        ({"weights": CART_POLE | build_layer("q_net.q_net.1", 9, 9)}, "it has 'q_net.q_net.1"),
        ({"weights": CART_POLE | {"q_net.q_net.2.bias": np.float32([0, np.nan])}}, "finite"),
        ({"weights": CART_POLE | {"q_net.q_net.2.bias": torch.zeros(1).expand(10**10)}}, "limit"),
        ({"weights": {"step": 3}}, "other than a network's weights"),
        ({"weights": b"no zip"}, "damaged"),
    ],
)
def test_unsupported_checkpoint_is_refused(tmp_path, changes, reason):
    with pytest.raises(InputError, match=reason):
        rlgui.load_run(write_zip(tmp_path, **changes), "CartPole-v1")


STATISTICS = {"mean": [1, -2, 0, 3], "var": [4, 0.25, 1e-4, 1], "clip_obs": 5, "epsilon": 0.01}
VEC_NORMALIZE = {"_last_original_obs": {":type:": "<class 'numpy.ndarray'>", ":serialized:": ""}}


def test_vec_normalize_statistics_are_required_applied_and_saved(tmp_path):
    weights, observations = build_actor_critic(4, 2), RNG(1).normal(size=(50, 4))
    path = write_zip(tmp_path, weights, ACTOR_CRITIC, **VEC_NORMALIZE)
    for world in "CartPole-v1", lambda: gym.make("CartPole-v1"):
        with pytest.raises(InputError, match=r"(?s)VecNormalize.*json.dump.*--normalization none"):
            rlgui.load_run(path, world)
    (tmp_path / "statistics.json").write_text(json.dumps(STATISTICS))
    run = rlgui.load_run(path, "CartPole-v1", normalization=tmp_path / "statistics.json")
    run.save(tmp_path / "run.safetensors")
    inputs = np.clip((observations - [1, -2, 0, 3]) / np.sqrt([4.01, 0.26, 0.0101, 1.01]), -5, 5)
    for agent in run, rlgui.load_run(tmp_path / "run.safetensors"):
        assert_close(
            select_actions(agent, observations).scores, softmax(apply_actor(weights, inputs, np.tanh), axis=1)
        )
    for agent in (
        rlgui.load_run(path, "CartPole-v1", normalization="none"),
        rlgui.load_run(path, lambda: gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))),
    ):
        assert_close(
            select_actions(agent, observations).scores,
            softmax(apply_actor(weights, observations, np.tanh), axis=1),
        )


class RawCartPole(CartPoleEnv):
    pass


class NormalizedCartPole(CartPoleEnv):
    """It declares the raw bounds, as hand-written normalization often does."""

    scale = np.float32([0.5, 0.5, 0.05, 0.5])

    def reset(self, **options):
        observation, info = super().reset(**options)
        return observation / self.scale, info

    def step(self, action):
        observation, *outcome = super().step(action)
        return observation / self.scale, *outcome


def test_vec_normalize_agent_is_refused_with_raw_observations(tmp_path):
    path = write_zip(tmp_path, build_actor_critic(4, 2), ACTOR_CRITIC, **VEC_NORMALIZE)
    for world in RawCartPole, lambda: gym.wrappers.TransformObservation(CartPoleEnv(), np.copy, None):
        with pytest.raises(InputError, match=r"observation\[2\] stays within its bounds \[-0.419, 0.419\]"):
            rlgui.load_run(path, world)
    assert rlgui.load_run(path, RawCartPole, normalization="none").steps == 0
    assert rlgui.load_run(path, NormalizedCartPole).steps == 0


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (json.dumps(STATISTICS | {"mean": [0]}).encode(), r"shape \(4,\), got \(1,\)"),
        (json.dumps(STATISTICS | {"var": [-1] * 4}).encode(), "positive"),
        (json.dumps(STATISTICS | {"var": "high"}).encode(), "arrays of numbers"),
        (b"{}", "mean is missing"),
        (pickle.dumps(STATISTICS), "pickle is never loaded"),
    ],
)
def test_invalid_statistics_are_refused(tmp_path, content, reason):
    (tmp_path / "statistics").write_bytes(content)
    with pytest.raises(InputError, match=reason):
        rlgui.load_run(write_zip(tmp_path), "CartPole-v1", normalization=tmp_path / "statistics")


def test_masked_actions_are_neither_taken_nor_valued(tmp_path):
    observations, masks = np.ones((3_000, 4)), np.tile([False, True, True], (3_000, 1))
    world = type("ThreeActions", (CartPoleEnv,), {"step": lambda self, _: CartPoleEnv.step(self, 0)})()
    world.action_space = gym.spaces.Discrete(3)
    weights = {"q_net.q_net.0.weight": np.zeros((3, 4), "f"), "q_net.q_net.0.bias": np.float32([9, 1, 2])}
    run = rlgui.load_run(write_zip(tmp_path, weights, action_space=describe_discrete(3)), world)
    decision = run.algorithm.policy().select_actions(observations[:1], masks[:1], RNG(0))
    np.testing.assert_equal(tuple(decision), ([2], [[np.nan, 1, 2]], [2]))

    weights = build_actor_critic(4, 3)
    run = rlgui.load_run(write_zip(tmp_path, weights, ACTOR_CRITIC, action_space=describe_discrete(3)), world)
    run.change(sample=True)
    decision = run.algorithm.policy().select_actions(observations, masks, RNG(0))
    expected = softmax(apply_actor(weights, observations[:1], np.tanh)[0, 1:])
    assert_close(decision.scores[0], [np.nan, *expected])
    assert decision.actions.min() == 1
    assert np.bincount(decision.actions)[1:] / 3_000 == pytest.approx(expected, abs=0.04)


def test_world_is_required(tmp_path):
    with pytest.raises(InputError, match="--world"):
        rlgui.load_run(write_zip(tmp_path))


def test_pickles_are_not_executed(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    payload = {":serialized:": base64.b64encode(pickle.dumps(Payload())).decode()}
    rlgui.load_run(write_zip(tmp_path, policy_kwargs=payload, lr_schedule=payload), "CartPole-v1")
    with pytest.raises(InputError, match="never opened"):
        rlgui.load_run(write_zip(tmp_path, CART_POLE | {"payload": Payload()}), "CartPole-v1")
    assert not (tmp_path / "executed").exists()


def test_oversized_outer_or_inner_archive_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(state_dict_module, "MAX_BYTES", 100_000)
    with zipfile.ZipFile(inner := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data/0", bytes(200_000))
    for content in (bytes(200_000), inner.getvalue()):
        path = write_zip(tmp_path, content)
        assert path.stat().st_size < 2_000
        with pytest.raises(InputError, match="unpacks to more than"):
            rlgui.load_run(path, "CartPole-v1")


@given(st.floats(0, 0.999), st.integers(1, 255))
def test_corrupt_byte_is_refused_or_harmless(tmp_path_factory, position, flip):
    path, x = write_zip(tmp_path_factory.mktemp("damaged")), np.ones((1, 4))
    expected, content = (
        select_actions(rlgui.load_run(path, "CartPole-v1"), x).scores,
        bytearray(path.read_bytes()),
    )
    content[int(position * len(content))] ^= flip
    path.write_bytes(content)
    try:
        assert_close(select_actions(rlgui.load_run(path, "CartPole-v1"), x).scores, expected)
    except InputError as error:
        assert str(path) in str(error)


def test_load_run_reads_format_1_cnn_agent():
    run = rlgui.load_run(Path(__file__).with_name("format1-cnn.safetensors"), ImageEnv)
    names = [f"q_net.features_extractor.{name}" for name in (*NATURE, "linear.0")]
    weights, images = (
        build_cnn(names, 3, 4) | build_mlp("q_net.q_net", 6, 2),
        RNG(1).integers(256, size=(3, 36, 44, 3)),
    )
    features = apply_cnn(weights, names, images.transpose(0, 3, 1, 2) / 255)
    assert_close(select_actions(run, images).scores, apply_linear(weights, "q_net.q_net.0", features))
