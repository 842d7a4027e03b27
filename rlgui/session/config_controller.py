"""What is open and how it is configured: the world, its edits, the algorithm and the settings."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box

from rlgui.algorithms.registry import IMPORTED, AlgorithmSpec, find_algorithm, list_compatible_algorithms
from rlgui.errors import InputError
from rlgui.plugins import load_plugin
from rlgui.runs.loading import is_run_source, load_run
from rlgui.runs.run import Run
from rlgui.session.file_versions import FileVersions, read_version
from rlgui.session.preloading import preload_algorithm
from rlgui.session.reconfiguration import get_validation_error, reconfigure_run, resolve_config
from rlgui.session.run_controller import RunController
from rlgui.session.state import Mode, RunConfig, SessionState, StatePublisher
from rlgui.session.training_scheduler import TrainingScheduler
from rlgui.worlds.base import World
from rlgui.worlds.graph import Graph
from rlgui.worlds.graph.layout import compute_state_positions
from rlgui.worlds.registry import load_world


class ConfigController:
    def __init__(
        self, publisher: StatePublisher, controller: RunController, file_versions: FileVersions
    ) -> None:
        self._publisher, self._controller, self._file_versions = publisher, controller, file_versions

    @property
    def _state(self) -> SessionState:
        return self._publisher.state

    @property
    def _world(self) -> World:
        assert self._state.world
        return self._state.world

    def open_source(
        self,
        source: World | Run | str | Path,
        *,
        demo: bool = False,
        world_name: str | None = None,
        path: Path | None = None,
        normalization: str | None = None,
    ) -> None:
        """Open a world or a run. If `source` cannot be read, the open one stays.

        Args:
            source: A world, a run, or the name or path of either.
            demo: Whether the run's agent starts playing.
            world_name: The world of an imported agent, whose file names none.
            path: The user's file that `source` came from, which Save overwrites.
            normalization: The VecNormalize statistics of an imported agent.
        """
        version = read_version(path) if path else None  # before reading, so that no change is missed
        with self._publisher.show_activity("Opening"):
            if isinstance(source, str | Path) and is_run_source(source):
                preload_algorithm(None)
                source = load_run(source, world_name, normalization=normalization)
            world = source.world if isinstance(source, Run) else load_world(source)
            algorithms, error = tuple(list_compatible_algorithms(world)), get_validation_error(world)
            action_labels = () if error else world.action_labels
            if isinstance(world, Graph):
                compute_state_positions(world)  # cached, so the GUI thread does not wait for NetworkX
            self._controller.close_environments()
            self._controller.set_training(None)
            if path:
                self._file_versions.record_version(path, version)
            old = self._state
            self._publisher.state = SessionState(
                generation=old.generation + 1,
                world=world,
                algorithms=algorithms,
                action_labels=action_labels,
                validation_error=error,
                previous_runs=old.previous_runs if old.world and old.world.name == world.name else (),
                log_directory=old.log_directory,
                path=path,
            )
        if isinstance(source, Run):
            self._controller.replace_run(source, RunConfig.from_run(source))
            self._controller.reset_speed()
            if demo or source.spec is IMPORTED:
                self._controller.set_demo(True)
        elif algorithms:
            self.set_algorithm(_select_default_algorithm(world, algorithms).name)
        else:
            raise InputError(f"No algorithm supports {world.name}.")

    def set_algorithm(self, name: str) -> None:
        with self._publisher.show_activity("Preparing"):
            preload_algorithm(find_algorithm(name))
            resolved = self._state.resolved_config
            config = resolved.config.replace_option("algorithm", name) if resolved else RunConfig(name)
            self._controller.replace_run(config.create_run(self._world), config)
            self._controller.reset_speed()

    def set_option(self, key: str, value: Any) -> None:
        """Set "preset", "seed", "device", "discount" or one of the algorithm's settings."""
        if resolved := self._state.resolved_config:
            try:
                self._apply_config(resolved.config.replace_option(key, value))
            except InputError:
                # A new object makes the form display the old value again.
                self._publisher.publish(resolved_config=replace(resolved))
                raise

    def edit_world(self, generation: int, world: World) -> None:
        """Replace the world with its edited version, unless another was opened since `generation`."""
        old, error = self._state, get_validation_error(world)
        if generation != old.generation or old.world is None:
            return
        action_labels = old.action_labels if error else world.action_labels
        self._publisher.publish(world=world, validation_error=error, action_labels=action_labels)
        if old.resolved_config:
            config, has_same_discount = old.resolved_config.config, world.discount == old.world.discount
            self._apply_config(config if has_same_discount else config.replace_option("discount", None))

    def set_auto_solve(self, is_enabled: bool) -> None:
        """Solve after every edit, with the fastest planner unless a policy is being evaluated."""
        from rlgui.runs.solving import DEFAULT_PLANNER  # it imports Numba, which start-up must not wait for

        self._publisher.publish(auto_solve=is_enabled)
        if self._should_auto_solve and (resolved := self._state.resolved_config):
            self._controller.set_demo(False)
            if resolved.spec.name not in (DEFAULT_PLANNER, "policy-evaluation"):
                self.set_algorithm(DEFAULT_PLANNER)
            if self._controller.training and not self._state.validation_error:
                self._controller.training.solve()

    def load_plugin(self, path: Path) -> None:
        with self._publisher.show_activity("Loading the plug-in"):
            load_plugin(path)
        if world := self._state.world:
            self._publisher.publish(algorithms=tuple(list_compatible_algorithms(world)))

    @property
    def _should_auto_solve(self) -> bool:
        return self._state.auto_solve and self._state.is_planner

    def _apply_config(self, config: RunConfig) -> None:
        """Replace a run that has not started. A started one gets the settings that need no reset."""
        state, training, requested = self._state, self._controller.training, config.create_run(self._world)
        if state.validation_error:
            self._publisher.publish(resolved_config=resolve_config(requested, config))
        elif training and (training.run.steps or state.is_running or state.is_demo):
            self._reconfigure_started_run(training, config)
        else:
            self._controller.replace_run(requested, config)
            if training is None:
                self._controller.reset_speed()
            if self._controller.training and self._should_auto_solve:
                self._controller.training.solve()

    def _reconfigure_started_run(self, training: TrainingScheduler, config: RunConfig) -> None:
        run, old_budget, was_done = training.run, training.run.settings.budget, training.run.done
        requested = config.pin_schedules(self._world, training.initial_budget).create_run(self._world)
        is_same_mdp = run.replace_equivalent_world(requested.world)
        has_changed = reconfigure_run(run, requested)
        self._publisher.publish(resolved_config=resolve_config(requested, config, run))
        if old_budget != run.settings.budget:
            training.update_target_step()
        if not has_changed:
            return
        training.progress_tracker.clear_timeline()
        if not is_same_mdp and run.world is requested.world:
            self._controller.playback.reset()
        mode = self._state.mode
        if self._state.is_planner and self._state.is_demo:  # the demo's policy is out of date
            self._controller.set_demo(False)
            mode = Mode.FINISHED if was_done else Mode.PAUSED
        if self._should_auto_solve:
            training.solve()
            return
        if mode is Mode.FINISHED and not run.done:
            training.update_target_step()
            mode = Mode.TRAINING
        self._publisher.publish(progress=training.compute_progress(), mode=mode, rewound_snapshot=None)


def _select_default_algorithm(world: World, algorithms: tuple[AlgorithmSpec, ...]) -> AlgorithmSpec:
    """Prefer a bandit strategy, and a network for continuous observations, where bins mostly do poorly."""
    is_continuous = not world.is_finite and isinstance(world.spaces[0], Box)
    return max(
        algorithms,
        key=lambda spec: (
            spec.capabilities.is_bandit_strategy,
            is_continuous and spec.capabilities.uses_torch,
        ),
    )
