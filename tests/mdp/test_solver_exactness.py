"""Every planner against a brute-force oracle and a linear program."""

from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import isfinite

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from rlgui import MDP, Run, solve
from rlgui.worlds.grid import GOAL, PIT, WALL, Cell, Grid
from tests.mdp import brute_force as brute

PLANNERS = [
    ("fast-solver", {}),
    ("value-iteration", {}),
    ("value-iteration", {"sweeps": "in-place"}),
    ("q-value-iteration", {}),
    ("q-value-iteration", {"sweeps": "in-place"}),
    ("policy-iteration", {}),
    ("policy-iteration", {"first_policy": "uniform"}),
    ("policy-iteration", {"first_policy": "first-action", "evaluation": "sweeps"}),
    ("policy-iteration", {"evaluation": "sweeps", "sweeps": "in-place", "seed": 1}),
]
planners = st.sampled_from(PLANNERS)


def assert_values(actual, exact, tolerance=1e-6):
    np.testing.assert_allclose(actual, np.array(exact, float), rtol=0, atol=tolerance)


@settings(max_examples=200)
@given(
    brute.sample_tables(),
    st.sampled_from([0, 0.5, 0.875, 1 - 2**-7, 1 - 2**-20]),
    planners,
    st.sampled_from([1e-6, 0.3]),
)
def test_discounted_values_and_ties_are_exact(table, discount, planner, tolerance):
    exact = brute.compute_optimal_values(table, Fraction(discount))
    solution = solve(brute.build_mdp(table), planner[0], discount=discount, tolerance=tolerance, **planner[1])
    assert solution.status == "converged"
    assert_values(solution.values, exact, tolerance)
    for state, actions in table.items():
        gaps = {
            str(a): exact[state] - brute.compute_backup(rows, exact, Fraction(discount))
            for a, rows in actions.items()
        }
        actual = solution.best_actions[str(state)]
        assert {action for action, gap in gaps.items() if gap == 0} <= set(actual)
        assert all(gaps[action] <= 1e-12 * (1 + max(map(abs, exact))) for action in actual)


@settings(max_examples=300)
@given(brute.sample_tables(), planners)
def test_undiscounted_values_and_policies_are_exact(table, planner):
    exact = brute.compute_optimal_values(table, 1)
    solution = solve(brute.build_mdp(table), planner[0], discount=1, **planner[1])
    assert_values(solution.values, exact)
    assert solution.status == ("converged" if all(map(isfinite, exact)) else "unbounded")
    finite = [state for state in table if isfinite(exact[state])]
    assert [state for state in table if solution.policy[state] >= 0] == finite
    results = [brute.analyze_undiscounted_chain(chain) for chain in brute.enumerate_chains(table)]
    terminating = {
        s
        for s in finite
        if any(not reachable_kinds[s] and values[s] == exact[s] for values, reachable_kinds, _ in results)
    }
    if solution.policy_probabilities is not None:
        assert solution.best_pairs[
            (solution.policy_probabilities > 0) & np.isin(solution.mdp.pair_state, finite)
        ].all()
    choices = [[table[s][int(a)] for a in solution.best_actions[str(s)]] or [brute.STOP] for s in table]
    for chain in product(*choices):
        values, reachable_kinds, _ = brute.analyze_undiscounted_chain(chain)
        for state in finite:
            assert values[state] == exact[state]
            assert reachable_kinds[state] <= (set() if state in terminating else {"zero"})


@settings(max_examples=100)
@given(brute.sample_tables(), brute.sample_tables(), st.sampled_from([0.5, 1]), planners)
def test_edit_discards_stale_values(before, after, discount, planner):
    run = Run(brute.build_mdp(before), planner[0], discount=0.99, **planner[1]).train()
    run.change(brute.build_mdp(after), discount)
    assert not run.done
    assert_values(run.train().snapshot().values, brute.compute_optimal_values(after, Fraction(discount)))


def solve_linear_program(mdp, discount, lower_bound=None):
    """Return the smallest values that satisfy V ≥ r + γP V for every pair."""
    pairs = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
    shape = mdp.pair_count, mdp.state_count
    transitions = sparse.coo_array(
        (discount * mdp.probability * ~mdp.terminated, (pairs, mdp.next_state)), shape
    )
    pair_to_state = sparse.coo_array((np.ones(shape[0]), (np.arange(shape[0]), mdp.pair_state)), shape)
    bounds = [(0, 0) if terminal else (lower_bound, None) for terminal in mdp.terminal_mask]
    rewards = np.bincount(pairs, mdp.probability * mdp.reward)
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(np.ones(shape[1]), transitions - pair_to_state, -rewards, bounds=bounds, options=options).x


@given(st.integers(0, 10**6), st.sampled_from([0.3, 0.95, 0.9999]), planners)
def test_random_sparse_mdp_matches_linear_program(seed, discount, planner):
    rng = np.random.default_rng(seed)
    transitions = np.zeros((3, 40, 40))
    for row in transitions.reshape(-1, 40):
        count = rng.integers(1, 4)
        row[rng.choice(40, count, replace=False)] = rng.dirichlet(np.ones(count))
    mdp = MDP.from_arrays(transitions, rng.normal(size=(40, 3)), discount)
    assert_values(solve(mdp, planner[0], **planner[1]).values, solve_linear_program(mdp, discount), 2e-6)


@pytest.mark.parametrize("discount", [0.9, 0.999])
@pytest.mark.parametrize("direction", [1, -1])
def test_periodic_ring_matches_linear_program(discount, direction):
    transitions = np.array([np.roll(np.eye(200), direction * stride, axis=1) for stride in (1, 2)])
    mdp = MDP.from_arrays(transitions, np.random.default_rng(0).normal(size=(200, 2)), discount)
    assert_values(solve(mdp).values, solve_linear_program(mdp, discount), 2e-6)


@given(st.integers(0, 10**6), planners)
def test_random_undiscounted_mdp_matches_linear_program(seed, planner):
    """Most policies are improper here, with a return of -∞."""
    rng = np.random.default_rng(seed)
    table = {
        state: {
            "on": [(0.6, state + 1, rng.normal() - 3), (0.4, int(rng.integers(30)), -10)],
            "about": [(0.5, int(next_state), -rng.random()) for next_state in rng.integers(30, size=2)],
            "back": [(1, int(rng.integers(state + 1)), -1)],
        }
        for state in range(30)
    }
    mdp = MDP.from_dict(table | {30: {}}, 1)
    assert_values(solve(mdp, planner[0], **planner[1]).values, solve_linear_program(mdp, 1), 2e-6)


@settings(max_examples=200)
@given(
    brute.sample_tables(),
    st.sampled_from([0, 0.875, 1 - 2**-20, 1]),
    st.sampled_from([{}, {"sweeps": "in-place"}, {"evaluation": "linear"}]),
    st.randoms(),
)
def test_policy_values_are_exact(table, discount, options, random):
    weights, chain = [], []
    for actions in table.values():
        counts = [random.randint(0, 2) for _ in actions]
        counts[random.randrange(len(counts))] += 1
        probabilities = [Fraction(count, sum(counts)) for count in counts]
        weights += probabilities
        rows = zip(probabilities, actions.values(), strict=True)
        chain.append(
            [
                (probability * p, *rest)
                for probability, outcomes in rows
                if probability
                for p, *rest in outcomes
            ]
        )
    exact = brute.compute_optimal_values(
        {state: {0: rows} for state, rows in enumerate(chain)}, Fraction(discount)
    )
    mdp = replace(brute.build_mdp(table), policy=np.array(weights, float))
    solution = solve(mdp, "policy-evaluation", discount=discount, **options)
    assert_values(solution.values, exact)
    assert solution.status == ("converged" if all(map(isfinite, exact)) else "unbounded")


@pytest.mark.parametrize(("discount", "slip"), [(0.99, 0.2), (1, 0.2), (0.99, 0.7), (1, 0)])
def test_band_sweeps_match_linear_program(discount, slip):
    grid = replace(Grid.blank(8, 150), slip=slip, step_reward=-0.04)
    grid = grid.painted((0, 149), GOAL).painted((4, 30), PIT).painted((slice(0, 6), 90), WALL)
    assert_values(solve(grid, discount=discount).values, solve_linear_program(grid.mdp, discount), 2e-6)


@pytest.mark.parametrize(("discount", "step_reward"), [(0.99, 0), (0.99999, -0.04), (1, -0.04), (1, 0)])
def test_iterative_linear_solver_matches_linear_program(discount, step_reward):
    cells = np.random.default_rng(0).choice(3, (36, 36), p=[0.92, 0.05, 0.03]).astype(np.uint16)
    grid = Grid(cells=cells, legend=(Cell(), WALL, PIT), slip=0.2, step_reward=step_reward).painted(
        (9, 25), GOAL
    )
    if step_reward:
        grid = grid.painted((20, 20), Cell(reward=0.042))
    exact = solve_linear_program(grid.mdp, discount, lower_bound=None if step_reward else 0)
    for name, options in PLANNERS[:6]:
        assert_values(solve(grid, name, discount=discount, **options).values, exact, 2e-6)
