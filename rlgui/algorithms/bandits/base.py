"""The base classes of the bandit strategies and their settings. A step is one pull in each of many runs."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from rlgui.algorithms.algorithm import RETURN, Algorithm, AlgorithmConfig, saved_array
from rlgui.algorithms.bandits.arm_statistics import BEST_PULLS, REGRET, Z_95, ArmStatistics
from rlgui.algorithms.bandits.hooks import RunState, allocate_scratch, begin_run, select_action, update_values
from rlgui.algorithms.bandits.training_loop import train_runs
from rlgui.algorithms.common.kernels import CompiledHooks
from rlgui.algorithms.policy import Decision, Policy, sample_categorical
from rlgui.algorithms.settings import Settings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError
from rlgui.worlds.bandit.env import BanditInstances
from rlgui.worlds.bandit.random_sampling import create_rng_states
from rlgui.worlds.bandit.world import MAX_MAGNITUDE, Bandit
from rlgui.worlds.base import World

REWARD = replace(RETURN, title="Reward", unit="per pull")
MAX_ESTIMATES = 20_000_000
"""Runs × arms."""
_MAX_PULLS_PER_CALL = 65_536
_STRATEGY_SALT = b"strategy"


class StrategySettings(Settings):
    runs: int = Field(
        1,
        ge=1,
        le=1_000_000,
        title="Independent runs",
        description="The number of independent runs to average; a step is one pull in each. "
        "If the means are sampled from a prior, the mean regret is the Bayesian regret.",
    )

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        assert isinstance(world, Bandit)
        classic = {"budget": world.max_episode_steps}
        return {"default": classic | cls.build_default_preset(world), "classic": classic}

    @classmethod
    def build_default_preset(cls, bandit: Bandit) -> dict[str, Any]:
        """Return the `default` preset's overrides of the field defaults, which are the classic values."""
        return {}


class LearningRateSettings(StrategySettings):
    learning_rate: float = Field(
        0.0,
        ge=0,
        le=1,
        title="Learning rate α",
        description="A constant step size for the estimates, to track nonstationary arms; "
        "0 uses the sample average, α = 1 / N(a).",
    )


class InitialValueSettings(LearningRateSettings):
    initial_value: float = Field(
        0.0,
        ge=-MAX_MAGNITUDE,
        le=MAX_MAGNITUDE,
        title="Initial estimate Q₀",
        description="Every arm's initial estimate. An optimistic value makes the strategy try every arm.",
    )


def estimate_reward_std(bandit: Bandit) -> float:
    """Return the scale of the reward noise, without reading the arms' means."""
    return 0.25 if bandit.bernoulli else max(arm.std for arm in bandit.arms) or 1.0


class BanditStrategy[SettingsT: StrategySettings](
    Algorithm[SettingsT],
    CompiledHooks,
    begin_run=begin_run,
    select_action=select_action,
    update_values=update_values,
):
    """A subclass passes its compiled hooks as class keywords, as `softmax` does; see `CompiledHooks`."""

    step_name = "pull"
    resumes_exactly = True
    loops = (train_runs,)
    extra_size: ClassVar[int] = 0
    """The length of `RunState.extra`: the hooks' own state, such as a reward baseline."""

    def __init__(self, task: AlgorithmConfig[SettingsT]) -> None:
        super().__init__(task)
        assert isinstance(task.world, Bandit)
        self.bandit, run_count, arm_count = task.world, task.settings.runs, len(task.world.arms)
        if run_count * arm_count > MAX_ESTIMATES:
            raise InputError(
                f"runs = {run_count}: with {arm_count:,} arms, "
                f"the limit is {MAX_ESTIMATES // arm_count:,} runs."
            )
        self.instances = BanditInstances(self.bandit, run_count, task.seed)
        self.estimates, self.counts, self._extra = self.create_arrays(run_count)
        self.regrets, self._best_pulls = np.zeros(run_count), np.zeros(1)
        self._rng_states = create_rng_states(task.seed, _STRATEGY_SALT, run_count)
        self._online_policy = OnlineBanditPolicy(self)
        self._train_runs(np.arange(0))  # loads the kernel, which would delay the first step

    @abstractmethod
    def get_parameters(self) -> Any:
        """Return the `parameters` argument of the hooks: a number or a tuple."""

    def compute_exploration(self, pull_counts: np.ndarray) -> np.ndarray:
        """Return the `exploration` argument of `select_action`, such as ε, after each of `pull_counts`."""
        return np.zeros(len(pull_counts))

    def create_arrays(self, run_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the initial `estimates`, `counts` and `extra` of `run_count` runs."""
        settings, shape = self.settings, (run_count, len(self.bandit.arms))
        initial_value = settings.initial_value if isinstance(settings, InitialValueSettings) else 0.0
        return np.full(shape, initial_value), np.zeros(shape), np.zeros((run_count, self.extra_size))

    def advance(self, steps: int) -> None:
        run_count, target_step = self.settings.runs, self.steps + steps
        while self.steps < target_step:
            pull_counts = np.arange(self.steps, min(target_step, self.steps + _MAX_PULLS_PER_CALL))
            rewards, regrets, optimal_counts = self._train_runs(pull_counts).T
            self.steps += len(pull_counts)
            best_pulls, curve_steps = self._best_pulls[0] + optimal_counts.cumsum(), pull_counts + 1
            self._best_pulls[0] = best_pulls[-1]
            self.report(REGRET, curve_steps, regrets / run_count)
            self.report(BEST_PULLS, curve_steps, best_pulls / run_count / curve_steps)
            self.report(REWARD, curve_steps, rewards / run_count)

    def get_metrics(self) -> dict[str, float | None]:
        """`regret_margin` is the half-width of the 95% confidence interval of the mean over runs."""
        runs = self.settings.runs
        return {
            "regret": float(self.regrets.mean()),
            "regret_margin": Z_95 * float(self.regrets.std(ddof=1)) / math.sqrt(runs) if runs > 1 else None,
            "best_pulls": float(self._best_pulls[0]) / runs / self.steps if self.steps else None,
        }

    def get_arm_statistics(self) -> ArmStatistics:
        """Return the statistics of the first run."""
        return ArmStatistics(self.instances.means[0].copy(), self.estimates[0].copy(), self.counts[0].copy())

    def get_greedy_mask(self) -> np.ndarray:
        """Return the arms that the first run would commit to. An unpulled arm's estimate does not count."""
        estimates = np.where(self.counts[0] > 0, self.estimates[0], -np.inf)
        return estimates == estimates.max()

    def snapshot(self) -> Snapshot:
        metrics, runs = self.get_metrics(), self.settings.runs
        message = (
            f"{'Bayesian regret' if self.bandit.drawn and runs > 1 else 'Regret'} {metrics['regret']:,.1f}"
        )
        if runs > 1:
            message += f" ± {metrics['regret_margin']:,.1f} over {runs:,} runs"
        return Snapshot(self.steps, message, extras=(self.get_arm_statistics(),))

    def policy(self) -> Policy:
        if self.bandit.is_fixed:
            return FixedArmPolicy(self.get_greedy_mask(), self.estimates[0].copy())
        return self._online_policy

    def state(self) -> dict[str, np.ndarray]:
        return {key: array.copy() for key, array in self._get_saved_arrays().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for key, array in self._get_saved_arrays().items():
            array[...] = saved_array(state, key, array)
            if not np.isfinite(array).all():
                raise InputError(f"its array {key!r} has a non-finite value.")
        if (self.counts < 0).any() or (self.counts.sum(axis=1) != self.steps).any():
            raise InputError(f"its array 'counts' must be non-negative and sum to {self.steps} in each run.")

    def _train_runs(self, pull_counts: np.ndarray) -> np.ndarray:
        instances, totals = self.instances, np.zeros((len(pull_counts), 3))
        self.kernels.train_runs(
            self.get_parameters(),
            self.compute_exploration(pull_counts),
            self.steps,
            instances.dynamics,
            (instances.means, instances.stds, instances.rng_states),
            (self.estimates, self.counts, self._extra, self._rng_states, self.regrets),
            allocate_scratch(len(instances.stds)),
            totals,
        )
        return totals

    def _get_saved_arrays(self) -> dict[str, np.ndarray]:
        return {
            "means": self.instances.means,
            "reward_rng_states": self.instances.rng_states.view(np.int64),
            "estimates": self.estimates,
            "counts": self.counts,
            "regrets": self.regrets,
            "rng_states": self._rng_states.view(np.int64),
            "best_pulls": self._best_pulls,
        } | ({"extra": self._extra} if self.extra_size else {})


class FixedArmPolicy(Policy):
    """Samples uniformly among the arms of `greedy_mask`."""

    score_name = "Estimate"

    def __init__(self, greedy_mask: np.ndarray, estimates: np.ndarray) -> None:
        self._greedy_mask, self._estimates = greedy_mask, estimates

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
        """The deterministic arm is the first of `greedy_mask`, which need not have the highest estimate."""
        masks, scores = (np.tile(row, (len(observations), 1)) for row in (self._greedy_mask, self._estimates))
        return Decision(masks.argmax(axis=1) if deterministic else sample_categorical(masks, rng), scores)


class OnlineBanditPolicy(Policy):
    """The strategy itself, learning from scratch in each episode: for means that differ between episodes."""

    score_name = "Estimate"

    def __init__(self, strategy: BanditStrategy) -> None:
        self._strategy, self._runs = strategy, dict[int, RunState]()

    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        strategy, kernels, parameters = (
            self._strategy,
            self._strategy.kernels,
            self._strategy.get_parameters(),
        )
        explorations = strategy.compute_exploration(observations[:, 0].astype(np.int64))
        rng_states = rng.integers(2**64, size=len(observations), dtype=np.uint64)
        arms, scores = (
            np.empty(len(observations), np.int64),
            np.empty((len(observations), len(strategy.bandit.arms))),
        )
        for index, (pull_count, last_arm, reward) in enumerate(observations.tolist()):
            if not pull_count or index not in self._runs:
                (estimates,), (counts,), (extra,) = strategy.create_arrays(1)
                self._runs[index] = RunState(estimates, counts, extra, *allocate_scratch(len(counts)))
                kernels.begin_run(parameters, self._runs[index])
            run = self._runs[index]
            if pull_count:
                run.counts[int(last_arm)] += 1
                kernels.update_values(parameters, run, int(last_arm), reward)
            arms[index], _ = kernels.select_action(
                parameters, run, int(pull_count), explorations[index], rng_states[index]
            )
            scores[index] = run.estimates
        return Decision(arms, scores)
