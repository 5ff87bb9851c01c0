"""What each stage needs to know. A plan holds no path, so it is the same in every folder."""

from typing import Any, Literal

from once.config.base import Section
from once.config.settings import Concator


class RepliesPlan(Section):
    """The plan of the `replies` stage, which has no settings."""


class TokenizePlan(Section):
    """How an item's text becomes tokens: the tokenizer, the fields with their limits, and the template."""

    revision: str | None  # of the language model; None for the word-level encoder
    domain: str
    fields: dict[str, int]
    concator: Concator
    glove: str | None  # the hash of the file of word vectors
    vectors: str | None = None  # the hash of the file of item vectors, which stand in for all text


class SyntheticPlan(TokenizePlan):
    """The same for what GENRE wrote for users: the generated items, and perhaps the profiles' terms."""

    terms: bool


class CachePlan(Section):
    """What shapes the cached hidden states of some tokens: the model, the split layer, dtype and pooling."""

    revision: str | None
    frozen_layers: int
    dtype: str
    # `own` is the model's own vector of an item, or if it has none the `mean` of the tokens' states.
    pooling: Literal["own", "mean", "tokens"] = "tokens"
    pooling_files: str | None = None  # their hash, for a folder: its revision does not cover them

    @property
    def pooled(self) -> bool:
        return self.pooling != "tokens"

    @property
    def exact(self) -> bool:
        """Whether to compute in float32 whatever the hardware has."""
        return self.dtype == "float32"


class ReportPlan(Section):
    """What the report shows besides results: the run's settings, on pages made from these templates."""

    settings: dict[str, Any]  # all of them, with no path
    template: str  # the hash of the page's source
