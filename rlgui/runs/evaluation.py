"""Evaluating a policy over whole episodes."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlgui.algorithms.policy import Decision, Policy
from rlgui.algorithms.rollout import EvaluationEpisodes
from rlgui.runs.arguments import ProgressCallback, validate_callback, validate_count, validate_seed
from rlgui.system_resources import check_memory
from rlgui.worlds.base import World

_EVALUATION_SEED_SALT = b"play"
_MAX_CACHED_ACTIONS = 200_000
_MAX_EPISODES = 10**9
_BYTES_PER_EPISODE = 40  # a float in a list, and its copy in an array


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `Run.evaluate`."""

    returns: np.ndarray
    """Undiscounted and unclipped, one per episode."""
    cut_off: int
    """The number of truncated episodes."""
    cap: int
    """The step limit of an episode."""
    rules: str
    """The evaluation protocol, where it must be reported with the returns, as on Atari."""
    agent_step: int | None = None
    """The training step at which the evaluated agent was taken. None for a policy that is not a run's."""

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def mean_return(self) -> float | None:
        return float(self.returns.mean()) if self.episodes else None

    @property
    def std_return(self) -> float | None:
        return float(self.returns.std()) if self.episodes else None

    def summary(self) -> dict[str, Any]:
        keys = ("episodes", "mean_return", "std_return", "cut_off", "cap", "rules", "agent_step")
        return {key: getattr(self, key) for key in keys} | {"returns": self.returns.tolist()}


def evaluate(
    world: World, policy: Policy, episodes: int, seed: int, on_progress: ProgressCallback | None = None
) -> Evaluation:
    """Run `policy` for `episodes` whole episodes. The parameters are those of `Run.evaluate`."""
    episodes = validate_count("episodes", episodes, minimum=1, maximum=_MAX_EPISODES)
    check_memory(f"Evaluating {episodes:,} episodes", episodes * _BYTES_PER_EPISODE, "Use fewer episodes.")
    validate_callback(on_progress)
    policy = _CachedPolicy(policy) if policy.cacheable else policy
    env_count = min(episodes, world.evaluation_env_count)
    with closing(
        EvaluationEpisodes(world, policy, episodes, create_evaluation_rng(seed), env_count)
    ) as rollout:
        returns = rollout.completed_returns
        while len(returns) < episodes and not (on_progress and on_progress(len(returns) / episodes)):
            rollout.advance(1)
    return Evaluation(
        np.array(returns), rollout.truncated_count, world.max_episode_steps, world.evaluation_protocol
    )


class _CachedPolicy(Policy):
    """Caches actions by observation: a strong Atari agent spends most of its steps in loops."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.frame_size = policy, policy.frame_size
        self._actions: dict[int, Any] = {}

    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        return self.select_actions(observations, None, rng)

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        """`deterministic` has no effect, because a cacheable policy is always deterministic."""
        if len(self._actions) > _MAX_CACHED_ACTIONS:
            self._actions.clear()
        keys = [hash(observation.tobytes()) for observation in observations]
        if action_masks is not None:
            keys = [hash((key, mask.tobytes())) for key, mask in zip(keys, action_masks, strict=True)]
        if misses := {key: row for row, key in enumerate(keys) if key not in self._actions}:
            rows = list(misses.values())
            masks = None if action_masks is None else action_masks[rows]
            actions = self._policy.select_actions(observations[rows], masks, rng).actions
            self._actions.update(zip(misses, actions, strict=True))
        return Decision(np.array([self._actions[key] for key in keys]))


def create_evaluation_rng(seed: int) -> np.random.Generator:
    """Return a generator that is independent of those that training with `seed` uses."""
    return np.random.default_rng([validate_seed(seed), *_EVALUATION_SEED_SALT])


def derive_evaluation_seeds(seed: int) -> tuple[np.random.Generator, int]:
    """Return the policy's generator and the environment's seed, as `evaluate` derives them."""
    rng = create_evaluation_rng(seed)
    return rng, int(rng.integers(2**63))
