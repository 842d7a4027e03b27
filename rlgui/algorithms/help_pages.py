"""The help text of each algorithm."""

import inspect

from rlgui.algorithms.registry import AlgorithmSpec
from rlgui.files import get_data_directory


def load_algorithm_pages() -> dict[str, str]:
    """Return the Markdown pages in resources/algorithms, by algorithm name."""
    paths = (get_data_directory("resources") / "algorithms").glob("*.md")
    return {path.stem: path.read_text("utf-8").rstrip() for path in paths}


def get_plugin_description(spec: AlgorithmSpec) -> str:
    """Return the class docstring, as plain text, of a plug-in algorithm, which has no page."""
    return inspect.cleandoc(spec.load_class().__doc__ or "")
