"""The migration from format 1 to format 2, which renames stored names. Plug-ins' own names are kept."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from rlgui.algorithms.algorithm import Metric
from rlgui.algorithms.setting_names import RENAMED_SETTINGS


class _Renames(NamedTuple):
    algorithms: str
    array_names: dict[str, str]
    """Applied to the components of the names under `algorithm/`."""


_ALGORITHM_RENAMES = [
    _Renames(
        "value-iteration q-value-iteration policy-evaluation policy-iteration",
        {"pace": "convergence", "followed": "policy_probabilities"},
    ),
    _Renames(
        "q-learning sarsa expected-sarsa double-q-learning td0",
        {"keeper": "best_model", "best": "q_values", "bar": "mean_return", "stream": "rng_state"},
    ),
    _Renames(
        "epsilon-greedy softmax ucb thompson ab-test",
        {"luck": "reward_rng_states", "streams": "rng_states"},
    ),
    _Renames(
        "cem",
        {
            "playing": "generation",
            "stream": "rng_state",
            "worth": "cumulative_discount",
            "chances": "probabilities",
            "chosen": "elite_mask",
            "spread": "std",
        },
    ),
    _Renames("imported", {"eyes": "cnn"}),
    _Renames(
        "dqn reinforce actor-critic a2c",
        {
            "trunk": "feature_extractor",
            "critic_trunk": "critic_feature_extractor",
            "choice": "distribution",
            "log_spread": "log_std",
            "spread": "std",
            "moment1": "exp_avg",
            "moment2": "exp_avg_sq",
            "search_over": "random_exploration_done",
        },
    ),
]
_ARRAY_RENAMES = {name: row.array_names for row in _ALGORITHM_RENAMES for name in row.algorithms.split()}
_WORLD_ARRAY_RENAMES = {
    "first_pair": "pair_offsets",
    "first_outcome": "outcome_offsets",
    "ends": "terminated",
}
_SETTING_RENAMES = RENAMED_SETTINGS | {"move_colours": "transpose_images"}
_WORLD_KEY_RENAMES = {"states_alike": "aliased"}
_METRIC_LABEL_RENAMES = {
    "true score per episode": "episode return",
    "mean score": "mean episode return",
    "Elites' return": "Elite return",
    "Distance to the exact values": "Value error",
    "True value of the greedy policy": "Policy value",
    "Share of best pulls": "Optimal action",
    "of all pulls so far": "fraction of all pulls",
    "Critic's loss": "Value loss",
}


def migrate_settings(algorithm: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    renames = _SETTING_RENAMES if algorithm in _ARRAY_RENAMES else {}
    return {renames.get(key, key): value for key, value in settings.items()}


def migrate_assignments(algorithm: str, text: str) -> str:
    """Rename the settings in each ` key=value` of a command or a variant's label."""
    renames = _SETTING_RENAMES if algorithm in _ARRAY_RENAMES else {}
    return re.sub(r"""(?<=[ '"])\w+(?==)""", lambda match: renames.get(match[0], match[0]), text)


def migrate_array_name(algorithm: str, name: str) -> str:
    section, separator, key = name.partition("/")
    renames = {"algorithm": _ARRAY_RENAMES.get(algorithm), "world": _WORLD_ARRAY_RENAMES}.get(section) or {}
    return section + separator + re.sub(r"\w+", lambda match: renames.get(match[0], match[0]), key)


def migrate_world(document: Mapping[str, Any]) -> dict[str, Any]:
    return {_WORLD_KEY_RENAMES.get(key, key): value for key, value in document.items()}


def migrate_metric(metric: Metric) -> Metric:
    title, unit = (_METRIC_LABEL_RENAMES.get(text, text) for text in (metric.title, metric.unit))
    return replace(metric, title=title, unit=unit)
