"""Loading saved runs, bundled models, and agents that other libraries saved."""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rlgui.algorithms.registry import IMPORTED, list_algorithms
from rlgui.errors import InputError, build_unknown_name_error
from rlgui.files import get_data_directory, validate_path
from rlgui.runs.persistence.checkpoint import RUN_SUFFIX as RUN_SUFFIX
from rlgui.runs.persistence.checkpoint import read_checkpoint
from rlgui.runs.run import Run
from rlgui.worlds.base import World
from rlgui.worlds.gymnasium.world import apply_saved_arguments
from rlgui.worlds.registry import WorldSource, load_world, restore_world

type Normalization = str | Path | Mapping[str, Any]

_IMPORTERS = {
    ".zip": "rlgui.algorithms.importers.stable_baselines3:read_stable_baselines",
    ".cleanrl_model": "rlgui.algorithms.importers.cleanrl:read_cleanrl",
}


class ImportedRun(Run):
    def change(
        self, world: WorldSource | None = None, discount: float | None = None, **settings: Any
    ) -> None:
        """Keep the weights: unlike a learner, an imported agent has them even at step 0."""
        weights = self.algorithm.state()
        if world and world is not self.world:
            raise InputError("An imported agent cannot continue in another world. Open its file again.")
        super().change(world, discount, **settings)
        self.algorithm.restore(weights)


def list_bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(get_data_directory("models").glob(f"*{RUN_SUFFIX}"))}


def is_run_source(source: str | Path) -> bool:
    """Return whether `source` is for `load_run` rather than `load_world`."""
    return Path(source).suffix.lower() in (RUN_SUFFIX, *_IMPORTERS) or str(source) in list_bundled_models()


def find_run(source: str | Path) -> Path:
    path = validate_path("source", source)
    if path.is_file():
        return path
    models = list_bundled_models()
    if str(source) in models:
        return models[str(source)]
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file {path}.")
    raise build_unknown_name_error("model", str(source), models)


def load_run(
    source: str | Path,
    world: WorldSource | None = None,
    *,
    device: object = "auto",
    normalization: Normalization | None = None,
) -> Run:
    """Load a saved run, a bundled model, or a Stable-Baselines3 or CleanRL agent.

    Args:
        source: A file, or a bundled model's name.
        world: Replaces the saved world. Required for a user's unregistered environment and for another
            library's agent.
        device: As for `Run`.
        normalization: Such an agent's VecNormalize statistics: a JSON file, a dictionary, or "none".
    """
    path = find_run(source)
    loaded_world = None if world is None else load_world(world)
    try:
        if path.suffix.lower() in _IMPORTERS:
            return _import_agent(path, loaded_world, device, normalization)
        if normalization is not None:
            raise InputError("normalization applies only to another library's agent, not to a saved run.")
        return _load_checkpoint(path, loaded_world, device)
    except InputError as error:
        raise InputError(f"Cannot open {path}: {error}") from error


def _load_checkpoint(path: Path, world: World | None, device: object) -> Run:
    checkpoint = read_checkpoint(path)
    header = checkpoint.header
    spec = IMPORTED if header.algorithm == IMPORTED.name else list_algorithms().get(header.algorithm)
    if spec is None:
        raise InputError(
            f"its algorithm {header.algorithm!r:.60} is unknown. If a plug-in provides it, "
            "load that first with --plugin (rlgui.load_plugin in Python)."
        )
    if reserved_keys := sorted(header.settings.keys() & signature(Run.__init__).parameters):
        raise InputError(f"its header is damaged: {reserved_keys[0]} is not a setting.")
    # A setting that the file predates takes its field's default, never the value of today's preset.
    settings = spec.load_class().settings_class.validate_dict(header.settings).to_dict()
    run = (ImportedRun if spec is IMPORTED else Run)(
        apply_saved_arguments(world or restore_world(checkpoint.world_record), header.world),
        header.algorithm,
        seed=header.seed,
        discount=header.discount,
        device=device,
        **settings,
    )
    run.restore_metadata(header, is_same_world=checkpoint.matches_world(run.world, is_rebuilt=world is None))
    checkpoint.restore_state(run.algorithm, run.history)
    return run


def _import_agent(
    path: Path, world: World | None, device: object, normalization: Normalization | None
) -> Run:
    if world is None:
        raise InputError(
            "another library's file does not name its world. Give that with --world (world= in Python)."
        )
    from rlgui.algorithms.importers.normalization import apply_normalization  # imports torch

    agent = resolve_name(_IMPORTERS[path.suffix.lower()])(path, world)
    agent = apply_normalization(agent, world, normalization)
    run = ImportedRun(
        world, IMPORTED.name, discount=agent.discount, device=device, **agent.settings.to_dict()
    )
    run.algorithm.steps = agent.steps
    run.algorithm.restore(agent.arrays)
    return run
