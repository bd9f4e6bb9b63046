"""The base of everything that a plan file can set."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable once checked. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
