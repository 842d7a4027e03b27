"""Keeps the requested state map up to date, without slowing the run."""

import time

from rlgui.algorithms.common.diagnostics import VisitationState
from rlgui.runs.analysis.state_map import StateSpaceSlice, compute_state_map
from rlgui.runs.run import Run
from rlgui.session.state import StatePublisher

_MIN_INTERVAL_SECONDS = 0.3


class StateMapUpdater:
    def __init__(self, publisher: StatePublisher) -> None:
        self._publisher = publisher
        self._cache_key: tuple = ()
        self._next_update_time = 0.0

    def update_map(self, run: Run) -> None:
        state, start_time = self._publisher.state, time.perf_counter()
        request, snapshot = state.visualization_request, state.snapshot
        cache_key = request, state.is_demo, snapshot
        if not (isinstance(request, StateSpaceSlice) and snapshot) or cache_key == self._cache_key:
            return
        if state.is_running and start_time < self._next_update_time and cache_key[:2] == self._cache_key[:2]:
            return
        self._cache_key = cache_key  # first, so that an error is raised only once
        policy = run.algorithm.get_best_policy() if state.is_demo else run.algorithm.policy()
        state_map = compute_state_map(run.world, policy, request, snapshot.get_extra(VisitationState))
        self._publisher.publish(state_map=state_map)
        elapsed = time.perf_counter() - start_time
        self._next_update_time = start_time + max(_MIN_INTERVAL_SECONDS, 15 * elapsed)
