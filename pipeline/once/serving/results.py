"""What a model answers."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recommendation:
    """One recommended item. Its score ranks it for one user, and is not a probability."""

    item_id: str
    title: str
    score: float


@dataclass(frozen=True)
class ExplainedRecommendation(Recommendation):
    """A recommended item, and the title of the history item that most led to it, if there is a history."""

    because: str | None


@dataclass(frozen=True)
class Match:
    """How an item of a request was understood, when it was not plainly an id or a title of the catalogue.

    `near`: it is the item `item_id`, whose title is written a little differently.
    `ambiguous`: it could be any of `alternatives`. It was taken as `item_id` or, if that is None, as new.
    `new`: the catalogue has nothing like it, so it has only its text.
    `unknown`: it names no item or category, and was skipped.
    """

    field: str  # the argument that held it
    given: str
    how: Literal["near", "ambiguous", "new", "unknown"]
    item_id: str | None = None
    title: str | None = None
    alternatives: dict[str, str] = dataclasses.field(default_factory=dict)  # titles by id

    def __str__(self) -> str:
        if self.how == "unknown":
            return f"{self.given!r} is not in the catalogue, and was skipped."
        taken = "a new item" if self.item_id is None else f"{self.title!r} (id {self.item_id!r})"
        others = "; ".join(f"{title!r} (id {item_id!r})" for item_id, title in self.alternatives.items())
        return f"{self.given!r} was taken as {taken}." + (f" It could be: {others}." if others else "")


class Recommendations(list[Recommendation]):
    """A list of recommendations, best first, that also says how the request was understood."""

    def __init__(
        self, items: Iterable[Recommendation] = (), matches: Iterable[Match] = (), unknown_user: bool = False
    ) -> None:
        super().__init__(items)
        self.matches = list(matches)
        self.unknown_user = unknown_user
