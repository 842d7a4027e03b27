"""Maps held keys, identified by their Qt names, to actions."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box

from rlgui.gui.layers import get_pair_slice
from rlgui.gui.widgets.manual_control import get_key_symbol, map_keys_to_actions
from rlgui.worlds.atari.world import AtariWorld
from rlgui.worlds.base import World

_AXIS_KEYS = (("Left", "Right"), ("Down", "Up"))
_JOYSTICK = {"Up": "UP", "Down": "DOWN", "Left": "LEFT", "Right": "RIGHT", "Space": "FIRE"}


class KeyboardActionMapper:
    def __init__(self, world: World, labels: Sequence[str]) -> None:
        self._world, self._labels, self._space = world, labels, world.spaces[1]
        self.noop_action: np.ndarray | None = None
        """The action while no key is held, or None if the world has no no-op."""
        if isinstance(self._space, Box):
            self.noop_action = self._get_continuous_action(self._space, [])
        elif world.metadata.noop_action is not None:
            self.noop_action = np.array(world.metadata.noop_action)

    def select_action(self, held_keys: Sequence[str], observation: np.ndarray) -> np.ndarray | None:
        """Return the action for `held_keys`, given in press order. Of conflicting keys, the last one wins."""
        if isinstance(self._space, Box):
            return self._get_continuous_action(self._space, held_keys)
        if isinstance(self._world, AtariWorld):
            for keys in (
                *(held_keys[start:] for start in range(len(held_keys))),
                *([key] for key in held_keys[::-1]),
            ):
                if (
                    name := "".join(direction for key, direction in _JOYSTICK.items() if key in keys)
                ) in self._labels:
                    return np.array(self._labels.index(name))
            return self.noop_action
        bindings = self._get_key_bindings(observation)
        return next(
            (np.array(bindings[key]) for key in reversed(held_keys) if key in bindings), self.noop_action
        )

    def format_key_hint(self, observation: np.ndarray) -> str:
        if isinstance(self._space, Box):
            return "← → set the action" + (
                "     ↓ ↑ set the second action" if self._space.low.size > 1 else ""
            )
        if isinstance(self._world, AtariWorld):
            return "Arrows move     Space fires"
        return "     ".join(
            f"{get_key_symbol(key)} {self._labels[action]}"
            for key, action in self._get_key_bindings(observation).items()
        )

    def _get_key_bindings(self, observation: np.ndarray) -> dict[str, int]:
        if self._world.is_finite:
            mdp = self._world.mdp
            available_actions = mdp.pair_action[get_pair_slice(mdp, int(observation))].tolist()
        else:
            available_actions = [
                action
                for action in range(len(self._labels))
                if self.noop_action is None or action != self.noop_action
            ]
        return map_keys_to_actions(self._labels, available_actions)

    @staticmethod
    def _get_continuous_action(space: Box, held_keys: Sequence[str]) -> np.ndarray:
        low, high = (np.nan_to_num(bound.ravel(), posinf=1, neginf=-1) for bound in (space.low, space.high))
        action = np.zeros_like(low).clip(low, high)
        for axis, (down, up) in enumerate(_AXIS_KEYS[: len(action)]):
            if (down in held_keys) != (up in held_keys):
                action[axis] = (high if up in held_keys else low)[axis]
        return action
