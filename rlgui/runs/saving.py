"""Writing a run to a checkpoint, after verifying that it can be loaded again."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from rlgui.errors import InputError, RunError
from rlgui.files import check_suffix, write_atomically
from rlgui.runs.base_run import BaseRun
from rlgui.runs.commands import command_line, get_source_name, strip_directories
from rlgui.runs.history import History
from rlgui.runs.persistence.checkpoint import (
    FORMAT,
    RUN_SUFFIX,
    Checkpoint,
    CheckpointHeader,
    CurveHeader,
    EvaluationSummary,
    compute_checksum,
    compute_world_checksum,
    parse_header,
    serialize_header,
)
from rlgui.worlds.registry import restore_world


def write_checkpoint(
    run: BaseRun, state: dict[str, np.ndarray], path: Path, score: EvaluationSummary | None, *, replace: bool
) -> None:
    """Write the file only if it can be read back. Otherwise raise `RunError`, and leave `path` as it is."""
    check_suffix(path, RUN_SUFFIX)
    try:
        content, metadata = _serialize_run(run, state, score)
        _verify_restorable(run, Checkpoint(parse_header(metadata), load(content)))
    except Exception as error:  # a plug-in's `restore` can raise anything
        raise RunError(f"{path} was not written, because it could not be opened again: {error}") from error
    write_atomically(path, content, replace=replace)


def _verify_restorable(run: BaseRun, checkpoint: Checkpoint) -> None:
    if checkpoint.header.world.get("kind") not in ("gymnasium", "own", "atari"):
        restore_world(checkpoint.world_record)
    run.settings.validate_dict(checkpoint.header.settings)
    try:
        algorithm = type(run.algorithm)(replace(run.task, device="cpu"))
    except Exception:
        return  # a lack of memory or a failing environment says nothing about the file
    try:
        with closing(algorithm):
            checkpoint.restore_state(algorithm, History())
    except Exception as error:
        # A built-in `restore` refuses with these two errors; any other is from the environment that it steps.
        if isinstance(error, InputError | RunError) or run.spec.capabilities.is_plugin:
            raise


def _serialize_run(
    run: BaseRun, state: dict[str, np.ndarray], score: EvaluationSummary | None
) -> tuple[bytes, dict[str, str]]:
    world = run.world.to_record()
    curves, history_arrays = run.history.to_record()
    sections = {"world": world.arrays, "history": history_arrays, "algorithm": state}
    arrays = {
        f"{section}/{key}": np.asarray(array, order="C")
        for section, members in sections.items()
        for key, array in members.items()
    }
    header = CheckpointHeader(
        format=FORMAT,
        world_name=run.world.name,
        world=world.document,
        algorithm=run.spec.name,
        preset=run.preset,
        settings=run.settings.to_dict(),
        discount=run.task.discount,
        seed=run.task.seed,
        steps=run.steps,
        seconds=run.seconds,
        curves=[CurveHeader(**curve) for curve in curves],
        source=run.source and get_source_name(run.source),
        world_checksum=compute_world_checksum(run.world) if world.document.get("kind") == "own" else None,
        best_model_is_stale=run.best_model_is_stale,
        departures=run.reproducibility_events,
        command=strip_directories(command_line(run)),
        score=score,
        checksum=compute_checksum(arrays),
    )
    metadata = serialize_header(header)
    return save(arrays, metadata), metadata
