"""The cross-entropy method (Rubinstein, 1997): collect a generation of episodes, select the elites, refit.

    π ← argmax Σ over the elites' steps of log π(a|s)

Parameter search fits a Gaussian to the elites' weights in the same way. Episodes are ranked by their
discounted return.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from rlgui.algorithms.algorithm import RETURN, Algorithm, AlgorithmConfig, Metric, saved_array
from rlgui.algorithms.common.diagnostics import EliteSelection
from rlgui.algorithms.common.exact_evaluation import POLICY_VALUE, ExactEvaluator, compute_greedy_mask
from rlgui.algorithms.cross_entropy.elites import compute_elite_weights
from rlgui.algorithms.cross_entropy.finite_generation import FiniteGeneration
from rlgui.algorithms.cross_entropy.generation import HALT_MESSAGE, Generation, VectorEnvGeneration
from rlgui.algorithms.cross_entropy.mlp_policy import BehaviorCloningPolicy, ParameterSearchPolicy
from rlgui.algorithms.cross_entropy.random_forest_policy import RandomForestPolicy
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings
from rlgui.algorithms.cross_entropy.tabular_policy import CountBasedPolicy
from rlgui.algorithms.cross_entropy.trainable_policy import PROBABILITY_FLOOR, get_element_count
from rlgui.algorithms.policy import Policy, TabularPolicy
from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError, RunError
from rlgui.system_resources import check_memory

type _ActionFittedPolicy = CountBasedPolicy | RandomForestPolicy | BehaviorCloningPolicy

ELITE_RETURN = Metric("elite_return", "Elite return", "mean in each generation")
_POLICY_VALUE = replace(POLICY_VALUE, title="True value of the policy")
_MAX_RETURN = 1e150
"""Sums and differences of larger returns could overflow in a refit."""
_ROLLOUT_SALT, _FIT_SALT, _INITIALIZATION_SALT = b"play", b"fit", b"weights"


class CrossEntropy(Algorithm[CrossEntropySettings]):
    settings_class = CrossEntropySettings

    def __init__(self, task: AlgorithmConfig[CrossEntropySettings]) -> None:
        super().__init__(task)
        world, settings = task.world, task.settings
        self.model = _create_model(task)
        self._evaluator = ExactEvaluator(world.mdp, task.discount) if world.is_finite else None
        self._pair_probabilities: np.ndarray | None = None
        self._start_ids = (
            np.tile(np.arange(settings.repeats), self.model.population_size)
            if isinstance(self.model, ParameterSearchPolicy)
            else np.arange(settings.episodes) // max(1, settings.group_size)
        )
        """Episodes with equal ids share their initial state."""
        episode_count, max_steps = len(self._start_ids), settings.episode_limit or world.max_episode_steps
        step_bytes = 24 if world.is_finite else 16 * (1 + sum(map(get_element_count, world.spaces)))
        check_memory(
            f"A generation of {episode_count:,} episodes of up to {max_steps:,} steps",
            episode_count * max_steps * step_bytes,
            "Lower episodes or episode_limit.",
        )
        self._generation: Generation = (
            FiniteGeneration(world.mdp, self._get_pair_probabilities, episode_count, max_steps)
            if world.is_finite
            else VectorEnvGeneration(world, self.model, episode_count, max_steps)
        )
        self._elites = EliteSelection(np.zeros(episode_count), np.zeros(episode_count, bool), 0)
        self._last_refit_step = 0
        self._is_warmed_up = False

    def advance(self, steps: int) -> None:
        target_step, generation = self.steps + steps, self._generation
        while self.steps < target_step:
            if not generation.is_started:
                rng = self._create_rng(_ROLLOUT_SALT)
                if isinstance(self.model, ParameterSearchPolicy):
                    self.model.sample_candidates(rng)
                generation.reset(self._start_ids, rng)
            self._collect(target_step - self.steps)
            if generation.finished_count == len(self._start_ids):
                self._refit()
        if not self._is_warmed_up and self._evaluator and self._evaluator.is_solution_available:
            self._evaluator.evaluate(None, self._get_evaluation_weights())  # loads its kernels
        self._is_warmed_up = True

    def snapshot(self) -> Snapshot:
        finished_count = self._generation.finished_count if self._generation.is_started else 0
        status = (
            f"generation {self._elites.generation + 1:,}, "
            f"{finished_count:,} of {len(self._start_ids):,} episodes"
        )
        extras: tuple[object, ...] = (self._elites,) if self._elites.generation else ()
        if self._evaluator is None:
            return Snapshot(self.steps, status, extras=extras)
        mdp, probabilities = self.task.world.mdp, self._get_pair_probabilities()
        if metrics := self._evaluator.get_cached_metrics(None, self._get_evaluation_weights()):
            extras += (metrics,)
        greedy_mask = compute_greedy_mask(mdp.pair_offsets, probabilities)
        return Snapshot(
            self.steps,
            status,
            mdp,
            greedy_mask=greedy_mask,
            policy_probabilities=probabilities,
            extras=extras,
        )

    def get_metrics(self) -> dict[str, float | None]:
        metrics: dict[str, float | None] = {"generations": self._elites.generation}
        if self._evaluator and self._evaluator.is_solution_available:
            metrics |= self._evaluator.compute_metrics(None, self._get_evaluation_weights())
        return metrics

    def policy(self) -> Policy:
        if not self.task.world.is_finite:
            return self.model
        return TabularPolicy(
            self.task.world.mdp,
            self._get_evaluation_weights(),
            self._get_pair_probabilities(),
            self.model.score_name,
        )

    def state(self) -> dict[str, np.ndarray]:
        return self.get_inference_state() | self._generation.state()

    def get_inference_state(self) -> dict[str, np.ndarray]:
        return self.model.state() | self._get_progress_arrays()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.model.restore(state)
        self._generation.restore(state)
        returns, elite_mask, counts = (
            saved_array(state, *item) for item in self._get_progress_arrays().items()
        )
        if (counts < 0).any() or not np.isfinite(returns).all():
            raise InputError("its latest generation has a negative count or a return that is not finite.")
        generation_count, self._last_refit_step = counts.tolist()
        self._elites, self._pair_probabilities = EliteSelection(returns, elite_mask, generation_count), None

    def reconfigure(self, task: AlgorithmConfig[CrossEntropySettings]) -> None:
        previous_discount = self.task.discount
        super().reconfigure(task)
        if self._evaluator and task.discount != previous_discount:
            self._evaluator = ExactEvaluator(task.world.mdp, task.discount)

    def close(self) -> None:
        self._generation.close()

    def _collect(self, steps: int) -> None:
        """Collect up to `steps` steps. A failure discards the generation, so no refit or save includes it."""
        try:
            step_count, end_steps, returns = self._generation.collect(steps, self.task.discount)
            if not (magnitude := np.abs(returns).max(initial=0)) <= _MAX_RETURN:
                raise RunError(
                    f"An episode's return has magnitude {magnitude:g}, above the limit of {_MAX_RETURN:g}. "
                    + HALT_MESSAGE
                )
        except BaseException:
            self._generation.is_started = False
            raise
        self.report(RETURN, self.steps + end_steps, returns)
        self.steps += step_count

    def _refit(self) -> None:
        model, generation, settings = self.model, self._generation, self.settings
        is_first_generation, returns = self._elites.generation == 0, generation.discounted_returns
        if is_first_generation and not self.task.world.is_finite:
            model.fit_normalization(generation.build_dataset(np.ones(len(returns))).observations)
        if isinstance(model, ParameterSearchPolicy):
            candidate_returns = returns.reshape(model.population_size, -1).mean(axis=1)
            weights = compute_elite_weights(candidate_returns, settings.elite_fraction, 0, settings.weighted)
            # The first candidates had unnormalized inputs, so their weights no longer mean the same policy.
            if weights.any() and not is_first_generation:
                model.update_distribution(weights, settings)
            weights = np.repeat(weights, settings.repeats)
        else:
            weights = compute_elite_weights(
                returns, settings.elite_fraction, settings.group_size, settings.weighted
            )
            self._fit_elite_actions(model, weights)
        self._elites = EliteSelection(generation.returns.copy(), weights > 0, self._elites.generation + 1)
        self._pair_probabilities, generation.is_started = None, False
        self._report_generation()
        self._last_refit_step = self.steps

    def _fit_elite_actions(self, model: _ActionFittedPolicy, weights: np.ndarray) -> None:
        if self.settings.group_size and weights.any() and not isinstance(model, CountBasedPolicy):
            # A tied group has no elites, and a function approximator would forget its actions there.
            is_tied = np.bincount(self._start_ids, weights)[self._start_ids] == 0
            weights = weights + self.settings.elite_fraction * is_tied
        if len((dataset := self._generation.build_dataset(weights)).weights):
            model.refit(dataset, self.settings, self._create_rng(_FIT_SALT))

    def _report_generation(self) -> None:
        elites, evaluator = self._elites, self._evaluator
        if elites.elite_mask.any():
            self.report(ELITE_RETURN, self.steps, elites.returns[elites.elite_mask].mean())
        if evaluator and evaluator.get_next_evaluation_step(self._last_refit_step) <= self.steps:
            value = evaluator.evaluate(None, self._get_evaluation_weights()).policy_value
            self.report(_POLICY_VALUE, self.steps, [] if value is None else value)

    def _get_pair_probabilities(self) -> np.ndarray:
        """Return π(a|s) for each pair of a finite MDP, renormalized over each state's valid actions."""
        if self._pair_probabilities is None:
            mdp = self.task.world.mdp
            table = self.model.predict_probabilities(np.arange(mdp.state_count))
            weights = table[mdp.pair_state, mdp.pair_action] + PROBABILITY_FLOOR
            self._pair_probabilities = weights / np.bincount(mdp.pair_state, weights)[mdp.pair_state]
        return self._pair_probabilities

    def _get_evaluation_weights(self) -> np.ndarray:
        """Return each pair's weight in evaluations and demos."""
        if not self.settings.greedy:
            return self._get_pair_probabilities()
        return compute_greedy_mask(self.task.world.mdp.pair_offsets, self._get_pair_probabilities()).astype(
            np.float64
        )

    def _get_progress_arrays(self) -> dict[str, np.ndarray]:
        counts = np.array([self._elites.generation, self._last_refit_step])
        return {"returns": self._elites.returns, "elite_mask": self._elites.elite_mask, "counts": counts}

    def _create_rng(self, salt: bytes) -> np.random.Generator:
        return np.random.default_rng([self.task.seed, self.steps, *salt])


def _create_model(
    config: AlgorithmConfig[CrossEntropySettings],
) -> _ActionFittedPolicy | ParameterSearchPolicy:
    world, settings = config.world, config.settings
    if settings.policy in ("table", "forest"):
        if settings.search == "parameters":
            raise InputError(
                f"policy={settings.policy} has no weights to sample. "
                "Use search=actions, or policy=linear or mlp."
            )
        return (
            CountBasedPolicy(world, settings)
            if settings.policy == "table"
            else RandomForestPolicy(world, settings)
        )
    if settings.search == "actions" or (settings.search == "auto" and isinstance(world.spaces[0], Discrete)):
        return BehaviorCloningPolicy(
            world, settings, np.random.default_rng([config.seed, *_INITIALIZATION_SALT])
        )
    return ParameterSearchPolicy(world, settings)
