"""The network of a policy-gradient algorithm: an actor for discrete or continuous actions, and a critic."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlgui.algorithms.deep.common.distributions import CategoricalDistribution, DiagonalGaussianDistribution
from rlgui.algorithms.deep.common.networks import NetworkPolicy, build_feature_extractor
from rlgui.algorithms.deep.common.preprocessing import Features, ImagePreprocessor, ObservationPreprocessor
from rlgui.algorithms.deep.common.settings import PolicyGradientSettings
from rlgui.algorithms.policy import Decision

CriticType = Literal["V", "Q"] | None

_INVALID_ACTION_LOGIT = -1e9  # −inf would make the entropy NaN
_MIN_EXPLORATION = 0.1


class ActionEvaluation(NamedTuple):
    log_probs: Tensor
    entropy: Tensor
    """The mean over the batch."""
    bound_penalty: Tensor | float
    """See `DiagonalGaussianDistribution.compute_bound_penalty`; 0 for discrete actions."""
    values: Tensor
    """V(s); zeros without a critic."""
    q_values: Tensor
    """Q(s, a); V(s) without a Q critic."""


class ActorCriticNetwork(nn.Module):
    def __init__(
        self,
        preprocessor: ObservationPreprocessor,
        settings: PolicyGradientSettings,
        action_space: spaces.Space,
        critic_type: CriticType,
    ) -> None:
        super().__init__()
        units, action_size = settings.hidden_units, spaces.flatdim(action_space)
        self.critic_type, self.is_discrete = critic_type, not isinstance(action_space, spaces.Box)
        self.distribution = (
            DiagonalGaussianDistribution(action_space, settings.initial_std)
            if isinstance(action_space, spaces.Box)
            else CategoricalDistribution()
        )
        self.feature_extractor = build_feature_extractor(preprocessor, settings)
        self.actor = nn.Linear(units, action_size)
        with torch.no_grad():  # start with a nearly uniform policy
            self.actor.weight.mul_(0.01)
            self.actor.bias.zero_()
        if critic_type:
            # Convolutions are too expensive to duplicate. Small networks learn better unshared.
            self.critic_feature_extractor = (
                None
                if isinstance(preprocessor, ImagePreprocessor)
                else build_feature_extractor(preprocessor, settings)
            )
            self.value = nn.Linear(units, 1)
        if critic_type == "Q":
            self.advantage = nn.Linear(units, action_size if self.is_discrete else 2 * action_size)
            for parameter in self.advantage.parameters():  # an untrained critic must not move the actor
                nn.init.zeros_(parameter)

    def compute_actor_outputs(self, features: Features, invalid_action_mask: Tensor | None = None) -> Tensor:
        """Return the logits or the action means."""
        return self._apply_actor(self.feature_extractor(features), invalid_action_mask)

    def forward(self, features: Features, invalid_action_mask: Tensor | None = None) -> tuple[Tensor, ...]:
        """Return the actor's outputs, V(s) (zeros without a critic) and the critic's last hidden layer."""
        latent = self.feature_extractor(features)
        outputs = self._apply_actor(latent, invalid_action_mask)
        if not self.critic_type:
            return outputs, outputs.new_zeros(len(outputs)), latent
        if self.critic_feature_extractor is not None:
            latent = self.critic_feature_extractor(features)
        return outputs, self.value(latent)[:, 0], latent

    def evaluate_actions(
        self, features: Features, invalid_action_mask: Tensor | None, actions: Tensor
    ) -> ActionEvaluation:
        outputs, values, latent = self(features, invalid_action_mask)
        policy, q_values = self.distribution(outputs), values
        if self.critic_type == "Q":
            # Q is V plus terms with mean 0 under the policy: compatible features (Sutton et al. 1999).
            compatible_features = self.distribution.compute_compatible_features(outputs, actions)
            q_values = values + (self.advantage(latent) * compatible_features).sum(dim=1)
        bound_penalty = self.distribution.compute_bound_penalty(outputs)
        return ActionEvaluation(
            policy.log_prob(actions), policy.entropy().mean(), bound_penalty, values, q_values
        )

    @torch.no_grad()
    def desaturate_logits(self, features: Features, invalid_action_mask: Tensor | None) -> None:
        """Scale the logits down until non-greedy actions have a mean probability of `_MIN_EXPLORATION`."""
        logits = self.compute_actor_outputs(features, invalid_action_mask)
        logits = logits[(logits > _INVALID_ACTION_LOGIT).sum(dim=1) > 1]
        for scale in np.geomspace(1, 1e-3, 31).tolist():
            if not len(logits) or (scale * logits).softmax(dim=1).amax(dim=1).mean() <= 1 - _MIN_EXPLORATION:
                break
        for parameter in self.actor.parameters():
            parameter.mul_(scale)

    def _apply_actor(self, latent: Tensor, invalid_action_mask: Tensor | None) -> Tensor:
        outputs = self.actor(latent)
        if invalid_action_mask is None:
            return outputs
        return outputs.masked_fill(invalid_action_mask, _INVALID_ACTION_LOGIT)


class StochasticPolicy(NetworkPolicy[ActorCriticNetwork]):
    score_name = "Probability"
    is_stochastic = True

    def __init__(
        self,
        network: ActorCriticNetwork,
        preprocessor: ObservationPreprocessor,
        frame_size: int,
        value_scale: Tensor,
    ) -> None:
        super().__init__(network, preprocessor, frame_size)
        self._value_scale = value_scale

    def compute_action_preferences(self, features: Tensor) -> Tensor:
        return self.network.compute_actor_outputs(features)

    def compute_decision(
        self, features: Features, invalid_action_mask: Tensor | None, rng: np.random.Generator | None
    ) -> Decision:
        network, distribution = self.network, self.network.distribution
        output_tensor, values, _ = network(features, invalid_action_mask)
        outputs, probabilities = output_tensor.cpu().numpy(), None
        if network.is_discrete:
            probabilities = output_tensor.softmax(dim=1).cpu().numpy()
            probabilities[outputs == _INVALID_ACTION_LOGIT] = np.nan
        actions = distribution.get_mode(outputs) if rng is None else distribution.sample_actions(outputs, rng)
        values = (values * self._value_scale).cpu().numpy() if network.critic_type else None
        return Decision(distribution.unscale_actions(actions), probabilities, values)
