from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

import rlgui
from rlgui.algorithms.policy import Decision, Policy
from rlgui.errors import RunError
from rlgui.runs.evaluation import evaluate
from rlgui.worlds.atari.world import resolve_atari_id
from rlgui.worlds.batch import BatchOptions


class AlwaysLeft(Policy):
    def decide(self, observations, rng):
        return Decision(np.full(len(observations), 3))


def open_vector_env(world, count=1, **options):
    return closing(rlgui.load_world(world).make_batch(count, 0, BatchOptions(**options)))


def test_frame_skip_and_frame_stack():
    with open_vector_env("pong") as vector_env:
        first = vector_env.status["frame_number"][0]
        for _ in range(100):
            before = vector_env.observations
            vector_env.step(np.zeros(1, int))
        assert vector_env.status["frame_number"][0] - first == 400
        assert np.array_equal(vector_env.observations[:, :3], before[:, 1:])


def test_episode_return_is_unclipped_over_all_lives():
    rng, raw_rewards, clipped_rewards, termination_count = np.random.default_rng(0), [], [], 0
    with open_vector_env("space_invaders") as vector_env:
        while True:
            result = vector_env.step(rng.integers(6, size=1))
            raw_rewards.append(vector_env.status["reward"][0])
            clipped_rewards.append(result.rewards[0])
            termination_count += result.terminated[0]
            if result.finished[0]:
                break
    assert termination_count == 3  # one for each life
    assert set(clipped_rewards) == {0, 1}
    assert result.scores[0] == sum(raw_rewards) >= 5 * sum(clipped_rewards)
    assert not result.observations[0, :3].any()


def test_truncation_returns_final_frame():
    with open_vector_env(replace(rlgui.load_world("pong"), step_limit=40)) as vector_env:
        results = [vector_env.step(np.zeros(1, int)) for _ in range(45)]
    (final_result,) = [result for result in results if result.finished[0]]
    assert final_result.truncated[0] and not final_result.terminated[0]
    assert final_result.arrivals[0].any(axis=(1, 2)).all()
    assert not np.array_equal(final_result.arrivals[0, -1], final_result.observations[0, -1])


@pytest.mark.parametrize("cpu_count", [1, 3])
def test_pipelined_groups_match_single_vector_env(cpu_count, monkeypatch):
    world = replace(rlgui.load_world("breakout"), step_limit=25)
    action_sequence = np.random.default_rng(0).integers(4, size=(30, 5))
    with open_vector_env(world, 5) as vector_env:
        expected = [vector_env.step(actions) for actions in action_sequence]
    monkeypatch.setattr("rlgui.worlds.atari.world._MIN_GROUP_SIZE", 2)
    monkeypatch.setattr("rlgui.worlds.atari.world.get_cpu_count", lambda: cpu_count)
    first, second = world.make_pipelined_batches(5, 0, BatchOptions(frame_stack=False))
    with closing(first), closing(second):
        for actions, reference in zip(action_sequence, expected, strict=True):
            second.step_async(actions[2:])
            first.step_async(actions[:2])
            for group, env_slice in ((second, slice(2, 5)), (first, slice(2))):
                result = group.step_wait()
                assert np.array_equal(result.observations, reference.observations[env_slice, -1:])
                assert np.array_equal(result.arrivals, reference.arrivals[env_slice, -1:])
                assert np.array_equal(result.scores, reference.scores[env_slice])
    assert any(reference.truncated.any() for reference in expected)


def test_evaluation_presses_fire():
    result = evaluate(rlgui.load_world("breakout"), AlwaysLeft(), 2, 0)
    assert (result.episodes, result.cut_off) == (2, 0)
    assert "FIRE" in result.rules and "no sticky" in result.rules


def test_render_matches_observations():
    rng = np.random.default_rng(0)
    with open_vector_env("ALE/Breakout-v5", render=True, evaluation=True, frame_size=160) as vector_env:
        for _ in range(300):
            vector_env.step(rng.integers(4, size=1))
            # The paddle's position, from its rows in each image.
            rgb, gray = (
                vector_env.render()[191, 8:152].any(axis=1),
                vector_env.observations[0, -1, 145, 8:152] > 40,
            )
            assert (rgb & gray).sum() >= 8
    assert "sticky actions (0.25)" in rlgui.load_world("ALE/Breakout-v5").training_protocol


def test_invalid_action_and_dead_worker_raise_errors():
    before = set(psutil.Process().children())
    with open_vector_env("breakout") as vector_env:
        with pytest.raises(rlgui.InputError, match="0 to 3"):
            vector_env.step(np.array([4]))
        (worker,) = set(psutil.Process().children()) - before
        worker.kill()
        with pytest.raises(RunError, match="emulator stopped"):
            vector_env.step(np.array([0]))
    assert set(psutil.Process().children()) <= before


def test_sticky_actions_do_not_block_initial_fire():
    with open_vector_env("ALE/Breakout-v5", 12) as vector_env:
        has_lost_life = np.any([vector_env.step(np.zeros(12, int)).terminated for _ in range(60)], axis=0)
    assert has_lost_life.all()


def test_deterministic_agent_plays_distinct_evaluation_games():
    with open_vector_env("breakout", 12, evaluation=True) as vector_env:
        results = [vector_env.step(np.zeros(12, int)) for _ in range(40)]
    games = np.stack([result.observations[:, -1] for result in results], axis=1)
    assert len({game.tobytes() for game in games}) == 12
    assert "8 random actions at the start of each life" in rlgui.load_world("breakout").evaluation_protocol


def test_manual_actions_are_not_randomized():
    with open_vector_env("breakout", evaluation=True) as manual, open_vector_env("breakout") as plain:
        for _ in range(10):
            expected = plain.step(np.array([2])).observations
            assert np.array_equal(manual.step_manually(np.array([2])).observations, expected)


def test_module_prefix_is_ignored():
    assert (
        resolve_atari_id("ale_py:ALE/Breakout-v5").to_record()
        == rlgui.load_world("ALE/Breakout-v5").to_record()
    )
    assert resolve_atari_id("ale_py:PongNoFrameskip-v4").name == "pong"


@pytest.mark.parametrize("name", ["Pong-v0", "Pong-v4", "ale_py:Pong-v4", "PongDeterministic-v4"])
def test_unsupported_protocol_error_lists_alternatives(name):
    with pytest.raises(rlgui.InputError, match=r"Use pong .* or ALE/Pong-v5"):
        resolve_atari_id(name)
