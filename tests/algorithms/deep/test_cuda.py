"""Tests that need CUDA. Where it is available, the other tests use it too, since `auto` selects it."""

import numpy as np
import pytest
import torch

import rlgui
from rlgui.algorithms.deep.acceleration.flat_parameters import get_flat_weights
from rlgui.errors import RunError
from tests.diagnostic_environments import CounterEnv, SpotEnv

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

# A target period that does not divide a vector step's four updates makes graphs of several lengths.
SETTINGS = {"environments": 8, "train_every": 2, "batch_size": 16, "learning_starts": 64, "target_period": 7}
SETTINGS |= {"replay_size": 500, "device": "cuda"}


@pytest.mark.parametrize(
    ("world", "settings"),
    [
        (CounterEnv, {}),
        (CounterEnv, {"preset": "classic", "optimizer": "sgd", "target_network": False, "replay": False}),
        (CounterEnv, {"preset": "classic", "optimizer": "sgd", "learning_rate": "0.1 to 0 over 400"}),
        ("student", {}),
        (SpotEnv, {"double": True}),
        ("breakout", {}),
        ("breakout", {"preset": "classic"}),
    ],
)
def test_captured_update_equals_eager_update(world, settings, monkeypatch):
    def train_weights(steps):
        with rlgui.train(world, "dqn", steps=steps, **SETTINGS | settings) as run:
            return get_flat_weights(run.algorithm.network).cpu()

    captured = train_weights(400)
    monkeypatch.setattr("rlgui.algorithms.deep.acceleration.cuda_graph._WARMUP_CALLS", 10**9)
    assert torch.equal(captured, train_weights(400))
    assert not torch.equal(captured, train_weights(392))


def test_captured_update_follows_learning_rate():
    run = rlgui.train(CounterEnv, "dqn", steps=400, **SETTINGS)
    before = get_flat_weights(run.algorithm.network).clone()
    run.change(learning_rate=0)
    assert torch.equal(get_flat_weights(run.train(80).algorithm.network), before)


def test_cuda_checkpoint_resumes_on_cpu(tmp_path, monkeypatch):
    run = rlgui.train(SpotEnv, "dqn", steps=1_200, epsilon=1, ema_horizon=0, **SETTINGS)
    run.save(tmp_path / "spot.safetensors")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loaded = rlgui.load_run(tmp_path / "spot.safetensors", world=SpotEnv)
    assert loaded.task.device == "cpu"
    assert loaded.evaluate(40).mean_return == 1
    assert loaded.train(200).algorithm.update_count > run.algorithm.update_count


def test_out_of_gpu_memory_suggests_smaller_settings():
    run = rlgui.Run(SpotEnv, "dqn", **SETTINGS | {"batch_size": 16_384, "convolutions": "wide"})
    untrained = run.algorithm.get_inference_state()
    torch.cuda.empty_cache()
    memory_limit = torch.cuda.memory_reserved() + 100 * 2**20
    torch.cuda.set_per_process_memory_fraction(memory_limit / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(RunError, match=r"out of memory.*batch_size=8192"):
            run.train(400)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    state = run.algorithm.get_inference_state()
    assert all(np.array_equal(state[name], untrained[name]) for name in state if name.startswith("best."))
