import gc
from weakref import WeakSet

import pytest
import torch

import rlgui
from rlgui.algorithms.deep import devices
from rlgui.algorithms.deep.acceleration import process_settings


@pytest.fixture
def failing_devices(monkeypatch):
    """A mock of CUDA, where the devices in the returned set have no kernels."""
    failing, create_ones = set(), torch.ones

    def create_mock_ones(*shape, device):
        if device in failing:
            raise RuntimeError("CUDA error: no kernel image is available\nMore detail")
        return create_ones(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", create_mock_ones)
    monkeypatch.setattr(devices, "_skipped_devices", {})
    return failing


def test_auto_falls_back_to_cpu_with_one_warning(failing_devices, caplog):
    assert devices.select_device("auto") == "cuda"
    failing_devices.add("cuda")
    assert [devices.select_device("auto") for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("no kernel image") == 1
    assert "no kernel image" in devices.describe_device("cpu", torch.float32)


def test_explicit_device_is_probed(failing_devices):
    failing_devices.add("cuda:1")
    assert devices.select_device("cuda:0") == "cuda:0"
    assert devices.select_device(torch.device("cpu")) == "cpu"
    with pytest.raises(rlgui.InputError, match=r"cuda:1 cannot run.*no kernel image is available\. Use cpu"):
        devices.select_device("cuda:1")


@pytest.mark.parametrize(
    ("value", "expected"), [("4,2", 4), (" 3 ", 3), ("99", 8), ("", 8), ("0", 8), ("-1", 8), ("many", 8)]
)
def test_thread_count_follows_omp_num_threads(value, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    monkeypatch.setattr(process_settings, "get_cpu_count", lambda: 8)
    assert process_settings.select_thread_count("cpu", has_images=True, shares_cpus=False) == expected


def test_torch_settings_are_restored_after_last_user(monkeypatch):
    gc.collect()  # or an earlier test's run could restore its settings in the middle of this one
    thread_counts = [5]
    monkeypatch.setattr(process_settings, "_leases", WeakSet())
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", thread_counts.append)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    run = rlgui.Run("CartPole-v1", "a2c", device="cpu").train(32)
    policy = run.algorithm.policy()
    run.close()
    assert (thread_counts[-1], torch.backends.cudnn.deterministic) == (1, True)
    del policy
    assert (thread_counts[-1], torch.backends.cudnn.deterministic) == (5, False)
