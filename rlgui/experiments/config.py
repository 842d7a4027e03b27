"""The configuration of a comparison, its expansion into variants, and the parsers of its options."""

import csv
import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, product
from numbers import Real
from typing import Any, TypeGuard

import numpy as np

from rlgui.algorithms.registry import find_algorithm
from rlgui.algorithms.setting_names import build_unknown_setting_error
from rlgui.errors import InputError
from rlgui.runs.arguments import normalize_device, validate_count, validate_seed
from rlgui.runs.run import Run
from rlgui.system_resources import quote_command
from rlgui.worlds.base import World

MAX_VARIANTS, MAX_RUNS = 100, 10_000


@dataclass(frozen=True)
class Variant:
    """One algorithm with one choice of settings: a row of the table, and a curve."""

    label: str
    algorithm: str
    settings: dict[str, Any]
    """Every setting, as JSON values."""
    discount: float
    device: str
    request_digest: str = ""
    """A hash of the user's arguments. Unlike `settings`, it depends on neither the code nor free memory."""

    def create_run(self, world: World, seed: int) -> Run:
        return Run(
            world, self.algorithm, seed=seed, discount=self.discount, device=self.device, **self.settings
        )


@dataclass(frozen=True)
class ExperimentConfig:
    algorithms: Sequence[str]
    seeds: int
    steps: int
    sweeps: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The values to try for each setting. Every algorithm that has the setting gets each of them."""
    first_seed: int = 0
    preset: str = "default"
    discount: float | Sequence[float] | None = None
    """A sequence is swept."""
    device: str = "auto"
    explicit_seeds: Sequence[int] = ()
    """The seeds to run, instead of `seeds` consecutive ones from `first_seed`."""

    def list_seeds(self) -> Sequence[int]:
        return self.explicit_seeds or range(self.first_seed, self.first_seed + self.seeds)

    def list_discounts(self) -> list[Any]:
        return list(self.discount) if is_collection(self.discount) else [self.discount]

    def build_variants(self, world: World) -> list[Variant]:
        """Expand the sweeps. Each variant is instantiated once, so that invalid settings fail here."""
        self._validate_fields()
        specs = [find_algorithm(name) for name in self.algorithms]
        for spec in specs:
            spec.check_supports(world)
        setting_keys = [spec.load_class().settings_class.model_fields for spec in specs]
        known_keys = dict.fromkeys(chain(*setting_keys))
        for key, values in self.sweeps.items():
            if key not in known_keys:
                raise build_unknown_setting_error(key, known_keys)
            if not values:
                raise InputError(f"The sweep of {key} has no values.")
        grids = [{key: values for key, values in self.sweeps.items() if key in keys} for keys in setting_keys]
        discounts = self.list_discounts()
        self._validate_size(len(discounts) * sum(math.prod(map(len, grid.values())) for grid in grids))
        variants: list[Variant] = []
        for spec, grid in zip(specs, grids, strict=True):
            for discount, *values in product(discounts, *grid.values()):
                variant = self._build_variant(
                    world, spec.name, discount, dict(zip(grid, values, strict=True))
                )
                identity = spec.name, variant.settings, variant.discount
                if any((other.algorithm, other.settings, other.discount) == identity for other in variants):
                    raise InputError(f"The variant {variant.label} is requested twice.")
                variants.append(variant)
        return variants

    def format_command(self, world: str) -> str:
        """Return the `rlgui compare` command that repeats this comparison."""
        arguments = ["rlgui", "compare", world]
        for name in self.algorithms:
            arguments += "--algorithm", name
        seeds = join_values(self.explicit_seeds) + "," * (len(self.explicit_seeds) == 1)
        arguments += "--seeds", seeds or str(self.seeds), "--steps", str(self.steps)
        for option, value, default in (
            ("--seed", self.first_seed, 0),
            ("--preset", self.preset, "default"),
            ("--discount", join_values(self.list_discounts()), "None"),
            ("--device", self.device, "auto"),
        ):
            if value != default:
                arguments += option, str(value)
        for key, values in self.sweeps.items():
            arguments += "--set", f"{key}={join_values(values)}"
        return quote_command(arguments)

    def _validate_fields(self) -> None:
        if not self.algorithms:
            raise InputError("Choose at least one algorithm to compare.")
        validate_count("seeds", self.seeds, 1)
        validate_count("steps", self.steps, 1)
        if not isinstance(self.preset, str):
            raise InputError(f"preset takes one name, not {self.preset!r:.60}.")
        discounts = self.list_discounts()
        if not (discounts and all(value is None or isinstance(value, Real) for value in discounts)):
            raise InputError(f"discount must be a number or a list of numbers, not {self.discount!r:.60}.")

    def _validate_size(self, variant_count: int) -> None:
        if variant_count > MAX_VARIANTS:
            raise InputError(f"These settings make {variant_count:,} variants; the limit is {MAX_VARIANTS}.")
        if (run_count := variant_count * self.seeds) > MAX_RUNS:
            raise InputError(f"variants × seeds is {run_count:,} runs; the limit is {MAX_RUNS:,}.")

    def _build_variant(
        self, world: World, algorithm: str, discount: float | None, overrides: dict[str, Any]
    ) -> Variant:
        label_parts = [
            f"{key}={_format_value(value)}" for key, value in overrides.items() if len(self.sweeps[key]) > 1
        ]
        if len(self.list_discounts()) > 1:
            label_parts.insert(0, f"discount={discount}")
        label = ", ".join([find_algorithm(algorithm).title, *label_parts])
        run_options: dict[str, Any] = {"preset": self.preset, "discount": discount, "device": self.device}
        run_options |= {"seed": self.list_seeds()[0], "planned_steps": self.steps}
        if reserved_keys := sorted(run_options.keys() & overrides):
            raise InputError(f"{reserved_keys[0]} is an option of the comparison, not a setting to sweep.")
        try:
            with Run(world, algorithm, **run_options, **overrides) as run:
                run.advance(0)
        except InputError as error:
            raise InputError(f"{algorithm}: {error}") from None
        settings, config = run.settings.to_dict(), run.task
        overridden_settings = {key: settings[key] for key in sorted(overrides)}
        request = algorithm, self.preset, overridden_settings, config.discount, normalize_device(self.device)
        request_digest = hashlib.sha256(repr(request).encode()).hexdigest()[:16]
        return Variant(label, algorithm, settings, config.discount, config.device, request_digest)


def is_collection(value: object) -> TypeGuard[Iterable[Any]]:
    """Return whether `value` is iterable and not a string. A zero-dimensional array is not iterable."""
    return np.iterable(value) and not isinstance(value, str)


def build_seed_options(seeds: int | Iterable[int], first_seed: int) -> dict[str, Any]:
    """Return the `ExperimentConfig` fields for `seeds`: a count from `first_seed`, or an explicit list."""
    if not is_collection(seeds):
        return {"seeds": validate_count("seeds", seeds, 1), "first_seed": validate_seed(first_seed)}
    if first_seed:
        raise InputError(f"seed={first_seed} sets the first of a count of seeds, but seeds is a list.")
    values = sorted(map(validate_seed, islice(seeds, MAX_RUNS + 1)))
    if not 1 <= len(values) <= MAX_RUNS:
        raise InputError(f"seeds must list from 1 to {MAX_RUNS:,} seeds.")
    if duplicates := [first for first, second in pairwise(values) if first == second]:
        raise InputError(f"seeds lists {duplicates[0]} twice.")
    return {"seeds": len(values), "explicit_seeds": values}


def parse_seeds(text: str) -> int | list[int]:
    """Parse a count such as `30`, or a list of seeds and inclusive ranges such as `1,42` or `10-19`."""
    if re.fullmatch(r"\s*-?\d{1,18}\s*", text):
        return int(text)
    seeds: list[int] = []
    for part in text.strip().removesuffix(",").split(","):
        match = re.fullmatch(r"\s*(\d{1,77})(?:-(\d{1,77}))?\s*", part)
        if not (match and (values := range(int(match[1]), int(match[2] or match[1]) + 1))):
            raise InputError(f"--seeds takes a count, or seeds such as 1,42 or 10-19, not {text!r:.60}.")
        seeds += values[: MAX_RUNS + 1]
    return seeds


def parse_discounts(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(value) for value in split_values(text)]
    except ValueError:
        raise InputError(f"--discount takes numbers such as 0.9,0.99, not {text!r:.60}.") from None


def parse_sweeps(texts: Mapping[str, str]) -> dict[str, list[str]]:
    return {key: split_values(text) for key, text in texts.items()}


def split_values(text: str) -> list[str]:
    """Split comma-separated sweep values. A value that contains a comma is in double quotes."""
    try:
        return [value.strip() for value in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error:
        raise InputError(f"Cannot parse the values {text!r:.60}.") from None


def join_values(values: Iterable[Any]) -> str:
    """The inverse of `split_values`."""
    return ",".join(f'"{text}"' if "," in text else text for text in map(_format_value, values))


def _format_value(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
