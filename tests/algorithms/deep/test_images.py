import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import rlgui
from rlgui.algorithms.deep.common.preprocessing import VectorPreprocessor, find_image_layout
from rlgui.algorithms.deep.dqn_settings import DQNSettings
from tests.diagnostic_environments import SpotEnv

PIXELS = np.random.default_rng(0).integers(256, size=(2, 36, 40, 6), dtype=np.uint8)
CHANNEL_FIRST = PIXELS.transpose(0, 3, 1, 2)


def create_channel_first_env():
    space = Box(0, 1, (3, 38, 41), np.float32)
    return gym.wrappers.TransformObservation(
        SpotEnv(), lambda x: np.float32(x.transpose(2, 0, 1) / 255), space
    )


@pytest.mark.parametrize(
    ("observations", "low", "high", "expected"),
    [
        (PIXELS, 0, 255, PIXELS),
        (PIXELS[..., 0], 0, 255, PIXELS[..., :1]),
        (CHANNEL_FIRST, 0, 255, PIXELS),
        (CHANNEL_FIRST[..., None], 0, 255, PIXELS),
        (CHANNEL_FIRST.reshape(2, 2, 3, 36, 40), 0, 255, PIXELS),
        (PIXELS.reshape(2, 36, 40, 2, 3).transpose(0, 3, 1, 2, 4), 0, 255, PIXELS),
        (np.float32(PIXELS / 255), 0, 1, PIXELS),
        (CHANNEL_FIRST / 127.5 - 1, -1, 1, PIXELS),
    ],
)
def test_layouts_convert_to_equal_bytes(observations, low, high, expected):
    layout = find_image_layout(Box(low, high, observations.shape[1:], observations.dtype), True)
    np.testing.assert_array_equal(layout.convert_to_bytes(observations), expected, strict=True)


@pytest.mark.parametrize("space", [Box(0, 1, (100,)), Box(0, 1, (7, 7, 3)), Box(-np.inf, np.inf, (50, 50))])
def test_other_boxes_are_not_images(space):
    assert find_image_layout(space, True) is None


@pytest.mark.parametrize("preset", ["default", "classic"])
@pytest.mark.parametrize("algorithm", ["dqn", "reinforce", "actor-critic", "a2c"])
def test_presets_use_convolutions_and_bytes(algorithm, preset):
    instance = rlgui.Run(create_channel_first_env, algorithm, preset=preset, device="cpu").algorithm
    assert isinstance(instance.network.feature_extractor[0], torch.nn.Conv2d)
    assert instance.preprocessor.frame_bytes == 3 * 36 * 40


def test_dqn_learns_from_channel_first_floats():
    settings = {
        "environments": 8,
        "train_every": 8,
        "batch_size": 16,
        "ema_horizon": 0,
        "learning_rate": 5e-4,
    }
    run = rlgui.train(create_channel_first_env, "dqn", steps=800, epsilon=1, **settings)
    assert run.evaluate(30).mean_return == 1


def test_file_without_detect_images_keeps_its_dense_network(tmp_path, monkeypatch):
    run = rlgui.Run(create_channel_first_env, "dqn", detect_images=False, hidden_units=4)
    with monkeypatch.context() as patch:
        patch.setattr(
            DQNSettings, "to_dict", lambda self: self.model_dump(mode="json", exclude={"detect_images"})
        )
        run.save(tmp_path / "run.safetensors")
    opened = rlgui.load_run(tmp_path / "run.safetensors", create_channel_first_env)
    assert isinstance(opened.algorithm.preprocessor, VectorPreprocessor)
