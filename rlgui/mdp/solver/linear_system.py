"""Policy evaluation as one linear system, (I - γP) V = r, with iterative refinement to full precision."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from rlgui.mdp.solver.bellman_backups import (
    apply_gauss_seidel,
    build_policy_chain,
    compute_advantages,
    eliminate_self_loops,
)
from rlgui.mdp.solver.discounted_model import EPSILON, DiscountedModel

_MAX_DIRECT_SOLVE_STATES = 1_000
_MAX_REFINEMENTS = 8


def solve_policy_values(
    model: DiscountedModel, policy: np.ndarray, initial_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of a deterministic `policy`, and their remainder below float64 resolution.

    A state whose pair is -1 terminates. At γ = 1 the policy must be proper.
    """
    chain = eliminate_self_loops(build_policy_chain(model.table, policy))
    solve = _make_linear_solver(DiscountedModel(chain))
    values, remainder, previous_norm = initial_values, np.zeros(len(initial_values)), np.inf
    for _ in range(_MAX_REFINEMENTS):
        correction = solve(compute_advantages(chain, values, remainder)[0])
        remainder += correction
        rounded = values + remainder
        values, remainder = rounded, remainder - (rounded - values)
        norm = np.abs(correction).max()
        if norm <= EPSILON * np.abs(values).max() / 16 or norm > previous_norm / 2:
            break
        previous_norm = norm
    return values, remainder


def _make_linear_solver(chain: DiscountedModel) -> Callable[[np.ndarray], np.ndarray]:
    """Return a solver. Large systems try BiCGSTAB first: the LU factors of a well-mixed chain are dense."""
    system = eye_array(chain.state_count, format="csr") - chain.transition_matrix
    preconditioner = LinearOperator(
        system.shape, lambda rewards: apply_gauss_seidel(chain.table, rewards), dtype=np.float64
    )
    factors = None

    def solve(rewards: np.ndarray) -> np.ndarray:
        nonlocal factors
        scale = np.abs(rewards).max()
        if scale == 0:
            return rewards
        if factors is None and chain.state_count > _MAX_DIRECT_SOLVE_STATES:
            with np.errstate(all="ignore"):
                scaled_rewards = rewards / scale
                solution = bicgstab(
                    system,
                    scaled_rewards,
                    preconditioner @ scaled_rewards,
                    rtol=1e-6,
                    maxiter=150,
                    M=preconditioner,
                )[0]
                if np.linalg.norm(system @ solution - scaled_rewards) <= 1e-4 * np.linalg.norm(
                    scaled_rewards
                ):
                    return solution * scale
        factors = factors or splu(system.tocsc())
        return factors.solve(rewards)

    return solve
