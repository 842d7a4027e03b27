"""`rlgui settings`: show the keys for `--set` and the values of each `--preset`."""

from typing import Annotated, Any

from typer import Argument, Option

from rlgui.cli.options import DeviceOption, JsonOption, PluginOption
from rlgui.cli.output import ResultWriter


def show_settings(
    algorithm: Annotated[str, Argument(metavar="ALGORITHM", help="A name from `rlgui list algorithms`.")],
    world: Annotated[
        str | None, Option("--world", metavar="WORLD", help="Show the presets for this world.")
    ] = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Show an algorithm's settings, and its presets for a world."""
    from rlgui.algorithms.registry import find_algorithm

    with ResultWriter() as writer:
        fields = find_algorithm(algorithm).load_class().settings_class.model_fields
        descriptions = {key: field.description or "" for key, field in fields.items()}
        presets = _build_presets(algorithm, world, device) if world else {}
        if as_json:
            writer.write_json({"settings": descriptions, "presets": presets})
            return
        rows = (
            [key, *(values[key] for values in presets.values()), text] for key, text in descriptions.items()
        )
        writer.write_table(["Setting", *presets, "Description"], rows)
        if not world:
            writer.write_line()
            writer.write_line("Presets are tuned to the world. Add --world WORLD to see their values.")


def _build_presets(algorithm: str, world_name: str, device: str) -> dict[str, dict[str, Any]]:
    from rlgui.algorithms.registry import find_algorithm
    from rlgui.runs.arguments import normalize_device
    from rlgui.worlds.registry import load_world

    spec, world = find_algorithm(algorithm), load_world(world_name)
    spec.check_supports(world)
    algorithm_class = spec.load_class()
    presets = algorithm_class.settings_class.build_presets(
        world, algorithm_class.select_device(normalize_device(device)), None
    )
    return {
        name: algorithm_class.settings_class.validate_dict(values).to_dict()
        for name, values in presets.items()
    }
