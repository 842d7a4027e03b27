"""Digests of the code and data that determine a comparison's results, to decide whether seeds are reusable.

User code is hashed twice. Its loaded objects cover scripts, notebooks and modules edited after their import;
its source files cover what is imported later or by worker processes.
"""

import ast
import copyreg
import dis
import hashlib
import logging
import os
import secrets
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import cache, cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import BaseModel

from rlgui.algorithms.registry import find_algorithm
from rlgui.experiments.config import Variant
from rlgui.plugins import get_plugin_module_name, is_installed_path, is_user_module, list_plugin_paths
from rlgui.worlds.base import World
from rlgui.worlds.gymnasium.world import GymnasiumWorld

_NUMERICAL_PACKAGES = ("ale-py", "gymnasium", "numba", "numpy", "scikit-learn", "scipy", "torch")
_DYNAMIC_IMPORTS = {"__import__", "import_module", "spec_from_file_location", "run_path", "run_module"}
_DYNAMIC_LOOKUPS = {"eval", "exec", "globals"}
_IGNORED_ATTRIBUTES = {"_abc_impl", "_np_random", "_np_random_seed"}
"""A cache, and the generator of an environment or space, which a run seeds."""
_CODE_SUFFIXES = (".py", ".so", ".pyd")
_MAX_PATH_LENGTH = 1_000


class _UnhashableError(Exception):
    """The results depend on something that cannot be inspected."""


def hash_world_record(world: World) -> str:
    """Hash what a saved run stores of `world`; of a Gymnasium environment, only the name."""
    record = world.to_record()
    return _hash_values(world.name if isinstance(world, GymnasiumWorld) else [record.document, record.arrays])


def compute_fingerprint(world: World) -> str:
    """Hash rlgui, its numerical libraries, the loaded plug-in files and `world`."""
    values = [_hash_rlgui(), world.to_record()]
    values += [sys.modules[get_plugin_module_name(Path(file))] for file in list_plugin_paths()]
    if not isinstance(world, GymnasiumWorld):
        return _hash_values(*values)
    with closing(world.env_factory()) as env:
        return _hash_values(*values, world.env_factory, env)


def hash_variant(variant: Variant) -> str:
    """Hash `variant` without its label, which depends on what else is swept."""
    spec = find_algorithm(variant.algorithm)
    algorithm_class = spec.load_class() if spec.capabilities.is_plugin else None
    return _hash_values(
        variant.algorithm, algorithm_class, variant.settings, variant.discount, variant.device
    )


@cache
def _hash_rlgui() -> str:
    hasher = _Hasher()
    hasher.add_value([sys.version_info[:2], *map(version, _NUMERICAL_PACKAGES)])
    for path in _list_code_files(Path(__file__).parents[1]):
        hasher.add_file(path)
    return hasher.digest.hexdigest()


def _hash_values(*values: object) -> str:
    """Return a random digest, which matches no stored one, if `values` cannot be hashed reliably."""
    hasher = _Hasher()
    try:
        hasher.add_value(values)
        hasher.add_data_files()
    except (_UnhashableError, RecursionError, OSError) as error:
        logging.getLogger("rlgui").warning("Saved seeds cannot be reused: %s.", error)
        return secrets.token_hex(8)
    return hasher.digest.hexdigest()[:16]


def _list_code_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix in _CODE_SUFFIXES)


class _Hasher:
    """Traverses an object graph. Unlike a pickle, its digest does not depend on the process's hash seed."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._visited: dict[int, tuple[int, object]] = {}
        self._files: set[Path] = set()
        self._packages = {"rlgui", "__main__", *_NUMERICAL_PACKAGES, *sys.stdlib_module_names}
        self._data_directories = [Path()]
        self._strings: dict[str, None] = {}

    def add_value(self, value: Any) -> None:
        if value is None or type(value) in (bool, int, float, complex, bytes):
            self._add_text(repr(value))
        elif type(value) is str or isinstance(value, PurePath):
            self._add_string(str(value))
        elif type(value) is tuple:
            self._add_values("tuple", value)
        elif id(value) in self._visited:
            self._add_text(f"reference {self._visited[id(value)][0]}")
        else:
            self._visited[id(value)] = len(self._visited), value  # keeps the id from being reused
            self._add_object(value)

    def add_file(self, path: Path) -> None:
        with path.open("rb") as file:
            self.digest.update(hashlib.file_digest(file, "sha256").digest())

    def add_data_files(self) -> None:
        """Add each file that a visited string names, alone or joined to a string that names a directory."""
        paths = [directory / text for directory in self._data_directories for text in self._strings]
        directories = dict.fromkeys(path.resolve() for path in paths if path.is_dir())
        paths += [directory / text for directory in directories for text in self._strings]
        for path in dict.fromkeys(path.resolve() for path in paths if path.is_file()):
            self.add_file(path)

    def _add_text(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))

    def _add_values(self, tag: str, values: Iterable[Any]) -> None:
        self._add_text(tag)
        for value in values:
            self.add_value(value)
        self._add_text("end")

    def _add_string(self, text: str) -> None:
        """Include the environment variable that `text` may name, and keep `text` for `add_data_files`."""
        self._add_text(repr((text, os.environ.get(text) if text.isidentifier() else None)))
        if len(text) < _MAX_PATH_LENGTH:
            self._strings[text] = None

    def _add_object(self, value: Any) -> None:
        if type(value) is list:
            self._add_values("list", value)
        elif type(value) is dict:
            self._add_values("dict", list(value.items()))
        elif isinstance(value, set | frozenset):
            self._add_values("set", sorted(value, key=repr))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._add_text(f"{value.dtype} {value.shape}")
            self.digest.update(value.tobytes())
        elif isinstance(value, ModuleType):
            if self._add_module_source(value.__name__):
                self._add_attributes(vars(value))
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, CodeType):
            self._add_values("code", (value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, property):
            self._add_values("property", (value.fget, value.fset))
        elif isinstance(value, cached_property):
            self.add_value(value.func)
        elif isinstance(value, gym.Env | gym.Space):  # EzPickle would reduce to the constructor's arguments
            self.add_value(type(value))
            self._add_attributes(vars(value), skip_native=not is_user_module(type(value).__module__))
        elif callable(getattr(value, "__wrapped__", None)):  # static, class, cached and compiled functions
            self.add_value(value.__wrapped__)
        else:
            self._add_reduction(value)

    def _add_reduction(self, value: Any) -> None:
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduction = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:  # a user's __reduce__ can raise anything
            raise _UnhashableError(f"an object of type {type(value).__name__} cannot be hashed") from error
        if isinstance(reduction, str):
            self._add_text(reduction)
            self._add_module_source(getattr(value, "__module__", None) or "builtins")
        else:
            self._add_values("object", [*reduction[:3], *(list(items or ()) for items in reduction[3:5])])

    def _add_attributes(self, attributes: Mapping[str, Any], skip_native: bool = False) -> None:
        """With `skip_native`, ignore the handles that a library's environment holds, such as Box2D's."""
        for name, value in list(attributes.items()):
            is_metadata = name.startswith("__") and name.endswith("__") and type(value) is not FunctionType
            if not (is_metadata or name in _IGNORED_ATTRIBUTES or name.startswith("__annotate")):
                self._add_text(name)
                try:
                    self.add_value(value)
                except _UnhashableError:
                    if not skip_native or callable(value) or isinstance(value, gym.Env):
                        raise

    def _add_class(self, cls: type) -> None:
        self._add_text(cls.__qualname__)
        if self._add_module_source(cls.__module__):
            self.add_value(cls.__bases__)
            # Pydantic's attributes are derived, and a variant holds the values of its settings.
            derived_names = vars(BaseModel) if issubclass(cls, BaseModel) else ()
            self._add_attributes(
                {
                    name: value
                    for name, value in vars(cls).items()
                    if name not in derived_names and not isinstance(value, MemberDescriptorType)
                }
            )

    def _add_function(self, function: FunctionType) -> None:
        self._add_text(function.__qualname__)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                self.add_value(cell.cell_contents)
        if not self._add_module_source(function.__globals__.get("__name__") or "__main__"):
            return
        self._add_values("function", (function.__code__, function.__defaults__, function.__kwdefaults__))
        code_objects = [function.__code__]
        for code in code_objects:
            code_objects += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
            if dynamic_imports := _DYNAMIC_IMPORTS.intersection(code.co_names):
                raise _UnhashableError(f"{function.__qualname__} imports code with {min(dynamic_imports)}")
            for instruction in dis.get_instructions(code):
                if instruction.opname == "IMPORT_NAME":
                    self._add_package_source(instruction.argval)
                elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    if instruction.argval in _DYNAMIC_LOOKUPS:
                        raise _UnhashableError(f"{function.__qualname__} calls {instruction.argval}")
                    self.add_value(function.__globals__.get(instruction.argval))

    def _add_module_source(self, module_name: str) -> bool:
        """Add the source of a loaded module, and return whether it is user code.

        A script's own file is left out: it also holds the call to `compare`, whose seed count may change.
        """
        is_user_code = is_user_module(module_name)
        file = getattr(sys.modules.get(module_name), "__file__", None)
        if not is_user_code:
            self._add_text(module_name)
        elif file and (directory := Path(file).parent) not in self._data_directories:
            self._data_directories.append(directory)
        if is_user_code and file and module_name != "__main__":
            self._add_user_source(Path(file))
        self._add_package_source(module_name)
        return is_user_code

    def _add_package_source(self, module_name: str) -> None:
        """Add every code file of the top-level package of `module_name`, without importing it."""
        package_name = module_name.partition(".")[0]
        if not package_name or package_name in self._packages:
            return
        self._packages.add(package_name)
        try:
            spec = find_spec(package_name)
        except ValueError:  # a module made at run time has no spec
            return
        paths = [Path(spec.origin)] if spec and spec.origin and spec.has_location else []
        for directory in (spec and spec.submodule_search_locations) or ():
            paths += _list_code_files(Path(directory))
        for path in paths:
            if is_installed_path(path):
                self.add_file(path)
            else:
                self._add_user_source(path)

    def _add_user_source(self, path: Path) -> None:
        """Add the file at `path` and the packages that it imports anywhere, also inside functions."""
        if path in self._files:
            return
        self._files.add(path)
        self.add_file(path)
        with suppress(SyntaxError, ValueError):  # a compiled module, or one that cannot be imported
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    for alias in node.names:
                        self._add_package_source(alias.name)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    self._add_package_source(node.module)
