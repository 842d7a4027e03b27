"""Selection of a run's best table. Discretization aliases states, so the greedy policy can get worse.

A frozen candidate acts greedily in a second environment, for a few steps at each evaluation step.
The final table is evaluated on demand, in a third environment, so that a query changes no later result.
"""

from collections.abc import Mapping
from contextlib import closing, suppress
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from rlgui.algorithms.algorithm import saved_array
from rlgui.algorithms.common.best_model_selection import should_replace_best
from rlgui.algorithms.tabular.environment_adapters import DiscretizedEnvAdapter
from rlgui.algorithms.tabular.hooks import TabularState, TDParameters
from rlgui.algorithms.tabular.value_tables import (
    create_tabular_state,
    restore_tabular_state,
    serialize_tabular_state,
)
from rlgui.errors import InputError, RunError
from rlgui.mdp.sampling import create_rng_state

_EVALUATION_INTERVAL, _STEPS_PER_INTERVAL = 1_000, 200
_PREFIX = "best_model."
_NO_STEP = -1


class Checkpoint(NamedTuple):
    q_values: np.ndarray
    step: int
    best_mean_return: float = -np.inf
    """The highest mean return of any evaluation so far; -inf before the first."""


class BestModelSelector:
    """`kernels` are those of the default hooks, which do not learn."""

    def __init__(
        self, training_adapter: DiscretizedEnvAdapter, kernels: SimpleNamespace, episode_count: int, seed: int
    ) -> None:
        self._adapter = DiscretizedEnvAdapter(training_adapter.world, kernels, training_adapter.discretizer)
        self._candidate, self._candidate_step = _create_candidate(self._adapter, seed), 0
        self._returns, self._seed = np.full(episode_count, np.nan), seed
        self._best = Checkpoint(np.zeros_like(self._candidate.tables[0]), 0)
        self._resolved_step = _NO_STEP
        """The step whose table `_best` has already been compared with, as in an exported file."""
        self._cached_selection: tuple[int, Checkpoint] | None = None

    def get_next_evaluation_step(self, steps: int) -> int:
        return (steps // _EVALUATION_INTERVAL + 1) * _EVALUATION_INTERVAL

    def advance_evaluation(self, steps: int, tables: np.ndarray) -> float | None:
        """Continue the evaluation. If it ends, start one of `tables`, and return its mean return."""
        if steps == _EVALUATION_INTERVAL:
            self._start_evaluation(steps, tables)
        if not _collect_returns(self._adapter, self._candidate, self._returns):
            return None
        mean_return = float(self._returns.mean())
        self._best = self._select_better(self._candidate.tables[0], self._candidate_step, self._returns)
        self._start_evaluation(steps, tables)
        return mean_return

    def select_best(self, steps: int, tables: np.ndarray) -> Checkpoint:
        """Return the better of the stored table and `tables`, the agent's at step `steps`."""
        if self._best.best_mean_return == -np.inf:
            return Checkpoint(tables.mean(axis=0), steps)
        if steps == self._resolved_step:
            return self._best
        if self._cached_selection is None or self._cached_selection[0] != steps:
            self._cached_selection = steps, self._evaluate_final_table(steps, tables.mean(axis=0))
        return self._cached_selection[1]

    def reset(self, steps: int, tables: np.ndarray) -> None:
        """Discard the best table and its return, and start an evaluation of `tables`."""
        self._best = Checkpoint(np.zeros_like(self._best.q_values), 0)
        self._resolved_step, self._cached_selection = _NO_STEP, None
        self._start_evaluation(steps, tables)

    def state(self) -> dict[str, np.ndarray]:
        return self._build_state(self._best, self._resolved_step)

    def get_inference_state(self, steps: int, tables: np.ndarray) -> dict[str, np.ndarray]:
        """Return `state` with `select_best` applied, so that the file has one policy on every machine."""
        return self._build_state(self.select_best(steps, tables), steps)

    def restore(self, state: Mapping[str, np.ndarray], steps: int) -> None:
        arrays = {key.removeprefix(_PREFIX): array for key, array in state.items() if key.startswith(_PREFIX)}
        # Files of rlgui 0.1.0 have no step numbers, and keep using their stored table.
        arrays.setdefault("steps", np.full(3, steps, np.int64))
        best_step, self._candidate_step, self._resolved_step = saved_array(
            arrays, "steps", np.zeros(3, np.int64)
        ).tolist()
        q_values = saved_array(arrays, "q_values", self._best.q_values)
        mean_return = float(saved_array(arrays, "mean_return", np.zeros(1))[0])
        if not np.isfinite(q_values).all():
            raise InputError("its array 'best_model.q_values' has a non-finite value.")
        self._best, self._cached_selection = Checkpoint(q_values, best_step, mean_return), None
        self._returns = saved_array(arrays, "scores", self._returns)
        restore_tabular_state(self._candidate, arrays)
        self._adapter.restore(arrays)

    def close(self) -> None:
        self._adapter.close()

    def _build_state(self, best: Checkpoint, resolved_step: int) -> dict[str, np.ndarray]:
        arrays = {
            "scores": self._returns.copy(),
            "q_values": best.q_values,
            "mean_return": np.array([best.best_mean_return]),
            "steps": np.array([best.step, self._candidate_step, resolved_step], np.int64),
            **serialize_tabular_state(self._candidate),
            **self._adapter.state(),
        }
        return {_PREFIX + key: array for key, array in arrays.items()}

    def _evaluate_final_table(self, steps: int, q_values: np.ndarray) -> Checkpoint:
        returns = np.full_like(self._returns, np.nan)
        adapter = DiscretizedEnvAdapter(self._adapter.world, self._adapter.kernels, self._adapter.discretizer)
        # If the environment fails, the final table has no return, so the stored table remains the best.
        with suppress(RunError), closing(adapter):
            candidate = _create_candidate(adapter, self._seed)
            candidate.tables[0] = q_values
            while not _collect_returns(adapter, candidate, returns):
                pass
            return self._select_better(q_values, steps, returns)
        return self._best

    def _select_better(self, q_values: np.ndarray, step: int, returns: np.ndarray) -> Checkpoint:
        if should_replace_best(returns, self._best.best_mean_return):
            return Checkpoint(q_values.copy(), step, max(self._best.best_mean_return, float(returns.mean())))
        return self._best

    def _start_evaluation(self, steps: int, tables: np.ndarray) -> None:
        self._candidate.tables[0], self._candidate_step, self._returns[:] = tables.mean(axis=0), steps, np.nan
        self._adapter.reset(self._candidate.rng_state)


def _create_candidate(adapter: DiscretizedEnvAdapter, seed: int) -> TabularState:
    candidate = create_tabular_state(adapter, ~create_rng_state(seed))
    adapter.reset(candidate.rng_state)
    return candidate


def _collect_returns(adapter: DiscretizedEnvAdapter, candidate: TabularState, returns: np.ndarray) -> bool:
    """Take `_STEPS_PER_INTERVAL` greedy steps, fill NaNs in `returns`, and return whether it is full."""
    new_returns = np.empty(_STEPS_PER_INTERVAL)
    adapter.train(TDParameters(), candidate, 0, np.empty(_STEPS_PER_INTERVAL, np.int64), new_returns)
    indices = np.flatnonzero(np.isnan(returns))[: adapter.progress[1]]
    returns[indices] = new_returns[: len(indices)]
    return not np.isnan(returns).any()
