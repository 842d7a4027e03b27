"""The base class of settings, from which forms, options, validation and saved files are derived."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Literal, Self, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from rlgui.algorithms.setting_names import build_unknown_setting_error
from rlgui.errors import build_unknown_name_error, convert_validation_error
from rlgui.integers import MAX_COUNT, parse_integer
from rlgui.worlds.base import World


@dataclass(frozen=True)
class LinearSchedule:
    """A value that changes linearly from `start` to `end` over `steps` steps, and is then constant."""

    start: float
    end: float
    steps: int = 1

    def get_value(self, step: int) -> float:
        return self.start + (self.end - self.start) * step / self.steps if step < self.steps else self.end

    @classmethod
    def parse(cls, raw_value: Any) -> LinearSchedule:
        """Parse a number, which gives a constant, or text such as "1 to 0.05 over 10000"."""
        if isinstance(raw_value, cls):
            return raw_value
        try:
            if match := re.fullmatch(r"\s*(\S+)\s+to\s+(\S+)\s+over\s+(\S+)(\s+steps)?\s*", str(raw_value)):
                return cls(float(match[1]), float(match[2]), int(float(match[3].replace(",", ""))))
            return cls(float(raw_value), float(raw_value))
        except TypeError, ValueError, OverflowError:
            raise ValueError('should be a number, or a schedule such as "1 to 0.05 over 10000"') from None

    def to_json(self) -> float | str:
        """Return the value that `parse` reads back."""
        start, end = float(self.start), float(self.end)
        return end if start == end else f"{start!r} to {end!r} over {self.steps}"


def _build_range_validator(low: float, high: float) -> PlainValidator:
    def validate_schedule(raw_value: Any) -> LinearSchedule:
        schedule = LinearSchedule.parse(raw_value)
        if not all(low <= value <= high and math.isfinite(value) for value in (schedule.start, schedule.end)):
            raise ValueError(
                f"should be from {low:g} to {high:g}" if high < math.inf else f"should be {low:g} or more"
            )
        if schedule.steps < 1:
            raise ValueError("a schedule should last at least 1 step")
        return schedule

    return PlainValidator(validate_schedule)


UnitSchedule = Annotated[
    LinearSchedule, _build_range_validator(0, 1), PlainSerializer(LinearSchedule.to_json)
]
"""The type of a settings field that holds a schedule with values in [0, 1]."""
NonNegativeSchedule = Annotated[
    LinearSchedule, _build_range_validator(0, math.inf), PlainSerializer(LinearSchedule.to_json)
]
"""The same, with values of 0 or more."""


class Settings(BaseModel):
    """An algorithm's hyperparameters. Give each field a default, a range, a `title` and a `description`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    live: ClassVar[frozenset[str]] = frozenset({"budget"})
    """The fields that can change during a run."""

    budget: int = Field(
        100_000,
        ge=1,
        title="Step budget",
        description="The number of steps to train when no other limit is given. Preset schedules are "
        "scaled to it. Stable-Baselines3: `total_timesteps`.",
    )

    @field_validator("*", mode="before")
    @classmethod
    def _parse_integer_text(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and cls.model_fields[str(info.field_name)].annotation in (int, int | None):
            return parse_integer(value)
        return value

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        """Return named overrides of the field defaults. Built-in learners have `default` and `classic`."""
        return {"default": {}}

    @classmethod
    def build_presets(cls, world: World, device: str, discount: float | None) -> dict[str, dict[str, Any]]:
        """Return `presets` for a run with `discount`; None stands for the world's own."""
        return cls.presets(world, device)

    @classmethod
    def list_primary_keys(cls) -> list[str]:
        """Return the keys that a form shows first: ε, the learning rate and the class's own choices."""
        choice_keys = [
            key
            for key, info in cls.model_fields.items()
            if key in get_annotations(cls)
            and (info.annotation is bool or get_origin(info.annotation) is Literal)
        ]
        return [key for key in ("epsilon", "learning_rate") if key in cls.model_fields] + choice_keys

    def list_unused_keys(self, world: World) -> set[str]:
        """Return the keys that have no effect in `world` with these values. A form hides them."""
        return set()

    @classmethod
    def validate_dict(cls, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise build_unknown_setting_error(key, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise convert_validation_error(error) from None

    @classmethod
    def from_preset(
        cls,
        world: World,
        device: str,
        preset: str,
        changes: Mapping[str, Any],
        planned_steps: int | None = None,
        discount: float | None = None,
    ) -> Self:
        """Apply `changes` to `preset`, after sizing its schedules to their `budget`, else `planned_steps`."""
        presets = cls.build_presets(world, device, discount)
        if not isinstance(preset, str) or preset not in presets:
            raise build_unknown_name_error("preset", preset, presets)
        settings = cls.validate_dict(presets[preset] | dict(changes))
        steps = settings.budget if "budget" in changes else planned_steps
        preset_budget = presets[preset].get("budget", cls.model_fields["budget"].default)
        if not steps or steps == preset_budget:
            return settings
        return cls.validate_dict(
            settings.to_dict() | settings.scale_to_steps(steps, preset_budget) | dict(changes)
        )

    def scale_to_steps(self, steps: int, preset_budget: int) -> dict[str, Any]:
        """Return the preset values that change when a run lasts `steps` instead of `preset_budget`."""
        return {
            key: replace(
                value,
                steps=max(1, round(min(value.steps * steps, MAX_COUNT * preset_budget) / preset_budget)),
            )
            for key, value in self
            if isinstance(value, LinearSchedule) and value.start != value.end
        }

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values that `validate_dict` reads back."""
        return self.model_dump(mode="json")
