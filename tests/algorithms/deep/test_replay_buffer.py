import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui.algorithms.deep.common.preprocessing import ImagePreprocessor, build_preprocessor
from rlgui.algorithms.deep.common.replay_buffer import ReplayBuffer, check_replay_buffer_memory
from rlgui.worlds.batch import BatchOptions, VectorStepResult
from tests.diagnostic_environments import CounterEnv

DISCOUNT = 0.5


class ScriptedReplay:
    """Adds scripted transitions with numbered frames, and records the expected samples in lists."""

    def __init__(self, environments, size):
        self.frame_count = 0
        self.stacks = [self.create_stack() for _ in range(environments)]
        self.steps = [[] for _ in range(environments)]
        self.replay_buffer = ReplayBuffer(
            size, ImagePreprocessor(4, 4, 1, 4, "cpu"), self.to_images(self.stacks)
        )

    def create_stack(self, after=(0, 0, 0, 0)):
        self.frame_count += 1
        return (*after[1:], self.frame_count)

    @staticmethod
    def to_images(stacks):
        return np.array(stacks, np.uint8)[:, :, None, None].repeat(4, axis=2).repeat(4, axis=3)

    def add_step(self, endings):
        next_stacks = [self.create_stack(stack) for stack in self.stacks]
        rewards = np.array([float(next_stack[-1]) for next_stack in next_stacks])
        for index, ending in enumerate(endings):
            self.steps[index].append((self.stacks[index], rewards[index], ending, next_stacks[index]))
            self.stacks[index] = self.create_stack() if ending in ("end", "limit") else next_stacks[index]
        kind = np.array(endings)
        terminated, truncated, is_done = (
            np.isin(kind, ["end", "life"]),
            kind == "limit",
            np.isin(kind, ["end", "limit"]),
        )
        result = VectorStepResult(
            self.to_images(self.stacks),
            self.to_images(next_stacks),
            rewards,
            terminated,
            truncated,
            is_done,
            rewards,
        )
        self.replay_buffer.add(rewards.astype(int), result)

    def get_expected_samples(self, n):
        expected = {}
        for steps in self.steps:
            for first, (stack, action, _, _) in enumerate(steps):
                total, weight = 0.0, 1.0
                for _, reward, ending, next_stack in steps[first : first + n]:  # noqa: B007
                    total, weight = total + weight * reward, weight * DISCOUNT
                    if ending:
                        break
                is_done = ending in ("end", "life")
                expected[stack] = (action, total, 0.0 if is_done else weight, None if is_done else next_stack)
        return expected

    def read_stacks(self, slots):
        return [
            tuple(stack)
            for stack in self.replay_buffer.get_stacks(torch.from_numpy(slots))[:, :, 0, 0].tolist()
        ]


endings = st.sampled_from(["", "", "", "life", "end", "limit"])


@given(st.lists(st.tuples(endings, endings), min_size=1, max_size=50), st.integers(1, 24), st.integers(1, 6))
def test_samples_match_added_transitions_after_wraparound(script, size, n):
    scripted = ScriptedReplay(2, size)
    for step_endings in script:
        scripted.add_step(step_endings)
    expected = scripted.get_expected_samples(n)
    for sample in (
        scripted.replay_buffer.sample(200, n, DISCOUNT, np.random.default_rng(0)),
        scripted.replay_buffer.get_newest(4, n, DISCOUNT),
    ):
        next_stacks = scripted.read_stacks(sample.next_slots)
        for row, stack in enumerate(scripted.read_stacks(sample.slots)):
            weight = sample.discounts[row]
            assert expected[stack] == (
                sample.actions[row],
                sample.rewards[row],
                weight,
                next_stacks[row] if weight else None,
            )
    current_stacks = scripted.replay_buffer.get_stacks(
        torch.from_numpy(scripted.replay_buffer.get_current_slots())
    )
    assert [tuple(stack) for stack in current_stacks[:, :, 0, 0].tolist()] == scripted.stacks


def test_full_buffer_samples_newest_transitions_uniformly():
    scripted = ScriptedReplay(1, 10)
    for _ in range(35):
        scripted.add_step([""])
    actions = scripted.replay_buffer.sample(20_000, 1, DISCOUNT, np.random.default_rng(0)).actions
    unique_actions, counts = np.unique(actions, return_counts=True)
    assert set(range(27, 37)) <= set(unique_actions) <= set(range(25, 37))
    assert counts.min() > 0.9 * counts.mean()


def test_no_transition_crosses_reset():
    world = rlgui.load_world(CounterEnv)
    vector_env = world.make_batch(3, 0, BatchOptions())
    replay_buffer = ReplayBuffer(100, build_preprocessor(world, 84, "cpu"), vector_env.observations)
    for _ in range(20):
        replay_buffer.add(np.zeros(3, int), vector_env.step(np.zeros(3, int)))
    sample = replay_buffer.sample(500, 1, 1.0, np.random.default_rng(0))
    observations, next_observations = (
        replay_buffer.get_stacks(torch.from_numpy(s)).flatten().numpy()
        for s in (sample.slots, sample.next_slots)
    )
    assert set(observations) == {0, 1, 2}
    assert np.array_equal(sample.discounts == 0, observations == 2)
    assert np.array_equal(next_observations[observations < 2], observations[observations < 2] + 1)


def test_continuous_actions_keep_shape_and_dtype():
    world = rlgui.load_world(CounterEnv)
    vector_env, actions = world.make_batch(1, 0, BatchOptions()), np.float32([[0.25, -1.5]])
    preprocessor = build_preprocessor(world, 84, "cpu")
    replay_buffer = ReplayBuffer(
        9, preprocessor, vector_env.observations, action_shape=(2,), action_dtype=np.float32
    )
    replay_buffer.add(actions, vector_env.step(np.zeros(1, int)))
    np.testing.assert_array_equal(replay_buffer.get_newest(1, 1, 1.0).actions, actions, strict=True)


def test_replay_memory_is_checked_before_allocation(monkeypatch):
    preprocessor = build_preprocessor(rlgui.load_world("breakout"), 84, "cpu")
    monkeypatch.setattr("rlgui.algorithms.deep.devices.get_available_memory", lambda: 2 * 10**9)
    with pytest.raises(rlgui.InputError, match=r"needs 7\.1 GB.*replay_size=220000 fits"):
        check_replay_buffer_memory(1_000_000, preprocessor)
    check_replay_buffer_memory(220_000, preprocessor)
    assert rlgui.Run("breakout", "dqn", preset="classic", device="cpu").settings.replay_size == 220_000
