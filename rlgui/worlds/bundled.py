"""The worlds in envs/, with their groups and titles in the catalog."""

from pathlib import Path

from rlgui.files import get_data_directory
from rlgui.worlds.formats.toml_format import SUFFIX

_GRIDS, _GRAPHS, _LARGE, OTHER_GROUP = "Grid worlds", "Small MDPs", "Larger problems", "Other worlds"
_BANDITS = "Bandits"

# In teaching order. A file without an entry is listed last, with a title derived from its name.
CATALOG = {
    "tour": (_GRIDS, "Tour"),
    "4x3": (_GRIDS, "4×3 World"),
    "4x3-exit": (_GRIDS, "4×3 World with Exits"),
    "gridworld-4x4": (_GRIDS, "4×4 Grid: Two Corners"),
    "gridworld-5x5": (_GRIDS, "5×5 Grid: Teleports"),
    "windy": (_GRIDS, "Windy Grid"),
    "cliff": (_GRIDS, "Cliff"),
    "delayed-reward": (_GRIDS, "Delayed Reward"),
    "short-corridor": (_GRIDS, "Short Corridor"),
    "student": (_GRAPHS, "Student's Day"),
    "forest": (_GRAPHS, "Forest Management"),
    "random-walk": (_GRAPHS, "Random Walk"),
    "maximisation-bias": (_GRAPHS, "Maximisation Bias"),
    "river-swim": (_GRAPHS, "River Swim"),
    "testbed": (_BANDITS, "10-Armed Testbed"),
    "website": (_BANDITS, "Website Conversion"),
    "gambler": (_LARGE, "Gambler's Problem"),
    "car-rental": (_LARGE, "Jack's Car Rental"),
    "large-maze": (_LARGE, "Large Maze"),
}


def list_bundled_worlds() -> dict[str, Path]:
    paths = {path.stem: path for path in sorted(get_data_directory("envs").glob(f"*{SUFFIX}"))}
    return {name: paths[name] for name in [*CATALOG, *paths] if name in paths}
