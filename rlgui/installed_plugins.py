"""Loading the plug-ins that installed packages declare in the entry-point group `rlgui.plugins`."""

import logging
from importlib.metadata import entry_points
from threading import RLock

_lock = RLock()
_has_started = False


def load_installed_plugins() -> None:
    """Import each entry point once, and call it if it is a function. A failing one is logged and skipped."""
    global _has_started
    with _lock:
        if _has_started:
            return
        _has_started = True  # set first, because a plug-in may itself look up a name
        for entry_point in entry_points(group="rlgui.plugins"):
            try:
                if callable(plugin := entry_point.load()):
                    plugin()
            except Exception as error:
                logging.getLogger("rlgui").warning(
                    "The plug-in %s cannot be loaded: %r", entry_point.name, error
                )
