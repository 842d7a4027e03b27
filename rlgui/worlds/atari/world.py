"""Atari games with the preprocessing of the DQN papers: grayscale, frame skip 4 and frame stack 4."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rlgui.errors import InputError
from rlgui.system_resources import get_cpu_count
from rlgui.worlds.atari.emulator_pool import EmulatorPool
from rlgui.worlds.base import World, WorldRecord
from rlgui.worlds.batch import BatchOptions, VectorEnv, VectorStepResult, spawn_seeds
from rlgui.worlds.env_metadata import EnvironmentMetadata

FRAME_SKIP = 4
FRAME_STACK = 4
STICKY_ACTION_PROBABILITY = 0.25
EVALUATION_EPSILON = 0.001
RANDOM_START_STEPS = 8
"""Random actions that begin each life in an evaluation. No-ops leave a waiting game in the same state."""
_STICKY_FIRE_STEPS = 2  # all eight frames are sticky with probability 0.25⁸
_MIN_GROUP_SIZE = 16
_SCREEN_SHAPE = (210, 160, 3)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AtariWorld(World):
    frame_stack = FRAME_STACK
    clips_rewards = True
    uses_worker_processes = True
    evaluation_env_count = 6  # an episode that loops lasts 27,000 steps

    game: str
    has_sticky_actions: bool = False
    description: str = "An Atari 2600 game."
    step_limit: int | None = 27_000  # 30 minutes of play

    @property
    def action_labels(self) -> tuple[str, ...]:
        return _read_action_names(self.game)

    @property
    def metadata(self) -> EnvironmentMetadata:
        names = self.action_labels
        return EnvironmentMetadata(
            action_names=names, noop_action=names.index("NOOP") if "NOOP" in names else None
        )

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        frames = gym.spaces.Box(0, 255, (FRAME_STACK, 84, 84), np.uint8)
        return frames, gym.spaces.Discrete(len(self.action_labels))

    @property
    def training_protocol(self) -> str:
        sticky = (
            f"sticky actions ({STICKY_ACTION_PROBABILITY})"
            if self.has_sticky_actions
            else "no sticky actions"
        )
        return f"{sticky}, {FRAME_SKIP} frames a step, random no-op starts"

    @property
    def evaluation_protocol(self) -> str:
        fire = ", FIRE pressed at the start and after a lost life" if "FIRE" in self.action_labels else ""
        starts = (
            ""
            if self.has_sticky_actions
            else f", {RANDOM_START_STEPS} random actions at the start of each life"
        )
        return f"{self.training_protocol}{starts}, ε = {EVALUATION_EPSILON}{fire}"

    @property
    def steps_per_second(self) -> float:
        return 60 / FRAME_SKIP

    @property
    def _emulator_options(self) -> dict[str, Any]:
        return {
            "frameskip": FRAME_SKIP,
            "repeat_action_probability": STICKY_ACTION_PROBABILITY if self.has_sticky_actions else 0.0,
            "max_num_frames_per_episode": self.max_episode_steps * FRAME_SKIP,
        }

    def make_env(self, *, render: bool = False) -> gym.Env:
        """Create the raw game, with RGB observations. Agents use `make_batch`, which preprocesses them."""
        from ale_py.env import AtariEnv

        return AtariEnv(self.game, render_mode="rgb_array" if render else None, **self._emulator_options)

    def make_batch(self, num_envs: int, seed: int, options: BatchOptions) -> VectorEnv:
        return self.make_pipelined_batches(num_envs, seed, options, pipelined=False)[0]

    def make_pipelined_batches(
        self,
        num_envs: int,
        seed: int,
        options: BatchOptions,
        *,
        pipelined: bool = True,
        reserved_cpus: int = 0,
    ) -> list[VectorEnv]:
        """Split `make_batch` into groups, so that one steps while the agent selects actions for another.

        Call `step_wait` on the groups in the order of their `step_async` calls.

        Args:
            num_envs: The total number of environments.
            seed: The seed from which each emulator's own seed is derived.
            options: Rendering and preprocessing options.
            pipelined: Whether to form two groups, if there are enough environments. Otherwise there is one.
            reserved_cpus: The number of cores that the caller uses while the emulators step.
        """
        seeds, half, size = spawn_seeds(seed, num_envs), num_envs // 2, options.frame_size
        groups = [seeds[:half], seeds[half:]] if pipelined and half >= _MIN_GROUP_SIZE else [seeds]
        worker_count = max(1, get_cpu_count() - reserved_cpus)
        pool = EmulatorPool(self.game, groups, (size, size), worker_count, **self._emulator_options)
        # An emulator gives grayscale or RGB frames, so a second one renders, with equal seed and actions.
        render_pool = (
            EmulatorPool(self.game, [seeds[:1]], _SCREEN_SHAPE, 1, **self._emulator_options)
            if options.render
            else None
        )
        return [
            AtariVectorEnv(self, pool, group, None if group else render_pool, seed, options)
            for group in range(len(groups))
        ]

    def to_record(self) -> WorldRecord:
        return WorldRecord({"kind": "atari", "name": self.name})


class AtariVectorEnv(VectorEnv):
    """Observations are uint8 of shape (num_envs, 4, size, size), oldest frame first; zero before the reset.

    Without `options.frame_stack`, they hold one frame instead of 4.
    """

    def __init__(
        self,
        world: AtariWorld,
        pool: EmulatorPool,
        group: int,
        render_pool: EmulatorPool | None,
        seed: int,
        options: BatchOptions,
    ) -> None:
        self._pool, self._group, self._render_pool = pool, group, render_pool
        self.status, frames, _ = pool.receive(group)
        super().__init__(len(frames))
        self._action_names, self._is_evaluation = world.action_labels, options.evaluation
        self._rng = np.random.default_rng(seed)
        self._random_start_steps = 0 if world.has_sticky_actions else RANDOM_START_STEPS
        # The emulator presses FIRE for one frame at the start of a game, which a sticky action can override.
        has_fire = "FIRE" in self._action_names
        self._fire_steps_per_game = _STICKY_FIRE_STEPS if has_fire and world.has_sticky_actions else 0
        self._fire_steps_per_life = (
            max(1, self._fire_steps_per_game) if has_fire and options.evaluation else 0
        )
        self._fire_steps = np.full(self.num_envs, self._fire_steps_per_game)
        self._life_steps = np.zeros(self.num_envs, np.int64)
        stack_size = FRAME_STACK if options.frame_stack else 1
        self.observations = np.zeros((self.num_envs, stack_size, *frames.shape[1:]), np.uint8)
        self.observations[:, -1] = frames
        self._render_frame = render_pool.receive(0)[1][0] if render_pool else None

    def step_async(self, actions: np.ndarray) -> None:
        self._send_actions(actions, randomize=self._is_evaluation)

    def step_manually(self, actions: np.ndarray) -> VectorStepResult:
        self._send_actions(actions, randomize=False)
        return self.step_wait()

    def step_wait(self) -> VectorStepResult:
        self.status, frames, final_frames = self._pool.receive(self._group)
        if self._render_pool:
            self._render_frame = self._render_pool.receive(0)[1][0]
        rewards, terminated, truncated, finished = (
            self.status[field].copy() for field in ("reward", "terminated", "truncated", "finished")
        )
        next_observations = self.observations = np.concatenate(
            [self.observations[:, 1:], frames[:, None]], axis=1
        )
        if truncated.any():
            next_observations = next_observations.copy()
            next_observations[truncated, -1] = final_frames
        self.observations[finished, :-1] = 0
        self._life_steps[terminated | finished] = 0
        self._fire_steps[terminated] = self._fire_steps_per_life
        self._fire_steps[finished] = self._fire_steps_per_game
        returns = self._accumulate_returns(rewards, finished)
        return VectorStepResult(
            self.observations, next_observations, np.sign(rewards), terminated, truncated, finished, returns
        )

    def render(self) -> np.ndarray | None:
        return self._render_frame

    def close(self) -> None:
        self._pool.close()
        if self._render_pool:
            self._render_pool.close()

    def _send_actions(self, actions: np.ndarray, *, randomize: bool) -> None:
        names = self._action_names
        if actions.min() < 0 or actions.max() >= len(names):  # the emulator would hang
            raise InputError(f"An action of this game must be from 0 to {len(names) - 1}.")
        if randomize:
            # ε breaks a greedy agent's loops.
            is_random = self._rng.random(self.num_envs) < EVALUATION_EPSILON
            is_random |= self._life_steps < self._random_start_steps
            actions = np.where(is_random, self._rng.integers(len(names), size=self.num_envs), actions)
        if self._fire_steps.any():
            actions = np.where(self._fire_steps > 0, names.index("FIRE"), actions)
        self._life_steps += self._fire_steps == 0
        self._fire_steps -= self._fire_steps > 0
        self._pool.send(self._group, actions)
        if self._render_pool:
            self._render_pool.send(0, actions)


@cache
def _read_action_names(game: str) -> tuple[str, ...]:
    from ale_py import ALEInterface, LoggerMode, roms

    ALEInterface.setLoggerMode(LoggerMode.Error)
    emulator = ALEInterface()
    emulator.loadROM(str(roms.get_rom_path(game)))
    return tuple(action.name for action in emulator.getMinimalActionSet())


@cache
def _get_games_by_id() -> dict[str, str]:
    import ale_py

    gym.register_envs(ale_py)
    return {name: spec.kwargs["game"] for name, spec in gym.registry.items() if spec.namespace == "ALE"}


def list_atari_games() -> list[str]:
    return sorted(set(_get_games_by_id().values()))


def find_atari_world(name: str) -> AtariWorld | None:
    """`breakout` and `BreakoutNoFrameskip-v4` follow the DQN papers; `ALE/Breakout-v5` has sticky actions."""
    games = _get_games_by_id()
    if name in games:
        return AtariWorld(name=name, game=games[name], has_sticky_actions=True)
    game = games.get(f"ALE/{name.removesuffix('NoFrameskip-v4')}-v5", "") if name.endswith("-v4") else name
    return AtariWorld(name=game, game=game) if game in games.values() else None


def resolve_atari_id(name: str) -> AtariWorld | None:
    """Like `find_atari_world`, for user input: accept `ale_py:`, and reject ids with another protocol."""
    name = name.removeprefix("ale_py:")
    if world := find_atari_world(name):
        return world
    match = re.fullmatch(r"(\w+?)(?:-ram)?(?:Deterministic|NoFrameskip)?-v[045]", name.removeprefix("ALE/"))
    if match and (game := _get_games_by_id().get(sticky_id := f"ALE/{match[1]}-v5")):
        raise InputError(
            f"rlgui does not support the protocol of {name}. "
            f"Use {game} (no sticky actions) or {sticky_id} (sticky actions)."
        )
    return None
