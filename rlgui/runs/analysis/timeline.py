"""Snapshots to rewind through, in bounded memory however long the run and however large the world."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from rlgui.algorithms.snapshot import Snapshot

MAX_SNAPSHOTS = 1024
MAX_BYTES = 384 * 2**20


class TimelineIndex(NamedTuple):
    steps: tuple[int, ...] = ()
    """The steps that have a snapshot, ascending."""
    policy_change: tuple[int, int] | None = None
    """The policy last changed after the first of these steps, and by the second."""


class Timeline:
    """Keeps every snapshot while they fit, then every second one, every fourth and so on.

    The newest, and the first with the current policy, are always kept, even beyond the limits.
    """

    def __init__(self, max_snapshots: int = MAX_SNAPSHOTS, max_bytes: int = MAX_BYTES) -> None:
        self._max_snapshots, self._max_bytes = max_snapshots, max_bytes
        self._strided: list[Snapshot] = []
        self._stride = 1
        self._newest: Snapshot | None = None
        self._policy_change_snapshot: Snapshot | None = None
        self._policy_change: tuple[int, int] | None = None

    @property
    def next_retained_step(self) -> int:
        """The next step whose snapshot would be retained."""
        return self._strided[-1].steps + self._stride if self._strided else 0

    @property
    def index(self) -> TimelineIndex:
        return TimelineIndex(tuple(sorted(self._get_retained_snapshots())), self._policy_change)

    def add(self, snapshot: Snapshot) -> None:
        previous = self._newest
        if previous and snapshot.steps <= previous.steps:
            return
        self._newest = snapshot
        if previous and _has_policy_changed(previous, snapshot):
            self._policy_change_snapshot, self._policy_change = snapshot, (previous.steps, snapshot.steps)
        if snapshot.steps >= self.next_retained_step:
            self._strided.append(snapshot)
        capacity = max(0, min(self._max_snapshots, self._max_bytes // max(1, _count_bytes(snapshot))) - 2)
        while len(self._strided) > capacity:
            self._strided = self._strided[::2] if len(self._strided) > 1 else []
            if len(self._strided) > 1:
                self._stride = (self._strided[-1].steps - self._strided[0].steps) // (len(self._strided) - 1)

    def get_snapshot(self, step: int) -> Snapshot:
        """Return the last retained snapshot at or before `step`, or else the first one."""
        retained = self._get_retained_snapshots()
        steps = sorted(retained)
        return retained[steps[max(0, bisect_right(steps, step) - 1)]]

    def _get_retained_snapshots(self) -> dict[int, Snapshot]:
        return {
            each.steps: each for each in (*self._strided, self._policy_change_snapshot, self._newest) if each
        }


def _count_bytes(snapshot: Snapshot) -> int:
    return sum(part.nbytes for part in vars(snapshot).values() if isinstance(part, np.ndarray))


def _has_policy_changed(previous: Snapshot, current: Snapshot) -> bool:
    if previous.policy_probabilities is not None and current.policy_probabilities is not None:
        return not np.array_equal(previous.policy_probabilities, current.policy_probabilities)
    # An action that ties with the greedy one leaves the earlier policy greedy, so it is no change.
    return (
        previous.greedy_mask is not None
        and current.greedy_mask is not None
        and bool((previous.greedy_mask & ~current.greedy_mask).any())
    )
