"""The base class of file and message headers."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Part of a header. Its field names are a stored format: a rename needs a migration.

    Unknown fields are rejected, since ignoring one could change what a policy commands.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
