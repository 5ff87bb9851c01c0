"""The tables of `ingest`, with what GENRE added to them, as training, evaluation and serving read them."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from once.arrays.numbering import distinct
from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.log import NO_TIME, Log, Positions
from once.data.profiles import owners_and_terms, terms_by_user
from once.data.schema import SPLITS
from once.data.users import Augmentations, UserBuilder

FILES = (
    "items.parquet",
    "users.parquet",
    "interactions.parquet",
    "cases.parquet",
    "hidden.parquet",
    "manifest.json",
)


@dataclass(frozen=True)
class Ingested:
    """An ingested data set. Each table is read when it is first needed."""

    folder: Path
    history: int | None = None  # how many of the newest positives a history keeps
    generated_file: Path | None = None  # the generated items' users and categories
    profiles_file: Path | None = None
    as_text: bool = False  # whether both of those stay out of the users, and are only `written`

    @cached_property
    def manifest(self) -> dict[str, str | bool]:
        return json.loads((self.folder / "manifest.json").read_bytes())

    @property
    def kind(self) -> Literal["impressions", "log"]:
        return "log" if self.manifest["kind"] == "log" else "impressions"

    @property
    def is_log(self) -> bool:
        return self.kind == "log"

    @cached_property
    def items(self) -> pa.Table:
        return pq.read_table(self.folder / "items.parquet", columns=["item_id", "title", "category"])

    @cached_property
    def user_ids(self) -> pa.ChunkedArray:
        return pq.read_table(self.folder / "users.parquet", columns=["user_id"])[0]

    @cached_property
    def log(self) -> Log:
        columns = ["user", "item", "time", "positive", "split"]
        table = pq.read_table(self.folder / "interactions.parquet", columns=columns)
        lengths = np.bincount(table["user"].to_numpy(), minlength=len(self.user_ids))
        return Log(
            events=Ragged.from_lengths(table["item"].to_numpy(), lengths),
            positive=table["positive"].to_numpy(),
            time=table["time"].fill_null(NO_TIME).to_numpy(),
            split=pc.index_in(table["split"], pa.array(SPLITS)).to_numpy().astype(np.uint8),
        )

    @cached_property
    def categories(self) -> Array:
        """A number for each real item and then each generated one; 0 for none."""
        real = self.items["category"]
        names = pc.unique(real.filter(pc.not_equal(real, "")))
        parts = (real, self._generated["category"])
        return 1 + np.concatenate([pc.index_in(part, names).fill_null(-1).to_numpy() for part in parts])

    @cached_property
    def builder(self) -> UserBuilder:
        """Builds users from the whole log."""
        if self.profiles_file is None or self.as_text:
            return self._builder_without_profiles
        train = self._cases("train", self._builder_without_profiles)
        trained = _informed_users(train)
        profiles = pq.read_table(self.profiles_file)
        terms = {name: self._terms(profiles, name, trained) for name in ("topics", "regions")}
        augmentations = replace(train.builder.augmentations, topics=terms["topics"], regions=terms["regions"])
        return replace(self._builder_without_profiles, augmentations=augmentations)

    @cached_property
    def written(self) -> dict[str, Ragged]:
        """Under `as_text`, each user's generated items and profile terms, as rows of the content encoder."""
        if not (self.as_text and self.generated_file):
            return {}
        users = len(self.user_ids)
        owners = pq.read_table(self.generated_file, columns=["user"])[0].to_numpy()
        generated = Ragged.by_row(owners, len(self.items) + np.arange(len(owners)), users)
        written = {}
        if self.profiles_file:
            terms = terms_by_user(pq.read_table(self.profiles_file), users)
            written["profiles"] = terms.with_values(len(self.items) + len(owners) + terms.values)
        written["generated items"] = generated
        return {name: rows for name, rows in written.items() if len(rows.values)}

    def cases(self, split: str) -> Cases:
        return self._cases(split, self.builder)

    def catalogue(self, split: str) -> Array | None:
        """The items among which this split's targets are ranked, if that is not the whole catalogue."""
        hidden = pq.read_table(self.folder / "hidden.parquet")
        return np.sort(hidden.filter(pc.field("split") == split)["item"].to_numpy()) if len(hidden) else None

    @cached_property
    def chosen_in_training(self) -> Ragged:
        """For each user, the distinct items of their training histories and targets."""
        if self.is_log:
            return self.log.through("train").positives.unique()
        train = self.cases("train")
        chosen = train.builder.log.histories(train.at, self.history).extend(train.targets)
        return Ragged.by_row(train.at.user[chosen.rows], chosen.values, len(self.user_ids)).unique()

    @cached_property
    def new_share(self) -> float:
        """The share of the validation targets that nobody chose in training."""
        return float(
            np.isin(
                self.cases("validation").targets.values, self.chosen_in_training.values, invert=True
            ).mean()
        )

    def training_items(self) -> Array:
        """The distinct items that training may read."""
        train = self.cases("train")
        if not self.is_log:
            return train.items()
        generated = self.builder.augmentations.generated.take(_informed_users(train))
        return distinct(self.chosen_in_training.values, generated.values)

    def latest_cases(self) -> Positions:
        """Each user at their case with the longest history, or after their last event if they have none."""
        at = _positions(pq.read_table(self.folder / "cases.parquet", columns=["user", "start", "end"]))
        at = at.take(np.lexsort((self.log.history_lengths(at), at.user)))
        at = at.take(np.flatnonzero(np.diff(at.user, append=-1)))
        latest = self.log.latest()
        start = latest.start.copy()
        end = latest.end.copy()
        start[at.user] = at.start
        end[at.user] = at.end
        return Positions(latest.user, start, end)

    def _cases(self, split: str, builder: UserBuilder) -> Cases:
        builder = replace(builder, log=self.log.through(split))
        if self.is_log and split == "train":
            return Cases.of_positives(builder)
        table = pq.read_table(self.folder / "cases.parquet", filters=[("split", "=", split)])
        targets, shown, labels = (Ragged.from_arrow(table[name]) for name in ("targets", "shown", "labels"))
        tied = table["tied"].to_numpy()
        return Cases(builder, table["case_id"], _positions(table), targets, shown, labels, tied)

    @cached_property
    def _generated(self) -> pa.Table:
        if self.generated_file and not self.as_text:
            return pq.read_table(self.generated_file)
        return pa.table({"user": np.zeros(0, np.int64), "category": self.items["category"][:0]})

    @cached_property
    def _builder_without_profiles(self) -> UserBuilder:
        users = len(self.user_ids)
        snapshots = pq.read_table(self.folder / "users.parquet", columns=["events"])[0]
        numbers = len(self.items) + np.arange(len(self._generated))
        augmentations = replace(
            Augmentations.none(users),
            snapshot_lengths=snapshots.to_numpy(),
            generated=Ragged.by_row(self._generated["user"].to_numpy(), numbers, users),
        )
        repeats = bool(self.manifest["repeats"])
        return UserBuilder(self.log, augmentations, self.history, repeats, bool(self.manifest["dislikes"]))

    def _terms(self, profiles: pa.Table, column: str, trained: Array) -> Ragged:
        """Each user's terms as numbers. A term that no training user has would be noise, and is dropped."""
        owners, words = owners_and_terms(profiles, column)
        vocabulary = pc.unique(words.filter(np.isin(owners, trained))).sort()
        numbers = pc.index_in(words, vocabulary).fill_null(-1).to_numpy()
        return Ragged.by_row(owners[numbers >= 0], numbers[numbers >= 0], len(self.user_ids))


def _informed_users(cases: Cases) -> Array:
    """The users who have one of these cases after their snapshot."""
    return distinct(cases.at.user[cases.builder.after_snapshot(cases.at)])


def _positions(cases: pa.Table) -> Positions:
    return Positions(*(cases[name].to_numpy() for name in ("user", "start", "end")))
