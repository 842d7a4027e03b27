import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.tree import DecisionTreeClassifier

from rlgui import MDP, load_world
from rlgui.algorithms.cross_entropy.elites import EliteDataset, compute_elite_weights
from rlgui.algorithms.cross_entropy.mlp_policy import BehaviorCloningPolicy
from rlgui.algorithms.cross_entropy.random_forest_policy import RandomForestPolicy
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings
from rlgui.algorithms.cross_entropy.tabular_policy import CountBasedPolicy


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=30), st.floats(0.01, 1), st.integers(0, 8))
def test_elites_are_group_best_but_never_group_worst(returns, fraction, size):
    expected, step = [], size or len(returns)
    for start in range(0, len(returns), step):
        group = returns[start : start + step]
        threshold = sorted(group)[-max(1, round(fraction * len(group)))]
        expected += [value >= threshold and value > min(group) for value in group]
    assert (
        compute_elite_weights(np.array(returns, float), fraction, size, weighted=False).tolist() == expected
    )


def test_elite_weights_are_proportional_to_advantage():
    assert compute_elite_weights(np.array([-1.0, 0, 4, 7, 7, 7]), 1, 3, True) == pytest.approx(
        [0, 1 / 3, 5 / 3, 0, 0, 0]
    )


def test_table_update_changes_only_visited_states():
    world = MDP.from_arrays(np.full((2, 2, 2), 0.5), np.zeros((2, 2)))
    settings = CrossEntropySettings(learning_rate=0.5, smoothing=1, prior_visits=4)
    table = CountBasedPolicy(world, settings)
    table.arrays["table"][:] = [0.25, 0.75]
    table.refit(EliteDataset(np.array([0, 0, 0]), np.array([0, 0, 1]), np.array([1.0, 2, 1])), settings, None)
    # The target is (3 + 1 + 1, 1 + 1 + 3) / 10.
    np.testing.assert_allclose(table.predict_probabilities(np.arange(2)), [[0.375, 0.625], [0.25, 0.75]])


def test_forest_predictions_match_scikit_learn():
    rng = np.random.default_rng(0)
    train_inputs, test_inputs = rng.normal(size=(2, 500, 2))
    actions = 2 * (
        train_inputs[:, 0] * train_inputs[:, 1] + rng.normal(size=500) > 0
    )  # the middle action is never taken
    forest, expected = (
        RandomForestPolicy(load_world("MountainCar-v0"), CrossEntropySettings(trees=2, leaves=40)),
        0,
    )
    for index, leaves in enumerate([40, 5]):
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(train_inputs, actions)
        forest.set_tree(index, tree, smoothing=0)
        expected += tree.predict_proba(test_inputs) / 2
    np.testing.assert_allclose(forest.predict_probabilities(test_inputs), np.insert(expected, 1, 0, axis=1))


@pytest.mark.parametrize("policy", ["linear", "mlp"])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "CartPole-v1", "Pendulum-v1"])
def test_gradients_match_finite_differences(name, policy):
    world, rng = load_world(name), np.random.default_rng(0)
    for space in world.spaces:
        space.seed(0)
    observations, actions = (np.array([space.sample() for _ in range(7)]) for space in world.spaces)
    model = BehaviorCloningPolicy(world, CrossEntropySettings(policy=policy, hidden_units=3), rng)

    def compute_loss(weights):
        model.arrays["weights"] = weights
        if name == "Pendulum-v1":  # whose torque runs from -2 to 2
            return ((model._compute_outputs(observations) - actions / 2) ** 2).mean() / 2
        return -np.log(model.predict_probabilities(observations)[np.arange(7), actions]).mean()

    weights = rng.normal(0, 0.3, model.weight_count)
    expected = approx_fprime(weights, compute_loss)
    tensor = torch.tensor(weights, requires_grad=True)
    model.compute_losses(
        tensor, EliteDataset(observations, actions, np.ones(7)), np.arange(7)
    ).sum().backward()
    assert tensor.grad.numpy() == pytest.approx(expected, abs=1e-5)


def test_refit_restores_torch_thread_count():
    settings, rng = CrossEntropySettings(policy="linear", fit_steps=1), np.random.default_rng(0)
    model = BehaviorCloningPolicy(load_world("FrozenLake-v1"), settings, rng)
    original_count = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        model.refit(EliteDataset(np.array([0]), np.array([2]), np.ones(1)), settings, rng)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original_count)
    # Adam's start step moves each weight with a gradient by the learning rate.
    assert model.arrays["weights"][:4] == pytest.approx([-0.03, -0.03, 0.03, -0.03])
