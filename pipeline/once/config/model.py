"""A trained model's own configuration: all that is needed to build it again. An export stores it."""

from typing import Literal

from once.config.base import Section
from once.config.learner import Kind, Lora, Part
from once.config.plans import CachePlan, TokenizePlan


class Sizes(Section):
    """The sizes that depend on the data: users, items, categories, profile terms and vocabulary."""

    items: int  # real ones
    users: int
    categories: int
    topics: int
    regions: int
    words: int
    word_width: int
    vector_width: int = 0  # of the user's own item vectors


class ModelConfig(Section):
    """A model's architecture, and how it reads an item's text and a user's history."""

    name: str
    recipe: str
    kind: Kind  # of its training data
    text: TokenizePlan
    cache: CachePlan
    tuned_layers: int
    lora: Lora | None  # None tunes those layers in full
    pools_opening: bool  # whether the tokens that all items start with count in an item's vector
    content_encoder: Part
    history_encoder: Part
    interaction: Part
    scorer: Part
    evidence: Part | None
    item_embedding: bool
    profiles: Literal["none", "replace", "residual", "text"]  # "text" is for the generated items too
    width: int
    dropout: float
    history: int | None  # how many of the newest positives a history keeps
    repeats: bool
    rated: bool = False  # whether impression data's other events are low ratings, and not mere non-clicks
    sizes: Sizes

    @property
    def vectors(self) -> str | None:
        """The hash of the user's file of item vectors, if the model reads those and no text."""
        return self.text.vectors
