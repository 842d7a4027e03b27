"""REINFORCE (Williams 1992; Sutton and Barto, section 13.3): the policy gradient weighted by the return."""

import torch
from torch.nn import functional

from rlgui.algorithms.algorithm import AlgorithmConfig
from rlgui.algorithms.deep.common.losses import compute_policy_gradient_loss
from rlgui.algorithms.deep.common.on_policy import OnPolicyAlgorithm
from rlgui.algorithms.deep.common.returns import broadcast_episode_starts, compute_discounted_returns
from rlgui.algorithms.deep.common.rollout_buffer import RolloutBatch
from rlgui.algorithms.deep.policy_gradient_settings import ReinforceSettings

_BASELINE_STEP_SIZE = 0.1


class Reinforce(OnPolicyAlgorithm[ReinforceSettings]):
    settings_class = ReinforceSettings
    needs_complete_episodes = True

    def __init__(self, task: AlgorithmConfig[ReinforceSettings]) -> None:
        self.critic_type = "V" if task.settings.baseline == "learned" else None
        super().__init__(task)
        self._average_return = self.add_statistic("average_return", torch.zeros((), dtype=torch.float64))

    def update_parameters(self, rollout: RolloutBatch) -> None:
        settings = self.settings
        inputs = self.preprocessor.prepare_inputs(rollout.stacks, rollout.action_masks)
        log_probs, entropy, bound_penalty, values, _ = self.network.evaluate_actions(*inputs, rollout.actions)

        returns = compute_discounted_returns(rollout.rewards, rollout.dones, self.task.discount)
        advantages = returns - rollout.to_array(values)  # without a learned baseline, the values are 0
        if settings.weighting == "episode":
            advantages = broadcast_episode_starts(advantages, rollout.dones)
        if settings.baseline == "average":
            advantages -= self._update_average_baseline(advantages[rollout.sample_mask].mean())

        policy_loss = compute_policy_gradient_loss(log_probs, rollout.to_samples(advantages))
        actor_loss = policy_loss - self.entropy_coefficient * entropy + bound_penalty
        # Sum over each environment's steps: a mean would favor short episodes and change the optimal policy.
        actor_loss = actor_loss * (len(log_probs) / settings.environments)
        value_loss = functional.mse_loss(values, rollout.to_samples(returns))
        self.apply_gradients(actor_loss + settings.critic_weight * value_loss, entropy, value_loss)

    def _update_average_baseline(self, mean_return: float) -> float:
        """Return the average before `mean_return` is added: a baseline that depends on it is biased."""
        scale = self.value_scale.item()
        baseline = self._average_return.item() / scale if self.update_count else mean_return
        self._average_return.fill_(scale * (baseline + _BASELINE_STEP_SIZE * (mean_return - baseline)))
        return baseline
