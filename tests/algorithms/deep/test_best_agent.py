import numpy as np
import pytest
import torch

import rlgui
from rlgui.algorithms.deep.common import best_model_selection

SETTINGS = {"environments": 4, "hidden_units": 8, "learning_rate": 0, "rollout_steps": 1, "device": "cpu"}


def create_world(left_reward=0, right_reward=1, length=1):
    """The reward follows the last of `length` steps."""
    table = {i: {"left": [(1, i + 1, 0)], "right": [(1, i + 1, 0)]} for i in range(length - 1)}
    table[length - 1] = {"left": [(1, "end", left_reward)], "right": [(1, "end", right_reward)]}
    return rlgui.MDP.from_dict(table, name=f"{left_reward} or {right_reward}")


def train_with_action(run, action, steps):
    """The learning rate is 0, so the agent keeps taking `action`."""
    with torch.no_grad():
        run.algorithm.network.actor.bias.copy_(100 * torch.eye(2)[action])
    return run.train(steps)


def get_result(run):
    return run.evaluate(4).mean_return, run.algorithm.get_best_step()


@pytest.mark.parametrize(("early_action", "final_action", "expected_step"), [(0, 1, 60), (1, 0, 40)])
def test_better_of_checkpoint_and_final_weights_is_selected(
    early_action, final_action, expected_step, tmp_path
):
    run = rlgui.Run(create_world(), "a2c", evaluate_every=40, **SETTINGS)
    train_with_action(train_with_action(run, early_action, 48), final_action, 12)
    state = run.algorithm.state()
    assert get_result(run) == (1, expected_step)
    np.testing.assert_equal(run.algorithm.state(), state)
    for write in (run.save, run.export):
        write(tmp_path / "run.safetensors")
        assert get_result(rlgui.load_run(tmp_path / "run.safetensors")) == (1, expected_step)


def test_overestimated_checkpoint_loses_to_better_weights():
    run = train_with_action(rlgui.Run(create_world(), "a2c", evaluate_every=40, **SETTINGS), 0, 48)
    run.algorithm.restore(run.algorithm.state() | {"best_score": np.array(1000.0)})
    assert get_result(train_with_action(run, 1, 100)) == (1, 148)


def test_short_resumes_keep_best_model(tmp_path):
    run = rlgui.Run(create_world(length=20), "a2c", evaluate_every=10_000, **SETTINGS)
    for action in (0, 1, 0, 0):
        # The first step ends the evaluation of the resumed weights.
        train_with_action(run.train(4), action, 4).save(tmp_path / "run.safetensors")
        run = rlgui.load_run(tmp_path / "run.safetensors", device="cpu")
    assert get_result(run) == (1, 16)


def test_selection_is_lazy_and_cached(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(
        best_model_selection, "evaluate_policy", lambda *arguments: calls.append(arguments) or np.zeros(2)
    )
    run = rlgui.Run(create_world(), "a2c", evaluate_every=40, **SETTINGS)
    train_with_action(train_with_action(run, 0, 48), 1, 12).save(tmp_path / "run.safetensors")
    assert calls == []
    assert get_result(run) == get_result(run) == (1, 60)
    assert len(calls) == 2


def test_best_score_from_another_world_is_discarded(tmp_path):
    run = rlgui.Run(create_world(0, 5), "a2c", evaluate_every=40, **SETTINGS)
    train_with_action(run, 1, 48).save(tmp_path / "run.safetensors")
    run = rlgui.load_run(tmp_path / "run.safetensors", create_world(1, -1), device="cpu")
    run.train(4)  # the first update scales the logits down
    train_with_action(train_with_action(run, 0, 36), 1, 8)
    assert get_result(run) == (1, 80)


def test_checkpoint_from_another_discount_is_discarded():
    run = train_with_action(rlgui.Run(create_world(), "a2c", evaluate_every=40, **SETTINGS), 1, 48)
    run.change(discount=0.1)
    assert get_result(train_with_action(run.train(4), 0, 36)) == (0, 80)
