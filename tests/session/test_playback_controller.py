import numpy as np
import pytest

import rlgui
from rlgui.session.playback_controller import PlaybackController
from rlgui.session.state import StatePublisher


def collect_step_records(run, count, speed, is_time_limited):
    publisher, records = StatePublisher(), []
    playback = PlaybackController(publisher)
    for _ in range(count):
        playback.next_step_time = 0.0
        playback.step_if_due(run, speed, is_time_limited)
        records.append(publisher.state.step_record)
    playback.close()
    return records


@pytest.mark.parametrize(("speed", "steps_per_frame"), [(15, 1), (25, 1), (50, 2), (60, 3)])
def test_frame_skipping_preserves_trajectory(speed, steps_per_frame):
    with rlgui.Run("CartPole-v1", "a2c", seed=1) as run:
        expected_records = collect_step_records(run, 100 * steps_per_frame, speed, is_time_limited=False)[
            ::steps_per_frame
        ]
        records = collect_step_records(run, 100, speed, is_time_limited=True)
    assert records[-1].episode > 1
    for expected, record in zip(expected_records, records, strict=True):
        assert np.array_equal(record.image, expected.image)
        assert np.array_equal(
            record.value_predictions.realized, expected.value_predictions.realized, equal_nan=True
        )
        for field in "episode", "episode_return", "last_return":
            assert getattr(record, field) == getattr(expected, field)
