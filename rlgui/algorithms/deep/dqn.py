"""DQN (Mnih et al. 2015): Q-learning with a network, a replay buffer and a target network Q⁻.

Settings add Double DQN (van Hasselt et al. 2016), a dueling head (Wang et al. 2016), n-step returns,
advantage learning (Bellemare et al. 2016) and a categorical return distribution (Bellemare et al. 2017).
"""

import numpy as np
import torch
from torch import Tensor

from rlgui.algorithms.algorithm import EPSILON, AlgorithmConfig, Metric
from rlgui.algorithms.deep.acceleration.cuda_graph import CudaGraphFunction
from rlgui.algorithms.deep.acceleration.flat_parameters import copy_parameters
from rlgui.algorithms.deep.common.base import GRADIENT_NORM
from rlgui.algorithms.deep.common.exploration import EpsilonGreedyExploration
from rlgui.algorithms.deep.common.losses import compute_categorical_td_loss, compute_td_loss
from rlgui.algorithms.deep.common.networks import NetworkPolicy, QNetwork, build_feature_extractor
from rlgui.algorithms.deep.common.off_policy import OffPolicyAlgorithm
from rlgui.algorithms.deep.common.preprocessing import Features
from rlgui.algorithms.deep.common.returns import apply_advantage_learning
from rlgui.algorithms.deep.dqn_settings import DQNSettings
from rlgui.algorithms.policy import Decision

LOSS = Metric("loss", "Loss", "mean per update", logarithmic=True)

_UPDATES_PER_REPORT = 50
_VECTOR_STEPS_PER_REPORT = 25
_MAX_UPDATES_PER_TARGET_PASS, _MAX_SAMPLES_PER_TARGET_PASS = 16, 2_048
_RANDOM_EXPLORATION_TERMINATIONS = 3


class GreedyPolicy(NetworkPolicy[QNetwork]):
    def compute_decision(
        self, features: Features, invalid_action_mask: Tensor | None, rng: np.random.Generator | None
    ) -> Decision:
        q_values = self.network.to_q_values(self.network(features), invalid_action_mask).cpu().numpy()
        scores = np.where(np.isneginf(q_values), np.nan, q_values)
        return Decision(q_values.argmax(axis=1), scores, q_values.max(axis=1))

    def compute_action_preferences(self, features: Tensor) -> Tensor:
        return self.network.to_q_values(self.network(features))


class DQN(OffPolicyAlgorithm[DQNSettings, QNetwork]):
    settings_class = DQNSettings
    training_attributes = (*OffPolicyAlgorithm.training_attributes, "_captured_q_values", "_captured_update")

    def __init__(self, task: AlgorithmConfig[DQNSettings]) -> None:
        super().__init__(task)
        self.target_network = self.modules["target"] = (
            self.add_target_network("target", self.network) if task.settings.target_network else self.network
        )
        if task.settings.random_exploration_steps:  # saved, so that a resumed run does not repeat the phase
            self.statistics["random_exploration_done"] = torch.zeros(())

    def build_network(self) -> QNetwork:
        settings = self.settings
        support = (
            torch.linspace(settings.value_min, settings.value_max, settings.atoms)
            if settings.distributional
            else None
        )
        feature_extractor = build_feature_extractor(self.preprocessor, settings)
        action_count = len(self.task.world.action_labels)
        return QNetwork(feature_extractor, settings.hidden_units, action_count, settings.dueling, support)

    def build_policy(self, network: QNetwork) -> GreedyPolicy:
        return GreedyPolicy(network, self.preprocessor, self.settings.frame_size)

    @property
    def replay_capacity(self) -> int:
        settings = self.settings
        if settings.replay:
            return settings.replay_size
        max_n_step = settings.n_step + round(max(settings.extra_n_step.start, settings.extra_n_step.end))
        return 2 * settings.minibatch_size + 4 * max_n_step * settings.environments

    def setup_training(self, seed: int) -> None:
        self._exploration = EpsilonGreedyExploration(self.settings.environments)
        self._captured_q_values = CudaGraphFunction(self._compute_q_values, self.task.device)
        self._captured_update = CudaGraphFunction(self.update_parameters, self.task.device)
        self._metric_sums = torch.zeros(2, device=self.task.device)  # of the loss and the gradient norm
        self._unreported_updates = 0
        super().setup_training(seed)

    def select_training_actions(self, env_slice: slice) -> np.ndarray:
        q_values = self._captured_q_values(self.replay_buffer.get_current_slots(env_slice)).cpu().numpy()
        epsilon, mean_repeat = self._get_exploration_parameters()
        return self._exploration.select_epsilon_greedy(q_values, epsilon, mean_repeat, self.rng, env_slice)

    def run_updates(self, count: int) -> None:
        settings, size, discount = self.settings, self.settings.minibatch_size, self.task.discount
        n_step = settings.n_step + round(settings.extra_n_step.get_value(self.schedule_step))
        if settings.replay:
            batch = self.replay_buffer.sample(count * size, n_step, discount, self.rng)
        else:
            batch = self.replay_buffer.get_newest(count * size, n_step, discount)
        # Updates share one forward pass of the target network for as long as it does not change.
        period = settings.target_period if settings.target_network else 1
        max_shared = min(_MAX_UPDATES_PER_TARGET_PASS, max(1, _MAX_SAMPLES_PER_TARGET_PASS // size))
        start = 0
        while start < count:
            shared = min(count - start, period - self.update_count % period, max_shared)
            self._captured_update(*(array[start * size : (start + shared) * size] for array in batch))
            self.record_updates(shared)
            start += shared
            if settings.target_network and self.update_count % period == 0:
                copy_parameters(self.network, self.target_network)
        self._unreported_updates += count

    def update_parameters(
        self, slots: Tensor, actions: Tensor, rewards: Tensor, discounts: Tensor, next_slots: Tensor
    ) -> None:
        """Take one gradient step per minibatch of these `ReplayBatch` fields.

        A CUDA graph captures this method, so it must not read a tensor's value on the host.
        """
        settings, network = self.settings, self.network
        features, invalid_action_mask = self.load_inputs(slots)
        with torch.no_grad():
            next_features, next_invalid_action_mask = self.load_inputs(next_slots)
            target_outputs = self.target_network(next_features)

        for start in range(0, len(slots), settings.minibatch_size):
            rows = slice(start, start + settings.minibatch_size)
            with torch.no_grad():
                # Double DQN selects the next action with the online network. Q⁻ always evaluates it.
                selector_outputs = network(next_features[rows]) if settings.double else target_outputs[rows]
                next_q_values = network.to_q_values(
                    selector_outputs, _slice_mask(next_invalid_action_mask, rows)
                )
                next_outputs = _gather_actions(target_outputs[rows], next_q_values.argmax(dim=1))

            outputs, minibatch_rewards = network(features[rows]), rewards[rows]
            if settings.action_gap:
                q_values = network.to_q_values(outputs.detach(), _slice_mask(invalid_action_mask, rows))
                minibatch_rewards = apply_advantage_learning(
                    minibatch_rewards, q_values, actions[rows], settings.action_gap
                )

            predictions = _gather_actions(outputs, actions[rows])
            # Both losses form the TD target r + γⁿ Q⁻(s′, a*) from these, with `returns.compute_td_target`.
            td_target_terms = minibatch_rewards[:, None], discounts[rows, None], next_outputs
            if network.support is None:
                loss = compute_td_loss(predictions, *td_target_terms, use_huber=settings.loss == "huber")
            else:
                loss = compute_categorical_td_loss(predictions, *td_target_terms, network.support)
            gradient_norm = self.optimizer.minimize(loss)
            self._metric_sums += torch.stack([loss.detach(), gradient_norm])

    def collect_step(self) -> np.ndarray:
        episode_returns = super().collect_step()
        if self._unreported_updates >= _UPDATES_PER_REPORT:
            loss, gradient_norm = (self._metric_sums / self._unreported_updates).tolist()
            self._metric_sums.zero_()
            self._unreported_updates = 0
            self.save_rollback_state()
            self.report_if_finite(LOSS, self.steps, loss)
            self.report_if_finite(GRADIENT_NORM, self.steps, gradient_norm)
        if self.steps // self.settings.environments % _VECTOR_STEPS_PER_REPORT == 0:
            self.report(EPSILON, self.steps, self._get_exploration_parameters()[0])
        return episode_returns

    def _get_exploration_parameters(self) -> tuple[float, float]:
        """Return ε, and the mean number of steps for which a random action is repeated."""
        settings = self.settings
        if self.steps < settings.random_exploration_steps and not self.statistics["random_exploration_done"]:
            if self.replay_buffer.termination_count < _RANDOM_EXPLORATION_TERMINATIONS:
                return 1.0, settings.mean_action_repeat
            self.statistics["random_exploration_done"].fill_(1)
        # A refill retraces the last steps of the schedule, so that the buffer regains its exploratory data.
        return settings.epsilon.get_value(max(0, self.schedule_step - self.refill_steps)), 1.0

    @torch.inference_mode()
    def _compute_q_values(self, slots: Tensor) -> Tensor:
        features, invalid_action_mask = self.load_inputs(slots)
        return self.network.to_q_values(self.network(features), invalid_action_mask)


def _gather_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """Return batch × atoms from `outputs` (batch × actions × atoms)."""
    return outputs.gather(1, actions[:, None, None].expand(-1, 1, outputs.shape[2]))[:, 0]


def _slice_mask(mask: Tensor | None, rows: slice) -> Tensor | None:
    return None if mask is None else mask[rows]
