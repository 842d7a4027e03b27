"""A comparison's output directory. Each seed is saved when it finishes, so an interruption loses none."""

import hashlib
import json
import math
import re
import shutil
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rlgui.algorithms.algorithm import Metric
from rlgui.errors import InputError
from rlgui.experiments.config import MAX_RUNS, MAX_VARIANTS, Variant
from rlgui.experiments.fingerprint import compute_fingerprint, hash_variant, hash_world_record
from rlgui.experiments.results import ExperimentResults, SeedResult
from rlgui.files import check_writable, validate_path, write_atomically
from rlgui.runs.history import Series
from rlgui.runs.persistence import migration
from rlgui.runs.persistence.checkpoint import compute_checksum
from rlgui.worlds.base import World

_INDEX_FILE, _TABLE_FILE, _CURVES_FILE = "comparison.json", "results.csv", "curves.csv"
_SEED_FILE_NAME = re.compile(r"[0-9a-f]{16}-\d+\.safetensors")
_ABSOLUTE_DIRECTORY = re.compile(r"""(?<![\w.:/\\])(?:[A-Za-z]:)?[/\\]+(?:[^\s/\\][^\n/\\'":,]*[/\\]+)+""")


class _Index(BaseModel):
    """The schema of comparison.json."""

    format: Literal[1, 2] = 2
    world: str
    rules: str
    steps: int
    first_seed: NonNegativeInt
    seeds: int = Field(ge=1, le=MAX_RUNS)
    variants: list[Variant] = Field(max_length=MAX_VARIANTS)
    fingerprint: str
    world_digest: str = ""
    variant_digests: list[str] = []
    """The hash of each variant and its algorithm's code. Format 1 hashes `variants` instead."""
    explicit_seeds: list[NonNegativeInt] = Field([], max_length=MAX_RUNS)
    """If not empty, overrides the range that `first_seed` and `seeds` give."""


class _SeedHeader(BaseModel):
    """The schema of a seed file's metadata. `figures` stores `scalars`, and `problem` `error_message`."""

    figures: dict[str, FiniteFloat]
    metrics: list[Metric]
    problem: str
    non_finite_figures: list[str] = []


class ResultStore:
    def __init__(self, path: Path, index: _Index) -> None:
        self.path, self._index = path, index
        self.archive_directory: Path | None = None
        """Where the stored results were moved, if they came from other code."""
        identities: list[Any] = [*index.variant_digests] or [
            _get_format1_identity(variant) for variant in index.variants
        ]
        if len(identities) != len(index.variants):
            raise InputError(f"{path / _INDEX_FILE} is corrupt: variant_digests does not match variants.")
        self._file_prefixes = [
            _hash_json(index.fingerprint, index.steps, identity) for identity in identities
        ]

    @classmethod
    def create_or_extend(
        cls, path: Path, world: World, planned: ExperimentResults, force: bool
    ) -> tuple[ResultStore, ExperimentResults]:
        """Return the store at `path`, and `planned` with the stored seeds that can be reused.

        A comparison may be extended by seeds or variants. If its code has changed, the old results are
        archived. Any other comparison needs `force`, which deletes every old seed.
        """
        previous = cls.open(path) if not force and (path / _INDEX_FILE).exists() else None
        fingerprint = compute_fingerprint(world)
        if previous and previous._index.fingerprint == fingerprint:
            planned = replace(planned, variants=list(map(previous._restore_replay_size, planned.variants)))
        index = _Index(
            world=_strip_directories(planned.world),
            rules=planned.protocol,
            steps=planned.steps,
            first_seed=planned.seeds[0],
            seeds=len(planned.seeds),
            variants=[Variant(**_strip_directories(asdict(variant))) for variant in planned.variants],
            fingerprint=fingerprint,
            world_digest=hash_world_record(world),
            variant_digests=list(map(hash_variant, planned.variants)),
            explicit_seeds=list(planned.seeds),
        )
        store = cls(path, index)
        previous_seeds = set(chain(*previous.read().seed_results)) if previous else set()
        is_extension = previous is not None and set(previous._file_prefixes) <= set(store._file_prefixes)
        if is_extension:  # the index keeps listing finished seeds that this call does not ask for
            index.explicit_seeds = sorted(previous_seeds.union(planned.seeds))
        if len(index.explicit_seeds) > MAX_RUNS or (
            previous and not (is_extension or store._includes_request(previous))
        ):
            raise InputError(
                f"{path} holds another comparison, or one from an earlier release of rlgui. "
                "Choose another directory, or pass --force to replace it."
            )
        try:
            (path / "seeds").mkdir(parents=True, exist_ok=True)
            for name in _INDEX_FILE, _TABLE_FILE, _CURVES_FILE:
                check_writable(path / name, replace=force or previous is not None)
            if force:
                store._delete_seeds()
            elif previous_seeds and not is_extension:
                store._archive_results()
        except OSError as error:
            raise InputError(f"Cannot create the directory {path}: {error.strerror}.") from error
        write_atomically(path / _INDEX_FILE, index.model_dump_json(indent=1).encode())
        finished = [
            {seed: by_seed[seed] for seed in planned.seeds if seed in by_seed}
            for by_seed in store.read().seed_results
        ]
        return store, replace(planned, seed_results=finished)

    @classmethod
    def open(cls, path: Path) -> ResultStore:
        try:
            return cls(path, _Index.model_validate_json((path / _INDEX_FILE).read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot open {path / _INDEX_FILE}: {error.strerror}.") from error
        except ValidationError:
            raise InputError(f"{path / _INDEX_FILE} is corrupt, or not from this version of rlgui.") from None

    def read(self) -> ExperimentResults:
        """Load the results. A seed whose file is missing or corrupt counts as not run."""
        index = self._index
        seeds = index.explicit_seeds or range(index.first_seed, index.first_seed + index.seeds)
        finished = [
            {
                seed: result
                for seed in seeds
                if (result := _read_seed(self._get_seed_path(variant_index, seed), index.format))
            }
            for variant_index in range(len(index.variants))
        ]
        variants = list(map(_migrate_variant, index.variants)) if index.format == 1 else index.variants
        return ExperimentResults(index.world, index.rules, variants, seeds, index.steps, finished)

    def save_result(self, variant_index: int, seed: int, result: SeedResult) -> None:
        metrics = [series.metric for series in result.series.values()]
        header = _SeedHeader(
            figures={key: value for key, value in result.scalars.items() if math.isfinite(value)},
            metrics=metrics,
            problem=_strip_directories(result.error_message),
            non_finite_figures=[key for key, value in result.scalars.items() if not math.isfinite(value)],
        )
        arrays = {key: np.array(series[1:]) for key, series in result.series.items()}
        text = header.model_dump_json()
        metadata = {"rlgui_seed": text, "rlgui_checksum": _compute_seed_checksum(text, arrays)}
        write_atomically(self._get_seed_path(variant_index, seed), save(arrays, metadata))

    def write_tables(self) -> None:
        results = self.read()
        results.export_table(self.path / _TABLE_FILE)
        results.export_curves(self.path / _CURVES_FILE)

    def _includes_request(self, previous: ResultStore) -> bool:
        """Return whether the user's arguments include those of `previous`, whatever the code."""
        index, old_index = self._index, previous._index
        requests, old_requests = (
            {variant.request_digest for variant in compared.variants} for compared in (index, old_index)
        )
        is_same_task = (index.world_digest, index.steps) == (old_index.world_digest, old_index.steps)
        return is_same_task and old_requests <= requests

    def _restore_replay_size(self, variant: Variant) -> Variant:
        """A preset sizes `replay_size` by free memory, so a repeated request takes the stored value."""
        for stored in self._index.variants:
            if stored.request_digest == variant.request_digest and "replay_size" in stored.settings:
                return replace(
                    variant, settings=variant.settings | {"replay_size": stored.settings["replay_size"]}
                )
        return variant

    def _delete_seeds(self) -> None:
        for file in (self.path / "seeds").iterdir():
            if _SEED_FILE_NAME.fullmatch(file.name):
                file.unlink()

    def _archive_results(self) -> None:
        """Move the stored comparison to `previous/N`, where `load_comparison` opens it."""
        candidates = (self.path / "previous" / str(number) for number in count(1))
        self.archive_directory = archive = next(path for path in candidates if not path.exists())
        archive.mkdir(parents=True)
        shutil.copyfile(
            self.path / _INDEX_FILE, archive / _INDEX_FILE
        )  # first, so that the seeds always have an index
        for name in "seeds", _TABLE_FILE, _CURVES_FILE:
            if (self.path / name).exists():
                (self.path / name).rename(archive / name)
        (self.path / "seeds").mkdir()

    def _get_seed_path(self, variant_index: int, seed: int) -> Path:
        return self.path / "seeds" / f"{self._file_prefixes[variant_index]}-{seed}.safetensors"


def load_comparison(folder: str | Path) -> ExperimentResults:
    """Load the finished seeds of a comparison, also while it is running.

    Args:
        folder: The comparison's output directory (`out`).
    """
    return ResultStore.open(validate_path("folder", folder)).read()


def _compute_seed_checksum(header_text: str, arrays: dict[str, np.ndarray]) -> str:
    return _hash_json(header_text, compute_checksum(arrays))


def _read_seed(path: Path, file_format: int) -> SeedResult | None:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = _SeedHeader.model_validate_json(text := metadata.get("rlgui_seed", ""))
            arrays = {metric.key: file.get_tensor(metric.key) for metric in header.metrics}
    except OSError, SafetensorError, ValidationError, TypeError:
        return None
    if not all(
        array.dtype == np.float64 and array.ndim == 2 and len(array) == 3 and array.size
        for array in arrays.values()
    ):
        return None
    if file_format > 1 and metadata.get("rlgui_checksum") != _compute_seed_checksum(text, arrays):
        return None
    scalars = header.figures | dict.fromkeys(header.non_finite_figures, math.nan)
    metrics = map(migration.migrate_metric, header.metrics) if file_format == 1 else header.metrics
    return SeedResult(
        scalars, {metric.key: Series(metric, *arrays[metric.key]) for metric in metrics}, header.problem
    )


def _migrate_variant(variant: Variant) -> Variant:
    return replace(
        variant,
        label=migration.migrate_assignments(variant.algorithm, variant.label),
        settings=migration.migrate_settings(variant.algorithm, variant.settings),
    )


def _get_format1_identity(variant: Variant) -> dict[str, object]:
    """Omit the label, which depends on what else is swept, unlike the results."""
    return {key: value for key, value in asdict(variant).items() if key != "request_digest"} | {"label": None}


def _strip_directories(value: Any) -> Any:
    """Reduce every absolute path in the JSON value `value` to its file name."""
    if isinstance(value, dict):
        return {key: _strip_directories(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strip_directories, value))
    return _ABSOLUTE_DIRECTORY.sub("", value) if isinstance(value, str) else value


def _hash_json(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
