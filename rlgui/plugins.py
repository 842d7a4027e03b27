"""Loading plug-in files, and identifying the user's modules.

Code is loaded only at the user's request. A saved run refers to a plug-in by its registered name alone.
"""

import hashlib
import site
import sys
import traceback
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from rlgui.errors import InputError

_loaded_paths: list[str] = []


def load_plugin(path: str | Path) -> None:
    """Run a Python file that registers worlds or algorithms. A second call with it does nothing.

    Args:
        path: A `.py` file. It can import the files in its directory.
    """
    file = Path(path).resolve()
    if str(file) in _loaded_paths:
        return
    if not file.is_file():
        raise InputError(f"There is no plug-in file {path}.")
    if file.suffix != ".py":
        raise InputError(f"A plug-in is a Python file ending in .py, not {path}.")
    name = get_plugin_module_name(file)
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
        location = f", line {lines[-1]}" if lines else ""
        raise InputError(
            f"Cannot load the plug-in {path}{location}: {type(error).__name__}: {error}"
        ) from error
    _loaded_paths.append(str(file))


def list_plugin_paths() -> list[str]:
    """Return the files, in order, that another process must load to register the same names."""
    return list(_loaded_paths)


def get_plugin_module_name(file: Path) -> str:
    """Return a name that is the same in every process and shadows no other module."""
    return f"rlgui_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"


def is_user_module(module_name: str) -> bool:
    """Return whether a loaded module is outside rlgui, the standard library and the installed packages."""
    package_name = module_name.partition(".")[0]
    if package_name == "rlgui" or package_name in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module_name) or sys.modules.get(package_name), "__file__", None)
    return package_name == "__main__" or not (file and is_installed_path(Path(file)))


def is_installed_path(path: Path) -> bool:
    return any(map(path.is_relative_to, [*site.getsitepackages(), site.getusersitepackages()]))
