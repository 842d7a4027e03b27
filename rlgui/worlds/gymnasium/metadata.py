"""The metadata of Gymnasium's built-in environments, by id."""

import math

import gymnasium as gym
import numpy as np

from rlgui.worlds.env_metadata import EnvironmentMetadata, ObservationDimension

_LAKE_ACTIONS = ("left", "down", "right", "up")
_LAKE_LANDMARKS = {b"S": "start", b"H": "hole", b"G": "goal"}
_CLIFF_ACTIONS = ("up", "right", "down", "left")
# CartPole's observation bounds are twice its termination thresholds, or infinite.
_CART_POLE_BIN_RANGES = ((-2.4, 2.4), (-3.0, 3.0), (-0.21, 0.21), (-3.0, 3.0))
_MOUNTAIN_CAR_DIMENSIONS = (
    ObservationDimension("Position", -1.2, 0.6, 0),
    ObservationDimension("Velocity", -0.07, 0.07, 1),
)
_LANDER_DIMENSIONS = (
    ObservationDimension("Sideways position", -1, 1, 0),
    ObservationDimension("Height", 0, 1.5, 1),
    ObservationDimension("Sideways velocity", -1.5, 1.5, 2),
    ObservationDimension("Upward velocity", -1.5, 1.5, 3),
    ObservationDimension("Tilt (rad)", -1, 1, 4),
    ObservationDimension("Angular velocity", -2, 2, 5),
    ObservationDimension("Left leg down", 0, 1, 6, is_integer=True),
    ObservationDimension("Right leg down", 0, 1, 7, is_integer=True),
)

ENVIRONMENT_METADATA = {
    "FrozenLake-v1": EnvironmentMetadata(
        "Frozen Lake", "Cross slippery ice to the goal without falling in a hole.", _LAKE_ACTIONS
    ),
    "FrozenLake8x8-v1": EnvironmentMetadata(
        "Frozen Lake 8×8", "A larger lake, where the safe route is long.", _LAKE_ACTIONS
    ),
    "CliffWalking-v1": EnvironmentMetadata(
        "Cliff Walking", "The shortest route runs along the edge of a cliff.", _CLIFF_ACTIONS
    ),
    "CliffWalkingSlippery-v1": EnvironmentMetadata(
        "Slippery Cliff", "The same cliff, with moves that slip.", _CLIFF_ACTIONS
    ),
    "Taxi-v4": EnvironmentMetadata(
        "Taxi",
        "Pick up a passenger and drop them at their stop.",
        ("south", "north", "east", "west", "pick up", "drop off"),
    ),
    "Blackjack-v1": EnvironmentMetadata(
        "Blackjack",
        "Beat the dealer without going over 21.",
        ("stick", "hit"),
        dimensions=(
            ObservationDimension("Dealer's card", 1, 10, 1, is_integer=True),
            ObservationDimension("Player's sum", 4, 21, 0, is_integer=True),
            ObservationDimension("Usable ace", 0, 1, 2, is_integer=True),
        ),
    ),
    "CartPole-v0": EnvironmentMetadata(bin_ranges=_CART_POLE_BIN_RANGES),
    "CartPole-v1": EnvironmentMetadata(
        "Cart Pole",
        "Balance a pole by pushing its cart.",
        ("left", "right"),
        dimensions=(
            ObservationDimension("Pole angle (rad)", -0.21, 0.21, 2),
            ObservationDimension("Pole angular velocity", -2.5, 2.5, 3),
            ObservationDimension("Cart position", -2.4, 2.4, 0),
            ObservationDimension("Cart velocity", -2.5, 2.5, 1),
        ),
        bin_ranges=_CART_POLE_BIN_RANGES,
    ),
    "Acrobot-v1": EnvironmentMetadata(
        "Acrobot",
        "Swing a two-link arm above the line.",
        ("torque -1", "no torque", "torque +1"),
        noop_action=1,
        dimensions=(
            ObservationDimension("Upper angular velocity", -6, 6, 4),
            ObservationDimension("Lower angular velocity", -12, 12, 5),
            ObservationDimension("Upper angle (rad)", -math.pi, math.pi, 0, is_angle=True),
            ObservationDimension("Lower angle (rad)", -math.pi, math.pi, 2, is_angle=True),
        ),
    ),
    "MountainCar-v0": EnvironmentMetadata(
        "Mountain Car",
        "Rock an underpowered car back and forth to climb a hill.",
        ("left", "coast", "right"),
        noop_action=1,
        dimensions=_MOUNTAIN_CAR_DIMENSIONS,
    ),
    "MountainCarContinuous-v0": EnvironmentMetadata(
        "Mountain Car, Continuous", "The same hill, with a throttle.", dimensions=_MOUNTAIN_CAR_DIMENSIONS
    ),
    "Pendulum-v1": EnvironmentMetadata(
        "Pendulum",
        "Swing a pendulum up with limited torque, and hold it there.",
        dimensions=(
            ObservationDimension("Angle from upright (rad)", -math.pi, math.pi, 0, is_angle=True),
            ObservationDimension("Angular velocity", -8, 8, 2),
        ),
    ),
    "LunarLander-v3": EnvironmentMetadata(
        "Lunar Lander",
        "Land gently between the flags.",
        ("nothing", "left engine", "main engine", "right engine"),
        noop_action=0,
        dimensions=_LANDER_DIMENSIONS,
        required_module="Box2D",
    ),
    "LunarLanderContinuous-v3": EnvironmentMetadata(dimensions=_LANDER_DIMENSIONS, required_module="Box2D"),
}


def get_metadata(env_id: str | None) -> EnvironmentMetadata:
    return ENVIRONMENT_METADATA.get(env_id or "", EnvironmentMetadata())


def find_landmarks(env: gym.Env) -> dict[tuple[int, int], str]:
    """Read the special cells from an unwrapped FrozenLake or CliffWalking, whose map may be customized."""
    from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

    if isinstance(env, FrozenLakeEnv):
        cells = np.ndenumerate(np.asarray(env.desc, object))
        return {(r, c): _LAKE_LANDMARKS[symbol] for (r, c), symbol in cells if symbol in _LAKE_LANDMARKS}
    if isinstance(env, CliffWalkingEnv):
        last_row, last_column = env.shape[0] - 1, env.shape[1] - 1
        cliff = {(last_row, column): "cliff" for column in range(1, last_column)}
        return cliff | {(last_row, 0): "start", (last_row, last_column): "goal"}
    return {}
