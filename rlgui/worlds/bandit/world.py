"""A multi-armed bandit: Bernoulli or Gaussian arms, with fixed or sampled means that may change."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
from pydantic import Field

from rlgui.errors import InputError
from rlgui.worlds.bandit.spec import Arm, BanditSpec
from rlgui.worlds.base import WorldRecord
from rlgui.worlds.schemas import StrictSchema, WorldSchema

MAX_ARMS = 1_000
MAX_MAGNITUDE = 1e9
MIN_SHAPE = 0.05
"""The smallest parameter of a Beta prior. Below it, samples are too close to 0 or 1 for floating point."""
MAX_PULLS = 10**12
_BoundedFloat = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
_StandardDeviation = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE)]
_BetaShape = Annotated[float, Field(ge=MIN_SHAPE, le=MAX_MAGNITUDE)]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Bandit(BanditSpec):
    """A validated multi-armed bandit. `step_limit` is the number of pulls in an episode."""

    is_bandit = True

    def __post_init__(self) -> None:
        self.to_dict()
        names = set()
        for arm in self.arms:
            if arm.name in names:
                raise InputError(f"Two arms are named {arm.name!r}.")
            names.add(arm.name)
            if self.bernoulli and not 0 <= arm.mean <= 1:
                raise InputError(f"Arm {arm.name!r}: a Bernoulli mean is from 0 to 1, not {arm.mean:g}.")

    @classmethod
    def blank(cls) -> Self:
        return cls(name="bandit", rewards="bernoulli", arms=(Arm("A", 0.3), Arm("B", 0.5), Arm("C", 0.6)))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        raw_arms = values.get("arms")
        if type(raw_arms) is int:
            if not 2 <= raw_arms <= MAX_ARMS:
                raise InputError(f"arms = {raw_arms}: a bandit has from 2 to {MAX_ARMS:,} arms.")
            if not values.get("drawn"):
                raise InputError("arms is a number only with drawn = true. Otherwise list each arm's mean.")
            raw_arms = [{}] * raw_arms
        elif isinstance(raw_arms, list):
            raw_arms = [arm if isinstance(arm, dict) else {"mean": arm} for arm in raw_arms]
        schema = BanditSchema.validate_dict({**values, "arms": raw_arms} if "arms" in values else values)
        arms = []
        for number, arm in enumerate(schema.arms, 1):
            if arm.mean is None and not schema.drawn:
                raise InputError(f"Arm {number} has no mean. Give one, or set drawn = true.")
            arms.append(Arm(str(number) if arm.name is None else arm.name, arm.mean or 0.0, arm.std))
        return cls(arms=tuple(arms), **schema.model_dump(exclude={"format", "kind", "arms"}))

    def to_dict(self) -> dict[str, Any]:
        """Return the validated fields, without those that have their default value."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        schema = BanditSchema.validate_dict(values | {"arms": [arm._asdict() for arm in self.arms]})
        required_values = schema.model_dump(include={"format", "kind", "rewards"})
        return required_values | schema.model_dump(mode="json", exclude_defaults=True)

    def to_record(self) -> WorldRecord:
        return WorldRecord(self.to_dict())

    def make_env(self, *, render: bool = False) -> gym.Env:
        from rlgui.worlds.bandit.env import BanditEnv  # it imports Numba, which listing worlds does not need

        return BanditEnv(self)

    @property
    def action_labels(self) -> tuple[str, ...]:
        return tuple(arm.name for arm in self.arms)

    @property
    def training_protocol(self) -> str:
        return "A bandit strategy counts each pull as an episode."

    @property
    def evaluation_protocol(self) -> str:
        restart_note = (
            "" if self.is_fixed else " The means differ between episodes, so a strategy restarts in each."
        )
        return f"An episode is {self.max_episode_steps:,} pulls.{restart_note}"


class ArmSchema(StrictSchema):
    name: str | None = Field(None, min_length=1)
    mean: _BoundedFloat | None = None
    std: _StandardDeviation = 1.0


class BanditSchema(WorldSchema):
    kind: Literal["bandit"] = "bandit"
    step_limit: int | None = Field(None, ge=1, le=MAX_PULLS)
    rewards: Literal["gaussian", "bernoulli"] = "gaussian"
    drawn: bool = False
    prior_mean: _BoundedFloat = 0.0
    prior_std: _StandardDeviation = 1.0
    prior_alpha: _BetaShape = 1.0
    prior_beta: _BetaShape = 1.0
    drift: _StandardDeviation = 0.0
    switch_every: int = Field(0, ge=0, le=MAX_PULLS)
    arms: list[ArmSchema] = Field(min_length=2, max_length=MAX_ARMS)
