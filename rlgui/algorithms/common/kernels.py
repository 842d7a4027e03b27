"""Compilation of an algorithm's hooks, and of its family's loop with those hooks inlined."""

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, ClassVar

from rlgui.jit import jit

# Reference counting of arrays would take three quarters of a TD step, and only Numba's private `_nrt` option
# disables it. If Numba removes the option, compilation fails.
kernel = jit(error_model="numpy", _nrt=False, forceinline=True)
"""Compiles a function for inlining. It can read, write and slice arrays, but not allocate or return them."""


class CompiledHooks:
    """A mixin that specializes `loops` for the hooks that a subclass passes as class keywords.

    For example, `class QLearning(TabularAlgorithm, update_values=update_values)`. The other hooks are
    inherited, and each loop compiles on first use.
    """

    loops: ClassVar[tuple[Callable[..., Any], ...]]
    """Python functions of one module, which call the hooks by their global names."""
    kernels: ClassVar[SimpleNamespace]
    """The hooks and the specialized loops, by name."""
    _hooks: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **hooks: Any) -> None:
        super().__init_subclass__()
        if cls._hooks and hooks.keys() - cls._hooks.keys():
            raise TypeError(f"The hooks of {cls.__name__} must be among {[*cls._hooks]}, not {[*hooks]}.")
        if hooks:
            cls._hooks = cls._hooks | hooks
            loops = {loop.__name__: specialize_loop(loop, cls.__module__, cls._hooks) for loop in cls.loops}
            cls.kernels = SimpleNamespace(cls._hooks | loops)


def specialize_loop(loop: Callable[..., Any], module_name: str, hooks: dict[str, Any]) -> Any:
    """Compile a copy of `loop` in which the global names in `hooks` refer to those kernels.

    Numba cannot cache a function that receives or captures a kernel, but it can cache one that calls a
    global. The copy belongs to the module `module_name`, so its cache is keyed by that module's source
    and imports, which include the hooks and `loop`.
    """
    specialized = FunctionType(loop.__code__, loop.__globals__ | hooks | {"__name__": module_name})
    specialized.__qualname__ = ".".join([loop.__name__, *(hook.__name__ for hook in hooks.values())])
    return kernel(specialized)
