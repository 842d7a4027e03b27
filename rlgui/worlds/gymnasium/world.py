"""A Gymnasium environment as a world, created from an id, an instance or a factory function."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from rlgui.errors import InputError
from rlgui.worlds.base import World, WorldRecord
from rlgui.worlds.batch import BatchOptions, VectorEnv
from rlgui.worlds.env_adapter import EnvAdapter
from rlgui.worlds.env_metadata import EnvironmentMetadata
from rlgui.worlds.finite.world import MDP
from rlgui.worlds.gymnasium.arguments import decode_arguments, encode_arguments
from rlgui.worlds.gymnasium.checks import probe_env
from rlgui.worlds.gymnasium.checksum import compute_env_checksum
from rlgui.worlds.gymnasium.copying import EnvFactory, are_envs_equivalent, copy_verified_env
from rlgui.worlds.gymnasium.metadata import find_landmarks, get_metadata
from rlgui.worlds.wrapper_stack import (
    get_time_limit,
    has_advisory_masks,
    has_transparent_wrappers,
    is_stock_env,
)

if TYPE_CHECKING:
    from rlgui.worlds.gymnasium.transition_table import TransitionTable

# Gymnasium renders with pygame, which would otherwise open a display, intercept SIGTERM and print a banner.
_HEADLESS_PYGAME_VARIABLES = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}
_BOX2D_ADVICE = (
    "it needs Box2D, which is built from source with a C++ compiler. In a checkout, run `make box2d` "
    "(or `uv run --extra box2d rlgui`). Elsewhere, run "
    "`pip install swig setuptools && pip install --no-build-isolation box2d-py`."
)
_MIN_VECTORIZED_CART_POLES = 4
"""With fewer environments, sequential stepping is faster than the vectorized implementation."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GymnasiumWorld(World):
    env_factory: Callable[[], gym.Env]
    reference_env: gym.Env
    """A closed copy, for its spaces, table and metadata."""
    reports_masks: bool
    env_id: str | None = None
    """The id that, with `encoded_kwargs`, recreates this world exactly."""
    encoded_kwargs: dict[str, Any] = field(default_factory=dict)
    is_bare_id: bool = False
    """Whether the user gave an id with no arguments."""

    def __getstate__(self) -> dict[str, Any]:
        """Pickling an environment may lose its attributes, so `reference_env` is recreated."""
        return {name: value for name, value in vars(self).items() if name != "reference_env"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with closing(state["env_factory"]()) as reference_env:
            vars(self).update(state, reference_env=reference_env)

    def make_env(self, *, render: bool = False) -> gym.Env:
        env = self._make_raw_env(render=render)
        if is_stock_env(env) and (self.is_finite or not self.reports_masks):
            return env
        return EnvAdapter(env, use_masks=not (self.is_finite and has_advisory_masks(env)))

    def _make_raw_env(self, *, render: bool) -> gym.Env:
        env = self.env_factory()
        if render and "rgb_array" in env.metadata.get("render_modes", ()):
            os.environ.update(_HEADLESS_PYGAME_VARIABLES)
            env.unwrapped.render_mode = "rgb_array"
        elif env.render_mode == "human":
            env.unwrapped.render_mode = None
        return env

    @property
    def has_action_masks(self) -> bool:
        return self.reports_masks and not self.is_finite

    def make_batch(self, num_envs: int, seed: int, options: BatchOptions) -> VectorEnv:
        is_vectorizable = self.is_bare_id and num_envs >= _MIN_VECTORIZED_CART_POLES and not options.render
        if is_vectorizable and _is_stock_cart_pole(self.reference_env):
            from rlgui.worlds.gymnasium.cart_pole import BatchedCartPole

            return BatchedCartPole(num_envs, seed, options.step_limit or self.max_episode_steps)
        # Evaluation steps the environment itself, so that its returns do not depend on the parsed table.
        if self.is_finite and not (options.render or options.evaluation):
            return self.mdp.make_batch(num_envs, seed, options)
        return super().make_batch(num_envs, seed, options)

    def to_record(self) -> WorldRecord:
        spec = self.reference_env.unwrapped.spec
        # A plug-in's world has a different name, and its factory supplies the arguments.
        has_arguments = self.encoded_kwargs and spec and spec.id == self.name.rpartition(":")[2]
        document = {"kind": "gymnasium" if self.env_id == self.name else "own", "name": self.name}
        return WorldRecord({**document, "env_kwargs": self.encoded_kwargs} if has_arguments else {**document})

    @cached_property
    def env_checksum(self) -> int | None:
        return compute_env_checksum(self.make_env)

    @property
    def is_finite(self) -> bool:
        return self._table_verification[0] is not None

    @cached_property
    def mdp(self) -> MDP:
        if (table := self._table_verification[0]) is None:
            raise InputError(f"{self.name} has no transition table. {self.no_table_reason}".strip())
        from rlgui.worlds.gymnasium.transition_table import build_table_mdp

        return build_table_mdp(
            self.reference_env.unwrapped,
            table,
            self.action_labels,
            name=self.name,
            description=self.description,
            step_limit=self.step_limit,
        )

    @property
    def no_table_reason(self) -> str:
        return self._table_verification[1]

    @cached_property
    def _table_verification(self) -> tuple[TransitionTable | None, str]:
        if not hasattr(self.reference_env.unwrapped, "P"):
            return None, ""
        from rlgui.worlds.gymnasium.table_verification import UntrustedTableError, verify_table

        try:
            return verify_table(self.reference_env, partial(self._make_raw_env, render=False)), ""
        except UntrustedTableError as error:
            return None, f"Its table P is not used: {error}"

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        return self.reference_env.observation_space, self.reference_env.action_space

    @cached_property
    def metadata(self) -> EnvironmentMetadata:
        base, action_space = self.reference_env.unwrapped, self.spaces[1]
        has_original_actions = (
            isinstance(action_space, gym.spaces.Discrete) and action_space is base.action_space
        )
        action_metadata = get_metadata(base.spec.id if base.spec and has_original_actions else None)
        return replace(
            get_metadata(self.name),
            action_names=action_metadata.action_names,
            noop_action=action_metadata.noop_action,
            # A user's wrapper keeps the name, but may change the observations.
            dimensions=get_metadata(self.name if self.env_id else None).dimensions,
            landmarks=find_landmarks(base),
        )

    @property
    def action_labels(self) -> tuple[str, ...]:
        if not isinstance(space := self.spaces[1], gym.spaces.Discrete):
            return ()
        return self.metadata.action_names or tuple(str(space.start + offset) for offset in range(space.n))

    @property
    def steps_per_second(self) -> float:
        return float(self.reference_env.metadata.get("render_fps") or super().steps_per_second)


def load_env_id(env_id: str, env_kwargs: Mapping[str, Any] | None = None) -> GymnasiumWorld:
    """An id of the form `module:Name` imports that module, so it must come from the user, never a file."""
    env_kwargs = {key: value for key, value in (env_kwargs or {}).items() if key != "render_mode"}
    if "id" in env_kwargs:
        raise InputError("id is not an argument of an environment: give it as the world's name.")
    try:
        world = _build_world(partial(_make_with_copied_arguments, env_id, env_kwargs), env_id)
    except Exception as error:  # a constructor may raise anything for an argument that it rejects
        if not env_kwargs and not isinstance(error, gym.error.Error | ImportError | TypeError | ValueError):
            raise
        arguments = f" with {env_kwargs!r:.200}" if env_kwargs else ""
        raise InputError(f"Cannot make {env_id}{arguments}: {_describe_make_error(error)}") from error
    encoded = encode_arguments(env_kwargs)
    return replace(
        world,
        env_id=env_id if encoded is not None and ":" not in env_id else None,
        encoded_kwargs=encoded or {},
        is_bare_id=not env_kwargs,
    )


def wrap_env(env: gym.Env) -> GymnasiumWorld:
    """Wrap a copy of `env`. Training steps only further copies, so several runs can share the world."""
    return wrap_env_factory(EnvFactory(copy_verified_env(env)))


def wrap_env_factory(env_factory: Callable[[], gym.Env]) -> GymnasiumWorld:
    try:
        first = env_factory()
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"Cannot make the environment: {_describe_make_error(error)}") from error
    if not isinstance(first, gym.Env):
        raise InputError(f"The function must return a gymnasium.Env, not {type(first).__name__}.")
    second = env_factory()
    if first.unwrapped is second.unwrapped:
        return wrap_env(first)
    with closing(first), closing(second):
        spec = first.unwrapped.spec
        world = _build_world(env_factory, spec.id if spec else type(first.unwrapped).__name__)
        encoded = _find_make_arguments(first)
        if encoded is None or encoded != _find_make_arguments(second):
            return world
        env_kwargs = decode_arguments({"env_kwargs": encoded})
        is_rebuildable = all(_is_rebuildable_from_id(env, world.name, env_kwargs) for env in (first, second))
    return replace(world, env_id=world.name if is_rebuildable else None, encoded_kwargs=encoded)


def deserialize_gymnasium_world(record: WorldRecord) -> GymnasiumWorld:
    """Restore a record of kind `gymnasium` or `own`, without importing any module that it names."""
    name, is_registered = str(record.document.get("name")), record.document.get("kind") == "gymnasium"
    if is_registered and ":" not in name and name in gym.registry:
        return load_env_id(name, decode_arguments(record.document))
    if not is_registered and name in gym.registry:
        raise InputError(
            f"it was trained in a customized {name!r}, which a file cannot hold and the id does not make. "
            "Give the same environment as world= in Python, or register it in a plug-in and "
            "use --plugin with --world."
        )
    raise InputError(
        f"it was trained in {name!r}, an environment that a file cannot hold. "
        "Load its plug-in with --plugin, or supply it with --world (world= in Python)."
    )


def apply_saved_arguments(world: World, document: Mapping[str, Any]) -> World:
    """Apply the `env_kwargs` of a saved world record, `document`, to the `world` that a user supplied."""
    if not isinstance(world, GymnasiumWorld):
        return world
    saved_id = str(document.get("name")).rpartition(":")[2]
    if world.is_bare_id and world.name.rpartition(":")[2] == saved_id and "env_kwargs" in document:
        return load_env_id(world.name, decode_arguments(document))
    if not world.is_bare_id and document == {"kind": "own", "name": world.name}:
        return replace(world, env_id=None, encoded_kwargs={})  # the file holds no arguments to compare
    return world


def _make_with_copied_arguments(env_id: str, env_kwargs: dict[str, Any]) -> gym.Env:
    """An environment may mutate its arguments, so copies must not share them."""
    return gym.make(env_id, **deepcopy(env_kwargs))


def _describe_make_error(error: BaseException) -> str:
    is_box2d_missing = any(isinstance(e, ImportError) and e.name == "Box2D" for e in (error, error.__cause__))
    return _BOX2D_ADVICE if is_box2d_missing else str(error)


def _find_make_arguments(env: gym.Env) -> dict[str, Any] | None:
    """Encode the arguments of `env` that differ from its id's defaults; None unless they are plain."""
    spec = env.unwrapped.spec
    registered = gym.registry.get(spec.id) if spec else None
    # An Atari id names the preprocessed game, not this environment.
    if spec is None or registered is None or str(registered.entry_point).startswith("ale_py"):
        return None
    env_kwargs = {
        key: value
        for key, value in spec.kwargs.items()
        if key != "render_mode"
        and not (key in registered.kwargs and repr(value) == repr(registered.kwargs[key]))
    }
    if (step_limit := get_time_limit(env)) != registered.max_episode_steps:
        env_kwargs["max_episode_steps"] = step_limit or -1
    return encode_arguments(env_kwargs)


def _is_rebuildable_from_id(env: gym.Env, env_id: str, env_kwargs: dict[str, Any]) -> bool:
    if not has_transparent_wrappers(env):
        return False
    try:
        with closing(_make_with_copied_arguments(env_id, env_kwargs)) as rebuilt:
            return are_envs_equivalent(env.unwrapped, rebuilt.unwrapped) and has_transparent_wrappers(rebuilt)
    except Exception:  # a failure of the user's code is reported by the run in which it occurs
        return False


def _build_world(env_factory: Callable[[], gym.Env], name: str) -> GymnasiumWorld:
    reference_env = env_factory()
    reference_env.close()
    with closing(env_factory()) as probe:
        reports_masks = probe_env(probe)
    return GymnasiumWorld(
        name=name,
        description=get_metadata(name).description,
        step_limit=get_time_limit(reference_env),
        env_factory=env_factory,
        reference_env=reference_env,
        reports_masks=reports_masks,
    )


def _is_stock_cart_pole(env: gym.Env) -> bool:
    from gymnasium.envs.classic_control import CartPoleEnv

    base = env.unwrapped
    return type(base) is CartPoleEnv and is_stock_env(env) and not (base.spec and base.spec.kwargs)
