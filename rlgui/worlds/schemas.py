"""The base schemas of world documents, for both world files and saved runs."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rlgui.errors import convert_validation_error
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.worlds.base import World

FORMAT = 1
MAX_FILE_BYTES = 2**30
_METADATA_KEYS = ("name", "description", "discount", "step_limit")


class StrictSchema(BaseModel):
    """Rejects unknown keys and values of the wrong type, instead of ignoring or converting them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    @classmethod
    def validate_dict(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise convert_validation_error(error) from None

    def to_dict(self) -> dict[str, Any]:
        """Return values that both JSON and TOML can hold."""
        return self.model_dump(mode="json", exclude_none=True)


class WorldSchema(StrictSchema):
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    kind: str
    name: str = "world"
    description: str = ""
    discount: float | None = Field(None, ge=0, le=1)
    step_limit: int | None = Field(None, ge=1)

    @staticmethod
    def extract_metadata(world: World | SparseMDP | WorldSchema) -> dict[str, Any]:
        return {key: getattr(world, key) for key in _METADATA_KEYS}

    def get_metadata(self) -> dict[str, Any]:
        """Return the arguments that every `World` takes."""
        return self.extract_metadata(self)
