"""A2C (Mnih et al. 2016): the policy gradient weighted by the advantage over a learned V(s)."""

from torch.nn import functional

from rlgui.algorithms.deep.common.losses import compute_policy_gradient_loss
from rlgui.algorithms.deep.common.on_policy import OnPolicyAlgorithm
from rlgui.algorithms.deep.common.rollout_buffer import RolloutBatch
from rlgui.algorithms.deep.policy_gradient_settings import A2CSettings


class A2C(OnPolicyAlgorithm[A2CSettings]):
    settings_class = A2CSettings
    critic_type = "V"

    def update_parameters(self, rollout: RolloutBatch) -> None:
        features, invalid_action_mask = self.preprocessor.prepare_inputs(rollout.stacks, rollout.action_masks)
        evaluation = self.network.evaluate_actions(features, invalid_action_mask, rollout.actions)

        values = rollout.to_array(evaluation.values)
        advantages = self.compute_advantages(rollout, values, self.settings.gae_lambda)

        policy_loss = compute_policy_gradient_loss(evaluation.log_probs, rollout.to_samples(advantages))
        value_loss = functional.mse_loss(evaluation.values, rollout.to_samples(advantages + values))
        actor_loss = policy_loss - self.entropy_coefficient * evaluation.entropy + evaluation.bound_penalty
        self.apply_gradients(
            actor_loss + self.settings.critic_weight * value_loss, evaluation.entropy, value_loss
        )
