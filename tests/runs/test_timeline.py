import weakref

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgui.algorithms.snapshot import Snapshot
from rlgui.runs.analysis.timeline import Timeline


def create_snapshot(step, greedy_mask=(True, False), states=1):
    return Snapshot(step, values=np.full(states, float(step)), greedy_mask=np.array(greedy_mask))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=200), st.integers(2, 20), st.integers(0, 200))
def test_bounded_memory_retains_newest_and_policy_change(gaps, capacity, change_index):
    timeline, alive, steps = (
        Timeline(max_bytes=capacity * 802),
        weakref.WeakSet(),
        np.cumsum([0, *gaps]).tolist(),
    )
    for index, step in enumerate(steps):
        snapshot = create_snapshot(step, (index < change_index, index >= change_index), states=100)
        alive.add(snapshot)
        timeline.add(snapshot)
        assert len(alive) <= capacity
    retained, change = timeline.index
    assert retained[-1] == steps[-1] and (capacity == 2 or retained[0] == 0)
    assert change == (
        (steps[change_index - 1], steps[change_index]) if 0 < change_index < len(steps) else None
    )
    assert change is None or change[1] in retained
    assert [timeline.get_snapshot(step).values[0] for step in retained] == list(retained)


def test_retained_steps_are_evenly_spaced():
    timeline = Timeline(max_snapshots=34)
    for step in range(1_001):
        timeline.add(create_snapshot(step))
    assert timeline.index.steps == (*range(0, 1_000, 32), 1_000)
    assert timeline.get_snapshot(100).steps == 96


def test_new_tie_is_not_policy_change():
    timeline = Timeline()
    for step, greedy_mask in enumerate([(True, True), (False, True), (False, True), (True, True)]):
        timeline.add(create_snapshot(step, greedy_mask))
    assert timeline.index.policy_change == (0, 1)
