"""The base class of the tabular algorithms: training, evaluation, snapshots and checkpoints."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from rlgui.algorithms.algorithm import (
    EPSILON,
    EVALUATION,
    RETURN,
    Algorithm,
    AlgorithmConfig,
    Metric,
    saved_array,
)
from rlgui.algorithms.common.diagnostics import TDUpdate, VisitationState
from rlgui.algorithms.common.discretization import Discretizer
from rlgui.algorithms.common.exact_evaluation import ExactEvaluator, compute_greedy_mask, list_curve_points
from rlgui.algorithms.common.kernels import CompiledHooks
from rlgui.algorithms.common.schedules import ZERO_SCHEDULE, pack_schedule
from rlgui.algorithms.policy import Policy, TabularPolicy
from rlgui.algorithms.settings import LinearSchedule
from rlgui.algorithms.snapshot import Snapshot
from rlgui.algorithms.tabular.best_model_selection import BestModelSelector
from rlgui.algorithms.tabular.environment_adapters import (
    DiscretizedEnvAdapter,
    EnvironmentAdapter,
    MDPAdapter,
)
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    end_episode,
    select_action,
    update_values,
)
from rlgui.algorithms.tabular.policies import DiscretizedPolicy, PolicyWithValues
from rlgui.algorithms.tabular.settings import ControlSettings, OnPolicySettings, PredictionSettings
from rlgui.algorithms.tabular.training_loop import train_in_mdp, train_on_transition
from rlgui.algorithms.tabular.value_tables import (
    create_tabular_state,
    restore_tabular_state,
    serialize_tabular_state,
    transfer_tabular_state,
)
from rlgui.errors import InputError
from rlgui.mdp.sampling import create_rng_state

TEMPERATURE = Metric("temperature", "Exploration", "temperature")
_MAX_STEPS_PER_CALL = 1 << 17
_SCHEDULE_CURVE_POINTS = 256


class ValueEstimates(NamedTuple):
    values: np.ndarray
    q_values: np.ndarray | None = None
    greedy_mask: np.ndarray | None = None


class TabularAlgorithm(
    Algorithm[PredictionSettings],
    CompiledHooks,
    select_action=select_action,
    update_values=update_values,
    end_episode=end_episode,
):
    """A subclass passes its compiled hooks as class keywords, as `q_learning` does; see `CompiledHooks`."""

    settings_class: ClassVar[type[PredictionSettings]] = ControlSettings
    supports_manual_control = resumes_exactly = True
    loops = train_in_mdp, train_on_transition
    is_prediction: ClassVar[bool] = False
    """Whether the tables hold the state values of a fixed policy, instead of Q-values."""
    table_names: ClassVar[tuple[str, ...]] = ("Q",)
    """One name per table. Snapshots and policies use the mean of the tables."""
    next_value_names: ClassVar[tuple[str, ...]]
    """Per table: the formula of the `next_value` that is passed to `apply_td_update`."""

    def __init__(self, task: AlgorithmConfig[PredictionSettings]) -> None:
        super().__init__(task)
        world, settings = task.world, task.settings
        self._adapter: EnvironmentAdapter = (
            MDPAdapter(world, self.kernels)
            if world.is_finite
            else DiscretizedEnvAdapter(
                world, self.kernels, Discretizer(world, settings.bins, settings.ranges)
            )
        )
        self._agent = self._create_tabular_state(self._adapter, create_rng_state(task.seed))
        self._adapter.reset(self._agent.rng_state)
        self._learning_rate_origin, self._is_evaluator_loaded = 0, False
        self._evaluator = self._create_evaluator()
        episode_count = settings.evaluation_episodes if isinstance(settings, ControlSettings) else 0
        self._selector = (
            BestModelSelector(self._adapter, TabularAlgorithm.kernels, episode_count, task.seed)
            if episode_count and isinstance(self._adapter, DiscretizedEnvAdapter)
            else None
        )

    def create_extra_arrays(self, adapter: EnvironmentAdapter) -> tuple[np.ndarray, ...]:
        """Return the hooks' own arrays, `agent.extra`. They are saved, and created again after an edit."""
        return ()

    def get_extra_parameters(self) -> tuple:
        """Return the hooks' own hyperparameters, `parameters.extra`."""
        return ()

    def advance(self, steps: int) -> None:
        start_step, target_step, parameters = self.steps, self.steps + int(steps), self._build_parameters()
        while self.steps < target_step:
            evaluator = self._evaluator or self._selector
            evaluation_step = evaluator.get_next_evaluation_step(self.steps) if evaluator else target_step
            size = min(target_step - self.steps, evaluation_step - self.steps, _MAX_STEPS_PER_CALL)
            end_steps, returns = np.empty(size, np.int64), np.empty(size)
            try:
                self._adapter.train(parameters, self._agent, self.steps, end_steps, returns)
            finally:  # the agent has learned from the steps before an error, so they count
                step_count, episode_count = self._adapter.progress
                self.steps += step_count
                if episode_count:
                    self.report(RETURN, end_steps[:episode_count].copy(), returns[:episode_count].copy())
            if self.steps == evaluation_step:
                self._report_evaluation()
        self._report_exploration(start_step)
        if self.steps > start_step and not self._is_evaluator_loaded:
            self._is_evaluator_loaded = True
            self.get_metrics()  # loads the evaluator's kernels, which would delay the first evaluation step

    def override_action(self, action: int) -> None:
        adapter, state = self._adapter, int(self._adapter.episode["state"])
        indices = np.flatnonzero(adapter.get_actions(state) == action)
        if not len(indices) or (adapter.action_mask is not None and not adapter.action_mask[action]):
            labels = self.task.world.action_labels
            label = labels[action] if action in range(len(labels)) else action
            raise InputError(f"Action {label} is not valid in state {adapter.get_state_name(state)}.")
        adapter.episode["pair"] = adapter.pair_offsets[state] + indices[0]

    def snapshot(self) -> Snapshot:
        adapter, estimates, visits = self._adapter, self._compute_estimates(), self._agent.visits.copy()
        metrics = (
            self._evaluator.get_cached_metrics(estimates.values, estimates.greedy_mask)
            if self._evaluator
            else None
        )
        if metrics and isinstance(self.settings, OnPolicySettings):
            metrics = replace(metrics, is_on_policy=True)
        if isinstance(adapter, DiscretizedEnvAdapter):
            shape, edges = adapter.discretizer.shape, adapter.discretizer.edges
            mdp, visitation = None, VisitationState(visits.reshape(shape), adapter.observation, edges)
            pair_arrays = (None if array is None else array.reshape(*shape, -1) for array in estimates[1:])
            estimates = ValueEstimates(estimates.values.reshape(shape), *pair_arrays)
        else:
            mdp, visitation = adapter.world.mdp, VisitationState(visits, np.array(adapter.episode["state"]))
        return Snapshot(
            steps=self.steps,
            mdp=mdp,
            policy_probabilities=self._policy_probabilities if mdp else None,
            extras=tuple(filter(None, (visitation, metrics, self._get_last_update()))),
            **estimates._asdict(),
        )

    def get_metrics(self) -> dict[str, float | None]:
        if self._evaluator is None or not self._evaluator.is_solution_available:
            return {}
        values, _, greedy_mask = self._compute_estimates()
        return self._evaluator.compute_metrics(values, greedy_mask)

    def policy(self) -> Policy:
        return self._build_policy(self._compute_estimates())

    def get_best_policy(self) -> Policy:
        if self._selector is None:
            return self.policy()
        checkpoint = self._selector.select_best(self.steps, self._agent.tables)
        return self._build_policy(self._summarize_q_values(checkpoint.q_values))

    def get_best_step(self) -> int:
        return (
            self._selector.select_best(self.steps, self._agent.tables).step if self._selector else self.steps
        )

    def reset_best_model(self) -> None:
        # The update counts and the schedule of α restart too, so that the changed task can be learned.
        self._agent.updates[:], self._learning_rate_origin = 0, self.steps
        if self._selector:
            self._selector.reset(self.steps, self._agent.tables)

    def state(self) -> dict[str, np.ndarray]:
        arrays = serialize_tabular_state(self._agent) | self._adapter.state()
        arrays["rate_origin"] = np.array([self._learning_rate_origin], np.int64)
        return arrays | (self._selector.state() if self._selector else {})

    def get_inference_state(self) -> dict[str, np.ndarray]:
        selector, tables = self._selector, self._agent.tables
        return self.state() | (selector.get_inference_state(self.steps, tables) if selector else {})

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        restore_tabular_state(self._agent, state)
        state = {"rate_origin": np.zeros(1, np.int64), **state}  # files of rlgui 0.1.0 have none
        self._learning_rate_origin = int(saved_array(state, "rate_origin", np.zeros(1, np.int64))[0])
        if not 0 <= self._learning_rate_origin <= self.steps:
            raise InputError(f"its rate_origin is {self._learning_rate_origin}, expected 0 to {self.steps}.")
        self._adapter.restore(state)
        if self._selector:
            self._selector.restore(state, self.steps)

    def reconfigure(self, task: AlgorithmConfig[PredictionSettings]) -> None:
        old_adapter, has_new_discount = self._adapter, task.discount != self.task.discount
        if task.world is not self.task.world and task.world.is_finite and isinstance(old_adapter, MDPAdapter):
            self.task, adapter = task, MDPAdapter(task.world, self.kernels)
            agent = self._create_tabular_state(adapter, self._agent.rng_state)
            transfer_tabular_state(self._agent, old_adapter, agent, adapter, self.is_prediction)
            self._adapter, self._agent = adapter, agent
        super().reconfigure(task)
        if has_new_objective := has_new_discount or self._adapter is not old_adapter:
            self._agent.last_update["pair"] = NO_PAIR
            self.reset_best_model()
        if has_new_objective or not (self._evaluator and task.settings.scoring):
            self._evaluator = self._create_evaluator()

    def close(self) -> None:
        self._adapter.close()
        if self._selector:
            self._selector.close()

    @property
    def _policy_probabilities(self) -> np.ndarray | None:
        return self._agent.policy_probabilities if self.is_prediction else None

    @property
    def _exploration(self) -> tuple[Metric, LinearSchedule]:
        settings = self.settings
        if not isinstance(settings, ControlSettings):
            return EPSILON, LinearSchedule(0, 0)
        return (
            (TEMPERATURE, settings.temperature)
            if settings.exploration == "softmax"
            else (EPSILON, settings.epsilon)
        )

    def _create_tabular_state(self, adapter: EnvironmentAdapter, rng_state: np.ndarray) -> TabularState:
        return create_tabular_state(
            adapter, rng_state, self.settings.initial_value, len(self.table_names), self.is_prediction
        )._replace(extra=self.create_extra_arrays(adapter))

    def _create_evaluator(self) -> ExactEvaluator | None:
        if not (self.settings.scoring and self.task.world.is_finite):
            return None
        return ExactEvaluator(
            self.task.world.mdp, self.task.discount, self._policy_probabilities, is_bounded=True
        )

    def _build_parameters(self) -> TDParameters:
        settings, (metric, schedule) = self.settings, self._exploration
        decay_visits = settings.learning_rate_decay_visits
        return TDParameters(
            discount=self.task.discount,
            learning_rate=pack_schedule(settings.learning_rate),
            learning_rate_decay=1 / decay_visits if decay_visits else 0.0,
            learning_rate_origin=self._learning_rate_origin,
            uses_softmax=metric is TEMPERATURE,
            exploration=pack_schedule(schedule),
            exploring_starts=pack_schedule(settings.exploring_starts)
            if isinstance(settings, ControlSettings)
            else ZERO_SCHEDULE,
            extra=self.get_extra_parameters(),
        )

    def _build_policy(self, estimates: ValueEstimates) -> Policy:
        (values, scores, weights), score_name = estimates, "Q-value"
        if scores is None or weights is None:
            scores, weights, score_name = (
                self._agent.policy_probabilities,
                self._agent.policy_probabilities,
                "Probability",
            )
        if isinstance(self._adapter, DiscretizedEnvAdapter):
            return DiscretizedPolicy(self._adapter.discretizer, scores, values, score_name)
        return PolicyWithValues(TabularPolicy(self._adapter.world.mdp, weights, scores, score_name), values)

    def _compute_estimates(self) -> ValueEstimates:
        """Return flat arrays that share no memory with the tables."""
        table = self._agent.tables.mean(axis=0)
        return ValueEstimates(table) if self.is_prediction else self._summarize_q_values(table)

    def _summarize_q_values(self, q_values: np.ndarray) -> ValueEstimates:
        """Add state values and greedy pairs. An action that has always been masked gets a Q-value of NaN."""
        offsets, masked_pairs = self._adapter.pair_offsets, self._adapter.get_masked_pairs()
        ranking = np.where(masked_pairs, -np.inf, q_values)
        values, has_actions = np.zeros(len(offsets) - 1), offsets[:-1] < offsets[1:]
        values[has_actions] = np.maximum.reduceat(ranking, offsets[:-1][has_actions])
        return ValueEstimates(
            values, np.where(masked_pairs, np.nan, q_values), compute_greedy_mask(offsets, ranking)
        )

    def _report_evaluation(self) -> None:
        if self._evaluator:
            values, _, greedy_mask = self._compute_estimates()
            for metric, value in list_curve_points(self._evaluator.evaluate_bounded(values, greedy_mask)):
                self.report(metric, self.steps, value)
        elif self._selector:
            mean_return = self._selector.advance_evaluation(self.steps, self._agent.tables)
            if mean_return is not None:
                self.report(EVALUATION, self.steps, mean_return)

    def _report_exploration(self, start_step: int) -> None:
        metric, schedule = self._exploration
        interval = max(1, schedule.steps // _SCHEDULE_CURVE_POINTS)
        steps = range((start_step // interval + 1) * interval, min(self.steps, schedule.steps) + 1, interval)
        if steps and schedule.start != schedule.end:
            self.report(metric, list(steps), [schedule.get_value(step) for step in steps])

    def _get_last_update(self) -> TDUpdate | None:
        adapter, record = self._adapter, self._agent.last_update[0].item()
        state, pair, next_state, table, terminated, reward, next_value, old_value, alpha, new_value = record
        if pair == NO_PAIR:
            return None
        action = self.task.world.action_labels[adapter.get_actions(state)[pair - adapter.pair_offsets[state]]]
        return TDUpdate(
            state=adapter.get_state_name(state),
            action=None if self.is_prediction else action,
            next_state=adapter.get_state_name(next_state),
            reward=reward,
            discount=self.task.discount,
            next_value=next_value,
            next_value_name=self.next_value_names[table],
            terminated=bool(terminated),
            old_value=old_value,
            learning_rate=alpha,
            new_value=new_value,
            table=self.table_names[table],
        )
