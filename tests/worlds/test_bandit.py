from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rlgui
from rlgui.mdp.splitmix64 import sample_uniform
from rlgui.worlds.bandit.env import BanditInstances
from rlgui.worlds.bandit.random_sampling import sample_beta, sample_normal
from rlgui.worlds.bandit.world import Arm, Bandit


@pytest.mark.parametrize(
    ("sampler", "shapes", "distribution"),
    [
        (sample_uniform, (), stats.uniform()),
        (sample_normal, (), stats.norm()),
        (sample_beta, (0.5, 3.0), stats.beta(0.5, 3)),
        (sample_beta, (40.0, 900.0), stats.beta(40, 900)),
    ],
)
def test_samplers_match_distributions(sampler, shapes, distribution):
    rng_state, values = 1, np.empty(100_000)
    for index in range(len(values)):
        values[index], rng_state = sampler(*shapes, np.uint64(rng_state))
    assert stats.kstest(values, distribution.cdf).pvalue > 1e-3
    assert 8 <= (values > distribution.isf(1e-4)).sum() + (values < distribution.ppf(1e-4)).sum() <= 36


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", ["testbed", "website"])
def test_env_passes_gymnasium_checker(name):
    check_env(rlgui.load_world(name).make_env(), skip_render_check=True)


def test_nonstationary_means_stay_valid():
    drifting, switching = (
        BanditInstances(replace(Bandit.blank(), **r), 1, 0) for r in ({"drift": 0.7}, {"switch_every": 5})
    )
    orders = set()
    for pull in range(1, 300):
        before = switching.means.copy()
        drifting.pull(0, pull)
        switching.pull(0, pull)
        assert ((drifting.means > 0) & (drifting.means < 1)).all()
        assert pull % 5 == 0 or (switching.means == before).all()
        orders.add(tuple(switching.means[0]))
    assert len(orders) == 6 and {tuple(sorted(order)) for order in orders} == {(0.3, 0.5, 0.6)}


def test_format1_bandit_loads():
    world = rlgui.load_world(Path(__file__).parent / "format1" / "bandit.toml")
    assert world.arms == (Arm("1", -1, 1), Arm("sure", 2, 0), Arm("3", 0.5, 3))
    assert (world.rewards, world.drift, world.switch_every, world.max_episode_steps) == (
        "gaussian",
        0.01,
        20,
        50,
    )
    env = world.make_env()
    env.reset(seed=0)
    assert env.step(1)[1] == 2


_arms = st.builds(Arm, st.text(min_size=1, max_size=5), st.floats(-9, 9), st.floats(0, 9))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arms=st.lists(_arms, min_size=2, max_size=4, unique_by=lambda arm: arm.name), drawn=st.booleans())
def test_bandit_file_round_trip(tmp_path_factory, arms, drawn):
    world, path = (
        Bandit(name="b", arms=tuple(arms), drawn=drawn, drift=0.1),
        tmp_path_factory.mktemp("b") / "b.toml",
    )
    rlgui.save_world(world, path)
    assert vars(rlgui.load_world(path)) == vars(world)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "arms is missing"),
        ("arms = [1]", "at least 2"),
        ("arms = 5", "only with drawn = true"),
        ("arms = 9999999999\ndrawn = true", "2 to 1,000 arms"),
        ('arms = [{ name = "a" }, 1]', "Arm 1 has no mean"),
        ('arms = [0.5, 4]\nrewards = "bernoulli"', "Arm '2': a Bernoulli mean is from 0 to 1, not 4"),
        ('arms = [{ name = "2", mean = 0 }, 1]', "Two arms are named '2'"),
        ("arms = [0, nan]", "finite"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, text, message):
    (tmp_path / "b.toml").write_text(f'kind = "bandit"\n{text}')
    with pytest.raises(rlgui.InputError, match=message):
        rlgui.load_world(tmp_path / "b.toml")
