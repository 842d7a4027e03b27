"""The policies of a learned table."""

import numpy as np

from rlgui.algorithms.common.discretization import Discretizer
from rlgui.algorithms.policy import Decision, Policy, TabularPolicy, sample_categorical


class MaskAwarePolicy(Policy):
    """A policy that implements `select_actions`, of which `decide` is the unmasked case."""

    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        return self.select_actions(observations, None, rng)


class PolicyWithValues(MaskAwarePolicy):
    """Adds state values to the decisions of a `TabularPolicy`."""

    def __init__(self, policy: TabularPolicy, values: np.ndarray) -> None:
        self._policy, self._values, self.score_name = policy, values, policy.score_name

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        decision = self._policy.select_actions(observations, action_masks, rng, deterministic=deterministic)
        return decision._replace(values=self._values[observations])


class DiscretizedPolicy(MaskAwarePolicy):
    """Samples uniformly among the valid actions with the highest score in an observation's bin."""

    def __init__(
        self, discretizer: Discretizer, scores: np.ndarray, values: np.ndarray, score_name: str
    ) -> None:
        self._discretizer, self._scores = discretizer, scores.reshape(discretizer.state_count, -1)
        self._values, self.score_name = values, score_name

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        states = self._discretizer.discretize(observations)
        scores, values = self._scores[states], self._values[states]
        is_valid = np.ones(scores.shape, bool) if action_masks is None else action_masks
        scores = np.where(is_valid, scores, np.nan)
        ranking = np.where(np.isnan(scores), -np.inf, scores)
        max_scores = ranking.max(axis=1)
        if self.score_name == "Q-value":
            values = np.where(np.isfinite(max_scores), max_scores, values)
        is_greedy = is_valid & (ranking == max_scores[:, None])
        actions = is_greedy.argmax(axis=1) if deterministic else sample_categorical(is_greedy, rng)
        return Decision(actions, scores, values)
