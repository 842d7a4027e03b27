"""Planners against QuantEcon and mdpsolver, on the same tables. Each time is the minimum CPU time."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.report import Row, main
from rlgui import MDP, Run, solve
from rlgui.worlds.grid import GOAL, WALL, Grid

DISCOUNT, TOLERANCE = 0.99, 1e-6


def measure_cpu_time[Result](function: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = function()
        times.append(time.process_time() - started)
    return min(times), result


def make_slippery_grid(side: int, goal: tuple[int, int]) -> Grid:
    return replace(Grid.blank(side, side), slip=0.2, step_reward=-0.04, discount=DISCOUNT).painted(goal, GOAL)


def make_random_mdp(state_count: int, action_count: int, outcome_count: int) -> MDP:
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(state_count), outcome_count)
    transitions = [
        sparse.csr_array(
            (
                rng.dirichlet(np.ones(outcome_count), state_count).ravel(),
                (rows, rng.integers(state_count, size=len(rows))),
            ),
            (state_count, state_count),
        )
        for _ in range(action_count)
    ]
    return MDP.from_arrays(transitions, rng.random((state_count, action_count)), DISCOUNT)


def to_pair_arrays(mdp: MDP) -> tuple[np.ndarray, sparse.csr_matrix, np.ndarray, np.ndarray]:
    """Return rewards, transitions, states and actions per pair. Terminal states get a 0-reward self-loop."""
    terminal = np.flatnonzero(mdp.terminal_mask)
    transitions = sparse.csr_matrix(
        (mdp.probability, mdp.next_state, mdp.outcome_offsets), (mdp.pair_count, mdp.state_count)
    )
    transitions = sparse.vstack(
        [transitions, sparse.identity(mdp.state_count, format="csr")[terminal]], "csr"
    )
    transitions.sum_duplicates()
    rewards = np.append(
        np.add.reduceat(mdp.probability * mdp.reward, mdp.outcome_offsets[:-1]), 0.0 * terminal
    )
    states, actions = np.append(mdp.pair_state, terminal), np.append(mdp.pair_action, 0 * terminal)
    order = np.argsort(states, kind="stable")
    return rewards[order], transitions[order], states[order], actions[order]


def make_quantecon_solver(mdp: MDP, method: str) -> Callable[[], np.ndarray]:
    rewards, transitions, states, actions = to_pair_arrays(mdp)
    problem = DiscreteDP(rewards, transitions, DISCOUNT, states, actions)
    # Its values are within half of epsilon.
    return lambda: problem.solve(method, epsilon=2 * TOLERANCE, max_iter=100_000).v


def make_mdpsolver_solver(mdp: MDP) -> Callable[[], np.ndarray]:
    rewards, transitions, states, _ = to_pair_arrays(mdp)
    by_state = [
        pairs.tolist() for pairs in np.split(np.arange(len(states)), np.flatnonzero(np.diff(states)) + 1)
    ]
    rows, model = transitions.tolil(), mdpsolver.model()
    model.mdp(
        discount=DISCOUNT,
        rewards=[rewards[pairs].tolist() for pairs in by_state],
        tranMatProbs=[rows.data[pairs].tolist() for pairs in by_state],
        tranMatColumns=[rows.rows[pairs].tolist() for pairs in by_state],
    )

    def solve_model() -> np.ndarray:
        model.solve(tolerance=TOLERANCE, parallel=False)
        return np.array(model.getValueVector())

    return solve_model


def compare_solvers(
    workload: str,
    mdp: MDP,
    algorithm: str | None,
    baseline: str,
    baseline_solver: Callable[[], np.ndarray],
    target: float,
) -> Row:
    # mdpsolver would start a second run from its answer.
    baseline_seconds, expected = measure_cpu_time(baseline_solver, 1 if baseline == "mdpsolver" else 2)
    seconds, solution = measure_cpu_time(partial(solve, mdp, algorithm, tolerance=TOLERANCE))
    gap = np.abs(solution.values - expected).max()
    speedup = baseline_seconds / seconds
    measured = f"{speedup:.1f}x: {seconds:.3f} s against {baseline_seconds:.3f} s; values differ by {gap:.0e}"
    return Row(
        workload, measured, f"{target:g}x {baseline}", bool(speedup >= target and gap <= 2 * TOLERANCE)
    )


def measure_edit_latency() -> Row:
    grid, times = make_slippery_grid(100, (30, 60)), []
    run = Run(grid, "fast-solver").train()

    def solve_edited_grid() -> None:
        run.change(grid)
        run.train().snapshot()

    for cell in [(31, 60), (5, 5), (80, 20), (50, 50), (30, 59)]:
        grid = grid.painted(cell, WALL)
        times.append(measure_cpu_time(solve_edited_grid, 1)[0])
    return Row(
        "Edit a 100×100 grid, to exact values",
        f"{1000 * max(times):.0f} ms at worst",
        "100 ms",
        max(times) <= 0.1,
    )


def measure_large_grid(discount: float) -> Row:
    tracemalloc.start()
    seconds, solution = measure_cpu_time(
        lambda: solve(make_slippery_grid(1000, (300, 600)), discount=discount), 1
    )
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    measured = f"{peak:.2f} GB of arrays, {seconds:.1f} s"
    workload = f"Build and solve a 1,000×1,000 grid, discount {discount:g}"
    return Row(workload, measured, "2 GB", peak <= 2 and solution.status == "converged")


def measure() -> Iterator[Row]:
    modified_policy_iteration = "QuantEcon modified policy iteration"
    for goal in [(0, 0), (0, 299), (299, 0), (299, 299), (0, 150), (110, 190)]:
        grid = make_slippery_grid(300, goal).mdp
        workload = f"Solve a 300×300 slippery grid, goal at {goal}"
        yield compare_solvers(
            workload, grid, None, modified_policy_iteration, make_quantecon_solver(grid, "mpi"), 4
        )
    yield compare_solvers(workload, grid, None, "mdpsolver", make_mdpsolver_solver(grid), 4)
    value_iteration = make_quantecon_solver(grid, "vi")
    yield compare_solvers(
        "Value iteration, the same grid",
        grid,
        "value-iteration",
        "QuantEcon value iteration",
        value_iteration,
        2,
    )
    for shape in [(100_000, 4, 5), (10_000, 10, 10)]:
        world = make_random_mdp(*shape)
        workload = "Solve a random MDP: {:,} states, {} actions, {} outcomes".format(*shape)
        yield compare_solvers(
            workload, world, None, modified_policy_iteration, make_quantecon_solver(world, "mpi"), 2
        )
    yield compare_solvers(workload, world, None, "mdpsolver", make_mdpsolver_solver(world), 2)
    yield measure_edit_latency()
    yield measure_large_grid(DISCOUNT)
    yield measure_large_grid(1)


if __name__ == "__main__":
    main(measure)
