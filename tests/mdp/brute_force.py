"""An independent oracle for tiny MDPs: evaluates every deterministic policy in exact fractions.

A table is {state: {action: [(probability, next_state, reward, terminated)]}}, with states numbered from 0.
"""

from fractions import Fraction
from itertools import product
from math import inf, nan

from hypothesis import strategies as st

from rlgui.worlds.finite.world import MDP

STOP = [(Fraction(1), 0, Fraction(0), True)]


@st.composite
def sample_tables(draw):
    state_count = draw(st.integers(1, 4))
    rewards = draw(st.sampled_from([(0, 0, 1, -1), (0, -1, -2), (0, 0, 0, 1), (1, 2, -3, -1, 0), (1, -1)]))
    unit = draw(st.sampled_from([Fraction(1), Fraction(1, 10)]))
    outcome = st.tuples(
        st.integers(1, 2),
        st.integers(0, state_count - 1),
        st.sampled_from(rewards),
        st.sampled_from([False, False, False, True]),
    )
    table = {}
    for state in range(state_count):
        table[state] = {}
        for action, rows in enumerate(
            draw(st.lists(st.lists(outcome, min_size=1, max_size=2), min_size=1, max_size=3))
        ):
            total = sum(row[0] for row in rows)
            table[state][action] = [
                (Fraction(weight, total), next_state, reward * unit, terminated)
                for weight, next_state, reward, terminated in rows
            ]
    return table


def build_mdp(table):
    return MDP.from_dict(
        {
            state: {
                action: [
                    (float(p), next_state, float(r), terminated) for p, next_state, r, terminated in rows
                ]
                for action, rows in actions.items()
            }
            for state, actions in table.items()
        }
    )


def compute_backup(rows, values, discount):
    return sum(
        p * (r + (0 if terminated or not discount else discount * values[next_state]))
        for p, next_state, r, terminated in rows
    )


def find_reachable(chain, start):
    """Return the states reachable from `start`, plus None if the episode can terminate."""
    visited, queue = {start}, [start]
    while queue:
        for _, next_state, _, terminated in chain[queue.pop()]:
            if terminated:
                visited.add(None)
            elif next_state not in visited:
                visited.add(next_state)
                queue.append(next_state)
    return visited


def solve_chain(chain, discount):
    """Return the chain's values, by Gauss-Jordan elimination."""
    size = len(chain)
    rows = [
        [Fraction(i == j) for j in range(size)] + [compute_backup(chain[i], None, 0)] for i in range(size)
    ]
    for state, outcomes in enumerate(chain):
        for p, next_state, _, terminated in outcomes:
            rows[state][next_state] -= 0 if terminated else discount * p
    for i in range(size):
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j in set(range(size)) - {i}:
            rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i], strict=True)]
    return [row[-1] for row in rows]


def analyze_undiscounted_chain(chain):
    """Return the values, the cycle kinds reachable from each state, and the kind of each recurrent state."""
    reachable = [find_reachable(chain, state) for state in range(len(chain))]
    kinds = {}
    for state, visited in enumerate(reachable):
        if None not in visited and all(state in reachable[other] for other in visited):
            cycle = [
                [(p, next_state, r, next_state == state) for p, next_state, r, _ in chain[s]]
                if s in visited
                else STOP
                for s in range(len(chain))
            ]
            gain, has_reward = (
                solve_chain(cycle, 1)[state],
                any(compute_backup(chain[s], None, 0) for s in visited),
            )
            kinds[state] = (
                "positive"
                if gain > 0
                else "negative"
                if gain < 0
                else "oscillating"
                if has_reward
                else "zero"
            )
    values = solve_chain([STOP if s in kinds else rows for s, rows in enumerate(chain)], 1)
    return values, [{kinds[s] for s in visited if s in kinds} for visited in reachable], kinds


def enumerate_chains(table):
    return product(*(actions.values() for actions in table.values()))


def compute_optimal_values(table, discount):
    if discount < 1:
        return [
            max(column)
            for column in zip(*(solve_chain(c, discount) for c in enumerate_chains(table)), strict=True)
        ]
    results = [analyze_undiscounted_chain(chain) for chain in enumerate_chains(table)]
    oscillating = {s for _, _, kinds in results for s, kind in kinds.items() if kind == "oscillating"}
    stopping = {s: actions | ({"stop": STOP} if s in oscillating else {}) for s, actions in table.items()}
    peaks = (
        [analyze_undiscounted_chain(chain) for chain in enumerate_chains(stopping)]
        if oscillating
        else results
    )

    def compute_value(state):
        gains = [
            reachable_kinds[state]
            for _, reachable_kinds, _ in results
            if "positive" in reachable_kinds[state]
        ]
        if gains:
            return inf if any("negative" not in cycle_kinds for cycle_kinds in gains) else nan
        limit, peak = (
            max(
                (
                    values[state]
                    for values, reachable_kinds, _ in candidates
                    if reachable_kinds[state] <= {"zero"}
                ),
                default=-inf,
            )
            for candidates in (results, peaks)
        )
        return limit if peak == limit else nan

    return [compute_value(state) for state in table]
