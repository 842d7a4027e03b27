"""Q actor-critic (Sutton et al. 1999): the policy gradient weighted by a learned Q(s, a)."""

from torch.nn import functional

from rlgui.algorithms.deep.common.losses import compute_policy_gradient_loss
from rlgui.algorithms.deep.common.on_policy import OnPolicyAlgorithm
from rlgui.algorithms.deep.common.rollout_buffer import RolloutBatch
from rlgui.algorithms.deep.policy_gradient_settings import ActorCriticSettings


class ActorCritic(OnPolicyAlgorithm[ActorCriticSettings]):
    settings_class = ActorCriticSettings
    critic_type = "Q"

    def update_parameters(self, rollout: RolloutBatch) -> None:
        settings = self.settings
        log_probs, entropy, bound_penalty, state_values, q_values = self.network.evaluate_actions(
            *self.preprocessor.prepare_inputs(rollout.stacks, rollout.action_masks), rollout.actions
        )

        # Critic: V(s) is the mean of Q(s, ·) under the policy, so the λ-return is the target of Q(s, a).
        values = rollout.to_array(state_values)
        lambda_returns = values + self.compute_advantages(rollout, values, settings.gae_lambda)
        value_loss = functional.mse_loss(q_values, rollout.to_samples(lambda_returns))

        # Actor: it follows the critic, and never sees a reward.
        policy_loss = compute_policy_gradient_loss(
            log_probs, q_values - state_values if settings.baseline else q_values
        )
        actor_loss = policy_loss - self.entropy_coefficient * entropy + bound_penalty
        self.apply_gradients(actor_loss + settings.critic_weight * value_loss, entropy, value_loss)
