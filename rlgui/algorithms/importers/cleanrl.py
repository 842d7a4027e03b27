"""The `.cleanrl_model` files of CleanRL's dqn.py and dqn_atari.py: a bare state dict."""

from pathlib import Path

from gymnasium.spaces import Discrete

from rlgui.algorithms.importers.agent import ImportedCheckpoint, ImportedSettings
from rlgui.algorithms.importers.state_dict import StateDictReader
from rlgui.errors import InputError
from rlgui.worlds.base import World


def read_cleanrl(path: Path, world: World) -> ImportedCheckpoint:
    if isinstance(world.spaces[0], Discrete):
        raise InputError(f"CleanRL's DQN needs Box observations, but {world.name} has Discrete ones.")
    reader = StateDictReader(path)
    layers = reader.list_sequential_layers("network")
    if not layers:
        raise InputError("its network is not that of CleanRL's dqn.py or dqn_atari.py.")
    if is_cnn := reader.remaining["network.0.weight"].ndim == 4:
        reader.extract_layers("cnn", [*layers, "network.7"])
    reader.extract_layers("actor", ["network.9"] if is_cnn else layers)
    return ImportedCheckpoint(
        ImportedSettings(library="CleanRL", scale_pixels=is_cnn), reader.get_extracted_arrays()
    )
