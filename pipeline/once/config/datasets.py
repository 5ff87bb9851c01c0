"""The settings of each kind of data set."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from once.config.base import Count, Natural, Section, Share, Text
from once.data.schema import TEXT_FIELDS

TOKEN_LIMITS = {"category": 6, "subcategory": 6, "abstract": 50, "description": 50}
OTHER_LIMIT = 20  # of a title, or a column of the user's own


def with_default_limits(names: list[str]) -> dict[str, int]:
    return {str(name): TOKEN_LIMITS.get(str(name), OTHER_LIMIT) for name in names}


class Common(Section):
    reader: str
    source: Text | None
    domain: Text
    protocol: Literal["standard", "paper"]
    history: Count | None
    fields: Annotated[dict[Text, Count], Field(min_length=1)] | None

    @property
    def kept_clicks(self) -> int:
        return self.history or (30 if self.protocol == "paper" else 50)

    @property
    def own_fields(self) -> list[str]:
        """The text fields that are columns of the user's own."""
        return [name for name in self.fields or () if name not in TEXT_FIELDS]

    @field_validator("fields", mode="before")
    @classmethod
    def _from_list(cls, fields: Any) -> Any:
        return with_default_limits(fields) if isinstance(fields, list) else fields

    @model_validator(mode="after")
    def _known_fields_and_protocol(self) -> Self:
        for name in self.own_fields:
            if self.reader != "tables" or name in ("item_id", "line", "user", "user_id", "sample"):
                raise ValueError(f"the field {name} is not one of: {', '.join(TEXT_FIELDS)}")
        if self.protocol == "paper" and (
            self.reader in ("sample", "tables") or getattr(self, "size", "") == "large"
        ):
            raise ValueError("protocol: paper is for the paper's data sets, mind and goodreads")
        return self


class Sample(Common):
    reader: Literal["sample"]

    @model_validator(mode="after")
    def _no_source(self) -> Self:
        if self.source:
            raise ValueError("sample reads no source. Choose the dataset that reads it, or set source: null")
        return self


class Mind(Common):
    reader: Literal["mind"]
    size: Literal["small", "large"]
    download_test: bool = False
    release: Text | None


class Goodreads(Common):
    reader: Literal["goodreads"]
    genre: Text | None
    users: Count | None
    seed: Natural
    release: Text | None


class OwnTables(Common):
    reader: Literal["tables"]
    items: Text | None
    interactions: Text | None
    columns: dict[str, Text | None]  # "auto" finds a usual name; None says that there is no such column
    time_format: Text | None
    positive: float | None
    negatives: Count
    max_unknown: Share
    seed: Natural


Dataset = Annotated[Sample | Mind | Goodreads | OwnTables, Field(discriminator="reader")]


class IngestPlan(Section):
    dataset: dict[str, Any]  # the settings that shape the tables
    files: dict[str, str]  # each raw file's role and content hash
