"""Opens the window. Importing this module needs no Qt."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rlgui.errors import InputError, RunError
from rlgui.runs.loading import is_run_source, load_run
from rlgui.runs.run import Run
from rlgui.worlds.base import World
from rlgui.worlds.registry import WorldSource, load_world

FIRST_WORLD = "tour"
APT_COMMAND = (
    "sudo apt-get install libgl1 libegl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 "
    "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)
_HEADLESS_HINT = "`rlgui solve`, `train` and `evaluate` work without one."
_PROBE = "from PySide6.QtGui import QGuiApplication; QGuiApplication([])"


def show(
    subject: World | Run | str | Path | None = None, *, world: WorldSource | None = None, demo: bool = False
) -> None:
    """Open the window on a world or a run, and return when it closes.

    Args:
        subject: A world, a run, or the name or path of either. By default, the world "tour".
        world: The environment of a saved run that cannot rebuild it, such as a user's own.
        demo: Whether the run's agent starts playing.
    """
    source = _load_subject(FIRST_WORLD if subject is None else subject, world, demo)
    path = Path(subject) if isinstance(subject, str | Path) and Path(subject).is_file() else None
    load_window()(source, path, demo)


def load_window() -> Callable[[World | Run, Path | None, bool], None]:
    """Import the window's modules while a child process checks the display, and return `run_window`."""
    was_gc_enabled = gc.isenabled()
    with ThreadPoolExecutor(1) as executor:
        display_check = executor.submit(check_display)
        gc.disable()  # imports make many objects and no garbage
        try:
            from rlgui.gui.application import run_window
        except ImportError as error:
            display_check.result()
            raise RunError(_format_missing_libraries(str(error))) from error
        finally:
            if was_gc_enabled:
                gc.enable()
        display_check.result()
    return run_window


def _load_subject(subject: World | Run | str | Path, world: WorldSource | None, demo: bool) -> World | Run:
    if isinstance(subject, Run):
        return subject
    if isinstance(subject, str | Path) and (demo or is_run_source(subject)):
        return load_run(subject, world)
    if demo:
        raise InputError("A demo needs a run: a saved file or a bundled model.")
    return load_world(subject)


def check_display() -> None:
    """Qt aborts the whole process when it cannot open a display, so a child process tries first."""
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    if sys.platform != "linux" or platform.startswith(("offscreen", "minimal")):
        return
    display = os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY")
    if not display and platform in ("", "xcb", "wayland"):
        raise RunError(
            "There is no display to open a window on: neither DISPLAY nor WAYLAND_DISPLAY is set. "
            + _HEADLESS_HINT
        )
    probe = subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True)
    if probe.returncode == 0:
        return
    if "could not connect to display" in probe.stderr:
        raise RunError(f"The display {display} cannot be reached, so no window can open. {_HEADLESS_HINT}")
    lines = probe.stderr.strip().splitlines() or ["no error message"]
    raise RunError(_format_missing_libraries(lines[-1] if "Traceback" in probe.stderr else lines[0]))


def _format_missing_libraries(reason: str) -> str:
    return (
        f"Qt cannot start ({reason}). It needs some system libraries; on Debian or Ubuntu, run:\n"
        f"  {APT_COMMAND}"
    )
