"""The one way to build a user, for training, evaluation and serving alike."""

from dataclasses import dataclass, replace

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.data.log import NO_TIME, Log, Positions
from once.data.schema import NEW_USER_CLICKS


@dataclass(frozen=True)
class UserBatch:
    """Some users as a model sees them: a history, and the terms of any profile."""

    user: Array  # their numbers
    history: Ragged  # item numbers, oldest first
    times: Ragged  # of those items, or NO_TIME
    topics: Ragged
    regions: Ragged
    after_snapshot: Array  # True where what was written from the user's snapshot may be used

    @staticmethod
    def without_profiles(user: Array, history: Ragged) -> "UserBatch":
        nothing = Ragged.empty(len(user))
        return UserBatch(user, history, _untimed(history), nothing, nothing, np.zeros(len(user), bool))

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: Array) -> "UserBatch":
        history, times, topics, regions = (part.take(rows) for part in self._ragged)
        return UserBatch(self.user[rows], history, times, topics, regions, self.after_snapshot[rows])

    def followed_by(self, others: "UserBatch") -> "UserBatch":
        history, times, topics, regions = map(Ragged.stack, zip(self._ragged, others._ragged, strict=True))
        after_snapshot = np.concatenate([self.after_snapshot, others.after_snapshot])
        return UserBatch(
            np.concatenate([self.user, others.user]), history, times, topics, regions, after_snapshot
        )

    def with_history(self, keep: Array) -> "UserBatch":
        """The same users, with only the slots of their histories where `keep` is True."""
        return replace(self, history=self.history.where(keep), times=self.times.where(keep))

    def newest(self, counts: Array | int) -> "UserBatch":
        """The same users, with at most so many of the newest items of each history."""
        history = self.history
        return self.with_history(history.columns >= (history.lengths - counts)[history.rows])

    @property
    def _ragged(self) -> tuple[Ragged, Ragged, Ragged, Ragged]:
        return self.history, self.times, self.topics, self.regions


@dataclass(frozen=True)
class Augmentations:
    """What GENRE wrote for each user, from a snapshot of their first positives."""

    snapshot_lengths: Array  # in events, liked or not
    generated: Ragged  # item numbers, which follow those of the real items
    topics: Ragged
    regions: Ragged

    @staticmethod
    def none(users: int) -> "Augmentations":
        nothing = Ragged.empty(users)
        return Augmentations(np.zeros(users, np.int64), nothing, nothing, nothing)


@dataclass(frozen=True)
class UserBuilder:
    """Turns positions in a log into the users that a model sees, and the items to keep from them."""

    log: Log
    augmentations: Augmentations
    history: int | None  # how many of the newest positives a history keeps
    repeats: bool  # whether an item may be chosen again
    dislikes: bool  # whether an event that is no positive rules its item out; a mere non-click does not

    def build(self, at: Positions) -> UserBatch:
        """A profile and generated items appear only after the snapshot, whose items they would give away."""
        added = self.augmentations
        informed = self.after_snapshot(at)

        def rows_of(table: Ragged, shown: Array) -> Ragged:
            rows = table.take(at.user)
            return rows.where(shown[rows.rows])

        generated = rows_of(added.generated, informed & self.is_new(at))
        return UserBatch(
            user=at.user,
            history=self.log.histories(at, self.history).extend(generated),
            times=self.log.history_times(at, self.history).extend(_untimed(generated)),
            topics=rows_of(added.topics, informed),
            regions=rows_of(added.regions, informed),
            after_snapshot=informed,
        )

    def anonymous(self, history: Array) -> UserBatch:
        """A user whom the log does not have."""
        newest = history[-(self.history or len(history)) :]
        unknown = np.array([len(self.log.events)])
        return UserBatch.without_profiles(unknown, Ragged.from_lengths(newest, np.array([len(newest)])))

    def excluded(self, at: Positions) -> Ragged:
        """The items that cannot be recommended at each position."""
        liked = self.log.histories(at, None)
        used = self.log.touched(at) if self.dislikes else liked
        return used.where(~used.isin(liked)) if self.repeats else used

    def after_snapshot(self, at: Positions) -> Array:
        return at.end - at.start >= self.augmentations.snapshot_lengths[at.user]

    def is_new(self, at: Positions) -> Array:
        return self.log.history_lengths(at) <= NEW_USER_CLICKS


def _untimed(items: Ragged) -> Ragged:
    return items.with_values(np.full(len(items.values), NO_TIME))
