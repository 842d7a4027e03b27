import numpy as np
import pytest

from rlgui import InputError, load_world, solve
from rlgui.worlds.bundled import CATALOG
from rlgui.worlds.formats.toml_format import deserialize_world
from rlgui.worlds.registry import list_worlds


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("forest", [26.244, 29.484, 33.484]),
        ("random-walk", [0, 1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6, 0]),
        ("maximisation-bias", [0, -0.1, 0]),
        ("student", [6, 8, 6, 10, 0]),
        ("river-swim", [1530.963998, 2097.987701, 3064.028084, 4520.866762, 6680.874751, 9875.275470]),
    ],
)
def test_optimal_values_match_reference(name, values):
    assert solve(name).values == pytest.approx(values, abs=1e-5)


def test_gambler_solution():
    solution = solve("gambler")
    expected = {0: 0, 1: 0.00206562, 25: 0.16, 50: 0.4, 51: 0.40309844, 75: 0.64, 99: 0.96433297, 100: 0}
    assert solution.values[list(expected)] == pytest.approx(list(expected.values()), abs=1e-5)
    assert solution.best_actions["51"] == ["1", "49"]


def test_favorable_gambler_matches_ruin_probabilities():
    world = deserialize_world({"kind": "gambler", "goal": 9, "heads": 0.6, "discount": 1})
    ruin = (1 - (2 / 3) ** np.arange(9)) / (1 - (2 / 3) ** 9)
    assert solve(world).values[:9] == pytest.approx(ruin, abs=1e-5)


def test_car_rental_solution():
    solution = solve("car-rental")
    values = solution.values.reshape(solution.mdp.layout.shape)
    expected = {
        (0, 0): 421.41406,
        (0, 20): 567.76851,
        (20, 0): 554.94771,
        (10, 10): 574.94832,
        (20, 20): 636.98961,
    }
    assert [values[cars] for cars in expected] == pytest.approx(list(expected.values()), abs=1e-4)
    moves = [int(solution.best_actions[f"20,{second}"][0]) for second in range(21)]
    assert moves == [5, 5, 5, 5, 4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1, 1, 0, 0, 0]


def test_maximization_bias_has_reward_noise_only_in_state_b():
    assert load_world("maximisation-bias").mdp.reward_std.tolist() == [0, 0] + [1] * 10


def test_random_walk_values_are_linear():
    world = deserialize_world({"kind": "random-walk", "states": 79, "left_reward": -1, "discount": 1})
    assert solve(world).values[1:-1] == pytest.approx(np.linspace(-1, 1, 81)[1:-1], abs=1e-5)


def test_large_maze_goal_is_reachable():
    solution = solve("large-maze")
    assert solution.status == "converged" and solution.mdp.layout.shape == (101, 101)
    assert solution.start_value <= -200


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"kind": "gambler", "goal": 1_000_000}, "100,000,000 transitions"),
        ({"kind": "car-rental", "capacity": 200}, "100,000,000 transitions"),
        ({"kind": "maze", "rows": 2001, "columns": 5}, "rows = 2001"),
        ({"kind": "lake", "rows": 5, "columns": 5, "holes": 2}, "holes"),
        ({"kind": "forest", "fires": 0.1}, "fires is not a known key"),
        ({"kind": "river-swim", "forward": 0.8, "back": 0.3}, "add up to 1 at most"),
    ],
)
def test_invalid_parameters_are_rejected(document, message):
    with pytest.raises(InputError, match=message):
        deserialize_world(document)


def test_bundled_worlds_have_descriptions():
    entries = {entry.name: entry for entry in list_worlds()}
    assert all(entries[name].description.endswith(".") for name in CATALOG)
