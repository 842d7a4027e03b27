"""Put a saved run in the gallery: `python scripts/bundle_model.py RUN NAME [EPISODES]`."""

import sys
from pathlib import Path

from PIL import Image

import rlgui
from rlgui.runs.recording import picture

MODELS = Path(__file__).parent.parent / "models"
SCORING_SEED = 2_027  # not the default, so that a plain `rlgui evaluate` plays other episodes


def bundle(run: rlgui.Run, name: str, episodes: int) -> None:
    run.export(MODELS / f"{name}.safetensors", run.evaluate(episodes, SCORING_SEED))
    still = Image.fromarray(picture(run))
    still.thumbnail((472, 300))
    still.save(MODELS / f"{name}.png", optimize=True)


if __name__ == "__main__":
    bundle(rlgui.load_run(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 100)
