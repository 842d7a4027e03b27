"""Applies new settings and an edited world to a started run, as far as that needs no reset."""

from typing import Any

from rlgui.errors import InputError
from rlgui.runs.run import Run
from rlgui.session.state import ResolvedRunConfig, RunConfig
from rlgui.worlds.base import World


def get_validation_error(world: World) -> str:
    """Return why an edited world is not a valid MDP; empty if it is valid."""
    try:
        if world.is_editable:
            world.mdp  # noqa: B018 (building it validates it)
    except InputError as error:
        return str(error)
    return ""


def reconfigure_run(run: Run, requested: Run) -> bool:
    """Apply the live settings of `requested`, and return whether `run` changed."""
    old_values, new_values = run.settings.to_dict(), requested.settings.to_dict()
    changes = {key: new_values[key] for key in run.settings.live if new_values[key] != old_values[key]}
    if requested.task.discount != run.task.discount:
        changes["discount"] = requested.task.discount
    if requested.world is not run.world:
        try:
            run.change(world=requested.world, **changes)
            return True
        except InputError:
            pass  # not every algorithm can continue in another world
    if changes:
        run.change(**changes)
    return bool(changes)


def resolve_config(requested: Run, config: RunConfig, current_run: Run | None = None) -> ResolvedRunConfig:
    """List the options of `requested` that `current_run` lacks as pending."""
    presets = tuple(requested.settings.presets(requested.world, requested.task.device))
    old_values, new_values = _get_options(current_run or requested), _get_options(requested)
    pending = tuple(key for key in new_values if old_values[key] != new_values[key])
    return ResolvedRunConfig(
        requested.spec, config, requested.settings, requested.task.discount, presets, pending
    )


def _get_options(run: Run) -> dict[str, Any]:
    return {"world": run.world, "seed": run.task.seed, "device": run.task.device} | run.settings.to_dict()
