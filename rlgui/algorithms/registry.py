"""The algorithm registry. An algorithm's module is imported only when the algorithm is used."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from gymnasium.spaces import Box, Discrete

from rlgui.algorithms.algorithm import Algorithm
from rlgui.errors import InputError, build_unknown_name_error
from rlgui.installed_plugins import load_installed_plugins
from rlgui.worlds.base import World


@dataclass(frozen=True)
class Need:
    """A requirement that an algorithm places on a world.

    Args:
        description: Completes the error message "it needs ...".
        predicate: Returns whether a world meets the requirement.
    """

    description: str
    predicate: Callable[[World], bool]


TRANSITION_TABLE = Need("a world with a transition table", lambda world: world.is_finite)
DISCRETE_ACTIONS = Need(
    "discrete actions", lambda world: world.is_finite or isinstance(world.spaces[1], Discrete)
)
FLAT_OBSERVATIONS = Need(
    "observations of a fixed size", lambda world: world.is_finite or world.spaces[0].is_np_flattenable
)
DISCRETE_OR_BOX_ACTIONS = Need(
    "a Discrete or Box action space",
    lambda world: world.is_finite or isinstance(world.spaces[1], Discrete | Box),
)
NON_IMAGE_OBSERVATIONS = Need(
    "discrete or vector observations, not images",
    lambda world: world.is_finite or not (world.frame_stack or len(world.spaces[0].shape or ()) > 1),
)
DISTINCT_STATES = Need("a distinct observation for each state", lambda world: not world.has_aliased_states)
BANDIT_WORLD = Need("a bandit world", lambda world: world.is_bandit)

PLANNING = "Planning"
TEMPORAL_DIFFERENCE = "Temporal difference"
BANDITS = "Bandits"
SEARCH = "Policy search"
DEEP = "Deep learning"
PLUGINS = "Plug-ins"


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What callers may assume of an algorithm, without importing it."""

    is_planner: bool = False
    """Computes values from the transition table: `solve` accepts it, and the window keeps a timeline."""
    is_bandit_strategy: bool = False
    """Listed first in a bandit world, and included in the window's strategy comparison."""
    uses_torch: bool = False
    """Has a device, and is slow to import."""
    is_plugin: bool = False
    """Registered by the user."""


@dataclass(frozen=True)
class AlgorithmSpec:
    name: str
    title: str
    family: str
    """The display category. Behavior depends on `capabilities` instead."""
    target: str | type[Algorithm]
    """The class, or its import path "module:Class"."""
    needs: tuple[Need, ...]
    summary: str
    capabilities: Capabilities = Capabilities()

    def load_class(self) -> type[Algorithm]:
        return resolve_name(self.target) if isinstance(self.target, str) else self.target

    def supports(self, world: World) -> bool:
        return all(need.predicate(world) for need in self.needs)

    def check_supports(self, world: World) -> None:
        for need in self.needs:
            if not need.predicate(world):
                alternatives = ", ".join(spec.name for spec in list_compatible_algorithms(world)) or "none"
                reason = f"{world.no_table_reason} ".lstrip() if need is TRANSITION_TABLE else ""
                raise InputError(
                    f"{self.name} does not support {world.name}: it needs {need.description}. {reason}"
                    f"Compatible algorithms: {alternatives}."
                )


_TABULAR = (DISCRETE_ACTIONS, FLAT_OBSERVATIONS, NON_IMAGE_OBSERVATIONS, DISTINCT_STATES)
_BUILT_IN_SPECS = [
    AlgorithmSpec(
        "value-iteration",
        "Value iteration",
        PLANNING,
        "rlgui.algorithms.planning.value_iteration:ValueIteration",
        (TRANSITION_TABLE,),
        "Applies the Bellman optimality backup to every state until the values converge.",
        Capabilities(is_planner=True),
    ),
    AlgorithmSpec(
        "q-value-iteration",
        "Q-value iteration",
        PLANNING,
        "rlgui.algorithms.planning.q_value_iteration:QValueIteration",
        (TRANSITION_TABLE,),
        "Value iteration on a table of Q-values, one for each state and action.",
        Capabilities(is_planner=True),
    ),
    AlgorithmSpec(
        "policy-iteration",
        "Policy iteration",
        PLANNING,
        "rlgui.algorithms.planning.policy_iteration:PolicyIteration",
        (TRANSITION_TABLE,),
        "Evaluates a policy, makes it greedy for those values, and repeats until it is stable.",
        Capabilities(is_planner=True),
    ),
    AlgorithmSpec(
        "policy-evaluation",
        "Policy evaluation",
        PLANNING,
        "rlgui.algorithms.planning.policy_evaluation:PolicyEvaluation",
        (TRANSITION_TABLE,),
        "Computes the values of the world's policy, or of the uniform policy if it has none.",
        Capabilities(is_planner=True),
    ),
    AlgorithmSpec(
        "fast-solver",
        "Fast solver",
        PLANNING,
        "rlgui.algorithms.planning.hybrid_solver:HybridSolver",
        (TRANSITION_TABLE,),
        "The fastest exact solver: Gauss-Seidel sweeps in varying order, then policy iteration.",
        Capabilities(is_planner=True),
    ),
    AlgorithmSpec(
        "q-learning",
        "Q-learning",
        TEMPORAL_DIFFERENCE,
        "rlgui.algorithms.tabular.q_learning:QLearning",
        _TABULAR,
        "Off-policy TD control: learns the Q-values of the greedy policy while exploring.",
    ),
    AlgorithmSpec(
        "sarsa",
        "SARSA",
        TEMPORAL_DIFFERENCE,
        "rlgui.algorithms.tabular.sarsa:Sarsa",
        _TABULAR,
        "On-policy TD control: learns the Q-values of the behavior policy, exploration included.",
    ),
    AlgorithmSpec(
        "expected-sarsa",
        "Expected SARSA",
        TEMPORAL_DIFFERENCE,
        "rlgui.algorithms.tabular.expected_sarsa:ExpectedSarsa",
        _TABULAR,
        "SARSA with the expectation over the next actions in place of a sampled action.",
    ),
    AlgorithmSpec(
        "double-q-learning",
        "Double Q-learning",
        TEMPORAL_DIFFERENCE,
        "rlgui.algorithms.tabular.double_q_learning:DoubleQLearning",
        _TABULAR,
        "One Q-table selects the next action and another evaluates it, which removes maximization bias.",
    ),
    AlgorithmSpec(
        "td0",
        "TD(0)",
        TEMPORAL_DIFFERENCE,
        "rlgui.algorithms.tabular.td0:TD0",
        _TABULAR,
        "TD prediction: learns the values of the world's policy, or of the uniform policy.",
    ),
    AlgorithmSpec(
        "thompson",
        "Thompson sampling",
        BANDITS,
        "rlgui.algorithms.bandits.thompson:Thompson",
        (BANDIT_WORLD,),
        "Pulls each arm with the posterior probability that it is optimal.",
        Capabilities(is_bandit_strategy=True),
    ),
    AlgorithmSpec(
        "ucb",
        "UCB",
        BANDITS,
        "rlgui.algorithms.bandits.ucb:UCB",
        (BANDIT_WORLD,),
        "Pulls the arm with the highest upper confidence bound.",
        Capabilities(is_bandit_strategy=True),
    ),
    AlgorithmSpec(
        "epsilon-greedy",
        "ε-greedy",
        BANDITS,
        "rlgui.algorithms.bandits.epsilon_greedy:EpsilonGreedy",
        (BANDIT_WORLD,),
        "Pulls the arm with the highest estimated value, or a random arm with probability ε.",
        Capabilities(is_bandit_strategy=True),
    ),
    AlgorithmSpec(
        "softmax",
        "Softmax",
        BANDITS,
        "rlgui.algorithms.bandits.softmax:Softmax",
        (BANDIT_WORLD,),
        "Samples arms from a softmax over their estimated values.",
        Capabilities(is_bandit_strategy=True),
    ),
    AlgorithmSpec(
        "ab-test",
        "A/B test",
        BANDITS,
        "rlgui.algorithms.bandits.ab_test:ABTest",
        (BANDIT_WORLD,),
        "Samples every arm equally, tests for significance, and commits to the best arm.",
        Capabilities(is_bandit_strategy=True),
    ),
    AlgorithmSpec(
        "dqn",
        "DQN",
        DEEP,
        "rlgui.algorithms.deep.dqn:DQN",
        (DISCRETE_ACTIONS, FLAT_OBSERVATIONS),
        "Q-learning with a neural network, experience replay and a target network.",
        Capabilities(uses_torch=True),
    ),
    AlgorithmSpec(
        "a2c",
        "A2C",
        DEEP,
        "rlgui.algorithms.deep.a2c:A2C",
        (DISCRETE_OR_BOX_ACTIONS, FLAT_OBSERVATIONS),
        "Actor-critic with advantages, n-step returns, many environments and an entropy bonus.",
        Capabilities(uses_torch=True),
    ),
    AlgorithmSpec(
        "actor-critic",
        "Actor-critic",
        DEEP,
        "rlgui.algorithms.deep.actor_critic:ActorCritic",
        (DISCRETE_OR_BOX_ACTIONS, FLAT_OBSERVATIONS),
        "Policy gradient with a learned Q-function as the critic.",
        Capabilities(uses_torch=True),
    ),
    AlgorithmSpec(
        "reinforce",
        "REINFORCE",
        DEEP,
        "rlgui.algorithms.deep.reinforce:Reinforce",
        (DISCRETE_OR_BOX_ACTIONS, FLAT_OBSERVATIONS),
        "Monte Carlo policy gradient: weights each action's log-probability by its return.",
        Capabilities(uses_torch=True),
    ),
    AlgorithmSpec(
        "cem",
        "Cross-entropy method",
        SEARCH,
        "rlgui.algorithms.cross_entropy.cem:CrossEntropy",
        (DISCRETE_OR_BOX_ACTIONS, FLAT_OBSERVATIONS, NON_IMAGE_OBSERVATIONS, DISTINCT_STATES),
        "Samples many episodes, selects the elite ones, and fits the policy to them.",
    ),
]
ALGORITHMS = {spec.name: spec for spec in _BUILT_IN_SPECS}
IMPORTED = AlgorithmSpec(
    "imported",
    "Imported agent",
    DEEP,
    "rlgui.algorithms.importers.agent:ImportedAgent",
    (DISCRETE_OR_BOX_ACTIONS, FLAT_OBSERVATIONS),
    "An agent trained by another library, for inference only.",
    Capabilities(uses_torch=True),
)
"""Not in `ALGORITHMS`: it is created only by opening a file."""


def add_algorithm(spec: AlgorithmSpec) -> None:
    """Register a plug-in. It may replace an earlier plug-in, as when a notebook cell runs again."""
    if any(spec.name == built_in.name for built_in in (*_BUILT_IN_SPECS, IMPORTED)):
        raise InputError(f"rlgui already has an algorithm named {spec.name}. Choose another name.")
    ALGORITHMS[spec.name] = spec


def list_algorithms() -> dict[str, AlgorithmSpec]:
    """Return all algorithms by name, including those of installed plug-ins."""
    load_installed_plugins()
    return ALGORITHMS


def find_algorithm(name: str) -> AlgorithmSpec:
    """Look up a name or a title. Without an exact match, letter case and separators are ignored."""
    if name == IMPORTED.name:
        return IMPORTED
    if not isinstance(name, str):
        raise InputError(f"algorithm must be a name, such as 'dqn', not {name!r:.60}.")
    if name in list_algorithms():
        return ALGORITHMS[name]
    for spec in ALGORITHMS.values():
        if _normalize_name(name) in (_normalize_name(spec.name), _normalize_name(spec.title)):
            return spec
    raise build_unknown_name_error("algorithm", name, ALGORITHMS)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def list_compatible_algorithms(world: World) -> list[AlgorithmSpec]:
    """Return the algorithms that support `world`, the default first: for a bandit, a bandit strategy."""
    specs = [spec for spec in list_algorithms().values() if spec.supports(world)]
    return sorted(specs, key=lambda spec: not spec.capabilities.is_bandit_strategy)
