"""The run file: safetensors arrays under one JSON header. Reading one never runs or imports what it names."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open

from rlgui.algorithms.algorithm import Algorithm, Metric
from rlgui.errors import InputError, convert_validation_error
from rlgui.files import check_suffix, check_writable
from rlgui.runs.evaluation import Evaluation
from rlgui.runs.history import History
from rlgui.runs.persistence import migration
from rlgui.system_resources import check_memory
from rlgui.worlds.base import World, WorldRecord
from rlgui.worlds.finite.serialization import serialize_mdp

RUN_SUFFIX = ".safetensors"
FORMAT: Final = 2
_HEADER_KEY, _HEADER_CHECKSUM_KEY = "rlgui", "rlgui_checksum"
_MAX_DIGITS = 300  # more would not fit a float

ReproducibilityEvent = Literal["changed", "steered", "resumed"]
"""An intervention during training that no command reproduces."""

# Kernels count in 64 bits, and need headroom.
Count = Annotated[int, Field(ge=0, lt=2**62)]


class EvaluationSummary(BaseModel):
    """The evaluation returns of the saved agent."""

    mean: float = Field(allow_inf_nan=False)
    std: float = Field(ge=0, allow_inf_nan=False)
    episodes: PositiveInt
    rules: str

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation) -> EvaluationSummary:
        returns = evaluation.returns
        if not (len(returns) and np.isfinite(returns).all()):
            raise InputError("evaluation must have at least one finished episode, and finite returns.")
        return cls(mean=returns.mean(), std=returns.std(), episodes=len(returns), rules=evaluation.rules)


class CurveHeader(BaseModel):
    metric: Metric
    count: Count = Field(gt=0)


class CheckpointHeader(BaseModel):
    format: Literal[1, 2] = 1
    world_name: str
    world: dict[str, Any]
    algorithm: str
    preset: str
    settings: dict[str, Any]
    discount: float
    seed: NonNegativeInt
    steps: Count
    seconds: float = Field(ge=0, allow_inf_nan=False)
    curves: list[CurveHeader]
    source: str | None = None
    """The name or file name that the world was given by. It is shown, and never opened."""
    world_checksum: int | None = None
    """Identifies the transition table, or else the code and parameters, of a user's environment."""
    best_model_is_stale: bool = False
    departures: list[ReproducibilityEvent] = []
    command: str | None = None
    score: EvaluationSummary | None = None
    checksum: int | None = None
    """CRC-32 of the arrays, optional in format 1. A flipped bit still gives a valid weight."""


@dataclass(frozen=True)
class Checkpoint:
    header: CheckpointHeader
    arrays: dict[str, np.ndarray]

    def get_section(self, name: str) -> dict[str, np.ndarray]:
        prefix = f"{name}/"
        return {
            key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)
        }

    @property
    def world_record(self) -> WorldRecord:
        return WorldRecord(self.header.world, self.get_section("world"))

    def restore_state(self, algorithm: Algorithm, history: History) -> None:
        algorithm.steps = self.header.steps
        algorithm.restore(self.get_section("algorithm"))
        history.restore(
            {curve.metric: curve.count for curve in self.header.curves}, self.get_section("history")
        )

    def matches_world(self, world: World, *, is_rebuilt: bool) -> bool:
        """Return whether the run was saved in `world`. `is_rebuilt` says that it came from `world_record`."""
        if self.header.world_checksum is not None and self.header.world_checksum != compute_world_checksum(
            world
        ):
            return False
        if is_rebuilt:
            return True
        record, saved_arrays = world.to_record(), self.get_section("world")
        return (
            json.loads(json.dumps(record.document)) == self.header.world
            and record.arrays.keys() == saved_arrays.keys()
            and all(np.array_equal(array, saved_arrays[key]) for key, array in record.arrays.items())
        )


def check_run_path(path: Path, *, replace: bool) -> None:
    """Refuse an unusable output path for a run file, before long work."""
    check_suffix(path, RUN_SUFFIX)
    check_writable(path, replace=replace)


def serialize_header(header: CheckpointHeader) -> dict[str, str]:
    """Return the safetensors metadata that `parse_header` reads back."""
    text = json.dumps(header.model_dump(mode="json"))  # unlike pydantic, it accepts any file name
    return {_HEADER_KEY: text, _HEADER_CHECKSUM_KEY: _compute_text_checksum(text)}


def read_checkpoint(path: Path, *, arrays: bool = True) -> Checkpoint:
    """Without `arrays`, only the header is read."""
    try:
        with safe_open(path, "numpy") as file:
            header = parse_header(file.metadata() or {})
            if arrays:
                check_memory("it", path.stat().st_size, "Close other programs, or use a larger machine.")
            names = file.keys() if arrays else []
            tensors = {name: file.get_tensor(name) for name in names}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror or error}).") from error
    # A dtype that NumPy lacks raises one of the last two.
    except (SafetensorError, ValueError, RecursionError, TypeError, AttributeError) as error:
        raise InputError("it is damaged, or is not a run saved by rlgui.") from error
    if arrays and header.checksum not in (None, compute_checksum(tensors, header.format)):
        raise InputError("it is damaged: its arrays have changed since it was saved.")
    return Checkpoint(header, tensors) if header.format == FORMAT else _migrate_format_1(header, tensors)


def _migrate_format_1(header: CheckpointHeader, arrays: dict[str, np.ndarray]) -> Checkpoint:
    algorithm = header.algorithm
    changes = {
        "world": migration.migrate_world(header.world),
        "settings": migration.migrate_settings(algorithm, header.settings),
        "command": header.command and migration.migrate_assignments(algorithm, header.command),
        "curves": [
            CurveHeader(metric=migration.migrate_metric(curve.metric), count=curve.count)
            for curve in header.curves
        ],
    }
    renamed_arrays = {migration.migrate_array_name(algorithm, name): array for name, array in arrays.items()}
    return Checkpoint(header.model_copy(update=changes), renamed_arrays)


def compute_checksum(arrays: dict[str, np.ndarray], file_format: int = FORMAT) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        if file_format > 1:
            checksum = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), checksum)
        checksum = zlib.crc32(array.ravel().view(np.uint8).data, checksum)
    return checksum


def _compute_text_checksum(text: str) -> str:
    return str(zlib.crc32(text.encode()))


def compute_world_checksum(world: World) -> int | None:
    return compute_checksum(serialize_mdp(world.mdp).arrays) if world.is_finite else world.env_checksum


def _parse_bounded_integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise InputError(f"its header is damaged: it holds a number of {len(digits):,} digits.")
    return int(digits)


def parse_header(metadata: dict[str, str]) -> CheckpointHeader:
    text = metadata.get(_HEADER_KEY, "null")
    saved_checksum = metadata.get(_HEADER_CHECKSUM_KEY)
    if saved_checksum not in (None, _compute_text_checksum(text)):
        raise InputError("it is damaged: its header has changed since it was saved.")
    document = json.loads(text, parse_int=_parse_bounded_integer)
    if not isinstance(document, dict):
        raise InputError("it holds arrays, but is not a run saved by rlgui.")
    if document.get("format", FORMAT) > FORMAT:
        raise InputError(f"a newer rlgui saved it (format {document['format']}; this one reads {FORMAT}).")
    try:
        header = CheckpointHeader.model_validate(document)
    except ValidationError as error:
        raise InputError(f"its header is damaged: {convert_validation_error(error)}") from None
    if header.format > 1 and None in (saved_checksum, header.checksum):
        raise InputError("it is damaged: a checksum is missing.")
    return header
