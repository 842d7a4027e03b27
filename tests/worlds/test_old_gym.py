import pytest

import rlgui
from tests.diagnostic_environments import EndlessEnv


class ResetWithoutSeed(EndlessEnv):
    def reset(self):
        return 0


class ResetWithoutInfo(EndlessEnv):
    def reset(self, **options):
        return 0


class StepWithFourValues(EndlessEnv):
    def step(self, action):
        return 0, 1.0, False, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (ResetWithoutSeed, "take a seed"),
        (ResetWithoutInfo, "two values"),
        (StepWithFourValues, "five values"),
    ],
)
def test_old_gym_api_is_rejected(env, message):
    for source in (env, env()):
        with pytest.raises(rlgui.InputError, match=message):
            rlgui.load_world(source)
