import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import rlgui
from rlgui.algorithms.deep.acceleration import patch_deduplication
from rlgui.algorithms.deep.acceleration.flat_parameters import get_flat_weights
from rlgui.algorithms.deep.acceleration.image_layers import MixedPrecisionConv2d
from rlgui.algorithms.deep.acceleration.patch_deduplication import DeduplicatedFeatureMap
from rlgui.algorithms.deep.acceleration.patch_hashing import index_unique_keys
from rlgui.algorithms.deep.acceleration.process_settings import acquire_torch_settings
from rlgui.algorithms.deep.common.networks import FeatureExtractor, build_feature_extractor
from rlgui.algorithms.deep.common.preprocessing import ImagePreprocessor
from rlgui.algorithms.deep.common.settings import NetworkSettings
from tests.diagnostic_environments import SpotEnv


@pytest.fixture(autouse=True)
def use_one_thread():
    return acquire_torch_settings(1)


def create_sprite_images(count, shape, seed=0):
    """Return images of one striped background, each with two random bytes."""
    rng = np.random.default_rng(seed)
    images = np.tile(np.arange(np.prod(shape)).reshape(shape) // 500 % 3 * 80, (count, 1, 1, 1))
    for image in images:
        image.flat[rng.integers(image.size, size=2)] = rng.integers(256, size=2)
    return images.astype(np.uint8)


def compute_with_gradients(outputs, inputs):
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
    return outputs, *torch.autograd.grad((outputs * weights).sum(), inputs)


@given(st.integers(0, 99), st.integers(1, 32), st.integers(1, 40), st.booleans(), st.floats(0, 1))
def test_key_indices_match_dictionary(seed, count, area, by_position, max_fraction):
    # Words that differ only in their highest or lowest bits are the likeliest to be confused.
    words = np.random.default_rng(seed).choice([0, 1, -1, 1 << 62, 1 << 32], (count, area + 3))
    offsets, index_by_key = (0, 1, 2, 3), {}
    expected = [
        [
            index_by_key.setdefault(
                (*row[position : position + 4], position * by_position), len(index_by_key)
            )
            for position in range(area)
        ]
        for row in words.tolist()
    ]
    indices, keys, positions = index_unique_keys(words, np.arange(area), offsets, by_position, max_fraction)
    if len(index_by_key) > max_fraction * (count * area):
        assert len(keys) == len(positions) == 0
        return
    assert indices.tolist() == expected
    padding = [(0,) * 5] * (len(keys) - len(index_by_key))
    assert list(map(tuple, np.column_stack([keys, positions]).tolist())) == [*index_by_key, *padding]


@pytest.mark.parametrize(
    ("distinct_rows", "expected"), [(slice(0, 20), 0), (slice(80, 100), 32), (slice(40, 100), 0)]
)
def test_indexing_aborts_when_too_many_keys_are_unique(distinct_rows, expected):
    words = np.zeros((100, 4), np.int64)
    words[distinct_rows, 0] = np.arange(100)[distinct_rows]
    assert len(index_unique_keys(words, np.arange(1), (0, 1, 2, 3), False, 0.5)[1]) == expected


@given(st.integers(0, 99), st.integers(7, 11), st.integers(7, 11), st.integers(2, 3), st.integers(1, 2))
def test_deduplicated_convolution_matches_torch(seed, rows, columns, size, stride):
    torch.manual_seed(seed)
    rng, patches = np.random.default_rng(seed), torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    # The fraction of nonzero indices decides which layer is the first to find too many distinct windows.
    indices = rng.integers(4, size=(5, rows, columns)) * (rng.random((5, rows, columns)) < (seed / 99) ** 3)
    first, second = MixedPrecisionConv2d(3, 5, size, stride).double(), MixedPrecisionConv2d(5, 2, 2).double()
    inputs = (patches, *first.parameters(), *second.parameters())
    actual = FeatureExtractor(first, nn.ReLU(inplace=True), second, nn.Identity())(
        DeduplicatedFeatureMap(patches, indices)
    )
    hidden = functional.conv2d(patches[indices].permute(0, 3, 1, 2), first.weight, first.bias, stride).relu()
    expected = functional.conv2d(hidden, second.weight, second.bias)
    torch.testing.assert_close(
        compute_with_gradients(actual, inputs), compute_with_gradients(expected, inputs)
    )


@pytest.mark.parametrize("convolutions", ["slim", "nature", "residual"])
@pytest.mark.parametrize("is_calibrated", [False, True])
@pytest.mark.parametrize(("channels", "stack"), [(1, 4), (3, 1)])
def test_feature_extractor_matches_dense_input(convolutions, is_calibrated, channels, stack):
    torch.manual_seed(0)
    preprocessor = ImagePreprocessor(44, 50, channels, stack, "cpu")
    preprocessor.is_calibrated, preprocessor.dtype = is_calibrated, torch.float64
    stacks = preprocessor.pack(create_sprite_images(40, (4, 44, 50) if stack > 1 else (44, 50, 3)))
    if is_calibrated:  # on another background, so that equal bytes at different positions are no longer equal
        preprocessor.calibrate(torch.randint_like(stacks[:1], 256))
    feature_extractor = build_feature_extractor(
        preprocessor, NetworkSettings(convolutions=convolutions, hidden_layers=1)
    )
    features, images = preprocessor.compute_features(stacks), preprocessor.compute_dense_features(stacks)
    assert torch.equal(features.to_dense(), images)
    assert isinstance(features[8:].apply_layer(feature_extractor[0]), DeduplicatedFeatureMap)
    actual, expected = (
        compute_with_gradients(feature_extractor(x[8:]), list(feature_extractor.parameters()))
        for x in (features, images)
    )
    torch.testing.assert_close(actual, expected)


def test_bfloat16_gradient_sums_all_positions():
    patches = torch.ones(3, 32, dtype=torch.bfloat16, requires_grad=True)
    indices = np.full((64, 8, 8), 2)
    DeduplicatedFeatureMap(patches, indices).to_dense().sum().backward()
    assert patches.grad.unique(dim=1).ravel().tolist() == [0, 0, 4_096]  # one by one, the sum stops at 256


def test_unsuitable_batches_stay_dense(monkeypatch):
    preprocessor = ImagePreprocessor(84, 84, 1, 4, "cpu")
    blank = preprocessor.pack(np.zeros((32, 4, 84, 84), np.uint8))
    preprocessor.is_calibrated = False
    assert len(preprocessor.compute_features(blank).patches) == 16  # one, and padding
    for stacks in (torch.randint_like(blank, 256), blank[:6]):
        assert torch.equal(preprocessor.compute_features(stacks), preprocessor.compute_dense_features(stacks))
    many_channels = ImagePreprocessor(4, 4, 512, 1, "cpu")
    assert (
        many_channels.compute_features(many_channels.pack(np.ones((32, 4, 4, 512), np.uint8))).sum()
        == 32 * 16 * 512
    )
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    assert torch.equal(preprocessor.compute_features(blank), preprocessor.compute_dense_features(blank))


def test_distinct_windows_are_not_extracted():
    indices = np.random.default_rng(0).integers(30, size=(32, 9, 9))
    assert DeduplicatedFeatureMap(torch.zeros(30, 1), indices).extract_windows(3, 1) is None


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dqn", {"double": True, "learning_starts": 64, "batch_size": 32, "train_every": 16}),
        ("actor-critic", {"rollout_steps": 2}),
    ],
)
def test_deduplication_does_not_change_training(algorithm, settings, monkeypatch):
    def train_weight_change(*step_counts):
        defaults = {"environments": 32, "optimizer": "sgd", "learning_rate": 0.01, "standardise": True}
        run = rlgui.Run(SpotEnv, algorithm, device="cpu", **defaults | settings)
        weights = get_flat_weights(run.algorithm.network)
        first = weights.clone()
        for steps in step_counts:
            run.train(steps)
        return weights - first

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(
        "rlgui.algorithms.deep.common.preprocessing.get_image_dtype", lambda device: torch.float32
    )
    results, windows = [], DeduplicatedFeatureMap.extract_windows
    monkeypatch.setattr(
        DeduplicatedFeatureMap,
        "extract_windows",
        lambda *arguments: results.append(windows(*arguments)) or results[-1],
    )
    actual = train_weight_change(192)
    assert any(results)
    assert torch.equal(actual, train_weight_change(32, 96, 64))
    monkeypatch.setattr(patch_deduplication, "_MIN_BATCH_SIZE", 10**6)
    assert (actual - train_weight_change(192)).norm() < 1e-3 * actual.norm()
