"""What every data set has. Each is a subclass in a module of its own, named by its preset's `_target_`."""

from abc import abstractmethod
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from once.config.base import Count, Natural, Section, Text
from once.data.schema import TEXT_FIELDS

if TYPE_CHECKING:
    from once.data.events import Events
    from once.data.files.download import Located
    from once.data.tables import Notes, Tables

TOKEN_LIMITS = {"category": 6, "subcategory": 6, "abstract": 50, "description": 50}
OTHER_LIMIT = 20  # of a title, or a column of the user's own
RESERVED_FIELDS = ("item_id", "line", "user", "user_id", "sample")

SplitName = Literal["auto", "time", "per-user", "leave-one-out", "cold-items"]
Cuts = tuple[float, float] | tuple[datetime, datetime]  # two shares, or two moments


def with_default_limits(names: list[str]) -> dict[str, int]:
    return {str(name): TOKEN_LIMITS.get(str(name), OTHER_LIMIT) for name in names}


def _moment(when: str | date) -> datetime:
    """A date, or a date and time, which is in UTC unless it names a zone."""
    try:
        moment = datetime.fromisoformat(str(when))
    except ValueError:
        raise ValueError(f"{when!r} is not a date like 2024-01-31 or 2024-01-31 13:45") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


class Dataset(Section):
    """A data set's settings, where its raw files are, and how they are read.

    `plan` imports a subclass's module and calls `files`, so ours import polars only inside `read`.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    # The keys that say where files are. They differ between teammates, so a plan holds hashes instead.
    locations: ClassVar[tuple[str, ...]] = ("source",)

    target: Text = Field(alias="_target_")
    reader: Text = "custom"  # the data set's name in reports
    source: Text | None
    domain: Text
    protocol: Literal["standard", "paper"]
    history: Count | None
    fields: Annotated[dict[Text, Count], Field(min_length=1)] | None
    split: SplitName
    cuts: Cuts | None
    cases: Count | None

    @staticmethod
    def of(tree: "Mapping[str, Any] | Dataset") -> "Dataset":
        """The data set that `_target_` names, with these settings and `domain: auto` resolved."""
        if isinstance(tree, Dataset):
            return tree
        target = tree.get("_target_")
        if not isinstance(target, str):
            raise ValueError("its preset needs a _target_, such as my_module.MyDataset")
        try:
            kind = resolve_name(target)
        except (ImportError, AttributeError, ValueError, SyntaxError) as error:
            raise ValueError(f"the _target_ {target} cannot be imported: {error}") from error
        if not (isinstance(kind, type) and issubclass(kind, Dataset)):
            raise ValueError(f"the _target_ {target} is not a subclass of once.config.datasets.Dataset")
        if kind.__abstractmethods__:
            raise ValueError(f"the _target_ {target} lacks: {', '.join(sorted(kind.__abstractmethods__))}")
        dataset = kind.model_validate(tree)
        return dataset.model_copy(update={"domain": dataset.noun()}) if dataset.domain == "auto" else dataset

    @abstractmethod
    def files(self) -> "Located":
        """Each raw file by its role: a path, or a `Remote` to download."""

    @abstractmethod
    def read(self, paths: Mapping[str, Path]) -> "Events | tuple[Tables, Notes]":
        """Read the files that `files` named, under the same roles."""

    def noun(self) -> str:
        """What an item is called, for `domain: auto`."""
        return "item"

    def default_fields(self) -> list[str]:
        """The fields that the content encoder reads unless `fields` is set.

        The category leads, so that the trie shares it.
        """
        return ["category", "title"]

    def token_limits(self, names: list[str]) -> dict[str, int]:
        """Each of these fields with the number of its tokens that are read unless `fields` says otherwise."""
        return with_default_limits(names)

    def published_statistics(self) -> dict[str, float]:
        """This data set's column of the paper's Table 1, if it has one."""
        return {}

    def shaping(self) -> dict[str, Any]:
        """The settings that shape what `ingest` writes, with no path or address among them."""
        settings = self.model_dump(mode="json", exclude={"domain", "fields", *self.locations})
        return settings | {"history": self.kept_clicks}

    def has_paper_protocol(self) -> bool:
        return False

    @property
    def kept_clicks(self) -> int:
        return self.history or (30 if self.protocol == "paper" else 50)

    @property
    def own_fields(self) -> list[str]:
        """The text fields that are columns of the user's own."""
        return [name for name in self.fields or self.default_fields() if name not in TEXT_FIELDS]

    @field_validator("fields", mode="before")
    @classmethod
    def _from_list(cls, fields: Any) -> Any:
        return with_default_limits(fields) if isinstance(fields, list) else fields

    @field_validator("cuts", mode="before")
    @classmethod
    def _shares_or_dates(cls, cuts: Any) -> Cuts | None:
        match cuts:
            case None:
                return None
            case [float(first), float(second)] if 0 < first < second < 1:
                return first, second
            case [str() | date() as early, str() | date() as late] if _moment(early) < _moment(late):
                return _moment(early), _moment(late)
        raise ValueError(
            f"{cuts} is neither two rising shares, as [0.8, 0.9], nor two rising dates, "
            "as [2024-01-01, 2024-02-01]"
        )

    @model_validator(mode="after")
    def _split_applies(self) -> Self:
        if not isinstance(self, LogDataset) and (self.split != "auto" or self.cuts):
            raise ValueError(f"{self.reader} comes with its own splits. Leave out split and cuts")
        if self.cuts and self.split in ("leave-one-out", "cold-items"):
            raise ValueError(f"cuts is for the splits time and per-user, not {self.split}")
        return self

    @model_validator(mode="after")
    def _known_fields_and_protocol(self) -> Self:
        for name in self.fields or ():
            if name in RESERVED_FIELDS or (name not in TEXT_FIELDS and not isinstance(self, LogDataset)):
                raise ValueError(f"the field {name} is not one of: {', '.join(TEXT_FIELDS)}")
        if self.protocol == "paper" and not self.has_paper_protocol():
            raise ValueError("protocol: paper is for the paper's data sets, mind and goodreads")
        return self


class LogDataset(Dataset):
    """A data set that ends at items and events, which `ingest` then splits. Subclass this for your own."""

    negatives: Count = 20
    seed: Natural = 0

    @abstractmethod
    def read(self, paths: Mapping[str, Path]) -> "Events":
        """Read the files that `files` named, under the same roles."""


class IngestPlan(Section):
    """What the `ingest` stage's output depends on."""

    dataset: dict[str, Any]  # the settings that shape the tables
    own_fields: list[str]
    files: dict[str, str]  # each raw file's role and content hash
