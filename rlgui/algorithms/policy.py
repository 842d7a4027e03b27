"""The policy interface: a batch of observations in, a batch of actions out."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rlgui.mdp.sparse_mdp import SparseMDP


class Decision(NamedTuple):
    """A policy's output for a batch of observations."""

    actions: np.ndarray
    scores: np.ndarray | None = None
    """Observations × actions: Q-values, probabilities or preferences; NaN for an invalid action."""
    values: np.ndarray | None = None
    """Per observation: the estimated discounted return V(s), if the policy has an estimate."""


class Policy(ABC):
    """Selects actions. A subclass needs to implement only `decide`."""

    score_name = "Q-value"
    """The label of `Decision.scores`."""
    frame_size = 84
    """The side, in pixels, of the Atari frames that the policy expects."""
    cacheable = False
    """Whether inference is slow and deterministic, so that an evaluation should cache the actions."""

    @abstractmethod
    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        """Select an action for each observation.

        Args:
            observations: One observation per row; state indices in a finite world.
            rng: The source of all randomness, for sampling and tie-breaking.
        """

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        """Call `decide`, and replace each masked action by the valid action with the highest score.

        Without scores, the replacement is a random valid action. Stochastic policies override this
        method to renormalize their distribution, and continuous ones to return their mean.

        Args:
            observations: As for `decide`.
            action_masks: Observations × actions, True where an action is valid; None if all are.
            rng: As for `decide`.
            deterministic: Select the action with the highest score, or a continuous policy's mean,
                independently of `rng`. Without scores, `decide` gets a generator with a fixed seed.
        """
        rng = np.random.default_rng(0) if deterministic else rng
        actions, scores, values = self.decide(observations, rng)
        if deterministic and scores is not None:
            actions = select_greedy(scores, action_masks)
        if action_masks is None:
            return Decision(actions, scores, values)
        if scores is None:
            replacements = sample_categorical(action_masks, rng)
        else:
            replacements, scores = select_greedy(scores, action_masks), np.where(action_masks, scores, np.nan)
        is_valid = action_masks[np.arange(len(observations)), actions]
        return Decision(np.where(is_valid, actions, replacements), scores, values)

    def compute_saliency(self, observation: np.ndarray) -> np.ndarray | None:
        """Return each pixel's influence on the action, as frames × height × width; None without images."""
        return None


class TabularPolicy(Policy):
    """Samples among a state's actions in proportion to their weights.

    Args:
        mdp: The MDP whose state indices are the observations.
        weights: Per state-action pair, such as probabilities, or 1 for each greedy action.
        scores: Per state-action pair, for `Decision.scores`.
        score_name: The label of `scores`.
    """

    def __init__(
        self, mdp: SparseMDP, weights: np.ndarray, scores: np.ndarray, score_name: str = "Q-value"
    ) -> None:
        self._mdp, self._weights, self._scores = mdp, weights, scores
        self.score_name = score_name

    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        weights, scores = self._gather_rows(observations)
        return Decision(sample_categorical(weights, rng), scores)

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        """The deterministic action has the highest weight, which need not have the highest score."""
        if not deterministic:
            return super().select_actions(observations, action_masks, rng)
        weights, scores = self._gather_rows(observations)
        return Decision(select_greedy(weights, action_masks), scores)

    def _gather_rows(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the scores of `states`, each as states × actions."""
        mdp = self._mdp
        pairs = mdp.pair_offsets[states, None] + np.arange(mdp.action_count)
        is_valid = pairs < mdp.pair_offsets[states + 1, None]
        rows, pairs = np.nonzero(is_valid)[0], pairs[is_valid]
        weights, scores = np.zeros(is_valid.shape), np.full(is_valid.shape, np.nan)
        weights[rows, mdp.pair_action[pairs]] = self._weights[pairs]
        scores[rows, mdp.pair_action[pairs]] = self._scores[pairs]
        # A state without a greedy action, such as one without a finite value, is uniform over its actions.
        has_no_weight = weights.sum(axis=1)[rows] == 0
        weights[rows[has_no_weight], mdp.pair_action[pairs[has_no_weight]]] = 1.0
        return weights, scores


def select_greedy(scores: np.ndarray, action_masks: np.ndarray | None) -> np.ndarray:
    """Return each row's first valid action with the highest score. NaN ranks below every finite score."""
    ranking = np.nan_to_num(scores.astype(np.float64), nan=np.finfo(np.float64).min)
    return (ranking if action_masks is None else np.where(action_masks, ranking, -np.inf)).argmax(axis=1)


def sample_categorical(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a column index for each row, in proportion to the row's `weights`."""
    cumulative = weights.cumsum(axis=1)
    return (cumulative > rng.random((len(cumulative), 1)) * cumulative[:, -1:]).argmax(axis=1)
