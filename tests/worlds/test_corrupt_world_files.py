"""A corrupted world file either loads as a valid world or raises `InputError`."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

from rlgui import InputError, load_world
from rlgui.worlds.bundled import list_bundled_worlds

SLOW_WORLDS = ("car-rental", "large-maze", "gambler")
FILES = sorted((Path(__file__).parent / "format1").iterdir()) + [
    path for name, path in list_bundled_worlds().items() if name not in SLOW_WORLDS
]
REPLACEMENTS = [
    *("0", "-1", "1", "2", "0.5", "1e308", "-1e308", "1e-320", "nan", "inf", "9" * 30, "true", "1979-05-27"),
    *('""', '"1/0"', '"=A1"', '"\\u0000"', "[]", "[[]]", "[0, 0]", "{}", "", "\n", "#", "\0", "é", "\t", ","),
]
TOKEN = re.compile(r'"[^"\n]*"|-?[\d.]+|\w+|\S')


def corrupt_token(text, rng):
    tokens = list(TOKEN.finditer(text))
    values = [token for token in tokens if token[0][0] in '"-0123456789']
    token = rng.choice(values if values and rng.random() < 0.7 else tokens)
    return text[: token.start()] + rng.choice([*REPLACEMENTS, rng.choice(tokens)[0]]) + text[token.end() :]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", FILES, ids=lambda path: path.name)
def test_corrupt_file_loads_valid_world_or_raises_input_error(source, tmp_path):
    text, path, rng = source.read_text("utf-8"), tmp_path / source.name, random.Random(source.name)
    for _ in range(20):
        path.write_text(corrupt_token(text, rng), "utf-8")
        try:
            world = load_world(path)
            mdp = world.mdp if world.is_finite else None
        except InputError:
            continue
        if mdp:
            assert np.isfinite(mdp.reward).all()
            assert ((mdp.next_state >= 0) & (mdp.next_state < mdp.state_count)).all()
            assert np.allclose(np.add.reduceat(mdp.probability, mdp.outcome_offsets[:-1]), 1)
            assert np.isclose(mdp.start.sum(), 1)
        with world.make_env() as env:
            env.reset(seed=0)
            env.step(0)
