"""Rollout collection for the policy-gradient algorithms."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from rlgui.algorithms.algorithm import AlgorithmConfig, Metric
from rlgui.algorithms.deep.acceleration.process_settings import pause_idle_threads
from rlgui.algorithms.deep.common.actor_critic_network import ActorCriticNetwork, CriticType, StochasticPolicy
from rlgui.algorithms.deep.common.base import GRADIENT_NORM, DeepAlgorithm
from rlgui.algorithms.deep.common.returns import compute_discounted_returns, compute_gae
from rlgui.algorithms.deep.common.rollout_buffer import RolloutBatch, RolloutBuffer
from rlgui.algorithms.deep.common.settings import CriticSettings, PolicyGradientSettings
from rlgui.worlds.batch import BatchOptions

ENTROPY = Metric("entropy", "Entropy", "nats")
VALUE_LOSS = Metric("loss", "Value loss", "mean squared error", logarithmic=True)

_UPDATES_PER_ROLLBACK_STATE = 10


class OnPolicyAlgorithm[SettingsT: PolicyGradientSettings](DeepAlgorithm[SettingsT, ActorCriticNetwork]):
    """A subclass sets `critic_type` and implements `update_parameters`."""

    training_attributes = ("rollout_buffer",)
    critic_type: CriticType
    needs_complete_episodes = False
    """Whether to update as soon as every environment has finished an episode."""

    def __init__(self, task: AlgorithmConfig[SettingsT]) -> None:
        super().__init__(task)
        self.value_scale = self.add_statistic("value_unit", torch.ones((), device=task.device))
        """The return that a critic output of 1 stands for."""
        self._is_new_task = False

    @abstractmethod
    def update_parameters(self, rollout: RolloutBatch) -> None:
        """Learn from `rollout` by calling `apply_gradients`. Its rewards are divided by `value_scale`."""

    @property
    def entropy_coefficient(self) -> float:
        return self.settings.entropy_bonus.get_value(self.schedule_step)

    def build_network(self) -> ActorCriticNetwork:
        return ActorCriticNetwork(
            self.preprocessor, self.settings, self.task.world.spaces[1], self.critic_type
        )

    def build_policy(self, network: ActorCriticNetwork) -> StochasticPolicy:
        return StochasticPolicy(network, self.preprocessor, self.settings.frame_size, self.value_scale)

    def get_learning_rate_scales(self) -> dict[Tensor, float]:
        actor_modules = self.network.distribution, self.network.feature_extractor, self.network.actor
        return {p: self.settings.actor_learning_rate_scale for m in actor_modules for p in m.parameters()}

    def suggest_smaller_settings(self) -> str:
        return f"environments={max(1, self.settings.environments // 2)}, or fewer rollout_steps"

    def reset_best_model(self) -> None:
        super().reset_best_model()
        self._is_new_task = True

    def setup_training(self, seed: int) -> None:
        options = BatchOptions(self.settings.frame_size)
        self.vector_envs = [self.task.world.make_batch(self.settings.environments, seed, options)]
        self.rollout_buffer = RolloutBuffer(self.settings.environments)

    def collect_step(self) -> np.ndarray:
        (vector_env,), buffer, distribution = self.vector_envs, self.rollout_buffer, self.network.distribution
        stacks, action_masks = (
            self.preprocessor.pack(vector_env.observations).clone(),
            vector_env.action_masks,
        )
        with torch.inference_mode():
            outputs = self.network.compute_actor_outputs(
                *self.preprocessor.prepare_inputs(stacks, action_masks)
            )
        actions = distribution.sample_actions(outputs.cpu().numpy(), self.rng)
        pause_idle_threads()
        result = vector_env.step(distribution.unscale_actions(actions))
        buffer.add(stacks, actions, action_masks, result)
        if len(buffer.steps) >= self.settings.rollout_steps:
            self._train(buffer.pop_rollout(np.full(len(actions), len(buffer.steps)), result.observations))
        elif self.needs_complete_episodes and (buffer.episode_end_steps > buffer.start_steps).all():
            self._train(buffer.pop_rollout(buffer.episode_end_steps, result.observations))
        return result.episode_returns

    @torch.inference_mode()
    def compute_advantages(self, rollout: RolloutBatch, values: np.ndarray, gae_lambda: float) -> np.ndarray:
        """Return GAE(λ) given V(sₜ). Truncation bootstraps from the final observation; termination from 0."""
        features = self.preprocessor.compute_features(self.preprocessor.pack(rollout.bootstrap_observations))
        last_values, final_values = np.split(self.network(features)[1].cpu().numpy(), [values.shape[1]])
        next_values = np.vstack([values[1:], last_values])
        next_values[rollout.truncated], next_values[rollout.terminated] = final_values, 0
        return compute_gae(
            rollout.rewards, values, next_values, rollout.dones, self.task.discount, gae_lambda
        )

    def apply_gradients(self, loss: Tensor, entropy: Tensor, value_loss: Tensor) -> None:
        """Take one optimizer step on `loss`, and report its gradient norm, `entropy` and `value_loss`."""
        step, gradient_norm = self.steps + self.settings.environments, self.optimizer.minimize(loss).item()
        self.record_updates()
        if self.critic_type:
            self.report_if_finite(VALUE_LOSS, step, (value_loss.detach() * self.value_scale**2).item())
        if self.update_count % _UPDATES_PER_ROLLBACK_STATE == 0 or not np.isfinite(gradient_norm):
            self.save_rollback_state()
        self.report_if_finite(GRADIENT_NORM, step, gradient_norm)
        self.report_if_finite(ENTROPY, step, entropy.item())

    def _train(self, rollout: RolloutBatch) -> None:
        if not self.update_count:
            self._calibrate(rollout)
        self.update_learning_rate()
        self.update_parameters(rollout._replace(rewards=rollout.rewards / self.value_scale.item()))
        if self._is_new_task and self.network.is_discrete:  # a deterministic policy has no gradient
            self.network.desaturate_logits(
                *self.preprocessor.prepare_inputs(rollout.stacks, rollout.action_masks)
            )
        self._is_new_task = False

    def _calibrate(self, rollout: RolloutBatch) -> None:
        """Set the scales of observations and values from the first rollout."""
        settings, preprocessor = self.settings, self.preprocessor
        if settings.standardise:
            (
                preprocessor.calibrate
                if rollout.terminated.any()
                else preprocessor.calibrate_from_partial_episodes
            )(rollout.stacks)
        if settings.scale_returns:
            # The λ-returns under a critic that outputs 0.
            decay = self.task.discount * (settings.gae_lambda if isinstance(settings, CriticSettings) else 1)
            returns = compute_discounted_returns(rollout.rewards, rollout.dones, decay)[rollout.sample_mask]
            self.value_scale.fill_(max(1.0, np.sqrt(np.square(returns).mean())))
